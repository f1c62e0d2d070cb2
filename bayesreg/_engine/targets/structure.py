"""What shortcuts a model's function allows. It is run and watched, so no flag can disagree."""

from typing import Any, NamedTuple

import numpy as np
import numpyro.distributions as dist
from numpyro import handlers

from ..._core.columns import shrinkage_of
from ..._core.hyperparameters import FLAT, bounds
from ..._core.joint import JointModel
from ..._core.tracing import tracing
from ..._util.types import Array, Numeric, Values


class PriorStructure(NamedTuple):
    gaussian: bool  # given the hyperparameters, θ is Normal(0, ·), so it can be integrated out
    one_scale: bool  # the sds of θ move together, as `unit` times the prior's common scale
    unit: Array
    local: str | None = None  # a positive hyperparameter whose j-th entry moves only the j-th sd


def structure_of(joint: JointModel) -> PriorStructure:
    """From two runs at arbitrary values."""
    random, columns, units = np.random.default_rng(0), joint.prior.columns, []
    for _ in range(2):
        values = {n: random.uniform(2, 3, prior.shape()) for n, prior in joint.learned.items()}
        values |= {"coef": random.normal(size=columns.count), "intercept": np.float64(1)}
        with tracing(), handlers.substitute(substitute_fn=_anything):
            sites, mean = joint.prior_sites(values)
        latent = {name for name, site in sites.items() if not site["is_observed"]}
        if (
            latent != values.keys() - ({"intercept"} if not joint.intercept else set())
            or (joint.intercept and not isinstance(sites["intercept"]["fn"], type(FLAT)))
            or not np.allclose(mean, values["coef"].sum() + joint.intercept)
        ):
            raise TypeError(
                f"{joint.function.__name__} is not a linear model with a flat bias and the "
                f"parameters {sorted(values)}, as fit() needs. Run it under NumPyro's MCMC."
            )
        prior = shrinkage_of(sites["coef"]["fn"])
        normal = type(prior) is dist.Normal and not np.any(np.asarray(prior.loc))
        unmodified = latent == sites.keys() and sites["coef"]["scale"] is None
        if not (normal and len(columns.shrunk)):
            return PriorStructure(unmodified and not len(columns.shrunk), True, columns.unit)
        common = joint.scales(joint.fixed | values)[1]
        units.append(np.broadcast_to(np.asarray(prior.scale), columns.unit.shape) / common)
    one_scale = np.allclose(units[0], units[1], rtol=1e-12, atol=0)
    if not unmodified:
        return PriorStructure(False, True, columns.unit)
    if one_scale:
        return PriorStructure(True, True, units[0])
    local = (name for name in joint.learned if _is_local(joint, values, name))
    return PriorStructure(True, False, columns.unit, next(local, None))


def _is_local(joint: JointModel, values: Values, name: str) -> bool:
    prior, count = joint.learned[name], len(joint.prior.columns.unit)
    if prior.batch_shape != (count,) or prior.event_shape or bounds(prior) != (0, np.inf):
        return False

    def sds(factor: Numeric) -> Array:
        with tracing():
            sites, _ = joint.prior_sites(values | {name: values[name] * factor})
        return np.asarray(shrinkage_of(sites["coef"]["fn"]).scale)

    some, before = np.random.default_rng(0).random(count) < 0.5, sds(1.0)
    return all(np.array_equal(sds(1.0 + moved) != before, moved) for moved in (some, ~some))


def _anything(site: dict[str, Any]) -> Array | None:
    """For a parameter that the engine does not know, so that the run gets as far as refusing it."""
    return (
        np.ones(site["fn"].shape()) if site["type"] == "sample" and site["value"] is None else None
    )
