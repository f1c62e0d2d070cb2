"""The marginal posterior of the scales, at many points at once and without compilation."""

import numpy as np

from ...._util.threads import parallel_map, slices
from ...._util.types import Array, Values
from ...gaussian.elimination.nested import Nested
from ...gaussian.elimination.nested_intercepts import NestedIntercepts
from ...initialise.hyperpriors import log_prior_of_log
from ...targets.absorbed import OTHERS, completed
from ...targets.planning import Planning


class MarginalOfScales:
    """A position holds the square root of each learned scale, and each row is one position.

    The root is nearly Gaussian even where a scale may be zero, and its log has a long tail.
    """

    def __init__(self, planning: Planning) -> None:
        self._planning, self._joint = planning, planning.problem.joint
        self._equations = equations = planning.equations
        assert isinstance(equations.eliminated, Nested)
        self._eliminated = NestedIntercepts(equations.eliminated)
        self._within = equations.within @ equations.within.T
        self._block = max(2**18 // (self._eliminated.work + equations.width**2), 1)

    def log_density(self, positions: Array) -> Array:
        def of_block(at: slice) -> Array:
            values = self._values(positions[at])
            sigma, (root, _, log_det) = self._joint.likelihood.sigma(values), self._factor(values)
            diagonal = np.diagonal(root, axis1=1, axis2=2)
            log_det += np.log(diagonal[:, :-1]).sum(axis=1) + dof * np.log(sigma)
            priors = (log_prior_of_log(prior, values[n]) for n, prior in learned.items())
            log_det += np.log(positions[at]).sum(axis=1)  # This changes from logs to roots.
            return sum(priors) - log_det - diagonal[:, -1] ** 2 / 2

        dof, learned = self._planning.problem.reduced.dof, self._joint.learned
        return np.concatenate([of_block(at) for at in slices(len(positions), self._block)])

    def draws(self, positions: Array, random: np.random.Generator) -> Values:
        """Return the scales, with a draw of the coefficients and of the effects for each."""
        flats = self._equations.flats
        noise = random.standard_normal((len(positions), self._equations.width - 1))

        def of_block(at: slice) -> Array:
            values = self._values(positions[at])
            root, sizes, _ = self._factor(values)
            pull = root[:, -1, :-1] + noise[at]
            unknowns = np.linalg.solve(root[:, :-1, :-1].swapaxes(1, 2), pull[..., None])[..., 0]
            return unknowns * sizes[:, :-1] / sizes[:, -1:]

        drawn = np.vstack(parallel_map(of_block, slices(len(positions), self._block), most=4))
        scales = dict(zip(self._joint.learned, positions.T**2, strict=True))
        rest = {OTHERS: drawn[:, :flats], "coef": self._planning.prior_mean + drawn[:, flats:]}
        return completed(self._planning, scales | rest, random)

    def _values(self, positions: Array) -> Values:
        fixed = {n: np.full(len(positions), value) for n, value in self._joint.fixed.items()}
        return fixed | dict(zip(self._joint.learned, positions.T**2, strict=True))

    def _factor(self, values: Values) -> tuple[Array, Array, Array]:
        """Return a `Regression`'s Cholesky factor, its columns' factors and the log determinant."""
        (sigma, scale), flats = self._joint.scales(values), self._equations.flats
        terms, columns = self._joint.groups.terms, self._planning.problem.columns
        ratios = {k: values[term.sds[0]] / sigma for k, term in enumerate(terms)}
        gram, log_det = self._eliminated.gram(ratios)
        sds = [*[sigma] * flats, *columns.custom_sd, *(scale * unit for unit in columns.unit), 1.0]
        sizes = np.column_stack([sd / sigma for sd in sds])
        proper = np.diag(1.0 * (np.arange(len(sds)) >= flats))
        gram = (gram + self._within) * sizes[:, None] * sizes[:, :, None]
        return np.linalg.cholesky(gram + proper), sizes, log_det
