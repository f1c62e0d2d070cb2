"""The sentences in which results state the model, the data and the choices that were made."""

from collections.abc import Callable, Collection

import numpy as np
import pandas as pd

from .._analysis.selection.select import SelectionResult
from .._analysis.summaries.statements import constraint_lines, stated_argument, treatment_lines
from .._core.level_pairs import LevelPairs
from .._core.problem import Problem
from .._data.encoding.encoding import term_label
from .._util.errors import listed
from .._util.types import Array


def data_lines(problem: Problem) -> list[str]:
    data, arguments = problem.data, problem.schema.row_arguments
    rows = f"{data._rows:,} rows"
    if "counts" in arguments:
        rows += f" (N = {problem.statistics.count:,.10g})"
    features = len(problem.schema.features.outside_smooths)
    smooths = len(problem.schema.features.smooths)
    lines = [
        f"Response {problem.schema.response!r}; {rows}; {features:,} "
        f"feature{'' if features == 1 else 's'}"
        + (f" and {smooths} smooth{'s' if smooths > 1 else ''}" if smooths else "")
        + "."
    ]
    if outcomes := problem.schema.outcomes:
        lines.append(f"The event is {outcomes[1]!r}, and the other outcome is {outcomes[0]!r}.")
    if levels := problem.schema.levels:
        lines.append(f"Its levels, from the lowest, are {listed(levels, 12)}.")
    lines += problem.likelihood.notes(problem.rows)
    if problem.rows_edited:
        lines.append("X was changed in place after the fit, so its rows can no longer be read.")
    if data._dropped:
        lines.append(f"Dropped for missing values: {data._dropped:,} rows.")
    if imputed := [fill.column for fill in problem.schema.imputed]:
        lines.append(
            f"Missing values were imputed in {listed(imputed, 5)}. The intervals treat those "
            "values as known."
        )
    if data._unweighted:
        lines.append(f"Left out for a weight or count of zero: {data._unweighted:,} rows.")
    lines += [f"Rows have {stated_argument(problem.schema, name)}." for name in arguments]
    if groupings := problem.schema.groups:
        lines.append(
            f"Random effects: {'; '.join(f'{g.size:,} levels of {g.name!r}' for g in groupings)}."
        )
    if timeline := problem.schema.timeline:
        series = (
            f", in {len(timeline.series.parts):,} series of {timeline.series.name!r}"
            if timeline.series
            else ""
        )
        time = repr(timeline.time) if timeline.time else "the order of the rows"
        steps = f" in steps of {timeline.step_name}" if timeline.step_name else ""
        lines.append(f"Time is {time}{steps}{series}.")
    for date in problem.schema.dates:
        start = "" if date.durations else " since 1970-01-01"
        lines.append(f"{date.name!r} is counted in days{start}, so a slope is per day.")
    lines += treatment_lines(problem) + constraint_lines(problem)
    if problem.choices.standardized:
        lines.append(
            "The prior applies to standardised columns; results are in the original units."
        )
    elif len(problem.columns.shrunk):
        lines.append("The prior applies to the columns in their own units (not standardised).")
    encoding = problem.schema.features
    of_factors = {term_label(t) for t in encoding.terms if len(t) == 1 and t[0].categorical}
    of_factors -= {encoding.term_of[j] for j in LevelPairs.of(problem).first}
    of_factors -= {encoding.term_of[j] for j in problem.columns.constrained}
    if shrunk := of_factors.intersection(encoding.term_of[j] for j in problem.columns.shrunk):
        lines.append(
            f"Each level of {listed(sorted(shrunk))} has a coefficient. Only the differences "
            "between levels are meaningful, and they are far more precise. marginal_effects() "
            "gives them."
        )
    return lines


SELECTION_NOTES = [
    "Differences are from the full model, on rows left out of both the fit and the search.",
    "Frequency is the share of folds whose own search had chosen that term by that size.",
]


def selection_lines(search: SelectionResult, name: Callable[[str], str] = str) -> list[str]:
    size, free = search.suggested_size, len(search.candidates.free)
    names = [name(search.candidates.free[k].label) for k in search.order[:size]]
    if size is None:
        lines = [f"No set of up to {len(names)} terms predicts as well as all {free:,}."]
        lines += ["A longer search may find one."] if len(names) < free else []
    elif size:
        verb = "predicts" if size == 1 else "predict"
        lines = [f"{size} of the {free:,} terms {verb} about as well as all: {listed(names, 30)}."]
    else:
        lines = [f"None of the {free:,} terms is needed to predict about as well as with all."]
    stay = [name(term.label) for term in search.candidates.forced]
    stay += [f"the random effects of {term.name}" for term in search.fit.problem.groups.terms]
    stay += search.fit.problem.kind.other_terms
    return lines + ([f"These always stay in: {listed(stay)}."] if stay else [])


