"""A table of comparisons, in the reader's units. Each row is a difference of adjusted means."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from .._analysis.effects.contrasts import contrast_draws
from .._analysis.effects.population import GroupsNeededError, RowsNeededError, WeightsNeededError
from .._analysis.effects.scales import Scale
from .._analysis.fit import Fit
from .._util.errors import InputError
from .._util.types import Array
from .page import Table
from .units import Units, centre_and_ends

TYPICAL = "in a typical group"


class Comparison(NamedTuple):
    """Draws of one difference, on the linear scale and, if known, on that of `Units.mean_scale`."""

    subject: str
    linear: Array
    of_means: Array | None = None
    by_chance: bool = False  # whether it is the widest of several gaps that chance could explain

    @classmethod
    def of(
        cls,
        fit: Fit,
        subject: str,
        difference: Callable[[str], tuple[Array, Scale]],
        is_typical: bool = False,
    ) -> "Comparison":
        """Build it from a function that gives the draws on any scale."""
        (linear, _), of_means = difference("link"), None
        if scale := Units.of(fit).mean_scale:
            with suppress(RowsNeededError):  # That scale needs the rows and their offset.
                of_means, on = difference(scale)
                subject += ", in medians" if on.is_median else ""
        return cls(f"{subject}, {TYPICAL}" if is_typical else subject, linear, of_means)

    def is_clear(self, prob: float) -> bool:
        _, lower, upper = centre_and_ends(self.linear, prob)
        return (lower > 0 or upper < 0) and not self.by_chance


def table(fit: Fit, comparisons: Sequence[Comparison], prob: float) -> Table:
    units = Units.of(fit)
    cells = [units.differences(c.linear, c.of_means, prob) for c in comparisons]
    heads = list(dict.fromkeys(head for row in cells for head in row))
    rows = []
    for comparison, row in zip(comparisons, cells, strict=True):
        rising = np.median(units.change(comparison.linear)) > 0
        direction = ("higher" if rising else "lower") if comparison.is_clear(prob) else "uncertain"
        rows.append([comparison.subject, *(row.get(head, "–") for head in heads), direction])
    note = f"Brackets hold {100 * prob:g}% intervals. {units.note}".strip()
    if any(c.by_chance and c._replace(by_chance=False).is_clear(prob) for c in comparisons):
        note += (
            " The highest and the lowest of several values differ by chance alone, so such a gap "
            "is uncertain unless the predictor as a whole has a clear effect."
        )
    return Table(["comparison", *heads, "direction"], rows, note)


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

        def difference(scale: str) -> tuple[Array, Scale]:
            found = ask(scale)
            return found.draws, found.scale

        try:
            linear = ask("link")
            if fit.problem.kind.has_exposure and abs(linear.offset) > 1e-9:
                # A rate is per unit of exposure, and totals under two exposures do not compare.
                subject = f"{name}, {TYPICAL}" if is_typical else name
                return Comparison(subject, linear.draws - linear.offset)
            return Comparison.of(fit, name, difference, is_typical)
        except GroupsNeededError:
            return of(name, a, b, weights, is_typical=True)
        except WeightsNeededError as error:
            raise InputError(
                f"{error} In a report, the weights come third: (rows_a, rows_b, weights)."
            ) from None

    return [of(str(name), *rows) for name, rows in contrasts.items()]
