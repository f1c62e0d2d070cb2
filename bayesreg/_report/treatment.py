"""The treatment's average effect, and the assumptions under which it is causal."""

from .._analysis.effects.confounding import DeterminedError
from .._analysis.effects.population import RowsNeededError
from .._analysis.effects.tables import treatment_column
from .._analysis.fit import Fit
from .._display.labels import name_of
from .._util.errors import InputError
from . import comparisons, effects
from .main_effect import MainEffect, handful
from .page import Alert, Block
from .units import Units

_MOST_MODIFIERS = 3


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
    outcome = Units.of(fit).outcome
    return [
        *blocks,
        f"This is the effect of changing {name} only if it was assigned at random, or if the other "
        f"predictors hold everything that influences both it and {outcome}, in the form "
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
    blocks = comparisons.tables(fit, rows, prob)
    if effect.partners:
        blocks.append(effects.interaction(fit, effect.column, effect.partners, prob))
    blocks += effects.figure([effect.panel(prob, *modifiers[:1])], prob)
    if not effect.variable.is_continuous and effect.counts.min() < handful(fit):
        blocks.append(Alert("One of its groups has only a handful of cases."))
    return blocks
