"""How often the 95% interval of a treatment's effect covers the truth, under confounding.

python -m benchmarks.treatment [ridge] [lasso] [horseshoe] [--sets 200] [--plain]
"""

import argparse
import warnings
from typing import NamedTuple

import numpy as np

import bayesreg as br

from .measure import heading, row

ROWS = 200
MODELS = {"ridge": br.Ridge, "lasso": br.Lasso, "horseshoe": br.Horseshoe}


class Study(NamedTuple):
    """t = Xg + noise, or its sign, and y = Xg + noise: the treatment has no effect."""

    columns: int
    confounders: int
    strength: float = 1.0  # the expected size of g
    yes_no: bool = False

    def simulate(self, seed):
        random = np.random.default_rng([seed, self.columns, self.confounders])
        X = random.standard_normal((ROWS, self.columns))
        g = random.normal(0, self.strength / self.confounders**0.5, self.confounders)
        t, y = X[:, : self.confounders] @ g + random.standard_normal((2, ROWS))
        return np.c_[t > 0 if self.yes_no else t, X], y


STUDIES = {
    "binary; 40": Study(40, 40, yes_no=True),
    "continuous; 40": Study(40, 40),
    "continuous; 40, twice as strong": Study(40, 40, strength=2.0),
    "continuous; 300": Study(300, 300),
    "continuous; 5 among 40": Study(40, 5),
    "continuous; 5 among 300": Study(300, 5),
}


def measured(model, study, sets):
    """The bias, the interval's median width, and its coverage."""
    found = []
    for seed in range(sets):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", br.ConvergenceWarning)  # the runs are short
            posterior = model.fit(*study.simulate(seed), draws=500, chains=1, progress=False)
        effect = posterior.draws["coef"].values[..., 0]
        found.append([effect.mean(), *np.quantile(effect, [0.025, 0.975])])
    mean, lower, upper = np.transpose(found)
    return mean.mean(), np.median(upper - lower), np.mean((lower < 0) & (upper > 0))


def main(models=tuple(MODELS), sets=200, plain=False, studies=tuple(STUDIES)):
    option = {"unpenalized": [0]} if plain else {"treatment": 0}
    columns = "prior", "treatment; confounders", "bias", "width", "coverage"
    heading(f"The effect with `{next(iter(option))}`, over {sets} data sets", *columns)
    for name in models:
        for study in studies:
            bias, width, coverage = measured(MODELS[name](**option), STUDIES[study], sets)
            row(name, study, f"{bias:.2f}", f"{width:.2f}", f"{coverage:.1%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--sets", type=int, default=200)
    parser.add_argument("--studies", nargs="*", default=list(STUDIES), choices=STUDIES)
    parser.add_argument("--plain", action="store_true", help="only leave the treatment unpenalised")
    main(**vars(parser.parse_args()))
