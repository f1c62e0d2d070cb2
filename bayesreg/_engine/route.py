"""The one place that decides how a posterior is sampled.

`choose_route` returns a record, and changes nothing. The engine follows that record, and the
estimate of a fit's time and `diagnostics.route` read it. Every route draws from the same posterior.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from .._core.prior import NonSmoothPrior, SelectionPrior
from .._core.problem import Problem
from .gaussian.approximation import room
from .initialise.rare_columns import rare_columns
from .initialise.result import InitialFit
from .targets.structure import PriorStructure, structure_of

_MANY_SCALES = 20  # Beyond this many local scales, Gibbs sweeps are quicker than NUTS.
_WIDE = 64  # With fewer columns, a ridge gains too little in their row space.
_VERY_WIDE = 1000  # From this many columns, Gibbs steps are quicker than NUTS on θ.
_INTEGRATED = 150  # Up to this many columns, a factorisation at each step is quicker than moving θ.
_CROSSED = 100  # Beyond this many crossed effects, Gibbs sweeps are quicker than factorising them.
_NESTED = 300  # From this many nested intercepts, their sds are often known well enough to propose.
_FOLLOWED = 48  # Up to this many columns, the approximation may follow the variance components.
_WELL_KNOWN = 0.05  # a posterior sd of a log scale, or of the logit of ρ
_CACHED = 2**15  # A matrix with fewer entries stays in a processor's cache.
_IN_STEP = 512  # From this many columns, the chains gain by sharing each product with a matrix.
_PADDED = 2**17  # With more entries, padding would cost a fit more time than compiling does.
_LEAST_ROWS = 1000  # With fewer, a surrogate gains little over NUTS on the rows themselves.


class Data(Enum):
    """The form in which a sampler reads the data."""

    COMPRESSED = auto()  # one triangular factor
    ABSORBED = auto()  # the mixed model equations, for random effects, smooths or AR(1) errors
    ROWS = auto()


class Method(Enum):
    """What happens to the coefficients θ."""

    EXACT = auto()  # Nothing is learned, and θ is drawn from its Gaussian posterior.
    COLLAPSED = auto()  # θ is integrated out, and NUTS moves the hyperparameters.
    LOCAL_SCALES = auto()  # θ is integrated out, and Gibbs sweeps move a scale for each column.
    SCALE_MIXTURE = auto()  # θ is integrated out given its variances, which Gibbs steps move.
    CROSSED = auto()  # θ is drawn by Gibbs steps, together with each large grouping in turn.
    SUBSETS = auto()  # θ is integrated out given which terms are included.
    ROW_SPACE = auto()  # A ridge on fewer columns is sampled by its own route, and gives θ.
    REPARAMETERISED = auto()  # NUTS moves z, where θ = m + Az.
    PLAIN = auto()  # NUTS moves θ itself, because the model's function allows no shortcut.


class Approximation(Enum):
    """The Gaussian posterior that integrates θ out, or that gives m and A. See `gaussian`."""

    SPECTRAL = auto()
    BORDERED = auto()
    DENSE = auto()
    MIXED = auto()


class Route(NamedTuple):
    """How a posterior is sampled.

    Attributes:
        one_scale: Whether the sds of all shrunk coefficients move together.
        grouped: Whether there are random effects.
        scale_expanded: Whether the approximation grows with the prior's scale.
        pads_levels, pads_columns: Whether these are rounded up, to share a compiled kernel.
        single_precision: Whether leapfrog steps read the approximation in single precision.
        in_step: Whether the chains take those steps together, by HMC in place of NUTS.
        tries_independence: Whether to propose the scales independently, in place of NUTS, provided
            that a trial run accepts most proposals.
        sheared: Whether the likelihood's hyperparameters move with θ, as errors in x require.
        tries_surrogate: Whether to resample the draws of a Gaussian surrogate for the likelihood,
            provided that a trial run gives them even weights.
    """

    data: Data
    method: Method
    approximation: Approximation = Approximation.SPECTRAL
    one_scale: bool = True
    grouped: bool = False
    scale_expanded: bool = False
    pads_levels: bool = False
    pads_columns: bool = False
    single_precision: bool = False
    in_step: bool = False
    tries_independence: bool = False
    sheared: bool = False
    tries_surrogate: bool = False

    @property
    def description(self) -> str:
        """The words in which `diagnostics.route` gives it."""
        unknowns = "coefficients and random effects" if self.grouped else "coefficients"
        match self.method, self.data:
            case Method.EXACT, _:
                return "exact draws from the Gaussian posterior"
            case Method.COLLAPSED, Data.COMPRESSED if self.one_scale:
                return "NUTS on the hyperparameters, with the coefficients integrated out"
            case Method.COLLAPSED, _:
                return f"NUTS on the scales, with the {unknowns} integrated out"
            case Method.LOCAL_SCALES, _:
                return "Gibbs sweeps and HMC on the scales, with the coefficients integrated out"
            case Method.SCALE_MIXTURE, _:
                return "NUTS on the hyperparameters, with Gibbs steps for the coefficients"
            case Method.CROSSED, _:
                return "collapsed Gibbs sweeps over the crossed groupings"
            case Method.ROW_SPACE, _:
                return "in the row space of the penalised columns"
            case Method.SUBSETS, _:
                return "moves that add, drop and swap terms, with the coefficients integrated out"
            case Method.REPARAMETERISED, _ if self.sheared:
                return "NUTS on reparameterised coefficients, with the true x integrated out"
            case Method.REPARAMETERISED, Data.ROWS:
                return f"NUTS on reparameterised {unknowns}, with the likelihood row by row"
            case Method.REPARAMETERISED, _ if self.in_step:
                return "HMC on reparameterised coefficients, with the chains in step"
            case Method.REPARAMETERISED, _:
                rest = "random effects integrated out" if self.grouped else "data compressed"
                return f"NUTS on reparameterised coefficients, with the {rest}"
        return "plain NUTS on the model's function"

    @property
    def description_if_independent(self) -> str:
        return self.description.replace("NUTS", "independence Metropolis")

    @property
    def description_as_surrogate(self) -> str:
        return (
            "resampling by the exact likelihood, of draws made under its Gaussian approximation "
            f"({self.description})"
        )


def choose_route(problem: Problem, fit: InitialFit | None = None, modes: int = 1) -> Route:
    """Return the route for the mode that `fit` found, which is one of `modes`.

    Without a fit, return the route that ordinary data of this size would take.
    """
    if isinstance(problem.prior, SelectionPrior):
        return Route(Data.COMPRESSED, Method.SUBSETS)
    structure = structure_of(problem.joint)
    if not structure.linear:
        return Route(Data.ROWS, Method.PLAIN)
    if fit is None and _suits_gibbs(problem, structure):
        return Route(Data.ABSORBED, Method.CROSSED, grouped=True)
    if fit is None and _suits_row_space(problem):
        return Route(_data(problem), Method.ROW_SPACE, grouped=bool(problem.groups))
    if modes > 1:  # Jumps between modes need every coordinate, and no other moves.
        structure = structure._replace(local=None, as_declared=False)

    data = _data(problem)
    method = _method(problem, structure, data, fit)
    approximation = _approximation(problem, structure, data, method, fit)
    paddable = modes == 1 and _gains_by_padding(problem, data)
    # Padding leaves the posterior unchanged only under the priors that the `Prior` declares.
    declared = structure.as_declared or (structure.gaussian and not len(problem.columns.shrunk))
    rounds = (
        (data, method, approximation)
        == (Data.COMPRESSED, Method.REPARAMETERISED, Approximation.SPECTRAL)
        and structure.as_declared
        and _suits_single_precision(problem, fit)
    )
    return Route(
        data,
        method,
        approximation,
        structure.one_scale,
        grouped=bool(problem.groups),
        scale_expanded=_is_nearly_separated(problem, structure, fit),
        pads_levels=paddable and bool(problem.groups),
        pads_columns=(
            paddable and declared and approximation in (Approximation.SPECTRAL, Approximation.MIXED)
        ),
        single_precision=rounds,
        in_step=rounds and min(problem.reduced.X.shape) >= _IN_STEP,
        tries_independence=method is Method.COLLAPSED and _suits_independence(problem, structure),
        sheared=bool(problem.likelihood.true_predictors),
        tries_surrogate=data is Data.ROWS and _suits_surrogate(problem),
    )


def _data(problem: Problem) -> Data:
    if not problem.likelihood.has_statistics:
        return Data.ROWS
    return Data.ABSORBED if problem.has_variance_components else Data.COMPRESSED


def _method(
    problem: Problem, structure: PriorStructure, data: Data, fit: InitialFit | None
) -> Method:
    if data is Data.ROWS:
        return Method.REPARAMETERISED
    if data is Data.COMPRESSED and _suits_mixture(problem, structure, fit):
        return Method.SCALE_MIXTURE
    if not structure.gaussian:
        return Method.REPARAMETERISED
    if not problem.joint.learned:
        return Method.EXACT
    if data is Data.COMPRESSED:
        return Method.LOCAL_SCALES if _suits_sweeps(problem, structure, fit) else Method.COLLAPSED
    many = len(problem.reduced.kept) > _INTEGRATED
    return Method.REPARAMETERISED if many and structure.one_scale else Method.COLLAPSED


def _approximation(
    problem: Problem, structure: PriorStructure, data: Data, method: Method, fit: InitialFit | None
) -> Approximation:
    if data is Data.ABSORBED and method is not Method.REPARAMETERISED:
        return Approximation.MIXED
    if (data is Data.ABSORBED or problem.groups) and _follows_components(problem, fit):
        return Approximation.MIXED
    if not structure.one_scale:
        return Approximation.DENSE
    return Approximation.BORDERED if len(problem.columns.custom) else Approximation.SPECTRAL


def _suits_gibbs(problem: Problem, structure: PriorStructure) -> bool:
    """Return whether to draw crossed groupings in turn, which needs no large factorisation."""
    if not (problem.groups and problem.allows_sweeps):
        return False
    levels, has_shrunk = problem.by_level, bool(len(problem.columns.shrunk))
    is_mixture = structure.gaussian or isinstance(problem.prior, NonSmoothPrior)
    declared = structure.as_declared if has_shrunk else structure.gaussian
    is_slow = levels.is_too_large or (levels.crossed > _CROSSED and bool(problem.joint.learned))
    return is_mixture and declared and is_slow


def _suits_independence(problem: Problem, structure: PriorStructure) -> bool:
    """Return whether there are many nested intercepts, and nothing else but a ridge's scale."""
    if not (problem.groups and problem.allows_sweeps) or problem.columns.smooth_scales:
        return False
    levels, declared = problem.by_level, structure.as_declared or not len(problem.columns.shrunk)
    nested = len(levels.chain) > 1 and not levels.others and sum(levels.sizes) >= _NESTED
    return nested and declared and structure.one_scale and problem.columns.count <= _FOLLOWED


