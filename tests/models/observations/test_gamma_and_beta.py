"""Amounts and proportions: against statsmodels and plain NumPyro, and with every feature."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from statsmodels.othermod.betareg import BetaModel
from support import assert_same_posterior, map_estimates, plain_nuts

import bayesreg as br
from bayesreg._cli import main

random = np.random.default_rng(0)
X = random.normal(size=(120, 3)) + 0.4 * random.normal(size=(120, 1))
GROUP, EFFECTS = np.arange(120) % 8, random.normal(0, 0.4, 8)
ETA = X @ [0.6, 0, -0.3] - 0.5


def drawn(eta):
    return {
        "gamma": 900 * np.exp(eta) * random.gamma(4, 1 / 4, 120),
        "beta": random.beta(12 * expit(eta), 12 * expit(-eta)),
    }


Y, GROUPED = drawn(ETA), drawn(ETA + EFFECTS[GROUP])
TABLE = pd.DataFrame(X, columns=list("abc")).assign(g=GROUP)
pytestmark = pytest.mark.parametrize("family", Y)


def statsmodels_fit(family, X, y, **options):
    if family == "beta":
        return BetaModel(y, sm.add_constant(X)).fit(method="newton", disp=0, tol=1e-12)
    gamma = sm.families.Gamma(sm.families.links.Log())
    return sm.GLM(y, sm.add_constant(X), gamma, **options).fit(tol=1e-13)


@pytest.fixture(scope="module")
def fits():
    formula = "y ~ a + b + c"
    return {f: br.LeastSquares(family=f).fit(formula, TABLE.assign(y=Y[f])) for f in Y}


def test_the_estimates_are_those_of_statsmodels(family, fits):
    theirs, summary = statsmodels_fit(family, X, Y[family]), fits[family].summary()
    alpha = theirs.scale if family == "gamma" else np.exp(-theirs.params[-1])
    estimate = br.LeastSquares(family=family, dispersion=alpha).map(X, Y[family])
    assert_allclose([estimate.intercept, *estimate.coef], theirs.params[:4], atol=1e-7)
    assert estimate.check().ok
    assert fits[family].diagnostics.ok
    assert not fits[family].diagnostics.cautions
    assert_allclose(summary["sd"][:4], theirs.bse[:4], rtol=0.12)
    assert summary["lower"]["(dispersion)"] < alpha < summary["upper"]["(dispersion)"]


def test_predictions_and_effects_are_on_the_scale_of_the_mean(family, fits):
    posterior, new = fits[family], TABLE[:4]
    theirs = statsmodels_fit(family, X, Y[family]).predict(sm.add_constant(X))
    table = posterior.predict(new)
    assert np.all(np.abs(table["mean"] - theirs[:4]) < 0.2 * table["sd"])
    mean = posterior.predict_draws(new).stack(draws=["chain", "draw"]).to_numpy()
    alpha = posterior.draws["dispersion"].to_numpy().ravel()
    law = stats.gamma(1 / alpha, 0, alpha * mean)
    law = stats.beta(mean / alpha, (1 - mean) / alpha) if family == "beta" else law
    for end, level in (("obs_lower", 0.025), ("obs_upper", 0.975)):
        share = law.cdf(table[end].to_numpy()[:, None]).mean(axis=1)
        assert_allclose(share, level, atol=4.5 * np.sqrt(0.025 * 0.975 / 4000))
    by_hand = posterior.predict(TABLE.assign(a=1.0))["mean"].mean()
    assert_allclose(posterior.marginal_means("a", at=[1.0])["mean"], by_hand, 1e-9)


def test_counts_are_copies_and_the_lasso_has_exact_zeros(family):
    counts, y = 1 + GROUP % 3, Y[family]
    model = br.Lasso(family=family, dispersion=0.2, penalty=150.0)
    short = model.map(X, y, counts=counts, offset=X[:, 1] / 20)
    X_long, y_long = (np.repeat(part, counts, axis=0) for part in (X, y))
    assert_allclose(short.coef, model.map(X_long, y_long, offset=X_long[:, 1] / 20).coef, 0, 1e-8)
    assert short.coef[1] == 0 < short.coef[0]
    assert short.check().ok
    path = br.Lasso(family=family, dispersion=0.2).path(X, y, penalties=[150.0, 3.0])
    assert_allclose(path.coef[0], model.map(X, y).coef, atol=1e-8)


def test_its_density_is_compared_with_that_of_a_transformed_response(family, fits):
    response = "log(y)" if family == "gamma" else "log(y / (1 - y))"
    other = br.LeastSquares().fit(f"{response} ~ a + b + c", TABLE.assign(y=Y[family]))
    table, y = br.compare({"ours": fits[family], "other": other}), Y[family]
    jacobian = -np.log(y if family == "gamma" else y * (1 - y)).sum()
    plain = br.compare({"other": other, "again": other})["elpd"]["other"]
    assert_allclose(table["elpd"]["other"], plain + jacobian)
    assert abs(table["elpd"]["ours"] - table["elpd"]["other"]) < 10


def test_a_report_and_a_saved_fit_never_speak_of_counts_or_classes(family, fits, tmp_path):
    fits[family].save(tmp_path / "fit.nc", rows=True)
    loaded = br.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.predict(TABLE[:3]), fits[family].predict(TABLE[:3]))
    loaded.report(tmp_path / "report.html", new_data=TABLE[:3])
    page = re.sub(
        r"<style.*?</style>|<[^>]*>", " ", (tmp_path / "report.html").read_text(), flags=re.S
    )
    text = f"{page} {loaded!r}".replace("all rows count equally", "")
    assert not re.findall(r"\b(?:counts?|class(?:es)?|rates?|trials?|events?|AUC|Brier)\b", text)
    assert ("ratio of means" if family == "gamma" else "percentage points") in text


def test_a_value_outside_the_range_is_refused_with_its_row(family):
    cases = {
        "gamma": {0.0: "If zero means none", -2.0: "Correct that value"},
        "beta": {1.0: "family='binomial' and trials", 45.0: "divide them by 100", -0.1: "Correct"},
    }
    for value, remedy in cases[family].items():
        y = pd.Series(Y[family], [f"r{i}" for i in range(120)]).mask(np.arange(120) == 7, value)
        with pytest.raises(br.InputError, match=f"is {value:g} in row 'r7'.*{remedy}"):
            br.Ridge(family=family).fit("y ~ a", TABLE.set_axis(y.index).assign(y=y))
    with pytest.raises(br.InputError, match="Use counts for repeated rows"):
        br.Ridge(family=family).fit(X, Y[family], weights=1.0 + GROUP)
    exact = np.exp(ETA) if family == "gamma" else expit(ETA)
    for y in (exact, np.full(120, 0.3)):
        with pytest.raises(br.InputError, match=r"exactly.*Give dispersion as a number"):
            br.Ridge(family=family).fit(X, y)


@pytest.mark.slow
def test_a_lasso_with_groups_and_a_smooth_equals_the_plain_model(family):
    model = br.Lasso(family=family)
    data = "y ~ a + b + s(c, k=5) + (1 | g)", TABLE.assign(y=GROUPED[family])
    posterior, theirs = model.fit(*data), plain_nuts(model, *data)
    assert posterior.diagnostics.ok
    assert posterior.map_estimate.check().ok
    for name in ("intercept", "coef", "dispersion", "sd g"):
        assert_same_posterior(posterior.draws[name].to_numpy(), theirs[name])


@pytest.mark.slow
def test_the_other_priors_selection_and_the_command_find_the_same_effects(family, tmp_path, capsys):
    for kind in (br.Horseshoe, br.ElasticNet):
        posterior = kind(family=family).fit(X, Y[family])
        assert posterior.diagnostics.ok
        table = posterior.summary().loc[posterior.names]
        assert np.all(np.abs(table["mean"] - [0.6, 0, -0.3]) < 3 * table["sd"])
        assert all(estimate.check().ok for estimate in map_estimates(posterior))
    selection = posterior.select()
    assert selection.order[: selection.suggested_size] == ["x0", "x2"]
    assert_allclose(selection.project(3).coef, posterior.coef, atol=1e-3)
    fewer = selection.project(1).draws["dispersion"]
    assert np.all(fewer > posterior.draws["dispersion"])
    TABLE.assign(y=Y[family]).to_csv(tmp_path / "table.csv", index=False)
    arguments = ["--formula", "y ~ a + b + c", "--family", family, "--model", "elastic-net"]
    assert main(["fit", str(tmp_path / "table.csv"), *arguments]) == 0
    assert f"{posterior.coef[0]:.2f}"[:3] in capsys.readouterr().out
