"""The first screen's main effects: which predictors get a headline, with a table and a figure."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._analysis.effects.confounding import DeterminedError
from .._analysis.effects.population import RowsNeededError
from .._analysis.fit import Fit
from .._analysis.predict.levels import probabilities
from .._analysis.summaries import importance
from .._analysis.summaries.collinearity import CollinearSet
from .._data.rows import Rows
from .._display.labels import name_of
from .._plots.effects import Panel, panels
from .._util.errors import InputError
from .._util.types import Array
from . import comparisons, hurdle
from .comparisons import Comparison
from .main_effect import MainEffect, handful
from .page import Block, Effect, picture
from .patterns import collinear_name, pattern_name
from .units import Units, estimate, joined

_CANDIDATES, _MOST_SHOWN = 20, 6


class Headline(NamedTuple):
    """A predictor, or a pattern in a set of correlated ones.

    Its `size` is the sd of its part of the fit, or zero if that rests on a handful of rows.
    """

    name: str
    size: float
    comparison: Comparison | None
    source: MainEffect | CollinearSet


class Headlines(NamedTuple):
    shown: list[Headline]
    notes: list[str]


def chosen(fit: Fit, effects: Any, prob: float) -> list[Block]:
    """Show the effects that the user named, each a column or a pair of a column and its `by`."""
    effects = [effects] if isinstance(effects, str) else effects
    if not isinstance(effects, list) or not all(map(_is_effect, effects)):
        raise InputError(
            "effects must be a list of columns, or of pairs of a column and its by, such as "
            '["age", ("dose", "sex")].'
        )
    rows, drawn, notes = [], [], []
    for column, *by in ([e] if isinstance(e, str) else e for e in effects):
        effect = MainEffect(fit, column)
        rows += effect.comparisons(*by)
        drawn.append(effect.panel(prob, *by))
        notes += [interaction(fit, column, by, prob)] if by else []
    blocks = comparisons.tables(fit, rows, prob)
    return [*blocks, *figure(drawn, prob), *filter(None, [" ".join(notes)])]


def _is_effect(effect: Any) -> bool:
    is_pair = isinstance(effect, tuple | list) and len(effect) == 2
    return all(isinstance(name, str) for name in (effect if is_pair else [effect]))


def interaction(fit: Fit, column: str, others: Sequence[str], prob: float) -> str:
    """Say with which of the other columns the data show this one's effect to differ."""
    name, sentences = name_of(fit, column), []
    verdicts = {name_of(fit, other): _interacts(fit, column, other, prob) for other in others}
    for verdict, sentence in (
        (True, "The effect of {} differs with {}."),
        (False, "The data do not show that the effect of {} differs with {}."),
        (None, "The model has no interaction of {} with {}."),
    ):
        if names := [other for other in verdicts if verdicts[other] is verdict]:
            sentences.append(sentence.format(name, joined(names)))
    return " ".join(sentences)


def _interacts(fit: Fit, column: str, other: str, prob: float) -> bool | None:
    """Return whether an interaction of two columns is evident, or None if the model has none."""
    terms = importance.terms(fit.problem.schema.features)
    labels = {t.label for t in terms if {column, other} <= {n for f in t.factors for n in f.inputs}}
    return bool(importance.evident(fit, labels, prob)) if labels else None


def first_screen(fit: Fit, prob: float, collinear_sets: Sequence[CollinearSet]) -> list[Block]:
    # A pattern's effect is known only on η.
    shown, notes = headlines(fit, prob, collinear_sets if Units.of(fit).follows_eta else ())
    rows = [headline.comparison for headline in shown if headline.comparison]
    drawn = [h.source.panel(prob) for h in shown if isinstance(h.source, MainEffect)]
    blocks = comparisons.tables(fit, rows, prob)
    return [*blocks, *figure(drawn, prob), *filter(None, [" ".join(notes)])]


def figure(drawn: Sequence[Panel | None], prob: float) -> list[Block]:
    if not (every := [panel for panel in drawn if panel]):
        return []
    caption = (
        "The average prediction if every case had the values shown, and was otherwise as it is. "
        f"Bands and bars are {100 * prob:g}% intervals."
    )
    if every[0].key:
        caption = (
            "The share at each level if every case had the values shown, and was otherwise as it "
            f"is. Thin lines are {100 * prob:g}% intervals for the boundaries between the levels."
        )
    elif any(panel.observed for panel in every if len(every) == 1 or panel.levels is None):
        caption += " Grey marks show the data." if len(every) == 1 else " Ticks mark the data."
    return [picture(lambda: panels(every), caption)]