def _suits_row_space(problem: Problem) -> bool:
    """Return whether a ridge has a row space that no SVD already exploits."""
    return _data(problem) is not Data.COMPRESSED and has_row_space(problem)


def has_row_space(problem: Problem) -> bool:
    """Return whether this is a ridge on so many columns that the rows span few directions."""
    if problem.rows is None or isinstance(problem.prior, SelectionPrior):
        return False
    structure = structure_of(problem.joint)
    wide = len(problem.columns.shrunk) >= max(_WIDE, 2 * len(problem.rows.y))
    if not (wide and structure.gaussian and structure.as_declared):
        return False
    # Metropolis shifts between modes move along the columns themselves.
    return not (problem.likelihood.robust and len(rare_columns(problem)))


def _suits_mixture(problem: Problem, structure: PriorStructure, fit: InitialFit | None) -> bool:
    """Return whether to sample a prior with a kink as a scale mixture of Gaussians.

    That is quicker on very wide data. It squares the singular values, so these must not be so
    unequal that the smallest are lost while they still matter.
    """
    prior, (rank, width) = problem.prior, problem.reduced.X.shape
    kinked = isinstance(prior, NonSmoothPrior) and structure.as_declared and prior.rates[0]
    very_wide = rank and width >= max(_VERY_WIDE, 4 * rank)
    if not (kinked and very_wide and problem.joint.learned) or len(problem.columns.custom):
        return False
    if fit is None:
        return True
    singular, (sigma, scale, *_) = fit.spectral.singular[:rank], fit.estimate
    return bool(singular.max() < 1e4 * max(singular.min(), sigma / scale))


