"""Results in the user's terms: the original scale, derived quantities and calibration."""

import math
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from support import ERRORS

import bayesreg as br
from bayesreg._analysis.predict.transform import transform_of
from bayesreg._data.design import design

QUANTILE_ERROR = 3.2 / np.sqrt(1000)  # in sds, of a 2.5% point of a t from so many effective draws


def read(response, y):
    return design(f"{response} ~ 1", {"y": y, "n": y, "log(y)": y, "a.b": y})


@pytest.mark.parametrize(
    "response",
    [
        *("y", "`log(y)`", "a.b", "log(a.b)", "np.log1p(y)", "log2(y + 1/2)", "-100 * log10(y)"),
        *("sqrt(y)", "I(3 / y)", "y^-0.5", "(y^0.3 - 1) / 0.3", "(y - 0.5)^3", "1 - y", "exp(y)"),
        *("log(y / (1 - y))", "log(y / (100 - y))", "np.arcsin(sqrt(y))", "np.arcsinh(y)"),
        *("np.arctanh(y)", "np.cbrt(y - 0.5)", "scale(log(y))", "center(y)", "log(-log(y))"),
    ],
)
def test_a_transform_is_undone_and_has_its_slope(response):
    y = np.array([0.1, 0.3, 0.6, 0.9])
    rows = read(response, np.append(y, y + 1e-7))
    transform, slope = transform_of(rows.schema), (rows.y[4:] - rows.y[:4]) / 1e-7
    assert_allclose(transform.inverse(rows.y[:4]), y)
    assert_allclose(transform.log_slope(rows.y[:4]), np.log(np.abs(slope)), atol=1e-5)
    assert transform.increasing == (slope[0] > 0)
    assert (transform.log_base is not None) == (
        response in ("log(a.b)", "-100 * log10(y)", "scale(log(y))")
    )


@pytest.mark.parametrize("response", ["log(y / n)", "abs(y)", "y^2", "y * log(y)", "I(y > 1)"])
def test_other_responses_are_not_undone(response):
    assert transform_of(read(response, np.array([0.5, 2.0])).schema) is None


def test_the_original_scale_is_lognormal(table):
    posterior = br.LeastSquares(sigma=0.6).fit(
        "log(price) ~ log(x) + z + g", table.assign(price=np.exp(table.y))
    )
    new = table[:5]
    logs, found = posterior.predict(new), posterior.predict(new, scale="original")
    limits = ["lower", "upper", "obs_lower", "obs_upper"]
    assert_allclose(found[limits], np.exp(logs[limits]), rtol=1e-4)
    law = stats.lognorm(logs.obs_sd, scale=np.exp(logs["mean"]))
    assert np.all(np.abs(found["mean"] - law.mean()) < ERRORS * law.std() / 63)
    assert np.all(np.abs(np.log(found["median"]) - logs["mean"]) < ERRORS * 1.26 * logs.sd / 63)
    assert_allclose(found.obs_sd, law.std(), rtol=ERRORS * 0.025)
    draws = posterior.predict_draws(new, scale="original")
    assert draws.name == "price"
    assert_allclose(draws, np.exp(posterior.predict_draws(new)))
    contrast = posterior.contrast(new[:2], new[2:], scale="original").iloc[0]
    assert contrast["mean"] == pytest.approx(found["mean"][:2].mean() - found["mean"][2:].mean())
    medians = posterior.contrast(new[:2], new[2:], scale="median").iloc[0]
    assert medians["mean"] == pytest.approx(float(draws[..., :2].mean() - draws[..., 2:].mean()))
    at_map = np.exp(np.asarray(posterior.map_estimate.predict(new)) + 0.6**2 / 2)
    assert contrast["map"] == pytest.approx(at_map[:2].mean() - at_map[2:].mean())
    with pytest.raises(br.InputError, match="scale must be"):
        posterior.predict(new, scale="dollars")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("response", "noise", "exists"),
    [
        ("log(y)", br.StudentNoise(30), [False, False]),
        ("sqrt(y)", br.StudentNoise(30), [True, True]),
        ("sqrt(y)", br.StudentNoise(3), [True, False]),
        ("y", br.StudentNoise(30), [True, True]),
        ("I(1 / y)", br.NormalNoise(), [False, False]),
    ],
)
def test_no_moment_is_invented(table, response, noise, exists):
    posterior = br.LeastSquares(noise=noise).fit(f"{response} ~ z", table.assign(y=table.y + 20))
    with nullcontext() if all(exists) else pytest.warns(br.ModelWarning, match="is NaN"):
        found = posterior.predict(table[:1], scale="original").iloc[0]
    assert found[["mean", "obs_sd"]].notna().tolist() == exists
    assert found[["obs_lower", "lower", "median", "upper", "obs_upper"]].is_monotonic_increasing


