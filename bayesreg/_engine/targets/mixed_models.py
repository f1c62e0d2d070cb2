"""The targets for a model with random effects, smooths or AR(1) errors.

Under Gaussian noise, NUTS never has to move a random effect.
"""

from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.problem import Problem
from ..._linalg import batched
from ..._util.threads import parallel_map, slices
from ..._util.types import Array, Numeric, Values
from ..gaussian.approximation import padded
from ..gaussian.effects import Effects, Roots
from ..gaussian.mixed import MixedApproximation
from ..gaussian.serial import effects_for
from ..initialise.initial_fit import InitialFit
from .densities import Collapsed, Reparameterised, Target

_BEFORE = "(before)"  # This records the smaller groupings' effects and the flat parameters' noise.


_FIRST = "(first)"  # This records the largest grouping's effects, if they depend on ρ.


def prior_mean(problem: Problem) -> Array:
    return padded(problem.columns.custom_mean, len(problem.reduced.kept))


def effects_of(fit: InitialFit) -> Effects:
    problem, sigma = fit.problem, fit.rough.sigma
    effects = effects_for(problem)
    effects = effects.reduced(problem.reduced, problem.statistics.origin, prior_mean(problem))
    # Cholesky loses the square of the signal-to-noise ratio.
    signal = np.linalg.norm(effects.within[-1]) + np.linalg.norm(effects.between[:, -1])
    custom = np.linalg.norm(
        problem.reduced.X[:, : len(problem.columns.custom)] * problem.columns.custom_sd
    )
    return replace(effects, by_qr=bool(signal + custom > 1e5 * sigma))


def mixed(fit: InitialFit, effects: Effects) -> MixedApproximation:
    custom_sd, spectral = fit.problem.columns.custom_sd, fit.spectral
    offset = np.append(0 * custom_sd, spectral.offset)
    return MixedApproximation(
        effects.padded().sparse() or effects.pooled().padded(),
        prior_mean(fit.problem),
        custom_sd,
        spectral.profile,
        offset,
    )


def _drawn(
    target: Target, effects: Effects, values: Values, coef: Numeric, unknowns: Numeric, key: Any
) -> Values:
    """Record a draw. `effects` has no columns for θ, because it is conditional on `coef`."""
    joint = target.joint
    roots, sigma = joint.groups.roots(values, jnp), joint.likelihood.sigma(values)
    before = jnp.append(
        effects.from_standard(unknowns, roots, jnp), sigma * unknowns[effects.crossed :]
    )
    drawn = {name: values[name] for name in joint.learned} | {"coef": coef, _BEFORE: before}
    if joint.likelihood.correlation_site and effects.first is not None:
        noise = jax.random.normal(jax.random.fold_in(key, 2), effects.R.shape[1:])
        drawn[_FIRST] = roots[effects.first] @ effects.of_first(roots, sigma, before, noise, jnp)[0]
    return drawn


class CollapsedMixed(Collapsed):
    """The target for a Gaussian prior, in which θ and all effects are integrated out."""

    approximation: MixedApproximation

    def parameters(self, position: Numeric, key: Any) -> Values:
        values, _ = self._hyperparameters(position)
        approximation = self.approximation.at(self.joint, values)
        sigma = self.joint.likelihood.sigma(values)
        z = jax.random.normal(key, (approximation.effects.width - 1,))
        before, coef = approximation.drawn(self.scale(values), sigma, z)
        effects = approximation.effects.condition(coef - approximation.mean)
        return _drawn(self, effects, values, coef, before, key)


class _WithEffects(Reparameterised):
    effects: Effects
    mean: Numeric  # from which `effects` measures θ

    @property
    def fusable(self) -> bool:
        crossed = self.effects.crossed + self.effects.flats
        return super().fusable and self.effects.fusable_at(crossed + 1)

    def _given(self, values: Values, coef: Numeric) -> tuple[Effects, Roots]:
        """Return the effects' factors at these coefficients, and each grouping's Λ."""
        effects = self.effects.condition(coef - self.mean).at(values, jnp)
        return effects, self.joint.groups.roots(values, jnp)


