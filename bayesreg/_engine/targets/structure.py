"""Which shortcuts a model's NumPyro function allows.

The function is run on random rows at random values, and what it does is recorded. No flag is
consulted, so editing the function changes the posterior on every route.
"""

from functools import lru_cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import numpy as np
import numpyro.distributions as dist
from numpyro import handlers

from ..._core.columns import shrinkage_of
from ..._core.hyperparameters import FLAT, bounds
from ..._core.joint import JointModel, Unobserved
from ..._core.prior import NonSmoothPrior, SelectionPrior
from ..._core.serialisation import describe
from ..._core.tracing import tracing
from ..._util import streams
from ..._util.types import Array, Numeric, Values


class PriorStructure(NamedTuple):
    gaussian: bool  # given the hyperparameters, θ is Normal(0, ·), so it can be integrated out
    one_scale: bool  # the sds of θ move together, as `unit` times the prior's common scale
    unit: Array
    local: str | None = None  # a positive hyperparameter whose j-th entry moves only the j-th sd
    linear: bool = True  # It observes y about b + X·θ, with the noise and the rows unchanged.
    as_declared: bool = False  # Its priors are those that its `Prior` describes, with one scale.


@lru_cache(maxsize=4)  # A fit asks several times.
def structure_of(joint: JointModel) -> PriorStructure:
    random, columns, units = streams.fixed(), joint.prior.columns, []
    for _ in range(2):
        values = _random_values(joint, random) | {"coef": random.normal(size=columns.count)}
        sites, linear = _probe(joint, values, values["coef"], random)
        if columns.positive is not None:  # A truncated prior is never integrated out.
            if not linear:
                raise unsupported(joint, "the standard linear model that positive needs")
            return PriorStructure(False, True, columns.unit)
        if not linear:
            return PriorStructure(False, True, columns.unit, linear=False)
        prior = shrinkage_of(sites["coef"]["fn"])
        unmodified = sites.keys() == values.keys() and all(
            s["scale"] is None for s in sites.values()
        )
        common = joint.scales(joint.fixed | values)[1]
        declared = unmodified and _is_as_declared(joint, sites, common * columns.unit)
        if not (_is_centred_normal(prior) and len(columns.shrunk) and unmodified):
            gaussian = unmodified and not len(columns.shrunk)
            return PriorStructure(gaussian, True, columns.unit, as_declared=declared)
        units.append(np.broadcast_to(np.asarray(prior.scale), columns.unit.shape) / common)
    if np.allclose(units[0], units[1], rtol=1e-12, atol=0):
        return PriorStructure(True, True, units[0], as_declared=declared)
    local = (name for name in joint.learned if _is_local(joint, values, name))
    return PriorStructure(True, False, columns.unit, next(local, None))


def verify_selection_prior(joint: JointModel) -> None:
    """Refuse a function that is not the spike and slab, whose sampler never runs it."""
    prior, columns, random = joint.prior, joint.prior.columns, streams.fixed()
    assert isinstance(prior, SelectionPrior)
    for first in range(2):
        included, slab = (np.arange(columns.terms) + first) % 2, random.normal(size=columns.count)
        values = _random_values(joint, random) | {
            prior.included_site: included,
            prior.slab_site: slab,
        }
        values[prior.share_site] = share = random.random()
        sites, linear = _probe(joint, values, slab * columns.kept(included), random)
        slab_prior, bernoulli = (
            shrinkage_of(sites[n]["fn"]) for n in (prior.slab_site, prior.included_site)
        )
        if not (
            linear
            and sites.keys() == values.keys()
            and all(site["scale"] is None for site in sites.values())
            and all(
                describe(sites[n]["fn"], None) == describe(p, None)
                for n, p in joint.learned.items()
            )
            and _is_centred_normal(slab_prior)
            and np.allclose(
                slab_prior.scale, joint.scales(joint.fixed | values)[1] * columns.unit, 1e-12, 0
            )
            and np.allclose(getattr(bernoulli, "probs", np.nan), share, 1e-12, 0)
        ):
            raise unsupported(joint, "the spike-and-slab regression that its sampler draws from")


def unsupported(joint: JointModel, needed: str) -> TypeError:
    return TypeError(f"{joint.function.__name__} is not {needed}. Run it under NumPyro's MCMC.")


