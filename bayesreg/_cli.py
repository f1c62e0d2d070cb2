"""The `bayesreg` command's arguments. Nothing heavy is imported until they are known to be good."""

import argparse
import os
import stat
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import __version__
from ._errors import InputError

MODELS = {
    "lasso": "Lasso",
    "ridge": "Ridge",
    "least-squares": "LeastSquares",
    "horseshoe": "Horseshoe",
}


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    arguments = parse(argv)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # σ and R̂ must not stop a terminal that lacks them
            stream.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            from . import _commands

            getattr(_commands, arguments.command)(arguments)
            sys.stdout.flush()
    except BrokenPipeError:  # as in `bayesreg predict … | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print(f"bayesreg: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("bayesreg: interrupted", file=sys.stderr)
        return 130
    return 0


def run() -> int:
    """The console script: `main` in a process of its own, which may therefore configure JAX."""
    _cache_compiled_code()
    return main()


def _cache_compiled_code() -> None:
    """The cache holds machine code, so it is used only in a folder that no one else can write."""
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    import platformdirs

    folder = platformdirs.user_cache_path("bayesreg")
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return
    if hasattr(os, "getuid") and (
        status.st_uid != os.getuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    ):
        return
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"bayesreg: warning: {message}", file=sys.stderr)


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bayesreg",
        description="Bayesian ridge, lasso and weighted regression: exact MAP and full posterior.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"bayesreg {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    command("demo", "fit the diabetes data, and write it and a report to this folder")

    fit = command("fit", "fit a model to a table")
    _file_arguments(fit)
    what = fit.add_mutually_exclusive_group(required=True)
    what.add_argument("--target", metavar="COL", help="the response; all other columns predict it")
    what.add_argument("--formula", metavar="F", help="such as 'y ~ a + log(b) + C(year)'")
    columns: dict[str, Any] = {"metavar": "COL", "nargs": "+", "action": "extend", "default": []}
    fit.add_argument("--exclude", **columns, help="columns to leave out")

    add = fit.add_argument_group("model").add_argument
    add("--model", choices=MODELS, default="lasso", help="(default: lasso)")
    add("--penalty", type=float, metavar="L", help="fix λ; by default the prior's scale is learned")
    add("--prior-scale", type=float, metavar="S", help="fix the prior's scale s")
    add(
        "--standardize",
        action=argparse.BooleanOptionalAction,
        help="apply the prior to columns of unit sd (default: unless λ or s is given)",
    )
    add("--unpenalized", **columns, help="columns or terms with a flat prior")
    add("--sigma", type=_sigma, metavar="S", help="fix the noise sd; or 'jeffreys' or 'flat'")
    add("--robust", action="store_true", help="Student-t noise, which discounts outliers")
    add("--noise-terms", metavar="F", help="let the noise depend on these terms, such as 'a + b'")
    add("--scatter", action="store_true", help="learn a scatter τ on top of --row-sigma")
    _row_arguments(fit)("--counts", metavar="COL", help="how many times each row was seen")

    add = _output_arguments(fit)
    add("--draws", type=int, default=1000, metavar="N", help="for each of 4 chains (default: 1000)")
    add("--seed", type=int, default=0, metavar="N", help="(default: 0)")
    add(
        "--stream",
        action=argparse.BooleanOptionalAction,
        help="read in chunks and keep no rows (default: for a large file)",
    )
    add("--report", type=Path, metavar="OUT.html", help="write a report")
    add("--save", type=Path, metavar="OUT.nc", help="save the fit, for predict")
    add("--json", action="store_true", help="print JSON in place of the table")

    predict = command("predict", "predict new rows from a saved fit")
    predict.add_argument("fit", type=Path, metavar="FIT.nc", help="written by fit --save")
    _file_arguments(predict)
    _row_arguments(predict)
    _output_arguments(predict)("--output", type=Path, metavar="OUT.csv", help="(default: stdout)")
    return parser.parse_args(argv, argparse.Namespace(argv=argv))


def _file_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="CSV, TSV, Parquet or xlsx")
    add = parser.add_argument_group("reading the file").add_argument
    add("--sep", type=_separator, help="one character, or 'tab' (default: , ; tab or |)")
    add("--decimal", choices=(".", ","), metavar="MARK", help="'.' (default) or ','")
    add("--encoding", default="utf-8", help="such as cp1252 or utf-16 (default: utf-8)")
    add("--skip", type=_lines, default=0, metavar="N", help="lines above the header")
    add("--sheet", metavar="NAME", help="of a workbook that has several")


def _row_arguments(parser: argparse.ArgumentParser) -> Any:
    add = parser.add_argument_group("rows").add_argument
    add("--drop-missing", action="store_true", help="pass over rows with missing values")
    add("--row-sigma", metavar="COL", help="each row's known standard deviation")
    add("--weights", metavar="COL", help="each row's relative precision")
    return add


def _output_arguments(parser: argparse.ArgumentParser) -> Any:
    add = parser.add_argument_group("results").add_argument
    add("--prob", type=float, default=0.95, metavar="P", help="of the intervals (default: 0.95)")
    return add


def _sigma(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def _separator(text: str) -> str:
    text = "\t" if text in ("tab", r"\t") else text
    if len(text) != 1 or not text.isascii() or text in '"\r\n':
        raise argparse.ArgumentTypeError("must be one character, or 'tab'")
    return text


def _lines(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError("must be a number of lines")
    return int(text)
