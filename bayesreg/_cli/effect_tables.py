"""The tables that `--effect` and `--by` ask for."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from .._analysis.effects.subgroups import MOST_SUBGROUPS
from .._data.tables.dates import written
from .._data.tables.frames import check_columns
from .._display.display import Display
from .._results.posterior import Posterior
from .._util.errors import InputError, unknown_name, warn
from .as_json import by_row

Tables = dict[str, pd.DataFrame]


def check_names(arguments: Namespace, columns: Sequence[str], predictors: Sequence[str]) -> None:
    """Refuse a name that the file lacks, and spell the others as its columns are spelled."""

    def spelled(name: str) -> str:
        alike = [column for column in columns if column.casefold() == name.casefold()]
        return alike[0] if len(alike) == 1 else name

    if arguments.effect:
        arguments.effect, arguments.by = spelled(arguments.effect), list(map(spelled, arguments.by))
        check_columns(arguments.by, columns)
        if arguments.effect not in predictors:
            raise unknown_name("predictor", arguments.effect, predictors)
    if arguments.by and arguments.effect in (None, *arguments.by):
        raise InputError("--by needs --effect, with another column.")


def check_subgroups(arguments: Namespace, table: pd.DataFrame) -> None:
    """Refuse too many subgroups before the fit, and not after it."""
    if arguments.by and (count := len(table[arguments.by].drop_duplicates())) > MOST_SUBGROUPS:
        raise InputError(
            f"--by has {count:,} different values, and the limit is {MOST_SUBGROUPS}. Add a column "
            "to the file that cuts them into a few bands."
        )


def computed(posterior: Posterior, arguments: Namespace, table: pd.DataFrame) -> Tables:
    """Return the tables that the model can give. The fit is worth showing without the others."""
    if not arguments.effect:
        return {}
    predictors, tables, refusals = posterior._fit.problem.schema.inputs, {}, []
    by = [name if name in predictors else {name: table[name].array} for name in arguments.by]
    for name, method in (
        ("means", posterior.marginal_means),
        ("effects", posterior.marginal_effects),
    ):
        try:
            tables[name] = method(arguments.effect, by, prob=arguments.prob)
        except InputError as error:
            refusals.append(str(error))
    for refusal in dict.fromkeys(refusals):
        warn(refusal)
    return tables


def displays(tables: Tables, arguments: Namespace, by_level: bool) -> Iterator[Display]:
    lines = ["These are of the probability of a level, which ends each label."] if by_level else []
    within = f", by {' and '.join(arguments.by)}" if arguments.by else ""
    for name, table in tables.items():
        title = f"Marginal {name} of {arguments.effect}{within}"
        baseline = _baseline(tables, arguments.effect) if name == "effects" else []
        yield Display(title, baseline + lines, table, table.attrs["notes"])


def _baseline(tables: Tables, column: str) -> list[str]:
    """Name the level from which a factor's effects are measured."""
    first = {name: table.index.get_level_values(0)[0] for name, table in tables.items()}
    if first["effects"] == column or "means" not in first:
        return []
    return [f"Each is the difference from {column} = {written(first['means'])}."]


def as_json(tables: Tables, by_level: bool) -> dict[str, Any]:
    result: dict[str, Any] = {
        f"marginal_{name}": _records(table, by_level) for name, table in tables.items()
    }
    notes = [note for table in tables.values() for note in table.attrs["notes"]]
    return result | {"effect_notes": notes} if tables else result


def _records(table: pd.DataFrame, by_level: bool) -> list[dict[str, Any]]:
    """Return a table as a list of rows, with their labels as text."""
    records = []
    for key, row in zip(table.index, by_row(table.reset_index(drop=True)).values(), strict=True):
        value, *by = map(written, key if isinstance(key, tuple) else [key])
        level = {"level": by.pop()} if by_level else {}
        cell = {"by": by if by[1:] else by[0]} if by else {}
        records.append({"value": value} | cell | level | row)
    return records
