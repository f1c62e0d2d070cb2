"""Many nested intercepts: independence Metropolis, against dense algebra and against NUTS."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import assert_same_posterior

import bayesreg as br
from bayesreg._engine import route
from bayesreg._engine.mcmc.independence import sampler
from bayesreg._engine.mcmc.independence.marginal import MarginalOfScales
from bayesreg._engine.targets.planning import Planning
from bayesreg._engine.targets.plans import make_plans
from bayesreg._engine.targets.structure import structure_of
from benchmarks import calibration

random = np.random.default_rng(0)
g = np.r_[np.arange(240), random.integers(240, size=460)]
LEVELS = {"g": g, "h": g // 3, "r": g // 12}
TABLE = pd.DataFrame(LEVELS | dict(zip("xzv", random.normal(size=(3, 700)), strict=True)))
TABLE["w"] = random.choice([0.5, 1.0, 2.0], 700)
TABLE["y"] = 2 + TABLE.x - TABLE.z + random.normal(size=700) / np.sqrt(TABLE.w)
TABLE["y"] += sum(random.normal(size=240)[level] for level in LEVELS.values())
FORMULA = "y ~ x + z + v + (1 | h) + (1 | g) + (1 | r)"
OWN = {"priors": {"z": dist.Normal(-0.5, 0.3)}, "unpenalized": ["v"], "standardize": False}
VAGUE = dist.LogNormal(0.0, 1.0)


def test_the_density_is_that_of_the_dense_covariance():
    model = br.Ridge(prior_scale=VAGUE, sigma=VAGUE, group_scale=VAGUE, **OWN)
    problem = model._problem(FORMULA, TABLE, weights="w")
    (plan,) = make_plans(problem)
    planning = Planning(problem, structure_of(problem.joint), plan.initial_fit, {}, plan.route)

    def dense(roots):
        sd = dict(zip(problem.joint.learned, roots**2, strict=True))
        cov = np.diag(sd["sigma"] ** 2 / TABLE.w) + 0.3**2 * np.outer(TABLE.z, TABLE.z)
        cov += sd["prior_scale"] ** 2 * np.outer(TABLE.x, TABLE.x)
        cov += sum(sd[f"sd {n}"] ** 2 * (level[:, None] == level) for n, level in LEVELS.items())
        L = np.linalg.cholesky(cov)
        columns = np.c_[np.ones(700), TABLE.v, TABLE.y + 0.5 * TABLE.z]
        *flat, rest = np.abs(np.diag(np.linalg.qr(np.linalg.solve(L, columns), "r")))
        prior = stats.lognorm.logpdf(roots**2, 1.0) + np.log(roots)
        return prior.sum() - np.log(np.r_[np.diag(L), flat]).sum() - rest**2 / 2

    positions = np.random.default_rng(1).uniform(0.2, 1.6, (4, 5))
    ours = MarginalOfScales(planning).log_density(positions)
    assert_allclose(np.diff(ours), np.diff([dense(roots) for roots in positions]), atol=1e-7)


@pytest.mark.slow
def test_it_draws_the_posterior_of_nuts_which_takes_over_if_the_weights_are_uneven(monkeypatch):
    model = br.Ridge(prior_scale=VAGUE, group_scale={"r": dist.Uniform(0.3, 3.0)}, **OWN)
    proposed = model.fit(FORMULA, TABLE, weights="w")
    monkeypatch.setattr(sampler, "_LEAST_EFFICIENCY", 1.0)
    nuts = model.fit(FORMULA, TABLE, weights="w")
    assert "Independence" in proposed.diagnostics.route
    assert "NUTS" in nuts.diagnostics.route
    assert list(proposed.summary().index) == list(nuts.summary().index)
    for name, draws in nuts.draws.items():
        ours = proposed.draws[name].to_numpy()
        some = (..., slice(10)) if ours.ndim > 2 else ...
        assert_same_posterior(ours[some], draws.to_numpy()[some])


@pytest.mark.slow
def test_ranks_are_uniform(monkeypatch):
    monkeypatch.setattr(route, "_NESTED", 0)
    monkeypatch.setattr(sampler, "_LEAST_EFFICIENCY", 0.0)  # NUTS would hide a fault.
    sizes = {"groups": "(1 | g) + (1 | h)", "levels": (80, 40), "nested": True}
    p, worst = calibration.calibrate(calibration.Route("ridge", 240, 2, "weights", **sizes), 250)
    assert p > calibration.FALSE_ALARM, worst
