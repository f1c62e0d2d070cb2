"""What `to_arviz` returns can be written to netCDF, whatever the rows' labels."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from support import x5, y5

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
