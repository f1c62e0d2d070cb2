"""Projection of a fit's draws onto a subset of its columns.

Under additive noise that is weighted least squares on each draw's fitted values, and the noise
absorbs what is left (Piironen, Paasiniemi & Vehtari 2020). Random effects stay in the model, and
adjust under their own prior.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import linalg

from ..._core.joint import JointModel
from ..._core.problem import Problem
from ..._data.rows import Rows, sample_positions
from ..._engine.gaussian.iterative import marginal_of
from ..._engine.mode.step_halving import halved
from ..._util.threads import slices
from ..._util.types import Array, Numeric, Values
from ..predict.predictor import Predictor

NEGLIGIBLE = 1e-7  # A column with less than this share of its norm to itself is dependent.


class ProjectionMetric:
    """The distance between two linear predictors, net of the intercept and random effects."""

    def __init__(self, weighted: Problem, working: bool = False) -> None:
        """With `working`, the problem's response is fitted too. Otherwise it counts as zero."""
        self._marginal = (
            marginal_of(weighted, weighted.joint.hyperparameters) if weighted.groups else None
        )
        self.statistics = (self._marginal.problem if self._marginal else weighted).statistics
        self._working, self._centre = working, self.statistics.centre(weighted.joint.intercept)
        matrix = self.statistics.matrix(weighted.joint.intercept)
        self.X, self.y = matrix[:, :-1], matrix[:, -1] * working
        # A term's columns share a unit, so that what its levels have in common stays as it was.
        term = np.unique(weighted.schema.features.term_of, return_inverse=True)[1]
        norms = np.sqrt(np.bincount(term, np.einsum("ij,ij->j", self.X, self.X)))[term]
        self.norms = np.where(norms > 0, norms, 1.0)

    def basis(self, kept: Array) -> tuple[Array, Array]:
        """Return an orthonormal basis of these columns, and the coefficients that give it."""
        if not len(kept):
            return self.X[:, :0], np.empty((0, 0))
        left, singular, right = linalg.svd(self.X[:, kept] / self.norms[kept], False)
        real = singular > NEGLIGIBLE
        return left[:, real], (right[real] / self.norms[kept]).T / singular[real]

    def change(self, coef: Array, kept: Array, affine: bool) -> tuple[Array, Array, Values]:
        """Return the changes in b, θ and the effects that best replace the dropped columns.

        `coef` has a row for each draw. The working response counts only if `affine` is set.
        """
        change, (basis, inverse) = -coef, self.basis(kept)
        change[:, kept] = 0.0
        affine &= self._working
        change[:, kept] = (affine * self.y @ basis - change @ (self.X.T @ basis)) @ inverse.T
        intercept = affine * self._centre[-1] - change @ self._centre[:-1]
        effects = {
            site: affine * at_zero + np.c_[intercept, change] @ slopes
            for site, (at_zero, slopes) in self._effects.items()
        }
        return intercept, change, effects

    @cached_property
    def _effects(self) -> dict[str, tuple[Array, Array]]:
        """Henderson's solution for each effect, as an affine function of the intercept and θ."""
        if self._marginal is None:
            return {}
        steps = np.append(1.0, np.sqrt(self.statistics.total_weight) / self.norms)
        steps *= np.linalg.norm(self.statistics.factor[:, -1]) / self.statistics.factor[0, 0] or 1.0
        points = np.vstack([0 * steps, np.diag(steps)])
        solutions = [self._marginal.effects(point[0], point[1:]) for point in points]
        stacked = {
            site: np.array([solution[site] for solution in solutions]) for site in solutions[0]
        }
        return {site: (v[0], (v[1:] - v[0]) / steps[:, None]) for site, v in stacked.items()}


