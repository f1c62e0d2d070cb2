"""The MAP, which is the mode of (b, θ) and any random effects, given the hyperparameters."""

from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from ..._core.hyperparameters import Improper
from ..._core.level_pairs import LevelPairs
from ..._core.problem import Problem
from ..._util.errors import ConvergenceWarning, InputError, NonUniqueModeWarning, listed, warn
from ..._util.types import Array
from ..gaussian.marginal import Marginal, net_of
from ..initialise.initial_fit import initial_fit
from ..initialise.rare_columns import uphill
from ..initialise.robust_starts import other_residuals
from ..initialise.variance_components import most_probable
from ..initialise.variational_irls import typical_sigma
from .newton import Newton
from .quadratic import Mode as Mode
from .quadratic import least_squares, log_prior


def without_sampling(problem: Problem) -> Problem | None:
    """Return the problem with every hyperparameter fixed, if nothing learned affects its mode."""
    # Priors whose scales are in the units of y make the mode depend on σ.
    joint, absolute = problem.joint, len(problem.columns.custom) or problem.groups
    if not joint.learned:
        return (
            with_plug_in_sigma(problem) if absolute or not problem.likelihood.gaussian else problem
        )
    only_sigma = list(joint.learned) == [joint.likelihood.sigma_site]
    if absolute or not problem.likelihood.gaussian or not only_sigma:
        return None
    one, two = (problem.condition(dict.fromkeys(joint.learned, sigma)) for sigma in (1.0, 2.0))
    return one if np.array_equal(one.penalty.weights, two.penalty.weights) else None


def find_mode(problem: Problem, near: Mode | None = None) -> Mode:
    """Find the mode of a problem whose hyperparameters are all fixed.

    Under robust noise there may be several. It is then the highest of those that reweighted least
    squares reaches from `near`, from the Gaussian-noise fit, and from high-breakdown fits.
    """
    mode = unfolded_mode(problem.adjusted(rows=False), near)
    mode = mode._replace(coef=problem.folded(mode.coef))
    first = LevelPairs.of(problem).first if len(mode.tied) else mode.tied
    if len(tied := np.setdiff1d(mode.tied, np.append(first, first + 1))):
        names, terms = problem.names, [problem.schema.features.term_of[j] for j in tied]
        warn(
            f"The lasso MAP is not unique: {listed(names[j] for j in tied)} are linearly "
            "dependent, and the estimate divides their effect as evenly as it can. "
            + (
                "For a factor, read the differences between levels, which are unique."
                if min(map(terms.count, terms)) > 1
                else "Interpret them together, or remove one."
            ),
            NonUniqueModeWarning,
        )
    return mode


def unfolded_mode(adjusted: Problem, near: Mode | None) -> Mode:
    if adjusted.likelihood.has_statistics:
        plain = adjusted.as_gaussian(adjusted.joint.hyperparameters)
        return least_squares(plain, adjusted.penalty)[0]
    if adjusted.likelihood.needs_newton:
        return Newton(adjusted).mode()
    if near:  # Only its linear predictor matters, so the treatment's columns can be zero.
        near = near._replace(coef=np.pad(near.coef, (0, len(adjusted.names) - len(near.coef))))
    return _highest(adjusted, near)


def _highest(problem: Problem, near: Mode | None) -> Mode:
    """Run every start far enough to compare their heights, and only the highest to convergence."""
    climbs = [_Climb(problem, None).until(0.05)]
    if problem.likelihood.robust:
        design = problem.training
        starts = other_residuals(problem, climbs[0].residual)
        if near:
            residual = design.net_response - near.intercept - design.X @ near.coef
            starts.append(net_of(problem, residual, near.effects))
        climbs += [_Climb(problem, start).until(0.05) for start in starts]
    highest = max(climb.height for climb in climbs)
    rivals = [climb.until(1e-3) for climb in climbs if climb.height >= highest - 2]
    best = max(rivals, key=lambda climb: climb.height)
    if problem.likelihood.robust:
        start = uphill(problem, problem.joint.hyperparameters, best.residual, best.mode.coef)
        rivals += [] if start is None else [_Climb(problem, start).until(1e-3)]
    best = max(rivals, key=lambda climb: climb.height).until(1e-11)
    if best.change > 1e-6:
        warn(
            "The search for the mode under Student-t noise did not converge in 2,000 iterations. "
            "Report the posterior mean, or fix nu at a larger value.",
            ConvergenceWarning,
        )
    return best.last_mode()


