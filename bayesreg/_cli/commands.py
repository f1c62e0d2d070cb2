"""What the `bayesreg` command does."""

import itertools
import json
import shlex
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
from tqdm import tqdm

from .._data.stream import Partial, compress_chunk
from .._data.tables import check_columns
from .._data.terms.formula import named_columns, parse_formula, parse_noise_terms
from .._report.display import spreadsheet_text
from .._results.posterior import Posterior, load
from .._storage.schemas import check_storable
from .._util.atomic import check_writable, replacing
from .._util.errors import InputError, listed, tail_probabilities
from .arguments import parse
from .cells import TotalsWatch, respelled, warn_of_counters
from .files import Source
from .model import chosen_model, needs_rows
from .numbers import as_json


def demo(arguments: Namespace) -> None:
    from sklearn.datasets import load_diabetes

    from .._report.page import GENERATOR

    data = load_diabetes(as_frame=True, scaled=False).frame
    names = {"s1": "tc", "s2": "ldl", "s3": "hdl", "s4": "tch", "s5": "ltg", "s6": "glu"}
    table = data.rename(columns=names | {"target": "progression"})
    text = table.to_csv(index=False, float_format="%.10g", lineterminator="\n").encode()
    file = _free_name("diabetes", ".csv", ours=lambda content: content == text)
    report = _free_name(
        "diabetes-report", ".html", ours=lambda content: GENERATOR.encode() in content
    )
    with replacing(file) as scratch:
        scratch.write_bytes(text)
    command = ["fit", str(file), "--target", "progression", "--report", str(report)]
    print(
        f"Wrote {file}: the 442 diabetes patients of Efron, Hastie, Johnstone and Tibshirani "
        "(2004)."
    )
    print(f"\n$ bayesreg {shlex.join(command)}\n", flush=True)
    fit(parse(command))


def _free_name(stem: str, suffix: str, ours: Callable[[bytes], bool]) -> Path:
    """The first of stem, stem-2, … that is unused, or that the demo itself wrote."""
    paths = (Path(f"{stem}{f'-{k}' * (k > 1)}{suffix}") for k in itertools.count(1))
    return next(
        p
        for p in paths
        if not (p.exists() or p.is_symlink()) or (p.is_file() and ours(p.read_bytes()))
    )


def fit(arguments: Namespace) -> None:
    model, source = chosen_model(arguments), _source(arguments)
    tail_probabilities(arguments.prob)
    _check_outputs([arguments.file], [arguments.report, arguments.save])
    options = {name: getattr(arguments, name) for name in ("row_sigma", "weights", "counts")}
    options["missing"] = "drop" if arguments.drop_missing else "raise"
    settings = {"draws": arguments.draws, "seed": arguments.seed}
    stream = (
        not needs_rows(model) and source.is_large()
        if arguments.stream is None
        else arguments.stream
    )
    if stream:
        total = sum(
            (compress_chunk(*data, **options) for data in _data(source, arguments, True)), Partial()
        )
        posterior = model.fit(total.finish(), **settings)
    else:
        ((X, y),) = _data(source, arguments, False)
        posterior = model.fit(X, y, **options, **settings)

    try:
        _show(posterior, arguments)
    finally:  # a reader that stops early, as `head` does, must not cost the files
        _write_files(posterior, arguments)


def _show(posterior: Posterior, arguments: Namespace) -> None:
    if arguments.json:
        print(json.dumps(as_json(posterior, arguments.prob), indent=2, allow_nan=False))
    else:
        shown = posterior._display(arguments.prob)
        used = f"Columns used: {listed(posterior._fit.problem.schema.features.inputs, 60)}."
        print(shown._replace(above=[*shown.above, used]).text(most_rows=None), flush=True)


def _write_files(posterior: Posterior, arguments: Namespace) -> None:
    if arguments.save:
        posterior.save(arguments.save)
        print(f"Saved the fit to {arguments.save}", file=sys.stderr)
    if arguments.report:
        from .._report import document as report

        command = f"bayesreg {shlex.join(arguments.argv)}"
        report.write(posterior._fit, arguments.report, prob=arguments.prob, command=command)
        print(f"Wrote the report to {arguments.report}", file=sys.stderr)


def _source(arguments: Namespace) -> Source:
    options = (getattr(arguments, name) for name in ("sep", "decimal", "encoding", "skip", "sheet"))
    return Source(arguments.file, *options)


