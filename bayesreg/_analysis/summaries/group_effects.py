"""Summaries of the random effects: each level's effects, and each grouping's variance."""

from contextlib import suppress

import numpy as np
import pandas as pd

from ..._core.problem import Problem
from ..._data.encoding.grouping import INTERCEPT, Grouping
from ..._data.rows import Rows, sample_positions
from ..._util.errors import InputError, listed, unknown_name
from ..._util.types import Array, Values
from ..fit import Fit
from .summary import marginals


def position(problem: Problem, name: str | None) -> int:
    """Return the position of the grouping with this name, or of the only one."""
    groupings = problem.schema.groups
    names = [grouping.name for grouping in groupings]
    if not groupings:
        raise InputError("The model has no random effects. Add one to its formula, as in (1 | g).")
    if name is None and len(groupings) > 1:
        raise InputError(f"Say which grouping: {listed(names)}.")
    for k, grouping in enumerate(groupings):
        if name is None or grouping.is_called(str(name)):
            return k
    raise unknown_name("grouping", name, names)


def effect_label(effect: str) -> str:
    return "(intercept)" if effect == INTERCEPT else effect


def by_level(problem: Problem, k: int, columns: dict[str, Values]) -> pd.DataFrame:
    """Tabulate `columns`, which are keyed by site, with a row for each level of each effect."""
    grouping, sites = problem.schema.groups[k], problem.groups.terms[k].sites
    index, counts = _index(grouping), np.array(grouping.counts)
    counts = counts if np.any(counts % 1) else counts.astype(int)
    return pd.concat(
        pd.DataFrame(
            {"effect": effect_label(effect), "count": counts}
            | {name: values[site] for name, values in columns.items()},
            index,
        )
        for effect, site in zip(grouping.effects, sites, strict=True)
    )


def _index(grouping: Grouping) -> pd.Index:
    """Index the levels, as numbers if they were numbers, so that the table can be joined."""
    index = pd.Index(grouping.levels, name=grouping.name)
    if len(grouping.by) == 1 and grouping.by[0].by_value:
        with suppress(ValueError):
            return pd.Index(pd.to_numeric(index), name=grouping.name)
    return index


def group_effects(fit: Fit, name: str | None, prob: float) -> pd.DataFrame:
    sites = fit.problem.groups.terms[k := position(fit.problem, name)].sites
    summaries = {site: marginals(fit.run.effects[site], prob) for site in sites}
    columns = {
        column: {site: getattr(summaries[site], column) for site in sites}
        for column in ("mean", "sd", "lower", "upper")
    }
    columns["map"] = fit.mode.effects if fit.mode else dict.fromkeys(sites, np.nan)
    return by_level(fit.problem, k, columns)


def variances(fit: Fit) -> tuple[list[Array], Array]:
    """Return draws of what each grouping, and the noise, add to the variance of an average row.

    That of the noise is NaN if it differs between rows, and the fit has kept neither them nor it.
    """
    problem, predictor = fit.problem, fit.predictor
    grouped = [
        np.einsum("efs,eg,gfs->s", root, np.array(grouping.moments), root)
        for root, grouping in zip(predictor.roots, problem.schema.groups, strict=True)
    ]
    if fit.stored_noise_variance is not None:
        return grouped, fit.stored_noise_variance
    if problem.rows is not None:
        rows: Rows = problem.training.marginal().take(sample_positions(len(problem.rows.y), 1000))
    else:  # Whatever the variance depends on is unknown, and an average row would misstate it.
        weighted = problem.schema.row_arguments.keys() & {"weights", "row_sigma", "row_cov"}
        X, Z = problem.statistics.mean[None, :-1], np.nan * problem.noise_centre[None]
        rows = Rows(X, offset=np.nan, weights=np.array([np.nan if weighted else 1.0]), Z=Z)
    return grouped, predictor.noise_variance(rows)
