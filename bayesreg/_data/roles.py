"""The part that each column of a table plays in a model."""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple

from .._util.errors import listed, warn
from .encoding.assembly import Term
from .encoding.encoding import term_inputs
from .encoding.factor import Factor
from .encoding.grouping import GroupTerm
from .formula import functions
from .formula.parser import Event, NoiseTerms, named_columns, parse_formula, parse_noise_terms
from .tables.frames import Table


class Roles(NamedTuple):
    response: Factor | None  # None if y was passed as a vector
    terms: list[Term] | None  # None means every free column, untransformed
    intercept: bool
    offsets: tuple[Factor, ...]
    noise: list[Term]
    groups: list[GroupTerm]
    free: tuple[str, ...]
    inputs: tuple[str, ...]  # all the columns that are read
    times: tuple[str, ...]  # those that give a row's time and its series
    event: Event | None
    written: frozenset[str]  # the columns that are named, and not only taken in by a dot

    @property
    def needed(self) -> tuple[str, ...]:
        """The columns that are never imputed."""
        response = tuple(filter(None, [self.response, self.event and self.event.status]))
        return (
            term_inputs([self.offsets, response, *(group.by for group in self.groups)]) + self.times
        )


def roles_of(
    table: Table,
    formula: str | None,
    y: Any,
    named: dict[str, str],
    noise: NoiseTerms,
    times: tuple[str, ...],
    has_hurdle: bool = False,
) -> Roles:
    # As in R, a formula's dot takes in the column of an offset.
    taken = [column for name, column in named.items() if name != "offset" or formula is None]
    free = without(table.variables, [*taken, *times])
    if formula is None:
        response = Factor(y) if isinstance(y, str) else None
        terms, intercept, offsets, groups = None, True, tuple[Factor, ...](), list[GroupTerm]()
        event = None
    else:
        response, terms, intercept, offsets, groups, event = parse_formula(
            formula, free, table.names
        )
    of_response = response.inputs if response else ()
    of_status = event.status.inputs if event else ()
    free = without(free, of_response + of_status)
    functions.check_width(len(free if terms is None else terms))
    of_noise = parse_noise_terms(noise, free, table.names, has_hurdle)
    grouped = [term for group in groups for term in (group.by, *group.slopes)]
    read = extended(
        free if terms is None else term_inputs(terms), term_inputs([offsets, *of_noise, *grouped])
    )
    if response and set(of_response) <= set(read):
        warn(
            f"The predictors use {listed(of_response)}, from which the response {response.name} is "
            "computed, so the model cannot predict new responses. Remove those terms, unless that "
            "is intended."
        )
    inputs = extended(read, [*of_response, *of_status, *times])
    written = frozenset(named_columns(formula, noise, table.names))
    return Roles(
        response, terms, intercept, offsets, of_noise, groups, free, inputs, times, event, written
    )


def without(names: Iterable[str], unwanted: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(itertools.filterfalse(set(unwanted).__contains__, names))


def extended(names: tuple[str, ...], more: Iterable[str]) -> tuple[str, ...]:
    return names + tuple(name for name in dict.fromkeys(more) if name not in names)
