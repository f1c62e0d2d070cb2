"""Ordered responses, against R's polr and clmm, and against the cumulative logit written out."""

import json
from dataclasses import replace

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from report.reading import first_screen, numbers_after, report, text
from scipy.special import expit
from support import assert_same_posterior, numpyros_draws

import bayesreg as br
from bayesreg._analysis.validation.loo import leave_out
from bayesreg._cli import main
from bayesreg._engine import route
from benchmarks.cautions import ratings

# Randall's (1989) ratings of the bitterness of wine, as R's package ordinal has them.
RATINGS = "233444551213235423325544323232532343333332322454112223232223333412323244"
NAMES = ["none", "slight", "medium", "strong", "intense"]
WINE = pd.DataFrame(
    {
        "rating": list(map(int, RATINGS)),
        "temp": np.tile(np.repeat(["cold", "warm"], 4), 9),
        "contact": np.tile(np.repeat(["no", "yes"], 2), 18),
        "judge": np.repeat(np.arange(9), 8),
    }
)
WINE["bitter"] = pd.Categorical.from_codes(WINE.rating - 1, NAMES, ordered=True)
WINE["word"] = WINE.bitter.astype(str)
FLAT, FORMULA = br.LeastSquares(family="ordinal"), "bitter ~ temp + contact"
POLR = [-1.34438342, 1.25080881, 3.46688695, 5.00640423, 2.50310205, 1.52779766]


def by_hand(eta, thresholds):
    """The probabilities of the levels, along a new last axis."""
    return np.diff(expit(thresholds - eta[..., None]), prepend=0, append=1)


@pytest.fixture(scope="module")
def posterior():
    return FLAT.fit(FORMULA, WINE)


@pytest.mark.parametrize(
    "data",
    [
        (FORMULA, WINE),
        ("rating ~ temp + contact", WINE),
        (f"C(word, levels={NAMES}) ~ temp + contact", WINE),
        (WINE[["temp", "contact"]], WINE.bitter),
        (WINE[["temp", "contact"]], pd.Categorical(6 - WINE.rating, [5, 4, 3, 2, 1], True)),
        (WINE[["temp", "contact"]], 10 * WINE.rating.to_numpy()),
    ],
)
def test_the_map_is_polrs_however_the_levels_are_written(data):
    estimate = FLAT.map(*data)
    assert_allclose([*estimate.thresholds, *estimate.coef], POLR, atol=1e-6)
    assert estimate.intercept == 0
    fitted = [0.20679013, 0.57064971, 0.19229094, 0.02361882, 0.00665041]
    assert_allclose(estimate.predict(WINE)[0], fitted, atol=1e-7)
    assert_allclose(estimate.predict(WINE, scale="link")[[0, 7]], [0, sum(POLR[4:])], atol=1e-6)


@pytest.mark.parametrize(
    ("model", "formula", "message"),
    [
        (FLAT, "word ~ temp", r"alphabet is not an order.*C\(word, levels="),
        (FLAT, "C(rating, levels=[1, 2, 3, 4, 5, 6]) ~ temp", "No row .* level 6 of 'rating'"),
        (FLAT, "C(rating, levels=[1, 2, 3, 4]) ~ temp", "has '5', which is not among its levels"),
        (FLAT, "I(rating / 2) ~ temp", "is 1.5 in row 1"),
        (FLAT, "I(rating > 2) ~ temp", "three or more levels.*binomial"),
        (FLAT, "bitter ~ 0 + temp", "thresholds take the intercept's place"),
        (FLAT, "bitter ~ rating", "'rating' separate the outcomes"),
        (FLAT, "bitter ~ temp + I(rating > 3)", "separate the outcomes"),
        (br.Ridge(), FORMULA, "family='ordinal'"),
        (br.Ridge(family="binomial"), FORMULA, "family='ordinal'"),
        (br.Ridge(family="poisson"), f"C(word, levels={NAMES}) ~ temp", "family='ordinal'"),
    ],
)
def test_refusals_name_their_remedy(model, formula, message):
    with pytest.raises(br.InputError, match=message):
        model.map(formula, WINE)


