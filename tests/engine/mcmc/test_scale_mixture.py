"""On very wide data, the lasso and the elastic net are sampled as scale mixtures of Gaussians."""

import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats
from support import assert_moments, assert_same_posterior, grid_moments, plain_nuts, regression_data

import bayesreg as br
from bayesreg._engine import route
from bayesreg._engine.mcmc.scale_mixture import variances


@pytest.mark.parametrize("t", [-3.0, 0.01, 1e-12])
def test_the_precision_is_inverse_gaussian(t):
    precision = 1 / variances(np.full(5000, t), 0.7, 0.3, np.random.default_rng(0)) - 0.3
    exact = stats.invgauss(1 / (0.7 * abs(t)), scale=0.7**2)
    assert stats.kstest(precision, exact.cdf).pvalue > 1e-3


@pytest.mark.slow
def test_one_informative_column_among_a_thousand_equals_quadrature():
    """The data say nothing of the other coefficients, so they integrate out."""
    x, y = np.array([-2.0, -1, 0, 1, 2]), np.array([-1.0, 1, 2, 2, 6])
    model = br.Lasso(prior_scale=dist.LogNormal(-1, 0.5), sigma=1.0, standardize=False)
    with pytest.warns(br.ModelWarning, match="Constant"):
        posterior = model.fit(np.c_[x, np.zeros((5, 999))], y)
    assert "Gibbs" in posterior.diagnostics.route
    slope, log_s = np.meshgrid(np.linspace(-2, 4, 1201), np.linspace(-4, 2, 301))
    density = stats.laplace.logpdf(slope, scale=np.exp(log_s)) - 5 * (slope - 1.5) ** 2
    density += stats.norm.logpdf(log_s, -1, 0.5)
    assert_moments(posterior.draws.coef[..., 0], *grid_moments(density, slope))
    assert_moments(np.log(posterior.draws.prior_scale), *grid_moments(density, log_s))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "options"),
    [(br.Lasso, {"unpenalized": [1]}), (br.ElasticNet, {"scale_by_sigma": True})],
)
def test_it_equals_nuts_on_the_plain_model(kind, options, monkeypatch):
    monkeypatch.setattr(route, "_VERY_WIDE", 0)  # Plain NUTS is reliable only on fewer columns.
    model = kind(sigma=dist.LogNormal(0, 0.4), prior_scale=dist.LogNormal(-2, 0.4), **options)
    data, weights = regression_data(9, 40), np.linspace(0.5, 2, 9)
    posterior = model.fit(*data, weights=weights)
    assert "Gibbs" in posterior.diagnostics.route
    plain = plain_nuts(model, *data, weights=weights, draws=6000)
    for name, draws in posterior.draws.items():
        assert_same_posterior(draws.values, plain[name])
