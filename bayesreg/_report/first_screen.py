"""The first screen: its title, what was counted, and the results that lead."""

from .._analysis.effects.tables import treatment_column
from .._analysis.fit import Fit
from .._analysis.selection.select import SelectionResult
from .._analysis.summaries.collinearity import CollinearSet
from .._analysis.validation.held_out import HeldOut
from .._display.labels import name_of
from . import (
    checks,
    counting,
    effects,
    errors_in_x,
    groups,
    measurement,
    methods,
    selection,
    studies,
    treatment,
)
from .counting import counted
from .page import Block, Effect, Sentences
from .units import Units, joined

Parts = dict[str, list[Block]]

_ASSOCIATION = Effect(
    "", "This is association, not cause.", "Changing one of these need not change the outcome."
)


def title(fit: Fit, pooled: bool) -> str:
    subject = Units.of(fit).subject
    if fit.problem.treatment:
        return f"The effect of {_treatment_name(fit)} on {subject}"
    if pooled and not fit.problem.names:
        return f"Meta-analysis of {subject}"
    if measurement.is_measurement(fit) and not pooled:
        return measurement.title(fit)
    return f"{'What goes with' if fit.problem.schema.predictors else 'The level of'} {subject}"


def subtitle(fit: Fit, pooled: bool) -> str:
    problem, features = fit.problem, fit.problem.schema.features
    sample = counted(problem.statistics.count, "study") if pooled else counting.sample(fit)
    model = methods.model_name(fit)
    predictors = problem.schema.predictors
    model += f" on {counted(len(predictors), 'predictor')}" if predictors else ""
    curves = [f.inputs[0] for f in features.factors if f.computed and f.parts and not f.categorical]
    curves = [name_of(fit, name) for name in dict.fromkeys(curves)]
    additions = [f"a curve in {joined(curves)}"] if curves else []
    additions += [f"random effects by {groups.grouping_names(fit)}"] if problem.groups else []
    model += f", with {', and '.join(additions)}" if additions else ""
    dropped = problem.data._dropped
    sentences = [
        f"{sample}.",
        counting.outcomes(fit),
        f"{counted(dropped, 'further row')} had missing values." if dropped else "",
        methods.imputation_note(fit),
        f"{model}.",
    ]
    return " ".join(filter(None, sentences))


def results(
    fit: Fit,
    prob: float,
    pooled: bool,
    asked: Parts,
    requested: list[Block] | None,
    collinear_sets: list[CollinearSet],
    search: SelectionResult | None,
) -> Parts:
    """Return the results in order. `requested` holds the effects, if the user chose them."""
    problem, parts = fit.problem, Parts()
    is_measurement = measurement.is_measurement(fit) and not pooled
    if problem.treatment:
        parts[f"The effect of {_treatment_name(fit)}"] = treatment.first_screen(fit, prob)
    if pooled:
        parts["The pooled effect"] = [Sentences(studies.headlines(fit, prob))]
    elif is_measurement:
        parts["The result"] = measurement.result(fit, prob)
    elif not problem.schema.predictors and problem.joint.intercept:
        parts["The overall level"] = [Sentences(effects.overall(fit, prob))]
    parts[errors_in_x.HEADING] = errors_in_x.correction(fit, prob)
    parts |= asked
    parts["Which terms matter"] = selection.first_screen(fit, search)
    shown, heading = requested, "Other associations" if problem.treatment else "Effects"
    if shown is None and not is_measurement:
        shown = effects.first_screen(fit, prob, collinear_sets)
        heading = heading if problem.treatment else "Largest effects"
    caveat = [] if is_measurement else [_ASSOCIATION]
    if shown:
        parts[f"{heading}, with everything else equal"] = [*shown, *caveat]
    elif asked["Comparisons"] and not problem.treatment:
        parts["Comparisons"] = [*asked["Comparisons"], *caveat]
    if problem.groups and (shares := groups.headlines(fit, prob)):
        parts["How much the groups differ"] = [Sentences(shares)]
    if not (pooled or is_measurement):
        parts["The stated errors"] = measurement.agreement(fit)
    return {name: blocks for name, blocks in parts.items() if blocks}


def accuracy(fit: Fit, held: HeldOut | None, prob: float) -> Parts:
    """Say how well the fit predicts, unless it is a measurement, whose errors were given."""
    if measurement.is_measurement(fit) and fit.diagnostics.chi_square:
        return {}
    return {checks.accuracy_of(fit).HEADING: [checks.precision(fit, held, prob)]}


def _treatment_name(fit: Fit) -> str:
    assert fit.problem.treatment
    return name_of(fit, treatment_column(fit) or fit.problem.treatment.name)
