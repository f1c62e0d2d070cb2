"""Assembling the design matrix, which is dense unless it is large and mostly zeros."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from ..._linalg.sparse import FILLED, SMALL, SparseMatrix
from ..._util.types import Array
from ..tables.column_types import floats
from ..tables.frames import number_columns
from .factor import Factor

Term = tuple[Factor, ...]


def width(term: Term) -> int:
    return math.prod(len(factor.parts) or 1 for factor in term)


def stored(terms: Sequence[Term]) -> int:
    """Return how many numbers one row of a large matrix takes to store."""
    full = sum(map(width, terms))
    filled = sum(width(tuple(f for f in term if not f.categorical)) for term in terms)
    return filled if filled <= FILLED * full else full


def assembled(terms: Sequence[Term], frame: pd.DataFrame) -> Any:
    numbers, full = _numbers(terms, frame), sum(map(width, terms))
    if len(frame) * full > SMALL and stored(terms) < full:
        return _sparse(terms, numbers, len(frame))
    columns = {f: v == np.arange(len(f.parts)) if f.categorical else v for f, v in numbers.items()}
    blocks = [reduce(_row_products, (columns[factor] for factor in term)) for term in terms]
    return np.concatenate(blocks, axis=1, dtype=float)


def _numbers(terms: Sequence[Term], frame: pd.DataFrame) -> dict[Factor, Array]:
    """Evaluate the factors. Plain columns are converted together, since pandas is slow on each."""
    factors, numeric = dict.fromkeys(itertools.chain(*terms)), number_columns(frame)
    plain = [factor for factor in factors if factor.plain and factor.name in numeric]
    block = floats(frame[[factor.name for factor in plain]])
    numbers = {factor: block[:, j : j + 1] for j, factor in enumerate(plain)}
    return numbers | {factor: factor.numbers(frame) for factor in factors if factor not in numbers}


def _sparse(terms: Sequence[Term], numbers: dict[Factor, Array], n: int) -> SparseMatrix:
    """Build a CSR matrix whose rows have one entry for a factor, and all entries of a basis."""
    columns, values, start = [], [], 0
    for term in terms:
        at, value = np.zeros((n, 1), dtype=np.int32), np.ones((n, 1))
        for factor in term:
            size = len(factor.parts) or 1
            positions = numbers[factor] if factor.categorical else np.arange(size)[None, :]
            at = (size * at[:, :, None] + positions[:, None, :]).astype(np.int32).reshape(n, -1)
            value = value if factor.categorical else _row_products(value, numbers[factor])
        columns.append(start + at)
        values.append(value)
        start += width(term)
    entries = np.hstack(values)
    starts = np.arange(n + 1) * entries.shape[1]
    return SparseMatrix.of(entries.ravel(), np.hstack(columns).ravel(), starts, start)


def _row_products(left: Array, right: Array) -> Array:
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), left.shape[1] * right.shape[1])
