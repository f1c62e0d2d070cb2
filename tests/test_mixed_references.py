"""lme4, metafor, rstanarm and posteriordb, on their own examples."""

import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from support import assert_mean, assert_moments, reference

import bayesreg as br

pytestmark = pytest.mark.filterwarnings("ignore:The rows scatter")


def assert_fixed_effects(posterior, fit):
    """The mode is exact, and the draws have its mean and the standard errors."""
    mean, sd = (np.array(list(fit[key].values())) for key in ("coef", "se"))
    draws = [
        np.atleast_3d(posterior.draws[n]) for n in ("intercept", "coef") if n in posterior.draws
    ]
    assert_allclose(posterior.summary()["map"][: len(mean)], mean, rtol=1e-8)
    assert_moments(np.concatenate(draws, axis=2), mean, sd)
    assert posterior.map_estimate.check().ok


@pytest.mark.parametrize("name", ["lme4_dyestuff", "lme4_penicillin", "lme4_sleepstudy", "radon"])
@pytest.mark.slow
def test_lme4_at_its_reml_variances(name):
    table, expected = reference(name)
    for fit in expected["reference"]["fits"]:
        scales = {}
        for term in fit["terms"]:
            for effect, sd in term["sd"].items():
                scales[f"{effect.replace('intercept', '1')} | {term['group']}"] = sd
            scales |= {f"corr {term['group']}": term["corr"]} if term["corr"] else {}
        posterior = br.LeastSquares(sigma=fit["sigma"], group_scale=scales).fit(
            fit["formula"], table
        )
        assert_fixed_effects(posterior, fit)
        for term in fit["terms"]:
            found = posterior.group_effects(term["group"])
            for effect, levels in term["effects"].items():
                own = found[found["effect"].str.strip("()") == effect].loc[list(levels)]
                assert_allclose(own["map"], list(levels.values()), atol=1e-8)


def test_berkey_with_correlated_outcomes():
    table, expected = reference("metafor_berkey")
    gls, shared, each = expected["reference"]["fits"]
    own = {f"outcome[{o}] | trial": each["sd"][f"outcome{o}"] for o in ("AL", "PD")}
    for fit, scales in (
        (gls, None),
        (shared, shared["sd"]),
        (each, own | {"corr trial": each["corr"]}),
    ):
        model = br.LeastSquares(group_scale=scales)
        posterior = model.fit(fit["formula"], table, row_cov=expected["model"]["V"])
        assert_fixed_effects(posterior, fit)
        if fit is gls:
            assert_allclose(posterior.diagnostics.chi_square, (fit["QE"], fit["QE_df"]))


@pytest.mark.slow
def test_konstantopoulos_with_studies_in_districts():
    table, expected = reference("metafor_konstantopoulos")
    for fit in expected["reference"]["fits"]:
        model = br.LeastSquares(group_scale=fit["sd"])
        posterior = model.fit(fit["formula"], table, row_sigma=table.vi**0.5)
        assert_fixed_effects(posterior, fit)
        found = posterior.group_effects("district")["map"][list(fit["district_effects"])]
        assert_allclose(found, list(fit["district_effects"].values()), atol=1e-8)
        noise = br.NormalNoise(scatter=fit["sd"]["study"])
        model = br.LeastSquares(group_scale=fit["sd"]["district"], noise=noise)
        same = model.map(fit["formula"].replace(" + (1|study)", ""), table, row_sigma=table.vi**0.5)
        assert_allclose(same.intercept, fit["coef"]["intercept"])


@pytest.mark.slow
def test_radon_with_learned_scales():
    """rstanarm's prior is on sd/σ, so the draws are reweighted to it."""
    table, expected = reference("radon")
    model = br.LeastSquares(sigma=dist.Exponential(1.0), group_scale=dist.Exponential(1.0))
    posterior = model.fit(expected["reference"]["posterior"]["formula"], table, draws=4000)
    draws, exact = posterior.draws, expected["computed_by_us"]["exact_posterior"]
    found = {
        "intercept": draws["intercept"],
        "sigma": draws["sigma"],
        "county_sd": draws["sd county"],
    }
    found |= {name: draws["coef"].sel(feature=name) for name in posterior.names}
    weight = np.exp(found["county_sd"] - found["county_sd"] / found["sigma"]) / found["sigma"]
    for name, values in found.items():
        error = values - exact["mean"][name]
        assert_mean(weight * error, 0.0)
        assert_mean(weight * (error**2 - exact["sd"][name] ** 2), 0.0)
    assert posterior.diagnostics.ok


def test_eight_schools():
    table, expected = reference("pdb_eight_schools")
    model = br.LeastSquares(priors={"one": dist.Normal(0.0, 5.0)}, group_scale=dist.HalfCauchy(5.0))
    posterior = model.fit(
        "y ~ 0 + one + (1 | school)", table.assign(one=1), row_sigma="sigma", draws=4000
    )
    draws, exact = posterior.draws, expected["computed_by_us"]["exact_posterior"]
    mu = draws["coef"].values
    every = np.concatenate(
        [mu + draws["1 | school"].values, mu, draws["sd school"].values[..., None]], 2
    )
    assert_moments(every, *(np.array(list(exact[key].values())) for key in ("mean", "sd")))
    assert posterior.diagnostics.ok


@pytest.mark.parametrize("response", ["Yield", "Yield2"])
@pytest.mark.slow
def test_dyestuff_has_no_divergences_even_with_an_sd_near_zero(response):
    table, _ = reference("lme4_dyestuff")
    for seed in range(5):
        posterior = br.Ridge().fit(f"{response} ~ 1 + (1 | Batch)", table, seed=seed)
        assert posterior.diagnostics.ok
        assert not posterior._fit.run.notes  # so at the first attempt
