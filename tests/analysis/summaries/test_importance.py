"""`importance` against the sd of each term's part of the fitted values."""

import numpy as np
import pandas as pd
import pytest

import bayesreg as br


def test_a_factor_or_a_spline_is_one_row(table):
    posterior = br.Ridge(prior_scale=2.0, sigma=0.5).fit(
        "y ~ bs(x, df=4) + z + g", table, counts="w"
    )
    found, rows = posterior.importance(0.8), posterior._fit.problem.rows
    coef = posterior.draws.coef.to_numpy().reshape(-1, 8)
    assert found["mean"].is_monotonic_decreasing
    for term, at in {"bs(x, df=4)": slice(4), "z": slice(4, 5), "g": slice(5, 8)}.items():
        part = rows.X[:, at] @ coef[:, at].T
        part -= np.average(part, 0, table.w)
        sd = np.sqrt(np.average(part**2, 0, table.w))
        expected = [sd.mean(), sd.std(ddof=1), *np.quantile(sd, [0.1, 0.9]), coef[:, at].shape[1]]
        assert found.loc[term].tolist() == pytest.approx(expected)


@pytest.mark.parametrize("formula", ["y ~ x * z", "y ~ g * x", "y ~ x + I(x**2)"])
@pytest.mark.filterwarnings("ignore:The rows scatter")
def test_importance_does_not_depend_on_a_columns_zero(formula, table):
    here, there = (
        br.LeastSquares(sigma=1e-7).fit(formula, table.assign(x=table.x + shift)).importance()
        for shift in (0, 2000)
    )
    pd.testing.assert_series_equal(here["mean"], there["mean"], rtol=1e-4)


def test_a_model_without_columns_has_no_terms(table):
    assert br.LeastSquares(sigma=2.0).fit("y ~ 1", table).importance().empty
