"""Numbers in the reader's units: per cent for a log response, and dollars for log(price)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .._analysis.effects.scales import Named, OfHurdle
from .._analysis.fit import Fit
from .._analysis.predict.transform import Transform, read_transform, transform_of
from .._analysis.summaries.summary import marginals
from .._core.kinds import Linked, Ordered
from .._core.two_parts import WithHurdle
from .._display.labels import response_name
from .._util.types import Array
from .page import Effect, supported


@dataclass(frozen=True)
class Units:
    """The units of a response that is η plus noise.

    Attributes:
        part_scales: The scales of the parts into which a comparison is also taken apart.
        printed_scales: The scales on which to state a treatment's effect, with the best first.
        eta_has_origin: Whether a value of η means anything, and not only a difference of two.
    """

    transform: Transform  # This is the identity where the response cannot be undone.
    typical: float  # the response, as fitted, from which changes are measured

    part_scales: ClassVar[tuple[Named, ...]] = ()
    printed_scales: ClassVar[tuple[str, ...]] = ("fitted", "link")
    eta_has_origin: ClassVar[bool] = True

    @classmethod
    def of(cls, fit: Fit) -> "Units":
        problem, fitted = fit.problem, Transform(response_name(fit))
        if isinstance(problem.kind, Linked):
            units = next(_BY_KIND[base] for base in type(problem.kind).mro() if base in _BY_KIND)
            return units.of_kind(problem.kind, fit)
        transform = (transform_of(problem.schema) or fitted)._replace(name=response_name(fit, True))
        if (rows := fit.averaged_rows) is not None:
            return cls(transform, float(np.median(rows.y[rows.sample_of_cases(100_000)])))
        if problem.schema.has_offset:  # only y less the offset is known
            return cls(transform if transform.log_base else fitted, np.nan)
        return cls(transform, problem.statistics.mean[-1])

    @property
    def name(self) -> str:
        return self.transform.name

    @property
    def subject(self) -> str:
        """What the report is about, for its title."""
        return self.name

    @property
    def outcome(self) -> str:
        """What a treatment has its effect on."""
        return self.name

    @property
    def follows_eta(self) -> bool:
        """Whether a comparison is just a change in η, from which an exposure can be taken."""
        return not self.part_scales

    @property
    def importance_heading(self) -> str:
        """The heading of the terms' parts in η."""
        return "What matters most"

    @property
    def centre(self) -> str:
        """The name of the quantity that `level` gives."""
        return f"{'average' if self.transform.is_identity else 'typical'} {self.name}"

    @property
    def suffix(self) -> str:
        """The unit that follows a change."""
        return "%" if self.transform.log_base else ""

    @property
    def linear_scale(self) -> Named:
        """The scale of the differences that `change` converts."""
        return "link"

    @property
    def mean_scale(self) -> str | None:
        """The scale of the means to compare, unless `change` converts their linear difference."""
        return None if self.suffix or slope_of(self.transform) else "original"

    @property
    def figure_scale(self) -> str:
        return "fitted" if self.transform.is_identity else "original"

    @property
    def note(self) -> str:
        """A sentence on what a change is measured from, if that matters."""
        if np.isnan(self.typical) or not self.suffix:
            return ""
        typical = float(self.level(self.typical))
        return f"Where {self.name} is a typical {rough(typical)}, 1% is {rough(typical / 100)}."

    @property
    def means_note(self) -> str:
        """A sentence on the differences of means, for a table that has any."""
        return ""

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

    def differences(self, linear: Array, of_means: Array | None, prob: float) -> dict[str, str]:
        """Return the cells of a comparison by their headings. See `Comparison`."""
        change = self.change(linear) if of_means is None else of_means
        text = cell(change, prob, self.suffix, mean=self.transform.is_identity)
        return {f"difference in {self.name}": _signed(text)}

    def spread(self, fitted: Array) -> list[str]:
        """Write some spreads on the fitted scale, in the unit that `spread_name` states."""
        if base := self.transform.log_base:
            return _ratios_alike(np.exp(np.minimum(abs(np.log(base)) * fitted, 500)))
        return alike(*self.size(fitted))

    @property
    def spread_name(self) -> str:
        ratio = self.transform.log_base
        return f"typical factor on {self.name}" if ratio else f"typical change in {self.name}"


