"""Whether a fit can be trusted, in numbers and in sentences that name a remedy."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ..._core.call import Call
from ..._core.findings import Cautions, Finding, Severity
from ..._core.problem import Problem
from ..._core.remedies import Argument, Remedy
from ..._engine.mcmc.convergence import MAX_R_HAT, MIN_ESS
from ..._engine.mcmc.run import Run, Settings
from ..._util.console import encodable
from ..summaries.inclusion import largest_error
from .dispersion import misdispersion
from .errors_in_x import overstated_errors
from .misfit import binary_response, chi_square, chi_square_sentence, excess_scatter
from .trial import Trial


@dataclass(frozen=True, repr=False)
class Diagnostics:
    """The sampler's convergence diagnostics, and any reasons not to trust the fit."""

    divergences: int
    min_ess: float
    """The smallest bulk effective sample size over all parameters."""
    max_r_hat: float
    route: str
    """How the draws were made, with any restart or longer run."""
    chi_square: tuple[float, float] | None
    """The χ² of the least-squares fit and its degrees of freedom, if the noise is known."""
    _findings: tuple[Finding, ...]
    inclusion_mcse: float | None = None
    """The largest Monte Carlo error of an inclusion probability, for the spike and slab."""
    _check: Callable[[], Cautions] = field(default=Cautions, compare=False)

    @property
    def problems(self) -> list[str]:
        """A list of sentences, each with a reason not to trust the fit and its remedy."""
        return self._texts(Severity.SAMPLING) + self._texts(Severity.MISFIT)

    @property
    def ok(self) -> bool:
        """Whether the fit has no `problems`."""
        return not self.problems

    @property
    def cautions(self) -> list[str]:
        """A list of sentences, each with a way in which the model may mislead, and its remedy.

        The checks behind them run when they are first asked for. They do not affect `ok`.
        """
        return [finding.text for finding in self._check().findings]

    @property
    def _numbered(self) -> list[Finding]:
        """The findings as an index counts them: the model's problems, the cautions, the sampler's.

        The sampler comes last, because mending the model gives it another posterior.
        """
        misfits, sampling = self._of(Severity.MISFIT), self._of(Severity.SAMPLING)
        return [*misfits, *self._check().findings, *sampling]

    def _of(self, severity: Severity) -> list[Finding]:
        return [finding for finding in self._findings if finding.severity is severity]

    def _texts(self, severity: Severity) -> list[str]:
        return [finding.text for finding in self._of(severity)]

    def _lines(self) -> list[str]:
        sampling = (
            f"largest R̂ {self.max_r_hat:.3f}, smallest ESS {self.min_ess:,.0f}, "
            f"{self.divergences:,} divergences."
        )
        causes = dict.fromkeys(finding.headline_for(finding.column) for finding in self._findings)
        lines = [f"DO NOT TRUST THIS FIT YET: {', and '.join(causes)}."] if causes else []
        if self._texts(Severity.SAMPLING):
            lines.append(f"The sampler has {sampling}")
        elif causes or self.cautions or not self._check().checked:
            lines.append(f"The sampler converged: {sampling}")
        else:
            lines.append(f"Diagnostics are fine: {sampling}")
        if self.chi_square:
            lines.append(chi_square_sentence(*self.chi_square))
        if self.inclusion_mcse is not None:
            lines.append(
                "The inclusion probabilities have a Monte Carlo error of at most "
                f"{self.inclusion_mcse:.3f}."
            )
        return lines + self.problems + [f"CAUTION: {text}" for text in self.cautions]

    def __repr__(self) -> str:
        return encodable("\n".join([*self._lines(), self.route]))


def diagnose(problem: Problem, run: Run, labels: list[str], call: Call) -> Diagnostics:
    """Collect the diagnostics of a run. `labels` name the parameters of `run.mixing`."""
    (ess, r_hat), statistic = run.mixing, chi_square(problem)
    known, trial = ~np.isnan(ess), Trial(call, problem)
    misfits = [
        binary_response(problem, trial),
        statistic and excess_scatter(problem, trial, *statistic),
        overstated_errors(problem),
        misdispersion(problem.main_part, run, trial),
    ]
    return Diagnostics(
        int(np.sum(run.statistics.get("diverging", 0))),
        float(ess[known].min()) if known.any() else np.nan,
        float(np.max(r_hat[known])) if known.any() else np.nan,
        " ".join([f"{run.route[0].upper()}{run.route[1:]}.", *run.notes]),
        statistic,
        (*run.findings, *_convergence(problem, run, labels, call), *filter(None, misfits)),
        inclusion_mcse=largest_error(problem, run.draws["coef"]),
    )


def _restarting(call: Call, chains: int, draws: int) -> Iterator[Remedy]:
    """Yield the settings under which the sampler restarts with smaller steps, if it could not."""
    changes = [] if call.arguments.get("warmup") is None else [Argument("warmup", None)]
    if not Settings(draws, chains).automatic:
        changes.append(Argument("draws", math.ceil(Settings.chains * Settings.draws / chains)))
    if changes:
        note = "The sampler then takes smaller steps if it needs to."
        yield Remedy(tuple(changes), "let the sampler adapt its steps further", note)


def _convergence(problem: Problem, run: Run, labels: list[str], call: Call) -> Iterator[Finding]:
    (ess, r_hat), (chains, draws, _) = run.mixing, run.draws["coef"].shape
    options, finding = " or ".join(problem.joint.fixable), partial(Finding, "convergence")

    def with_draws(found: Finding, count: int, note: str = "") -> Finding:
        remedy = Remedy((Argument("draws", count),), f"drew {count:,} draws in each chain", note)
        return Trial(call, problem).offer(found, [remedy])

    if divergences := int(np.sum(run.statistics.get("diverging", 0))):
        cause = (
            f"{divergences:,} of {chains * draws:,} draws diverged, so part of the posterior may "
            "be missed."
        )
        advice = f"Narrow the prior on {options}." if options else "Use Ridge."
        yield Trial(call, problem).offer(finding(cause, advice), _restarting(call, chains, draws))
    if draws < 4:
        cause = "There are too few draws to judge convergence."
        yield with_draws(finding(cause, "Raise draws."), 1000)
    elif run.statistics and np.isnan(ess).any():
        yield finding(
            f"The draws of {labels[int(np.isnan(ess).argmax())]} never move.",
            f"Leave warmup at its default, and check the units of {options or 'the columns'}.",
        )
    if (r_hat > MAX_R_HAT).any():
        worst = int(np.nanargmax(r_hat))
        cause = f"The chains disagree on {labels[worst]} (R̂ {r_hat[worst]:.3f}, above {MAX_R_HAT})."
        then = (
            "If R̂ stays high, the posterior has several modes, so "
            f"{f'fix {options}' if options else 'use Ridge'}."
        )
        yield with_draws(finding(cause, f"Raise draws. {then}"), max(4 * draws, 1000), then)
    if (ess < MIN_ESS).any():
        worst = int(np.nanargmin(ess))
        cause = (
            f"{labels[worst]} has an effective sample size of {ess[worst]:.0f}, below {MIN_ESS}, "
            "so its credible interval is imprecise."
        )
        needed = int(np.ceil(1.5 * draws * MIN_ESS / ess[worst] / 100) * 100)
        yield with_draws(
            finding(cause, f"That takes about {needed:,} draws in each chain."), needed
        )
