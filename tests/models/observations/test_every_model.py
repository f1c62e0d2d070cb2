"""What every registered observation model must satisfy, whatever its distribution."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate
from support import assert_mean

from bayesreg._core.tracing import tracing
from bayesreg._data.rows import Rows
from bayesreg.models._response import OBSERVATION_MODELS

ETA = np.linspace(-2.5, 2.5, 12)
VALUES = {"sigma": 0.7, "nu": 9.0, "dispersion": 0.4, "rho": 0.0}
VALUES |= {"gaps": np.array([0.6, 1.3]), "shares": np.array([0.2, 0.1, 0.3, 0.4])}
VALUES |= {"hurdle_coef": np.array([1.0, 0.7])}
COLUMNS = {"trials": 1.0 + np.arange(12) % 5, "censored": np.arange(12) % 3 - 1.0}
CASES = [(name, {}) for name in OBSERVATION_MODELS]
CASES += [(name, {"dispersion": 2e-4}) for name in ("negative_binomial", "gamma", "beta")]
CASES += [("hurdle_negative_binomial", {"dispersion": alpha}) for alpha in (2e-4, 3.0)]


@pytest.fixture(params=CASES, ids=str)
def case(request):
    """A model, its values, and rows that were drawn from it."""
    name, changes = request.param
    kind, values = OBSERVATION_MODELS[name], VALUES | changes
    values |= {"sigma": 1.0} if kind.kind.linked else {}
    model = kind(values)
    columns = {name: COLUMNS[name] for name in COLUMNS if name in kind.columns}
    rows = Rows(np.empty((12, 0)), 0 * ETA, Z=np.cos(3 * ETA)[:, None], columns=columns)
    return model, values, replace(rows, y=model.sample(np.random.default_rng(0), ETA, values, rows))


def uncensored(rows):
    return replace(rows, columns={n: v for n, v in rows.columns.items() if n != "censored"})


def test_the_density_and_its_slopes_are_numpyros(case):
    model, values, rows = case

    def log_prob(eta):
        return model.distribution(eta, values, rows).log_prob(rows.y)

    def slope(eta):
        return jax.grad(lambda at: log_prob(at).sum())(eta)

    with tracing():
        every = jax.jit(lambda eta: (log_prob(eta), *jax.jvp(slope, (eta,), (0 * eta - 1,))))
        density, first, second = map(np.asarray, every(ETA))
    assert_allclose(model.log_density(ETA, values, rows), density, atol=1e-5)
    ours = model.slopes(ETA, values, rows)
    assert_allclose(ours[0], first, 1e-6, 1e-6)
    assert np.all((ours[1] > 0) == ((rows.y > 0) | (not model.kind.has_hurdle)))
    # IRLS may use more than the true curvature, where that is small or negative.
    assert np.all(ours[1] >= second * (1 - 1e-5))
    if not model.robust:
        assert np.mean(np.isclose(ours[1], second, 1e-5)) > 0.8


def test_the_kernel_lacks_only_terms_in_y(case):
    model, values, rows = case
    other = values | {"dispersion": 0.1}
    gaps = [
        model.log_density(eta, given, rows) - model.kernel(eta, given, rows)
        for eta, given in ((ETA, values), (ETA[::-1], other))
    ]
    assert_allclose(*gaps, atol=1e-9)


def test_the_cdf_accumulates_the_density(case):
    model, values, rows = case
    rows = uncensored(rows)
    below, up_to = model.cdf_range(ETA, values, rows)

    def density(y):
        return np.exp(model.log_density(ETA, values, replace(rows, y=y)))

    if model.kind.discrete:
        counts = range(int(rows.y.max()) + 1)
        total = sum(density(np.minimum(k, rows.y)) * (k <= rows.y) for k in counts)
        assert_allclose([below, up_to], [total - density(rows.y), total], atol=1e-9)
        return
    mean = model.mean(ETA, values, rows)
    gap = rows.y - mean
    between = integrate.quad_vec(lambda t: gap * density(mean + t * gap), 0, 1)[0]
    assert_allclose(
        up_to - model.cdf_range(ETA, values, replace(rows, y=mean))[1], between, 0, 1e-7
    )
    assert_allclose(below, up_to * model.has_density(rows))  # A hurdle has a mass at zero.


def test_the_draws_have_its_cdf_mean_variance_and_information(case):
    model, values, rows = case
    rows = uncensored(rows)
    drawn = model.sample(np.random.default_rng(1), np.tile(ETA, (4000, 1)), values, rows)
    least, most = model.kind.limits
    assert np.all((least <= drawn) & (drawn <= most * rows.trials))
    assert model.kind.discrete == (not np.any(drawn % 1))
    assert_mean((drawn <= rows.y).mean(axis=1)[None], model.cdf_range(ETA, values, rows)[1].mean())
    z = (drawn - model.mean(ETA, values, rows)) / np.sqrt(model.variance(ETA, values, rows))
    assert_mean(z.mean(axis=1)[None], 0.0)
    assert_mean((z**2).mean(axis=1)[None], 1.0)
    if not model.robust:
        slopes = model.slopes(ETA, values, replace(rows, y=drawn))[0] * model.scale(values, rows)
        assert_mean((slopes**2 / model.information(ETA, values, rows)).mean(axis=1)[None], 1.0)
    # Projections need the rest. Levels have none, and a hurdle's is that of its main part.
    if not (model.robust or model.kind.has_levels or model.kind.has_hurdle):
        # At another η, the pseudo-response has the slope that the draws have on average.
        pseudo = replace(rows, y=model.pseudo_response(ETA, values, rows))
        mean, each = (
            model.slopes(ETA + 0.5, values, r)[0] for r in (pseudo, replace(rows, y=drawn))
        )
        assert_mean((each - mean).mean(axis=1)[None], 0.0)


def test_no_linear_predictor_fits_a_row_better_than_the_saturated_one(case):
    model, values, rows = case
    assert_allclose(model.link(model.inverse_link(ETA)), ETA, atol=1e-12)
    best = model.saturated(values, rows)
    least = model.deviance(best, values, rows)
    # A saturated model would move the thresholds too, and give each level a probability of 1.
    assert_allclose(least, -2 * model.log_density(best, values, rows) if model.rough_gaps else 0)
    for eta in (ETA, best - 1e-3, best + 1e-3):
        assert np.all(model.deviance(eta, values, rows) >= least - 1e-12)
    assert_allclose(model.eta_at(model.trial_mean(ETA, values, rows), values, rows), ETA, 0, 1e-9)
    assert np.isfinite([*model.start(rows), model.typical(rows)]).all()
