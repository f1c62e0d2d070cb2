"""A remedy is a value: some changes to the formula, the model or the arguments of a fit.

Its wording in Python, its flags on the command line and the refit all come from that value.
"""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._data.formula import editing
from .._data.tables.column_types import floats
from .._data.tables.frames import as_frame, as_table
from .._util.audience import flag
from .._util.errors import InputError
from .call import Call


class Change(ABC):
    @property
    @abstractmethod
    def clause(self) -> str:
        """What to do, in the imperative and without a capital or a full stop."""

    @property
    def flags(self) -> Mapping[str, Any] | None:
        """The command's options with their new values, or None if no option makes this change."""
        return {}

    @abstractmethod
    def applied(self, call: Call) -> Call: ...


@dataclass(frozen=True)
class Terms(Change):
    """Terms, offsets or random effects for the formula, which read these `columns`."""

    new: tuple[str, ...]
    old: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()

    @property
    def clause(self) -> str:
        if not self.old:
            return f"add {' + '.join(self.new)} to the formula"
        return f"write {' + '.join(self.new)} in the formula, in place of {' + '.join(self.old)}"

    def applied(self, call: Call) -> Call:
        return call.with_columns(self.columns).with_terms(self.old, self.new)


@dataclass(frozen=True)
class Response(Change):
    """Another left side for the formula."""

    expression: str

    @property
    def clause(self) -> str:
        return f"fit {self.expression} as the response"

    def applied(self, call: Call) -> Call:
        call = call.with_formula()
        return replace(call, formula=editing.with_response(str(call.formula), self.expression))


@dataclass(frozen=True)
class _Keyword(Change):
    name: str
    value: Any

    @property
    def clause(self) -> str:
        return f"leave out {self.name}" if self.value is None else f"use {self.name}={self.value!r}"

    @property
    def flags(self) -> Mapping[str, Any]:
        return {self.name: self.value}


class Option(_Keyword):
    """A keyword of the model. One that is left out is learned."""

    @property
    def clause(self) -> str:
        return f"{super().clause} to learn it" if self.value is None else super().clause

    def applied(self, call: Call) -> Call:
        return replace(call, model=call.model._with(**{self.name: self.value}))


class Argument(_Keyword):
    """A keyword of `fit`."""

    def applied(self, call: Call) -> Call:
        return replace(call, arguments={**call.arguments, self.name: self.value})


@dataclass(frozen=True)
class Errors(Change):
    """Another `noise` for the model, and the command's `options` that describe it."""

    noise: Any
    options: Mapping[str, Any]

    @property
    def clause(self) -> str:
        return f"use noise={self.noise!r}"

    @property
    def flags(self) -> Mapping[str, Any]:
        return self.options

    def applied(self, call: Call) -> Call:
        call = replace(call, model=call.model._with(noise=self.noise))
        return call.with_columns(call.model._times) if call.model._times else call


@dataclass(frozen=True)
class SplitOption(Option):
    """A keyword of the model that the command gives as several `options`."""

    options: Mapping[str, Any]

    @property
    def flags(self) -> Mapping[str, Any]:
        return self.options


@dataclass(frozen=True)
class OtherPrior(Change):
    """The model of this name in the catalogue, with the options that it shares with the old one."""

    name: str
    title: str
    old_title: str
    dropped: tuple[str, ...]

    @property
    def clause(self) -> str:
        return f"use {self.title} in place of {self.old_title}"

    @property
    def flags(self) -> Mapping[str, Any]:
        return {"model": self.name} | dict.fromkeys(self.dropped)

    def applied(self, call: Call) -> Call:
        return replace(call, model=call.model._as(self.name))


@dataclass(frozen=True)
class Censoring(Change):
    """Codes that make a limit of one `value` of the response's column, on one `side`."""

    column: str
    value: float
    side: int

    @property
    def clause(self) -> str:
        return f"give censored= a column that is {self.side} in those rows, and 0 in the others"

    @property
    def flags(self) -> None:
        return None

    def applied(self, call: Call) -> Call:
        if call.y is None or isinstance(call.y, str):
            column = as_table(call.table).read((self.column,), slice(None))
        else:
            column = as_frame(call.y)
        y = floats(column.iloc[:, 0])
        # The value has been through the response's transform and back, which rounds it.
        nearest = y[np.nanargmin(np.abs(y - self.value))]
        return Argument("censored", self.side * (y == nearest)).applied(call)


@dataclass(frozen=True)
class NewColumn(Change):
    """A column that is computed from the table. Its `meaning` completes "a column that …"."""

    name: str
    meaning: str
    compute: Callable[[pd.DataFrame], Any]
    columns: tuple[str, ...] = ()

    @property
    def clause(self) -> str:
        return f"give the table a column {self.name!r} that {self.meaning}"

    @property
    def flags(self) -> None:
        return None

    def applied(self, call: Call) -> Call:
        call = call.with_columns(self.columns)
        return call.with_values({self.name: self.compute(as_frame(call.table))})


@dataclass(frozen=True)
class Recorded(Change):
    """The words of a remedy in a saved fit, which has no table to apply it to."""

    words: str

    @property
    def clause(self) -> str:
        return self.words

    def applied(self, call: Call) -> Call:
        raise InputError("A saved remedy cannot be applied.")


class Remedy(NamedTuple):
    """Some changes that are made together.

    Attributes:
        changes: The changes, in the order in which they are made.
        prose: What they do, in words that follow "We" in a paper's methods.
        note: Sentences to follow the instruction, such as a condition or an alternative.
    """

    changes: tuple[Change, ...]
    prose: str
    note: str = ""

    @property
    def words(self) -> str:
        """What to do in Python, as one clause."""
        return ", and ".join(change.clause for change in self.changes)

    @property
    def instruction(self) -> str:
        """What to do, as a sentence. A user of the command is told the flags too."""
        text = ", and ".join(change.clause + _hint(change.flags) for change in self.changes)
        return f"{text[0].upper()}{text[1:]}."

    @property
    def flags(self) -> dict[str, Any] | None:
        """The command's options with their new values, or None if they cannot make every change."""
        parts = [part for change in self.changes if (part := change.flags) is not None]
        whole = len(parts) == len(self.changes)
        return {name: value for part in parts for name, value in part.items()} if whole else None

    def applied(self, call: Call) -> Call:
        for change in self.changes:
            call = change.applied(call)
        return call.settled()


def row_numbers(call: Call) -> NewColumn:
    return NewColumn(call.unused_name("row"), "numbers the rows", _positions)


def _positions(table: pd.DataFrame) -> Any:
    return np.arange(1, len(table) + 1)


def _hint(flags: Mapping[str, Any] | None) -> str:
    words = []
    for name, value in (flags or {}).items():
        if value:
            values = [] if value is True else value if isinstance(value, tuple) else [value]
            words += [f"--{name.replace('_', '-')}", *map(str, values)]
    return flag(shlex.join(words)) if words else ""
