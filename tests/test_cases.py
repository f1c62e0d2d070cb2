"""Kinds of fault that users have reported against other tools, each with its right answer."""

import subprocess
import sys
import tracemalloc

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import ERRORS, assert_mean, assert_moments, x5, y5

import bayesreg as br

RIDGE = br.Ridge(prior_scale=0.2**0.5, sigma=1)
KNOWN, SIGMAS = br.Ridge(prior_scale=0.2**0.5), np.array([1.0, 1, 1, 2, 2])
LONG = {"draws": 25_000}
SD_ERROR = ERRORS / np.sqrt(2 * 100_000)  # relative, of an sd from that many independent draws


def test_the_base_case():
    draws = RIDGE.fit(x5, y5).draws
    assert_moments(draws.coef, 1, 0.258199)
    assert_moments(draws.intercept, 2, 0.447214)


def test_prediction_remembers_the_centring():
    posterior = RIDGE.fit(x5 + 1000, y5, **LONG)
    assert_allclose([*posterior.map_estimate.coef, posterior.map_estimate.intercept], [1, -998])
    assert_allclose(posterior.predict([1000, 1003]).obs_sd, [1.095445, 1.341641], rtol=SD_ERROR)


@pytest.mark.parametrize(
    ("rows", "error", "dof"),
    [
        ({"weights": 4}, 0.341565, 3),
        ({"counts": 4}, 0.139443, 18),
        ({"row_sigma": 0.5}, 0.158114, np.inf),
    ],
)
@pytest.mark.filterwarnings("ignore:The rows scatter more")
def test_each_kind_of_weight_has_its_meaning(rows, error, dof):
    from scipy import stats

    slope = br.LeastSquares().fit(x5, y5, **rows, draws=5000).draws.coef
    assert_mean(np.abs(slope - 1.5) < error * stats.t.ppf(0.9, dof), 0.8)


def test_weights_reach_the_fit_the_prediction_and_the_map():
    posterior = KNOWN.fit(x5, y5, row_sigma=SIGMAS, **LONG)
    assert_moments(posterior.draws.coef, 0.721311, 0.319380)
    assert_mean(posterior.draws.intercept, 1.606557)
    assert_allclose(
        posterior.predict([0, 0], row_sigma=[1, 2]).obs_sd, [1.152332, 2.080353], rtol=SD_ERROR
    )
    assert_allclose(
        br.Lasso(prior_scale=0.2).map(x5, y5, row_sigma=SIGMAS).coef, 0.431227, atol=1e-6
    )


@pytest.mark.filterwarnings("ignore:LOO.* is unreliable")
@pytest.mark.parametrize(
    ("model", "rows", "elpd"), [(KNOWN, {"row_sigma": SIGMAS}, -9.774285), (RIDGE, {}, -11.014346)]
)
def test_loo_keeps_the_row_data(model, rows, elpd):
    runs = [
        br.compare({"": model.fit(x5, y5, **rows, draws=5000, seed=seed)}).elpd.item()
        for seed in range(12)
    ]
    # Unweighted, the last of five rows has a Pareto k near 0.8, so PSIS has a bias of about its own
    # Monte Carlo error, which averaging does not remove. The two right answers are 1.24 apart.
    assert abs(np.mean(runs) - elpd) < 2 * np.std(runs, ddof=1) < 0.3


def test_the_null_space_keeps_its_prior():
    with pytest.warns(br.ModelWarning, match="Constant.*x2"):
        coef = (
            br.Ridge(prior_scale=1, sigma=1)
            .fit([[1, 1, 0], [-1, -1, 0]], [1, -1])
            .draws.coef.values
        )
    assert_mean(coef, [0.4, 0.4, 0])
    apart = coef - [0.4, 0.4, 0]
    assert_mean(apart[..., None] * apart[..., None, :], [[0.6, -0.4, 0], [-0.4, 0.6, 0], [0, 0, 1]])


@pytest.mark.parametrize("model", [br.Ridge(), br.Lasso(), br.LeastSquares()], ids=repr)
@pytest.mark.parametrize("unit", [1e6, 1e-6])
def test_defaults_follow_the_units(model, unit):
    base, scaled = model.fit(x5, y5, draws=2500), model.fit(x5, y5 * unit, draws=2500)
    for name in ("x0", "(intercept)", "(sigma)"):
        a, b = base.summary().loc[name], scaled.summary().loc[name]
        assert abs(b["mean"] / unit - a["mean"]) < ERRORS * np.hypot(a.mcse, b.mcse / unit)


def test_a_timestamp_needs_float64():
    posterior = RIDGE.fit(x5 + 1.7e9, y5)
    assert_allclose(posterior.map_estimate.coef, 1, rtol=1e-12)
    assert_moments(posterior.draws.coef, 1, 0.258199)


@pytest.mark.slow
def test_global_state_is_neither_read_nor_changed():
    script = """
import sys, jax, numpyro
jax.config.update("jax_enable_x64", sys.argv[1] == "on")
if sys.argv[1] == "started":
    jax.numpy.ones(3).sum()
import os, threadpoolctl, scipy.linalg
def state():
    settings = dict(jax.config.values), dict(os.environ), threadpoolctl.threadpool_info()
    return settings, jax.device_count(), jax.numpy.ones(1).dtype
before = state()
import bayesreg as br
posterior = br.Lasso().fit([-2, -1, 0, 1, 2], [-1, 1, 2, 2, 6])
assert state() == before
print(posterior.coef.item().hex())
"""
    here = br.Lasso().fit(x5, y5).coef.item().hex()
    for mode in ("on", "started"):
        assert (
            subprocess.check_output([sys.executable, "-c", script, mode], text=True).strip() == here
        )


