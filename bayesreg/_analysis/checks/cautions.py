"""The one list of cautions, which the printed result, the command's JSON and the report all show.

To add a check, list it in `CHECKS`. Each asks for an effect that is both beyond chance and large
enough to matter. They run in order, and each sees the residuals without what the earlier ones
explained, so that a cause is reported without its symptoms.
"""

from collections import deque
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from ..._core.cells import divided
from ..._core.findings import Cautions, Finding, Severity
from ..._data.folds import case_count
from ..._util.threads import serial_blas
from ..fit import Fit
from .autocorrelation import autocorrelation
from .beyond_ar1 import remaining_autocorrelation
from .cases import FEWEST_CASES, Cases
from .clusters import missing_random_effect
from .curvature import curvature
from .diagnostics import Diagnostics
from .held_out import coverage, miscalibration
from .random_slopes import missing_random_slope
from .response import excess_zeros, exposure_without_log, ties_at_a_limit
from .shrinkage import shrinkage
from .spread import heavy_tails, heteroscedasticity
from .structure import after_selection, imputed_confounder, several_modes, unidentified_noise

CHECKS_OF_THE_MODEL = [after_selection, several_modes, imputed_confounder, unidentified_noise]
"""These take the fit, and need no rows."""

CHECKS = [
    exposure_without_log,
    ties_at_a_limit,
    shrinkage,
    autocorrelation,
    missing_random_effect,
    missing_random_slope,
    curvature,
    remaining_autocorrelation,
    heteroscedasticity,
    heavy_tails,
    excess_zeros,
    miscalibration,
    coverage,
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
    misfits = [f for f in fit.diagnostics._findings if f.severity is Severity.MISFIT]
    return [*misfits, *cautions_of(fit).findings]


def _checked(fit: Fit) -> Cautions:
    # A fit of an older saved format holds the one caution that its release could find.
    found = [f for f in fit.diagnostics._findings if f.severity is Severity.CAUTION]
    found += filter(None, (check(fit) for check in CHECKS_OF_THE_MODEL))
    problem, codes = fit.problem, {finding.code for finding in fit.diagnostics._findings}
    if problem.rows is None or codes & {"binary response", "exposure", "function"}:
        return Cautions(tuple(found), False)
    if problem.family and problem.family.bounded and (split := divided(problem, 0)) is not problem:
        fit = replace(fit, problem=split, other_columns={})
    if case_count(fit.problem.training) < FEWEST_CASES or (cases := Cases.of(fit)) is None:
        return Cautions(tuple(found), False)

    return Cautions((*found, *(f for f in _findings_in(cases) if f.code not in codes)), True)


def _findings_in(cases: Cases) -> list[Finding]:
    checks = deque(CHECKS)
    while checks:
        check = checks.popleft()
        if explanation := check(cases):
            cases.found.append(explanation.finding)
            if explanation.leftover is not None:
                cases.residual = explanation.leftover
            if explanation.explains_everything or np.std(cases.residual) <= 1e-9:
                break
            if explanation.check_again:
                checks.appendleft(check)
    return cases.found