class _Climb:
    """Iteratively reweighted least squares, with Anderson acceleration near the mode."""

    mode: Mode
    residual: Array
    height = -np.inf  # the log density at `mode`
    change = np.inf  # of the log weights, in the last round

    def __init__(self, problem: Problem, residual: Array | None) -> None:
        self._problem, self._rows = problem, problem.training
        self._penalty, self._rounds = problem.penalty, 0
        self._history: list[tuple[Array, Array]] = []  # log weights before and after each round
        self._round(self._log_weights(residual), plain=True)

    def until(self, tolerance: float) -> Self:
        while self.change >= tolerance and self._rounds < 2000:
            self._rounds += 1
            if not (self.change < 0.2 and len(self._history) > 1 and self._round(self._ahead())):
                del self._history[:-1]
                self._round(self._history[-1][1], plain=True)
        return self

    def _log_weights(self, residual: Array | None) -> Array:
        noise, values = self._problem.noise, self._problem.joint.hyperparameters
        weights = noise.working_weights(values, self._rows, residual)
        return np.log(np.broadcast_to(weights, len(self._problem.training.X)))

    def _ahead(self) -> Array:
        before, after = np.swapaxes(self._history, 0, 1)
        gaps = after - before
        shares = np.linalg.lstsq(np.diff(gaps, axis=0).T, gaps[-1], rcond=1e-10)[0]
        return after[-1] - np.clip(shares @ np.diff(after, axis=0), -1, 1)

    def last_mode(self) -> Mode:
        """Return the mode after one more iteration, whose cold start also finds any ties."""
        self._round(self._history[-1][1], plain=True, warm=False)
        return self.mode

    def _round(self, log_weights: Array, plain: bool = False, warm: bool = True) -> bool:
        """Try one iteration, and return whether it was taken. A `plain` one always is."""
        problem, rows, design = self._problem, self._rows, self._problem.training
        noise, values = problem.noise, problem.joint.hyperparameters
        start = self.mode.coef if self._history and warm else None
        mode, reduced = least_squares(problem.reweighted(np.exp(log_weights)), self._penalty, start)
        residual = reduced.residual(design.X, design.net_response, mode.coef)
        residual = net_of(problem, residual, mode.effects)
        along = design.row_cov.axes @ residual if design.row_cov else residual
        density = noise.standard_log_density(along / noise.scale(values, rows), values)
        height = rows.counts @ density
        height += log_prior(problem, self._penalty, mode)
        if not plain and height < self.height - 1e-12 * abs(self.height):
            return False
        after = self._log_weights(residual)
        self._history = [*self._history[-7:], (log_weights, after)]
        self.mode, self.residual, self.height = mode, residual, height
        self.change = np.abs(after - log_weights).max()
        return True


def with_plug_in_sigma(problem: Problem) -> Problem:
    """For a penalty without `sigma`, fix σ at √(Σω·r²/(N − df)) of the MAP, and keep λ."""
    if not problem.choices.plug_in_sigma:
        return problem
    solved = problem.adjusted(rows=False)
    if solved.likelihood.needs_newton:
        return problem.rescaled(sigma=_plug_in_sigma_by_newton(solved))
    if solved.has_variance_components:  # They are held at their most probable values.
        starts = most_probable(solved, solved.columns.unit, solved.groups.fixed)
        values = {name: start.value for name, start in starts.items()}
        solved = solved.with_smooths_at(values)
        solved = Marginal(solved, values).ungrouped if solved.groups else solved
    return problem.rescaled(sigma=_plug_in_sigma(solved))


def _plug_in_sigma(problem: Problem) -> float:
    plain, custom = problem.reduced, problem.columns.custom
    total = plain.squares(np.zeros(len(plain.kept))) + plain.flat_y @ plain.flat_y
    sigma = float(np.sqrt(total / problem.statistics.count)) or 1.0
    for _ in range(500 if len(custom) else 1):  # under priors of their own, the MAP depends on σ
        mode, reduced = least_squares(problem.rescaled(sigma=sigma), problem.penalty)
        coef, squares = mode.coef[reduced.kept], plain.squares(mode.coef[plain.kept])
        used = problem.penalty[reduced.kept].degrees_of_freedom(reduced.X, coef)
        # Each such coefficient takes a degree of freedom, less the leverage of its prior's row.
        rows = problem.custom_prior_rows(sigma)[:, reduced.flat]
        used += len(custom) - np.sum(solve_triangular(reduced.flat_R, rows.T, trans="T") ** 2)
        left = plain.dof - used
        if left < 1 - 1e-9 or squares <= 1e-26 * total:
            cause = f"{max(left, 0):.2g} degrees of freedom" if left < 1 - 1e-9 else "no residual"
            raise InputError(
                f"At this penalty the MAP leaves {cause}{' (y is constant)' * (not total)}, so σ "
                "cannot be estimated. Give sigma, or a larger penalty."
            )
        previous, sigma = sigma, float(np.sqrt(squares / left))
        if abs(sigma / previous - 1) < 1e-13:
            break
    if left < 30:
        warn(
            f"σ is estimated from only {left:.3g} degrees of freedom and then treated as known, so "
            "the intervals may be too narrow. Give sigma, or leave out penalty to learn both."
        )
    return sigma


def _plug_in_sigma_by_newton(problem: Problem) -> float:
    """Return the maximum-likelihood σ at the MAP times √(N/(N − df)), iterated to a fixed point."""
    rows, site, sigma = problem.training, problem.likelihood.sigma_site, typical_sigma(problem)
    model = problem.likelihood.condition({site: Improper(-1)})
    for _ in range(100):
        fixed = problem.rescaled(sigma=sigma)
        if fixed.has_variance_components:
            starts = initial_fit(fixed).components or {}
            fixed = fixed.condition({name: start.value for name, start in starts.items()})
        solver = Newton(fixed)
        solver.descend(fixed.penalty, 1e-6)
        working, (mode, eta, _) = solver.working(), solver.point
        marginal = Marginal(working, fixed.joint.hyperparameters) if fixed.groups else None
        reduced = (marginal.problem if marginal else working).shrunk_only(sigma)
        used = fixed.penalty[reduced.kept].degrees_of_freedom(reduced.X, mode.coef[reduced.kept])
        left = problem.reduced.dof - used - (marginal.used if marginal else 0)
        if left < 1:
            raise InputError(
                f"At this penalty the MAP leaves {max(left, 0):.2g} degrees of freedom, so σ "
                "cannot be estimated. Give sigma, or a larger penalty."
            )
        values = fixed.joint.hyperparameters
        estimate = model.estimated((eta + rows.offset)[None], np.ones(1), values, rows)[site].value
        previous, sigma = sigma, float(estimate * np.sqrt(problem.statistics.count / left))
        if abs(sigma / previous - 1) < 1e-6:
            break
    return sigma
