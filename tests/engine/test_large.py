"""The shortcuts for many columns, against plain linear algebra and scikit-learn."""

import re
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from support import regression_data
from threadpoolctl import threadpool_info, threadpool_limits

import bayesreg as br
from bayesreg._linalg import whitened
from bayesreg._util.threads import cores_for, parallel_map, serial_blas
from bayesreg.models import _cost


@pytest.mark.parametrize("decades", [1, 12])
def test_the_quick_svd_is_backward_stable_however_ill_conditioned(decades):
    random, p = np.random.default_rng(0), 520
    left, right = (np.linalg.qr(random.normal(size=(p, p)))[0] for _ in range(2))
    A = left * np.logspace(0, -decades, p) @ right
    A[:, 3], A[:, 5], A[-9:] = 0.0, A[:, 4], 0.0
    b = random.normal(size=p)
    rotated, singular, basis = whitened.rotated_svd(A, b)
    assert_allclose(singular, np.linalg.svd(A, compute_uv=False), rtol=0, atol=1e-13)
    assert_allclose(basis @ basis.T, np.eye(p), rtol=0, atol=1e-13)
    for w in (np.zeros(p), random.normal(size=p), 1e6 * basis[-20]):
        residuals = rotated - singular * (basis @ w), b - A @ w
        assert_allclose(*map(np.linalg.norm, residuals), rtol=1e-9)


def test_a_ridge_on_many_nearly_dependent_columns_equals_the_closed_form():
    X, y = regression_data(600, 510, noise=1e-3)
    X[:, 10:200] = X[:, 200:390] + 1e-6 * X[:, 10:200]
    posterior = br.Ridge(prior_scale=50.0, sigma=1e-3).fit(X, y)
    exact = br.closed_form.ridge_posterior(X, y, prior_scale=50.0, sigma=1e-3)
    sd = np.sqrt(np.diag(exact.covariance))[1:]
    assert np.abs((posterior.map_estimate.coef - exact.coef) / sd).max() < 1e-4
    assert np.abs((posterior.coef - exact.coef) / sd).max() < 5 / np.sqrt(4000)
    assert_allclose(posterior.draws["coef"].std(("chain", "draw")), sd, rtol=5 / np.sqrt(8000))


@pytest.mark.slow
def test_a_lasso_path_on_few_rows_equals_scikit_learn_on_the_same_folds():
    X, y = regression_data(30, 1500)
    penalties = np.geomspace(60, 3, 6)
    path = br.Lasso(standardize=False).path(X, y, penalties=penalties)
    order = np.random.default_rng(0).permutation(30)
    folds = [(np.setdiff1d(order, fold), fold) for fold in np.array_split(order, 10)]
    peer = linear_model.LassoCV(alphas=penalties / 60, cv=folds, tol=1e-13, max_iter=10**6)
    peer.fit(X, y)
    assert_allclose(path.cv_error, peer.mse_path_.mean(axis=1), rtol=1e-8)
    assert_allclose(path.best.coef, peer.coef_, atol=1e-8)
    assert_array_equal(path.best.coef == 0, peer.coef_ == 0)


def test_more_tied_columns_than_the_lasso_watches_share_their_effect():
    X, y = regression_data(10, 600)
    X[:, 300:] = X[:, :1]
    with pytest.warns(br.ModelWarning, match="not unique"):
        estimate = br.Lasso(penalty=2.0).map(X, y)
    single = br.Lasso(penalty=2.0).map(X[:, :300], y)
    assert single.coef[0]
    assert_allclose(estimate.coef[300:], single.coef[0] / 301)


def test_an_elastic_net_that_keeps_thousands_of_columns_equals_scikit_learn():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(20, 6000)), random.normal(size=20)
    estimate = br.ElasticNet(l1_penalty=0.4, l2_penalty=300.0).map(X, y)
    peer = linear_model.ElasticNet(15.01, l1_ratio=0.01 / 15.01, tol=1e-13, max_iter=10**5)
    assert 1000 < np.count_nonzero(estimate.coef) < 5000
    assert_allclose(estimate.coef, peer.fit(X, y).coef_, atol=1e-11)
    assert estimate.check().ok


def test_such_an_elastic_net_is_cross_validated_beside_an_unpenalised_column():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(10, 4000)), random.normal(size=10)
    options = {"unpenalized": [0], "standardize": False}
    path = br.ElasticNet(l1_penalty=1.0, l2_penalty=2e3, **options).path(X, y, penalties=[0.1])
    model = br.ElasticNet(l1_penalty=0.09, l2_penalty=180.0, **options)
    refits = [model.map(np.delete(X, i, 0), np.delete(y, i)) for i in range(10)]
    errors = [y[i] - refit.predict(X[[i]])[0] for i, refit in enumerate(refits)]
    assert np.count_nonzero(refits[0].coef) > 1000
    assert refits[0].check().ok
    assert_allclose(path.cv_error, np.mean(np.square(errors)))


@pytest.mark.parametrize("model", [br.Ridge, br.Lasso])
def test_the_map_of_100_000_columns_passes_its_check(model):
    X, y = regression_data(12, 100_000)
    assert model(penalty=3.0, unpenalized=[0, 7]).map(X, y).check().ok


@pytest.mark.parametrize("model", [br.Ridge, br.Lasso])
def test_a_path_counts_its_held_out_rows_on_a_terminal(model, monkeypatch, capsys):
    monkeypatch.setattr("bayesreg._util.progress._PATIENCE", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    model().path(*regression_data(37, 3), penalties=[1.0])
    assert re.search("Cross-validating.*/37", capsys.readouterr().err)


def test_only_a_large_matrix_of_the_only_user_gets_the_threads_back():
    def threads(shape):
        with cores_for(shape), cores_for(shape):
            return {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}

    with threadpool_limits(2, "blas"), serial_blas():
        assert [threads((5000, 5000)), threads((500, 500))] == [{2}, {1}]
        found = []
        other = threading.Thread(target=lambda: found.extend(parallel_map(threads, [(5000, 5000)])))
        other.start()
        other.join()
        assert found == [{1}]


@pytest.mark.parametrize(
    ("model", "shape", "quicker"),
    [
        (br.Lasso(), (200, 50_000), "with Ridge\\."),
        (br.Horseshoe(), (1000, 1000), "with Ridge\\."),
        (br.Ridge(noise=br.StudentNoise()), (100_000, 60), "with plain NormalNoise"),
    ],
)
def test_a_fit_of_minutes_says_so_before_it_starts(model, shape, quicker):
    """The warning is an error here, so nothing is sampled."""
    with pytest.raises(br.ModelWarning, match=f"may take .* {quicker}"):
        model.fit(*regression_data(*shape), chains=1, draws=5000)


def test_a_fit_that_the_estimate_missed_says_so_after_its_warm_up(monkeypatch):
    """The estimate for this ridge is under the limit, and no real pace is."""
    monkeypatch.setattr(_cost, "_LONG", 1e-6)
    with pytest.warns(br.ModelWarning, match="may take") as caught:
        br.Ridge().fit(*regression_data(30, 3))
    assert len(caught) == 1
