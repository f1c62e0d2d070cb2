"""Names for a reader who does not know the code: columns, terms and the response in plain words."""

import ast
import re
from collections.abc import Mapping
from dataclasses import replace

from .._analysis.fit import Fit
from .._analysis.predict.transform import transform_of, undoable
from .._data.encoding.factor import Factor
from .._data.formula import expressions
from .._util.errors import InputError, unknown_name

ROW = "(row)"  # The label under this key says what one row stands for.

_FUNCTIONS = {"log": "log", "sqrt": "square root"}
_SIGNS = {" == ": " is ", " != ": " is not ", " >= ": " ≥ ", " <= ": " ≤ ", " & ": " and "}
_SIGNS |= {" | ": " or ", " ** ": "^", " * ": " × ", "np.": "", "'": "", "`": ""}


def labelled(fit: Fit, labels: Mapping[str, str] | None) -> Fit:
    """Return the fit with the user's names for its columns, after checking them."""
    if labels is None:
        return fit
    if not isinstance(labels, Mapping) or not all(isinstance(v, str) for v in labels.values()):
        raise InputError('labels must be a dict from columns to text, such as {"bmi": "BMI"}.')
    schema = fit.problem.schema
    known = [*schema.inputs, *schema.source, *schema.noise.inputs, schema.response]
    known += [*filter(None, schema.row_arguments.values()), *_response_inputs(fit), ROW]
    known += schema.timeline.inputs if schema.timeline else []
    for name in labels.keys() - set(known):
        raise unknown_name("column of the model", name, dict.fromkeys(known))
    return replace(fit, labels=dict(labels))


def name_of(fit: Fit, text: str) -> str:
    """Put the labels into the name of a column or a feature. Levels in brackets are kept."""
    if text in fit.labels or not fit.labels:
        return fit.labels.get(text, text)
    names = "|".join(map(re.escape, sorted(fit.labels, key=len, reverse=True)))
    pattern = rf"\[[^\]]*\]|'[^']*'|(?<![\w.])(?:{names})(?![\w.(=])"
    return re.sub(pattern, lambda match: fit.labels.get(match[0], match[0]), text)


def term_name(fit: Fit, term: str) -> str:
    """Name a term by the columns that it reads, and say if it is a curve or an interaction."""
    terms = {":".join(f.name for f in t): t for t in fit.problem.schema.features.terms}
    return " × ".join(factor_name(fit, f) for f in terms.get(term, ())) or name_of(fit, term)


def factor_name(fit: Fit, factor: Factor) -> str:
    name = " and ".join(name_of(fit, column) for column in factor.inputs)
    if factor.indicator:
        return f"whether {name} is missing"
    if factor.computed and factor.parts and not factor.categorical:
        return f"the curve in {name}"
    if factor.computed and not expressions.declared_column(factor.name):
        return _in_words(fit, factor.name)
    return name


def response_name(fit: Fit, undone: bool = False) -> str:
    """Name the response as it was fitted, or the column that it transforms if that is `undone`."""
    schema = fit.problem.schema
    transform = undoable(fit.problem)
    if transform and (undone or transform.is_identity):
        name = fit.labels.get(transform.name) or fit.labels.get(schema.response, transform.name)
    elif schema.response in fit.labels or not _response_inputs(fit):
        name = fit.labels.get(schema.response, schema.response)
    else:
        name = _in_words(fit, schema.response)
    return " is ".join([name, *schema.outcomes[1:]])


def mean_name(fit: Fit, scale: str) -> str:
    """Name what a prediction on this scale measures."""
    kind, name = fit.problem.kind, response_name(fit, scale in ("original", "median"))
    return kind.link_name(name) if scale == "link" else kind.mean_name(name)


def _response_inputs(fit: Fit) -> tuple[str, ...]:
    """Return the columns that the response reads, if it is an expression."""
    transform, response = transform_of(fit.problem.schema), fit.problem.schema.response
    return () if transform and transform.name == response else expressions.inputs(response)


def _in_words(fit: Fit, expression: str) -> str:
    match tree := expressions.parse(expression):
        case ast.Call(func=ast.Name(id="I" | "C" | "center" | "scale"), args=[inner, *_]):
            tree = inner
    function = ""
    match tree:
        case ast.Call(func=called, args=[ast.Name() as column], keywords=[]):
            function = _FUNCTIONS.get(expressions.text(called).removeprefix("np."), "")
            tree = column if function else tree
    words = name_of(fit, expressions.text(tree).replace("`", ""))
    for sign, word in _SIGNS.items():
        words = words.replace(sign, word)
    return f"{function} of {words}" if function else words
