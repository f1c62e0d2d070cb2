"""Every token of a formula is fitted as R fits it, or refused with what to write."""

import random
import tracemalloc

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import bayesreg as br
from bayesreg._data.formula.parser import has_dot, label_columns, named_columns

FLAT, RIDGE = br.LeastSquares(), br.Ridge(penalty=1.0, standardize=False)


@pytest.mark.parametrize(
    ("right", "terms"),  # from R's terms(), but for the order within an interaction
    [
        ("a * b * c", "a b c a:b a:c b:c a:b:c"),
        ("(a + b + c)^2 - a:b", "a b c a:c b:c"),
        (".**2", "a b c a:b a:c b:c"),
        (".-b", "a c"),
        ("a / b / c", "a a:b a:b:c"),
        ("(a + b) / c", "a b a:b:c"),
        ("a %in% b", "b:a"),
        ("a %in% (b + c)", "b:c:a"),
        ("a * b %in% c", "a c:b a:c:b"),
        ("b:a + a * b", "a b b:a"),
        ("a + b - a + a", "b a"),
        ("-a + b", "b"),
        ("a + b + c - (a + b)", "c"),
        ("log(`a`) + b - log( a ) + {b}", "b"),
        ("a +\n  log (b) + {a*c}", "a log(b) a*c"),
    ],
)
def test_operators(right, terms):
    table = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (9, 4)), columns=list("yabc"))
    names = br.compress(f"y ~ {right}", table).names
    assert [name.replace(" ", "") for name in names] == terms.split()


@pytest.mark.parametrize("right", ["x - 1", "0 + x", "x + -1", "x + 0", "1 + x - 1", "-1+x"])
def test_ways_to_drop_the_intercept(right, table):
    assert FLAT.map(f"y ~ {right}", table).intercept == 0
    for again in ("+ 1", "- 0"):
        assert FLAT.map(f"y ~ {right} {again}", table).intercept > 1


