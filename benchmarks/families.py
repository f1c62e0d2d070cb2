"""Logistic regression: the posterior against other samplers, and the MAP against scikit-learn."""

import warnings
from functools import partial

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import bayesreg as br

from . import samplers
from .measure import against, figure, heading, medians, row, timed
from .sampling import BOTH, compare, start_table
from .workloads import SYNTHETIC, simulate

MODEL = br.Lasso(family="binomial")
ACCURACY = 1e-9


def logistic(name):
    """The workload's X, standardised, with its true line as the log odds."""
    X, _, coef = simulate(*SYNTHETIC[name])
    y = np.random.default_rng(1).random(len(X)) < expit(X @ coef)
    return (X - X.mean(axis=0)) / X.std(axis=0), y.astype(float)


def bayesreg(X, y):
    MODEL.fit(X, y, progress=False)

    def run(seed):
        posterior = MODEL.fit(X, y, seed=seed, progress=False)
        return lambda: (posterior.draws, posterior.diagnostics.divergences)

    return run


def numpyro(X, y):
    """Written out, since the Bernoulli's density is quicker than the binomial's."""
    import jax
    import numpyro.distributions as dist
    from numpyro import sample

    jax.config.update("jax_enable_x64", True)

    def model(X, y):
        scale = sample("prior_scale", dist.HalfNormal(2.5 / X.shape[1] ** 0.5))
        coef = sample("coef", dist.Laplace(0.0, scale).expand(X.shape[1:]))
        bias = sample("intercept", dist.ImproperUniform(dist.constraints.real, (), ()))
        sample("y", dist.BernoulliLogits(bias + X @ coef), obs=y)

    return samplers.compiled_numpyro(model, {}, jax.device_put({"X": X, "y": y}))


def nutpie(X, y):
    import pymc as pm

    with pm.Model() as graph:
        scale = pm.HalfNormal("prior_scale", 2.5 / X.shape[1] ** 0.5)
        coef = pm.Laplace("coef", 0, scale, shape=X.shape[1])
        pm.Bernoulli("y", logit_p=pm.Flat("intercept") + pm.math.dot(X, coef), observed=y)
    return samplers.compiled_nutpie(graph, {"intercept", "coef", "prior_scale"})


def prepared(sampler, model, data):
    return globals()[sampler](*logistic(data))


def wide():
    heading("The logistic lasso on wide", "seed", "seconds", "smallest ESS", "R̂", "divergences", "")
    for seed in range(3):
        seconds, posterior = timed(MODEL.fit, *logistic("wide"), seed=seed, progress=False)
        found = posterior.diagnostics
        cells = figure(seconds), figure(found.min_ess), f"{found.max_r_hat:.3f}", found.divergences
        row(seed, *cells, against("converged", found.ok))


def quickest(X, y, exact, solvers, **options):
    """Each solver at its loosest tolerance that is accurate; or, failing all, at its nearest."""
    tried = []
    for solver in solvers:
        for tol in 10.0 ** -np.arange(4, 13):
            peer = LogisticRegression(solver=solver, tol=tol, max_iter=300, **options)
            if solver == "liblinear":  # which penalises the bias, but for this
                peer.set_params(intercept_scaling=1e3)
            with warnings.catch_warnings(action="ignore"):
                seconds, _ = timed(peer.fit, X, y)
            error = np.abs(peer.coef_[0] - exact).max()
            tried.append((max(error, ACCURACY), seconds, solver, peer))
            if error <= ACCURACY or seconds > 15:
                break
    return min(tried, key=lambda trial: trial[:2])


def point():
    heading("The logistic MAP on tall", "work", "bayesreg", "scikit-learn", "ratio", "target")
    X, y = logistic("tall")
    top = 2 * np.abs((y - y.mean()) @ X).max()
    smooth, sparse = ("newton-cholesky", "lbfgs", "newton-cg"), ("liblinear", "saga")
    for name, model, solvers, options in [
        ("ridge", br.Ridge(family="binomial", penalty=1.0), smooth, {"C": 1.0}),
        *(
            (
                f"lasso at {share} λ_max",
                br.Lasso(family="binomial", penalty=share * top),
                sparse,
                {"C": 2 / (share * top), "l1_ratio": 1},
            )
            for share in (0.1, 0.01)
        ),
    ]:
        estimate = model.map(X, y)
        assert estimate.check().ok
        error, _, solver, peer = quickest(X, y, estimate.coef, solvers, **options)
        with warnings.catch_warnings(action="ignore"):
            ours, theirs = medians(5, partial(model.map, X, y), partial(peer.fit, X, y))
        cells = f"{figure(ours)} s", f"{figure(theirs)} s ({solver}, within {error:.0e})"
        row(name, *cells, f"{ours / theirs:.2f}×", against("1×", ours <= theirs))


def main():
    start_table("Logistic regression: least bulk ESS per second")
    compare("logistic lasso", "mid", BOTH, 8, prepared)
    wide()
    point()
