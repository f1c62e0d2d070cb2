"""`bayesreg fit`."""

import json
import shlex
import sys
from argparse import Namespace
from functools import partial
from typing import TYPE_CHECKING

from .._data.stream import compress_chunk
from .._util.errors import listed, tail_probabilities
from . import files
from .as_json import as_json
from .model import chosen_model, needs_rows
from .named_files import check_outputs, source_of
from .roles import row_columns, wanted_columns
from .training import streamed, whole

if TYPE_CHECKING:
    from .. import Posterior


def fit(arguments: Namespace) -> None:
    model = chosen_model(arguments)
    source = source_of(arguments, partial(wanted_columns, arguments))
    tail_probabilities(arguments.prob)
    check_outputs([arguments.file], [arguments.report, arguments.save])
    options = row_columns(arguments) | {"missing": "drop" if arguments.drop_missing else "raise"}
    settings = {"draws": arguments.draws, "seed": arguments.seed}

    def data(frame: object) -> tuple[object, object]:
        return (arguments.formula, frame) if arguments.formula else (frame, arguments.target)

    stream = arguments.stream
    if stream or (stream is None and not needs_rows(model) and files.is_large(source)):
        total = streamed(source, arguments, lambda frame: compress_chunk(*data(frame), **options))
        posterior = model.fit(total.finish(), **settings)
    else:
        posterior = model.fit(*data(whole(source, arguments)), **options, **settings)

    try:
        _show(posterior, arguments)
    finally:  # a reader that stops early, as `head` does, must not cost the files
        _write_files(posterior, arguments)


def _show(posterior: "Posterior", arguments: Namespace) -> None:
    if arguments.json:
        print(json.dumps(as_json(posterior, arguments.prob), indent=2, allow_nan=False))
    else:
        shown = posterior._display(arguments.prob)
        used = f"Columns used: {listed(posterior._fit.problem.schema.features.inputs, 60)}."
        print(shown._replace(above=[*shown.above, used]).text(most_rows=None), flush=True)


def _write_files(posterior: "Posterior", arguments: Namespace) -> None:
    if arguments.save:
        posterior.save(arguments.save)
        print(f"Saved the fit to {arguments.save}", file=sys.stderr)
    if arguments.report:
        from .._report import document as report

        command = f"bayesreg {shlex.join(arguments.argv)}"
        report.write(posterior._fit, arguments.report, prob=arguments.prob, command=command)
        print(f"Wrote the report to {arguments.report}", file=sys.stderr)