@dataclass(frozen=True)
class RatioUnits(Units):
    """The units under a link function, which makes every effect a ratio."""

    kind: Linked
    inverse_link: Callable[[Array], Array]
    response: str
    levels: tuple[str | int, ...]

    @classmethod
    def of_kind(cls, kind: Linked, fit: Fit) -> "RatioUnits":
        response, log = response_name(fit), read_transform("log(y)")
        assert log
        ratios, levels = log._replace(name=kind.multiplied(response)), fit.problem.schema.levels
        return cls(ratios, np.nan, kind, fit.problem.likelihood.inverse_link, response, levels)

    @property
    def subject(self) -> str:
        return self.name if self.kind.discrete else self.response

    @property
    def centre(self) -> str:
        return self.kind.mean_name(self.response)

    @property
    def note(self) -> str:
        return "A ratio of 1 means no difference."

    @property
    def means_note(self) -> str:
        return f"Percentage points are those of the {self.centre}." if self.kind.is_share else ""

    def level(self, fitted: Array | float) -> Array:
        return self.inverse_link(np.asarray(fitted))

    @property
    def mean_scale(self) -> str | None:
        return "fitted"

    @property
    def figure_scale(self) -> str:
        return "fitted"

    def differences(self, linear: Array, of_means: Array | None, prob: float) -> dict[str, str]:
        cells = {self.kind.ratio: ratio_cell(1 + self.change(linear) / 100, prob)}
        if of_means is not None:
            head, factor = ("percentage points", 100) if self.kind.is_share else (self.centre, 1)
            cells[f"difference in {head}"] = _signed(cell(factor * of_means, prob, mean=True))
        return cells


class HurdleUnits(RatioUnits):
    """The units under a hurdle, where a comparison is a ratio of the overall means."""

    part_scales = OfHurdle.LOG_ODDS, "link"

    @property
    def outcome(self) -> str:
        return self.response

    @property
    def subject(self) -> str:
        return self.response

    @property
    def importance_heading(self) -> str:
        return "What matters most among the values above zero"

    @property
    def linear_scale(self) -> Named:
        return OfHurdle.LOG_MEAN

    @property
    def note(self) -> str:
        return f"These means count the zeros too. {super().note}"


class LevelUnits(RatioUnits):
    """The units of an ordered response, whose means are the shares of its levels."""

    printed_scales = ("link",)  # The fitted scale has an effect for each level.
    eta_has_origin = False

    @property
    def subject(self) -> str:
        return self.response

    @property
    def note(self) -> str:
        return f"An odds ratio is for a higher level of {self.response}, and 1 means no difference."

    @property
    def means_note(self) -> str:
        return "Points are percentage points of the share at its lowest and at its highest level."

    def differences(self, linear: Array, of_means: Array | None, prob: float) -> dict[str, str]:
        cells = super().differences(linear, None, prob)
        for k in () if of_means is None else (0, -1):
            points = cell(100 * np.asarray(of_means)[k], prob, mean=True)
            cells[f"points at “{self.levels[k]}”"] = _signed(points)
        return cells


_BY_KIND: dict[type, type[RatioUnits]] = {
    Linked: RatioUnits,
    WithHurdle: HurdleUnits,
    Ordered: LevelUnits,
}


def shares(draws: Array, prob: float) -> list[str]:
    """Write the share at each level of an ordered response, from draws by level."""
    return [cell(100 * part, prob, "%", mean=True) for part in draws]


def ratio_cell(draws: Array, prob: float) -> str:
    """Write a ratio with its interval for a table."""
    return "{} ({} to {})".format(*_ratios_alike(np.maximum(centre_and_ends(draws, prob), 1e-16)))


def _signed(text: str) -> str:
    return text if text.startswith("−") else f"+{text}"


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
    if not transform.is_linear:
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
    if np.isnan(draws).all():
        return "–"
    centre, lower, upper = (text + suffix for text in alike(*centre_and_ends(draws, prob, mean)))
    if not np.ptp(draws):
        return rough(float(draws.flat[0])) + suffix
    return f"{centre} ({lower} to {upper})"


def rough(value: float, digits: int = 3) -> str:
    return supported(value, abs(value) * 1.0001 / 10**digits)


def joined(names: Sequence[str], most: int = 4) -> str:
    names = [*names[: most - 1], f"{len(names) - most + 1:,} more"] if len(names) > most else names
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
