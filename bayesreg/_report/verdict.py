"""The verdict at the top of the report: whether to rely on the fit."""

from .._analysis.checks.cases import FEWEST_CASES
from .._analysis.fit import Fit
from .._analysis.validation.held_out import HeldOut
from .._core.findings import Finding, Severity
from .._data.folds import case_count
from .._display.labels import name_of
from .page import Verdict

_REMEDIES = "“Cautions and remedies” below tells the analyst what to do."


def verdict(fit: Fit, findings: list[Finding], held: HeldOut | None) -> Verdict:
    """Judge the fit in words that need no knowledge of the code."""
    diagnostics, rows = fit.diagnostics, fit.problem.rows
    if diagnostics._texts(Severity.SAMPLING):
        return Verdict("bad", "Do not rely on this fit: the sampler did not converge.", [_REMEDIES])
    headlines = (finding.headline_for(name_of(fit, finding.column)) for finding in findings)
    reasons = [f"{text[0].upper()}{text[1:]}." for text in dict.fromkeys(headlines)]
    if diagnostics.problems:
        return Verdict("bad", "Do not rely on these intervals.", [*reasons, _REMEDIES])
    if findings:
        return Verdict("caution", "Use this fit with caution.", [*reasons, _REMEDIES])
    if rows is None:
        why = "this fit does not include its rows"
    elif case_count(rows) < FEWEST_CASES:
        why = "there are too few rows"
    elif held is None:
        why = "there is no reliable measure of its error on new rows"
    else:
        reason = (
            "The computation converged, the residuals show no clear misfit, and the "
            f"{'predictions' if fit.problem.kind.discrete else 'intervals'} "
            f"held for rows that were left out ({held.method})."
        )
        return Verdict("good", "The fit passed its checks.", [reason])
    reason = f"Whether the model suits the data is unchecked: {why}."
    return Verdict("caution", "The computation converged.", [reason])
