"""Gaussian noise with a censored response, which is the Tobit model.

A row's `censored` code is −1 if its true value is at or below y, 1 if it is at or above y, and 0 if
y is exact. A censored row's likelihood is the probability of its side, Φ(code·(η − y)/scale).
Predictions are of the true, uncensored value.
"""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from jax.scipy.special import log_ndtr
from numpyro.distributions import constraints
from scipy import special

from ..._analysis.predict.transform import transform_of
from ..._core.hyperparameters import Start, is_vague
from ..._core.problem import Problem
from ..._core.refusals import check_learnable
from ..._data.design import Design
from ..._data.rows import Rows
from ..._data.schema import Schema
from ..._data.statistics.compressed import Compressed
from ..._util.errors import InputError
from ..._util.types import Array, Numeric, Values
from .location_scale import NormalErrors


class CensoredNormal(dist.Distribution):
    """A Normal whose observations are limits wherever `side` is not 0. Its draws are uncensored."""

    support = constraints.real
    pytree_data_fields = ("loc", "scale", "side")

    def __init__(self, loc: Numeric, scale: Numeric, side: Numeric) -> None:
        self.loc, self.scale, self.side = loc, scale, side
        super().__init__(batch_shape=np.shape(loc), validate_args=False)

    def log_prob(self, value: Numeric, intermediates: Any = None) -> Numeric:
        beyond = log_ndtr(self.side * (self.loc - value) / self.scale)
        return jnp.where(self.side == 0, dist.Normal(self.loc, self.scale).log_prob(value), beyond)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Numeric:
        return dist.Normal(self.loc, self.scale).sample(key, sample_shape)


class CensoredErrors(NormalErrors):
    name, columns, gaussian = "censored-normal", ("censored",), False
    formula = "Normal({mean}, {scale}), known only to lie beyond y_i where it is censored"
    unbounded_rows = "is censored on the same side"

    def distribution(self, eta: Numeric, values: Values, rows: Rows) -> dist.Distribution:
        return CensoredNormal(eta, self.scale(values, rows, jnp), self.unbounded(rows))

    def unbounded(self, rows: Rows) -> Array:
        return rows.columns.get("censored", 0.0)

    def _margin(self, eta: Numeric, values: Values, rows: Rows) -> tuple[Array, Array, Array]:
        """Return each row's side, its scale, and how many scales η lies beyond y on that side."""
        side, scale = self.unbounded(rows), self.scale(values, rows)
        return side, scale, side * (eta - rows.y) / scale

    def log_density(self, eta: Numeric, values: Values, rows: Rows) -> Array:
        side, _, margin = self._margin(eta, values, rows)
        return np.where(side == 0, super().log_density(eta, values, rows), special.log_ndtr(margin))

    def cdf_range(self, eta: Numeric, values: Values, rows: Rows) -> tuple[Array, Array]:
        side, (below, _) = self.unbounded(rows), super().cdf_range(eta, values, rows)
        return np.where(side < 0, 0.0, below), np.where(side > 0, 1.0, below)

    def slopes(self, eta: Array, values: Values, rows: Rows) -> tuple[Array, Array]:
        side, scale, margin = self._margin(eta, values, rows)
        ratio = _inverse_mills_ratio(margin)
        slope = np.where(side == 0, (rows.y - eta) / scale, side * ratio)
        curvature = np.where(side == 0, 1.0, np.clip(ratio * (ratio + margin), 0, 1))
        return slope / scale, curvature / scale**2

    def completed(self, eta: Numeric, values: Values, rows: Rows) -> Array:
        """Draw each censored value from the Normal, truncated to its side of y."""
        side, scale, margin = self._margin(eta, values, rows)
        beyond = special.ndtri_exp(special.log_ndtr(margin) + np.log1p(-rows.uniforms))
        return np.where(side == 0, rows.y, eta - side * scale * beyond)

    def estimated(self, eta: Array, shares: Array, values: Values, rows: Rows) -> dict[str, Start]:
        """Estimate the noise by EM, in which a censored row has its expected squared residual."""
        for _ in range(30):
            side, scale, margin = self._margin(eta, values, rows)
            expected = scale**2 * (1 - margin * _inverse_mills_ratio(margin))
            squares = shares @ np.where(side == 0, (rows.y - eta) ** 2, expected)
            starts = self.refined(values, np.sqrt(squares), rows, {})
            before, values = scale, {name: start.value for name, start in starts.items()}
            if np.allclose(self.scale(values, rows), before, rtol=1e-4, atol=0):
                break
        return starts

    def check(self, problem: Problem) -> None:
        """Require that the exact rows alone determine σ, since any large σ satisfies a limit."""
        rows, joint = problem.training, problem.joint
        if not is_vague(joint.hyperparameters["sigma"]):
            return
        exact = np.flatnonzero(self.has_density(rows))
        count, flat = rows.counts[exact].sum(), problem.statistics.count - problem.reduced.dof
        if count < flat + 1:
            raise InputError(
                f"Only {count:,.10g} value(s) of {rows.schema.response!r} are not censored, and σ "
                f"needs more of them than the {flat:.0f} unpenalised parameter(s). Give sigma as a "
                "number, or penalise more columns."
            )
        rows, plain = rows.take(exact), replace(joint, likelihood=self.plain(joint.hyperparameters))
        try:
            check_learnable(problem.on(Compressed._of(rows), rows, plain))
        except InputError as error:
            raise InputError(f"Among the rows that are not censored, {error}") from None

    def check_schema(self, schema: Schema) -> None:
        if schema.event is None and transform_of(schema) is None:
            raise InputError(
                "With censored, the response must be a column or a one-to-one function of one, "
                f"such as log(y), and {schema.response} may turn a lower limit into an upper one. "
                "Add it to the table as a column, with the codes that hold for it."
            )

    def notes(self, rows: Rows | None) -> list[str]:
        if rows is None:
            return ["Predictions are of the uncensored value."]
        codes = self.unbounded(rows)
        if isinstance(rows, Design) and not rows.schema.event:  # Give the sides of the column.
            transform = transform_of(rows.schema)
            codes = -codes if transform and not transform.increasing else codes
        below, above = (rows.counts @ (codes == side) for side in (-1, 1))
        sides = {"below": below, "above": above}
        counted = [
            f"at or {side} y in {count:,.10g} rows" for side, count in sides.items() if count
        ]
        limits = f"The true value is {', and '.join(counted)}. " if counted else ""
        return [f"{limits}Predictions are of the uncensored value."]


def _inverse_mills_ratio(x: Array) -> Array:
    """Return φ(x)/Φ(x), in a form that neither overflows nor cancels."""
    return np.sqrt(2 / np.pi) / special.erfcx(np.maximum(-x, -26) / np.sqrt(2))
