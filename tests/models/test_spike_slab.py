"""The spike and slab, against the sum over every set of terms."""

import itertools

import jax
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpyro.infer.util import log_density
from scipy import special, stats
from support import assert_mean, reference

import bayesreg as br
from bayesreg._core.tracing import tracing

pytestmark = pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")  # short runs
SHORT = {"draws": 400, "warmup": 60}

random = np.random.default_rng(0)
TABLE = pd.DataFrame(random.normal(size=(40, 3)), columns=list("abz"))
TABLE = TABLE.assign(f=list("uvwx") * 10, g=list("pppqq") * 8, w=random.uniform(0.5, 2, 40))
TABLE["y"] = 0.4 * TABLE.a + TABLE.z + 0.8 * (TABLE.f == "u") + random.normal(size=40)


@pytest.mark.slow
def test_fifteen_columns_equal_full_enumeration():
    table, _ = reference("inclusion_uscrime")
    X, y = table.drop(columns="y").to_numpy(), table["y"].to_numpy()
    posterior = br.SpikeSlab(expected_nonzero=3).fit(X, y, warmup=150)
    Z, centred, sd = (X - X.mean(0)) / X.std(0), y - y.mean(), y.std()
    sets = np.array(list(itertools.product([0, 1], repeat=15)))
    gains, axes = np.linalg.eigh(Z.T @ Z * sets[:, :, None] * sets[:, None])
    pull, k = np.einsum("mj,mjk->mk", centred @ Z * sets, axes) ** 2, sets.sum(axis=1)
    sigma, mass = np.geomspace(0.1, 0.5, 30), 0.0
    for ratio in np.geomspace(0.05, 8, 30):  # s/σ
        squares = centred @ centred - np.sum(pull / (gains + ratio**-2), axis=1)
        fit = -46 * np.log(sigma) - squares[:, None] / (2 * sigma**2)
        fit += (special.betaln(1 + k, 4 + 15 - k) - np.log1p(ratio**2 * gains).sum(1) / 2)[:, None]
        prior = sigma * stats.t.pdf(sigma / sd, 3)
        mass += np.exp(fit) @ (prior * stats.norm.pdf(np.log(ratio * sigma * 3**0.5 / sd) / 0.75))
    mass /= mass.sum()
    included = posterior.draws["coef"].to_numpy() != 0
    assert_mean(included, mass @ sets)
    assert_mean(posterior.draws["share"], mass @ (1 + k) / 20)
    assert_allclose(posterior.summary()["inclusion"][1:16], included.mean(axis=(0, 1)))
    assert 0.002 < posterior.diagnostics.inclusion_mcse < 0.025
    for terms, _, probability, error in posterior.top_models(3).to_numpy():
        exact = mass[np.all(sets == np.isin(posterior.names, terms), axis=1)]
        assert abs(probability - exact) < 4.5 * error


@pytest.mark.parametrize("kind", ["weights", "row_sigma", "counts", "row_cov"])
@pytest.mark.slow
def test_factors_weights_and_flat_columns_equal_the_plain_function_summed_over_sets(kind):
    given = np.diag(TABLE.w) + 0.2 * np.eye(40, k=1) + 0.2 * np.eye(40, k=-1)
    rows = {kind: given if kind == "row_cov" else TABLE.w}
    sigma = 1.1 if kind in ("weights", "counts") else None
    model = br.SpikeSlab(prior_scale=0.5, sigma=sigma, unpenalized=["z"], standardize=False)
    data = "y ~ a + f + z + b + g", TABLE
    with tracing():
        function, kwargs = model.numpyro_model(*data, **rows)

        @jax.jit
        def integrated(included):
            def density(at):
                sites = {"intercept": at[0], "slab": at[1:], "included": included, "share": 0.5}
                return log_density(function, (), kwargs, sites)[0]

            curvature = -jax.hessian(density)(np.zeros(10))
            peak = jax.numpy.linalg.solve(curvature, jax.grad(density)(np.zeros(10)))
            return density(peak) - jax.numpy.linalg.slogdet(curvature)[1] / 2, peak

        sets = np.array(list(itertools.product([0, 1], repeat=4)))
        heights, peaks = map(np.array, zip(*map(integrated, sets), strict=True))
    mass = special.softmax(heights + special.betaln(1 + sets.sum(1), 5 - sets.sum(1)))
    kept = np.c_[sets, np.ones(16)][:, [0, 1, 1, 1, 1, 4, 2, 3, 3]]
    draws = model.fit(*data, **rows, **SHORT).draws
    assert_mean(draws["coef"].to_numpy()[..., [0, 1, 6, 7]] != 0, mass @ sets)
    assert_mean(draws["coef"], mass @ (peaks[:, 1:] * kept))
    assert_mean(draws["intercept"], mass @ peaks[:, 0])


