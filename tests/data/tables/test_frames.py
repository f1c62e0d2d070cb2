"""Tables and formulas."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import bayesreg as br

RIDGE = br.Ridge(penalty=1.0, standardize=False)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ x + g",
        "y ~ g * h + np.log(x)",
        "y ~ g:h",
        "y ~ g + g:h",
        "y ~ z:g",
        "y ~ z * g + x:h",
        "y ~ 0 + g + h",
        "y ~ z - 1",
        "y ~ 1",
        "np.exp(y / 9) ~ bs(x, df=5) + center(z) + I(z ** 2) + C(x > 5)",
    ],
)
def test_formulas_equal_statsmodels_on_new_rows(formula, table):
    peer = smf.wls(formula, table, weights=table.w).fit()
    estimate = br.LeastSquares().map(formula, table, weights="w")
    assert_allclose(estimate.predict(table.iloc[[7, 3]]), peer.predict(table.iloc[[7, 3]]))
    assert len(estimate.names) == len(peer.params) - ("Intercept" in peer.params)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        pd.DataFrame.convert_dtypes,
        lambda t: t.astype(object),
        lambda t: t.to_dict("list"),
    ],
)
def test_every_kind_of_table_gives_the_same_fit(convert, table):
    expected = RIDGE.map("y ~ .", table, weights="w")
    assert expected.names == ["x", "z", "g[a]", "g[b]", "g[c]", "h[u]", "h[v]"]
    for estimate in (
        RIDGE.map("y ~ .", convert(table), weights="w"),
        RIDGE.map(convert(table), "y", weights="w"),
    ):
        assert estimate.names == expected.names
        assert_allclose(estimate.coef, expected.coef)
        assert_allclose(estimate.predict(convert(table.iloc[:, ::-1])), expected.predict(table))


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas, pd.DataFrame.convert_dtypes]
)
@pytest.mark.parametrize("column", ["x", "g", "y", "w"])
def test_missing_values_are_named_or_dropped_in_every_kind_of_table(convert, column, table):
    expected = RIDGE.map("y ~ x + g", table.drop(index=4), weights="w")
    table.loc[4, column] = table.loc[9, "z"] = None  # z is not used, so its gap does not matter
    with pytest.raises(br.InputError, match="missing value in row 4"):
        RIDGE.map("y ~ x + g", convert(table), weights="w")
    with pytest.warns(br.ModelWarning, match="Dropped 1 of 90"):
        estimate = RIDGE.map("y ~ x + g", convert(table), weights="w", missing="drop")
    assert_allclose(estimate.coef, expected.coef)
    assert "Dropped for missing values: 1" in repr(estimate)


@pytest.mark.filterwarnings("ignore:The lasso MAP is not unique")
@pytest.mark.parametrize("model", [RIDGE, br.Lasso(penalty=5.0)], ids=repr)
def test_a_penalised_factor_has_no_reference_level(model, table):
    first = model.map("y ~ g + h + z", table)
    table = table.astype(
        {"g": pd.CategoricalDtype(["c", "unused", "a", "b"]), "h": pd.CategoricalDtype(["v", "u"])}
    )
    second = model.map("y ~ g + h + z", table)
    assert second.names[:3] == ["g[c]", "g[a]", "g[b]"]
    assert dict(zip(second.names, second.coef, strict=True)) == pytest.approx(
        dict(zip(first.names, first.coef, strict=True))
    )


def test_an_unpenalised_term_drops_a_level(table):
    model = br.Ridge(penalty=1e12, unpenalized=["g", "bs(x,df=4)"], standardize=False)
    estimate = model.map("y ~ g + bs(x, df=4) + h", table)
    peer = smf.ols("y ~ g + bs(x, df=4)", table).fit().params
    assert estimate.names[:2] == ["g[T.b]", "g[T.c]"]
    assert_allclose(estimate.coef[:6], peer.iloc[1:], atol=1e-8)
    chosen = br.LeastSquares().map("y ~ C(g, levels=['b', 'a', 'c'])", table)
    assert_allclose(chosen.intercept, table.y[table.g == "b"].mean())


def test_awkward_names_work_in_formulas(table):
    odd = table.rename(columns={"x": "a b/c", "z": "log", "y": "σ out"})
    estimate = RIDGE.map("`σ out` ~ log(`a b/c`) + scale(log)", odd)
    assert_allclose(
        estimate.predict(odd[:1]), RIDGE.map("y ~ log(x) + scale(z)", table).predict(table[:1])
    )


def test_integer_powers_do_not_overflow():
    table = pd.DataFrame({"n": [10_000, 20_000, 30_000], "y": [1.0, 32, 243]})
    assert_allclose(br.LeastSquares().map("y ~ I(n ** 5)", table).coef, 1e-20)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ X", "Did you mean 'x'"),
        ("y ~ . - zz", "Did you mean 'z'"),
        ("x + z", "needs one response"),
        ("y + x ~ z", "needs one response"),
        ("y ~ (x", "Cannot read the formula"),
        ("y ~ x | g", "Write a random effect as"),
        ("y ~ y + x", "also among"),
        ("g ~ x", "must hold numbers"),
        ("y ~ log(z)", "log\\(z\\) is not finite in row"),
        ("y ~ lg(x)", "no formula function 'lg'"),
        ("y ~ I(x - x.mean())", "depends on the other rows"),
        ("y ~ C(g, levels=['a', 'b'])", "level 'c'"),
        ("y ~ C(x):C(z):C(-x):g", "limit is 100,000"),
    ],
)
def test_bad_formulas(formula, message, table):
    with pytest.raises(br.InputError, match=message):
        RIDGE.map(formula, table)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (lambda t: [*t.x[:-1], "pending"], "mostly numbers, but row 89 has 'pending'"),
        (lambda t: [f"{v:.1f}".replace(".", ",") for v in t.x], "decimal commas"),
        (lambda t: [f"P{i:03}" for i in range(90)], "as an ID"),
        (lambda t: ["03/01/2024", "04/01/2024"] * 45, "holds dates"),
        (lambda t: pd.date_range("2024-01-01", periods=90), "holds dates"),
        (lambda t: ["male", "Male ", "female"] * 30, "letter case, spaces"),
    ],
)
def test_columns_that_only_look_like_factors(values, message, table):
    table["v"] = values(table)
    with pytest.raises(br.InputError, match=f"'v' .*{message}"):
        RIDGE.map("y ~ .", table[["y", "v"]])
    assert len(RIDGE.map("y ~ C(v)", table).names) == table.v.nunique()


def test_a_fit_does_not_follow_later_edits_to_the_data():
    X, y = np.random.default_rng(0).normal(size=(2, 50))
    estimate = RIDGE.map(X, y)
    X *= 2
    assert estimate.check().ok
