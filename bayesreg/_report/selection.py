"""The report on which terms matter: a selection, or the spike and slab's probabilities."""

from functools import partial

import numpy as np

from .._analysis.fit import Fit
from .._analysis.selection.select import SelectionResult
from .._analysis.summaries import inclusion
from .._display import wording
from .._display.labels import term_name
from .._plots import plots
from .effects import joined
from .page import Bar, Block, Effect, Sentences, Table, first, picture, supported
from .units import probability

_MOST_TERMS = 100


def first_screen(fit: Fit, search: SelectionResult | None) -> list[Block]:
    sentences = _probable(fit) if inclusion.selects(fit.problem) else []
    if search:
        sentences.append(Effect(" ".join(wording.selection_lines(search, partial(term_name, fit)))))
        chosen = search.table[1 : 1 + (search.suggested_size or 0)]
        if len(shaky := chosen["term"][chosen["frequency"] <= 0.5]):
            text = "Their order is less sure: on other rows something else often came before"
            sentences.append(Effect(f"{text} {joined([term_name(fit, term) for term in shaky])}."))
    caveat = (
        "A term that is left out may still have an effect, which the other terms can make up for "
        "in predictions."
    )
    return [Sentences(sentences), caveat] if sentences else []


def _probable(fit: Fit) -> list[Effect]:
    problem, coef = fit.problem, fit.draws["coef"]
    share = inclusion.included(problem, coef).mean(axis=(0, 1))
    names = [term_name(fit, term) for term in inclusion.term_names(problem)]
    rivals = [
        ([term_name(fit, t) for t in terms], p) for terms, p in inclusion.rivals(problem, coef)
    ]
    shared = {name for members, _ in rivals for name in members}
    sentences = []
    for low, high, words in ((0.95, 1.01, "Almost surely"), (0.75, 0.95, "Probably")):
        probable = [names[t] for t in np.argsort(-share, kind="stable") if low <= share[t] < high]
        if probable := [name for name in probable if name not in shared]:
            after = f"(probability {low:.0%} or more{' each' if probable[1:] else ''})."
            sentences.append(Effect(f"{words} not zero:", joined(probable, 12), after))
    for members, chance in rivals[:5]:
        after = f"matters (probability {probability(chance)}). They move together, so the data"
        sentences.append(
            Effect("At least one of", joined(members, 6), f"{after} cannot say which.")
        )
    if len(share) >= 5 and share.min() > 0.3:
        text = "No term can be ruled out: the data do not tell a few large effects from many small."
        sentences.append(Effect(text))
    return sentences or [Effect("No term, or set of correlated terms, clearly matters.")]


def probabilities(fit: Fit) -> list[Block]:
    if not inclusion.selects(problem := fit.problem):
        return []
    coef, names = fit.draws["coef"], inclusion.term_names(problem)
    share = inclusion.included(problem, coef).mean(axis=(0, 1))
    rows = [
        [term_name(fit, names[t]), probability(share[t]), Bar(*[100 * share[t]] * 3)]
        for t in np.argsort(-share, kind="stable")[:_MOST_TERMS]
    ]
    note = first(len(names), len(rows), "most probable") + (
        f"The Monte Carlo error is at most {fit.diagnostics.inclusion_mcse:.3f}. These depend on "
        "the prior: a wider slab, or fewer expected terms, lowers them."
    )
    models = [
        [", ".join(term_name(fit, term) for term in terms) or "(none)", probability(chance)]
        for terms, _, chance, _ in inclusion.top_models(problem, coef, 5).to_numpy()
    ]
    return [
        Table(["term", "probability that it is not zero", ""], rows, note, shown=10),
        Table(["the likeliest sets", "probability"], models, "Predictions average over all sets."),
    ]


def selection(fit: Fit, search: SelectionResult | None) -> list[Block]:
    if search is None:
        return []

    def with_error(value: float, error: float, least: float) -> str:
        return " ± ".join(supported(v, max(error / 10, least)) for v in (value, error))

    rows = [
        [
            "0: (none)" if not size else f"{size}: {term_name(fit, row['term'])}",
            with_error(row["elpd_diff"], row["elpd_diff_se"], 0.1),
            with_error(row["rmse_diff"], row["rmse_diff_se"], row["rmse"] / 1e4),
            f"{row['frequency']:.0%}" if size else "",
        ]
        for size, row in search.table.iterrows()
    ]
    head = [
        "term added",
        "elpd, less the full model's",
        "rms error, less the full model's",
        "share of folds that chose it",
    ]
    return [
        "Each draw of the fit is projected onto a growing set of terms (Piironen, Paasiniemi and "
        f"Vehtari, 2020). The fit and the search were repeated in {search.folds} folds.",
        picture(
            lambda: plots.selection(search._replace(fit=fit), browser=True),
            "Bars are one standard error.",
        ),
        Table(
            head,
            rows,
            wording.SELECTION_NOTES[0]
            + " The elpd is the log probability of those rows, so higher is better.",
            (search.suggested_size or 7) + 3,
        ),
    ]
