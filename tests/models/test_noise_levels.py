"""The prior of the noise terms treats the levels of a factor alike."""

import jax
import numpy as np
import pytest
from models.spelling import respelled
from numpy.testing import assert_allclose
from scipy import stats
from support import assert_same_posterior

import bayesreg as br


def problem_of(terms, table):
    return br.LeastSquares(noise=br.NormalNoise(terms=terms))._problem("y ~ x", table)


@pytest.mark.parametrize("terms", ["g", "g + z", "g * h", "h * z", "g:z"])
def test_the_prior_of_each_rows_noise_does_not_depend_on_spelling(terms, table):
    def covariance(table):
        problem = problem_of(terms, table)
        prior = problem.joint.learned["noise_coef"]
        root = problem.rows.Z @ getattr(prior, "root", np.diag(prior.scale))
        return root @ root.T

    assert_allclose(covariance(table), covariance(respelled(table)), atol=1e-10)


def test_the_differences_are_those_of_independent_levels(table):
    shares = table.g.value_counts(normalize=True)
    exact = stats.multivariate_normal(cov=(np.eye(2) + 1) / np.sum(shares * (1 - shares)))
    prior = problem_of("g", table).joint.learned["noise_coef"]
    with jax.enable_x64(True):
        draws = np.asarray(prior.sample(jax.random.key(0), (4000,)))
        assert_allclose(prior.log_prob(draws), exact.logpdf(draws))
    assert_same_posterior(draws[None], exact.rvs(4000, random_state=0)[None])


@pytest.mark.slow
def test_nor_does_the_posterior(table, tmp_path):
    model = br.LeastSquares(sigma=1.0, noise=br.NormalNoise(terms="g"))
    few = table.groupby("g").head(3)
    one, other = (model.fit("y ~ 1", data, draws=4000) for data in (few, respelled(few)))
    b_less_a = one.draws.noise_coef[..., 0].to_numpy()
    assert_same_posterior(b_less_a, -other.draws.noise_coef[..., 1].to_numpy())
    one.save(tmp_path / "fit.nc", rows=True)
    drawn = (
        fit.to_arviz(prior=True).prior.noise_coef for fit in (one, br.load(tmp_path / "fit.nc"))
    )
    assert_allclose(*drawn)
