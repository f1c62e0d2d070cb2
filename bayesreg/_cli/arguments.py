"""The command's arguments."""

import argparse
from pathlib import Path
from typing import Any

from .. import __version__
from .._data.row_columns import ROW_COLUMNS
from .model import add_model_flags


def parse(argv: list[str]) -> argparse.Namespace:
    return _parsers()[0].parse_args(argv, argparse.Namespace(argv=argv))


def written(arguments: argparse.Namespace) -> list[str]:
    """Invert `parse` for `bayesreg fit`: return the words that give these values."""
    words, seen = ["fit", _path(arguments.file)], {"help", "file"}
    for action in _parsers()[1]._actions:
        if action.dest in seen:
            continue
        seen.add(action.dest)
        if (value := getattr(arguments, action.dest)) == action.default:
            continue
        name = action.option_strings[0]
        if action.nargs == "*" and not value:  # With no values it means all, and False means none.
            words += [] if value is False else [name]
            continue
        if isinstance(value, bool):  # A flag that is off is written in its --no- form.
            words.append(name if value else action.option_strings[-1])
            continue
        values = [str(item) for item in value] if isinstance(value, list | tuple) else [str(value)]
        if action.nargs in ("+", "*") and values and not any(v.startswith("-") for v in values):
            words += [name, *values]
            continue
        for text in ("tab" if text == "\t" else text for text in values):
            words += [f"{name}={text}"] if text.startswith("-") else [name, text]
    return words


def _path(path: Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)


def _parsers() -> tuple[argparse.ArgumentParser, argparse.ArgumentParser]:
    """Return the parser of the whole command, and that of `bayesreg fit`."""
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
    what.add_argument(
        "--target", metavar="COL", help="the response, which all other columns predict"
    )
    what.add_argument(
        "--formula",
        metavar="F",
        help="a model formula, such as 'y ~ a + log(b) + C(year) + (1 | g)'",
    )
    columns: dict[str, Any] = {"metavar": "COL", "nargs": "+", "action": "extend", "default": []}
    fit.add_argument("--exclude", **columns, help="columns to leave out")

    add_model_flags(fit)
    fit.add_argument(
        "--apply-remedy",
        type=int,
        metavar="N",
        action="append",
        default=[],
        help="refit with the remedy of problem or caution N, from 0; repeat it for more steps",
    )
    add = _row_arguments(fit, training=True)
    add("--row-labels", **columns, help="columns that name the rows in messages and the report")

    add = _output_arguments(fit)
    add(
        "--draws",
        type=int,
        default=1000,
        metavar="N",
        help="draws in each of 4 chains (default: 1000)",
    )
    add("--seed", type=int, default=0, metavar="N", help="the random seed (default: 0)")
    add(
        "--stream",
        action=argparse.BooleanOptionalAction,
        help="read in chunks and keep no rows (default: for a large file)",
    )
    add(
        "--cross-validate",
        type=int,
        nargs="?",
        const=10,
        metavar="K",
        help="refit without each of K folds (default: 10), and give the held-out error",
    )
    add("--cv-groups", metavar="COL", help="keep rows with the same value of COL in one fold")
    add(
        "--effect",
        metavar="COL",
        help="also print the adjusted means and the effect of a predictor",
    )
    add(
        "--by",
        metavar="COL",
        action="append",
        default=[],
        help="give --effect at each level of COL; repeat it for more columns",
    )
    add("--importance", action="store_true", help="also print the importance of each term")
    add(
        "--select",
        type=int,
        nargs="?",
        const=True,
        metavar="MAX",
        help="select the fewest variables, up to MAX (default: 30), that predict as well as all",
    )
    add("--report", type=Path, metavar="OUT.html", help="write an HTML report")
    add(
        "--label",
        type=_label,
        metavar="COL=TEXT",
        action="append",
        default=[],
        help="the name that the report gives a column; repeat it for more columns",
    )
    add(
        "--meta-analysis",
        action=argparse.BooleanOptionalAction,
        help="present the rows as studies (default: with --row-sigma, --scatter and no predictors)",
    )
    add("--save", type=Path, metavar="OUT.nc", help="save the fit for 'bayesreg predict'")
    add("--json", action="store_true", help="print JSON in place of the table")

    predict = command("predict", "predict new rows from a saved fit")
    predict.add_argument(
        "fit", type=Path, metavar="FIT.nc", help="a file from 'bayesreg fit --save'"
    )
    _file_arguments(predict)
    _row_arguments(predict, training=False)
    add = _output_arguments(predict)
    add(
        "--new-levels",
        choices=("raise", "prior"),
        default="raise",
        help="'prior' draws the effect of a level that the fit has not seen from its prior",
    )
    add(
        "--scale",
        choices=("fitted", "original", "link"),
        default="fitted",
        help="'original' back-transforms a response such as log(price); 'link' gives "
        "the log odds or the log of the expected count",
    )
    add(
        "--group-effects",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="add each group's random effects (default), or predict a typical group",
    )
    add("--output", type=Path, metavar="OUT.csv", help="the file to write (default: stdout)")
    return parser, fit