@pytest.mark.parametrize("model", [RIDGE, br.Lasso(penalty=5.0, standardize=True)], ids=repr)
def test_rounding_error_is_not_spread(model):
    weights = [1, 1, 1, 1, 2]
    with pytest.warns(br.ModelWarning, match="Constant.*x1"):
        estimate = model.map(np.column_stack([x5, np.full(5, 0.1)]), y5, weights=weights)
    alone = model.map(x5, y5, weights=weights)
    assert estimate.coef[1] == 0
    assert_allclose([estimate.coef[0], estimate.intercept], [alone.coef[0], alone.intercept])


def test_collinear_columns():
    X = np.column_stack([x5, x5])
    assert_allclose(RIDGE.map(X, y5).coef, [0.6, 0.6])
    with pytest.warns(br.ModelWarning, match="not unique"):
        assert_allclose(br.Lasso(prior_scale=0.2, sigma=1).map(X, y5).coef, [0.5, 0.5])
    with pytest.raises(br.InputError, match="'x0', 'x1' are linearly dependent"):
        br.LeastSquares().map(X, y5)


def test_constant_response():
    estimate = RIDGE.fit(x5, np.full(5, 3.0)).map_estimate
    assert (estimate.coef[0], estimate.intercept) == (0, 3)
    for model in (br.Ridge(prior_scale=1), br.LeastSquares(), br.Horseshoe()):
        with pytest.raises(br.InputError, match="constant"):
            model.fit(x5, np.full(5, 3.0))


def test_columns_are_matched_by_name():
    estimate = RIDGE.map(pd.DataFrame({"u": x5, "v": [1, 0, 0, 0, 1]}), y5)
    assert_allclose(estimate.predict({"v": 0, "u": 2}), 3.935484, atol=1e-6)


def test_the_encoding_is_not_relearned():
    table = pd.DataFrame({"g": list("ababb")})
    posterior = RIDGE.fit(table, y5 / 3)
    assert_allclose(posterior.predict({"g": ["b"]}).iloc[0], posterior.predict(table).iloc[1])
    with pytest.raises(br.InputError, match="'g' has the level 'c'"):
        posterior.predict({"g": ["c"]})


def test_a_missing_value_does_not_misalign_rows():
    y = np.append(y5[:4], np.nan)
    with pytest.raises(br.InputError, match="row 4"):
        RIDGE.map(x5, y)
    with pytest.warns(br.ModelWarning, match="Dropped 1 of 5"):
        estimate = RIDGE.map(x5[::-1], y[::-1], weights=[7, 1, 1, 1, 1], missing="drop")
    assert_allclose([estimate.coef[0], estimate.intercept], [0.5, 1.25])


def test_a_column_vector_is_not_broadcast():
    flat = KNOWN.fit(x5, y5, row_sigma=SIGMAS)
    assert_array_equal(
        KNOWN.fit(x5, y5[:, None], row_sigma=SIGMAS[:, None]).draws.coef, flat.draws.coef
    )


def test_the_laplace_map_is_the_lasso_and_not_the_mean():
    weak, strong = (br.Lasso(prior_scale=s, sigma=1).fit(x5, y5, draws=5000) for s in (0.2, 0.05))
    assert_allclose(weak.map_estimate.coef, 1)
    assert_mean(weak.draws.coef, 1.000415)
    assert strong.map_estimate.coef[0] == 0
    assert_moments(strong.draws.coef, 0.110094, 0.125198)


def test_a_learned_scale_has_a_finite_map_and_no_funnel():
    model = br.Ridge(prior_scale=dist.HalfCauchy(1.0), sigma=1)
    posterior = model.fit(x5, y5, draws=5000)
    assert_moments(posterior.draws.coef, 1.401457, 0.323742)
    assert 1 < posterior.map_estimate.coef[0] < 1.5
    draws = model.fit(x5, [0, 1, -2, 1, 0], draws=5000).draws
    assert_moments(draws.coef, 0, 0.230531)
    assert_mean(draws.prior_scale < 0.1, 0.161812)


def test_nothing_holds_draws_by_rows():
    x, y = np.tile(x5, 20_000), np.tile(y5, 20_000)
    RIDGE.fit(x[:500], y[:500]).loo()  # imports are not what is being counted
    tracemalloc.start()
    try:
        posterior = RIDGE.fit(x, y)
        posterior.summary()
        assert len(posterior.predict(x)) == 100_000
        # LOO is slow under tracemalloc, and a twentieth of the rows would already hold 160 MB.
        assert RIDGE.fit(x[:5000], y[:5000]).loo().n_data_points == 5000
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 120e6


@pytest.mark.parametrize("model", [br.Ridge(), br.Lasso()], ids=repr)
def test_data_is_not_baked_into_compiled_code(model, compilations):
    model.fit(x5, y5)
    compilations.clear()
    for k in range(20):
        posterior = model.fit(np.tile(x5, k + 1), np.tile(y5, k + 1) + k, draws=1000 + k, seed=k)
        assert_mean(posterior.draws.intercept, 2 + k)
    assert not compilations


def test_a_saved_fit_opens_in_a_new_process(tmp_path):
    posterior = RIDGE.fit(pd.DataFrame({"x": x5}), y5)
    posterior.save(tmp_path / "fit.nc")
    script = (
        "import bayesreg, sys; p = bayesreg.load(sys.argv[1]); "
        "print(p.names, p.coef, p.predict({'x': 3})['mean'][0])"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "fit.nc"], text=True
    )
    assert printed.strip() == f"['x'] {posterior.coef} {posterior.predict({'x': 3})['mean'][0]}"
    assert_mean(posterior.predict_draws({"x": 3}), 5)