def random_terms(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        bases = ["bs(w, df=4)", "center(x)", "I(z ** 2)", "np.log(x)", "C(k)"]
        return rng.choice([*"xzghxzgh", *bases])
    left, right = random_terms(rng, depth - 1), random_terms(rng, depth - 1)
    if rng.random() < 0.1:
        return f"({left} + {right})**2"
    text = left + rng.choice([" + ", " + ", " + ", " - ", ":", ":", " * ", " / "]) + right
    return f"({text})" if rng.random() < 0.4 else text


def test_generated_formulas_give_the_design_of_patsy():
    rng, numbers, accepted = random.Random(0), np.random.default_rng(0), 0
    table = pd.DataFrame(numbers.uniform(1, 3, (420, 4)), columns=list("yxzw")).assign(
        g=numbers.choice(list("abc"), 420),
        h=numbers.choice(list("uv"), 420),
        k=numbers.integers(2, size=420),
    )
    table.loc[:1, "w"] = [1, 3]
    train, new = table[:400], table[400:]
    for _ in range(90):
        formula = f"y ~ {random_terms(rng, 3)}{rng.choice(['', '', ' - 1', ' + 0'])}"
        try:
            estimate = FLAT.map(formula, train)
        except br.InputError:
            continue
        y, X = patsy.dmatrices(formula, train)
        (later,) = patsy.build_design_matrices([X.design_info], new)
        coef, _, rank, _ = np.linalg.lstsq(X, y[:, 0])
        assert len(estimate.names) + (estimate.intercept != 0) == rank, formula
        assert_allclose(estimate.predict(train), X @ coef, atol=1e-6, err_msg=formula)
        assert_allclose(estimate.predict(new), later @ coef, rtol=1e-5, err_msg=formula)
        accepted += 1
    assert accepted >= 60


@pytest.mark.parametrize("left", ["log(Q)", "scale(Q)", "np.log(`Q`)", "{Q / 2}", "-Q"])
def test_the_dot_leaves_out_the_columns_of_the_response(left):
    table = {"x": [1, 2, 3, 4, 5, 6], "Q": [2, 3, 7, 6, 12, 20]}
    assert FLAT.map(f"{left} ~ .", table).names == ["x"]
    assert FLAT.map("log(Q) ~ .", table).coef == pytest.approx([0.443], abs=5e-4)


def test_the_dot_leaves_out_weights_which_may_still_be_named(table):
    table = table[["y", "x", "w"]]
    assert FLAT.map("y ~ .", table, weights="w").names == ["x"]
    assert FLAT.map("y ~ . - w", table, weights="w").names == ["x"]
    assert FLAT.map("y ~ . + w", table, weights="w").names == ["x", "w"]


@pytest.mark.parametrize(
    ("left", "slope"),
    [("y - base", 1), ("y / 11", 1), ("-y", -11), ("y*2 + 1", 22), ("(y - base)^1", 1)],
)
def test_the_left_is_arithmetic(left, slope):
    x = np.arange(1.0, 5)
    estimate = FLAT.map(f"{left} ~ x", {"x": x, "base": 10 * x, "y": 11 * x})
    assert_allclose(estimate.coef, [slope])


def test_terms_that_read_the_response_get_a_warning(table):
    for formula in ("y ~ x + exp(y)", "y ~ x:y", "y - x ~ x + y", "y ~ x + offset(y / 2)"):
        with pytest.warns(br.ModelWarning, match="from which the response"):
            RIDGE.map(formula, table)
    assert RIDGE.map("y - x ~ x", table).names == ["x"]  # a change, given its baseline


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + x**2", "I(x**2)"),
        ("y ~ x + log(x)^3", "I(log(x)**3)"),
        ("y ~ x^0.5", "I(x**0.5)"),
        ("y ~ x + x*x", "I(x**2)"),
        ("y ~ I(x^z)", "I(x**z)"),
        ("y ~ 1/x", "I(1 / x)"),
        ("y ~ 2*x", "I(2 * x)"),
        ("y ~ x + (z - 1)", "outside parentheses"),
        ("y ~ x + z + -z", "one sign"),
        ("y ~ x > 3", "inside I()"),
        ("y ~ x z", "'z' at position 7"),
        ("y ~ x ~ z", "out of place"),
        ("y ~ x +", "it ends"),
        ("y ~ log(x", "never closed"),
        ("y + x ~ z", "I(y + x)"),
        ("y ~ x * (1 | g)", "random effect"),
        ("y ~ (1 | g | h)", "out of place"),
        ("y ~ C(g, Treatment('b'))", "levels=["),
        ("y ~ C(g, contr.treatment('b'))", "levels=["),
        ("y ~ C(g, levels=3)", "levels=["),
        ("y ~ factor(g)", "C(g)"),
        ("y ~ poly(x, 2, raw=TRUE)", "Write True"),
        ("y ~ log(x, w)", "I(log(x) / log(b))"),
        ("y ~ np.maximum(x, z, w)", "takes 2"),
        ("y ~ I(x > 1 & z < 2)", "parentheses"),
        ("y ~ I((x > 3) & z > 0)", "parentheses"),
        ("y ~ I(x & z)", "take truth values"),
        ("y ~ I(x == '3')", "numbers or truth values with text"),
        ("y ~ I(g == 1)", "numbers or truth values with text"),
        ("y ~ I(g * 2)", "arithmetic on text"),
        ("y ~ I(x + 9**9**9)", "Cannot evaluate"),
        ("y ~ {x # + z}", "no comments"),
        ("y ~ I(x > x.quantile(0.97))", "depends on the other rows"),
        ("y ~ x.clip(upper=x.quantile(0.99))", "depends on the other rows"),
        ("y ~ poly(np.sign(z), 2)", "less than the 2 different values"),
        ("y ~ scale(0 * x + 0.1)", "constant"),
        ("y ~ bs(x, knots=[3, 30])", "knots must lie between"),
        ("y ~ cc(x, df=2)", "raise df"),
        pytest.param(f"y ~ I({' + '.join(['x'] * 1500)})", "too long", id="long"),
        pytest.param(f"y ~ {'(' * 1500}x{')' * 1500}", "too deeply", id="deep"),
    ],
)
def test_a_refusal_says_what_to_write(formula, message, table):
    with pytest.raises(br.InputError) as refusal:
        RIDGE.map(formula, table)
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    "basis", ["cr(x, df=4)", "cc(x, df=4)", "bs(x, 5, include_intercept=True)"]
)
@pytest.mark.parametrize("right", ["{}", "0 + {}", "{} * h + cr(z, df=3)", "{}:h"])
def test_an_unpenalised_basis_gives_up_the_constant(basis, right, table):
    formula = f"y ~ {right.format(basis)}"
    y, X = patsy.dmatrices(formula, table)
    assert_allclose(FLAT.map(formula, table).predict(table), X @ np.linalg.lstsq(X, y[:, 0])[0])