def test_derive_summarises_a_function_of_each_draw(table):
    posterior = br.LeastSquares(sigma=0.75).fit("y ~ x + z + g", table)
    b, x, z = posterior.draws.intercept.values, *np.moveaxis(posterior.draws.coef.values, -1, 0)[:2]
    found = posterior.derive(
        lambda p: {"root": -p["(intercept)"] / p["x"], "most": max(p["x"], p["z"]) / p["(sigma)"]},
        0.8,
    )
    for name, draws in {"root": -b / x, "most": np.maximum(x, z) / 0.75}.items():
        expected = [draws.mean(), *np.quantile(draws, [0.5, 0.1, 0.9])]
        assert_allclose(found.loc[name, ["mean", "median", "lower", "upper"]], expected)
    best = posterior.map_estimate
    assert found["map"]["root"] == pytest.approx(-best.intercept / best.coef[0])
    assert posterior.derive(lambda p: p["x"] > x.mean())["mean"].item() == np.mean(x > x.mean())
    with pytest.warns(br.ModelWarning, match="has no mean"):
        ratio = posterior.derive(lambda p: 1 / (p["x"] - x.mean())).iloc[0]
    assert ratio[["mean", "sd", "median"]].isna().tolist() == [True, True, False]
    for function, message in [
        (lambda p: p["X"], "Did you mean 'x'"),
        (lambda p: np.log(p["z"]), "undefined or infinite in 100% of"),
        (lambda p: [1, 2], "one number"),
        (math.pi, "Give a function"),
    ]:
        with pytest.raises(br.InputError, match=message):
            posterior.derive(function)


def fieller(x, y, reading, copies=1):
    """The roots of (reading − a − bx)² = t²s²(1/m + 1/n + (x − x̄)²/Sxx)."""
    peer = smf.ols("y ~ x", pd.DataFrame({"x": x - x.mean(), "y": y})).fit()
    (a, b), bound = peer.params, stats.t.ppf(0.975, len(x) - 2) ** 2 * peer.scale
    gap, squares = reading - a, len(x) * x.var(ddof=0)
    roots = np.roots(
        [b**2 - bound / squares, -2 * b * gap, gap**2 - bound * (1 / copies + 1 / len(x))]
    )
    return x.mean() + np.array([gap / b, *np.sort(roots)])


@pytest.mark.parametrize(("slope", "copies"), [(2, 1), (-0.4, 1), (-0.4, 3)])
def test_inverse_prediction_is_fiellers(slope, copies):
    x = np.linspace(1, 10, 12)
    y = 3 + slope * x + 0.5 * np.random.default_rng(1).normal(size=12)
    readings = pd.Series(3 + slope * np.array([2, 9.0]), ["low", "high"])
    found = br.LeastSquares().fit(x, y).inverse_predict(readings, weights=copies)
    raw = {"dose": np.exp(-x), "signal": np.exp(y)}
    logs = (
        br.LeastSquares()
        .fit("log(signal) ~ I(-log(dose))", raw)
        .inverse_predict(np.exp(readings), weights=copies)
    )
    for label, reading in readings.items():
        exact = fieller(x, y, reading, copies)
        error = ERRORS * QUANTILE_ERROR * np.ptp(exact) / 4.5
        assert_allclose(found.loc[label, ["median", "lower", "upper"]], exact, atol=error)
        assert_allclose(-np.log(logs.loc[label, ["median", "upper", "lower"]]), exact, atol=error)


def test_inverse_prediction_inverts_predict(table):
    posterior = br.LeastSquares().fit("y ~ log(x) * g + z", table)
    at = pd.DataFrame({"g": ["a", "b"], "z": [0.0, 1.0]})
    found = posterior.inverse_predict([4, 5], 0.9, column="x", at=at)
    assert_allclose(posterior.predict(at.assign(x=found.lower), 0.9).obs_upper, [4, 5], atol=5e-3)
    assert_allclose(posterior.predict(at.assign(x=found.upper), 0.9).obs_lower, [4, 5], atol=5e-3)
    assert posterior.inverse_predict(4, 0.9, column="x", at={"g": "a", "z": 0}).equals(found[:1])
    for options, message in [
        ({}, "column="),
        ({"column": "x"}, "also depends on 'g', 'z'"),
        ({"column": "g"}, "no numeric column 'g'"),
        ({"column": "x", "at": at}, "2 rows"),
    ]:
        with pytest.raises(br.InputError, match=message):
            posterior.inverse_predict(4, **options)


def test_an_uncertain_slope_gives_no_interval():
    posterior = br.LeastSquares().fit(np.arange(12.0), np.tile([1.0, 3, 2], 4))
    with pytest.warns(br.ModelWarning, match="too uncertain"):
        found = posterior.inverse_predict(2).iloc[0]
    assert_allclose(found, [2, np.nan, -np.inf, np.inf])