def sites_at(joint: JointModel, values: Values) -> dict[str, Any]:
    """Return the function's priors at these values, and at any value of its other sites."""
    with handlers.substitute(substitute_fn=_anything):
        return joint.prior_sites(values)


def _random_values(joint: JointModel, random: np.random.Generator) -> Values:
    values = {name: random.uniform(2, 3, prior.shape()) for name, prior in joint.learned.items()}
    return values | ({"intercept": np.float64(random.normal())} if joint.intercept else {})


def _probe(
    joint: JointModel, values: Values, coef: Array, random: np.random.Generator
) -> tuple[dict[str, Any], bool]:
    """Get the function's sites and whether it observes the linear model with these coefficients."""
    X = random.normal(size=(4, len(coef))) * np.array([[1e-3], [1], [1e2], [1e5]])
    y, effects = random.normal(size=(2, 4))
    names = "row_scale", "counts", "offset", *joint.likelihood.columns
    rows = {name: random.uniform(1, 2, 4) for name in names}
    likelihood = Unobserved(joint.likelihood)

    def of_groups(**arguments: Array) -> Array:
        return joint.groups.effects() + (effects if _are_equal(arguments, rows) else 0 * effects)

    groups = {"groups": SimpleNamespace(effects=of_groups)} if joint.groups else {}
    with tracing(), handlers.substitute(substitute_fn=_anything):
        sites = joint.sites(values, X=X, y=y, likelihood=likelihood, **groups, **rows)
    latent = {name for name, site in sites.items() if not site["is_observed"]}
    if latent != values.keys() or (
        joint.intercept and not isinstance(sites["intercept"]["fn"], type(FLAT))
    ):
        raise unsupported(
            joint, f"a model with a flat intercept and the parameters {sorted(values)}"
        )
    if len(likelihood.calls) != 1:
        return sites, False
    ((mean, noise, observed, arguments),) = likelihood.calls
    error = np.asarray(mean) - values.get("intercept", 0) - X @ coef
    error -= effects if joint.groups else 0.0
    expected = {name: values.get(name, v) for name, v in joint.likelihood.hyperparameters.items()}
    exact = np.all(np.abs(error) <= 1e-12 * (np.abs(X) @ np.abs(coef) + 10))
    same_rows = _are_equal(arguments | {"y": observed}, rows | {"y": y})
    return sites, bool(exact) and _are_equal(noise, expected) and same_rows


def _are_equal(one: Values, other: Values) -> bool:
    return one.keys() == other.keys() and all(np.array_equal(one[n], other[n]) for n in one)


def _is_as_declared(joint: JointModel, sites: dict[str, Any], scale: Array) -> bool:
    prior, learned = joint.prior, joint.learned
    if not len(scale) or any(np.ndim(value) for value in joint.prior.hyperparameters.values()):
        return False
    with tracing():
        kinked = isinstance(prior, NonSmoothPrior)
        expected = prior.distribution(scale) if kinked else dist.Normal(0.0, scale)  # type: ignore[attr-defined]
    found = shrinkage_of(sites["coef"]["fn"])
    pairs = zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=False)
    return (
        type(found) is type(expected)
        and all(np.allclose(one, other, 1e-12, 0) for one, other in pairs)
        and all(shrinkage_of(sites[n]["fn"]) is shrinkage_of(learned[n]) for n in learned)
    )


def _is_centred_normal(prior: Any) -> bool:
    return type(prior) is dist.Normal and not np.any(np.asarray(prior.loc))


def _is_local(joint: JointModel, values: Values, name: str) -> bool:
    prior, count = joint.learned[name], len(joint.prior.columns.unit)
    if prior.batch_shape != (count,) or prior.event_shape or bounds(prior) != (0, np.inf):
        return False

    def sds(factor: Numeric) -> Array:
        with tracing():
            sites = joint.prior_sites(values | {name: values[name] * factor})
        return np.asarray(shrinkage_of(sites["coef"]["fn"]).scale)

    some, before = streams.fixed().random(count) < 0.5, sds(1.0)
    return all(np.array_equal(sds(1.0 + moved) != before, moved) for moved in (some, ~some))


def _anything(site: dict[str, Any]) -> Array | None:
    """Supply a value for an unknown parameter, so that the run ends and can then be refused."""
    return (
        np.ones(site["fn"].shape()) if site["type"] == "sample" and site["value"] is None else None
    )