def headlines(fit: Fit, prob: float, collinear_sets: Sequence[CollinearSet] = ()) -> Headlines:
    """Choose the largest effects, and say what was left out."""
    sizes, many = _candidates(fit, collinear_sets)
    mean, features = fit.predictor.values["coef"].mean(axis=0), fit.problem.schema.features
    found, unknown, determined = [], [], []
    for column in sizes:
        try:
            effect = MainEffect(fit, column)
        except RowsNeededError:
            unknown.append(name_of(fit, column))
            continue
        except DeterminedError as error:
            determined.append(confounded(fit, error))
            continue
        except InputError:  # It has too many levels to compare, or a value that a term refuses.
            continue
        at = features.reading(column)
        few = not effect.variable.is_factor and len(at) and rests_on_few(fit, at, mean[at])
        found.append(Headline(effect.name, 0.0 if few else effect.spread, None, effect))
    for collinear in collinear_sets:
        for pattern in collinear.patterns:
            name = pattern_name(fit, collinear, pattern)
            size = abs(pattern.draws.mean()) * (
                not rests_on_few(fit, collinear.columns, pattern.weights)
            )
            comparison = Comparison(name, pattern.draws).assuming(pattern.assumed)
            found.append(Headline(name, size, comparison, collinear))

    shown: list[Headline] = []
    for headline in sorted(found, key=lambda headline: -headline.size):
        if len(shown) == _MOST_SHOWN or not headline.size:
            break
        if isinstance(headline.source, MainEffect):
            headline = headline._replace(comparison=headline.source.headline(prob))
        # Among many predictors, the largest of the uncertain effects is mostly noise.
        if not (many and headline.comparison) or headline.comparison.is_clear(prob):
            shown.append(headline)

    least = shown[-1].size if len(shown) == _MOST_SHOWN else 0.0
    left = [
        h.name
        for h in found
        if not h.size and isinstance(h.source, MainEffect) and sizes[h.source.column] > least
    ]
    notes = ["No single predictor has a clear effect of its own."] if many and not shown else []
    notes += _notes(fit, shown, collinear_sets, prob)
    notes += determined[:_MOST_SHOWN]
    if left:
        notes.append(f"These depend on a handful of cases, and are left out: {joined(left, 8)}.")
    if unknown:
        notes.append(f"Without the data, the effects of {joined(unknown, 8)} cannot be shown.")
    return Headlines(shown, notes)


def confounded(fit: Fit, error: DeterminedError) -> str:
    """Say that a predictor's effect cannot be told from that of the factor that determines it."""
    factors = joined([name_of(fit, factor) for factor in error.factors])
    return (
        f"{name_of(fit, error.column)} never varies while {factors} stays the same, so the data "
        "cannot show an effect of its own."
    )


def _candidates(fit: Fit, collinear_sets: Sequence[CollinearSet]) -> tuple[dict[str, float], bool]:
    """Return the predictors whose terms vary most, and whether there are many others."""
    problem = fit.problem
    mean, sds = fit.predictor.values["coef"].mean(axis=0), importance.column_sds(fit)
    elsewhere = {int(j) for collinear in collinear_sets for j in collinear.columns}
    elsewhere.update(problem.treatment.columns.tolist() if problem.treatment else ())
    columns: dict[str, list[int]] = {}
    for term in importance.terms(problem.schema.features):
        if elsewhere.isdisjoint(term.columns):
            for name in (name for factor in term.factors for name in factor.inputs):
                columns.setdefault(name, []).extend(term.columns)

    def size(at: list[int]) -> float:
        part = sds[at] * mean[at] if len(at) == 1 else importance.centred(fit, at) @ mean[at]
        return float(np.linalg.norm(part))

    sizes = {name: size(at) for name, at in columns.items()}
    for name, through_hurdle in hurdle.sizes(fit).items():
        if name in sizes or name not in problem.schema.features.inputs:
            sizes[name] = float(np.hypot(sizes.get(name, 0.0), through_hurdle))
    ranked = sorted(sizes, key=lambda name: -sizes[name])
    many = len(sizes) + len(elsewhere) > _CANDIDATES
    return {name: sizes[name] for name in ranked[:_CANDIDATES] if sizes[name]}, many


def _notes(
    fit: Fit, shown: list[Headline], collinear_sets: Sequence[CollinearSet], prob: float
) -> list[str]:
    effects = [headline.source for headline in shown if isinstance(headline.source, MainEffect)]
    pairs = {
        frozenset([e.column, other]): (e.column, other) for e in effects for other in e.partners
    }
    evident = [pair for pair in pairs.values() if _interacts(fit, *pair, prob)]
    both = "; ".join(" and ".join(name_of(fit, name) for name in pair) for pair in evident[:4])
    notes = [f"Some effects depend on each other ({both})."] if both else []
    notes += ["The table gives each effect's average over all cases."] if pairs else []
    notes += [
        f"The effect of {effect.name} includes that of {joined(names)}, which it determines."
        for effect in effects
        if (names := [name_of(fit, name) for name in effect.dependents])
    ]
    return notes + [
        f"{collinear_name(fit, collinear)} move together, so the data cannot separate their "
        "effects. A typical amount is one standard deviation of their common pattern."
        for collinear in collinear_sets
        if any(headline.source is collinear for headline in shown)
    ]


def overall(fit: Fit, prob: float) -> list[Effect]:
    """Describe the overall level, for a model with only an intercept."""
    if levels := fit.problem.schema.levels:
        draws = probabilities(fit.predictor, Rows(np.empty((1, 0))), len(levels))[0]
        where = f", {comparisons.TYPICAL}," if fit.problem.groups else ""
        where += ", at an offset of 0," if fit.problem.schema.has_offset else ""
        return [
            estimate(f"The share at “{level}”{where} is", 100 * part, prob, "%", mean=True)
            for level, part in zip(levels, draws, strict=True)
        ]
    if fit.problem.kind.has_hurdle:
        return hurdle.levels(fit, prob)
    units, intercept = Units.of(fit), fit.draws["intercept"]
    if fit.problem.schema.has_offset:
        before = f"Beyond the known part, {units.name} differs by"
        return [estimate(before, units.change(intercept), prob, units.suffix)]
    plain = units.transform.is_identity
    return [estimate(f"The {units.centre} is", units.level(intercept), prob, mean=plain)]


def rests_on_few(fit: Fit, columns: list[int] | Array, coef: Array) -> bool:
    """Return whether a handful of rows, and a small share of all, hold the variance of X·coef."""
    rows, count = fit.averaged_rows, fit.problem.statistics.count
    if rows is None:
        return False
    part = rows.X[:, columns] @ coef
    squares = (part - np.average(part, weights=rows.observations)) ** 2
    if not squares.any():
        return True
    squares /= squares.max()
    first, second = (np.average(squares**power, weights=rows.observations) for power in (1, 2))
    return bool(count * first**2 / second < min(handful(fit), count / 10))
