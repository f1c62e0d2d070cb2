"""Identities that hold for any data, and for any way of running fits."""

import gc
import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import map_estimates, regression_data

import bayesreg as br

seeds = st.integers(0, 2**32 - 1)
models = st.sampled_from([br.Ridge, br.Lasso]).flatmap(
    lambda kind: st.floats(0.01, 10).map(lambda penalty: kind(penalty=penalty, standardize=True))
)


@st.composite
def problems(draw):
    """A model, tall or wide data with weights, and a generator for the test's own choices."""
    n, p, seed = draw(st.integers(4, 20)), draw(st.integers(1, 12)), draw(seeds)
    random = np.random.default_rng(seed)
    return draw(models), *regression_data(n, p, seed), random.uniform(0.2, 5, n), random


def assert_same(a, b):
    assert_allclose([a.intercept, *a.coef], [b.intercept, *b.coef], rtol=1e-8, atol=1e-9)


@given(problems(), st.floats(-1e4, 1e4))
def test_shifts_and_units_of_columns(problem, shift):
    model, X, y, weights, random = problem
    units = 10.0 ** random.integers(-8, 9, X.shape[1])
    plain = model.map(X, y, weights=weights)
    moved = model.map((X + shift) * units, y - shift, weights=weights)
    assert_allclose(moved.coef * units, plain.coef, rtol=1e-7, atol=1e-8)
    assert_allclose(moved.predict((X + shift) * units) + shift, plain.predict(X), atol=1e-7)


@given(problems())
def test_order_of_rows_and_columns(problem):
    model, X, y, weights, random = problem
    rows, columns = random.permutation(len(y)), random.permutation(X.shape[1])
    shuffled = model.map(X[rows][:, columns], y[rows], weights=weights[rows])
    assert_allclose(shuffled.coef, model.map(X, y, weights=weights).coef[columns], atol=1e-8)


@given(problems())
def test_counts_against_repeats(problem):
    model, X, y, weights, random = problem
    counts = random.integers(1, 4, len(y))
    rows = np.repeat(np.arange(len(y)), counts)
    repeated = model.map(X[rows], y[rows], weights=weights[rows])
    assert_same(model.map(X, y, weights=weights, counts=counts), repeated)


@given(problems())
def test_zero_weights_against_dropped_rows(problem):
    model, X, y, weights, random = problem
    kept = random.permutation(len(y)) > 0
    dropped = model.map(X[kept], y[kept], weights=weights[kept])
    assert_same(model.map(X, y, weights=weights * kept), dropped)


@given(problems())
def test_chunks_against_one_pass(problem):
    model, X, y, weights, random = problem
    chunk = random.integers(0, 4, len(y))
    parts = [
        br.compress(X[chunk == k], y[chunk == k], weights=weights[chunk == k]) for k in set(chunk)
    ]
    assert_same(model.map(sum(parts)), model.map(X, y, weights=weights))


@pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")
@settings(max_examples=15)
@given(names=st.lists(st.text(max_size=6), min_size=3, max_size=3, unique=True), seed=seeds)
@pytest.mark.slow
def test_save_and_load(names, seed, tmp_path_factory):
    X, y = regression_data(12, 3, seed)
    X, path = pd.DataFrame(X, columns=names), tmp_path_factory.mktemp("fit") / "fit.nc"
    posterior = br.Lasso().fit(X, y, draws=20, seed=seed)
    posterior.save(path)
    assert br.load(path).summary().equals(posterior.summary())
    assert br.load(path).predict(X).equals(posterior.predict(X))


def any_input(seed):
    """A tiny table of whole, large or mixed numbers, with or without weights.

    Hypothesis is not used, since it draws constants from whichever modules happen to be imported.
    """
    random = np.random.default_rng(seed)
    kind = random.choice(["mixed", "large", "whole"], p=[0.7, 0.15, 0.15])

    def numbers(*shape):
        if kind == "large":
            return random.uniform(-1e9, 1e9, shape)
        if kind == "whole":
            return random.integers(-2, 3, shape).astype(float)
        exponents = random.uniform(*random.choice([(-320, 308), (-60, 60), (0, 50)]), shape)
        extreme = random.choice([-1, 1], shape) * 10**exponents
        choices = (
            random.choice([0.0, 1.0, -1.0, 2.0], shape),
            random.uniform(-10, 10, shape),
            extreme,
        )
        return np.choose(random.choice(3, shape, p=[0.55, 0.3, 0.15]), choices)

    n, name = random.integers(8), random.choice([None, "weights", "counts"])
    return numbers(n, 2), numbers(n), {name: np.abs(numbers(n))} if name else {}