class Projector:
    """The projection under additive noise, where one metric serves every set of columns."""

    def __init__(self, problem: Problem, predictor: Predictor) -> None:
        self.predictor, values = predictor, predictor.values
        medians = {name: np.median(values[name], 0) for name in problem.joint.learned}
        self.problem = problem.condition(medians)
        self.mean = values["coef"].mean(axis=0)
        self.kept = np.empty(0, int)

    def move_to(self, kept: Array) -> None:
        self.kept = kept

    @cached_property
    def metric(self) -> ProjectionMetric:
        return ProjectionMetric(self.problem.as_gaussian(self.problem.joint.hyperparameters))

    def projected(self, few: Predictor, exact: bool = False) -> Predictor:
        """Project some or all of the draws. The result's `coef` has only the kept columns."""
        values, metric, kept = few.values, self.metric, self.kept
        intercept, change, effects = metric.change(values["coef"] - self.mean, kept, False)
        centre = metric.change(self.mean[None], kept, True)
        change += centre[1]
        effects = {site: shift + centre[2][site] for site, shift in effects.items()}
        moved = {name: values[name] for name in few.draws}
        moved |= {site: values[site] + shift for site, shift in effects.items()}
        moved["coef"] = values["coef"][:, kept] + change[:, kept]
        if few.joint.intercept:
            moved["intercept"] = values["intercept"] + intercept + centre[0]
        for term in self.problem.groups.terms:
            for site, sd in zip(term.sites, term.sds, strict=True):
                moved[sd] = np.sqrt(values[sd] ** 2 + np.mean(effects[site] ** 2, axis=1))
        joint, moved = self._finished(few, moved, change, exact)
        return Predictor(joint, {name: part[None] for name, part in moved.items()})

    def _finished(
        self, few: Predictor, moved: Values, change: Array, exact: bool
    ) -> tuple[JointModel, Values]:
        noise, values, metric = self.problem.noise, few.values, self.metric
        squares = np.sum((change @ metric.X.T) ** 2, axis=1)
        squares /= np.minimum(noise.standard_variance(values), 3)
        if self.problem.schema.known_noise:  # there is no σ, so the rows gain a scatter
            site, misfit = noise.scatter_site, squares / metric.statistics.total_weight
        else:
            site, misfit = noise.sigma_site, squares / metric.statistics.count
        moved[site] = np.sqrt(values.get(site, 0.0) ** 2 + misfit)
        noise_values = {site: 0.0} | few.joint.likelihood.hyperparameters
        return replace(few.joint, likelihood=type(noise)(noise_values)), moved


