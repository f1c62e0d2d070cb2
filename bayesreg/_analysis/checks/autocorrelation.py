"""A check for residuals that resemble their neighbours in time, or in the order of the rows."""

import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..._core.findings import Finding
from ..._data.formula.expressions import quoted
from ..._data.statistics.by_series import whitening_matrix
from ..._data.tables.column_types import floats, has_values, is_text
from ..._data.timeline import SERIES, TIME, neighbours
from ..._util.types import Array
from .cases import TIME_NAME, UNREADABLE, Cases, Explanation
from .clusters import missing_random_effect
from .curvature import curvature
from .random_slopes import missing_random_slope

_FALSE_ALARMS = 0.003
_LEAST = 0.15  # Below this correlation, an interval is too narrow by less than a sixth.
_MOST_SERIES_TRIED = 20


class _Order(NamedTuple):
    """A way to order the cases, with the position of each one's predecessor, or −1."""

    time: str | None
    series: str | None
    previous: Array

    def whitening(self, rho: float) -> Any:
        """Return the sparse matrix that turns AR(1) errors in this order into their innovations."""
        return whitening_matrix(self.previous, rho * (self.previous >= 0))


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
    orders = [order for order in _orders(cases) if np.sum(order.previous >= 0) >= 15]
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


def _accounts_for_it(other: Explanation, order: _Order, rho: float, error: float) -> bool:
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


def _finding(cases: Cases, order: _Order, rho: float) -> Finding:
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
    remedy = f"Use noise=AR1Noise({call}), or --ar1{flags} on the command line."
    if not problem.likelihood.compresses or problem.schema.noise_arguments:
        smooth = f"s({quoted(order.time)})" if order.time else "s(t), where t numbers the rows"
        remedy = f"AR1Noise needs plain Gaussian noise, so add a smooth of time: {smooth}."
    if not order.time:
        remedy += (
            " If the rows are not in time order, they are sorted by something that the model lacks."
        )
    return Finding("autocorrelation", cause, problem.prior.extending(remedy))


def _orders(cases: Cases) -> Iterator[_Order]:
    """Yield each order of time that the table suggests, and last those of its rows."""
    count = len(cases.positions)
    series: dict[str | None, Array] = {None: np.zeros(count, int)}
    for k, grouping in enumerate(cases.problem.schema.groups):
        if len(grouping.by) == 1 and not grouping.by[0].computed:
            series[grouping.name] = cases.rows.level[:, k]
    columns, times = cases.predictors | cases.others, list[Array]()
    for name, column in columns.items():
        if (time := _as_time(name, column)) is None:
            continue
        times.append(time)
        if np.all(time % 1 == 0) and (found := _series_for(name, time, series, columns)):
            previous, gap = neighbours({SERIES: found[1], TIME: time})
            usual = np.median(gap[gap > 0]) if gap.any() else 0
            yield _Order(name, found[0], np.where(gap <= 1.5 * usual, previous, -1))
    for label, codes in series.items():
        previous = neighbours({SERIES: codes, TIME: cases.positions})[0]
        now = np.flatnonzero(previous >= 0)
        if not _by_response(cases, now, previous[now]) or any(
            np.all(time[now] > time[previous[now]]) for time in times
        ):
            yield _Order(None, label, previous)


def _by_response(cases: Cases, now: Array, before: Array) -> bool:
    """Return whether the rows are sorted by y, overall or within cells."""
    steps = np.sign(cases.rows.y[now] - cases.rows.y[before])
    in_cell = np.isclose(cases.fitted[now], cases.fitted[before], rtol=1e-12, atol=0)
    if 2 * in_cell.sum() > len(steps):
        steps = steps[in_cell]
    rises, falls = np.sum(steps > 0), np.sum(steps < 0)
    return bool(min(rises, falls) < 0.1 * (rises + falls) or rises + falls <= 0.05 * len(steps))


def _as_time(name: str, column: pd.Series) -> Array | None:
    """Return a column as numbers if it holds dates, or if its name says that it holds times."""
    if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
        return None if column.isna().any() else pd.factorize(column, sort=True)[0]
    with suppress(*UNREADABLE):
        if TIME_NAME.search(name) and has_values(column) and np.isfinite(floats(column)).all():
            return floats(column)
        if (
            TIME_NAME.search(name)
            and is_text(column)
            and column.astype(str).str.match(r"\d{4}-\d\d").all()
        ):
            return pd.factorize(column.astype(str), sort=True)[0]
    return None


def _series_for(
    name: str, time: Array, series: dict[str | None, Array], columns: dict[str, pd.Series]
) -> tuple[str | None, Array] | None:
    """Return the first column, if one is needed, within whose levels no time is repeated."""
    ranks = pd.factorize(time)[0]

    def candidates() -> Iterator[tuple[str | None, Array]]:
        yield from series.items()
        for other in [other for other in columns if other != name][:_MOST_SERIES_TRIED]:
            with suppress(*UNREADABLE):
                yield other, pd.factorize(columns[other])[0] + 1

    for label, codes in candidates():
        long = len(np.unique(codes)) <= len(codes) / 4
        if long and pd.Index(codes * len(ranks) + ranks).is_unique:
            return label, codes
    return None
