"""Intervals on a curved scale, where the rows are too many to draw each one's prediction."""

import numpy as np
import pandas as pd
import pytest
from analysis.effects.by_hand import by_hand
from numpy.testing import assert_allclose

import bayesreg as br
from bayesreg._analysis.effects import subsample

pytestmark = pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")


def many_rows(n):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(n, 2)), columns=["x", "z"])
    table["g"], table["pop"] = np.arange(n) // 4, 1 + random.pareto(0.8, n)
    eta = table.x + 0.5 * table.z + random.normal(size=n // 4)[table.g]
    table["y"] = np.exp(eta + 0.5 * random.normal(size=n))
    table["total"] = table["pop"] * np.exp(table.x + 0.5 * random.normal(size=n))
    return table.assign(ill=random.random(n) < 1 / (1 + np.exp(-eta)))


CASES = {
    "huge rows": (br.LeastSquares(), "log(total) ~ x + log(pop)"),
    "small groups": (br.LeastSquares(), "log(y) ~ x * z + (1 | g)"),
    "logistic groups": (br.LeastSquares(family="binomial"), "ill ~ x + z + (1 | g)"),
}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n == "huge rows" else pytest.mark.slow) for n in CASES]
)
def test_the_sd_is_that_of_predictions_averaged_by_hand(name, monkeypatch):
    (model, formula), table = CASES[name], many_rows(12_000)
    posterior, drawn, choose = model.fit(formula, table, draws=150), [], subsample.weights
    monkeypatch.setattr(subsample, "weights", lambda *a: drawn.append(choose(*a)) or drawn[-1])
    values = [-2, 0, 0.01, 1.5]
    exact = by_hand(
        posterior, table, "x", [*values, table.x - 1e-6, table.x + 1e-6], scale="median"
    )
    if "sigma" in posterior.draws:
        exact *= np.exp(np.ravel(posterior.draws["sigma"]) ** 2 / 2)

    means = posterior.marginal_means("x", at=values, scale="original")
    pairs = posterior.marginal_means("x", at=values, scale="original", pairwise=True)
    slope = posterior.marginal_effects("x", scale="original")
    first, second = np.triu_indices(4, 1)
    for found, draws in [
        (means, exact[:4]),
        (pairs, exact[second] - exact[first]),
        (slope, np.diff(exact[4:], axis=0) / 2e-6),
    ]:
        assert_allclose(found["sd"], draws.std(axis=1, ddof=1), rtol=0.03)
        assert np.all(abs(found["mean"] - draws.mean(axis=1)) < 0.2 * found["sd"])
    assert len(drawn) == 3
    assert all(np.count_nonzero(weights) < len(table) for weights in drawn)

    alone = posterior.marginal_means("x", at=[1.5], scale="original")
    assert_allclose(alone, means.iloc[-1:], rtol=1e-12)


def test_a_subsample_keeps_its_promise():
    """The error of the weighted sum of independent terms of these sizes has the stated sd."""
    random = np.random.default_rng(0)
    sizes = 2e-4 * random.pareto(1.2, 100_000)
    own, together = np.ones(len(sizes)), np.zeros(len(sizes), int)
    drawn = subsample.weights(own, sizes, together, random.random(len(sizes)))
    assert np.linalg.norm((drawn - own) * sizes) == pytest.approx(subsample.ERROR, rel=0.15)
    assert np.all(drawn[sizes > subsample.ERROR] == 1)
    assert np.count_nonzero(drawn) < len(sizes) / 2
