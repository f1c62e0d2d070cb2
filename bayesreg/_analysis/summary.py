"""Tables of the posterior: its summary, and its comparison with the MAP."""

import numpy as np
import pandas as pd

from .._core.refusals import check_mode
from .._engine.posterior.convergence import Mixing, mixing, standard_error
from .._engine.posterior.sample import side_by_side
from .._util.errors import tail_probabilities
from .._util.types import Array, Values
from .fit import Fit, parameter_labels


def describe_draws(
    draws: Array, labels: list[str], prob: float, known: Mixing | None = None
) -> pd.DataFrame:
    """One row for each parameter of draws shaped (chain, draw, parameter)."""
    flat = draws.reshape(draws.shape[0] * draws.shape[1], len(labels))
    lower, upper = np.quantile(flat, tail_probabilities(prob), axis=0)
    ess, r_hat = known or mixing(draws)
    columns = {
        "mean": flat.mean(axis=0),
        "sd": flat.std(axis=0, ddof=int(len(flat) > 1)),
        "lower": lower,
        "upper": upper,
        "map": np.nan,
        "prob_positive": np.mean(flat > 0, axis=0),
        "mcse": standard_error(draws),
        "ess": ess,
        "r_hat": r_hat,
    }
    return pd.DataFrame(columns, index=labels)


def summarize(fit: Fit, prob: float, standardized: bool = False) -> pd.DataFrame:
    problem, joint, mode = fit.problem, fit.held.joint, fit.mode
    long = {name for name, hyper in problem.hypers.items() if hyper.dimension and not hyper.prefix}
    draws = {name: values for name, values in fit.draws.items() if name not in long}
    modes: Values = joint.given | ({"intercept": mode.intercept, "coef": mode.coef} if mode else {})
    if standardized:
        means = (problem.statistics.origin + problem.statistics.plain_mean)[:-1]
        for values in (draws, modes) if mode else (draws,):
            if joint.intercept:
                values["intercept"] = values["intercept"] + values["coef"] @ means
            values["coef"] = values["coef"] * problem.statistics.spread(joint.intercept)[:-1]
    labels = parameter_labels(problem, draws)
    shown = np.isin(parameter_labels(problem, fit.draws), labels)
    known = None if standardized else Mixing(*(part[shown] for part in fit.run.mixing))
    table = describe_draws(side_by_side(draws), labels, prob, known)
    if mode is None:
        return table
    table["map"] = np.concatenate([np.ravel(modes[name]) for name in draws])
    if problem.choices.one_scale and len(problem.columns.shrunk):
        drawn, held = (joint.prior.penalty(*joint.scales(v)[::-1]) for v in (modes | draws, modes))
        for name, weight, median in zip(held.names, drawn.weights, held.weights, strict=True):
            if np.ptp(weight) > 1e-12 * np.max(weight):
                row = describe_draws(weight[..., None], [f"({name})"], prob)
                table = pd.concat([table, row.assign(map=median)])
    return table


def compare_map(fit: Fit, prob: float) -> pd.DataFrame:
    check_mode(fit.problem.prior)
    draws = {name: value for name, value in fit.draws.items() if name in ("intercept", "coef")}
    labels = parameter_labels(fit.problem, draws)
    table = summarize(fit, prob).iloc[: len(labels)]
    table = table.assign(
        median=np.median(side_by_side(draws), axis=(0, 1)),
        gap_in_sd=(table["map"] - table["mean"]) / table["sd"].where(table["sd"] > 0, np.inf),
        map_is_zero=table["map"] == 0,
    )
    return table[["map", "mean", "median", "lower", "upper", "gap_in_sd", "map_is_zero"]]
