"""The option that puts a hurdle at zero before a family."""

from collections.abc import Sequence
from typing import Any

from .._util.errors import InputError, check_choice
from ._observations.hurdle import HURDLES, HurdleFamily
from ._options import Options, names


class Hurdle(Options, kw_only=False):
    """A family for counts or amounts with a mass at zero, which is also called a two-part model.

    A logistic regression on `terms` says whether y is above zero. The model's own formula, with its
    prior, any offset and any random effects, describes the values that are.

    Args:
        family: The family of the values above zero: "poisson" or "negative_binomial", which are
            truncated at zero, or "gamma".
        terms: The predictors of the log odds that y is above zero, as a formula such as "~ x + g"
            or a list of columns. They always have an intercept, and "~ 1" is that alone.
    """

    family: str
    terms: str | Sequence[str | int]

    def __post_init__(self) -> None:
        check_choice("A hurdle's family", self.family, *HURDLES)
        if self.terms is None or (isinstance(self.terms, str) and not self.terms.strip(" ~")):
            raise InputError(
                "A hurdle needs terms, such as '~ x + g'. For one probability in all rows, give "
                "'~ 1'."
            )
        if not isinstance(self.terms, str):
            self._set("terms", names("terms", self.terms))

    def __repr__(self) -> str:
        return f"Hurdle({self.family!r}, {self.terms!r})"

    @property
    def _kind(self) -> type[HurdleFamily]:
        return HURDLES[self.family]

    @property
    def _reading(self) -> dict[str, Any]:
        """The keywords with which `design` reads the columns of the terms."""
        return {"noise_terms": self.terms, "has_hurdle": True}
