import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import ERRORS, assert_mean, assert_moments, x5, y5

import bayesreg as br


def test_intervals_equal_the_classical_ones(table):
    train, new = table[:14], table[14:20]
    posterior = br.LeastSquares().fit("y ~ x + g", train, weights="w", draws=25_000)
    peer = (
        smf.wls("y ~ x + g", train, weights=train.w)
        .fit()
        .get_prediction(new, weights=new.w)
        .summary_frame(0.1)
    )
    ours = posterior.predict(new, prob=0.9, weights="w")
    assert ours.index.equals(new.index)
    quantile_error = 2.2 / np.sqrt(
        posterior.diagnostics.min_ess
    )  # in sds, for the 5% point of a t₁₀
    for name, theirs, sd in [
        ("mean", "mean", "sd"),
        ("lower", "mean_ci_lower", "sd"),
        ("upper", "mean_ci_upper", "sd"),
        ("obs_lower", "obs_ci_lower", "obs_sd"),
        ("obs_upper", "obs_ci_upper", "obs_sd"),
    ]:
        assert np.all(
            np.abs(ours[name].values - peer[theirs].values) < ERRORS * quantile_error * ours[sd]
        )
    draws = posterior.predict_draws(new, observation=True, weights="w")
    assert draws.dims == ("chain", "draw", "row")
    assert_moments(draws, ours["mean"].values, ours.obs_sd.values)


def test_a_rows_prediction_does_not_depend_on_its_block(diabetes, diabetes_lasso):
    X = diabetes[0]
    many = pl.from_pandas(pd.concat([X] * 160))  # past one block of the reader
    few_draws = br.Ridge(penalty=1.0, standardize=False)
    with pytest.warns(br.ConvergenceWarning):
        quick = few_draws.fit(*diabetes, draws=20)
    assert_allclose(
        quick.predict(many, weights=np.tile(X.age, 160))[-442:], quick.predict(X, weights="age")
    )
    assert_allclose(
        diabetes_lasso.predict(X.iloc[300]).iloc[0], diabetes_lasso.predict(X).iloc[300]
    )
    assert diabetes_lasso.predict(X).equals(diabetes_lasso.predict(X))
    assert diabetes_lasso.predict(X[:0]).shape == (0, 7)


@pytest.mark.parametrize("kind", ["row_sigma", "weights"])
def test_an_observation_needs_its_noise(kind):
    posterior = br.Ridge(penalty=1.0, sigma=None if kind == "row_sigma" else 1).fit(
        x5, y5, **{kind: 1.0}
    )
    assert posterior.predict([0]).isna().values.tolist() == [[False] * 4 + [True] * 3]
    assert posterior.predict([0], **{kind: 2.0}).notna().all(axis=None)
    with pytest.raises(br.InputError, match=kind):
        posterior.predict_draws([0], observation=True)


def test_bad_new_rows(diabetes, diabetes_lasso):
    new = diabetes[0][10:14].copy()
    new.loc[12, "bp"] = np.nan
    with pytest.raises(br.InputError, match="'bp' has a missing value in row 12"):
        diabetes_lasso.predict(new)
    kept = diabetes_lasso.predict(new, weights=[1, 2, 3, 4], missing="drop")
    assert kept.loc[12].isna().all()
    assert_allclose(kept.loc[[13]], diabetes_lasso.predict(new.loc[[13]], weights=4))
    for bad, message in [
        (new.drop(columns="bp"), "no column 'bp'"),
        (np.ones((2, 9)), "9 column"),
        (new.assign(bp="high"), "'high'"),
    ]:
        with pytest.raises(br.InputError, match=message):
            diabetes_lasso.predict(bad)
    with pytest.raises(br.InputError, match="prob must"):
        diabetes_lasso.predict(new, prob=95)
    with pytest.raises(br.InputError, match="limit"):
        diabetes_lasso.predict_draws(np.ones((30_000, 10)))


def test_contrast_is_the_difference_of_average_lines(table):
    posterior = br.LeastSquares().fit("y ~ g + z", table)
    a, b = table[table.g == "a"], table[table.g == "b"]
    contrast = posterior.contrast(b, a).iloc[0]
    draws = posterior.predict_draws(b).mean("row") - posterior.predict_draws(a).mean("row")
    assert_allclose(contrast[["mean", "sd"]], [draws.mean(), draws.std(ddof=1)])
    assert_allclose(contrast["map"], b.y.mean() - a.y.mean())
    assert_mean(draws, contrast["map"])