def _file_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="CSV, TSV, Parquet or xlsx")
    add = parser.add_argument_group("reading the file").add_argument
    add(
        "--sep",
        type=_separator,
        help="the separator: a character, 'tab' or 'whitespace' (default: detect)",
    )
    add(
        "--decimal",
        choices=(".", ","),
        metavar="MARK",
        help="the decimal mark: '.' or ',' (default: '.', unless semicolons go with commas)",
    )
    add(
        "--date-format",
        metavar="FORMAT",
        help="how dates are written, such as %%d/%%m/%%Y (default: detect, if that is certain)",
    )
    add("--encoding", default="utf-8", help="the text encoding, such as cp1252 (default: utf-8)")
    add("--skip", type=_lines, default=0, metavar="N", help="skip N lines above the header")
    add("--sheet", metavar="NAME", help="the sheet to read, if a workbook has several")
    add(
        "--na",
        nargs="+",
        action="extend",
        metavar="MARKER",
        help="the markers of missing values, such as -200 (default: NA, NaN, null, …)",
    )


def _row_arguments(parser: argparse.ArgumentParser, training: bool) -> Any:
    rows = parser.add_argument_group("rows")
    add, exclusive = rows.add_argument, rows.add_mutually_exclusive_group().add_argument
    exclusive(
        "--missing",
        choices=("raise", "drop", "impute"),
        default="raise",
        help="stop at a missing value (default), drop its row, or impute it",
    )
    exclusive(
        "--drop-missing",
        dest="missing",
        action="store_const",
        const="drop",
        help="the same as --missing drop",
    )
    for name, column in ROW_COLUMNS.items():
        if name == "x_sigma":
            add("--x-sigma", type=_sd, metavar="COL=SD", action="append", help=column.help)
        elif training or column.for_new_rows:
            add(f"--{name.replace('_', '-')}", metavar="COL", help=column.help)
    return add


def _output_arguments(parser: argparse.ArgumentParser) -> Any:
    add = parser.add_argument_group("results").add_argument
    add(
        "--prob",
        type=float,
        default=0.95,
        metavar="P",
        help="the probability of intervals (default: 0.95)",
    )
    return add


def _separator(text: str) -> str:
    text = "\t" if text in ("tab", r"\t") else text
    if text != "whitespace" and (len(text) != 1 or not text.isascii() or text in '"\r\n\0'):
        raise argparse.ArgumentTypeError("must be one character, 'tab' or 'whitespace'")
    return text


def _label(text: str) -> str:
    if not all(text.partition("=")):
        raise argparse.ArgumentTypeError("must be a column and its name, as in 'bmi=Body mass'")
    return text


def _sd(text: str) -> str:
    if not all(text.rpartition("=")):
        raise argparse.ArgumentTypeError("must be a predictor and its sd, as in x=0.5 or x=x_sd")
    return text


def _lines(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError("must be a number of lines")
    return int(text)
