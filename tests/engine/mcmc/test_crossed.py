"""Large crossed groupings: the Gibbs sweeps and conjugate gradients, against the dense route."""

from contextlib import contextmanager

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from mixed import grouped_table
from numpy.testing import assert_allclose
from support import assert_same_posterior

import bayesreg as br
from bayesreg._analysis.checks import trial
from bayesreg._analysis.checks.misfit import chi_square
from bayesreg._data.statistics import by_level
from bayesreg._engine.mcmc.crossed import statistics
from bayesreg._engine.mcmc.crossed.sampler import CrossedSampler
from bayesreg._engine.mcmc.run import Settings
from bayesreg._util.progress import Progress

TABLE = grouped_table(90, levels=12).assign(r=np.arange(90) % 7)
GROUPS = "(1 | g) + (1 | h) + (1 | r)"
ROWS = {"weights": "w", "counts": "k", "offset": "o"}
SCALES = {"g": dist.Uniform(0.5, 2.0), "r": 0.3}
OWN = {"priors": {"z": dist.Normal(-1.0, 0.3)}, "unpenalized": ["x"]}


@contextmanager
def as_if_large(small=4):
    """Lower the limits, so that only `h` is a small grouping and the others are too large."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(by_level, "MOST_CROSSED", 3)
        patch.setattr(by_level, "_SMALL", small)
        yield patch


@pytest.mark.parametrize(
    ("model", "terms", "rows", "small"),
    [
        (br.Lasso(**OWN), "x + z + v + o", ROWS, 4),
        (br.LeastSquares(intercept=False), "x + z", {}, 0),
        (br.Ridge(scale_by_sigma=True, group_scale=SCALES), "s(x, k=5) + z + v", {}, 4),
        (br.ElasticNet(), "x + z + v", {"row_sigma": "w"}, 4),
    ],
)
@pytest.mark.slow
def test_the_sweeps_draw_the_posterior_of_the_dense_route(model, terms, rows, small):
    formula = f"y ~ {terms} + {GROUPS}"
    dense = model.fit(formula, TABLE, **rows)
    with as_if_large(small) as patch:
        patch.setattr(statistics, "_MOST_PRODUCTS", 10**7 if small else 0)
        swept = model.fit(formula, TABLE, **rows, chains=10, draws=500, warmup=50)
    assert "Gibbs" in swept.diagnostics.route
    assert "Gibbs" not in dense.diagnostics.route
    assert list(swept.summary().index) == list(dense.summary().index)
    for name, draws in dense.draws.items():
        change = np.log if name.startswith(("sd ", "prior_scale")) else np.asarray
        assert_same_posterior(change(swept.draws[name].to_numpy()), change(draws.to_numpy()))


def test_a_level_that_a_fold_leaves_out_is_predicted_from_its_prior():
    model, formula = br.LeastSquares(sigma=1.2, group_scale=0.7), f"y ~ x + z + {GROUPS}"
    fold = [(np.flatnonzero(TABLE.g != "g00"), np.flatnonzero(TABLE.g == "g00"))]
    dense = model.fit(formula, TABLE).cross_validate(fold).predictions
    with as_if_large():
        swept = model.fit(formula, TABLE, chains=20, draws=200, warmup=20)
        swept = swept.cross_validate(fold).predictions
    error = 4.5 * np.sqrt(1 / 4000 + 1 / 1000)  # in sds, if one sweep in four is independent
    assert np.all(np.abs(swept["mean"] - dense["mean"]) < error * dense["sd"])
    assert_allclose(swept["sd"], dense["sd"], rtol=error)


def test_the_map_and_the_chi_square_are_those_of_the_dense_route():
    model = br.Lasso(prior_scale=0.05, standardize=True, group_scale=0.7)
    table = TABLE.assign(of_g=TABLE.groupby("g").z.transform("mean"), pair=TABLE.h // 2)
    formula = f"y ~ x + z + v + of_g + {GROUPS} + (1 | pair)"
    dense = model.map(formula, table, row_sigma="w")
    with as_if_large():
        swept = model.map(formula, table, row_sigma="w")
        assert swept.check().ok
        found = chi_square(swept._problem)
    assert swept.coef[2] == 0
    assert_allclose(swept.coef, dense.coef, atol=1e-11)
    assert_allclose(*(fit.group_effects("r")["map"] for fit in (swept, dense)), atol=1e-11)
    assert_allclose(found, chi_square(dense._problem))


@pytest.mark.parametrize(
    ("model", "groups"),
    [
        (br.Horseshoe(), GROUPS),
        (br.Ridge(noise=br.StudentNoise()), GROUPS),
        (br.Ridge(family="poisson"), GROUPS),
        (br.Ridge(), "(1 + x | g) + (1 | r)"),
        (br.Ridge(penalty=1.0), GROUPS),
    ],
)
def test_what_is_out_of_reach_is_refused_with_the_limit(model, groups):
    with as_if_large(), pytest.raises(br.InputError, match=r"the limit is 3 .*There is no limit"):
        model.fit(f"k ~ x + z + {groups}", TABLE.assign(k=np.arange(90) % 11))


def test_thinning_keeps_the_order_that_the_summary_follows():
    with as_if_large():
        problem = br.Ridge()._problem(f"y ~ x + z + {GROUPS}", TABLE)
        random, bar = np.random.default_rng(0), Progress("", shown=False)
        sampler = CrossedSampler(problem, Settings(warmup=10), random, bar)
        run = sampler.collect(sampler.thinned(sampler.draw(20), 2))
    assert list(run.draws) == ["intercept", "coef", "sigma", "prior_scale", "sd g", "sd h", "sd r"]


def test_a_remedy_is_not_offered_if_only_a_sample_of_the_rows_would_allow_it(monkeypatch):
    random, user = np.random.default_rng(0), np.arange(1200) // 20
    table = pd.DataFrame({"user": user, "item": np.arange(1200) * 7 % 150})
    table["x"] = random.normal(size=1200)
    table["y"] = table.x * random.normal(size=60)[user] + random.normal(size=1200)
    monkeypatch.setattr(trial, "_MOST_TRIED", 1000)
    monkeypatch.setattr(trial, "_SAMPLE", 300)
    model, formula = br.LeastSquares(sigma=1.45, group_scale=0.5), "y ~ x + (1 | user) + (1 | item)"
    for most, offered in [(120, True), (100, False)]:  # The slope would make 120 effects.
        monkeypatch.setattr(by_level, "MOST_CROSSED", most)
        printed = " ".join(str(model.fit(formula, table)).split())
        assert "The slope of 'x' differs" in printed
        assert ("(1 + x | user)" in printed) == offered


def test_a_response_that_the_groupings_fit_exactly_is_refused():
    exact = TABLE.assign(y=pd.factorize(TABLE.g)[0] + TABLE.r**2 + TABLE.x)
    with as_if_large(), pytest.raises(br.InputError, match="fitted exactly"):
        br.Ridge().fit(f"y ~ x + {GROUPS}", exact)
