"""Dask collections whose rows must stay paired, against the same data in memory."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesreg as br
from bayesreg.sklearn import BayesRegressor


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    x, noise, offset = random.normal(size=(3, 400))
    columns = {"id": np.arange(400), "x": x, "y": 2 * x + offset + noise, "o": offset}
    return pd.DataFrame(columns | {"w": random.uniform(0.2, 5, 400)})


def joined(rows):
    """A join whose rows come in another order each time that it runs, whatever the scheduler."""
    runs = []
    left = dd.from_pandas(rows[["id", "x", "w"]], 4)
    right = dd.from_pandas(rows[["id", "y", "o"]].sample(frac=1, random_state=0), 4, sort=False)
    table = left.merge(right, on="id", shuffle_method="disk", broadcast=False)

    def reordered(part):
        runs.append(len(runs))
        return part.sample(frac=1, random_state=runs[-1]).reset_index(drop=True)

    return table.map_partitions(reordered, meta=table._meta)


def slope(*data, **options):
    return br.LeastSquares().map(*data, **options).coef[0]


@pytest.mark.parametrize("argument", ["weights", "counts", "row_sigma", "offset"])
def test_the_columns_of_a_join_stay_paired(argument, rows):
    x, y, w = rows.x, rows.y, rows.w
    root_weights = {"row_sigma": 1 / w, "offset": None}.get(argument, np.sqrt(w))
    expected = np.polyfit(x, y - w * (argument == "offset"), 1, w=root_weights)[0]
    table = joined(rows)
    for data in [(table[["x"]], table["y"]), ("y ~ x", table), (table[["x", "y"]], "y")]:
        assert_allclose(slope(br.compress(*data, **{argument: table["w"]})), expected)


def test_a_dict_and_an_estimator_compute_a_join_once(rows):
    table, expected = joined(rows), np.polyfit(rows.x, rows.y, 1)[0]
    assert_allclose(slope("y ~ x", {"x": table["x"], "y": table["y"]}), expected)
    estimator = BayesRegressor(br.LeastSquares())
    estimator.fit(table[["x"]], table["y"], sample_weight=table["w"])
    expected = np.polyfit(rows.x, rows.y, 1, w=np.sqrt(rows.w))[0]
    assert_allclose(estimator.posterior_.map_estimate.coef, expected)


def test_arrays_from_separate_runs_of_a_join_are_warned_of(rows):
    table = joined(rows)
    with pytest.warns(br.ModelWarning, match="separate runs.*persist"):
        br.compress(table[["x"]].to_dask_array(), table["y"].to_dask_array())
    kept, both = table.persist(), table[["x", "y"]].to_dask_array()
    for X, y in [(kept[["x"]].values, kept["y"].values), (both[:, :1], both[:, 1])]:
        assert_allclose(slope(br.compress(X, y)), np.polyfit(rows.x, rows.y, 1)[0])


def test_partitions_that_the_optimiser_merges(rows, tmp_path):
    dd.from_pandas(rows, 8).to_parquet(tmp_path)
    table = dd.read_parquet(tmp_path)
    narrow = table[["y", "x"]].dropna()
    assert len(narrow.to_delayed()) < narrow.npartitions
    for data in [("y ~ x", narrow), (narrow, "y"), (table[["x"]], table["y"])]:
        assert_allclose(slope(br.compress(*data)), np.polyfit(rows.x, rows.y, 1)[0])
    weighted = br.compress("y ~ x", table[["y", "x", "o"]], weights=table["w"])
    assert_allclose(slope(weighted), np.polyfit(rows.x, rows.y, 1, w=np.sqrt(rows.w))[0])


def test_an_argument_with_other_partitions_is_refused(rows):
    table = dd.from_pandas(rows, 4)
    for weights in (rows.w.to_numpy(), dd.from_pandas(rows.w, 3), dask.delayed(rows.w)):
        with pytest.raises(br.InputError, match=r"weights must be .* 4 partitions"):
            br.compress("y ~ x", table, weights=weights)
