"""A check for a relation that bends in a way that the model cannot follow."""

import ast
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..._core.findings import Finding
from ..._core.remedies import Remedy, Terms
from ..._data.encoding.assembly import Term
from ..._data.encoding.encoding import term_inputs, term_label, term_text
from ..._data.encoding.factor import Factor
from ..._data.formula import expressions
from ..._data.formula.smooths import DEFAULT_SIZE, LARGEST_SIZE, learned_smooth, smooth_basis
from ..._util.errors import listed
from ..._util.types import Array
from .cases import Cases, Explanation, Rival, orthonormal
from .scales import Refit, Regression, with_other_scales
from .score_test import score_test

_FALSE_ALARMS = 0.003
_CURED = 0.01  # A remedy is only roughly fitted, so it must leave a p-value as large as this.
_MOST_CURVES, _MOST_CROSSED, _MOST_PRODUCTS, _WIDEST_PRODUCT = 4, 5, 3, 16


class _Bend(NamedTuple):
    chance: float
    size: float  # the sum of squares that it explains, over the variance of the noise


def curvature(cases: Cases) -> Iterator[Rival]:
    """Apply score tests for more flexible terms in each number and in the fitted value."""
    smooths = {f.inputs[0]: f for f in cases.problem.schema.features.factors if f.is_smooth}
    residual, bends = cases.net(cases.residual), dict[str, _Bend]()
    for name, (_, x) in cases.as_modelled.items():
        if name in smooths:
            bends[name] = _Bend(*score_test(cases, residual, _richer(x, smooths[name])))
        elif len(np.unique(x[:200])) >= 3 or len(np.unique(x)) >= 3:
            bends[name] = _bend(cases, residual, name)
    fitted = _fixed_part(cases)
    count = len(bends) + (fitted is not None)
    clear = [name for name, bend in bends.items() if bend.chance * count < _FALSE_ALARMS]
    clear.sort(key=lambda name: -bends[name].size)
    if clear and clear[0] in smooths:
        yield _larger_basis(cases, residual, clear[0], smooths[clear[0]])
    elif clear:
        yield _smooths(cases, residual, [name for name in clear if name not in smooths])
    if fitted is not None and _bend_in_fitted(cases, residual, fitted) * count < _FALSE_ALARMS:
        rival = _not_additive(cases, residual, fitted)
        if rival.remedies or not clear:  # A curve that can be mended may be all that is needed.
            yield rival


def _bend(cases: Cases, residual: Array, name: str) -> _Bend:
    ranks, x = cases.ranks[name], _clipped(cases.as_modelled[name].values)
    line = None if cases.is_narrow else np.column_stack([ranks, x])
    shapes = x**2, ranks**2, ranks**3 - 0.6 * ranks
    chance, size = min(score_test(cases, residual, shape[:, None], line) for shape in shapes)
    return _Bend(2.5 * chance, size)


def _fixed_part(cases: Cases) -> Array | None:
    """Return the fitted values to test. With a group's effect, they would follow the residuals."""
    problem = cases.problem
    testable = len(problem.names) > 1 and (cases.is_narrow or not cases.in_sample)
    if not testable or problem.kind.linked or not np.ptp(cases.fitted):
        return None
    coef = cases.fit.predictor.values["coef"].mean(axis=0)
    return cases.rows.X @ coef if cases.in_sample else cases.fitted


def _bend_in_fitted(cases: Cases, residual: Array, fitted: Array) -> float:
    line = (fitted - fitted.mean())[:, None]
    return score_test(cases, residual, _clipped(fitted)[:, None] ** 2, line)[0]


