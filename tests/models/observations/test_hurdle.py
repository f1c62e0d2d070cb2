"""Hurdle models, against R's pscl and glmmTMB, and against their formulas written out."""

import json
import shlex

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpyro.infer import Predictive
from report.reading import report, text
from scipy import stats
from scipy.special import expit
from statsmodels.datasets import fair, randhie
from support import assert_mean, assert_same_posterior, plain_nuts

import bayesreg as br
from bayesreg._analysis.checks.cautions import findings
from bayesreg._cli import main
from bayesreg.sklearn import BayesRegressor
from benchmarks.hurdle import above_zero


def simulated(n, seed=0):
    """x moves both parts, z only the size, and the year only the hurdle."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(n, 2)), columns=["x", "z"])
    table = table.assign(year=random.normal(2000, 5, n), t=random.uniform(0.5, 2, n))
    clears = random.random(n) < expit(0.4 + 0.8 * table.x + 0.2 * (table.year - 2000))
    mean = (table.t * np.exp(0.8 + 0.4 * table.x - 0.3 * table.z)).to_numpy()
    sizes = {"y": "poisson", "spread": "negative_binomial", "cost": "gamma"}
    table = table.assign(**{n: clears * above_zero(random, f, mean) for n, f in sizes.items()})
    return table.assign(g=np.resize(list("abcdefgh"), n), k=1 + np.arange(n) % 3)


TABLE, FORMULA = simulated(2400), "y ~ x + z + offset(log(t))"
POISSON = br.Hurdle("poisson", "x + year")
SMALL = TABLE[:120]


@pytest.fixture(scope="module")
def posterior():
    return br.LeastSquares(family=POISSON).fit(FORMULA, TABLE, draws=500, chains=2)


def parts_by_hand(posterior, table):
    """Draws of each row's probability of clearing the hurdle, and of its rate."""
    draws = posterior.draws.stack(sample=["chain", "draw"])
    hurdle = draws["hurdle_coef"].values
    eta = draws["intercept"].values + table[posterior.names].to_numpy() @ draws["coef"].values
    odds = hurdle[0] + table[["x", "year"]].to_numpy() @ hurdle[1:]
    return expit(odds), table.t.to_numpy()[:, None] * np.exp(eta)


def means_by_hand(posterior, table):
    probability, rate = parts_by_hand(posterior, table)
    return probability * rate / -np.expm1(-rate)


# pscl 1.5.9: hurdle(mdvis ~ idp + disea + physlm | lncoins + disea, dist=…), on every tenth row
VISITS, OF_VISITS = randhie.load_pandas().data[::10], "mdvis ~ idp + disea + physlm"
PSCL_HURDLE = [0.310931017, -0.086710210, 0.067512033], [0.1069256, 0.0249803, 0.0085672]
PSCL = {  # the coefficients, 1/theta, and the predictions for the second and third rows
    "poisson": ([1.031456124, -0.038573155, 0.025302843, 0.293409343], None, [2.7264, 3.0280]),
    "negative_binomial": (
        [0.423993235, -0.027293376, 0.030930599, 0.369767957],
        1.996848,
        [2.7567, 3.0616],
    ),
}


@pytest.mark.parametrize("family", PSCL)
def test_the_map_is_pscls(family):
    """The hurdle's prior moves its coefficients by under a fiftieth of a standard error."""
    coef, dispersion, predicted = PSCL[family]
    model = br.LeastSquares(family=br.Hurdle(family, "lncoins + disea"), dispersion=dispersion)
    estimate = model.map(OF_VISITS, VISITS)
    assert_allclose([estimate.intercept, *estimate.coef], coef, atol=2e-6)
    assert_allclose((estimate.hurdle_coef - PSCL_HURDLE[0]) / PSCL_HURDLE[1], 0, atol=0.02)
    assert_allclose(estimate.predict(VISITS[1:3]), predicted, rtol=5e-4)
    assert estimate.check().ok


