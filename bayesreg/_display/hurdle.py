"""A printed result in two tables: one for the values above zero, and one for the hurdle."""

import pandas as pd

from .._analysis.fit import parameter_labels
from .._core.problem import Problem
from .display import Display


def rows_of_hurdle(problem: Problem) -> dict[str, str]:
    """Return the summary's label for each coefficient of any hurdle, with its term's own name."""
    labels = parameter_labels(problem, problem.likelihood.modes)
    return dict(zip(labels, ["(intercept)", *problem.schema.noise.names], strict=False))


def apart(problem: Problem, table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Divide a summary into the rows of the model's own formula, and those of any hurdle."""
    names = rows_of_hurdle(problem)
    return table.drop(list(names)), table.loc[list(names)].rename(index=names)


def in_two_parts(problem: Problem, display: Display) -> Display:
    if not problem.kind.has_hurdle:
        return display
    (own, hurdle), name = apart(problem, display.table), problem.schema.response
    size = f"How large {name} is, where it is above zero ({problem.kind.link_unit(name)}):"
    whether = f"Whether {name} is above zero (log odds):"
    second = whether, hurdle.dropna(axis=1, how="all")
    return display._replace(table=own, heading=size, second=second)
