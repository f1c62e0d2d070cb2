"""What the engine needs of a prior on the coefficients. Each model's file has one subclass."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, Self

from .._util.types import Array, Numeric, Values
from .columns import Columns
from .hyperparameters import HyperparameterDisplay, Start
from .penalty import Penalty
from .tracing import Pytree, static


class RoughEstimate(NamedTuple):
    """A quick fit, from which to start the sampler."""

    sigma: float
    scale: float  # the prior's common scale
    coef: Array  # the shrunk coefficients, roughly at their mean
    used: float  # the degrees of freedom that they take


class NonSmoothPrior(ABC):
    """A prior with a kink at zero, in terms of t = θ/(its scale). It is sampled faster for this."""

    @abstractmethod
    def tilted(self, precision: Array, shift: Array) -> tuple[Array, Array, Array]:
        """E t, Var t and E −t·(log p)′(t), under p(t)·exp(shift·t − precision·t²/2)."""

    @abstractmethod
    def smooth(self, t: Numeric, strength: Numeric) -> tuple[Numeric, Numeric]:
        """A change of variable g(t) under which the prior has no kink, and log g′(t)."""


class SelectionPrior(ABC):
    """A prior under which each term is zero or Gaussian. NUTS cannot move between such models."""

    share_site: ClassVar[str]  # the probability that a term is not zero, which has a Beta prior
    included_site: ClassVar[str]  # for each term, whether it is not zero
    slab_site: ClassVar[str]  # the coefficients if every term is included


class Prior(Pytree, ABC):
    """A model's NumPyro function, with the numbers to call it with.

    The function alone decides the posterior. The rest serves the MAP, the sampler's start, and
    the words in which results are given.
    """

    hyperparameters: (
        Values  # by the name of its site: a number if fixed, and a distribution if learned
    )
    columns: Columns
    in_sigmas: bool = static(default=False)  # whether the common scale is measured in units of σ

    name: ClassVar[str]  # of its model, in the catalogue and in saved fits
    regression: ClassVar[str]  # as in "Bayesian … regression"
    formula: ClassVar[str]  # with {scale} for the common scale
    scale_site: ClassVar[str]  # the hyperparameter that scales all shrunk coefficients
    no_mode: ClassVar[str | None] = None  # why there is no MAP, if there is none
    options: ClassVar[tuple[str, ...]] = ()  # the hyperparameters that its model lets users fix
    limitation: ClassVar[str] = ""  # to follow advice on the noise, a family or a random effect
    warmup: ClassVar[int] = 150
    acceptance: ClassVar[float] = 0.8

    @abstractmethod
    def function(self) -> Callable[..., None]: ...

    @abstractmethod
    def arguments(self) -> Values:
        """The function's keywords that belong to the prior."""

    @abstractmethod
    def start(self, rough: RoughEstimate) -> dict[str, Start]:
        """For each hyperparameter that may be learned."""

    def extending(self, remedy: str) -> str:
        """A remedy that changes the noise, the family or the random effects, for this prior."""
        return f"{remedy} {self.limitation}".strip()

    def displays(self, names: Sequence[str]) -> dict[str, HyperparameterDisplay]:
        """For those that are not plain numbers with a plain prior. `names` are the columns'."""
        return {}

    def scale(self, values: Values, sigma: Numeric) -> Numeric:
        """The common scale."""
        return values.get(self.scale_site, 1.0) * (sigma if self.in_sigmas else 1.0)

    def penalty(self, scale: Numeric, sigma: Numeric) -> Penalty:
        """Of coefficients whose priors have these scales."""
        raise NotImplementedError

    def with_penalty(self, penalty: Penalty, sigma: float) -> Self:
        """The inverse of `penalty`: this prior with its common scale fixed to match."""
        raise NotImplementedError

    def widened(self, draws: Values, factor: float) -> Array | None:
        """Weights for the draws that multiply the common scale by `factor`; None to refit."""
        return None
