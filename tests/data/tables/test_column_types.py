"""A column means the same in every container and dtype, and rows are paired as they were meant."""

import itertools
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import bayesreg as br
from bayesreg._data.design import design
from bayesreg._data.tables.column_types import from_arrow, from_text

FLAT = br.LeastSquares()


def cells(*texts, **options):
    return from_text(pa.array(texts, pa.string()), **{"as_label": True} | options)


def as_text_file(table):
    labels = ("year", "id", "dose", "p", "g")
    return pd.DataFrame({c: cells(*table[c].astype(str), as_label=c in labels) for c in table})


def as_parquet_file(table):
    arrow = pa.Table.from_pandas(table)
    return pd.DataFrame({name: from_arrow(arrow[name]) for name in table})


CONTAINERS = {
    "pandas": lambda t: t,
    "nullable": pd.DataFrame.convert_dtypes,
    "Arrow-backed": lambda t: t.convert_dtypes(dtype_backend="pyarrow"),
    "object": lambda t: t.astype(object),
    "other dtypes": lambda t: t.astype({"g": "category", "year": float, "dose": "float32"}),
    "big-endian": lambda t: t.astype({"year": ">i8", "dose": ">f8"}),
    "Polars": pl.from_pandas,
    "Arrow": pa.Table.from_pandas,
    "lists": lambda t: t.to_dict("list"),
    "dicts": pd.DataFrame.to_dict,
    "Arrow arrays": lambda t: {name: pa.array(t[name]) for name in t},
    "Polars series": lambda t: pl.from_pandas(t).to_dict(),
    "records": lambda t: t.to_records(index=False),
    "text file": as_text_file,
    "Parquet file": as_parquet_file,
}


@pytest.fixture(scope="module")
def mixed():
    random = np.random.default_rng(0)
    choices = {"p": [False, True], "q": [False, True], "g": list("ab"), "year": [999, 2007]}
    choices |= {"id": [2**60, 2**60 + 1], "dose": [0.1, 2.0], "n": [10**5, 3 * 10**5]}
    table = pd.DataFrame({name: random.choice(values, 40) for name, values in choices.items()})
    return table.assign(y=random.normal(size=40))


FORMULA = (
    "y ~ p + I(p + q) + I(-p * q) + I(p & ~q) + I(p | (g == 'a')) + exp(q) + I(n ** 5) + year "
    "+ g + C(p) + C(year) + C(id) + C(dose)"
)


@pytest.mark.parametrize("container", CONTAINERS)
def test_the_container_changes_nothing(container, mixed):
    p, q, a = mixed.p * 1.0, mixed.q * 1.0, mixed.g == "a"
    numbers = [p, p + q, -p * q, p * (1 - q), np.maximum(p, a), np.exp(q), (mixed.n * 1.0) ** 5]
    factors = pd.get_dummies(mixed[["g", "p", "year", "id", "dose"]].astype("category"))
    expected = np.column_stack([*numbers, mixed.year, factors])
    rows = design(FORMULA, CONTAINERS[container](mixed))
    assert_allclose(rows.X, expected, rtol=1e-14)
    assert rows.schema.features.names[10:] == (
        *("C(p)[False]", "C(p)[True]", "C(year)[999]", "C(year)[2007]"),
        *(f"C(id)[{2**60}]", f"C(id)[{2**60 + 1}]", "C(dose)[0.1]", "C(dose)[2]"),
    )
    model = br.Ridge(penalty=1.0, standardize=True)
    estimate, fitted = model.map(FORMULA, CONTAINERS[container](mixed)), model.map(FORMULA, mixed)
    for convert in (CONTAINERS["pandas"], as_text_file, pl.from_pandas):
        assert_allclose(estimate.predict(convert(mixed)), fitted.predict(mixed))
    assert_allclose(fitted.predict(CONTAINERS[container](mixed)), fitted.predict(mixed))


def test_truth_values_add_up():
    table = {"p": [False, True] * 4, "q": [False, False, True, True] * 2}
    table["y"] = [0, 1, 1, 2, 0.2, 1.2, 1.2, 2.2]
    assert_allclose(FLAT.map("y ~ I(p + q)", table).coef, [1])


