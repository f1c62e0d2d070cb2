"""Chunks and clusters give the fit of one pass."""

import os
import signal
import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose
from support import assert_same_posterior, regression_data

import bayesreg as br

FORMULA = "y ~ log(x) + z * g"


def assert_same_map(a, b, rtol=1e-10):
    assert a.names == b.names
    assert_allclose([a.intercept, *a.coef], [b.intercept, *b.coef], rtol=rtol, atol=1e-12)
    assert np.abs(a.coef).max() > 0.1


@pytest.mark.parametrize("offset", [0, 1e9])
def test_any_order_and_size_of_chunks(offset):
    X, y = regression_data(6000, 5)
    random = np.random.default_rng(0)
    X, weights = X + offset, random.uniform(0.1, 3, 6000)
    parts = np.split(random.permutation(6000), [1, 3, 10, 3000])
    merged = sum(br.compress(X[rows], y[rows], weights=weights[rows]) for rows in parts[::-1])
    model = br.Lasso(penalty=200, standardize=True)
    assert_same_map(model.map(merged), model.map(X, y, weights=weights))
    centred = br.closed_form.least_squares(X - offset, y, weights=weights)
    assert_allclose(br.LeastSquares().map(merged).coef, centred.coef, rtol=1e-9)
    whole = br.Lasso().fit(X, y, weights=weights).draws
    for name, draws in br.Lasso().fit(merged).draws.items():
        assert_same_posterior(draws.values, whole[name].values)


@pytest.mark.parametrize("model", [br.LeastSquares(), br.Ridge(penalty=1, standardize=True)])
def test_chunks_that_lack_a_level(model, table):
    chunks = [br.compress(FORMULA, part, weights="w") for _, part in table.groupby("g")]
    assert_same_map(model.map(sum(chunks[::-1])), model.map(FORMULA, table, weights="w"))


def test_a_spline_with_given_knots_merges(table):
    formula = "y ~ bs(x, knots=[3, 6], lower_bound=1, upper_bound=9)"
    merged = br.compress(formula, table[:40]) + br.compress(formula, table[40:])
    assert_same_map(br.LeastSquares().map(merged), br.LeastSquares().map(formula, table))


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("y ~ x", "y ~ z", "Only one of the two chunks has"),
        ("y ~ x", "z ~ x", "different responses"),
        ("y ~ center(x)", "y ~ center(x)", "differs between chunks"),
        ("y ~ g", "y ~ g", "letter case"),
    ],
)
def test_chunks_that_do_not_agree(first, second, message, table):
    a, b = table[:40], table[40:].assign(g=table.g.str.upper())
    with pytest.raises(br.InputError, match=message):
        br.compress(first, a) + br.compress(second, b)


def test_what_needs_the_rows_says_so(table):
    data = br.compress("y ~ x", table)
    posterior = br.LeastSquares().fit(data)
    for call in (posterior.loo, posterior.plot_residuals):
        with pytest.raises(br.InputError, match="needs the training rows"):
            call()
    with pytest.raises(br.InputError, match="needs every row"):
        br.Ridge(noise=br.StudentNoise()).fit(data)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        yield client


def test_a_dask_frame_on_a_cluster(client, table):
    table.loc[:9, "z"] = np.nan  # the whole first partition
    frame = dd.from_pandas(table, npartitions=9)
    with pytest.raises(br.InputError, match=r"partition 0.*'z' has a missing value"):
        br.compress(FORMULA, frame)
    with pytest.warns(br.ModelWarning, match="Dropped 10 rows"):
        data = br.compress(FORMULA, frame, weights="w", missing="drop")
    model = br.LeastSquares()
    assert_same_map(model.map(data), model.map(FORMULA, table[10:], weights="w"))


def test_a_join_on_a_cluster_keeps_its_rows_paired(client, table):
    table = table.reset_index(names="id")
    left, right = (dd.from_pandas(table[["id", *names]], 5) for names in ("xw", "y"))
    both = left.merge(right, on="id", shuffle_method="p2p", broadcast=False)
    data, model = br.compress(both[["x"]], both["y"], weights=both["w"]), br.LeastSquares()
    assert_same_map(model.map(data), model.map(table[["x"]], table.y, weights=table.w))


@pytest.mark.slow
def test_a_dask_array_outlives_a_killed_worker(client, tmp_path):
    X, y = regression_data(4000, 6)
    weights, victim = np.linspace(1, 2, 4000), tmp_path / "victim"

    def fatal_once(block, block_id=None):
        time.sleep(0.01)
        if block_id == (11, 0) and not victim.exists():
            victim.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    workers = set(client.run(os.getpid).values())
    blocks = da.from_array(X, (200, 4)).map_blocks(fatal_once, meta=X[:0])
    data = br.compress(blocks, da.from_array(y, 333), weights=weights)
    assert int(victim.read_text()) in workers
    assert_same_map(br.LeastSquares().map(data), br.LeastSquares().map(X, y, weights=weights))
