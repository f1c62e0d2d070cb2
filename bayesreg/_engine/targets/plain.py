"""Plain NUTS on a model's function, for one that allows none of the shortcuts."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from ..._core.findings import Finding
from ..._core.observation import function_arguments
from ..._util.types import Numeric, Values
from .coordinates import Coordinates
from .densities import Target
from .planning import Plan, Planning
from .structure import unsupported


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


def plan(planning: Planning) -> Plan:
    joint, rows, fit = planning.problem.joint, planning.problem.rows, planning.fit
    if rows is None:
        raise unsupported(joint, "the linear model that compressed data and a treatment need")
    coordinates, sds = Coordinates.of(joint, planning.starts)
    statistics, sigma = fit.problem.statistics, fit.estimate.sigma
    centre = statistics.centre(joint.intercept)
    norms = np.linalg.norm(statistics.matrix(joint.intercept), axis=0)
    centres = {t.standard: np.zeros((len(t.effects), t.levels)) for t in joint.groups.terms}
    centres |= {"coef": fit.coef} | ({"intercept": centre[-1]} if joint.intercept else {})
    scales = dict.fromkeys(centres, 1.0) | {
        "coef": sigma / np.where(norms > 0, norms, sigma)[:-1],
        "intercept": sigma / np.sqrt(statistics.total_weight),
    }
    data = function_arguments(rows) | {"X": np.asarray(rows.X)}
    target = Unchanged(joint, coordinates, fit.spectral, None, data, centres, scales, centre[:-1])
    finding = Finding(
        "function",
        f"The function {joint.function.__name__} is not the standard linear model, because its "
        "mean or its noise was edited. The draws follow it, but the MAP, the predictions and the "
        "checks do not.",
        "For those, use NumPyro's own tools on numpyro_model().",
    )
    count = sum(map(np.size, centres.values()))
    return planning.plan(target, sds, lambda draws, *_: draws, count)._replace(findings=(finding,))
