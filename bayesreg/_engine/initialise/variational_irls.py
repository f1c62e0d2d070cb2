"""The rows of a yes/no response or a count as Gaussian ones, for a line that is uncertain.

The curvature at the mode is a poor guide where the columns nearly separate the outcomes. So slope
and curvature are averaged over a Gaussian about the line, as in variational inference.
"""

import numpy as np

from ..._core.family import Family, newton_rows, trials, with_offset
from ..._core.hyperparameters import Start
from ..._core.problem import Problem
from ..._util.types import Array

_NODES, _SHARES = np.polynomial.hermite_e.hermegauss(7)
_SHARES = _SHARES / _SHARES.sum()


class VariationalIRLS:
    def __init__(self, problem: Problem, family: Family) -> None:
        _, self._y, rows = problem.training("This family")
        self._family, self._rows, self._moves = family, rows, 0
        self._copies = np.ones(len(self._y)) if rows.counts is None else rows.counts
        self._eta, self._sd = family.start(self._y, trials(rows)), np.zeros(len(self._y))
        self.noise = {name: Start(value) for name, value in family.guess().items()}

    def working(self) -> tuple[Array, Array]:
        values = {name: start.value for name, start in self.noise.items()}
        slopes = self._family.slopes(self._y, self._spread(), trials(self._rows), values)
        line = self._eta - with_offset(0.0, self._rows)
        self._weights, response = newton_rows(line, *(_SHARES @ part for part in slopes))
        return self._weights, response

    def move(self, line: Array, used: float) -> float:
        """Towards a fit that took `used` degrees of freedom. Returns a typical row's step."""
        weights, self._moves = self._weights, self._moves + 1
        step = with_offset(line, self._rows) - self._eta
        pace = 1.0 if self._moves < 6 else 0.5
        self._eta = self._eta + pace * np.clip(step, -4, 2 + 2 * self._family.bounded)
        # The leverages sum to `used`. The other rows are taken to leave each the same variance.
        others = np.geomspace(1e-6, 1e2, 50)
        leverages = [
            self._copies @ (weights * v / (1 + self._copies * weights * v)) for v in others
        ]
        self._others = np.exp(np.interp(used, leverages, np.log(others)))
        self._sd += pace * ((self._copies * weights + 1 / self._others) ** -0.5 - self._sd)
        if not self._family.known:
            copies = _SHARES[:, None] * self._copies
            self.noise = self._family.refined(self._y, self._spread(), copies)
        return float(np.sqrt(np.average(step**2, weights=self._copies * weights)))

    @property
    def unsure(self) -> float:
        """For rows that tell only a sign: the line's share in the variance of line and noise."""
        at_ends = np.mean(self._family.ends(self._y, trials(self._rows)) != 0)
        noise = self._family.latent_variance(self._eta, {})
        return float(at_ends * self._others / (self._others + noise))

    def _spread(self) -> Array:
        return self._eta + _NODES[:, None] * self._sd
