"""Whether a fit can be trusted, in numbers and in sentences that name a remedy."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from ..._core.problem import Problem
from ..._core.refusals import least_squares_residual, two_valued, within_groups
from ..._engine.mcmc.convergence import MAX_R_HAT, MIN_ESS
from ..._engine.mcmc.run import Run
from ..._util.console import encodable
from ..summaries.inclusion import largest_error
from .dispersion import misdispersed


@dataclass(frozen=True, repr=False)
class Diagnostics:
    divergences: int
    min_ess: float
    """The least bulk effective sample size over all parameters."""
    max_r_hat: float
    route: str
    """How the draws were made, with any restart or longer run."""
    chi_square: tuple[float, float] | None
    """Where the noise is known: χ² of the least-squares fit, and its degrees of freedom."""
    _sampling: tuple[str, ...]
    _misfit: tuple[str, ...]
    _cautions: tuple[str, ...] = ()  # what the rest of the table says against the model
    inclusion_mcse: float | None = None
    """For the spike and slab: the largest Monte Carlo error of an inclusion probability."""

    @property
    def problems(self) -> list[str]:
        return [*self._sampling, *self._misfit]

    @property
    def ok(self) -> bool:
        return not self.problems

    def _lines(self) -> list[str]:
        verdict = "Diagnostics are fine" if self.ok else "DO NOT TRUST THIS FIT YET"
        verdict = "The sampler converged" if self.ok and self._cautions else verdict
        lines = [
            f"{verdict}: largest R̂ {self.max_r_hat:.3f}, least ESS {self.min_ess:,.0f}, "
            f"{self.divergences:,} divergences."
        ]
        if self.chi_square:
            value, dof = self.chi_square
            lines.append(f"χ² is {value:,.1f} on {dof:,.10g} df (χ²/df = {value / dof:.2f}).")
        if self.inclusion_mcse is not None:
            lines.append(
                f"The Monte Carlo error of inclusion is at most {self.inclusion_mcse:.3f}."
            )
        return lines + self.problems + [f"CAUTION: {text}" for text in self._cautions]

    def __repr__(self) -> str:
        return encodable("\n".join([*self._lines(), self.route]))


def diagnose(problem: Problem, run: Run, labels: list[str]) -> Diagnostics:
    """`labels` name the parameters of `run.mixing`."""
    ess, r_hat = run.mixing
    divergences = int(np.sum(run.statistics.get("diverging", 0)))
    chains, draws, _ = run.draws["coef"].shape
    problems = list(run.doubts)
    options = " or ".join(problem.joint.fixable)
    narrower = f"narrow the prior on {options}" if options else "use Ridge"
    if divergences:
        problems.append(
            f"{divergences:,} of {chains * draws:,} draws diverged, so part of the posterior may "
            f"be missed. Leave warmup at its default, or {narrower}."
        )
    if draws < 4:
        problems.append("There are too few draws to judge. Use the default draws=1000.")
    elif run.statistics and np.isnan(ess).any():
        problems.append(
            f"The draws of {labels[int(np.isnan(ess).argmax())]} never move. Leave warmup at its "
            f"default, and check the units of {options or 'the columns'}."
        )
    if (r_hat > MAX_R_HAT).any():
        worst = int(np.nanargmax(r_hat))
        problems.append(
            f"The chains disagree on {labels[worst]} (R̂ {r_hat[worst]:.3f}, above {MAX_R_HAT}). "
            "Raise draws; if it stays high the posterior has several modes, so "
            + (f"fix {options}." if options else "use Ridge.")
        )
    if (ess < MIN_ESS).any():
        worst = int(np.nanargmin(ess))
        enough = int(np.ceil(1.5 * draws * MIN_ESS / ess[worst] / 100) * 100)
        problems.append(
            f"{labels[worst]} has an effective sample size of {ess[worst]:.0f}, below {MIN_ESS}, "
            f"so its interval is rough. Use draws={enough} or more."
        )
    known = ~np.isnan(ess)
    chi_square = _chi_square(problem)
    misfit = _misfit(problem, *chi_square) if chi_square else misdispersed(problem, run)
    return Diagnostics(
        divergences,
        float(ess[known].min()) if known.any() else np.nan,
        float(np.max(r_hat[known])) if known.any() else np.nan,
        " ".join([f"{run.route[0].upper()}{run.route[1:]}.", *run.notes]),
        chi_square,
        tuple(problems),
        tuple(filter(None, [two_valued(problem), misfit])),
        inclusion_mcse=largest_error(problem, run.draws["coef"]),
    )


def _chi_square(problem: Problem) -> tuple[float, float] | None:
    """Of the unpenalised fit, whose residuals have the χ² distribution whatever the prior."""
    if problem.family:
        return None
    likelihood = problem.noise
    if not likelihood.known or likelihood.robust or problem.choices.plug_in_sigma:
        return None
    if not likelihood.compresses:
        rows = problem.training("χ²")[2]
        problem = problem.reweighted(
            likelihood.working_weights(likelihood.hyperparameters, rows, None)
        )
    if problem.groups:
        rank, residual, _ = within_groups(problem)
        dof = problem.statistics.count - rank
    else:
        rank, residual = least_squares_residual(problem.reduced)
        dof = problem.reduced.dof - rank
    return (float(residual / problem.sigma) ** 2, float(dof)) if dof >= 1 else None


def _misfit(problem: Problem, value: float, dof: float) -> str | None:
    """Clear means beyond chance and also large: on many rows any rounded σ is beyond chance."""
    chance = chdtrc(dof, value)
    if value > 1.5 * dof and chance < 0.01:
        finding, effect = "more", "narrow"
    elif value < 0.4 * dof and chance > 0.999 and dof >= 5:
        finding, effect = "less", "wide"
    else:
        return None
    remedy = "Check sigma, or leave it out to learn it."
    if known := problem.schema.known_noise:
        remedy = "Check that row_sigma holds standard deviations, not variances."
        if known == "row_cov":
            remedy = "Check that row_cov holds variances and covariances, in the order of the rows."
        if finding == "more":
            remedy += " For real scatter between rows use NormalNoise(scatter=True), or --scatter."
    return (
        f"The rows scatter {finding} than the stated noise allows (χ² {value:,.1f} on {dof:,.10g} "
        f"df), so the intervals are too {effect}. {remedy}"
    )
