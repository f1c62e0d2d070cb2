"""Refitting with the remedy of one finding."""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from ..._core.call import Call
from ..._core.findings import Finding
from ..._util.errors import InputError, holding_warnings
from ..fit import Fit
from .cautions import numbered_findings


def remedied(fit: Fit, index: Any) -> Fit:
    finding = _chosen(numbered_findings(fit), index)
    if finding.remedy is None:
        raise InputError(f"No change of the model can be named for this. {finding.text}")
    call = fit.as_called
    if call.table is None:
        raise InputError(
            "This fit does not have its table, because it was loaded from a file or fitted to "
            f"compressed data. Fit the table again, and {finding.remedy.words}."
        )
    if not _gives_the_same_data(call, fit):
        raise InputError(
            "The data were changed in place after the fit, which keeps no copy of a table this "
            f"large. Fit again, and {finding.remedy.words}."
        )
    call = finding.remedy.applied(call)
    return replace(call.model._fitted(call), steps=(*fit.steps, finding))


def _chosen(findings: list[Finding], index: Any) -> Finding:
    if not findings:
        raise InputError("This fit has no problem and no caution, so there is no remedy to apply.")
    if (
        isinstance(index, bool)
        or not isinstance(index, Integral)
        or index not in range(len(findings))
    ):
        choices = "0" if len(findings) == 1 else f"a whole number from 0 to {len(findings) - 1}"
        raise InputError(
            f"index counts this fit's problems and cautions, so it must be {choices}, not "
            f"{index!r}."
        )
    return findings[int(index)]


def _gives_the_same_data(call: Call, fit: Fit) -> bool:
    try:
        with holding_warnings():
            now, then = call.model._checked_problem(call).statistics, fit.problem.statistics
    except InputError:
        return False
    sizes = np.linalg.norm(then.factor, axis=0)
    return (
        now.factor.shape == then.factor.shape
        and np.allclose(now.origin, then.origin, 1e-9, 0)
        and bool(np.all(np.abs(now.factor - then.factor) <= 1e-9 * sizes))
    )
