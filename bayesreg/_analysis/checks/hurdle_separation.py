"""A check that the data bound a hurdle's coefficients. Under separation, only their prior does."""

import numpy as np

from ..._core.findings import Finding
from ..._data.encoding.encoding import term_inputs
from ..._util.errors import listed
from ..fit import Fit
from .trial import Trial

# Separation cuts off half of a Gaussian prior or more. What is left has about half of its sd, and
# a mean that is 1.3 of its own sds from zero, or further. Collinear terms stay centred near zero.
_LEAST_WIDTH, _LEAST_DISTANCE = 0.35, 1.2


def separated_zeros(fit: Fit, trial: Trial) -> Finding | None:
    problem = fit.problem
    if not problem.kind.has_hurdle or problem.rows is None:
        return None
    name, site = problem.schema.response, fit.predictor.two_parts.hurdle_site
    if problem.rows.y.all():
        return Finding(
            "no zeros",
            f"{name!r} is never zero, so the hurdle's coefficients come from their prior, and so "
            "does the small share of zeros that the fit predicts.",
            "If the zeros were left out by mistake, put them back. If there can be none, read only "
            "the coefficients of the formula.",
        )
    slopes, prior = fit.predictor.values[site][:, 1:], problem.joint.learned[site]
    mean, sd = slopes.mean(axis=0), slopes.std(axis=0)
    is_wide = sd > _LEAST_WIDTH * np.linalg.norm(prior.root[1:], axis=1)
    if not len(at := np.flatnonzero(is_wide & (np.abs(mean) > _LEAST_DISTANCE * sd))):
        return None
    columns = term_inputs([problem.schema.noise.columns[j].term for j in at])
    return Finding(
        "separated zeros",
        f"For some rows, {listed(columns)} all but decides whether {name!r} is zero (separation). "
        "The data then give the sign of the hurdle's coefficient, and its prior gives the size.",
        "Report that as an effect on the mean, and not as an odds ratio, or merge rare levels.",
        columns[0],
    )
