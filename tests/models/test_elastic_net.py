"""The elastic net, against scikit-learn, quadrature, and the two models at its ends."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats
from sklearn import linear_model
from support import assert_moments, assert_same_posterior, grid_moments, regression_data, x5, y5

import bayesreg as br
from bayesreg.models.elastic_net import LaplaceNormal


@pytest.mark.parametrize(("n", "p"), [(60, 8), (20, 90)])
@pytest.mark.parametrize("ratio", [0.02, 0.5, 0.98])
def test_the_map_equals_scikit_learns(n, p, ratio):
    X, y = regression_data(n, p)
    weights = np.linspace(0.5, 2, n)
    peer = linear_model.ElasticNet(0.2, l1_ratio=ratio, tol=1e-14, max_iter=10**6)
    peer.fit(X, y, sample_weight=weights)
    total = 0.2 * weights.sum()
    model = br.ElasticNet(l1_penalty=2 * total * ratio, l2_penalty=total * (1 - ratio))
    estimate = model.map(X, y, weights=weights)
    assert_allclose([estimate.intercept, *estimate.coef], [peer.intercept_, *peer.coef_], atol=1e-9)
    assert_array_equal(estimate.coef == 0, peer.coef_ == 0)
    assert estimate.coef.any()
    assert estimate.check().ok
    assert_allclose(estimate.penalty[:, 0], [model.l1_penalty, model.l2_penalty], rtol=1e-14)


def test_penalties_of_very_different_sizes_are_both_kept():
    X, y = regression_data(30, 4)
    small = br.ElasticNet(l1_penalty=20, l2_penalty=3).map(X, y)
    large = br.ElasticNet(l1_penalty=20e10, l2_penalty=3).map(X, y * 1e10)
    assert_allclose(large.coef, small.coef * 1e10, rtol=1e-10)


def test_an_estimates_own_penalties_give_it_again(table):
    estimate = br.ElasticNet(l1_ratio=0.7, unpenalized=["g"]).map("y ~ x + z + g + w", table)
    l1, l2 = estimate.penalty
    again = br.ElasticNet(l1_penalty=l1, l2_penalty=l2).map("y ~ x + z + g + w", table)
    assert again.names == estimate.names
    assert_allclose(again.coef, estimate.coef, rtol=1e-9)
    assert again.check().ok


@pytest.mark.parametrize(("ratio", "kind"), [(1, br.Lasso), (0, br.Ridge)])
def test_the_ends_are_the_lasso_and_ridge(ratio, kind):
    X, y = regression_data(30, 3)
    ours, theirs = br.ElasticNet(l1_ratio=ratio), kind()
    for name, draws in theirs.fit(X, y).draws.items():
        change = np.log if name == "prior_scale" else np.asarray
        assert_same_posterior(change(ours.fit(X, y).draws[name].values), change(draws.values))
    a, b = ours.path(X, y), theirs.path(X, y)
    for member in ("penalties", "coef", "cv_error"):
        assert_allclose(getattr(a, member), getattr(b, member), rtol=1e-9, atol=1e-12)
    assert_allclose(a.best.coef, b.best.coef, rtol=1e-9)


@pytest.mark.slow
def test_the_posterior_equals_quadrature():
    """With σ = 1 the slope's likelihood is Normal(1.5, 1/10). The scale's prior is the default."""
    slope, s = np.linspace(-2, 4, 3001)[:, None], np.geomspace(1e-3, 1e3, 1500)
    log_prior = -0.3 * np.abs(slope) / s - 0.7 * (slope / s) ** 2 / 2 - np.log(s)
    scale_prior = stats.halfcauchy.logpdf(s * x5.std(), scale=y5.std()) + np.log(s)
    expected = grid_moments(log_prior + scale_prior - 5 * (slope - 1.5) ** 2, slope)
    posterior = br.ElasticNet(l1_ratio=0.3, sigma=1).fit(x5, y5, draws=4000)
    assert_moments(posterior.draws.coef, *expected)


@pytest.mark.parametrize("ratio", [0, 0.4, 0.99, 0.99929, 0.999295, 1])
def test_the_prior_is_normalised_and_its_draws_follow_it(ratio):
    def density(x):
        return np.exp(-ratio * np.abs(x) / 2 - (1 - ratio) * x**2 / 8)

    total = 2 * integrate.quad(density, 0, np.inf)[0]
    grid = np.linspace(-60, 60, 100_001)
    below = integrate.cumulative_trapezoid(density(grid), grid, initial=0) / total
    with jax.enable_x64(True):
        prior = LaplaceNormal(ratio, 1 - ratio, 2.0)
        assert float(prior.log_prob(-1.3)) == pytest.approx(np.log(density(1.3) / total))
        draws = np.asarray(prior.sample(jax.random.key(0), (50_000,)))
    assert stats.kstest(draws, lambda x: np.interp(x, grid, below)).pvalue > 0.001


def test_the_path_equals_scikit_learns():
    X, y = regression_data(10, 14)  # ten rows in ten folds: the split is not random
    y, alphas = y / y.std(), np.geomspace(1, 0.02, 8)
    path = br.ElasticNet(l1_ratio=0.6).path(X, y, penalties=2 * 10 * 0.6 * alphas)
    peer = linear_model.ElasticNetCV(l1_ratio=0.6, alphas=alphas, cv=10, tol=1e-13, max_iter=10**6)
    assert_allclose(path.cv_error, peer.fit(X, y).mse_path_.mean(axis=1), rtol=1e-8)
    assert_allclose(path.best.coef, peer.coef_, atol=1e-9)
    assert path.best.check().ok


def test_the_default_path_is_free_of_units():
    X, y = regression_data(40, 6)
    path, scaled = br.ElasticNet().path(X, y), br.ElasticNet().path(X * 50, y * 1000)
    assert not path.coef[0].any()
    assert_allclose(scaled.coef, path.coef * 20, rtol=1e-8, atol=1e-10)


@pytest.mark.slow
def test_through_the_whole_product(table, tmp_path):
    posterior = br.ElasticNet(l1_ratio=0.8).fit("y ~ log(x) + z + g + w", table, weights="w")
    assert posterior.diagnostics.ok
    assert {"(l1_penalty)", "(l2_penalty)"} < set(posterior.summary().index)
    posterior.save(tmp_path / "fit.nc", rows=True)
    loaded = br.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(posterior)
    assert loaded.model == br.ElasticNet(l1_ratio=0.8)
    loaded.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for words in ("elastic-net regression", "check() passed", "λ₂", "shift in sds"):
        assert words in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"l1_ratio": 1.5}, "l1_ratio must lie"),
        ({"l1_penalty": 1}, "together"),
        ({"l1_penalty": 1, "l2_penalty": 1, "l1_ratio": 0.2}, "Drop l1_ratio"),
        (
            {"l1_penalty": 1, "l2_penalty": 1, "prior_scale": 1},
            "cannot be combined with prior_scale",
        ),
    ],
)
def test_options_that_clash(options, message):
    with pytest.raises(br.InputError, match=message):
        br.ElasticNet(**options)
