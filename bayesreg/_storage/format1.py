"""The migration from format 1 to format 2.

Format 1 holds each learned hyperparameter's median in place of its prior, and its model only as
text.
"""

import numpy as np

from . import format1_terms
from .format4 import ArrayGroups, Header

_PRIORS = {
    "Flat": "least-squares",
    "Gaussian": "ridge",
    "Laplace": "lasso",
    "Horseshoe": "horseshoe",
}
_OF_THE_PRIOR = ("prior_scale", "local_scale", "slab_scale")


def migrated(old: Header, groups: ArrayGroups) -> tuple[Header, ArrayGroups]:
    choices, diagnostics, arrays = old["choices"], old["diagnostics"], groups["bayesreg"]
    medians = {
        n: {"array": v} if isinstance(v, list) else v for n, v in old["hyperparameters"].items()
    }
    priors = {name: [median, median] for name, median in medians.items()}
    if old["prior"] == "Horseshoe":
        half_cauchy = {"call": "half-t", "with": {"df": 1, "scale": choices["default_scale"]}}
        priors["prior_scale"][0] = half_cauchy
    first = [n for n in ("intercept", "coef", "sigma", "prior_scale") if n in groups["posterior"]]
    header = {
        "schema": format1_terms.marked(old["schema"]),
        "rows": dict(zip(("used", "dropped", "unweighted"), old["row_counts"], strict=True)),
        "model": (
            "This fit was saved in format 1, which keeps its priors only as text, so it cannot be "
            f"refitted or give draws from its prior. Build its model, {choices['call']}, again, "
            "and fit that."
        ),
        "prior": {
            "name": _PRIORS[old["prior"]],
            "in_sigmas": old["scale_by_sigma"],
            "given": {name: pair for name, pair in priors.items() if name in _OF_THE_PRIOR},
        },
        "likelihood": {
            "name": {"Normal": "normal", "Student": "student"}[old["law"]],
            "given": {name: pair for name, pair in priors.items() if name not in _OF_THE_PRIOR},
        },
        "choices": choices | {"by_term": False},
        "run": old["run"]
        | {"exact": old["exact"], "order": first + sorted(groups["posterior"].keys() - first)},
        "map_intercept": old["map"] and old["map"][0],
        "statements": old["priors"],
        "diagnostics": diagnostics
        | {"sampling": diagnostics["_sampling"], "misfit": diagnostics["_misfit"]},
        "labels": old.get("labels"),
    } | {key: old[key] for key in ("intercept", "settings", "versions", "data_hash")}
    shrunk, none = np.flatnonzero(arrays["penalized"]), np.empty(0)
    columns = {"shrunk": shrunk, "unit": arrays["unit"][shrunk], "own": shrunk[:0]}
    return header, groups | {"bayesreg": arrays | columns | {"own_mean": none, "own_sd": none}}
