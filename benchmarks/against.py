"""This checkout against another, such as the last release.

    python -m benchmarks.against PATH [word …] [--gasoline CSV]

Each piece of work runs in a process for each checkout, and the two take turns.
"""

import argparse
import multiprocessing
import sys
import tempfile
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

from .measure import figure, heading, python, row, timed
from .startup import OURS
from .workloads import ames, simulate, workload

# Each piece of work, and how often it is repeated.
PER_DRAW = {
    "lasso; diabetes": 15,
    "ridge; diabetes": 15,
    "horseshoe; diabetes": 7,
    "lasso; mid": 11,
    "lasso; tall": 11,
    "lasso; wide": 5,
    "horseshoe; mid": 5,
    "horseshoe; wide": 3,
    "horseshoe; gasoline": 3,
    "lasso, Student-t; mid": 5,
    "lasso, noise terms; mid": 5,
    "lasso, scatter; mid": 5,
}
PER_CALL = {
    "a first script; diabetes": 5,
    "ridge map; tall": 31,
    "lasso map at 0.1; tall": 31,
    "lasso map at 0.01; tall": 31,
    "ridge map; wide": 301,
    "lasso map at 0.1; wide": 301,
    "lasso map at 0.01; wide": 101,
    "lasso fit; million": 5,
    "ridge fit; 1,500 × 1,250": 5,
    "lasso, Student-t fit; Ames": 2,
    "predict; tall": 3,
    "loo; 10,000 × 20": 3,
    "report; tall": 1,
    "report; wide": 1,
    "report; Ames": 3,
}


def _data(name, gasoline):
    if name == "gasoline":
        table = pd.read_csv(gasoline)
        return table.drop(columns="octane"), table["octane"]
    if name == "Ames":
        return "log(Sale_Price) ~ .", ames()
    if "×" in name:
        return simulate(*map(int, name.replace(",", "").split("×")), 0.5, 10)[:2]
    return workload(name)


def _work(name, folder, gasoline):
    """A function from a seed to the seconds for a call, or for 1,000 effective draws, and to
    whether the fit converged."""
    import bayesreg as br

    from . import samplers

    task, data = name.split("; ")
    X, y = _data(data, gasoline)
    if (kind := task.removesuffix(" fit")) in samplers.MODELS:
        model, rows = samplers.MODELS[kind](), samplers._rows(kind, X, y)

        def fit(seed):
            seconds, posterior = timed(model.fit, X, y, **rows, seed=seed, progress=False)
            thousands = posterior.diagnostics.min_ess / 1000 if name in PER_DRAW else 1
            return seconds / thousands, posterior.diagnostics.ok

        return fit
    if "script" in task:
        np.savetxt(file := Path(folder, "data.csv"), np.c_[X, y], delimiter=",", header="names")
        where = {"PYTHONPATH": str(Path(br.__file__).parents[1]), "BAYESREG_CACHE": "off"}
        return lambda seed: (python("-P", "-c", OURS, file, **where).seconds, True)
    if "map" in task:
        share = float(task.split()[-1]) if "lasso" in task else None
        model = br.Lasso(penalty=2 * share * np.abs(y @ X).max()) if share else br.Ridge(penalty=10)
        return lambda seed: (timed(model.map, X, y)[0], True)
    arguments = {"predict": [X], "loo": [], "report": [Path(folder, "report.html")]}[task]

    def use(seed):  # a new fit each time, so that no call finds the last one's work
        posterior = br.Lasso().fit(X, y, seed=seed, progress=False)
        return timed(getattr(posterior, task), *arguments)[0], True

    return use


def _serve(pipe, checkout, gasoline):
    sys.path.insert(0, checkout)
    assert Path(import_module("bayesreg").__file__).is_relative_to(checkout)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        while True:
            name, seed = pipe.recv()
            if seed is None:
                work = _work(name, folder, gasoline)
            pipe.send(work(seed or 0))


def _cell(runs):
    seconds, converged = np.transpose(runs)
    failed = int(np.sum(converged == 0))
    note = f" ({failed} of {len(runs)} not converged)" if failed else ""
    return np.median(seconds), f"{figure(1000 * np.median(seconds))}{note}"


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.against")
    parser.add_argument("checkout", type=Path, help="of the version to compare with")
    parser.add_argument("words", nargs="*", help="run only the work that has one of these")
    parser.add_argument("--gasoline", help="a CSV of the spectra in R's pls package, with `octane`")
    arguments, pipes = parser.parse_args(), []
    context = multiprocessing.get_context("spawn")
    for checkout in (arguments.checkout.resolve(), Path(__file__).parents[1]):
        near, far = context.Pipe()
        given = far, str(checkout), arguments.gasoline
        context.Process(target=_serve, args=given, daemon=True).start()
        pipes.append(near)
    heading(
        "Milliseconds for a call, or for 1,000 effective draws", "work", "there", "here", "ratio"
    )
    for name, repeats in (PER_DRAW | PER_CALL).items():
        wanted = not arguments.words or any(word in name for word in arguments.words)
        if wanted and (arguments.gasoline or "gasoline" not in name):
            seeds = [None, *range(repeats)]  # the first call compiles and imports
            rounds = [[pipe.send((name, seed)) or pipe.recv() for pipe in pipes] for seed in seeds]
            (there, first), (here, second) = map(_cell, zip(*rounds[1:], strict=True))
            row(name, first, second, f"{here / there:.2f}×")


if __name__ == "__main__":
    main()