@pytest.mark.slow
def test_twins_share_the_probability_and_the_whole_product_works(tmp_path):
    twins = TABLE.assign(twin=TABLE.z + 0.02 * TABLE.b)
    posterior = br.SpikeSlab(expected_nonzero=1).fit("y ~ a + z + twin + f + g", twins, **SHORT)
    assert posterior.summary().loc[["z", "twin"], "inclusion"].between(0.4, 0.9).all()
    line = posterior.predict_draws(twins[:3]).mean(("chain", "draw"))
    assert_allclose(posterior.predict(twins[:3])["mean"], line)
    new = posterior.predict(twins[:1].assign(f="other"), new_levels="prior")
    assert new["sd"].item() > 0.1
    posterior.save(tmp_path / "fit.nc", rows=True)
    loaded = br.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(posterior)
    assert loaded.top_models().equals(posterior.top_models())
    loaded.report(tmp_path / "report.html", selection=loaded.select(folds=2))
    text = (tmp_path / "report.html").read_text("utf-8")
    assert "At least one of" in text
    assert ">uncertain<" in text
    assert "z and twin" in text or "twin and z" in text


def test_wide_data_from_a_compressed_under_bounded_priors():
    X = np.random.default_rng(1).normal(size=(50, 2100))
    y = 3 * X[:, 7] - 3 * X[:, 2000] + random.normal(size=50)
    model = br.SpikeSlab(expected_nonzero=2, sigma=dist.Uniform(1.5, 3.0))
    posterior = model.fit(br.compress(X, y), draws=100, chains=2, warmup=30)
    assert list(posterior.summary().query("inclusion > 0.5").index) == ["x7", "x2000"]
    assert 1.5 <= posterior.draws["sigma"].min() < 1.6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: br.SpikeSlab(family="binomial"), "cannot take family='binomial'"),
        (lambda: br.SpikeSlab(noise=br.StudentNoise()), "cannot take StudentNoise"),
        (lambda: br.SpikeSlab(treatment="a"), "cannot take a treatment"),
        (lambda: br.SpikeSlab(priors={"a": dist.Normal()}), "cannot take priors"),
        (lambda: br.SpikeSlab().fit("y ~ a + (1 | f)", TABLE), "cannot take random effects"),
        (lambda: br.SpikeSlab().map("y ~ a", TABLE), "top_models"),
        (lambda: br.SpikeSlab(expected_nonzero=2).fit("y ~ a + f", TABLE), "penalised terms, 2"),
        (lambda: br.SpikeSlab().fit("I(a + 1e-9 * z) ~ b + I(a + 0)", TABLE, **SHORT), "too small"),
        (lambda: br.Ridge().fit("y ~ a", TABLE).top_models(), "use select"),
    ],
)
@pytest.mark.filterwarnings("ignore::bayesreg.ModelWarning")
def test_refusals_give_the_reason(call, message):
    with pytest.raises(br.InputError, match=message):
        call()
