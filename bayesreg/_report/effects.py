"""The largest effects, in the reader's units and in sentences for a non-statistician."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._analysis.fit import Fit
from .._analysis.predict.transform import read_transform
from .._analysis.summaries import importance
from .._analysis.summaries.collinearity import CollinearSet, Component
from .._analysis.summaries.importance import TermColumns
from .._util.types import Array
from .page import Effect
from .units import Units, counted, estimate, rough, slope_of

_CANDIDATES, _FEW_COLUMNS = 20, 4


class Levels(NamedTuple):
    names: tuple[str, ...]
    counts: Array
    draws: Array  # (draw, level); only their differences have meaning


class _Headline(NamedTuple):
    size: float  # the sd of its part of the fitted values; 0 if that rests on a handful of rows
    effect: Effect
    collinear: CollinearSet | None = None


def handful(fit: Fit) -> float:
    """Return the number of rows below which an effect gets no headline."""
    return float(np.clip(fit.problem.statistics.count // 20, 5, 20))


def levels_of(fit: Fit, term: TermColumns) -> Levels | None:
    """Return the levels of a term that is a single factor, and otherwise None."""
    if len(term.factors) > 1 or not term.has_cells or len(term.factors[0].parts) < 2:
        return None
    names, draws = term.factors[0].parts, fit.predictor.values["coef"][:, term.columns]
    counts = importance.column_totals(fit)[term.columns]
    if len(counts) < len(names):  # the reference level has no column
        counts = np.append(fit.problem.statistics.count - counts.sum(), counts)
        draws = np.column_stack([np.zeros(len(draws)), draws])
    return Levels(names, counts, draws)


def largest_effects(
    fit: Fit, prob: float, collinear_sets: Sequence[CollinearSet] = (), most: int = 5
) -> list[Effect]:
    """Return a sentence for each important term or pattern, and then any remarks."""
    problem, units = fit.problem, Units.of(fit)
    mean, sds = fit.predictor.values["coef"].mean(axis=0), importance.column_sds(fit)
    elsewhere = {int(j) for collinear in collinear_sets for j in collinear.columns}
    elsewhere.update(problem.treatment.columns.tolist() if problem.treatment else ())
    sizes = []
    for group in importance.groups(problem.schema.features):
        if elsewhere.isdisjoint(at := columns_of(group)):
            part = sds[at] * mean[at] if len(at) == 1 else importance.centred(fit, at) @ mean[at]
            sizes.append((float(np.linalg.norm(part)), group))
    many = len(sizes) + len(elsewhere) > _CANDIDATES
    sizes = sorted(sizes, key=lambda pair: -pair[0])[:_CANDIDATES]
    headlines = [(size, _inputs(group), _headline(fit, group, size, prob)) for size, group in sizes]
    for collinear in collinear_sets:
        for pattern in collinear.patterns:
            size, name = pattern.draws.mean(), pattern_name(fit, collinear, pattern)
            subject = f"{name[0].upper()}{name[1:]}, by a typical amount (one sd), goes with"
            if len(collinear.columns) <= _FEW_COLUMNS:
                subject = f"Having {name} goes with"
            effect = units.difference(subject, units.change(pattern.draws), prob)
            solid = not rests_on_few(fit, collinear.columns, pattern.weights)
            headlines.append((size, name, _Headline(size * solid, effect, collinear)))
    headlines.sort(key=lambda entry: -entry[2].size)
    # Among many terms, the largest of the uncertain ones is mostly noise.
    headlines = [entry for entry in headlines if entry[2].effect.clear or not many]
    shown = [headline for _, _, headline in headlines[:most] if headline.size]
    least = shown[-1].size if len(shown) == most else 0.0
    notes = [] if headlines or not many else ["No single column has a clear effect of its own."]
    for collinear in collinear_sets:
        if any(headline.collinear is collinear for headline in shown):
            notes.append(
                f"{collinear_name(fit, collinear)} move together: the data cannot separate their "
                "effects."
            )
    if left := [name for size, name, _ in headlines[len(shown) :] if size > least][:8]:
        notes.append(
            f"These are left out because they depend on a handful of rows: {'; '.join(left)}."
        )
    return [headline.effect for headline in shown] + [Effect(" ".join(notes))] * bool(notes)


def overall(fit: Fit, prob: float) -> Effect:
    """Describe the overall level, for a model with only an intercept."""
    units, intercept = Units.of(fit), fit.draws["intercept"]
    if fit.problem.schema.has_offset:
        return units.difference("Beyond its offset, a case has", units.change(intercept), prob)
    plain = units.transform.is_identity
    return estimate(f"The {units.centre} is", units.level(intercept), prob, mean=plain)


def columns_of(group: list[TermColumns]) -> list[int]:
    return [j for term in group for j in term.columns]


def _inputs(group: list[TermColumns]) -> str:
    return joined(list(dict.fromkeys(name for term in group for name in term.inputs)))


def joined(names: Sequence[str], most: int = 4) -> str:
    names = [*names[: most - 1], f"{len(names) - most + 1:,} more"] if len(names) > most else names
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _headline(fit: Fit, group: list[TermColumns], size: float, prob: float) -> _Headline:
    at, units, schema = columns_of(group), Units.of(fit), fit.problem.schema
    coef = fit.predictor.values["coef"][:, at]
    levels = levels_of(fit, group[0]) if len(group) == 1 else None
    if levels and np.sum(common := levels.counts >= handful(fit)) > 1:
        mean, counts = levels.draws.mean(axis=0)[common], levels.counts[common]
        top, bottom = np.flatnonzero(common)[np.argsort(mean)[[-1, 0]]]
        squares = counts @ (mean - np.average(mean, weights=counts)) ** 2
        size = min(size, np.sqrt(squares / levels.counts.sum()))
        subject, draws = against(group[0], levels, top, bottom)
        effect = units.difference(f"{subject} goes with", units.change(draws), prob)
        effect = effect.followed_by(units.movement(fit, group[0], (top, bottom), 1.0, prob))
    else:
        few = rests_on_few(fit, at, coef.mean(axis=0))
        # Many small levels together rest on many rows, unless one level has most of the rows.
        few |= bool(
            levels and (len(levels.counts) < 5 or common @ levels.counts > sum(levels.counts) / 2)
        )
        if len(at) == 1 and not levels:
            subject, step, fewest, ends = one_column(fit, group[0])
            few = few if fewest is None else fewest < handful(fit)
            effect = units.difference(f"{subject} goes with", units.change(step * coef), prob)
            effect = effect.followed_by(units.movement(fit, group[0], ends, step, prob))
        else:
            effect = together(fit, group, prob)
        size *= not few
    offsets = {name for offset in schema.offsets for name in offset.inputs}
    offsets.add(schema.row_arguments.get("offset") or "")
    if any(offsets.intersection(term.inputs) for term in group):
        effect = effect._replace(before=f"Leaving aside its part in the offset: {effect.before}")
    return _Headline(size, effect)


def against(term: TermColumns, levels: Levels, one: int, other: int) -> tuple[str, Array]:
    factor = term.factors[0]
    name = factor.inputs[0] if factor.name.startswith("C(") else factor.name
    subject = _pair(name, levels.names[one], levels.names[other], levels.counts[[one, other]])
    return subject, levels.draws[:, one] - levels.draws[:, other]


def _pair(name: str, one: str, other: str, counts: Array) -> str:
    return f"{name} {one} against {other} ({counts[0]:,.10g} and {counted(counts[1], 'row')})"


def one_column(
    fit: Fit, term: TermColumns
) -> tuple[str, float, float | None, tuple[float, float] | None]:
    """Choose a round change in a column, and return it in words and as a number.

    If the column has only two values, the rarer one's count and both values are returned too.
    """
    j, factor = term.columns[0], term.factors[0]
    name, sd = fit.problem.names[j], importance.column_sds(fit)[j]
    single = len(term.factors) == 1 and factor.computed and not factor.parts
    transform = read_transform(factor.name, factor.state) if single else None
    if two := _two_values(fit, j):
        values, counts = two
        if factor.indicator and len(term.factors) == 1:
            subject = _pair(factor.inputs[0], "missing", "known", counts)
        else:
            shown = transform.inverse(values) if transform else values
            one, other = (f"{value:.12g}" for value in shown)
            subject = _pair(transform.name if transform else name, one, other, counts)
        return subject, values[0] - values[1], counts.min(), (values[0], values[1])
    if transform and transform.log_base:
        per_unit = np.log(transform.log_base)
        spread = sd * abs(per_unit)
        ratio = 2.0 if spread > 0.7 else 1.1 if spread > 0.04 else 1.01
        words = "doubling of" if ratio == 2 else f"increase of {ratio - 1:.0%} in"
        return f"Each {words} {transform.name}", np.log(ratio) / per_unit, None, None
    slope = 1.0
    if transform and (linear := slope_of(transform)):
        name, slope = transform.name, linear
    step = 10.0 ** np.floor(np.log10(2.5 * sd * abs(slope))) if sd else 1.0  # round, and in range
    return f"Each increase of {step:,.15g} in {name}", step / slope, None, None


def _two_values(fit: Fit, j: int) -> tuple[Array, Array] | None:
    """Return the larger and the smaller value of a two-valued column, with their counts."""
    rows, statistics = fit.problem.rows, fit.problem.statistics
    if rows is not None:
        values, at = np.unique(rows.X[:, j], return_inverse=True)
        return (
            (values[::-1], np.bincount(at, rows.observations)[::-1]) if len(values) == 2 else None
        )
    # Of whole numbers with this mean, only the two nearest have so small a variance.
    low, share = divmod(importance.column_totals(fit)[j] / statistics.count, 1)
    variance = statistics.plain_squares[j] / statistics.count
    if not share or statistics.origin[j] not in (low, low + 1):
        return None
    counts = np.round(statistics.count * np.array([share, 1 - share]), 3)
    two = np.isclose(variance, share * (1 - share), atol=0)
    return (np.array([low + 1, low]), counts) if two else None


def together(fit: Fit, group: list[TermColumns], prob: float) -> Effect:
    at, units = columns_of(group), Units.of(fit)
    spread = importance.spread(importance.centred(fit, at), fit.predictor.values["coef"], at)
    several = len({name for term in group for name in term.inputs}) > 1
    how = "acts through its levels" if group[0].has_cells else "acts through a curve"
    before = f"{_inputs(group)} {'act together' if several else how}, typically moving"
    before, size = f"{before} {units.name} by", units.size(spread)
    if units.suffix and np.median(size) >= 100:  # nothing falls by so many per cent
        effect = estimate(f"{before} a factor of", 1 + size / 100, prob)
    else:
        effect = estimate(before, size, prob, units.suffix)
    return effect._replace(size=f"{effect.size} either way")


def rests_on_few(fit: Fit, columns: list[int] | Array, coef: Array) -> bool:
    """Return whether a handful of rows, and a small share of all, hold the variance of X·coef."""
    rows, count = fit.problem.rows, fit.problem.statistics.count
    if rows is None:
        return False
    part = rows.X[:, columns] @ coef
    squares = (part - np.average(part, weights=rows.observations)) ** 2
    if not squares.any():
        return True
    squares /= squares.max()
    first, second = (np.average(squares**power, weights=rows.observations) for power in (1, 2))
    return bool(count * first**2 / second < min(handful(fit), count / 10))


def pattern_name(fit: Fit, collinear: CollinearSet, pattern: Component) -> str:
    """Name a pattern by the change in each of a few columns, or by those that it moves most."""
    if len(collinear.columns) <= _FEW_COLUMNS:
        steps = pattern.loadings * importance.column_sds(fit)[collinear.columns]
        kept = np.abs(pattern.loadings) > 0.01 * np.abs(pattern.loadings).max()
        changes = [
            f"{rough(abs(step), 2)} {'more' if step > 0 else 'less'} {fit.problem.names[j]}"
            for j, step in zip(collinear.columns[kept], steps[kept], strict=True)
        ]
        return joined(changes)
    strong = np.abs(pattern.loadings) > 0.5 * np.abs(pattern.loadings).max()
    up, down = (
        _column_names(fit, collinear.columns[at], np.abs(pattern.loadings[at]))
        for at in (strong & (pattern.loadings > 0), strong & (pattern.loadings < 0))
    )
    return " with ".join([f"higher {up}"] * bool(up) + [f"lower {down}"] * bool(down))


def collinear_name(fit: Fit, collinear: CollinearSet) -> str:
    return _column_names(fit, collinear.columns, np.abs(collinear.patterns[0].loadings))


def _column_names(fit: Fit, columns: Array, strength: Array) -> str:
    """Name columns as ranges if they lie in a few runs, and otherwise by the strongest."""
    names, runs = fit.problem.names, np.split(columns, np.flatnonzero(np.diff(columns) > 1) + 1)
    if len(columns) <= _FEW_COLUMNS:
        return joined([names[j] for j in columns])
    if len(runs) > 4:
        return joined([names[j] for j in columns[np.argsort(-strength)]], 3)
    return joined([" … ".join(names[j] for j in np.unique(run[[0, -1]])) for run in runs])
