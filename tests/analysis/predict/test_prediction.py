import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import sparse, stats
from support import ERRORS, assert_mean, assert_moments, x5, y5

import bayesreg as br
from bayesreg._analysis.predict.quantiles import tails_of_sum
from bayesreg.sklearn import BayesRegressor


def test_intervals_equal_the_classical_ones(table):
    train, new = table[:14], table[14:20]
    posterior = br.LeastSquares().fit("y ~ x + g", train, weights="w", draws=25_000)
    peer = (
        smf.wls("y ~ x + g", train, weights=train.w)
        .fit()
        .get_prediction(new, weights=new.w)
        .summary_frame(0.1)
    )
    ours = posterior.predict(new, prob=0.9, weights="w")
    assert ours.index.equals(new.index)
    quantile_error = 2.2 / np.sqrt(
        posterior.diagnostics.min_ess
    )  # in sds, for the 5% point of a t₁₀
    for name, theirs, sd in [
        ("mean", "mean", "sd"),
        ("lower", "mean_ci_lower", "sd"),
        ("upper", "mean_ci_upper", "sd"),
        ("obs_lower", "obs_ci_lower", "obs_sd"),
        ("obs_upper", "obs_ci_upper", "obs_sd"),
    ]:
        assert np.all(
            np.abs(ours[name].values - peer[theirs].values) < ERRORS * quantile_error * ours[sd]
        )
    draws = posterior.predict_draws(new, observation=True, weights="w")
    assert draws.dims == ("chain", "draw", "row")
    assert_moments(draws, ours["mean"].values, ours.obs_sd.values)


def test_a_rows_prediction_does_not_depend_on_its_block(diabetes, diabetes_lasso):
    X = diabetes[0]
    many = pl.from_pandas(pd.concat([X] * 160))  # past one block of the reader
    few_draws = br.Ridge(penalty=1.0, standardize=False)
    with pytest.warns(br.ConvergenceWarning):
        quick = few_draws.fit(*diabetes, draws=20)
    assert_allclose(
        quick.predict(many, weights=np.tile(X.age, 160))[-442:], quick.predict(X, weights="age")
    )
    assert_allclose(
        diabetes_lasso.predict(X.iloc[300]).iloc[0], diabetes_lasso.predict(X).iloc[300]
    )
    assert diabetes_lasso.predict(X).equals(diabetes_lasso.predict(X))
    assert diabetes_lasso.predict(X[:0]).shape == (0, 7)


@pytest.mark.parametrize("kind", ["row_sigma", "weights"])
def test_an_observation_needs_its_noise(kind):
    posterior = br.Ridge(penalty=1.0, sigma=None if kind == "row_sigma" else 1).fit(
        x5, y5, **{kind: 1.0}
    )
    assert posterior.predict([0]).isna().values.tolist() == [[False] * 4 + [True] * 3]
    assert posterior.predict([0], **{kind: 2.0}).notna().all(axis=None)
    with pytest.raises(br.InputError, match=kind):
        posterior.predict_draws([0], observation=True)


def test_bad_new_rows(diabetes, diabetes_lasso):
    new = diabetes[0][10:14].copy()
    new.loc[12, "bp"] = np.nan
    with pytest.raises(br.InputError, match="'bp' has a missing value in row 12"):
        diabetes_lasso.predict(new)
    kept = diabetes_lasso.predict(new, weights=[1, 2, 3, 4], missing="drop")
    assert kept.loc[12].isna().all()
    assert_allclose(kept.loc[[13]], diabetes_lasso.predict(new.loc[[13]], weights=4))
    for bad, message in [
        (new.drop(columns="bp"), "no column 'bp'"),
        (np.ones((2, 9)), "9 column"),
        (new.assign(bp="high"), "'high'"),
    ]:
        with pytest.raises(br.InputError, match=message):
            diabetes_lasso.predict(bad)
    with pytest.raises(br.InputError, match="prob must"):
        diabetes_lasso.predict(new, prob=95)
    with pytest.raises(br.InputError, match="limit"):
        diabetes_lasso.predict_draws(np.ones((30_000, 10)))


def test_contrast_is_the_difference_of_average_lines(table):
    posterior = br.LeastSquares().fit("y ~ g + z", table)
    a, b = table[table.g == "a"], table[table.g == "b"]
    contrast = posterior.contrast(b, a).iloc[0]
    draws = posterior.predict_draws(b).mean("row") - posterior.predict_draws(a).mean("row")
    assert_allclose(contrast[["mean", "sd"]], [draws.mean(), draws.std(ddof=1)])
    assert_allclose(contrast["map"], b.y.mean() - a.y.mean())
    assert_mean(draws, contrast["map"])


