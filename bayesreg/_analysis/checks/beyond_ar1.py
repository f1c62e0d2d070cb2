"""A check for autocorrelation that AR(1) errors leave in their innovations, as a season does."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import ndtri

from ..._core.findings import Finding
from ..._core.remedies import Remedy, Terms, row_numbers
from ..._data.formula.expressions import quoted
from ..._data.formula.smooths import DEFAULT_SIZE
from ..._data.tables.dates import DAY
from ..._data.timeline import SERIES, TIME, neighbours
from ..._util.types import Array
from .autocorrelation import lagged_correlation
from .cases import Cases, Explanation
from .score_test import score_test

_FALSE_ALARMS = 0.003
_LEAST = 0.25  # A weaker correlation between innovations does little to the intervals.
_LEAST_SHARE = 0.1  # So does a season that explains less of their variance.
_LONGEST_LAG, _FEWEST_PAIRS = 60, 20
_SHORTEST_SEASON = 3


def remaining_autocorrelation(cases: Cases) -> Explanation | None:
    """Test the innovations for a season, and then for a correlation at any lag."""
    if cases.problem.schema.timeline is None or cases.found:
        return None
    tests = {
        lag: lagged_correlation(cases.residual, earlier)
        for lag, earlier in _earlier_cases(cases).items()
    }
    least = -ndtri(_FALSE_ALARMS / 2 / max(len(tests), 1))
    clear = {lag: r for lag, (r, error) in tests.items() if abs(r) > max(least * error, _LEAST)}
    strongest = max(map(abs, clear.values()), default=0.0)
    # A cycle whose length wanders, as that of sunspots does, leaves far more than a season
    # explains.
    if period := _season(cases, list(tests), max(0.7 * strongest, _LEAST_SHARE)):
        return _of_season(cases, period)
    if not clear:
        return None
    lag = next(lag for lag, r in clear.items() if abs(r) > 0.7 * strongest)
    finding = Finding(
        "remaining autocorrelation",
        f"The errors are not AR(1): their innovations still have a correlation of {clear[lag]:.2f} "
        f"at a lag of {lag}, so the intervals and the forecasts may be wrong.",
        "Look for a missing predictor, such as an earlier value of one. For ARMA errors, use "
        "SARIMAX in statsmodels or corARMA in nlme.",
    )
    return Explanation(finding, explains_everything=True)


def _earlier_cases(cases: Cases) -> dict[int, Array]:
    """Return by lag the position of the case that many steps before each one, or −1."""
    series, time = (cases.rows.columns[name].astype(int) for name in (SERIES, TIME))
    gap = neighbours(dict(cases.rows.columns))[1]
    if not gap.any():
        return {}
    step = int(np.quantile(gap[gap > 0], 0.5, method="lower"))
    known, earlier = pd.MultiIndex.from_arrays([series, time]), {}
    for lag in step * np.arange(1, _LONGEST_LAG + 1):
        found = known.get_indexer(pd.MultiIndex.from_arrays([series, time - lag]))
        if np.sum(found >= 0) >= max(_FEWEST_PAIRS, len(time) / 2):
            earlier[int(lag)] = found
    return earlier


def _season(cases: Cases, periods: list[int], least_share: float) -> int | None:
    """Return the likeliest period, if its season explains this share of the residuals' variance."""
    residual = cases.net(cases.residual)
    spare = len(residual) - len(cases.basis.T)
    phases = {period: _phases(cases, period) for period in periods}
    phases = {k: at for k, at in phases.items() if _SHORTEST_SEASON <= at.max() + 1 <= spare / 3}
    if not phases:
        return None

    def gain(period: int) -> float:
        """Return the fit of the phases' means, less the penalty of the AIC."""
        totals, sizes = np.bincount(phases[period], residual), np.bincount(phases[period])
        return np.sum(totals**2 / sizes) / residual.var() - 2 * len(sizes)

    period = max(phases, key=gain)
    count = phases[period].max() + 1
    chance, statistic = score_test(cases, residual, np.eye(count)[phases[period]])
    share = (statistic - count) / (statistic + spare - count)
    return period if chance * len(phases) < _FALSE_ALARMS and share >= least_share else None


def _phases(cases: Cases, period: int) -> Array:
    return pd.factorize(cases.rows.columns[TIME] % period)[0]


def _of_season(cases: Cases, period: int) -> Explanation:
    finding = Finding(
        "season",
        f"The residuals have a season: they repeat every {period} steps, which AR(1) errors cannot "
        "follow, so the intervals and the forecasts are wrong.",
        f"Number the steps in a column t, and look at the term s(t, period={period}).",
    )
    return cases.explained(finding, _periodic_smooth(cases, period), explains_everything=True)


def _periodic_smooth(cases: Cases, period: int) -> Iterator[Remedy]:
    timeline, count = cases.problem.schema.timeline, _phases(cases, period).max() + 1
    assert timeline is not None
    size = f", k={count}" if count > DEFAULT_SIZE else ""
    prose = f"added a periodic smooth for a season of {period} steps"
    # A term counts dates in days.
    units = {"number": 1, "month": 365.25 / 12, "local time": 1 / DAY, "duration": 1 / DAY}
    if timeline.time and timeline.unit in units:
        length = period * timeline.step * units[timeline.unit]
        yield Remedy((Terms((f"s({quoted(timeline.time)}, period={length:.10g}{size})",)),), prose)
    elif not timeline.inputs and cases.trial.call.table is not None:
        steps = row_numbers(cases.trial.call)
        yield Remedy((steps, Terms((f"s({steps.name}, period={period}{size})",))), prose)
