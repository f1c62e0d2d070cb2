"""The base of the immutable option objects, and the checks that their options share."""

import dataclasses
import numbers
from collections.abc import Iterable, Mapping
from typing import Any, dataclass_transform

import numpy as np
import numpyro.distributions as dist

from .._core.hyperparameters import bounds, is_learned
from .._core.serialisation import describe
from .._core.support import with_true_support
from .._data.tables.row_values import LARGEST
from .._util.errors import InputError


@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False)
class Options:
    """Subclasses are frozen dataclasses, with a repr that rebuilds them and equality by value."""

    def __init_subclass__(cls, kw_only: bool = True) -> None:
        dataclasses.dataclass(frozen=True, kw_only=kw_only, eq=False, repr=False)(cls)

    def _chosen(self) -> dict[str, Any]:
        """Return the options that are not at their defaults."""
        values = ((field, getattr(self, field.name)) for field in dataclasses.fields(self))  # type: ignore[arg-type]
        return {field.name: value for field, value in values if value != field.default}

    def __repr__(self) -> str:
        parts = (f"{name}={_text(value)}" for name, value in self._chosen().items())
        return f"{type(self).__name__}({', '.join(parts)})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(repr(self))

    def _set(self, name: str, value: Any) -> None:
        """Set a field from `__post_init__`, which copies the caller's mutable values."""
        object.__setattr__(self, name, value)


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_text(part)}" for key, part in value.items()) + "}"
    return describe(value, None) if is_learned(value) else repr(value)


def names(option: str, argument: Any) -> tuple[str | int, ...]:
    items = (
        list(argument)
        if isinstance(argument, Iterable) and not isinstance(argument, str)
        else [argument]
    )
    if any(isinstance(i, bool) or not isinstance(i, str | numbers.Integral) for i in items):
        raise InputError(f"{option} must list columns by name or position, not {argument!r}.")
    return tuple(str(item) if isinstance(item, str) else int(item) for item in items)


def one_name(option: str, argument: Any) -> str | int | None:
    if argument is None:
        return None
    if isinstance(argument, bool) or not isinstance(argument, str | numbers.Integral):
        raise InputError(
            f"{option} must be one column's name or position, not {argument!r}. Its values belong "
            "in the data, beside the other columns."
        )
    return names(option, argument)[0]


def checked_hyperparameter(name: str, value: Any, *words: str) -> Any:
    """Accept None, one of `words`, a positive number or a distribution on positive numbers."""
    if value is None or (isinstance(value, str) and value in words):
        return value
    if is_learned(value):
        is_scalar = value.shape() == () and not value.is_discrete
        if is_scalar and bounds(prior := with_true_support(value))[0] >= 0:
            return prior
        raise InputError(
            f"The prior for {name} must be one continuous distribution on positive numbers, "
            f"such as HalfNormal(1.0), not {describe(value)}."
        )
    number = value.item() if getattr(value, "shape", None) == () else value
    if is_number(number) and 1 / LARGEST <= float(number) <= LARGEST:
        return float(number)
    choices = ", ".join(["a positive number", "a NumPyro distribution", *map(repr, words)])
    raise InputError(f"{name} must be {choices} or None, not {value!r}.")


def is_number(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def per_feature(name: str, argument: Any, flat: float) -> Any:
    """Accept one hyperparameter, or numbers by position or name. `flat` means unpenalised."""

    def number(value: Any) -> float:
        if is_number(value) and (value == flat or 1e-150 <= float(value) <= 1e150):
            return float(value)
        raise InputError(
            f"{name} must be positive numbers ({flat:g} for unpenalised), not {value!r}."
        )

    labelled = hasattr(argument, "iloc") and argument.index.inferred_type == "string"
    if labelled or isinstance(argument, Mapping):
        return dict(
            zip(names(name, argument.keys()), map(number, dict(argument).values()), strict=True)
        )
    argument = argument.tolist() if hasattr(argument, "tolist") else argument
    if isinstance(argument, list | tuple):
        return tuple(number(value) for value in argument)
    return checked_hyperparameter(name, argument) if flat or argument is None else number(argument)


def custom_priors(argument: Any) -> dict[str, dist.Normal] | None:
    example = "such as {'x': dist.Normal(2, 0.1)}"
    by_name = isinstance(argument, Mapping) and all(isinstance(name, str) for name in argument)
    if argument is not None and not by_name:
        raise InputError(
            f"priors must be a dict by a column's or term's name, {example}, not {argument!r}."
        )
    for name, prior in (argument or {}).items():
        if type(prior) is not dist.Normal or len(prior.batch_shape) > 1:
            raise InputError(
                f"The prior for {name!r} must be a NumPyro Normal, {example}, not "
                f"{describe(prior)}. For any other, extend the function from numpyro_model()."
            )
        mean, sd = np.asarray(prior.loc, float), np.asarray(prior.scale, float)
        if not np.all((np.abs(mean) <= LARGEST) & (sd >= 1 / LARGEST) & (sd <= LARGEST)):
            raise InputError(
                f"The prior for {name!r} needs a finite mean and a positive sd, not "
                f"{describe(prior)}. To fix a coefficient, put its column into offset()."
            )
    return {str(name): prior for name, prior in argument.items()} if argument else None
