"""The default priors leave the answer to the data, and a saved fit keeps those that it had."""

import json

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.interpolate import CubicSpline
from support import assert_mean, assert_moments, grid_moments

import bayesreg as br
from bayesreg._cli.arguments import parse
from bayesreg._cli.model import chosen_model
from bayesreg._core.tracing import tracing
from bayesreg._storage import format4
from bayesreg.models import model_class
from bayesreg.models.noise import NOISES
from bayesreg.sklearn import BayesRegressor

SDS = np.array([0.2, 0.25, 0.3])
POOLING = br.LeastSquares(noise=br.NormalNoise(scatter=True))
NEGATIVE = {"family": "negative_binomial"}

random = np.random.default_rng(0)
X = random.normal(size=(120, 3))
COUNTS = random.poisson(np.exp(2 + X @ [0.6, 0, -0.3]) * random.gamma(2, 0.5, 120))


def log_marginal(y, variances):
    """Of independent rows along the last axis, with their flat mean integrated out."""
    weights = 1 / variances
    mean = np.sum(weights * y, -1, keepdims=True) / weights.sum(-1, keepdims=True)
    terms = np.log(weights) - weights * (y - mean) ** 2
    return (terms.sum(-1) - np.log(weights.sum(-1))) / 2


@pytest.mark.parametrize("effects", [[0.30, 0.31, 0.29], [0.3, 0.3, 0.3]])
def test_three_effects_that_agree_do_not_rule_out_scatter(effects):
    posterior = POOLING.fit("y ~ 1", {"y": effects}, row_sigma=SDS)
    tau = np.arange(0.0005, 20, 0.001)
    density = log_marginal(np.array(effects), SDS**2 + tau[:, None] ** 2)
    weights = np.exp(density) * stats.t.pdf(tau / 0.25, 3)
    upper = tau[np.searchsorted(np.cumsum(weights), 0.975 * weights.sum())]
    assert 0.45 < upper < 0.6
    assert_mean(posterior.draws["scatter"] < upper, 0.975)


@pytest.mark.parametrize("kind", [br.Ridge, br.Lasso, br.ElasticNet, br.Horseshoe, br.SpikeSlab])
@pytest.mark.parametrize("agreement", [0.0, 1e-3])
@pytest.mark.parametrize(
    ("options", "rows"),
    [
        ({}, {"row_sigma": 2.0}),
        ({}, {"row_cov": 3 * np.eye(12) + 1}),
        ({"sigma": 2.0}, {}),
        ({"sigma": 6.0}, {"weights": 9.0}),
    ],
)
def test_known_noise_sets_every_default_scale_as_a_response_of_that_sd_would(
    kind, agreement, options, rows
):
    table = {"a": X[:12, 0], "b": X[:12, 1], "g": np.arange(12) % 3}
    formula = "y ~ a + b" + " + (1 + a || g)" * (kind is not br.SpikeSlab)
    unit = stats.zscore(X[:12, 2])
    found = kind(**options)._problem(formula, table | {"y": agreement * unit}, **rows).joint
    expected = kind(**options)._problem(formula, table | {"y": 2 * unit}, **rows).joint
    assert found.learned.keys() == expected.learned.keys()
    with tracing():
        for name, prior in found.learned.items():
            assert_allclose(prior.log_prob(0.3), expected.learned[name].log_prob(0.3), rtol=1e-9)


def test_one_precise_row_does_not_narrow_the_scatter_and_a_compressed_table_agrees():
    y, sds = np.array([0.30, 0.31, 0.29]), np.array([0.001, 0.25, 0.3])
    problem = POOLING._problem("y ~ 1", {"y": y}, row_sigma=sds)
    assert problem.joint.learned["scatter"].scale == pytest.approx(0.25)
    whole = br.Ridge()._problem(X[:3, 0], y, row_sigma=SDS)
    compressed = br.Ridge()._problem(br.compress(X[:3, 0], y, row_sigma=SDS), None)
    for problem in whole, compressed:
        assert problem.joint.learned["prior_scale"].scale == pytest.approx(np.mean(SDS**-2) ** -0.5)


