"""The function at the top of a model's file is the model."""

import inspect
from importlib import import_module

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import handlers
from numpyro.infer.util import log_density
from support import assert_moments, assert_same_posterior, grid_moments, plain_nuts, x5, y5

import bayesreg as br
from bayesreg._engine.targets.plain import Unchanged
from bayesreg._engine.targets.plans import make_plans
from bayesreg.models import CATALOGUE, model_class, ridge

SLOPES = np.linspace(-3, 5, 16001)
LIKELIHOOD = -5 * (SLOPES - 1.5) ** 2  # of x5 and y5, at σ = 1


def edit(monkeypatch, name, old, new):
    """Change the text of a model's function, as its reader might."""
    module = import_module(f"bayesreg.models.{name}")
    source = inspect.getsource(getattr(module, name))
    assert source.count(old) == 1
    scope = vars(module) | {"dist": dist}
    exec(source.replace(old, new), scope)
    monkeypatch.setattr(module, name, scope[name])


@pytest.mark.parametrize("name", CATALOGUE)
def test_a_file_opens_with_the_function_that_users_get(name):
    with jax.enable_x64(True):
        function, _ = model_class(name)().numpyro_model(np.c_[x5, x5**2], y5)
    source = inspect.getsource(inspect.getmodule(function))
    assert function.__name__ == name.replace("-", "_")
    assert (
        source.index(f"def {function.__name__}(") == source.index("def ") < source.index("class ")
    )
    assert len(inspect.getsourcelines(function)[0]) < 25


@pytest.mark.parametrize(
    ("old", "new", "x", "sigma"),
    [
        ("mean, noise, y", "mean, {'sigma': 3 * noise['sigma']}, y", x5, 3.0),
        ("X @ coef", "X**3 @ coef", x5**3, 1.0),
        ("mean, noise, y, **rows", "mean, noise, y, counts=0.25", x5, 2.0),
    ],
    ids=["noise", "columns", "rows"],
)
@pytest.mark.filterwarnings("ignore:The rows scatter more")
def test_changing_what_it_observes_changes_the_draws(old, new, x, sigma, monkeypatch):
    edit(monkeypatch, "ridge", old, new)
    with pytest.warns(br.ModelWarning, match="The draws follow it"):
        posterior = br.Ridge(prior_scale=0.5, sigma=1).fit(x5, y5)
    precision = x @ x / sigma**2 + 4
    assert_moments(posterior.draws.coef, x @ y5 / sigma**2 / precision, precision**-0.5)
    assert_moments(posterior.draws.intercept, y5.mean(), sigma / 5**0.5)
    assert not posterior.diagnostics.ok
    with pytest.raises(TypeError, match="under NumPyro's MCMC"):
        br.Ridge(prior_scale=0.5, sigma=1).fit(br.compress(x5, y5))


@pytest.mark.parametrize("name", CATALOGUE)
@pytest.mark.parametrize("options", [{}, {"family": "poisson"}, {"noise": br.StudentNoise()}])
def test_every_route_notices_other_columns(name, options, table, monkeypatch):
    edit(monkeypatch, name.replace("-", "_"), "X @ coef", "X.clip(-50, 50) @ coef")
    table["y"] = table.y.abs().round()
    if name == "spike-slab":
        with pytest.raises(TypeError, match="under NumPyro's MCMC"):
            br.SpikeSlab().fit("y ~ x + z", table)
        return
    for formula in ("y ~ x + z", "y ~ x + z + (1 | g)"):
        (plan,) = make_plans(model_class(name)(**options)._problem(formula, table))
        assert isinstance(plan.target, Unchanged)


