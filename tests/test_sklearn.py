import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import x5, y5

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
