"""The elastic net's sampler against the lasso's."""

import numpy as np

import bayesreg as br

from .measure import against, figure, heading, row, timed
from .workloads import workload


def _rate(model, data, seed):
    seconds, posterior = timed(model.fit, *data, seed=seed, progress=False)
    return posterior.diagnostics.min_ess / seconds


def main():
    heading("Smallest bulk ESS per second", "data", "elastic net", "lasso", "ratio", "target")
    for name, seeds in (("diabetes", 9), ("mid", 9), ("wide", 3)):
        data, models = workload(name), (br.ElasticNet(), br.Lasso())
        rates = [[_rate(model, data, seed) for model in models] for seed in range(seeds + 1)]
        ours, peer = np.median(rates[1:], axis=0)  # the first round compiles
        verdict = against("≥ 0.5×", ours >= peer / 2)
        row(name, figure(ours), figure(peer), f"{ours / peer:.2f}×", verdict)
