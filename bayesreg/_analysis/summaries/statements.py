"""The likelihood and every prior of a fit, with the numbers in use."""

import numpy as np

from ..._core.columns import scale_site
from ..._core.cumulative import THRESHOLD
from ..._core.hyperparameters import is_learned
from ..._core.problem import Problem
from ..._core.serialisation import describe
from ..._data.row_columns import describe_argument
from ..._data.schema import Schema
from ..._data.x_sigma import X_SIGMA, describe_sources
from ..._util.errors import listed
from ..predict.transform import transform_of
from .signs import names_of


def state_priors(problem: Problem) -> dict[str, str]:
    joint = problem.joint
    schema = problem.schema
    choices = problem.choices
    columns = problem.columns
    prior, likelihood, names = joint.prior, joint.likelihood, problem.names
    mean = (
        ("intercept + " if joint.intercept else "")
        + "x_i·coef"
        + (" + offset_i" if problem.schema.has_offset else "")
    )
    for term in problem.groups.terms:
        mean += "".join(f" + ({site})" for site in term.sites)
    stated = {"likelihood": f"{schema.response} ~ {likelihood.statement(mean, schema)}"}
    stated["likelihood"] += f", where 1 is {schema.outcomes[-1]!r}" if schema.outcomes else ""
    stated["likelihood"] += ", k_i times" if "counts" in schema.row_arguments else ""
    if joint.intercept:
        stated[THRESHOLD if schema.levels else "intercept"] = "flat"

    in_sigmas = prior.in_sigmas and not problem.kind.linked
    scale = prior.scale_site + (f" · {likelihood.sigma_site}" if in_sigmas else "")
    parts = [
        prior.formula.format(scale=scale)
        + (", per sd of its column" if choices.standardized else "")
    ]
    parts[0] += " (the columns of a factor's term share one sd)" if choices.by_term else ""
    if len(columns.shrunk) and len(problem.reduced.flat):
        parts.append(f"flat for {listed((names[j] for j in problem.reduced.flat), 50)}")
    custom = list(zip(columns.custom, columns.custom_mean, columns.custom_sd, strict=True))
    curved = set(schema.features.curved_columns.tolist())
    custom = [prior for prior in custom if prior[0] not in curved]
    parts += [
        f"Normal(0, {scale_site(name)}) for the curved part of {name}, a penalised cubic spline"
        for name in schema.features.smooths
    ]
    parts += [f"Normal({describe(m)}, {describe(sd)}) for {names[j]!r}" for j, m, sd in custom[:50]]
    parts += [f"custom Normal priors for {len(custom) - 50:,} more"] if len(custom) > 50 else []
    stated["coef"] = "; ".join(parts[0 < len(columns.custom) == len(names) :])
    if len(columns.constrained):
        stated["coef"] += f"; truncated below at 0 for {_constrained(problem, 50)}"
    if (treatment := problem.treatment) and treatment.adjusted:
        stated["coef"] += (
            f"; plus any multiple (flat) of the coefficients of {treatment.name!r} in its own "
            "ridge regression on the other columns"
        )

    for term in problem.groups.terms:
        for k, (site, sd) in enumerate(zip(term.sites, term.sds, strict=True)):
            tied = [
                f", correlated by {name}" for name, among in term.correlations.items() if k in among
            ]
            stated[site] = f"Normal(0, {sd}) for each of {term.levels:,} levels{''.join(tied)}"
    for name, hyper in problem.displays.items():
        value = joint.hyperparameters[name]
        if name == prior.scale_site and not choices.one_scale:
            sds = problem.statistics.spread(joint.intercept)[columns.shrunk] * choices.standardized
            value = value * columns.unit * np.where(sds > 0, sds, 1.0)
        if not hyper.hidden:
            text = hyper.text or describe(value)
            stated[name] = text if is_learned(value) else f"fixed at {describe(value)}"
    if choices.plug_in_sigma:
        stated[likelihood.sigma_site] += ", estimated from the MAP's residuals"
    return stated


def _constrained(problem: Problem, most: int) -> str:
    at = problem.columns.constrained
    if len(at) == len(problem.names) > 1:
        return "every coefficient"
    return f"the coefficient{'s' if len(at) > 1 else ''} of {listed(names_of(problem, at), most)}"


def constraint_lines(problem: Problem) -> list[str]:
    if not len(problem.columns.constrained):
        return []
    line = f"The model keeps {_constrained(problem, 8)} at or above zero."
    free = "".join(f" The signs of {terms} are free." for terms in problem.kind.other_terms)
    return [f"{line} That sign is assumed, and is not a finding.{free}"]


def treatment_lines(problem: Problem) -> list[str]:
    if (treatment := problem.treatment) is None:
        return []
    lines = [f"The treatment is {treatment.name!r}."]
    if treatment.adjusted:
        lines[0] += " Its effect is adjusted for its own regression on the other predictors."
        if not problem.prior.no_mode and problem.prior.penalty(1.0, 1.0).sparse:
            lines[0] += " That adjustment is part of their coefficients, so the MAP has no zeros."
    if treatment.modifiers:
        lines.append(
            f"Its effect changes with {listed(treatment.modifiers)}, and its own coefficient is "
            "the effect at zero or at the first level."
        )
    return lines


def stated_argument(schema: Schema, name: str) -> str:
    """Describe an argument of the rows. Known errors of a transformed response get their scale."""
    if name == X_SIGMA:
        return describe_sources(schema.x_sigma)
    text, transform = describe_argument(name, schema.row_arguments[name]), transform_of(schema)
    if name == schema.known_noise and not (transform and transform.is_identity):
        return f"{text}, on the scale of {schema.response}"
    return text
