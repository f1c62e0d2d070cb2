"""Each function of a formula, against NumPy, SciPy, patsy or values from R."""

import json
import math
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

import bayesreg as br
from bayesreg._data.design import design
from bayesreg._data.formula.functions import FUNCTIONS, LEARNING
from bayesreg._data.formula.grammar import NUMPY_NAMES
from bayesreg._storage import format1_terms, format3, schemas

x = np.array([0.1, 0.2, 0.45, 0.5, 0.7, 0.75, 0.9, 0.95])
TRAIN, NEW = pd.DataFrame({"x": x, "y": 0.0}), pd.DataFrame({"x": [0.3, 0.8]})
BOTH = np.r_[x, NEW.x]


def columns(term):
    """On the training rows and then, after saving and loading, on new ones."""
    rows = design(f"y ~ {term}", TRAIN)
    loaded = schemas.read(json.loads(json.dumps(schemas.written(rows.schema))))
    both = np.r_[rows.X, loaded.features.encode(NEW)]
    return np.delete(both, list(loaded.features.added), axis=1).squeeze()


@pytest.mark.parametrize("name", sorted(FUNCTIONS.keys() - LEARNING.keys() - {"C"}))
def test_plain_functions(name):
    others = {"I": float, "abs": abs, "exp10": lambda value: 10**value}
    function = others.get(name) or getattr(math, name)
    assert_allclose(columns(f"{name}(x)"), [function(value) for value in BOTH])


@pytest.mark.parametrize("name", sorted(NUMPY_NAMES))
def test_numpy_functions(name):
    special = dict.fromkeys(["maximum", "minimum", "power"], "(x, 0.6)")
    special |= {"e": " * x", "pi": " * x", "clip": "(x, 0.3, 0.6)", "where": "(x > 0.5, x, 0)"}
    code = f"np.{name}{special.get(name, '(x)')}"
    assert_allclose(columns(f"I({code})"), eval(code, {"np": np, "x": BOTH}))


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("center(x)", BOTH - x.mean()),
        ("scale(x)", (BOTH - x.mean()) / x.std(ddof=1)),
        ("scale(x, center=False)", BOTH / np.sqrt(x @ x / 7)),
        ("scale(x, 2, 4)", (BOTH - 2) / 4),
        ("standardize(x)", (BOTH - x.mean()) / x.std()),
        ("I(center(x) + center(x)**2)", BOTH - x.mean() + (BOTH - x.mean()) ** 2),
        ("center(center(x)^2)", (BOTH - x.mean()) ** 2 - x.var()),
        ("I(-x^2 + 2^x * 3)", -(BOTH**2) + 2**BOTH * 3),
        ("I(x // 0.25 + x % 0.25)", BOTH // 0.25 + BOTH % 0.25),
        ("I((x > 0.3) + (x > 0.6) - (x > 0.8))", 1 * (BOTH > 0.3) + (BOTH > 0.6) - (BOTH > 0.8)),
        ("exp(x > 0.3)", np.where(BOTH > 0.3, np.e, 1)),
        ("poly(x, 2, raw=True)", np.c_[BOTH, BOTH**2]),
    ],
)
def test_expressions(term, expected):
    assert_allclose(columns(term), expected, rtol=1e-12, atol=1e-15)


def test_poly_is_orthonormal_with_the_signs_of_r():
    R = np.linalg.qr(np.vander(x, 4, increasing=True)).R
    expected = np.vander(BOTH, 4, increasing=True) @ np.linalg.inv(R) * np.sign(np.diag(R))
    assert_allclose(columns("poly(x, 3)"), expected[:, 1:], atol=1e-12)


@pytest.mark.parametrize(
    "term",
    [
        "bs(x, df=5)",
        "bs(x, knots=[0.6, 0.3], degree=2)",
        "bs(x, df=4, lower_bound=0, upper_bound=2, include_intercept=True)",
        "cr(x, df=3, constraints='center')",
    ],
)
def test_splines_equal_those_of_patsy(term):
    basis = patsy.dmatrix(f"0 + {term}", TRAIN)
    expected = np.r_[basis, patsy.build_design_matrices([basis.design_info], NEW)[0]]
    assert_allclose(columns(term), expected, atol=1e-12)


