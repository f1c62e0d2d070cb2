"""A fit as the JSON that `--json` prints."""

import math
from typing import Any

import pandas as pd

from .._core.level_pairs import LevelPairs
from .._results.posterior import Posterior


def finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def by_row(table: pd.DataFrame) -> dict[Any, Any]:
    rows = table.to_dict("index")
    return {label: {name: finite(v) for name, v in row.items()} for label, row in rows.items()}


def scores(validation: Any) -> dict[str, float | None]:
    return {name: finite(score) for name, score in validation._scores.items()}


def as_json(posterior: Posterior, prob: float) -> dict[str, Any]:
    problem, diagnostics = posterior._fit.problem, posterior.diagnostics
    rows = by_row(posterior.summary(prob))
    result = {"format": 1, "model": problem.choices.call, "response": problem.schema.response}
    result |= {"prob": prob, "intercept": rows.pop("(intercept)", None)}
    if levels := problem.schema.levels:
        labels = zip(problem.schema.thresholds, problem.intercept_labels, strict=True)
        result |= {"levels": levels, "thresholds": {name: rows.pop(row) for name, row in labels}}
    result["coef"] = {name: rows.pop(name) for name in posterior.names if name in rows}
    pairs = LevelPairs.of(problem)
    result["differences"] = {pairs.names[j]: rows.pop(pairs.names[j]) for j in pairs.first + 1}
    for name, hyper in problem.displays.items():
        if hyper.prefix:
            result[name] = {label: rows.pop(f"({hyper.prefix}: {label})") for label in hyper.labels}
    for grouping in problem.schema.groups:
        table = posterior.group_effects(grouping.name, prob)
        result.setdefault("group_effects", {})[grouping.name] = {  # type: ignore[index]
            effect: by_row(levels.drop(columns="effect").set_axis(grouping.levels))
            for effect, levels in table.groupby("effect", sort=False)
        }
    data = problem.data
    return (
        result
        | {problem.likelihood.sigma_site: None}
        | {label[1:-1]: row for label, row in rows.items()}
        | {
            "family": getattr(posterior.model.family, "family", posterior.model.family),
            "event": (problem.schema.outcomes or [None])[-1],
            "columns": problem.schema.predictors,
            "standardized": problem.choices.standardized,
            "rows": {"used": data._rows, "dropped": data._dropped, "zero_weight": data._unweighted},
            "imputed": {
                fill.column: {"value": fill.value, "rows": fill.missing}
                for fill in problem.schema.imputed
            },
            "priors": posterior.priors,
            "steps": [step.remedy.words for step in posterior._fit.steps if step.remedy],
            "diagnostics": {
                "ok": diagnostics.ok,
                "problems": diagnostics.problems,
                "cautions": diagnostics.cautions,
                "divergences": diagnostics.divergences,
                "min_ess": finite(diagnostics.min_ess),
                "max_r_hat": finite(diagnostics.max_r_hat),
                "route": diagnostics.route,
                "chi_square": diagnostics.chi_square,
                "inclusion_mcse": diagnostics.inclusion_mcse and finite(diagnostics.inclusion_mcse),
            },
        }
    )
