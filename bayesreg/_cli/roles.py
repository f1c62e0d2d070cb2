"""Which of a file's columns the arguments of `fit` choose, and for what."""

import itertools
import re
from argparse import Namespace
from collections.abc import Iterable
from typing import Any, NamedTuple

import pandas as pd

from .._data.encoding.encoding import term_inputs
from .._data.encoding.factor import Factor
from .._data.formula.parser import (
    has_dot,
    label_columns,
    named_columns,
    parse_formula,
    parse_noise_terms,
)
from .._data.row_columns import row_arguments
from .._data.tables.frames import check_columns
from .._data.x_sigma import X_SIGMA, entry_by_entry
from .._storage.schemas import check_storable
from .._util.errors import InputError, listed, warn
from ..models import FAMILY_CATALOGUE
from . import effect_tables
from .files.source import Chunk

_COUNTER = re.compile(
    r"(.*[ _.])?(id|index|no\.?|nr\.?|number)|.*(?-i:[a-z]I[dD])"
    r"|row|#|unnamed: 0|__index_level_0__",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_ON_TEXT = re.compile(r"""['"]|[=!]=|\bC\(|(?<!\bnp)\.[A-Za-z]""")


class ColumnRoles(NamedTuple):
    response: str | None  # the one column that the response reads, if its cells may be limits
    used: list[str]
    subtracted: list[str]  # a formula names them, so they must exist, but their cells are not read
    labels: set[str]  # within C()
    bare: set[str]  # terms as they stand, and so factors if they hold text
    numbers: list[str]  # the response, weights and offsets, and those in arithmetic
    unnamed: list[str]  # used, though no argument names them


def row_keywords(arguments: Namespace) -> dict[str, Any]:
    """Return the keywords that give each row a value."""
    x_sigma: dict[str, float | str] = {}
    for predictor, _, sd in (text.rpartition("=") for text in arguments.x_sigma or ()):
        if predictor in x_sigma:
            raise InputError(f"--x-sigma names {predictor!r} twice. Keep one of them.")
        x_sigma[predictor] = float(sd) if _NUMBER.fullmatch(sd) else sd
    return row_arguments(vars(arguments) | {X_SIGMA: x_sigma or None})


def row_columns(arguments: Namespace) -> dict[str, str]:
    """Return the columns that those keywords name, by keyword or by entry of `x_sigma`."""
    entries = entry_by_entry(row_keywords(arguments))
    return {name: value for name, value in entries.items() if isinstance(value, str)}


def time_columns(arguments: Namespace) -> list[str]:
    return list(filter(None, [arguments.time, arguments.series]))


def aside(arguments: Namespace) -> list[str]:
    """Return the columns that name or group the rows. They predict only if the model names them."""
    return list(filter(None, dict.fromkeys([*arguments.row_labels, arguments.cv_groups])))


def wanted_columns(arguments: Namespace, names: list[str]) -> set[str]:
    return {*_named(arguments, names), *arguments.exclude, *aside(arguments), *_singled(arguments)}


def choose_columns(arguments: Namespace, chunk: Chunk) -> ColumnRoles:
    """Assign the columns to their roles, and refuse whatever the header alone shows to be wrong."""
    names, formula = chunk.names, arguments.formula
    named = _named(arguments, names)
    per_row = row_columns(arguments)
    check_columns(
        [*per_row.values(), *time_columns(arguments), *arguments.exclude, *aside(arguments)], names
    )
    index = set(chunk.row_labels).difference(named, _singled(arguments))
    # As in the library, a formula's dot takes in the column of an offset.
    taken = [name for keyword, name in per_row.items() if keyword != "offset" or not formula]
    absent = {*index, *taken, *time_columns(arguments), *set(arguments.exclude).difference(named)}
    absent.update(set(aside(arguments)).difference(named, _singled(arguments)))
    free = [name for name in names if name not in absent]

    if formula:
        response, terms, _, offsets, groups, event = parse_formula(formula, free, names)
    else:
        check_columns([arguments.target], names)
        response, offsets, groups, event = Factor(arguments.target), (), [], None
        terms = [(Factor(name),) for name in free if name != arguments.target]
    of_response = response.inputs + (event.status.inputs if event else ())
    others = [name for name in free if name not in of_response]
    has_hurdle = arguments.hurdle_terms is not None
    terms = [*terms, *parse_noise_terms(_second_terms(arguments), others, names, has_hurdle)]
    terms += [slope for group in groups for slope in group.slopes]
    by = tuple(factor for group in groups for factor in group.by)
    factors = list(itertools.chain(*terms))
    plain = [factor.name for factor in (response, *offsets) if not factor.computed]
    if arguments.save:
        check_storable([*factors, *offsets, *by])
    inputs = {*of_response, *term_inputs([*terms, offsets, by])}
    effect_tables.check_names(arguments, names, term_inputs([*terms, offsets, by]))
    if both := [name for name in arguments.exclude if name in inputs]:
        raise InputError(
            f"--exclude leaves out {listed(both)}, which the model uses. Do not exclude it, or "
            "take it out of the formula (from a dot, by subtracting it)."
        )
    set_aside = arguments.exclude + aside(arguments)
    stored = [name for name in names if name in index and name not in set_aside]
    if stored and (not formula or has_dot(formula)):
        warn(f"{listed(stored)} is the table's index, and is left out. A formula can name it.")
    used, spelled = inputs.union(per_row.values(), time_columns(arguments)), set(named)
    measured = arguments.family not in FAMILY_CATALOGUE and not (response.label_inputs or event)
    return ColumnRoles(
        response=response.inputs[0] if measured and len(response.inputs) == 1 else None,
        used=[name for name in names if name in used],
        subtracted=[name for name in names if name in spelled and name not in used],
        labels=label_columns(formula, _second_terms(arguments), names).union(
            filter(None, [arguments.series])
        ),
        bare={factor.name for factor in factors if not factor.computed},
        numbers=[*plain, *per_row.values(), *in_arithmetic([response, *offsets, *factors])],
        unnamed=[name for name in names if name in inputs and name not in spelled],
    )


def in_arithmetic(factors: Iterable[Factor]) -> list[str]:
    """Return the columns read by expressions that show no sign of working on text."""
    plain = (factor for factor in factors if factor.computed and not _ON_TEXT.search(factor.name))
    return list(term_inputs([tuple(plain)]))


def warn_of_counters(frame: pd.DataFrame, names: Iterable[str]) -> None:
    """Warn of a numeric ID that would be fitted as a measurement without being chosen by name."""
    for name in names:
        column = frame[name]
        suspect = column.dtype.kind in "iuf" and len(column) > 5 and _COUNTER.fullmatch(name)
        if suspect and column.is_unique and not (column.dropna() % 1).any():
            warn(f"Column {name!r} looks like an ID, and is fitted as a number. See --exclude.")


def _second_terms(arguments: Namespace) -> str | None:
    """Return the terms of the noise or of a hurdle. No model has both."""
    return arguments.noise_terms or arguments.hurdle_terms


def _singled(arguments: Namespace) -> list[str]:
    """Return the columns or terms that the model treats differently from the others."""
    return list(
        filter(None, [*arguments.unpenalized, *(arguments.positive or ()), arguments.treatment])
    )


def _named(arguments: Namespace, names: list[str]) -> list[str]:
    target = [] if arguments.formula else [arguments.target]
    in_formulas = named_columns(arguments.formula, _second_terms(arguments), names)
    return [*target, *in_formulas, *row_columns(arguments).values(), *time_columns(arguments)]
