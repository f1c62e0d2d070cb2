"""The marginal likelihood, against closed forms, quadrature and dense Gaussian densities."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats
from scipy.special import log_expit, logsumexp
from support import ERRORS, regression_data

import bayesreg as br

random = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": random.normal(2, 3, 40), "z": random.normal(size=40)})
TABLE = TABLE.assign(w=random.uniform(0.5, 2, 40), g=np.arange(40) // 8, k=1 + np.arange(40) % 2)
TABLE["y"] = 1 + 0.2 * TABLE.x + random.normal(size=40)
TABLE["event"] = 1 * (TABLE.y > 1.4)
TABLE["n"] = random.poisson(np.exp(0.2 * TABLE.x))
X = TABLE[["x", "z"]].to_numpy()


def flat_intercept(covariance, y=TABLE.y.to_numpy()):  # noqa: B008
    """Return the log density of y ~ Normal(b, covariance), integrated over b."""
    weights = np.linalg.solve(covariance, np.ones(len(y)))
    peak = stats.multivariate_normal(cov=covariance).logpdf(y - weights @ y / weights.sum())
    return peak + np.log(2 * np.pi / weights.sum()) / 2


def integral(log_density, *axes):
    values = log_density(*np.meshgrid(*axes, indexing="ij"))
    return logsumexp(values) + sum(np.log(axis[1] - axis[0]) for axis in axes)


def assert_estimates(posterior, expected):
    evidence = posterior.log_marginal_likelihood()
    assert evidence.mcse < 0.05
    assert evidence.value == pytest.approx(expected, abs=ERRORS * evidence.mcse + 1e-3)


def test_ridge_equals_its_closed_form():
    options = {"prior_scale": 0.7, "sigma": 1.2}
    expected = flat_intercept(0.49 * X @ X.T + np.diag(1.44 / TABLE.w))
    closed = br.closed_form.ridge_log_marginal_likelihood(X, TABLE.y, **options, weights=TABLE.w)
    evidence = br.Ridge(**options).fit("y ~ x + z", TABLE, weights="w").log_marginal_likelihood()
    assert (closed, evidence.value, evidence.mcse) == pytest.approx((expected, expected, 0))


def test_flat_coefficients_counts_and_a_known_covariance():
    copies = TABLE.loc[TABLE.index.repeat(TABLE.k)]
    closed = br.closed_form.ridge_log_marginal_likelihood
    model = br.Ridge(prior_scale=0.7, sigma=1.2, unpenalized=["x"])
    wide = flat_intercept(
        np.eye(60) * 1.44
        + copies[["x", "z"]] @ np.diag([1e6, 0.49]) @ copies[["x", "z"]].T.to_numpy(),
        copies.y.to_numpy(),
    )
    expected = wide + np.log(2 * np.pi * 1e6) / 2
    assert closed(
        copies[["x", "z"]], copies.y, prior_scale=[np.inf, 0.7], sigma=1.2
    ) == pytest.approx(expected)
    assert_estimates(model.fit("y ~ x + z", TABLE, counts="k"), expected)
    V = 0.5 ** np.abs(np.subtract.outer(range(40), range(40)))
    expected = flat_intercept(0.49 * X @ X.T + V)
    assert closed(X, TABLE.y, prior_scale=0.7, sigma=1, row_cov=V) == pytest.approx(expected)
    assert_estimates(br.Ridge(prior_scale=0.7).fit("y ~ x + z", TABLE, row_cov=V), expected)


@pytest.mark.slow
def test_learned_scales_equal_quadrature():
    @np.vectorize
    def density(sigma, scale):
        priors = stats.halfnorm.logpdf(sigma, 0, 2) + stats.halfnorm.logpdf(scale, 0, 0.5)
        return priors + br.closed_form.ridge_log_marginal_likelihood(
            X, TABLE.y, prior_scale=scale, sigma=sigma
        )

    model = br.Ridge(sigma=dist.HalfNormal(2.0), prior_scale=dist.HalfNormal(0.5))
    expected = integral(density, np.linspace(0.5, 2, 25), np.arange(0.01, 2, 0.02))
    assert_estimates(model.fit("y ~ x + z", TABLE), expected)


def rows_at(b, slope):
    return b[..., None] + slope[..., None] * TABLE.x.to_numpy()


def normal(b, slope):
    return stats.norm.logpdf(TABLE.y.to_numpy(), rows_at(b, slope)).sum(-1)


def elastic(slope):
    def kernel(t):
        return -np.abs(t) / 0.6 - t**2 / 0.36

    return kernel(slope) - integral(kernel, np.linspace(-5, 5, 20_001))


ONE_SLOPE = {
    "lasso": (br.Lasso(prior_scale=0.3, sigma=1.0), "y", normal, stats.laplace(0, 0.3).logpdf),
    "elastic net": (br.ElasticNet(prior_scale=0.3, sigma=1.0), "y", normal, elastic),
    "logistic": (
        br.Ridge(prior_scale=0.3, family="binomial"),
        "event",
        lambda b, slope: log_expit((2 * TABLE.event.to_numpy() - 1) * rows_at(b, slope)).sum(-1),
        stats.norm(0, 0.3).logpdf,
    ),
    "Poisson": (
        br.LeastSquares(family="poisson"),
        "n",
        lambda b, slope: stats.poisson.logpmf(TABLE.n.to_numpy(), np.exp(rows_at(b, slope))).sum(
            -1
        ),
        np.zeros_like,
    ),
    "negative binomial": (
        br.Lasso(prior_scale=0.3, family="negative_binomial", dispersion=0.1),
        "n",
        lambda b, slope: stats.nbinom.logpmf(
            TABLE.n.to_numpy(), 10, 10 / (10 + np.exp(rows_at(b, slope)))
        ).sum(-1),
        stats.laplace(0, 0.3).logpdf,
    ),
    "Student-t": (
        br.Lasso(prior_scale=0.3, sigma=1.0, noise=br.StudentNoise(4.0)),
        "y",
        lambda b, slope: stats.t.logpdf(TABLE.y.to_numpy(), 4, rows_at(b, slope)).sum(-1),
        stats.laplace(0, 0.3).logpdf,
    ),
}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(n, marks=[] if n in ("lasso", "logistic") else pytest.mark.slow)
        for n in ONE_SLOPE
    ],
)
@pytest.mark.slow
def test_one_slope_equals_quadrature(name):
    model, response, likelihood, prior = ONE_SLOPE[name]
    axes = np.linspace(-4, 3, 141), np.linspace(-0.6, 1.4, 401)
    expected = integral(lambda b, slope: likelihood(b, slope) + prior(slope), *axes)
    assert_estimates(model.fit(f"{response} ~ x", TABLE), expected)


@pytest.mark.slow
def test_random_effects_and_ar1_errors_equal_quadrature():
    same, lag = (
        np.equal.outer(*[TABLE.g.to_numpy()] * 2),
        np.abs(np.subtract.outer(range(40), range(40))),
    )

    @np.vectorize
    def density(sd, rho):
        covariance = 0.49 * X @ X.T + sd**2 * same + rho**lag * same
        return flat_intercept(covariance) + stats.halfnorm.logpdf(sd) - np.log(2)

    options = {"prior_scale": 0.7, "sigma": 1.0, "group_scale": dist.HalfNormal(1.0)}
    posterior = br.Ridge(**options, noise=br.AR1Noise(series="g")).fit("y ~ x + z + (1 | g)", TABLE)
    assert_estimates(
        posterior, integral(density, np.arange(0.04, 3, 0.08), np.linspace(-0.8, 0.8, 33))
    )
    posterior = br.Ridge(**options).fit("y ~ x + z + (1 | g)", TABLE)
    assert_estimates(
        posterior, integral(lambda sd: density(sd, 0.0) + np.log(2), np.arange(0.02, 3, 0.04))
    )


@pytest.mark.slow
def test_a_smooth_equals_quadrature():
    model, formula = br.Ridge(prior_scale=0.7, sigma=1.0), "y ~ s(x, k=5)"
    with pytest.warns(br.ModelWarning, match="float32"):
        basis = np.asarray(model.numpyro_model(formula, TABLE)[1]["X"])
    spread = max(TABLE.y.std(ddof=0), 1.0)

    @np.vectorize
    def density(sd):
        covariance = basis @ np.diag([0.49] + [sd**2] * 3) @ basis.T + np.eye(40)
        return flat_intercept(covariance) + np.log(2) + stats.t.logpdf(sd, 3, 0, spread)

    assert_estimates(model.fit(formula, TABLE), integral(density, np.arange(0.02, 15, 0.04)))


@pytest.mark.slow
def test_the_stated_error_is_the_spread_over_seeds(diabetes):
    found = [br.Lasso().fit(*diabetes, seed=seed).log_marginal_likelihood() for seed in range(30)]
    ratio = np.std([e.value for e in found], ddof=1) / np.mean([e.mcse for e in found])
    assert abs(np.log(ratio)) < 3 / np.sqrt(2 * 29)


@pytest.mark.slow
def test_an_unreliable_estimate_is_withheld():
    posterior = br.Lasso(sigma=1.0).fit(*regression_data(30, 1000))
    with pytest.warns(br.ModelWarning, match="no number is given"):
        assert np.isnan(posterior.log_marginal_likelihood().value)


def test_a_bayes_factor_equals_the_savage_dickey_ratio():
    def fit(formula, **options):
        return br.LeastSquares(sigma=1.0, **options).fit(formula, TABLE)

    def ratio(sd):
        exact = br.closed_form.ridge_posterior(X, TABLE.y, prior_scale=[sd, 1e8], sigma=1.0)
        at_zero = stats.norm.logpdf(0, exact.mean[1], np.sqrt(exact.covariance[1, 1]))
        return stats.norm.logpdf(0, 0, sd) - at_zero

    without = fit("y ~ z")
    factor = br.bayes_factor(fit("y ~ x + z", priors={"x": dist.Normal(0, 0.5)}), without)
    assert factor.log_bayes_factor == pytest.approx(ratio(0.5))
    assert factor._table["log_bayes_factor"].tolist() == pytest.approx(
        [*map(ratio, (0.5, 0.25, 1))]
    )
    assert "prior scale halved" in repr(factor)
    with pytest.raises(br.InputError, match=r"flat prior in only one .* priors=\{'x'"):
        br.bayes_factor(fit("y ~ x + z"), without)
    with pytest.raises(br.InputError, match="different rows"):
        br.bayes_factor(br.LeastSquares(sigma=1.0).fit("y ~ z", TABLE[1:]), without)
    with pytest.raises(br.InputError, match="improper prior on σ"):
        br.bayes_factor(br.LeastSquares().fit("y ~ z", TABLE), without)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (br.SpikeSlab(), "not available under"),
        (br.Ridge(treatment="x"), "Leave out treatment"),
        (br.Ridge(penalty=1.0, standardize=True), "Give sigma"),
    ],
)
def test_refusals(model, message):
    with pytest.raises(br.InputError, match=message):
        model.fit("y ~ x + z + w + n", TABLE).log_marginal_likelihood()


@pytest.mark.slow
def test_the_remedy_for_a_smooth_against_a_line_works():
    formulas = "y ~ s(x, k=5)", "y ~ x"
    with pytest.raises(br.InputError, match="Fit both with Ridge"):
        br.bayes_factor(*(br.LeastSquares(sigma="jeffreys").fit(f, TABLE) for f in formulas))
    factor = br.bayes_factor(*(br.Ridge().fit(f, TABLE) for f in formulas))
    assert factor.mcse < 0.05
