"""Very precise data does not fit a coefficient to the rounding error of dependent columns."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from support import assert_same_posterior

import bayesreg as br
from bayesreg._engine.initialise.initial_fit import initial_fits
from bayesreg._engine.targets.structure import structure_of

random = np.random.default_rng(0)
TABLE = pd.DataFrame(random.normal(size=(80, 3)), columns=list("abc"))
TABLE["f"], TABLE["g"] = random.choice(list("uvw"), 80), random.choice(list("pqrstxyz"), 80)
TABLE["y"] = 1 + TABLE.a - TABLE.b + (TABLE.f == "u") + random.normal(size=80)
TABLE["outer"] = TABLE.g.map(dict(zip("pqrstxyz", "kklllmmm", strict=True)))
TABLE["twin"] = 0.3 * TABLE.a + 0.7 * TABLE.b


@pytest.mark.parametrize(
    "rows", [{"counts": 1e8}, {"counts": 1e10}, {"row_cov": 1e-10 * np.eye(80)}]
)
@pytest.mark.parametrize(
    ("model", "terms"),
    [
        (br.Ridge(), "f"),
        (br.Lasso(), "f"),
        (br.Horseshoe(), "f"),
        (br.Ridge(priors={"a": dist.Normal(1.0, 1.0)}), "f"),
        (br.Ridge(unpenalized=["a", "b"]), "twin"),
        (br.Ridge(), "f + (1 | g)"),
        (br.Ridge(), "outer + (1 | g)"),
    ],
)
def test_the_search_for_modes_finds_none_on_rounding_error(model, terms, rows):
    problem = model._problem(f"y ~ a + b + c + {terms}", TABLE, **rows)
    (start,) = initial_fits(problem, structure_of(problem.joint), problem.joint.fixed, None)
    assert np.abs(start.coef).max() < 3


@pytest.mark.parametrize("groups", ["", pytest.param(" + (1 | g)", marks=pytest.mark.slow)])
def test_counts_of_1e8_give_the_answer_for_counts_of_1e6(groups):
    fits = [br.Ridge().fit(f"y ~ a + b + c + f{groups}", TABLE, counts=k) for k in (1e8, 1e6)]
    assert fits[0].diagnostics.ok
    assert_same_posterior(*(np.log(fit.draws["prior_scale"]) for fit in fits))
    assert_same_posterior(*(np.arctan(fit.draws["intercept"]) for fit in fits))


@pytest.mark.parametrize("groups", ["", pytest.param(" + (1 | g)", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_tiny_covariance_gives_the_answer_for_a_small_one(groups):
    with pytest.warns(br.ModelWarning, match="scatter more than the stated noise"):
        fits = [
            br.Ridge().fit(f"y ~ a + b + c + f{groups}", TABLE, row_cov=variance * np.eye(80))
            for variance in (1e-10, 1e-6)
        ]
    assert_same_posterior(*(np.log(fit.draws["prior_scale"]) for fit in fits))
    assert_same_posterior(*(np.arctan(fit.draws["intercept"]) for fit in fits))
