"""The ordinal family: its speed beside that of logistic regression on a table of the same size."""

import time

import numpy as np

import bayesreg as br

from .measure import against, figure, heading, row

ROWS, SEEDS = 5000, 3
CASES = (br.Lasso, 20, 5), (br.Ridge, 20, 5), (br.LeastSquares, 5, 5), (br.Lasso, 5, 11)


def responses(columns, levels):
    """X, and one latent variable cut into two halves and into levels."""
    random = np.random.default_rng(0)
    X = random.normal(size=(ROWS, columns))
    latent = X[:, :4] @ [1.0, -0.7, 0.4, 0.2] + random.logistic(size=ROWS)
    cuts = np.quantile(latent, np.linspace(0, 1, levels + 1)[1:-1] ** 1.3)
    return X, {"binomial": latent > 0, "ordinal": np.digitize(latent, cuts)}


def rate(model, X, y, seed):
    """The smallest bulk ESS in the summary, for each CPU second of the whole fit."""
    start = time.process_time()
    posterior = model.fit(X, y, seed=seed, progress=False)
    seconds = time.process_time() - start
    return posterior.summary()["ess"].min() / seconds


def side_by_side(kind, X, ys):
    """The cells that compare two families, given the response of each. The plain one is first."""
    rates = [
        [rate(kind(family=family), X, y, seed) for family, y in ys.items()]
        for seed in range(SEEDS + 1)
    ]
    plain, other = np.median(rates[1:], axis=0)  # The first fits compile.
    return figure(plain), figure(other), f"{other / plain:.2f}×", against("⅓", 3 * other >= plain)


def main():
    title = f"Ordered levels on {ROWS:,} rows: least bulk ESS per CPU second"
    heading(title, "model", "columns", "levels", "logistic", "ordinal", "ratio", "target")
    for kind, columns, levels in CASES:
        X, ys = responses(columns, levels)
        row(kind.__name__, columns, levels, *side_by_side(kind, X, ys))


if __name__ == "__main__":
    main()
