"""What a reader must be told of a table or a figure of effects."""

from ..._core.problem import Problem
from ..._data.encoding.encoding import term_inputs, term_text
from ..._data.formula.expressions import quoted
from ..._data.schema import Schema
from ..._util.errors import listed, warn
from .question import Margins, Question
from .scales import Scale
from .variables import factor_of


def of_scale(problem: Problem, scale: Scale, asked: str) -> list[str]:
    """Say what the scale leaves out, and warn if it has medians where means were asked for."""
    if asked == "link":
        return problem.kind.link_notes(problem.schema.response)
    if not scale.is_median:
        return []
    name = scale.transform.name
    note = f"These are averages of each row's median {name!r}, and not of its mean."
    if asked == "original":
        note += (
            f" On its original scale {name!r} has such heavy tails that its mean is infinite, or "
            "depends on a few draws. Pass scale='median' to ask for the medians."
        )
        warn(note)
    return [note]


def of_undefined(scale: Scale) -> str:
    """Warn of differences between infinite averages, and return the warning as a note."""
    warn(
        note := f"In some draws a row's prediction lies beyond the range of the transform, so "
        f"{scale.transform.name!r} is infinite there and differences are undefined. Use "
        "scale='fitted', or a transform without a limit, such as the logarithm."
    )
    return note


def unadjusted(question: Question) -> list[str]:
    """Say which gaps between adjusted means are not adjusted."""
    if not (names := question.by.dividers):
        return []
    return [
        f"The gaps between the subgroups of {listed(names)} are not adjusted: each subgroup keeps "
        "its own rows, with their other columns."
    ]


def no_interaction(question: Question) -> list[str]:
    """Say where the model itself rules out a difference between the subgroups' effects."""
    schema, column = question.population.schema, question.variable.name
    notes, modifiers = [], _modifiers(schema, column)
    for name in question.by.dividers:
        if name in modifiers:
            continue
        if name == column:
            lacking, term = f"no curve in {column!r}", f"s({quoted(column)})"
        elif name in question.by.unnamed:
            if modifiers:
                continue
            lacking, term = f"no interaction of {column!r} with anything", "one"
        else:
            lacking = f"no interaction of {column!r} with {name!r}"
            term = f"{_term(schema, column)} * {_term(schema, name)}"
        causes = "their mix of the other columns"
        causes += "" if question.scale.is_linear else " and the curve of the scale"
        notes.append(
            f"The model has {lacking}, so this table cannot show whether the effect differs "
            f"between those subgroups. Any gap comes only from {causes}. To find out, add {term} "
            "to the formula."
        )
    return notes


def of_slopes(question: Question, effects: Margins) -> list[str]:
    """Give the unit of a slope in time, and say which subgroups have no slope."""
    name, every, notes = question.variable.name, question.by.labels, []
    if question.variable.date:
        notes.append(f"The slope in {name!r} is per day.")
    if every is not None and len(lacking := every[~every.isin(effects.cells)]):
        notes.append(
            f"{name!r} is missing in every row of the subgroup {listed(lacking.tolist())}, which "
            "therefore has no slope."
        )
    return notes


def _modifiers(schema: Schema, column: str) -> set[str]:
    """Return the columns on which a column's effect depends, with itself if it is a curve."""
    together = [term_inputs([term]) for part in schema.regressions for term in part.terms]
    together += [factor.inputs for factor in schema.offsets]
    for grouping in schema.groups:
        by = term_inputs([grouping.by])
        together += [by, *((*by, name) for part in grouping.parts for name in part.slopes.inputs)]
    found = {name for names in together if column in names for name in names if name != column}
    curved = any(factor.computed and column in factor.inputs for factor in schema.factors)
    return found | {column} if curved else found


def _term(schema: Schema, name: str) -> str:
    """Spell a column as the model has it, or as a factor if the model lacks it."""
    if factor := factor_of(schema, name):
        return term_text((factor,))
    return quoted(name) if name in schema.inputs else f"C({quoted(name)})"
