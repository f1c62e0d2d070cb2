"""The verdict at the top of the report: whether to rely on the fit."""

import numpy as np

from .._analysis.checks.adequacy import FEWEST_CASES
from .._analysis.fit import Fit
from .._analysis.validation.held_out import HeldOut
from .._core.findings import Finding, Severity
from .._data.folds import case_count
from .effects import joined
from .page import Verdict


def verdict(fit: Fit, findings: list[Finding], held: HeldOut | None) -> Verdict:
    diagnostics, rows = fit.diagnostics, fit.problem.rows
    if diagnostics._texts(Severity.SAMPLING):
        return Verdict(
            "bad", "Do not rely on this fit: the sampler did not converge.", diagnostics.problems
        )
    if diagnostics.problems:
        return Verdict("bad", "Do not rely on these intervals.", diagnostics.problems)
    modes = np.bincount(np.ravel(fit.run.statistics.get("mode", 0)).astype(int))
    if np.sum(modes >= 0.01 * modes.sum()) > 1:
        reasons = [*fit.run.notes, *(finding.text for finding in findings)]
        return Verdict("caution", "The data allow more than one explanation.", reasons)
    if findings:
        headlines = joined(list(dict.fromkeys(finding.headline for finding in findings)))
        reason = (
            f"The computation converged, but {headlines}. “Model adequacy” below gives the remedy."
        )
        return Verdict(
            "caution", "Use this fit with caution.", [reason, *diagnostics._texts(Severity.CAUTION)]
        )
    if rows is None:
        why = "this fit does not include its rows"
    elif case_count(rows) < FEWEST_CASES:
        why = "there are too few rows"
    elif held is None:
        why = "there is no reliable measure of its error on new rows"
    else:
        reason = (
            "The computation converged, the residuals show no clear misfit, and the "
            f"{'predictions' if fit.problem.family else 'intervals'} "
            f"held for rows that were left out ({held.method})."
        )
        return Verdict("good", "The fit passed its checks.", [reason])
    reason = f"Whether the model suits the data is unchecked: {why}."
    return Verdict("caution", "The computation converged.", [reason])
