"""A table of comparisons, in the reader's units. Each row is a difference of adjusted means."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .._analysis.fit import Fit
from .._analysis.predict.contrasts import case_weights, contrast_draws
from .._util.errors import InputError
from .._util.types import Array
from .page import Table
from .units import Units, centre_and_ends


class Comparison(NamedTuple):
    """Draws of one difference, on the linear scale and, if known, on that of `Units.mean_scale`."""

    subject: str
    linear: Array
    of_means: Array | None = None

    @classmethod
    def of(cls, fit: Fit, subject: str, difference: Callable[[str], Array]) -> "Comparison":
        """Build it from a function that gives the draws on any scale."""
        linear, of_means = difference("link"), None
        if scale := Units.of(fit).mean_scale:
            with suppress(InputError):  # That scale needs the rows and their offset.
                of_means = difference(scale)
        return cls(subject, linear, of_means)

    def is_clear(self, prob: float) -> bool:
        _, lower, upper = centre_and_ends(self.linear, prob)
        return lower > 0 or upper < 0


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
    return Table(["comparison", *heads, "direction"], rows, note)


def requested(fit: Fit, contrasts: Mapping[str, tuple[Any, Any]]) -> list[Comparison]:
    """Return the comparisons that the user gave as pairs of tables."""
    if not isinstance(contrasts, Mapping) or not all(
        isinstance(p, tuple | list) and len(p) == 2 for p in contrasts.values()
    ):
        raise InputError("contrasts must be a dict from a description to a pair (rows_a, rows_b).")

    def of(name: str, rows: tuple[Any, Any]) -> Comparison:
        weights = case_weights(fit.problem.schema, rows)
        linear, _, offset = contrast_draws(fit, *rows, "link", weights)
        if (family := fit.problem.family) and not family.bounded and abs(offset) > 1e-9:
            # A rate is per unit of exposure, and counts under different exposures do not compare.
            return Comparison(str(name), linear - offset)
        return Comparison.of(
            fit, str(name), lambda scale: contrast_draws(fit, *rows, scale, weights).draws
        )

    return [of(name, rows) for name, rows in contrasts.items()]
