"""What the reader counts: patients and their visits, events, and censored times."""

import re
from collections.abc import Sequence

import numpy as np

from .._analysis.fit import Fit
from .._data.encoding.encoding import term_inputs
from .._data.encoding.grouping import Grouping
from .._data.tables.dates import written
from .._data.timeline import SERIES, TIME
from .._display.labels import ROW, name_of, response_name
from .._util.types import Array
from .units import joined

_IRREGULAR = {"child": "children", "person": "people", "mouse": "mice", "woman": "women"}
_IRREGULAR |= {"man": "men", "calf": "calves", "fish": "fish", "sheep": "sheep"}


def plural(noun: str) -> str:
    start, _, last = noun.rpartition(" ")
    if last in _IRREGULAR:
        return f"{start} {_IRREGULAR[last]}".strip()
    if re.search("[^aeiou]y$", noun):
        return f"{noun[:-1]}ies"
    if re.search("(ss|us|x|ch|sh)$", noun):
        return f"{noun}es"
    return noun if noun.endswith("s") else f"{noun}s"


def counted(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun if count == 1 else plural(noun)}"


def case_noun(fit: Fit) -> str:
    """Name what one row stands for."""
    schema = fit.problem.schema
    if ROW in fit.labels:
        return fit.labels[ROW]
    if schema.known_noise:
        return "measurement"
    return "observation" if schema.groups or schema.timeline else "case"


def group_noun(fit: Fit, grouping: Grouping) -> str:
    return _level_noun(fit, term_inputs([grouping.by]), "group")


def _level_noun(fit: Fit, columns: Sequence[str], general: str) -> str:
    """Name one level by its column, unless that is a code such as id2 or schoolid."""
    if len(columns) == 1 and columns[0] in fit.labels:
        return fit.labels[columns[0]]
    word = re.sub("(?<=[a-z])I[dD]$|[ _.](id|Id|ID)$", "", columns[0])  # A userId names a user.
    is_word = re.fullmatch("[A-Za-z][a-z]{2,}|[A-Z]{3,}", word) and re.search("(?i)[aeiouy]", word)
    if len(columns) == 1 and is_word and not re.search("....id$", word.lower()):
        return word.lower()
    return f"{'–'.join(name_of(fit, column) for column in columns)} {general}"


def sample(fit: Fit) -> str:
    """Say how many rows and groups there are, as in "280 visits of 97 patients"."""
    problem, noun = fit.problem, case_noun(fit)
    schema, rows, count = problem.schema, problem.rows, problem.statistics.count
    if "trials" in schema.row_arguments and ROW not in fit.labels:
        noun = "trial"
    text = counted(count, noun)
    if count != problem.data._rows:
        text += f" in {counted(problem.data._rows, 'row')}"
    units = [counted(g.size, group_noun(fit, g)) for g in schema.groups if g.size < count]
    if (timeline := schema.timeline) and timeline.series:
        grouped = {name for g in schema.groups for name in term_inputs([g.by])}
        if grouped.isdisjoint(timeline.series.inputs):
            series = _level_noun(fit, timeline.series.inputs, "series")
            units.insert(0, counted(len(timeline.series.parts), series))
    if units:
        text += f" from {joined(units)}"
    if timeline and timeline.time and rows:
        times = timeline.times_of(rows.columns[TIME], rows.columns[SERIES])
        text += f", with {name_of(fit, timeline.time)} from {written(times.min())} to "
        text += written(times.max())
    return text


def outcomes(fit: Fit) -> str:
    """Say how many of the rows had the event, had each level, or were zero or censored."""
    problem, rows = fit.problem, fit.problem.rows
    if rows is None:
        return ""
    if problem.kind.has_outcomes:
        return (
            f"The outcome ({response_name(fit)}) occurred {counted(rows.counts @ rows.y, 'time')}."
        )
    if levels := problem.schema.levels:
        counts = np.bincount(rows.y.astype(int), rows.counts)
        each = [f"{count:,.10g} at “{level}”" for level, count in zip(levels, counts, strict=True)]
        return f"By the level of {response_name(fit)}, there were {joined(each, 12)}."
    if problem.kind.has_hurdle:
        zeros, total = rows.counts @ (rows.y == 0), rows.counts.sum()
        return f"Of the {total:,.10g} values, {zeros:,.10g} ({zeros / total:.0%}) were zero."
    exact = problem.likelihood.has_density(rows)
    if problem.kind.discrete or exact.all():
        return ""
    limits, total = rows.counts @ ~exact, rows.counts.sum()
    if problem.schema.event:
        return (
            f"Of the {total:,.10g} times, {total - limits:,.10g} ended in the event and "
            f"{limits:,.10g} were censored."
        )
    return f"Of the {total:,.10g} values, {limits:,.10g} were censored, and so are only limits."


def sizes(fit: Fit, sides: list[Array]) -> str:
    """Count the training rows on each side of a comparison, or the groups if none is on both."""
    rows = fit.averaged_rows
    assert rows is not None
    groupings = () if rows.level is None else zip(rows.schema.groups, rows.level.T, strict=True)
    for grouping, level in sorted(groupings, key=lambda pair: -pair[0].size):
        one, other = (np.unique(level[side]) for side in sides)
        if grouping.size < rows.observations.sum() and not np.isin(one, other).any():
            return f"{len(one):,} and {counted(len(other), group_noun(fit, grouping))}"
    first, second = (rows.observations[side].sum() for side in sides)
    return f"{first:,.10g} and {counted(second, case_noun(fit))}"
