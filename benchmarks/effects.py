"""Adjusted means and slopes on many rows, against one `predict` and against averages by hand."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd

import bayesreg as br

from .measure import against, figure, heading, row, timed


def table_of(n, size):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(n, 10)), columns=[f"x{j}" for j in range(10)])
    table["g"], table["pop"] = np.arange(n) // size, 1 + random.pareto(0.8, n)
    eta = table.x0 + 0.5 * table.x1 + random.normal(size=n // size)[table.g]
    table["y"] = np.exp(eta + 0.5 * random.normal(size=n))
    table["total"] = table["pop"] * table.y
    return table.assign(ill=random.random(n) < 1 / (1 + np.exp(-eta)))


COLUMNS = " + ".join(f"x{j}" for j in range(10))
JOBS = [  # the name, the rows, the size of a group, the draws, the family and the formula
    ("log y, groups of 4", 20_000, 4, 1000, "gaussian", "log(y) ~ x0 + (1 | g)"),
    ("logistic, groups of 4", 20_000, 4, 250, "binomial", "ill ~ x0 + x1 + (1 | g)"),
    ("log y, Pareto sizes", 20_000, 4, 1000, "gaussian", "log(total) ~ x0 + log(pop)"),
    ("log y", 1_000_000, 10, 250, "gaussian", f"log(y) ~ {COLUMNS}"),
    ("logistic", 1_000_000, 10, 250, "binomial", f"ill ~ {COLUMNS}"),
    ("log y, groups of 10", 1_000_000, 10, 250, "gaussian", f"log(y) ~ {COLUMNS} + (1 | g)"),
]


def by_hand(posterior, table, value):
    """The draws of one adjusted mean, from every row's own draws."""
    parts = (table[k : k + 20_000].assign(x0=value) for k in range(0, len(table), 20_000))
    total = sum(posterior.predict_draws(part, scale="original").sum("row") for part in parts)
    return np.ravel(total * np.exp(posterior.draws.get("sigma", 0.0) ** 2 / 2) / len(table))


def main():
    warnings.simplefilter("ignore", br.ConvergenceWarning)
    columns = "predict, s", "25 means", "slope", "worst error of an sd", "target"
    heading("Effects on a curved scale, as shares of one predict", "model", "rows", *columns)
    for name, n, size, draws, family, formula in JOBS:
        table = table_of(n, size)
        posterior = br.LeastSquares(family=family).fit(formula, table, draws=draws, progress=False)
        predict, _ = timed(posterior.predict, table, scale="original")
        means, found = timed(posterior.marginal_means, "x0", scale="original")
        slope, _ = timed(posterior.marginal_effects, "x0", scale="original")
        at = found.index[[3, 12, 20]]
        exact = np.array([by_hand(posterior, table, value) for value in at])
        pairs = posterior.marginal_means("x0", at=at, scale="original", pairwise=True)
        ours, right = (
            [*found["sd"][at], *pairs["sd"]],
            [*exact, *exact[[1, 2, 2]] - exact[[0, 0, 1]]],
        )
        error = np.abs(np.divide(ours, np.std(right, axis=1, ddof=1)) - 1).max()
        shares = (f"{seconds / predict:.2f}×" for seconds in (means, slope))
        row(name, f"{n:,}", figure(predict), *shares, f"{error:.1%}", against("3%", error < 0.03))

    table = table_of(30_000, 4)
    posterior = br.LeastSquares().fit(f"log(y) ~ {COLUMNS}", table)
    heading("Memory of a slope on 30,000 rows", "subgroups", "peak MB")
    for count in (1, 50):
        tracemalloc.start()
        posterior.marginal_effects("x0", np.arange(len(table)) % count, scale="original")
        row(count, figure(tracemalloc.get_traced_memory()[1] / 1e6))
        tracemalloc.stop()
