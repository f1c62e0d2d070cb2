"""The report's sections on what matters: terms, their levels, and correlated predictors."""

from contextlib import suppress

import numpy as np
import pandas as pd

from .._analysis.fit import Fit
from .._analysis.summaries import importance
from .._analysis.summaries.collinearity import CollinearSet
from .._data.tables.column_types import label as level_label
from .._display.labels import mean_name, term_name
from .._plots import plots
from .._util.errors import InputError
from . import effects
from .comparisons import TYPICAL, Comparison
from .counting import case_noun, plural
from .main_effect import MainEffect, handful
from .page import Bar, Block, Folded, Table, first, picture, supported
from .patterns import collinear_name, pattern_steps
from .units import Units, cell, shares

_MOST_TERMS, _MOST_LEVELS, _MOST_PAIRED = 200, 60, 500


def by_importance(
    fit: Fit, ranked: pd.DataFrame, collinear_sets: list[CollinearSet], prob: float
) -> list[Block]:
    """Tabulate the importance of each term, with one row for each set of collinear columns."""
    units, coef = Units.of(fit), fit.predictor.values["coef"]
    terms = {term.label: term for term in importance.terms(fit.problem.schema.features)}
    collinear_columns = {int(j) for collinear in collinear_sets for j in collinear.columns}
    entries = [
        (label, mean, lower, upper)
        for label, mean, _, lower, upper, _ in ranked.itertuples()
        if terms[label].columns[0] not in collinear_columns
    ]
    clear = importance.evident(fit, {entry[0] for entry in entries[:_MOST_TERMS]}, prob)
    for collinear in collinear_sets:
        held = collinear.columns
        draws = importance.spread(importance.centred(fit, held), coef, held)
        name = f"{collinear_name(fit, collinear)}, together"
        main = collinear.patterns[0]
        if Comparison(name, main.draws).assuming(main.assumed).is_clear(prob):
            clear.add(name)
        lower, upper = np.quantile(draws, [(1 - prob) / 2, (1 + prob) / 2])
        entries.append((name, draws.mean(), lower, upper))
    entries.sort(key=lambda entry: (entry[0] not in clear, -entry[1]))
    widest = max((entry[3] for entry in entries), default=0) or 1.0
    rows: list[list[str | Bar]] = []
    for label, *sizes in entries[:_MOST_TERMS]:
        centre, lower, upper = units.spread(np.array(sizes))
        bar = Bar(*(100 * size / widest for size in sizes))
        at = terms[label].columns if label in terms and len(rows) < 30 else []
        few = at and effects.rests_on_few(fit, at, coef[:, at].mean(axis=0))
        name = term_name(fit, label) + (" (from a handful of cases)" if few else "")
        if label in clear:
            rows.append([name, centre, f"{lower} to {upper}", bar])
        else:
            rows.append([name, "no clear effect", f"up to {upper}", Bar(0, 0, bar.upper)])
    note = first(len(entries), len(rows), "largest") + (
        f"How far each term typically moves {units.name} over the rows (one sd of its part of the "
        "fit). A term has no clear effect if the data are consistent with its having none."
    )
    head = ["term", units.spread_name, f"{100 * prob:g}% interval", ""]
    blocks: list[Block] = [Table(head, rows, note, shown=10)] if len(rows) > 1 else []
    factors = (terms[label].factors for label, *_ in entries[:10] if label in terms)
    for column in (f[0].inputs[0] for f in factors if len(f) == 1 and f[0].categorical):
        with suppress(InputError):  # The means may need rows that the fit has not kept.
            effect = MainEffect(fit, column)
            if effect.variable.is_factor and len(effect.means) > 2 and effect.has_means:
                blocks.append(Folded(f"The levels of {effect.name}", [_levels(effect, prob)]))
    return blocks


