"""Many columns: ridge's posterior, and the lasso's MAP and path."""

import numpy as np
from sklearn import linear_model

import bayesreg as br

from .measure import against, figure, heading, medians, python, row, timed
from .point import as_accurate
from .workloads import simulate

_WIDE_RIDGE = """
import sys, time
import bayesreg as br
from benchmarks.workloads import simulate
X, y, _ = simulate(200, int(sys.argv[1]), 0.5, 8)
model, start = br.Ridge(), time.perf_counter()
assert model.fit(X, y).diagnostics.ok
print(time.perf_counter() - start)
"""


def _row(work, ours, peer, most=1):
    times = (f"{figure(seconds)} s" for seconds in (ours, peer))
    row(work, *times, f"{ours / peer:.2f}×", against(f"≤ {most}×", ours <= most * peer))


def square_ridge():
    X, y, _ = simulate(6_000, 5_000, 0.5, 8)
    ours, peer = (timed(model.fit, X, y)[0] for model in (br.Ridge(), linear_model.BayesianRidge()))
    _row("ridge posterior, 6,000 × 5,000, against `BayesianRidge`", ours, peer)


def wide_ridge():
    python("-c", _WIDE_RIDGE, 5_000), python("-c", _WIDE_RIDGE, 20_000)  # to compile both
    narrow, wide = (python("-c", _WIDE_RIDGE, columns) for columns in (5_000, 20_000))
    work = "ridge posterior, 200 × 20,000, against 200 × 5,000"
    _row(work, float(wide.output), float(narrow.output), most=5)
    peaks = (f"{figure(run.megabytes)} MB" for run in (wide, narrow))
    row("its process's peak", *peaks, "", against("< 2,000 MB", wide.megabytes < 2000))


def wide_lasso():
    X, y, _ = simulate(200, 50_000, 0.5, 8)
    n = len(y)
    alpha = 0.1 * np.abs((y - y.mean()) @ X).max() / n
    lasso = br.Lasso(penalty=2 * n * alpha)
    peer = as_accurate(X, y, alpha, lasso.map(X, y).coef)
    seconds = medians(5, lambda: lasso.map(X, y), lambda: peer.fit(X, y))
    _row("lasso `map()` at 0.1 λ_max, 200 × 50,000, against `Lasso`", *seconds)

    # The same grid and folds. The peer keeps its default tolerance, which is far looser than ours.
    ours, path = timed(br.Lasso(standardize=False).path, X, y)
    order = np.random.default_rng(0).permutation(n)
    folds = [(np.setdiff1d(order, fold), fold) for fold in np.array_split(order, 10)]
    peer = linear_model.LassoCV(
        alphas=path.penalties / (2 * n), cv=folds, max_iter=10**5, n_jobs=-1
    )
    _row("lasso `path()`, 200 × 50,000, against `LassoCV`", ours, timed(peer.fit, X, y)[0])
    gap = np.abs(peer.mse_path_.mean(axis=1) / path.cv_error - 1).max()
    row("largest relative gap between their errors", "", f"{gap:.1g}", "", "")


def main():
    heading("Many columns", "work", "bayesreg", "peer", "ratio", "target")
    square_ridge()
    wide_ridge()
    wide_lasso()
