"""Leapfrog steps in single precision leave the posterior as it is."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import assert_moments, grid_moments, regression_data, x5, y5

import bayesreg as br
from bayesreg._core.tracing import tracing
from bayesreg._engine import route
from bayesreg._engine.targets.plans import make_plans
from bayesreg._engine.targets.single_precision import SinglePrecision


@pytest.mark.parametrize("in_step", [0, 1000])
@pytest.mark.parametrize(("shape", "unit"), [((400, 190), 1.0), ((70, 600), 1e40)])
def test_the_rounded_density_is_close_to_the_exact_one_in_any_units(
    shape, unit, in_step, monkeypatch
):
    monkeypatch.setattr(route, "_IN_STEP", in_step)
    X, y = regression_data(*shape)
    (plan,) = make_plans(br.Lasso(sigma=unit)._problem(X / unit, y * unit))
    assert isinstance(plan.target, SinglePrecision)
    position = plan.placed(np.random.default_rng(0).normal(size=len(plan.sds)) * plan.sds)

    def both(target):
        return [jax.value_and_grad(t.log_density)(position) for t in (target, target.rounded())]

    with tracing():
        exact, rounded = jax.tree.map(np.asarray, jax.jit(both)(plan.target))
    assert 0 < abs(exact[0] - rounded[0]) < 1e-3
    assert_allclose(rounded[1], exact[1], atol=1e-3)


@pytest.mark.parametrize(("shape", "noise"), [((200, 400), 1.0), ((400, 190), 1e-5)])
def test_double_precision_is_kept_where_sigma_may_be_tiny_beside_the_signal(shape, noise):
    (plan,) = make_plans(br.Lasso()._problem(*regression_data(*shape, noise=noise)))
    assert not isinstance(plan.target, SinglePrecision)


def test_the_metropolis_step_corrects_even_a_gross_rounding_error(monkeypatch):
    def planted(target, in_step):
        basis = (0.8 * target.approximation.basis).astype(np.float32)
        return SinglePrecision(**vars(target), rounded_basis=basis)

    monkeypatch.setattr(route, "_CACHED", 0)
    monkeypatch.setattr(SinglePrecision, "of", planted)
    posterior = br.Lasso(prior_scale=0.5, sigma=1).fit(x5, y5, draws=3000)
    assert posterior.diagnostics.min_ess < 0.4 * 12_000  # Many transitions were rejected.
    slopes = np.linspace(-2, 4, 6001)
    density = -5 * (slopes - 1.5) ** 2 - 2 * np.abs(slopes)
    assert_moments(posterior.draws.coef, *grid_moments(density, slopes))
