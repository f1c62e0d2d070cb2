"""Where there is no answer. A sampler cannot see these, so they are refused before it starts."""

from typing import Any

import numpy as np
from scipy import linalg

from .._data.compressed import Statistics
from .._data.design import Design, Schema
from .._data.qr import triangle
from .._data.reduced import Reduced
from .._util.errors import InputError, listed
from .._util.types import Array
from ..model import Spec
from ..models.noise import Noise
from .hyper import HalfStudentT, Improper

EXACT = 1e-13
"""A residual, or a singular value of unit-norm columns, below this is rounding error."""

MAX_VALUES = 100_000_000
MAX_LOCAL_COLUMNS = 2_000
_RESERVED = ("intercept", "sigma", "prior_scale", "penalty", "scatter", "nu", "slab_scale")


class NoNoiseError(InputError):
    """The response is fitted exactly, so the posterior of σ piles up at zero."""


def check_combination(noise: Noise, sigma: Any, schema: Schema, rows: Design | None) -> None:
    known = "row_sigma" in schema.row_arguments
    if known and sigma is not None:
        raise InputError(
            "row_sigma gives every row's standard deviation, so sigma has no meaning. To learn a "
            "common factor pass weights=1/row_sigma**2; for extra scatter, "
            "NormalNoise(scatter=True)."
        )
    if noise.scatter is not False and not known:
        raise InputError(
            "scatter adds τ² to known variances, so it needs row_sigma: without that, τ cannot be "
            "told from σ."
        )
    if noise.terms is not None and known:
        raise InputError(
            "terms learns each row's σ_i, and row_sigma says that they are known. Drop one, or "
            "pass weights=1/row_sigma**2 to learn a departure from them."
        )
    if rows is None and not noise._plain:
        raise InputError(
            f"{noise!r} needs every row, and a Compressed keeps none. Fit the table itself."
        )


def check_names(names: tuple[str, ...]) -> None:
    if taken := {f"({name})" for name in _RESERVED}.intersection(names):
        raise InputError(f"Summaries use the name {listed(taken)} themselves. Rename that column.")


def check_noise_terms(rows: Design) -> None:
    names = np.array(rows.schema.noise.names)
    if not len(names):
        raise InputError("The noise terms have no column that varies. Name one, or drop terms.")
    spread = np.ptp(rows.Z, axis=0)
    if (wrong := (spread < 1e-50) | (spread > 1e50)).any():
        raise InputError(
            f"The noise term {listed(names[wrong])} is constant, so it is σ again, or is too large "
            "or small to use. Remove or rescale it."
        )


def check_size(draws: int, columns: int, local: bool) -> None:
    if draws * max(columns, 10) > MAX_VALUES:
        raise InputError(
            f"{draws:,} draws (over all chains) of {columns:,} columns pass the limit of "
            f"{MAX_VALUES:,} values, or {MAX_VALUES // 10:,} draws. Ask for fewer draws or chains."
        )
    if local and columns > MAX_LOCAL_COLUMNS:
        raise InputError(
            f"The horseshoe's limit is {MAX_LOCAL_COLUMNS:,} columns, and the design has "
            f"{columns:,}. Select fewer, or use Ridge or Lasso."
        )


