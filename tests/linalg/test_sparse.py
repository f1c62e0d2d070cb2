"""Sparse matrices and large factors, against the same data held densely."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import bayesreg as br
from bayesreg._data.design import design
from bayesreg._data.encoding import assembly
from bayesreg._linalg import sparse as storage
from bayesreg._report import sections

RIDGE = br.Ridge(penalty=2.0, standardize=True)


@pytest.fixture
def never_small(monkeypatch):
    for module in (storage, assembly):
        monkeypatch.setattr(module, "SMALL", 0)


def simulated(n=600, p=30):
    random = np.random.default_rng(1)
    X = random.normal(size=(n, p)) * (random.random((n, p)) < 0.05)
    return X, X[:, :5].sum(axis=1) + random.normal(size=n), random.uniform(0.5, 3, size=(3, n))


def factor_table(n, levels):
    random = np.random.default_rng(2)
    codes, x = random.permutation(n) % levels, random.normal(size=n)
    y = np.sin(codes) + x + random.normal(size=n)
    names = np.array([f"level {j}" for j in range(levels)])
    return pd.DataFrame({"g": names[codes], "h": random.choice(["a", "b"], n), "x": x, "y": y})


class Subclass(sparse.csr_matrix):
    pass


FORMS = [sparse.csr_array, sparse.csc_matrix, sparse.coo_array, Subclass]


def test_a_report_predicts_for_a_sparse_matrix(tmp_path):
    X, y, _ = simulated(250, 5)
    posterior = br.Ridge(penalty=1.0, sigma=1.0).fit(X, y)
    expected = sections.predictions(posterior._fit, X, 0.95)
    for form in [*FORMS, sparse.coo_matrix]:
        assert sections.predictions(posterior._fit, form(X), 0.95) == expected
    posterior.report(tmp_path / "report.html", new_data=sparse.csr_matrix(X))
    assert expected[0][0].note in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("model", [RIDGE, br.Lasso(penalty=2.0, standardize=True)])
@pytest.mark.parametrize("form", FORMS)
def test_a_sparse_matrix_gives_the_dense_answers(model, form, never_small):
    X, y, (weights, counts, offset) = simulated()
    X[:, 7] = 1e9 + offset**2
    rows = {"weights": weights * (y < 2), "counts": counts, "offset": offset}
    assert storage.is_sparse(design(form(X), y, **rows).X)
    found, expected = model.map(form(X), y, **rows), model.map(X, y, **rows)
    assert np.count_nonzero(expected.coef) > 5
    assert_allclose(found.coef, expected.coef, atol=1e-11)
    assert_allclose(found.predict(form(X), offset=0), expected.predict(X, offset=0), atol=1e-6)


def test_repeated_entries_add_up_and_the_callers_matrix_is_left_alone(never_small):
    X, y, _ = simulated()
    fit, once = RIDGE.map(X, y), sparse.csr_array(X)
    parts = np.repeat(once.data / 2, 2), np.repeat(once.indices, 2), 2 * once.indptr
    twice = sparse.csr_array(parts, shape=X.shape, copy=True)
    assert_allclose(RIDGE.map(twice, y).coef, fit.coef, atol=1e-11)
    assert_allclose(fit.predict(twice), fit.predict(X), atol=1e-11)
    assert_array_equal(twice.data, parts[0])
    assert not np.shares_memory(design(once, y).X.csr.data, once.data)


@pytest.mark.parametrize("gap", [1e-2, 1e-5, 1e-8])
def test_columns_that_nearly_repeat_keep_their_digits(gap, never_small):
    X, y, _ = simulated()
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    expected = np.linalg.lstsq(np.c_[np.ones(len(y)), X], y)[0][1:]
    assert_allclose(br.LeastSquares().map(sparse.csr_array(X), y).coef, expected, rtol=1e-13 / gap)


def test_what_dense_data_is_refused_for_sparse_data_is_too(never_small):
    X, y, _ = simulated()
    for column, message in [
        (X[:, 0] / 3 + X[:, 1], "'x0', 'x1', 'x30' are linearly dependent"),
        (0 * y, "'x30' are constant"),
        (0 * y + 0.1, "'x30' are constant"),
        (X[:, 0] * 1e200, "'x30' are too large"),
        (X[:, 0] * 1e-200, "'x30' are too large or too small"),
        (np.where(np.arange(600) == 5, np.nan, 0), "X has a missing value in row 5"),
        (np.where(np.arange(600) == 5, -np.inf, 0), "X is infinite in row 5"),
    ]:
        with pytest.raises(br.InputError, match=message):
            br.LeastSquares().map(sparse.csr_array(np.c_[X, column]), y)
    with pytest.raises(br.InputError, match="fitted exactly"):
        br.LeastSquares().fit(sparse.csr_array(X), X[:, :9].sum(axis=1))
    with pytest.raises(br.InputError, match="real numbers"):
        RIDGE.map(sparse.csr_array(X * 1j), y)


def test_incomplete_sparse_rows_are_dropped(never_small):
    X, y, _ = simulated()
    X[3, 4] = np.nan
    with pytest.warns(br.ModelWarning, match="Dropped 1 of 600"):
        found = RIDGE.map(sparse.csr_array(X), y, missing="drop")
    expected = RIDGE.map(np.delete(X, 3, 0), np.delete(y, 3)).predict(X, missing="drop")
    assert_allclose(found.predict(sparse.csr_array(X), missing="drop"), expected)


@pytest.mark.parametrize("right", ["g + x", "h * g * x", "bs(x, df=4):g + h"])
def test_terms_are_encoded_alike_in_both_forms(right, monkeypatch):
    table = factor_table(2000, 40)
    dense, expected = design(f"y ~ {right}", table), RIDGE.map(f"y ~ {right}", table)
    monkeypatch.setattr(assembly, "SMALL", 0)
    X = design(f"y ~ {right}", table).X
    assert storage.is_sparse(X)
    assert_array_equal(X, dense.X)
    assert_allclose(RIDGE.map(f"y ~ {right}", table).coef, expected.coef, atol=1e-11)


def test_a_large_factor_is_never_dense():
    table = factor_table(60_000, 400)
    tracemalloc.start()
    try:
        fitted = br.LeastSquares().map("y ~ g", table).predict(table)
        chunks = sum(br.compress("y ~ g", table[k::2]) for k in range(2))
        assert tracemalloc.get_traced_memory()[1] < 60e6  # the matrix would take 192 MB
    finally:
        tracemalloc.stop()
    assert_allclose(fitted, table.groupby("g").y.transform("mean"), atol=1e-11)
    assert_allclose(br.LeastSquares().map(chunks).predict(table), fitted, atol=1e-11)


def test_the_limit_on_columns_depends_on_the_rows():
    assert len(br.compress(np.eye(3, 100_000), [1, 2, 4]).names) == 100_000
    with pytest.raises(br.InputError, match="limit is 100,000"):
        br.compress(np.eye(3, 100_001), [1, 2, 4])
    with pytest.raises(br.InputError, match="limit is 20,000 for 5,000 rows"):
        br.compress(sparse.eye_array(5000, 20_001), np.ones(5000))
    with pytest.raises(br.InputError, match="limit is 100,000"):
        br.compress(sparse.csr_array((3, 10**9)), [1, 2, 4])
    chunk = br.compress(np.eye(3, 20_001), [1, 2, 4])
    with pytest.raises(br.InputError, match="limit is 20,000 for 5,000 rows"):
        chunk + type(chunk)(chunk._schema, chunk._statistics, 4997)
