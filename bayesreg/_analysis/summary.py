"""Tables of the posterior: its summary, and its comparison with the MAP."""

import numpy as np
import pandas as pd

from .._engine.posterior.convergence import Mixing, mixing, standard_error
from .._engine.posterior.sample import side_by_side
from .._util.errors import InputError, tail_probabilities
from .._util.types import Array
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
    problem, spec = fit.problem, fit.problem.spec
    draws, modes = dict(fit.draws), dict(spec.hyperparameters)
    if fit.estimate:
        modes |= {"intercept": fit.estimate.intercept, "coef": fit.estimate.coef}
    if standardized:
        statistics = problem.statistics
        means, sds = (
            (statistics.origin + statistics.plain_mean)[:-1],
            statistics.spread(spec.intercept)[:-1],
        )
        for values in (draws, modes) if fit.estimate else (draws,):
            if spec.intercept:
                values["intercept"] = values["intercept"] + values["coef"] @ means
            values["coef"] = values["coef"] * sds
    draws.pop("local_scale", None)
    labels = parameter_labels(problem, draws)
    shown = np.isin(parameter_labels(problem, fit.draws), labels)
    known = None if standardized else Mixing(*(part[shown] for part in fit.run.mixing))
    table = describe_draws(side_by_side(draws), labels, prob, known)
    if fit.estimate:
        table["map"] = np.concatenate([np.ravel(modes[name]) for name in draws])
        if problem.choices.one_scale and problem.penalized.any():
            values = spec.hyperparameters | draws
            penalty = spec.prior.penalty(spec.common_scale(values), values["sigma"])
            if np.ptp(penalty) > 1e-12 * np.max(penalty):
                row = describe_draws(penalty[..., None], ["(penalty)"], prob)
                row["map"] = spec.prior.penalty(spec.common_scale(modes), modes["sigma"])
                table = pd.concat([table, row])
    return table


def compare_map(fit: Fit, prob: float) -> pd.DataFrame:
    if fit.estimate is None:
        raise InputError(NO_MAP)
    draws = {name: value for name, value in fit.draws.items() if name in ("intercept", "coef")}
    labels = parameter_labels(fit.problem, draws)
    table = summarize(fit, prob).iloc[: len(labels)]
    table = table.assign(
        median=np.median(side_by_side(draws), axis=(0, 1)),
        gap_in_sd=(table["map"] - table["mean"]) / table["sd"].where(table["sd"] > 0, np.inf),
        map_is_zero=table["map"] == 0,
    )
    return table[["map", "mean", "median", "lower", "upper", "gap_in_sd", "map_is_zero"]]


NO_MAP = "The horseshoe has no MAP: its density is unbounded at zero. Use fit() and its summary."
