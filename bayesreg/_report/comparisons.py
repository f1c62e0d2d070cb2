"""A table of comparisons, in the reader's units. Each row is a difference of adjusted means."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from .._analysis.effects.contrasts import contrast_draws
from .._analysis.effects.population import GroupsNeededError, RowsNeededError, WeightsNeededError
from .._analysis.effects.scales import Named, Scale
from .._analysis.fit import Fit
from .._analysis.summaries.signs import is_away_from_zero, is_one_sided
from .._util.errors import InputError
from .._util.types import Array
from . import hurdle
from .page import Block, Table
from .units import Units, centre_and_ends

TYPICAL = "in a typical group"


class Comparison(NamedTuple):
    """Draws of one difference, on the linear scale and, if known, on that of `Units.mean_scale`."""

    subject: str
    linear: Array
    of_means: Array | None = None
    by_chance: bool = False  # whether it is the widest of several gaps that chance could explain
    parts: tuple[Array, ...] = ()  # the changes in a hurdle's log odds, and in η
    assumed: bool = False  # whether the constraints on the coefficients decide its sign

    @classmethod
    def of(
        cls,
        fit: Fit,
        subject: str,
        difference: Callable[[Named], tuple[Array, Scale]],
        is_typical: bool = False,
    ) -> "Comparison":
        """Build it from a function that gives the draws on any scale."""
        (linear, _), of_means = difference(Units.of(fit).linear_scale), None
        if scale := Units.of(fit).mean_scale:
            # That scale needs the rows and their offset. It is infinite beyond a transform's range.
            with suppress(RowsNeededError), np.errstate(invalid="ignore"):
                draws, on = difference(scale)
                if np.isfinite(draws).all():
                    of_means, subject = draws, subject + ", in medians" * on.is_median
                else:
                    subject += ", from a typical value"
        parts = tuple(difference(scale)[0] for scale in Units.of(fit).part_scales)
        return cls(
            f"{subject}, {TYPICAL}" if is_typical else subject, linear, of_means, parts=parts
        )

    def assuming(self, assumed: Array | bool) -> "Comparison":
        """Note that its sign is assumed, provided that the draws bear that out."""
        return self._replace(assumed=bool(assumed and is_one_sided(np.mean(self.linear > 0))))

    def is_clear(self, prob: float) -> bool:
        if self.assumed and not is_away_from_zero(self.linear.mean(), self.linear.std(), prob):
            return False
        _, lower, upper = centre_and_ends(self.linear, prob)
        return (lower > 0 or upper < 0) and not self.by_chance


def tables(fit: Fit, comparisons: Sequence[Comparison], prob: float) -> list[Block]:
    """Return the table of any comparisons, and under a hurdle that of their two parts."""
    blocks: list[Block] = [table(fit, comparisons, prob)] if comparisons else []
    parts = [(c.subject, c.parts[0], c.parts[1]) for c in comparisons if c.parts]
    return [*blocks, hurdle.table(fit, parts, prob)] if parts else blocks


def table(fit: Fit, comparisons: Sequence[Comparison], prob: float) -> Table:
    units = Units.of(fit)
    cells = [units.differences(c.linear, c.of_means, prob) for c in comparisons]
    heads = list(dict.fromkeys(head for row in cells for head in row))
    rows = []
    for comparison, row in zip(comparisons, cells, strict=True):
        direction = _direction(comparison, units, prob)
        rows.append([comparison.subject, *(row.get(head, "–") for head in heads), direction])
    note = f"Brackets hold {100 * prob:g}% intervals. {units.note}".strip()
    if any(c.of_means is not None for c in comparisons):
        note = f"{note} {units.means_note}".strip()
    if any(c.by_chance and c._replace(by_chance=False).is_clear(prob) for c in comparisons):
        note += (
            " The highest and the lowest of several values differ by chance alone, so such a gap "
            "is uncertain unless the predictor as a whole has a clear effect."
        )
    if any(c.assumed for c in comparisons):
        note += (
            " Where a direction is assumed, the model allowed no other, so the interval lies on "
            "that side whatever the data say."
        )
    return Table(["comparison", *heads, "direction"], rows, note)


def _direction(comparison: Comparison, units: Units, prob: float) -> str:
    side = "higher" if np.median(units.change(comparison.linear)) > 0 else "lower"
    if comparison.assumed:
        return f"assumed {side}" if comparison.is_clear(prob) else f"assumed {side}, may be none"
    return side if comparison.is_clear(prob) else "uncertain"


def requested(fit: Fit, contrasts: Mapping[str, tuple[Any, ...]]) -> list[Comparison]:
    """Return the comparisons that the user gave as pairs of tables, with any weights."""
    if not isinstance(contrasts, Mapping) or not all(
        isinstance(p, tuple | list) and len(p) in (2, 3) for p in contrasts.values()
    ):
        raise InputError(
            "contrasts must be a dict from a description to a pair (rows_a, rows_b), or to "
            "(rows_a, rows_b, weights)."
        )

    def of(name: str, a: Any, b: Any, weights: Any = None, is_typical: bool = False) -> Comparison:
        options = {"weights": weights, "group_effects": not is_typical}
        ask = cache(partial(contrast_draws, fit, a, b, **options))

        def difference(scale: Named) -> tuple[Array, Scale]:
            found = ask(scale)
            return found.draws, found.scale

        try:
            linear = ask("link")
            is_rate = fit.problem.kind.has_exposure and Units.of(fit).follows_eta
            if is_rate and abs(linear.offset) > 1e-9:
                # A rate is per unit of exposure, and totals under two exposures do not compare.
                subject = f"{name}, {TYPICAL}" if is_typical else name
                comparison = Comparison(subject, linear.draws - linear.offset)
            else:
                comparison = Comparison.of(fit, name, difference, is_typical)
            return comparison.assuming(ask(Units.of(fit).linear_scale).assumed)
        except GroupsNeededError:
            return of(name, a, b, weights, is_typical=True)
        except WeightsNeededError as error:
            raise InputError(
                f"{error} In a report, the weights come third: (rows_a, rows_b, weights)."
            ) from None

    return [of(str(name), *rows) for name, rows in contrasts.items()]
