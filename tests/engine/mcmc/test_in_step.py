"""Chains that move in step by HMC, on problems that are small enough to check."""

import numpy as np
import pytest
from support import assert_moments, assert_same_posterior, grid_moments, regression_data, x5, y5

import bayesreg as br
from bayesreg._engine import route
from bayesreg._engine.targets.single_precision import SinglePrecision
from benchmarks.calibration import FALSE_ALARM, Route, calibrate

pytestmark = pytest.mark.slow


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(route, "_CACHED", 0)
    monkeypatch.setattr(route, "_IN_STEP", 0)


@pytest.mark.usefixtures("as_if_large")
def test_the_exact_density_corrects_steps_along_a_wrong_one(monkeypatch):
    def planted(target, in_step):
        basis = (0.8 * target.approximation.basis).astype(np.float32)
        return SinglePrecision(**vars(target), rounded_basis=basis)

    monkeypatch.setattr(SinglePrecision, "of", planted)
    posterior = br.Lasso(prior_scale=0.5, sigma=1).fit(x5, y5, draws=3000, warmup=100)
    assert "in step" in posterior.diagnostics.route
    slopes = np.linspace(-2, 4, 6001)
    density = -5 * (slopes - 1.5) ** 2 - 2 * np.abs(slopes)
    assert_moments(posterior.draws.coef, *grid_moments(density, slopes))


def test_they_draw_the_posterior_of_nuts(request):
    X, y = regression_data(150, 60)  # The columns are padded to 64, and then by 16 more.
    nuts = br.Lasso().fit(X, y)
    request.getfixturevalue("as_if_large")
    in_step = br.Lasso().fit(X, y)
    assert "NUTS" in nuts.diagnostics.route
    assert "in step" in in_step.diagnostics.route
    for name, draws in nuts.draws.items():
        assert_same_posterior(in_step.draws[name].to_numpy(), draws.to_numpy())


@pytest.mark.parametrize("seed", range(3))
def test_many_columns_converge_at_once_since_trajectories_do_not_overshoot(seed):
    posterior = br.Lasso().fit(*regression_data(1200, 520), seed=seed)
    assert "in step" in posterior.diagnostics.route
    assert posterior.diagnostics.max_r_hat <= 1.01
    assert "times as long" not in str(posterior.diagnostics)
    coef = (posterior.draws.coef - posterior.draws.coef.mean(["chain", "draw"])).to_numpy()
    assert 0 < np.median((coef[:, 1:] * coef[:, :-1]).mean((0, 1)) / coef.var((0, 1))) < 0.3


@pytest.mark.usefixtures("as_if_large")
def test_ranks_are_uniform():
    p, worst = calibrate(Route("lasso", 30, 3), 250)
    assert p > FALSE_ALARM, worst
