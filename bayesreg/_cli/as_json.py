"""A fit as the JSON that `--json` prints."""

import math
from typing import Any

from .._results.posterior import Posterior


def as_json(posterior: Posterior, prob: float) -> dict[str, Any]:
    def finite(value: float) -> float | None:
        return value if math.isfinite(value) else None

    fit, diagnostics = posterior._fit, posterior.diagnostics
    table = posterior.summary(prob).to_dict("index")
    rows = {
        label: {name: finite(value) for name, value in row.items()} for label, row in table.items()
    }
    result = {
        "format": 1,
        "model": fit.problem.choices.call,
        "response": fit.problem.schema.response,
    }
    result |= {"prob": prob, "intercept": rows.pop("(intercept)", None)}
    result["coef"] = {name: rows.pop(name) for name in posterior.names}
    for name, hyper in fit.problem.hypers.items():
        if hyper.prefix:
            result[name] = {label: rows.pop(f"({hyper.prefix}: {label})") for label in hyper.labels}
    data = fit.problem.data
    return (
        result
        | {fit.problem.likelihood.sigma_site: None}
        | {label[1:-1]: row for label, row in rows.items()}
        | {
            "columns": fit.problem.schema.features.inputs,
            "standardized": fit.problem.choices.standardized,
            "rows": {"used": data._rows, "dropped": data._dropped, "zero_weight": data._unweighted},
            "priors": posterior.priors,
            "diagnostics": {
                "ok": diagnostics.ok,
                "problems": diagnostics.problems,
                "divergences": diagnostics.divergences,
                "min_ess": finite(diagnostics.min_ess),
                "max_r_hat": finite(diagnostics.max_r_hat),
                "route": diagnostics.route,
                "chi_square": diagnostics.chi_square,
            },
        }
    )
