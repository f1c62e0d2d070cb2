"""The arguments that give each row a number, besides X and y.

Reading, subsetting, saving, the printed result and the command all follow this table. It imports
nothing heavy, so that `bayesreg --help` can use it.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple


class RowColumn(NamedTuple):
    description: str  # It completes the sentence "Rows have …".
    help: str  # for its flag
    values: str  # "positive", "non-negative", "whole", "real" or "code"
    for_new_rows: bool = True  # whether a prediction can use it
    needs: str = ""  # the model that reads it, if only some observation models do
    codes: Mapping[int, str] = {}  # what each value means, if it is a code


ROW_COLUMNS = {
    "row_sigma": RowColumn(
        "known standard deviations σ_i", "each row's known standard deviation", "positive"
    ),
    "weights": RowColumn("relative precisions", "each row's relative precision", "non-negative"),
    "counts": RowColumn(
        "counts of repeated rows", "how many times each row was seen", "non-negative", False
    ),
    "offset": RowColumn(
        "a known offset", "a known part of the linear predictor, with a coefficient of 1", "real"
    ),
    "trials": RowColumn(
        "numbers of trials",
        "the number of trials in which a binomial response counts successes",
        "whole",
        needs="family='binomial' (for an exposure, give its log as the offset)",
    ),
    "censored": RowColumn(
        "codes for censoring",
        "-1 where the true value is at or below the response, 1 where it is at or above, else 0",
        "code",
        for_new_rows=False,
        needs="Gaussian noise",
        codes={-1: "the true value is at or below y", 1: "it is at or above y", 0: "y is exact"},
    ),
    # This one is a dict, with such a number for each of some predictors. See `x_sigma.py`.
    "x_sigma": RowColumn(
        "known errors in x",
        "a predictor's known sd, as a number or a column; repeat it for more predictors",
        "non-negative",
        needs="a Gaussian model that is fitted with x_sigma",
    ),
}


def row_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return those arguments of a call that describe its rows and are not None."""
    names = (*ROW_COLUMNS, "row_cov")
    return {name: arguments[name] for name in names if arguments.get(name) is not None}


def describe_argument(name: str, column: str | None) -> str:
    text = (
        "a known covariance of their errors" if name == "row_cov" else ROW_COLUMNS[name].description
    )
    return f"{text} (column {column!r})" if column else text
