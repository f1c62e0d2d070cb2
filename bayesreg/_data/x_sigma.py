"""The argument `x_sigma`, which gives some predictors a known sd in each row.

Each of its entries is read as if it were an argument of its own, such as `x_sigma['dose']`.
"""

from collections.abc import Container, Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from .._util.audience import flag
from .._util.errors import InputError, listed
from .._util.types import Values
from .encoding.encoding import Encoding, term_inputs, term_label
from .schema import Schema, Sources

X_SIGMA = "x_sigma"


def entry_by_entry(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arguments for the rows, with the entries of `x_sigma` in its place."""
    others = {name: value for name, value in arguments.items() if name != X_SIGMA}
    if (x_sigma := arguments.get(X_SIGMA)) is None:
        return others
    if not (isinstance(x_sigma, Mapping) and x_sigma):
        raise InputError(
            "x_sigma must be a dict from each predictor that has errors to their sd, which is a "
            "number, an array or a column's name. An example is x_sigma={'x': 'x_sd'}."
        )
    for key, sd in x_sigma.items():
        if sd is None or isinstance(sd, bool):
            raise InputError(f"{_entry(key)} is {sd}, but must be a number, an array or a name.")
    return others | {_entry(key): sd for key, sd in x_sigma.items()}


def sources(x_sigma: Mapping[Any, Any], features: Encoding, elsewhere: Iterable[str]) -> Sources:
    """Find the features that have errors. The response and the offsets read `elsewhere`."""
    found, elsewhere = Sources(), set(elsewhere)
    for name, key in _keys_by_feature(x_sigma, features).items():
        _check_linear(name, features, elsewhere)
        sd = x_sigma[key]
        found[name] = sd if isinstance(sd, str) else float(sd) if isinstance(sd, Real) else None
    return found


def check_fitted(x_sigma: Mapping[Any, Any], schema: Schema) -> None:
    """Refuse errors in a predictor of new rows that the fit took to be exact."""
    names = _keys_by_feature(x_sigma, schema.features)
    if exact := [name for name in names if name not in schema.x_sigma]:
        raise InputError(
            f"The fit took {listed(exact)} to be exact, so it does not know how the true values "
            "are spread. Give x_sigma for it to the fit too, with an sd of 0 if that is right."
        )


def sd_columns(x_sigma: Mapping[Any, Any] | None, values: Values, schema: Schema) -> Values:
    """Gather the entries' values as a matrix, with a column for each feature that has errors."""
    if x_sigma is None:
        return {}
    keys = _keys_by_feature(x_sigma, schema.features)
    given = {name: values[_entry(key)] for name, key in keys.items()}
    exact = np.zeros(len(next(iter(given.values()))))
    return {X_SIGMA: np.column_stack([given.get(name, exact) for name in schema.x_sigma])}


def sds_among(schema: Schema, columns: Container[str]) -> dict[str, str] | None:
    """Return the `x_sigma` that a new table brings, in the columns that the fit read."""
    return {
        name: column for name, column in schema.x_sigma_columns.items() if column in columns
    } or None


def describe_sources(fitted: Sources) -> str:
    """Complete the sentence "Rows have …"."""

    def described(name: str, sd: float | str | None) -> str:
        if sd is None:
            return repr(name)
        return f"{name!r} (column {sd!r})" if isinstance(sd, str) else f"{name!r} (sd {sd:g})"

    return f"known errors in {' and '.join(described(*pair) for pair in fitted.items())}"


def _entry(key: Any) -> str:
    return f"{X_SIGMA}[{_plain(key)!r}]"


def _plain(key: Any) -> str | int:
    return int(key) if isinstance(key, Integral) else str(key)


def _keys_by_feature(x_sigma: Mapping[Any, Any], features: Encoding) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    for key in x_sigma:
        if (name := _feature(_plain(key), features)) in keys:
            raise InputError(f"x_sigma names {name!r} twice. Keep one of them.")
        keys[name] = key
    return keys


def _feature(key: str | int, features: Encoding) -> str:
    """Return the one numeric feature that a key of `x_sigma` stands for."""
    if isinstance(key, str) and key in features.inputs and key not in features.term_of:
        terms = dict.fromkeys(features.term_of[j] for j in features.reading(key))
        raise InputError(
            f"A column with errors must enter linearly, and {key!r} enters as {listed(terms)}. If "
            "that is one number, such as a logarithm, give x_sigma that term's name and its sd on "
            "that scale. The sd of log(x) is about that of x, divided by x."
        )
    term = features.columns[(at := features.find(key))[0]].term
    if len(term) > 1 or term[0].parts or term[0].indicator:
        raise InputError(
            f"x_sigma is for a number that enters linearly, and {term_label(term)!r} is a factor, "
            "a curve or an interaction. Leave it out of x_sigma."
        )
    return features.names[at[0]]


def _check_linear(name: str, features: Encoding, elsewhere: set[str]) -> None:
    term = features.columns[features.names.index(name)].term
    if missing := sum(fill.missing for fill in term[0].fills):
        raise InputError(
            f"{name!r} is missing in {missing:,} row(s), and x_sigma cannot be combined with its "
            f"imputation. Drop those rows, with missing='drop'{flag('--missing drop')}."
        )
    for column in term_inputs([term]):
        others = dict.fromkeys(features.term_of[j] for j in features.reading(column))
        del others[term_label(term)]
        if others or column in elsewhere:
            raise InputError(
                f"A column with errors must enter linearly and only once, and {column!r} also "
                f"enters {listed(others) or 'the response or an offset'}. Take it out of there, or "
                "out of x_sigma."
            )
