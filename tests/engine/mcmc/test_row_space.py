"""A wide ridge in the row space of its columns, against a closed form and against NUTS on θ."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from support import assert_moments, assert_same_posterior, regression_data

import bayesreg as br
from bayesreg._engine import route

X, y = regression_data(12, 66)
X = X * np.geomspace(0.5, 3, 66) + 2
X[1] = X[0]  # The rows are dependent.
OWN = {"priors": {"x3": dist.Normal(1.0, 0.3)}, "unpenalized": ["x1"]}


def test_a_wide_mixed_model_has_its_closed_form():
    table = pd.DataFrame(X).add_prefix("x").assign(y=y, g=np.arange(12) % 3)
    model = br.Ridge(prior_scale=0.2, sigma=0.5, group_scale=0.7, standardize=True, **OWN)
    posterior = model.fit("y ~ . + (1 | g)", table)
    assert "row space" in posterior.diagnostics.route
    A = np.c_[np.ones(12), X, np.eye(3)[table.g]]
    mean, prior = np.zeros(70), np.r_[0, (X.std(axis=0) / 0.2) ** 2, np.full(3, 0.7**-2)]
    prior[2], prior[4], mean[4] = 0, 0.3**-2, 1.0
    covariance = np.linalg.inv(A.T @ A / 0.5**2 + np.diag(prior))
    mean = covariance @ (A.T @ y / 0.5**2 + prior * mean)
    # The fitted values are far better known than the coefficients, so they test the directions.
    views = np.r_[np.eye(70)[:8], A * (np.arange(70) < 67)]
    draws = np.dstack([posterior.draws.intercept, posterior.draws.coef]) @ views[:, :67].T
    assert_moments(draws, views @ mean, np.sqrt(np.diag(views @ covariance @ views.T)))


def test_held_out_rows_are_predicted_as_by_a_fit_of_all_the_coefficients():
    model = br.Ridge(prior_scale=0.2, sigma=0.5, standardize=True, **OWN)
    held = model.fit(X[1:], y[1:]).cross_validate([(np.arange(8), np.arange(8, 11))]).predictions
    whole = model.fit(X[1:9], y[1:9]).predict(X[9:])
    error = 4.5 * np.sqrt(2 / 4000)  # of the difference of two means of independent draws, in sds
    assert np.all(np.abs(held["mean"].to_numpy() - whole["mean"]) < error * whole["sd"])
    assert np.all(np.abs(held["sd"].to_numpy() / whole["sd"] - 1) < error / np.sqrt(2))


@pytest.mark.slow
def test_a_wide_poisson_ridge_equals_nuts_on_all_the_coefficients(monkeypatch):
    def fit():
        posterior = br.Ridge(family="poisson", **OWN).fit(X, np.round(np.abs(y)) % 5 + 1)
        draws = {name: part.values for name, part in posterior.draws.items()}
        eta = draws["intercept"][..., None] + draws["coef"] @ X.T
        return posterior.diagnostics.route, draws | {"coef": draws["coef"][..., :8], "eta": eta}

    first, narrow = fit()
    monkeypatch.setattr(route, "_WIDE", 1000)
    second, wide = fit()
    assert ("row space" in first, "row space" in second) == (True, False)
    for name, draws in narrow.items():
        assert_same_posterior(draws, wide[name])
