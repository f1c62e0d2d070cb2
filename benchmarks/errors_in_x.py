"""Errors in x: how often the 95% interval covers the slope, and the time against a scatter.

python -m benchmarks.errors_in_x [--sets 200]
"""

import argparse
import time
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd

import bayesreg as br

from .measure import against, figure, heading, row

FORMULA = "y ~ x + z"


class Study(NamedTuple):
    """y = x + z + noise, where the true x has an sd of 1, and a correlation of 0.6 with z."""

    rows: int
    reliability: float  # the share of the measured x's variance that is not error
    skewed: bool = False
    uneven: bool = False  # whether the errors differ between rows

    def simulate(self, seed):
        random, n = np.random.default_rng([seed, self.rows]), self.rows
        z, own = random.standard_normal((2, n))
        x = 0.6 * z + 0.8 * (random.exponential(size=n) - 1 if self.skewed else own)
        relative = random.uniform(0.4, 1.6, n) / 1.12**0.5 if self.uneven else np.ones(n)
        x_sd, y_sd = (1 / self.reliability - 1) ** 0.5 * relative, random.uniform(0.3, 0.5, n)
        y = x + z + np.hypot(0.4, y_sd) * random.standard_normal(n)
        measured = x + x_sd * random.standard_normal(n)
        return pd.DataFrame({"y": y, "x": measured, "z": z, "x_sd": x_sd, "y_sd": y_sd})


STUDIES = [
    Study(200, 0.9),
    Study(200, 0.6),
    Study(200, 0.6, skewed=True),
    Study(200, 0.6, skewed=True, uneven=True),
    Study(1000, 0.6, skewed=True, uneven=True),
    Study(50, 0.8, skewed=True),
    Study(50, 0.6, skewed=True),
]


def slopes(study, sets, **arguments):
    """The slope's posterior mean and 95% limits in each data set, unless it is refused."""
    found = []
    for seed in range(sets):
        with warnings.catch_warnings(action="ignore"):  # The runs are short.
            try:
                posterior = br.LeastSquares().fit(
                    FORMULA, study.simulate(seed), chains=1, seed=seed, progress=False, **arguments
                )
            except br.InputError:
                continue
        slope = posterior.draws["coef"].values[..., 0]
        found.append([slope.mean(), *np.quantile(slope, [0.025, 0.975])])
    return np.array(found)


def coverage(found):
    return np.mean((found[:, 1] < 1) & (found[:, 2] > 1))


def cpu_seconds(model, table, **arguments):
    began = time.process_time()
    model.fit(FORMULA, table, progress=False, **arguments)
    return time.process_time() - began


def speed():
    heading("CPU seconds for 1,000 rows", "model", "x_sigma", "scatter", "ratio", "target")
    table = Study(1000, 0.6, uneven=True).simulate(0)
    for kind in (br.LeastSquares, br.Ridge, br.Lasso):
        model = kind(noise=br.NormalNoise(scatter=True))
        runs = [
            [cpu_seconds(model, table, row_sigma="y_sd", x_sigma=s) for s in ({"x": "x_sd"}, None)]
            for _ in range(8)
        ]
        ours, peer = np.median(runs[1:], axis=0)  # The first round compiles.
        verdict = against("≤ 2×", ours <= 2 * peer)
        row(kind.__name__, figure(ours), figure(peer), f"{ours / peer:.2f}×", verdict)


def main(sets=200):
    speed()
    columns = "rows", "reliability", "true x", "errors", "refused", "slope", "coverage"
    heading(f"A true slope of 1, over {sets} data sets", *columns, "uncorrected slope", "target")
    for study in STUDIES:
        found, plain = slopes(study, sets, x_sigma={"x": "x_sd"}), slopes(study, sets // 10 + 1)
        row(
            *study[:2],
            "skewed" if study.skewed else "Gaussian",
            "uneven" if study.uneven else "even",
            sets - len(found),
            f"{np.median(found[:, 0]):.2f}",
            f"{coverage(found):.1%}",
            f"{np.median(plain[:, 0]):.2f}",
            against("≥ 90%", coverage(found) >= 0.9),
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sets", type=int, default=200)
    main(**vars(parser.parse_args()))
