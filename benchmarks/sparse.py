"""Designs that are mostly zeros: a whole process's peak memory, and the answers of dense data."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import bayesreg as br

from .measure import against, figure, heading, python, row, scratch

_SETUP = "import pandas as pd, bayesreg as br; from benchmarks.sparse import matrix; "
_MODELS = br.Ridge(penalty=10.0), br.Lasso(penalty=10.0)


def matrix(n, p=2000, entries=10):
    random = np.random.default_rng(0)
    columns = random.integers(p // entries, size=(n, entries)) + np.arange(0, p, p // entries)
    starts = np.arange(n + 1) * entries
    X = sparse.csr_array((random.normal(size=n * entries), columns.ravel(), starts), shape=(n, p))
    return X, X @ (random.normal(size=p) * (random.random(p) < 0.1)) + random.normal(size=n)


def _write_factor(path, n=600_000, levels=2000):
    random = np.random.default_rng(0)
    codes, x = random.integers(levels, size=n), random.normal(size=n).round(2)
    y = (random.normal(size=levels)[codes] + x + random.normal(size=n)).round(2)
    pd.DataFrame({"g": np.char.add("g", codes.astype(str)), "x": x, "y": y}).to_csv(
        path, index=False
    )


def _memory(work, megabytes, *arguments):
    seconds, peak, output = python(*arguments)
    verdict = against(f"< {megabytes:,} MB", peak < megabytes)
    row(work, f"{figure(peak)} MB, {figure(seconds)} s", verdict)
    return output


def factor():
    work = "600,000 rows, 2,000 levels"
    with scratch() as folder:
        _write_factor(path := Path(folder, "factor.csv"))
        command = "-m", "bayesreg", "fit", path, "--target", "y", "--model", "ridge", "--json"
        for flag in "--stream", "--no-stream":
            output = _memory(f"{work}: ridge, `{flag}`", 1000, *command, flag)
            assert json.loads(output)["rows"]["used"] == 600_000
        script = f"print(br.Ridge().fit('y ~ g + x', pd.read_csv({str(path)!r})))"
        _memory(f"{work}: ridge in Python", 1000, "-c", _SETUP + script)


def scipy_matrix():
    for work, script in {
        "ridge and lasso `map`": f"[model.map(X, y) for model in {_MODELS!r}]",
        "ridge `fit` and `predict`": "Ridge().fit(X, y).predict(X)",
    }.items():
        script = f"from bayesreg import Lasso, Ridge; X, y = matrix(1_000_000); {script}"
        _memory(f"sparse 1,000,000 × 2,000: {work}", 1500, "-c", _SETUP + script)
    X, y = matrix(20_000)
    gap = max(np.abs(m.map(X, y).coef - m.map(X.toarray(), y).coef).max() for m in _MODELS)
    row("sparse against dense `map`, 20,000 × 2,000", f"{gap:.1e}", against("< 1e-9", gap < 1e-9))


def main():
    heading("Sparse designs", "work", "measured", "target")
    factor()
    scipy_matrix()
