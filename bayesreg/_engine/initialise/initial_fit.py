"""Quick, rough fits in NumPy that tell the sampler where to start and how to scale its moves.

There is one for each mode that a search finds. None can change the posterior within a mode, so a
poor initial fit costs only time.
"""

from typing import NamedTuple

import numpy as np

from ..._core.hyperparameters import Start
from ..._core.prior import NonSmoothPrior, RoughEstimate
from ..._core.problem import Problem
from ..._data.statistics.partialled_out import PartialledOut
from ..._data.tables.row_values import LARGEST
from ..._linalg import whitened
from ..._util.types import Array, Values
from ..gaussian.bordered import BorderedApproximation
from ..gaussian.marginal import Marginal, net_of
from ..gaussian.spectral import SpectralApproximation
from ..targets.densities import Smoothing
from ..targets.structure import PriorStructure, structure_of
from .irls import IRLS, NoiseIRLS
from .rare_columns import uphill
from .robust_starts import other_residuals
from .scale_peaks import Peak, peaks
from .variance_components import most_probable
from .variational_irls import VariationalIRLS


class InitialFit(NamedTuple):
    """A rough fit of one mode.

    Attributes:
        problem: The problem under any working weights, with the random effects absorbed.
        shrunk_only: Its statistics, with all but the shrunk columns partialled out.
        rough: The estimates of σ, the prior's scale and the shrunk coefficients.
        spectral: The posterior under the Gaussian that approximates the prior.
        smoothing: For a non-smooth prior, how strongly to smooth its kink.
        noise: The initial values of the observation model's hyperparameters.
        components: The initial values of σ and of the variance components.
        marginal: The random effects integrated out at those values.
        stretch: For a binary response, the `share` of a `ScaleExpanded`.
        working: The working weights and response, if the likelihood has nothing to learn.
    """

    problem: Problem
    shrunk_only: PartialledOut
    rough: RoughEstimate
    spectral: SpectralApproximation
    smoothing: Smoothing | None = None
    noise: dict[str, Start] | None = None
    components: dict[str, Start] | None = None
    marginal: Marginal | None = None
    stretch: float | None = None
    working: tuple[Array, Array] | None = None

    @property
    def coef(self) -> Array:
        return self.shrunk_only.complete(self.rough.coef)[1]

    @property
    def residual(self) -> Array:
        design = self.problem.training
        intercept, coef = self.shrunk_only.complete(self.rough.coef)
        effects = self.marginal.effects(intercept, coef) if self.marginal else {}
        return net_of(
            self.problem, self.shrunk_only.residual(design.X, design.net_response, coef), effects
        )

    def draws(self, count: int, random: np.random.Generator) -> Values:
        """Draw from the Gaussian approximation, with every hyperparameter at its estimate."""
        (sigma, scale, *_), reduced = self.rough, self.shrunk_only
        z = random.standard_normal((count, len(reduced.kept)))
        noise = sigma * random.standard_normal((count, len(reduced.flat) + 1))
        shrunk = self.spectral.draws(np.array(scale), np.array(sigma), z)
        intercept, coef = reduced.complete(shrunk, noise)
        draws = {"intercept": intercept, "coef": coef}
        if self.marginal:
            each = [
                self.marginal.effects(*pair, random) for pair in zip(intercept, coef, strict=True)
            ]
            draws |= {site: np.array([effects[site] for effects in each]) for site in each[0]}
        return draws

    @property
    def used(self) -> float:
        """The degrees of freedom that the shrunk coefficients and the random effects take."""
        return self.rough.used + (self.marginal.used if self.marginal else 0.0)

    @property
    def values(self) -> Values:
        """The values of the observation model's hyperparameters."""
        return {name: start.value for name, start in (self.noise or {}).items()}


def initial_fits(
    problem: Problem, structure: PriorStructure, known: Values, near: InitialFit | None
) -> list[InitialFit]:
    """Return a rough fit of each mode. `known` holds the hyperparameters that are not estimated."""
    if problem.likelihood.has_statistics:
        fits = _gaussian(problem, structure, known)
    elif problem.likelihood.needs_newton:
        fits = [_linearised(problem, structure, known)]
    else:
        starts = [near] if near else _gaussian(problem, structure, _of_prior(problem, known))
        fits = [_from_residuals(problem, structure, known, fit, fit.residual) for fit in starts]
        if problem.likelihood.robust and not near:
            others = other_residuals(problem, fits[0].residual)
            fits += [_from_residuals(problem, structure, known, None, other) for other in others]
            fits = [_off_saddles(problem, structure, known, fit) for fit in fits]
    return [fit for i, fit in enumerate(fits) if all(_apart(fit, other) for other in fits[:i])]