def test_a_skipped_number_is_pointed_out():
    with pytest.warns(br.ModelWarning, match="No row has 'rating' between 4 and 9"):
        FLAT.map("rating ~ temp", WINE.replace({"rating": {5: 9}}))


def test_the_lassos_map_and_path_are_optimal_in_the_thresholds_too():
    table = ratings(np.random.default_rng(0), 200).assign(k=lambda t: 1 + t.site % 3, o=0.3)
    model, formula = br.Lasso(family="ordinal", penalty=40, standardize=False), "y ~ x + z + f"
    estimate = model.map(f"{formula} + offset(o * z)", table, counts="k")
    X = np.c_[table.x, table.z, pd.get_dummies(table.f)].astype(float)

    def objective(at):
        thresholds, coef = np.split(at, [3])
        each = by_hand(X @ coef + 0.3 * table.z.to_numpy(), thresholds)[table.index, table.y - 1]
        return -2 * table.k @ np.log(each) + 40 * np.abs(coef).sum()

    best = np.r_[estimate.thresholds, estimate.coef]
    steps = 1e-5 * np.r_[np.eye(8), -np.eye(8)]
    assert min(objective(best + step) for step in steps) > objective(best)
    assert 0 < np.count_nonzero(estimate.coef) < 5
    assert estimate.check().ok
    gaps = 1.001 * estimate._problem.likelihood.hyperparameters["gaps"]
    assert not replace(estimate, _problem=estimate._problem.condition({"gaps": gaps})).check().ok
    path = model.path(f"{formula} + offset(o * z)", table, counts="k", penalties=[5, 40, 1e4])
    assert_allclose(np.r_[path.thresholds[1], path.coef[1]], best, atol=1e-7)
    assert path.cv_error.argmax() == 2


def test_results_follow_from_the_draws_of_the_thresholds(posterior):
    draws = posterior.draws
    thresholds, coef = (np.concatenate(draws[name].values) for name in ("threshold", "coef"))
    summary = posterior.summary(exponentiate=True)
    assert summary.index[0] == "(threshold none|slight)"
    assert_allclose(summary["mean"], np.exp(np.c_[thresholds, coef]).mean(axis=0))
    assert_allclose(summary["map"], np.exp(POLR), 1e-6)

    def of(table):
        eta = np.c_[table.temp == "warm", table.contact == "yes"] @ coef.T
        return by_hand(eta, thresholds)  # by row, draw and level

    table = posterior.predict(WINE[5:7])
    assert table.index.tolist() == [(row, level) for row in (5, 6) for level in NAMES]
    assert_allclose(table["upper"], np.quantile(of(WINE[5:7]), 0.975, axis=1).ravel())
    assert_allclose(posterior.predict(WINE[7:8], scale="link")["mean"], coef.sum(axis=1).mean())
    assert set(posterior.predict_draws(WINE[:3], observation=True).values.flat) == set(NAMES)

    warm, cold = WINE.assign(temp="warm"), WINE.assign(temp="cold")
    difference = (of(warm) - of(cold)).mean(axis=0)
    for effects in (
        posterior.marginal_effects("temp"),
        posterior.marginal_means("temp", pairwise=True),
        posterior.contrast(warm, cold),
    ):
        assert effects.index.get_level_values(-1).tolist() == NAMES
        assert_allclose(effects["lower"], np.quantile(difference, 0.025, axis=0))
    means = posterior.marginal_means("temp", by="contact").loc["warm", "no"]
    assert_allclose(means["mean"], of(WINE[4:5]).mean(axis=(0, 1)))
    on_link = posterior.marginal_means("temp", scale="link")["mean"]
    assert_allclose(on_link, np.array([[0, 0.5], [1, 0.5]]) @ posterior.coef)
    for refused in (posterior.select, lambda: posterior.inverse_predict(2)):
        with pytest.raises(br.InputError, match="family='ordinal'"):
            refused()


