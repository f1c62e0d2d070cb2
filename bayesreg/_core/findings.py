"""What a check reports: a code for the kind of problem, its cause in this fit, and a remedy."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple

from .._util.errors import ConvergenceWarning, ModelWarning, warn


class Severity(Enum):
    SAMPLING = "sampling"  # The draws may not represent the posterior.
    MISFIT = "misfit"  # The model is so wrong that its intervals cannot be believed.
    CAUTION = "caution"


_KINDS = {
    "convergence": (Severity.SAMPLING, "the sampler did not converge"),
    "misfit": (Severity.MISFIT, "the model does not suit the data"),
    "function": (Severity.MISFIT, "the model's function is not the standard linear model"),
    "clustering": (Severity.CAUTION, "the rows are not independent"),
    "heteroscedasticity": (Severity.CAUTION, "the spread of the residuals changes"),
    "heavy tails": (Severity.CAUTION, "the residuals have heavy tails"),
    "curvature": (Severity.CAUTION, "the relation is not a straight line"),
    "coverage": (Severity.CAUTION, "its intervals are too narrow for new rows"),
    "calibration": (Severity.CAUTION, "its predictions are miscalibrated"),
    "zeros": (Severity.CAUTION, "there are too many zeros"),
}


class Finding(NamedTuple):
    code: str  # This is a key of `_KINDS`, and saved fits store it.
    cause: str
    remedy: str

    @property
    def severity(self) -> Severity:
        return _KINDS[self.code][0]

    @property
    def headline(self) -> str:
        return _KINDS[self.code][1]

    @property
    def text(self) -> str:
        return f"{self.cause} {self.remedy}".strip()


def warn_of(findings: Iterable[Finding | None]) -> None:
    for finding in filter(None, findings):
        warn(
            finding.text,
            ConvergenceWarning if finding.severity is Severity.SAMPLING else ModelWarning,
        )