@pytest.mark.slow
def test_plain_nuts_agrees_with_the_shortcuts_where_the_function_does(table, monkeypatch):
    model, formula = br.Ridge(), "y ~ log(x) + z + (1 | g)"
    expected = model.fit(formula, table)
    edit(monkeypatch, "ridge", "X @ coef", "X.clip(-50, 50) @ coef")
    with pytest.warns((br.ModelWarning, br.ConvergenceWarning)):
        plain = model.fit(formula, table)
    for name in ("coef", "sigma"):
        assert_same_posterior(plain.draws[name].to_numpy(), expected.draws[name].to_numpy())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Bernoulli(pi)", "Bernoulli(pi / 2)"),
        ("s * columns.unit", "2 * s * columns.unit"),
        ("Normal(0.0,", "dist.Laplace(0.0,"),
        ("slab * columns.kept(included)", "slab"),
        ('"prior_scale", prior_scale', '"prior_scale", dist.HalfNormal(1.0)'),
    ],
)
def test_the_spike_and_slab_verifies_its_function(old, new, monkeypatch):
    edit(monkeypatch, "spike_slab", old, new)
    with pytest.raises(TypeError, match="under NumPyro's MCMC"):
        br.SpikeSlab().fit(np.c_[x5, x5**2], y5)


RIDGE, LASSO = br.Ridge(prior_scale=0.5, sigma=1), br.Lasso(prior_scale=0.5, sigma=1)


@pytest.mark.parametrize(
    ("name", "model", "old", "new", "log_prior"),
    [
        ("ridge", RIDGE, "s * columns.unit", "s * columns.unit / 2", -8 * SLOPES**2),
        ("ridge", RIDGE, "Normal(0.0,", "Normal(-1.0,", -2 * (SLOPES + 1) ** 2),
        ("ridge", RIDGE, "Normal(0.0,", "dist.Cauchy(0.0,", -np.log1p(4 * SLOPES**2)),
        ("lasso", LASSO, "Laplace(0.0,", "dist.Normal(0.0,", -2 * SLOPES**2),
        ("lasso", LASSO, "Laplace(0.0, s", "Laplace(0.0, 0.2 * s", -10 * np.abs(SLOPES)),
        (
            "least_squares",
            br.LeastSquares(sigma=1),
            "prior(FLAT)",
            "prior(dist.Normal())",
            -(SLOPES**2) / 2,
        ),
    ],
    ids=["narrower", "shifted", "heavier", "Gaussian lasso", "stronger lasso", "not flat"],
)
@pytest.mark.filterwarnings("ignore:The rows scatter more")
def test_changing_the_prior_in_it_changes_the_draws(name, model, old, new, log_prior, monkeypatch):
    before = model.fit(x5, y5).coef[0]
    edit(monkeypatch, name, old, new)
    mean, sd = grid_moments(LIKELIHOOD + log_prior, SLOPES)
    posterior = model.fit(x5, y5)
    assert abs(mean - before) > 0.1
    assert_moments(posterior.draws.coef, mean, sd)
    assert not posterior.map_estimate.check().ok  # the penalty was not changed to match


@pytest.mark.slow
def test_the_sampler_reads_a_learned_scales_part_from_it(monkeypatch):
    model = br.Ridge(prior_scale=dist.HalfNormal(1.0), sigma=1)
    model.fit(x5, y5)  # so that a sampler for the old function is in memory and on disk
    monkeypatch.setattr(ridge, "Normal", lambda mean, sd: dist.Normal(mean, sd**0.5 / 2))
    s = np.linspace(0.002, 7, 1500)
    log_prior = -((SLOPES[::8, None] * 2 / s**0.5) ** 2) / 2 - np.log(s) / 2 - s**2 / 2
    expected = grid_moments(LIKELIHOOD[::8, None] + log_prior, SLOPES[::8, None])
    assert_moments(model.fit(x5, y5).draws.coef, *expected)