def test_a_saved_fit_and_its_report_give_the_same_answers(posterior, tmp_path):
    posterior.save(tmp_path / "fit.nc", rows=True)
    saved = br.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(saved.summary(), posterior.summary())
    pd.testing.assert_frame_equal(saved.predict(WINE), posterior.predict(WINE))
    page = report(saved, tmp_path, new_data=WINE[:2])
    shown = numbers_after("warm against cold (36 and 36 cases)", first_screen(page), 9)
    effects = 100 * posterior.marginal_effects("temp")[["mean", "lower", "upper"]].to_numpy()
    assert_allclose(shown[3:], effects[[0, -1]].ravel(), atol=0.5)
    assert "check() passed" in text(page)
    assert "The thresholds and the coefficients had flat priors." in text(page)


@pytest.mark.slow
def test_the_command_fits_and_predicts_by_level(posterior, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    WINE[["word", "temp", "contact"]].to_csv("wine.csv", index=False)
    flags = [
        "--family=ordinal",
        "--model=least-squares",
        "--effect=temp",
        "--save=fit.nc",
        "--json",
    ]
    assert main(["fit", "wine.csv", "--formula", f"C(word, levels={NAMES}) ~ .", *flags]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["levels"] == NAMES == [row["level"] for row in result["marginal_effects"]]
    assert_allclose(result["thresholds"]["none|slight"]["map"], POLR[0], 1e-6)
    assert main(["predict", "fit.nc", "wine.csv", "--output", "out.csv"]) == 0
    written = pd.read_csv("out.csv", keep_default_na=False)
    assert written.level.tolist() == NAMES * len(WINE)
    assert written.temp.tolist() == WINE.temp.repeat(5).tolist()
    assert_allclose(written["mean"], posterior.predict(WINE)["mean"])


def written_out(X, y, judge=None):
    ordered = dist.ImproperUniform(dist.constraints.ordered_vector, (), (int(y.max()),))
    thresholds = numpyro.sample("threshold", ordered)
    eta = X @ numpyro.sample("coef", dist.Normal(0, 2).expand([X.shape[1]]).to_event())
    if judge is not None:
        sd = numpyro.sample("sd judge", dist.HalfNormal(2.5))
        eta += sd * numpyro.sample("z", dist.Normal().expand([9]).to_event())[judge]
    numpyro.sample("y", dist.OrderedLogistic(eta, thresholds), obs=y)


@pytest.mark.slow
def test_random_effects_agree_with_numpyro_and_with_clmm():
    X = np.c_[WINE.temp == "warm", WINE.contact == "yes"] * 1.0
    table = WINE.assign(warm=X[:, 0], yes=X[:, 1])
    formula = "rating ~ warm + yes + (1 | judge)"
    ours = br.Ridge(family="ordinal", prior_scale=2.0).fit(formula, table)
    data = {"X": X, "y": WINE.rating.to_numpy() - 1, "judge": WINE.judge.to_numpy()}
    plain = numpyros_draws(lambda: written_out(**data), {}, 4000)
    for name in ("threshold", "coef", "sd judge"):
        assert_same_posterior(ours.draws[name], plain[name])
    assert ours.map_estimate.check().ok
    # With 9 judges, a posterior mean lies a little further from zero than the maximum likelihood.
    summary = FLAT.fit(formula, table).summary()[:6]
    clmm = np.array([-1.62348745, 1.51279604, 4.22705345, 6.08615228, 3.06189099, 1.83343337])
    errors = np.array([0.683386, 0.604438, 0.808979, 0.971940, 0.595076, 0.512171])
    assert np.all(np.abs(summary["mean"] - clmm) < 0.6 * errors)
    assert_allclose(summary["sd"], errors, 0.3)


@pytest.mark.slow
def test_the_surrogate_for_many_rows_gives_the_posterior_of_the_rows(monkeypatch):
    table, model = ratings(np.random.default_rng(1), 1500), br.Ridge(family="ordinal")
    quick = model.fit("y ~ x + f", table, draws=2500)
    monkeypatch.setattr(route, "_LEAST_ROWS", np.inf)
    by_row = model.fit("y ~ x + f", table, draws=2500)
    assert quick.diagnostics.route.startswith("Resampling")
    assert "row by row" in by_row.diagnostics.route
    for part in (lambda d: d.threshold, lambda d: d.threshold.diff("between"), lambda d: d.coef):
        assert_same_posterior(part(quick.draws), part(by_row.draws))

    # So many rows are subsampled for an average.
    draws = quick.predict_draws(table.assign(f="a")).mean("row")
    means = quick.marginal_means("f", at=["a"])
    assert_allclose(means["mean"].sum(), 1)
    assert_allclose(means["sd"], draws.std(("chain", "draw")), 0.03)
    assert np.all(np.abs(means["mean"] - draws.mean(("chain", "draw")).values) < 0.1 * means["sd"])


@pytest.mark.slow
def test_loo_agrees_with_refits_which_keep_a_levels_only_row(posterior):
    rows = [0, 6, 8, 20, 44]
    refits = posterior.cross_validate([(np.delete(np.arange(72), i), [i]) for i in rows])
    assert_allclose(leave_out(posterior._fit).elpd[rows], refits.predictions["elpd"], atol=0.06)
    rare = WINE.drop(WINE.index[WINE.rating == 5][1:])
    with pytest.warns(br.ModelWarning, match=r"1 row\(s\) are not scored"):
        br.Ridge(family="ordinal").fit(FORMULA, rare).cross_validate(3)


@pytest.mark.slow
def test_the_caution_names_the_predictor_whose_odds_are_not_proportional():
    for seed in range(2):
        table = ratings(np.random.default_rng(seed), 600, spread=0.6)
        fit = br.Ridge(family="ordinal").fit("y ~ x + z + f", table)
        (caution,) = fit.diagnostics.cautions
        assert caution.startswith("The odds are not proportional in x: its effect on whether y is")


def test_compare_and_cross_validate_know_that_levels_have_only_an_order(posterior):
    table = WINE.assign(count=WINE.rating.map({1: 0, 2: 1, 3: 3, 4: 6, 5: 12}))
    counted = br.LeastSquares(family="negative_binomial").fit("count ~ temp + contact", table)
    scores = br.compare({"levels": posterior, "counts": counted})["elpd"]
    for name, fit in (("levels", posterior), ("counts", counted)):
        assert scores[name] == pytest.approx(leave_out(fit._fit).elpd.sum())
    with pytest.raises(br.InputError, match="a probability and which a density"):
        br.compare({"levels": posterior, "amounts": br.LeastSquares().fit("rating ~ temp", WINE)})
    with pytest.raises(br.InputError, match="different rows or responses"):
        br.compare({"levels": posterior, "others": FLAT.fit(FORMULA, WINE[::-1])})
    assert "errors are in steps between the levels of bitter" in str(posterior.cross_validate(2))


def test_a_report_without_rows_gives_only_differences_of_the_log_odds(tmp_path):
    fitted = FLAT.fit("bitter ~ temp + panel", WINE.assign(panel=np.resize(list("abc"), 72)))
    fitted.save(tmp_path / "fit.nc")
    whole, loaded = (text(report(p, tmp_path)) for p in (fitted, br.load(tmp_path / "fit.nc")))
    for words in ("The levels of panel", "Points are"):
        assert words in whole
        assert words not in loaded
    assert "adjusted log odds" not in loaded
    for page in (whole, loaded):
        odds_ratio = numbers_after("temp: warm against cold (36 and 36 cases)", page)[0]
        assert odds_ratio == pytest.approx(np.exp(np.median(fitted.draws["coef"][..., 0])), 0.1)


def test_the_command_names_the_level_from_which_effects_are_measured(tmp_path, capsys):
    WINE.to_csv(path := tmp_path / "wine.csv", index=False)
    flags = ["--family=ordinal", "--model=least-squares", "--effect=temp"]
    assert main(["fit", str(path), "--formula", "rating ~ temp + contact", *flags]) == 0
    assert "Each is the difference from temp = cold." in capsys.readouterr().out
