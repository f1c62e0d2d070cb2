"""One model and data set under each sampler.

Each function compiles, and returns the call to be timed: from a seed, 4 chains of 1,000 draws on
all cores. That returns a function that reads out the draws and the number of divergences, off the
clock. The peers keep their customary warm-up and acceptance rate.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import bayesreg as br

MODELS = {
    "lasso": lambda: br.Lasso(),
    "ridge": lambda: br.Ridge(),
    "horseshoe": lambda: br.Horseshoe(),
    "lasso, Student-t": lambda: br.Lasso(noise=br.StudentNoise()),
    "lasso, noise terms": lambda: br.Lasso(noise=br.NormalNoise(terms=[0, 25])),
    "lasso, scatter": lambda: br.Lasso(noise=br.NormalNoise(scatter=True)),
}


def _rows(model, X, y):
    """For scatter, known σ_i that account for about half of the noise's variance."""
    if not MODELS[model]().noise.scatter:
        return {}
    noise = np.std(y - X @ np.linalg.lstsq(X, y)[0])
    return {"row_sigma": noise * np.random.default_rng(0).uniform(0.4, 1.0, len(y))}


def bayesreg(model, X, y):
    rows = _rows(model, X, y)
    MODELS[model]().fit(X, y, **rows, progress=False)

    def run(seed):
        posterior = MODELS[model]().fit(X, y, **rows, seed=seed, progress=False)
        return lambda: (posterior.draws, posterior.diagnostics.divergences)

    return run


def numpyro(model, X, y):
    import jax

    jax.config.update("jax_enable_x64", True)
    function, arguments = MODELS[model]().numpyro_model(X, y, **_rows(model, X, y))
    data = jax.device_put(
        {n: arguments.pop(n) for n in ("X", "y", "row_scale", "Z") if n in arguments}
    )
    return compiled_numpyro(function, arguments, data)


def compiled_numpyro(function, arguments, data):
    """`MCMC` recompiles for every run, so one chain of it is compiled ahead of time."""
    import jax
    from numpyro.infer import MCMC, NUTS

    def chain(key, data):
        mcmc = MCMC(NUTS(function), num_warmup=1000, num_samples=1000, progress_bar=False)
        mcmc.run(key, **arguments, **data)
        return mcmc.get_samples(), mcmc.get_extra_fields()["diverging"]

    compiled = jax.jit(chain).lower(jax.random.key(0), data).compile()

    def run(seed):
        keys = jax.random.split(jax.random.key(seed), 4)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            chains = list(pool.map(lambda key: jax.block_until_ready(compiled(key, data)), keys))
        draws, diverging = jax.tree.map(lambda *parts: np.stack(parts), *chains)
        return lambda: (draws, int(diverging.sum()))

    return run


def nutpie(model, X, y):
    """The default priors written out in PyMC, for standardised X and y."""
    import pymc as pm

    n, p = X.shape
    with pm.Model() as graph:
        sigma = pm.HalfStudentT("sigma", nu=3, sigma=1)
        if model == "horseshoe":  # non-centred, as is usual
            expected = min(p / 2, 10)
            scale = pm.HalfCauchy("prior_scale", expected / (p - expected) / np.sqrt(n))
            free = scale * sigma * pm.HalfCauchy("local_scale", 1, shape=p)
            sd = (free**-2 + 1 / pm.InverseGamma("slab_scale", 2, 8)) ** -0.5
            coef = pm.Deterministic("coef", sd * pm.Normal("z", shape=p))
        else:
            prior = {"lasso": pm.Laplace, "ridge": pm.Normal}[model]
            coef = prior("coef", 0, pm.HalfCauchy("prior_scale", p**-0.5), shape=p)
        pm.Normal("y", pm.Flat("intercept") + pm.math.dot(X, coef), sigma, observed=y)
    names = {"intercept", "coef", "sigma", "prior_scale", "local_scale", "slab_scale"}
    return compiled_nutpie(graph, names)


def compiled_nutpie(graph, names):
    import nutpie

    compiled = nutpie.compile_pymc_model(graph)

    def run(seed):
        trace = nutpie.sample(
            compiled, draws=1000, chains=4, cores=os.cpu_count(), seed=seed + 1, progress_bar=False
        )
        draws = {name: trace.posterior[name] for name in names & set(trace.posterior)}
        return lambda: (draws, int(trace.sample_stats["diverging"].sum()))

    return run