@pytest.mark.parametrize(
    "spellings",
    [
        [[7, 8], [7.0, 8.0], cells("7", "8"), cells("7.0", "8.0"), ["7", "8"], [Decimal("7.0"), 8]],
        [[False, True], cells("FALSE", "TRUE"), cells("false", "true"), ["false", "true"], [0, 1]],
        [[0.1, 2.5], np.float32([0.1, 2.5]), cells("0,1", "2,5", decimal=",")],
        [[0.1, 2.5], np.float32([0.1, 2.5]).astype(float)],
        [[0.5, 1.0], cells("0.50", "1.00")],
        [pd.to_datetime(["2024-01-01", "2024-01-02"]), cells("2024-01-01", "2024-01-02")],
    ],
)
def test_a_level_fitted_in_one_spelling_predicts_from_another(spellings):
    for train, new in itertools.permutations(spellings, 2):
        estimate = FLAT.map("y ~ C(v)", pd.DataFrame({"v": train, "y": [3.0, 5.0]}))
        assert_allclose(estimate.predict(pd.DataFrame({"v": new})), [3, 5])


def test_cells_that_differ_are_different_levels():
    table = pd.DataFrame({"v": cells("3.1", "3.10", "3.9", "01", "1"), "y": np.arange(5.0)})
    estimate = FLAT.map("y ~ 0 + C(v)", table)
    assert estimate.names == [f"C(v)[{level}]" for level in ("01", "1", "3.1", "3.10", "3.9")]
    assert_allclose(estimate.predict(table), table.y, atol=1e-12)
    assert_allclose(design("y ~ C(v) + v", table).X[:, -1], [3.1, 3.1, 3.9, 1, 1])
    assert_allclose(design("y ~ I(v == '01')", table).X[:, 0], [0, 0, 0, 1, 0])
    with pytest.raises(br.InputError, match=r"could be any of the levels '3.1', '3.10'"):
        estimate.predict({"v": [3.1]})
    with pytest.raises(br.InputError, match=r"'3.90' in row 0, which the fit has not seen"):
        estimate.predict({"v": cells("3.90")})


def test_a_file_may_hold_only_the_levels_that_look_like_numbers():
    estimate = FLAT.map("y ~ C(v)", {"v": cells("01", "02", "X9", "1.0"), "y": [1.0, 2, 3, 4]})
    assert_allclose(estimate.predict({"v": cells("02", "01", "1.0")}), [2, 1, 4])


def test_chunks_must_spell_a_level_alike():
    first = br.compress("y ~ C(v)", {"v": [False, True], "y": [1, 2]})
    with pytest.raises(br.InputError, match=r"in one chunk and '[01]' in another"):
        first + br.compress("y ~ C(v)", {"v": [0, 1], "y": [1, 2]})


def test_large_labels_keep_their_digits_beside_a_gap():
    ids = [2**60, 2**60 + 1, None]
    for table in ({"v": ids, "y": [1, 2, 3]}, pl.DataFrame({"v": ids, "y": [1, 2, 3]})):
        assert len(design("y ~ C(v)", table, missing="drop", quiet=True).X.T) == 2
    with pytest.warns(br.ModelWarning, match="too large to keep every digit"):
        br.compress("y ~ C(v)", {"v": np.array(ids[:2], dtype=float), "y": [1, 2]})


def test_an_order_of_levels_is_kept():
    size = pd.Categorical(["small", "large", "medium"], ["small", "medium", "large"], ordered=True)
    table = pd.DataFrame({"size": size, "y": [0.0, 1, 1]})
    backed = pa.Table.from_pandas(table).to_pandas(types_mapper=pd.ArrowDtype)
    polars = pl.from_pandas(table).cast({"size": pl.Enum(list(size.categories))})
    for data in (table, pa.Table.from_pandas(table), backed, polars):
        assert FLAT.map("y ~ size", data).names == ["size[T.medium]", "size[T.large]"]
        estimate = FLAT.map("y ~ I(size >= 'medium')", data)
        assert_allclose(estimate.predict({"size": ["large", "small"]}), [1, 0], atol=1e-12)


def test_an_index_is_no_predictor(table):
    filtered = table.loc[table.z > 0, ["x", "y"]]
    arrow = pa.Table.from_pandas(filtered)
    named = pa.Table.from_pandas(filtered.rename_axis("case"))
    for data in (arrow, pl.from_arrow(arrow), named):
        assert FLAT.map("y ~ .", data).names == FLAT.map(data, "y").names == ["x"]
    assert FLAT.map("y ~ . + case", named).names == ["x", "case"]