@pytest.mark.slow
def test_the_horseshoes_too(monkeypatch):
    X, model = np.c_[x5, [1, -2, 2, -2, 1]], br.Horseshoe(sigma=1)
    edit(monkeypatch, "horseshoe", "sd * columns.unit", "0 * sd + 0.25")
    assert_moments(model.fit(X, y5).draws.coef[..., 0], 15 / 26, 26**-0.5)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('sample("intercept", FLAT)', 'sample("intercept", Normal())'),
        ("b + X @ coef", 'b + X @ coef + 0 * sample("more", Normal())'),
    ],
)
def test_what_the_engine_cannot_sample_is_not_ignored(old, new, monkeypatch):
    edit(monkeypatch, "ridge", old, new)
    with pytest.raises(TypeError, match="under NumPyro's MCMC"):
        br.Ridge().fit(x5, y5)


@pytest.mark.parametrize("name", CATALOGUE)
def test_its_arguments_can_be_traced(name):
    with jax.enable_x64(True):
        own = {"priors": {"x1": dist.Normal(0.0, 1.0)}}
        model = model_class(name)(**{"unpenalized": [1]} if name == "spike-slab" else own)
        function, arguments = model.numpyro_model(np.c_[x5, x5**2], y5)
        sites = {"intercept": 1.0, "coef": np.ones(2), "local_scale": np.ones(1)}
        sites |= dict.fromkeys(["sigma", "prior_scale", "slab_scale"], 1.5)
        sites |= {"share": 0.5, "included": np.ones(1, int), "slab": np.ones(2)}

        def density(arguments):
            return log_density(function, (), arguments, sites)[0]

        assert float(jax.jit(density)(arguments)) == pytest.approx(float(density(arguments)))


@pytest.mark.parametrize(
    ("model", "old", "new"),
    [
        (RIDGE, "Normal(0.0, s", "dist.HalfNormal(s"),
        (br.Ridge(sigma=1), "Normal(0.0, s * columns.unit)", "dist.Uniform(-s, s)"),
        (br.Ridge(sigma=1), '"prior_scale", prior_scale', '"prior_scale", dist.Uniform(5, 6)'),
    ],
    ids=["positive", "bounded by another site", "hyperparameter"],
)
@pytest.mark.slow
def test_draws_outside_the_support_that_it_declares_are_refused(model, old, new, monkeypatch):
    edit(monkeypatch, "ridge", old, new)
    with pytest.raises(TypeError, match=r"every value that was drawn.*under NumPyro's MCMC"):
        model.fit(x5, -y5, warmup=100, draws=100)


@pytest.mark.slow
def test_numpyros_own_sampler_respects_that_support(monkeypatch):
    edit(monkeypatch, "ridge", "Normal(0.0, s", "dist.HalfNormal(s")
    positive = SLOPES[SLOPES > 0]
    expected = grid_moments(-5 * (positive + 1.5) ** 2 - 2 * positive**2, positive)
    assert_moments(plain_nuts(RIDGE, x5, -y5)["coef"], *expected)


@pytest.mark.parametrize("name", CATALOGUE)
@pytest.mark.parametrize("keyword", ["row_sigma", "trials"])
def test_an_unknown_keyword_is_refused(name, keyword):
    with jax.enable_x64(True):
        function, arguments = model_class(name)().numpyro_model(np.c_[x5, x5**2], y5)
        sites = {"intercept": 1.0, "coef": np.ones(2), "sigma": 1.0}
        run = handlers.substitute(handlers.seed(function, 0), sites)
        with pytest.raises(TypeError, match=f"no keyword '{keyword}'.*'row_scale'"):
            run(**arguments, **{keyword: np.ones(5)})


def test_autocorrelated_errors_refuse_a_keyword_that_they_would_ignore():
    with jax.enable_x64(True):
        function, arguments = br.Ridge(noise=br.AR1Noise()).numpyro_model(x5, y5)
        sites = {"intercept": 1.0, "coef": np.ones(1), "sigma": 1.0, "prior_scale": 1.0, "rho": 0.5}
        with pytest.raises(TypeError, match="no keyword 'row_scale'"):
            handlers.substitute(function, sites)(**arguments, row_scale=np.ones(5))
