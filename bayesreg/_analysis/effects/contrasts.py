"""The difference between the average predictions for two sets of rows."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._data.encoding.grouping import Grouping
from ..._data.tables.frames import crossed
from ..._util.types import Array, Numeric
from ..fit import Fit
from ..predict.predictor import Predictor
from ..summaries import signs
from ..summaries.derived import describe_with_median
from ..summaries.summary import describe_draws
from . import notes
from .by_level import averages_on
from .intervention import Intervention
from .population import Population, population_of
from .scales import Named, Scale, scale_of


class Contrast(NamedTuple):
    draws: Array  # by any level of the response, chain and draw
    mode: Numeric
    offset: float  # On the linear scale, this part of it is the difference between the offsets.
    scale: Scale
    assumed: Array  # whether its sign follows from the constraints on the coefficients


def contrast(
    fit: Fit, rows_a: Any, rows_b: Any, prob: float, scale: str = "fitted", **options: Any
) -> pd.DataFrame:
    found = contrast_draws(fit, rows_a, rows_b, scale, **options)
    describe = describe_with_median if scale in ("original", "median") else describe_draws
    draws = np.moveaxis(found.draws.reshape(-1, *found.draws.shape[-2:]), 0, -1)
    table = describe(draws, ["contrast"] * draws.shape[-1], prob).assign(map=found.mode)
    if found.scale.levels:
        table.index = crossed(pd.Index(["contrast"]), fit.problem.schema.level_index)
    table.attrs["notes"] = notes.of_scale(fit.problem, found.scale, scale)
    return signs.without_assumed(table, found.assumed, found.scale.levels)


def contrast_draws(
    fit: Fit, rows_a: Any, rows_b: Any, scale: Named = "fitted", weights: Any = None, **options: Any
) -> Contrast:
    """Average over every row, since two subsamples' errors would not cancel in the difference."""
    pair = weights if isinstance(weights, tuple) and len(weights) == 2 else (weights, weights)
    sets = [
        population_of(fit, rows, own, scale, name=name, missing="raise", **options)
        for name, rows, own in zip(("rows_a", "rows_b"), (rows_a, rows_b), pair, strict=True)
    ]
    (first, a), (second, b) = (scale_of(fit, scale, population) for population in sets)
    on = min(first, second, key=lambda own: (not own.is_median, -own.nodes))  # One serves both.
    for population in (a, b):
        population.check_known((lambda g: _cancels(g, a, b)) if on.is_linear else None)

    draws = _average(fit, fit.predictor, a, on) - _average(fit, fit.predictor, b, on)
    mode: Numeric = np.nan
    # At the mode, a level that the fit has not seen has no effect.
    seen = [replace(p, rows=replace(p.rows, unseen=None)) for p in (a, b)]
    if fit.mode:
        at_mode = Predictor.at_mode(fit.at_medians.joint, fit.mode)
        mode = (_average(fit, at_mode, seen[0], on) - _average(fit, at_mode, seen[1], on))[..., 0]
    offsets = [np.average(p.rows.offset, weights=p.weights) for p in (a, b)]
    by_chain = draws.reshape(*draws.shape[:-1], *fit.draws["coef"].shape[:2])
    return Contrast(by_chain, mode, offsets[0] - offsets[1], on, _assumed(fit, on, *seen))


def _assumed(fit: Fit, scale: Scale, a: Population, b: Population) -> Array:
    """Judge the sign on the link scale, unless the two sets also differ in what acts beside η."""
    if scale.reads_noise and a.rows.Z is not None:
        beside = [np.average(p.rows.Z, 0, p.weights) for p in (a, b)]
        if not np.allclose(beside[0], beside[1], rtol=1e-9, atol=0):
            return np.zeros((), bool)
    link = scale_of(fit, "link", a)[0]

    def difference(predictor: Predictor) -> Array:
        return _average(fit, predictor, a, link) - _average(fit, predictor, b, link)

    return signs.assumed(fit.problem, fit.predictor, difference)


def _average(fit: Fit, predictor: Predictor, population: Population, scale: Scale) -> Array:
    weights, as_they_are = population.weights, Intervention(fit, population, ())
    together = np.zeros(len(weights), int)
    averages = averages_on(as_they_are, scale, predictor, together, weights / weights.sum())
    return averages.under([{}])[0, 0]


def _cancels(grouping: Grouping, *sets: Population) -> bool:
    """Return whether a group would add as much to both averages, whichever group it is."""
    if not all(grouping in population.unknown_groups for population in sets):
        return False
    slopes = [name for part in grouping.parts for name in part.slopes.inputs]
    if not all(set(slopes) <= set(population.columns or ()) for population in sets):
        return False
    a, b = (np.average(grouping.varying(p.read(slopes)), 0, p.weights) for p in sets)
    return np.allclose(a, b, rtol=1e-9, atol=0)
