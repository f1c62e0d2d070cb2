"""Imputation and unseen levels, against tables that were filled in by hand."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.impute import SimpleImputer

import bayesreg as br
from bayesreg._data.design import design
from bayesreg._data.encoding import assembly
from bayesreg._data.new_rows import read_new_rows

RIDGE = br.Ridge(penalty=2.0, standardize=False)


@pytest.fixture
def holed():
    random = np.random.default_rng(3)
    table = pd.DataFrame(random.uniform(1, 3, (60, 3)), columns=["x", "z", "y"])
    table["g"], table["h"] = random.choice(["a", "b", "c"], 60), ["u", "v", "v"] * 20
    table["year"] = random.choice([2001.0, 2002.0], 60)
    table.loc[:5, "x"], table.loc[4:11, "g"], table.loc[20:24, "year"] = np.nan, None, np.nan
    return table


def by_hand(table, training):
    return table.assign(
        x=table.x.fillna(training.x.median()),
        gap=table.x.isna(),
        g=table.g.fillna("zz"),
        year=table.year.fillna(9999),
    )


def test_an_array_is_imputed_as_scikit_learn_does(holed):
    X = holed[["x", "z", "year"]].to_numpy()
    filled = SimpleImputer(strategy="median", add_indicator=True).fit_transform(X)
    found, expected = RIDGE.map(X, holed.y, missing="impute"), RIDGE.map(filled, holed.y)
    assert found.names == ["x0", "x1", "x2", "missing(x0)", "missing(x2)"]
    assert_allclose(found.coef, expected.coef)
    assert_allclose(found.predict(X[:3]), expected.predict(filled[:3]))


@pytest.mark.parametrize(
    "right", ["x + g", "log(x) * g + C(year)", "bs(x, df=3) + x:z", "C(x > 2)"]
)
@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, pa.table])
def test_terms_are_those_of_the_filled_table(right, form, holed):
    found = RIDGE.map(f"y ~ {right}", form(holed), missing="impute")
    expected = RIDGE.map(f"y ~ {right} + gap", by_hand(holed, holed))
    assert_allclose(np.sort(found.coef), np.sort(expected.coef), atol=1e-12)
    for new in holed[3:22], holed[4:6]:  # the second has no value at all in x or g
        assert_allclose(found.predict(form(new)), expected.predict(by_hand(new, holed)))


def test_a_saved_fit_imputes_too(holed, tmp_path):
    posterior = br.LeastSquares().fit("y ~ x + g + z", holed, missing="impute")
    assert posterior.names == ["x", "g[T.b]", "g[T.c]", "g[T.(missing)]", "z", "missing(x)"]
    imputed = [fill[:3] for fill in posterior._fit.problem.schema.imputed]
    assert imputed == [("x", holed.x.median(), 6), ("g", "(missing)", 8)]
    posterior.save(tmp_path / "fit.nc")
    assert_array_equal(br.load(tmp_path / "fit.nc").predict(holed), posterior.predict(holed))
    dropped = posterior.predict(holed, missing="drop")["mean"].isna()
    assert_array_equal(dropped, holed.x.isna() | holed.g.isna())


def test_rows_without_a_response_weight_or_offset_are_dropped(holed):
    holed["w"] = 1.0
    holed.loc[30, "y"], holed.loc[31, "w"], holed.loc[32, "z"] = np.nan, np.nan, np.nan
    options = {"weights": "w", "missing": "impute"}
    with pytest.warns(br.ModelWarning, match="Dropped 3 of 60 rows"):
        found = RIDGE.map("y ~ x + offset(z)", holed, **options)
    expected = RIDGE.map("y ~ x + offset(z)", holed.drop([30, 31, 32]), **options)
    assert_allclose(found.coef, expected.coef)
    with pytest.raises(br.InputError, match="'z' has a missing value in row 32"):
        found.predict(holed)


def test_counts_are_repeated_rows_for_the_median_too(holed):
    counts = np.where(holed.x > 2, 4, 1)
    found = RIDGE.map("y ~ x", holed, counts=counts, missing="impute")
    expected = RIDGE.map("y ~ x", holed.loc[holed.index.repeat(counts)], missing="impute")
    assert_allclose(found.coef, expected.coef)


def test_gaps_that_only_new_rows_have_are_filled_with_a_warning(holed):
    estimate = RIDGE.map("y ~ z + h", holed, missing="impute")
    with pytest.warns(br.ModelWarning, match="'z', 'h', which had none in the fit"):
        found = estimate.predict({"z": [None], "h": [" "]})
    assert_allclose(found, estimate.predict({"z": holed.z.median(), "h": "v"}))


def test_flat_columns_with_the_same_gaps_share_an_indicator(holed):
    holed.loc[:5, ["z", "h"]] = None
    found = br.LeastSquares().map("y ~ x + z + h", holed, missing="impute")
    assert found.names == ["x", "z", "h[T.v]", "h[T.(missing)]"]
    assert_allclose(found.coef[:3], br.LeastSquares().map("y ~ x + z + h", holed[6:]).coef)


def test_what_cannot_be_imputed_is_refused(holed):
    complete, impute = holed.dropna(), {"missing": "impute"}
    for call, message in [
        (lambda: RIDGE.map("y ~ x", holed), "missing='impute'"),
        (lambda: RIDGE.map("y ~ x", holed[:6], **impute), "'x' is empty"),
        (lambda: RIDGE.map("y ~ x", holed.fillna({"x": np.inf}), **impute), "'x' is infinite"),
        (lambda: RIDGE.map("y ~ I(g == 'a')", holed, **impute), "computes with it"),
        (lambda: RIDGE.map(sparse.eye_array(60), holed.y, **impute), "sparse matrix"),
        (lambda: br.compress("y ~ x", holed, **impute), "medians of all rows"),
        (lambda: RIDGE.map(br.compress("y ~ x", complete), **impute), "medians of all rows"),
        (lambda: RIDGE.map("y ~ x", complete).predict(holed, **impute), "did not learn values"),
    ]:
        with pytest.raises(br.InputError, match=message):
            call()


@pytest.mark.parametrize("small", [0, assembly.SMALL])
def test_unseen_levels_get_the_columns_that_they_would_have_had(small, holed, monkeypatch):
    monkeypatch.setattr(assembly, "SMALL", small)
    table = holed.assign(k=np.arange(60) % 12)
    table.loc[40, "g"] = "e"
    formula, training = "y ~ C(k) * h + g:z", table[(table.k < 10) & (table.g != "e")]
    everything = design(formula, table, missing="impute")
    expected = pd.DataFrame(np.asarray(everything.X), columns=everything.schema.features.names)
    schema = design(formula, training, missing="impute").schema
    ((_, new),) = read_new_rows(schema, table, new_levels="prior")[1]
    assert_array_equal(new.X, expected[list(schema.features.names)])
    assert_array_equal(new.unseen.X, expected[list(new.unseen.names)])
    assert new.unseen.terms == ("C(k)",) * 2 + ("C(k):h",) * 4 + ("g:z",)
    with pytest.raises(br.InputError, match=r"level '10' in row 10.*new_levels='prior'"):
        list(read_new_rows(schema, table)[1])


def test_an_unseen_level_that_looks_like_a_slip_gets_a_warning(holed):
    schema = design("y ~ h", holed).schema
    with pytest.warns(br.ModelWarning, match="differ only in letter case"):
        list(read_new_rows(schema, {"h": ["U"]}, new_levels="prior")[1])
