"""Times of every kind count the same steps, and so give the fit and the forecast of 0, 1, 2, …"""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import bayesreg as br

RHO, FITTED = 0.8, 50
random = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": random.normal(size=60)})
TABLE["y"] = 1 + TABLE.x + signal.lfilter([1], [1, -RHO], random.normal(size=60))
STEPS = np.arange(60)


def fixed(**columns):
    return br.LeastSquares(sigma=1.7, noise=br.AR1Noise(**columns, rho=RHO))


def expected(table=TABLE, series=None):
    """Return the regression and the forecasts of the rows after the first 50, by dense algebra."""
    steps = np.arange(len(table)) % 60
    V = RHO ** np.abs(np.subtract.outer(steps, steps))
    V *= True if series is None else np.equal.outer(series, series)
    A, y, past = np.column_stack([np.ones(len(table)), table.x]), table.y.to_numpy(), steps < FITTED
    Q = np.linalg.inv(V[past][:, past])
    line = A @ np.linalg.solve(A[past].T @ Q @ A[past], A[past].T @ Q @ y[past])
    return line, line[~past] + V[~past][:, past] @ Q @ (y - line)[past]


def forecast(fitted, new=None):
    new = fitted if new is None else new
    estimate = fixed(time="t").map("y ~ x", TABLE.assign(t=fitted)[:FITTED])
    return estimate.predict(TABLE.assign(t=new)[FITTED:])


def through_csv(times):
    return pd.read_csv(io.StringIO(pd.DataFrame({"t": times}).to_csv(index=False))).t


def every(frequency, start="2019-01-01", **options):
    return pd.date_range(start, periods=60, freq=frequency, **options)


BERLIN = {"tz": "Europe/Berlin"}
TIMES = {
    "multiples of 15": 15 * STEPS,
    "seconds since 1970": 1_700_000_000 + 3600 * STEPS,
    "May first": every("D", "2023-05-01").strftime("%d-%b-%Y"),
    "Jan 1974": every("MS", "1974-01-01").strftime("%b %Y"),
    "01/2011": every("MS").strftime("%m/%Y"),
    "1990 Q1": pd.period_range("1990", periods=60, freq="Q").strftime("%Y Q%q"),
    "2021-W49": every("7D", "2020-11-02").strftime("%G-W%V"),
    "days first, and later unclear": every("D", "2023-03-12").strftime("%d.%m.%Y"),
    "months first, with hours": every("6h", "2023-01-31").strftime("%m/%d/%Y %I:%M %p"),
    "durations": pd.to_timedelta(90 * STEPS, "min"),
    "last trading days": every("BME"),
    "first trading days": every("BMS"),
    "last trading days of quarters": every("BQE"),
    "third Fridays": every("WOM-3FRI"),
    "the 30th": [pd.Timestamp("2019-01-30") + pd.DateOffset(months=int(k)) for k in STEPS],
    "every 28 days": every("28D"),
    "month starts with a zone": every("MS", **BERLIN),
    "days with a zone": every("D", "2024-02-08", **BERLIN),
    "hours with a zone": every("h", "2024-10-25", **BERLIN),
    "every six hours of the clock": every("6h", "2024-03-25").tz_localize("Europe/Berlin"),
    **{f"periods {f}": pd.period_range("1990", periods=60, freq=f) for f in "YQMWDh"},
    "fiscal quarters": pd.period_range("1990", periods=60, freq="Q-MAR"),
}


@pytest.mark.parametrize("name", TIMES)
def test_every_kind_of_time_gives_the_same_forecast(name):
    times = TIMES[name]
    text = through_csv(times)
    for fitted, new in (times, times), (times, text), (text, text):
        assert_allclose(forecast(fitted, new), expected()[1])


def test_months_are_read_from_the_local_clock():
    months = every("MS", **BERLIN)
    assert_allclose(forecast(months, months.strftime("%Y-%m-%dT%H:%M:%S.%f%z")), expected()[1])
    with pytest.raises(br.InputError, match="not at the fit's hour in the fit's zone"):
        forecast(months, months.tz_convert("UTC"))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (every("7D", "2020-01-06"), every("7D", "2020-03-04 09:00")),
        (every("ME"), every("MS") + pd.Timedelta(days=14)),
        (every("3MS"), every("3MS", "2019-02-01")),
        (30 * STEPS, 30 * STEPS + 7),
    ],
    ids=["weeks", "months", "quarters", "numbers"],
)
def test_series_may_start_on_different_days(first, second):
    other = TABLE[::-1].assign(g="b", t=np.asarray(second))
    panel = pd.concat([TABLE.assign(g="a", t=first), other], ignore_index=True)
    past = panel.index % 60 < FITTED
    estimate = fixed(time="t", series="g").map("y ~ x", panel[past])
    forecasts = expected(panel, panel.g.to_numpy())[1]
    assert_allclose(estimate.predict(panel[~past]), forecasts)
    assert_allclose(estimate.predict(panel[-1:]), forecasts[-1])


