"""Building a `Problem` from a model's options and its data. Defaults and units are settled here."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import and_
from typing import Any, NamedTuple

import numpy as np
import numpyro.distributions as dist

from .._core import refusals
from .._core.columns import Columns
from .._core.hyperparameters import HalfStudentT
from .._core.joint import JointModel
from .._core.problem import Choices, Problem
from .._data.design import Design
from .._data.encoding.encoding import Encoding, term_label
from .._data.statistics.compressed import Compressed
from .._util.errors import InputError, listed, warn
from .._util.types import Array, Values
from . import model_class
from ._custom_priors import custom_normals, with_all_levels
from ._defaults import REVISIONS
from ._groups import check_groups, resolve_groups
from ._noise_levels import with_levels_alike
from ._positive import (
    Positive,
    constrained_terms,
    contrasted_columns,
    find_column,
    positive_columns,
    terms_named,
)
from ._references import check_uncorrelated_slopes
from ._response import resolve_response
from ._smooths import smooth_priors, warn_of_flat_group


class Shrinkage(NamedTuple):
    """What a model's options say of its columns."""

    strengths: Values  # by option: one value, or a tuple or dict of one for each feature
    unpenalized: Sequence[str | int] | None  # None for all
    standardize: bool | str
    textbook: bool = False  # the strengths are penalties, and σ is fixed
    positive: Positive = False


class Sizes(NamedTuple):
    """What a default prior may know of the data."""

    response: str
    y_spread: float  # the sd of y, or that of any known noise if it is larger
    sigma: float  # its value if fixed; or else its size if nothing explains y
    weight: float  # Σk_i·ω_i
    columns: int  # how many shrunk columns vary
    terms: int  # the same, counting as one those that are standardised together
    term_of: Sequence[str]  # for each column
    # If columns separate the outcomes, the likelihood never falls as their scale grows. With a flat
    # intercept it even rises, so that a heavy-tailed prior would leave the posterior improper.
    separable: bool

    def positive_spread(self) -> float:
        """Return `y_spread`, for a default prior that cannot be built from zero."""
        if not self.y_spread:
            raise refusals.constant_response(self.response)
        return self.y_spread

    def vague(self, df: int, scale: float) -> dist.Distribution:
        """The default prior of a scale."""
        if self.separable:
            return dist.HalfNormal(float(scale), validate_args=False)
        return HalfStudentT(df, float(scale))


