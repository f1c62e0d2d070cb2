"""Posteriors with several modes, against quadrature."""

from functools import partial

import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats
from support import assert_mean

import bayesreg as br


def leverage(seed, far=100.0, rows=1):
    random = np.random.default_rng(seed)
    x = random.normal(size=100)
    y = 2 * x + 0.3 * random.normal(size=100)
    clean = br.closed_form.least_squares(x[rows:], y[rows:]).coef[0]
    x[:rows] += far
    return x, y, clean


@pytest.mark.parametrize("kind", [br.LeastSquares, br.Ridge, br.Lasso, br.Horseshoe])
@pytest.mark.slow
def test_a_row_of_high_leverage_does_not_hold_a_robust_fit(kind):
    for seed in range(3):
        x, y, clean = leverage(seed)
        posterior = kind(noise=br.StudentNoise()).fit(x, y, seed=seed)
        assert posterior.diagnostics.ok
        sd = posterior.summary().loc["x0", "sd"]
        assert abs(posterior.coef[0] - clean) < 2 * sd < 0.1
        assert seed or posterior.coef[0] == pytest.approx(2.01, abs=0.01)
        assert kind is br.Horseshoe or abs(posterior.map_estimate.coef[0] - clean) < 2 * sd


@pytest.mark.parametrize(("p", "rows", "far"), [(1, 1, 100), (1, 10, 20), (5, 8, 30), (30, 5, 1e4)])
def test_the_map_is_the_highest_mode(p, rows, far):
    for seed in range(10):
        x, y, clean = leverage(seed, far, rows)
        X = np.c_[x, np.random.default_rng(seed + 100).normal(size=(100, p - 1))]
        estimate = br.LeastSquares(noise=br.StudentNoise(3), sigma=0.3).map(X, y)
        assert estimate.coef[0] == pytest.approx(clean, abs=0.1)
    assert estimate.check().ok


def two_lines():
    """Thirteen rows near one line through the origin, and twelve near another."""
    random = np.random.default_rng(1)
    x = random.uniform(1, 2, 25)
    return x, np.where(np.arange(25) < 13, x, -x) + 0.1 * random.normal(size=25)


@pytest.mark.slow
def test_two_lines_are_drawn_in_proportion(tmp_path):
    x, y = two_lines()
    x[12], y[12] = 1.0, 0.2
    slopes = np.linspace(-2, 2, 8001)
    log_density = stats.t.logpdf(y, 1, slopes[:, None] * x, 0.1).sum(axis=1)
    weights = np.exp(log_density - log_density.max())
    share = weights[slopes > 0].sum() / weights.sum()
    assert 0.03 < share < 0.97
    assert weights[4000] < 1e-10
    posterior = br.LeastSquares(noise=br.StudentNoise(1), sigma=0.1, intercept=False).fit(x, y)
    assert posterior.diagnostics.ok
    assert_mean(posterior.draws.coef > 0, share)
    assert_mean(posterior.draws.coef**2, np.average(slopes**2, weights=weights))
    assert np.sign(posterior.map_estimate.coef[0]) == np.sign(slopes[weights.argmax()])
    assert "has 2 modes" in repr(posterior)
    posterior.save(tmp_path / "fit.nc", rows=True)
    br.load(tmp_path / "fit.nc").report(tmp_path / "report.html")
    assert "more than one explanation" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_modes_that_were_not_weighed_are_a_problem():
    x, y = two_lines()
    x[12], y[12] = 1.0, 0.2
    model = br.LeastSquares(noise=br.StudentNoise(1), sigma=0.1, intercept=False)
    with pytest.warns(br.ConvergenceWarning):
        diagnostics = model.fit(x, y, draws=10).diagnostics
    assert "several modes" in diagnostics.problems[0]


def timestamps(seed):
    random = np.random.default_rng(seed)
    start = 1.7e9 + random.uniform(0, 3e7, 60)
    end = start + random.normal(1800, 400, 60)
    return np.c_[start, end], 0.01 * (end - start) + random.normal(0, 3, 60)


