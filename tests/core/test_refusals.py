"""Bad input gets an `InputError` that names the cause; a doubtful model gets a warning."""

import dataclasses

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from support import regression_data, x5, y5

import bayesreg as br

X, y = regression_data(12, 3)
WIDE, y_wide = regression_data(5, 9)


def changed(values, at, value):
    values = np.array(values, dtype=float)
    values[at] = value
    return values


REFUSED = [
    (lambda: br.Ridge(prior_scale=-1), "prior_scale must be a positive number"),
    (lambda: br.Ridge(prior_scale=dist.Normal(0, 1)), "positive numbers.*Normal\\(loc=0"),
    (lambda: br.Ridge(prior_scale=[1, np.nan]), "prior_scale must be positive"),
    (lambda: br.Ridge(penalty=-1), "penalty must be positive"),
    (lambda: br.Ridge(penalty=dist.HalfNormal(1)), "penalty must be positive"),
    (lambda: br.Ridge(penalty=1, prior_scale=1), "cannot be combined with prior_scale"),
    (lambda: br.Ridge(penalty=1, sigma="jeffreys"), "a learned sigma"),
    (lambda: br.Lasso(penalty=1, noise=br.StudentNoise()), "cannot be combined with StudentNoise"),
    (lambda: br.Lasso(sigma="jefreys"), "'jeffreys', 'flat'"),
    (lambda: br.Lasso(standardize="yes"), "standardize must be one of"),
    (lambda: br.Lasso(noise="student"), "noise must be"),
    (lambda: br.NormalNoise(scatter=True, terms="x"), "choose one"),
    (lambda: br.StudentNoise(nu=0), "nu must be"),
    (lambda: br.Horseshoe(expected_nonzero=0), "expected_nonzero"),
    (lambda: br.Horseshoe(expected_nonzero=3).fit(X, y), "below the number"),
    (lambda: br.Horseshoe().map(X, y), "no MAP"),
    (lambda: br.Ridge().fit(X), "Give the data as"),
    (lambda: br.Ridge().fit(X[:0], y[:0]), "no rows"),
    (lambda: br.Ridge().fit(X, y[:-1]), "y has 11 rows"),
    (lambda: br.Ridge().fit(X, X), "y has 12 rows and 3 column"),
    (lambda: br.Ridge().fit(X[None], y), "shape"),
    (lambda: br.Ridge().fit(X + 1j, y), "complex"),
    (lambda: br.Ridge().fit(X * 1e200, y), "'x0' are too large or too small"),
    (lambda: br.Ridge().fit(changed(X, (3, 1), np.nan), y), "'x1' has a missing value in row 3"),
    (lambda: br.Ridge().fit(np.ma.masked_greater(X, 1), y), "missing value"),
    (
        lambda: br.Ridge().fit(changed(X, (3, 1), np.inf), y, missing="drop"),
        "'x1' is infinite in row 3",
    ),
    (lambda: br.Ridge().fit(pd.DataFrame(X), pd.Series(y)[::-1]), "another order"),
    (lambda: br.Ridge().fit(pd.DataFrame(X, columns=list("aab")), y), "named 'a'"),
    (lambda: br.Ridge().fit({"(sigma)": x5}, y5), "Rename"),
    (lambda: br.Ridge().fit(x5, y5, row_sigma=[1, 1, 0, 1, 1]), "row_sigma is 0 in row 2"),
    (lambda: br.Ridge().fit(x5, y5, weights=[1, -1, 1, 1, 1]), "weights is -1 in row 1"),
    (lambda: br.Ridge().fit(x5, y5, counts=[1, 1]), "counts has 2 rows"),
    (lambda: br.Ridge().fit(x5, y5, weights=0), "no rows"),
    (lambda: br.Ridge().fit(x5, y5, weights=1, row_sigma=1), "not both"),
    (lambda: br.Ridge(sigma=1).fit(x5, y5, row_sigma=1), "sigma has no meaning"),
    (lambda: br.Ridge(noise=br.NormalNoise(scatter=True)).fit(x5, y5), "needs row_sigma"),
    (lambda: br.Ridge(noise=br.NormalNoise(terms=[0])).fit(x5, y5, row_sigma=1), "are known"),
    (lambda: br.Ridge(noise=br.NormalNoise(terms="I(0 * x0)")).fit(x5, y5), "is constant"),
    (lambda: br.Ridge(noise=br.StudentNoise()).fit(br.compress(x5, y5)), "needs every row"),
    (lambda: br.Ridge().fit(br.compress(x5, y5), weights=1), "give those to compress"),
    (lambda: br.Ridge(penalty=[1, 2]).map(X, y), "2 values for 3 features"),
    (lambda: br.Ridge(penalty={"x0": 1}).map(X, y), "no value for 'x1', 'x2'"),
    (lambda: br.Ridge(unpenalized=["X1"]).fit(X, y), "Did you mean 'x1'"),
    (lambda: br.Ridge().fit(X, y, draws=0), "draws must be"),
    (lambda: br.Ridge().fit(X, y, seed=-1), "seed must be"),
    (lambda: br.Ridge().fit(X, y, missing="ignore"), "missing must be"),
    (lambda: br.Ridge().fit(X, y, draws=10**9), "limit"),
    (lambda: br.Ridge().fit(np.zeros((2, 100_001)), [0, 1]), "limit is 100,000"),
    (lambda: br.Horseshoe().fit(np.zeros((2, 2001)), [0, 1]), "limit is 2,000"),
    (lambda: br.LeastSquares().path(X, y), "no path"),
    (lambda: br.Ridge().path(X, y, penalties=[1, 0]), "positive numbers"),
    # Where there is no answer.
    (lambda: br.LeastSquares().map(WIDE, y_wide), "dependent on only 5 row"),
    (
        lambda: br.LeastSquares().map(np.c_[X, X[:, 0] - X[:, 2]], y),
        "'x0', 'x2', 'x3' are linearly",
    ),
    (lambda: br.LeastSquares().map(np.c_[X, X[:, 0] + 1e6], y), "'x0', 'x3' are linearly"),
    (lambda: br.Ridge(penalty=[0, 0]).map(np.c_[x5, 2 * x5], y5), "linearly dependent"),
    (lambda: br.LeastSquares().map(np.c_[x5, np.ones(5)], y5), "'x1' are constant"),
    (lambda: br.Lasso().fit(x5, 2 * x5 + 1), "fitted exactly"),
    (lambda: br.Ridge().fit(np.tile(WIDE, (2, 1)), np.tile(y_wide, 2)), "repeated rows"),
    (lambda: br.Ridge().fit(WIDE, y_wide, counts=2), "fitted exactly.*pass the counts as weights"),
    (lambda: br.Ridge(sigma="jeffreys").fit(WIDE, y_wide), "fitted exactly"),
    (lambda: br.LeastSquares().fit([0, 1], [0, 1]), "0 degrees of freedom"),
    (lambda: br.LeastSquares(sigma="flat").fit([0, 1, 2], [0, 1, 0]), "it needs 2"),
    (lambda: br.Ridge().fit(x5, y5, counts=0.2), "pass them as weights"),
    (lambda: br.Lasso(penalty=1e-6).fit(WIDE, y_wide), "Give sigma"),
]


