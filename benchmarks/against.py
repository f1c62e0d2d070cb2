"""This checkout against another, such as the last release, on the work of the other benchmarks.

    python -m benchmarks.against PATH [word …]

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

from .measure import figure, heading, row, timed
from .workloads import simulate, workload

SAMPLING = {
    "lasso; diabetes": 15,
    "ridge; diabetes": 15,
    "horseshoe; diabetes": 7,
    "lasso; mid": 11,
    "lasso; tall": 11,
    "lasso; wide": 5,
    "horseshoe; mid": 5,
    "lasso, Student-t; mid": 5,
    "lasso, noise terms; mid": 5,
    "lasso, scatter; mid": 5,
}
TIMES = {
    "ridge map; tall": 31,
    "lasso map at 0.1; tall": 31,
    "lasso map at 0.01; tall": 31,
    "ridge map; wide": 301,
    "lasso map at 0.1; wide": 301,
    "lasso map at 0.01; wide": 101,
    "lasso fit; million": 5,
    "predict; tall": 3,
    "loo; mid": 1,
    "report; tall": 1,
    "report; wide": 1,
    "ridge fit; 1,500 × 1,250": 5,
}


def _work(name, folder):
    """A function from a seed to the seconds for a call, or for 1,000 effective draws."""
    import bayesreg as br

    task, data = name.split("; ")
    X, y = simulate(1500, 1250, 0.5, 10)[:2] if "×" in data else workload(data)
    if name in SAMPLING:
        from . import samplers

        model, rows = samplers.MODELS[task](), samplers._rows(task, X, y)

        def per_draw(seed):
            seconds, posterior = timed(model.fit, X, y, **rows, seed=seed, progress=False)
            return 1000 * seconds / posterior.diagnostics.min_ess

        return per_draw
    if "map" in task:
        share = float(task.split()[-1]) if "lasso" in task else None
        model = br.Lasso(penalty=2 * share * np.abs(y @ X).max()) if share else br.Ridge(penalty=10)
        return lambda seed: timed(model.map, X, y)[0]
    if "fit" in task:
        model = br.Lasso() if "lasso" in task else br.Ridge()
        return lambda seed: timed(model.fit, X, y, progress=False)[0]
    call = getattr(br.Lasso().fit(X, y, progress=False), task)
    arguments = {"predict": [X], "loo": [], "report": [Path(folder, "report.html")]}[task]
    return lambda seed: timed(call, *arguments)[0]


def _serve(pipe, checkout):
    sys.path.insert(0, checkout)
    assert Path(import_module("bayesreg").__file__).is_relative_to(checkout)
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        while True:
            name, seed = pipe.recv()
            if seed is None:
                work = _work(name, folder)
            pipe.send(work(seed or 0))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.against")
    parser.add_argument("checkout", type=Path, help="of the version to compare with")
    parser.add_argument("words", nargs="*", help="run only the work that has one of these")
    arguments, pipes = parser.parse_args(), []
    context = multiprocessing.get_context("spawn")
    for checkout in (arguments.checkout.resolve(), Path(__file__).parents[1]):
        near, far = context.Pipe()
        context.Process(target=_serve, args=(far, str(checkout)), daemon=True).start()
        pipes.append(near)
    heading(
        "Milliseconds for a call, or for 1,000 effective draws", "work", "there", "here", "ratio"
    )
    for name, repeats in (SAMPLING | TIMES).items():
        if not arguments.words or any(word in name for word in arguments.words):
            seeds = [None, *range(repeats)]  # the first call compiles and imports
            rounds = [[pipe.send((name, seed)) or pipe.recv() for pipe in pipes] for seed in seeds]
            there, here = 1000 * np.median(rounds[1:], axis=0)
            row(name, figure(there), figure(here), f"{here / there:.2f}×")


if __name__ == "__main__":
    main()
