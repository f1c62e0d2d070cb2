"""The result of `select`, and the small models that it gives."""

from typing import TYPE_CHECKING

import pandas as pd

from .._analysis.selection.select import SelectionResult
from .._analysis.selection.submodel import submodel
from .._display import wording
from .._display.display import Display
from .._util.errors import InputError, check_count
from .drawn import DrawsResult

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Selection:
    """Terms in the order of a forward search, with how well each size predicts unseen rows."""

    def __init__(self, search: SelectionResult) -> None:
        self._search = search

    @property
    def order(self) -> list[str]:
        """Without the terms that always stay in."""
        return self._search.table["term"].tolist()[1:]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each size. Differences are from the full model.

        `frequency` is the share of folds whose own search had chosen that term by then.
        """
        return self._search.table.copy()

    @property
    def suggested_size(self) -> int | None:
        """The least whose elpd is within a standard error, or 4, of the full model's; if any is."""
        return self._search.suggested_size

    def project(self, size: int | None = None) -> "Projection":
        """The model with the first `size` terms; by default the suggested number."""
        search, size = self._search, self.suggested_size if size is None else size
        if size is None or check_count("size", size, 0) > len(search.order):
            raise InputError(
                f"The search went up to {len(search.order)} terms. Give a size up to that, or "
                "select again with a larger max_size."
            )
        return Projection(submodel(search.fit, search.candidates.columns(search.order[:size])))

    def plot(self) -> "Figure":
        """The held-out elpd and error at each size, against the full model's."""
        from .._plots import plots

        return plots.selection(self._search)

    def _display(self) -> Display:
        search, table = self._search, self.table.drop(columns="elpd")
        labels = [f"{k:>2} {term}" for k, term in enumerate(["(none)", *self.order])]
        return Display(
            f"Selection from {search.fit.problem.choices.call}",
            wording.selection_lines(search),
            table.drop(columns=["size", "term"]).set_axis(labels),
            [*wording.SELECTION_NOTES, *search.fit.diagnostics.problems],
        )

    def __repr__(self) -> str:
        return self._display().text()

    def _repr_html_(self) -> str:
        return self._display().html()


class Projection(DrawsResult):
    """Each draw of a fit, moved to the nearest that uses only some terms.

    It reads only their columns, and keeps the full model's uncertainty. Its coefficients also carry
    the effects of the terms that were left out.
    """

    def _display(self) -> Display:
        fit = self._fit
        notes = ["These coefficients also stand in for the terms that were left out."]
        return Display(
            f"Projection of {fit.problem.choices.call}",
            wording.data_lines(fit.problem),
            self.summary().drop(columns=["mcse", "map"]),
            [*notes, *fit.diagnostics.problems],
        )