def initial_fit(problem: Problem, known: Values | None = None) -> InitialFit:
    """Return a rough fit of the first mode. By default the fixed hyperparameters are `known`."""
    known = problem.joint.fixed if known is None else known
    return initial_fits(problem, structure_of(problem.joint), known, None)[0]


def _off_saddles(
    problem: Problem, structure: PriorStructure, known: Values, fit: InitialFit
) -> InitialFit:
    better = uphill(problem, fit.values, fit.residual, fit.coef)
    return fit if better is None else _from_residuals(problem, structure, known, fit, better)


def _of_prior(problem: Problem, known: Values) -> Values:
    return {name: known[name] for name in known.keys() - problem.likelihood.hyperparameters.keys()}


def _apart(one: InitialFit, other: InitialFit) -> bool:
    """Return whether two initial fits are many posterior sds from each other."""
    a, b = one.rough, other.rough
    matrix = one.problem.statistics.matrix(one.problem.joint.intercept)[:, :-1]
    centres = (fit.shrunk_only.centre for fit in (one, other))
    shift = np.subtract(*centres) @ np.append(-one.coef, 1)
    squares = np.sum((matrix @ (one.coef - other.coef)) ** 2)
    squares += shift**2 * one.problem.statistics.total_weight
    distance = squares / min(a.sigma, b.sigma) ** 2
    return distance > 9 or abs(np.log(a.scale / b.scale)) > 1.5


def _gaussian(
    problem: Problem, structure: PriorStructure, known: Values, near: float | None = None
) -> list[InitialFit]:
    """Fit plain Gaussian noise at each peak or only at the one whose scale is closest to `near`."""
    columns = problem.statistics.factor[:, 1:-1]
    norms = np.sqrt(np.einsum("ij,ij->j", columns, columns))[problem.columns.shrunk]
    if not problem.has_variance_components:
        return _ungrouped(problem, structure, known, near, norms)
    starts = most_probable(problem, structure.unit, known)
    sigma_site = problem.likelihood.sigma_site
    values = {name: start.value for name, start in starts.items()}
    problem, (sigma, scale) = problem.with_smooths_at(values), problem.joint.scales(values)
    marginal = Marginal(problem, values) if problem.levels else None
    (fit,) = _ungrouped(
        marginal.problem if marginal else problem,
        structure,
        known | {sigma_site: sigma},
        scale,
        norms,
    )
    del starts[problem.prior.scale_site]
    return [fit._replace(components=starts, marginal=marginal)]


def _ungrouped(
    problem: Problem, structure: PriorStructure, known: Values, near: float | None, norms: Array
) -> list[InitialFit]:
    sigma_site = problem.likelihood.sigma_site
    unit = structure.unit
    custom = len(problem.columns.custom)

    def anchored(sigma: float) -> tuple[PartialledOut, SpectralApproximation]:
        reduced = problem.shrunk_only(sigma)
        return reduced, SpectralApproximation.of(
            reduced.X, reduced.y, reduced.leftover, unit, 0 * unit, norms
        )

    same = None if custom and sigma_site not in known else anchored(known.get(sigma_site, 1.0))
    if same:
        tops = peaks(problem.joint, same[1], same[0].dof, known)
    else:
        bordered = BorderedApproximation.of(problem.reduced, problem.columns, unit, 0 * unit, norms)
        tops = peaks(problem.joint, bordered, problem.reduced.dof, known)
    if near is not None:
        tops = [min(tops, key=lambda top: abs(np.log(top.scale / near)))]
    fits = []
    for top in tops:
        reduced, spectral = same or anchored(top.sigma)
        fit = InitialFit(problem, reduced, _rough(spectral, top), spectral)
        if isinstance(problem.prior, NonSmoothPrior) and not structure.gaussian:
            fit = _propagate(fit, known if same else known | {sigma_site: top.sigma})
        fits.append(fit)
    return fits


