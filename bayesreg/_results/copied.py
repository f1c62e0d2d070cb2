"""Fields of a result that hand out copies, so that editing one cannot change the result."""

from collections.abc import Callable
from typing import TypeVar

Kind = TypeVar("Kind", bound=type)


def copied(*names: str) -> Callable[[Kind], Kind]:
    def field(name: str) -> property:
        return property(
            lambda self: vars(self)[name].copy(),
            lambda self, value: vars(self).update({name: value}),
            doc=f"A copy of `{name}`, which the class's docstring describes.",
        )

    def decorate(kind: Kind) -> Kind:
        for name in names:
            setattr(kind, name, field(name))
        return kind

    return decorate
