"""The least bulk ESS per second, against the faster of nutpie and plain NumPyro."""

import multiprocessing
import os
import warnings
from typing import NamedTuple

import numpy as np

from . import samplers
from .measure import against, figure, heading, row, timed
from .workloads import workload

LIMIT = 300
PATIENCE = float(os.environ.get("PATIENCE", LIMIT))  # a peer slower than this runs one seed only
MOST_ESS = 4000 * np.log10(4000)  # ArviZ's cap, which bounds a run that did not finish
BOTH = ("nutpie", "numpyro")
CASES = [
    ("lasso", "diabetes", BOTH, 10),
    ("ridge", "diabetes", BOTH, 25),
    ("horseshoe", "diabetes", BOTH, 10),
    ("lasso", "mid", BOTH, 40),
    ("horseshoe", "mid", BOTH, 10),
    ("lasso, Student-t", "mid", ("numpyro",), 5),
    ("lasso, noise terms", "mid", ("numpyro",), 5),
    ("lasso, scatter", "mid", ("numpyro",), 5),
    ("lasso", "tall", BOTH, 300),
    ("lasso", "wide", BOTH, 100),
]


class Run(NamedTuple):
    seconds: float
    ess: float
    r_hat: float
    divergences: int

    @property
    def sound(self):
        return self.r_hat <= 1.01 and self.ess >= 400 and not self.divergences


def prepared(sampler, model, data):
    return getattr(samplers, sampler)(model, *workload(data))


def _serve(pipe, prepare, *case):
    warnings.simplefilter("ignore")
    import arviz
    import xarray as xr

    run = prepare(*case)
    pipe.send("compiled")
    while True:
        seconds, read = timed(run, pipe.recv())
        pipe.send("finished")
        draws, divergences = read()
        columns = [np.asarray(draws[name]).reshape(4, 1000, -1) for name in draws]
        together = xr.Dataset({"all": (("chain", "draw", "j"), np.concatenate(columns, axis=2))})
        ess, r_hat = arviz.ess(together)["all"].min(), arviz.rhat(together)["all"].max()
        pipe.send(Run(seconds, float(ess), float(r_hat), divergences))


class Contestant:
    """A sampler in a process of its own, so that it can be stopped at the limit."""

    def __init__(self, prepare, *case):
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(far_end, prepare, *case))
        self.runs, self.unfinished = [], False
        # Chains fill the cores, and every sampler is slower with BLAS threads under them.
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        self._process.start()
        del os.environ["OPENBLAS_NUM_THREADS"]
        far_end.close()
        self._pipe.recv()

    def run(self, seed):
        if not self._process.is_alive():
            return
        self._pipe.send(seed)
        if self._pipe.poll(LIMIT):
            self._pipe.recv()
            self.runs.append(self._pipe.recv())
        else:
            self.unfinished = True
            self.stop()

    def stop(self):
        self._process.kill()
        self._process.join()

    @property
    def rate(self):
        return np.median([run.ess / run.seconds for run in self.runs]) if self.runs else 0.0

    def __str__(self):
        if not self.runs:
            return f"over {LIMIT} s"
        notes = [f"{figure(np.median([run.seconds for run in self.runs]))} s"]
        notes += [f"{len(self.runs)} of 3 seeds"] * (len(self.runs) < 3)
        if (r_hat := max(run.r_hat for run in self.runs)) > 1.01:
            notes.append(f"R̂ {r_hat:.2f}")
        if divergences := max(run.divergences for run in self.runs):
            notes.append(f"{divergences:,} divergences")
        return f"{figure(self.rate)} ({', '.join(notes)})"


def compare(model, data, names, target, prepare=prepared):
    ours = Contestant(prepare, "bayesreg", model, data)
    peers = {name: Contestant(prepare, name, model, data) for name in names}
    for seed in range(3):
        for contestant in (ours, *peers.values()):
            contestant.run(seed)
        best = max(peer.rate for peer in peers.values())
        for peer in peers.values():
            slow = any(run.seconds > PATIENCE for run in peer.runs)
            if seed == 2 or slow or peer.rate < best / 4:  # the last cannot become the faster
                peer.stop()
    ours.stop()
    ratio = ours.rate / (best or MOST_ESS / LIMIT)
    met = ratio >= target and len(ours.runs) == 3 and all(run.sound for run in ours.runs)
    cells = (peers.get(name, "") for name in BOTH)
    shown = f"{'' if best else 'over '}{figure(ratio)}×"
    row(f"{model}; {data}", ours, *cells, shown, against(f"{target}×", met))


def start_table(title):
    heading(title, "model; data", "bayesreg", "nutpie", "NumPyro", "ratio", "target")


def main():
    start_table("Smallest bulk ESS per second")
    for case in CASES:
        compare(*case)
