"""The treatment's effect, and the assumptions under which it is causal."""

from typing import Any

import numpy as np

from .._analysis.fit import Fit
from .._analysis.predict.adjusted_means import case_counts
from .._analysis.summaries import importance
from .._analysis.summaries.importance import TermColumns
from .._util.types import Array
from . import effects
from .page import Alert, Block, Effect, Sentences
from .units import Units


def first_screen(fit: Fit, prob: float) -> list[Block]:
    treatment = fit.problem.treatment
    assert treatment is not None
    reading = set(treatment.columns.tolist())
    terms = [t for t in importance.terms(fit.problem.schema.features) if t.columns[0] in reading]
    terms = [term for term in terms if not any(factor.indicator for factor in term.factors)]
    main = [term for term in terms if not set(term.inputs) & set(treatment.modifiers)]
    blocks: list[Block]
    if len(main) == 1 and (effects.levels_of(fit, main[0]) or len(main[0].columns) == 1):
        blocks = _steps(fit, main[0], terms, prob)
    else:
        advice = "No one number gives its effect: compare two of its values with contrasts."
        blocks = [Sentences([effects.together(fit, terms, prob), Effect(advice)])]
    if any(fill.column == treatment.name for fill in fit.problem.schema.imputed):
        blocks.append(Alert(f"Some values of {treatment.name} were imputed, which may bias this."))
    return [
        *blocks,
        f"This is the effect of changing {treatment.name} only if it was assigned at random, or if "
        f"the other columns hold everything that influences both it and {Units.of(fit).name}, in "
        "the form that the model gives them. None of them may be a result of it, and cases that "
        "are alike must differ in it. The data cannot confirm these assumptions.",
    ]


def _steps(fit: Fit, main: TermColumns, terms: list[TermColumns], prob: float) -> list[Block]:
    """Return a sentence for each level against the first, or for a round change in a number."""
    units, coef = Units.of(fit), fit.predictor.values["coef"]
    if levels := effects.levels_of(fit, main):
        steps = [effects.against(main, levels, k, 0) for k in range(1, len(levels.names))]
        step, fewest, columns = 1.0, levels.counts.min(), main.columns[-len(steps) :]
        pairs: list[Any] = [(k, 0) for k in range(1, len(levels.names))]
    else:
        subject, step, fewest, ends = effects.one_column(fit, main)
        steps, columns, pairs = [(subject, step * coef[:, main.columns[0]])], main.columns, [ends]
    sentences = []
    modifiers = effects.joined(
        sorted({n for term in terms for n in term.inputs} - set(main.inputs))
    )
    for (subject, draws), j, ends in zip(steps, columns, pairs, strict=True):
        if len(terms) > 1 and (average := _average_slope(fit, main, terms, j)) is not None:
            over = "the rows" if fewest is None else "the first group"
            subject, draws = f"{subject}, on average over {over},", step * average
        elif len(terms) > 1:
            subject += f", at zero or at the first level of {modifiers},"
        effect = units.difference(f"{subject} makes", units.change(draws), prob)
        sentences.append(effect.followed_by(units.movement(fit, main, ends, step, prob)))
    sentences += [Effect(f"The model lets this effect vary with {modifiers}.")] * bool(modifiers)
    few = fewest is not None and fewest < effects.handful(fit)
    return [Sentences(sentences), *[Alert("A group has only a handful of rows.")] * int(few)]


def _average_slope(fit: Fit, main: TermColumns, terms: list[TermColumns], j: int) -> Array | None:
    """Average the slope along column j over its nonzero rows, if that is well defined."""
    rows, at = fit.problem.rows, effects.columns_of(terms)
    if rows is None or not all(set(main.factors) <= set(term.factors) for term in terms):
        return None
    X = np.asarray(rows.X[:, at])
    if X[~X[:, np.isin(at, main.columns)].any(axis=1)].any():
        return None
    kept = (dose := X[:, at.index(j)]) != 0
    counts = case_counts(fit.problem)[kept]
    return fit.predictor.values["coef"][:, at] @ np.average(X[kept] / dose[kept, None], 0, counts)
