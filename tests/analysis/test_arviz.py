"""What `to_arviz` returns can be written to netCDF, whatever the rows' labels."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from support import assert_moments, x5, y5

import bayesreg as br

DAYS = pd.date_range("2020-01-01", periods=5)


@pytest.mark.parametrize(
    ("index", "first"),
    [
        (pd.MultiIndex.from_arrays([list("aabbc"), [1, 2, 1, 2, 1]]), "a, 1"),
        (DAYS.to_period("D"), "2020-01-01"),
        (DAYS.tz_localize("UTC"), "2020-01-01 00:00:00+00:00"),
        (pd.interval_range(0, 5), "(0, 1]"),
        (pd.Index([7, "b", 2.5, "d", "e"]), "7"),
        (pd.Index([7, "7", 2.5, "d", "e"]), 0),
        (pd.CategoricalIndex(list("edcba")), "e"),
        (pd.Index([9, 8, 7, 6, 5]), 9),
        (DAYS, np.datetime64("2020-01-01")),
    ],
)
def test_row_labels_reach_a_netcdf_file(index, first, tmp_path):
    table = pd.DataFrame({"x": x5, "y": y5}, index)
    posterior = br.LeastSquares(sigma=1.0).fit("y ~ x", table)
    for options in ({}, {"log_likelihood": True, "predictive": True}):
        posterior.to_arviz(**options).to_netcdf(str(tmp_path / "fit.nc"))
        with xr.open_dataset(tmp_path / "fit.nc", group="observed_data") as saved:
            assert saved.row.values[0] == first
            assert_array_equal(saved.y, y5)


def test_the_predictors_and_the_mean_serve_arviz(table, tmp_path):
    import arviz
    import matplotlib.pyplot as plt

    table.loc[3, "g"], table["k"] = None, 1 + np.arange(90) % 2
    posterior = br.LeastSquares().fit("y ~ log(x) + z + g", table, counts="k", missing="impute")
    data, cases = (
        posterior.to_arviz(predictive=True, mean=True),
        table.loc[table.index.repeat(table.k)],
    )
    assert_array_equal(data["constant_data"]["x"], cases.x)
    assert_array_equal(data["constant_data"]["g"], cases.g.fillna(""))
    mu = posterior.predict_draws(cases).to_numpy()
    assert_allclose(data["posterior"]["mu"], mu)
    data.to_netcdf(str(tmp_path / "fit.nc"))
    if arviz.__version__.startswith("0."):
        axes = arviz.plot_lm("y", data, x="x", y_model="mu", num_samples=5)
        assert_allclose(np.sort(axes[0, 0].lines[0].get_xdata()), np.sort(cases.x))
    else:
        assert arviz.plot_lm(data, x="x", y="mu", y_obs="y", group="posterior").viz
        explained, sigma = mu.var(axis=2, ddof=1), posterior.draws["sigma"].to_numpy()
        r2 = arviz.bayesian_r2(data, pred_mean="mu", scale="sigma", summary=False)
        assert_allclose(np.mean(r2), np.mean(explained / (explained + sigma**2)), rtol=1e-3)
    plt.close("all")


def test_many_predictors_are_one_matrix():
    X = np.random.default_rng(0).normal(size=(20, 150))
    data = br.Ridge(sigma=1.0, prior_scale=1.0).fit(X, X[:, 0]).to_arviz()
    assert_array_equal(data["constant_data"]["X"], X)


def test_replicated_rows_have_noise_that_is_independent_of_the_draws():
    posterior = br.LeastSquares(sigma=1.0).fit("y ~ 1", {"y": [0.0, 1, -1, 0.4]})
    replicated = posterior.to_arviz(predictive=True).posterior_predictive["y"].to_numpy()
    assert_moments(replicated, 0.1, np.full(4, np.sqrt(1 + 1 / 4)))
