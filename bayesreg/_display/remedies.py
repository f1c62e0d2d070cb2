"""The lines of a printed fit on the remedies that led to it, and on those that it offers."""

from collections.abc import Sequence

from .._core.findings import Finding
from .._util.audience import in_command


def steps(findings: Sequence[Finding]) -> list[str]:
    lines = [
        f"{k}. {finding.remedy.words[0].upper()}{finding.remedy.words[1:]}, since "
        f"{finding.headline_for(finding.column)}."
        for k, finding in enumerate(findings, 1)
        if finding.remedy
    ]
    what = "this remedy" if len(lines) == 1 else "these remedies"
    return [f"The model was chosen after looking at the data, by {what}:", *lines] if lines else []


def how_to_apply(findings: Sequence[Finding]) -> list[str]:
    """Say which index has which remedy. The command gives its next line in place of this."""
    calls = [
        f"apply_remedy({index}) for {finding.code}"
        for index, finding in enumerate(findings)
        if finding.remedy
    ]
    if not calls or in_command():
        return []
    if len(findings) == 1:
        return ["To refit with that remedy, call apply_remedy()."]
    return [f"To refit with a remedy, call {', or '.join(calls)}."]
