"""A model's NumPyro function with its arguments, and the ways in which the engine runs it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.infer.util import log_density

from .._util.types import Numeric, Values
from .hyperparameters import is_learned
from .observation import ObservationModel
from .prior import Prior
from .random_effects import NO_RANDOM_EFFECTS, RandomEffects
from .tracing import Pytree, Switch, static


class Unobserved:
    """An observation model that samples its parameters, and only records what it is given."""

    def __init__(self, likelihood: ObservationModel) -> None:
        self.parameters, self.calls = likelihood.parameters, list[tuple[Any, ...]]()

    def observe(self, mean: Numeric, noise: Values, y: Numeric, **rows: Numeric) -> None:
        self.calls.append((mean, noise, y, rows))


class JointModel(Pytree):
    """The joint density p(y, b, θ, hyperparameters). JAX traces its numbers, and nothing else."""

    prior: Prior
    likelihood: ObservationModel
    intercept: bool = static()
    function: Callable[..., None] = static()
    groups: RandomEffects = NO_RANDOM_EFFECTS

    @classmethod
    def of(
        cls,
        prior: Prior,
        likelihood: ObservationModel,
        intercept: bool,
        groups: RandomEffects = NO_RANDOM_EFFECTS,
    ) -> Self:
        return cls(prior, likelihood, intercept, prior.function(), groups)

    @property
    def hyperparameters(self) -> Values:
        return (
            self.likelihood.hyperparameters
            | self.prior.hyperparameters
            | self.prior.columns.smooth_scales
            | self.groups.hyperparameters
        )

    @property
    def learned(self) -> dict[str, dist.Distribution]:
        return {
            name: prior for name, prior in sorted(self.hyperparameters.items()) if is_learned(prior)
        }

    @property
    def fixed(self) -> Values:
        return {
            name: value for name, value in self.hyperparameters.items() if not is_learned(value)
        }

    @property
    def fixable(self) -> list[str]:
        """The model's arguments that can fix a learned hyperparameter. Remedies name them."""
        single = [name for name, prior in self.learned.items() if not prior.shape()]
        names = [
            n for n in single if n in self.likelihood.hyperparameters or n in self.prior.options
        ]
        of_groups = any(name in self.groups.hyperparameters for name in single)
        return [*names, "group_scale"] if of_groups else names

    def condition(self, values: Values) -> Self:
        """Return the model with these values, or priors, for the hyperparameters that they name."""
        updated = {name: values.get(name, old) for name, old in self.prior.hyperparameters.items()}
        prior = replace(
            self.prior, hyperparameters=updated, columns=self.prior.columns.condition(values)
        )
        likelihood, groups = self.likelihood.condition(values), self.groups.condition(values)
        return replace(self, prior=prior, likelihood=likelihood, groups=groups)

    def on_last_of(self, count: int) -> Self:
        """Return the model for an X of `count` columns whose last ones have the proper priors."""
        return replace(self, prior=replace(self.prior, columns=self.prior.columns.last_of(count)))

    def scales(self, values: Values) -> tuple[Numeric, Numeric]:
        """Return the noise sd σ and the common scale of the prior."""
        sigma = self.likelihood.sigma(values)
        return sigma, self.prior.scale(values, sigma)

    def arguments(self) -> Values:
        """Return the keyword arguments of the NumPyro function, apart from the data."""
        shared = {"likelihood": self.likelihood, "intercept": Switch(self.intercept)}
        return self.prior.arguments() | shared | ({"groups": self.groups} if self.groups else {})

    def log_density(self, values: Values, data: Values) -> Numeric:
        function = self.likelihood.around(self.function)
        return log_density(function, (), self.arguments() | data, values)[0]

    def log_prior(self, values: Values) -> Numeric:
        """Return the log prior density of every parameter except the random effects."""
        X = np.ones((1, self.prior.columns.count))
        return self.log_density(values, {"X": X, "likelihood": Unobserved(self.likelihood)})

    def prior_sites(self, values: Values) -> dict[str, Any]:
        """Return the function's sample sites at these values, without the site of y."""
        count = self.prior.columns.count
        values = {"coef": np.zeros(count), "intercept": np.float64(0)} | values
        return self.sites(values, X=np.ones((1, count)), likelihood=Unobserved(self.likelihood))

    def sites(self, values: Values, **arguments: Any) -> dict[str, Any]:
        """Run the function at these values and arguments, and return its sample sites."""
        run = handlers.trace(handlers.substitute(self.function, values))
        sites = run.get_trace(**self.arguments() | arguments)
        return {name: site for name, site in sites.items() if site["type"] == "sample"}
