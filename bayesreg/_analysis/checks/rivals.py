"""Groups, slopes, autocorrelation and curves all make neighbouring residuals alike.

So they compete. Each has one parameter, and is added to the same working model, in which the fixed
effects and the size of the random effects are fitted again. The score is the gain in the restricted
log likelihood.
"""

from collections.abc import Callable
from itertools import islice

import numpy as np

from ..._data.statistics.by_series import whitening_matrix
from ..._util.types import Array
from .autocorrelation import autocorrelation
from .cases import Cases, Explanation, Rival
from .clusters import missing_random_effects
from .curvature import curvature
from .orders import places_in_series
from .random_slopes import missing_random_slopes
from .trial import runs
from .working_model import WorkingModel

RIVALS = {
    autocorrelation: {"autocorrelation"},
    missing_random_effects: {"clustering", "autocorrelation"},
    missing_random_slopes: {"random slope", "autocorrelation"},
    curvature: {"curvature", "basis"},
}
"""Each search for rivals, with the findings after which it is not made again."""

_MOST_CASES, _MOST_FIXED = 3000, 60
_NEARLY = 0.75  # If the winner has no remedy, a rival that has one needs this share of its gain.
_CLEAR_GAIN = 5.0  # A rival whose own test is not significant needs this.
_LOG_SDS = -3.0, 4.0


def alike_neighbours(cases: Cases) -> Explanation | None:
    """Name the cause that explains most. It is asked again, of whatever that cause leaves."""
    found = {finding.code for finding in cases.found}
    rivals = [r for search, codes in RIVALS.items() if not codes & found for r in search(cases)]
    if not any(rival.is_clear for rival in rivals):
        return None
    scores = np.ones(1)
    if len(rivals) > 1:
        plain = gains(cases, rivals)
        scores = plain + [rival.head_start for rival in rivals]
        if (serial := np.array([rival.previous is not None for rival in rivals])).any():
            # Their head starts choose among the orders, and give no edge over another cause.
            scores[serial] += plain[serial].max() - scores[serial].max()
        scores[[not rival.is_clear for rival in rivals] & (scores < _CLEAR_GAIN)] = -np.inf
    ranked = [rivals[k] for k in np.argsort(-scores) if scores[k] >= _NEARLY * scores.max()]
    if not ranked:  # Even the best has a score below zero.
        return None
    for rival in ranked:
        finding = cases.trial.offer(rival.explanation.finding, rival.remedies)
        if finding.remedy:
            if rival.previous is not None:
                note = " ".join([finding.remedy.note, *_slope_instead(cases, rivals)]).strip()
                finding = finding._replace(remedy=finding.remedy._replace(note=note))
            return rival.explanation._replace(finding=finding, check_again=True)
    return ranked[0].explanation._replace(check_again=True)


def _slope_instead(cases: Cases, rivals: list[Rival]) -> list[str]:
    """Mention any random slope that lost to AR(1) errors. Short series hardly tell them apart."""
    slopes = (r for r in rivals if r.explanation.finding.code == "random slope")
    accepted = (x for rival in slopes for x in rival.remedies if not cases.trial.refusal(x))
    return [
        f"A random slope would explain some of it too: {remedy.words}."
        for remedy in islice(accepted, 1)
    ]


def gains(cases: Cases, rivals: list[Rival]) -> Array:
    """Return how much each rival raises the restricted log likelihood."""
    which = _contested(rivals, len(cases.residual))
    model = WorkingModel.of(cases, _MOST_FIXED).take(which)
    own = np.ones(model.random.shape[1])
    refits = bool(model.random.nnz)

    def best(score: Callable[[float, float], float], bounds: tuple[float, float]) -> float:
        """Maximise in turn over the rival's parameter, and the log size of the model's effects."""
        value, parameter = _maximum(lambda t: score(t, 0.0), bounds)
        if not refits:
            return value
        size = _maximum(lambda t: score(parameter, t), _LOG_SDS)[1]
        return max(value, _maximum(lambda t: score(t, size), bounds)[0])

    def with_columns(rival: Rival) -> float:
        from scipy.sparse import csr_array, hstack

        columns = csr_array(cases.weighted(rival.columns))[which]
        columns = columns * np.sqrt(len(which) / max(columns.power(2).sum(), 1e-300))
        wider = WorkingModel(model.fixed, hstack([model.random, columns], "csr"), model.response)
        new = np.ones(columns.shape[1])
        return best(
            lambda log_sd, size: wider.log_likelihood(np.exp(np.r_[size * own, log_sd * new])),
            _LOG_SDS,
        )

    def with_ar1(previous: Array) -> float:
        place = np.full(len(previous) + 1, -1)
        place[which] = np.arange(len(which))
        previous, whitened = place[previous[which]], dict[float, WorkingModel]()

        def score(z: float, size: float) -> float:
            r = np.tanh(z) * (previous >= 0)
            if z not in whitened:
                whitened[z] = model.transformed(whitening_matrix(previous, r))
            return whitened[z].log_likelihood(np.exp(size) * own) - np.log1p(-(r**2)).sum() / 2

        return best(score, (0.0, 3.5))

    before = _maximum(lambda size: model.log_likelihood(np.exp(size) * own), _LOG_SDS)[0]
    after = [with_columns(r) if r.previous is None else with_ar1(r.previous) for r in rivals]
    return np.nan_to_num(np.array(after) - before, posinf=0.0, neginf=0.0)


def _contested(rivals: list[Rival], count: int) -> Array:
    """Return the cases on which to score. Of many, runs of neighbours in a series or a level."""
    from scipy.sparse import issparse

    if count <= _MOST_CASES:
        return np.arange(count)
    order = np.arange(count)
    if serial := [rival.previous for rival in rivals if rival.previous is not None]:
        order = np.lexsort(places_in_series(serial[0]))
    elif grouped := [rival.columns for rival in rivals if issparse(rival.columns)]:
        order = np.argsort(max(grouped, key=lambda c: c.shape[1]).indices, kind="stable")
    return np.sort(order[runs(count, _MOST_CASES)])


def _maximum(
    function: Callable[[float], float], bounds: tuple[float, float]
) -> tuple[float, float]:
    """Return a function's largest value, and where it has it."""
    from scipy.optimize import minimize_scalar

    with np.errstate(invalid="ignore"):
        found = minimize_scalar(lambda t: -function(t), bounds=bounds, options={"xatol": 0.03})
    return -found.fun, found.x
