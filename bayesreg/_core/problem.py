"""Options + data → `Problem`. Defaults and units are settled here, once.

Below this module nothing sees `None`, `"auto"` or `penalty`: a hyperparameter is fixed or learned.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import numpyro.distributions as dist

from .._data.compressed import Compressed, Statistics
from .._data.design import Design, Schema
from .._data.reduced import Reduced
from .._data.terms.encoding import Encoding
from .._util.errors import InputError, listed, warn
from .._util.types import Array, Numeric, Values
from ..model import Spec
from ..models.noise import Noise
from ..priors import Flat, Prior
from . import refusals
from .hyper import IMPROPER_POWERS, HalfStudentT, Improper


@dataclass(frozen=True)
class Request:
    """What the user asked for, checked but not yet met with data."""

    call: str
    prior: Prior
    noise: Noise
    sigma: Any
    intercept: bool
    prior_scale: Any = None
    penalty: Any = None
    scale_by_sigma: bool = False
    unpenalized: tuple[str | int, ...] = ()
    standardize: bool | str = "auto"
    expected_nonzero: float | None = None


@dataclass(frozen=True)
class Choices:
    """What was decided on the user's behalf, for results to state."""

    call: str
    standardized: bool
    one_scale: bool  # s is one number, not one per feature
    default_scale: float | None  # of the half-Cauchy on s, where that is the default
    plug_in_sigma: bool  # σ is to be estimated at the MAP and then held fixed


@dataclass(frozen=True, eq=False)
class Problem:
    data: Compressed
    rows: Design | None
    spec: Spec
    reduced: Reduced
    noise_centre: Array  # σ is the noise scale where the noise terms have these values
    choices: Choices

    @property
    def schema(self) -> Schema:
        return self.data._schema

    @property
    def statistics(self) -> Statistics:
        return self.data._statistics

    @property
    def names(self) -> list[str]:
        return self.data.names

    @property
    def penalized(self) -> Array:
        return self.reduced.penalized

    @property
    def plain_noise(self) -> bool:
        """Whether the likelihood depends on the rows only through `statistics`."""
        return self.spec.law.gaussian and not {"scatter", "noise_coef"} & set(
            self.spec.hyperparameters
        )

    def holding(self, values: Values) -> Self:
        """The same problem with these hyperparameters fixed."""
        held = replace(self.spec, hyperparameters=self.spec.hyperparameters | values)
        return replace(self, spec=held)

    def needing_rows(self, purpose: str) -> Design:
        if self.rows is None:
            raise InputError(
                f"{purpose} needs the training rows, and this fit has none: it came from a "
                "Compressed, or was saved without rows=True."
            )
        self.rows.check_unchanged()
        return self.rows

    def model_arguments(self, rows: Design) -> Values:
        """Rows of this problem as the keywords of `model.regression`."""
        return {
            "X": rows.X,
            "y": rows.y,
            "row_scale": None if rows.weights is None else rows.weights**-0.5,
            "counts": rows.counts,
            "Z": rows.Z - self.noise_centre if len(self.noise_centre) else None,
        }

    def equivalent_arguments(self, origin: Numeric) -> Values:
        """The same for O(p) made-up rows that have this likelihood, measured from `origin`."""
        rows, weight, count = self.statistics.equivalent_rows(origin)
        ones = np.ones(len(rows))
        X, y = rows[:, :-1], rows[:, -1]
        return {"X": X, "y": y, "row_scale": ones * weight**-0.5, "counts": ones * count, "Z": None}


def resolve(request: Request, data: Compressed, rows: Design | None) -> Problem:
    refusals.check_combination(request.noise, request.sigma, data._schema, rows)
    intercept = request.intercept and data._schema.intercept
    option = "prior_scale" if request.penalty is None else "penalty"
    given = getattr(request, option)
    one_scale = not isinstance(given, tuple | dict)

    features = data._schema.features
    flat = {j for name in request.unpenalized for j in features.find(name)}
    if isinstance(request.prior, Flat) or (option == "penalty" and given == 0):
        flat = set(range(len(features.names)))
    elif not one_scale:
        given = _per_feature(option, given, features, flat)
        flat.update(np.flatnonzero(given == (0 if option == "penalty" else np.inf)).tolist())
    penalized = np.ones(len(features.names), dtype=bool)
    penalized[list(flat)] = False
    features = features.without_redundant(flat, intercept)
    if features.kept is not None:
        kept = np.array(features.kept, dtype=int)
        data, rows = _select(data, rows, features, kept)
        penalized, given = penalized[kept], given if one_scale else given[kept]

    statistics = data._statistics
    refusals.check_names(features.names)
    refusals.check_flat_columns(statistics, features.names, ~penalized, intercept)
    spread, y_spread = statistics.spread(intercept)[:-1], statistics.spread(intercept)[-1]
    standardized = given is None if request.standardize == "auto" else bool(request.standardize)
    varying = penalized & (spread > 0)
    if (penalized & ~varying).any():
        warn(
            f"Constant column(s) {listed(np.array(features.names)[penalized & ~varying])}: the "
            "data say nothing about them, so their MAP is 0 and their posterior is the prior. "
            "Remove them."
        )
    if one_scale and not standardized and request.standardize == "auto":
        _warn_of_mixed_units(option, features.names, spread, varying)
    unit = 1 / np.where(varying & standardized, spread, 1.0)

    # ‖centred y‖/√N is the size of σ if nothing explains y; it carries the units of the weights.
    y_size = float(np.linalg.norm(statistics.matrix(intercept)[:, -1]) / np.sqrt(statistics.count))
    plug_in = option == "penalty" and request.sigma is None
    plug_in &= "row_sigma" not in data._schema.row_arguments
    values = _noise_hyperparameters(request, data._schema, rows, y_size, y_spread)
    values |= {"sigma": 1.0} if plug_in else {}

    prior = request.prior if penalized.any() else Flat()
    default_scale = None
    if penalized.any():
        if given is None:
            sigma = values["sigma"] if isinstance(values["sigma"], float) else y_size
            default_scale = _default_scale(request, statistics, int(varying.sum()), y_spread, sigma)
            given = HalfStudentT(1, default_scale)
        elif option == "penalty":
            given = prior.scale_for(
                given if one_scale else np.where(penalized, given, 1), values["sigma"]
            )
        if not one_scale:
            unit, given = np.where(penalized, unit * given, 1.0), 1.0
        values |= {"prior_scale": given} | prior.hyperpriors(int(penalized.sum()), y_spread)

    return Problem(
        data,
        rows,
        Spec(
            values,
            unit,
            None if penalized.all() or not penalized.any() else penalized,
            prior,
            request.noise._law,
            intercept,
            request.scale_by_sigma,
        ),
        Reduced.of(statistics, penalized, intercept),
        np.empty(0) if rows is None else _moments(rows.Z, rows.counts)[0],
        Choices(
            request.call, standardized and bool(penalized.any()), one_scale, default_scale, plug_in
        ),
    )


