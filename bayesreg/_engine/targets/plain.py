"""Plain NUTS on a model's function, for one that allows none of the shortcuts."""

from typing import Any

import jax.numpy as jnp

from ..._util.types import Numeric, Values
from .densities import Target


class Unchanged(Target):
    """The function's own density on the user's rows, with each parameter shifted and scaled.

    The intercept is moved at the columns' means, which has a Jacobian of 1.
    """

    data: Values
    centres: Values
    scales: Values
    means: Numeric  # of the columns

    @property
    def fusable(self) -> bool:
        return False

    def _unpack(self, position: Numeric) -> tuple[Values, Numeric]:
        (values, log_jacobian), start = self._hyperparameters(position), self.coordinates.size
        for name, centre in sorted(self.centres.items()):
            step = position[start : (start := start + jnp.size(centre))].reshape(jnp.shape(centre))
            values[name] = centre + self.scales[name] * step
        values["intercept"] = values.get("intercept", 0.0) - self.means @ values["coef"]
        return values, log_jacobian

    def log_density(self, position: Numeric) -> Numeric:
        values, log_jacobian = self._unpack(position)
        return self.joint.log_density(values, self.data) + log_jacobian

    def parameters(self, position: Numeric, key: Any) -> Values:
        values, _ = self._unpack(position)
        drawn = self._learned(values) | {name: values[name] for name in ("intercept", "coef")}
        return drawn | self.joint.groups.from_standard(values)