def test_the_gamma_map_is_glmmtmbs():
    """That is with ziGamma(link="log"), whose log odds are those of a zero, on every fourth row."""
    table, hurdle = fair.load_pandas().data[::4], br.Hurdle("gamma", "religious + rate_marriage")
    model = br.LeastSquares(family=hurdle, dispersion=0.88794954)
    estimate = model.map("affairs ~ rate_marriage + yrs_married", table)
    assert_allclose([estimate.intercept, *estimate.coef], [2.087248, -0.141949, -0.086559], 0, 2e-5)
    errors = (estimate.hurdle_coef - np.array([2.999910, -0.381612, -0.705136])) / [
        0.29088,
        0.06734,
        0.05944,
    ]
    assert_allclose(errors, 0, atol=0.02)
    assert_allclose(estimate.predict(table[:3]), [1.051909, 0.523125, 2.249389], rtol=1e-3)


def test_check_sees_a_wrong_hurdle(posterior):
    estimate = posterior.map_estimate
    assert estimate.check().ok
    wrong = estimate._problem.condition({"hurdle_coef": estimate.hurdle_coef.values + 1e-6})
    assert not type(estimate)._at(wrong, estimate._mode).check().ok


def test_predictions_and_the_likelihood_go_through_both_parts(posterior):
    new = TABLE[:30]
    means, (probability, rate) = means_by_hand(posterior, new), parts_by_hand(posterior, new)
    assert_allclose(posterior.predict(new)["mean"], means.mean(axis=1), rtol=1e-9)
    assert_allclose(posterior.predict_draws(new).values.reshape(-1, 30).T, means, rtol=1e-9)
    assert_allclose(np.exp(posterior.predict_draws(new, scale="link").values[0, 0]), rate[:, 0])
    drawn = posterior.predict_draws(new, observation=True).values
    assert_mean(drawn.mean(axis=2), means.mean())
    assert_mean((drawn > 0).mean(axis=2), probability.mean())

    y, count = new.y.to_numpy()[:, None], stats.poisson(rate)
    mass = np.where(y > 0, probability * count.pmf(y) / count.sf(0), 1 - probability)
    fit = posterior._fit
    assert_allclose(fit.predictor.log_likelihood(fit.problem.rows.take(slice(30))), np.log(mass))
    with pytest.raises(br.InputError, match="no column 'year'"):
        posterior.predict(new.drop(columns="year"))


@pytest.mark.parametrize("column", ["x", "z", "year"])
def test_effects_are_on_the_overall_mean(posterior, column):
    """The rows are many enough for a subsample, whose error is a few hundredths of an sd."""
    low, high = TABLE[column].quantile([0.25, 0.75])

    def change(below, above):
        lower, upper = (TABLE.assign(**{column: value}) for value in (below, above))
        return np.mean(means_by_hand(posterior, upper) - means_by_hand(posterior, lower), axis=0)

    slope = change(TABLE[column] - 1e-4, TABLE[column] + 1e-4) / 2e-4
    for found, draws in [
        (posterior.marginal_effects(column), slope),
        (posterior.marginal_means(column, at=[low, high], pairwise=True), change(low, high)),
    ]:
        assert_allclose(
            found[["mean", "sd"]].iloc[0], [draws.mean(), draws.std()], 0, 0.05 * draws.std()
        )