def test_a_learned_response_does_not_merge(table):
    with pytest.raises(br.InputError, match=r"scale\(y\) learns"):
        br.compress("scale(y) ~ x", table[:40]) + br.compress("scale(y) ~ x", table[40:])


@pytest.mark.parametrize(
    ("model", "right"),
    [
        (RIDGE, "(. - g)**5"),
        (RIDGE, " * ".join(f"x{j}" for j in range(20))),
        (RIDGE, "bs(x0, df=20000)"),
        (RIDGE, "cr(x0, df=2 * 10000)"),
        (RIDGE, "poly(x0, 20000)"),
        (RIDGE, "bs(x0, degree=5000)"),
        (RIDGE, "bs(x0, df=3000):bs(x1, 3000)"),
        (br.Horseshoe(), "g"),
        (br.Horseshoe(), "C(g):x0"),
        (br.Horseshoe(), "bs(x0, df=3000)"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_limit_is_checked_before_the_cost(model, right):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30_000, 21))).add_prefix("x")
    table["g"] = np.resize([f"level {j}" for j in range(3000)], len(table))
    br.compress("x20 ~ bs(x0)", table[:9])  # so that imports are not counted
    tracemalloc.start()
    try:
        with pytest.raises(br.InputError, match="limit"):
            model.fit(f"x20 ~ {right}", table)
        assert tracemalloc.get_traced_memory()[1] < 50e6  # a matrix would take 720 MB
    finally:
        tracemalloc.stop()


def test_large_formulas_within_the_limit():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(5, 1501))).add_prefix("x")
    assert len(br.compress("x0 ~ .**10", table.iloc[:, :11]).names) == 2**10 - 1
    assert br.compress(f"x0 ~ {' + '.join(table.columns[1:])}", table).names == [*table][1:]


def test_an_interaction_without_its_margins_spans_every_cell(table):
    for right in ("g:h", "x:z + x:g", "0 + x:g + h", "g:h:x + g"):
        peer = smf.ols(f"y ~ {right}", table).fit()
        assert_allclose(FLAT.map(f"y ~ {right}", table).predict(table), peer.fittedvalues)


def test_what_a_reader_of_files_asks():
    formula, columns = "y - b ~ .-z + C(a.b):I(c == '01') + offset(log(`t t`))", ["a.b"]
    assert named_columns(formula, "C(n)", columns) == ["y", "b", "z", "a.b", "c", "t t", "n"]
    assert label_columns(formula, "C(n)", columns) == {"a.b", "c", "n"}
    assert has_dot(formula)
    assert not has_dot("y ~ a.b + I(0.5 * `.`) + `.`")


@pytest.mark.parametrize(
    ("formula", "purpose"),
    [
        ("y ~ lag(x)", "lags"),
        ("y ~ te(x, z)", "smooths of several variables"),
        ("y ~ mo(x)", "monotonic effects"),
        ("cbind(y, z) ~ x", "several responses"),
    ],
)
def test_a_function_of_r_that_we_lack_points_to_the_page_on_what_is_unsupported(formula, purpose):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)), columns=["x", "y", "z"])
    with pytest.raises(br.InputError, match=f"{purpose}.*docs/unsupported.md") as caught:
        br.LeastSquares().map(formula, table)
    assert "Did you mean" not in str(caught.value)


def test_as_factor_is_answered_with_its_counterpart():
    with pytest.raises(br.InputError, match=r"write C\(g\)"):
        br.LeastSquares().map("y ~ as.factor(g)", {"y": [1.0, 2, 4], "g": [1, 1, 2]})