def by_quadrature(X, y, log_scale_prior):
    """log σ and log s on a grid, with their posterior weights, for ridge on standardised X."""
    left, singular, _ = np.linalg.svd((X - X.mean(axis=0)) / X.std(axis=0), full_matrices=False)
    along, centred = (y - y.mean()) @ left, y - y.mean()
    sigma, scale = np.exp(np.meshgrid(np.linspace(-1, 3, 400), np.linspace(-12, 18, 900)))
    variances = sigma[..., None] ** 2 + (scale[..., None] * singular) ** 2
    log_density = -0.5 * np.sum(np.log(variances) + along**2 / variances, axis=-1)
    log_density -= (centred @ centred - along @ along) / 2 / sigma**2
    log_density -= (len(y) - 1 - len(singular)) * np.log(sigma)
    log_density += stats.t.logpdf(sigma, 3, scale=y.std()) + log_scale_prior(scale)
    return np.log(sigma), np.log(scale), np.exp(log_density - log_density.max()) * sigma * scale


@pytest.mark.slow
def test_both_modes_of_a_learned_scale_are_drawn_in_proportion():
    shares = []
    for seed in range(22):
        X, y = timestamps(seed)
        _, scale, weights = by_quadrature(X, y, stats.halfcauchy(0, y.std() / 2**0.5).logpdf)
        share = np.average(scale > 7, weights=weights)
        if 0.05 < share < 0.95 and len(shares) < 3:
            posterior = br.Ridge().fit(X, y, seed=seed)
            assert posterior.diagnostics.ok
            assert_mean(np.log(posterior.draws.prior_scale) > 7, share)
            shares.append(share)
    assert len(shares) == 3


@pytest.mark.parametrize("model", [br.Lasso(), br.Ridge(noise=br.StudentNoise(1e4))], ids=repr)
@pytest.mark.slow
def test_other_routes_find_both_modes(model):
    X, y = timestamps(1)
    _, scale, weights = by_quadrature(X, y, stats.halfcauchy(0, y.std() / 2**0.5).logpdf)
    share, posterior = np.average(scale > 7, weights=weights), model.fit(X, y)
    upper = np.log(posterior.draws.prior_scale) > 7
    assert posterior.diagnostics.ok
    if isinstance(model, br.Lasso):  # the same two modes, in shares of its own
        assert 0.05 < upper.mean() < 0.95
    else:
        assert_mean(upper, share)


@pytest.mark.slow
def test_a_hyperprior_that_contradicts_the_data_makes_a_second_mode():
    random = np.random.default_rng(0)
    X = random.normal(size=(30, 1))
    y = 3 * X[:, 0] + random.normal(size=30)
    prior = stats.lognorm(0.6, scale=0.015)
    sigma, _, weights = by_quadrature(X, y, prior.logpdf)
    share = np.average(sigma > 0.5, weights=weights)
    assert 0.05 < share < 0.95
    posterior = br.Ridge(prior_scale=dist.LogNormal(np.log(0.015), 0.6), standardize=True).fit(X, y)
    assert_mean(np.log(posterior.draws.sigma) > 0.5, share)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [br.LeastSquares, partial(br.Lasso, prior_scale=30.0)])
def test_levels_whose_two_rows_disagree_have_both_peaks_in_proportion(kind):
    """Five such levels make 32 modes. Given the bias they are independent, so a grid is exact."""
    random, gaps = np.random.default_rng(0), np.array([60, 70, 80, 90, 100])
    X = np.r_[np.zeros((200, 5)), np.eye(5).repeat(2, axis=0)]
    y = np.r_[random.standard_t(4, 200), np.c_[0 * gaps, gaps].ravel()]
    posterior = kind(sigma=1.0, noise=br.StudentNoise(4)).fit(X, y, warmup=150)
    assert posterior.diagnostics.ok
    assert np.all(np.abs(posterior.map_estimate.coef / gaps - 0.5) > 0.45)  # not at a saddle
    bias, level = np.linspace(-0.6, 0.6, 41)[:, None], np.linspace(-30, 130, 3201)
    weights = np.exp(stats.t.logpdf(y[:200] - bias, 4).sum(axis=1, keepdims=True))
    rate = 0 if kind is br.LeastSquares else 1 / 30
    for j, gap in enumerate(gaps):
        density = weights * stats.t.pdf(level, 4) * stats.t.pdf(gap - level, 4)
        density *= np.exp(-rate * np.abs(level - bias))
        share = density[:, level > gap / 2].sum() / density.sum()
        assert_mean(posterior.draws.coef[..., j] > gap / 2, share)