def test_the_summary_shows_the_parts_apart(posterior):
    labels = ["(hurdle: intercept)", "(hurdle: x)", "(hurdle: year)"]
    summary, printed = posterior.summary(), repr(posterior)
    assert list(summary.index) == ["(intercept)", "x", "z", *labels]
    assert printed.index("How large y is") < printed.index("\nz ") < printed.index("Whether y is")
    assert printed.index("Whether y is") < printed.index("\nyear ")
    assert "Diagnostics are fine" in printed
    assert_allclose(summary["map"][labels], posterior.map_estimate.hurdle_coef)
    assert_allclose(posterior.summary(exponentiate=True)["map"], np.exp(summary["map"]))
    a, *slopes = summary["mean"][labels]
    columns = TABLE[["x", "year"]]
    per_sd = [a + columns.mean() @ slopes, *(columns.std(ddof=0) * slopes)]
    assert_allclose(posterior.summary(standardized=True)["mean"][labels], per_sd)
    assert_allclose(posterior.derive(lambda p: p["(hurdle: x)"])["mean"], slopes[0])
    assert list(posterior.compare_map().index) == list(summary.index)


def test_the_hurdles_prior_ignores_origins_units_and_the_first_level():
    def predictions(terms, table):
        return (
            br.LeastSquares(family=br.Hurdle("poisson", terms)).map("y ~ x", table).predict(table)
        )

    reordered = SMALL.assign(g=pd.Categorical(SMALL.g, list("hgfedcba")))
    assert_allclose(predictions("year + g", SMALL), predictions("I(1e6 - 9 * year) + g", reordered))


def test_intercepts_alone_give_the_mean_and_the_share_of_zeros():
    plain = br.LeastSquares(family=br.Hurdle("poisson", "1"))
    flat = TABLE.assign(
        y=(TABLE.y > 0) * above_zero(np.random.default_rng(0), "poisson", np.ones(2400))
    )
    estimate = plain.fit("y ~ 1", flat, draws=500, chains=2).map_estimate
    assert_allclose(estimate.predict(flat[:1]), flat.y.mean(), rtol=1e-3)
    assert_allclose(expit(estimate.hurdle_coef), np.mean(flat.y > 0), rtol=1e-3)


def test_counts_are_repeated_rows_and_a_path_has_the_map():
    model, formula = br.Lasso(family=POISSON, penalty=20.0, standardize=False), "y ~ x + z"
    counted = model.map(formula, SMALL, counts="k")
    repeated = model.map(formula, SMALL.loc[SMALL.index.repeat(SMALL.k)])
    assert_allclose(counted.coef, repeated.coef)
    assert_allclose(counted.hurdle_coef, repeated.hurdle_coef)
    path = model.path(formula, SMALL, counts="k", penalties=[1.0, 20.0, 1e4])
    assert_allclose(path.coef[1], counted.coef, atol=1e-6)
    assert path.cv_error[1] < path.cv_error[2]
    assert "hurdle is the same at every penalty" in " ".join(repr(path).split())


@pytest.mark.parametrize(
    ("terms", "formula", "message"),
    [
        ("x + (1 | g)", "y ~ x", "hurdle's terms .* cannot have a random effect"),
        ("s(x)", "y ~ x", "hurdle's terms cannot hold the smooth"),
        ("offset(log(t))", "y ~ x", "Write the log exposure as a term"),
        ("0 + x", "y ~ x", "always have an intercept"),
        ("I(0 * x)", "y ~ x", "is constant, which only repeats"),
        ("x", "I(0 * y) ~ x", "zero in every row"),
        ("x", "I(1 * (y > 0)) ~ x", "is at most 1 in every row"),
        ("x", "I(y * (g != 'b')) ~ g", r"only the \d+ row.* above zero.*'g\[T.b\]'"),
        ("x", "I(np.minimum(y, 1 + 99 * (g != 'b'))) ~ g", r"'g\[T.b\]' identify rows"),
        ("x", "cost ~ x", "whole number"),
    ],
)
@pytest.mark.filterwarnings("ignore:The predictors use")
def test_refusals(terms, formula, message):
    with pytest.raises(br.InputError, match=message):
        br.LeastSquares(family=br.Hurdle("poisson", terms)).map(formula, SMALL)


