"""Separation: flat parameters that fit some rows ever better, and none worse, as they grow.

The posterior is then improper, and there is no mode (Albert & Anderson 1984).
"""

from dataclasses import replace

import numpy as np

from ..._core.columns import Columns
from ..._core.problem import Problem
from ..._core.random_effects import NO_RANDOM_EFFECTS
from ..._data.encoding.encoding import Encoding
from ..._util.errors import InputError, listed
from ..._util.types import Array
from ..initialise.variational_irls import typical_sigma
from .newton import Newton
from .penalties.l2 import L2


def check_overlap(original: Problem) -> None:
    if not original.likelihood.needs_newton:
        return
    original = original.main_part
    rows, response = original.training, original.schema.response
    y, ends = rows.y, original.likelihood.unbounded(rows)
    if original.joint.intercept and abs(ends.sum()) == len(y):
        which = original.likelihood.unbounded_rows
        raise InputError(
            f"The response {response!r} {which} in every row, so nothing bounds the intercept, "
            "whose prior is flat. Check that it is the right column, or add rows with other "
            "outcomes."
        )
    problem = original.adjusted()
    flat = problem.reduced.flat
    if not (len(flat) and ends.any()):
        return
    # Newton's method settles only at a mode. That is far quicker to see than a linear programme.
    if Newton(_flat_part(problem)).descend(L2(np.zeros(len(flat))), 1e-4, 15):
        return
    centre = problem.statistics.centre(problem.joint.intercept)[flat]
    X = np.asarray(problem.training.X[:, flat]) - centre
    X = np.c_[np.ones((len(y), int(problem.joint.intercept))), X / np.abs(X).max(axis=0)]
    X, ends = problem.likelihood.separable(X, problem.training)
    positive = np.isin(flat, problem.columns.constrained)
    if (direction := _separating(X, ends, np.pad(positive, (len(X.T) - len(flat), 0)))) is None:
        return
    culprits = flat[np.abs(direction[-len(flat) :]) > 1e-7]
    if original.kind.is_categorical:
        finding = (
            f"separate the outcomes of {response!r}: they predict some rows perfectly (separation)"
        )
    else:
        finding = f"identify rows in which {response!r} {original.likelihood.unbounded_rows}"
    names = [original.names[j] for j in culprits if j < len(original.names)]
    subject = f"The unpenalised column(s) {listed(names)}"
    terms = [original.schema.features.term_of[j] for j in culprits if j < len(original.names)]
    if original.treatment:  # Its prior must name the differences between its levels.
        terms = names
    examples = ", ".join(f"{term!r}: dist.Normal(0, 2.5)" for term in dict.fromkeys(terms))
    priors = f"priors such as {{{examples}}}"
    remedy = f"Penalise them with Ridge or Lasso, give them {priors}, or merge rare levels."
    if original.treatment and len(names) < len(culprits):
        subject = f"The treatment {original.treatment.name!r} and the columns that predict it"
        remedy = "Leave out treatment, and fit Ridge or Lasso."
    elif original.treatment:
        remedy = f"A treatment and its interactions are never penalised, so give them {priors}."
    raise InputError(
        f"{subject} {finding}. Nothing then bounds their coefficients, so there is no posterior "
        f"and no MAP. {remedy}"
    )


def _flat_part(problem: Problem) -> Problem:
    flat, none, rows = problem.reduced.flat, np.empty(0, int), problem.training
    features = Encoding(tuple(problem.names[j] for j in flat))
    schema = replace(problem.schema, features=features, groups=())
    data = replace(problem.data, _schema=schema, _statistics=problem.statistics.columns(flat))
    # An offset cannot cause separation, but it can hide it. Additive noise takes it out of y here.
    rows = problem.likelihood.centred(rows, 0.0)
    rows = replace(rows, schema=schema, X=rows.X[:, flat], offset=0.0, borrowed=False)
    prior = replace(problem.prior, columns=Columns(none, none, none, none, none, len(flat)))
    noise = problem.likelihood.guess(typical_sigma(problem), rows)
    joint = replace(problem.joint, prior=prior, groups=NO_RANDOM_EFFECTS).condition(noise)
    return problem.on(data, rows, joint)


def _separating(X: Array, ends: Array, positive: Array) -> Array | None:
    """Find the β of least L1 norm with ends·Xβ ≥ 0 and not all zero, and Xβ = 0 in other rows.

    Its `positive` entries cannot be negative.
    """
    from scipy.optimize import linprog

    distinct = np.unique(np.c_[X, ends], axis=0)
    X, ends = np.c_[distinct[:, :-1], -distinct[:, :-1]], distinct[:, -1]
    towards, inner = X[ends != 0] * ends[ends != 0, None], X[ends == 0]
    bounds = np.append(np.zeros(len(towards)), -1.0)
    constraints = -np.vstack([towards, towards.sum(axis=0)]), bounds, inner, np.zeros(len(inner))
    limits = [(0, 0 if barred else None) for barred in np.pad(positive, (len(positive), 0))]
    result = linprog(np.ones(X.shape[1]), *constraints, limits)
    if not result.success:
        return None
    direction = np.subtract(*np.split(result.x, 2))
    return direction / np.abs(direction).max()
