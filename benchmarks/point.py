"""The MAP and the posterior against scikit-learn's point estimates."""

import tracemalloc

import numpy as np
from sklearn import linear_model

import bayesreg as br

from .measure import against, figure, heading, medians, row
from .workloads import workload

ACCURACY = 1e-9


def as_accurate(X, y, alpha, exact):
    """scikit-learn's quicker lasso, at the loosest tolerance that is within 1e-9 of `exact`."""
    candidates = []
    for precompute in (False, True)[: 1 + (len(X) > X.shape[1])]:
        for tol in np.geomspace(1e-4, 1e-14, 11):
            peer = linear_model.Lasso(alpha, tol=tol, precompute=precompute, max_iter=10**6)
            if np.abs(peer.fit(X, y).coef_ - exact).max() <= ACCURACY * np.abs(exact).max():
                candidates.append(peer)
                break
    seconds = medians(3, *(lambda peer=peer: peer.fit(X, y) for peer in candidates))
    return candidates[int(seconds.argmin())]


def _row(work, repeats, ours, peer, target):
    ours, peer = medians(repeats, ours, peer)
    times = (f"{figure(1000 * seconds)} ms" for seconds in (ours, peer))
    row(work, *times, f"{ours / peer:.2f}×", against(f"≤ {target}×", ours <= target * peer))


def _map(name, repeats, target):
    X, y = workload(name)
    ridge, peer = br.Ridge(penalty=10.0), linear_model.Ridge(10.0)
    _row(f"ridge `map()`; {name}", repeats, lambda: ridge.map(X, y), lambda: peer.fit(X, y), target)
    for share in (0.1, 0.01):
        alpha = share * np.abs(y @ X).max() / len(y)
        lasso = br.Lasso(penalty=2 * len(y) * alpha)
        other = as_accurate(X, y, alpha, lasso.map(X, y).coef)
        calls = (lambda m=lasso: m.map(X, y)), (lambda m=other: m.fit(X, y))
        _row(f"lasso `map()` at {share} λ_max; {name}", repeats, *calls, target)


def main():
    heading("Against a point estimate", "work", "bayesreg", "scikit-learn", "ratio", "target")
    _map("tall", 15, 1)
    _map("wide", 101, 2)

    X, y = workload("million")
    peer = linear_model.Lasso(alpha=0.01)
    _row("lasso posterior; million", 3, lambda: br.Lasso().fit(X, y), lambda: peer.fit(X, y), 1)
    peaks = []
    for fit in (br.Lasso().fit, peer.fit):
        tracemalloc.start()
        fit(X, y)
        peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
    shown = (f"{figure(peak)} MB" for peak in peaks)
    ratio = f"{peaks[0] / peaks[1]:.2f}×"
    row("its arrays' peak, beyond the input", *shown, ratio, against("< 300 MB", peaks[0] < 300))