def check_flat_columns(
    statistics: Statistics, names: tuple[str, ...], flat: Array, intercept: bool
) -> None:
    """Under a flat prior, dependent columns leave a direction that nothing determines."""
    if not flat.any():
        return
    columns = statistics.matrix(intercept)[:, :-1][:, flat]
    flat_names = np.array(names)[flat]
    remedy = "Remove one, or penalise them with Ridge or Lasso."
    norms = np.linalg.norm(columns, axis=0)
    if len(columns) < len(flat_names):
        raise InputError(
            f"{len(flat_names):,} unpenalised column(s) ({listed(flat_names)}) are linearly "
            f"dependent on only {len(columns) + intercept:,} row(s). {remedy}"
        )
    if not norms.all():
        raise InputError(
            f"The unpenalised column(s) {listed(flat_names[norms == 0])} are constant, so they "
            f"cannot be told from {'the intercept' if intercept else 'zero'}. {remedy}"
        )
    # Values far from zero were rounded relative to their size, not to their spread.
    rounding = 2e-3 * np.sqrt(statistics.total_weight) * np.abs(statistics.mean[:-1][flat])
    R = triangle(np.asfortranarray(columns / np.maximum(norms, rounding)))
    if linalg.lapack.dtrcon(R)[0] * np.abs(R).max() > 1e-8:
        return
    _, singular, directions = np.linalg.svd(R)
    if singular[-1] <= EXACT:
        involved = np.abs(directions[singular <= EXACT]).max(axis=0) > 1e-6
        raise InputError(
            f"The unpenalised columns {listed(flat_names[involved])} are linearly dependent"
            f"{' (counting the intercept)' * intercept}, so their effects cannot be told apart. "
            f"{remedy}"
        )


def check_learnable(spec: Spec, reduced: Reduced, response: str) -> None:
    """Refuse to learn a hyperparameter whose posterior is improper or has no scale."""
    learned = spec.learned
    for name, prior in learned.items():
        if isinstance(prior, HalfStudentT) and not np.all(prior.scale):
            raise NoNoiseError(
                f"{response!r} is constant, so it cannot set the size of {name}. Give {name} as a "
                "number, or check that this is the right response."
            )
    y_norm = np.sqrt(reduced.y @ reduced.y + reduced.flat_y @ reduced.flat_y + reduced.leftover)
    if spec.prior.local and not y_norm:
        raise InputError(f"{response!r} is constant, so it cannot set the size of the slab.")
    if "sigma" not in learned:
        return
    power = learned["sigma"].power if isinstance(learned["sigma"], Improper) else None
    needed = 2 if power == 0 else 1
    if reduced.dof < needed - 1e-9:
        raise InputError(
            f"σ cannot be learned: the rows leave {max(reduced.dof, 0):.3g} degrees of freedom "
            f"after the unpenalised parameters, and it takes {needed}. Add rows or give sigma. If "
            "the counts are really weights that sum to 1, pass them as weights."
        )
    if np.sqrt(reduced.leftover) > EXACT * y_norm:
        return
    rank, residual = least_squares_residual(reduced)
    if residual > EXACT * y_norm:
        return
    spare_rows = reduced.dof > rank + 1e-9
    improper = spare_rows or power == -1
    if spec.scale_by_sigma and np.linalg.norm(reduced.y) > EXACT * y_norm:
        # A prior that narrows with σ forbids σ → 0, unless a learned s can widen it again.
        improper = spare_rows and "prior_scale" in learned
    if improper:
        cause = "is constant" if not y_norm else "is fitted exactly by the columns"
        raise NoNoiseError(
            f"{response!r} {cause}, so there is no noise from which to learn σ. Give sigma as a "
            "number, or look for a column that repeats the response, and for repeated rows."
        )


def least_squares_residual(reduced: Reduced) -> tuple[int, float]:
    """The rank of the penalised columns, and the norm of what they cannot fit."""
    norms = np.linalg.norm(reduced.X, axis=0)
    whole = np.sqrt(norms**2 + np.sum(reduced.flat_X**2, axis=0))
    columns = reduced.X[:, norms > 0] / whole[norms > 0]
    if not columns.size:
        return 0, float(np.sqrt(reduced.squares(np.zeros(len(norms)))))
    rotated, R, _ = linalg.qr_multiply(columns, reduced.y, mode="right", pivoting=True)
    rank = int(np.sum(np.abs(np.diag(R)) > EXACT))
    return rank, float(np.sqrt(np.sum(rotated[rank:] ** 2) + reduced.leftover))
