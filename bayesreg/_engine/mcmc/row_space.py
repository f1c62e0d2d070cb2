"""Ridge on far more columns than rows, sampled in the row space of those columns.

A Gaussian prior with one scale does not change under a rotation, and the likelihood sees only the
directions that the rows span. So those directions are the columns of a narrow ridge regression with
the same posterior for everything else. In all other directions the coefficients keep their prior.
"""

from dataclasses import replace

import numpy as np
from scipy import linalg

from ..._core.problem import Problem
from ..._core.refusals import EXACT
from ..._data.encoding.encoding import Encoding
from ..._data.statistics.compressed import SufficientStatistics
from ..._util.threads import parallel_map, slices
from ..._util.types import Array
from ..route import choose_route
from .convergence import Mixing, mixing
from .run import Run


class RowSpace:
    """The `narrow` problem has the columns that are not shrunk, and then the directions."""

    def __init__(self, wide: Problem) -> None:
        self._wide, columns, intercept = wide, wide.columns, wide.joint.intercept
        self._others = np.setdiff1d(np.arange(columns.count), columns.shrunk)
        self._centre = wide.statistics.centre(intercept)[:-1].copy()
        self._centre[self._others] = 0.0
        self._basis = _basis(wide.statistics.matrix(intercept)[:, columns.shrunk] * columns.unit)
        self.narrow = self._narrowed()

    def _narrowed(self) -> Problem:
        wide, others, rank = self._wide, self._others, len(self._basis)
        X, columns = np.asarray(wide.training.X), wide.columns
        directions = (X - self._centre)[:, columns.shrunk] @ (self._basis * columns.unit).T
        names = (
            *np.take(wide.names, others).tolist(),
            *(f"(direction {k + 1})" for k in range(rank)),
        )
        schema = replace(wide.schema, features=Encoding(names))
        X = np.hstack([X[:, others], directions])
        rows = replace(wide.training, schema=schema, X=X, borrowed=False)
        shrunk, custom = len(others) + np.arange(rank), np.searchsorted(others, columns.custom)
        columns = replace(
            columns, shrunk=shrunk, unit=np.ones(rank), custom=custom, count=len(names)
        )
        data = replace(wide.data, _schema=schema, _statistics=SufficientStatistics.of(rows))
        return wide.on(data, rows, replace(wide.joint, prior=replace(wide.prior, columns=columns)))

    def widened(self, run: Run, random: np.random.Generator) -> Run:
        """Convert a run of the narrow problem to one of the wide problem."""
        columns, start = self._wide.columns, int(self._wide.joint.intercept)
        draws = run.draws | {"coef": self._coef(run, random)}
        ess, r_hat = mixing(draws["coef"])
        stop = start + self.narrow.columns.count
        # A coefficient is mostly a fresh draw from its prior, which would hide a slow direction.
        directions = slice(start + len(self._others), stop)
        ess[columns.shrunk] = np.minimum(ess[columns.shrunk], run.mixing.ess[directions].min())
        r_hat[columns.shrunk] = np.maximum(
            r_hat[columns.shrunk], run.mixing.r_hat[directions].max()
        )
        parts = [Mixing(ess, r_hat), Mixing(*(part[stop:] for part in run.mixing))]
        if start:
            draws["intercept"] = draws["intercept"] - draws["coef"] @ self._centre
            parts.insert(0, mixing(draws["intercept"][..., None]))
        route = f"{run.route}, {choose_route(self._wide).description}"
        together = Mixing(*map(np.concatenate, zip(*parts, strict=True)))
        return run._replace(draws=draws, mixing=together, route=route)

    def for_rows(self, run: Run, X: Array, random: np.random.Generator) -> tuple[Run, Array]:
        """Return a narrow run and narrow columns that give these new rows their linear predictor.

        Outside the row space, the new rows span a few directions of their own.
        """
        joint, columns = self._wide.joint, self._wide.columns
        scaled = (X - self._centre)[:, columns.shrunk] * columns.unit
        along = scaled @ self._basis.T
        outside = np.transpose(np.linalg.qr((scaled - along @ self._basis).T, mode="r"))
        scale, coef = joint.scales(joint.fixed | run.draws)[1], run.draws["coef"]
        z = random.standard_normal((*coef.shape[:2], outside.shape[1]))
        draws = run.draws | {"coef": np.concatenate([coef, np.asarray(scale)[..., None] * z], 2)}
        return run._replace(draws=draws), np.hstack([X[:, self._others], along, outside])

    def _coef(self, run: Run, random: np.random.Generator) -> Array:
        joint, columns, basis = self._wide.joint, self._wide.columns, self._basis
        shape = run.draws["coef"].shape[:2]
        scale = np.broadcast_to(joint.scales(joint.fixed | run.draws)[1], shape).reshape(-1, 1)
        others, along = np.hsplit(run.draws["coef"].reshape(len(scale), -1), [len(self._others)])
        coef = np.empty((len(scale), columns.count))
        coef[:, self._others] = others

        def fill(work: tuple[slice, np.random.Generator]) -> None:
            at, stream = work
            prior = scale[at] * stream.standard_normal((len(scale[at]), len(columns.shrunk)))
            coef[at, columns.shrunk] = columns.unit * (
                prior + (along[at] - prior @ basis.T) @ basis
            )

        blocks = slices(len(coef), max(2**20 // columns.count, 32))
        parallel_map(fill, list(zip(blocks, random.spawn(len(blocks)), strict=True)), most=4)
        return coef.reshape(*shape, -1)


def _basis(rows: Array) -> Array:
    """Return orthonormal rows that span these, without the directions of rounding error."""
    _, singular, basis = linalg.svd(rows, full_matrices=False, check_finite=False)
    real = singular > EXACT * (np.abs(basis) @ np.linalg.norm(rows, axis=0))
    real[0] = True  # A prior needs a column, even if all are constant.
    # An SVD's signs are arbitrary; fixing them makes equivalent data give the same draws.
    signs = np.where(basis @ np.cos(np.arange(basis.shape[1])) < 0, -1.0, 1.0)
    return (signs[:, None] * basis)[real]
