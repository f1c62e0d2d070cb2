"""How much the coefficients owe to the prior."""

from dataclasses import replace

import numpy as np

from .._core.problem import Problem
from .._core.refusals import EXACT
from .._data.compressed import Statistics
from .._data.reduced import Reduced
from .._data.terms.encoding import MAX_COLUMNS
from .._engine.mode.solve import working_weights
from .._engine.posterior.sample import Settings, sample
from .._util.errors import InputError
from .._util.types import Array
from ..models.noise import LAWS
from .fit import Fit


def sensitivity(fit: Fit) -> tuple[dict[str, Array], str]:
    """Posterior means under other priors, by their names, and a sentence on the method."""
    problem, spec = fit.problem, fit.problem.spec
    gaussian = _with_gaussian_noise(fit)
    factors = {"half": 0.5, "double": 2.0}
    if spec.prior.local:
        means = {name: _reweighted(fit, factor) for name, factor in factors.items()}
        method = "The draws are reweighted to a prior on the global scale half and twice as wide."
    elif gaussian is None:
        raise InputError("Refitting under this noise model needs the training rows.")
    else:
        scale = spec.hyperparameters["prior_scale"]
        means = {
            name: _refitted(gaussian.holding({"prior_scale": k * scale}))
            for name, k in factors.items()
        }
        method = "The model is refitted with the prior scale held at half and at twice its value"
        method += " (the posterior median)." if "prior_scale" in fit.draws else "."
        if not problem.plain_noise:
            method += " The noise is held as fitted, in the form of a weight for each row."
    if gaussian is None:
        return means, method
    unpenalised = _least_squares(gaussian, near=fit.predictor.values["coef"].mean(axis=0))
    if unpenalised is None:
        return means, f"{method} There is no unpenalised fit: the columns are linearly dependent."
    return means | {"unpenalised": unpenalised}, method


def _least_squares(problem: Problem, near: Array) -> Array | None:
    """The unpenalised fit, if any. What a factor's levels share is not in it, and stays `near`."""
    intercept = problem.spec.intercept
    needed = len(problem.schema.features.without_redundant(range(MAX_COLUMNS), intercept).names)
    matrix = problem.statistics.matrix(intercept)
    X, y = matrix[:, :-1], matrix[:, -1]
    norms = np.linalg.norm(X, axis=0)
    if len(X) < needed or not norms.all():
        return None
    step, _, rank, _ = np.linalg.lstsq(X / norms, y - X @ near, rcond=EXACT)
    return near + step / norms if rank == needed else None


def _with_gaussian_noise(fit: Fit) -> Problem | None:
    problem, values = fit.problem, fit.problem.spec.hyperparameters
    if problem.plain_noise or problem.rows is None:
        return problem if problem.plain_noise else None
    drawn = fit.predictor.values
    fitted = np.mean(drawn["intercept"]) + problem.rows.X @ drawn["coef"].mean(axis=0)
    statistics = Statistics.of(
        replace(problem.rows, weights=working_weights(problem, values, fitted))
    )
    kept = {name: values[name] for name in ("sigma", "prior_scale")}
    return replace(
        problem,
        data=replace(problem.data, _statistics=statistics),
        spec=replace(problem.spec, hyperparameters=kept, law=LAWS["Normal"]),
        reduced=Reduced.of(statistics, problem.penalized, problem.spec.intercept),
    )


def _refitted(problem: Problem) -> Array:
    draws = 1000 if len(problem.names) <= 64 else 250
    settings = Settings(draws=draws, chains=2, warmup=100, progress=False)
    return sample(problem, settings).draws["coef"].mean(axis=(0, 1))


def _reweighted(fit: Fit, factor: float) -> Array:
    """Two half-Cauchy densities differ by at most `factor`, so these weights are well behaved."""
    values = fit.predictor.values
    relative = values["prior_scale"] / fit.problem.choices.default_scale
    return np.average(
        values["coef"], axis=0, weights=(1 + relative**2) / (1 + (relative / factor) ** 2)
    )
