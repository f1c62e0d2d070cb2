"""A check for residuals that resemble their neighbours in time, or in the order of the rows."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..._core.findings import Finding
from ..._core.remedies import Change, NewColumn, Remedy, Terms
from ..._data.formula.expressions import quoted
from ..._data.formula.smooths import DEFAULT_SIZE
from ..._data.tables.column_types import floats, is_numeric, label, missing_in
from ..._util.types import Array
from .cases import Cases, Explanation, Rival, orthonormal
from .curvature import spline
from .orders import Order, orders_of, places_in_series

_FALSE_ALARMS = 0.003
_LEAST = 0.15  # Below this correlation, an interval is too narrow by less than a sixth.
_FEWEST_PAIRS, _MOST_RIVALS = 15, 4


def lagged_correlation(residual: Array, earlier: Array) -> tuple[float, float]:
    """Return the correlation with the cases at `earlier`, and its standard error if there is none.

    A position of −1 marks a case that has no earlier one.
    """
    scores = np.clip(residual - residual.mean(), -3 * residual.std(), 3 * residual.std())
    now, before = scores[earlier >= 0], scores[earlier[earlier >= 0]]
    products, size = now * before, np.sqrt((now @ now) * (before @ before)) or 1.0
    return products.sum() / size, max(np.linalg.norm(products) / size * 0.75, len(now) ** -0.5)


def autocorrelation(cases: Cases) -> Iterator[Rival]:
    """Test the lag-1 correlation in each order. Columns that give one order are one rival."""
    if cases.problem.schema.timeline or cases.problem.training.row_cov:
        return
    alike: dict[bytes, list[Order]] = {}
    for order in orders_of(cases):
        if np.sum(order.previous >= 0) >= _FEWEST_PAIRS:
            alike.setdefault(order.previous.tobytes(), []).append(order)
    least = -ndtri(_FALSE_ALARMS / max(len(alike), 1))
    tests = [
        (*lagged_correlation(cases.residual, same[0].previous), same) for same in alike.values()
    ]
    clear = [
        (rho / error, rho, same) for rho, error, same in tests if rho >= max(_LEAST, least * error)
    ]
    for _, rho, same in sorted(clear, key=lambda test: -test[0])[:_MOST_RIVALS]:
        yield _rival(cases, sorted(same, key=_awkwardness), rho)


def _awkwardness(order: Order) -> tuple[bool, ...]:
    """Rank the ways to name one order. Named columns still hold if the rows are shuffled."""
    return bool(order.made), len(order.series) > 1, order.time is None


def _rival(cases: Cases, same: list[Order], rho: float) -> Rival:
    order = same[0]
    where = f"in the order of {order.time!r}" if order.time else "from one row to the next"
    if order.series:
        where += f" within each {' and '.join(map(repr, order.series))}"
    cause = (
        f"The residuals are autocorrelated: {where} they have a correlation of {rho:.2f}, so the "
        "intervals are too narrow, and a trend can look like an effect."
    )
    remedies = [remedy for each in same for remedy in _ar1(cases, each)]
    if remedies:
        advice = _obstacle(cases, order, remedies[0])
        remedies += _ar1_by_rank(cases, order)
    else:
        advice, remedies = _without_ar1(order), list(_smooth_of_time(cases, order))
    # Residuals understate a high ρ, and whitening too little would leave false curves.
    whitening = order.whitening(min(rho + min(rho, 1 - rho) / 2, 0.995))
    explanation = Explanation(Finding("autocorrelation", cause, advice), whitening=whitening)
    return Rival(
        explanation, remedies, previous=order.previous, head_start=_head_start(cases, order)
    )


def _head_start(cases: Cases, order: Order) -> float:
    """Favour what the design implies. Links between its series can gain a little by chance."""
    if any(order.series == (grouping.name,) for grouping in cases.problem.schema.groups):
        return 4.0 if order.time else 3.0
    if order.time:
        return 1.0
    return -1.0 if order.series else 0.0


def _ar1(cases: Cases, order: Order) -> Iterator[Remedy]:
    changes: list[Change] = cases.supplying([order.time, *order.series])
    series = order.series[0] if order.series else None
    if order.made:
        changes.append(order.made)
    if len(order.series) > 1:
        series = cases.trial.call.unused_name("series")
        meaning = f"joins {' and '.join(map(repr, order.series))}"
        changes.append(NewColumn(series, meaning, partial(_joined, order.series), order.series))
    prose = "let the errors follow a first-order autoregressive process"
    if order.series:
        prose += f" within each {' and '.join(order.series)}"
    doubt = "If that is no order in time, the rows are sorted by something that the model lacks."
    for errors in cases.trial.noise(lambda model, old: model._with_ar1(old, order.time, series)):
        yield Remedy((*changes, errors), prose, "" if order.is_sure else doubt)


def _ar1_by_rank(cases: Cases, order: Order) -> Iterator[Remedy]:
    """Number the visits of a panel whose series share some unevenly spaced whole times."""
    labels = cases.labels.get(order.time or "")
    if order.time and order.series and labels and labels.numbers is not None and labels.shared:
        name, meaning = cases.trial.call.unused_name("step"), f"ranks the values of {order.time!r}"
        made = NewColumn(name, meaning, partial(_ranks, order.time), (order.time,))
        yield from _ar1(cases, order._replace(time=name, made=made))


def _joined(names: tuple[str, ...], table: pd.DataFrame) -> Any:
    return (
        table[names[0]]
        .map(label)
        .astype(str)
        .str.cat(table[names[1]].map(label).astype(str), sep=":")
        .array
    )


def _ranks(name: str, table: pd.DataFrame) -> Array:
    return pd.Series(floats(table[name])).rank(method="dense").to_numpy()


def _obstacle(cases: Cases, order: Order, remedy: Remedy) -> str:
    """Say why AR(1) errors cannot have these times as they are, if that is so."""
    if order.time not in cases.columns:
        return "Look at what orders the rows."
    if missing_in(cases.columns[order.time]).any():
        reason = f"First fill in {order.time!r} where it is missing, or drop those rows."
    elif not (reason := cases.trial.refusal(remedy)):
        return "Apply the earlier remedy first, and look again."
    return f"The times need mending before you can {remedy.words}. {reason}"


def _without_ar1(order: Order) -> str:
    if not order.is_sure:
        return "Look for what orders the rows, which may be a predictor or a grouping to add."
    return (
        "AR(1) errors cannot be combined with this model. Combine the rows into longer periods, "
        "or use a tool that has them for this response, such as glmmTMB."
    )


def _smooth_of_time(cases: Cases, order: Order) -> Iterator[Remedy]:
    """Yield the least smooth that leaves no autocorrelation, for a model without AR(1) errors."""
    features, time = cases.problem.schema.features, order.time
    if not (time and order.is_sure) or order.made:
        return
    own = [f for f in features.factors if f.inputs == (time,) and not f.indicator]
    if any(factor.parts for factor in own):
        return
    column = cases.columns[time]
    x = floats(column) if is_numeric(column) else 1.0 * places_in_series(order.previous)[0]
    for size in (k for k in (DEFAULT_SIZE, 20, 40) if k <= max(len(x) / 5, DEFAULT_SIZE)):
        curves = orthonormal(cases.net(cases.weighted(spline(np.nan_to_num(x), size))))
        left = cases.net(cases.residual)
        rho, error = lagged_correlation(left - curves @ (left @ curves), order.previous)
        # A penalised smooth takes up less than these columns do.
        if rho + size / len(x) < max(_LEAST, 2 * error):
            smooth = f"s({quoted(time)}{'' if size == DEFAULT_SIZE else f', k={size}'})"
            old = (quoted(time),) if time in features.term_of else ()
            changes = (*cases.supplying([time]), Terms((smooth,), old, (time,)))
            yield Remedy(changes, f"added a smooth trend in {time}")
            return
