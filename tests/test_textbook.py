"""The textbook functions are the same models as `Ridge` and `Lasso`."""

import ast
import inspect
from functools import partial

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from numpyro import handlers, infer, optim
from numpyro.infer.autoguide import AutoDelta, AutoMultivariateNormal
from numpyro.infer.util import log_density
from scipy.optimize import minimize
from support import assert_moments, assert_same_posterior, regression_data

import bayesreg as br
from bayesreg import textbook

X, Y = regression_data(30, 5)
SD = np.linspace(0.6, 1.6, 30)
PAIRS = [(textbook.ridge, br.Ridge), (textbook.lasso, br.Lasso)]
LEARNED = {"prior_scale": dist.HalfNormal(2.0), "sigma": dist.Gamma(3.0, 2.0)}
# The textbook's keywords, and the same as a model's options and as the keywords of its fit.
SETTINGS = {
    "fixed": ({"prior_scale": 0.2, "sigma": 1.3}, {"prior_scale": 0.2, "sigma": 1.3}, {}),
    "by row": ({"prior_scale": 0.2, "sigma": SD}, {"prior_scale": 0.2}, {"row_sigma": SD}),
    "learned": (LEARNED, LEARNED, {}),
}

pytestmark = pytest.mark.filterwarnings("ignore:The rows scatter")


@pytest.fixture(autouse=True)
def _float64():
    with jax.enable_x64(True):
        yield


def test_it_imports_nothing_from_the_package():
    nodes = list(ast.walk(ast.parse(inspect.getsource(textbook))))
    assert not any(isinstance(node, ast.Import) for node in nodes)
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert modules == {"typing", "numpyro", "numpyro.distributions"}


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize(("function", "kind"), PAIRS)
def test_the_density_is_the_general_functions(function, kind, setting):
    keywords, options, rows = SETTINGS[setting]
    general, arguments = kind(**options).numpyro_model(X, Y, **rows)
    random = np.random.default_rng(0)
    for _ in range(3):
        at = {"coef": random.normal(size=5), "intercept": random.normal()}
        at |= dict(zip(LEARNED, random.uniform(0.5, 2, 2), strict=True))
        expected = log_density(general, (), arguments, at)[0]
        assert_allclose(log_density(function, (X, Y), keywords, at)[0], expected, rtol=1e-12)


@pytest.mark.parametrize(("function", "kind"), PAIRS)
def test_the_truncated_density_is_the_half_normal_or_the_exponential(function, kind):
    general, arguments = kind(**LEARNED, positive=True).numpyro_model(X, Y)
    at = {"coef": np.linspace(0.1, 2, 5), "intercept": 0.3, "prior_scale": 0.7, "sigma": 1.2}
    expected = log_density(function, (X, Y), LEARNED | {"positive": True}, at)[0]
    assert_allclose(log_density(general, (), arguments, at)[0], expected, rtol=1e-12)
    assert log_density(general, (), arguments, at | {"coef": at["coef"] - 0.2})[0] == -np.inf


@pytest.mark.parametrize("setting", ["fixed", "by row"])
@pytest.mark.parametrize(("function", "kind"), PAIRS)
def test_the_mode_is_the_map(function, kind, setting):
    keywords, options, rows = SETTINGS[setting]
    estimate = kind(**options).map(X, Y, **rows)

    @jax.jit
    def cost(at):
        return -log_density(function, (X, Y), keywords, {"intercept": at[0], "coef": at[1:]})[0]

    tight = {"xtol": 1e-10, "ftol": 1e-15}  # Powell's method needs no gradient at the kinks.
    mode = minimize(lambda at: float(cost(at)), np.zeros(6), method="Powell", options=tight).x
    assert_allclose(mode, [estimate.intercept, *estimate.coef], atol=1e-5)
    if kind is br.Lasso:
        assert 0 < np.count_nonzero(estimate.coef) < 5
    else:
        weights = np.ones(30) / keywords["sigma"] ** 2
        exact = br.closed_form.ridge(X, Y, 1 / 0.2**2, weights=weights)
        assert_allclose(mode, [exact.intercept, *exact.coef], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize(("function", "kind"), PAIRS)
def test_nuts_gives_the_draws_of_fit(function, kind, setting):
    keywords, options, rows = SETTINGS[setting]
    kernel = infer.NUTS(function, target_accept_prob=0.9)
    mcmc = infer.MCMC(kernel, num_warmup=500, num_samples=2000, progress_bar=False)
    mcmc.run(jax.random.key(0), X, Y, **keywords)
    draws, expected = mcmc.get_samples(group_by_chain=True), kind(**options).fit(X, Y, **rows).draws
    assert draws.keys() == set(expected)
    for name in draws:
        assert_same_posterior(np.asarray(draws[name]), expected[name].to_numpy())


@pytest.mark.slow
@pytest.mark.parametrize(("function", "kind"), PAIRS)
def test_it_runs_under_svi(function, kind):
    standard, keywords = (X - X.mean(0)) / X.std(0), {"prior_scale": 0.2, "sigma": 1.3}
    posterior = kind(**keywords).fit(standard, Y)

    def fitted(guide):
        steps = optim.Adam(lambda step: 0.1 * 0.998**step)
        svi = infer.SVI(function, guide, steps, infer.Trace_ELBO(8), **keywords)
        return guide.median(svi.run(jax.random.key(0), 4000, standard, Y, progress_bar=False)[0])

    assert_allclose(fitted(AutoDelta(function))["coef"], posterior.map_estimate.coef, atol=1e-3)
    gap = fitted(AutoMultivariateNormal(function))["coef"] - posterior.coef
    assert np.all(np.abs(gap) < 0.2 * posterior.draws.coef.std(("chain", "draw")).to_numpy())


@pytest.mark.slow
@pytest.mark.parametrize(("function", "variance"), [(textbook.ridge, 0.04), (textbook.lasso, 0.08)])
def test_it_runs_under_predictive(function, variance):
    model, key = partial(function, prior_scale=0.2, sigma=SD[:3]), jax.random.key(0)
    draws = {"intercept": np.full(4000, 2.0), "coef": np.ones((4000, 5))}
    y = infer.Predictive(model, draws)(key, X[:3])["y"]
    assert_moments(y[None], 2 + X[:3].sum(axis=1), SD[:3])
    y = infer.Predictive(handlers.condition(model, {"intercept": 2.0}), num_samples=4000)(
        key, X[:3]
    )
    assert_moments(y["y"][None], 2, np.sqrt(variance * np.sum(X[:3] ** 2, axis=1) + SD[:3] ** 2))
