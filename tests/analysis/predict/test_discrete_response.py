"""What follows a fit to a yes/no response or a count."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from report.reading import first_screen, numbers_after
from scipy import stats
from scipy.special import expit, logsumexp
from sklearn.metrics import brier_score_loss, roc_auc_score

import bayesreg as br
from bayesreg._analysis.checks.calibration import Forecasts
from bayesreg._analysis.checks.cautions import findings
from bayesreg._analysis.checks.residuals import quantile_residuals, validate
from bayesreg._cli import main

random = np.random.default_rng(3)
TABLE = pd.DataFrame({"x": random.normal(size=120), "n": random.integers(1, 30, 120)})
TABLE["won"] = random.binomial(TABLE.n, expit(TABLE.x - 1))
TABLE["ill"] = np.where(random.random(120) < expit(2 * TABLE.x), "yes", "no")
TABLE["claims"] = random.poisson(TABLE.n * np.exp(TABLE.x / 2) * random.gamma(3, 1 / 3, 120))
NEW = TABLE.head(6)
LOGISTIC = br.Ridge(family="binomial")


@pytest.fixture(scope="module")
def fits():
    counts = br.Ridge(family="negative_binomial")
    return {
        "ill": LOGISTIC.fit("ill ~ x", TABLE),
        "won": LOGISTIC.fit("won ~ x", TABLE, trials="n"),
        "claims": counts.fit("claims ~ x + offset(log(n))", TABLE),
    }


def laws(name, posterior, rows):
    """From the draws alone: the line, the mean and the law of y, by draw and row."""
    draws = {key: value.to_numpy().reshape(4000, -1) for key, value in posterior.draws.items()}
    eta, n = draws["intercept"] + draws["coef"] * rows.x.to_numpy(), rows.n.to_numpy()
    if name != "claims":
        return eta, expit(eta), stats.binom(n if name == "won" else 1, expit(eta))
    mean, alpha = n * np.exp(eta), draws["dispersion"]
    return np.log(mean), mean, stats.nbinom(1 / alpha, 1 / (1 + alpha * mean))


@pytest.mark.parametrize("name", ["ill", "won", "claims"])
def test_predictions_and_contrasts_are_on_the_scale_of_y(fits, name):
    posterior, options = fits[name], {"trials": "n"} if name == "won" else {}
    (eta, mean, law), table = laws(name, posterior, NEW), posterior.predict(NEW, **options)
    assert_allclose(table["mean"], mean.mean(axis=0))
    assert_allclose(table[["lower", "upper"]].T, np.quantile(mean, [0.025, 0.975], axis=0))
    assert_allclose(table["obs_sd"] ** 2, law.var().mean(0) + law.mean().var(0), rtol=1e-3)
    for column, level in (("obs_lower", 0.025), ("obs_upper", 0.975)):
        limit, error = table[column].to_numpy(), 4.5 * np.sqrt(0.025 / 4000)
        assert not np.any(limit % 1)
        assert np.all(law.cdf(limit - 1).mean(0) - error < level)
        assert np.all(level < law.cdf(limit).mean(0) + error)
    assert_allclose(posterior.predict(NEW[2:3], **options), table[2:3])
    link = posterior.predict(NEW, scale="link")
    assert_allclose(link["mean"], eta.mean(axis=0))
    assert link["obs_sd"].isna().all()
    assert_allclose(posterior.predict_draws(NEW).to_numpy().reshape(4000, -1), mean)
    drawn = posterior.predict_draws(NEW, observation=True, **options).to_numpy().reshape(4000, -1)
    assert np.all(np.abs(drawn.mean(0) - law.mean().mean(0)) < 4.5 * table["obs_sd"] / 4000**0.5)
    contrast = posterior.contrast(NEW[:2], NEW[2:], weights=1).iloc[0]
    assert_allclose(contrast["mean"], mean[:, :2].mean() - mean[:, 2:].mean())
    at_map = posterior.map_estimate.predict(NEW)
    assert_allclose(contrast["map"], at_map[:2].mean() - at_map[2:].mean())


def test_what_has_no_meaning_is_refused(fits):
    assert fits["won"].predict(NEW)["obs_upper"].isna().all()
    gaussian = br.Ridge().fit("claims ~ x", TABLE)
    for call, message in [
        (lambda: fits["won"].predict_draws(NEW, observation=True), "needs its 'trials'"),
        (lambda: fits["ill"].predict(NEW, weights=2), "no meaning"),
        (lambda: fits["claims"].predict(NEW, trials=2), "only under family='binomial'"),
        (lambda: fits["ill"].predict_draws(NEW, observation=True, scale="link"), "no value"),
        (lambda: fits["ill"].inverse_predict(1), "strictly between 0 and 1"),
        (lambda: br.compare({"a": fits["claims"], "b": gaussian}), "density"),
        (lambda: br.compare({"a": fits["claims"], "b": fits["won"]}), "different rows or resp"),
    ]:
        with pytest.raises(br.InputError, match=message):
            call()


@pytest.mark.parametrize("name", ["ill", "won", "claims"])
def test_loo_folds_and_arviz_score_the_probability_of_y(fits, name):
    posterior = fits[name]
    y = (TABLE.ill == "yes" if name == "ill" else TABLE[name]).to_numpy()
    density = laws(name, posterior, TABLE)[2].logpmf(y)
    data = posterior.to_arviz(log_likelihood=True, predictive=True)
    assert_allclose(data.log_likelihood["y"].to_numpy().reshape(4000, -1), density, atol=1e-9)
    plain = -np.sum(logsumexp(-density, axis=0) - np.log(4000))
    assert_allclose(br.compare({name: posterior})["elpd"], plain, atol=0.2)
    held = posterior.cross_validate([(np.arange(3, 120), np.arange(3))])
    assert_allclose(held.elpd, -np.sum(logsumexp(-density[:, :3], 0) - np.log(4000)), atol=0.15)
    assert stats.kstest(quantile_residuals(posterior._fit, np.arange(120)), "norm").pvalue > 0.01


@pytest.mark.parametrize(("name", "rows"), [("ill", False), ("won", True), ("claims", True)])
def test_saving_and_the_report(fits, name, rows, tmp_path):
    posterior, page = fits[name], tmp_path / "report.html"
    posterior.save(tmp_path / "fit.nc", rows=rows)
    loaded = br.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(posterior)
    assert loaded.model == posterior.model
    assert loaded.predict(NEW).equals(posterior.predict(NEW))
    loaded.report(page, new_data=NEW, contrasts={"up": (NEW.assign(x=1), NEW.assign(x=0))})
    text, ratio = page.read_text("utf-8"), np.exp(np.median(posterior.draws["coef"]))
    assert numbers_after(" up ", first_screen(text), 1) == pytest.approx([ratio], abs=0.051)
    assert ("rate ratio" if name == "claims" else "odds ratio") in text
    assert ("percentage points" in text) == (name != "claims")

    assert ("passed its checks" in text) == rows
    assert ("Area under the ROC curve" in text) == (name == "won")
    for figure in (posterior.plot_fit(), posterior.plot_residuals(), posterior.plot_predictive()):
        figure.savefig(tmp_path / "figure.png")


def test_a_curve_is_drawn_on_the_first_screen(tmp_path):
    LOGISTIC.fit("ill ~ bs(x, df=4)", TABLE).report(tmp_path / "report.html")
    assert "<img" in (tmp_path / "report.html").read_text("utf-8").split("</header>")[0]


def test_discrimination_is_scikit_learns(fits):
    fit = fits["won"]._fit
    forecasts = Forecasts.of(fit, validate(fit).held)
    y, weights = (
        np.repeat([1, 0], len(forecasts.y)),
        np.r_[forecasts.y, forecasts.size - forecasts.y],
    )
    auc = roc_auc_score(y, np.tile(forecasts.rank, 2), sample_weight=weights)
    assert_allclose(forecasts.auc, auc)
    y, p = np.repeat([1, 0], 120), np.tile(forecasts.predicted[:120], 2)
    weights = np.r_[TABLE.won, TABLE.n - TABLE.won]
    assert_allclose(forecasts.auc, roc_auc_score(y, p, sample_weight=weights), atol=0.005)
    brier = brier_score_loss(y, p, sample_weight=weights)
    assert_allclose(forecasts.brier(forecasts.predicted), brier)
    assert_allclose(forecasts.bins().size @ forecasts.bins().observed, TABLE.won.sum())


def test_like_rows_are_not_sorted_by_their_own_outcomes():
    """Each outcome moves its row's left-out prediction, which is all that tells like rows apart."""
    fit = LOGISTIC.fit("ill ~ I(x > 0)", TABLE)._fit
    validation = validate(fit)
    assert not findings(fit)
    forecasts = Forecasts.of(fit, validation.held)
    bins = forecasts.bins()
    assert np.all(np.abs(bins.observed - bins.predicted) < 2 * bins.error)
    assert_allclose(forecasts.auc, roc_auc_score(TABLE.ill == "yes", TABLE.x > 0), atol=0.07)


