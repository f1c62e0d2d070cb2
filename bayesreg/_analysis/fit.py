"""The record behind a `Posterior`, and the steps that make one."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from importlib import metadata

import numpy as np

from .. import __version__
from .._core.call import Call
from .._core.cumulative import THRESHOLD
from .._core.findings import Cautions, Finding, warn_of
from .._core.problem import Problem
from .._data.design import Design
from .._engine.mcmc.convergence import Mixing, mixing
from .._engine.mcmc.run import Foresee, Run, Settings, medians
from .._engine.mcmc.sample import sample
from .._engine.mode.plug_in_sigma import with_plug_in_sigma
from .._engine.mode.quadratic import Mode
from .._engine.mode.solve import find_mode
from .._linalg.sparse import pieces
from .._util.types import Array, Values
from .checks.diagnostics import Diagnostics, diagnose
from .predict.predictor import Predictor
from .summaries.statements import state_priors


@dataclass(frozen=True, eq=False)
class Fit:
    problem: Problem
    run: Run
    mode: Mode | None  # the mode of `at_medians`
    priors: dict[str, str]
    diagnostics: Diagnostics
    settings: Settings
    versions: dict[str, str]
    stored_hash: str | None = None
    projected: bool = False  # Its draws are another fit's, projected onto fewer terms.
    projected_rows: Design | None = None  # the rows of that fit, for the averages of a projection
    projected_error: tuple[float, float] | None = None  # the held-out rmse, and that of that fit
    labels: Mapping[str, str] = field(default_factory=dict)  # a reader's names for the columns
    call: Call | None = None  # None for a loaded fit or a projection
    steps: tuple[Finding, ...] = ()  # the findings whose remedies led to this fit, in order
    stored_cautions: Cautions | None = None  # those of a loaded fit or of a projection
    stored_noise_variance: Array | None = None  # its draws, for a mixed model saved without rows

    @property
    def draws(self) -> Values:
        return self.run.draws

    @property
    def as_called(self) -> Call:
        """The call that made this fit. That of a loaded fit has no table."""
        return self.call or Call.without_table(self.problem)

    @property
    def learned(self) -> tuple[str, ...]:
        return tuple(name for name in self.draws if name in self.problem.joint.hyperparameters)

    @cached_property
    def at_medians(self) -> Problem:
        """The problem whose mode is the MAP, with the `medians` and any of that mode's gaps."""
        return self.problem.condition(self._drawn_medians | (self.mode.gaps if self.mode else {}))

    @property
    def medians(self) -> Values:
        """Every hyperparameter, at its posterior median if it was learned, and θ at its mean."""
        held = self.at_medians.joint.hyperparameters | self._drawn_medians
        return held | {"coef": self.predictor.mean_coef}

    @cached_property
    def _drawn_medians(self) -> Values:
        return medians(self.problem, self.draws)

    @property
    def reported_draws(self) -> Values:
        """The draws as results show them, with any thresholds in the intercept's place."""
        return self.problem.likelihood.reported(self.draws)

    @property
    def main_part(self) -> "Fit":
        """The fit of `Problem.main_part`, which has the same draws."""
        part = self.problem.main_part
        return self if part is self.problem else replace(self, problem=part)

    @property
    def averaged_rows(self) -> Design | None:
        """The rows over which marginal means are averaged by default."""
        return self.problem.training if self.problem.rows else self.projected_rows

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.problem.joint, self.draws | self.run.effects)

    @cached_property
    def data_hash(self) -> str:
        """The SHA-256 of the numbers that were fitted: the rows, or else their compressed form."""
        if self.stored_hash:
            return self.stored_hash
        parts = [self.problem.statistics.origin, self.problem.statistics.factor]
        if self.problem.rows is not None:
            rows = self.problem.training
            parts = [rows.X, rows.y, *rows.arrays().values()]
            if rows.row_cov:  # in place of the weights, whose last bits depend on the machine
                parts[2:3] = rows.row_cov.matrix.data, rows.row_cov.matrix.indices
        digest = hashlib.sha256()
        for part in parts:
            for piece in pieces(part):
                digest.update(piece)
        return digest.hexdigest()

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "predictor"}


def parameter_labels(problem: Problem, draws: Values) -> list[str]:
    """Return a name for each column of `side_by_side(draws)`."""
    vectors = {"coef": problem.names, THRESHOLD: problem.intercept_labels} | {
        name: [f"({hyper.prefix or name}: {label})" for label in hyper.labels]
        for name, hyper in problem.displays.items()
        if hyper.dimension
    }
    return [label for name in draws for label in vectors.get(name, [f"({name})"])]


def draw(problem: Problem, settings: Settings, foresee: Foresee | None = None) -> Run:
    """Sample with any treatment's fitted values as columns and fold those into the coefficients."""
    if (adjusted := problem.adjusted(rows=False)) is problem:
        return sample(problem, settings, foresee)
    run = sample(adjusted, settings, foresee)
    coef, start = problem.folded(run.draws["coef"]), int(problem.joint.intercept)
    stop = start + len(adjusted.names)
    parts = zip(run.mixing, mixing(coef), strict=True)
    mixed = Mixing(*(np.r_[old[:start], new, old[stop:]] for old, new in parts))
    return run._replace(draws=run.draws | {"coef": coef}, mixing=mixed)


def run_fit(problem: Problem, settings: Settings, call: Call, foresee: Foresee | None) -> Fit:
    problem = with_plug_in_sigma(problem)
    run = draw(problem, settings, foresee)
    diagnostics = diagnose(problem, run, parameter_labels(problem, run.draws), call)
    warn_of(diagnostics._findings)
    mode = None
    if not problem.prior.no_mode:
        intercept = float(np.mean(run.draws.get("intercept", 0.0)))
        effects = {site: draws.mean(axis=(0, 1)) for site, draws in run.effects.items()}
        mean = Mode(intercept, run.draws["coef"].mean(axis=(0, 1)), effects=effects)
        held = problem.condition(medians(problem, run.draws))
        mode = find_mode(held, mean if problem.joint.learned else None)
    priors = state_priors(problem)
    return Fit(problem, run, mode, priors, diagnostics, settings, dict(_versions()), call=call)


@lru_cache(maxsize=1)
def _versions() -> dict[str, str]:
    return {"bayesreg": __version__} | {n: metadata.version(n) for n in ("numpyro", "jax", "numpy")}
