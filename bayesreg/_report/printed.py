"""The sentences that a printed result shares with the report. They need no figure."""

from .._analysis.effects.confounding import DeterminedError
from .._analysis.effects.question import Question
from .._analysis.effects.tables import treatment_column
from .._analysis.effects.variables import needs_typical_group
from .._analysis.fit import Fit
from .._data.tables.column_types import label
from .._display.labels import mean_name
from .._util.errors import InputError
from . import comparisons, studies
from .units import Units, cell

_MOST_PRINTED = 8


def treatment_effects(fit: Fit, prob: float) -> list[str]:
    """Return the rows of `marginal_effects` for the treatment, as sentences."""
    if (column := treatment_column(fit)) is None:
        return []
    is_typical, is_linked = needs_typical_group(fit, column), fit.problem.kind.linked
    for scale in Units.of(fit).printed_scales:  # One may need rows that the fit has not kept.
        try:
            question = Question.of(fit, column, scale=scale, group_effects=not is_typical)
            (values, _, draws), levels = question.effects(), question.variable.values
        except DeterminedError as error:
            return [str(error)]
        except InputError:
            continue
        if question.variable.is_factor:
            steps = [f"{label(value)} against {label(levels[0])}" for value in values]
        else:
            unit = "day" if question.variable.date else "unit"
            steps = ["1 against 0" if levels == [0, 1] else f"per {unit}"]
        on = f"the {mean_name(fit, scale)}" if is_linked else fit.problem.schema.response
        on += f", {comparisons.TYPICAL}," if is_typical else ""
        return [
            f"The average effect of {column} ({step}) on {on} is {cell(row, prob, mean=True)}."
            for step, row in zip(steps[:_MOST_PRINTED], draws, strict=False)
        ]
    return []


def pooled_effect(fit: Fit, prob: float) -> list[str]:
    """Return the headlines of a meta-analysis, as plain sentences."""
    return [" ".join(filter(None, effect[:3])) for effect in studies.headlines(fit, prob)]