@pytest.mark.parametrize("name", ["cr", "cs", "cc"])
def test_cubic_splines_interpolate_their_knots(name):
    values = np.eye(3)[[0, 1, 2, 0]] if name == "cc" else np.eye(4)
    ends = "periodic" if name == "cc" else "natural"
    expected = CubicSpline([0.1, 0.4, 0.6, 0.95], values, bc_type=ends)(BOTH)
    assert_allclose(columns(f"{name}(x, knots=[0.4, 0.6])"), expected, atol=1e-12)


def test_a_formula_given_to_fit_may_call_methods(table):
    rows = design("y ~ x.map(lambda x: x + 1) + g.isin(['a', 'b']) + {(x > 5) ^ (z > 0)}", table)
    assert_allclose(rows.X, np.c_[table.x + 1, table.g != "c", (table.x > 5) != (table.z > 0)])
    table["d"] = pd.Timestamp("2024-01-01 09:00", tz="Asia/Tokyo")
    rows = design("y ~ g.map(lambda g: not g == 'a') + I(d.dt.hour)", table)
    assert_allclose(rows.X, np.c_[table.g != "a", np.full(len(table), 9)])


def test_threads_leave_the_warning_filters_alone(table, monkeypatch):
    br.compress("y ~ log(x) + bs(z, df=4)", table)
    before, seen = list(warnings.filters), []
    monkeypatch.setitem(FUNCTIONS, "I", lambda x: seen.append(list(warnings.filters)) or x)
    br.compress("y ~ I(x)", table)
    assert seen[0] == before
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: design("y ~ log(x) + bs(z, df=4)", table), range(32)))
    assert warnings.filters == before


def format1(name, parts=(), state=None):
    """A schema of one term, as format 1 wrote it, and the same after saving again."""
    factor = {"name": name, "computed": True, "categorical": bool(parts), "parts": parts}
    factor |= {"order": [], "state": json.dumps(state or {})}
    record = {"response": "y", "formula": f"y ~ {name}", "intercept": True, "named": True}
    record["features"] = {"names": parts or [name], "terms": [[factor]], "kept": None}
    record |= {"noise": {"names": [], "terms": [], "kept": None}, "row_arguments": {}}
    record = format1_terms.rewritten(format1_terms.marked(record))
    loaded = schemas.read(format3.migrated_schema(record))
    return schemas.read(json.loads(json.dumps(schemas.written(loaded)))).features


def test_a_format_1_term_keeps_its_meaning():
    new = pd.DataFrame({"a b": [2.0, 3], "p": True, "q": [True, False], "f": np.float32([0.1, 2])})
    assert_allclose(format1("exp10(`a b`)").encode(new), [[2**10], [3**10]])
    assert_allclose(format1("I(p + q)").encode(new), [[1], [1]])
    assert_allclose(format1("I(p + q)").encode(new.convert_dtypes()), [[2], [1]])
    assert_allclose(format1("I((p * q + p) * `a b` + -q)").encode(new), [[2], [4]])
    assert_allclose(format1("exp(-`a b`)").encode(new), np.exp([[-2], [-3]]))
    assert_allclose(format1("I(3 * ((f > 0) + (f > 1)) + -(f > 1))").encode(new), [[4], [3]])
    new["size"] = pd.Categorical(["large", "small"], ["small", "large"], ordered=True)
    assert_allclose(format1("I(size > 'small')").encode(new), [[1], [0]])
    assert_allclose(format1("C(q)", ["0", "1"]).encode(new), [[0, 1], [1, 0]])
    assert_allclose(format1("C(f)", ["0.10000000149011612", "2"]).encode(new), np.eye(2))
    state = {
        "_call_center(_quoted_0)": {"center": 1.0, "ddof": 1, "scale": None},
        "_call_scale(_quoted_1 ** 2)": {"center": 2.0, "ddof": 1, "scale": 4.0},
    }
    term = format1("I(center(`a b`) * scale(`a b` ** 2))", state=state)
    assert_allclose(term.encode(new), [[0.5], [3.5]])
