"""A remedy that a message names must exist for that model, and must work."""

import re
from dataclasses import fields

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest

import bayesreg as br
from bayesreg._analysis.checks.cautions import findings
from bayesreg.models import CATALOGUE, model_class

random = np.random.default_rng(0)
TABLE = pd.DataFrame(random.normal(size=(120, 3)), columns=["x", "z", "e"])
TABLE = TABLE.assign(y=TABLE.x + TABLE.e, t=np.arange(120) % 2, g=list("abcdef") * 20, n=5)
TABLE["k"] = random.binomial(5, 0.4, 120)


def refusal(call):
    with pytest.raises(br.InputError) as error:
        call()
    return str(error.value)


@pytest.mark.parametrize("name", CATALOGUE)
@pytest.mark.parametrize(
    "options", [{}, {"family": "negative_binomial"}, {"noise": br.StudentNoise()}]
)
def test_what_the_diagnostics_say_to_fix_is_an_argument(name, options):
    model = model_class(name)(**{} if name == "spike-slab" else options)
    formula = "k ~ x + z" + " + (1 | g)" * (name != "spike-slab")
    fixable = model._problem(formula, TABLE).joint.fixable
    assert fixable
    assert set(fixable) <= {field.name for part in (model, model.noise) for field in fields(part)}


def test_a_separating_treatment_is_told_to_take_a_prior():
    options, table = {"family": "binomial", "treatment": "t"}, TABLE.assign(y=TABLE.t)
    message = refusal(lambda: br.Ridge(**options).fit("y ~ t + x + z", table))
    assert "fitted 1" not in message
    assert "Penalise" not in message
    priors = eval(re.search(r"\{.*\}", message)[0], {"dist": dist})
    assert (
        br.Ridge(**options, priors=priors, prior_scale=1.0).map("y ~ t + x + z", table).check().ok
    )


@pytest.mark.parametrize("left", ["k | trials(n)", "p(k, n)", "k + n", "cbind(k, n - k)"])
def test_other_spellings_of_trials_lead_to_trials(left):
    model = br.LeastSquares(family="binomial")
    message = refusal(lambda: model.map(f"{left} ~ x", TABLE))
    formula, trials = re.search(r"'(k ~ x)'.* trials='(\w+)'", message).groups()
    assert model.map(formula, TABLE, trials=trials).check().ok


def test_imputation_is_offered_only_for_what_it_fills_in():
    table, model = (
        TABLE.assign(x=TABLE.x.mask(TABLE.index == 0)),
        br.Ridge(prior_scale=1.0, sigma=1.0, group_scale=1.0, standardize=False),
    )
    assert "'impute'" in refusal(lambda: model.map("y ~ x + (1 | g)", table))
    assert "'impute'" not in refusal(lambda: model.map("x ~ z + (1 | g)", table))
    estimate, new = model.map("y ~ x + (1 | g)", table, missing="impute"), {"x": [0.0], "g": [None]}
    assert "never a group's label" in refusal(lambda: estimate.predict(new))
    assert np.isnan(estimate.predict(new, missing="drop")).all()


def test_ties_are_not_sent_to_student_noise_and_it_refuses_them():
    table = TABLE.assign(y=np.maximum(TABLE.y - 1.2, 0))
    message = refusal(lambda: br.Ridge(noise=br.StudentNoise()).fit("y ~ x + z", table))
    assert f"is 0 in {np.sum(table.y == 0)} of 120 rows" in message
    posterior = br.Ridge().fit("y ~ x + z", table)
    (ties,) = posterior.diagnostics.cautions
    assert "StudentNoise" not in ties
    assert "censored=" in ties
    assert not findings(posterior.apply_remedy()._fit)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [br.Ridge, br.SpikeSlab])
@pytest.mark.parametrize(
    ("code", "y"),
    [
        ("heteroscedasticity", TABLE.x + np.exp(0.8 * TABLE.z) * TABLE.e),
        ("heavy tails", TABLE.y + 15 * (TABLE.index % 40 == 0)),
    ],
    ids=["spread", "tails"],
)
def test_the_noise_that_a_finding_names_removes_it(kind, code, y):
    posterior = kind().fit("y ~ x + z", TABLE.assign(y=y))
    after = posterior.apply_remedy([f.code for f in findings(posterior._fit)].index(code))
    assert isinstance(after.model, br.Horseshoe if kind is br.SpikeSlab else kind)
    assert code not in [f.code for f in findings(after._fit)]


@pytest.mark.filterwarnings("ignore:.*overdispersed")
@pytest.mark.slow
def test_the_family_and_the_random_effect_that_overdispersion_names_remove_it():
    table = TABLE.assign(n=40, k=np.round(40 / (1 + np.exp(-TABLE.y))))[["k", "n", "z"]]
    counts = br.Ridge(family="poisson").fit("k ~ z", table).apply_remedy()
    assert counts.model == br.Ridge(family="negative_binomial")
    assert counts.diagnostics.ok
    shares = br.Ridge(family="binomial").fit("k ~ z", table, trials="n").apply_remedy()
    assert len(shares.group_effects("row")) == len(table)
    assert shares.diagnostics.ok
