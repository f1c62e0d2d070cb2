"""The kind of a response: which values are valid, and the words and units of its results.

An observation model names its kind, and keeps the mathematics. The layers above ask the kind, so
they need not know which models exist. Two models of one kind, such as the Poisson and the negative
binomial, are described, checked and drawn alike.
"""

import re
from typing import Any, ClassVar

import numpy as np

from .._data.design import Design
from .._data.formula.expressions import quoted
from .._data.response import Coding
from .._data.tables.frames import row_name
from .._data.tables.row_values import check_whole
from .._util.audience import flag
from .._util.errors import InputError, listed
from .._util.types import Array


class Kind:
    """The defaults describe any real number, which is η plus noise.

    Attributes:
        linked: Whether the mean is a curve in η, so that effects on η are logs of ratios. If not,
            η is in the units of y, and a transform of y in the formula can be undone.
        discrete: Whether the values are whole numbers, which have a probability and no density.
        has_outcomes: Whether each trial is a yes or a no, so that a fit can rank the cases.
        is_categorical: Whether each trial falls into one of a few classes, whose probabilities fix
            its variance.
        has_exposure: Whether an offset is the log of an exposure, which multiplies the mean.
        has_hurdle: Whether a regression of its own says if a value is above zero. Then η describes
            only the values that are, and effects on the mean are no longer effects on η.
        has_levels: Whether a value is the position of a level. Results are then the probabilities
            of the levels, and thresholds take the intercept's place.
        limits: The range of the mean of one trial.
        scales: The scales on which its means can be compared.
        coding: Which labels it may be written in.
        noun: What one value is called.
        fitted_name: What the mean of one row is called, on an axis.
        baseline: The name of the parameters that set the overall level.
        other_terms: The names of any regressions beside that of the model's own formula.
    """

    linked: ClassVar[bool] = False
    discrete: ClassVar[bool] = False
    has_outcomes: ClassVar[bool] = False
    is_categorical: ClassVar[bool] = False
    has_exposure: ClassVar[bool] = False
    has_hurdle: ClassVar[bool] = False
    has_levels: ClassVar[bool] = False
    coding: ClassVar[Coding] = Coding.NUMBERS
    limits: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    scales: ClassVar[tuple[str, ...]] = ("fitted", "original", "median", "link")
    noun: ClassVar[str] = "value"
    fitted_name: ClassVar[str] = "fitted value"
    baseline: ClassVar[str] = "the intercept"
    other_terms: ClassVar[tuple[str, ...]] = ()

    def validate(self, rows: Design) -> None:
        """Refuse a response with a value outside the range, and give its row and a remedy."""

    def check_has_mean(self, method: str, remedy: str) -> None:
        """Refuse a method that needs the mean of the response, if that has no meaning."""

    def check_invertible(self) -> None:
        """Refuse `inverse_predict`, unless the mean is one curve in η."""
        self.check_has_mean("inverse_predict", "Use predict on a grid of values.")

    def inside(self, mean: Array) -> Array:
        """Clip a mean to the range in which the link is finite."""
        return np.clip(mean, self.limits[0] + 1e-300, self.limits[1] - 1e-12)

    @property
    def is_share(self) -> bool:
        """Whether the mean lies from 0 to 1, so that its changes are in percentage points."""
        return self.limits == (0, 1)

    def mean_name(self, response: str) -> str:
        """Name the mean of this response."""
        return response

    def link_name(self, response: str) -> str:
        """Name what η measures."""
        return response

    def link_unit(self, response: str) -> str:
        """Name the unit of η in a word or two, for an axis or a table."""
        return response

    def error_unit(self, response: str) -> str:
        """Name the unit in which a prediction's error is measured."""
        return response

    def for_density(self, values: Array, response: str) -> tuple[Array, str]:
        """Return values on the scale on which their density is best drawn, and its name."""
        return values, response

    def notes(self) -> list[str]:
        """Return sentences for the printed result that say how to read the coefficients."""
        return []

    def link_notes(self, response: str) -> list[str]:
        """Return sentences on what an effect on η leaves out."""
        return []

    def mean_notes(self) -> list[str]:
        """Return sentences that say how to read an average of the values."""
        return []


