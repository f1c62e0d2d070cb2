"""Tables of the posterior: its summary, and its comparison with the MAP."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._core.columns import scale_site
from ..._core.cumulative import THRESHOLD
from ..._core.level_pairs import LevelPairs
from ..._core.problem import Problem
from ..._core.refusals import MAX_VALUES, check_mode
from ..._engine.mcmc.convergence import Mixing, mixing, standard_error
from ..._engine.mcmc.run import side_by_side
from ..._engine.mode.quadratic import Mode
from ..._util.errors import InputError, check_choice, tail_probabilities
from ..._util.threads import slices
from ..._util.types import Array, Values
from ..fit import Fit, parameter_labels
from ..predict.transform import transform_of
from .inclusion import selects

_ON_ETA = "intercept", THRESHOLD, "coef"  # These are in the units of the linear predictor.


class Marginals(NamedTuple):
    mean: Array
    sd: Array
    lower: Array
    median: Array
    upper: Array


def marginals(draws: Array, prob: float, absolute: bool = False) -> Marginals:
    """Summarise each parameter on the last axis, or its absolute value, block by block."""
    low, high = tail_probabilities(prob)
    count, result = int(np.prod(draws.shape[:-1])), np.empty((5, draws.shape[-1]))
    at = np.array([low, 0.5, high]) * (count - 1)
    for block in slices(draws.shape[-1], 2**20 // count):
        part = np.array(draws[..., block].reshape(count, -1).T, dtype=float, order="C")
        part = np.abs(part) if absolute else part
        result[:2, block] = part.mean(axis=1), part.std(axis=1, ddof=int(count > 1))
        part.sort(axis=1)  # several times faster than `np.quantile`
        below = part[:, np.floor(at).astype(int)]
        result[2:, block] = (below + at % 1 * (part[:, np.ceil(at).astype(int)] - below)).T
    return Marginals(*result)


def describe_draws(
    draws: Array, labels: list[str], prob: float, known: Mixing | None = None
) -> pd.DataFrame:
    """Return a table with a row for each parameter of draws shaped (chain, draw, parameter)."""
    summary, (ess, r_hat) = marginals(draws, prob), known or mixing(draws)
    columns = {
        "mean": summary.mean,
        "sd": summary.sd,
        "lower": summary.lower,
        "upper": summary.upper,
        "map": np.nan,
        "prob_positive": np.mean(draws > 0, axis=(0, 1)),
        "mcse": standard_error(draws),
        "ess": ess,
        "r_hat": r_hat,
    }
    return pd.DataFrame(columns, index=labels)


def summarize(
    fit: Fit,
    prob: float,
    standardized: bool = False,
    columns: Array | None = None,
    exponentiate: bool = False,
) -> pd.DataFrame:
    """Return the summary table, with the coefficients at the positions `columns`, or with all."""
    problem, joint, mode = fit.problem, fit.at_medians.joint, fit.mode
    if columns is None and problem.schema.features.smooths:
        columns = problem.schema.features.outside_smooths
    draws, of_hurdle = dict(fit.draws), problem.likelihood.modes
    modes: Values = joint.hyperparameters | (
        {"intercept": mode.intercept, "coef": mode.coef} if mode else {}
    )
    if standardized:
        means = (problem.statistics.origin + problem.statistics.plain_mean)[:-1]
        for values in (draws, modes) if mode else (draws,):
            if joint.intercept:
                values["intercept"] = values["intercept"] + values["coef"] @ means
            values["coef"] = values["coef"] * problem.statistics.spread(joint.intercept)[:-1]
            values |= {site: fit.predictor.two_parts.per_sd(values[site]) for site in of_hurdle}
    check_choice("exponentiate", exponentiate, True, False)
    base = _ratio_base(fit) if exponentiate else None
    draws, modes = _shown(problem, draws), problem.likelihood.reported(modes)
    tables, known = [], {} if standardized else _mixing_by_site(fit)
    for name in draws:
        labels = np.array(parameter_labels(problem, {name: None}), dtype=object)
        at = columns if name == "coef" and columns is not None else slice(None)
        part = np.atleast_3d(draws[name])[..., at]
        mixed = Mixing(*known[name][:, at]) if name in known else None
        tables.append(describe_draws(part, list(labels[at]), prob, mixed))
        if mode:
            tables[-1]["map"] = np.ravel(modes[name])[at]
        if base and name in (*_ON_ETA, *of_hurdle):
            with np.errstate(over="ignore", invalid="ignore"):
                ratios = describe_draws(base**part, list(labels[at]), prob, mixed)
                ratios["map"] = base ** tables[-1]["map"]
            tables[-1] = ratios.assign(prob_positive=np.mean(base**part > 1, axis=(0, 1)))
        if name == "coef":  # A sign that was assumed has no probability.
            assumed = np.isin(np.arange(len(labels)), problem.columns.constrained)[at]
            tables[-1].loc[assumed, "prob_positive"] = np.nan
        if name == "coef" and selects(problem):
            tables[-1]["inclusion"] = np.mean(fit.draws[name][..., at] != 0, axis=(0, 1))
    for name, smooth in problem.schema.features.smooths.items():
        if (edf := fit.run.edf.get(scale_site(name))) is not None:
            edf = edf + len(smooth.linear)
            row = describe_draws(edf[..., None], [f"(edf {name})"], prob)
            tables.append(row.assign(map=np.median(edf) if mode else np.nan))
    table = pd.concat([part for part in tables if len(part)] or tables)
    if mode and problem.choices.one_scale and len(problem.columns.shrunk):
        drawn, held = (joint.prior.penalty(*joint.scales(v)[::-1]) for v in (modes | draws, modes))
        for name, weight, median in zip(held.names, drawn.weights, held.weights, strict=True):
            if np.ptp(weight) > 1e-12 * np.max(weight):
                row = describe_draws(weight[..., None], [f"({name})"], prob)
                table = pd.concat([table, row.assign(map=median)])
    last = table.index.isin(parameter_labels(problem, of_hurdle))
    return table.iloc[np.argsort(last, kind="stable")]


def _shown(problem: Problem, draws: Values) -> Values:
    """Return the reported draws, without any hyperparameter that has an entry for each column."""
    long = {n for n, hyper in problem.displays.items() if hyper.dimension and not hyper.prefix}
    return {n: values for n, values in problem.likelihood.reported(draws).items() if n not in long}


def _mixing_by_site(fit: Fit) -> Values:
    ends = np.cumsum([np.atleast_3d(draws).shape[2] for draws in fit.draws.values()])
    return dict(zip(fit.draws, np.hsplit(np.array(fit.run.mixing), ends), strict=False))


def with_differences(fit: Fit, prob: float, standardized: bool, exponentiate: bool) -> pd.DataFrame:
    """Return the summary, with the `LevelPairs` as differences too, after the coefficients."""
    table = summarize(fit, prob, standardized, exponentiate=exponentiate)
    if not len(second := LevelPairs.of(fit.problem).first + 1):
        return table
    differences = summarize(as_differences(fit)[0], prob, standardized, second, exponentiate)
    start = len(fit.problem.intercept_labels)
    end = start + len(fit.problem.schema.features.outside_smooths)
    return pd.concat([table[:end], differences[start : start + len(second)], table[end:]])


def covariance(fit: Fit) -> pd.DataFrame:
    draws = _shown(fit.problem, fit.draws)
    labels = parameter_labels(fit.problem, draws)
    if len(labels) ** 2 > MAX_VALUES:
        raise InputError(
            f"The covariance of {len(labels):,} parameters exceeds the limit of {MAX_VALUES:,} "
            "values. Take that of a few from the draws."
        )
    flat = side_by_side(draws).reshape(fit.predictor.count, -1)
    centred = flat - flat.mean(axis=0)
    return pd.DataFrame(centred.T @ centred / max(len(flat) - 1, 1), labels, labels)


def _ratio_base(fit: Fit) -> float:
    """Return the factor by which a unit of η multiplies the odds, the rate or the response."""
    transform = transform_of(fit.problem.schema)
    if base := np.e if fit.problem.kind.linked else transform and transform.log_base:
        return base
    raise InputError(
        "exponentiate gives ratios under a family, or for a response such as log(y). This model's "
        "coefficients are differences, so leave it out."
    )


def as_differences(fit: Fit) -> tuple[Fit, Array]:
    """Return the fit with each of its `LevelPairs` as one difference, and the columns to show."""
    pairs, problem = LevelPairs.of(fit.problem), fit.problem
    if not len(pairs.first):
        return fit, pairs.shown
    intercept, coef = pairs.moved(fit.draws["intercept"], fit.draws["coef"])
    known = Mixing(*map(np.copy, fit.run.mixing))
    changed = mixing(np.dstack([intercept, coef[..., pairs.first + 1]]))
    for old, new in zip(known, changed, strict=True):
        old[np.append(0, pairs.first + 2)] = new
    run = fit.run._replace(draws=fit.draws | {"intercept": intercept, "coef": coef}, mixing=known)
    if mode := fit.mode:
        mode = Mode(*pairs.moved(mode.intercept, mode.coef), effects=mode.effects, gaps=mode.gaps)
    schema = replace(problem.schema, features=replace(problem.schema.features, names=pairs.names))
    problem = replace(problem, data=replace(problem.data, _schema=schema))
    return replace(fit, problem=problem, run=run, mode=mode), pairs.shown


def printed(fit: Fit, prob: float) -> pd.DataFrame:
    """Return the summary as a printed result shows it."""
    fit, shown = as_differences(fit)
    return summarize(fit, prob, columns=shown)


def compare_map(fit: Fit, prob: float) -> pd.DataFrame:
    check_mode(fit.problem.prior)
    problem, of_hurdle = fit.problem, fit.problem.likelihood.modes
    draws = {n: value for n, value in fit.reported_draws.items() if n in (*_ON_ETA, *of_hurdle)}
    draws["coef"] = draws["coef"][..., problem.schema.features.outside_smooths]
    table = summarize(fit, prob)
    first = np.arange(len(table)) < len(problem.intercept_labels) + draws["coef"].shape[2]
    table = table[first | table.index.isin(parameter_labels(problem, of_hurdle))]
    table = table.assign(
        median=np.concatenate([marginals(np.atleast_3d(d), prob).median for d in draws.values()]),
        gap_in_sd=(table["map"] - table["mean"]) / table["sd"].where(table["sd"] > 0, np.inf),
        map_is_zero=table["map"] == 0,
    )
    return table[["map", "mean", "median", "lower", "upper", "gap_in_sd", "map_is_zero"]]
