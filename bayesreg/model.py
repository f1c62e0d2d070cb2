"""The NumPyro model. Everything that the package computes is a statement about this function.

    y_i ~ Noise(b + x_i·θ, scale_i)        θ_j ~ Prior(s_j), or flat        p(b) ∝ 1

Users reach it through `numpyro_model()`.
"""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from ._core.hyper import is_learned
from ._util.types import Numeric, Values
from .models.noise import Law, noise_scale
from .priors import Prior

__all__: list[str] = []


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Spec:
    """A model with every default resolved. Its numbers are data to JAX; the rest is structure."""

    hyperparameters: Values  # each a number (fixed) or a distribution (learned)
    unit: Numeric  # for each column: s_j = s · unit_j, times σ if `scale_by_sigma`
    penalized: Numeric  # for each column; None if all are
    prior: Prior = field(metadata={"static": True})
    law: Law = field(metadata={"static": True})
    intercept: bool = field(metadata={"static": True})
    scale_by_sigma: bool = field(metadata={"static": True})

    @property
    def learned(self) -> dict[str, dist.Distribution]:
        return {name: h for name, h in sorted(self.hyperparameters.items()) if is_learned(h)}

    def common_scale(self, values: Values) -> Numeric:
        scale = values.get("prior_scale", 1.0)
        return scale * values["sigma"] if self.scale_by_sigma else scale


def regression(
    X: Numeric,
    y: Numeric = None,
    *,
    spec: Spec,
    row_scale: Numeric = None,
    counts: Numeric = None,
    Z: Numeric = None,
) -> None:
    """Row i has relative noise `row_scale[i]` and noise terms `Z[i]`, and counts `counts[i]`."""
    values = sample_hyperparameters(spec)
    coef = sample_coefficients(spec, values)
    flat = dist.ImproperUniform(dist.constraints.real, (), ())
    intercept = numpyro.sample("intercept", flat) if spec.intercept else 0.0

    mean = intercept + X @ coef
    scale = noise_scale(values, row_scale, Z, jnp)
    with (
        numpyro.plate("rows", len(X)),
        numpyro.handlers.scale(scale=1 if counts is None else counts),
    ):
        numpyro.sample("y", spec.law.distribution(mean, scale, values), obs=y)


def sample_hyperparameters(spec: Spec) -> Values:
    return {
        name: numpyro.sample(name, given.to_event()) if is_learned(given) else given
        for name, given in spec.hyperparameters.items()
    }


def sample_coefficients(spec: Spec, values: Values) -> Numeric:
    scale = spec.prior.scales(spec.common_scale(values), values)
    if spec.penalized is None:
        return numpyro.sample("coef", spec.prior.distribution(scale * spec.unit).to_event(1))
    if spec.prior.local:  # only penalised columns have a scale of their own
        scale = scale[jnp.cumsum(spec.penalized) - 1]
    prior = spec.prior.distribution(scale * spec.unit).mask(spec.penalized)
    return numpyro.sample("coef", prior.to_event(1))