def test_other_refusals_name_the_hurdle(posterior):
    for call, message in [
        (lambda: br.Hurdle("binomial", "x"), "hurdle's family"),
        (lambda: br.Hurdle("gamma", ""), "'~ 1'"),
        (lambda: br.Ridge(family="hurdle_poisson"), "use a Hurdle"),
        (lambda: br.Ridge(family=POISSON, dispersion=1.0), "dispersion is for"),
        (lambda: br.SpikeSlab(family=POISSON), "Hurdle"),
        (lambda: br.Ridge(family=POISSON).map("y ~ x", SMALL, weights="t"), "Hurdle"),
        (lambda: br.Ridge(family="gamma").map("cost ~ x", SMALL), r"Hurdle\('gamma', terms\)"),
        (lambda: posterior.inverse_predict(2.0, column="x"), "cannot invert a Hurdle"),
    ]:
        with pytest.raises(br.InputError, match=message):
            call()


@pytest.mark.filterwarnings("ignore:The counts are overdispersed")
def test_overdispersion_does_not_hide_excess_zeros_and_the_remedy_clears_both():
    plain = br.LeastSquares(family="poisson").fit(FORMULA, TABLE, draws=500, chains=2)
    assert [finding.code for finding in findings(plain._fit)] == ["overdispersion", "zeros"]
    assert len({finding.remedy.words for finding in findings(plain._fit)}) == 1
    mended = plain.apply_remedy(1)
    assert mended.model.family == br.Hurdle("poisson", "x + z + log(t)")
    assert not findings(mended._fit)
    table = br.compare({"plain": plain, "hurdle": mended})
    assert table["elpd_diff"]["plain"] < -5 * table["diff_se"]["plain"]


def test_a_hurdle_that_lacks_a_term_of_the_formula_is_told():
    model = br.LeastSquares(family=br.Hurdle("poisson", "year"))
    lacking = model.fit(FORMULA, TABLE, draws=500, chains=2)
    assert [finding.code for finding in findings(lacking._fit)] == ["hurdle terms"]
    mended = lacking.apply_remedy()
    assert mended.model.family.terms == "year + x"
    assert not findings(mended._fit)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "formula"),
    [
        (br.Ridge(family=br.Hurdle("negative_binomial", "x + z")), "spread ~ x + z + (1 | g)"),
        (br.Lasso(family=br.Hurdle("gamma", "~ 1")), "cost ~ x + z + offset(log(t))"),
    ],
    ids=["negative binomial", "gamma"],
)
@pytest.mark.filterwarnings("ignore::bayesreg.ModelWarning")
def test_the_parts_sampled_apart_are_the_posterior_of_the_plain_function(model, formula):
    ours, plain = (
        model.fit(formula, SMALL).draws,
        plain_nuts(model, formula, SMALL, draws=1000, acceptance=0.9),
    )
    for site in ("intercept", "coef", "hurdle_coef", "dispersion"):
        assert_same_posterior(ours[site].values, plain[site])


@pytest.mark.slow
def test_the_plain_function_simulates_the_model():
    model = br.LeastSquares(family=br.Hurdle("negative_binomial", "x"), dispersion=1.5)
    estimate = model.map("spread ~ x", SMALL)
    values = {"intercept": estimate.intercept, "coef": estimate.coef}
    values["hurdle_coef"] = estimate.hurdle_coef.to_numpy()
    with jax.enable_x64(True):
        function, data = model.numpyro_model("spread ~ x", SMALL)
        copies = {name: np.stack([value] * 500) for name, value in values.items()}
        y = np.asarray(Predictive(function, copies)(jax.random.key(0), **data | {"y": None})["y"])
    assert_mean(y.mean(axis=1)[None], estimate.predict(SMALL).mean())
    odds = values["hurdle_coef"][0] + values["hurdle_coef"][1] * SMALL.x
    assert_mean((y > 0).mean(axis=1)[None], expit(odds).mean())


