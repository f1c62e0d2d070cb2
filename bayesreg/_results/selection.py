"""The result of variable selection, and the submodels that it gives."""

import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from .._analysis.checks.cautions import cautions_of, verified
from .._analysis.selection.select import SelectionResult
from .._analysis.selection.submodel import submodel
from .._analysis.summaries import summary
from .._display import hurdle, wording
from .._display.display import Display, Displayed
from .._util.errors import InputError, check_count
from .drawn import DrawsResult

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Selection(Displayed):
    """Terms in the order of a forward search, with how well each size predicts unseen rows."""

    def __init__(self, search: SelectionResult) -> None:
        self._search = search

    @property
    def order(self) -> list[str]:
        """The terms in the order in which they were added, without those that always stay in."""
        return self._search.table["term"].tolist()[1:]

    @property
    def table(self) -> pd.DataFrame:
        """A data frame with a row for each size, whose differences are from the full model.

        `frequency` is the share of folds whose own search had chosen that term by that size.
        """
        return self._search.table.copy()

    @property
    def suggested_size(self) -> int | None:
        """The smallest size within a standard error, or 4, of the full model's elpd, or None."""
        return self._search.suggested_size

    def project(self, size: int | None = None) -> "Projection":
        """Project the posterior onto the first terms of the search.

        Args:
            size: The number of terms. The default is `suggested_size`.

        Returns:
            A projection, which has a posterior's `summary`, `predict`, marginal effects,
            `report` and `save`.
        """
        search, size = self._search, self.suggested_size if size is None else size
        if size is None or check_count("size", size, 0) > len(search.order):
            raise InputError(
                f"The search went up to {len(search.order)} terms. Give a size up to that, or "
                "select again with a larger max_size."
            )
        rmse, excess = search.table.loc[size, ["rmse", "rmse_diff"]]
        kept = search.candidates.columns(search.order[:size])
        return Projection(submodel(verified(search.fit), kept, (rmse, rmse - excess)))

    def plot(self) -> "Figure":
        """Plot the held-out elpd and error at each size, relative to the full model's.

        Returns:
            A Matplotlib figure.
        """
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


class Projection(DrawsResult):
    """A posterior projected onto some of its terms.

    It reads only their columns, and keeps the full model's uncertainty. Its coefficients also carry
    the effects of the terms that were left out.
    """

    def report(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        prob: float = 0.95,
        contrasts: Mapping[str, tuple[Any, ...]] | None = None,
        new_data: Any = None,
        labels: Mapping[str, str] | None = None,
    ) -> None:
        """Write one self-contained HTML file, with a plain summary followed by the details.

        Args:
            path: The file to write.
            title: The report's title. By default it names the response.
            prob: The probability of the equal-tailed credible intervals.
            contrasts: A dict from a description to a pair `(rows_a, rows_b)`, as for `contrast`.
            new_data: A table of rows to predict.
            labels: A dict from columns to the names that the reader should see.
        """
        from .._report import document

        document.write(self._fit, path, title, prob, contrasts, new_data, labels=labels)

    def _display(self) -> Display:
        fit = self._fit
        cautions = [f"CAUTION: {finding.text}" for finding in cautions_of(fit).findings]
        display = Display(
            f"Projection of {fit.problem.choices.call}",
            wording.data_lines(fit.problem),
            summary.printed(fit, 0.95).drop(columns=["mcse", "map"]),
            [*fit.diagnostics.problems, *cautions],
        )
        return hurdle.in_two_parts(fit.problem, display)
