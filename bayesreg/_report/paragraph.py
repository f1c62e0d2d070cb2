"""The methods paragraph: what was done, in prose that can go into a paper."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import numpyro.distributions as dist

from .._analysis.fit import Fit
from .._analysis.summaries.signs import names_of
from .._analysis.validation.held_out import HeldOut
from .._core.hyperparameters import HalfStudentT, Improper, is_learned
from .._core.serialisation import arguments_of, describe
from .._core.support import Bounded
from .._data.encoding.grouping import INTERCEPT
from .._display.labels import factor_name, mean_name, name_of, response_name, term_name
from . import counting, hurdle
from .counting import counted
from .methods import model_name
from .units import joined

_MOST_NAMED = 12
_DISTRIBUTIONS = {"HalfNormal": "half-normal", "LogNormal": "log-normal", "Uniform": "uniform"}
_KNOWN = {
    "row_sigma": "a known standard deviation for each row",
    "weights": "a known relative precision for each row",
    "row_cov": "a known covariance between the rows",
}


def paragraphs(fit: Fit, prob: float, held: HeldOut | None, checks: Sequence[str]) -> list[str]:
    """Describe the model, and then the computation. `checks` tells of its cautions and remedies."""
    last = (
        "We report posterior means, or medians of transformed quantities, with equal-tailed "
        f"{100 * prob:g}% credible intervals."
    )
    validation = [f"We measured the accuracy on held-out rows ({held.method})."] if held else []
    if fit.diagnostics.chi_square and fit.problem.schema.known_noise:
        value, dof = fit.diagnostics.chi_square
        validation = [f"The fit had a χ² of {value:,.1f} on {dof:,.10g} degrees of freedom."]
    return [
        " ".join(
            filter(
                None,
                [*_data(fit), *_model(fit), *hurdle.in_prose(fit), *_errors(fit), *_priors(fit)],
            )
        ),
        " ".join([*_computation(fit), *validation, *checks, last]),
    ]


def _data(fit: Fit) -> Iterator[str]:
    dropped = fit.problem.data._dropped
    excluded = f", after excluding {counted(dropped, 'row')} with missing values" if dropped else ""
    yield f"We analysed {counting.sample(fit)}{excluded}."
    yield counting.outcomes(fit)
    if imputed := fit.problem.schema.imputed:
        yield (
            f"Missing values in {counted(len(imputed), 'predictor')} were imputed once, by the "
            "median with an indicator or as a level of their own."
        )


def _model(fit: Fit) -> Iterator[str]:
    schema, inputs = fit.problem.schema, fit.problem.schema.features.inputs
    on = f" on {counted(len(inputs), 'predictor')}" if inputs else ", with no predictors"
    if 0 < len(inputs) <= _MOST_NAMED:
        on += f" ({joined([name_of(fit, name) for name in inputs], _MOST_NAMED)})"
    kind, response = fit.problem.kind, _definite(response_name(fit))
    response = f"the {mean_name(fit, 'fitted')}" if kind.has_outcomes else response
    yield f"We fitted a {model_name(fit)} of {response}{on}."
    if kind.linked and not kind.has_outcomes:
        yield f"Its linear predictor was the {mean_name(fit, 'link')}."
    if parts := [*_terms(fit), *_random_effects(fit)]:
        parts[_MOST_NAMED:] = ["other such terms"] if parts[_MOST_NAMED:] else []
        first = f"{', '.join(parts[:-1])}, and " if parts[1:] else ""
        yield f"The model included {first}{parts[-1]}."
    if schema.has_offset:
        offsets = [*(factor.name for factor in schema.offsets), schema.row_arguments.get("offset")]
        names = joined([name_of(fit, name) for name in offsets if name])
        yield f"It had {names or 'a known value for each row'} as an offset."


def _terms(fit: Fit) -> Iterator[str]:
    for term in fit.problem.schema.features.terms:
        names = [factor_name(fit, factor) for factor in term]
        if len(term) > 1:
            yield f"the interaction of {joined(names)}"
        elif term[0].is_smooth:
            yield f"a penalised cubic spline in {name_of(fit, term[0].inputs[0])}"
        elif term[0].computed and not term[0].categorical and not term[0].indicator:
            name = names[0]
            yield f"{name}, as {name_of(fit, term[0].name)}" if term[0].parts else _definite(name)


def _random_effects(fit: Fit) -> Iterator[str]:
    for grouping in fit.problem.schema.groups:
        slopes = [name_of(fit, effect) for effect in grouping.effects if effect != INTERCEPT]
        effects = ["intercept"] if INTERCEPT in grouping.effects else []
        effects += [f"slope in {joined(slopes)}"] if slopes else []
        noun = counting.group_noun(fit, grouping)
        yield f"a Gaussian random {' and '.join(effects)} for each {noun}"


def _errors(fit: Fit) -> Iterator[str]:
    problem, schema = fit.problem, fit.problem.schema
    if problem.kind.linked:
        return
    features = [words for name, words in _KNOWN.items() if name in schema.row_arguments]
    if problem.noise.scatter_site in problem.noise.hyperparameters:
        features.append("an additional scatter")
    if inputs := [name_of(fit, name) for name in schema.noise.inputs]:
        features.append(f"a standard deviation that was log-linear in {joined(inputs)}")
    if schema.timeline:
        series = schema.timeline.series
        within = f" within each {name_of(fit, series.name)}" if series else ""
        features.append(f"first-order autocorrelation over time{within}")
    yield f"We assumed {problem.noise.label}{f' with {joined(features)}' if features else ''}."
    if measured := [name_of(fit, name) for name in schema.x_sigma]:
        exact = len(problem.names) > len(measured)
        mean = ", whose mean was linear in the other predictors," if exact else ""
        yield (
            f"We allowed for Gaussian measurement errors of known size in {joined(measured)}. The "
            f"true values had a Gaussian population{mean} and were integrated out (Kelly, 2007)."
        )
    if "censored" in problem.likelihood.columns:
        yield "A censored value contributed the probability of lying beyond its limit."


def _priors(fit: Fit) -> Iterator[str]:
    problem = fit.problem
    columns, flat, names = problem.columns, len(problem.reduced.flat), problem.names
    unpenalised = [problem.kind.baseline] if problem.joint.intercept else []
    if len(columns.shrunk):
        standardised = "standardised " if problem.choices.standardized else ""
        yield f"The coefficients of the {standardised}predictors had {problem.prior.in_words}."
        terms = dict.fromkeys(problem.schema.features.term_of[j] for j in problem.reduced.flat)
        unpenalised += [term_name(fit, term) for term in terms]
    elif flat:
        is_all = flat == len(names)
        unpenalised.append("the coefficients" if is_all else "the unpenalised coefficients")
    if unpenalised:
        verb = "had a flat prior" if unpenalised == ["the intercept"] else "had flat priors"
        yield _sentence(f"{joined(unpenalised, 8)} {verb}")
    curved = set(problem.schema.features.curved_columns.tolist())
    own = [
        f"{name_of(fit, names[j])} (mean {describe(mean, 3)}, standard deviation {describe(sd, 3)})"
        for j, mean, sd in zip(columns.custom, columns.custom_mean, columns.custom_sd, strict=True)
        if j not in curved
    ]
    if own:
        yield f"We gave Gaussian priors of their own to {joined(own, 6)}."
    if len(at := columns.constrained):
        which = joined([term_name(fit, name) for name in names_of(problem, at)], 8)
        which = "every predictor" if len(at) == len(names) > 1 else which
        yield f"We ruled out a negative coefficient for {which}, by truncating the prior at zero."
        for other in problem.kind.other_terms:
            yield f"The coefficients of {other} could have either sign."
    if problem.treatment and problem.treatment.adjusted:
        yield (
            "To avoid regularisation-induced confounding, we also adjusted for the treatment's "
            "fitted value from a regression on the other predictors (Hahn et al., 2018)."
        )
    yield from map(_sentence, dict.fromkeys(_hyperpriors(fit)))


def _hyperpriors(fit: Fit) -> Iterator[str]:
    problem, likelihood = fit.problem, fit.problem.likelihood
    size = "standard deviation" if likelihood.normal_errors else "scale"
    subjects = {
        likelihood.sigma_site: f"the residual {size}",
        likelihood.correlation_site: "the lag-1 autocorrelation",
        problem.prior.scale_site: "the common scale of the coefficients",
    }
    subjects |= dict.fromkeys(problem.columns.smooth_scales, "the scale of a spline's curvature")
    for grouping, term in zip(problem.schema.groups, problem.groups.terms, strict=True):
        between = f"between {counting.plural(counting.group_noun(fit, grouping))}"
        for effect, site in zip(term.effects, term.sds, strict=True):
            of = "" if effect == INTERCEPT else f"of the slope in {name_of(fit, effect)} "
            subjects[site] = f"the standard deviation {of}{between}"
    for name, shown in problem.displays.items():
        value, subject = problem.joint.hyperparameters[name], f"the {name.replace('_', ' ')}"
        subject = shown.subject or subjects.get(name, subject)
        if shown.hidden:
            continue
        if name == likelihood.sigma_site and problem.choices.plug_in_sigma:
            yield f"{subject} was held at {describe(value, 3)}, as estimated from the residuals"
        elif name == problem.prior.scale_site and not problem.choices.one_scale:
            yield f"{subject} was set for each predictor"
        elif is_learned(value):
            yield f"{subject} had {shown.prior_in_words or _in_words(value)}"
        elif name in fit.learned:  # Its prior could not be saved, but its description was.
            yield f"{subject} had the prior {fit.priors[name]}"
        else:
            yield f"{subject} was fixed at {describe(value, 3)}"


def _in_words(prior: Any) -> str:
    prior = prior.prior if isinstance(prior, Bounded) else prior
    if isinstance(prior, Improper):
        return "Jeffreys' prior" if prior.power else "a flat prior"
    if isinstance(prior, HalfStudentT):
        scale = f"scale {describe(np.max(prior.scale), 3)}"
        if prior.df == 1:
            return f"a half-Cauchy prior with {scale}"
        return f"a half-t prior with {prior.df} degrees of freedom and {scale}"
    arguments = dict(arguments_of(prior))
    if any(isinstance(value, dist.Distribution | list) for value in arguments.values()):
        return f"the prior {describe(prior, 3)}"
    name = type(prior).__name__
    name = _DISTRIBUTIONS.get(name, name)
    words = {"loc": "location", "concentration": "shape", "low": "minimum", "high": "maximum"}
    given = [f"{words.get(key, key)} {describe(value, 3)}" for key, value in arguments.items()]
    return f"{'an' if name[0].lower() in 'aeio' else 'a'} {name} prior with {joined(given)}"


def _computation(fit: Fit) -> Iterator[str]:
    diagnostics, settings, run = fit.diagnostics, fit.settings, fit.run
    software = f"bayesreg {fit.versions['bayesreg']}"
    if run.exact:
        yield (
            f"The posterior is Gaussian, and we drew {fit.predictor.count:,} independent samples "
            f"from it with {software}."
        )
        return
    method = "Markov chain Monte Carlo"
    if run.statistics:
        software += f" and NumPyro {fit.versions['numpyro']}"
        method = "the No-U-Turn Sampler (Hoffman and Gelman, 2014)"
    yield (
        f"We sampled the posterior by {method}, using {software}, in "
        f"{counted(settings.chains, 'chain')} of {settings.draws:,} draws after {run.warmup:,} "
        "warm-up iterations."
    )
    divergences = ""
    if "diverging" in run.statistics:
        divergences = f", with {counted(diagnostics.divergences, 'divergent transition')}"
    yield (
        f"The largest rank-normalised R̂ was {diagnostics.max_r_hat:.3f} and the smallest bulk "
        f"effective sample size was {diagnostics.min_ess:,.0f} (Vehtari et al., 2021){divergences}."
    )


def _definite(name: str) -> str:
    return f"the {name}" if name.startswith(("log of ", "square root of ")) else name


def _sentence(clause: str) -> str:
    return f"{clause[0].upper()}{clause[1:]}."