class EffectsMarginalised(_WithEffects):
    """The target for any other prior. θ is reparameterised, and the effects are integrated out."""

    dof: Numeric

    def log_density(self, position: Numeric) -> Numeric:
        values, log_jacobian = self._unpack(position)
        sigma = self.joint.likelihood.sigma(values)
        effects, roots = self._given(values, values["coef"])
        log_marginal = effects.log_marginal_likelihood(roots, sigma) - self.dof * jnp.log(sigma)
        return self.joint.log_prior(values) + log_marginal + log_jacobian

    def parameters(self, position: Numeric, key: Any) -> Values:
        values, _ = self._unpack(position)
        effects, roots = self._given(values, values["coef"])
        L = effects.factor(roots, self.joint.likelihood.sigma(values))
        before, _ = effects.solved(L, jax.random.normal(key, (effects.width - 1,)))
        return _drawn(self, effects, values, values["coef"], before, key)


class NonCentred(_WithEffects):
    """The target for a likelihood that needs its rows. The effects are reparameterised too."""

    @classmethod
    def of(cls, target: Reparameterised, effects: Effects, mean: Array) -> Self:
        return cls(**vars(target), effects=effects.sparse() or effects, mean=mean)

    def _before(
        self, values: Values, sigma: Numeric, coef: Numeric, z: Numeric
    ) -> tuple[Numeric, Values, Numeric]:
        (effects, roots), groups = self._given(values, coef), self.joint.groups
        z, noise = jnp.split(z, [effects.width - 1])
        unknowns, log_det = effects.solved(effects.factor(roots, sigma), z)
        standard, flat = effects.of_others(unknowns, roots), unknowns[effects.crossed :]
        if effects.first is not None:
            before = jnp.append(effects.from_standard(unknowns, roots, jnp), sigma * flat)
            noise = noise.reshape(len(effects.R), -1)
            standard[effects.first], log_slopes = effects.of_first(roots, sigma, before, noise, jnp)
            log_det += log_slopes.sum()
        return flat, {groups.terms[k].standard: part for k, part in standard.items()}, log_det

    def parameters(self, position: Numeric, key: Any) -> Values:
        values, _ = self._unpack(position)
        drawn = self._learned(values) | {name: values[name] for name in ("intercept", "coef")}
        return drawn | self.joint.groups.from_standard(values)


def completed(
    problem: Problem, effects: Effects, draws: Values, random: np.random.Generator
) -> Values:
    """Draw the largest grouping's effects, which the target had integrated out."""
    draws, terms = dict(draws), problem.groups.terms
    before, coef = draws.pop(_BEFORE), draws["coef"]
    count, values = len(coef), problem.joint.fixed | draws
    noise = np.pad(before[:, effects.crossed :], [(0, 0), (int(not problem.joint.intercept), 0)])
    draws["intercept"], draws["coef"] = problem.reduced.complete(coef, noise)
    roots = [
        np.broadcast_to(np.atleast_3d(root), (*root.shape[:2], count))
        for root in problem.groups.roots(values)
    ]
    for k, part in effects.of_others(before.T, roots).items():
        draws |= zip(terms[k].sites, part.swapaxes(1, 2), strict=True)
    if (first := effects.first) is None:
        return draws

    if _FIRST in draws:
        largest = draws.pop(_FIRST).swapaxes(0, 1)
        return draws | dict(zip(terms[first].sites, largest, strict=True))
    sigma = np.broadcast_to(problem.likelihood.sigma(values), count)
    parameters = np.hstack([before, coef - prior_mean(problem)])
    largest = np.empty((len(effects.R), count, terms[first].levels))

    def fill(work: tuple[slice, np.random.Generator]) -> None:
        at, part = work[0], [root[..., work[0]] for root in roots]
        noise = work[1].standard_normal(largest[:, at].shape)
        z, _ = effects.of_first(part, sigma[at], parameters[at], noise, np)
        largest[:, at] = batched.applied(part[first][..., None], z)

    blocks = slices(count, 2**17 // effects.R.size)
    parallel_map(fill, list(zip(blocks, random.spawn(len(blocks)), strict=True)), most=4)
    return draws | dict(zip(terms[first].sites, largest, strict=True))
