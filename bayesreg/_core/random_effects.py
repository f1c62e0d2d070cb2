"""Random effects, which vary between the levels of a grouping factor and have a Gaussian prior."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from numpyro import deterministic, sample
from numpyro.distributions import Normal

from .._data.encoding.grouping import INTERCEPT, Grouping
from .._linalg import batched
from .._util.types import Array, Numeric, Values
from . import correlations
from .hyperparameters import HyperparameterDisplay, hyperparameter, is_learned
from .tracing import Pytree, static


class RandomEffectTerm(NamedTuple):
    """The shape of the random effects of one grouping factor, and the names of their sites."""

    name: str
    levels: int
    effects: tuple[str, ...]
    linked: tuple[tuple[int, ...], ...]  # the sets of effects that are correlated

    @property
    def sites(self) -> list[str]:
        return [f"{effect} | {self.name}" for effect in self.effects]

    @property
    def standard(self) -> str:
        """The name of the site that holds the standardised (non-centred) effects z."""
        return f"z {self.name}"

    @property
    def sds(self) -> list[str]:
        return [f"sd {self._short(effect)}" for effect in self.effects]

    @property
    def correlations(self) -> dict[str, tuple[int, ...]]:
        return {f"corr {self._short(self.effects[among[0]])}": among for among in self.linked}

    def _short(self, effect: str) -> str:
        return self.name if effect == INTERCEPT else f"{effect} | {self.name}"

    def correlation_root(self, values: Values, xp: Any = np) -> Numeric:
        """Return the Cholesky factor of the correlation matrix. Any axes of draws come last."""
        size, identity = len(self.effects), np.eye(len(self.effects))
        if not self.linked:
            return identity
        cells: dict[tuple[int, int], Numeric] = {}
        for site, among in self.correlations.items():
            root = batched.cholesky(correlations.matrix(xp.asarray(values[site]), xp), xp)
            cells |= {(i, j): root[a, b] for a, i in enumerate(among) for b, j in enumerate(among)}
        every = xp.broadcast_arrays(*(cells.get(at, identity[at]) for at in np.ndindex(size, size)))
        return xp.stack(every).reshape(size, size, *every[0].shape)

    def root(self, values: Values, xp: Any = np) -> Numeric:
        """Return Λ, where the effects of one level have the covariance ΛΛᵀ."""
        root, size = self.correlation_root(values, xp), len(self.effects)
        cells = (values[self.sds[i]] * root[i, j] for i, j in np.ndindex(size, size))
        every = xp.broadcast_arrays(*cells)
        return xp.stack(every).reshape(size, size, *every[0].shape)


class RandomEffects(Pytree):
    """All random effects of a model. Its hyperparameters are their sds and correlations."""

    hyperparameters: Values
    terms: tuple[RandomEffectTerm, ...] = static(default=())

    @classmethod
    def of(cls, groupings: Iterable[Grouping], hyperparameters: Values) -> Self:
        terms = (RandomEffectTerm(g.name, g.size, g.effects, g.linked) for g in groupings)
        return cls(hyperparameters, tuple(terms))

    def effects(self, level: Numeric = None, varying: Numeric = None, **rows: Numeric) -> Numeric:
        """Sample the effects in a NumPyro function, and return what they add to each row's η."""
        scales = {name: hyperparameter(name, value) for name, value in self.hyperparameters.items()}
        if level is None:
            return 0.0
        total, columns = 0.0, iter(varying.T)
        for term, codes in zip(self.terms, level.T, strict=True):
            z = sample(term.standard, Normal().expand((len(term.effects), term.levels)).to_event(2))
            effects = batched.product(term.root(scales, jnp), z)  # Λz
            for site, effect in zip(term.sites, effects, strict=True):
                total += next(columns) * deterministic(site, effect)[codes]
        return total

    def __bool__(self) -> bool:
        return bool(self.terms)

    @property
    def sites(self) -> list[str]:
        return [site for term in self.terms for site in term.sites]

    @property
    def scales(self) -> list[str]:
        """The names of the sds and correlations, in the order in which results show them."""
        return [site for term in self.terms for site in (*term.sds, *term.correlations)]

    @property
    def fixed(self) -> Values:
        return {
            name: value for name, value in self.hyperparameters.items() if not is_learned(value)
        }

    @property
    def count(self) -> int:
        """The number of effects over all terms and levels."""
        return sum(term.levels * len(term.effects) for term in self.terms)

    def condition(self, values: Values) -> Self:
        updated = {name: values.get(name, old) for name, old in self.hyperparameters.items()}
        return replace(self, hyperparameters=updated)

    def anonymous(self, with_levels: bool) -> tuple[Self, dict[str, str]]:
        """Return these effects with numbers for names, and the new name of each scale and site.

        A density with the effects integrated out does not need the numbers of levels either.
        """
        terms = tuple(
            term._replace(
                name=str(k),
                levels=term.levels if with_levels else 0,
                effects=tuple(map(str, range(len(term.effects)))),
            )
            for k, term in enumerate(self.terms)
        )
        new = replace(self, terms=terms)
        names = dict(zip(self.scales + self.sites, new.scales + new.sites, strict=True))
        return type(self)({names[n]: v for n, v in self.hyperparameters.items()}, terms), names

    def roots(self, values: Values, xp: Any = np) -> list[Numeric]:
        return [term.root(values, xp) for term in self.terms]

    def contribution(self, effects: Values, level: Numeric, varying: Numeric) -> Array:
        """Return what these effects add to each row.

        A new level has a negative code and adds zero. The effects may have a last axis of draws.
        """
        total, columns = np.zeros(len(level)), iter(varying.T)
        for term, codes in zip(self.terms, level.T, strict=True):
            for site in term.sites:
                total = total + next(columns) * (codes >= 0) * effects[site][np.maximum(codes, 0)].T
        return total.T

    def from_standard(self, values: Values) -> Values:
        """Return the effects Λz, computed in JAX from the standard normals z and the scales."""
        effects: Values = {}
        for term in self.terms:
            scaled = batched.product(term.root(values, jnp), values[term.standard])
            effects |= zip(term.sites, scaled, strict=True)
        return effects

    def standardised(self, effects: Values) -> Values:
        """Return the smallest z that gives these effects. Every scale must be fixed."""
        standard = {}
        for term in self.terms:
            sds = np.array([self.hyperparameters[site] for site in term.sds])
            scaled = np.array([effects[site] for site in term.sites])[sds > 0] / sds[sds > 0, None]
            root = term.correlation_root(self.hyperparameters)[sds > 0]
            standard[term.standard] = np.linalg.pinv(root) @ scaled
        return standard

    def displays(self) -> dict[str, HyperparameterDisplay]:
        shown = {}
        for term in self.terms:
            for site, among in term.correlations.items():
                names = [term.effects[i] for i in among]
                labels = [
                    f"{names[j]}, {names[i]} | {term.name}"
                    for i, j in correlations.pairs(len(among))
                ]
                shown[site] = HyperparameterDisplay(
                    "LKJ(1)",
                    f"{site} pair",
                    labels,
                    "corr",
                    subject="the correlations of the random effects",
                    prior_in_words="an LKJ prior with shape 1",
                )
        return shown


NO_RANDOM_EFFECTS = RandomEffects({})
