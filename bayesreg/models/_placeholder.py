"""A prior predictive check before there is a response, which is then missing or a constant."""

from collections.abc import Collection
from typing import Any

import numpy as np

from .._core.hyperparameters import HalfStudentT, Improper
from .._core.problem import Problem
from .._data.formula.parser import parse_formula
from .._data.statistics.compressed import Compressed
from .._data.tables.frames import as_frame, as_table
from .._util.errors import InputError, listed


def with_response(X: Any, y: Any) -> tuple[Any, Any]:
    """Return the data, with zeros as the response if it has none."""
    if not isinstance(X, str):
        lacking = y is None and not isinstance(X, Compressed)
        return X, np.zeros(len(as_table(X).labels)) if lacking else y
    left, tilde, right = X.partition("~")
    if y is None or not tilde:
        return X, y
    names = as_table(y).names
    if left.strip() and set(names).intersection(parse_formula(X, names).response.inputs):
        return X, y
    name = left.strip().replace("`", "") or "y"
    while name in names:
        name += "_"
    return f"`{name}` ~{right}", as_frame(y).assign(**{name: 0.0})


def check_priors_are_stated(problem: Problem, default_scale: bool) -> None:
    """Refuse a constant response if any prior takes its size from the response.

    `default_scale` says that the model has no option that sets the size of the coefficients.
    """
    if np.ptp(problem.training.y):
        return
    learned = problem.joint.learned
    sized = {name for name in learned if isinstance(learned[name], HalfStudentT | Improper)}
    if problem.choices.plug_in_sigma:
        sized.add(problem.likelihood.sigma_site)
    if default_scale and len(problem.columns.shrunk) and not problem.kind.linked:
        sized.add(problem.prior.scale_site)
    if sized:
        grouped = problem.groups.hyperparameters
        needed = {"group_scale" if name in grouped else name for name in sized}
        options = {*problem.likelihood.hyperparameters, *problem.prior.options, "group_scale"}
        raise needs_a_response(needed if needed <= options else ())


def needs_a_response(options: Collection[str] = ()) -> InputError:
    """Return the refusal. `options` are those that would state every prior, if any can."""
    remedy = "Give a response with a plausible mean and sd"
    if options:
        remedy += f", or give {listed(sorted(options))} as numbers or NumPyro distributions"
    return InputError(
        "The response is missing or constant, and the default priors take their size from it. "
        f"{remedy}."
    )
