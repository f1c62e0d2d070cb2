"""LOO, `compare`, ArviZ and the path."""

import warnings

import arviz as az
import matplotlib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import linear_model
from support import ERRORS, regression_data

import bayesreg as br
from bayesreg._analysis.validation.psis import smoothed, smoothed_means

MODERN = not az.__version__.startswith("0.")
EXACT = {"round_to": "none"} if MODERN else {}
X, y = regression_data(40, 3)
SIGMA = np.linspace(0.7, 1.5, 40)
COUNTS = 1.0 + np.arange(40) % 3


def pointwise(result):
    return np.asarray(result.elpd_i if MODERN else result.loo_i)


@pytest.mark.parametrize(
    ("rows", "sigma"),
    [
        ({}, 1.2),
        ({"row_sigma": SIGMA}, None),
        ({"weights": SIGMA**-2 * (np.arange(40) != 7)}, 1.2),
        ({"row_sigma": SIGMA, "counts": COUNTS}, None),
    ],
    ids=["plain", "row_sigma", "weights", "counts"],
)
def test_loo_equals_exact_leave_one_out(rows, sigma):
    posterior = br.Ridge(prior_scale=0.8, sigma=sigma).fit(X, y, **rows, draws=4000)
    omega = rows.get("weights", rows.get("row_sigma", np.ones(40)) ** -2)
    counts, sigma, exact, errors = rows.get("counts", np.ones(40)), sigma or 1.0, [], []
    line = posterior.predict_draws(X).values.reshape(-1, 40)
    for i in np.flatnonzero(omega):
        weights = omega * (counts - (np.arange(40) == i))
        rest = br.closed_form.ridge_posterior(X, y, prior_scale=0.8, sigma=sigma, weights=weights)
        row = np.append(1, X[i])
        spread = np.sqrt(row @ rest.covariance @ row + sigma**2 / omega[i])
        exact.append(stats.norm.logpdf(y[i], row @ rest.mean, spread))
        ratio = 1 / stats.norm.pdf(y[i], line[:, i], sigma / np.sqrt(omega[i]))
        errors.append(stats.sem(ratio) / ratio.mean())
    result = posterior.loo()
    exact, errors = np.repeat([exact, errors], counts[omega > 0].astype(int), axis=1)
    assert np.all(np.abs(pointwise(result) - exact) < ERRORS * errors)
    total = result.elpd if MODERN else result.elpd_loo
    assert total == pytest.approx(pointwise(result).sum())


def test_compare_ranks_best_first_and_refuses_other_rows():
    good, poor = br.Ridge().fit(X, y), br.Ridge().fit(X[:, 1:], y)
    table = br.compare({"poor": poor, "good": good})
    assert list(table.index) == ["good", "poor"]
    gaps = pointwise(poor.loo()) - pointwise(good.loo())
    assert gaps.sum() < 0
    assert_allclose(table["elpd_diff"], [0, gaps.sum()])
    assert_allclose(table["diff_se"], [0, np.sqrt(40 * gaps.var())])
    with pytest.raises(br.InputError, match="different rows"):
        br.compare({"all": good, "fewer": br.Ridge().fit(X[1:], y[1:])})


@pytest.mark.filterwarnings("ignore")  # ArviZ's own deprecations
def test_arviz_functions_work_unchanged():
    matplotlib.use("agg")
    import matplotlib.pyplot as plt

    posterior = br.Lasso().fit(X, y, counts=COUNTS)
    data = posterior.to_arviz(log_likelihood=True, predictive=True)
    assert data.observed_data["y"].size == COUNTS.sum()
    means = az.summary(data, var_names=["coef"], round_to="none")["mean"]
    assert_allclose(means.astype(float), posterior.coef)
    theirs, ours = az.loo(data, pointwise=True), posterior.loo()
    assert_allclose(pointwise(theirs), pointwise(ours), atol=5e-3)
    assert "elpd" in repr(ours)
    check = az.plot_ppc_dist if MODERN else lambda data: az.plot_ppc(data, num_pp_samples=20)
    for plot in (az.plot_trace, az.plot_rank, az.plot_energy, check):
        plot(data)
        assert plt.gcf().axes
        plt.close("all")


