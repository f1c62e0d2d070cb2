"""Refusals of problems whose posterior is improper, which a sampler could not detect itself."""

import numpy as np
from scipy import linalg

from .._data.statistics.compressed import SufficientStatistics
from .._data.statistics.partialled_out import PartialledOut
from .._linalg.qr import triangle
from .._util.errors import InputError, listed
from .._util.threads import cores_for
from .._util.types import Array
from .hyperparameters import HalfStudentT, Improper, is_vague
from .prior import Prior
from .problem import Problem

EXACT = 1e-13
"""A residual, or a singular value of unit-norm columns, below this is rounding error."""

MAX_VALUES = 100_000_000

TIES_REMEDY = (
    "If that value is a limit of detection, mark those rows with censored=. Otherwise model "
    "whether a row has it with family='binomial', apart from the size of the other values."
)
_MOST_DRAWS, _MOST_DRAWN = 10_000_000, 400_000_000


class NoNoiseError(InputError):
    """The response is fitted exactly, so the posterior of σ piles up at zero."""


def constant_response(name: str) -> NoNoiseError:
    return NoNoiseError(
        f"{name!r} is constant, so it cannot set the size of the default priors. Give sigma as a "
        "number, or check that this is the right response."
    )


def check_mode(prior: type[Prior] | Prior) -> None:
    if prior.no_mode:
        raise InputError(f"{prior.no_mode} Use fit() and its summary.")


def check_names(problem: Problem) -> None:
    penalties = () if problem.prior.no_mode else problem.prior.penalty(1.0, 1.0).names
    reserved = {f"({name})" for name in ("intercept", *problem.joint.hyperparameters, *penalties)}
    reserved.update(
        f"(corr: {label})" for h in problem.groups.displays().values() for label in h.labels
    )
    if taken := reserved.intersection(problem.names):
        raise InputError(f"Summaries use the name {listed(taken)} themselves. Rename that column.")


def check_draws(draws: int, columns: int, what: str = "columns") -> None:
    if draws > _MOST_DRAWS or draws * columns > _MOST_DRAWN:
        raise InputError(
            f"{draws:,} draws (over all chains) of {columns:,} {what} exceed the limit of "
            f"{_MOST_DRAWN:,} values, or {_MOST_DRAWS:,} draws. Ask for fewer draws or chains."
        )


def check_flat_columns(
    statistics: SufficientStatistics,
    names: tuple[str, ...],
    flat: Array,
    intercept: bool,
    empty: list[str],
) -> None:
    """Refuse linearly dependent columns under a flat prior, whose effects are not identified.

    `empty` names the cells of unpenalised interactions that contain no rows.
    """
    if not flat.any():
        return
    columns = statistics.matrix(intercept)[:, :-1][:, flat]
    flat_names = np.array(names)[flat]
    remedy = "Remove one, or penalise them with Ridge or Lasso."
    if empty:
        remedy = (
            f"No row falls in the cell {listed(empty)}. Drop that interaction, merge levels, or "
            "penalise it with Ridge or Lasso."
        )
    norms = np.linalg.norm(columns, axis=0)
    if len(columns) < len(flat_names):
        raise InputError(
            f"{len(flat_names):,} unpenalised column(s) ({listed(flat_names)}) are linearly "
            f"dependent on only {len(columns) + intercept:,} row(s). {remedy}"
        )
    if not norms.all():
        raise InputError(
            f"The unpenalised column(s) {listed(flat_names[norms == 0])} are constant, so they "
            f"cannot be distinguished from {'the intercept' if intercept else 'zero'}. {remedy}"
        )
    # Values far from zero were rounded relative to their size, not to their spread.
    rounding = 2e-3 * np.sqrt(statistics.total_weight) * np.abs(statistics.mean[:-1][flat])
    R = triangle(np.asfortranarray(columns / np.maximum(norms, rounding)))
    if linalg.lapack.dtrcon(R)[0] * np.abs(R).max() > 1e-8:
        return
    _, singular, directions = np.linalg.svd(R)
    if singular[-1] <= EXACT:
        involved = np.abs(directions[singular <= EXACT]).max(axis=0) > 1e-6
        counting = " (counting the intercept)" if intercept else ""
        raise InputError(
            f"The unpenalised columns {listed(flat_names[involved])} are linearly dependent"
            f"{counting}, so their effects cannot be told apart. "
            f"{remedy}"
        )


