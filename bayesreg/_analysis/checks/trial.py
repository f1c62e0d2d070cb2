"""Trying a remedy before it is offered: the package must accept the call that it leads to."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._core.call import Call
from ..._core.findings import Finding
from ..._core.prior import SelectionPrior
from ..._core.problem import Problem
from ..._core.remedies import Change, Errors, Option, Remedy, Terms
from ..._data.design import Design
from ..._data.encoding.encoding import term_text
from ..._data.rows import sample_positions
from ..._data.tables.column_types import missing_in
from ..._data.tables.frames import as_table
from ..._util.errors import InputError, holding_warnings
from ..._util.types import Array
from ..summaries.signs import MOST_NAMED, names_of

_MOST_TRIED, _SAMPLE = 20_000, 5000  # A table of more rows is first tried on a sample.
_RUN = 50
_FEW_COLUMNS = 20  # A remedy that adds more to a sample may add far more to the whole table.
_LONGEST_FORMULA = 150  # A longer one is not quoted.


class _Reading(NamedTuple):
    """What reading the data of a call led to."""

    warnings: frozenset[str] = frozenset()
    dropped: int = 0
    columns: tuple[str, ...] = ()
    constrained: frozenset[str] = frozenset()  # the terms with a coefficient that is kept positive
    width: int = 0  # the number of columns in the design
    grouped: bool = False


class Trial:
    """It offers only remedies that are accepted alone, and together with those offered before."""

    def __init__(self, call: Call, problem: Problem) -> None:
        self.call, self.problem, self._offered = call, problem, list[Remedy]()

    def offer(self, finding: Finding, remedies: Iterable[Remedy]) -> Finding:
        """Return the finding with the first of these remedies that is accepted, if any is.

        One that would bring a new warning is the last resort.
        """
        chosen = None
        for remedy in self._with_other_priors(self._with_constraints_named(remedies)):
            with suppress(InputError):
                reading = self._read(remedy)
                if not reading.constrained <= _constrained_terms(self.problem):
                    continue  # A remedy must not assume the sign of a term that it adds.
                if self._offered:
                    self._read(*self._offered, remedy)
                if not reading.warnings or reading.warnings <= self._as_it_is.warnings:
                    chosen = remedy
                    break
                chosen = chosen or remedy
        if chosen is None:
            return finding
        self._offered.append(chosen)
        return finding._replace(remedy=self._with_its_formula(chosen))

    def refusal(self, remedy: Remedy) -> str:
        """Return the reason that this remedy is refused, or nothing if it is accepted."""
        try:
            self._read(remedy)
        except InputError as error:
            return str(error)
        return ""

    def noise(self, change: Callable[[Any, Any], Errors]) -> list[Change]:
        """Return a change to the noise, or none if the model's other options rule it out.

        `change` takes the model, and its noise as the remedies so far have left it.
        """
        if (model := self.call.model) is None:
            return []
        earlier = [c for remedy in self._offered for c in remedy.changes if isinstance(c, Errors)]
        with suppress(InputError):
            errors = change(model, earlier[-1].noise if earlier else model.noise)
            general = model._as(model._to_sparse_prior().name) if self._is_limited else model
            general._with(noise=errors.noise)._check_arguments(self.call)
            return [errors]
        return []

    def family(self, name: str) -> list[Change]:
        """Return the change to this family, or none if the model's hurdle rules it out."""
        with suppress(InputError):
            return [self.call.model._with_family(name)] if self.call.model else []
        return []

    @property
    def _is_limited(self) -> bool:
        """Whether the prior takes only plain Gaussian noise, with no other variance to learn."""
        return isinstance(self.problem.prior, SelectionPrior)

    def _with_other_priors(self, remedies: Iterable[Remedy]) -> Iterator[Remedy]:
        for remedy in remedies if self.call.model else ():
            yield remedy
            if self._is_limited:
                other = self.call.model._to_sparse_prior()
                prose = f"{remedy.prose}, under a {other.name} prior"
                yield remedy._replace(changes=(other, *remedy.changes), prose=prose)

    def _with_constraints_named(self, remedies: Iterable[Remedy]) -> Iterator[Remedy]:
        """Follow each change of terms by one that also lists the constraints that remain."""
        problem = self.problem
        for remedy in remedies:
            yield remedy
            changes = [change for change in remedy.changes if isinstance(change, Terms)]
            if changes and len(at := problem.columns.constrained):
                old, columns = {t for c in changes for t in c.old}, problem.schema.features.columns
                kept = names_of(problem, [j for j in at if term_text(columns[j].term) not in old])
                if len(kept) <= MOST_NAMED:
                    named = Option("positive", tuple(kept) or False)
                    yield remedy._replace(changes=(*remedy.changes, named))

    def _with_its_formula(self, remedy: Remedy) -> Remedy:
        """Tell a user who gave X and y the formula that this remedy needs."""
        formula = None if self.call.formula else remedy.applied(self._sample or self.call).formula
        if formula is None or len(formula) > _LONGEST_FORMULA:
            return remedy
        return remedy._replace(note=f"The formula is then {formula!r}. {remedy.note}".strip())

    def _read(self, *remedies: Remedy) -> _Reading:
        """Read the data as the remedies would have it, or raise the package's own refusal."""
        if self._sample:  # A sample may be refused for a level that it lacks, so that is not final.
            with suppress(InputError):
                reading = self._read_on(self._sample, remedies)
                # A sample lacks levels, so it can keep to limits that the whole table breaks.
                may_grow = reading.grouped or reading.width > self._as_it_is.width + _FEW_COLUMNS
                if not may_grow and self._are_complete(reading.columns):
                    return reading
        return self._read_on(self.call, remedies)

    def _read_on(self, call: Call, remedies: Iterable[Remedy]) -> _Reading:
        changed = call
        for remedy in remedies:
            changed = remedy.applied(changed)
        reading = _reading(changed)
        by_choice = changed.arguments.get("missing") != call.arguments.get("missing")
        if reading.dropped and not by_choice:
            before = self._as_it_is.dropped if call is self._sample else self.problem.data._dropped
            if reading.dropped > before:
                raise InputError("That would leave out more rows for missing values.")
        return reading

    @cached_property
    def _as_it_is(self) -> _Reading:
        with suppress(InputError):
            return _reading(self._sample or self.call)
        return _Reading()

    @cached_property
    def _sample(self) -> Call | None:
        rows = self.problem.rows
        if rows is None or self.call.table is None or rows.row_cov:
            return None
        if len(rows.y) <= _MOST_TRIED:
            return None
        with suppress(InputError, IndexError):  # The caller may have edited so large a table.
            return self.call.on_rows(table_positions(rows, runs(len(rows.y), _SAMPLE)))
        return None

    def _are_complete(self, names: Iterable[str]) -> bool:
        """Return whether those of these columns that the fit did not read have every value."""
        schema, call = self.problem.schema, self.call
        tables = [as_table(part) for part in (call.table, call.aside) if part is not None]
        return not any(
            missing_in(table.read((name,), slice(None))[name]).any()
            for name in set(names).difference(schema.inputs)
            for table in tables
            if name in table.names
        )


def _reading(call: Call) -> _Reading:
    if call.table is None:
        call.model._check_arguments(call)
        return _Reading()
    with holding_warnings() as warnings:
        problem = call.model._checked_problem(call)
    return _Reading(
        warnings=frozenset(warnings),
        dropped=problem.data._dropped,
        columns=problem.schema.inputs + call.model._times,
        constrained=_constrained_terms(problem),
        width=problem.columns.count,
        grouped=bool(problem.groups),
    )


def _constrained_terms(problem: Problem) -> frozenset[str]:
    return frozenset(problem.schema.features.term_of[j] for j in problem.columns.constrained)


def runs(count: int, most: int) -> Array:
    """Return at most `most` positions below `count`, in runs of neighbours."""
    starts = _RUN * sample_positions(count // _RUN, most // _RUN)
    return (starts[:, None] + np.arange(_RUN)).ravel()


def table_positions(rows: Design, at: Array) -> Array:
    """Return where these rows of the fit lie in the user's table."""
    return at if rows.kept is None else np.flatnonzero(rows.kept)[at]
