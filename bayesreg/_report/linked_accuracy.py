"""What the report says of how well a fit predicts a response under a link function."""

import numpy as np

from .._analysis.checks import dispersion
from .._analysis.checks.calibration import Forecasts
from .._analysis.fit import Fit
from .._analysis.validation.held_out import HeldOut, plain_rmse
from .._core.findings import Finding
from .._display.labels import response_name
from .._plots import plots
from .._util.errors import tail_probabilities
from .additive_accuracy import coverages, error
from .groups import known_group
from .page import Block, picture
from .units import percentage, rough

HEADING = "How well it predicts"
_PREDICTIVE = "Predictive check: the data should look like data simulated from the fit."


def precision_without_rows(fit: Fit, prob: float) -> None:
    """Under a link, the model has no one figure for the error of a prediction."""


def precision(fit: Fit, held: HeldOut, prob: float) -> str:
    if fit.problem.kind.has_outcomes:
        return " ".join([*_ranking(fit, held, prob), how_measured(fit, held)])
    return " ".join([*_typical_case(fit, held, prob), how_measured(fit, held, "That error")])


def how_measured(fit: Fit, held: HeldOut, what: str = "This") -> str:
    text = f"{what} was measured on rows left out of the fit ({held.method})."
    if fit.problem.groups:
        text += f" It is for {known_group(fit)}. A new one is harder to predict."
    return text


def _ranking(fit: Fit, held: HeldOut, prob: float) -> list[str]:
    forecasts = Forecasts.of(fit, held)
    if not _ranks(fit, forecasts):
        return ["The fit does not tell one case from another."]
    bins = forecasts.bins()
    low, high = ([percentage(p[at]) for p in (bins.predicted, bins.observed)] for at in (0, -1))
    return [
        f"Given one case with the outcome ({response_name(fit)}) and one without, the fit gives "
        f"the first the higher probability {forecasts.auc:.0%} of the time. A guess would do so "
        "half the time.",
        f"For the cases with the highest predictions, the predicted rate was {high[0]} and the "
        f"observed rate {_happened(bins.observed[-1])}. For those with the lowest, the rates were "
        f"{low[0]} and {_happened(bins.observed[0])}.",
    ]


def _happened(share: float) -> str:
    return f"{share:.0%}" if share in (0, 1) else percentage(share)


def _ranks(fit: Fit, forecasts: Forecasts) -> bool:
    """Return whether ranking means anything. It does not for a model with only an intercept."""
    return bool((fit.problem.names or fit.problem.groups) and np.isfinite(forecasts.auc))


def _typical_case(fit: Fit, held: HeldOut, prob: float) -> list[str]:
    rows, counts = fit.problem.training.take(held.positions), held.scores.counts
    order = np.argsort(held.scores.predicted)
    middle = order[[np.searchsorted(np.cumsum(counts[order]), counts.sum() / 2, "right")]]
    case = fit.predictor.summarize(rows.take(middle), tail_probabilities(prob), True)
    mean, low, high = case.mean[0], case.obs_lower[0], case.obs_upper[0]
    kind = fit.problem.kind
    if kind.discrete:
        interval = f"from {low:,.0f} to {high:,.0f} at least {100 * prob:g}% of the time"
    else:
        interval = f"from {rough(low)} to {rough(high)}, {100 * prob:g}% of the time"
    missed = f"The typical error (root mean square) was {rough(held.rmse)}"
    if fit.problem.schema.predictors:
        common = "one common rate" if kind.has_exposure and rows.offset.any() else "a plain average"
        missed += f", against {rough(plain_rmse(fit, held))} for {common}"
    return [
        f"For a typical case the fit expects {response_name(fit)} to be {rough(mean)}, and a new "
        f"{kind.noun} there to lie {interval}.",
        f"{missed}.",
    ]


def figures(fit: Fit, findings: list[Finding], held: HeldOut | None, prob: float) -> list[Block]:
    problem, blocks = fit.problem, list[Block]()
    rows = "Left-out rows" if held else "The fit's own rows"
    caption = f"{rows}, in bins of similar predictions. The line should cross most of the bars."
    if fit.problem.kind.has_outcomes:
        caption += " The further the ROC curve bows upwards, the better the fit tells cases apart."
    if problem.schema.predictors or problem.groups:
        blocks.append(picture(lambda: plots.calibration(fit, prob, held, browser=True), caption))
    if not problem.kind.discrete:
        caption = "Residuals should form a level band (left) and follow the line (right)."
        blocks.append(picture(lambda: plots.residuals(fit), caption))
    elif dispersion.is_testable(problem):
        ratio = dispersion.spread(problem.main_part, fit.run).ratio
        subject = f"The {problem.main_part.kind.noun}s"
        blocks.append(
            f"{subject} vary {ratio:,.2f} times as much about the fit as simulated ones do."
        )
    else:  # Any fit reproduces the share of each outcome.
        return blocks
    return [*blocks, picture(lambda: plots.predictive(fit, browser=True), _PREDICTIVE)]


def scores(fit: Fit, held: HeldOut, prob: float) -> dict[str, str]:
    if not fit.problem.kind.discrete:
        return coverages(held, prob) | error(fit, held)
    forecasts = Forecasts.of(fit, held)
    if not (fit.problem.kind.has_outcomes and _ranks(fit, forecasts)):
        return error(fit, held)
    plain = forecasts.brier(forecasts.y.sum() / forecasts.size.sum())
    return {
        "Area under the ROC curve (AUC)": f"{forecasts.auc:.3f}",
        "Brier score": f"{rough(forecasts.brier(forecasts.predicted))}, against {rough(plain)} "
        "for one common probability",
    }
