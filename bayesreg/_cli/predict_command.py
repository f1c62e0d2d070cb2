"""The command `bayesreg predict`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import pyarrow as pa

from .. import load
from .._data.schema import Schema
from .._data.tables.column_types import from_text, kind
from .._data.tables.frames import check_columns
from .._data.x_sigma import entry_by_entry, sds_among
from .._util.atomic import replacing
from .._util.errors import InputError
from .._util.progress import Progress
from . import files
from .echo import echoed
from .files.cells import Reading
from .files.source import Chunk, Source, joined
from .named_files import check_outputs, source_of
from .roles import in_arithmetic, row_columns, row_keywords


def predict(arguments: Namespace) -> None:
    """Write the input's cells and the predictions, in the input's separator and decimal mark."""
    check_outputs([arguments.fit, arguments.file], [arguments.output])
    posterior = load(arguments.fit)
    schema = posterior._fit.problem.schema.for_groups(arguments.group_effects)
    wanted = {*schema.inputs, *schema.noise.inputs, *row_columns(arguments).values()}
    wanted.update(
        filter(None, schema.row_arguments.values()),
        schema.x_sigma_columns.values(),
        schema.timeline.inputs if schema.timeline else (),
    )
    source = source_of(arguments, lambda names: wanted)
    options: dict[str, Any] = {
        name: getattr(arguments, name)
        for name in ("missing", "new_levels", "scale", "group_effects")
    }
    on_screen = arguments.output is None and sys.stdout.isatty()  # a bar would cut into the rows
    with _output(arguments.output) as out, Progress("Reading", 0, not on_screen and "auto") as bar:
        chunks = files.read(source, bar)
        if schema.timeline or schema.dates:  # Rows depend on each other's order, or spelling.
            chunks = iter([joined(list(chunks))])
        for number, chunk in enumerate(chunks):
            if number == 0:
                names, sep = files.spelled_as_wanted(source, chunk), files.output_separator(source)
                reading, keywords = _plan(schema, source, arguments, chunk.renamed(names))
            frame = reading.frame(chunk.renamed(names))
            result = posterior.predict(frame, arguments.prob, **options, **keywords)
            cells = echoed(chunk)
            if len(result.index.names) > len(frame.index.names):  # A line is one level of a row.
                result = result.reset_index(-1)
                cells = cells.loc[cells.index.repeat(len(schema.levels))]
                cells, result = (part.reset_index(drop=True) for part in (cells, result))
            while result.columns.isin(names).any():
                result = result.add_prefix("predicted_")
            table = pd.concat([cells, result], axis=1)
            table.to_csv(
                out,
                sep=sep,
                decimal=source.decimal or ".",
                index=False,
                header=number == 0,
                lineterminator="\n",
            )


@contextmanager
def _output(path: Path | None) -> Iterator[TextIO]:
    if path:
        with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as out:
            yield out
    else:
        if hasattr(sys.stdout, "reconfigure"):  # this is data, so the locale has no say
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        yield sys.stdout


def _plan(
    schema: Schema, source: Source, arguments: Namespace, first: Chunk
) -> tuple[Reading, dict[str, Any]]:
    """Return how to read the file, and the keywords that name its columns."""
    names, keywords = first.names, row_keywords(arguments)
    trained = {keyword: name for keyword, name in schema.row_arguments.items() if name in names}
    noise = {"row_sigma", "weights", "trials"}
    for keyword in noise if noise.isdisjoint(keywords) else ():
        if column := trained.get(keyword):
            keywords[keyword] = column
    if "x_sigma" not in keywords and (sds := sds_among(schema, names)):
        keywords["x_sigma"] = sds
    if "offset" in schema.row_arguments and "offset" not in keywords:
        if not (column := trained.get("offset")):
            raise InputError(
                f"The fit has an offset, so {source.path} needs one too. Name its column with "
                "--offset; it may hold zeros."
            )
        keywords["offset"] = column
    needed = [*schema.inputs, *(c for c in entry_by_entry(keywords).values() if isinstance(c, str))]
    if set(schema.noise.inputs) <= set(names):
        needed += schema.noise.inputs
    needed += [name for name in schema.timeline.inputs if name in names] if schema.timeline else []
    if not (schema.named or set(schema.inputs) <= set(names)):  # Match columns by position.
        needed = [name for name in names if name not in first.row_labels]
    check_columns(needed, names)
    levels = {
        name: factor.parts[:-1] if factor.marks_missing(-1) else factor.parts
        for factor in schema.factors
        if factor.categorical
        for name in factor.label_inputs
    }
    words = [name for name, parts in levels.items() if _are_words(parts)]
    columns = list(dict.fromkeys(needed))
    numbers = [name for name in in_arithmetic(schema.factors) if name in columns]
    missing = "impute" if schema.imputes and arguments.missing == "raise" else arguments.missing
    time = schema.timeline.time if schema.timeline else None
    reading = Reading(
        source, columns, missing, schema.label_columns, words, numbers, levels, time=time
    )
    reading.check_units(first)
    return reading, keywords


def _are_words(levels: tuple[str, ...]) -> bool:
    """Return whether a column with these levels was text, although some may look like numbers."""
    return kind(pd.Series(from_text(pa.array(levels, pa.string())))) == "label"