# Rounding error overwhelms expectation propagation on these, unless it is guarded.
NEARLY_SINGULAR = [
    (np.array([[7.65592957e43, 1], [1, 0], [1, 1]]), np.array([1.0, 0, 1]), {}),
    (np.array([[1.00221853e20, 1], [1, 0], [1, 1]]), np.array([1.0, 0, 1]), {}),
    (
        np.array([[7.1, 5.9], [0, 0], [2, 0], [0, -1]]),
        np.array([5.3, 0, 1, 1]),
        {"weights": np.array([9.7e22, 5.6e25, 1.3, 3.8])},
    ),
    (
        np.array([[-4.5, 1.3e15], [-2.5e30, 7], [-2.4, -9.5], [1.5e49, 8.3e36], [-3e11, 1]]),
        np.array([-5.5, 4.7, 2, 0, 0]),
        {"counts": np.array([6.1, 3.6, 2, 4.4e43, 2])},
    ),
]


@pytest.mark.parametrize(
    "model",
    [
        br.LeastSquares(),
        br.Ridge(),
        br.Lasso(),
        br.Lasso(penalty=1.0),
        br.ElasticNet(),
        br.Horseshoe(),
        br.Ridge(noise=br.StudentNoise()),
    ],
    ids=repr,
)
@pytest.mark.slow
def test_any_finite_input_gives_a_finite_answer_or_an_input_error(model):
    answered = 0
    for X, y, rows in [*NEARLY_SINGULAR, *map(any_input, range(120))]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", br.ConvergenceWarning)
            warnings.simplefilter("ignore", br.ModelWarning)
            try:
                posterior = model.fit(X, y, **rows, draws=10, chains=1, warmup=20, progress=False)
                predicted = posterior.predict(X)
            except br.InputError:
                assert not plainly_fittable(X, y, rows)
                continue
        columns = ["mean", "sd", "lower", "upper"]
        assert np.isfinite(posterior.summary()[columns]).all(axis=None)
        assert np.isfinite(predicted[columns]).all(axis=None)
        assert all(np.isfinite(estimate.coef).all() for estimate in map_estimates(posterior))
        answered += 1
    assert answered >= 20


def plainly_fittable(X, y, rows):
    """Numbers of ordinary size, in which neither the columns nor y are nearly dependent."""
    values = np.c_[np.ones(len(y)), X, y]
    usual = all(np.all((v >= 1) & (v < 1e3)) for v in rows.values()) and np.all(
        np.abs(values) < 1e3
    )
    return usual and len(y) >= 5 and np.linalg.svd(values)[1][-1] > 0.1


def test_fits_from_several_threads_equal_the_same_fits_in_turn():
    def fit(seed):
        model = (br.Ridge(), br.Lasso())[seed % 2]
        return model.fit(*regression_data(50, 7, seed), seed=seed).draws["coef"].values

    with ThreadPoolExecutor(4) as pool:  # first, so that the threads also race to compile
        together = list(pool.map(fit, range(8)))
    assert_array_equal(together, [fit(seed) for seed in range(8)])


@pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")
@pytest.mark.slow
def test_two_hundred_fits_do_not_grow_memory(compilations):
    def after(seeds):
        for seed in seeds:
            br.Lasso().fit(*regression_data(50 + seed, 3, seed), draws=100, chains=2, seed=seed)
        gc.collect()
        return tracemalloc.get_traced_memory()[0], len(jax.live_arrays()), len(compilations)

    after(range(1))
    tracemalloc.start()
    try:
        early, late = after(range(20)), after(range(20, 200))
    finally:
        tracemalloc.stop()
    assert late[0] - early[0] < 180 * 1600  # under one parameter's draws for each fit
    assert late[1:] == early[1:]
