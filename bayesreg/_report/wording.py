"""The sentences in which results state the model, the data and the choices that were made."""

from typing import Any

import numpy as np

from .._core.hyper import describe, is_learned
from .._core.problem import Problem
from .._data.terms.encoding import term_label
from .._util.errors import listed
from .._util.types import Array
from .display import Statements

ROW_ARGUMENTS = {
    "row_sigma": "known standard deviations σ_i",
    "weights": "relative precisions",
    "counts": "counts of repeated rows",
}


def state_priors(problem: Problem) -> Statements:
    """The likelihood and every prior, with the numbers in use."""
    spec, schema, choices = problem.spec, problem.schema, problem.choices
    values = spec.hyperparameters
    scale = "sigma"
    if "row_sigma" in schema.row_arguments:
        scale = "√(σ_i² + scatter²)" if "scatter" in values else "σ_i"
    scale += " · exp((z_i − z̄)·noise_coef)" * ("noise_coef" in values)
    scale += " / √w_i" * ("weights" in schema.row_arguments)
    mean = "intercept + x_i·coef" if spec.intercept else "x_i·coef"
    likelihood = f"{schema.response} ~ {spec.law.formula.format(mean=mean, scale=scale)}"
    stated = Statements(likelihood=likelihood + ", k_i times" * ("counts" in schema.row_arguments))
    if spec.intercept:
        stated["intercept"] = "flat"

    scale = "prior_scale" + " · sigma" * spec.scale_by_sigma
    stated["coef"] = spec.prior.formula.format(scale=scale)
    stated["coef"] += ", per sd of its column" * choices.standardized
    if spec.penalized is not None:
        stated["coef"] += f"; flat for {listed(np.array(problem.names)[~spec.penalized], 50)}"
    for name, value in values.items():
        if name == "sigma" and "row_sigma" in schema.row_arguments:
            continue
        if name == "prior_scale" and not choices.one_scale:
            sds = problem.statistics.spread(spec.intercept)[:-1] * choices.standardized
            value = (value * spec.unit * np.where(sds > 0, sds, 1.0))[problem.penalized]
        stated[name] = _hyperprior(name, value)
    if choices.plug_in_sigma:
        stated["sigma"] += ", estimated from the MAP's residuals"
    return stated


def _hyperprior(name: str, value: Any) -> str:
    if not is_learned(value):
        return f"fixed at {describe(value)}"
    match name, getattr(value, "base_dist", None), getattr(value, "transforms", [None])[0]:
        case "slab_scale", _, _:
            return f"√InverseGamma(2, {describe(value.base_dist.rate)})"
        case "noise_coef", _, _:
            return f"Normal(0, {describe(value.scale)}), which is 1 per sd of its term"
        case "nu", base, shift if describe(shift) == "AffineTransform(loc=2, scale=1)":
            return f"2 + {describe(base)}"
    return describe(value)


def data_lines(problem: Problem) -> list[str]:
    data, arguments = problem.data, problem.schema.row_arguments
    rows = f"{data._rows:,} rows"
    if "counts" in arguments:
        rows += f" (N = {problem.statistics.count:,.10g})"
    features = len(problem.names)
    lines = [
        f"Response {problem.schema.response!r}; {rows}; {features:,} "
        f"feature{'s' * (features != 1)}."
    ]
    if data._dropped:
        lines.append(f"Dropped for missing values: {data._dropped:,} rows.")
    if data._unweighted:
        lines.append(f"Left out for a weight or count of zero: {data._unweighted:,} rows.")
    for name, column in arguments.items():
        lines.append(f"Rows have {ROW_ARGUMENTS[name]}{f' (column {column!r})' if column else ''}.")
    if problem.choices.standardized:
        lines.append(
            "The prior applies to standardised columns; results are in the original units."
        )
    elif problem.penalized.any():
        lines.append("The prior applies to the columns in their own units (not standardised).")
    encoding = problem.schema.features
    of_factors = {term_label(t) for t in encoding.terms if len(t) == 1 and t[0].categorical}
    if shrunk := of_factors.intersection(np.array(encoding.term_of)[problem.penalized]):
        lines.append(
            f"Each level of {listed(sorted(shrunk))} has a coefficient. Only their differences "
            "have meaning, and are far better known: use contrast(), or leave the factor "
            "unpenalized."
        )
    return lines


def map_notes(problem: Problem, coef: Array, learned: tuple[str, ...]) -> list[str]:
    notes = []
    if learned:
        notes.append(f"The MAP holds {' and '.join(learned)} at the posterior median.")
    if not problem.spec.law.gaussian:
        notes.append(
            "Under Student-t noise the MAP is a local mode, reached by reweighted least squares "
            f"from the {'posterior mean' if learned else 'Gaussian-noise fit'}."
        )
    if problem.spec.prior.power == 1:
        zeros = int(np.sum(coef[problem.penalized] == 0))
        notes.append(
            f"The MAP sets {zeros} of {int(problem.penalized.sum())} coefficients to zero. A zero "
            "is no evidence of no effect: read its interval."
        )
        if "prior_scale" in learned:
            notes.append("At a learned prior scale the MAP keeps many more columns than are real.")
    return notes
