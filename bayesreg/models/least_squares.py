"""Least squares: a flat prior on each coefficient."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpyro import sample

from .._core.columns import Columns, shrinkage_of
from .._core.hyperparameters import FLAT, Start
from .._core.joint import JointModel
from .._core.observation import ObservationModel
from .._core.prior import Prior, RoughEstimate
from .._core.random_effects import NO_RANDOM_EFFECTS, RandomEffects
from .._core.tracing import tracing
from .._engine.mode.penalties.l2 import L2
from .._util.types import Numeric, Values
from ._base import Model
from ._observations.location_scale import NormalErrors
from ._positive import Positive, Truncatable, checked_positive
from ._resolve import Shrinkage, Sizes


def least_squares(
    X: Numeric,
    y: Numeric = None,
    *,
    columns: Columns,
    likelihood: ObservationModel,
    groups: RandomEffects = NO_RANDOM_EFFECTS,
    intercept: bool = True,
    **rows: Numeric,
) -> None:
    """y_i ~ Normal(b + x_i·θ, σ_i²), with p(b, θ) ∝ 1."""
    noise = likelihood.parameters()  # σ is a number, or is drawn from its prior.
    coef = sample("coef", columns.prior(FLAT))
    b = sample("intercept", FLAT) if intercept else 0.0
    mean = b + X @ coef + groups.effects(**rows)  # Random effects, if any, are added.
    likelihood.observe(mean, noise, y, **rows)  # A σ_i for each row weights the rows.


class LeastSquares(Model):
    """Unpenalised regression, with a flat prior on every coefficient.

    The MAP minimises Σ ω_i r_i². Under plain Gaussian noise the credible intervals are the
    classical t intervals.

    Args:
        family: The distribution of y, such as "gaussian", "binomial", "poisson" or a `Hurdle`.
        sigma: The noise sd σ, as a number, a NumPyro distribution, "jeffreys" or "flat". The
            default is Jeffreys' prior for plain Gaussian noise, and otherwise a half-t₃.
        dispersion: The α of a family that has one, such as the negative binomial: a number, or a
            NumPyro distribution. By default √α has an exponential prior with mean 2.
        noise: The distribution of the errors: `NormalNoise`, `StudentNoise` or `AR1Noise`.
        priors: A dict that gives columns or terms their own NumPyro `Normal`, in the data's units.
        positive: The columns or terms whose coefficients cannot be negative, or True for all. The
            MAP is then non-negative least squares.
        treatment: The column under study, with whose effect the report begins.
        group_scale: The sds of the random effects, as a number, a NumPyro distribution, or a dict
            of those by term. By default each has a half-t₃ prior with the scale of y.
        intercept: Whether there is an intercept b, which always has a flat prior.
    """

    positive: Positive = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("positive", checked_positive(self.positive))

    @staticmethod
    def _kind() -> type[Prior]:
        return FlatPrior

    def _shrinkage(self) -> Shrinkage:
        unpenalized = None if _is_flat(least_squares) else ()
        return Shrinkage({}, unpenalized, standardize=False, positive=self.positive)

    def _prior(self, columns: Columns, strengths: Values, sizes: Sizes) -> Prior:
        return FlatPrior({}, columns)


class FlatPrior(Truncatable):
    name = "least-squares"
    regression = "linear"
    in_words = "a flat prior"
    formula = "flat"
    scale_site = ""

    def function(self) -> Callable[..., None]:
        return least_squares

    def start(self, rough: RoughEstimate) -> dict[str, Start]:
        return {}

    def penalty(self, scale: Numeric, sigma: Numeric) -> L2:
        return L2(np.full(np.shape(scale), 1e-30))  # no column is shrunk, unless FLAT is edited


@cache
def _is_flat(function: Callable[..., None]) -> bool:
    """Return whether the function's prior is flat.

    Flat columns are integrated out before it runs.
    """
    none = np.empty(0, dtype=int)
    prior = FlatPrior({}, Columns(np.arange(1), np.ones(1), none, none, none, 1))
    with tracing():
        sites = JointModel(prior, NormalErrors({"sigma": 1.0}), False, function).prior_sites({})
    return isinstance(shrinkage_of(sites["coef"]["fn"]), type(FLAT))
