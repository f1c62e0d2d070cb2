"""The treatment's average effect, and the assumptions under which it is causal."""

from .._analysis.effects.confounding import DeterminedError
from .._analysis.effects.population import RowsNeededError
from .._analysis.effects.question import Question
from .._analysis.effects.tables import treatment_column
from .._analysis.effects.variables import needs_typical_group
from .._analysis.fit import Fit
from .._data.tables.column_types import label
from .._display.labels import mean_name, name_of
from .._util.errors import InputError
from . import comparisons, effects
from .main_effect import MainEffect, handful
from .page import Alert, Block
from .units import Units, cell

_MOST_PRINTED, _MOST_MODIFIERS = 8, 3


def printed(fit: Fit, prob: float) -> list[str]:
    """Return the rows of `marginal_effects` for the treatment, as sentences."""
    if (column := treatment_column(fit)) is None:
        return []
    is_typical, is_linked = needs_typical_group(fit, column), fit.problem.kind.linked
    for scale in ("fitted", "link"):  # The first may need rows that the fit has not kept.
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


def first_screen(fit: Fit, prob: float) -> list[Block]:
    treatment, column = fit.problem.treatment, treatment_column(fit)
    assert treatment is not None
    name = name_of(fit, column or treatment.name)
    try:
        blocks = _effect(MainEffect(fit, column), prob) if column else []
    except RowsNeededError:
        blocks = ["Without the data, its average effect cannot be shown."]
    except DeterminedError as error:
        return [Alert(effects.confounded(fit, error))]
    return [
        *blocks,
        f"This is the effect of changing {name} only if it was assigned at random, or if the other "
        f"predictors hold everything that influences both it and {Units.of(fit).name}, in the form "
        "that the model gives them. None of them may be a result of it, and cases that are alike "
        "must differ in it. The data cannot confirm these assumptions.",
    ]


def _effect(effect: MainEffect, prob: float) -> list[Block]:
    """Show the average effect, and that in the subgroups of each column that it interacts with."""
    fit, modifiers = effect.fit, effect.partners[:_MOST_MODIFIERS]
    try:
        rows = effect.comparisons(*modifiers)
    except InputError:  # Subgroups may need rows that the fit has not kept.
        rows, modifiers = effect.comparisons(), []
    blocks: list[Block] = [comparisons.table(fit, rows, prob)]
    if effect.partners:
        blocks.append(effects.interaction(fit, effect.column, effect.partners, prob))
    blocks += effects.figure([effect.panel(prob, *modifiers[:1])], prob)
    if not effect.variable.is_continuous and effect.counts.min() < handful(fit):
        blocks.append(Alert("One of its groups has only a handful of cases."))
    return blocks
