"""The spike and slab: each term is exactly zero, or has ridge's Gaussian prior."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpyro import deterministic, plate, sample
from numpyro.distributions import Bernoulli, Beta, LogNormal, Normal

from .._core.columns import Columns
from .._core.hyperparameters import FLAT, Start, hyperparameter
from .._core.observation import ObservationModel
from .._core.prior import Prior, RoughEstimate, SelectionPrior
from .._core.problem import Problem
from .._data.design import Design
from .._data.statistics.compressed import Compressed
from .._engine.initialise.hyperpriors import log_scale_prior
from .._util.errors import InputError
from .._util.types import Array, Numeric, Values
from ._options import checked_hyperparameter
from ._resolve import Shrinkage, Sizes
from ._scaled import Sparse

_WIDEST_TERM = 200  # columns


def spike_slab(
    X: Numeric,
    y: Numeric = None,
    *,
    prior_scale: Numeric,
    share: Numeric,
    columns: Columns,
    likelihood: ObservationModel,
    intercept: bool = True,
    **rows: Numeric,
) -> None:
    """y_i ~ Normal(b + x_i·θ, σ_i²), with θ_j ~ Normal(0, s²) or else 0, and p(b) ∝ 1."""
    noise = likelihood.parameters()  # σ is a number, or is drawn from its prior.
    s = hyperparameter("prior_scale", prior_scale)  # So is s.
    pi = hyperparameter("share", share)  # the probability that a term is not zero
    with plate("term", columns.terms):
        included = sample("included", Bernoulli(pi))
    slab = sample("slab", columns.prior(Normal(0.0, s * columns.unit)))
    coef = deterministic("coef", slab * columns.kept(included))
    b = sample("intercept", FLAT) if intercept else 0.0  # The intercept is never penalised.
    likelihood.observe(b + X @ coef, noise, y, **rows)  # A σ_i for each row weights the rows.


class SpikeSlab(Sparse):
    """The spike and slab, in which each term is exactly zero or has Normal(0, s²) coefficients.

    The share of nonzero terms is learned. It has no MAP, and needs plain Gaussian noise.

    Args:
        expected_nonzero: A guess p₀ at how many terms matter. The default is half, up to 10.
        prior_scale: The slab's sd s, as a number or a NumPyro distribution. The default is
            log-normal about sd(y)/√p₀, on standardised columns.
        sigma: The noise sd σ, as a number, a NumPyro distribution, "jeffreys" or "flat". The
            default is a half-t₃ prior with the scale of y.
        unpenalized: The columns or terms that get a flat prior, as the intercept does.
        intercept: Whether there is an intercept b, which always has a flat prior.
        standardize: Whether the prior applies to columns of unit sd. "auto" means yes under the
            default prior, and no when a scale or a penalty is given.
        family, dispersion, noise, priors, treatment, group_scale: Only their defaults are allowed.
    """

    prior_scale: Any = None

    def __post_init__(self) -> None:
        if self.dispersion is not None:
            raise _cannot_take("dispersion, which only some families have")
        super().__post_init__()
        self._set("prior_scale", checked_hyperparameter("prior_scale", self.prior_scale))
        for option, present in [
            (f"family={self.family!r}", self.family != "gaussian"),
            (repr(self.noise), not self.noise._plain),
            ("priors", self.priors),
            ("a treatment", self.treatment is not None),
            ("random effects", self.group_scale is not None),
        ]:
            if present:
                raise _cannot_take(option)

    @staticmethod
    def _kind() -> type[Prior]:
        return SpikeSlabPrior

    def _shrinkage(self) -> Shrinkage:
        scale = {} if self.prior_scale is None else {"prior_scale": self.prior_scale}
        return Shrinkage(scale, self.unpenalized, self.standardize)

    def _resolved(
        self, data: Compressed, rows: Design | None, flat: Array, quiet: bool = False
    ) -> Problem:
        if data._schema.groups:
            raise _cannot_take("random effects")
        if data._schema.features.smooths:
            raise _cannot_take("a smooth")
        for name in rows.columns if rows else ():
            raise _cannot_take(name)
        return super()._resolved(data, rows, flat, quiet)

    def _prior(self, columns: Columns, strengths: Values, sizes: Sizes) -> Prior:
        labels = [sizes.term_of[j] for j in columns.shrunk]
        numbers = {label: k for k, label in enumerate(dict.fromkeys(labels))}
        term = np.array([numbers[label] for label in labels])
        if (widths := np.bincount(term)).max() > _WIDEST_TERM:
            raise InputError(
                f"The term {list(numbers)[widths.argmax()]!r} has {widths.max():,} columns, and "
                f"SpikeSlab's limit is {_WIDEST_TERM}. Leave it unpenalized, or merge levels."
            )
        expected = self._expected(len(numbers), "terms")
        if not strengths:
            # A half-Cauchy would let the slab shrink onto the spike, where any term could be "in".
            median = sizes.positive_spread() / max(expected, 1) ** 0.5
            strengths = {"prior_scale": LogNormal(np.log(median), 0.75, validate_args=False)}
        share = Beta(1.0, len(numbers) / expected - 1, validate_args=False)
        priors = strengths | {"share": share}
        return SpikeSlabPrior(priors, replace(columns, term=term, terms=len(numbers)))


def _cannot_take(option: str) -> InputError:
    return InputError(
        f"SpikeSlab needs plain Gaussian noise and independent priors, so it cannot take {option}. "
        "Fit Horseshoe instead, which also shrinks the terms that do not matter."
    )


class SpikeSlabPrior(Prior, SelectionPrior):
    name, regression = "spike-slab", "spike-and-slab"
    in_words = "a spike-and-slab prior with a Gaussian slab"
    formula = "0, or with the probability share for its whole term, Normal(0, {scale})"
    scale_site, share_site, options = "prior_scale", "share", ("prior_scale",)
    included_site, slab_site = "included", "slab"
    no_mode = "The spike and slab has no MAP: see top_models() for the likeliest sets of terms."

    def function(self) -> Callable[..., None]:
        return spike_slab

    def start(self, rough: RoughEstimate) -> dict[str, Start]:
        return {"prior_scale": Start(rough.scale)}

    def widened(self, draws: Values, factor: float) -> Array | None:
        prior, scale = self.hyperparameters["prior_scale"], draws["prior_scale"]
        if not isinstance(prior, LogNormal):  # Another prior's weights may be unstable.
            return None
        return np.exp(log_scale_prior(prior, scale / factor) - log_scale_prior(prior, scale))
