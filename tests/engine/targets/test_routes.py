"""On every route, the density that NUTS samples is the plain model's, up to a constant.

The plain side uses only the function from `numpyro_model` and autodiff: Jacobians for what a
route has moved, and a Gaussian integral for what it has integrated out.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose
from numpyro.infer.util import log_density
from support import regression_data

import bayesreg as br
from bayesreg._core.tracing import tracing
from bayesreg._engine.targets.densities import SCALE, Collapsed
from bayesreg._engine.targets.plans import make_plans
from bayesreg._engine.targets.sparse_product import operator

TALL, WIDE = (25, 4), (9, 70)
OWN = {"x3": dist.Normal(1.0, 0.3), "x0": dist.Normal(2.0, 2.0)}
ROUTES = {
    "flat": (br.LeastSquares(), TALL, "weights"),
    "ridge": (br.Ridge(unpenalized=[1]), TALL, "weights"),
    "ridge, wide": (br.Ridge(scale_by_sigma=True), WIDE, "weights"),
    "lasso": (br.Lasso(unpenalized=[1], sigma=dist.Uniform(0.1, 5.0)), TALL, "weights"),
    "lasso, wide": (br.Lasso(intercept=False), WIDE, "weights"),
    "elastic net": (br.ElasticNet(l1_ratio=0.3, unpenalized=[1]), TALL, "weights"),
    "horseshoe": (br.Horseshoe(unpenalized=[1]), TALL, "weights"),
    "horseshoe, wide": (br.Horseshoe(), WIDE, "row_sigma"),
    "horseshoe, wide, own priors": (br.Horseshoe(priors=OWN, unpenalized=[1]), WIDE, "weights"),
    "horseshoe, by QR": (br.Horseshoe(sigma=1e-4), (4, 6), "weights"),
    "student": (br.Lasso(noise=br.StudentNoise(), unpenalized=[1]), TALL, "weights"),
    "scatter": (br.Ridge(noise=br.NormalNoise(scatter=True), intercept=False), WIDE, "row_sigma"),
    "terms": (br.Horseshoe(noise=br.NormalNoise(terms=[0, 2]), unpenalized=[1]), TALL, "weights"),
    "ridge, own priors": (br.Ridge(priors=OWN, unpenalized=[1]), TALL, "weights"),
    "ridge, wide, own priors": (br.Ridge(priors=OWN), WIDE, "weights"),
    "flat, own priors": (br.LeastSquares(priors=OWN), TALL, "weights"),
    "lasso, own priors": (br.Lasso(priors=OWN, unpenalized=[1]), TALL, "weights"),
    "horseshoe, own priors": (br.Horseshoe(priors=OWN), TALL, "weights"),
    "student, own priors": (br.Lasso(noise=br.StudentNoise(), priors=OWN), TALL, "weights"),
    "student, wide horseshoe": (br.Horseshoe(noise=br.StudentNoise(4)), WIDE, "weights"),
    "censored": (br.Lasso(unpenalized=[1]), TALL, "censored"),
    "binomial": (br.Lasso(family="binomial", unpenalized=[1], priors=OWN), TALL, "trials"),
    "poisson": (br.Horseshoe(family="poisson", intercept=False), WIDE, None),
    "student, flat": (br.LeastSquares(noise=br.StudentNoise()), (25, 3), "weights"),
    "positive": (br.Lasso(positive=[0, 2], priors=OWN, unpenalized=[1]), TALL, "weights"),
    "positive, poisson": (br.Ridge(family="poisson", positive=[1, 2], unpenalized=[1]), TALL, None),
    "hurdle": (br.Ridge(family=br.Hurdle("negative_binomial", [0, 2])), TALL, None),
    "negative binomial": (br.Ridge(family="negative_binomial"), TALL, None),
}
QUICK = "flat", "ridge", "lasso"


@pytest.mark.parametrize(
    "route", [pytest.param(r, marks=[] if r in QUICK else pytest.mark.slow) for r in ROUTES]
)
def test_density_equals_the_plain_models(route):
    model, (n, p), kind = ROUTES[route]
    X, y = regression_data(n, p)
    options = {
        "row_sigma": None,
        "weights": None,
        "counts": 1 + np.arange(n) % 2 if n > p else None,
    }
    if model.family == "gaussian":
        options[kind] = np.arange(n) % 3 - 1 if kind == "censored" else np.linspace(0.5, 2, n)
    else:
        y, options["trials"] = np.round(np.abs(y)) % 4, kind and 3 + np.arange(n) % 2
    options["offset"] = np.cos(np.arange(n))
    problem = model._problem(X, y, **options)
    plan = make_plans(problem)[0]
    target, by_row = plan.target, not problem.likelihood.compresses
    collapsed = isinstance(target, Collapsed)
    # The columns that the route has integrated out, and those that it moves.
    gaussian = np.arange(p) if collapsed else np.arange(0) if by_row else problem.reduced.flat
    others = np.arange(0) if collapsed else np.arange(p) if by_row else problem.reduced.kept
    free_bias = model.intercept and not by_row

    moving, placing = len(plan.sds), plan.placed(np.eye(len(plan.sds)))
    sds = plan.sds if target.latent is None else np.r_[plan.sds, 1 + target.latent]

    def at(target, position):
        """What Gibbs sweeps move comes last."""
        position, latent = jnp.split(position, [moving])
        return target.at_latent(latent), position @ placing

    with tracing():
        function, kwargs = model.numpyro_model(X, y, **options)

        def moved(position):
            values = dict(type(target).parameters(*at(target, position), jax.random.key(0)))
            if by_row:  # back to the user's column order and origin, by the route's own rule
                k = len(values["coef"])
                identity = {"coef": np.eye(k + 1, k), "intercept": np.zeros(k + 1)}
                back = plan.finish(identity, k + 1, None)
                shift = values["coef"] @ (back["intercept"][:k] - back["intercept"][k])
                values["intercept"] += back["intercept"][k] + shift
                values["coef"] = values["coef"] @ back["coef"][:k]
            elif not collapsed:
                values["coef"] = values["coef"][: len(others)]
            drop = {"coef", SCALE} if collapsed else set() if model.intercept else {"intercept"}
            return {name: value for name, value in values.items() if name not in drop}

        def plain(position):
            values = moved(position)

            def given(rest):
                coef = jnp.zeros(p).at[gaussian].set(rest[int(free_bias) :])
                coef = coef.at[others].set(values.get("coef", 0.0))
                sites = values | {"coef": coef} | ({"intercept": rest[0]} if free_bias else {})
                return log_density(function, (), kwargs, sites)[0]

            jacobian = jax.jacfwd(lambda at: ravel_pytree(moved(at))[0])(position)
            rest = jnp.zeros(len(gaussian) + free_bias)
            if not len(rest):
                return given(rest) + jnp.linalg.slogdet(jacobian)[1]
            curvature = -jax.hessian(given)(rest)
            peak = jnp.linalg.solve(curvature, jax.grad(given)(rest))
            return (
                given(peak) - jnp.linalg.slogdet(curvature)[1] / 2 + jnp.linalg.slogdet(jacobian)[1]
            )

        random = np.random.default_rng(0)
        positions = random.normal(size=(5, len(sds))) * sds
        quick = {"compiler_options": {"xla_backend_optimization_level": 0}}
        plain = jax.jit(plain, **quick)
        ours = jax.value_and_grad(lambda *given: type(target).log_density(*at(*given)), argnums=1)
        ours = partial(jax.jit(ours, **quick), target)  # an argument, as in the kernel
        expected = np.array([plain(position) for position in positions])
        assert np.ptp(expected) > 0.1
        gap = expected - [ours(position)[0] for position in positions]
        assert np.ptp(gap) < 1e-5
        whole = jax.jit(jax.grad(type(target).log_density, argnums=1), **quick)
        if not plan.moving.all():
            assert not whole(target, plan.placed(positions[0]))[~plan.moving].any()
        if by_row and not problem.kind.linked:  # jumps between modes need the constant too
            assert abs(gap[0] + plan.log_padding) < 1e-5
        x, step = positions[0], 1e-4 * positions[1]
        assert_allclose(2 * ours(x)[1] @ step, ours(x + step)[0] - ours(x - step)[0], rtol=1e-3)


def test_a_split_matrix_has_the_product_and_gradient_of_the_whole():
    random = np.random.default_rng(0)
    levels = random.geometric(0.08, 3000)[:, None] == np.arange(90)
    X = np.c_[random.normal(size=(3000, 5)), levels, ~levels[:, :4]] - random.normal(size=99)
    coef, weights, split = random.normal(size=99), random.normal(size=3000), operator(X, 3072)
    assert split.block.shape == (3072, 16)
    with tracing():
        product, pull_back = jax.vjp(jax.jit(lambda coef: (split @ coef)[:3000]), coef)
        assert_allclose(product, X @ coef, atol=1e-12)
        assert_allclose(pull_back(weights)[0], weights @ X, atol=1e-10)


@pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")
@pytest.mark.parametrize(
    ("model", "p"),
    [
        (br.LeastSquares(noise=br.NormalNoise(terms=[0])), 1),
        (br.LeastSquares(noise=br.StudentNoise(4), sigma=1, intercept=False), 2),
        (br.LeastSquares(noise=br.StudentNoise()), 0),
        (br.Lasso(noise=br.StudentNoise(), intercept=False), 1),
    ],
    ids=repr,
)
@pytest.mark.slow
def test_routes_with_empty_parts_compile_and_agree_with_the_mode(model, p):
    posterior = model.fit(*regression_data(100, p), draws=200, progress=False)
    assert posterior.compare_map()["gap_in_sd"].abs().max() < 0.5
