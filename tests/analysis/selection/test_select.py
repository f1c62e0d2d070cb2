"""Forward search, its validation, and the projection."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit
from support import reference

import bayesreg as br
from bayesreg._analysis.predict.predictor import Predictor
from bayesreg._analysis.selection.projection import projector_of
from bayesreg._cli import main

random = np.random.default_rng(0)
X = random.normal(size=(120, 4)) + 0.6 * random.normal(size=(120, 1))
TABLE = pd.DataFrame(X, columns=list("abcd")).assign(f=list("uvw") * 40, g=np.arange(120) // 10)
TABLE["w"], LINE = random.uniform(0.5, 2, 120), 1 + X @ [0, 2, 0, -1]
TABLE["y"] = LINE + random.normal(size=120) / TABLE.w**0.5
ALL = "y ~ a + b + c + d"


def flat(draws):
    return draws.to_numpy().reshape(4000, -1)


@pytest.mark.slow
def test_bodyfat_has_projpreds_order():
    table, expected = reference("projpred_bodyfat")
    selection = br.Horseshoe(expected_nonzero=5).fit("siri ~ .", table).select()
    assert selection.order[:3] == expected["reference"]["order"][:3]
    assert selection.suggested_size in (2, 3)
    assert abs(selection.table["rmse"][selection.suggested_size] - 4.45) < 0.15


def test_the_projection_is_least_squares_on_each_draws_fitted_values(tmp_path):
    posterior = br.Ridge().fit(X, TABLE.y, weights=TABLE.w.to_numpy())
    selection = posterior.select()
    assert (selection.order[:2], selection.suggested_size) == (["x1", "x3"], 2)
    small, fitted, root = selection.project(), flat(posterior.predict_draws(X)), TABLE.w**0.5
    A = sm.add_constant(X[:, [1, 3]]) * root.to_numpy()[:, None]
    exact, squares, *_ = np.linalg.lstsq(A, (fitted * root.to_numpy()).T, rcond=None)
    assert_allclose(np.c_[flat(small.draws["intercept"]), flat(small.draws["coef"])], exact.T)
    sigma = np.sqrt(flat(posterior.draws["sigma"])[:, 0] ** 2 + squares / 120)
    assert_allclose(flat(small.draws["sigma"])[:, 0], sigma)
    small.save(tmp_path / "small.nc")
    loaded = br.load(tmp_path / "small.nc")
    assert repr(loaded) == repr(small)
    from_its_own = small.predict(X[:, [1, 3]], weights=1)
    assert loaded.predict(X[:, [1, 3]], weights=1).equals(from_its_own)
    assert_allclose(small.predict(X, weights=1), from_its_own, atol=1e-12)
    assert_allclose(selection.project(4).predict(X), posterior.predict(X))
    assert_allclose(selection.project(0).predict(X)["mean"], np.average(fitted.mean(0), 0, TABLE.w))


def test_the_table_is_that_of_searches_and_projections_within_each_fold():
    pairs = [(np.arange(60), np.arange(60, 120)), (np.arange(60, 120), np.arange(60))]
    table = br.LeastSquares().fit(ALL, TABLE).select(2, pairs).table
    errors = []
    for train, test in pairs:  # under a flat prior, the mean's projection is least squares on y
        fits = [sm.OLS(TABLE.y[train], sm.add_constant(X[train][:, [j]])).fit() for j in range(4)]
        j = np.argmin([fit.ssr for fit in fits])
        errors += list(TABLE.y[test] - fits[j].predict(sm.add_constant(X[test][:, [j]])))
    assert_allclose(table["rmse"][1], np.sqrt(np.mean(np.square(errors))), rtol=2e-3)
    assert list(table["frequency"][1:]) == [1, 1]
    assert table["elpd_diff"][1] < -3 * table["elpd_diff_se"][1] < 0


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_pure_noise_needs_no_term(seed):
    noise = np.random.default_rng(seed).normal(size=(80, 61))
    selection = br.Ridge().fit(noise[:, 1:], noise[:, 0]).select(5)
    assert selection.suggested_size == 0
    assert selection.table["elpd"][1:].max() < selection.table["elpd"][0] + 4


def test_whole_terms_parts_before_interactions_and_what_stays_in():
    table = TABLE.assign(y=3 * TABLE.a * TABLE.c + 2 * (TABLE.f == "u") + TABLE.y - LINE)
    posterior = br.Ridge(unpenalized=["d"], treatment="w").fit("y ~ a * c + f + b + d + w", table)
    selection = posterior.select(folds=3)
    assert sorted(selection.order) == ["a", "a:c", "b", "c", "f"]
    assert selection.order.index("a:c") > max(map(selection.order.index, "ac"))
    assert selection.project(0).names == ["d", "w"]
    small = selection.project(size := selection.order.index("f") + 1)
    assert {"f[u]", "f[v]", "f[w]"} <= set(small.names)
    columns = [term for term in selection.order[:size] if term != "a:c"]
    assert small.predict(table[["d", "w", *columns]]).notna().all(axis=None)


def test_an_interaction_leads_the_search_to_parts_that_do_nothing_alone():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(300, 8)), columns=list("abcdefgh"))
    table["y"] = 2 * table.a * table.b + 0.3 * table.c + 0.5 * random.normal(size=300)
    posterior = br.Ridge().fit("y ~ (a + b + c + d + e + f + g + h)**2", table)
    selection = posterior.select()
    assert (set(selection.order[:2]), selection.order[2:4]) == ({"a", "b"}, ["a:b", "c"])
    assert selection.suggested_size == 4
    assert [len(selection.project(size).names) for size in range(5)] == list(range(5))
    assert posterior.select(2, folds=2).order == selection.order[:2]


def test_main_effects_keep_their_order_beside_weak_interactions():
    table = TABLE.assign(y=TABLE.y + 0.4 * TABLE.a * TABLE.c)
    assert br.Ridge().fit("y ~ (a + b + c + d)**2", table).select(2, folds=3).order == ["b", "d"]


def test_an_unpenalised_factor_keeps_its_reference_level():
    table = TABLE.assign(y=TABLE.y + 6 * (TABLE.f == "v"))
    posterior = br.LeastSquares().fit("y ~ a + C(g) + f", table)
    small = posterior.select(1, 3).project(1)
    assert small.names == ["f[T.v]", "f[T.w]"]
    means = posterior.predict(table)["mean"].groupby(table.f).transform("mean")
    assert_allclose(small.predict(table[["f"]])["mean"], means)


def test_known_noise_gains_a_scatter():
    posterior = br.Ridge().fit(ALL, TABLE, row_sigma=TABLE.w**-0.5)
    small = posterior.select(folds=3).project(1)
    gap = flat(posterior.predict_draws(TABLE)) - flat(small.predict_draws(TABLE))
    assert_allclose(flat(small.draws["scatter"])[:, 0] ** 2, np.average(gap**2, 1, TABLE.w))


def test_group_effects_take_up_a_column_that_is_constant_within_them():
    table = TABLE.assign(e=TABLE.g % 4, y=TABLE.y + TABLE.g % 4)
    posterior = br.Ridge(sigma=1.5, group_scale=3.0).fit("y ~ b + e + (1 | g)", table)
    small = posterior.select(folds=2).project(1)
    Z, before = np.eye(12)[table.g], flat(posterior.draws["1 | g"])
    A = np.block([[np.ones((120, 1)), X[:, [1]], Z], [np.zeros((12, 2)), np.eye(12) / 2]])
    targets = np.c_[flat(posterior.predict_draws(table)), before / 2]
    exact = np.linalg.lstsq(A, targets.T, rcond=None)[0].T
    assert_allclose(
        np.c_[flat(small.draws["coef"]), flat(small.draws["1 | g"])], exact[:, 1:], 0, 1e-9
    )


@pytest.mark.parametrize("family", ["binomial", "negative_binomial"])
@pytest.mark.slow
def test_a_familys_projection_is_the_glm_of_each_draws_means(family):
    random = np.random.default_rng(1)
    counts = random.poisson(np.exp(LINE / 2) * random.gamma(4, 0.25, 120))
    y = random.random(120) < expit(LINE) if family == "binomial" else counts
    posterior = br.Ridge(family=family).fit(X, y)
    selection = posterior.select(folds=3)
    assert selection.order[0] == "x1"
    assert abs(selection.table["elpd_diff"][4]) < 0.01
    small, means = selection.project(1), flat(posterior.predict_draws(X))
    for s in (0, 1234):
        alpha = flat(posterior.draws.get("dispersion", posterior.draws["intercept"]))[s, 0]
        law = (
            sm.families.Binomial()
            if family == "binomial"
            else sm.families.NegativeBinomial(alpha=alpha)
        )
        exact = sm.GLM(means[s], sm.add_constant(X[:, [1]]), law).fit(tol=1e-12).params
        assert_allclose([flat(small.draws[n])[s, 0] for n in ("intercept", "coef")], exact, 0, 1e-6)
    if family != "binomial":
        assert small.draws["dispersion"].mean() > 1.3 * posterior.draws["dispersion"].mean()


@pytest.mark.parametrize("family", ["gamma", "beta"])
def test_the_projection_minimises_the_kullback_leibler_divergence(family):
    def distribution(eta):
        if family == "gamma":
            return stats.gamma(10, scale=np.exp(eta) / 10)
        return stats.beta(10 * expit(eta), 10 * expit(-eta))

    problem = br.Ridge(prior_scale=1.0, family=family, dispersion=0.1)._problem(
        X, expit(TABLE.y.to_numpy())
    )
    coef = np.array([[0.1, 0.7, 0.0, -0.6], [0.0, 0.5, 0.2, -0.3]])
    full = Predictor(problem.joint, {"intercept": np.zeros((1, 2)), "coef": coef[None]})
    projector = projector_of(problem, full)
    projector.move_to(np.array([1]))
    found = projector.projected(full, exact=True).values
    # This rule integrates over the quantiles of y, with its nodes dense in both tails.
    z = np.linspace(-7, 7, 57)[:, None]
    y, weights = distribution(X @ coef[0]).ppf(stats.norm.cdf(z)), stats.norm.pdf(z)
    y = np.clip(y, 1e-300, 1 - 1e-16 if family == "beta" else None)
    best = optimize.minimize(
        lambda b: -np.mean(weights * distribution(b[0] + b[1] * X[:, 1]).logpdf(y)),
        [0, 0],
        tol=1e-8,
    )
    assert_allclose([found["intercept"][0], found["coef"][0, 0]], best.x, atol=1e-4)


def test_refusals(tmp_path):
    posterior = br.Ridge().fit(ALL, TABLE)
    short = posterior.select(1, 3)
    assert short.suggested_size is None
    for call, message in [
        (short.project, "larger max_size"),
        (lambda: short.project(2), "up to 1 terms"),
        (lambda: posterior.select(-1), "max_size must be"),
        (br.Ridge().fit(br.compress(ALL, TABLE)).select, "needs the training rows"),
        (br.Ridge().fit("y ~ 1", TABLE).select, "nothing to select"),
        (
            lambda: br.Ridge().fit(ALL, TABLE).report(tmp_path / "r.html", selection=short),
            "own select",
        ),
    ]:
        with pytest.raises(br.InputError, match=message):
            call()


def test_the_command(tmp_path, capsys):
    TABLE.to_csv(file := tmp_path / "table.csv", index=False)
    fit = ["fit", str(file), "--formula", ALL, "--model", "ridge", "--select"]
    assert main([*fit, "--report", str(page := tmp_path / "report.html")]) == 0
    assert "2 of the 4 terms predict about as well as all: 'b', 'd'" in capsys.readouterr().out
    assert "Variable selection" in page.read_text("utf-8")
    assert main([*fit, "3", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["selection"]
    assert (found["order"][:2], found["suggested_size"], len(found["table"])) == (["b", "d"], 2, 4)
