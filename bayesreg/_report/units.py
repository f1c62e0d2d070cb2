"""Numbers in the reader's units: per cent for a log response, and dollars for log(price)."""

from typing import NamedTuple, Self

import numpy as np

from .._analysis.fit import Fit
from .._analysis.statements import has_offset
from .._analysis.summary import marginals
from .._analysis.transform import Transform, transform_of
from .._util.types import Array
from .page import Effect, supported


class Units(NamedTuple):
    transform: Transform  # the identity where the response cannot be undone
    typical: float  # the response, as fitted, from which changes are measured

    @classmethod
    def of(cls, fit: Fit) -> Self:
        problem, fitted = fit.problem, Transform(fit.problem.schema.response)
        transform = transform_of(problem.schema) or fitted
        if problem.rows is not None:
            return cls(transform, float(np.median(problem.rows.y)))
        if has_offset(problem):  # only y less the offset is known
            return cls(transform if transform.log_base else fitted, np.nan)
        return cls(transform, problem.statistics.mean[-1])

    @property
    def name(self) -> str:
        return self.transform.name

    @property
    def suffix(self) -> str:
        """Of a change."""
        return "%" if self.transform.log_base else ""

    @property
    def note(self) -> str:
        """What a change is measured from, where that matters."""
        if np.isnan(self.typical) or slope_of(self.transform):
            return ""
        typical = float(self.level(self.typical))
        if self.suffix:
            return f"At a typical {self.name} of {rough(typical)}, 1% is {rough(typical / 100)}."
        return f"Changes are from a typical {self.name} of {rough(typical)}."

    def level(self, fitted: Array | float) -> Array:
        return self.transform.inverse(np.asarray(fitted))

    def change(self, fitted: Array | float) -> Array:
        """A difference on the fitted scale."""
        if base := self.transform.log_base:
            return 100 * np.expm1(np.minimum(np.log(base) * fitted, 500))
        if slope := slope_of(self.transform):
            return slope * np.asarray(fitted)
        return self.level(self.typical + fitted) - self.level(self.typical)

    def size(self, fitted: Array | float) -> Array:
        """A spread on the fitted scale."""
        return np.abs(self.change(fitted if self.transform.increasing else -fitted))

    def within(self, width: float) -> str:
        """± this on the fitted scale."""
        below, above = np.sort(self.change(np.array([-width, width])))
        down, up = (rough(abs(value), 2) + self.suffix for value in (below, above))
        return f"±{up}" if down == up else f"−{down}/+{up}"

    def difference(self, subject: str, change: Array, prob: float) -> Effect:
        """`subject` goes with these draws of a change, which are in the reader's units."""
        sign = -1.0 if np.median(change) < 0 else 1.0
        direction, opposite = ("higher", "lower") if sign > 0 else ("lower", "higher")
        numbers = centre_and_ends(sign * change, prob, mean=self.transform.is_identity)
        centre, lower, upper = (text + self.suffix for text in alike(*numbers))
        clear = numbers[1] > 0
        ends = (
            f"{lower} to {upper}"
            if clear
            else f"{lower.lstrip('−')} {opposite} to {upper} {direction}"
        )
        return Effect(
            f"{subject} {self.name}",
            f"{centre} {direction}" if self.suffix else f"{direction} by {centre}",
            f"({100 * prob:g}% interval: {ends}).{' The direction is uncertain.' * (not clear)}",
            clear,
        )


def slope_of(transform: Transform) -> float | None:
    """dy/dz, if the transform only shifts and scales."""
    if any(step.growth != 1 for step in transform.steps):
        return None
    return float(np.diff(transform.inverse(np.array([0.0, 1e6])))[0] / 1e6)


def centre_and_ends(draws: Array, prob: float, mean: bool = False) -> tuple[float, float, float]:
    """The centre is the median unless the mean is asked for: a ratio has no mean."""
    with np.errstate(invalid="ignore", over="ignore"):
        found = marginals(np.reshape(draws, (-1, 1)), prob)
    return (found.mean if mean else found.median).item(), found.lower.item(), found.upper.item()


def alike(centre: float, lower: float, upper: float) -> list[str]:
    """To the digits that the interval supports. A manager needs no more."""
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
    """For a table."""
    centre, lower, upper = (text + suffix for text in alike(*centre_and_ends(draws, prob, mean)))
    if not np.ptp(draws):
        return rough(float(draws.flat[0])) + suffix
    return f"{centre} ({lower} to {upper})"


def rough(value: float, digits: int = 3) -> str:
    return supported(value, abs(value) * 1.0001 / 10**digits)


def counted(count: float, noun: str) -> str:
    return f"{count:,.10g} {noun}{'' if count == 1 else 's'}"
