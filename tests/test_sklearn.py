from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import Lasso, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from statsmodels.regression.linear_model import OLS
from support import ERRORS, assert_same_posterior, regression_data, x5, y5

import bayesreg as br
from bayesreg.sklearn import BayesClassifier, BayesRegressor


@pytest.mark.filterwarnings("ignore::bayesreg.ModelWarning", "ignore::bayesreg.ConvergenceWarning")
@pytest.mark.slow
@pytest.mark.parametrize(
    "kind", [BayesRegressor, partial(BayesRegressor, estimate="map"), BayesClassifier]
)
def test_check_estimator(kind):
    results = check_estimator(kind(), on_skip=None, on_fail=None)
    assert len(results) > 50
    if kind is BayesClassifier and sklearn.__version__.startswith("1.6."):
        # There these checks give their two fits different labels. The next test stands in.
        results = [r for r in results if "sample_weight_equivalence" not in r["check_name"]]
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.slow
def test_a_classifiers_weight_repeats_or_drops_its_row():
    random = np.random.default_rng(0)
    X, y, weights = random.normal(size=(40, 2)), np.arange(40) % 2, random.integers(0, 4, 40)
    weighted = BayesClassifier().fit(X[::-1], y[::-1], weights[::-1])
    repeated = BayesClassifier().fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X))


@pytest.mark.slow
def test_pipeline_cross_validation_and_search_in_worker_processes(diabetes):
    model = BayesRegressor(br.Ridge(penalty=30.0))
    ours = cross_val_score(make_pipeline(StandardScaler(), model), *diabetes, n_jobs=2)
    theirs = cross_val_score(make_pipeline(StandardScaler(), Ridge(alpha=30.0)), *diabetes)
    assert_allclose(ours, theirs, atol=0.005)
    grid = {"bayesregressor__model__penalty": [1e5, 10.0]}
    search = GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=3, n_jobs=2).fit(
        *diabetes
    )
    assert search.best_estimator_[-1].model == br.Ridge(penalty=10.0)


def test_names_std_and_sample_weight(diabetes):
    X, y = diabetes
    counts = 1 + np.arange(442) % 3
    regressor = BayesRegressor(br.Ridge(unpenalized=["age"])).fit(X, y, sample_weight=counts)
    expected = br.Ridge(unpenalized=["age"]).fit(X, y, counts=counts).predict(X[:5])
    assert regressor.posterior_.names == list(X)
    assert_allclose(regressor.predict(X[:5], return_std=True), [expected["mean"], expected.obs_sd])


def test_the_classifier_averages_probabilities_over_the_posterior(diabetes):
    X, y = diabetes[0][["bmi", "bp", "s2"]][:120], np.where(diabetes[1][:120] > 140, "high", "low")
    classifier = BayesClassifier().fit(X, y)
    expected = br.Ridge(family="binomial").fit(X, y).predict(X)["mean"]
    assert_allclose(classifier.predict_proba(X)[:, 1], expected)
    assert list(classifier.predict(X)) == list(np.where(expected > 0.5, "low", "high"))


def test_an_exact_fit_warns_and_interpolates():
    with pytest.warns(br.ModelWarning, match="fit y exactly"):
        regressor = BayesRegressor().fit(np.c_[x5, y5], 2 * x5)
    assert_allclose(regressor.coef_, [2, 0], atol=1e-5)


def test_a_resampled_wide_table_gives_predictions_and_refuses_their_sd():
    X, y = regression_data(12, 30)
    again = np.r_[0:12, 0:3]
    with pytest.warns(br.ModelWarning, match="fit y exactly"):
        regressor = BayesRegressor().fit(X[again], y[again])
    assert_allclose(regressor.predict(X), y, atol=1e-4)
    for spread in (partial(regressor.predict, return_std=True), regressor.predict_interval):
        with pytest.raises(br.InputError, match=r"no sd or interval\. Give the model a sigma"):
            spread(X)
    regressor.set_params(model__sigma=1.0).fit(X[again], y[again])
    assert np.all(regressor.predict(X, return_std=True)[1] > 1)


def test_the_interval_is_the_classical_one():
    X, y = regression_data(40, 3)
    found = BayesRegressor(br.LeastSquares()).fit(X, y).predict_interval(X[:5], prob=0.8)
    ones = np.c_[np.ones(40), X]
    peer = OLS(y, ones).fit().get_prediction(ones[:5])
    # A limit is a mean over the draws, which vary by less than the sd of the fitted value and of σ.
    error = np.hypot(peer.se_mean, 1.3 * peer.se_obs / np.sqrt(2 * 36)) / np.sqrt(1000)
    assert np.all(np.abs(found - peer.conf_int(obs=True, alpha=0.2)) < ERRORS * error[:, None])


def test_the_map_stands_for_scikit_learns_lasso(diabetes):
    X, y = StandardScaler().fit_transform(diabetes[0]), diabetes[1]
    ours = BayesRegressor(br.Lasso(penalty=2 * 442 * 3.0), estimate="map")
    theirs = Lasso(alpha=3.0, tol=1e-12)
    chosen = [SelectFromModel(estimator).fit(X, y) for estimator in (ours, theirs)]
    assert chosen[0].get_support().tolist() == chosen[1].get_support().tolist()
    ours, theirs = (selector.estimator_ for selector in chosen)
    assert 0 < np.count_nonzero(ours.coef_) < 10
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
    assert_allclose(ours.predict(X), theirs.predict(X))