def _rough(spectral: SpectralApproximation, peak: Peak) -> RoughEstimate:
    ratio = peak.scale / peak.sigma
    return RoughEstimate(*peak, spectral.mean(ratio), spectral.degrees_of_freedom(ratio))


def _propagate(start: InitialFit, known: Values) -> InitialFit:
    """Find the Gaussian that best replaces each coefficient's prior, by expectation propagation.

    One Gaussian with the prior's variance fails under a strong penalty. A coefficient held near
    zero then depends on the prior's kink, and a large one only on its slope, with no curvature at
    all.
    """
    prior, reduced, (sigma, scale, *_) = start.problem.prior, start.shrunk_only, start.rough
    assert isinstance(prior, NonSmoothPrior)
    unit = prior.columns.unit
    X = reduced.X * unit

    def smoothing(variance: Array) -> Smoothing:
        return Smoothing(0.2 * np.sqrt(np.clip(variance, 1e-12, 1)), np.linalg.norm(X, axis=0))

    precision, shift = np.full(len(unit), 0.5), np.zeros(len(unit))  # of t = θ/(s·unit)
    for _ in range(60):
        sd, centre = precision**-0.5, shift / precision
        residual = (reduced.y - scale * X @ centre) / sigma
        w, left = whitened.moments(X * (scale / sigma * sd), residual)
        mean, used = centre + sd * w, float(np.sum(1 - left))
        if np.abs(mean).max() > LARGEST:  # On nearly singular data, rounding errors can run away.
            return start._replace(smoothing=smoothing(np.zeros(len(unit))))
        coef = scale * unit * mean
        # Divide each site out, multiply the true prior in, and match the moments. Beside a cavity
        # that is more precise than this limit, a site would be lost in rounding error.
        cavity = np.clip(precision * (1 / left - 1), 1e-6, 1e8)
        cavity_shift = mean * (cavity + precision) - shift
        target, variance, size = prior.tilted(cavity, cavity_shift)
        # A GLM's likelihood may fall steeply on one side. At a small s, a site with a slope and no
        # curvature would push the coefficient far into that side.
        steep = start.problem.likelihood.needs_newton
        least = 1 / np.maximum(2, np.abs(target)) if steep else 0.1 / (1 + target**2)
        wanted = np.clip(1 / variance - cavity, least, 10.0)
        change = np.abs(wanted - precision) / (cavity + precision)
        change = max(change.max(), np.max(np.abs(target - mean) / np.sqrt(variance)) / 3)
        precision += 0.6 * (wanted - precision)
        shift += 0.6 * (target * (cavity + wanted) - cavity_shift - shift)

        old_sigma, old_scale = sigma, scale
        if start.problem.likelihood.sigma_site not in known:
            # MacKay's update, for the mode of log σ: that of σ itself may be zero on wide data.
            estimate = np.sqrt((reduced.squares(coef) + sigma**2) / max(reduced.dof - used, 0.1))
            sigma = float(np.clip(estimate, sigma / 1.5, sigma * 1.5))
        if prior.scale_site in known:
            scale = prior.scale(known, sigma)
        else:
            scale *= float(np.clip((size.sum() + 1) / (len(size) + 1), 0.5, 2))
        if max(change, abs(sigma / old_sigma - 1), abs(scale / old_scale - 1)) < 0.03:
            break
    root = np.sqrt(precision)
    return start._replace(
        rough=RoughEstimate(sigma, scale, coef, used),
        spectral=SpectralApproximation.of(
            reduced.X, reduced.y, reduced.leftover, unit / root, shift / root
        ),
        smoothing=smoothing(variance),
    )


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
        fit = _gaussian(working, structure, held, fit and fit.rough.scale)[0]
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
    sigma, used = (fit.rough.sigma, fit.used) if fit else (None, 0.0)
    irls = NoiseIRLS(problem, known, residual, sigma, used)
    return _reweighted(problem, structure, known, irls, fit)


def _linearised(problem: Problem, structure: PriorStructure, known: Values) -> InitialFit:
    """Fit any other likelihood, by approximating that of each row by a Gaussian."""
    irls = VariationalIRLS(problem, known)
    fit = _reweighted(problem, structure, known, irls)
    working = (irls.weights, irls.response) if problem.likelihood.known else None
    return fit._replace(stretch=irls.stretch(fit.rough.used, fit.used), working=working)
