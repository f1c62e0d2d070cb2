"""The option `treatment`: finding the columns that read it, and regressing it on the others."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg

from .._core.problem import Problem
from .._core.refusals import NoNoiseError, check_learnable
from .._core.treatment import Treatment
from .._data.design import Design
from .._data.encoding.assembly import Term
from .._data.encoding.encoding import Encoding, term_inputs, term_label
from .._data.encoding.reference_levels import dropped_columns
from .._data.schema import Schema
from .._data.statistics.compressed import Compressed, SufficientStatistics
from .._engine.initialise.initial_fit import initial_fit
from .._util.errors import InputError, listed
from .._util.progress import Progress
from .._util.types import Array
from . import model_class
from ._resolve import resolve

_MOST_COLUMNS = 50  # each takes a fit of its own


def resolve_with_treatment(
    model: Any, data: Compressed, rows: Design | None, flat: Array, quiet: bool
) -> Problem:
    """Build the problem. `flat` marks columns that are unpenalised whatever the model says."""
    features = data._schema.features
    name, inputs = _named(model.treatment, features)
    terms, margins = _reading(inputs, features), unpenalized_terms(model.treatment, features)
    _check(name, inputs, terms, data, model.intercept and data._schema.intercept)
    problem = resolve(model, data, rows, flat | _among(features, margins), quiet)
    columns = np.flatnonzero(_among(problem.schema.features, terms))

    _check_constraints(name, problem)
    directions = _directions(name, data, problem, terms, columns)
    if _absorb_all(problem, directions):
        varying = problem.statistics.spread(problem.joint.intercept)[:-1] > 0
        penalized = [problem.names[j] for j in problem.columns.shrunk if varying[j]]
        flat = flat | _among(features, margins) | np.isin(features.names, penalized)
        problem = resolve(model, data, rows, flat, quiet=True)
        columns = np.flatnonzero(_among(problem.schema.features, terms))
        directions = np.empty((len(problem.names), 0))
    modifiers = tuple(column for column in term_inputs(terms) if column not in inputs)
    return replace(problem, treatment=Treatment(name, columns, modifiers, directions))


def unpenalized_terms(treatment: str | int, features: Encoding) -> list[Term]:
    """Return the terms that read the treatment, and their margins.

    A penalised x beside a flat t:x would leave x's slope to the levels of t.
    """
    terms = _reading(_named(treatment, features)[1], features)
    return [t for t in features._spelled_out() if any(set(t) <= set(of) for of in terms)]


def _reading(inputs: set[str], features: Encoding) -> list[Term]:
    return [term for term in features._spelled_out() if inputs <= set(term_inputs([term]))]


def _named(treatment: str | int, features: Encoding) -> tuple[str, set[str]]:
    """Return the treatment's name and its columns in the table.

    A level stands for its whole factor.
    """
    if treatment in features.inputs:
        return str(treatment), {str(treatment)}
    label = features.term_of[features.find(treatment)[0]]
    return label, set(term_inputs(t for t in features._spelled_out() if term_label(t) == label))


def _among(features: Encoding, terms: list[Term]) -> Array:
    labels = set(map(term_label, terms))
    return np.array([label in labels for label in features.term_of])


def _check(
    name: str, inputs: set[str], terms: list[Term], data: Compressed, intercept: bool
) -> None:
    features = data._schema.features
    columns = _among(features, terms)
    if missing := sum(fill.missing for fill in data._schema.imputed if fill.column in inputs):
        raise InputError(
            f"The treatment {name!r} is missing in {missing:,} row(s), and an imputed treatment "
            "has no effect to measure. Remove those rows; the other columns may still be imputed."
        )
    if columns.sum() > _MOST_COLUMNS:
        raise InputError(
            f"The treatment {name!r} is in {columns.sum():,} columns, and the limit is "
            f"{_MOST_COLUMNS}. Merge its levels, or cross it with fewer terms."
        )
    if not data._statistics.spread(True)[:-1][columns].any():
        raise InputError(
            f"The treatment {name!r} is the same in every row, so the data say nothing of its "
            "effect. Check that it is the right column."
        )
    if not intercept and any(len(term) == 1 and term[0].categorical for term in terms):
        raise InputError(
            f"The treatment {name!r} is a factor, whose effects are differences from its first "
            "level. That level needs the intercept, so keep it in the model."
        )


def _check_constraints(name: str, problem: Problem) -> None:
    if len(both := np.intersect1d(problem.columns.constrained, problem.columns.shrunk)):
        raise InputError(
            f"The adjustment for the treatment {name!r} is added to every penalised coefficient, "
            f"so positive cannot keep those of {listed(problem.names[j] for j in both)} above "
            "zero. Name only the treatment or unpenalised columns in positive, or put those "
            "columns in unpenalized."
        )


def _directions(
    name: str, data: Compressed, problem: Problem, terms: list[Term], columns: Array
) -> Array:
    """Return the shrunk columns' part of each fitted value that adds to the flat columns.

    Reference levels are fitted too, so that it does not matter which they are. The levels of a
    factor add up to one, and least squares makes their separate fits agree with that.
    """
    reduced, intercept = problem.reduced, problem.joint.intercept
    smooths = np.setdiff1d(problem.schema.features.curved_columns, columns)
    shrunk = np.append(problem.columns.shrunk, smooths)
    directions = np.zeros((len(problem.names), len(columns)))
    if not problem.statistics.spread(intercept)[shrunk].any():
        return directions[:, :0]
    names, features = problem.names, problem.schema.features
    positions = columns if features.kept is None else np.array(features.kept)[columns]
    loadings = np.eye(len(columns))
    if len(columns) > 1:  # with one, a reference level is its mirror image
        dropped, constants, weights = dropped_columns(features, terms, shrunk, intercept)
        data = _with_dropped(data, problem, dropped, constants, weights)
        positions, loadings = np.r_[positions, dropped], np.r_[loadings, weights[:, columns]]
    sizes = np.linalg.norm(data._statistics.matrix(intercept)[:, positions], axis=0)
    fits = np.zeros((len(positions), len(shrunk)))
    with Progress("The treatment's model", len(positions)) as bar:
        for k in np.flatnonzero(sizes):
            regression = _treatment_problem(data, problem, terms, positions[k])
            coef = dict(zip(regression.names, _fitted(regression, name), strict=True))
            fits[k] = np.array([coef[names[j]] for j in shrunk]) / sizes[k]
            bar.advance()
    loadings *= np.outer(1 / np.where(sizes > 0, sizes, np.inf), sizes[: len(columns)])
    directions[shrunk] = np.linalg.lstsq(loadings, fits)[0].T
    R, order = linalg.qr(reduced.X @ directions[reduced.kept], mode="r", pivoting=True)
    chosen = np.sort(order[: np.sum(np.abs(np.diag(R)) > 1e-8)])
    return directions[:, chosen] * sizes[chosen]


def _with_dropped(
    data: Compressed, problem: Problem, dropped: Array, constants: Array, weights: Array
) -> Compressed:
    """Rebuild the columns of reference levels, which are zeros in the data of a fold."""
    whole, kept, rows = data._statistics, problem.statistics, problem.rows
    if rows is None or whole.spread(False)[dropped].any():
        return data
    values = constants + rows.X @ weights.T
    mean = np.average(values, axis=0, weights=rows.counts)
    variance = np.average((values - mean) ** 2, axis=0, weights=rows.counts)

    def filled(part: Array, new: Array, skip: int = 0) -> Array:
        part = part.copy()
        part[..., dropped + skip] = new
        return part

    statistics = SufficientStatistics(
        filled(whole.origin, constants + weights @ kept.origin[:-1]),
        filled(whole.factor, kept.factor[:, 1:-1] @ weights.T, skip=1),
        whole.count,
        filled(whole.plain_mean, weights @ kept.plain_mean[:-1]),
        filled(whole.plain_squares, whole.count * variance),
    )
    return replace(data, _statistics=statistics)


def _treatment_problem(
    data: Compressed, problem: Problem, terms: list[Term], column: int
) -> Problem:
    """Regress one column of the treatment on all other terms, with the rows' weights.

    It is the default ridge under every model. A learned Laplace prior overfits a treatment that has
    a few strong causes among many columns, and the effect is then biased the other way.
    """
    features = data._schema.features
    others = np.flatnonzero(~_among(features, terms))
    with_y = data._statistics.columns(np.append(others, column))
    parts = ("origin", "factor", "plain_mean", "plain_squares")
    statistics = replace(with_y, **{part: getattr(with_y, part)[..., :-1] for part in parts})
    encoding = Encoding(
        tuple(features.names[j] for j in others), tuple(t for t in features.terms if t not in terms)
    )
    names = problem.names
    schema = Schema(encoding, features.names[column], intercept=problem.joint.intercept)
    flat = ~np.isin(encoding.names, [names[j] for j in problem.columns.proper])
    return resolve(
        model_class("ridge")(), Compressed(schema, statistics, data._rows), None, flat, quiet=True
    )


def _fitted(regression: Problem, name: str) -> Array:
    """Return the posterior mean at the most probable σ and s."""
    try:
        check_learnable(regression)
    except NoNoiseError:
        raise InputError(
            f"The other columns determine the treatment {name!r} exactly, so its effect cannot be "
            "separated from theirs. Leave out those that repeat it, such as a factor within whose "
            "levels it never varies."
        ) from None
    return initial_fit(regression).coef


def _absorb_all(problem: Problem, directions: Array) -> bool:
    """Return whether the fitted values span the shrunk columns, which leaves those unpenalised."""
    if not directions.size:
        return False
    reduced = problem.reduced
    shrunk = reduced.X[:, len(problem.columns.custom) :]
    if problem.columns.smooth_scales:  # A smooth's curve is never left unpenalised.
        return False
    basis = np.linalg.qr(reduced.X @ directions[reduced.kept])[0]
    left = np.linalg.norm(shrunk - basis @ (basis.T @ shrunk), axis=0)
    return bool(np.all(left <= 1e-8 * np.linalg.norm(shrunk, axis=0)))
