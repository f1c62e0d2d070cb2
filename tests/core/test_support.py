"""No draw lies outside the support of its prior."""

import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro.distributions import transforms
from scipy import stats
from support import assert_moments, grid_moments, plain_nuts, x5, y5

import bayesreg as br
from bayesreg._core.hyperparameters import bounds

LOG_UNIFORM = dist.TransformedDistribution(
    dist.Uniform(np.log(2), np.log(3)), transforms.ExpTransform()
)
HALVES = dist.Categorical(np.array([0.5, 0.5]))


def sigma_moments(log_prior, lower, upper):
    """Return the posterior mean and sd of σ for x5 and y5, with a flat line integrated out."""
    sigma = np.linspace(lower, upper, 200_001)[1:]
    return grid_moments(log_prior(sigma) - 3 * np.log(sigma) - 3.5 / 2 / sigma**2, sigma)


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        (LOG_UNIFORM, (2, 3)),
        (dist.FoldedDistribution(dist.Uniform(-3.0, -2.0)), (2, 3)),
        (dist.FoldedDistribution(dist.Uniform(-3.0, 2.0)), (0, 3)),
        (
            dist.TransformedDistribution(dist.Uniform(1, 4), transforms.PowerTransform(-0.5)),
            (0.5, 1),
        ),
        (dist.TransformedDistribution(dist.Beta(2, 2), transforms.AffineTransform(5, -2)), (3, 5)),
        (dist.TransformedDistribution(dist.HalfNormal(), transforms.ExpTransform()), (1, np.inf)),
        (dist.TransformedDistribution(dist.Normal(), transforms.ExpTransform()), (0, np.inf)),
    ],
)
def test_the_support_is_the_image_of_the_bases(prior, expected):
    assert bounds(br.Ridge(prior_scale=prior).prior_scale) == pytest.approx(expected)


def test_a_transformed_prior_gives_its_own_posterior(tmp_path):
    posterior = br.LeastSquares(sigma=LOG_UNIFORM).fit(x5, y5)
    assert 2 <= posterior.draws.sigma.min() < posterior.draws.sigma.max() <= 3
    assert_moments(posterior.draws.sigma, *sigma_moments(lambda s: -np.log(s), 2, 3))
    assert posterior.priors["sigma"].startswith("TransformedDistribution(")
    posterior.save(tmp_path / "fit.nc")
    assert br.load(tmp_path / "fit.nc").model.fit(x5, y5).draws.equals(posterior.draws)


@pytest.mark.slow
def test_numpyros_own_sampler_gets_that_support_too():
    sigma = plain_nuts(br.LeastSquares(sigma=LOG_UNIFORM), x5, y5)["sigma"]
    assert_moments(sigma, *sigma_moments(lambda s: -np.log(s), 2, 3))


@pytest.mark.slow
def test_a_prior_that_loses_its_support_in_compiled_code():
    sigma = br.LeastSquares(sigma=dist.Levy(2.0, 1.0)).fit(x5, y5).draws.sigma
    grid = np.linspace(2, 400, 400_001)[1:]
    log_density = stats.levy.logpdf(grid, 2, 1) - 3 * np.log(grid) - 3.5 / 2 / grid**2
    assert_moments(np.log(sigma), *grid_moments(log_density, np.log(grid)))


@pytest.mark.slow
@pytest.mark.parametrize("validated", [None, False])
def test_draws_in_a_gap_of_the_support_are_refused(validated):
    parts = [dist.Uniform(*ends, validate_args=validated) for ends in [(0.2, 0.5), (3.0, 4.0)]]
    with pytest.raises(br.InputError, match="left the support of the prior for sigma"):
        br.LeastSquares(sigma=dist.MixtureGeneral(HALVES, parts)).fit(x5, y5)


@pytest.mark.slow
def test_a_mixture_without_gaps_is_sampled():
    parts = dist.Gamma(np.array([4.0, 9]), 3.0)
    posterior = br.LeastSquares(sigma=dist.MixtureSameFamily(HALVES, parts)).fit(x5, y5)

    def log_prior(sigma):
        return np.logaddexp(*(stats.gamma.logpdf(sigma, a, scale=1 / 3) for a in (4, 9)))

    assert_moments(posterior.draws.sigma, *sigma_moments(log_prior, 0, 20))


def test_the_prior_of_rho_has_its_true_support():
    prior = dist.TransformedDistribution(
        dist.Uniform(0.0, np.log(3)), transforms.SigmoidTransform()
    )
    assert bounds(br.AR1Noise(rho=prior).rho) == pytest.approx((0.5, 0.75))