def _per_feature(option: str, given: Any, features: Encoding, flat: set[int]) -> Array:
    """One value for each encoded column, from a sequence or a mapping of columns and terms."""
    names = features.names
    if isinstance(given, dict):
        values = np.full(len(names), np.nan)
        values[list(flat)] = 1.0
        for name, value in given.items():
            values[features.find(name)] = value
        if np.isnan(values).any():
            raise InputError(
                f"{option} has no value for {listed(np.array(names)[np.isnan(values)])}."
            )
        return values
    if len(given) != len(names):
        raise InputError(
            f"{option} has {len(given)} values for {len(names)} features ({listed(names)}). Give "
            "one number, one for each feature, or a dict by column or term."
        )
    return np.array(given, dtype=float)


def _select(
    data: Compressed, rows: Design | None, features: Encoding, kept: Array
) -> tuple[Compressed, Design | None]:
    schema = replace(data._schema, features=features)
    if len(kept) < len(data.names):
        data = replace(data, _statistics=data._statistics.columns(kept))
        rows = rows and replace(rows, X=rows.X[:, kept])
    return replace(data, _schema=schema), rows and replace(rows, schema=schema)


def _warn_of_mixed_units(option: str, names: tuple[str, ...], spread: Array, among: Array) -> None:
    if among.any() and spread[among].max() > 10 * spread[among].min():
        low, high = np.where(among, spread, np.inf).argmin(), np.where(among, spread, 0).argmax()
        warn(
            f"One {option} applies to columns whose sds run from {spread[low]:.3g} "
            f"({names[low]!r}) to {spread[high]:.3g} ({names[high]!r}), so it shrinks some far "
            "more than others. Pass standardize=True to treat them alike, or standardize=False if "
            "this is meant."
        )


def _noise_hyperparameters(
    request: Request, schema: Schema, rows: Design | None, y_size: float, y_spread: float
) -> Values:
    noise, sigma = request.noise, request.sigma
    if "row_sigma" in schema.row_arguments:
        sigma = 1.0
    elif sigma is None:
        classical = isinstance(request.prior, Flat) and noise._plain
        sigma = "jeffreys" if classical else HalfStudentT(3, y_size)
    values = {"sigma": Improper(IMPROPER_POWERS[sigma]) if isinstance(sigma, str) else sigma}
    values |= noise._hyperparameters()
    if noise.scatter is not False:
        values["scatter"] = HalfStudentT(3, y_spread) if noise.scatter is True else noise.scatter
    if rows is not None and noise.terms is not None:
        refusals.check_noise_terms(rows)
        # One sd of a term multiplies the noise by e at one prior sd.
        values["noise_coef"] = dist.Normal(
            0.0, 1 / _moments(rows.Z, rows.counts)[1], validate_args=False
        )
    return values


def _moments(Z: Array, counts: Array | None) -> tuple[Array, Array]:
    if not Z.size:
        return np.empty(0), np.empty(0)
    mean = np.average(Z, axis=0, weights=counts)
    return mean, np.sqrt(np.average((Z - mean) ** 2, axis=0, weights=counts))


def _default_scale(
    request: Request, statistics: Statistics, count: int, y_spread: float, sigma: float
) -> float:
    """The scale of the half-Cauchy prior on s, for `count` standardised columns."""
    count = max(count, 1)
    if request.prior.local:  # Piironen & Vehtari's τ₀ = p₀/(p − p₀) · σ/√n, in units of σ
        expected = request.expected_nonzero or min(count / 2, 10)
        if expected >= count:
            raise InputError(
                f"expected_nonzero is {expected:g}, but must be below the number of penalised "
                f"columns, {count}. If all of them matter, use Ridge."
            )
        return expected / (count - expected) / np.sqrt(statistics.total_weight)
    scale = y_spread / np.sqrt(count)  # at which the columns together could explain all of y
    return float(scale / sigma if request.scale_by_sigma and scale else scale)