def _smooths(cases: Cases, residual: Array, clear: list[str]) -> Rival:
    """Give a curve to the worst column, and to each other one that still needs it."""
    names, curves, sizes, leftover = list[str](), list[Array](), list[str](), residual
    for name in clear:
        x = cases.as_modelled[name].values
        if not names or _bend(cases, leftover, name).chance < _FALSE_ALARMS:
            names.append(name)
            usual, larger = spline(x, DEFAULT_SIZE), spline(x, 2 * DEFAULT_SIZE)
            left = _without(cases, residual, np.hstack([*curves, usual]))
            is_rough = score_test(cases, left, larger, usual)[0] < _CURED
            curves.append(larger if is_rough else usual)
            sizes.append(f", k={len(larger.T)}" if is_rough else "")
            leftover = _without(cases, residual, np.hstack(curves))
        if len(names) == _MOST_CURVES:
            break
    bias = " That can bias the treatment's effect." if cases.problem.treatment else ""
    cause = f"The residuals show curvature in {listed(names)}.{bias}"
    advice = "Plot the residuals against each."
    if cases.problem.schema.x_sigma.keys() & {cases.as_modelled[name].text for name in names}:
        advice += (
            " A column with errors also bends them if its true values are far from Gaussian, which "
            "does little to its slope."
        )
    finding = Finding("curvature", cause, advice, names[0])
    texts, words = [cases.as_modelled[name].text for name in names], " and ".join(names)
    old = tuple(term_text(term) for term in _own_terms(cases, names))
    new = tuple(f"s({_argument(text)}{k})" for text, k in zip(texts, sizes, strict=True))
    squares = tuple(f"I(center({_argument(text)})**2)" for text in texts)
    remedies = [
        Remedy((Terms(new, old),), f"replaced the straight line in {words} by a smooth curve"),
        Remedy((Terms(squares),), f"added a quadratic term in {words}"),
    ]
    return Rival(Explanation(finding, leftover), remedies, np.hstack(curves))


def _own_terms(cases: Cases, names: list[str]) -> Iterator[Term]:
    """Yield the terms that a smooth of one of these columns makes needless. A step is not one."""
    for term in cases.problem.schema.features._spelled_out():
        (factor, *more), inputs = term, term_inputs([term])
        alone = not (more or factor.categorical or factor.indicator) and len(inputs) == 1
        if alone and inputs[0] in names and len(np.unique(_columns_of(cases, term))) > 2:
            yield term


def _larger_basis(cases: Cases, residual: Array, column: str, smooth: Factor) -> Rival:
    x, k = cases.numbers[column], len(smooth.parts) + 1
    cause = (
        f"The basis of {smooth.name} is too small: with k={k}, the residuals still follow a "
        f"pattern along {column!r}."
    )
    finding = Finding("basis", cause, "Plot the residuals against it, and look for jumps.", column)
    size = min(2 * k, len(np.unique(x % smooth.period if smooth.period else x)), LARGEST_SIZE)
    call = expressions.parse(smooth.name)
    assert isinstance(call, ast.Call)
    options = [option for option in call.keywords if option.arg != "k"]
    call = ast.Call(call.func, call.args[:1], [*options, ast.keyword("k", ast.Constant(size))])
    larger = Factor(expressions.text(call), computed=True)
    old = [term for term in cases.problem.schema.features.terms if smooth in term]
    new = [tuple(larger if factor == smooth else factor for factor in term) for term in old]
    change = Terms(tuple(map(term_text, new)), tuple(map(term_text, old)))
    remedy = Remedy((change,), f"enlarged the basis of the smooth of {column} to {size} functions")
    curves = _richer(x, smooth)
    explanation = Explanation(finding, _without(cases, residual, curves))
    return Rival(explanation, [remedy] if size > k else [], curves)


def _not_additive(cases: Cases, residual: Array, fitted: Array) -> Rival:
    cause = "The residuals show curvature in the fitted values, so the effects do not simply add."
    advice = "Look for an interaction, or for a scale on which the effects do add."
    curves = spline(fitted, DEFAULT_SIZE)
    explanation = Explanation(
        Finding("curvature", cause, advice), _without(cases, residual, curves)
    )
    # A curve in one predictor also bends the fitted values, and is the simpler account.
    return Rival(explanation, list(_additive(cases, residual, fitted)), curves, head_start=-3.0)