def _levels(effect: MainEffect, prob: float) -> Table:
    fit, counts, units = effect.fit, effect.counts, Units.of(effect.fit)
    common = np.argsort(-counts, kind="stable")[:_MOST_LEVELS]
    at = [effect.variable.values[k] for k in common[np.argsort(-effect.means[common])]]
    scale = "link" if fit.averaged_rows is None else units.figure_scale
    question = effect.ask(at=at, scale=scale)
    draws, median = question.means().draws, "median " if question.scale.is_median else ""
    count_of = dict(zip(effect.variable.values, counts, strict=True))
    heads = [f"adjusted {median}{mean_name(fit, scale)}"]
    if by_level := question.scale.levels:
        heads = [f"share at “{level}”" for level in fit.problem.schema.levels]
    rows = [
        [
            level_label(level),
            f"{count_of[level]:,.10g}" + (" (few)" if count_of[level] < handful(fit) else ""),
            *(shares(means[0], prob) if by_level else [cell(means, prob, mean=True)]),
        ]
        for level, means in zip(at, draws, strict=True)
    ]
    note = first(len(counts), len(rows), "commonest levels")
    group = f" {TYPICAL}" if effect.is_typical else ""
    note += (
        f"Each is the average{group} if every case had that level, with its {100 * prob:g}% "
        "interval."
    )
    return Table([effect.name, plural(case_noun(fit)), *heads], rows, note)


def moving_together(fit: Fit, collinear_sets: list[CollinearSet], prob: float) -> list[Block]:
    blocks: list[Block] = []
    units = Units.of(fit)
    for collinear in collinear_sets:
        at, patterns = collinear.columns, collinear.patterns
        rows = [
            [
                f"{k}: {pattern_steps(fit, collinear, pattern)}",
                f"{100 * np.mean(pattern.loadings**2):.2g}%",
                cell(units.change(pattern.draws), prob, units.suffix, units.transform.is_identity),
            ]
            for k, pattern in enumerate(patterns, 1)
        ]
        note = (
            "A pattern is a principal component of the standardised columns. Its "
            f"effect is that of one sd, with a {100 * prob:g}% interval."
        )
        blocks += [
            f"{collinear_name(fit, collinear)} move together, so the data say "
            "little about each with the others held equal. They say more about these patterns:",
            Table(["pattern", "share of their variance", f"change in {units.name}"], rows, note),
        ]
        if len(at) > 10 and collinear is max(collinear_sets, key=lambda other: len(other.columns)):
            caption = "The shape of each pattern, on a scale of its own."
            blocks.append(picture(lambda b=collinear: plots.patterns(fit, b), caption))  # type: ignore[misc]
    return blocks


def correlated(fit: Fit, collinear_sets: list[CollinearSet], order: list[int]) -> list[Block]:
    """List correlated pairs of coefficients, other than those of one term or one collinear set."""
    collinear_columns = {int(j) for collinear in collinear_sets for j in collinear.columns}
    at = sorted([j for j in order if j not in collinear_columns][:_MOST_PAIRED])
    if len(at) < 2:
        return []
    names, draws = fit.problem.names, fit.predictor.values["coef"][:, at]
    centred = draws - draws.mean(axis=0)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    term = np.unique([fit.problem.schema.features.term_of[j] for j in at], return_inverse=True)[1]
    correlation = np.triu(centred.T @ centred, 1) * (term[:, None] != term)
    one, other = np.nonzero(np.abs(correlation) > 0.7)
    among = (
        f" among the {len(at):,} most important"
        if len(at) + len(collinear_columns) < len(names)
        else ""
    )
    if not len(one):
        which = "other " if collinear_columns else ""
        return [f"No two {which}terms have coefficients{among} that correlate beyond ±0.7."]
    strongest = np.argsort(-np.abs(correlation[one, other]))[:10]
    rows = [
        [f"{names[at[i]]} and {names[at[j]]}", supported(correlation[i, j], 0.01)]
        for i, j in zip(one[strongest], other[strongest], strict=True)
    ]
    return [
        f"The data cannot tell these coefficients{among} apart well. Read each pair together: "
        "their sum or difference is far better known than either.",
        Table(["pair", "correlation"], rows, first(len(one), len(rows), "strongest beyond ±0.7")),
    ]
