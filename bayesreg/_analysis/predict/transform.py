"""A monotone transform z = g(y) of the response, read from the formula so that it can be undone."""

import ast
import json
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._core.problem import Problem
from ..._data.formula import expressions
from ..._data.formula.evaluation import evaluate
from ..._data.formula.functions import learning_calls
from ..._data.schema import Schema
from ..._util.errors import InputError, check_choice
from ..._util.types import Array


class Step(NamedTuple):
    """The inverse of one function.

    A value outside its range goes to the nearest end of its domain.
    """

    inverse: Callable[[Array], Array]
    log_stretch: Callable[[Array], Any]  # log |d inverse / dz|
    growth: float = 1.0  # the inverse grows as |z| to this power; NaN if it has a pole
    increasing: bool = True


class Transform(NamedTuple):
    name: str  # of the column y
    steps: tuple[Step, ...] = ()  # the outermost first

    @property
    def is_identity(self) -> bool:
        return not self.steps

    @property
    def is_linear(self) -> bool:
        """Whether it only shifts and scales."""
        return all(step.growth == 1 for step in self.steps)

    @property
    def increasing(self) -> bool:
        return sum(not step.increasing for step in self.steps) % 2 == 0

    @property
    def growth(self) -> float:
        growth = 1.0
        for step in self.steps:  # a bounded step bounds whatever came before it
            growth = growth * step.growth if step.growth else 0.0
        return growth

    @property
    def log_base(self) -> float | None:
        """The factor by which a unit of z multiplies y, if that is the same everywhere."""
        y = self.inverse(np.arange(3.0))
        constant = self.growth == np.inf and y[0] and np.isclose(y[1] ** 2, y[0] * y[2], 1e-13, 0)
        return float(y[1] / y[0]) if constant else None

    @property
    def exponential(self) -> tuple[float, float] | None:
        """The r and c of y = c + a·exp(r·z), if the transform is a shifted or scaled log."""
        if [step.growth for step in self.steps if step.growth != 1] != [np.inf]:
            return None
        with np.errstate(all="ignore"):
            y = self.inverse(np.arange(4.0))
            steps = np.diff(y)
            base = steps[1] / steps[0]
            if not np.isclose(steps[2], base * steps[1], 1e-9, 0):
                return None
            limit = 0.0 if self.log_base else float(y[0] - steps[0] / (base - 1))
            return float(np.log(base)), limit

    def inverse(self, z: Array) -> Array:
        with np.errstate(all="ignore"):
            for step in self.steps:
                z = step.inverse(z)
        return z

    def log_slope(self, z: Array) -> Array:
        """Return log |dz/dy|, which turns a log density of z into one of y."""
        total = np.zeros(np.shape(z))
        with np.errstate(all="ignore"):
            for step in self.steps:
                total, z = total - step.log_stretch(z), step.inverse(z)
        return total


def transform_of(schema: Schema, positive: bool = False) -> Transform | None:
    """Return the response's transform, or None if it has no inverse.

    An even power has one only if y is known to be `positive`.
    """
    if not schema.computed_response:
        return Transform(schema.response)
    return read_transform(schema.response, schema.response_state, positive)


def undoable(problem: Problem) -> Transform | None:
    """Return the response's transform if results can be taken back through it.

    Under a link they cannot, since the inverse link gives the mean of the response as fitted.
    """
    return None if problem.kind.linked else transform_of(problem.schema)


def on_scale(schema: Schema, scale: str) -> Transform:
    """Return the transform whose inverse gives results on this scale."""
    check_choice("scale", scale, "fitted", "original")
    transform = transform_of(schema) if scale == "original" else Transform(schema.response)
    if transform is None:
        raise InputError(
            f"The response {schema.response} cannot be back-transformed. That needs a one-to-one "
            "function of one column, such as log(y + 1), sqrt(y) or log(y / (1 - y)). Leave out "
            "scale, and transform the results of predict_draws yourself."
        )
    return transform


def of_linear_predictor(problem: Problem, scale: str) -> Transform:
    """Return the transform whose inverse takes the linear predictor to this scale.

    Under a family, both the fitted and the original scale are that of the mean.
    """
    check_choice("scale", scale, "fitted", "original", "link")
    if scale == "link":
        return Transform(problem.schema.response)
    if not problem.kind.linked:
        return on_scale(problem.schema, scale)
    growth = 0.0 if problem.kind.is_share else np.inf
    undone = Step(problem.likelihood.inverse_link, lambda z: np.nan, growth)
    return Transform(problem.schema.response, (undone,))


