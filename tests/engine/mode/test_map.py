"""The MAP against closed forms, other packages and its own optimality conditions."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from support import regression_data, x5, y5

import bayesreg as br

SHAPES = [(60, 8), (20, 50), (3000, 12)]


def assert_same(estimate, coef, intercept):
    assert np.any(coef)
    assert_allclose(estimate.coef, coef, rtol=1e-9, atol=1e-9 * np.abs(coef).max())
    assert_allclose(estimate.intercept, intercept, rtol=1e-9)


@pytest.mark.parametrize(("n", "p"), SHAPES)
@pytest.mark.parametrize("intercept", [True, False])
def test_ridge_equals_closed_form_and_scikit_learn(n, p, intercept):
    X, y = regression_data(n, p)
    weights = np.random.default_rng(1).uniform(0.2, 3, n)
    estimate = br.Ridge(penalty=3.0, intercept=intercept).map(X, y, weights=weights)
    exact = br.closed_form.ridge(
        X, y, 3.0, weights=weights, intercept_penalty=0 if intercept else np.inf
    )
    peer = linear_model.Ridge(alpha=3.0, fit_intercept=intercept).fit(X, y, weights)
    assert_same(estimate, exact.coef, exact.intercept)
    assert_same(estimate, peer.coef_, peer.intercept_)


@pytest.mark.parametrize(("n", "p"), SHAPES)
@pytest.mark.parametrize("intercept", [True, False])
def test_lasso_equals_scikit_learn_with_the_same_zeros(n, p, intercept):
    X, y = regression_data(n, p)
    weights = np.random.default_rng(1).uniform(0.2, 3, n)
    estimate = br.Lasso(penalty=0.3 * weights.sum(), intercept=intercept).map(X, y, weights=weights)
    peer = linear_model.Lasso(alpha=0.15, fit_intercept=intercept, tol=1e-15, max_iter=10**6)
    peer.fit(X, y, weights)
    assert_same(estimate, peer.coef_, peer.intercept_)
    assert_array_equal(estimate.coef == 0, peer.coef_ == 0)
    assert (estimate.coef == 0).any()


def test_least_squares_equals_statsmodels_wls():
    X, y = regression_data(60, 8)
    row_sigma = np.random.default_rng(1).uniform(0.2, 3, 60)
    peer = sm.WLS(y, sm.add_constant(X), weights=row_sigma**-2).fit().params
    assert_same(br.LeastSquares().map(X, y, row_sigma=row_sigma), peer[1:], peer[0])
    assert_same(br.closed_form.least_squares(X, y, weights=row_sigma**-2), peer[1:], peer[0])


def test_orthogonal_lasso_is_soft_thresholding():
    X, y = regression_data(40, 6)
    X = np.linalg.qr(X - X.mean(axis=0))[0] * np.arange(1, 7)
    expected = br.closed_form.soft_threshold(X.T @ y, 4.0) / np.arange(1, 7) ** 2
    assert 0 < np.count_nonzero(expected) < 6
    assert_same(br.Lasso(penalty=8.0).map(X, y), expected, y.mean())


@pytest.mark.filterwarnings("ignore::bayesreg.ModelWarning")
@pytest.mark.parametrize("seed", range(6))
def test_lasso_optimality_conditions_on_awkward_problems(seed):
    random = np.random.default_rng(seed)
    for _ in range(60):
        n, p = random.integers(2, 30), random.integers(1, 45)
        X = [
            random.normal(size=(n, p)),
            random.integers(0, 2, (n, p)).astype(float),  # ties and duplicates
            random.normal(size=(n, 1)) + 1e-5 * random.normal(size=(n, p)),
            random.normal(size=(n, p)) * 10.0 ** random.uniform(-3, 6, p),
        ][random.integers(4)]
        y = random.integers(-3, 4, n).astype(float)
        centred = X - X.mean(axis=0)
        penalty = (2 * np.abs(centred.T @ y).max() + 1e-3) * 10 ** random.uniform(-7, 0.1)
        estimate = br.Lasso(penalty=penalty, standardize=False).map(X, y)
        slope = 2 * centred.T @ (y - y.mean() - centred @ estimate.coef)
        norms = np.linalg.norm(centred, axis=0)
        rounding = 1e-9 * penalty + 1e-12 * norms * (
            np.linalg.norm(y) + norms @ np.abs(estimate.coef)
        )
        assert np.all(np.abs(slope) <= penalty + rounding)
        assert np.all(
            (np.abs(slope - penalty * np.sign(estimate.coef)) <= rounding)[estimate.coef != 0]
        )


def exact_ridge(X, y, penalty):
    """Gauss–Jordan elimination in rational arithmetic."""
    A = np.vectorize(Fraction)(np.column_stack([np.ones(len(y)), X, y]))
    system = (A.T @ A)[:-1]
    for j in range(1, len(system)):
        system[j, j] += Fraction(penalty)
    for j in range(len(system)):
        system[j] /= system[j, j]
        for i in set(range(len(system))) - {j}:
            system[i] -= system[i, j] * system[j]
    return system[1:, -1].astype(float)


@pytest.mark.parametrize(("n", "p"), [(30, 8), (6, 12), (2500, 4)])
def test_ridge_is_exact_when_column_sizes_span_twelve_orders(n, p):
    X, y = regression_data(n, p)
    X *= np.logspace(-4, 8, p)
    model, exact = br.Ridge(penalty=1e-3, standardize=False), exact_ridge(X, y, 1e-3)
    assert_allclose(model.map(X, y).coef, exact, rtol=1e-9)
    assert_allclose(model.path(X, y, penalties=[1e-3]).coef[0], exact, rtol=1e-7)


def test_long_ill_conditioned_data_does_not_square_the_condition_number():
    X, y = regression_data(2500, 3)
    X[:, 2] = X[:, 1] + 1e-6 * X[:, 2]
    assert_allclose(br.LeastSquares().map(X, y).coef, exact_ridge(X, y, 0), rtol=1e-7)


@pytest.mark.parametrize("model", [br.Ridge, br.Lasso])
def test_shifting_the_data_changes_only_the_bias(model):
    X, y = regression_data(60, 8)
    near, far = model(penalty=20.0).map(X, y), model(penalty=20.0).map(X + 1e6, y + 1e6)
    assert_allclose(far.coef, near.coef, atol=1e-9)
    assert_allclose(far.predict(X + 1e6) - 1e6, near.predict(X), atol=1e-7)


def test_a_penalised_bias_depends_on_the_origin():
    X, y = regression_data(60, 8)
    near = br.closed_form.ridge(X, y, 20.0, intercept_penalty=20.0)
    peer = linear_model.Ridge(alpha=20.0, fit_intercept=False).fit(sm.add_constant(X), y).coef_
    assert_same(near, peer[1:], peer[0])
    far = br.closed_form.ridge(X, y + 1e6, 20.0, intercept_penalty=20.0)
    assert np.abs(far.coef - near.coef).max() > 1e3


@pytest.mark.parametrize(
    "model",
    [
        br.Ridge(penalty=30.0),
        br.Lasso(penalty=30.0),
        br.Lasso(penalty=30.0, intercept=False, unpenalized=[4]),
        br.LeastSquares(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("compressed", [False, True])
def test_check_passes_on_the_estimate_and_fails_on_a_perturbed_one(model, compressed):
    X, y = regression_data(60, 8)
    weights = np.linspace(0.5, 2, 60)
    estimate = (
        model.map(br.compress(X, y, weights=weights))
        if compressed
        else model.map(X, y, weights=weights)
    )
    assert estimate.check().ok
    for j in (0, 7):
        wrong = replace(estimate, coef=estimate.coef + 1e-6 * (np.arange(8) == j)).check()
        assert not wrong.ok
        assert min(wrong.closed_form, wrong.density) > wrong.tolerance
    assert not replace(estimate, intercept=estimate.intercept + 1e-6).check().ok


def test_check_sees_a_wrong_zero_that_the_closed_form_cannot():
    X, y = regression_data(60, 8)
    estimate = br.Lasso(penalty=30.0).map(X, y)
    without = br.Lasso(penalty=[1e9] + [30.0] * 7).map(X, y)
    wrong = replace(estimate, coef=without.coef, intercept=without.intercept).check()
    assert wrong.closed_form < wrong.tolerance < wrong.density


@pytest.mark.parametrize("model", [br.Ridge, br.Lasso])
def test_penalty_of_an_estimate_gives_it_again(model, diabetes):
    first = model(prior_scale=3.0, sigma=50.0, standardize=True, unpenalized=["age"]).map(*diabetes)
    assert first.penalty[0] == 0
    assert_same(model(penalty=first.penalty).map(*diabetes), first.coef, first.intercept)
    by_name = pd.Series(first.penalty, first.names)[::-1]
    assert_same(model(penalty=by_name).map(*diabetes), first.coef, first.intercept)


def test_standardize_is_the_fit_to_scaled_columns_whatever_the_weights(diabetes):
    X, y = diabetes
    weights = np.r_[1e6, 1e6, np.ones(440)]
    by_hand = br.Lasso(penalty=5000.0).map(X / X.std(ddof=0), y, weights=weights)
    estimate = br.Lasso(penalty=5000.0, standardize=True).map(X, y, weights=weights)
    assert_same(estimate, by_hand.coef / X.std(ddof=0).to_numpy(), by_hand.intercept)


@pytest.mark.parametrize(
    ("model", "penalty"),
    [
        (br.Ridge(prior_scale=0.5, sigma=2), 16),
        (br.Lasso(prior_scale=0.5, sigma=2), 16),
        (br.Ridge(prior_scale=0.5, scale_by_sigma=True), 4),
        (br.Lasso(prior_scale=0.5, sigma=2, scale_by_sigma=True), 8),
        (br.LeastSquares(), 0),
    ],
)
def test_penalty_follows_the_table_without_sampling(model, penalty, compilations):
    assert_allclose(model.map(x5, y5).penalty, penalty)
    assert not compilations


def test_map_under_learned_hyperparameters_is_that_of_the_fit(diabetes, diabetes_lasso):
    estimate, draws = br.Lasso().map(*diabetes), diabetes_lasso.draws
    assert_array_equal(estimate.coef, diabetes_lasso.map_estimate.coef)
    penalty = 2 * float(draws.sigma.median()) ** 2 / float(draws.prior_scale.median())
    assert_allclose(estimate.penalty, penalty * diabetes[0].std(ddof=0))
    assert "do not rule out effects" in repr(estimate)
    assert "at the median hyperparameters" in " ".join(repr(diabetes_lasso).split())


def test_the_penalty_that_zeroes_everything_gives_exact_zeros():
    X, y = regression_data(60, 8)
    top = 2 * np.abs((X - X.mean(axis=0)).T @ y).max()
    assert not br.Lasso(penalty=top).map(X, y).coef.any()
    assert np.count_nonzero(br.Lasso(penalty=top * (1 - 1e-9)).map(X, y).coef) == 1


def test_the_mode_is_exact_where_newtons_method_converges_only_linearly():
    """Far from a row, the beta's log density is convex, and another curvature takes its place."""
    random = np.random.default_rng(1)
    X = random.standard_t(4, size=(40, 4))
    mean = 1 / (1 + np.exp(-1 - X @ [1, -0.7, 0, 0.3]))
    y = np.append(1e-9, random.beta(1e3 * mean, 1e3 * (1 - mean))[1:].clip(0, 1 - 1e-12))
    for kind in (br.Ridge, br.Lasso):
        assert kind(penalty=2.0, family="beta", dispersion=1e-3).map(X, y).check().ok