def resolve(
    model: Any, data: Compressed, rows: Design | None, unpenalized: Array, quiet: bool = False
) -> Problem:
    """Build the problem. `unpenalized` marks columns that are flat whatever the model says."""
    model.noise._check(model.sigma, data._schema, rows)
    shrinkage, intercept = model._shrinkage(), model.intercept and data._schema.intercept
    flat, strengths = _flat_columns(shrinkage, data._schema.features, intercept)
    flat |= unpenalized
    priors, defaults = model.priors or {}, REVISIONS[model._revision]
    if defaults.levels_alike:
        flat &= ~with_all_levels(priors, data._schema.features, flat, unpenalized, intercept)
    empty = _empty_cells(data, flat)
    whole = data._schema.features
    contrasted = flat | contrasted_columns(constrained_terms(model, whole, flat), whole)
    features = whole.without_redundant(np.flatnonzero(contrasted).tolist(), intercept)
    kept = np.arange(len(flat)) if features.kept is None else np.array(features.kept, dtype=int)
    data, rows = _select(data, rows, features, kept)
    statistics, schema = data._statistics, data._schema

    custom_mean, custom_sd = custom_normals(priors, features)
    if not np.isnan(custom_sd[curved := features.curved_columns]).all():
        raise InputError("A smooth has a prior of its own, so leave it out of priors.")
    custom_mean[curved], custom_sd[curved] = 0.0, 1.0
    custom = ~np.isnan(custom_sd)
    flat, shrunk = flat[kept] & ~custom, ~flat[kept] & ~custom
    refusals.check_flat_columns(statistics, features.names, flat, intercept, empty)
    for option, values in strengths.items():
        if np.ndim(values):
            strengths[option] = values[kept][shrunk]
            if (lacking := np.isnan(values[kept]) & shrunk).any():
                raise InputError(f"{option} has no value for {_listed(features, lacking)}.")

    spread = statistics.spread(intercept)[:-1]
    automatic = shrinkage.standardize == "auto"
    one_scale = not any(map(np.ndim, strengths.values()))
    standardized = not strengths if automatic else bool(shrinkage.standardize)
    varying = shrunk & (spread > 0)
    if not quiet:
        _warn_of_constants(features, ~flat & (spread == 0))
    if one_scale and automatic and not standardized and not quiet:
        _warn_of_mixed_units(next(iter(strengths)), features.names, spread, varying)
    size = _term_spread(features, spread, shrunk) if automatic and standardized else spread
    unit = 1 / np.where((size > 0) & standardized, size, 1.0)
    normals = np.flatnonzero(custom), custom_mean[custom], custom_sd[custom]
    unshrunk = shrinkage.unpenalized is None
    positive = positive_columns(shrinkage.positive, whole, features, shrunk | unshrunk)
    columns = Columns(
        np.flatnonzero(shrunk), unit[shrunk], *normals, len(custom), positive=positive
    )

    response = resolve_response(model, data, rows, intercept, shrinkage.textbook, unshrunk)
    sizes = Sizes(
        schema.response,
        *response[1:4],
        int(varying.sum()),
        round(np.sum((spread[varying] / size[varying]) ** 2)),
        features.term_of,
        response.likelihood.kind.linked,
    )
    chosen = model if shrunk.any() else model_class("least-squares")()

    def vague(size: float) -> dist.Distribution:
        return sizes.vague(3, response.row_spread / size)

    scales, guesses = smooth_priors(features, statistics.spread(False), vague, defaults)
    prior = chosen._prior(
        columns.with_smooths(features.smooths, scales).at(guesses), strengths, sizes
    )
    groups = resolve_groups(model.group_scale, schema, vague)
    likelihood = response.likelihood
    if defaults.levels_alike and rows:
        likelihood = with_levels_alike(likelihood, rows)
    joint = JointModel.of(prior, likelihood, intercept, groups)
    centre = likelihood.terms_centre(rows) if rows and rows.Z.size else np.empty(0)
    rows = replace(rows, Z=rows.Z - centre) if rows and len(centre) else rows
    by_term = bool(np.any(size != spread))
    standardized &= bool(shrunk.any())
    choices = Choices(repr(model), standardized, by_term, one_scale, response.plug_in)
    problem = Problem.of(data, rows, joint, centre, choices, model)
    refusals.check_names(problem)
    if rows and features.smooths and not quiet:
        warn_of_flat_group(rows)
    if problem.levels and not (problem.groups and problem.allows_sweeps):
        problem.levels.check_size()
    if problem.groups:
        check_groups(problem, quiet)
    for grouping in schema.groups if defaults.levels_alike else ():
        check_uncorrelated_slopes(grouping)
    return problem


def with_reference_levels(data: Compressed) -> tuple[Compressed, Array]:
    """Restore as zeros the columns that `resolve` dropped, and mark the flat terms that lost them.

    Names and positions then mean what they did in the first fit.
    """
    features = data._schema.features
    if features.kept is None:
        return data, np.zeros(len(features.names), dtype=bool)
    whole = Encoding._of(features.terms)
    source = np.full(len(whole.names), -1)
    source[list(features.kept)] = np.arange(len(features.kept))
    schema, term_of = replace(data._schema, features=whole), np.array(whole.term_of)
    data = replace(data, _schema=schema, _statistics=data._statistics.columns(source))
    return data, np.isin(term_of, term_of[source < 0])


def _flat_columns(
    shrinkage: Shrinkage, features: Encoding, intercept: bool
) -> tuple[Array, Values]:
    """Return which columns are flat and the strengths with any tuple or dict expanded by column."""
    flat = np.full(len(features.names), shrinkage.unpenalized is None)
    for name in shrinkage.unpenalized or ():
        flat[features.find(name)] = True
    none = 0.0 if shrinkage.textbook else np.inf  # the strength that means no shrinkage
    strengths = {
        option: per_feature(option, strength, features, none, intercept, shrinkage.positive)
        if isinstance(strength, tuple | dict)
        else strength
        for option, strength in shrinkage.strengths.items()
    }
    if strengths:
        flat |= reduce(and_, (values == none for values in strengths.values()))
    return flat, strengths


