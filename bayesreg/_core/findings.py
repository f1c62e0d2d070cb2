"""What a check reports: a code for the kind of problem, its cause in this fit, and a remedy."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from .._util.errors import ConvergenceWarning, ModelWarning, warn
from .remedies import Remedy


class Severity(Enum):
    SAMPLING = "sampling"  # The draws may not represent the posterior.
    MISFIT = "misfit"  # The model is so wrong that its intervals cannot be believed.
    CAUTION = "caution"


_KINDS = {
    "convergence": (Severity.SAMPLING, "the sampler did not converge"),
    "misfit": (Severity.MISFIT, "the model does not suit the data"),
    "binary response": (Severity.MISFIT, "a yes-or-no outcome was fitted as if it were an amount"),
    "stated noise": (Severity.MISFIT, "the scatter of the data does not match their stated errors"),
    "overdispersion": (Severity.MISFIT, "the data vary more than the model allows"),
    "underdispersion": (Severity.MISFIT, "the data vary less than the model expects"),
    "function": (
        Severity.MISFIT,
        "the model was edited, and its predictions do not follow the edit",
    ),
    "exposure": (Severity.MISFIT, "an exposure was used where its logarithm belongs"),
    "raw exposure": (Severity.CAUTION, "an exposure seems to be used where its logarithm belongs"),
    "modes": (Severity.CAUTION, "the data allow more than one explanation"),
    "selection": (
        Severity.CAUTION,
        "its terms were chosen with these same data, so it is meant for prediction",
    ),
    "imputation": (
        Severity.CAUTION,
        "missing values of {} were filled in, which may bias the effect",
    ),
    "identification": (
        Severity.CAUTION,
        "there are too few cases for each {} to tell its variation from noise",
    ),
    "ties": (Severity.CAUTION, "many values lie at a limit, so the effects may be understated"),
    "constraint": (Severity.CAUTION, "the data contradict the sign that was assumed for {}"),
    "shrinkage": (Severity.CAUTION, "the prior has pulled the effect of {} well towards zero"),
    "confounding": (
        Severity.CAUTION,
        "the effect of {} is only partly adjusted for the other predictors",
    ),
    "autocorrelation": (
        Severity.CAUTION,
        "neighbouring cases are alike, so the intervals are too narrow",
    ),
    "season": (Severity.CAUTION, "the data have a season that the model misses"),
    "remaining autocorrelation": (
        Severity.CAUTION,
        "the errors follow a pattern in time that the model misses",
    ),
    "random slope": (
        Severity.CAUTION,
        "the effect of {} differs between groups, so its interval is too narrow",
    ),
    "basis": (Severity.CAUTION, "the curve in {} is too stiff to follow the data"),
    "clustering": (
        Severity.CAUTION,
        "cases with the same {} are alike, so the intervals may be too narrow",
    ),
    "heteroscedasticity": (Severity.CAUTION, "the spread of the errors changes with {}"),
    "heavy tails": (
        Severity.CAUTION,
        "a few cases lie far from the rest, and may sway the results",
    ),
    "curvature": (Severity.CAUTION, "the relation with {} bends in a way that the model misses"),
    "proportional odds": (
        Severity.CAUTION,
        "the effect of {} changes along the scale, so one odds ratio does not describe it",
    ),
    "coverage": (Severity.CAUTION, "its intervals are too narrow for new cases"),
    "overfitting": (Severity.CAUTION, "it predicts new cases worse than a plain average does"),
    "calibration": (Severity.CAUTION, "its predictions are too high or too low for some cases"),
    "zeros": (Severity.CAUTION, "there are more zeros than the model expects"),
    "hurdle terms": (
        Severity.CAUTION,
        "the share of zeros changes with {} in a way that the model misses",
    ),
    "no zeros": (Severity.CAUTION, "no value is zero, so the data say little about the hurdle"),
    "separated zeros": (
        Severity.CAUTION,
        "{} all but decides which values are zero, so its odds ratio depends on the prior",
    ),
    "clustered zeros": (
        Severity.CAUTION,
        "the share of zeros differs with {}, so the intervals may be too narrow",
    ),
}
"""Each kind's severity, and what a reader is told. Braces stand for the column concerned."""


class Finding(NamedTuple):
    """One thing that is wrong with a fit.

    Attributes:
        code: Its kind, which is a key of `_KINDS`. Saved fits store it.
        cause: What was seen, and why that matters.
        advice: What to look at, which is said only if there is no `remedy`.
        column: The column of the table that it concerns, if any.
        remedy: A change that the package accepts, if one can be named.
    """

    code: str
    cause: str
    advice: str
    column: str = ""
    remedy: Remedy | None = None

    @property
    def severity(self) -> Severity:
        return _KINDS[self.code][0]

    def headline_for(self, column: str) -> str:
        """Say what is wrong in plain words, given the reader's name for its column."""
        unnamed = "group" if self.code == "clustering" else "the predictors"
        return _KINDS[self.code][1].format(column or unnamed)

    @property
    def text(self) -> str:
        what = (self.remedy.instruction, self.remedy.note) if self.remedy else (self.advice,)
        return " ".join(filter(None, [self.cause, *what]))


class Cautions(NamedTuple):
    """The findings of the checks, and whether there were residuals to check at all."""

    findings: tuple[Finding, ...] = ()
    checked: bool = False


def warn_of(findings: Iterable[Finding | None]) -> None:
    for finding in filter(None, findings):
        warn(
            finding.text,
            ConvergenceWarning if finding.severity is Severity.SAMPLING else ModelWarning,
        )
