"""A date that a formula names is the number of days since 1970 began, as it is in R."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesreg as br

DAYS = 18_262.0 + 3 * np.arange(80)
DATES = pd.Series(pd.date_range("2020-01-01", periods=80, freq="3D"))
random = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": random.normal(size=80), "g": np.resize(list("abcd"), 80), "date": DATES})
TABLE["y"] = TABLE.x + 0.02 * (DAYS - DAYS[0]) + random.normal(size=80)
FLAT = br.LeastSquares(sigma=1.0)

SPELLINGS = {
    "timestamps": DATES,
    "dates": DATES.dt.date,
    "a zone": DATES.dt.tz_localize("Europe/Berlin"),
    "ISO": DATES.astype(str),
    "day first": DATES.dt.strftime("%d/%m/%Y"),
    "words": DATES.dt.strftime("%b %d, %Y"),
    "periods": DATES.dt.to_period("D"),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_trend_has_its_slope_per_day(name):
    table = TABLE.assign(date=SPELLINGS[name])
    slope, intercept = np.polyfit(DAYS, TABLE.y, 1)
    estimate = FLAT.map("y ~ date", table)
    assert_allclose([estimate.intercept, *estimate.coef], [intercept, slope])
    assert "'date' is counted in days since 1970-01-01" in repr(estimate)
    for new in (table, TABLE):  # The second row is 04/01/2020, which is unclear by itself.
        assert_allclose(estimate.predict(new[1:2]), intercept + slope * DAYS[1])
    assert_allclose(estimate._problem.schema.dates[0].dates(DAYS) == DATES, True)


@pytest.mark.parametrize(
    "right", ["ns(date, df=3)", "date * g", "poly(date, 2) + x", "np.sin(date / 50)"]
)
def test_any_term_takes_dates_as_it_takes_their_days(right):
    dated, counted = (FLAT.map(f"y ~ {right}", TABLE.assign(date=d)) for d in (DATES, DAYS))
    assert_allclose(dated.predict(TABLE), counted.predict(TABLE.assign(date=DAYS)))


def test_terms_that_work_on_the_dates_themselves_still_do():
    table = TABLE.assign(start=DATES[0] - pd.to_timedelta(np.arange(80) % 7, "D"))
    columns = np.column_stack([DAYS, DATES.dt.month, DATES > "2020-03-01", np.arange(80) % 7])
    formula = "y ~ date + I(date.dt.month) + I(date > '2020-03-01') + I(0 - start)"
    assert_allclose(FLAT.map(formula, table).coef, FLAT.map(columns, TABLE.y.to_numpy()).coef)
    quarters = TABLE.assign(date=DATES.dt.to_period("Q").astype(str))
    assert FLAT.map("y ~ date", quarters).names == ["date[T.2020Q2]", "date[T.2020Q3]"]


def test_durations_are_days_too():
    table = TABLE.assign(age=pd.to_timedelta(12 * np.arange(80), "h"))
    estimate = FLAT.map("y ~ age", table)
    assert_allclose(estimate.coef, np.polyfit(np.arange(80) / 2, TABLE.y, 1)[0])
    with pytest.raises(br.InputError, match="must hold durations"):
        estimate.predict({"age": DATES})


def test_missing_dates_are_imputed_and_chunks_merge():
    lacking = TABLE.index % 9 == 0
    dated, counted = (
        FLAT.map("y ~ date", TABLE.assign(date=pd.Series(d).mask(lacking)), missing="impute")
        for d in (SPELLINGS["day first"], DAYS)
    )
    assert_allclose(dated.coef, counted.coef)
    chunks = br.compress("y ~ date", TABLE[:40]) + br.compress("y ~ date", TABLE[40:])
    assert_allclose(FLAT.map(chunks).predict(TABLE), FLAT.map("y ~ date", TABLE).predict(TABLE))


def test_what_is_refused():
    estimate = FLAT.map("y ~ date", TABLE)
    with pytest.raises(br.InputError, match="must hold dates"):
        estimate.predict({"date": [2021]})
    with pytest.warns(br.ModelWarning, match="'date', which ran from 2020-01-01 to 2020-08-25"):
        estimate.predict({"date": ["2041-01-01"]})
    with pytest.raises(br.InputError, match=r"holds dates.*name it in a formula"):
        FLAT.map("y ~ .", TABLE)
    months = pd.date_range("2020", periods=79, freq="MS").strftime("%b %Y")
    with pytest.raises(br.InputError, match="'unknown', which is not a date"):
        FLAT.map("y ~ date", TABLE.assign(date=[*months, "unknown"]))
    with pytest.raises(br.InputError, match="the day or the month first"):
        FLAT.map("y ~ s(date)", TABLE[:4].assign(date=SPELLINGS["day first"]))


@pytest.mark.slow
def test_a_smooth_of_dates_is_saved_and_reported(tmp_path):
    table = TABLE.assign(date=SPELLINGS["day first"])
    model = br.Ridge(noise=br.AR1Noise("date"))
    posterior = model.fit("y ~ x + s(date)", table[:70])
    counted = br.Ridge(noise=br.AR1Noise("t"))
    numbers = table.assign(date=DAYS, t=range(80))
    expected = counted.fit("y ~ x + s(date)", numbers[:70]).predict(numbers[70:])
    for rows in (False, True):
        posterior.save(tmp_path / "fit.nc", rows=rows)
        assert_allclose(br.load(tmp_path / "fit.nc").predict(table[70:]), expected)
    posterior.report(tmp_path / "report.html")


def test_too_many_curves_are_refused_before_they_are_built(monkeypatch):
    table = pd.DataFrame({"x": random.normal(size=3000), "g": np.arange(3000) % 900, "y": 0.0})
    monkeypatch.delattr("bayesreg._data.encoding.encoding.assembled")
    with pytest.raises(br.InputError, match="With a smooth the limit is 2,000 columns"):
        br.Ridge().fit("y ~ s(x, by=C(g))", table)
