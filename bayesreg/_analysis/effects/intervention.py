"""A population with some columns set. Only the terms that read them are encoded again."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._data.encoding.encoding import Encoding, term_inputs
from ..._data.encoding.factor import Factor
from ..._data.new_rows import group_columns
from ..._data.rows import Rows
from ..._util.errors import InputError
from ..._util.types import Array
from ..fit import Fit
from .population import Population, RowsNeededError

Setting = Mapping[str, Any]  # For each column that is set, one value or an array with each row's.


class Changed(NamedTuple):
    """The terms that a setting changes, for each distinct row, and each row's position there."""

    terms: Rows
    codes: Array

    def take(self, block: slice) -> "Changed":
        return Changed(self.terms, self.codes[block])


class Intervention:
    """The setting of some columns in every row.

    A row's η is then its own η, less that of the `observed` terms, plus that of the changed ones.

    Attributes:
        population: The rows.
        features: The positions of the columns of X that change.
        observed: The terms that change, as the rows have them.
    """

    def __init__(
        self, fit: Fit, population: Population, columns: Collection[str], with_noise: bool = False
    ) -> None:
        schema, rows = population.schema, population.rows
        self.population, self._columns = population, set(columns)
        self.features = _reading(schema.features, columns)
        self._noise = _reading(schema.noise, columns if with_noise else ())
        self._noise_centre = fit.problem.noise_centre[self._noise]
        offsets = [factor for factor in schema.offsets if self._columns & set(factor.inputs)]
        if (offset := schema.row_arguments.get("offset")) and offset in columns:
            offsets.append(Factor(offset))
        regrouped = any(self._columns & set(grouping.inputs) for grouping in schema.groups)
        if regrouped and population.is_average_row:
            raise RowsNeededError.of("the training rows")
        self._schema = replace(
            schema,
            features=schema.features.restricted(self.features),
            noise=schema.noise.restricted(self._noise),
            offsets=tuple(offsets),
            groups=schema.groups if regrouped else (),
        )
        own = population.read(term_inputs([tuple(offsets)])) if offsets else None
        self.observed = Rows(
            rows.X[:, self.features],
            offset=0.0 if own is None else self._schema.total_offset(own, None),
            level=rows.level if regrouped else None,
            varying=rows.varying if regrouped else None,
        )

    @cached_property
    def partners(self) -> pd.DataFrame:
        """The other columns that the changed terms read."""
        schema, present = self._schema, self.population.columns
        names = dict.fromkeys([*schema.inputs, *schema.noise.inputs])
        wanted = [n for n in names if n not in self._columns and (present is None or n in present)]
        return self.population.read(wanted)

    @property
    def is_plain(self) -> bool:
        """Whether the columns enter every term as they are, with no function of them."""
        return not any(f.computed and self._columns & set(f.inputs) for f in self._schema.factors)

    def changed(self, setting: Setting, at: Array | slice = slice(None)) -> Changed:
        """Encode the terms of these rows. Rows with the same partners are encoded once."""
        if any(isinstance(value, np.ndarray) for value in setting.values()):
            own = {name: values[at] for name, values in setting.items()}
            terms = self.encoded(self.partners.iloc[at], own)
            return Changed(terms, np.arange(len(terms.X)))
        codes, first = self._distinct
        if isinstance(at, np.ndarray):
            present, codes = np.unique(codes[at], return_inverse=True)
            first = first[present]
        return Changed(self.encoded(self.partners.iloc[first], setting), codes)

    def encoded(self, partners: pd.DataFrame, setting: Setting) -> Rows:
        schema, frame = self._schema, partners.copy(deep=False)
        for name, value in setting.items():
            frame[name] = value
        try:
            X = schema.features.encode(frame) if len(self.features) else np.empty((len(frame), 0))
            Z = np.asarray(schema.noise.encode(frame)) if len(self._noise) else None
            level, varying = group_columns(schema, frame) if schema.groups else (None, None)
            offset = schema.total_offset(frame, None)
        except InputError as error:
            numbers = {n: v for n, v in setting.items() if isinstance(v, int | float)}
            if not numbers:
                raise
            where = " and ".join(f"{name!r} is {value:g}" for name, value in numbers.items())
            raise InputError(
                f"The model's terms are not defined where {where}. Choose other values with at=."
            ) from error
        return Rows(X, offset=offset, Z=Z, level=level, varying=varying)

    def noise(self, changed: Changed | None, at: Array | slice) -> Rows:
        """Return what the noise of these rows depends on, under any setting."""
        rows = self.population.rows
        Z, weights = rows.Z[at], None if rows.weights is None else rows.weights[at]
        if changed and len(self._noise):
            Z = Z.copy()
            Z[:, self._noise] = changed.terms.Z[changed.codes] - self._noise_centre
        return Rows(np.empty((len(Z), 0)), weights=weights, Z=Z, absolute=rows.absolute)

    @cached_property
    def _distinct(self) -> tuple[Array, Array]:
        """A code for each row's combination of partners, and the first row with each code."""
        rows = self.partners.reset_index(drop=True)
        if rows.columns.empty:
            return np.zeros(len(rows), int), np.zeros(1, int)
        codes = rows.groupby(list(rows.columns), sort=False, observed=True, dropna=False).ngroup()
        _, first, codes = np.unique(codes, return_index=True, return_inverse=True)
        return codes, first


def _reading(encoding: Encoding, columns: Collection[str]) -> Array:
    return np.unique([j for column in columns for j in encoding.reading(column)]).astype(int)
