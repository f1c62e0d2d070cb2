"""What the engine needs of a prior on the coefficients. Each model's file has one subclass."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, Self

from numpyro.distributions import Distribution

from .._util.types import Array, Numeric, Values
from .columns import Columns
from .hyperparameters import HyperparameterDisplay, Start
from .penalty import Penalty
from .tracing import Pytree, static


class RoughEstimate(NamedTuple):
    """A quick fit from which the sampler starts."""

    sigma: float
    scale: float  # the prior's common scale
    coef: Array  # the shrunk coefficients, roughly at their mean
    used: float  # the degrees of freedom that they take


class NonSmoothPrior(ABC):
    """A prior with a kink at zero, which is sampled faster if the kink is smoothed.

    Its methods are in terms of t, a coefficient divided by its prior's scale.
    """

    @property
    @abstractmethod
    def rates(self) -> tuple[Numeric, Numeric]:
        """The numbers l1 and l2 for which p(t) ∝ exp(−l1·|t| − l2·t²/2)."""

    @abstractmethod
    def distribution(self, scale: Numeric) -> Distribution:
        """Return the prior that these methods describe, to compare with the function's."""

    @abstractmethod
    def tilted(self, precision: Array, shift: Array) -> tuple[Array, Array, Array]:
        """Return E t, Var t and E −t·(log p)′(t) under p(t)·exp(shift·t − precision·t²/2)."""

    @abstractmethod
    def smooth(self, t: Numeric, strength: Numeric) -> tuple[Numeric, Numeric]:
        """Return a change of variable g(t) under which the prior has no kink, and log g′(t)."""


class SelectionPrior(ABC):
    """A prior under which each term is zero or Gaussian. NUTS cannot move between such models."""

    share_site: ClassVar[str]  # the probability that a term is not zero, which has a Beta prior
    included_site: ClassVar[str]  # for each term, whether it is not zero
    slab_site: ClassVar[str]  # the coefficients if every term is included


class Prior(Pytree, ABC):
    """A model's NumPyro function, with the numbers to call it with.

    The function alone decides the posterior. The rest serves the MAP, the initialisation of the
    sampler, and the wording of results.

    Attributes:
        hyperparameters: By the name of its site, a number if fixed and a distribution if learned.
        columns: Which coefficients take this prior.
        in_sigmas: Whether the common scale is measured in units of σ.
        name: The name of its model in the catalogue and in saved fits.
        regression: The word that completes "Bayesian … regression".
        in_words: The prior as a paper would name it.
        formula: The prior as a formula, with {scale} for the common scale.
        scale_site: The hyperparameter that scales all shrunk coefficients.
        no_mode: The reason that there is no MAP estimate, or None if there is one.
        options: The hyperparameters that its model lets users fix.
        warmup: The default number of warm-up iterations.
        acceptance: The default target acceptance probability.
    """

    hyperparameters: Values
    columns: Columns
    in_sigmas: bool = static(default=False)

    name: ClassVar[str]
    regression: ClassVar[str]
    in_words: ClassVar[str]
    formula: ClassVar[str]
    scale_site: ClassVar[str]
    no_mode: ClassVar[str | None] = None
    options: ClassVar[tuple[str, ...]] = ()
    warmup: ClassVar[int] = 150
    acceptance: ClassVar[float] = 0.8

    @abstractmethod
    def function(self) -> Callable[..., None]: ...

    def arguments(self) -> Values:
        """Return the keyword arguments of the function that belong to the prior."""
        return self.hyperparameters | {"columns": self.columns}

    @abstractmethod
    def start(self, rough: RoughEstimate) -> dict[str, Start]:
        """Return an initial value for each hyperparameter that may be learned."""

    def displays(self, names: Sequence[str]) -> dict[str, HyperparameterDisplay]:
        """Say how to show vectors and unusual priors. `names` are the names of the columns."""
        return {}

    def scale(self, values: Values, sigma: Numeric) -> Numeric:
        """Return the common scale of the shrunk coefficients."""
        return values.get(self.scale_site, 1.0) * (sigma if self.in_sigmas else 1.0)

    def penalty(self, scale: Numeric, sigma: Numeric) -> Penalty:
        """Return the penalty on coefficients whose priors have these scales."""
        raise NotImplementedError

    def non_negative(self, penalty: Penalty, positive: Array) -> Penalty:
        """Return the penalty that also keeps the `positive` coefficients at or above zero."""
        raise NotImplementedError

    def with_penalty(self, penalty: Penalty, sigma: float) -> Self:
        """Return this prior with its common scale fixed so that it implies this penalty."""
        raise NotImplementedError

    def widened(self, draws: Values, factor: float) -> Array | None:
        """Get importance weights that multiply the common scale by `factor`, or None to refit."""
        return None
