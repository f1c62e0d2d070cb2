"""A check for residuals that resemble their neighbours in time, or in the order of the rows."""

import shlex

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..._core.findings import Finding
from ..._data.formula.expressions import quoted
from ..._data.tables.column_types import missing_in
from ..._data.timeline import TimeColumns, Timeline
from ..._util.audience import flag
from ..._util.errors import InputError, ModelWarning
from ..._util.threads import ignoring
from ..._util.types import Array
from .cases import TIME_NAME, Cases, Explanation
from .clusters import missing_random_effect
from .curvature import curvature
from .orders import Order, orders_of, table_columns
from .random_slopes import missing_random_slope

_FALSE_ALARMS = 0.003
_LEAST = 0.15  # Below this correlation, an interval is too narrow by less than a sixth.


def lagged_correlation(residual: Array, earlier: Array) -> tuple[float, float]:
    """Return the correlation with the cases at `earlier`, and its standard error if there is none.

    A position of −1 marks a case that has no earlier one.
    """
    scores = np.clip(residual - residual.mean(), -3 * residual.std(), 3 * residual.std())
    now, before = scores[earlier >= 0], scores[earlier[earlier >= 0]]
    products, size = now * before, np.sqrt((now @ now) * (before @ before)) or 1.0
    return products.sum() / size, max(np.linalg.norm(products) / size * 0.75, len(now) ** -0.5)


def autocorrelation(cases: Cases) -> Explanation | None:
    """Test the lag-1 correlation, and then whether groups or a missing curve account for it."""
    problem = cases.problem
    if problem.schema.timeline or problem.training.has_counts or problem.training.row_cov:
        return None
    orders = [order for order in orders_of(cases) if np.sum(order.previous >= 0) >= 15]
    tests = [lagged_correlation(cases.residual, order.previous) for order in orders]
    scores = [rho / error * (rho >= _LEAST) for rho, error in tests]
    if not orders or max(scores) < -ndtri(_FALSE_ALARMS / len(orders)):
        return None
    # The orders that name their columns come first, and are preferred if they do about as well.
    k = next(k for k, score in enumerate(scores) if score >= 0.9 * max(scores))
    order, (rho, error) = orders[k], tests[k]

    finding = _finding(cases, order, rho)
    for rival in (missing_random_effect, missing_random_slope, curvature):
        if (other := rival(cases)) is None:
            continue
        if _accounts_for_it(other, order, rho, error):
            return other
        # A curve that remains after whitening is a cause of its own. A high ρ errs towards none.
        if rival is curvature and curvature(
            cases.whitened(order.whitening((1 + min(rho, 0.99)) / 2))
        ):
            return other._replace(check_again=True)
        if rival is missing_random_slope:
            also = f"A random slope may do as well. {other.finding.remedy}"
            finding = finding._replace(remedy=f"{finding.remedy} {also}")

    innovations = order.whitening(min(rho, 0.995)) @ cases.residual
    return Explanation(finding, innovations, explains_everything=bool(order.time) or rho > 0.6)


def _accounts_for_it(other: Explanation, order: Order, rho: float, error: float) -> bool:
    """Return whether another cause is the likelier one.

    That takes less if no column holds times, as such rows are often sorted by a group or a
    predictor.
    """
    assert other.leftover is not None
    grouped = other.finding.code == "clustering" and not TIME_NAME.search(other.finding.column)
    if grouped and not order.time:
        return True
    # Fitting anything to the residuals lowers their correlation by about the second term.
    left = lagged_correlation(other.leftover, order.previous)[0]
    left += other.used / (len(other.leftover) - other.used)
    return left < max(2 * error, (0.3 if order.time else 0.6) * rho)


def _finding(cases: Cases, order: Order, rho: float) -> Finding:
    problem = cases.problem
    where = f"in the order of {order.time!r}" if order.time else "from one row to the next"
    where += f" within each {order.series!r}" * bool(order.series)
    cause = (
        f"The residuals are autocorrelated: {where} they have a correlation of {rho:.2f}, so the "
        "intervals are too narrow, and a trend can look like an effect."
    )
    named = {"time": order.time, "series": order.series}
    call = ", ".join(f"{option}={name!r}" for option, name in named.items() if name)
    flags = "".join(f" --{option} {shlex.quote(name)}" for option, name in named.items() if name)
    if problem.likelihood.compresses and not problem.schema.noise_arguments:
        remedy = f"Use noise=AR1Noise({call}){flag(f'--ar1{flags}')}."
        remedy += _obstacle(cases, order)
    else:
        remedy = _smooth_of_time(cases, order)
    if not order.time:
        remedy += (
            " If the rows are not in time order, they are sorted by something that the model lacks."
        )
    return Finding("autocorrelation", cause, problem.prior.extending(remedy))


def _obstacle(cases: Cases, order: Order) -> str:
    """Return a sentence on why `AR1Noise` would refuse these times as they are, if it would."""
    named, columns = TimeColumns(order.time, order.series), table_columns(cases)
    if order.time is None:
        return ""
    values = {
        n: columns[n].array if n in columns else cases.rows.table_column(n) for n in named.inputs
    }
    frame = pd.DataFrame(values, cases.rows.labels)
    if (lacking := missing_in(frame[order.time])).any():
        return f" First fill in {order.time!r} where it is missing, or drop those rows."
    try:
        with ignoring(ModelWarning, "The values of .* are usually"):
            Timeline.learn(named, frame, ~lacking)
    except InputError as error:
        return f" The times need mending first. {error}"
    return ""


def _smooth_of_time(cases: Cases, order: Order) -> str:
    """Return the remedy for a model that cannot have AR(1) errors."""
    factors = cases.problem.schema.features.factors
    if any(f.is_smooth and f.inputs[0] == order.time for f in factors):
        return (
            "AR1Noise needs plain Gaussian noise. Raise the k of the smooth of time, or combine "
            "the rows into longer periods. Otherwise use a tool with AR(1) errors for this "
            "response, such as glmmTMB."
        )
    smooth = f"s({quoted(order.time)})" if order.time else "s(t), where t numbers the steps"
    return f"AR1Noise needs plain Gaussian noise, so add a smooth of time: {smooth}."
