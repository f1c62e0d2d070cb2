"""The moves of local scales keep their exact law, and the sampler agrees with NumPyro."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from jax.scipy.linalg import solve_triangular
from numpyro import infer
from scipy import stats
from support import assert_moments, assert_same_posterior

import bayesreg as br
from bayesreg._core.tracing import tracing
from bayesreg._engine.mcmc.local_scales import gibbs
from bayesreg._engine.mcmc.local_scales.candidates import candidates

COPIES = 4000


def marginal(X, y, variances):
    return gibbs.MarginalData(jnp.eye(len(y)) + (X * variances) @ X.T, jnp.asarray(X.T), y)


def exact_law(X, y, states, log_prior):
    laws = (stats.multivariate_normal(cov=np.eye(len(y)) + (X * v) @ X.T) for v in states)
    weights = np.exp([law.logpdf(y) for law in laws] + log_prior)
    return weights / weights.sum()


def assert_law(found, law):
    counts, common = np.bincount(found, minlength=len(law)), law * len(found) > 5
    assert common.sum() > 8
    pooled = [np.append(part[common], part[~common].sum() + 1) for part in (counts, law * COPIES)]
    assert stats.chisquare(*pooled).pvalue > 1e-4


def test_a_sweep_keeps_the_law_of_the_variances():
    random, active = np.random.default_rng(0), [0, 7, 12, 19]  # two in each block
    X, y = np.zeros((3, 20)), np.array([3.0, -1, 2])
    X[:, active] = random.normal(size=(3, 4)) + y[:, None] / 3
    variances, log_weights = np.tile([0.01, 1, 30], (20, 1)), random.normal(size=(20, 3)) / 2
    states = np.zeros((81, 20), int)
    states[:, active] = list(itertools.product(range(3), repeat=4))
    law = exact_law(X, y, variances[0][states], log_weights[range(20), states].sum(axis=1))
    before = states[random.choice(81, COPIES, p=law)]

    def sweep(own, key):
        data = marginal(X, y, jnp.asarray(variances[0])[own])
        return gibbs.choose(data, variances, log_weights, own, key)

    with tracing():
        keys = jax.random.split(jax.random.key(0), COPIES)
        after = np.asarray(jax.jit(jax.vmap(sweep))(before, keys))[:, active]
    assert np.mean(after != before[:, active]) > 0.5
    assert_law(after @ 3 ** np.arange(3, -1, -1), law)


@pytest.mark.parametrize("centre", [0.0, 5.0, 12.0])
@pytest.mark.slow
def test_a_choice_among_candidates_keeps_the_law_of_a_scale_and_moves_it(centre):
    law = stats.norm(centre, 1.5)
    before = law.rvs(10 * COPIES, random_state=1)
    with tracing():
        local = jnp.exp(before)
        for keys in jax.random.split(jax.random.key(1), (8, 2)):
            offered, log_weights, own = candidates(local, dist.LogNormal(centre, 1.5), keys[0])
            np.testing.assert_allclose(offered[own, np.arange(len(own))], local, rtol=1e-9)
            chosen = jax.random.categorical(keys[1], log_weights, axis=0)
            local = offered[chosen, np.arange(len(own))]
    assert stats.kstest(np.log(local), law.cdf).pvalue > 1e-4
    assert np.corrcoef(before, np.log(local))[0, 1] < 0.2


def test_swaps_keep_the_law_of_where_the_large_scales_are():
    random, y = np.random.default_rng(1), np.array([3.0, -1, 2, 0])
    X = random.normal(size=(4, 11)) + y[:, None] / 2
    small = np.array(list(itertools.combinations(range(11), 3)))  # the other eight are equal
    states = np.full((len(small), 11), 2.0)
    np.put_along_axis(states, small, 0.1, axis=1)
    rates = np.linspace(0.5, 1.5, 11)
    law = exact_law(X, y, states**2, -states @ rates)
    before = states[random.choice(len(states), COPIES, p=law)]

    def swaps(local, key):
        data, prior = marginal(X, y, local**2), dist.Exponential(rates)
        moved, local = gibbs.swap(data, local, jnp.square, prior, 8, key)
        return local, jnp.abs(moved.M - marginal(X, y, local**2).M).max()

    with tracing():
        keys = jax.random.split(jax.random.key(0), COPIES)
        after, error = map(np.asarray, jax.jit(jax.vmap(swaps))(before, keys))
    assert np.any(after != before, axis=1).mean() > 0.3
    assert error.max() < 1e-12
    assert_law(np.all(after[:, None] == states, axis=2).argmax(axis=1), law)


@pytest.mark.slow
def test_local_scales_of_every_size_mix_and_follow_their_conditional_law():
    random = np.random.default_rng(0)
    X = random.normal(size=(100, 24))
    y = X[:, :4] @ [1, 0.3, 0.05, 0.02] + 0.01 * random.normal(size=100)
    posterior = br.Horseshoe().fit(X, y, draws=2000, warmup=150)
    assert "Gibbs" in posterior.diagnostics.route
    assert posterior.diagnostics.ok
    draws = {name: part.values for name, part in posterior.draws.items()}
    with jax.enable_x64(True):
        unit = br.Horseshoe().numpyro_model(X, y)[1]["columns"].unit
    common, slab = (
        (draws["sigma"] * draws["prior_scale"])[..., None],
        draws["slab_scale"][..., None],
    )
    grid = np.exp(np.arange(-12, 22, 0.04))
    sd = ((common * grid) ** -2 + slab**-2) ** -0.5
    for j in range(5):  # a draw's place in the law of λ given the rest is uniform
        density = stats.norm.pdf(draws["coef"][..., [j]] / unit[j], 0, sd) * grid / (1 + grid**2)
        below = np.clip(np.log(draws["local_scale"][..., [j]] / grid) / 0.04 + 0.5, 0, 1)
        assert_moments(np.average(below, axis=2, weights=density), 0.5, 12**-0.5)


@pytest.mark.slow
def test_the_swept_horseshoe_equals_nuts_on_the_plain_model():
    random = np.random.default_rng(0)
    X = random.normal(size=(18, 8)).repeat(3, axis=1) + 0.3 * random.normal(size=(18, 24))
    y = X[:, 0] - 0.7 * X[:, 10] + random.normal(size=18)
    model = br.Horseshoe(unpenalized=[23], priors={"x22": dist.Normal(0.5, 0.3)})
    ours = model.fit(X, y, draws=3000)
    assert "Gibbs" in ours.diagnostics.route
    with jax.enable_x64(True):
        function, kwargs = model.numpyro_model(X, y)
        unit, A = np.asarray(kwargs["columns"].unit), np.c_[X, np.ones(18)]

        def whitened():
            """The same density, with θ whitened given the scales, so that NUTS meets no funnel.

            Dividing θ by its prior sd is not enough, since the data pin it down as σ nears zero.
            """
            values = {
                name: jnp.exp(_flat(name, np.shape(ours.draws[name])[2:]))
                for name in ("sigma", "prior_scale", "local_scale", "slab_scale")
            }
            free = values["sigma"] * values["prior_scale"] * values["local_scale"]
            prior = jnp.r_[(free**-2 + values["slab_scale"] ** -2) / unit**2, 0.3**-2, 0, 0]
            precision = A.T @ A / values["sigma"] ** 2 + jnp.diag(prior)
            root = jnp.linalg.cholesky(precision)
            pull = A.T @ y / values["sigma"] ** 2 + prior * 0.5 * (np.arange(25) == 22)
            centre = solve_triangular(root, pull, lower=True)
            theta = solve_triangular(root.T, centre + _flat("theta", (25,)))
            jacobian = sum(jnp.log(part).sum() for part in (*values.values(), 1 / jnp.diag(root)))
            values |= {"coef": theta[:24], "intercept": theta[24]}
            with numpyro.handlers.block():
                density = infer.util.log_density(function, (), kwargs, values)[0]
            numpyro.sample("all", dist.Unit(density + jacobian), obs=jnp.empty(0))
            for name, value in values.items():
                numpyro.deterministic(name, value)

        kernel = infer.NUTS(whitened, target_accept_prob=0.95)
        plain = infer.MCMC(kernel, num_warmup=1000, num_samples=12000, progress_bar=False)
        plain.run(jax.random.key(0))
    assert not plain.get_extra_fields()["diverging"].any()
    for name, draws in ours.draws.items():
        pair = draws.values, np.asarray(plain.get_samples(group_by_chain=True)[name])
        assert_same_posterior(
            *(part if name in ("coef", "intercept") else np.log(part) for part in pair)
        )


def _flat(name, shape):
    return numpyro.sample(f"free {name}", dist.ImproperUniform(dist.constraints.real, (), shape))
