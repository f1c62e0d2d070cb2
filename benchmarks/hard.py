"""Posteriors that are hard to sample. Each must pass its diagnostics with default settings."""

import warnings

import numpy as np

import bayesreg as br

from .measure import against, figure, heading, row
from .workloads import workload


def _strong_penalty(share):
    X, y = workload("mid")
    return br.Lasso(penalty=share * 2 * np.abs(y @ X).max()), X, y


def _one_huge():
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 401))
    return br.Lasso(), X, 1000 * X[:, 0] + random.normal(size=200)


def _mixed_scales():
    X, y = workload("mid")
    return br.Lasso(penalty=100.0, standardize=False), X * np.geomspace(1e-3, 1e6, 50), y


def _pure_noise():
    X, y = workload("mid")
    return br.Lasso(), X, np.random.default_rng(1).normal(size=len(y))


CASES = {
    "lasso; mid at 0.1 λ_max": lambda: _strong_penalty(0.1),
    "lasso; mid at 0.5 λ_max": lambda: _strong_penalty(0.5),
    "lasso; mid, σ = 0.25, s = 1e-4": lambda: (
        br.Lasso(sigma=0.25, prior_scale=1e-4),
        *workload("mid"),
    ),
    "lasso; mid, column scales 1e-3 to 1e6": _mixed_scales,
    "lasso; mid, pure-noise y": _pure_noise,
    "lasso; one huge coefficient, 400 zeros": _one_huge,
    "horseshoe; diabetes": lambda: (br.Horseshoe(), *workload("diabetes")),
    "horseshoe; mid": lambda: (br.Horseshoe(), *workload("mid")),
    "horseshoe; wide": lambda: (br.Horseshoe(), *workload("wide")),
}


def main():
    columns = "smallest ESS", "largest R̂", "more effort", "target"
    heading("Hard posteriors", "model; data", *columns)
    for name, case in CASES.items():
        model, X, y = case()
        with warnings.catch_warnings(action="ignore"):
            posterior = model.fit(X, y, progress=False)
        found = posterior.diagnostics
        effort = found.route.partition(". ")[2] or "none"
        numbers = figure(found.min_ess), f"{found.max_r_hat:.3f}"
        row(name, *numbers, effort, against("`diagnostics.ok`", found.ok))
