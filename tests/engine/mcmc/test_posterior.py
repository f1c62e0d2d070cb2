"""The draws against exact posteriors, quadrature and NumPyro's own samplers."""

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from numpyro import infer, optim
from scipy import stats
from support import (
    assert_mean,
    assert_moments,
    assert_same_posterior,
    grid_moments,
    regression_data,
    x5,
    y5,
)

import bayesreg as br
from bayesreg._analysis.arviz import _arviz
from bayesreg._engine.mcmc import convergence


def with_bias(posterior):
    draws = posterior.draws
    return np.concatenate([draws.intercept.values[..., None], draws.coef.values], axis=2)


@pytest.mark.parametrize(("n", "p"), [(30, 4), (4, 7), (10, 70)])
@pytest.mark.parametrize("by_nuts", [False, True])
def test_ridge_equals_the_exact_gaussian_posterior(n, p, by_nuts):
    X, y = regression_data(n, p)
    weights = np.linspace(0.5, 2, n)
    # A fixed Student-t this near to normal sends the same posterior through NUTS, row by row.
    noise = br.StudentNoise(1e6) if by_nuts else br.NormalNoise()
    posterior = br.Ridge(prior_scale=0.7, sigma=1.3, noise=noise, standardize=False).fit(
        X, y, weights=weights
    )
    A = sm.add_constant(X)
    covariance = np.linalg.inv(A.T * weights @ A / 1.3**2 + np.diag([0] + [0.7**-2] * p))
    mean = covariance @ (A.T * weights @ y) / 1.3**2
    exact = br.closed_form.ridge_posterior(X, y, prior_scale=0.7, sigma=1.3, weights=weights)
    assert_allclose(exact.mean, mean, atol=1e-9)
    assert_allclose(exact.covariance, covariance, atol=1e-9)
    draws = with_bias(posterior)
    assert_mean(draws, mean)
    apart = (draws - mean)[..., :5]
    assert_mean(apart[..., None] * apart[..., None, :], covariance[:5, :5])


def test_least_squares_gives_the_classical_t_intervals():
    X, y = regression_data(10, 3)
    weights = np.linspace(0.5, 2, 10)
    classical = sm.WLS(y, sm.add_constant(X), weights=weights).fit()
    posterior = br.LeastSquares().fit(X, y, weights=weights, draws=10_000)
    lower, upper = classical.conf_int(0.05).T
    assert_mean(with_bias(posterior) < lower, 0.025)
    assert_mean(with_bias(posterior) > upper, 0.025)
    assert_mean(posterior.draws.sigma**-2, 1 / classical.scale)


def half_t3(value, scale):
    return stats.t.logpdf(value / scale, 3)


@pytest.mark.parametrize(
    ("model", "log_prior"),
    [
        (
            br.Ridge(),
            lambda t, s, sigma: (
                stats.norm.logpdf(t * 2**0.5, 0, s)
                + stats.cauchy.logpdf(s, 0, y5.std())
                + half_t3(sigma, y5.std())
            ),
        ),
        (
            br.Lasso(),
            lambda t, s, sigma: (
                stats.laplace.logpdf(t * 2**0.5, 0, s)
                + stats.cauchy.logpdf(s, 0, y5.std())
                + half_t3(sigma, y5.std())
            ),
        ),
        (
            br.Lasso(
                prior_scale=dist.Uniform(np.exp(-6.0), np.exp(1.0)),
                sigma="jeffreys",
                scale_by_sigma=True,
            ),
            lambda t, s, sigma: (
                stats.laplace.logpdf(t, 0, s * sigma)
                - np.log(sigma)
                + np.where(s < np.e, 0, -np.inf)
            ),
        ),
    ],
    ids=["ridge", "lasso", "scaled-by-sigma"],
)
@pytest.mark.slow
def test_learned_hyperparameters_against_quadrature(model, log_prior):
    log_s, log_sigma = np.arange(-5.95, 9, 0.1)[:, None], np.linspace(-2.5, 4, 70)
    s, sigma = np.exp(log_s), np.exp(log_sigma)
    stretched = np.linspace(-12, 12, 1601)[:, None, None]  # dense near zero, where a small s puts θ
    t = 1e-3 * np.sinh(stretched)
    squares = np.sum((y5 - y5.mean() - t[..., None] * x5) ** 2, axis=-1)
    density = log_prior(t, s, sigma) - 4 * log_sigma - squares / (2 * sigma**2)
    density = density + log_s + log_sigma + np.log(np.cosh(stretched))
    draws = model.fit(x5, y5, draws=10_000).draws
    assert_moments(draws.coef, *grid_moments(density, t))
    assert_moments(np.log(draws.prior_scale), *grid_moments(density, log_s))
    assert_moments(np.log(draws.sigma), *grid_moments(density, log_sigma))


