"""Numbers in the reader's units: per cent for a log response, and dollars for log(price)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._analysis.fit import Fit
from .._analysis.predict.adjusted_means import adjusted_mean
from .._analysis.predict.contrasts import case_weights, contrast_draws
from .._analysis.predict.transform import Transform, read_transform, transform_of
from .._analysis.summaries.importance import TermColumns
from .._analysis.summaries.summary import marginals
from .._core.family import Family
from .._display.wording import event
from .._util.types import Array
from .page import Effect, supported


@dataclass(frozen=True)
class Units:
    transform: Transform  # the identity where the response cannot be undone
    typical: float  # the response, as fitted, from which changes are measured

    @classmethod
    def of(cls, fit: Fit) -> "Units":
        problem, fitted = fit.problem, Transform(fit.problem.schema.response)
        if problem.family:
            return RatioUnits.of(fit)
        transform = transform_of(problem.schema) or fitted
        if problem.rows is not None:
            cases = problem.rows.sample_of_cases(max(len(problem.rows.y), 100_000))
            return cls(transform, float(np.median(problem.rows.y[cases])))
        if problem.schema.has_offset:  # only y less the offset is known
            return cls(transform if transform.log_base else fitted, np.nan)
        return cls(transform, problem.statistics.mean[-1])

    @property
    def name(self) -> str:
        return self.transform.name

    @property
    def centre(self) -> str:
        """The name of the quantity that `level` gives."""
        return f"{'average' if self.transform.is_identity else 'typical'} {self.name}"

    @property
    def suffix(self) -> str:
        """The unit that follows a change."""
        return "%" if self.transform.log_base else ""

    @property
    def note(self) -> str:
        """A sentence on what a change is measured from, if that matters."""
        if np.isnan(self.typical) or slope_of(self.transform):
            return ""
        typical = float(self.level(self.typical))
        if self.suffix:
            return f"At a typical {self.name} of {rough(typical)}, 1% is {rough(typical / 100)}."
        return f"Changes are from a typical {self.name} of {rough(typical)}."

    def level(self, fitted: Array | float) -> Array:
        return self.transform.inverse(np.asarray(fitted))

    def change(self, fitted: Array | float) -> Array:
        """Convert a difference on the fitted scale to the reader's units."""
        if base := self.transform.log_base:
            return 100 * np.expm1(np.minimum(np.log(base) * fitted, 500))
        if slope := slope_of(self.transform):
            return slope * np.asarray(fitted)
        return self.level(self.typical + fitted) - self.level(self.typical)

    def size(self, fitted: Array | float) -> Array:
        """Convert a spread on the fitted scale to the reader's units."""
        return np.abs(self.change(fitted if self.transform.increasing else -fitted))

    def within(self, width: float) -> str:
        """Write ± this width on the fitted scale in the reader's units."""
        below, above = np.sort(self.change(np.array([-width, width])))
        down, up = (rough(abs(value), 2) + self.suffix for value in (below, above))
        return f"±{up}" if down == up else f"−{down}/+{up}"

    def contrast(self, fit: Fit, rows: tuple[Any, Any], subject: str, prob: float) -> Effect:
        if self.suffix or self.transform.is_identity:
            return self.difference(subject, self.change(_contrast(fit, rows, "fitted")), prob)
        return self.difference(subject, _contrast(fit, rows, "original"), prob)

    def movement(
        self,
        fit: Fit,
        term: TermColumns,
        ends: tuple[float, float] | None,
        step: float,
        prob: float,
    ) -> str:
        """Describe the mean response at two values of a term, or before and after a step."""
        return ""

    def difference(self, subject: str, change: Array, prob: float) -> Effect:
        """Say that `subject` goes with these draws of a change, which are in the reader's units."""
        sign = -1.0 if (np.median(change) or np.mean(change)) < 0 else 1.0
        direction, opposite = ("higher", "lower") if sign > 0 else ("lower", "higher")
        numbers = centre_and_ends(sign * change, prob, mean=self.transform.is_identity)
        centre, lower, upper = (text + self.suffix for text in alike(*numbers))
        clear = numbers[1] > 0
        if clear:
            ends, doubt = f"{lower} to {upper}", ""
        elif numbers[1] == 0:  # as under a spike and slab
            ends, doubt = f"0 to {upper}", " It may well be zero."
        else:
            ends = f"{lower.lstrip('−')} {opposite} to {upper} {direction}"
            doubt = " The direction is uncertain."
        return Effect(
            f"{subject} {self.name}",
            f"{centre} {direction}" if self.suffix else f"{direction} by {centre}",
            f"({100 * prob:g}% interval: {ends}).{doubt}",
            clear,
        )


