"""The highest mode under noise that discounts outliers, by reweighting from several starts."""

from typing import Self

import numpy as np

from ..._core.problem import Problem
from ..._util.errors import ConvergenceWarning, warn
from ..._util.types import Array
from ..gaussian.marginal import net_of
from ..initialise.rare_columns import uphill
from ..initialise.robust_starts import other_residuals
from .quadratic import Mode, least_squares, log_prior
from .step_halving import is_no_lower


def highest_mode(problem: Problem, near: Mode | None) -> Mode:
    """Run every start far enough to compare their heights, and only the highest to convergence."""
    rows, first = problem.training, _Climb(problem, None).until(0.05)
    starts = other_residuals(problem, first.residual)
    if near:  # Only its linear predictor matters, so a treatment's columns can be zero.
        coef = np.pad(near.coef, (0, len(problem.names) - len(near.coef)))
        residual = rows.net_response - near.intercept - rows.X @ coef
        starts.append(net_of(problem, residual, near.effects))
    climbs = [first, *(_Climb(problem, start).until(0.05) for start in starts)]
    highest = max(climb.height for climb in climbs)
    rivals = [climb.until(1e-3) for climb in climbs if climb.height >= highest - 2]
    best = max(rivals, key=lambda climb: climb.height)
    shifted = uphill(problem, problem.joint.hyperparameters, best.residual, best.mode.coef)
    if shifted is not None:
        rivals.append(_Climb(problem, shifted).until(1e-3))
    best = max(rivals, key=lambda climb: climb.height).until(1e-11)
    if best.change > 1e-6:
        warn(
            f"The search for the mode under {problem.likelihood.label} did not converge in 2,000 "
            "iterations. Report the posterior mean, or fix nu at a larger value.",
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
        return np.log(np.broadcast_to(weights, len(self._rows.y)))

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
        problem, rows = self._problem, self._rows
        noise, values = problem.noise, problem.joint.hyperparameters
        start = self.mode.coef if self._history and warm else None
        mode, reduced = least_squares(problem.reweighted(np.exp(log_weights)), self._penalty, start)
        residual = reduced.residual(rows.X, rows.net_response, mode.coef)
        residual = net_of(problem, residual, mode.effects)
        density = noise.standard_log_density(residual / noise.scale(values, rows), values)
        height = rows.counts @ density + log_prior(problem, self._penalty, mode)
        if not (plain or is_no_lower(height, self.height)):
            return False
        after = self._log_weights(residual)
        self._history = [*self._history[-7:], (log_weights, after)]
        self.mode, self.residual, self.height = mode, residual, height
        self.change = np.abs(after - log_weights).max()
        return True