def test_unused_columns_are_not_read():
    odd = {
        "large": pa.array([2**63 + 1] * 3, pa.uint64()),
        "struct": pa.array([{"a": 1}] * 3),
        "list": pa.array([[1], [], [1, 2]]),
        "duration": pa.array([2**50] * 3, pa.duration("ms")),
        "far": pa.array([2**30] * 3, pa.date32()),
    }
    columns = {"x": [1, 2, 4], "y": [2, 4, 8]} | odd
    arrow, extra = pa.table(columns), {"matrix": np.ones((3, 2))}
    polars = pl.from_arrow(arrow).with_columns(huge=pl.Series([2**100] * 3, dtype=pl.Int128))
    for data in (arrow, polars, arrow.to_pandas(types_mapper=pd.ArrowDtype), columns | extra):
        assert_allclose(FLAT.map("y ~ x", data).predict(data), [2, 4, 8])
        for name in odd.keys() - {"large"}:
            with pytest.raises(br.InputError, match=name):
                FLAT.map(f"y ~ x + {name}", data)


def test_records_are_matched_by_name(table):
    estimate = FLAT.map(table[["x", "z"]].to_records(index=False), table.y)
    swapped = table[["z", "x"]].to_records(index=False)
    assert_allclose(estimate.predict(swapped), FLAT.map("y ~ x + z", table).predict(table))


def test_rows_whose_labels_differ_get_a_warning():
    X = pd.DataFrame({"x": [1, np.nan, 4, 2, 8, 5, 7, 3]}).dropna()
    y = pd.Series([2, 6, 8, 4, 16, 10, np.nan, 6]).dropna()
    for data in (X, {"x": X.x}):
        with pytest.warns(br.ModelWarning, match="labels differ: 1, 2, 3 against 2, 3, 4"):
            FLAT.map(data, y)
    with pytest.warns(br.ModelWarning, match="rows of weights .* labels differ"):
        FLAT.map(X, X.x, weights=y)
    with pytest.warns(br.ModelWarning, match="labels differ"):  # as if the last row had the gap
        FLAT.map(X.reset_index(drop=True), y)
    with pytest.raises(br.InputError, match="in another order"):
        FLAT.map({"x": X.x}, X.x[::-1])


def test_rows_that_are_rightly_paired_by_position(table):
    part = table.sample(40, random_state=0)
    expected = FLAT.map("y ~ x", part).coef
    for X in (part[["x"]], part[["x"]].set_axis(pd.date_range("2024", periods=40))):
        assert_allclose(FLAT.map(X, part.y.reset_index(drop=True)).coef, expected)
    assert_allclose(FLAT.map(part[["x"]].reset_index(drop=True), part.y).coef, expected)


def test_a_dict_aligns_series_and_refuses_to_guess_for_arrays(table):
    series = {"x": table.x[::-1], "z": table.z}
    expected = FLAT.map("y ~ x + z", table).coef
    assert_allclose(FLAT.map("y ~ x + z", series | {"y": table.y}).coef, expected)
    for data in [(series, table.y.to_numpy()), (series | {"y": table.y.to_numpy()}, "y")]:
        with pytest.raises(br.InputError, match="different row labels"):
            FLAT.map(*data)


def test_an_expression_does_not_change_its_meaning_with_the_kind_of_new_rows():
    table = {"a": [10, 2], "b": [9, 30], "y": [1, 0]}
    text = {"a": ["10", "2"], "b": ["9", "30"], "y": [1, 0]}
    with pytest.raises(br.InputError, match="'a' must hold numbers"):
        FLAT.map("y ~ I(a > b)", table).predict(text)
    with pytest.raises(br.InputError, match="'a' holds numbers, but held none"):
        FLAT.map("y ~ C(a + b)", text).predict(table)


@pytest.mark.parametrize("term", ["C(id % 2)", f"I(id == {2**60})"])
def test_arithmetic_that_needs_lost_digits_is_refused(term, mixed):
    with pytest.raises(br.InputError, match="lose their last digits"):
        FLAT.map(f"y ~ {term}", mixed)