@pytest.mark.slow
def test_the_map_of_a_count_model_predicts_counts():
    X, y = regression_data(40, 3)
    y = np.abs(y).round()
    ours = BayesRegressor(br.Ridge(family="poisson", penalty=4.0), estimate="map").fit(X, y)
    theirs = PoissonRegressor(alpha=0.1, tol=1e-10, solver="newton-cholesky").fit(X, y)
    assert_allclose(ours.predict(X), theirs.predict(X), rtol=1e-6)


def test_only_the_map_warns_that_it_is_not_unique():
    model, X = br.Lasso(penalty=1.0, sigma=1.0), np.c_[x5, x5]
    BayesRegressor(model).fit(X, y5)
    with pytest.warns(br.ModelWarning, match="not unique"):
        BayesRegressor(model, estimate="map").fit(X, y5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimate": "mode"}, "'mean', 'map'"),
        ({"model": br.Horseshoe(), "estimate": "map"}, "MAP"),
    ],
)
def test_an_estimate_that_does_not_exist_is_refused(options, message):
    with pytest.raises(br.InputError, match=message):
        BayesRegressor(**options).fit(np.c_[x5, x5**2], y5)


@pytest.mark.parametrize("estimate", ["mean", "map"])
@pytest.mark.parametrize("time", ["t", "x0", None])
def test_autocorrelated_errors_give_one_prediction(time, estimate):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"t": np.arange(203), "x": random.normal(size=203)})
    y = X.x + lfilter([0.6], [1, -0.8], random.normal(size=203))
    X = {"t": X, "x0": X.to_numpy(), None: X[["x"]]}[time]
    model = br.LeastSquares(sigma=1.0, noise=br.AR1Noise(time, rho=0.8))
    regressor = BayesRegressor(model, estimate=estimate).fit(X[:200], y[:200])
    line = np.asarray(X) @ regressor.coef_ + regressor.intercept_
    carried = 0.8 ** np.arange(1, 4) if time else np.zeros(3)
    mean, sd = regressor.predict(X[200:], return_std=True)
    assert_allclose(mean, line[200:] + carried * (y[199] - line[199]))
    assert_allclose(sd, np.sqrt(1 - carried**2), rtol=0.04)  # The line adds a little.
    half = np.diff(regressor.predict_interval(X[200:]))[:, 0] / 2
    assert_allclose(half, 1.96 * sd, rtol=0.01)
    assert_allclose(regressor.predict(X[:5]), line[:5])


@pytest.fixture
def two_classes(diabetes):
    X = diabetes[0][["bmi", "bp", "s2"]][:120]
    return X.where(X.median() < X, 0.0), (diabetes[1][:120] > 140).astype(int)


@pytest.mark.filterwarnings("ignore:'y' has only two values")
@pytest.mark.parametrize("fill", [0.0, 1.0, np.nan])
@pytest.mark.parametrize("kind", [BayesRegressor, BayesClassifier])
def test_a_frame_of_sparse_columns_gives_the_dense_answers(kind, fill, two_classes):
    X, y = two_classes
    X = X.replace(0.0, 1.0) if fill == 1 else X
    sparse = X.astype(pd.SparseDtype(float, fill))
    found, expected = kind().fit(sparse, y), kind().fit(X, y)
    assert found.posterior_.names == list(X)
    assert_allclose(found.coef_, expected.coef_)
    if kind is BayesRegressor:
        assert_allclose(found.predict(sparse, True), expected.predict(X, True))
    else:
        assert_allclose(found.predict_proba(sparse), expected.predict_proba(X))


@pytest.mark.parametrize("kind", [BayesRegressor, BayesClassifier])
@pytest.mark.filterwarnings("ignore:'y' has only two values")
def test_weights_that_sum_to_one_are_refused_with_a_remedy(kind, two_classes):
    weights = np.full(120, 1 / 120)
    with pytest.raises(br.InputError, match=r"sums to 1\..*sample_weight / sample_weight.mean"):
        kind().fit(*two_classes, sample_weight=weights)
    found = kind().fit(*two_classes, sample_weight=weights / weights.mean()).posterior_
    expected = kind().fit(*two_classes).posterior_
    assert_same_posterior(found.draws["coef"].values, expected.draws["coef"].values)


@pytest.mark.parametrize("kind", [BayesRegressor, BayesClassifier])
def test_the_models_options_are_nested_parameters(kind):
    estimator = kind(br.Lasso(prior_scale=2.0, noise=br.StudentNoise(5)))
    params = estimator.get_params()
    assert (params["model__prior_scale"], params["model__noise__nu"]) == (2, 5)
    shallow = estimator.get_params(deep=False).keys() - {"estimate"}
    assert shallow == {"model", "draws", "chains", "warmup", "seed"}
    assert kind().set_params(**params).model == estimator.model
    changed = clone(estimator).set_params(model__prior_scale=3.0, model__noise__nu=7)
    assert changed.model == br.Lasso(prior_scale=3.0, noise=br.StudentNoise(7))
    assert kind().get_params()["model__penalty"] is None
    with pytest.raises(br.InputError, match="penalti"):
        estimator.set_params(model__penalti=1)


def test_a_search_over_the_default_models_penalty(diabetes):
    search = GridSearchCV(BayesRegressor(), {"model__penalty": [1e9, 1.0]}, cv=2).fit(
        diabetes[0] / diabetes[0].std(), diabetes[1]
    )
    assert search.best_estimator_.get_params()["model__penalty"] == 1