@pytest.mark.filterwarnings("ignore:The cross-validated error is still falling")
@pytest.mark.parametrize(("n", "p"), [(40, 5), (15, 30)])
def test_ridge_path_has_the_exact_leave_one_out_error(n, p):
    X, y = regression_data(n, p)
    weights, grid, free = np.linspace(0.5, 2, n), [0.1, 3, 100], np.arange(p) > 0
    path = br.Ridge(unpenalized=[0]).path(X, y, weights=weights, penalties=grid)
    for k, penalty in enumerate(grid):
        whole = br.closed_form.ridge(X, y, penalty * free, weights=weights)
        assert_allclose([path.intercept[k], *path.coef[k]], [whole.intercept, *whole.coef])
        losses = []
        for i in range(n):
            rest = br.closed_form.ridge(X, y, penalty * free, weights=weights * (np.arange(n) != i))
            losses.append(weights[i] * (y[i] - rest.intercept - X[i] @ rest.coef) ** 2)
        assert path.cv_error[k] == pytest.approx(np.mean(losses) / weights.mean())
        assert path.cv_se[k] == pytest.approx(stats.sem(losses) / weights.mean())
    assert_allclose(path.best.coef, path.coef[path.cv_error.argmin()])


def test_lasso_path_equals_scikit_learns():
    X, y = regression_data(10, 6)  # ten rows in ten folds: the split is not random
    alphas = np.geomspace(2, 0.05, 8)
    path = br.Lasso().path(X, y, penalties=20 * alphas)
    peer = linear_model.LassoCV(alphas=alphas, cv=10, tol=1e-13, max_iter=10**6).fit(X, y)
    assert_allclose(path.cv_error, peer.mse_path_.mean(axis=1), rtol=1e-8)
    assert_allclose(path.best.coef, peer.coef_, atol=1e-9)
    assert path.best.check().ok


def test_the_default_grid_runs_from_nothing_to_least_squares(diabetes):
    path = br.Lasso().path(*diabetes)
    assert not path.coef[0].any()
    assert path.coef[1].any()
    assert_allclose(path.coef[-1], br.LeastSquares().map(*diabetes).coef, rtol=0.1)
    assert "smallest cross-validated error" in repr(path)


@pytest.mark.parametrize("tails", [0.1, 1.0, 4.0])
def test_smoothed_weights_equal_arvizs(tails):
    """The tail of 3,600 draws has just 180. The two generations round other lengths differently."""
    log_ratios = tails * np.random.default_rng(0).normal(size=(20, 3600)) ** 2 / 4
    weights, k = smoothed(log_ratios)
    if MODERN:
        from arviz_stats.base import array_stats

        theirs = array_stats.psislw(-log_ratios, r_eff=1.0)
    else:
        theirs = az.psislw(log_ratios, reff=1.0)
    assert_allclose(k, theirs[1], atol=1e-8)
    assert_allclose(weights, np.exp(theirs[0]), rtol=1e-7, atol=1e-300)
    weighted, plain, same_k = smoothed_means(-log_ratios)
    assert_allclose(np.exp(weighted), np.sum(np.exp(theirs[0] - log_ratios), axis=1))
    assert_allclose(np.exp(plain), np.exp(-log_ratios).mean(axis=1))
    assert_allclose(same_k, k)


@pytest.mark.filterwarnings("ignore:The rows scatter more")
def test_rows_whose_weights_cannot_be_smoothed_are_left_out_exactly():
    posterior = br.LeastSquares().fit(np.empty((2, 0)), [0.0, 1.0], row_sigma=1e-3)
    assert_allclose(pointwise(posterior.loo()), stats.norm.logpdf(1, 0, 2**0.5 * 1e-3))


@pytest.mark.parametrize("counts", [COUNTS, COUNTS + 0.5], ids=["whole", "fractional"])
def test_arviz_compares_fits_with_counts_as_we_do(counts):
    fits = {
        "good": br.Ridge().fit(X, y, counts=counts),
        "poor": br.Ridge().fit(X[:, 1:], y, counts=counts),
    }
    ours = br.compare(fits)
    with warnings.catch_warnings(action="ignore"):
        theirs = az.compare({name: fit.loo() for name, fit in fits.items()}, **EXACT)
    assert ours.loc["poor", "elpd_diff"] < -20
    assert abs(theirs.loc["poor", "elpd_diff"]) == pytest.approx(-ours.loc["poor", "elpd_diff"])
    if counts is COUNTS:
        assert theirs.loc["poor", "dse"] == pytest.approx(ours.loc["poor", "diff_se"])
