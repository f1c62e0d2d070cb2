"""A fit's error on rows that it has not seen, by the cheapest method that can be trusted."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._data.folds import FOLDS, Subset, case_count
from ..._util.errors import InputError
from ..._util.types import Array
from ..fit import Fit
from .loo import LeftOut, leave_out, unreliable
from .refits import cross_validate, indispensable, left_out_in_turn

LOO, REFITS = "leave-one-out", "leave-one-out with refits"


class HeldOut(NamedTuple):
    method: str
    positions: Array  # of the rows that were scored
    scores: LeftOut
    note: str = ""  # why this method, if it is not plain LOO
    reliable: bool = True
    forward: bool = False  # whether each row was forecast from earlier ones alone

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.average(self.scores.residual**2, weights=self.scores.counts)))

    def coverage(self, prob: float) -> float:
        inside = np.abs(self.scores.pit - 0.5) <= prob / 2
        return float(np.average(inside, weights=self.scores.counts))


def plain_average(fit: Fit, held: HeldOut) -> Array:
    """Predict each of these rows by their plain average, with any offset or exposure."""
    y, counts = held.scores.predicted + held.scores.residual, held.scores.counts
    offset, kind = fit.problem.training.offset[held.positions], fit.problem.kind
    if kind.has_exposure:
        exposure = np.exp(offset - offset.max())
        return exposure * (counts @ y) / (counts @ exposure)
    offset = offset * (not kind.linked)
    return offset + np.average(y - offset, weights=counts)


def plain_rmse(fit: Fit, held: HeldOut) -> float:
    errors = held.scores.predicted + held.scores.residual - plain_average(fit, held)
    return float(np.sqrt(np.average(errors**2, weights=held.scores.counts)))


def held_out(fit: Fit, which: Array | None = None) -> HeldOut:
    """Score the rows at `which`, or all, by LOO. Refit if the unreliable rows could matter."""
    left = leave_out(fit, which, pit=True, draws=[300])
    bad = unreliable(fit, left)
    held = HeldOut(LOO, np.arange(len(bad)) if which is None else which, left)
    if not bad.any():
        return held
    squares = left.residual**2
    leeway = left.counts[bad] @ (left.worst**2 - squares)[bad]
    if np.average(bad, weights=left.counts) <= 0.01 and leeway <= left.total(squares)[1]:
        note = f"{_doubt(bad)}, but those can change the error by less than its standard error."
        return held._replace(note=note)
    # A mean and an interval need fewer draws than a density does.
    short = replace(
        fit.settings, chains=min(fit.settings.chains, 2), draws=min(fit.settings.draws, 500)
    )
    return repaired(replace(fit, settings=short), held, needs_folds(bad))


def needs_folds(unreliable_rows: Array) -> bool:
    """Return whether folds take fewer refits than leaving out each of these rows would."""
    return bool(unreliable_rows.sum() > FOLDS)


def repaired(fit: Fit, held: HeldOut, by_folds: bool) -> HeldOut:
    """Replace unreliable LOO scores by folds or by refits or mark them unreliable if that fails."""
    bad = unreliable(fit, held.scores)
    try:
        return _by_folds(fit, bad) if by_folds else _by_rows(fit, held, bad)
    except InputError as error:
        if not bad.any():
            return held
        note = f"{_doubt(bad)}, and refitting is not possible. {error}"
        return held._replace(method=f"unreliable {LOO}", note=note, reliable=False)


def from_refits(fit: Fit, table: pd.DataFrame, method: str) -> HeldOut:
    """Average each row's scores over the folds that held out any of its copies."""
    at, place = np.unique(table.index.to_numpy(), return_inverse=True)
    counts = Subset(at).counts_in(fit.problem.training)
    shares = table["count"].to_numpy() / np.bincount(place, table["count"])[place]
    elpd, pit, observed, residual = (
        np.bincount(place, shares * table[name].to_numpy())
        for name in ("elpd", "pit", "completed", "residual")
    )
    unknown = np.full(len(at), np.nan)
    pareto_k, predicted = np.zeros(len(at)), observed - residual
    scores = LeftOut(elpd, unknown, pareto_k, pit, predicted, residual, counts, np.abs(residual))
    return HeldOut(method, at, scores)


def never_held_out(count: int) -> str:
    sentence = (
        f"{count:,} row(s) are not scored: they alone determine an unpenalised coefficient, as the "
        "only rows of a level do, so the other rows cannot predict them."
    )
    return sentence if count else ""


def _by_folds(fit: Fit, bad: Array) -> HeldOut:
    rows = fit.problem.training
    folds = min(FOLDS, max(case_count(rows), 2))
    table = cross_validate(fit, folds, None, 0)
    held = from_refits(fit, table, f"{folds}-fold cross-validation")
    unscored = len(rows.y) - len(held.positions)
    if rows.schema.timeline:  # The earliest rows are only ever used for fitting.
        held, unscored = held._replace(method="cross-validation forward in time", forward=True), 0
    note = f"{_doubt(bad)}, so the error comes from {held.method}."
    return _with_caveats(held, note, unscored, table.index[table["rough"]].nunique())


def _by_rows(fit: Fit, held: HeldOut, bad: Array) -> HeldOut:
    lost, scores = bad.copy(), LeftOut(*map(np.array, held.scores))
    lost[bad] = [indispensable(fit.problem, Subset(at[None]))[0] for at in held.positions[bad]]
    lost &= scores.counts <= 1
    rough = 0
    if (again := bad & ~lost).any():
        table = left_out_in_turn(fit, held.positions[again]).loc[held.positions[again]]
        exact, rough = from_refits(fit, table, LOO).scores, table["rough"].sum()
        for name in ("elpd", "pareto_k", "pit", "predicted", "residual"):
            getattr(scores, name)[again] = getattr(exact, name)
    if lost.all():
        raise InputError("No row can be predicted from the others.")
    held = HeldOut(REFITS if again.any() else LOO, held.positions[~lost], scores.take(~lost))
    how = ", so each of those was left out of a refit" if again.any() else ""
    return _with_caveats(held, f"{_doubt(bad)}{how}.", lost.sum(), rough)


def _with_caveats(held: HeldOut, reason: str, unscored: int, rough: int) -> HeldOut:
    """Note the unscored rows, and the `rough` ones, whose refits did not converge."""
    doubt = f"The refits for {rough:,} row(s) did not converge, so their errors are imprecise."
    note = " ".join(filter(None, [reason, never_held_out(unscored), doubt if rough else ""]))
    return held._replace(note=note, reliable=bool(2 * rough <= len(held.positions)))


def _doubt(bad: Array) -> str:
    return f"LOO is unreliable for {bad.sum():,} of {len(bad):,} rows"
