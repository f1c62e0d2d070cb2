"""The one list of cautions, which the printed result, the command's JSON and the report all show.

To add a check, list it in `CHECKS`. Each asks for an effect that is both beyond chance and large
enough to matter. Each sees the residuals without what the earlier ones explained, so that a cause
is reported without its symptoms. Causes that share a symptom are not listed here: they compete in
`rivals.py`.
"""

from collections import deque
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from ..._core.cells import by_trial
from ..._core.findings import Cautions, Finding, Severity
from ..._data.folds import case_count
from ..._util.threads import serial_blas
from ..fit import Fit
from .beyond_ar1 import remaining_autocorrelation
from .cases import FEWEST_CASES, Cases
from .constraints import contradicted_constraint
from .diagnostics import Diagnostics
from .held_out import left_out_rows
from .hurdle_separation import separated_zeros
from .hurdle_terms import missing_hurdle_terms
from .proportional_odds import odds_not_proportional
from .response import excess_zeros, exposure_without_log, many_ties, some_ties, zeros_among_trials
from .rivals import alike_neighbours
from .scales import changes_the_scale
from .shrinkage import confounding, shrinkage
from .spread import gross_outliers, heavy_tails, heteroscedasticity
from .structure import after_selection, imputed_confounder, several_modes, unidentified_noise
from .trial import Trial

CHECKS_OF_THE_MODEL = [
    after_selection,
    several_modes,
    contradicted_constraint,
    imputed_confounder,
    unidentified_noise,
    missing_hurdle_terms,
    separated_zeros,
]
"""These take the fit and its `Trial`, and need no residuals of η."""

CHECKS = [
    exposure_without_log,
    excess_zeros,
    many_ties,
    gross_outliers,
    confounding,
    shrinkage,
    alike_neighbours,
    remaining_autocorrelation,
    some_ties,
    heteroscedasticity,
    heavy_tails,
    zeros_among_trials,
    odds_not_proportional,
    left_out_rows,
]

_FOUND: WeakKeyDictionary[Fit, Cautions] = WeakKeyDictionary()


def cautions_of(fit: Fit) -> Cautions:
    """Run the checks, the first time that they are asked for."""
    if fit.stored_cautions is None and fit not in _FOUND:
        with serial_blas():
            _FOUND[fit] = _checked(fit)
    return fit.stored_cautions or _FOUND[fit]


def verified(fit: Fit) -> Fit:
    """Return the fit, without its rows if they have been edited. It keeps any cautions so far."""
    if (problem := fit.problem.verified()) is fit.problem:
        return fit
    return replace(fit, problem=problem, stored_cautions=_FOUND.get(fit))


def diagnostics_of(fit: Fit) -> Diagnostics:
    return replace(fit.diagnostics, _check=partial(_cautions_when_asked, fit))


def _cautions_when_asked(fit: Fit) -> Cautions:
    return cautions_of(fit if fit in _FOUND else verified(fit))


def findings(fit: Fit) -> list[Finding]:
    """Return every finding about the model: those that the fit made at once, and the cautions."""
    return [*fit.diagnostics._of(Severity.MISFIT), *cautions_of(fit).findings]


def numbered_findings(fit: Fit) -> list[Finding]:
    """Return the `findings`, and then the sampler's problems. Every index refers to this list."""
    return diagnostics_of(fit)._numbered


def _checked(fit: Fit) -> Cautions:
    trial = Trial(fit.as_called, fit.problem)
    found = list(filter(None, (check(fit, trial) for check in CHECKS_OF_THE_MODEL)))
    problem, codes = fit.problem, {finding.code for finding in fit.diagnostics._findings}
    if problem.rows is None or codes & {"binary response", "exposure", "function"}:
        return Cautions(tuple(found), False)
    if (split := by_trial(problem.main_part)) is not problem:
        fit = replace(fit, problem=split)
    if case_count(fit.problem.training) < FEWEST_CASES or (cases := Cases.of(fit, trial)) is None:
        return Cautions(tuple(found), False)
    if any(finding.code == "constraint" for finding in found):  # It leaves a trend in them.
        cases.residual = cases.net(cases.residual)
    found += [finding for finding in _findings_in(cases) if finding.code not in codes]
    return Cautions(tuple(sorted(found, key=lambda finding: finding.remedy is None)), True)


def _findings_in(cases: Cases) -> list[Finding]:
    checks = deque(CHECKS)
    while checks:
        check = checks.popleft()
        if explanation := check(cases):
            cases.found.append(explanation.finding)
            if explanation.leftover is not None:
                cases.residual = explanation.leftover
            if explanation.whitening is not None:
                cases = cases.whitened(explanation.whitening)
            rescaled = changes_the_scale(explanation.finding.remedy)
            if explanation.explains_everything or rescaled or np.std(cases.residual) <= 1e-9:
                break
            if explanation.check_again:
                checks.appendleft(check)
    return cases.found