@dataclass(frozen=True)
class RatioUnits(Units):
    """The units under a link function, which makes every effect a ratio of odds or of rates."""

    family: Family
    event: str

    @classmethod
    def of(cls, fit: Fit) -> "RatioUnits":
        family, name = fit.problem.family, event(fit.problem)
        assert family
        log = read_transform("log(y)")
        assert log
        return cls(log._replace(name=f"the {_ratio(family)} of {name}"), np.nan, family, name)

    @property
    def centre(self) -> str:
        return f"{'probability of' if self.family.bounded else 'expected'} {self.event}"

    @property
    def note(self) -> str:
        return "The same odds ratio moves a probability near 50% the most." * self.family.bounded

    def level(self, fitted: Array | float) -> Array:
        return self.family.inverse_link(np.asarray(fitted))

    def contrast(self, fit: Fit, rows: tuple[Any, Any], subject: str, prob: float) -> Effect:
        if fit.problem.schema.unnamed_offset:  # only a ratio is free of it
            change = self.change(_contrast(fit, rows, "link"))
            return self.difference(subject, change, prob)
        plain = Units(Transform(f"the {self.centre}"), np.nan)
        effect = plain.difference(
            subject, 100**self.family.bounded * _contrast(fit, rows, "fitted"), prob
        )
        return effect._replace(size=effect.size + " percentage points" * self.family.bounded)

    def difference(self, subject: str, change: Array, prob: float) -> Effect:
        ratios = np.maximum(centre_and_ends(1 + change / 100, prob), 1e-16)
        centre, lower, upper = _ratios_alike(ratios)
        clear = bool(ratios[1] > 1 or ratios[2] < 1)
        after = f"({_ratio(self.family)} ratio; {100 * prob:g}% interval: {lower} to {upper})."
        after += " The direction is uncertain." * (not clear)
        return Effect(f"{subject} {self.name}", f"{centre} times as high", after, clear)

    def movement(
        self,
        fit: Fit,
        term: TermColumns,
        ends: tuple[float, float] | None,
        step: float,
        prob: float,
    ) -> str:
        settings = [(value, 0.0) for value in ends] if ends else [(None, step), (None, 0.0)]
        new, old = (adjusted_mean(fit, term, *s) if self.family.bounded else None for s in settings)
        if new is None or old is None:
            return ""
        first, second = (
            "{} ({} to {})".format(*map(percentage, centre_and_ends(draws, prob)))
            for draws in (new, old)
        )
        return f" Averaged over all cases, the probability is {first} against {second}."


def _contrast(fit: Fit, rows: tuple[Any, Any], scale: str) -> Array:
    return contrast_draws(fit, *rows, scale, case_weights(fit.problem.schema, rows))[0]


def _ratio(family: Family) -> str:
    return "odds" if family.bounded else "rate"


def _ratios_alike(ratios: Array) -> list[str]:
    """Round each ratio to the digits that the interval supports at its size."""
    if ratios[2] < 4 * ratios[1]:
        return alike(*ratios)
    return [rough(ratio, 2) for ratio in ratios]


def probability(value: float) -> str:
    """Write a probability to the digits that some thousands of draws support."""
    return "> 0.99" if value > 0.99 else "< 0.01" if value < 0.01 else f"{value:.2f}"


def percentage(probability: float) -> str:
    """Write a percentage with two digits of it, or of its distance from 100%."""
    nearest = 100 * min(probability, 1 - probability)
    if nearest < 0.001:
        return "under 0.001%" if probability < 0.5 else "over 99.999%"
    return f"{supported(100 * probability, nearest * 0.010001)}%"


def slope_of(transform: Transform) -> float | None:
    """Return dy/dz if the transform only shifts and scales, and otherwise None."""
    if any(step.growth != 1 for step in transform.steps):
        return None
    return float(np.diff(transform.inverse(np.array([0.0, 1e6])))[0] / 1e6)


def centre_and_ends(draws: Array, prob: float, mean: bool = False) -> tuple[float, float, float]:
    """Return the centre and the limits.

    The centre is the median by default, as a ratio has no mean.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        summary = marginals(np.reshape(draws, (-1, 1)), prob)
    return (
        (summary.mean if mean else summary.median).item(),
        summary.lower.item(),
        summary.upper.item(),
    )


def alike(centre: float, lower: float, upper: float) -> list[str]:
    """Round an estimate and its limits to the digits that the interval supports."""
    error = min(abs(upper - centre), abs(centre - lower)) / 60
    return [
        supported(value, error if np.isfinite(error) else 0) for value in (centre, lower, upper)
    ]


def estimate(
    before: str, draws: Array, prob: float, suffix: str = "", mean: bool = False
) -> Effect:
    centre, lower, upper = (text + suffix for text in alike(*centre_and_ends(draws, prob, mean)))
    if not np.ptp(draws):
        return Effect(before, rough(float(draws.flat[0])) + suffix, "(fixed).")
    return Effect(before, centre, f"({100 * prob:g}% interval: {lower} to {upper}).")


def cell(draws: Array, prob: float, suffix: str = "", mean: bool = False) -> str:
    """Write an estimate with its interval for a table."""
    centre, lower, upper = (text + suffix for text in alike(*centre_and_ends(draws, prob, mean)))
    if not np.ptp(draws):
        return rough(float(draws.flat[0])) + suffix
    return f"{centre} ({lower} to {upper})"


def rough(value: float, digits: int = 3) -> str:
    return supported(value, abs(value) * 1.0001 / 10**digits)


def counted(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"