def event(problem: Problem) -> str:
    """Name the response, with the label that is counted if it has two."""
    return " = ".join([problem.schema.response, *problem.schema.outcomes[1:]])


def link_name(problem: Problem) -> str:
    """Name what the linear predictor measures."""
    return problem.kind.link_unit(problem.schema.response)


def map_line(problem: Problem, coef: Array, learned: tuple[str, ...]) -> list[str]:
    """Return the printed remark on a MAP, if it needs one. Every hyperparameter must be fixed."""
    sentences, sparse = [], _may_be_zero(problem)
    learned = _held(problem, learned)
    if problem.likelihood.robust:
        held = ", at the median hyperparameters" if learned else ""
        sentences.append(f"The MAP is the highest mode found{held}.")
    elif learned:
        sentences.append("The MAP is at the median hyperparameters.")
    if zeros := int(np.sum(coef[sparse] == 0)):
        owner = "Its" if sentences else "The MAP's"
        sentences.append(f"{owner} zeros ({zeros:,} of {len(sparse):,}) do not rule out effects.")
    return [" ".join(sentences)] if sentences else []


def _held(problem: Problem, learned: tuple[str, ...]) -> tuple[str, ...]:
    at_their_mode = problem.likelihood.rough_gaps | problem.likelihood.modes
    return tuple(name for name in learned if name not in at_their_mode)


def _may_be_zero(problem: Problem) -> Array:
    """Return the positions of the coefficients whose MAP can be exactly zero."""
    adjusted = problem.treatment and problem.treatment.adjusted
    kinked = np.flatnonzero(() if adjusted else problem.penalty.kink)
    return np.union1d(kinked, problem.columns.constrained)


def standardised_rows(problem: Problem, labels: Collection[str]) -> list[str]:
    """Return those rows of a summary that are in the units of standardised columns."""
    if not problem.choices.standardized:
        return []
    names = [problem.prior.scale_site, *(() if problem.prior.no_mode else problem.penalty.names)]
    return [f"({name})" for name in names if f"({name})" in labels]


def penalty_note(problem: Problem, table: pd.DataFrame) -> list[str]:
    """Say what the strength of the prior in a summary refers to, and how to pass it back.

    Every hyperparameter must be fixed.
    """
    if not (rows := standardised_rows(problem, table.index)):
        return []
    note = f"{' and '.join(rows)} {'refer' if rows[1:] else 'refers'} to standardised columns."
    names = () if problem.prior.no_mode else problem.penalty.names
    penalties = {name: table["map"][f"({name})"] for name in names if f"({name})" in rows}
    likelihood = problem.likelihood
    plain = likelihood.compresses
    others = problem.has_variance_components or len(problem.columns.custom) or problem.treatment
    if not (penalties and plain) or others:
        return [note]
    if problem.choices.by_term:
        return [f"{note} To get this MAP again, pass the penalties in map_estimate.penalty."]
    given = ", ".join(f"{name}={value:.6g}" for name, value in penalties.items())
    return [f"{note} To get this MAP again, pass {given}, standardize=True."]


def map_notes(problem: Problem, coef: Array, learned: tuple[str, ...]) -> list[str]:
    """Return the report's notes on a MAP, for a problem with every hyperparameter fixed."""
    notes, sparse = [], _may_be_zero(problem)
    if learned := _held(problem, learned):
        scales = set(learned) & set(problem.groups.hyperparameters)
        smooths = set(learned) & set(problem.columns.smooth_scales)
        held = [name for name in learned if name not in scales | smooths]
        held += ["the sds of the smooths"] if smooths else []
        held += ["the sds of the random effects"] if scales else []
        names = " and ".join(filter(None, [", ".join(held[:-1]), held[-1]]))
        notes.append(f"The MAP holds {names} at the posterior median.")
    if problem.likelihood.robust:
        notes.append(
            f"Under {problem.likelihood.label} there may be several modes. The MAP is the highest "
            "that reweighted least squares reached from several starts."
        )
    if len(sparse):
        notes.append(
            f"The MAP sets {int(np.sum(coef[sparse] == 0))} of {len(sparse)} coefficients to zero. "
            "A zero does not show that there is no effect, so read its credible interval."
        )
        if problem.prior.scale_site in learned:
            notes.append(
                "With a learned prior scale, the MAP also keeps many predictors that have no "
                "effect."
            )
    return notes
