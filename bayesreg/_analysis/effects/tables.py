"""The tables of marginal means and marginal effects. Their notes are in `attrs["notes"]`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..._data.tables.dates import written
from ..._data.tables.frames import crossed
from ..._util.errors import InputError, check_choice, tail_probabilities, warn
from ..._util.types import Array
from ..fit import Fit
from ..predict.predictor import Predictor
from ..predict.transform import undoable
from ..summaries import signs
from ..summaries.summary import marginals
from . import notes
from .question import Margins, Question

_MOST_PAIRED = 100


def marginal_means(fit: Fit, prob: float, pairwise: bool | str, **asked: Any) -> pd.DataFrame:
    _check(prob, pairwise)
    if pairwise == "ratio":
        _check_ratio_scale(fit, asked["scale"])
    question = Question.of(fit, **asked)
    differences = pairwise not in (False, "ratio") and not question.by.dividers
    means = question.means(differences=differences)
    question.warn_of_extrapolation()
    table = _table(question, asked["scale"], means, prob, pairwise, notes.unadjusted(question))
    if not pairwise:
        return table
    by = question.by  # On a curve, η orders two cells only if nothing else sets them apart.
    alike = not (by.dividers or question.acts_beside_eta(*(other.name for other in by.variables)))
    ask = partial(Question.means, differences=differences)
    assumed = _assumed_pairs(question, ask, means, across_cells=alike or question.scale.is_linear)
    return signs.without_assumed(table, assumed, question.scale.levels)


def marginal_effects(fit: Fit, prob: float, pairwise: bool | str, **asked: Any) -> pd.DataFrame:
    _check(prob, pairwise)
    question = Question.of(fit, **asked, for_effects=True)
    effects = question.effects()
    table = _table(
        question, asked["scale"], effects, prob, pairwise, notes.no_interaction(question)
    )
    table.attrs["notes"] += notes.of_slopes(question, effects)
    if pairwise:  # On a curve, η does not say which of two cells has the larger effect.
        assumed = _assumed_pairs(question, Question.effects, effects, question.scale.is_linear)
    else:
        assumed = question.assumed(
            lambda on_link, probes: np.concatenate(on_link.effects(probes).draws)
        )
    return signs.without_assumed(table, assumed, question.scale.levels)


def treatment_column(fit: Fit) -> str | None:
    """Return the column of the table that is the treatment, if it is a single one."""
    treatment, features = fit.problem.treatment, fit.problem.schema.features
    if treatment is None:
        return None
    inputs = set(features.restricted(treatment.columns).inputs).difference(treatment.modifiers)
    return inputs.pop() if len(inputs) == 1 else None


def _table(
    question: Question,
    scale: str,
    margins: Margins,
    prob: float,
    pairwise: bool | str,
    caveats: list[str],
) -> pd.DataFrame:
    """Summarise the draws. `caveats` are about the gaps between subgroups."""
    index = margins.values if margins.cells is None else crossed(margins.values, margins.cells)
    draws = margins.draws.reshape(-1, *margins.draws.shape[2:])
    if pairwise:
        index, draws = _pairs(index, draws, pairwise == "ratio")
        for caveat in caveats:  # The table then shows the very numbers that could mislead.
            warn(caveat)
    if question.scale.levels:
        index, draws = (
            crossed(index, question.fit.problem.schema.level_index),
            np.concatenate(draws),
        )
    with np.errstate(invalid="ignore"):
        mean, sd, lower, _, upper = marginals(draws.T, prob)
    positive = np.mean(draws > (neutral := int(pairwise == "ratio")), axis=1)
    positive[np.all(draws == neutral, axis=1)] = np.nan
    columns = {"mean": mean, "sd": sd, "lower": lower, "upper": upper, "prob_positive": positive}
    table = pd.DataFrame(columns, index)
    if (undefined := np.isnan(draws).any(axis=1)).any():
        table[undefined], caveats = np.nan, [*caveats, notes.of_undefined(question.scale)]
    table.attrs["notes"] = notes.of_scale(question.fit.problem, question.scale, scale) + caveats
    return table


def _assumed_pairs(
    question: Question,
    ask: Callable[[Question, Predictor], Margins],
    margins: Margins,
    across_cells: bool,
) -> Array:
    """Mark the pairs whose sign is assumed. Without `across_cells`, only those within a cell."""
    values, cells = margins.draws.shape[:2]
    first, second = np.triu_indices(values * cells, 1)

    def differences(on_link: Question, probes: Predictor) -> Array:
        draws = np.concatenate(ask(on_link, probes).draws)
        return draws[second] - draws[first]

    return question.assumed(differences) & (across_cells | (first % cells == second % cells))


def _check(prob: float, pairwise: bool | str) -> None:
    tail_probabilities(prob)
    check_choice("pairwise", pairwise, True, False, "ratio")


def _check_ratio_scale(fit: Fit, scale: str) -> None:
    """Refuse a ratio of logarithms or the like, which is easily mistaken for one of means."""
    if fit.problem.kind.linked and scale == "link":
        raise InputError(
            "A ratio of values on the link scale has no meaning. Leave out scale for ratios of "
            "the means. Differences on the link scale are logs of ratios already."
        )
    transform = undoable(fit.problem)
    if transform and not transform.is_linear and scale in ("fitted", "link"):
        raise InputError(
            f"These would be ratios of {fit.problem.schema.response}. For ratios of the means of "
            f"{transform.name!r}, pass scale='original'."
        )


def _pairs(index: pd.Index, draws: Array, ratio: bool) -> tuple[pd.Index, Array]:
    """Compare each row with every earlier one, within any level of the response."""
    if not 2 <= len(index) <= _MOST_PAIRED:
        raise InputError(
            f"pairwise needs a table of 2 to {_MOST_PAIRED} rows, and this one has {len(index):,}. "
            "Choose the rows with at= and by=."
        )
    names = [", ".join(map(written, row if isinstance(row, tuple) else [row])) for row in index]
    for name, below in zip(names, draws[:-1], strict=False) if ratio else ():
        if np.any((below.min(axis=-1) <= 0) & (below.max(axis=-1) >= 0)):
            raise InputError(
                f"The row {name!r} may be zero, so a ratio to it has no mean or useful interval. "
                "Take differences with pairwise=True."
            )
    first, second = np.triu_indices(len(index), 1)
    sign = "/" if ratio else "-"
    labels = [f"{names[j]} {sign} {names[i]}" for i, j in zip(first, second, strict=True)]
    with np.errstate(invalid="ignore"):
        gaps = draws[second] - draws[first]
        # Two rows that the model makes equal differ by rounding, which has no sign worth giving.
        equal = np.abs(gaps).max(axis=-1) < 1e-6 * draws.std(axis=-1)[first]
        compared = draws[second] / draws[first] if ratio else gaps
    compared[equal] = 1.0 if ratio else 0.0
    return pd.Index(labels, name="contrast"), compared
