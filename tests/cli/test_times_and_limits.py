"""Dates, limits of detection and survival times give from a file what they give in Python."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.driving import EXACT, RIDGE, cells, changed, csv, maps, means, ridge, rows, save, write
from numpy.testing import assert_allclose

import bayesreg as br

x, noise = np.random.default_rng(0).normal(size=(2, 120)).round(3)
TABLE = pd.DataFrame({"x": x, "y": (x + np.cumsum(noise) / 3).round(3)})
MODEL = br.Ridge(prior_scale=2, sigma=0.6)
MONTHS = pd.date_range("2001-01-01", periods=120, freq="MS")


@pytest.fixture(scope="module")
def forecasts():
    model = br.Ridge(prior_scale=2, sigma=0.6, noise=br.AR1Noise("t"))
    table = TABLE.assign(t=range(120))
    with pytest.warns(br.ConvergenceWarning):  # The same few draws serve every file.
        return model.fit("y ~ x", table[:96], draws=100).predict(table[96:])["mean"]


@pytest.mark.parametrize(
    ("times", "suffix", "flags"),
    [
        (MONTHS, "xlsx", []),
        (MONTHS.to_period(), "parquet", []),
        (MONTHS.tz_localize("Europe/Berlin"), "parquet", []),
        (MONTHS.tz_localize("Europe/Berlin"), "csv", []),
        (pd.to_timedelta(np.arange(120), "min"), "parquet", []),
        (MONTHS.strftime("%d/%m/%y"), "csv", ["--date-format", "%d/%m/%y"]),
        (MONTHS.strftime("%Y%m").astype(int), "csv", ["--date-format", "%Y%m"]),
    ],
)
def test_a_series_gives_the_same_forecast_from_any_file(
    times, suffix, flags, forecasts, run, small_chunks
):
    table = TABLE.assign(t=times)
    fit = ["fit", save(table[:96], suffix), *EXACT, "--ar1", "--time", "t", "--save", "f.nc"]
    if flags:
        assert "--date-format" in run(*fit, status=2)
    run(*fit, *flags)
    for new in {suffix, "csv"}:
        printed = run("predict", "f.nc", save(table[96:], new, "new"), *flags)
        assert_allclose(means(printed), forecasts)
        assert cells(printed).t[0] == str(table.t.astype(str)[96])


def in_twelve_parts(table, name):
    Path(name).mkdir()
    for k, rows_ in enumerate(np.array_split(np.arange(len(table)), 12)):
        table.iloc[rows_].to_parquet(f"{name}/part.{k}.parquet", index=False)
    return name


def test_the_parts_of_a_folder_are_in_the_order_of_writing(forecasts, run):
    run("fit", in_twelve_parts(TABLE[:96], "a.parquet"), *EXACT, "--ar1", "--save", "f.nc")
    new = in_twelve_parts(TABLE[96:], "b.parquet")
    assert_allclose(means(run("predict", "f.nc", new)), forecasts)
    regression = means(run("predict", "f.nc", "a.parquet", "--no-group-effects"))
    assert_allclose(means(run("predict", "f.nc", "a.parquet")), regression)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_date_is_a_trend_if_the_formula_names_it(suffix, stream, run):
    days = 19_000 + 5 * np.arange(120)
    dates = pd.to_datetime(days, unit="D")
    name = save(TABLE.assign(d=dates.strftime("%d/%m/%Y") if suffix == "csv" else dates), suffix)
    printed = run("fit", name, "--formula", "y ~ x + d", *RIDGE, stream, "--save", "f.nc")
    assert maps(printed) == ridge({"x": x, "d": days}, TABLE.y)
    expected = br.load("f.nc").predict(TABLE.assign(d=dates))["mean"]
    assert_allclose(means(run("predict", "f.nc", name)), expected)


def fitted(formula, table, **options):
    estimate = MODEL.map(formula, table, **options)
    return pytest.approx(dict(zip(estimate.names, estimate.coef, strict=True)))


def test_surv(run):
    table = pd.DataFrame({"x": x, "t": np.exp(TABLE.y), "status": np.resize([1, 2, 2], 120)})
    formula = ["--formula", "Surv(t, status) ~ .", *RIDGE]
    printed = run("fit", save(table, "csv"), *formula, "--save", "f.nc")
    assert maps(printed) == fitted("log(t) ~ x", table, censored=2 - table.status)
    predicted = cells(run("predict", "f.nc", save(table[["x"]], "csv"), "--scale", "original"))
    expected = br.load("f.nc").predict(table, scale="original")["median"]
    assert_allclose(predicted["median"].astype(float), expected)
    assert "Leave out --stream" in run("fit", "a.csv", *formula, "--stream", status=2)


CLIPPED = TABLE.assign(y=TABLE.y.clip(-1, 3), side=1 * (TABLE.y > 3) - (TABLE.y < -1))


def with_limits(below="<-1", above=">3"):
    written = np.select([CLIPPED.side < 0, CLIPPED.side > 0], [below, above], CLIPPED.y.astype(str))
    return TABLE.assign(y=written)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_markers_of_missing_values_are_read_before_limits(suffix, run):
    name = save(with_limits("ND<-1"), suffix)
    for flags in ([], ["--na", "3", "--drop-missing"]):
        assert maps(run("fit", name, *EXACT, *flags)) == fitted("y ~ x", CLIPPED, censored="side")
    printed = run("fit", name, *EXACT, "--na", "ND<-1", "--drop-missing")
    assert rows(printed)[1] == np.sum(CLIPPED.side < 0) > 0
    assert maps(printed) == fitted("y ~ x", CLIPPED[CLIPPED.side >= 0], censored="side")


@pytest.mark.parametrize("cell", ["ND", "<LOD", "bdl"])
def test_a_limit_without_its_number_is_asked_for(cell, run):
    message = run("fit", save(with_limits(cell), "csv"), *EXACT, status=2)
    assert "the fit needs the limit" in message
    assert "--stream" not in message


def test_labels_that_look_like_limits(run):
    name = save(TABLE.assign(y=np.where(TABLE.y > 1, ">50", "<=50")), "csv")
    assert "--family binomial" in run("fit", name, *EXACT, status=2)
    flags = ["--target", "y", *RIDGE[:4], *RIDGE[6:], "--family", "binomial"]
    assert json.loads(run("fit", name, *flags))["event"] == ">50"
    printed = run("fit", name, "--formula", "I(y == '>50') ~ x", *RIDGE)
    assert maps(printed) == ridge({"x": x}, TABLE.y > 1)


def test_limits_with_decimal_commas_below_a_title(run):
    text = "# Assays\n" + csv(changed(with_limits("<-1.0"), "y", 0, "<-1.0"), sep=";")
    table = CLIPPED.copy()
    table.loc[0, ["y", "side"]] = -1
    printed = run("fit", write(text.replace(".", ",")), *EXACT)
    assert maps(printed) == fitted("y ~ x", table, censored="side")
