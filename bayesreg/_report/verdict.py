"""The verdict at the top of the report: whether to rely on the fit."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from .._analysis.checks.cases import FEWEST_CASES
from .._analysis.fit import Fit
from .._analysis.validation.held_out import HeldOut
from .._core.findings import Finding, Severity
from .._data.folds import case_count
from .._display.labels import name_of
from .._util.errors import InputError
from .counting import counted
from .measurement import is_consistent
from .page import Verdict

_REMEDIES = "“Cautions and remedies” below tells the analyst what to do."


def accepted(findings: list[Finding], accept: Any) -> dict[int, str]:
    """Check the analyst's reasons for accepting some cautions, and end each with a full stop."""
    if not isinstance(accept, Mapping) or not all(
        isinstance(k, Integral) and isinstance(reason, str) and reason.strip()
        for k, reason in accept.items()
    ):
        raise InputError(
            "accept must be a dict from a caution's index to your reason for accepting it, such "
            'as {0: "Only the averages are used."}.'
        )
    for k in accept:
        if not 0 <= k < len(findings):
            raise InputError(
                f"accept has the index {k}, and this fit has {counted(len(findings), 'caution')}, "
                "numbered from 0."
            )
        if findings[k].severity is not Severity.CAUTION:
            raise InputError(
                f"Index {k} is a problem that makes the intervals wrong, so it cannot be accepted. "
                f"{findings[k].text}"
            )
    return {int(k): _sentence(reason.strip()) for k, reason in accept.items()}


def verdict(
    fit: Fit,
    findings: list[Finding],
    accepted: Mapping[int, str],
    held: HeldOut | None,
    checked: bool,
) -> Verdict:
    """Judge the fit in words that need no knowledge of the code.

    It was `checked` if it had residuals that say something of the model.
    """
    if fit.diagnostics._texts(Severity.SAMPLING):
        return Verdict("bad", "Do not rely on this fit: the sampler did not converge.", [_REMEDIES])
    headlines = [_sentence(_headline(fit, finding)) for finding in findings]
    reasons = [*dict.fromkeys(text for k, text in enumerate(headlines) if k not in accepted)]
    notes = [f"{headlines[k]} The analyst accepts this: {accepted[k]}" for k in sorted(accepted)]
    if fit.diagnostics.problems:
        return Verdict("bad", "Do not rely on these intervals.", [*reasons, _REMEDIES], notes)
    if reasons:
        return Verdict("caution", "Use this fit with caution.", [*reasons, _REMEDIES], notes)
    if accepted:
        text = f"The checks raised {counted(len(accepted), 'caution')}, which the analyst accepts."
        return Verdict("accepted", text, [], notes)
    return _without_findings(fit, held, checked)


def steps(fit: Fit) -> list[str]:
    """Tell the reader how the model was changed after earlier fits."""
    changes = [name_of(fit, step.remedy.prose) for step in fit.steps if step.remedy]
    told = ", and then ".join(changes)
    return [f"After checks of an earlier fit to the same data, we {told}."] if changes else []


def in_prose(
    fit: Fit, findings: list[Finding], accepted: Mapping[int, str], checked: bool
) -> list[str]:
    """Tell of the checks in the words of a paper's methods."""
    sentences = [
        f"Checks of an earlier fit showed that {_headline(fit, step)}. We therefore "
        f"{name_of(fit, step.remedy.prose)}."
        for step in fit.steps
        if step.remedy
    ]
    if fit.steps:
        sentences.append("The model above was thus chosen after a look at the data.")
    if fit.diagnostics._texts(Severity.SAMPLING):
        sentences.append("The sampler did not converge, so these results are not reliable.")
    for k, finding in enumerate(findings):
        sentences.append(f"Checks of the fitted model showed that {_headline(fit, finding)}.")
        if k in accepted:
            sentences.append(f"We accepted this for the following reason. {accepted[k]}")
    if not findings and checked:
        whose = "its" if fit.steps else "the"
        sentences.append(f"Checks of {whose} residuals showed no clear misfit.")
    return sentences


def _headline(fit: Fit, finding: Finding) -> str:
    return finding.headline_for(name_of(fit, finding.column))


def _sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}{'' if text[-1] in '.!?' else '.'}"


def _without_findings(fit: Fit, held: HeldOut | None, checked: bool) -> Verdict:
    rows = fit.problem.rows
    if rows is None:
        why = "this fit does not include its rows"
    elif case_count(rows) < FEWEST_CASES:
        if is_consistent(fit):
            reason = "With so few measurements, the residuals allow no other check."
            return Verdict("good", "The fit agrees with the stated errors.", [reason])
        why = "there are too few rows"
    elif held is None:
        why = "there is no reliable measure of its error on new rows"
    else:
        reason = (
            f"The computation converged, {'the residuals show no clear misfit, ' * checked}and the "
            f"{'predictions' if fit.problem.kind.discrete else 'intervals'} "
            f"held for rows that were left out ({held.method})."
        )
        return Verdict("good", "The fit passed its checks.", [reason])
    reason = f"Whether the model suits the data is unchecked: {why}."
    return Verdict("caution", "The computation converged.", [reason])
