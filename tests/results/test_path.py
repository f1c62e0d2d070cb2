"""The one-standard-error rule."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge, RidgeCV
from support import regression_data

import bayesreg as br

X, Y = regression_data(40, 8, noise=2.0)


def test_it_is_the_largest_penalty_within_one_standard_error():
    grid = np.random.default_rng(0).permutation(np.geomspace(0.1, 1e4, 60))
    squares = RidgeCV(grid, store_cv_results=True).fit(X, Y).cv_results_
    error, se = squares.mean(axis=0), squares.std(axis=0, ddof=1) / np.sqrt(40)
    expected = grid[error <= error.min() + se[error.argmin()]].max()
    assert grid[error.argmin()] < expected < grid.max()
    path = br.Ridge().path(X, Y, penalties=grid)
    assert_allclose(path.best_1se.coef, Ridge(expected).fit(X, Y).coef_)
    assert f"{expected:.4g}." in repr(path)


def test_it_warns_if_the_grid_stops_short():
    with pytest.warns(br.ModelWarning, match="still within one standard error.*larger penalties"):
        assert br.Ridge().path(X, Y, penalties=[1, 5, 8]).best_1se.penalty[0] == pytest.approx(8)


@pytest.mark.parametrize("model", [br.Ridge(), br.Lasso()], ids=repr)
def test_it_shrinks_pure_noise_to_nothing_without_a_warning(model):
    noise = np.random.default_rng(1).normal(size=40)
    assert np.abs(model.path(X, noise).best_1se.coef).max() < 0.01
