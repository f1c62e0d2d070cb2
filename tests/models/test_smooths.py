"""Smooth terms, against mgcv, dense algebra and the plain NumPyro model."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from report.reading import first_screen, report, text
from scipy.interpolate import CubicSpline
from support import assert_same_posterior, map_estimates, plain_nuts, reference

import bayesreg as br
from bayesreg._data.formula.smooths import learned_smooth


def curves(n=200, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"x": random.uniform(0, 6, n), "z": random.normal(size=n)})
    table = table.assign(g=random.choice(["a", "b"], n), h=np.arange(n) % 8)
    table = table.assign(w=random.uniform(0.5, 2, n), e=0.3 * random.normal(size=n))
    return table.assign(y=np.sin(table.x) + 0.5 * table.z + table.e)


TABLE = curves()
GRID = pd.DataFrame({"x": np.linspace(0.1, 5.9, 30), "z": 0.0})


@pytest.fixture(scope="module")
def posterior():
    return br.Ridge().fit("y ~ s(x) + z", TABLE)


def test_the_prior_is_the_integrated_squared_second_derivative():
    state = learned_smooth(TABLE.x.to_numpy(), np.ones(200), 8, None)
    knots = state["knots"]
    fine = np.linspace(knots[0], knots[-1], 20_001)
    second = CubicSpline(knots, state["values"], bc_type="natural")(fine, 2)
    penalty = second.T @ second
    assert_allclose(penalty / penalty[1, 1], np.diag([0] + [1] * 6), atol=1e-5)


def test_mcycle_is_within_half_a_standard_error_of_mgcv():
    table, expected = reference("smooth_mcycle")
    values = expected["values"]
    grid = values["grids"]["times"]
    posterior = br.LeastSquares().fit("accel ~ s(times, k=20)", table)
    curve = posterior.predict(grid["at"])
    assert np.max(np.abs(curve["mean"] - grid["fit"]) / grid["se"]) < 0.5
    summary = posterior.summary()["mean"]
    assert summary["(edf s(times, k=20))"] == pytest.approx(values["edf"]["s(times)"], abs=1)
    assert summary["(sigma)"] == pytest.approx(values["sigma"], rel=0.02)


def test_results_show_the_scale_and_not_the_basis(posterior, tmp_path):
    rows = ["(intercept)", "z", "(sigma)", "(prior_scale)", "(sd s(x))", "(edf s(x))"]
    assert set(posterior.summary().index) - {"(penalty)"} == set(rows)
    page = report(posterior, tmp_path)
    assert "s(x)[" not in repr(posterior) + text(page)
    assert "<img" in page.split("</header>")[0]
    assert "s(x)" not in first_screen(page)
    assert posterior.map_estimate.check().ok


def test_beyond_the_data_it_is_a_line_with_a_widening_interval(posterior):
    beyond = posterior.predict({"x": [6.0, 6.5, 7.0, 7.5], "z": [0.0] * 4})
    assert_allclose(np.diff(beyond["mean"], 2), 0, atol=1e-9)
    assert np.all(np.diff(beyond["upper"] - beyond["lower"]) > 0)


@pytest.mark.slow
def test_bands_cover_and_a_straight_truth_stays_straight():
    covered, bends = [], []
    for seed in range(15):
        table = curves(seed=seed)
        band = br.Ridge().fit("y ~ s(x) + z", table).predict(GRID)
        covered.append(np.sin(GRID.x).between(band["lower"], band["upper"]).mean())
        straight = br.Ridge().fit("y ~ s(x) + z", table.assign(y=table.x + table.e))
        curve = straight.predict(GRID)
        line = np.polyval(np.polyfit(GRID.x, curve["mean"], 1), GRID.x)
        bends.append(np.sqrt(np.mean(((curve["mean"] - line) / curve["sd"]) ** 2)))
    assert np.mean(covered) >= 0.9
    assert np.mean(bends) < 0.5


@pytest.mark.parametrize(
    "far", [[100.0], [-1e4, 1e4], 50 + TABLE.x[:60]], ids=["one", "two", "many"]
)
def test_distant_rows_do_not_stiffen_the_prior_among_the_others(far):
    def departure(x):
        """Return the curve's rms departure from a line over the near rows, at the prior's scale."""
        y = np.resize([-1.0, 1], len(x))
        problem = br.LeastSquares()._problem("y ~ s(x, k=20)", {"x": x, "y": y})
        curves, line = problem.rows.X[:200, 1:], np.c_[np.ones(200), TABLE.x]
        curves = curves - line @ np.linalg.lstsq(line, curves)[0]
        return problem.joint.learned["sd s(x, k=20)"].scale * np.sqrt(np.sum(curves**2) / 200)

    assert departure(TABLE.x.to_numpy()) == pytest.approx(1)
    assert 0.5 < departure(np.append(TABLE.x, far)) < 2


@pytest.mark.slow
def test_bands_cover_despite_a_distant_row():
    covered, grid = [], np.linspace(0.02, 0.98, 49)
    for seed in range(12):
        random = np.random.default_rng(seed)
        x = np.append(random.uniform(size=100), 100)
        y = np.sin(2 * np.pi * x) + 0.7 * random.normal(size=101)
        band = br.Ridge().fit("y ~ s(x)", {"x": x, "y": y}).predict({"x": grid})
        truth = np.sin(2 * np.pi * grid)
        covered.append(np.mean((band["lower"] < truth) & (truth < band["upper"])))
    assert np.mean(covered) > 0.86


@pytest.mark.slow
def test_each_level_has_its_own_curve_and_scale():
    table = TABLE.assign(y=np.where(TABLE.g == "a", 2 * np.sin(TABLE.x), 3) + TABLE.e)
    posterior = br.Ridge().fit("y ~ s(x, by=g)", table)
    means = posterior.marginal_means("x", by="g", at=[1.5, 4.5])
    truth = [2 * np.sin(1.5), 3, 2 * np.sin(4.5), 3]
    assert np.all(np.abs(means["mean"] - truth) < 3.5 * means["sd"])
    edf = posterior.summary()["mean"]
    assert edf["(edf s(x):g[a])"] > 5 > 3 > edf["(edf s(x):g[b])"]


@pytest.mark.slow
def test_a_periodic_smooth_joins_its_ends():
    table = TABLE.assign(hour=np.arange(200) % 24)
    table["y"] = np.cos(2 * np.pi * (table.hour - 3) / 24) + table.e
    curve = br.Ridge().fit("y ~ s(hour, period=24)", table).predict({"hour": [0, 24, 3, 27, 15]})
    assert_allclose(curve["mean"][[0, 2]], curve["mean"][[1, 3]])
    assert np.all(np.abs(curve["mean"][[2, 4]] - [1, -1]) < 3.5 * curve["sd"][[2, 4]])


SMALL = curves(60).assign(k=lambda t: (t.y > 0) * 1, c=lambda t: -1 * (t.y < -0.7))
COMBINATIONS = {
    "least squares, weights": (br.LeastSquares(), "y ~ s(x, k=5) + z", {"weights": "w"}),
    "lasso, two smooths": (br.Lasso(), "y ~ s(x, k=5) + s(z, k=4) + w", {}),
    "elastic net, groups": (br.ElasticNet(), "y ~ s(x, k=5) + z + (1 | h)", {}),
    "horseshoe": (br.Horseshoe(), "y ~ s(x, k=5) + z + w", {}),
    "logistic": (br.Ridge(family="binomial"), "k ~ s(x, k=5) + z", {}),
    "censored": (br.Lasso(), "y ~ s(x, k=5) + z", {"censored": "c"}),
    "treatment": (br.Ridge(treatment="z"), "y ~ s(x, k=5) + z + w", {}),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", COMBINATIONS)
def test_the_posterior_equals_the_plain_models(name, tmp_path):
    model, formula, rows = COMBINATIONS[name]
    posterior, plain = model.fit(formula, SMALL, **rows), plain_nuts(model, formula, SMALL, **rows)
    assert_same_posterior(posterior.draws["coef"], plain["coef"])
    site = "sd s(x, k=5)"
    assert_same_posterior(np.sqrt(posterior.draws[site]), np.sqrt(plain[site]))
    assert all(estimate.check().ok for estimate in map_estimates(posterior))
    assert "s(x, k=5)[" not in text(report(posterior, tmp_path))


def test_a_saved_fit_keeps_its_smooth(posterior, tmp_path):
    posterior.save(tmp_path / "fit.nc")
    loaded = br.load(tmp_path / "fit.nc")
    assert loaded.predict(GRID).equals(posterior.predict(GRID))
    assert loaded.summary().equals(posterior.summary())
    assert loaded.priors == posterior.priors


@pytest.mark.slow
def test_selection_treats_it_as_one_term():
    selection = br.Ridge().fit("y ~ s(x) + z + w", TABLE).select(folds=3)
    assert selection.order == ["s(x)", "z", "w"]
    small = selection.project(2)
    assert np.abs(small.predict(GRID)["mean"] - np.sin(GRID.x)).max() < 0.25


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: br.Ridge().fit("y ~ s(x, z)", TABLE), "several variables"),
        (lambda: br.Ridge().fit("y ~ s(x):s(z)", TABLE), "crosses two smooths"),
        (lambda: br.Ridge().fit("y ~ s(h, k=9)", TABLE), "9 different values"),
        (lambda: br.Ridge().fit("y ~ s(x, by='g')", TABLE), "without quotes"),
        (lambda: br.Ridge().fit("y ~ I(s(x))", TABLE), "a term of its own"),
        (lambda: br.Ridge().fit("y ~ x + (s(x) | h)", TABLE), "cannot hold the smooth"),
        (lambda: br.Ridge().path("y ~ s(x) + z", TABLE), "penalty of its own"),
        (lambda: br.SpikeSlab().fit("y ~ s(x) + z", TABLE), "a smooth"),
        (lambda: br.Ridge(priors={"s(x)": dist.Normal()}).fit("y ~ s(x)", TABLE), "of its own"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(br.InputError, match=message):
        call()


def test_a_smooth_by_truth_values_is_told_to_make_them_a_factor(table):
    table["flag"] = table.h == "u"
    with pytest.warns(br.ModelWarning, match=r"write by=C\(flag\)"):
        br.Ridge()._problem("y ~ s(x, by=flag)", table)
    for formula in ("y ~ s(x, by=C(flag))", "y ~ s(x) + s(x, by=flag)", "y ~ s(x, by=z)"):
        assert br.Ridge()._problem(formula, table).schema.features.smooths
