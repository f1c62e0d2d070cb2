import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import assert_same_posterior, x5, y5

import bayesreg as br
from bayesreg.sklearn import BayesClassifier, BayesRegressor


@pytest.mark.filterwarnings("ignore::bayesreg.ModelWarning", "ignore::bayesreg.ConvergenceWarning")
@pytest.mark.slow
@pytest.mark.parametrize("kind", [BayesRegressor, BayesClassifier])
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
    assert set(estimator.get_params(deep=False)) == {"model", "draws", "chains", "warmup", "seed"}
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