class Linked(Kind):
    """A response whose mean is a curve in η, such that e^θ is a ratio.

    Attributes:
        logged: The word for that of which η is the log.
        ratio: The name of e^θ.
        sized_by: The argument that gives a row its size, in words.
    """

    linked, scales = True, ("fitted", "original", "link")
    logged: ClassVar[str]
    ratio: ClassVar[str]
    sized_by: ClassVar[str] = ""

    def mean_name(self, response: str) -> str:
        return f"expected {response}"

    def multiplied(self, response: str) -> str:
        """Name what e^θ multiplies."""
        return f"the {self.logged} of {response}"

    def link_name(self, response: str) -> str:
        return f"log of the {self.mean_name(response)}"

    def link_unit(self, response: str) -> str:
        return f"log {self.logged}"

    def notes(self) -> list[str]:
        return [f"The coefficients are changes in the log of the {self.logged}."]


class Binary(Linked):
    """A yes or a no, or the number of times that a yes came up in some trials."""

    discrete, has_outcomes, limits, noun = True, True, (0.0, 1.0), "count"
    logged, ratio, sized_by = "odds", "odds ratio", "trials for a row's size"
    coding, is_categorical = Coding.TWO_LABELS, True

    def validate(self, rows: Design) -> None:
        name, y = repr(rows.schema.response), rows.y
        if "trials" not in rows.columns:
            _refuse(
                rows,
                (y != 0) & (y != 1),
                "a binary response is 0 or 1, truth values or two labels. For numbers of successes "
                f"give trials. For other codes, name the event, as in 'I(y == {y.max():g}) ~ …'.",
            )
            return
        if rows.schema.outcomes:
            raise InputError(
                f"{name} has two labels, so each row is one trial. Use counts instead."
            )
        hint = "Give the number of successes, and not their proportion."
        check_whole(y, rows.labels, f"The number of successes {name}", hint)
        if (wrong := y > rows.trials).any():
            at = int(wrong.argmax())
            raise InputError(
                f"{name} has {y[at]:g} successes in {rows.trials[at]:g} trials in "
                f"{row_name(rows.labels, at)}. trials counts the successes and failures together."
            )

    def inside(self, mean: Array) -> Array:
        return np.clip(mean, 1e-12, 1 - 1e-12)

    def mean_name(self, response: str) -> str:
        return f"probability {_event(response)}"

    def multiplied(self, response: str) -> str:
        return f"the odds {_event(response)}"

    def link_name(self, response: str) -> str:
        return f"log odds {_event(response)}"


class Count(Linked):
    """A whole number of events, with no upper limit."""

    discrete, has_exposure, limits, noun = True, True, (0.0, np.inf), "count"
    logged, ratio, sized_by = "rate", "rate ratio", "the log exposure as the offset"

    def validate(self, rows: Design) -> None:
        hint = "For a rate, fit the count itself, with the log of its exposure as the offset."
        check_whole(rows.y, rows.labels, f"The count {rows.schema.response!r}", hint)

    def inside(self, mean: Array) -> Array:
        return np.maximum(mean, 1e-12)

    def notes(self) -> list[str]:
        return ["The coefficients are changes in the log of the expected count."]


class Positive(Linked):
    """An amount above zero, such as a cost or a duration."""

    has_exposure, limits = True, (0.0, np.inf)
    logged, ratio = "mean", "ratio of means"

    def validate(self, rows: Design) -> None:
        y, name = rows.y, rows.schema.response
        _refuse(
            rows,
            y < 0,
            "this family is for amounts above zero. Correct that value, or use family='gaussian'.",
        )
        _refuse(
            rows,
            y == 0,
            "this family is for amounts above zero. If zero means none, use "
            f"family=Hurdle('gamma', terms){flag('--hurdle-terms F')}, whose terms predict whether "
            f"{name!r} is above zero.",
        )

    def for_density(self, values: Array, response: str) -> tuple[Array, str]:
        return np.log10(values), f"log10 of {response}"


