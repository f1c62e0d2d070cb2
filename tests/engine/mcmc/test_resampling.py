"""On many rows, a GLM is sampled through a Gaussian surrogate and its draws are then corrected."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from support import assert_moments, assert_same_posterior, grid_moments, plain_nuts

import bayesreg as br
from bayesreg._engine.mcmc.resampling import Weighted, _taken
from bayesreg._engine.targets.surrogate import Surrogate


def table(n=1500):
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, n))
    g = np.arange(n) % 6
    eta = -0.5 + 0.8 * x + 0.3 * random.normal(size=6)[g]
    columns = {"x": x, "z": z, "g": g, "k": 1 + np.arange(n) % 2, "o": random.normal(size=n) / 3}
    return pd.DataFrame(columns).assign(
        ill=1 * (random.random(n) < expit(eta)),
        hits=random.binomial(3, expit(eta)),
        m=3,
        visits=random.poisson(np.exp(eta + columns["o"])),
    )


def assert_equals_quadrature(posterior, log_likelihood):
    """`log_likelihood` maps an array of η, with the rows last, to the sum over the rows."""
    b, slope = posterior.draws.intercept.values, posterior.draws.coef.values
    grid = np.meshgrid(*(part.mean() + part.std() * np.linspace(-7, 7, 41) for part in (b, slope)))
    density = log_likelihood(grid[0][..., None] + grid[1][..., None] * TABLE.x.to_numpy())
    for draws, values in zip((b, slope), grid, strict=True):
        assert_moments(draws, *grid_moments(density, values))


TABLE = table()


def test_poisson_regression_with_counts_and_an_offset_equals_quadrature():
    model = br.LeastSquares(family="poisson")
    posterior = model.fit("visits ~ x", TABLE, counts="k", offset="o", draws=3000)
    assert "Resampling" in posterior.diagnostics.route
    y, k, o = TABLE[["visits", "k", "o"]].to_numpy().T
    assert_equals_quadrature(posterior, lambda eta: stats.poisson.logpmf(y, np.exp(eta + o)) @ k)


def test_a_surrogate_that_is_off_centre_and_too_narrow_is_corrected(monkeypatch):
    """Uncorrected, the intercept would be off by about 20 standard errors."""
    honest = Surrogate.__init__

    def planted(self, exact, fit):
        weights, response = fit.working
        honest(self, exact, fit._replace(working=(1.1 * weights, response + 0.008)))

    monkeypatch.setattr(Surrogate, "__init__", planted)
    posterior = br.LeastSquares(family="binomial").fit("hits ~ x", TABLE, trials="m", draws=3000)
    assert "Resampling" in posterior.diagnostics.route
    y = TABLE.hits.to_numpy()
    assert_equals_quadrature(posterior, lambda eta: stats.binom.logpmf(y, 3, expit(eta)).sum(-1))


def test_a_level_with_one_event_is_left_to_nuts_on_the_rows():
    """Its coefficient is the log of an exponential variable, whose tail no Gaussian reaches."""
    rare = TABLE.assign(
        rare=1.0 * (TABLE.index < 3), visits=np.random.default_rng(0).poisson(1, 1500)
    )
    rare.loc[:2, "visits"] = 1, 0, 0
    posterior = br.LeastSquares(family="poisson").fit("visits ~ rare", rare)
    assert "row by row" in posterior.diagnostics.route
    level = posterior.draws.intercept.values + posterior.draws.coef.values[..., 0]
    assert_moments(level, -np.euler_gamma - np.log(3), np.pi / 6**0.5)


def test_a_divergence_counts_even_if_its_draw_is_passed_over():
    diverging = np.array([[0, 1, 0, 0, 1, 0]], bool)
    records = Weighted({}, {"diverging": diverging}, np.zeros((1, 6)))
    taken = _taken(records, np.array([[0, 2, 3, 4, 4]]))
    assert taken.statistics["diverging"].tolist() == [[False, True, False, True, False]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "formula"),
    [
        (br.Lasso(family="binomial"), "ill ~ x + z"),
        (br.Ridge(family="poisson", unpenalized=["z"]), "visits ~ x + z + offset(o) + (1 | g)"),
        (br.ElasticNet(family="negative_binomial", dispersion=0.1), "visits ~ x + z + (1 | g)"),
    ],
    ids=["lasso", "mixed ridge", "mixed elastic net"],
)
def test_it_equals_nuts_on_the_plain_model(model, formula):
    posterior, plain = model.fit(formula, TABLE), plain_nuts(model, formula, TABLE)
    assert "Resampling" in posterior.diagnostics.route
    assert posterior.diagnostics.ok
    for name, draws in posterior.draws.items():
        assert_same_posterior(draws.values, plain[name])
