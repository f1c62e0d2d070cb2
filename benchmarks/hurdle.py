"""Hurdle models: their speed beside that of the plain family, on a table of the same size."""

import numpy as np
from scipy import stats
from scipy.special import expit

import bayesreg as br

from .measure import heading, row
from .ordinal import ROWS, side_by_side

CASES = [(br.Lasso, "poisson", 20), (br.Ridge, "poisson", 20), (br.LeastSquares, "poisson", 5)]
CASES += [(br.Lasso, "negative_binomial", 20), (br.Lasso, "gamma", 20)]


def above_zero(random, family, mean, alpha=0.5):
    """Draws that are above zero, by inverting SciPy's distribution function."""
    if family == "gamma":
        return mean * random.gamma(1 / alpha, alpha, len(mean))
    whole = (
        stats.poisson(mean)
        if family == "poisson"
        else stats.nbinom(1 / alpha, 1 / (1 + alpha * mean))
    )
    draws = whole.isf(whole.sf(0) * random.random(len(mean)))
    if not np.isfinite(draws).all():  # It fails at means so extreme that 1 or any draw will do.
        draws = np.where(np.isfinite(draws), draws, whole.rvs(random_state=random))
    return np.maximum(draws, 1.0)


def responses(family, columns):
    """X, a response of the plain family, and one with a hurdle that about 60% of the rows clear."""
    random = np.random.default_rng(0)
    X = random.normal(size=(ROWS, columns))
    mean = np.exp(1 + X[:, :4] @ [0.4, -0.3, 0.2, 0.1])
    plain = mean if family == "poisson" else above_zero(random, "gamma", mean)
    clears = random.random(ROWS) < expit(0.5 + X[:, 1:4] @ [0.8, -0.5, 0.3])
    hurdle = clears * above_zero(random, family, mean)
    return X, plain if family == "gamma" else random.poisson(plain), hurdle


def main():
    title = f"Hurdles with every column, on {ROWS:,} rows: least bulk ESS per CPU second"
    heading(title, "model", "family", "columns", "plain", "hurdle", "ratio", "target")
    for kind, family, columns in CASES:
        X, plain, hurdle = responses(family, columns)
        ys = {family: plain, br.Hurdle(family, "."): hurdle}
        row(kind.__name__, family, columns, *side_by_side(kind, X, ys))


if __name__ == "__main__":
    main()
