"""Yes/no and count responses: the laws, the MAP, the posterior and what is refused."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from support import assert_mean, assert_moments, grid_moments, reference

import bayesreg as br
from bayesreg._data.rows import Rows
from bayesreg._engine.mode.check import check
from bayesreg._engine.mode.quadratic import Mode
from bayesreg.models._response import FAMILIES

random = np.random.default_rng(0)
X = random.normal(size=(120, 3)) + 0.4 * random.normal(size=(120, 1)) + [0, 5, -1]
ETA, TRIALS = X @ [1.0, 0, -0.5] - 0.7, random.integers(1, 7, 120)
YES, SUCCESSES = random.random(120) < expit(ETA), random.binomial(TRIALS, expit(ETA))
COUNTS = random.poisson(4 * np.exp(ETA) * random.gamma(2, 0.5, 120))
TABLE = pd.DataFrame(X, columns=list("abc")).assign(y=YES, g=np.arange(120) % 8)
BINOMIAL, POISSON = {"family": "binomial"}, {"family": "poisson"}


@pytest.mark.parametrize(
    ("name", "alpha"),
    [("binomial", 0), ("poisson", 0), ("negative_binomial", 0.7), ("negative_binomial", 2e-4)],
)
def test_each_law_is_scipys(name, alpha):
    family, values, y, m = FAMILIES[name].of(alpha), {"dispersion": alpha}, SUCCESSES, TRIALS
    m, mean = m if name == "binomial" else 1.0, np.exp(ETA)
    law = stats.binom(m, expit(ETA)) if name == "binomial" else stats.poisson(mean)
    law = stats.nbinom(1 / alpha, 1 / (1 + alpha * mean)) if alpha else law
    rows = Rows(X, y, columns={"trials": m} if name == "binomial" else {})
    density = family.log_density(ETA, values, rows)
    assert_allclose(density, law.logpmf(y), atol=1e-10)
    assert_allclose(family.variance(ETA, values, rows), law.var(), rtol=1e-9)


REFERENCES = ["logistic_pima", "logistic_wells", "binomial_esoph", "poisson_insurance"]


def referenced(name):
    table, expected = reference(name)
    model = expected["model"]
    rows = {"trials": table[model["trials_column"]]} if model["trials_column"] else {}
    rows |= {"offset": np.log(table[column])} if (column := model["exposure_column"]) else {}
    data = table[expected["predictors"]], table[expected["response"]]
    return model["family"], data, rows, expected["reference"]


@pytest.mark.parametrize("name", REFERENCES)
def test_the_map_is_that_of_r_and_of_glmnet(name):
    family, data, rows, expected = referenced(name)
    estimate = br.LeastSquares(family=family).map(*data, **rows)
    assert_allclose([estimate.intercept, *estimate.coef], [*expected["glm"]["coef"].values()], 1e-9)
    assert estimate.check().ok
    for fit in expected.get("glmnet", {"fits": []})["fits"]:
        size, alpha = len(data[1]) * fit["lambda"], fit["alpha"]
        penalties = {"l1_penalty": 2 * size * alpha, "l2_penalty": size * (1 - alpha)}
        model = br.ElasticNet(family=family, standardize=fit["standardize"], **penalties)
        estimate, theirs = model.map(*data, **rows), np.array([*fit["coef"].values()])
        error = 2 * fit["glmnet_max_abs_error"] + 1e-10
        assert_allclose([estimate.intercept, *estimate.coef], theirs, 0, error)
        assert_array_equal(estimate.coef == 0, theirs[1:] == 0)


@pytest.mark.parametrize("name", ["logistic_wells", "binomial_esoph"])
@pytest.mark.slow
def test_the_posterior_is_rstanarms(name):
    family, data, rows, expected = referenced(name)
    draws = br.Ridge(family=family, prior_scale=2.5, standardize=False).fit(*data, **rows).draws
    draws = np.dstack([draws["intercept"], draws["coef"]])
    theirs = pd.DataFrame(expected["posterior"]["parameters"]).T
    assert_mean(draws, theirs["mean"], theirs["mcse_mean"])
    assert_allclose(draws.std(axis=(0, 1)), theirs["sd"], rtol=0.07)


def test_the_negative_binomial_is_statsmodels():
    posterior = br.LeastSquares(family="negative_binomial").fit(X, COUNTS)
    alpha, estimate = posterior.summary().loc["(dispersion)"], posterior.map_estimate
    held = sm.families.NegativeBinomial(alpha=alpha["map"])
    theirs = sm.GLM(COUNTS, sm.add_constant(X), held).fit(tol=1e-13)
    assert_allclose([estimate.intercept, *estimate.coef], theirs.params, atol=1e-7)
    assert estimate.check().ok
    assert posterior.diagnostics.ok
    learned = sm.NegativeBinomial(COUNTS, sm.add_constant(X)).fit(disp=0)
    assert abs(alpha["mean"] - learned.params[-1]) < 0.6 * alpha["sd"]
    assert_allclose(posterior.summary()["sd"][:4], learned.bse[:4], rtol=0.1)


@pytest.mark.parametrize("separated", [False, True])
@pytest.mark.slow
def test_a_learned_scale_and_a_flat_bias_against_quadrature(separated):
    x = X[:15, 0]
    y = x > 0.4 if separated else YES[:15]
    draws = br.Lasso(**BINOMIAL, standardize=False).fit(x[:, None], y).draws
    b, theta = np.meshgrid(np.linspace(-45, 15, 500), np.linspace(-10, 80, 700))
    s = np.linspace(0.02, 16, 300)[:, None]
    prior = np.sum(stats.laplace.pdf(theta[:, 0], 0, s) * stats.halfnorm.pdf(s, 0, 2.5), axis=0)
    fit = sum(
        -np.logaddexp(0, (1 - 2 * yi) * (b + theta * xi)) for xi, yi in zip(x, y, strict=True)
    )
    for name, values in (("intercept", b), ("coef", theta)):
        assert_moments(draws[name], *grid_moments(fit + np.log(prior)[:, None], values))


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_the_conversion_to_scikit_learn(l1_ratio):
    options = {"solver": "saga", "tol": 1e-12, "max_iter": 10**5, "random_state": 0}
    defaults = LogisticRegression().get_params()
    options |= {"alpha": 10.0} if "alpha" in defaults else {"C": 0.1}  # since 1.10
    if defaults.get("penalty") == "l2":  # before 1.8
        options["penalty"] = "elasticnet"
    centred = X - X.mean(axis=0)
    theirs = LogisticRegression(l1_ratio=l1_ratio, **options).fit(centred, YES, TRIALS)
    model = br.ElasticNet(**BINOMIAL, l1_penalty=20.0 * l1_ratio, l2_penalty=10.0 * (1 - l1_ratio))
    ours = model.map(centred, YES, counts=TRIALS)
    assert_allclose(ours.coef, theirs.coef_[0], atol=1e-8)
    assert_allclose(ours.predict(centred), theirs.predict_proba(centred)[:, 1], atol=1e-8)
    assert_allclose(ours.predict(centred, scale="link"), theirs.decision_function(centred), 0, 1e-7)


def test_trials_counts_and_single_rows_are_one_model():
    model = br.Lasso(**BINOMIAL, penalty=25.0, standardize=True, unpenalized=[2])
    both, sizes = (np.r_[X, X], np.repeat([1, 0], 120)), np.r_[SUCCESSES, TRIALS - SUCCESSES]
    estimates = [
        model.map(X, SUCCESSES, trials=TRIALS),
        model.map(*both, counts=sizes),
        model.map(*(np.repeat(part, sizes, axis=0) for part in both)),
    ]
    assert estimates[0].coef[1] == 0
    for estimate in estimates:
        assert_allclose(estimate.coef, estimates[2].coef, atol=1e-10)
        assert estimate.check().ok


def test_the_map_with_groups_priors_and_an_offset_is_the_minimum():
    from scipy.optimize import minimize

    options = {"penalty": 3.0, "group_scale": 0.5, "priors": {"b": dist.Normal(1.0, 0.2)}}
    model = br.Ridge(**POISSON, **options, standardize=False)
    estimate = model.map("y ~ a + b + offset(c) + (1 | g)", TABLE.assign(y=COUNTS))

    def cost(at):
        eta = at[0] + X[:, :2] @ at[1:3] + X[:, 2] + at[3:][TABLE.g]
        prior = 3 * at[1] ** 2 + ((at[2] - 1) / 0.2) ** 2 + at[3:] @ at[3:] / 0.25
        return 2 * np.sum(np.exp(eta) - COUNTS * eta) + prior

    ours = np.r_[estimate.intercept, estimate.coef, estimate.group_effects()["map"]]
    assert_allclose(ours, minimize(cost, np.zeros(11)).x, atol=1e-4)
    assert estimate.check().ok


def test_the_check_sees_a_wrong_estimate_and_passes_at_even_odds():
    estimate = br.Lasso(**BINOMIAL, penalty=8.0).map(X, YES)
    for wrong in (estimate.coef * 1.00001, estimate.coef * [1, 1, 0]):
        assert not check(estimate._problem, Mode(estimate.intercept, wrong)).ok
    even = br.Lasso(**BINOMIAL, penalty=1e4).map(X, np.arange(120) % 2)
    assert even.check().ok
    assert not even.coef.any()


def test_many_rows_start_from_a_few_and_end_at_the_same_place():
    x = np.random.default_rng(1).normal(size=(4000, 2))
    y = np.random.default_rng(2).poisson(np.exp(2 * x[:, 0]))
    theirs = sm.GLM(y, sm.add_constant(x), sm.families.Poisson()).fit(tol=1e-13).params
    assert_allclose(br.Ridge(**POISSON, penalty=1e-12).map(x, y).coef, theirs[1:], atol=1e-10)


@pytest.mark.parametrize("kind", [br.Lasso, br.Ridge])
def test_a_path_cross_validates_the_deviance(kind):
    grid = [0.5, 4.0, 30.0]
    path = kind(**BINOMIAL).path(X, SUCCESSES, trials=TRIALS, penalties=grid)
    for penalty, coef, error in zip(grid, path.coef, path.cv_error, strict=True):
        whole = kind(**BINOMIAL, penalty=penalty).map(X, SUCCESSES, trials=TRIALS)
        assert_allclose(coef, whole.coef, atol=1e-9)
        predicted = np.empty(120)
        for fold in np.array_split(np.random.default_rng(0).permutation(120), 10):
            rest = np.delete(np.arange(120), fold)
            model = kind(**BINOMIAL, penalty=penalty * TRIALS[rest].sum() / TRIALS.sum())
            predicted[fold] = model.map(X[rest], SUCCESSES[rest], trials=TRIALS[rest]).predict(
                X[fold]
            )
        best, found = (
            stats.binom.logpmf(SUCCESSES, TRIALS, p) for p in (SUCCESSES / TRIALS, predicted)
        )
        assert_allclose(error, 2 * np.mean(best - found), rtol=1e-4)


def test_a_default_path_starts_where_the_first_column_enters():
    path = br.Lasso(family="negative_binomial").path(X, COUNTS, offset=X[:, 2] / 5)
    assert np.abs(path.coef[0]).max() < 1e-9 < np.abs(path.coef[1]).max()
    assert path.best.check().ok
    assert "dispersion is held at" in repr(path)


@pytest.mark.parametrize(
    ("y", "event"),
    [
        (YES, None),
        (1.0 * YES, None),
        (pd.array(YES, dtype="boolean"), None),
        (np.where(YES, "yes", "no"), "yes"),
        (np.where(YES, "Yes", "no"), "Yes"),
        (pd.Categorical(np.where(YES, "dead", "well"), ["well", "lost", "dead"]), "dead"),
    ],
)
def test_every_spelling_of_yes_and_no_gives_one_answer(y, event):
    model, table = br.LeastSquares(**BINOMIAL), TABLE.drop(columns="g").assign(y=y)
    for data in (("y ~ .", table), (table, "y"), (X, table.y), (X, list(y)), ("C(y) ~ .", table)):
        estimate = model.map(*data)
        listed = isinstance(data[1], list) and event == "dead"  # which has lost its order
        sign, shown = (-1, "well") if listed else (1, event)
        assert_allclose(estimate.coef, sign * model.map(X, YES).coef, atol=1e-10)
        assert not event or f"The event is {shown!r}" in repr(estimate)


def test_a_formula_chooses_the_event_and_gaps_are_dropped():
    table = TABLE.assign(y=np.where(YES, "yes", "no")).astype({"y": object})
    table.loc[[3, 4], "y"] = None, " "
    with pytest.warns(br.ModelWarning, match="Dropped 2"):
        estimate = br.LeastSquares(**BINOMIAL).map("I(y == 'no') ~ a", table, missing="drop")
    expected = br.LeastSquares(**BINOMIAL).map("y ~ a", TABLE.drop([3, 4]))
    assert_allclose(estimate.coef, -expected.coef)


@pytest.mark.parametrize(
    ("options", "y", "rows", "message"),
    [
        ({"family": "logit"}, YES, {}, "family must be one of"),
        (BINOMIAL | {"sigma": 1.0}, YES, {}, "sigma describes the noise"),
        (POISSON | {"noise": br.StudentNoise()}, COUNTS, {}, "noise describes"),
        (POISSON | {"scale_by_sigma": True}, COUNTS, {}, "scale_by_sigma describes"),
        (BINOMIAL, YES, {"row_sigma": 1.0}, "row_sigma describes"),
        (BINOMIAL, YES, {"weights": TRIALS}, "Use counts for repeated rows"),
        (POISSON, COUNTS, {"row_cov": np.eye(120)}, "row_cov describes"),
        (POISSON, COUNTS, {"trials": TRIALS}, "give its log as the offset"),
        ({}, COUNTS, {"trials": TRIALS}, "trials is for family='binomial'"),
        (BINOMIAL, YES + 1, {}, r"is 2 in row \d+.*I\(y == 2\)"),
        (BINOMIAL, np.array(["a", "b", "c"] * 40), {}, "has 3"),
        (BINOMIAL, np.array(["yes", "Yes"] * 60), {}, "letter case"),
        (BINOMIAL, np.c_[SUCCESSES, TRIALS], {}, "their sum as trials"),
        (BINOMIAL, SUCCESSES / TRIALS, {"trials": TRIALS}, "not their proportion"),
        (BINOMIAL, SUCCESSES + 1, {"trials": TRIALS}, r"\d successes in \d trials"),
        (BINOMIAL, YES, {"trials": TRIALS + 0.5}, "whole number"),
        (BINOMIAL, np.where(YES, "y", "n"), {"trials": TRIALS}, "each row is one trial"),
        (POISSON, COUNTS / 2, {}, "log of its exposure"),
        (POISSON, -COUNTS, {}, "whole number"),
        (POISSON, np.where(YES, "y", "n"), {}, "must hold numbers"),
        (POISSON, 0 * COUNTS, {}, "is zero in every row"),
        (BINOMIAL, np.full(120, "yes"), {}, "same outcome in every row"),
        (BINOMIAL, TRIALS, {"trials": TRIALS}, "same outcome in every row"),
        (BINOMIAL | {"unpenalized": [0, 1]}, X[:, 0] > 0, {}, r"column\(s\) 'x0' separate"),
        (BINOMIAL | {"unpenalized": [0, 2]}, X[:, 0] > X[:, 2], {}, "'x0', 'x2' separate"),
    ],
)
def test_refusals_give_the_reason(options, y, rows, message):
    with pytest.raises(br.InputError, match=message):
        br.Ridge(**options).fit(X, y, **rows)


@pytest.mark.parametrize(("options", "y"), [(BINOMIAL, YES), (POISSON, COUNTS)])
def test_a_level_without_events_is_named_and_each_remedy_works(options, y):
    table = TABLE.assign(y=y * (TABLE.g != 3))
    with pytest.raises(br.InputError, match=r"column\(s\) 'C\(g\)\[T.3\]' (separate|identify)"):
        br.LeastSquares(**options).map("y ~ a + C(g)", table)
    given = br.LeastSquares(**options, priors={"C(g)[T.3]": dist.Normal(0, 2.5)})
    for model in (given, br.Ridge(**options, penalty=1.0, standardize=False)):
        assert model.map("y ~ a + C(g)", table).check().ok


def test_one_row_of_overlap_is_enough_and_a_compressed_is_not():
    x = np.r_[-np.geomspace(1e-3, 50, 60), np.geomspace(1e-3, 50, 60)]
    y = (x > 0) ^ np.isin(np.arange(120), [0, 60])
    assert br.LeastSquares(**BINOMIAL).map(x[:, None], y).check().ok
    with pytest.raises(br.InputError, match="needs every row"):
        br.Ridge(**BINOMIAL).fit(br.compress(X, YES))
    with pytest.raises(br.InputError, match="together as trials"):
        br.Ridge(**BINOMIAL).fit("cbind(y, 1 - y) ~ a", TABLE)


def test_misfits_name_a_remedy_that_works():
    with pytest.warns(br.ModelWarning, match="family='binomial'"):
        br.Ridge(penalty=1.0).map(X, YES)
    for data in ((X, np.where(YES, "y", "n")), ("y ~ a", TABLE.assign(y=np.where(YES, "y", "n")))):
        with pytest.raises(br.InputError, match="family='binomial'"):
            br.Ridge().fit(*data)
    with pytest.warns(br.ModelWarning, match="overdispersed.*family='negative_binomial'"):
        assert not br.LeastSquares(**POISSON).fit(X, COUNTS).diagnostics.ok
    with pytest.warns(br.ModelWarning, match="underdispersed"):
        br.LeastSquares(**POISSON).fit(X, 20 + YES)
    for seed in range(10):
        y = np.random.default_rng(seed).poisson(np.exp(ETA + seed / 2 - 2))
        assert br.LeastSquares(**POISSON).fit(X, y).diagnostics.ok


@pytest.mark.slow
def test_an_effect_for_each_row_absorbs_a_binomials_overdispersion():
    random = np.random.default_rng(1)
    effects = random.normal(size=120)
    table = TABLE.assign(y=random.binomial(30, expit(ETA + effects)), row=range(120))
    with pytest.warns(br.ModelWarning, match=r"overdispersed.*\(1 \| row\)"):
        br.LeastSquares(**BINOMIAL).fit("y ~ a + c", table, trials=30)
    posterior = br.LeastSquares(**BINOMIAL).fit("y ~ a + c + (1 | row)", table, trials=30)
    found = posterior.summary().loc["(sd row)"]
    assert posterior.diagnostics.ok
    assert found["lower"] < effects.std() < found["upper"]


@pytest.mark.parametrize("wrap", [lambda y: y, pd.Series, lambda y: pd.Series(y, name="state")])
def test_a_categorical_keeps_its_order_with_or_without_a_name(wrap):
    y, model = (
        pd.Categorical(np.where(YES, "ill", "well"), ["well", "ill"]),
        br.LeastSquares(**BINOMIAL),
    )
    assert_allclose(model.map(TABLE[["a"]], wrap(y)).coef, model.map(TABLE[["a"]], 1.0 * YES).coef)
