"""Rival accounts of the noise, each refitted roughly and scored by its log likelihood for y."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from ..._core.remedies import Option, Remedy, Response
from ..._data.formula.expressions import quoted
from ..._util.types import Array
from .cases import Cases, orthonormal
from .working_model import WorkingModel, random_effects

_MOST_ERROR = 1.1  # Another scale may make the root mean square error this many times as large.
_STEPS = 6


class Refit(NamedTuple):
    """A rough fit: its log likelihood less its extra parameters, its means, and its residuals."""

    score: float
    mean: Array
    residual: Array


class Regression:
    """The model's columns and random effects, to which any response can be fitted."""

    def __init__(self, cases: Cases) -> None:
        X, self.y = np.asarray(cases.rows.X), cases.rows.y
        self._fixed = orthonormal(np.column_stack([np.ones(len(X)), X - X.mean(axis=0)]))
        self._random = random_effects(cases)[0] * np.median(cases.weights)
        self._noise_terms = cases.rows.Z

    def fitted(self, response: Array, sds: Array | None = None) -> Array:
        """Fit by weighted least squares, given each case's relative sd."""
        model = WorkingModel(self._fixed, self._random, response)
        return model.fitted() if sds is None else model.weighted(1 / sds).fitted() * sds

    def gaussian(self, response: Array | None = None, terms: Array | None = None) -> Refit:
        """Fit Gaussian noise whose log sd is linear in the model's noise terms and these."""
        z = self.y if response is None else response
        Z = self._noise_terms if terms is None else np.column_stack([self._noise_terms, terms])
        mean, sds = self.fitted(z), np.ones(len(z))
        for _ in range(2 if Z.size else 0):
            sds = noise_sds(z - mean, Z)
            mean = self.fitted(z, sds / np.exp(np.mean(np.log(sds))))
        sds = sds * np.sqrt(np.mean(((z - mean) / sds) ** 2) + 1e-300)
        score = -np.log(sds).sum() - len(z) * (1 + np.log(2 * np.pi)) / 2 - Z.shape[1]
        return Refit(score, mean, (z - mean) / sds)

    def student(self) -> Refit:
        """Fit Student-t noise by the EM algorithm, at the best of a few degrees of freedom."""
        fits = []
        for df in (2.5, 4.0, 8.0):
            weights = np.ones(len(self.y))
            for _ in range(_STEPS):
                mean = self.fitted(self.y, weights**-0.5)
                scale = np.sqrt(weights @ (self.y - mean) ** 2 / weights.sum() + 1e-300)
                t = (self.y - mean) / scale
                weights = (df + 1) / (df + t**2)
            constant = gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(df * np.pi * scale**2) / 2
            fits.append(Refit(np.sum(constant - (df + 1) / 2 * np.log1p(t**2 / df)) - 1, mean, t))
        return max(fits, key=lambda fit: fit.score)

    def lognormal(self) -> Refit:
        logs = np.log(self.y)
        score, mean, residual = self.gaussian(logs)
        return Refit(score - logs.sum(), np.exp(mean) * np.mean(np.exp(logs - mean)), residual)

    def gamma(self) -> Refit:
        """Fit a gamma regression with a log link, whose working weights are all equal."""
        logs = np.log(self.y)
        eta = self.fitted(logs)
        for _ in range(_STEPS):
            eta = self.fitted(eta + np.expm1(np.minimum(logs - eta, 2.0)))
        gap = np.minimum(logs - eta, 30.0)
        s = max(np.mean(np.expm1(gap) - gap), 1e-12)
        shape = (3 - s + np.sqrt((s - 3) ** 2 + 24 * s)) / (12 * s)  # nearly its maximum likelihood
        each = shape * (np.log(shape) + gap - np.exp(gap)) - gammaln(shape) - logs
        return Refit(each.sum(), np.exp(eta), np.expm1(gap) * np.sqrt(shape))


def noise_sds(residual: Array, terms: Array) -> Array:
    """Return the sds whose logs are linear in these terms, by Fisher scoring."""
    basis = orthonormal(np.column_stack([np.ones(len(terms)), terms - terms.mean(axis=0)]))
    logs = np.full(len(residual), np.log(residual.std() + 1e-300))
    least = logs[0] - 8  # A term that fits some cases exactly would take their sd to zero.
    for _ in range(30):
        step = basis @ (((residual / np.exp(np.maximum(logs, least))) ** 2 - 1) @ basis) / 2
        logs += step / max(1.0, (largest := np.abs(step).max()))
        if largest < 0.01:
            break
    return np.exp(np.maximum(logs, least))


def with_other_scales(
    cases: Cases,
    remedies: Iterable[Remedy],
    refit: Callable[[Regression], Refit],
    is_cured: Callable[[Cases], bool],
) -> Iterator[Remedy]:
    """Yield some remedies, after any scale for y that predicts better than their `refit` does.

    A scale must also cure the symptom, and must not make the error in the units of y much worse.
    """
    remedies, scales = list(remedies), []
    if _may_be_rescaled(cases):
        regression, name = Regression(cases), cases.problem.schema.response
        present = regression.gaussian()
        most = _MOST_ERROR * np.linalg.norm(regression.y - present.mean)
        log = Remedy((Response(f"log({quoted(name)})"),), f"fitted the logarithm of {name}")
        gamma = Remedy((Option("family", "gamma"),), "used a gamma likelihood with a log link")
        # The gamma must be clearly better than the log, which goes with every kind of noise.
        for remedy, fit, handicap in (
            (log, regression.lognormal(), 0),
            (gamma, regression.gamma(), 2),
        ):
            good = fit.score > present.score + 2 and np.linalg.norm(regression.y - fit.mean) <= most
            if good and is_cured(cases.refitted(fit.mean, fit.residual)):
                scales.append((fit.score - handicap, remedy))
    scales.sort(key=lambda scale: -scale[0])
    to_beat = refit(regression).score if scales and remedies else -np.inf
    yield from (remedy for score, remedy in scales if score > to_beat)
    yield from remedies
    yield from (remedy for score, remedy in scales if score <= to_beat)


def changes_the_scale(remedy: Remedy | None) -> bool:
    """Return whether a remedy leads to residuals so different that these say nothing of them."""
    changes = remedy.changes if remedy else ()
    return any(isinstance(c, Response) or "family" in (c.flags or ()) for c in changes)


def _may_be_rescaled(cases: Cases) -> bool:
    """Return whether y is a positive column as it stands, in whose units nothing else is given."""
    problem, schema = cases.problem, cases.problem.schema
    if not (cases.is_narrow and (model := cases.trial.call.model)) or schema.computed_response:
        return False
    in_its_units = model.priors or model._chosen().keys() & problem.joint.hyperparameters.keys()
    of_rows = schema.row_arguments.keys() - {"counts"} or schema.has_offset
    plain = not (problem.kind.linked or in_its_units or of_rows or problem.choices.plug_in_sigma)
    return plain and model.group_scale is None and bool(problem.training.y.min() > 0)