def read_transform(expression: str, state: str = "{}", positive: bool = False) -> Transform | None:
    node, steps = expressions.parse(expression), []
    learned = dict(zip(learning_calls(node), json.loads(state).get("calls", []), strict=False))
    if len(expressions.inputs(expression)) != 1:
        return None
    while not isinstance(node, ast.Name):
        if (peeled := _peeled(node, learned, positive)) is None:
            return None
        node, more = peeled
        steps += more
    return Transform(expressions.unquoted(node.id), tuple(steps))


def _peeled(
    node: ast.expr, learned: dict[ast.Call, Any], positive: bool
) -> tuple[ast.expr, list[Step]] | None:
    """Return the argument of the outermost function, and that function's steps."""
    match node:
        case ast.Call(args=[inner, *_]) if isinstance(state := learned.get(node), dict):
            if state.keys() == {"center", "scale"}:
                scale, centre = state["scale"] or 1, state["center"] or 0
                return inner, [_affine(1 / scale), _affine(1, -centre)]
        case ast.Call(func=function, args=[inner], keywords=[]):
            if (name := expressions.text(function).removeprefix("np.")) in _FUNCTIONS:
                return inner, _FUNCTIONS[name]
        case ast.UnaryOp(op=ast.USub(), operand=inner):
            return inner, [_affine(-1)]
        case ast.BinOp(inner, ast.Div(), ast.BinOp(whole, ast.Sub(), again)) if (
            ast.dump(inner) == ast.dump(again) and (c := _constant(whole)) and c > 0
        ):
            return inner, [_ODDS, _affine(1 / c)]
        case ast.BinOp(inner, sign, right) if (c := _constant(right)) is not None:
            match sign:
                case ast.Add() | ast.Sub():
                    return inner, [_affine(1, c if isinstance(sign, ast.Add) else -c)]
                case ast.Mult() | ast.Div() if c:
                    return inner, [_affine(c if isinstance(sign, ast.Mult) else 1 / c)]
                case ast.Pow() if c and (c % 2 or positive):
                    return inner, [_power(c, odd=c > 0 and c % 2 == 1)]
        case ast.BinOp(left, sign, inner) if (c := _constant(left)) is not None:
            match sign:
                case ast.Add() | ast.Sub():
                    return inner, [_affine(1 if isinstance(sign, ast.Add) else -1, c)]
                case ast.Mult() | ast.Div() if c:
                    return inner, [_affine(c)] + ([_power(-1)] if isinstance(sign, ast.Div) else [])
    return None


def _constant(node: ast.expr) -> float | None:
    if expressions.variables(node):
        return None
    value = evaluate(expressions.text(node), pd.DataFrame(), "{}")[0]
    return float(value) if np.isscalar(value) else None  # type: ignore[arg-type]


def _affine(slope: float, shift: float = 0.0) -> Step:
    return Step(lambda z: (z - shift) / slope, lambda z: -np.log(abs(slope)), 1.0, slope > 0)


def _power(power: float, odd: bool = False) -> Step:
    return Step(
        lambda z: np.sign(z) * np.abs(z) ** (1 / power) if odd else np.maximum(z, 0) ** (1 / power),
        lambda z: (1 / power - 1) * np.log(np.abs(z)) - np.log(abs(power)),
        1 / power if power > 0 else np.nan,
        power > 0,
    )


_LOG = Step(np.exp, lambda z: z, np.inf)
_EXP = Step(lambda z: np.log(np.maximum(z, 0)), lambda z: -np.log(z), np.nan)
_ODDS = Step(lambda z: 1 / (1 + 1 / np.maximum(z, 0)), lambda z: -2 * np.log1p(z), 0.0)
_FUNCTIONS: dict[str, list[Step]] = {
    "I": [],
    "log": [_LOG],
    "log2": [_affine(1 / np.log(2)), _LOG],
    "log10": [_affine(1 / np.log(10)), _LOG],
    "log1p": [Step(np.expm1, lambda z: z, np.inf)],
    "exp": [_EXP],
    "sqrt": [_power(1 / 2)],
    "cbrt": [_power(1 / 3, odd=True)],
    "reciprocal": [_power(-1)],
    "arcsinh": [Step(np.sinh, lambda z: np.log(np.cosh(z)), np.inf)],
    "arctanh": [Step(np.tanh, lambda z: -2 * np.log(np.cosh(z)), 0.0)],
    "arcsin": [
        Step(lambda z: np.sin(np.clip(z, -np.pi / 2, np.pi / 2)), lambda z: np.log(np.cos(z)), 0.0)
    ],
}
