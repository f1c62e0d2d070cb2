"""Spline bases against R's, and under a penalty."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesreg as br
from bayesreg._data.design import design

TIED = np.r_[np.zeros(8), np.arange(1.0, 13)]
SOME = [0, 9, 14, 19]


def basis(term, x, counts=None):
    rows = design(f"y ~ {term}", pd.DataFrame({"x": x, "y": np.cos(x)}), counts=counts)
    return np.delete(rows.X, list(rows.schema.features.added), axis=1)


def test_ns_is_that_of_r():
    """The values are those of `splines::ns(x, 4)` in R 4.2."""
    expected = [
        [0.00000000, 0.00000000, 0.00000000, 0.00000000],
        [0.58722860, -0.02085867, 0.27848776, -0.18058673],
        [0.25062862, 0.56812257, 0.19247150, -0.01127354],
        [0.00000000, -0.14763582, 0.41996257, 0.72767325],
    ]
    assert_allclose(basis("ns(x, 4)", np.arange(20.0) ** 1.5)[SOME], expected, atol=1e-7)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("name", ["bs", "ns"])
def test_knots_at_a_boundary_move_inside(name, sign):
    columns = basis(f"{name}(x, df=6)", sign * TIED)
    assert np.linalg.matrix_rank(np.c_[np.ones(20), columns]) == 7


def test_a_moved_knot_lies_an_eighth_of_the_way_to_the_next():
    inner = np.quantile(TIED, [0.5, 0.75])
    knots = [float(knot) for knot in (inner[0] / 8, *inner)]
    assert_allclose(basis("bs(x, df=6)", TIED), basis(f"bs(x, knots={knots})", TIED))


@pytest.mark.parametrize(
    "term",
    ["bs(x, df=5)", "ns(x, 3)", "poly(x, 3)", "scale(x)", "cr(x, df=3, constraints='center')"],
)
def test_counts_give_the_basis_of_the_repeated_rows(term):
    x, counts = np.arange(12.0) ** 2, np.arange(12) % 5 + 1
    expected = basis(term, np.repeat(x, counts))
    assert_allclose(np.repeat(basis(term, x, counts), counts, axis=0), expected, atol=1e-10)


@pytest.mark.parametrize("term", ["bs(x, df=20)", "ns(x, 20)"])
def test_a_penalised_basis_is_not_pinned_at_its_first_edge(term, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.uniform(size=1000)})
    table["y"] = -3 * np.exp(-4 * table.x) + random.normal(size=1000)
    posterior, edge = br.Ridge().fit(f"y ~ {term}", table), table.nsmallest(1, "x")
    assert len(posterior.names) == 21
    row = posterior.predict(edge).iloc[0]
    assert abs(row["mean"] + 3) < 4 * row["sd"]
    assert row["mean"] < -2
    posterior.save(tmp_path / "fit.nc")
    assert br.load(tmp_path / "fit.nc").predict(table).equals(posterior.predict(table))
    # A given penalty is for R's columns, and a flat prior needs independent ones.
    for model in (br.Ridge(penalty=1.0), br.LeastSquares()):
        assert len(model.map(f"y ~ {term}", table).names) == 20


def test_a_sequence_of_penalties_is_read_in_one_way_or_refused():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.uniform(size=60), "g": list("abc") * 20})
    table["y"] = np.sin(6 * table.x) + random.normal(size=60)
    formula = "y ~ bs(x, df=4) + g"
    # Seven values are either five for the basis and two for g, or four and three.
    assert len(br.Ridge(penalty=[1] * 5 + [0] * 2).map(formula, table).penalty.nonzero()[0]) == 5
    assert br.Ridge(penalty=[1] * 7).map(formula, table).names[-3:] == ["g[a]", "g[b]", "g[c]"]
    with pytest.raises(br.InputError, match="could count either"):
        br.Ridge(penalty=[1, 0, 1, 1, 1, 0, 0]).map(formula, table)
