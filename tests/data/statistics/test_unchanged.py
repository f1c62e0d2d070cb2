"""A large X is not copied, so any later edit to it must be seen."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import regression_data

import bayesreg as br
from bayesreg._data import design

EXACT = {"sigma": 1.0, "prior_scale": 2.0}


def swap_rows(X):
    X[[3, 4]] = X[[4, 3]]


def swap_columns(X):
    X[:, [0, 1]] = X[:, [1, 0]]


@pytest.mark.parametrize(
    "edit",
    [
        swap_rows,
        swap_columns,
        lambda X: X.__setitem__((7, 2), np.nan),
        lambda X: X[7].__imul__(1.01),
    ],
)
def test_any_edit_of_a_large_array_is_seen_and_the_fit_still_prints_and_saves(edit, tmp_path):
    X, y = regression_data(600_000, 8)
    posterior = br.Ridge(**EXACT).fit(X, y)
    means = posterior.marginal_means("x0", at=[1])
    edit(X)
    for needs_rows in (posterior.loo, lambda: posterior.save(tmp_path / "fit.nc", rows=True)):
        with pytest.raises(br.InputError, match="changed in place"):
            needs_rows()
    assert "X was changed in place" in repr(posterior)
    posterior.save(tmp_path / "fit.nc")
    for fit in (posterior, br.load(tmp_path / "fit.nc")):
        assert_allclose(fit.marginal_means("x0", at=[1]), means)


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (br.Ridge(**EXACT), {"counts": np.arange(60) % 3, "offset": np.arange(60.0)}),
        (br.Lasso(prior_scale=2.0), {"row_cov": 0.5 + np.eye(60)}),
        (br.Ridge(**EXACT, noise=br.AR1Noise(rho=0.5)), {}),
        (br.Ridge(**EXACT), {"censored": -1 * (np.arange(60) % 4 == 0)}),
        (br.Ridge(prior_scale=2.0, family="binomial"), {"trials": 40}),
    ],
)
@pytest.mark.filterwarnings("ignore::bayesreg.ModelWarning")
def test_an_array_that_was_not_edited_passes_under_every_model(model, rows, monkeypatch):
    monkeypatch.setattr(design, "_MOST_COPIED", 0)
    X, y = regression_data(60, 3)
    X[:, 1] += 1e9  # as a timestamp would be
    estimate = model.map(X, np.abs(y).round(), **rows)
    assert estimate._problem.verified().rows is not None


def test_a_forecast_does_not_follow_an_edit(monkeypatch):
    monkeypatch.setattr(design, "_MOST_COPIED", 0)
    (X, y), model = regression_data(60, 3), br.Ridge(**EXACT, noise=br.AR1Noise(rho=0.5))
    expected, estimate = model.map(X.copy(), y).predict(np.ones((2, 3))), model.map(X, y)
    X[-1] += 5
    assert_allclose(estimate.predict(np.ones((2, 3))), expected)