def dispersion_posterior(y):
    """log α on a grid, and its log density under the default prior, for a model of the mean."""
    prior = br.LeastSquares(**NEGATIVE)._problem("y ~ 1", {"y": y}).joint.learned["dispersion"]
    logs, steps = np.linspace(-18, 6, 161), np.linspace(-6, 8, 29)
    with tracing():
        log_prior = np.asarray(prior.log_prob(np.exp(logs))) + logs
    alpha, (values, copies) = np.exp(logs)[:, None], np.unique(y, return_counts=True)
    width = np.sqrt((1 / y.mean() + alpha) / len(y))
    mean = y.mean() * np.exp(width * steps)
    terms = stats.nbinom.logpmf(values, 1 / alpha[..., None], 1 / (1 + alpha * mean)[..., None])
    density = np.logaddexp.reduce(terms @ copies, axis=1) + np.log(width[:, 0]) + log_prior
    fine = np.linspace(-18, 6, 4001)
    return fine, CubicSpline(logs, density)(fine)


@pytest.mark.parametrize("alpha", [20.0, 0.5])
@pytest.mark.slow
def test_the_interval_of_the_dispersion_covers(alpha):
    random, covered = np.random.default_rng(0), []
    for _ in range(200):
        logs, density = dispersion_posterior(
            random.poisson(random.gamma(1 / alpha, 20 * alpha, 100))
        )
        mass = np.exp(density - density.max())
        below = np.interp(np.log(alpha), logs, (np.cumsum(mass) - mass / 2) / mass.sum())
        covered.append(0.025 < below < 0.975)
    assert abs(np.mean(covered) - 0.95) < 3 * np.sqrt(0.95 * 0.05 / 200)


@pytest.mark.parametrize("alpha", [20.0, 1e-9])
@pytest.mark.slow
def test_the_dispersion_is_sampled_from_poisson_counts_to_wild_ones(alpha):
    random = np.random.default_rng(0)
    y = random.poisson(random.gamma(1 / alpha, 20 * alpha, 100))
    posterior = br.LeastSquares(**NEGATIVE).fit("y ~ 1", {"y": y})
    logs, density = dispersion_posterior(y)
    assert_mean(np.sqrt(posterior.draws["dispersion"]), grid_moments(density, np.exp(logs / 2))[0])
    lower, upper = np.quantile(posterior.draws["dispersion"], [0.025, 0.975])
    assert lower < 20 < upper if alpha > 1 else upper < 0.03


def test_a_number_fixes_the_dispersion():
    model = br.LeastSquares(dispersion=3, **NEGATIVE)
    estimate = model.map(X, COUNTS)
    peer = sm.GLM(COUNTS, sm.add_constant(X), sm.families.NegativeBinomial(alpha=3)).fit(tol=1e-13)
    assert_allclose([estimate.intercept, *estimate.coef], peer.params, atol=1e-7)
    assert estimate.check().ok
    flags = "--model least-squares --family negative_binomial --dispersion 3"
    assert chosen_model(parse(f"fit a.csv --target y {flags}".split())) == model


@pytest.mark.slow
def test_a_fixed_dispersion_is_saved_reported_and_projected(tmp_path):
    estimator = BayesRegressor(br.Ridge(**NEGATIVE)).set_params(model__dispersion=0.5)
    estimator.fit(X, COUNTS).posterior_.save(tmp_path / "fit.nc", rows=True)
    posterior = br.load(tmp_path / "fit.nc")
    assert posterior.model == br.Ridge(dispersion=0.5, **NEGATIVE)
    assert "dispersion" not in posterior.draws
    assert posterior.priors["dispersion"] == "fixed at 0.5"
    mean, found = estimator.predict(X[:3], return_std=True)
    assert_allclose(found, np.sqrt(mean + 0.5 * mean**2), rtol=0.05)
    posterior.report(tmp_path / "report.html")
    assert "fixed at 0.5" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert posterior.select().project(1).draws["dispersion"].min() > 0.5
    assert len(posterior.model.path(X, COUNTS, penalties=[0.1, 10, 1e4]).coef) == 3


