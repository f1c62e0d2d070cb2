"""The user's data as clean numbers: one row for each observation that counts."""

import itertools
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from .._util.errors import InputError, check_choice, listed, warn
from .._util.types import Array
from .rows import incomplete, is_clean_matrix, row_values
from .tables import (
    all_numeric,
    as_frame,
    check_aligned,
    check_columns,
    has_names,
    row_name,
    select,
    vector,
)
from .terms.encoding import Encoding, Term, check_width, term_inputs
from .terms.formula import named_columns, parse_formula, parse_noise_terms
from .terms.variable import Factor


@dataclass(frozen=True)
class Schema:
    """All that is needed to read new rows as the training rows were read."""

    features: Encoding
    response: str
    noise: Encoding = field(default_factory=lambda: Encoding(()))
    formula: str | None = None
    intercept: bool = True
    named: bool = True  # False where the columns came from an array
    row_arguments: dict[str, str | None] = field(default_factory=dict)  # to a column's name, if one

    @property
    def factors(self) -> tuple[Factor, ...]:
        return self.features.factors + self.noise.factors

    @property
    def label_columns(self) -> set[str]:
        """The columns of a file whose cells must keep their spelling."""
        return {name for factor in self.factors for name in factor.label_inputs}


@dataclass(frozen=True, eq=False)
class Design:
    schema: Schema
    X: Array
    y: Array
    weights: Array | None  # ω_i: the `weights`, or 1/σ_i²
    counts: Array | None
    Z: Array  # the noise terms' columns
    labels: pd.Index
    dropped: pd.Index  # the rows left out for missing values
    unweighted: int = 0  # how many were left out for a weight or count of zero
    checksum: int | None = None  # of X, where that is too large to copy

    @property
    def total_weights(self) -> Array | None:
        """k_i·ω_i, the weight of a row with all its copies."""
        if self.weights is None or self.counts is None:
            return self.counts if self.weights is None else self.weights
        return self.weights * self.counts

    def take(self, rows: Array | slice) -> Self:
        parts = {
            name: getattr(self, name) for name in ("X", "y", "weights", "counts", "Z", "labels")
        }
        return replace(
            self, **{k: v[rows] for k, v in parts.items() if v is not None}, checksum=None
        )

    def detached(self) -> Self:
        """A design that later edits to the caller's arrays cannot silently change."""
        parts = {name: getattr(self, name) for name in ("y", "weights", "counts", "Z")}
        own = replace(self, **{k: v.copy() for k, v in parts.items() if v is not None})
        if self.X.nbytes <= 2**25:
            return replace(own, X=self.X.copy())
        return replace(own, checksum=_checksum(self.X))

    def check_unchanged(self) -> None:
        if self.checksum is not None and self.checksum != _checksum(self.X):
            raise InputError(
                "X was changed in place after the fit, which keeps no copy of an array this "
                "large. Fit again, or fit a copy."
            )


class Emptied(NamedTuple):
    """What became of the rows of a table that has none left."""

    dropped: int
    unweighted: int


def no_rows() -> InputError:
    return InputError(
        "There are no rows to fit: the data is empty, or every row has a missing value or zero "
        "weight."
    )