def check_learnable(problem: Problem) -> None:
    """Refuse to learn a hyperparameter whose posterior is improper or has no scale."""
    problem.likelihood.check(problem)
    learned, reduced, response = problem.joint.learned, problem.reduced, problem.schema.response
    if any(isinstance(p, HalfStudentT) and not np.all(p.scale) for p in learned.values()):
        raise constant_response(response)
    if (sigma := learned.get(problem.likelihood.sigma_site)) is None:
        return
    if problem.likelihood.robust and is_vague(sigma) and (ties := excessive_ties(problem)):
        raise NoNoiseError(
            f"{ties} Student-t noise would fit those exactly, with σ = 0, and take all other rows "
            f"for outliers, so there is no posterior. Use NormalNoise. {TIES_REMEDY}"
        )
    power = sigma.power if isinstance(sigma, Improper) else None
    needed = 2 if power == 0 else 1
    if reduced.dof < needed - 1e-9:
        raise InputError(
            f"σ cannot be learned: the rows leave {max(reduced.dof, 0):.3g} degrees of freedom "
            f"after the unpenalised parameters, and it needs {needed}. Add rows or give sigma. If "
            "the counts are really weights that sum to 1, pass them as weights."
        )
    y_norm = np.sqrt(reduced.y @ reduced.y + reduced.flat_y @ reduced.flat_y + reduced.leftover)
    rank, residual = 0, np.sqrt(reduced.leftover)
    if residual <= EXACT * y_norm:
        rank, residual = least_squares_residual(reduced)
    if residual > EXACT * y_norm:
        if problem.groups:
            _check_noise_within_groups(problem, power == -1)
        return
    spare_rows = reduced.dof > rank + 1e-9
    improper = spare_rows or power == -1
    narrows = problem.prior.in_sigmas and not len(problem.columns.custom)
    if narrows and np.linalg.norm(reduced.y) > EXACT * y_norm:
        # A prior that narrows with σ forbids σ → 0, unless a learned s can widen it again.
        improper = spare_rows and problem.prior.scale_site in learned
    if improper:
        cause = "is constant" if not y_norm else "is fitted exactly by the columns"
        remedy = _repeats(problem) if y_norm and reduced.X.shape[1] > rank else None
        raise NoNoiseError(
            f"{response!r} {cause}, so there is no noise from which to learn σ. "
            + (
                remedy
                or "Give sigma as a number, or look for a column that repeats the response, and "
                "for repeated rows."
            )
        )


def excessive_ties(problem: Problem) -> str | None:
    """Describe the response's commonest value if it is too common for Student-t noise.

    With k of n rows fitted exactly, the likelihood grows as σ^(ν(n − k) − k) while σ falls to zero.
    """
    rows = problem.training
    values, position = np.unique(rows.net_response, return_inverse=True)
    sizes = np.bincount(position, rows.counts) * ((values == 0) | problem.joint.intercept)
    tied, count = sizes.max(), problem.statistics.count
    if tied - (count - problem.reduced.dof) <= max(problem.noise.least_df * (count - tied), 1):
        return None
    name = f"{rows.schema.response!r}{' less its offset' if rows.schema.has_offset else ''}"
    return f"{name} is {values[sizes.argmax()]:g} in {tied:,.10g} of {count:,.10g} rows."


def check_noise_remains(problem: Problem, sigma: float) -> None:
    """Refuse a robust fit whose σ has fallen to rounding error."""
    statistics = problem.statistics
    spread = statistics.spread(problem.joint.intercept)[-1]
    if sigma < 1e-15 * spread * np.sqrt(statistics.total_weight / statistics.count):
        raise NoNoiseError(
            f"The columns fit most values of {problem.schema.response!r} exactly, so under "
            "Student-t noise σ falls to zero, and there is no posterior. Use NormalNoise."
        )


def _check_noise_within_groups(problem: Problem, jeffreys: bool) -> None:
    rank, residual, y_norm = within_groups(problem)
    spare_rows = problem.statistics.count > rank + 1e-9
    if residual > 100 * EXACT * y_norm or not (spare_rows or jeffreys):
        return
    names = listed(term.name for term in problem.groups.terms)
    raise NoNoiseError(
        f"{problem.schema.response!r} is fitted exactly by the columns and the effects of {names}, "
        "so there is no noise from which to learn σ. "
        + (
            "If it is measured once for each group, fit one row for each, without the random "
            "effect."
            if spare_rows
            else "Leave sigma at its default, or give it as a number."
        )
    )


def within_groups(problem: Problem) -> tuple[int, float, float]:
    """Return the rank and the norms of the residual and of y, with nothing penalised."""
    return problem.by_level.least_squares(problem.joint.intercept, 100 * EXACT)


def _repeats(problem: Problem) -> str | None:
    """Name any repeated rows. With as many columns as rows, only they carry information on σ."""
    if (rows := problem.rows) is None:
        return None
    seen: dict[bytes, list[int]] = {}
    for i, row in enumerate(rows.X[: 2 * rows.X.shape[1] + 2]):
        seen.setdefault((np.append(row, rows.y[i]) + 0.0).tobytes(), []).append(i)
    if same := next((group for group in seen.values() if group[1:]), None):
        return (
            f"The repeated rows {listed(rows.labels[same].tolist())} agree exactly, which says "
            "that σ is zero. Keep only one of them, or give sigma as a number. With that, they may "
            "stay, or become one row with counts."
        )
    if (rows.counts > 1).any():
        return (
            f"The counts of the rows {listed(rows.labels[rows.counts > 1].tolist())} stand for "
            "copies that agree exactly. If they are averages, pass the counts as weights. "
            "Otherwise give sigma as a number."
        )
    return None


def least_squares_residual(reduced: PartialledOut) -> tuple[int, float]:
    """Return the rank of the penalised columns, and the norm of the residual that they leave."""
    norms = np.linalg.norm(reduced.X, axis=0)
    whole = np.sqrt(norms**2 + np.sum(reduced.flat_X**2, axis=0))
    columns = reduced.X[:, norms > 0] / whole[norms > 0]
    if not columns.size:
        return 0, float(np.sqrt(reduced.squares(np.zeros(len(norms)))))
    with cores_for(columns.shape):
        rotated, R, _ = linalg.qr_multiply(columns, reduced.y, mode="right", pivoting=True)
    rank = int(np.sum(np.abs(np.diag(R)) > EXACT))
    return rank, float(np.sqrt(np.sum(rotated[rank:] ** 2) + reduced.leftover))
