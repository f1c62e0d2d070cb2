"""The initial fit of a likelihood that needs its rows, by a series of weighted Gaussian fits."""

from ..._core.problem import Problem
from ..._util.types import Array, Values
from ..targets.structure import PriorStructure
from .gaussian_noise import gaussian_fits
from .irls import IRLS, NoiseIRLS
from .rare_columns import uphill
from .result import InitialFit
from .robust_starts import other_residuals
from .variational_irls import VariationalIRLS


def linearised_fits(problem: Problem, structure: PriorStructure, known: Values) -> list[InitialFit]:
    """Fit a likelihood with one mode, by approximating that of each row by a Gaussian."""
    irls = VariationalIRLS(problem, known)
    fit = _reweighted(problem, structure, known, irls)
    working = (irls.weights, irls.response) if problem.likelihood.known else None
    return [fit._replace(stretch=irls.stretch(fit.estimate.used, fit.used), working=working)]


def noise_fits(
    problem: Problem, structure: PriorStructure, known: Values, near: InitialFit | None
) -> list[InitialFit]:
    """Fit additive noise at each mode that a search finds, or only at the mode `near`."""
    starts = [near] if near else gaussian_fits(problem, structure, _of_prior(problem, known))
    fits = [_from_residuals(problem, structure, known, fit, fit.residual) for fit in starts]
    if near or not problem.likelihood.robust:
        return fits
    others = other_residuals(problem, fits[0].residual)
    fits += [_from_residuals(problem, structure, known, None, other) for other in others]
    return [_off_saddles(problem, structure, known, fit) for fit in fits]


def _reweighted(
    problem: Problem,
    structure: PriorStructure,
    known: Values,
    irls: IRLS,
    fit: InitialFit | None = None,
) -> InitialFit:
    """Fit the coefficients under the working weights and update those weights, in turn."""
    model = problem.likelihood
    for _ in range(irls.most_steps):
        held = _of_prior(problem, known) | {model.sigma_site: model.sigma(irls.values)}
        working = problem.reweighted(irls.weights, irls.response)
        fit = gaussian_fits(working, structure, held, fit and fit.estimate.scale)[0]
        if irls.update(fit.residual, fit.used):
            break
    assert fit is not None
    return fit._replace(noise=irls.noise)


def _from_residuals(
    problem: Problem,
    structure: PriorStructure,
    known: Values,
    fit: InitialFit | None,
    residual: Array,
) -> InitialFit:
    """Fit additive noise, starting from these residuals and from any `fit` that is near them."""
    sigma, used = (fit.estimate.sigma, fit.used) if fit else (None, 0.0)
    irls = NoiseIRLS(problem, known, residual, sigma, used)
    return _reweighted(problem, structure, known, irls, fit)


def _off_saddles(
    problem: Problem, structure: PriorStructure, known: Values, fit: InitialFit
) -> InitialFit:
    better = uphill(problem, fit.values, fit.residual, fit.coef)
    return fit if better is None else _from_residuals(problem, structure, known, fit, better)


def _of_prior(problem: Problem, known: Values) -> Values:
    return {name: known[name] for name in known.keys() - problem.likelihood.hyperparameters.keys()}