@pytest.mark.slow
def test_a_bend_a_tight_prior_and_spare_zeros_are_found():
    random = np.random.default_rng(0)
    bent = TABLE.assign(ill=random.random(120) < expit(3 * TABLE.x**2 + TABLE.x - 3))
    zeros = TABLE.assign(claims=random.poisson(12, 120) * (random.random(120) < 0.7))
    timid = br.Ridge(family="binomial", prior_scale=0.07)
    for posterior, code in [
        (LOGISTIC.fit("ill ~ x", bent), "curvature"),
        (LOGISTIC.fit("ill ~ bs(x, df=4)", bent), None),
        (timid.fit("ill ~ x", TABLE), "shrinkage"),
        (timid.fit("ill ~ x + I(x / 9)", pd.concat([TABLE[["ill", "x"]]] * 3)), "calibration"),
        (br.Ridge(family="negative_binomial").fit("claims ~ x", zeros), "zeros"),
    ]:
        found = findings(posterior._fit)
        assert code in ([finding.code for finding in found] or [None])


def test_the_command(fits, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("table.csv", sep=";", index=False)
    fit = ["fit", "table.csv", "--family", "binomial", "--model", "ridge", "--json"]
    assert main([*fit, "--formula", "ill ~ x"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert (found["family"], found["event"], found["sigma"]) == ("binomial", "yes", None)
    assert_allclose(found["coef"]["x"]["mean"], fits["ill"].coef[0], atol=0.05)
    assert main([*fit, "--formula", "won ~ x", "--trials", "n", "--save", "fit.nc"]) == 0
    assert main(["predict", "fit.nc", "table.csv", "--output", "out.csv"]) == 0
    written, expected = (
        pd.read_csv("out.csv", sep=";"),
        br.load("fit.nc").predict(TABLE, trials="n"),
    )
    assert_allclose(written[expected.columns], expected)
    assert main([*fit, "--formula", "ill ~ x", "--stream"]) == 2
    assert "needs all rows at once" in capsys.readouterr().err
