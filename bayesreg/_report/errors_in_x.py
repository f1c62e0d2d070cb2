"""What errors in x did to the slopes: each of them with the correction, and without it."""

from dataclasses import replace

import numpy as np

from .._analysis.fit import Fit, draw
from .._core.true_predictors import SD, as_exact
from .._data.x_sigma import X_SIGMA
from .._display.labels import name_of, response_name
from .._util.errors import InputError
from .._util.types import Array
from .page import Block, Table
from .units import cell

HEADING = "The correction for measurement error"


def correction(fit: Fit, prob: float) -> list[Block]:
    if (truth := fit.problem.likelihood.true_predictors) is None:
        return []
    columns = {"corrected slope": fit.predictor.values["coef"]}
    note = (
        f"A slope is the change in {response_name(fit)} for each unit of the predictor, with its "
        f"{100 * prob:g}% interval. The corrected one is for the true values, as all effects here "
        "are."
    )
    try:
        columns["without the correction"] = _uncorrected(fit)
    except InputError as error:
        note += f" There is no slope without the correction. {error}"
    rows = [
        [name_of(fit, fit.problem.names[j])]
        + [cell(draws[..., j], prob, mean=True) for draws in columns.values()]
        for j in truth.positions
    ]
    head = ["predictor", *columns]
    if fit.problem.rows is not None:
        head.append("reliability")
        rows = [[*row, f"{share:.1%}"] for row, share in zip(rows, _reliability(fit), strict=True)]
        note += (
            " The other takes the measurements to be exact. The reliability is the share of a "
            "typical measurement's variance that is not error"
            f"{', given the exact predictors' if len(truth.basis) else ''}."
        )
    return [Table(head, rows, note)]


def _uncorrected(fit: Fit) -> Array:
    """Return the coefficients' draws from the same model, fitted without `x_sigma`."""
    schema, rows = fit.problem.schema, as_exact(fit.problem.training)
    arguments = {name: column for name, column in schema.row_arguments.items() if name != X_SIGMA}
    rows = replace(rows, schema=replace(schema, row_arguments=arguments, x_sigma={}))
    problem = fit.problem.refittable._problem_on(rows)
    return draw(problem, replace(fit.settings, progress=False)).draws["coef"]


def _reliability(fit: Fit) -> Array:
    rows, true = fit.problem.training, fit.medians[SD] ** 2
    return np.average(true / (true + rows.columns[X_SIGMA] ** 2), axis=0, weights=rows.counts)
