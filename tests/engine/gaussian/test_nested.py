"""Nested groupings, eliminated up their tree, against dense algebra and the dense route."""

from functools import partial

import jax
import numpy as np
import pytest
from mixed import blocks_covariance, grouped_table
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from support import assert_same_posterior

import bayesreg as br
from bayesreg._core.tracing import tracing
from bayesreg._data.statistics import by_level
from bayesreg._engine.gaussian.elimination.nested_sums import NestedSums
from bayesreg._engine.gaussian.marginal import Marginal
from bayesreg._engine.gaussian.serial import equations_for

FORM = np.r_[np.arange(70), np.random.default_rng(0).integers(70, size=170)]
TABLE = grouped_table(240).assign(form=FORM, school=FORM // 3, town=FORM // 21)
TABLE["t"] = TABLE.groupby("form").cumcount()
FORMULA = "y ~ x + (1 | town) + (1 + x | school) + (1 | h) + (1 + z | form)"
SCALES = {"town": 0.7, "school": 1.2, "x | school": 0.4, "h": 0.9, "form": 0.5, "z | form": 0.3}
FIXED = {"group_scale": SCALES | {"corr school": 0.5, "corr form": -0.3}, "prior_scale": 1.0}
CASES = {
    "weights": (br.Ridge(sigma=0.6, **FIXED), {"weights": "w", "counts": "k", "offset": "o"}),
    "row_cov": (br.Ridge(**FIXED), {"row_cov": blocks_covariance(FORM)}),
    "AR(1)": (
        br.Ridge(sigma=0.6, noise=br.AR1Noise(rho=0.9, time="t", series="form"), **FIXED),
        {},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_marginal_and_the_effects_equal_those_of_the_dense_route(case, monkeypatch):
    def solved():
        problem = CASES[case][0]._problem(FORMULA, TABLE, **CASES[case][1])
        marginal = Marginal(problem, problem.joint.hyperparameters)
        factor, effects = marginal.problem.statistics.factor, marginal.effects(1.0, np.ones(1))
        return problem.levels.chain, np.concatenate([*factor.T @ factor, *effects.values()])

    chain, nested = solved()
    monkeypatch.setattr(by_level, "_LEAST_NESTED", 1000)
    single, dense = solved()
    assert (len(chain), len(single)) == (3, 1)
    assert_allclose(nested, dense, rtol=1e-9, atol=1e-10)


def test_draws_down_the_tree_have_the_exact_covariance():
    problem = br.Ridge(sigma=0.6, **FIXED)._problem(FORMULA, TABLE)
    equations, roots = equations_for(problem), problem.groups.roots(problem.joint.fixed)
    shapes = equations.eliminated.shapes
    Z = np.hstack([problem.levels.columns(k).toarray() for k in shapes])
    Z = Z @ block_diag(*(np.kron(roots[k], np.eye(levels)) for k, (_, levels) in shapes.items()))
    count = Z.shape[1]
    precision = np.eye(count) + Z.T @ Z / 0.6**2

    # The first draw has no noise, and each of the others has one unit normal.
    parts = np.split(
        np.eye(count, count + 1, 1), np.cumsum([a * b for a, b in shapes.values()])[:-1]
    )
    noise = {
        k: p.reshape(*shapes[k], -1).swapaxes(1, 2) for k, p in zip(shapes, parts, strict=True)
    }
    each = [np.repeat(root[..., None], count + 1, -1) for root in roots]
    given = np.ones((count + 1, equations.width - 1))
    z, log_jacobian = equations.eliminated.draw(each, np.full(count + 1, 0.6), given, noise, np)
    z = np.vstack([z[k].swapaxes(1, 2).reshape(-1, count + 1) for k in shapes])
    root = z[:, 1:] - z[:, :1]
    assert_allclose(root @ root.T, np.linalg.inv(precision), atol=1e-12)
    assert_allclose(log_jacobian, -np.linalg.slogdet(precision)[1] / 2)


@pytest.mark.parametrize(
    ("effects", "by_sums"),
    [
        (["1", "1", "1"], True),
        (["0 + z", "0 + z", "0 + z"], True),
        (["1", "0 + z", "1"], False),
        (["1", "1", "0 + size"], False),  # Within a form, this column is a multiple of the other.
    ],
)
def test_the_quicker_forms_equal_the_elimination_by_rows(effects, by_sums, monkeypatch):
    monkeypatch.setattr(by_level, "_LEAST_NESTED", 1)
    terms = "({} | form) + ({} | school) + ({} | town)".format(*effects)
    table = TABLE.assign(size=1.0 + FORM % 3)
    problem = br.Ridge()._problem(f"y ~ x + (1 | h) + {terms}", table, weights="w")
    equations = equations_for(problem).padded()
    by_rows, quick = equations.eliminated, equations.quicker().eliminated
    assert (len(by_rows.shapes), isinstance(quick, NestedSums)) == (3, by_sums)

    random = np.random.default_rng(0)
    roots, coef = list(random.uniform(0.2, 2, (4, 1, 1))), random.normal(size=equations.width - 1)
    noise = {k: random.normal(size=shape) for k, shape in by_rows.shapes.items()}
    rows, log_det = by_rows.whitened(roots, 0.6, np)
    expected = (rows @ rows.T, log_det), by_rows.draw(roots, 0.6, coef, noise, np)
    with tracing():
        found = jax.jit(lambda q: (q.gram(roots, 0.6), q.draw(roots, 0.6, coef, noise, jax.numpy)))
        jax.tree.map(partial(assert_allclose, rtol=1e-9, atol=1e-9), found(quick), expected)
    if by_sums:  # It also makes many draws at once.
        roots, sigma = list(random.uniform(0.2, 2, (4, 1, 1, 5))), random.uniform(0.5, 1, 5)
        coef = random.normal(size=(5, equations.width - 1))
        noise = {k: random.normal(size=(1, 5, levels)) for k, (_, levels) in quick.shapes.items()}
        draws = (form.draw(roots, sigma, coef, noise, np) for form in (quick, by_rows))
        jax.tree.map(partial(assert_allclose, rtol=1e-9, atol=1e-9), *draws)


def test_nested_groupings_have_no_limit_on_their_levels():
    rows = np.arange(12_000)
    table = {
        "y": np.sin(rows),
        "x": np.cos(rows**2),
        "a": rows // 2,
        "b": rows // 4,
        "c": rows // 8,
    }
    model = br.Ridge(penalty=1.0, sigma=1.0, group_scale=0.5)
    assert model.map("y ~ x + (1 | c) + (1 | a) + (1 | b)", table).check().ok


@pytest.mark.slow
def test_a_fit_with_ar1_errors_equals_that_of_the_dense_route(monkeypatch):
    def fit():
        formula = "y ~ x + (1 | school) + (1 | form)"
        model = br.Ridge(noise=br.AR1Noise(time="t", series="form"))
        posterior = model.fit(formula, TABLE[TABLE.form < 30])
        return posterior._fit.draws | posterior._fit.run.effects

    dense = fit()
    monkeypatch.setattr(by_level, "_LEAST_NESTED", 1)
    for name, draws in fit().items():
        assert_same_posterior(draws, dense[name])
