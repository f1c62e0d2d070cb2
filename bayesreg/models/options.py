"""The base of the immutable option objects: a repr that rebuilds them, and equality by value."""

import dataclasses
import numbers
from collections.abc import Iterable
from typing import Any

from .._core.hyper import describe, is_learned
from .._util.errors import InputError


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Options:
    def __repr__(self) -> str:
        parts = [
            f"{field.name}={describe(value, None) if is_learned(value) else repr(value)}"
            for field in dataclasses.fields(self)
            if (value := getattr(self, field.name)) != field.default
        ]
        return f"{type(self).__name__}({', '.join(parts)})"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and repr(other) == repr(self)

    def __hash__(self) -> int:
        return hash(repr(self))

    def _set(self, name: str, value: Any) -> None:
        """For `__post_init__`, which swaps the caller's mutable values for immutable ones."""
        object.__setattr__(self, name, value)

    @staticmethod
    def _names(option: str, given: Any) -> tuple[str | int, ...]:
        items = (
            list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        )
        if any(isinstance(i, bool) or not isinstance(i, str | numbers.Integral) for i in items):
            raise InputError(f"{option} must list columns by name or position, not {given!r}.")
        return tuple(str(item) if isinstance(item, str) else int(item) for item in items)
