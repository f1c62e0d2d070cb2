"""A meta-analysis, against quadrature over τ and against metafor."""

import io

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from report.reading import first_screen, numbers_after, report
from scipy import stats
from support import assert_mean, assert_moments, reference

import bayesreg as br
from bayesreg._analysis.summaries import meta

TAU = np.linspace(1e-4, 12, 12000)[:, None]


@pytest.fixture(scope="module")
def trials():
    random = np.random.default_rng(3)
    se = random.uniform(0.1, 0.8, 12)
    names = pd.Index([f"${k}$ <b>" for k in range(12)], name="trial")
    return pd.DataFrame({"yi": -0.5 + np.hypot(se, 0.5) * random.normal(size=12), "se": se}, names)


@pytest.fixture(scope="module")
def pooled(trials):
    noise = br.NormalNoise(scatter=dist.HalfCauchy(0.3))
    return br.LeastSquares(noise=noise).fit("yi ~ 1", trials, row_sigma="se")


def given_tau(trials, prior):
    """On the grid: τ's posterior, and the pooled effect's mean and variance."""
    y, weight = trials.yi.to_numpy(), 1 / (trials.se.to_numpy() ** 2 + TAU**2)
    variance = 1 / weight.sum(axis=1, keepdims=True)
    mean = variance * (weight @ y)[:, None]
    density = np.sqrt(variance * weight.prod(axis=1, keepdims=True)) * prior
    density *= np.exp(-0.5 * np.sum(weight * (y - mean) ** 2, axis=1, keepdims=True))
    return density / density.sum(), mean, variance


def assert_mixture(draws, density, means, variances):
    mean = np.sum(density * means, axis=0)
    sd = np.sqrt(np.sum(density * (variances + (means - mean) ** 2), axis=0))
    assert_moments(draws.reshape(4, 1000, -1), mean, sd)


def test_the_effects_equal_those_by_quadrature(trials, pooled):
    density, mean, variance = given_tau(trials, stats.cauchy.pdf(TAU / 0.3))
    found, own = meta.pool(pooled._fit), TAU**2 / (TAU**2 + trials.se.to_numpy() ** 2)
    assert_mixture(found.pooled, density, mean, variance)
    assert_mixture(found.new_study, density, mean, variance + TAU**2)
    assert_mixture(
        meta.studies(pooled._fit).shrunken,
        density,
        own * trials.yi.to_numpy() + (1 - own) * mean,
        own * trials.se.to_numpy() ** 2 + (1 - own) ** 2 * variance,
    )
    w = trials.se**-2
    typical = 11 * w.sum() / (w.sum() ** 2 - np.sum(w**2))
    assert_mean(found.i_squared.reshape(4, -1), np.sum(density * TAU**2 / (TAU**2 + typical)))


def test_other_priors_on_tau_equal_those_by_quadrature(trials, pooled):
    tau, others = meta.pool(pooled._fit).tau, meta.other_priors(pooled._fit)
    for name, scale in {"half as wide": 0.15, "twice as wide": 0.6, "flat": 1e9}.items():
        expected = np.sum(given_tau(trials, stats.cauchy.pdf(TAU / scale))[0] * TAU)
        # Reweighting leaves at least 400 effective draws.
        assert tau[others[name]].mean() == pytest.approx(expected, abs=3 * tau.std() / 20)
    assert tau[others["flat"]].mean() - tau[others["half as wide"]].mean() > 6 * tau.std() / 20


def test_the_summary_has_the_pooled_effect(pooled, tmp_path):
    page, row = report(pooled, tmp_path), pooled.summary().loc["(intercept)"]
    for summary in (first_screen(page), repr(pooled)):
        shown = numbers_after("12 studies, yi is", summary)
        assert shown == pytest.approx(row[["mean", "lower", "upper"]].tolist(), abs=0.006)
        assert "I²" in summary
    assert "twice as wide" in page
    assert "$0$ &lt;b&gt;" in page
    pooled.plot_forest().savefig(io.BytesIO(), format="png")


def test_a_forest_plot_needs_standard_errors(diabetes_lasso):
    with pytest.raises(br.InputError, match="row_sigma"):
        diabetes_lasso.plot_forest()


@pytest.mark.filterwarnings("ignore:The rows scatter")
@pytest.mark.parametrize("k", range(4))
def test_bcg_equals_metafor(k):
    table, expected = reference("bcg")
    fit = expected["reference"]["fits"][k]
    model = br.LeastSquares(noise=br.NormalNoise(scatter=fit["tau2"] ** 0.5))
    posterior = model.fit(f"yi ~ {'+'.join(fit['predictors']) or 1}", table, row_sigma="sigma")
    row = np.r_[1, table[fit["predictors"]].mean()]
    mean, variance = row @ list(fit["coef"].values()), row @ fit["cov"] @ row
    found = meta.pool(posterior._fit)
    assert_moments(found.pooled.reshape(4, -1), mean, variance**0.5)
    assert_moments(found.new_study.reshape(4, -1), mean, (variance + fit["tau2"]) ** 0.5)
    if not fit["tau2"]:
        assert f"Q is {fit['QE']:.1f} on {fit['QE_df']} df" in " ".join(
            posterior._display(meta_analysis=True).text().split()
        )
    else:  # as metafor prints them
        assert 100 * found.i_squared[0] == pytest.approx({1: 92.22, 3: 68.39}[k], abs=0.01)