@pytest.mark.slow
def test_lasso_with_correlated_and_unpenalised_columns_against_quadrature():
    X, y = regression_data(12, 2)
    a, b = np.meshgrid(*[np.linspace(-6, 6, 1201)] * 2, indexing="ij", sparse=True)
    centred = np.column_stack([X, y]) - np.append(X.mean(axis=0), y.mean())
    squares = sum((row[2] - a * row[0] - b * row[1]) ** 2 for row in centred)
    for unpenalized, penalty in [((), np.abs(a) + np.abs(b)), ((0,), np.abs(b))]:
        density = -squares / 2 - penalty / 0.1
        draws = (
            br.Lasso(prior_scale=0.1, sigma=1, unpenalized=unpenalized).fit(X, y, draws=5000).draws
        )
        assert_moments(draws.coef[..., 0], *grid_moments(density, a))
        assert_moments(draws.coef[..., 1], *grid_moments(density, b))


@pytest.mark.parametrize("model", [br.Ridge(), br.Lasso(), br.LeastSquares()], ids=repr)
@pytest.mark.slow
def test_a_shift_changes_only_the_bias_and_units_only_the_units(model, diabetes):
    X, y = diabetes
    units = np.logspace(-3, 6, 10)
    base, moved = model.fit(X, y).draws, model.fit(X + 1e6, y + 1e6).draws
    scaled = model.fit(X * units, 1e4 * y, weights=9.0).draws
    assert_same_posterior(moved.coef, base.coef)
    assert_same_posterior(moved.sigma, base.sigma)
    assert_same_posterior(moved.intercept + 1e6 * (moved.coef.sum("feature") - 1), base.intercept)
    assert_same_posterior(scaled.coef * units / 1e4, base.coef)
    assert_same_posterior(scaled.sigma / 3e4, base.sigma)


@pytest.mark.parametrize("model", [br.Ridge(), br.Lasso(), br.LeastSquares()], ids=repr)
def test_counts_equal_repeated_rows(model, diabetes):
    X, y = (part.to_numpy()[:40] for part in diabetes)
    counts, weights = np.arange(40) % 4, np.linspace(0.5, 2, 40)
    short = model.fit(X, y, counts=counts, weights=weights)
    long = model.fit(X.repeat(counts, axis=0), y.repeat(counts), weights=weights.repeat(counts))
    assert_same_posterior(with_bias(short), with_bias(long))
    assert_same_posterior(short.draws.sigma, long.draws.sigma)
    assert short.priors["sigma"] == long.priors["sigma"]


def test_a_penalty_fixes_sigma_at_the_residuals_of_the_map(diabetes):
    X, y = (part.to_numpy() for part in diabetes)
    centred = X - X.mean(axis=0)
    hat = np.trace(centred @ np.linalg.solve(centred.T @ centred + 500 * np.eye(10), centred.T))
    for model in (
        br.Ridge(penalty=500, standardize=False),
        br.Lasso(penalty=5000, standardize=False),
    ):
        posterior = model.fit(X, y)
        mode = posterior.map_estimate
        used = 1 + (hat if isinstance(model, br.Ridge) else np.count_nonzero(mode.coef))
        sigma = np.sqrt(np.sum((y - mode.predict(X)) ** 2) / (442 - used))
        assert (
            posterior.priors["sigma"] == f"fixed at {sigma:.4g}, estimated from the MAP's residuals"
        )
        assert_allclose(mode.penalty, model.penalty)
        assert "sigma" not in posterior.draws


def test_no_columns_gives_the_posterior_of_a_mean():
    posterior = br.Lasso(sigma=2.0).fit(np.empty((5, 0)), y5)
    assert_moments(posterior.draws.intercept, 2, 2 / 5**0.5)
    assert list(posterior.summary().index) == ["(intercept)"]


