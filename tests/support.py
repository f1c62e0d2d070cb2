"""Data and assertions that several test files share.

Monte Carlo checks allow 4.5 standard errors. Each then has a false-alarm rate of 7e-6, and the
suite's thousand or so together have one of under 1% whenever the draws change.
"""

import json
import os
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from numpyro import infer

import bayesreg as br
from bayesreg._engine.mcmc.convergence import standard_error

ROOT = Path(__file__).parents[1]
ERRORS = 4.5
# Only CI is strict, and fails on a skip or on a notice that a library is going to change.
STRICT = bool(os.environ.get("BAYESREG_STRICT_TESTS"))

x5 = np.array([-2.0, -1, 0, 1, 2])
y5 = np.array([-1.0, 1, 2, 2, 6])


def regression_data(n, p, seed=0, noise=1.0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n, p)) + 0.5 * random.normal(size=(n, 1)) + random.normal(size=p)
    coef = np.r_[2.0, -1.0, 0.5, np.zeros(p)][:p]
    return X, 3 + X @ coef + noise * random.normal(size=n)


def mean_and_error(draws):
    draws = np.asarray(draws, dtype=float)
    flat = draws.reshape(*draws.shape[:2], -1)
    return flat.mean(axis=(0, 1)), standard_error(flat)


def assert_mean(draws, expected, other_error=0.0, errors=ERRORS):
    """`draws` has shape (chain, draw, …); `other_error` is the standard error of `expected`."""
    mean, error = mean_and_error(draws)
    z = (mean - np.ravel(expected)) / np.hypot(error, np.ravel(other_error))
    assert np.abs(z).max() < errors, f"mean {mean}, expected {expected}, z {z}"


def assert_moments(draws, mean, sd):
    assert_mean(draws, mean)
    assert_mean((np.asarray(draws) - mean) ** 2, np.square(sd))


def assert_same_posterior(a, b):
    """Two sets of draws agree in mean and variance, within their combined errors."""
    centre = np.asarray(b).mean(axis=(0, 1))
    for power in (1, 2):
        assert_mean(
            (np.asarray(a) - centre) ** power, *mean_and_error((np.asarray(b) - centre) ** power)
        )


def grid_moments(log_density, values):
    """Mean and sd by quadrature on an evenly spaced grid."""
    weights = np.exp(log_density - log_density.max())
    values = np.broadcast_to(values, weights.shape)
    mean = np.average(values, weights=weights)
    return mean, np.sqrt(np.average((values - mean) ** 2, weights=weights))


def reference(name):
    folder = ROOT / "../shared/reference" / name
    if not folder.is_dir():
        if STRICT and folder.parents[1].is_dir():
            pytest.fail(f"{name} is missing from the reference data")
        pytest.skip(f"the reference data {name} is not beside this checkout")
    table = pd.read_csv(folder / "data.csv", engine="pyarrow")  # which rounds correctly
    return table, json.loads((folder / "expected.json").read_text())


def numpyros_draws(function, kwargs, draws=2000, acceptance=0.95, warmup=500):
    """Draws by NumPyro's own MCMC, of shape (chain, draw, …), from one compiled program."""

    def run(key):
        kernel = infer.NUTS(function, target_accept_prob=acceptance)
        mcmc = infer.MCMC(kernel, num_warmup=warmup, num_samples=draws, progress_bar=False)
        mcmc.run(key, **kwargs)
        return mcmc.get_samples(group_by_chain=True)

    with jax.enable_x64(True):
        return jax.tree.map(np.asarray, jax.jit(run)(jax.random.key(0)))


def plain_nuts(model, *data, draws=2000, acceptance=0.95, **rows):
    """NumPyro's own draws from the model's function."""
    with jax.enable_x64(True):
        return numpyros_draws(*model.numpyro_model(*data, **rows), draws, acceptance)


def map_estimates(posterior):
    """The MAP in a list, which is empty only under a prior that has no mode."""
    has_mode = not isinstance(posterior.model, br.Horseshoe | br.SpikeSlab)
    assert (posterior.map_estimate is not None) == has_mode
    return [posterior.map_estimate] if has_mode else []