@pytest.mark.parametrize("size", [1e-40, 1.0, 1e40])
@pytest.mark.parametrize("n", [12, 3000])
def test_many_rows_get_the_limits_that_few_do(n, size):
    """Nearly collinear columns far from zero would cancel in float32, and these sizes overflow."""
    random = np.random.default_rng(0)
    X = 1e4 + random.normal(size=(4500, 1)) + 1e-4 * random.normal(size=(4500, 3))
    y = size * (X[:, 0] + random.normal(size=4500))
    posterior = br.LeastSquares().fit(X[:n], y[:n])
    many, few = posterior.predict(X)[:50], posterior.predict(X[:50])
    assert np.all(np.abs(many - few).max(axis=1) < 1e-5 * few.sd + 1e-6 * few.obs_sd)
    line = posterior.predict_draws(X[:50]).quantile([0.025, 0.975], ["chain", "draw"])
    assert np.all(np.abs(many[["lower", "upper"]].T.values - line) < 1e-5 * few.sd.values)


@pytest.mark.parametrize("prob", [0.01, 0.95, 1 - 1e-16])
@pytest.mark.parametrize("width", [0, 1e-2, 1])
@pytest.mark.parametrize("draws", [1, 2, 1001])
def test_selected_tails_equal_numpys(prob, width, draws):
    random, tails = np.random.default_rng(0), ((1 - prob) / 2, (1 + prob) / 2)
    line = width * (random.exponential(size=(9, draws)) - 1)
    for errors in (random.normal(size=(1, draws)), random.integers(-2, 3, (9, draws)) * 1.0):
        expected = np.quantile(line + errors, tails, axis=1).T
        assert_allclose(tails_of_sum(line, errors, tails), expected, atol=1e-12)


@pytest.mark.parametrize(
    "model",
    [
        br.Ridge(prior_scale=2.0, sigma=0.6),
        pytest.param(br.Lasso(), marks=pytest.mark.slow),
        pytest.param(br.Horseshoe(), marks=pytest.mark.slow),
    ],
)
def test_a_new_level_is_a_draw_from_its_prior(table, model):
    posterior = model.fit("y ~ log(x) + z + g", table)
    new = pd.DataFrame({"x": 1.0, "z": 0.0, "g": ["a", "d", "e", "d"]})
    with pytest.raises(br.InputError, match="new_levels"):
        posterior.predict(new)
    draws, lines = posterior.draws, posterior.predict_draws(new, new_levels="prior").values
    effects = lines[..., 1:] - draws.intercept.values[..., None]
    assert_allclose(effects[..., 0], effects[..., 2])
    assert_mean(np.sign(effects[..., 0] * effects[..., 1]), 0)
    scale = 2.0
    if "prior_scale" in draws:
        scale = draws.prior_scale.values / np.sqrt(pd.get_dummies(table.g).var(ddof=0).sum())
    if "slab_scale" in draws:
        free = draws.sigma.values * np.abs(np.random.default_rng(0).standard_cauchy(scale.shape))
        scale = scale * free / np.hypot(1, free * draws.prior_scale / draws.slab_scale).values
    law = stats.laplace if isinstance(model, br.Lasso) else stats.norm
    expected = np.abs(law.rvs(size=lines.shape[:2], random_state=1) * scale)
    assert_mean(np.log(np.abs(effects[..., 0]) / expected), 0)

    found = posterior.predict(new, new_levels="prior")
    assert_allclose(found[:1], posterior.predict(new[:1]))
    assert_allclose(found[2:3], posterior.predict(new[2:3], new_levels="prior"))
    assert_allclose(found.upper, np.quantile(lines, 0.975, axis=(0, 1)))
    contrast = posterior.contrast(new[1:2], new[2:3], new_levels="prior")
    assert contrast.sd.item() == pytest.approx(np.std(lines[..., 1] - lines[..., 2], ddof=1))


def test_an_unpenalised_factor_has_no_prior_for_a_new_level(table):
    with pytest.raises(br.InputError, match="'g' is not penalised"):
        br.LeastSquares().fit("y ~ g", table).predict({"g": ["d"]}, new_levels="prior")


def test_sparse_rows_are_predicted_as_dense_ones():
    X = sparse.random(21_000, 200, density=0.02, format="csr", random_state=0)
    y = X @ np.cos(np.arange(200)) + np.random.default_rng(1).normal(size=21_000)
    regressor = BayesRegressor(br.Ridge(prior_scale=1.0, sigma=1.0)).fit(X, y)
    dense = regressor.posterior_.predict(X[:100].toarray())
    assert_allclose(regressor.posterior_.predict(X)[:100], dense, atol=1e-6)
    assert_allclose(regressor.predict(X[:100], return_std=True), dense[["mean", "obs_sd"]].T)
