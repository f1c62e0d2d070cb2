"""The record behind a `Posterior`, and the steps that make one."""

import hashlib
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib import metadata

import numpy as np

from .. import __version__
from .._core.problem import Problem
from .._engine.mode.solve import with_plug_in_sigma
from .._engine.posterior.sample import Run, Settings, sample
from .._report.display import Statements
from .._report.wording import state_priors
from .._results.estimate import Estimate, estimate
from .._util.errors import ConvergenceWarning, warn
from .._util.threads import slices
from .._util.types import Values
from .diagnostics import Diagnostics, diagnose
from .predictive import Predictor, Rows


@dataclass(frozen=True, eq=False)
class Fit:
    problem: Problem  # with each learned hyperparameter held at its posterior median
    run: Run
    estimate: Estimate | None
    priors: Statements
    diagnostics: Diagnostics
    settings: Settings
    versions: dict[str, str]
    stored_hash: str | None = None

    @property
    def draws(self) -> Values:
        return self.run.draws

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.problem.spec, self.draws)

    def training_rows(self, purpose: str) -> Rows:
        arguments = self.problem.model_arguments(self.problem.needing_rows(purpose))
        return Rows(arguments["X"], arguments["row_scale"], arguments["Z"])

    @cached_property
    def data_hash(self) -> str:
        """SHA-256 of the numbers that were fitted: the rows, or else their compressed form."""
        if self.stored_hash:
            return self.stored_hash
        parts = [self.problem.statistics.origin, self.problem.statistics.factor]
        if self.problem.rows is not None:
            rows = self.problem.needing_rows("A hash")
            parts = [
                p for p in (rows.X, rows.y, rows.weights, rows.counts, rows.Z) if p is not None
            ]
        digest = hashlib.sha256()
        for part in parts:
            for block in slices(len(part), 4096):
                digest.update(part[block].astype("<f8").tobytes())
        return digest.hexdigest()

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "predictor"}


def parameter_labels(problem: Problem, draws: Values) -> list[str]:
    """A name for each column of `side_by_side(draws)`."""
    penalized = [name for name, kept in zip(problem.names, problem.penalized, strict=True) if kept]
    vectors = {
        "coef": problem.names,
        "noise_coef": [f"(noise: {name})" for name in problem.schema.noise.names],
        "local_scale": [f"(local_scale: {name})" for name in penalized],
    }
    return [label for name in draws for label in vectors.get(name, [f"({name})"])]


def run_fit(problem: Problem, settings: Settings) -> Fit:
    if problem.choices.plug_in_sigma:
        problem = with_plug_in_sigma(problem)
    run = sample(problem, settings)
    diagnostics = diagnose(problem, run, parameter_labels(problem, run.draws))
    for sentence in diagnostics._sampling:
        warn(sentence, ConvergenceWarning)
    for sentence in diagnostics._misfit:
        warn(sentence)

    learned = tuple(name for name in run.draws if name in problem.spec.learned)
    held = problem.holding({name: np.median(run.draws[name], axis=(0, 1)) for name in learned})
    mode = None
    if problem.spec.prior.power is not None:
        bias = float(np.mean(run.draws.get("intercept", 0.0)))
        means = bias, run.draws["coef"].mean(axis=(0, 1))
        mode = estimate(held, learned, means if learned else None)
    return Fit(held, run, mode, state_priors(problem), diagnostics, settings, dict(_versions()))


@lru_cache(maxsize=1)
def _versions() -> dict[str, str]:
    return {"bayesreg": __version__} | {n: metadata.version(n) for n in ("numpyro", "jax", "numpy")}