def _additive(cases: Cases, residual: Array, fitted: Array) -> Iterator[Remedy]:
    """Yield the interaction and the scales that leave no such curvature, with the best first."""

    def is_cured(other: Cases) -> bool:
        along = fitted if cases.problem.groups else np.log(other.fitted)
        return _bend_in_fitted(other, other.net(other.residual), along) > _CURED

    terms, product = _interactions(cases, residual, fitted)
    pairs = ", and between ".join(" and ".join(term_inputs([term])) for term in terms)
    remedy = Remedy((Terms(tuple(map(term_text, terms))),), f"added an interaction between {pairs}")
    remedies = [remedy] if terms else []

    def with_product(regression: Regression) -> Refit:
        plain = regression.gaussian()
        left = _without(cases, cases.net(plain.residual), product)
        gain = -len(left) / 2 * np.log(np.mean(left**2) + 1e-300) - product.shape[1]
        return plain._replace(score=plain.score + gain)

    yield from with_other_scales(cases, remedies, with_product, is_cured)


def _interactions(cases: Cases, residual: Array, fitted: Array) -> tuple[list[Term], Array]:
    """Choose the best few products of terms, with their columns, if they remove the curvature."""
    products = {}
    for first, second in combinations(_largest_terms(cases), 2):
        a, b = (_columns_of(cases, term) for term in (first, second))
        narrow = a.shape[1] * b.shape[1] <= _WIDEST_PRODUCT
        if narrow and term_inputs([first]) != term_inputs([second]):
            products[first + second] = (a[:, :, None] * b[:, None]).reshape(len(a), -1)
    chosen, columns, left = list[Term](), np.empty((len(fitted), 0)), residual
    tests = {term: score_test(cases, left, X)[1] - 2 * X.shape[1] for term, X in products.items()}
    for term in sorted(tests, key=lambda term: -tests[term])[:_MOST_PRODUCTS]:
        if score_test(cases, left, products[term])[0] < 0.02:
            chosen.append(term)
            left = _without(cases, residual, columns := np.hstack([columns, products[term]]))
            if _bend_in_fitted(cases, left, fitted) > _CURED:
                return chosen, columns
    return [], columns


def _largest_terms(cases: Cases) -> list[Term]:
    """Return the main effects that vary most, of those that can enter an interaction."""
    features = cases.problem.schema.features
    coef, labels = cases.fit.predictor.values["coef"].mean(axis=0), np.array(features.term_of)
    terms: list[Term] = (
        [t for t in features._spelled_out() if len(t) == 1] if cases.is_narrow else []
    )
    terms = [t for t in terms if not (t[0].is_smooth or t[0].indicator) and term_label(t) in labels]
    terms.sort(key=lambda t: -np.std(_columns_of(cases, t) @ coef[labels == term_label(t)]))
    return terms[:_MOST_CROSSED]


def _columns_of(cases: Cases, term: Term) -> Array:
    labels = np.array(cases.problem.schema.features.term_of)
    return np.asarray(cases.rows.X[:, np.flatnonzero(labels == term_label(term))])


def _argument(term: str) -> str:
    """Return a term as the argument of a function, where it needs no braces."""
    return term[1:-1] if term.startswith("{") else term


def _without(cases: Cases, residual: Array, columns: Array) -> Array:
    """Return what these columns, beside the model's own, leave of the residuals."""
    columns = cases.weighted(columns)
    basis = orthonormal(cases.net(columns), np.linalg.norm(columns, axis=0))
    return residual - basis @ (residual @ basis)


def _clipped(x: Array) -> Array:
    """Centre some values, after moving the most extreme in so that they cannot decide a test."""
    x = np.clip(x, *np.quantile(x, [0.01, 0.99]))
    return x - x.mean()


def _richer(x: Array, smooth: Factor) -> Array:
    return spline(x, 2 * len(smooth.parts) + 2)


def spline(x: Array, size: int) -> Array:
    """Return a constant and the basis of a smooth, with no more columns than x has values."""
    size = min(size, len(np.unique(x)), LARGEST_SIZE, max(len(x) // 4, 3))
    if size < 3:
        return np.column_stack([np.ones(len(x)), (x - x.mean()) / (x.std() or 1.0)])
    state = learned_smooth(x, np.ones(len(x)), size, None)
    basis = smooth_basis(x, state["knots"], state["values"], False)
    return np.column_stack([np.ones(len(x)), basis])
