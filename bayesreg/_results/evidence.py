"""The marginal likelihood of a fit, and the Bayes factor of two."""

from functools import cached_property

import numpy as np
import pandas as pd

from .._analysis.fit import Fit
from .._analysis.validation import bayes_factors
from .._display.display import Display, Displayed, number
from .._engine.evidence.marginal_likelihood import Evidence
from .._util.errors import warn

_FLAT = "A flat prior counts as a density of 1 in the data's own units."


def _withheld(*estimates: Evidence) -> list[str]:
    doubts = dict.fromkeys(estimate.doubt for estimate in estimates if estimate.doubt)
    return [
        f"The marginal likelihood cannot be estimated reliably, because {doubt}, so no number is "
        "given. Fit with more draws or with Ridge, or rank the models with compare()."
        for doubt in doubts
    ]


class MarginalLikelihood(Displayed):
    """The log of the density of the observed response, averaged over the prior.

    Attributes:
        value: The estimate, or NaN if it would be unreliable.
        mcse: Its Monte Carlo standard error, which is zero if it is exact.
    """

    def __init__(self, fit: Fit) -> None:
        evidence = bayes_factors.evidence_of(fit)
        self.value, self.mcse = float(evidence.value), float(evidence.mcse)
        self._title = f"Log marginal likelihood of {fit.problem.choices.call}"
        self._doubts = _withheld(evidence)
        for doubt in self._doubts:
            warn(doubt)

    def _display(self) -> Display:
        found = [f"{self.value:.3f}, with a Monte Carlo error of {self.mcse:.3f}.", _FLAT]
        return Display(self._title, self._doubts or found, pd.DataFrame(), [])


class BayesFactor(Displayed):
    """How much better the first model's prior predicted the data than the second's.

    Attributes:
        log_bayes_factor: Its natural logarithm, which is positive if the data favour the first
            model. It is NaN if it would be unreliable.
        mcse: The Monte Carlo standard error of that logarithm.
    """

    def __init__(self, first: Fit, second: Fit) -> None:
        self._fits = first, second
        for fit in self._fits:
            bayes_factors.check_covered(fit)
        bayes_factors.check_comparable(first.problem, second.problem)
        a, b = map(bayes_factors.evidence_of, self._fits)
        self.log_bayes_factor, self.mcse = float(a.value - b.value), float(np.hypot(a.mcse, b.mcse))
        self._doubts = _withheld(a, b)
        for doubt in self._doubts:
            warn(doubt)

    @cached_property
    def _table(self) -> pd.DataFrame:
        """The factor under other priors, which takes four more integrals."""
        rows = {"as fitted": (self.log_bayes_factor, self.mcse)}
        for name, factor in (("prior scale halved", 0.5), ("prior scale doubled", 2.0)):
            a, b = (bayes_factors.evidence_of(fit, factor) for fit in self._fits)
            rows[name] = a.value - b.value, np.hypot(a.mcse, b.mcse)
        table = pd.DataFrame(rows, ["log_bayes_factor", "mcse"]).T
        return table.assign(bayes_factor=np.exp(np.minimum(table["log_bayes_factor"], 700)))

    def _display(self) -> Display:
        models = [
            f"{place}: {fit.problem.choices.call}, "
            f"{fit.problem.schema.formula or f'{len(fit.problem.names):,} features'}"
            for place, fit in zip(("First", "Second"), self._fits, strict=True)
        ]
        if self._doubts:
            return Display("Bayes factor", models, pd.DataFrame(), self._doubts)
        favoured = "first" if self.log_bayes_factor > 0 else "second"
        size = number(np.exp(min(abs(self.log_bayes_factor), 700)), 3)
        verdict = f"The data favour the {favoured} model by a factor of {size}."
        notes = [
            "The data favour neither model." if size == "1" else verdict,
            "The last two rows change every proper prior on coefficients, smooths and random "
            "effects.",
        ]
        return Display(
            "Bayes factor of the first model over the second", models, self._table, notes
        )
