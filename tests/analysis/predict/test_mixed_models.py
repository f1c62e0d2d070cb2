"""With the scales fixed, everything has a closed form in dense matrices."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from mixed import (
    FORMULA,
    SCALES,
    all_draws,
    all_modes,
    blocks_covariance,
    effects_design,
    grouped_table,
    henderson,
)
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn.linear_model import Lasso
from support import assert_mean, assert_moments, grid_moments

import bayesreg as br
from bayesreg import closed_form

TABLE = grouped_table()
V = blocks_covariance(TABLE.g)
PLAIN = 0.25 * np.eye(len(TABLE))
RIDGE = {"prior_scale": 2.0, "standardize": False, "group_scale": SCALES}
ROWS = {
    "plain": ({"sigma": 0.5}, {}, PLAIN),
    "weights": (
        {"sigma": 0.5},
        {"weights": "w", "counts": "k"},
        PLAIN / (TABLE.w * TABLE.k).values,
    ),
    "row_sigma": ({}, {"row_sigma": "w"}, np.diag(TABLE.w**2)),
    "row_cov": ({}, {"row_cov": sparse.csr_matrix(V)}, V),
    "row_cov across groups": ({}, {"row_cov": V + 0.1}, V + 0.1),
    "scatter": ({"noise": br.NormalNoise(scatter=0.5)}, {"row_cov": V}, V + PLAIN),
}


@pytest.fixture(scope="module")
def fitted():
    return br.Ridge(sigma=0.5, **RIDGE).fit(FORMULA, TABLE)


@pytest.mark.filterwarnings("ignore:The rows scatter")
@pytest.mark.parametrize("kind", ROWS)
def test_the_map_is_hendersons_solution(kind):
    options, rows, covariance = ROWS[kind]
    estimate = br.Ridge(**RIDGE, **options).map(FORMULA, TABLE, **rows)
    mean, _, A = henderson(TABLE, covariance, 0.25)
    assert_allclose(all_modes(estimate), mean, atol=1e-10)
    assert_allclose(estimate.predict(TABLE), A @ mean, atol=1e-10)
    assert estimate.check().ok


@pytest.mark.filterwarnings("ignore:The rows scatter")
@pytest.mark.parametrize(
    "kind", ["weights", "row_cov across groups", pytest.param("scatter", marks=pytest.mark.slow)]
)
@pytest.mark.slow
def test_the_draws_have_its_mean_and_covariance(kind):
    options, rows, covariance = ROWS[kind]
    draws = all_draws(br.Ridge(**RIDGE, **options).fit(FORMULA, TABLE, **rows))
    mean, spread, _ = henderson(TABLE, covariance, 0.25)
    white = (draws - mean) @ np.linalg.cholesky(np.linalg.inv(spread))
    assert_moments(white, 0 * mean, 1 + 0 * mean)


def test_check_notices_a_wrong_effect(fitted):
    estimate = fitted.map_estimate
    wrong = estimate._effects | {"x | g": estimate._effects["x | g"] * (1 + 1e-6)}
    found = replace(estimate, _effects=wrong).check()
    assert min(found.closed_form, found.density) > 10 * found.tolerance


def test_the_lasso_map_is_scikit_learns_on_whitened_rows():
    Z, G = effects_design(TABLE)
    white = np.linalg.inv(np.linalg.cholesky(np.eye(60) + Z @ G @ Z.T / 0.25))
    ones, rest = white.sum(axis=1), white @ TABLE[["x", "z", "v", "y"]].to_numpy()
    rest -= np.outer(ones, ones @ rest) / (ones @ ones)
    expected = Lasso(9 / 120, fit_intercept=False, tol=1e-14).fit(rest[:, :3], rest[:, 3]).coef_
    model = br.Lasso(penalty=9.0, sigma=0.5, group_scale=SCALES)
    estimate = model.map(FORMULA + " + v", TABLE)
    assert_allclose(estimate.coef, expected, atol=1e-9)
    assert estimate.coef[2] == 0
    assert estimate.check().ok


@pytest.mark.slow
def test_levels_of_one_size_are_pooled_without_loss():
    random = np.random.default_rng(1)
    g = np.repeat(np.arange(300), np.r_[np.full(200, 2), np.full(99, 3), 7])
    y = 0.8 * random.normal(size=300)[g] + random.normal(size=len(g))
    posterior = br.LeastSquares(sigma=1.0).fit("y ~ (1 | g)", {"y": y, "g": g})
    sd, n = np.linspace(0.4, 1.3, 400)[:, None], np.bincount(g)
    weight, means = 1 / (sd**2 + 1 / n), np.bincount(g, y) / n
    centre = (weight @ means / weight.sum(1))[:, None]
    log_density = np.sum(np.log(weight) - weight * (means - centre) ** 2, 1) - np.log(weight.sum(1))
    log_density = log_density / 2 + stats.t.logpdf(sd[:, 0], 3, scale=y.std())
    assert_moments(posterior.draws["sd g"], *grid_moments(log_density, sd[:, 0]))


@pytest.mark.filterwarnings("ignore:.* predicted as new groups")
def test_a_known_group_has_its_effect_and_a_new_one_the_populations(fitted):
    mean, covariance, A = henderson(TABLE, PLAIN, 0.25)
    assert_moments(
        fitted.predict_draws(TABLE).values, A @ mean, np.sqrt(np.diag(A @ covariance @ A.T))
    )
    new = pd.DataFrame({"x": [2.0, 2, 0], "z": 0.0, "g": ["new", "other", "new"], "h": 0})
    rows = np.zeros((3, len(mean)))
    rows[:, 0], rows[:, 1], rows[:, -4] = 1, new.x, 1
    own, g = np.c_[np.ones(3), new.x], new.g.to_numpy(object)
    between = own @ [[0.81, 0.216], [0.216, 0.36]] @ own.T * (g[:, None] == g)
    expected = rows @ covariance @ rows.T + between
    draws = fitted.predict_draws(new).values
    assert_mean(draws, rows @ mean)
    centred = draws - rows @ mean
    assert_mean(centred[..., None] * centred[..., None, :], expected)
    table = fitted.predict(new)
    assert_allclose(table["obs_sd"] ** 2, table["sd"] ** 2 + 0.25)
    pd.testing.assert_frame_equal(table[1:2], fitted.predict(new[1:2]))


def test_a_contrast_takes_in_the_groups_that_it_names(fitted):
    a, b = ({"x": [x], "z": [0.0]} for x in (3.0, 1.0))
    assert_allclose(fitted.contrast(a, b, group_effects=False)["mean"], 2 * fitted.coef[0])
    own = fitted.group_effects("g").query("effect == 'x'").loc["g03"]
    found = fitted.contrast(a | {"g": ["g03"]}, b | {"g": ["g03"]}).iloc[0]
    assert_allclose(found["mean"], 2 * (fitted.coef[0] + own["mean"]))
    assert_allclose(found["map"], 2 * (fitted.map_estimate.coef[0] + own["map"]))


@pytest.mark.filterwarnings("ignore:.* far outside the training data")
def test_inverse_prediction_follows_the_groups_own_slope(fitted):
    at = {"z": 0.0, "g": "g01", "h": 2}
    x = fitted.inverse_predict(5.0, column="x", at=at).iloc[0]
    ends = fitted.predict(pd.DataFrame(at | {"x": [x["lower"], x["upper"]]}))
    assert_allclose([ends["obs_upper"][0], ends["obs_lower"][1]], 5.0, atol=0.02)


def held_out_exactly(covariance, table, test):
    """Each row's log density given the rows outside `test`. A vague prior stands for the bias's."""
    X = table[["x", "z"]].to_numpy()
    total = covariance + 4 * X @ X.T + 1e7
    train = np.setdiff1d(np.arange(len(table)), test)
    gain = np.linalg.solve(total[np.ix_(train, train)], total[np.ix_(train, test)]).T
    variance = np.diag(total[np.ix_(test, test)] - gain @ total[np.ix_(train, test)])
    return stats.norm.logpdf(table.y.values[test], gain @ table.y.values[train], variance**0.5)


def pointwise(loo):
    return np.asarray(loo.elpd_i if hasattr(loo, "elpd_i") else loo.loo_i)


@pytest.mark.filterwarnings("ignore:The rows scatter")
@pytest.mark.parametrize("correlated", [False, True])
@pytest.mark.slow
def test_loo_is_exact_even_for_groups_of_one_or_two_rows(correlated):
    table = grouped_table(90, levels=40)
    noise = blocks_covariance(table.g) if correlated else 0.25 * np.eye(90)
    rows = {"row_cov": noise} if correlated else {"row_sigma": 0.5}
    posterior = br.Ridge(**RIDGE).fit(FORMULA, table, **rows, draws=2000)
    Z, G = effects_design(table)
    exact = [held_out_exactly(Z @ G @ Z.T + noise, table, [i])[0] for i in range(90)]
    loo = posterior.loo()
    assert np.max(np.asarray(loo.pareto_k)) < 0.7
    assert_allclose(pointwise(loo), exact, atol=0.15)


def test_cross_validation_by_group_predicts_new_groups(fitted):
    found = fitted.cross_validate(3, groups="g").predictions
    assert (found.fold.groupby(TABLE.g).nunique() == 1).all()
    Z, G = effects_design(TABLE)
    for _, fold in found.groupby("fold"):
        exact = held_out_exactly(Z @ G @ Z.T + PLAIN, TABLE, fold.index.to_numpy())
        assert_allclose(fold["elpd"], exact, atol=0.25)


@pytest.mark.filterwarnings("ignore:The rows scatter")
@pytest.mark.parametrize("scatter", [0.0, 1.0])
@pytest.mark.slow
def test_loo_and_folds_are_conditional_under_row_cov(scatter):
    covariance = 8 * V
    model = br.Ridge(prior_scale=2.0, standardize=False, noise=br.NormalNoise(scatter=scatter))
    posterior = model.fit("y ~ x + z", TABLE, row_cov=covariance)
    covariance = covariance + scatter * np.eye(60)
    exact = [held_out_exactly(covariance, TABLE, [i])[0] for i in range(60)]
    assert_allclose(pointwise(posterior.loo()), exact, atol=0.1)
    for _, fold in posterior.cross_validate(3).predictions.groupby("fold"):
        exact = held_out_exactly(covariance, TABLE, fold.index.to_numpy())
        assert_allclose(fold["elpd"], exact, atol=0.1)
    data = posterior.to_arviz(predictive=True)
    errors = data.posterior_predictive["y"].values - posterior.predict_draws(TABLE).values
    assert_moments(
        errors @ np.linalg.cholesky(np.linalg.inv(covariance)), np.zeros(60), np.ones(60)
    )


@pytest.mark.filterwarnings("ignore:The rows scatter")
@pytest.mark.parametrize("form", [np.asarray, sparse.coo_array, pd.DataFrame])
def test_row_cov_is_statsmodels_gls(form):
    X, y = TABLE[["x", "z"]], TABLE.y
    gls = sm.GLS(y, sm.add_constant(X), sigma=V).fit()
    assert_allclose(np.hstack(closed_form.least_squares(X, y, row_cov=form(V))), gls.params)
    exact = closed_form.ridge_posterior(X, y, prior_scale=1e8, sigma=1, row_cov=form(V))
    assert_allclose(exact.covariance, gls.normalized_cov_params)
    posterior = br.LeastSquares().fit(X, y, row_cov=form(V))
    assert_allclose(posterior.map_estimate.coef, gls.params[1:])
    assert_allclose(posterior.diagnostics.chi_square, (gls.ssr, 57))
    assert_moments(
        posterior.draws["coef"], gls.params.values[1:], np.diag(exact.covariance)[1:] ** 0.5
    )
    assert posterior.map_estimate.check().ok


def test_chi_square_with_groups_is_that_within_them():
    posterior = br.LeastSquares(sigma=0.5, group_scale=SCALES).fit(FORMULA, TABLE, draws=200)
    A = henderson(TABLE, PLAIN)[2]
    residual = TABLE.y - A @ np.linalg.lstsq(A, TABLE.y, rcond=1e-10)[0]
    expected = residual @ residual / 0.25, 60 - np.linalg.matrix_rank(A)
    assert_allclose(posterior.diagnostics.chi_square, expected)


def test_dropped_rows_take_their_covariances_with_them():
    table, whole = TABLE.assign(x=TABLE.x.mask(TABLE.index == 7)), V.copy()
    whole[7] = whole[:, 7] = np.nan
    with pytest.warns(br.ModelWarning, match="Dropped 1"):
        found = br.LeastSquares().map("y ~ x", table, row_cov=whole, missing="drop")
    rest, kept = table.dropna(), np.delete(np.delete(V, 7, 0), 7, 1)
    assert_allclose(found.coef, closed_form.least_squares(rest.x, rest.y, row_cov=kept).coef)


def test_a_diagonal_row_cov_is_row_sigma():
    model = br.Lasso(prior_scale=0.1, standardize=False)
    one = model.map("y ~ x + z + v", TABLE, row_sigma="w", offset="o")
    other = model.map("y ~ x + z + v", TABLE, row_cov=sparse.diags(TABLE.w.values**2), offset="o")
    assert_allclose(one.coef, other.coef, atol=1e-12)
