"""What the shrinking models share: their options, and priors that have one scale s."""

import numbers
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from .._core.columns import Columns
from .._core.hyperparameters import Start
from .._core.penalty import Penalty
from .._core.prior import Prior, RoughEstimate
from .._core.tracing import Switch
from .._util.errors import InputError, check_choice
from .._util.types import Numeric, Values
from ._base import Model
from ._options import names, per_feature
from ._positive import Positive, Truncatable, checked_positive
from ._resolve import Shrinkage, Sizes


class ScaleFamily(Truncatable):
    """A prior with θ_j = s · unit_j · t_j, for a standard distribution of t."""

    scale_site, options = "prior_scale", ("prior_scale",)
    penalty_kind: ClassVar[type[Penalty]]

    @abstractmethod
    def matching(self, sigma: float, *weights: Numeric) -> Values:
        """Return the hyperparameters under which the penalty has these weights."""

    def arguments(self) -> Values:
        return super().arguments() | {"scale_by_sigma": Switch(self.in_sigmas)}

    def start(self, rough: RoughEstimate) -> dict[str, Start]:
        scale = rough.scale / rough.sigma if self.in_sigmas else rough.scale
        return {"prior_scale": Start(scale, max(rough.used, 1) ** -0.5)}

    def with_penalty(self, penalty: Penalty, sigma: float) -> Self:
        return self.condition(self.matching(sigma, *penalty.weights))

    def condition(self, values: Values) -> Self:
        """Fix these hyperparameters.

        A scale for each column goes into its unit, so s stays one number.
        """
        if not np.ndim(scale := values["prior_scale"]):
            return replace(self, hyperparameters=self.hyperparameters | values)
        columns = replace(self.columns, unit=self.columns.unit * scale)
        updated = self.hyperparameters | values | {"prior_scale": 1.0}
        return replace(self, hyperparameters=updated, columns=columns)


class Shrinking(Model):
    unpenalized: Sequence[str | int] = ()
    standardize: bool | str = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("unpenalized", names("unpenalized", self.unpenalized))
        check_choice("standardize", self.standardize, "auto", True, False)
        if self.standardize != "auto":
            self._set("standardize", bool(self.standardize))

    def _shrinkage(self) -> Shrinkage:
        return Shrinkage({}, self.unpenalized, self.standardize)


class Sparse(Shrinking):
    """A model that starts from a guess at how many coefficients matter."""

    expected_nonzero: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        expected = self.expected_nonzero
        if expected is not None:
            if not (isinstance(expected, numbers.Real) and 0 < expected < np.inf):
                raise InputError(f"expected_nonzero must be a positive number, not {expected!r}.")
            self._set("expected_nonzero", np.asarray(expected).item())

    def _expected(self, count: int, what: str) -> float:
        expected = self.expected_nonzero or min(count / 2, 10)
        if expected >= count:
            raise InputError(
                f"expected_nonzero is {expected:g}, but must be below the number of penalised "
                f"{what}, {count}. If all of them matter, use Ridge."
            )
        return expected


class Scaled(Shrinking):
    """A model whose strength is `prior_scale`, or else the penalties that a subclass adds."""

    prior_scale: Any = None
    scale_by_sigma: bool = False
    positive: Positive = False

    @staticmethod
    @abstractmethod
    def _kind() -> type[ScaleFamily]: ...

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("scale_by_sigma", self.scale_by_sigma, True, False)
        self._set("scale_by_sigma", bool(self.scale_by_sigma))
        self._set("positive", checked_positive(self.positive))
        self._set("prior_scale", per_feature("prior_scale", self.prior_scale, flat=np.inf))
        for name in self._kind().penalty_kind.names:
            self._set(name, per_feature(name, getattr(self, name), flat=0.0))
        for clash, reason in [
            (self.prior_scale is not None, "prior_scale, which says the same in other units"),
            (self.scale_by_sigma, "scale_by_sigma"),
            (not isinstance(self.sigma, float | None), "a learned sigma"),
            (not self.noise._plain, repr(self.noise)),
        ]:
            if clash and self._penalties():
                raise InputError(
                    f"{next(iter(self._penalties()))} is the textbook model, with plain Gaussian "
                    f"noise and both σ and s fixed. It cannot be combined with {reason}. Use "
                    "prior_scale alone instead."
                )

    def _penalties(self) -> Values:
        penalties = {name: getattr(self, name) for name in self._kind().penalty_kind.names}
        return {name: value for name, value in penalties.items() if value is not None}

    def _constants(self) -> Values:
        """Return the function's other fixed arguments, besides s."""
        return {}

    def _shrinkage(self) -> Shrinkage:
        penalties = self._penalties()
        scale = {} if self.prior_scale is None else {"prior_scale": self.prior_scale}
        return Shrinkage(
            penalties or scale, self.unpenalized, self.standardize, bool(penalties), self.positive
        )

    def _prior(self, columns: Columns, strengths: Values, sizes: Sizes) -> Prior:
        prior = self._kind()({"prior_scale": 1.0} | self._constants(), columns, self.scale_by_sigma)
        if self._penalties():
            return prior.with_penalty(prior.penalty_kind(*strengths.values()), sizes.sigma)
        # By default, about the scale at which the terms together could explain all of y.
        scale = sizes.y_spread / np.sqrt(max(sizes.terms, 1))
        scale = float(scale / sizes.sigma if self.scale_by_sigma and scale else scale)
        return prior.condition(strengths or {"prior_scale": sizes.vague(1, scale)})

    def _at_unit_penalty(self, default_grid: bool) -> Self:
        if not self.noise._plain or isinstance(self.prior_scale, tuple | dict):
            raise InputError(
                "A path needs plain Gaussian noise. Give any per-feature values as penalty."
            )
        default = default_grid and self.standardize == "auto" and not self._shrinkage().strengths
        return replace(
            self,
            prior_scale=None,
            scale_by_sigma=False,
            sigma=self.sigma if isinstance(self.sigma, float) and self.priors else None,
            standardize=True if default else self.standardize,
            **self._unit_penalty(),
        )

    @abstractmethod
    def _unit_penalty(self) -> Values:
        """Return the options that give the penalty whose multiples make a path."""


class Penalized(Scaled):
    penalty: Any = None

    def _unit_penalty(self) -> Values:
        return {"penalty": self.penalty if isinstance(self.penalty, tuple | dict) else 1.0}