def test_a_new_row_must_lie_on_the_steps_of_its_own_series():
    mondays, fridays = every("7D", "2020-01-06"), every("7D", "2020-01-10")
    panel = pd.concat([TABLE.assign(g="a", t=mondays), TABLE.assign(g="b", t=fridays)])
    estimate = fixed(time="t", series="g").map("y ~ x", panel)
    with pytest.raises(br.InputError, match="between two of the fit's steps"):
        estimate.predict({"x": 0.0, "g": "b", "t": mondays[-1] + pd.Timedelta(days=14)})


@pytest.mark.parametrize(
    ("times", "written"),
    [
        (every("7D", "2023-06-05"), "%G%V"),
        (every("7D", "2023-01-16"), "%G%V"),  # Only the new rows reach the next year.
        (every("MS"), "%y%m"),
        (every("3MS"), "%Y%m"),
        (every("D", "2023-12-01"), "%Y%j"),
        (every("7D"), "%Y%m%d"),
        (every("MS"), "%Y%m%d"),
        (every("15min"), "%H%M"),
        (every("h"), "%Y%m%d%H"),
    ],
)
def test_the_digits_of_dates_are_not_taken_for_numbers(times, written):
    with pytest.raises(br.InputError, match="look like dates"):
        forecast(times.strftime(written).astype(int))


def test_plain_numbers_may_cross_a_round_number():
    for first in (70, 1970, 202_000):
        assert_allclose(forecast(first + STEPS), expected()[1])
    visits = pd.DataFrame({"t": [0, 1, 2, 4, 12, 24] * 10, "g": np.repeat(range(10), 6)})
    fixed(time="t", series="g").map("y ~ x", TABLE.join(visits))
    estimate = fixed(time="t").map("y ~ x", TABLE[:20].assign(t=range(2001, 2021)))
    assert np.isfinite(estimate.predict({"x": 0.0, "t": [2030, 2100]})).all()


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (every("MS").strftime("%d/%m/%Y"), "the day or the month first.*format="),
        (every("MS", "1974-01-01").strftime("%b-%y"), "'Jan-74'.*year in four digits"),
        ([f"{year}-{year % 100 + 1:02}" for year in range(2011, 2071)], "'2012-13'"),
        (["13/01/2020", "01/14/2020", *every("D")[2:].strftime("%d/%m/%Y")], "another order"),
        ([*every("D")[:9].astype(str), "soon", *every("D")[10:].astype(str)], "'soon'"),
    ],
)
def test_text_that_is_unclear_is_refused(times, message):
    with pytest.raises(br.InputError, match=message):
        forecast(times)


def test_without_times_the_fitted_rows_are_not_forecast(tmp_path):
    line, forecasts = expected()
    past, whole = TABLE[:FITTED], np.append(line[:FITTED], forecasts)
    estimate = fixed().map("y ~ x", past)
    for rows in (past, past[:1], past[-5:], past.sample(9, random_state=0), TABLE, TABLE[45:]):
        assert_allclose(estimate.predict(rows), whole[rows.index])
    assert_allclose(estimate.predict({"x": past.x.to_numpy()[-5:]}), line[45:50])
    assert_allclose(estimate.predict({"x": TABLE.x.to_numpy()[FITTED:]}), forecasts)
    held = estimate.predict({"x": [past.x.iloc[-1]] * 2})
    assert_allclose(held - line[49], (past.y.iloc[-1] - line[49]) * RHO ** np.array([1, 2]))

    fixed().fit("y ~ x", past, draws=200).save(tmp_path / "fit.nc")
    loaded = br.load(tmp_path / "fit.nc").map_estimate
    for rows in (past, TABLE, TABLE[FITTED:]):
        assert_allclose(loaded.predict(rows), whole[rows.index])


def test_rows_that_could_be_old_or_new_are_refused():
    table = TABLE.assign(x=STEPS % 5)
    line, forecasts = expected(table)
    estimate = fixed().map("y ~ x", table[:FITTED])
    assert_allclose(estimate.predict(table[:FITTED]), line[:FITTED])
    assert_allclose(estimate.predict(table[FITTED:]), forecasts)
    with pytest.raises(br.InputError, match="could be those rows, or the next ones"):
        estimate.predict({"x": range(5)})
    assert_allclose(estimate.predict({"x": range(5)}, group_effects=False), line[:5])


@pytest.mark.parametrize(("odd", "lowest"), [(0, 0), (1, 0), (30, -1)])
def test_the_sign_of_rho_is_learned_only_from_enough_odd_gaps(odd, lowest):
    times = np.cumsum(np.where(STEPS + odd > 59, 1, 2))
    problem = br.Ridge(noise=br.AR1Noise("t"))._problem("y ~ x", TABLE.assign(t=times))
    assert problem.joint.learned["rho"].low == lowest


def test_folds_that_interpolate_say_so():
    posterior = fixed(time="t").fit("y ~ x", TABLE.assign(t=STEPS), draws=200)
    posterior.cross_validate([(STEPS[:50], STEPS[50:])])
    with pytest.warns(br.ModelWarning, match="these folds measure interpolation"):
        posterior.cross_validate([(STEPS[::2], STEPS[1::2])])
