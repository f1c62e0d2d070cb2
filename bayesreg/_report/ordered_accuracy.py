"""What the report says of how well a fit predicts an ordered response."""

import numpy as np

from .._analysis.checks.calibration import Forecasts
from .._analysis.fit import Fit
from .._analysis.validation.held_out import HeldOut
from .._core.findings import Finding
from .._display.labels import response_name
from .._plots import plots
from . import linked_accuracy
from .page import Block, picture
from .units import percentage

HEADING, precision_without_rows = linked_accuracy.HEADING, linked_accuracy.precision_without_rows


def precision(fit: Fit, held: HeldOut, prob: float) -> str:
    if not _ranks(fit):
        return "The fit does not tell one case from another."
    given, plain = _probabilities_of_the_observed(fit, held)
    return (
        f"Given two cases at different levels of {response_name(fit)}, the fit puts them in the "
        f"right order {Forecasts.of(fit, held).concordance:.0%} of the time. A guess would do so "
        f"half the time. It typically gave the level that occurred a probability of {given}, "
        f"against {plain} from the overall shares alone. {linked_accuracy.how_measured(fit, held)}"
    )


def figures(fit: Fit, findings: list[Finding], held: HeldOut | None, prob: float) -> list[Block]:
    if not _ranks(fit):  # Any fit reproduces the overall share of each level.
        return []
    caption = (
        "The share at each level among "
        + ("left-out rows" if held else "the fit's own rows")
        + ", in bins of similar predictions. The line should cross most of the bars."
    )
    return [picture(lambda: plots.calibration(fit, prob, held, browser=True), caption)]


def scores(fit: Fit, held: HeldOut, prob: float) -> dict[str, str]:
    if not _ranks(fit):
        return {}
    given, plain = _probabilities_of_the_observed(fit, held)
    return {
        "Concordance (c-index)": f"{Forecasts.of(fit, held).concordance:.3f}",
        "Probability of the observed level (geometric mean)": f"{given}, against {plain} from the "
        "overall shares",
    }


def _ranks(fit: Fit) -> bool:
    return bool(fit.problem.names or fit.problem.groups)


def _probabilities_of_the_observed(fit: Fit, held: HeldOut) -> list[str]:
    """Return their geometric mean under the fit, and under the overall shares of the levels."""
    rows = fit.problem.training
    y = rows.y.astype(int)
    plain = np.log(np.bincount(y, rows.counts) / rows.counts.sum())[y[held.positions]]
    logs = np.average([held.scores.elpd, plain], 1, held.scores.counts)
    return [percentage(probability) for probability in np.exp(logs)]