def _data(source: Source, arguments: Namespace, stream: bool) -> Iterator[tuple[Any, Any]]:
    """The file, whole or in chunks, as the first two arguments of `fit`."""
    totals = TotalsWatch()
    frames = (source.frame(*chunk) for chunk in source.chunks()) if stream else [source.whole()]
    with tqdm(
        desc="Reading", unit=" rows", unit_scale=True, delay=1.5, leave=False, disable=not stream
    ) as bar:
        for number, frame in enumerate(frames):
            if number == 0:
                names = _checked_header(frame.columns.tolist(), arguments)
            frame = totals.see(frame.set_axis(names, axis=1)).drop(columns=arguments.exclude)
            if number == 0 and (
                arguments.target or "." in arguments.formula.split("~")[-1].split()
            ):
                warn_of_counters(frame, frame.columns)
            yield (arguments.formula, frame) if arguments.formula else (frame, arguments.target)
            bar.update(len(frame))
    totals.finish()


def _checked_header(names: list[str], arguments: Namespace) -> list[str]:
    """The file's column names as the arguments spell them. What can be refused already, is."""
    wanted = {arguments.target, arguments.row_sigma, arguments.weights, arguments.counts}
    wanted.update(named_columns(arguments.formula, arguments.noise_terms, names))
    wanted.update(arguments.exclude, arguments.unpenalized)
    names = respelled(names, wanted - {None})
    check_columns(arguments.exclude, names)
    if arguments.save:
        terms = parse_noise_terms(arguments.noise_terms, names)
        terms += parse_formula(arguments.formula, names).terms if arguments.formula else []
        check_storable(itertools.chain(*terms))
    return names


def _check_outputs(inputs: list[Path], outputs: list[Path | None]) -> None:
    """Before any work is done, so that none is lost."""
    taken = list(inputs)
    for output in filter(None, outputs):
        check_writable(output)
        for other in taken:
            if output.resolve() == other.resolve() or (
                output.exists() and other.exists() and output.samefile(other)
            ):
                raise InputError(f"Writing {output} would overwrite {other}. Choose another name.")
        taken.append(output)


def predict(arguments: Namespace) -> None:
    _check_outputs([arguments.fit, arguments.file], [arguments.output])
    with ExitStack() as stack:
        out: TextIO = sys.stdout
        if arguments.output:
            scratch = stack.enter_context(replacing(arguments.output))
            out = stack.enter_context(scratch.open("w", encoding="utf-8", newline=""))
        _write_predictions(load(arguments.fit), _source(arguments), arguments, out)


def _write_predictions(
    posterior: Posterior, source: Source, arguments: Namespace, out: TextIO
) -> None:
    """The input's own cells, then the predictions, in the input's separator and decimal mark."""
    schema = posterior._fit.problem.schema
    text = [factor.name for factor in schema.factors if factor.categorical and not factor.computed]
    wanted = {*schema.features.inputs, *schema.noise.inputs, *schema.row_arguments.values()}
    wanted |= {arguments.row_sigma, arguments.weights}
    for number, (cells, labels) in enumerate(source.chunks()):
        if number == 0:
            names = respelled(cells.column_names, set(filter(None, wanted)))
        frame = source.frame(cells.rename_columns(names), labels, text)
        given = {
            name: getattr(arguments, name)
            for name in ("row_sigma", "weights")
            if getattr(arguments, name)
        }
        given = given or {  # the column that gave the training rows their noise, if it is here too
            name: column
            for name, column in schema.row_arguments.items()
            if name != "counts" and column in frame
        }
        missing = "drop" if arguments.drop_missing else "raise"
        result = posterior.predict(frame, arguments.prob, missing=missing, **given)
        while result.columns.isin(frame.columns).any():
            result = result.add_prefix("predicted_")
        echo = cells.to_pandas(ignore_metadata=True, integer_object_nulls=True).set_axis(labels)
        for name in echo.select_dtypes(exclude=["number", "bool", "datetime"]):
            echo[name] = echo[name].astype(object).map(spreadsheet_text)
        pd.concat([echo.rename(columns=spreadsheet_text), result], axis=1).to_csv(
            out,
            sep=source.separator() if source.is_text else ";" if source.decimal == "," else ",",
            decimal=source.decimal or ".",
            index=False,
            header=number == 0,
            lineterminator="\n",
        )