@pytest.mark.slow
def test_a_distribution_is_the_prior_of_the_dispersion():
    model = br.LeastSquares(dispersion=dist.Uniform(1.0, 2.0), **NEGATIVE)
    draws = model.fit("y ~ 1", {"y": COUNTS}).draws["dispersion"]
    alpha, mean = np.arange(1.001, 2, 0.002)[:, None], np.geomspace(4, 20, 60)
    density = sum(stats.nbinom.logpmf(y, 1 / alpha, 1 / (1 + alpha * mean)) for y in COUNTS)
    assert_moments(draws, *grid_moments(density, alpha))


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        (br.Ridge, {"dispersion": 1}, "the family is 'gaussian'.*give sigma"),
        (br.Horseshoe, {"dispersion": 1, "family": "poisson"}, "the family is 'poisson'"),
        (br.Lasso, {"dispersion": 1, "family": "binomial"}, "the family is 'binomial'"),
        (br.SpikeSlab, {"dispersion": 1}, "Fit Horseshoe"),
        (br.Ridge, {"dispersion": 0} | NEGATIVE, "dispersion must be a positive number"),
        (br.Ridge, {"dispersion": dist.Normal()} | NEGATIVE, "on positive numbers"),
    ],
)
def test_a_dispersion_is_refused_where_it_has_no_meaning(kind, options, message):
    with pytest.raises(br.InputError, match=message):
        kind(**options)


def test_a_saved_model_refits_under_its_own_revision_of_the_defaults():
    def reopened(model, **changes):
        record = json.loads(json.dumps(format4._written_model(model))) | changes
        return format4._model(record, format4.Parts(model_class, NOISES, {}, br.Hurdle))

    def refitted(model, y, **rows):
        design = model._problem("y ~ 1", {"y": y}, **rows).rows
        return model._problem_on(design).joint.learned

    effects, counting = [0.30, 0.31, 0.29], br.Ridge(**NEGATIVE)
    old = reopened(POOLING, defaults=1)
    for model, scale in (old, np.std(effects)), (POOLING, 0.25):  # and when saved again
        prior = refitted(reopened(model), effects, row_sigma=SDS)["scatter"]
        assert prior.scale == pytest.approx(scale)
    assert type(refitted(reopened(counting, defaults=1), COUNTS)["dispersion"]) is dist.Exponential
    assert type(refitted(reopened(counting), COUNTS)["dispersion"]) is dist.Weibull


@pytest.mark.slow
def test_unequal_weights_separate_the_sd_of_single_rows_from_sigma():
    random = np.random.default_rng(0)
    w = np.geomspace(1, 200, 60)
    y = random.normal(size=60) * np.sqrt(0.5**2 + 3**2 / w)
    table = pd.DataFrame({"y": y, "g": np.arange(60), "w": w})
    posterior = br.LeastSquares().fit("y ~ 1 + (1 | g)", table, weights="w")
    sd, sigma = np.meshgrid(np.arange(0.005, 2, 0.01), np.arange(0.01, 8, 0.02))
    size = np.sqrt(w @ (y - np.average(y, weights=w)) ** 2 / 60)
    density = log_marginal(y, sd[..., None] ** 2 + sigma[..., None] ** 2 / w)
    density += stats.t.logpdf(sd / y.std(), 3) + stats.t.logpdf(sigma / size, 3)
    assert_moments(posterior.draws["sd g"], *grid_moments(density, sd))
    assert_moments(posterior.draws["sigma"], *grid_moments(density, sigma))
    with pytest.raises(br.InputError, match="cannot be distinguished from σ"):
        br.LeastSquares().fit("y ~ 1 + (1 | g)", table, weights=2.0)
    with pytest.warns(br.ModelWarning, match="weights are nearly equal"):
        br.LeastSquares()._problem("y ~ 1 + (1 | g)", table, weights=w**0.01)
