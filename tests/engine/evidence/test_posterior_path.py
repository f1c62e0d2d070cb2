"""The posterior along a path, against closed forms and separate fits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtri
from support import ERRORS, assert_mean, regression_data

import bayesreg as br


@pytest.mark.parametrize(("n", "p"), [(40, 3), (12, 20)])
def test_ridges_is_exact(n, p, compilations):
    X, y = regression_data(n, p)
    weights, grid = 1 + np.arange(n) % 3, [30.0, 2.0, 0.1]
    model = br.Ridge(sigma=1.3, unpenalized=["x0"], standardize=False)
    path = model.path(X, y, weights=weights, penalties=grid, posterior=True)
    assert path.sigma == 1.3
    for k, penalty in enumerate(path.penalties):
        scale = np.r_[np.inf, np.full(p - 1, 1.3 / np.sqrt(penalty))]
        options = {"prior_scale": scale, "sigma": 1.3, "weights": weights}
        exact = br.closed_form.ridge_posterior(X, y, **options)
        half = ndtri(0.975) * np.sqrt(np.diag(exact.covariance)[1:])
        assert_allclose(
            [path.lower[k], path.mean[k], path.upper[k]],
            exact.coef + np.outer([-1, 0, 1], half),
            atol=1e-9,
        )
        evidence = br.closed_form.ridge_log_marginal_likelihood(X, y, **options)
        assert path.log_marginal_likelihood[k] == pytest.approx(evidence)


@pytest.mark.slow
def test_the_lassos_equals_separate_fits_and_compiles_once(compilations):
    X, y = regression_data(40, 3)
    path = br.Lasso(standardize=False).path(X, y, penalties=[60.0, 5.0], posterior=True)
    assert f"holds σ at {path.sigma:.4g}" in repr(path)
    assert path.sigma == pytest.approx(1, abs=0.3)
    for k, penalty in enumerate(path.penalties):
        posterior = br.Lasso(penalty=penalty, sigma=path.sigma).fit(X, y, seed=1)
        summary, evidence = posterior.summary().loc[path.names], posterior.log_marginal_likelihood()
        assert_mean(posterior.draws["coef"], path.mean[k], summary["mcse"])
        # The 2.5% quantile of a normal has 2.7 times the standard error of its mean.
        assert np.all(np.abs(path.lower[k] - summary["lower"]) < ERRORS * 4 * summary["mcse"])
        assert (
            abs(path.log_marginal_likelihood[k] - evidence.value) < ERRORS * 2**0.5 * evidence.mcse
        )
    compilations.clear()
    longer = br.Lasso().path(X, y, posterior=True)
    assert not compilations
    assert longer.mean.shape == longer.coef.shape == (21, 3)
    labels = {line.get_label() for line in longer.plot().axes[0].lines}
    assert {"MAP", "best by cross-validation", "best by marginal likelihood"} <= labels


def test_a_plain_path_says_how_to_get_its_posterior():
    with pytest.raises(br.InputError, match="posterior=True"):
        _ = br.Ridge().path(*regression_data(40, 3)).mean
