"""Surv(time, status), and codes for censoring that the data or their name contradict."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from report.reading import report, text
from scipy import optimize, stats

import bayesreg as br

random = np.random.default_rng(0)
x = random.normal(size=200)
TRUE, FOLLOWED = np.exp(1 + x + random.normal(size=200)), random.uniform(1, 12, 200)
TIMES = pd.DataFrame({"x": x, "time": np.minimum(TRUE, FOLLOWED), "status": 1 * (TRUE <= FOLLOWED)})
ASSAYS = pd.DataFrame({"x": x, "y": np.maximum(TRUE, 1), "flag": 1 * (TRUE < 1)})
FLAT = br.LeastSquares(sigma=1.0)


def maximum_likelihood(y, side):
    def cost(at):
        z = np.asarray(y) - at[0] - at[1] * x
        return -np.where(side == 0, stats.norm.logpdf(z), stats.norm.logsf(side * z)).sum()

    return optimize.minimize(cost, [0, 0], method="Nelder-Mead", tol=1e-10).x


def assert_fits(estimate, y, side):
    expected = maximum_likelihood(y, np.asarray(side))
    assert_allclose([estimate.intercept, *estimate.coef], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("formula", "status"),
    [
        ("Surv(time, status) ~ x", TIMES.status),
        ("Surv(time, status) ~ .", TIMES.status + 1),
        ("Surv(time, event=status) ~ x", TIMES.status == 1),
        ("Surv(time, status == 'dead') ~ x", np.where(TIMES.status, "dead", "alive")),
        ("Surv(time - 0 * x, status == 0, type='right') ~ x", 1 - TIMES.status),
    ],
)
def test_surv_reads_its_status_as_r_does(formula, status):
    assert_fits(
        FLAT.map(formula, TIMES.assign(status=status)), np.log(TIMES.time), 1 - TIMES.status
    )


def test_surv_on_the_left_and_with_missing_values():
    estimate = FLAT.map("Surv(y, flag == 0, type='left') ~ x", ASSAYS)
    assert_fits(estimate, np.log(ASSAYS.y), -ASSAYS.flag)
    more = pd.DataFrame({"x": 0.0, "time": [np.nan, 2], "status": [0, np.nan]}, [200, 201])
    with pytest.warns(br.ModelWarning, match="Dropped 2 of 202"):
        estimate = FLAT.map("Surv(time, status) ~ x", pd.concat([TIMES, more]), missing="drop")
    assert_fits(estimate, np.log(TIMES.time), 1 - TIMES.status)


@pytest.mark.slow
def test_surv_is_saved_scored_and_reported_as_its_codes_are(tmp_path):
    coded = br.Ridge().fit("log(time) ~ x", TIMES, censored=1 - TIMES.status)
    br.Ridge().fit("Surv(time, status) ~ x", TIMES).save(tmp_path / "fit.nc", rows=True)
    loaded = br.load(tmp_path / "fit.nc")
    assert_allclose(*(fit.predict({"x": [0, 1]}, scale="original") for fit in (loaded, coded)))
    assert br.compare({"a": loaded, "b": coded})["elpd_diff"].tolist() == [0, 0]
    assert loaded.cross_validate(2).elpd == coded.cross_validate(2).elpd
    assert not loaded.diagnostics.cautions
    page = text(report(loaded, tmp_path))
    assert f"at or above y in {np.sum(TIMES.status == 0)} rows" in page
    assert "Ridge().fit('Surv(time, status) ~ x', table, draws=" in page


ENDED = TIMES.assign(time=np.minimum(TRUE, 4), status=1 * (TRUE < 4))
BLANK = ASSAYS.assign(y=ASSAYS.y.mask(ASSAYS.flag == 1), flag=-ASSAYS.flag)


@pytest.mark.parametrize(
    ("formula", "table", "options", "message"),
    [
        ("log(time) ~ x", TIMES, {"censored": "status"}, r"Surv\(time, status\).*status == 0"),
        ("log(time) ~ x", TIMES, {"censored": TIMES.status}, "1 is an event"),
        ("y ~ x", ASSAYS.assign(belowLOD=ASSAYS.flag), {"censored": "belowLOD"}, "write −1"),
        ("log(y) ~ x", ASSAYS, {"censored": "flag"}, "the side seems to be reversed"),
        ("I(1 / y) ~ x", ASSAYS, {"censored": "flag"}, "the code is -1"),
        ("time ~ x", ENDED, {"censored": ENDED.status - 1}, "the code is 1"),
        ("log(y) ~ x", ASSAYS, {"censored": ASSAYS.flag - 1}, "codes seem to be reversed"),
        ("Surv(time, status == 0) ~ x", ENDED, {}, "codes seem to be reversed"),
        ("Surv(y, flag == 0) ~ x", ASSAYS, {}, "type='left'"),
        ("log(y) ~ x", BLANK, {"censored": "flag", "missing": "drop"}, "Give each its limit"),
        ("y ~ x", BLANK, {"censored": "flag", "missing": "impute"}, "Give each its limit"),
        ("Surv(time, censored) ~ x", TIMES.assign(censored=1 - TIMES.status), {}, "censored == 0"),
        ("Surv(time, status) ~ x", TIMES.assign(status=TIMES.index % 3), {}, "status == 2"),
        ("Surv(time, status) ~ x", TIMES.assign(status="dead"), {}, "status == 'dead'"),
        ("Surv(time, status) ~ x", TIMES, {"censored": 0}, "leave out censored"),
        ("Surv(log(time), status) ~ x", TIMES, {}, "would take it twice"),
        ("Surv(x, time, status) ~ 1", TIMES, {}, "late entry"),
        ("x ~ Surv(time, status)", TIMES, {}, "left of the tilde"),
        ("y ~ x", ASSAYS.assign(y=["ND", *TRUE[1:]]), {}, "'ND' in row 0.*needs the limit"),
    ],
)
def test_codes_that_are_contradicted_are_refused(formula, table, options, message):
    with pytest.raises(br.InputError, match=message):
        FLAT.map(formula, table, **options)


def test_early_losses_are_not_taken_for_a_reversed_side():
    time, lost = np.exp(4 + 0.1 * x), 10 * FOLLOWED
    table = pd.DataFrame({"x": x, "time": np.minimum(time, lost), "status": time < lost})
    assert_fits(FLAT.map("Surv(time, status) ~ x", table), np.log(table.time), 1 - table.status)
    weekly = table.assign(time=np.where(table.status, time, np.ceil(lost / 7) * 7))
    assert_fits(FLAT.map("Surv(time, status) ~ x", weekly), np.log(weekly.time), 1 - table.status)


def test_what_cannot_be_censored_refuses_surv():
    with pytest.raises(br.InputError, match="Surv needs every row"):
        br.compress("Surv(time, status) ~ x", TIMES)
    for options in ({"noise": br.AR1Noise()}, {"noise": br.StudentNoise()}, {"family": "poisson"}):
        with pytest.raises(br.InputError, match="censored"):
            br.Ridge(**options).map("Surv(time, status) ~ x", TIMES)


def test_the_codes_describe_the_column_under_a_falling_transform():
    table = pd.DataFrame({"x": x, "y": np.maximum(1 / (9 + np.log(TRUE)), 1 / 11)})
    (caution,) = br.Ridge().fit("I(1 / y) ~ x", table).diagnostics.cautions
    assert "y at exactly 0.0909091, its smallest value" in caution
    assert "a column that is -1" in caution
    at_floor = 1 * (table.y == 1 / 11)
    estimate = FLAT.map("I(1 / y) ~ x", table, censored=-at_floor)
    assert_fits(estimate, 1 / table.y, at_floor)
    assert f"at or below y in {at_floor.sum()} rows" in repr(estimate)
