"""The package's errors and warnings, and the small checks and phrases they share."""

import difflib
import numbers
import os
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any


class InputError(ValueError):
    """The data, an option or a file cannot be used. The message gives the cause and a remedy."""


class NotANumberError(InputError):
    """A column that must hold numbers has some other `value`."""

    def __init__(self, message: str, value: object = None) -> None:
        super().__init__(message)
        self.value = value


class ConvergenceWarning(UserWarning):
    """The draws may not represent the posterior."""


class ModelWarning(UserWarning):
    """The answer is right for the model, but the model may not be the one that was meant."""


class DoubtfulFactorWarning(ModelWarning):
    """A categorical column looks like IDs or dates."""


class NonUniqueModeWarning(ModelWarning):
    """Several coefficient vectors share the mode. The posterior is not affected."""


_held: ContextVar[list[str] | None] = ContextVar("held", default=None)


@contextmanager
def holding_warnings() -> Iterator[list[str]]:
    """Collect this package's warnings from this thread, in place of showing them."""
    token = _held.set(messages := list[str]())
    try:
        yield messages
    finally:
        _held.reset(token)


def warn(message: str, category: type[Warning] = ModelWarning) -> None:
    """Warn at the first line outside this package, however deep the call."""
    if (held := _held.get()) is not None:
        return held.append(message)
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def listed(items: Iterable[object], most: int = 8) -> str:
    """Write a list for a message, such as `'a', 'b', 'c' and 5 more`."""
    items = [str(item) if isinstance(item, str) else item for item in items]
    shown = ", ".join(map(repr, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def unknown_name(what: str, name: object, valid: Iterable[str]) -> InputError:
    """Return the error for a name that is not valid, which suggests the nearest valid one."""
    valid = list(valid)
    folded = {candidate.casefold(): candidate for candidate in valid}
    near = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    hint = f" Did you mean {folded[near[0]]!r}?" if near else ""
    return InputError(f"There is no {what} {name!r}.{hint} The choices are {listed(valid, 20)}.")


def check_count(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def check_choice(name: str, value: Any, *choices: object) -> None:
    if getattr(value, "ndim", 0) or value not in choices:
        raise InputError(f"{name} must be one of {listed(choices)}, not {value!r}.")


def tail_probabilities(prob: Any) -> tuple[float, float]:
    """Return the two quantile levels of an equal-tailed interval."""
    if not isinstance(prob, float | int) or not 0 < prob < 1:
        raise InputError(f"prob must lie between 0 and 1, such as 0.95, not {prob!r}.")
    return (1 - prob) / 2, (1 + prob) / 2
