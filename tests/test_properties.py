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
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from support import regression_data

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


@st.composite
def any_input(draw):
    numbers = st.one_of(
        st.sampled_from([0.0, 1.0, -1.0, 2.0]),
        st.floats(-10, 10),
        st.floats(allow_nan=False, allow_infinity=False),
    )
    kind = draw(st.sampled_from([numbers, st.floats(-1e9, 1e9), st.integers(-2, 2).map(float)]))
    n, name = draw(st.integers(0, 7)), draw(st.sampled_from([None, "weights", "counts"]))
    X, y = draw(arrays(float, (n, 2), elements=kind)), draw(arrays(float, n, elements=kind))
    return X, y, {name: np.abs(draw(arrays(float, n, elements=kind)))} if name else {}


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
    answered = []

    @settings(max_examples=80)
    @given(any_input())
    def holds(data):
        X, y, rows = data
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", br.ConvergenceWarning)
            warnings.simplefilter("ignore", br.ModelWarning)
            try:
                posterior = model.fit(X, y, **rows, draws=10, chains=1, warmup=20, progress=False)
                predicted = posterior.predict(X)
            except br.InputError:
                assert not plainly_fittable(X, y, rows)
                return
        columns = ["mean", "sd", "lower", "upper"]
        assert np.isfinite(posterior.summary()[columns]).all(axis=None)
        assert np.isfinite(predicted[columns]).all(axis=None)
        assert posterior.map_estimate is None or np.isfinite(posterior.map_estimate.coef).all()
        answered.append(data)

    holds()
    assert len(answered) >= 8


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