def test_summary_and_compare_map(diabetes, diabetes_lasso):
    draws, table = diabetes_lasso.draws, diabetes_lasso.summary(prob=0.8)
    assert list(table.columns) == [
        "mean",
        "sd",
        "lower",
        "upper",
        "map",
        "prob_positive",
        "mcse",
        "ess",
        "r_hat",
    ]
    assert list(table.index) == [
        "(intercept)",
        *diabetes[0],
        "(sigma)",
        "(prior_scale)",
        "(penalty)",
    ]
    bmi = draws.coef.sel(feature="bmi").values
    assert_allclose(
        table.loc["bmi", "mean":"upper"],
        [bmi.mean(), bmi.std(ddof=1), *np.quantile(bmi, [0.1, 0.9])],
    )
    assert_allclose(table.loc["(penalty)", "mean"], (2 * draws.sigma**2 / draws.prior_scale).mean())
    scaled = diabetes_lasso.summary(standardized=True)
    assert_allclose(
        scaled.loc["bmi", ["mean", "map"]],
        table.loc["bmi", ["mean", "map"]] * diabetes[0].bmi.std(ddof=0),
    )
    assert_allclose(scaled.loc["(intercept)", "map"], diabetes[1].mean())
    compared = diabetes_lasso.compare_map()
    assert compared.loc["age", "map_is_zero"]
    assert_allclose(
        compared.loc["age", "gap_in_sd"], -table.loc["age", "mean"] / table.loc["age", "sd"]
    )


def test_diagnostics_equal_those_of_arviz():
    random = np.random.default_rng(0)
    draws = random.normal(size=(4, 501, 4))
    for i in range(1, 501):
        draws[:, i] += [0.9, -0.5, 0.3, 0] * draws[:, i - 1]
    draws[0, :, 2] *= 3
    draws[..., 3] = draws[..., 3].round(1)  # ties
    arviz, _ = _arviz()
    each = np.moveaxis(draws, -1, 0)
    ess, r_hat = convergence.mixing(draws)
    assert_allclose(ess, [arviz.ess(d) for d in each], rtol=1e-2)
    assert_allclose(r_hat, [arviz.rhat(d) for d in each], rtol=1e-4)
    assert_allclose(
        convergence.standard_error(draws), np.ravel([arviz.mcse(d) for d in each]), rtol=1e-2
    )


def test_a_short_run_warns_and_names_a_remedy(diabetes):
    with pytest.warns(br.ConvergenceWarning) as caught:
        posterior = br.Lasso().fit(*diabetes, draws=20, chains=2)
    assert "Use draws=" in str(caught[-1].message)
    assert caught[-1].filename == __file__
    assert not posterior.diagnostics.ok
    assert posterior.draws.coef.shape == (2, 20, 10)


def test_the_seed_decides_the_draws(diabetes, diabetes_lasso):
    assert_array_equal(br.Lasso().fit(*diabetes).draws.coef, diabetes_lasso.draws.coef)
    assert not np.any(br.Lasso().fit(*diabetes, seed=1).coef == diabetes_lasso.coef)


@pytest.mark.slow
def test_numpyro_model_runs_under_mcmc_svi_and_predictive():
    X, y = regression_data(30, 2)
    model, options = br.Lasso(unpenalized=[0]), {"weights": np.linspace(1, 2, 30), "counts": 2}
    ours = model.fit(X, y, **options).draws
    with jax.enable_x64(True):
        function, kwargs = model.numpyro_model(X, y, **options)
        mcmc = infer.MCMC(
            infer.NUTS(function, target_accept_prob=0.9),
            num_warmup=500,
            num_samples=6000,
            progress_bar=False,
        )
        mcmc.run(jax.random.key(0), **kwargs)
        for name, draws in mcmc.get_samples(group_by_chain=True).items():
            assert_same_posterior(
                *(
                    np.log(d) if name == "prior_scale" else d
                    for d in (ours[name].values, np.asarray(draws))
                )
            )

        guide = infer.autoguide.AutoMultivariateNormal(function)
        result = infer.SVI(function, guide, optim.Adam(0.01), infer.Trace_ELBO()).run(
            jax.random.key(0), 4000, progress_bar=False, **kwargs
        )
        assert np.all(
            np.abs(guide.median(result.params)["coef"] - ours.coef.mean(("chain", "draw")).values)
            < ours.coef.std(("chain", "draw")).values
        )

        new = infer.Predictive(function, mcmc.get_samples())(
            jax.random.key(1), **kwargs | {"X": X[:3], "y": None, "row_scale": None, "counts": None}
        )
        assert_mean(
            np.asarray(new["y"])[None]
            - np.asarray(
                mcmc.get_samples()["intercept"][:, None] + mcmc.get_samples()["coef"] @ X[:3].T
            ),
            0,
        )


def test_numpyro_model_warns_of_float32():
    with pytest.warns(br.ModelWarning, match="float32"):
        br.Ridge().numpyro_model(x5, y5)