def _suits_sweeps(problem: Problem, structure: PriorStructure, fit: InitialFit | None) -> bool:
    """Return whether to move the local scales by Gibbs sweeps, which precise data would spoil."""
    if not structure.local or len(problem.columns.shrunk) <= _MANY_SCALES:
        return False
    return fit is None or bool(np.linalg.norm(fit.shrunk_only.y) < 2e3 * fit.estimate.sigma)


def _follows_components(problem: Problem, fit: InitialFit | None) -> bool:
    """Return whether the approximation should change with the variance components.

    That takes a factorisation at every step, and gains nothing if the data all but fix them.
    """
    crossed = problem.levels.crossed if problem.levels else 0
    if len(problem.reduced.kept) + crossed > _FOLLOWED:
        return False
    if fit is None:
        return True
    starts, learned = fit.components or {}, problem.joint.learned
    return any(start.spread > _WELL_KNOWN for name, start in starts.items() if name in learned)


def _is_nearly_separated(
    problem: Problem, structure: PriorStructure, fit: InitialFit | None
) -> bool:
    learned = structure.one_scale and problem.prior.scale_site in problem.joint.learned
    return learned and fit is not None and fit.stretch is not None


def _gains_by_padding(problem: Problem, data: Data) -> bool:
    if data is Data.COMPRESSED:
        return True
    if problem.likelihood.correlation_site or problem.likelihood.true_predictors:
        return False
    rows = len(problem.training.y) if data is Data.ROWS else problem.groups.count
    return problem.columns.count <= _INTEGRATED and rows * problem.columns.count <= _PADDED


def _suits_single_precision(problem: Problem, fit: InitialFit | None) -> bool:
    """Return whether a leapfrog step is bound by the speed of memory, and can spare the digits."""
    rank, width = problem.reduced.X.shape
    learned = problem.likelihood.sigma_site in problem.joint.learned
    # With few residual degrees of freedom, a learned σ may come close to zero.
    if room(rank, width) * width < _CACHED or (learned and problem.reduced.dof < width + 20):
        return False
    if fit is None:
        return True
    # The rounding error in the log density is about 1e-7 times the signal over σ.
    sigma, scale, coef, _ = fit.estimate
    size = np.linalg.norm(coef / fit.spectral.profile) + scale * width**0.5
    return bool(fit.spectral.singular.max() * size <= 1e4 * sigma)


def _suits_surrogate(problem: Problem) -> bool:
    """Return whether the rows are many, and their working weights depend on nothing learned."""
    likelihood = problem.likelihood
    return likelihood.needs_newton and likelihood.known and len(problem.training.y) >= _LEAST_ROWS