@pytest.mark.parametrize(("call", "message"), REFUSED, ids=[message for _, message in REFUSED])
def test_refused_with_the_cause(call, message):
    with pytest.raises(br.InputError, match=message):
        call()


def test_map_answers_where_only_sigma_has_no_answer():
    assert br.LeastSquares().map(x5, 2 * x5 + 1).coef == pytest.approx(2)
    assert np.count_nonzero(br.Lasso(penalty=1e-6).map(WIDE, y_wide).coef) == 4


def test_a_prior_scaled_by_sigma_makes_an_exact_fit_proper():
    """σ² is then inverse-gamma, with the penalised sum of squares as its scale."""
    from support import assert_mean

    model = br.Ridge(prior_scale=1, sigma="jeffreys", scale_by_sigma=True)
    assert_mean(model.fit(x5, 2 * x5).draws.sigma ** -2, 4 / (40 / 11))


def test_one_number_for_columns_in_mixed_units_warns_unless_meant():
    mixed = X * [1, 1, 100]
    with pytest.warns(br.ModelWarning, match="'x2'.*standardize=True"):
        br.Ridge(penalty=1).map(mixed, y)
    for model in (br.Ridge(penalty=1, standardize=False), br.Ridge(penalty=[1, 1, 1])):
        assert "not standardised" in repr(model.map(mixed, y))


def test_sigma_from_few_degrees_of_freedom_warns():
    with pytest.warns(br.ModelWarning, match="only .* degrees of freedom"):
        br.Ridge(penalty=1).fit(X, y)


@pytest.mark.parametrize(("row_sigma", "finding"), [(0.3, "scatter=True"), (9.0, "not variances")])
def test_known_noise_that_does_not_match_is_a_problem(row_sigma, finding):
    with pytest.warns(br.ModelWarning, match=finding):
        diagnostics = br.LeastSquares().fit(X, y, row_sigma=row_sigma).diagnostics
    squares = np.linalg.lstsq(np.c_[np.ones(12), X], y)[1][0]
    assert diagnostics.chi_square == pytest.approx((squares / row_sigma**2, 8))
    assert not diagnostics.ok


def test_models_are_immutable_values():
    scales = [1.0, 2.0]
    model = br.Lasso(prior_scale=scales, sigma=dist.HalfNormal(2.0))
    scales[0] = 9
    assert repr(model) == "Lasso(sigma=HalfNormal(scale=2.0), prior_scale=(1.0, 2.0))"
    assert len({model, br.Lasso(prior_scale=np.array([1, 2]), sigma=dist.HalfNormal(2.0))}) == 1
    assert br.Ridge() != br.Lasso()
    with pytest.raises(dataclasses.FrozenInstanceError):
        model.sigma = 1


@pytest.mark.parametrize("formula", ["y ~ g * h", "y ~ g:h", "y ~ 0 + g:h + z", "y ~ z * g * h"])
@pytest.mark.parametrize(("g", "h"), [("a", "u"), ("b", "v"), ("a", "v")])
def test_an_empty_cell_is_named(formula, g, h, table):
    with pytest.raises(br.InputError, match=rf"No row falls in the cell 'g\[{g}\]:h\[{h}\]'"):
        br.LeastSquares().map(formula, table[(table.g != g) | (table.h != h)])


def test_a_repeated_row_of_wide_data_is_named():
    rows = [0, 1, 2, 3, 4, 1]
    with pytest.raises(br.InputError, match=r"rows 1, 5 agree.*sigma.*counts"):
        br.Ridge().fit(WIDE[rows], y_wide[rows])
    assert br.Ridge(sigma=1).fit(WIDE, y_wide, counts=[1, 2, 1, 1, 1]).names


def test_no_scatter_is_a_scatter_of_zero():
    assert br.NormalNoise(scatter=np.sqrt(0.0)) == br.NormalNoise(scatter=0) == br.NormalNoise()
