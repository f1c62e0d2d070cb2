"""An offset is a part of the line that is known."""

import json

import dask.dataframe as dd
import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayesreg as br
from bayesreg._data.design import design
from bayesreg._data.new_rows import read_new_rows
from bayesreg._storage import schemas


def new_offset(schema, data, **options):
    loaded = schemas.read(json.loads(json.dumps(schemas.written(schema))))
    return np.concatenate([rows.offset for _, rows in read_new_rows(loaded, data, **options)[1]])


def test_offsets_add_up_and_follow_their_rows(table):
    table.loc[3, "z"] = np.nan
    formula = "y ~ g + offset(log(x)) + offset(center(w)) + offset(log(x))"
    rows = design(formula, table, offset="z", missing="drop", quiet=True)
    kept = table.dropna()
    expected = np.log(kept.x) + kept.w - kept.w.mean() + kept.z
    assert rows.schema.features.inputs == ("g",)
    assert_allclose(rows.y, kept.y)
    assert_allclose(rows.offset, expected)
    assert_allclose(rows.take(slice(5, 9)).detached().offset, expected[5:9])
    assert_allclose(new_offset(rows.schema, table[:9], missing="drop"), expected[:8])
    assert_allclose(new_offset(rows.schema, kept, offset=-1), expected - kept.z - 1)
    assert not design("y ~ g", table).offset.any()


def test_chunks_and_dask_subtract_the_offset(table):
    formula, options = "y ~ z + offset(log(x))", {"offset": "w", "weights": "x"}
    target = table.y - np.log(table.x) - table.w
    expected = np.polyfit(table.z, target, 1, w=np.sqrt(table.x))
    chunks = sum(br.compress(formula, part, **options) for part in (table[:30], table[30:]))
    for data in (chunks, br.compress(formula, dd.from_pandas(table, 3), **options)):
        estimate = br.LeastSquares().map(data)
        assert_allclose([*estimate.coef, estimate.intercept], expected)


@pytest.mark.parametrize(
    ("first", "second", "offset"),
    [
        ("offset(x)", "1", None),
        ("offset(x)", "offset(w)", None),
        ("1", "1", "w"),
        ("offset(center(x))", "offset(center(x))", None),
    ],
)
def test_chunks_must_have_the_same_offsets(first, second, offset, table):
    chunk = br.compress(f"y ~ z + {first}", table[:30])
    with pytest.raises(br.InputError, match=r"different offsets|differs between chunks"):
        chunk + br.compress(f"y ~ z + {second}", table[30:], offset=offset)


def test_the_dot_takes_in_an_offsets_column_as_in_r(table):
    table = table[["y", "x", "w"]]
    assert br.compress("y ~ . + offset(w)", table).names == ["x", "w"]
    assert br.compress("y ~ .", table, offset="w").names == ["x", "w"]
    assert br.compress("y ~ . - w + offset(w)", table).names == ["x"]
    assert br.compress(table, "y", offset="w").names == ["x"]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x * offset(w)", {}, "in an interaction"),
        ("y ~ (x + offset(w))**2", {}, "in an interaction"),
        ("y ~ x - offset(w)", {}, r"offset\(-x\)"),
        ("offset(y) ~ x", {}, "right of the tilde"),
        ("y ~ I(offset(w))", {}, "term of its own"),
        ("y ~ offset(g)", {}, "must hold numbers"),
        ("y ~ offset(poly(x, 2))", {}, "one number for each row"),
        ("y ~ x", {"noise_terms": "z + offset(w)"}, "take no offset"),
        ("y ~ x", {"offset": np.inf}, "infinite"),
        ("y ~ x", {"offset": -1e60}, "exceeds the limit"),
        ("y ~ x", {"offset": [1, 2]}, "needs one value"),
    ],
)
def test_bad_offsets(formula, options, message, table):
    with pytest.raises(br.InputError, match=message):
        design(formula, table, **options)


def test_new_rows_need_the_offset_of_the_fit(table):
    for offset, message in [("w", "the column 'w', or offset="), (table.w, "Give offset=")]:
        with pytest.raises(br.InputError, match=message):
            new_offset(design("y ~ x", table, offset=offset).schema, table[["x"]])
    with pytest.raises(br.InputError, match="not given offset="):
        new_offset(design("y ~ x + offset(w)", table).schema, table, offset=1)
