"""Responses simulated from the prior, against their exact moments."""

import arviz
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import assert_mean, assert_moments

import bayesreg as br


def test_the_moments_are_those_of_the_prior(table):
    model = br.Lasso(prior_scale=0.5, sigma=2.0, group_scale=1.5, unpenalized=["z"])
    y = model.prior_predictive("y ~ x + z + (1 | g)", table, weights="w", draws=4000)
    assert y.shape == (4000, 90)
    assert "the coefficients of 'z' at 0" in y.attrs["flat_parameters"]
    variance = 2 * 0.25 * (table.x - table.x.mean()) ** 2 + 1.5**2 + 4 / table.w
    level = float(np.average(table.y))
    assert_moments(y.to_numpy()[None, :, :6], level, np.sqrt(variance[:6].to_numpy()))


def test_a_family_gives_its_own_kind_of_response(table):
    table["k"] = np.arange(90) % 4
    model = br.LeastSquares(family="binomial", priors={"z": dist.Normal(0, 1e-9)})
    y = model.prior_predictive("k ~ z", table, trials=5, seed=1).to_numpy()
    assert set(np.unique(y)) == set(range(6))
    assert_mean(y.mean(axis=1)[None], table.k.mean())


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        br.Horseshoe(),
        br.SpikeSlab(),
        br.LeastSquares(),
        br.Ridge(noise=br.AR1Noise(), treatment="z"),
    ],
    ids=repr,
)
def test_every_model_simulates(model, table):
    y = model.prior_predictive("y ~ x + z + g", table, draws=2000).to_numpy()
    assert_mean((y.mean(axis=1) > table.y.mean())[None], 0.5)
    assert pd.Series(y[:, 0]).is_unique


def test_arviz_plots_them(table):
    data = br.Ridge().fit("y ~ x + z", table).to_arviz(prior=True)
    assert data.prior_predictive["y"].shape == (4, 1000, 90)
    if hasattr(arviz, "plot_ppc"):
        import matplotlib.pyplot as plt

        assert arviz.plot_ppc(data, group="prior", num_pp_samples=5, mean=False).lines
        plt.close("all")


def test_counts_with_an_exposure_have_the_observed_total():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=60), "t": random.lognormal(3, 1.5, 60)})
    table["y"] = random.poisson(0.2 * table.t)
    model = br.Ridge(family="poisson", prior_scale=1e-6)
    totals = model.prior_predictive("y ~ x + offset(log(t))", table).sum("row")
    assert_mean(totals.to_numpy()[None], table.y.sum())


@pytest.mark.parametrize(
    ("model", "formula", "remedy"),
    [
        (br.Ridge(), "y ~ x", "give 'prior_scale', 'sigma' as"),
        (br.Ridge(sigma=1.0), "y ~ x", "give 'prior_scale' as"),
        (br.SpikeSlab(sigma=1.0), "y ~ x + z", "give 'prior_scale' as"),
        (br.Horseshoe(), "y ~ x + z", "a plausible mean and sd.$"),
        (br.Lasso(penalty=1.0), "y ~ x", "give 'sigma' as"),
        (br.LeastSquares(), "y ~ x", "give 'sigma' as"),
        (br.LeastSquares(sigma=1.0), "y ~ x + (1 | g)", "give 'group_scale' as"),
        (br.LeastSquares(sigma=1.0), "y ~ s(x)", "a plausible mean and sd.$"),
    ],
    ids=str,
)
def test_default_priors_need_a_real_response(model, formula, remedy, table):
    for data in (table.assign(y=0.0), table.assign(y=3.0), table.drop(columns="y")):
        with pytest.raises(br.InputError, match=f"missing or constant.*{remedy}"):
            model.prior_predictive(formula, data)


def test_stated_priors_need_no_response(table):
    model = br.Ridge(prior_scale=0.5, sigma=dist.HalfNormal(2.0))
    y = model.prior_predictive(table[["x"]], draws=4000, seed=2**64).to_numpy()
    variance = 0.25 * (table.x - table.x.mean()) ** 2 + 4
    assert_moments(y[None, :, :6], 0.0, np.sqrt(variance[:6].to_numpy()))
    for formula, data, level in [
        ("~ x", table, 0),
        ("log(price) ~ .", {"x": table.x}, 0),
        ("y ~ x", table.assign(y=7.0), 7),
    ]:
        found = model.prior_predictive(formula, data, draws=4000, seed=2**64)
        assert_allclose(found, y + level, atol=1e-9)


@pytest.mark.parametrize(("family", "mean"), [("binomial", 0.5), ("poisson", 1.0)])
def test_a_placeholder_of_zeros_is_not_taken_for_a_rate_of_zero(family, mean, table):
    model = br.Ridge(family=family, prior_scale=1e-6)
    y = model.prior_predictive("y ~ x", table.assign(y=0))
    assert_mean(y.mean("row").to_numpy()[None], mean)
    assert "a linear predictor of 0" in y.attrs["flat_parameters"]