class Proportion(Linked):
    """A share strictly between 0 and 1 that was measured, and not counted in trials."""

    limits, noun = (0.0, 1.0), "proportion"
    logged, ratio = "odds", "odds ratio"

    def validate(self, rows: Design) -> None:
        y, between = rows.y, "a proportion must lie strictly between 0 and 1."
        is_percentage = y.min() >= 0 and 2 < y.max() <= 100
        _refuse(
            rows,
            (y < 0) | (y > 1),
            f"{between} If these are percentages, divide them by 100, as in 'I(y / 100) ~ …'."
            if is_percentage
            else f"{between} Correct that value, or divide the column by its upper limit.",
        )
        _refuse(
            rows,
            (y == 0) | (y == 1),
            f"{between} If it is a number of successes over a number of trials, fit the successes "
            "with family='binomial' and trials. If it was rounded to that limit, move it inside by "
            "half the unit of rounding.",
        )

    def link_name(self, response: str) -> str:
        return f"log odds of the {self.mean_name(response)}"

    def notes(self) -> list[str]:
        return ["The coefficients are changes in the log odds of the mean, log(μ/(1 − μ))."]


class Ordered(Linked):
    """One of three or more levels that have an order, but no distances between them."""

    discrete, has_levels, limits, noun = True, True, (0.0, np.inf), "level"
    logged, ratio, coding = "odds", "odds ratio", Coding.ORDERED_LEVELS
    is_categorical, baseline = True, "the thresholds"
    fitted_name = "mean level, counted from 0"

    def validate(self, rows: Design) -> None:
        name, levels = rows.schema.response, rows.schema.levels
        seen = np.bincount(rows.y.astype(int), minlength=len(levels)) > 0
        used = [level for level, is_seen in zip(levels, seen, strict=True) if is_seen]
        if len(used) < 3:
            remedy = "For two, use family='binomial'." if used[1:] else "Check the column."
            raise InputError(
                f"An ordered response needs three or more levels, and the rows of {name!r} have "
                f"only {listed(used)}. {remedy}"
            )
        if empty := [level for level in levels if level not in used]:
            written = name if rows.schema.computed_response else quoted(name)
            raise InputError(
                f"No row that is used has the level {listed(empty)} of {name!r}, so the data "
                f"cannot place its thresholds. Leave it out, as in C({written}, levels={used!r}) "
                "left of the tilde, or with remove_unused_categories()."
            )

    def check_has_mean(self, method: str, remedy: str) -> None:
        raise InputError(
            f"{method} needs the mean of the response, and under family='ordinal' its levels have "
            f"none. {remedy}"
        )

    def mean_name(self, response: str) -> str:
        return f"share at each level of {response}"

    def error_unit(self, response: str) -> str:
        return f"steps between the levels of {response}"

    def multiplied(self, response: str) -> str:
        return f"the odds of a higher level of {response}"

    def link_name(self, response: str) -> str:
        return f"log odds of a higher level of {response}"

    def notes(self) -> list[str]:
        return ["The coefficients are changes in the log odds of being above any threshold."]

    def mean_notes(self) -> list[str]:
        return ["These are mean levels, with the lowest counted as 0."]


def _event(response: str) -> str:
    """Join the name of an event to a word such as "probability", as English grammar needs."""
    is_clause = re.search(" is | [<>≤≥] ", response)
    return f"that {response}" if is_clause else f"of {response}"


def _refuse(rows: Design, wrong: Any, reason: str) -> None:
    if wrong.any():
        at, count = int(wrong.argmax()), int(wrong.sum())
        more = f" (the first of {count:,} such rows)" if count > 1 else ""
        raise InputError(
            f"{rows.schema.response!r} is {rows.y[at]:.10g} in {row_name(rows.labels, at)}{more}, "
            f"and {reason}"
        )
