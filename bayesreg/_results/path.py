"""The MAP over a grid of penalties."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._analysis.checks.misfit import binary_response
from .._core.cells import divided
from .._core.findings import warn_of
from .._core.problem import Problem
from .._display import wording
from .._display.display import Display, Displayed
from .._engine.evidence.path import PosteriorPath, is_exact, posterior_along
from .._engine.mode.path import Errors, along, cross_validated, still_falling
from .._util.errors import InputError, warn
from .._util.progress import Progress
from .._util.types import Array
from .copied import copied
from .estimate import Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure


_SAMPLED_GRID = 21  # penalties, where each takes a run of the sampler


class _NoPosteriorError(InputError, AttributeError):
    """It is also an AttributeError, so that `hasattr` and tab completion work on any path."""


@copied("penalties", "coef", "intercept", "thresholds")
@dataclass(frozen=True, eq=False, repr=False)
class Path(Displayed):
    """The regularisation path, which is the MAP at each of a grid of penalties.

    Attributes:
        penalties: The grid of penalties λ.
        coef: The coefficients, with a row for each penalty.
        intercept: The intercept at each penalty, or 0 for a model without one.
        thresholds: Under `family="ordinal"`, the thresholds, with a row for each penalty.
    """

    penalties: Array
    coef: Array
    intercept: Array
    thresholds: Array
    _problem: Problem  # at a penalty of 1
    _held_out: Errors | None
    _empty: Array  # where the penalty leaves nothing of the shrunk coefficients
    _posterior: PosteriorPath | None = None

    @property
    def names(self) -> list[str]:
        """The names of the features, in the order of the columns of `coef`."""
        return self._problem.names

    @property
    def cv_error(self) -> Array:
        """The cross-validated error at each penalty.

        It is the weighted mean squared error, by exact leave-one-out for ridge without `positive`,
        and otherwise by 10 folds. Under a family or censoring it is the mean deviance. A fold holds
        out cases: some of a row's `counts`, and in a table of cells some of its trials or exposure.
        """
        return self._cross_validated()[0].copy()

    @property
    def cv_se(self) -> Array:
        """The standard error of `cv_error`."""
        return self._cross_validated()[1].copy()

    @property
    def mean(self) -> Array:
        """With `posterior=True`, the posterior mean of the coefficients, in the shape of `coef`."""
        return self._of_posterior().mean.copy()

    @property
    def lower(self) -> Array:
        """With `posterior=True`, the lower ends of their equal-tailed 95% credible intervals."""
        return self._of_posterior().lower.copy()

    @property
    def upper(self) -> Array:
        """With `posterior=True`, the upper ends of those intervals."""
        return self._of_posterior().upper.copy()

    @property
    def log_marginal_likelihood(self) -> Array:
        """With `posterior=True`, that at each penalty. It is NaN where it would be unreliable."""
        return self._of_posterior().log_marginal_likelihood.copy()

    @property
    def sigma(self) -> float:
        """With `posterior=True`, the fixed value of σ. It is 1 under a family or known noise."""
        self._of_posterior()
        return float(self._problem.sigma)

    def _of_posterior(self) -> PosteriorPath:
        if self._posterior is None:
            raise _NoPosteriorError("This path has only the MAP. Compute it with posterior=True.")
        return self._posterior

    @cached_property
    def best(self) -> Estimate:
        """The `Estimate` at the penalty with the smallest `cv_error`."""
        if doubt := self._unfinished():
            warn(doubt)
        return Estimate._of(
            self._problem.verified().rescaled(self.penalties[self.cv_error.argmin()])
        )

    @cached_property
    def best_1se(self) -> Estimate:
        """The `Estimate` at the largest penalty within one `cv_se` of the smallest `cv_error`.

        This is the one-standard-error rule, which glmnet calls `lambda.1se`.
        """
        at = self._within_one_se()
        if doubt := self._unfinished():
            warn(doubt)
        elif at == self.penalties.argmax() and self._can_shrink_more(at):
            warn(
                f"The grid ends at {self.penalties[at]:.4g}, which is still within one standard "
                "error of the best, so a larger penalty may be too. Pass larger penalties."
            )
        return Estimate._of(self._problem.verified().rescaled(self.penalties[at]))

    def _can_shrink_more(self, at: int) -> bool:
        """Return whether the shrunk coefficients keep over 1% of their largest size on the path."""
        shrunk, intercept = self._problem.columns.shrunk, self._problem.joint.intercept
        sds = self._problem.statistics.spread(intercept)[shrunk]
        sizes = np.linalg.norm(self.coef[:, shrunk] * sds, axis=1)
        return not self._empty[at] and bool(sizes[at] > 0.01 * sizes.max())

    def _within_one_se(self) -> int:
        error, se = self._cross_validated()
        near = error <= (error + se)[error.argmin()]
        return int(np.where(near, self.penalties, 0).argmax())

    def plot(self) -> "Figure":
        """Plot the largest standardised coefficients and the cross-validated error.

        With `posterior=True`, it draws the MAP over the posterior's bands, and marks the penalties
        that cross-validation and the marginal likelihood choose.

        Returns:
            A Matplotlib figure.
        """
        from .._plots import figures, path_bands

        sds = self._problem.statistics.spread(self._problem.joint.intercept)[:-1]
        coef, names = self.coef * sds, self.names
        most = 500 if self._posterior is None else path_bands.MOST_PANELS
        shown = np.sort(np.argsort(-np.abs(coef).max(axis=0), kind="stable")[:most])
        if self._posterior is not None:
            mean, lower, upper = ((part * sds)[:, shown] for part in self._posterior[:3])
            bands = self._posterior._replace(mean=mean, lower=lower, upper=upper)
            return path_bands.path_bands(
                self.penalties, coef[:, shown], bands, [names[j] for j in shown], self._held_out
            )
        return figures.path(
            self.penalties, coef[:, shown], [names[j] for j in shown], self._held_out
        )

    def _unfinished(self) -> str | None:
        grid, error = self.penalties, self.cv_error
        for end, word in ((np.argmin, "smaller"), (np.argmax, "larger")):
            if still_falling(grid, error, end) and not self._empty[end(grid)]:
                return (
                    f"The cross-validated error is still falling at {grid[end(grid)]:.4g}, where "
                    f"the grid ends, so a {word} penalty may be better. Pass {word} penalties."
                )
        return None

    def _cross_validated(self) -> Errors:
        if self._held_out is None:
            raise InputError(
                "Cross-validation needs at least three rows, and a Compressed has none."
            )
        return self._held_out

    def _display(self) -> Display:
        table = pd.DataFrame(
            {"penalty": self.penalties, "nonzero": np.count_nonzero(self.coef, axis=1)}
        )
        shown = set(np.linspace(0, len(table) - 1, 8).astype(int).tolist())
        notes = []
        if self._held_out is not None:
            best = int(self.cv_error.argmin())
            table = table.assign(cv_error=self.cv_error, cv_se=self.cv_se)
            shown |= {best, simpler := self._within_one_se()}
            notes.append(
                f"The smallest cross-validated error is at {self.penalties[best]:.4g}. The largest "
                f"penalty within one standard error of it is {self.penalties[simpler]:.4g}."
            )
            notes += filter(None, [self._unfinished()])
        if self._posterior is not None:
            evidence = self.log_marginal_likelihood
            table = table.assign(log_marginal_likelihood=evidence)
            if np.isfinite(evidence).any():
                shown.add(best := int(np.nanargmax(evidence)))
                notes.append(f"The largest marginal likelihood is at {self.penalties[best]:.4g}.")
            if self._problem.likelihood.compresses and not self._problem.schema.known_noise:
                notes.append(f"The posterior at every penalty holds σ at {self.sigma:.4g}.")
        if (model := self._problem.likelihood).needs_newton:
            displays = self._problem.displays
            held = {n: v for n, v in model.hyperparameters.items() if not displays[n].hidden}
            notes.append("The error is the mean deviance.")
            if held.keys() & model.modes:
                held = {name: held[name] for name in held.keys() - model.modes}
                notes.append("The hurdle is the same at every penalty, and is left out of it.")
            notes += [f"The {name} is held at {value:.3g}." for name, value in held.items()]
        title = f"Path of {self._problem.choices.call} over {len(table)} penalties"
        return Display(title, wording.data_lines(self._problem), table.iloc[sorted(shown)], notes)


def trace_path(problem: Problem, penalties: Any, seed: int, posterior: bool = False) -> Path:
    if not len(problem.columns.shrunk):
        raise InputError("No column is penalised, so there is no path. Use map().")
    if len(problem.columns.custom) and problem.choices.plug_in_sigma:
        raise InputError(
            "The strength of custom priors depends on σ, which a path does not learn. Give sigma "
            "as a number, or row_sigma."
        )
    if posterior and problem.treatment and problem.treatment.adjusted:
        raise InputError(
            "A treatment's adjustment leaves no marginal likelihood, so a path cannot give its "
            "posterior. Make that column unpenalized, or fit a few penalties."
        )
    grid = None
    if penalties is not None:
        grid = np.atleast_1d(penalties)
        numbers = grid.ndim == 1 and grid.dtype.kind in "iuf" and len(grid)
        if not (numbers and np.all((grid > 0) & (grid < np.inf))):
            raise InputError(f"penalties must be a list of positive numbers, not {penalties!r}.")
        grid = grid.astype(float)
    warn_of([binary_response(problem)])
    with Progress("Cross-validating") as bar:
        adjusted, by_case = problem.adjusted(), divided(problem, seed)
        by_case = adjusted if by_case is problem else by_case.adjusted()
        grid, held_out = cross_validated(by_case, grid, seed, bar)
        if posterior and penalties is None and not is_exact(problem):
            some = np.linspace(0, len(grid) - 1, _SAMPLED_GRID).round().astype(int)
            grid, held_out = grid[some], held_out and (held_out[0][some], held_out[1][some])
        first, coef = along(adjusted, grid)
    intercept, thresholds = first, np.empty((len(grid), 0))
    if problem.kind.has_levels:
        intercept, thresholds = np.zeros(len(grid)), first
    empty = np.count_nonzero(coef[:, problem.columns.shrunk], axis=1) == 0
    bands = posterior_along(problem, grid, seed) if posterior else None
    return Path(grid, problem.folded(coef), intercept, thresholds, problem, held_out, empty, bands)