def _checksum(X: Array) -> int:
    """Of about a thousand evenly spaced rows: enough to notice a column rescaled or shuffled."""
    return zlib.crc32(X[:: max(1, len(X) // 1000)].tobytes())


def design(
    X: Any,
    y: Any,
    *,
    row_sigma: Any = None,
    weights: Any = None,
    counts: Any = None,
    missing: str = "raise",
    noise_terms: str | Sequence[str | int] | None = None,
    quiet: bool = False,
) -> Design | Emptied:
    """Read `(X, y)` or `(formula, table)`. Unless `quiet`, warn of any rows that are dropped."""
    check_choice("missing", missing, "raise", "drop")
    if y is None:
        raise InputError("Give the data as (X, y), as (formula, table), or as one Compressed.")
    formula = X if isinstance(X, str) else None
    table = X if formula is None else y
    frame = as_frame(table)
    arguments = {"row_sigma": row_sigma, "weights": weights, "counts": counts}
    arguments = {name: value for name, value in arguments.items() if value is not None}
    values = row_values(arguments, table, frame)
    sources = {name: value if isinstance(value, str) else None for name, value in arguments.items()}
    columns = frame.columns.tolist()
    free = _without(columns, sources.values())

    terms: list[Term] | None = None  # None: every free column, as it stands
    response, intercept = None, True
    if formula is not None:
        response, terms, intercept = parse_formula(formula, free)
    elif isinstance(y, str):
        response = Factor(y)
    else:
        check_aligned(table, y, "y")
        if np.isscalar(y):
            raise InputError(f"y must hold one value for each row, not the single value {y!r}.")
        values["y"] = vector(y, "y", frame.index)
    of_response = response.inputs if response else ()
    free = _without(free, of_response)
    of_noise = parse_noise_terms(noise_terms, free)
    check_columns(named_columns(formula, noise_terms, free), columns)
    matrix = None  # X itself, where that is a clean array which pandas would only slow down
    if terms is None:
        check_width(len(free))
        if len(free) == frame.shape[1] and is_clean_matrix(table):
            matrix = table
        elif not all_numeric(select(frame, free)):
            terms = [(Factor(name),) for name in free]

    used = free if terms is None else term_inputs(terms)
    frame = select(frame, tuple(dict.fromkeys(used + of_response + term_inputs(of_noise))))
    counted = np.ones(len(frame), dtype=bool)
    for name in values.keys() & {"weights", "counts"}:
        counted &= values[name] != 0
    lacking, where = incomplete(frame, values, missing, counted, clean=matrix is not None)
    dropped = frame.index[lacking] if where else frame.index[:0]
    if len(dropped) == len(frame) > 0 and not quiet:
        raise InputError(
            f"There are no rows to fit: each has a missing value in {listed(where)}. Leave out "
            "any column that is empty."
        )
    if len(dropped) and not quiet:
        warn(
            f"Dropped {len(dropped):,} of {len(frame):,} rows for missing values in "
            f"{listed(where)}: {row_name(dropped, 0)}{' and others' * (len(dropped) > 1)}."
        )
    if len(dropped) or not counted.all():
        keep, matrix = counted & ~lacking, None
        frame, values = frame[keep], {name: column[keep] for name, column in values.items()}
    if not len(frame):
        return Emptied(len(dropped), int(np.sum(~counted)))

    features = Encoding(free) if terms is None else Encoding.learn(terms, frame)
    noise = Encoding.learn(of_noise, frame)
    noise = noise.without_redundant(range(len(noise.names)), intercept=True)
    called = response.name if response else getattr(y, "name", None)
    schema = Schema(
        features,
        called if isinstance(called, str) and called else "y",
        noise,
        formula,
        intercept,
        has_names(table),
        sources,
    )
    return Design(
        schema,
        X=features.encode(frame) if matrix is None else matrix,
        y=values["y"] if response is None else _response(response, frame),
        weights=values["row_sigma"] ** -2.0 if "row_sigma" in values else values.get("weights"),
        counts=values.get("counts"),
        Z=noise.encode(frame) if of_noise else np.empty((len(frame), 0)),
        labels=frame.index,
        dropped=dropped,
        unweighted=int(np.sum(~counted)),
    )


def _without(names: Iterable[str], unwanted: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(itertools.filterfalse(set(unwanted).__contains__, names))


def _response(response: Factor, frame: pd.DataFrame) -> Array:
    if response.computed:
        response = response.learn(frame)
    if response.parts:
        raise InputError(f"The response {response.name} must be one number for each row.")
    return response.encode(frame)[:, 0]
