"""What the report says of a hurdle's two parts. Its other results are for the overall mean."""

from collections.abc import Sequence

import numpy as np

from .._analysis.fit import Fit
from .._analysis.summaries import importance
from .._data.rows import sample_positions
from .._display.labels import name_of, response_name
from .._util.types import Array
from .page import Effect, Table
from .units import estimate, joined, ratio_cell

_ROWS = 1000


def table(fit: Fit, parts: Sequence[tuple[str, Array, Array]], prob: float) -> Table:
    """Tabulate comparisons, each with the change in the hurdle's log odds and that in η."""
    kind, name = fit.predictor.two_parts.kind, response_name(fit)

    def written(change: Array) -> str:
        return ratio_cell(np.exp(change), prob) if np.abs(change).max() > 1e-9 else "–"

    rows = [[subject, written(whether), written(size)] for subject, whether, size in parts]
    head = [
        "the same, in its two parts",
        f"whether {name} is above zero: odds ratio",
        f"how large it then is: {kind.ratio_above_zero}",
    ]
    note = "The two parts together give the ratio of the overall means."
    if kind.discrete:
        note += " A rate counts zeros that the hurdle replaces, so the mean above zero moves less."
    if any("–" in row for row in rows):
        note += " A dash marks a part that the comparison leaves as it is."
    return Table(head, rows, note)


def levels(fit: Fit, prob: float) -> list[Effect]:
    """Describe the two parts and the overall mean, for a model with no predictors."""
    if (every := fit.averaged_rows) is None:
        return []
    rows, name = every.take(sample_positions(len(every.y), _ROWS)), response_name(fit)
    predictor, shares = fit.predictor, rows.counts / rows.counts.sum()
    mean = shares @ predictor.trial_means(rows)
    above = shares @ predictor.two_parts.probability(predictor.values, rows.against_draws())
    return [
        estimate(f"The expected {name} is", mean, prob, mean=True),
        estimate("The probability that it is above zero is", 100 * above, prob, "%", mean=True),
        estimate("Its mean above zero is", mean / above, prob, mean=True),
    ]


def sizes(fit: Fit) -> dict[str, float]:
    """Return roughly how far each predictor moves the log of the mean through any hurdle."""
    if not fit.problem.kind.has_hurdle:
        return {}
    noise, slopes = fit.problem.schema.noise, _slopes_per_sd(fit).mean(axis=0)
    return {name: np.linalg.norm(slopes[noise.reading(name)]) / 2 for name in noise.inputs}


def is_evident(fit: Fit, column: str, prob: float) -> bool:
    """Return whether the data show that a column changes the odds of any hurdle."""
    schema = fit.problem.schema
    if not (schema.has_hurdle and len(at := schema.noise.reading(column))):
        return False
    return importance.excludes_zero(np.eye(len(at)), _slopes_per_sd(fit)[:, at], prob)


def _slopes_per_sd(fit: Fit) -> Array:
    model = fit.predictor.two_parts
    return model.per_sd(fit.predictor.values[model.hurdle_site])[:, 1:]


def in_prose(fit: Fit) -> list[str]:
    """Describe any hurdle in the words of a paper's methods."""
    if not fit.problem.kind.has_hurdle:
        return []
    names = [name_of(fit, name) for name in fit.problem.schema.noise.inputs]
    on = f"on {joined(names, 12)}" if names else "with only an intercept"
    size = "Counts above zero were truncated at zero. " if fit.problem.kind.discrete else ""
    return [
        f"Whether {response_name(fit)} was above zero followed a logistic regression {on}. {size}"
        "Effects are given for the overall mean, and for each of these two parts."
    ]