@pytest.mark.slow
def test_the_report_gives_the_overall_mean_and_each_part(posterior, tmp_path):
    later, earlier = TABLE.assign(year=2004.0), TABLE.assign(year=1999.0)
    page = text(report(posterior, tmp_path, contrasts={"five years": (later, earlier)}))
    assert "What matters most among the values above zero" in page
    ratio = np.median(np.divide(*(means_by_hand(posterior, t).mean(0) for t in (later, earlier))))
    odds = np.exp(5 * np.median(posterior.draws["hurdle_coef"].sel(hurdle_term="year")))
    overall, in_parts = (float(part.split()[0]) for part in page.split("five years")[1:])
    assert_allclose([overall, in_parts], [ratio, odds], rtol=0.01)
    assert f"{np.sum(TABLE.y == 0):,} ({np.mean(TABLE.y == 0):.0%}) were zero" in page
    assert "year: 2003 against 1997" in page
    assert "followed a logistic regression on x and year" in page


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*counts are overdispersed")
def test_the_command_saving_and_scikit_learn(posterior, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE[["y", "x", "z", "year", "t"]].to_csv("table.csv", index=False)
    fit = ["fit", "table.csv", "--formula", FORMULA, "--model", "least-squares", "--json"]
    fit += ["--draws", "250"]
    assert main([*fit, "--hurdle-terms", "x"]) == 2
    assert "needs --family" in capsys.readouterr().err
    assert main([*fit, "--family", "poisson"]) == 0
    command = shlex.split(json.loads(capsys.readouterr().out)["next_command"])[1:]
    command[command.index("--hurdle-terms") + 1] = "x + year"
    assert main([*command, "--save", "fit.nc", "--effect", "year"]) == 0
    found, loaded = json.loads(capsys.readouterr().out), br.load("fit.nc")
    assert (found["family"], list(found["hurdle_coef"])) == ("poisson", ["intercept", "x", "year"])
    assert loaded.model == posterior.model
    assert_allclose(loaded.map_estimate.hurdle_coef, posterior.map_estimate.hurdle_coef)
    effect = loaded.marginal_effects("year", data=TABLE)["mean"].item()
    assert_allclose(found["marginal_effects"][0]["mean"], effect)
    assert main(["predict", "fit.nc", "table.csv", "--output", "out.csv"]) == 0
    assert_allclose(pd.read_csv("out.csv")["mean"], means_by_hand(loaded, TABLE).mean(axis=1))

    X = TABLE[["x", "z", "year"]]
    regressor = BayesRegressor(br.LeastSquares(family=br.Hurdle("poisson", [0, 2])), draws=250)
    predicted = regressor.fit(X, TABLE.y).predict(X[:5])
    assert_allclose(predicted, means_by_hand(regressor.posterior_, TABLE[:5].assign(t=1)).mean(1))


def test_a_column_of_the_hurdle_alone_is_watched_for_extrapolation(posterior, tmp_path):
    posterior.save(tmp_path / "fit.nc")
    for fit in (posterior, br.load(tmp_path / "fit.nc")):
        fit.predict(SMALL[:1])
        with pytest.warns(br.ModelWarning, match="far outside the training data in 'year'"):
            fit.predict(SMALL[:1].assign(year=20))


def test_a_hurdle_that_only_its_prior_bounds_gets_a_caution():
    def cautions(terms, table):
        fitted = br.LeastSquares(family=br.Hurdle("poisson", terms)).fit(FORMULA, table)
        return {finding.code: finding.column for finding in findings(fitted._fit)}

    table = TABLE[:600].assign(twin=lambda rows: rows.x + 1e-3 * rows.z)
    table["fee"] = (table.y > 0) & (table.index < 25)
    assert cautions("x + year + fee", table) == {"separated zeros": "fee"}
    table.loc[table.index[table.y == 0][:3], "fee"] = True
    assert cautions("x + twin + year + fee", table) == {}
    assert cautions("x", table[table.y > 0]) == {"no zeros": ""}
