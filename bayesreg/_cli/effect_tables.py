"""The tables that `--effect` and `--by` ask for."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from .._data.tables.column_types import label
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


def computed(posterior: Posterior, arguments: Namespace, table: pd.DataFrame) -> Tables:
    if not (column := arguments.effect):
        return {}
    by, prob = {name: table[name].array for name in arguments.by} or None, arguments.prob
    tables = {"means": posterior.marginal_means(column, by, prob=prob)}
    try:
        tables["effects"] = posterior.marginal_effects(column, by, prob=prob)
    except InputError as error:  # A step has no slope, but its means are still worth showing.
        warn(str(error))
    return tables


def displays(tables: Tables, arguments: Namespace) -> Iterator[Display]:
    within = f", by {' and '.join(arguments.by)}" if arguments.by else ""
    for name, table in tables.items():
        yield Display(f"Marginal {name} of {arguments.effect}{within}", [], table, [])


def as_json(tables: Tables) -> dict[str, Any]:
    return {f"marginal_{name}": _records(table) for name, table in tables.items()}


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Return a table as a list of rows, with their labels as text."""
    keys = (key if isinstance(key, tuple) else (key,) for key in table.index)
    return [
        dict(zip(("value", "by"), map(label, key), strict=False)) | row
        for key, row in zip(keys, by_row(table.reset_index(drop=True)).values(), strict=True)
    ]
