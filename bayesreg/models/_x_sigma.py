"""Errors in x: what they can be combined with, and the priors of the true values' population."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import numpyro.distributions as dist
from scipy.special import chdtrc

from .._core.correlations import Correlations
from .._core.effective_variance import least_chi_square
from .._core.prior import SelectionPrior
from .._core.true_predictors import CORRELATION, MEAN, SD, TruePredictors
from .._data.design import Design
from .._data.formula.parser import group_terms, has_smooth
from .._data.x_sigma import X_SIGMA
from .._util.errors import InputError
from ._observations.errors_in_x import ErrorsInX
from .noise import NormalNoise

_CHANCE = 0.01  # The errors alone must be this unlikely to give a column its spread.


def check_combination(model: Any, formula: Any, arguments: Collection[str]) -> None:
    """Refuse, before the data is read, whatever is not built for errors in x."""
    shrinkage, noise = model._shrinkage(), model.noise
    formula = formula if isinstance(formula, str) else None
    for other, present in [
        (f"family={model.family!r}", model.family != "gaussian"),
        (type(noise).__name__, not isinstance(noise, NormalNoise)),
        ("noise terms", noise.terms is not None),
        ("row_cov", "row_cov" in arguments),
        ("a censored response", "censored" in arguments),
        ("random effects", group_terms(formula)),
        ("a smooth", has_smooth(formula)),
    ]:
        if present:
            raise InputError(
                f"x_sigma cannot be combined with {other}. It needs independent Gaussian noise and "
                "fixed effects alone. Leave one of the two out."
            )
    if issubclass(model._kind(), SelectionPrior):
        raise InputError(f"x_sigma cannot be combined with {type(model).__name__}. Use Horseshoe.")
    if model.treatment is not None and shrinkage.unpenalized is not None:
        raise InputError(
            "x_sigma cannot be combined with a treatment among penalised columns. Use "
            "LeastSquares, or list the treatment and its confounders in unpenalized."
        )
    small = "Under x_sigma the errors in x may explain all the scatter, so σ can be near zero"
    if model.sigma == "jeffreys":
        raise InputError(f"{small}, and Jeffreys' prior gives no posterior. Leave out sigma.")
    if getattr(model, "scale_by_sigma", False):
        raise InputError(f"{small}, and scale_by_sigma would then remove every effect. Omit it.")
    if shrinkage.textbook and model.sigma is None and "row_sigma" not in arguments:
        raise InputError(
            f"{small}, and a penalty is relative to σ². Give sigma or row_sigma, or use "
            "prior_scale in place of the penalty."
        )


def with_population(likelihood: ErrorsInX, rows: Design) -> ErrorsInX:
    """Return the likelihood with the parameters of the true predictors, and their priors.

    Under a flat prior the slope is free to grow as the true sd falls. So a prior on that sd which
    stays above zero at the origin, as a half-t does, would leave the posterior improper.
    """
    names = rows.schema.features.names
    if rows.counts.sum() <= len(names) + 1:
        raise InputError(
            f"x_sigma needs more rows than the {len(names) + 1:,} parameters that give the true "
            f"values their mean and sd, and there are {rows.counts.sum():,.10g}. Use fewer columns."
        )
    truth = TruePredictors.of(rows, [names.index(name) for name in rows.schema.x_sigma])
    _check_identified(truth, rows)
    spread = np.sqrt(np.average(truth.measured(rows.X) ** 2, 0, rows.counts))
    wide, sds = np.repeat(10 * spread, len(truth.basis) + 1), truth.estimates(rows)[SD]
    priors: dict[str, dist.Distribution] = {
        MEAN: dist.Normal(0.0, wide, validate_args=False),
        SD: dist.LogNormal(np.log(sds), np.ones(len(sds)), validate_args=False),
    }
    if len(sds) > 1:
        priors[CORRELATION] = Correlations(len(sds))
    hyperparameters = likelihood.hyperparameters | priors
    return replace(likelihood, hyperparameters=hyperparameters, true_predictors=truth)


def _check_identified(truth: TruePredictors, rows: Design) -> None:
    """Refuse a column whose true values may, for all that the data show, follow from the others."""
    exact, measured = truth.regressors(rows.X), truth.measured(rows.X)
    errors = rows.columns[X_SIGMA] ** 2
    for j, name in enumerate(rows.schema.x_sigma):
        others = np.hstack([exact, np.delete(measured, j, 1)])
        variances = np.hstack([0 * exact, np.delete(errors, j, 1)])
        value, dof = least_chi_square(others, measured[:, j], variances, errors[:, j], rows.counts)
        if chdtrc(dof, value) > _CHANCE:
            given = ", given the other predictors" if len(others.T) > 1 else ""
            raise InputError(
                f"The errors in {name!r} are so large that they could explain all of its "
                f"variation{given} (χ² {value:,.1f} on {dof:,.10g} df), so the data cannot "
                "identify its slope. Check that x_sigma holds standard deviations in the column's "
                "units. If it does, measure more precisely, or over a wider range."
            )