class LinkProjector(Projector):
    """The projection under a link function, which fits the full model's `pseudo_response`.

    The posterior mean is projected by Newton's method, and the draws about it to first order. With
    `exact`, each draw is projected by Newton's method too.
    """

    metric: ProjectionMetric

    def __init__(self, problem: Problem, predictor: Predictor) -> None:
        super().__init__(problem, predictor)
        self._model, self._values = self.problem.likelihood, self.problem.joint.hyperparameters
        self._cases = rows = problem.training.marginal()
        self._eta = predictor.mean_linear_predictor(rows)
        self._goal = replace(rows, y=self._model.pseudo_response(self._eta, self._values, rows))
        # The submodel is held as its change in η and in the random effects. It starts with no
        # columns, but the first step is taken from the full model, which is usually nearer.
        centre = problem.statistics.centre(problem.joint.intercept)[:-1]
        self._gap = centre @ self.mean - rows.X @ self.mean
        self._effects = {site: 0 * mean for site, mean in predictor.mean_effects.items()}
        self._about, self._height = 0 * self._eta, self._height_of(self._gap, self._effects)

    def move_to(self, kept: Array) -> None:
        """Move to these columns, which must include the present ones."""
        self.kept, rows = kept, self._cases
        for _ in range(50):
            slopes = self._model.slopes(self._eta + self._about, self._values, self._goal)
            working = self._model.newton_step(self._about, self._values, self._goal, *slopes)
            self.metric = ProjectionMetric(self.problem.reweighted(*working), True)
            intercept, change, effects = self.metric.change(self.mean[None], kept, True)
            gap, effects = intercept + rows.X @ change[0], {s: e[0] for s, e in effects.items()}
            if effects:
                gap += self.problem.groups.contribution(effects, rows.level, rows.varying)
            step, information = gap - self._about, rows.counts * slopes[1] + 1e-300
            self._move_towards(gap, effects)
            if np.average(step**2, weights=information) < 1e-3 and np.abs(step).max() < 1:
                break

    def _move_towards(self, gap: Array, effects: Values) -> None:
        def between(share: float) -> tuple[Array, Values]:
            moved = {s: old + share * (effects[s] - old) for s, old in self._effects.items()}
            return self._gap + share * (gap - self._gap), moved

        share, self._height = halved(lambda share: self._height_of(*between(share)), self._height)
        self._gap, self._effects = between(share)
        self._about = self._gap

    def _height_of(self, gap: Array, effects: Values) -> Numeric:
        """Return the expected log likelihood, plus the log prior of the change in the effects."""
        fit = self._goal.counts @ self._model.kernel(self._eta + gap, self._values, self._goal)
        return (
            fit - sum(np.sum(z**2) for z in self.problem.groups.standardised(effects).values()) / 2
        )

    def _finished(
        self, few: Predictor, moved: Values, change: Array, exact: bool
    ) -> tuple[JointModel, Values]:
        if not exact and few.joint.likelihood.known:
            return few.joint, moved
        every = replace(self._cases, X=np.asarray(self._cases.X[:, self.kept]))
        which = np.arange(len(self._eta)) if exact else sample_positions(len(self._eta), 2000)
        rows, small = self._cases.take(which), every.take(which)
        moved = {name: np.array(part) for name, part in moved.items()}
        for at in slices(few.count, 2**21 // (len(which) * (len(self.kept) + 1))):
            full = Predictor(few.joint, {n: few.values[n][None, at] for n in few.draws})
            reduced = Predictor(few.joint, {name: part[None, at] for name, part in moved.items()})
            eta, projected = full.linear_predictor(rows), reduced.linear_predictor(small)
            if exact:
                change, projected = self._settled(
                    eta, projected, small.against_draws(), full.values
                )
                moved["coef"][at] += change[:, 1:]
                if few.joint.intercept:
                    moved["intercept"][at] += change[:, 0]
            widened = self._model.widened(full.values, eta, projected, rows.against_draws())
            for name, value in widened.items():
                moved.setdefault(name, np.empty(few.count))[at] = value
        return few.joint, moved

    def _settled(
        self, eta: Array, projected: Array, rows: Rows, values: Values
    ) -> tuple[Array, Array]:
        """Return the change in b and θ that brings `projected` nearest to η, and the result."""
        intercept, inverse = self.problem.joint.intercept, self.metric.basis(self.kept)[1]
        centre = self.metric.statistics.centre(intercept)[self.kept]
        axes = np.block(
            [[np.ones((1, 1)), -centre[None] @ inverse], [0 * centre[:, None], inverse]]
        )
        axes = axes[:, int(not intercept) :]
        A = np.c_[np.ones(len(projected)), rows.X] @ axes
        goal = replace(rows, y=self._model.pseudo_response(eta, values, rows))
        total = np.zeros((projected.shape[1], A.shape[1]))

        def height_at(share: Numeric) -> Array:
            return rows.counts[:, 0] @ self._model.kernel(projected + share * shift, values, goal)

        largest = np.inf
        for _ in range(50 if A.size else 0):
            slopes = self._model.slopes(projected, values, goal)
            slope, curvature = ((part * rows.counts).T for part in slopes)
            hessian = (A.T * (curvature[:, None] + 1e-14)) @ A
            step = np.linalg.solve(hessian, (slope @ A)[..., None])[..., 0]
            size = np.abs(shift := A @ step.T).max(axis=0)
            share = 1 / np.maximum(size / 2, 1)
            before, largest = largest, size.max()
            if largest > min(0.5, before / 2):  # Short steps that shrink quickly need no guard.
                share = halved(height_at, height_at(0.0), share)[0]
            total, projected = total + share[:, None] * step, projected + share * shift
            if largest < 1e-4:
                break
        return total @ axes.T, projected


def projector_of(problem: Problem, predictor: Predictor) -> Projector:
    return (LinkProjector if problem.kind.linked else Projector)(problem.main_part, predictor)
