"""Serialised distributions: the call that builds one, as text to read and as JSON to save."""

import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints, transforms

from .correlations import Correlations
from .hyperparameters import HalfStudentT, Improper
from .level_differences import LevelDifferences
from .support import Bounded

_BUILT = dist.Distribution | transforms.Transform
_DOMAINS = ("positive", "nonnegative", "unit_interval", "real")
_PACKAGE_PRIORS = {
    "half-t": HalfStudentT,
    "improper": Improper,
    "correlations": Correlations,
    "bounded": Bounded,
    "level differences": LevelDifferences,
}


def arguments_of(thing: Any) -> Iterator[tuple[str, Any]]:
    stored = {"base_distribution": "base_dist"}
    for name in inspect.signature(type(thing).__init__).parameters:
        value = getattr(thing, stored.get(name, name), None)
        if name != "validate_args" and value is not None and value is not constraints.real:
            yield name, value


def _domain(constraint: Any) -> str | None:
    constraint = getattr(constraint, "base_constraint", constraint)
    return next((name for name in _DOMAINS if getattr(constraints, name) is constraint), None)


def describe(thing: Any, digits: int | None = 4) -> str:
    """Write a distribution as the call that builds it. With `digits=None` the text is exact."""
    if isinstance(thing, HalfStudentT):
        scale = describe(np.max(thing.scale), digits)
        return (
            f"HalfCauchy(scale={scale})" if thing.df == 1 else f"HalfStudentT(df=3, scale={scale})"
        )
    if isinstance(thing, Bounded):
        return describe(thing.prior, digits)
    if isinstance(thing, Improper):
        return "1/σ (Jeffreys)" if thing.power else "flat"
    if isinstance(thing, list | tuple) and thing:
        return f"[{', '.join(describe(part, digits) for part in thing)}]"
    if isinstance(thing, _BUILT):
        parts = (
            f"{name}={describe(value, digits)}"
            for name, value in arguments_of(thing)
            if name != "domain" or not digits
        )
        return f"{type(thing).__name__}({', '.join(parts)})"
    if isinstance(thing, constraints.Constraint) and _domain(thing):
        return f"constraints.{_domain(thing)}"
    if hasattr(thing, "tolist"):
        return describe(thing.tolist(), digits)
    return f"{thing:.{digits}g}" if digits and isinstance(thing, float) else repr(thing)


def recorded(thing: Any) -> Any:
    """Convert to JSON. A distribution from outside NumPyro is recorded only by its description."""
    if isinstance(thing, _BUILT):
        matching = [name for name, kind in _PACKAGE_PRIORS.items() if type(thing) is kind]
        name = matching[0] if matching else type(thing).__name__
        if _class(name) is not type(thing):
            return {"foreign": describe(thing)}
        return {"call": name, "with": {key: recorded(value) for key, value in arguments_of(thing)}}
    if isinstance(thing, constraints.Constraint):
        return {"domain": _domain(thing)} if _domain(thing) else {"foreign": repr(thing)}
    if isinstance(thing, dict):
        return {"pairs": [[recorded(key), recorded(value)] for key, value in thing.items()]}
    if isinstance(thing, list | tuple):
        return [recorded(part) for part in thing]
    if hasattr(thing, "tolist"):
        return {"array": thing.tolist()} if np.ndim(thing) else thing.tolist()
    return thing if isinstance(thing, str | float | int | None) else {"foreign": repr(thing)}


def rebuilt(record: Any) -> Any:
    """Invert `recorded`, or raise a LookupError.

    Only distributions and transforms are ever called.
    """
    match record:
        case {"call": name, "with": arguments} if kind := _class(name):
            return kind(**{key: rebuilt(value) for key, value in arguments.items()})
        case {"domain": name} if name in _DOMAINS:
            return getattr(constraints, name)
        case {"pairs": pairs}:
            return {key: rebuilt(value) for key, value in pairs}
        case {"array": values}:
            return np.array(values, dtype=float)
        case dict():
            raise LookupError(record.get("foreign", record))
        case list():
            # An empty list is the shape of a scalar.
            return [rebuilt(part) for part in record] or ()
    return record


def _class(name: str) -> type | None:
    kind = _PACKAGE_PRIORS.get(name) or getattr(dist, name, None) or getattr(transforms, name, None)
    return kind if isinstance(kind, type) and issubclass(kind, _BUILT) else None