def per_feature(
    option: str,
    strength: Any,
    features: Encoding,
    none: float,
    intercept: bool,
    positive: Positive = False,
) -> Array:
    """Expand a dict by column or term, or a sequence, to one value for each column or NaN."""
    names = features.names
    values = np.full(len(names), np.nan)
    if isinstance(strength, dict):
        for name, value in strength.items():
            values[find_column(name, features) if positive else features.find(name)] = value
        return values
    if len(strength) == len(names):
        return np.array(strength, dtype=float)
    # A result's own values lack the reference levels of its flat terms. Put those back.
    term_of, at = np.array(features.term_of), 0
    flat: list[int] = []
    constrained = set(term_of) if positive is True else terms_named(positive or (), features)
    for term in dict.fromkeys(features.term_of):
        columns = np.flatnonzero(term_of == term).tolist()
        width = len(columns)
        if width > 1:
            width = features.without_redundant(flat + columns, intercept).term_of.count(term)
        if strength[at : at + width] == (none,) * width:
            values[columns], flat, at = none, flat + columns, at + width
        elif term in constrained and at + width <= len(strength):  # So do its constrained terms.
            own = strength[at : (at := at + width)]
            values[columns], flat = own[:1] * (len(columns) - width) + own, flat + columns
        elif (at := at + len(columns)) <= len(strength):
            values[columns] = strength[at - len(columns) : at]
    if at != len(strength):
        raise InputError(
            f"{option} has {len(strength)} values for {len(names)} features ({listed(names)}). "
            "Give one number, one for each feature, or a dict by column or term."
        )
    return values


def _empty_cells(data: Compressed, among: Array) -> list[str]:
    features = data._schema.features
    crossed = {term_label(t) for t in features.terms if sum(f.categorical for f in t) > 1}
    zero = np.flatnonzero(among & (data._statistics.spread(False)[:-1] == 0)) if crossed else ()
    return [features.names[j] for j in zero if features.term_of[j] in crossed]


def _select(
    data: Compressed, rows: Design | None, features: Encoding, kept: Array
) -> tuple[Compressed, Design | None]:
    if features is data._schema.features:
        return data, rows
    schema = replace(data._schema, features=features)
    if len(kept) < len(data._schema.features.names):
        data = replace(data, _statistics=data._statistics.columns(kept))
    if rows and len(kept) < rows.X.shape[1]:
        rows = replace(rows, X=rows.X[:, kept], borrowed=False)
    return replace(data, _schema=schema), rows and replace(rows, schema=schema)


def _term_spread(features: Encoding, spread: Array, among: Array) -> Array:
    """Give all columns of a term with a factor one sd, the root of the sum of their variances.

    With an sd each, a rare level would have a far wider prior than a common one.
    """
    size, pooled = spread.copy(), [t for t in features.terms if any(f.categorical for f in t)]
    term_of = np.array(features.term_of) if pooled else None
    for term in pooled:
        columns = term_of == term_label(term)
        size[columns & among] = np.linalg.norm(spread[columns])
    return size


def _listed(features: Encoding, which: Array) -> str:
    return listed(features.names[j] for j in np.flatnonzero(which))


def _warn_of_constants(features: Encoding, constant: Array) -> None:
    if constant.any():
        cells = all(
            features.term_of.count(features.term_of[j]) > 1 for j in np.flatnonzero(constant)
        )
        warn(
            f"Constant column(s) {_listed(features, constant)}: the data say nothing about them, "
            "so their posterior is the prior, and their MAP is its centre. "
            + ("No row has that combination of levels." if cells else "Remove them.")
        )


def _warn_of_mixed_units(option: str, names: tuple[str, ...], spread: Array, among: Array) -> None:
    if among.any() and spread[among].max() > 10 * spread[among].min():
        low, high = np.where(among, spread, np.inf).argmin(), np.where(among, spread, 0).argmax()
        warn(
            f"One {option} applies to columns whose sds run from {spread[low]:.3g} "
            f"({names[low]!r}) to {spread[high]:.3g} ({names[high]!r}), so it shrinks some far "
            "more than others. Pass standardize=True to treat them equally, or standardize=False "
            "if this is intended."
        )
