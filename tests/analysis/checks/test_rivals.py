"""Causes that share a symptom compete, and no remedy leaks the outcome."""

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import block_diag, toeplitz
from scipy.optimize import minimize_scalar
from scipy.special import expit

import bayesreg as br
from bayesreg._analysis.checks.autocorrelation import autocorrelation
from bayesreg._analysis.checks.cases import Cases
from bayesreg._analysis.checks.cautions import findings
from bayesreg._analysis.checks.clusters import missing_random_effects
from bayesreg._analysis.checks.rivals import gains
from bayesreg._analysis.checks.trial import Trial
from benchmarks.cautions import autoregressive, line

pytestmark = pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")


def fitted(formula, table, **options):
    return br.Ridge(**options).fit(formula, table, draws=500, chains=2)


def remedies(formula, table, **options):
    found = findings(fitted(formula, table, **options)._fit)
    return [finding.remedy.words if finding.remedy else None for finding in found]


def panel(series, steps, rho, sd=0.0, seed=0):
    random = np.random.default_rng(seed)
    errors = [autoregressive(random, steps, rho) + sd * random.normal() for _ in range(series)]
    g, t = np.divmod(np.arange(series * steps), steps)
    return line(random, series * steps, np.concatenate(errors), g=g, t=t)


def test_the_gains_are_those_of_dense_restricted_likelihoods():
    table = panel(20, 5, 0.3, sd=1.0)
    fit = fitted("y ~ x", table)._fit
    cases = Cases.of(fit, Trial(fit.call, fit.problem))
    serial = next(r for r in autocorrelation(cases) if "'t' within" in r.explanation.finding.cause)
    (grouped,) = (r for r in missing_random_effects(cases) if r.explanation.finding.column == "g")
    X = np.column_stack([np.ones(100), table.x])

    def deviance(block):
        P = np.linalg.inv(V := block_diag(*[block] * 20))
        r = table.y - X @ np.linalg.solve(X.T @ P @ X, X.T @ P @ table.y)
        return np.linalg.slogdet(V)[1] + np.linalg.slogdet(X.T @ P @ X)[1] + 98 * np.log(r @ P @ r)

    blocks = lambda rho: toeplitz(rho ** np.arange(5)), lambda rho: rho + (1 - rho) * np.eye(5)
    least = [minimize_scalar(lambda r, b=b: deviance(b(r)), bounds=(0, 0.99)).fun for b in blocks]
    expected = (deviance(np.eye(5)) - np.array(least)) / 2
    np.testing.assert_allclose(gains(cases, [serial, grouped]), expected, atol=0.02)


@pytest.mark.parametrize("names", [("year", "firm"), ("q", "week"), ("b", "a")])
def test_the_values_decide_between_groups_and_series_and_not_their_names(names):
    time, series = names
    renamed = {"t": time, "g": series}
    serial = panel(10, 20, 0.8).rename(columns=renamed).sample(frac=1, random_state=0)
    assert remedies("y ~ x", serial) == [f"use noise=AR1Noise(time={time!r}, series={series!r})"]
    grouped = panel(10, 20, 0.0, sd=1.5).rename(columns=renamed)
    assert remedies("y ~ x", grouped) == [f"add (1 | {series}) to the formula"]


def test_one_series_is_not_cut_into_years_even_if_its_rows_are_shuffled():
    table = panel(1, 200, 0.9)[["x", "y"]]
    table = table.assign(year=2000 + table.index // 12, month=1 + table.index % 12)
    assert remedies("y ~ x", table) == ["use noise=AR1Noise()"]
    shuffled = fitted("y ~ x", table.sample(frac=1, random_state=0)).apply_remedy()
    expected = fitted("y ~ x", table, noise=br.AR1Noise()).summary()
    assert abs(shuffled.summary()["mean"] - expected["mean"]).lt(5 * expected.mcse).all()


@pytest.mark.slow
def test_a_panel_that_two_columns_key_and_an_index_of_times_are_checked():
    table = panel(10, 20, 0.8)
    keyed = table.assign(a=table.g // 2, b=table.g % 2).drop(columns="g")
    dated = panel(1, 200, 0.8)[["x", "y"]].set_axis(pd.date_range("2020", periods=200))
    for rows in (keyed, table.set_index(["g", "t"]), dated):
        after = fitted("y ~ x", rows.sample(frac=1, random_state=0)).apply_remedy()
        assert not after.diagnostics.cautions
        assert abs(after.summary().loc["(rho)", "mean"] - 0.8) < 0.1


@pytest.mark.slow
def test_nested_levels_beat_autocorrelation():
    random = np.random.default_rng(0)
    cell = np.arange(300) // 6
    noise = (
        random.normal(size=10)[cell // 5] + random.normal(size=50)[cell] + random.normal(size=300)
    )
    table = line(random, 300, noise, school=cell // 5, room=1 + cell % 5)
    for formula in ("y ~ x + (1 | school)", "y ~ x + (1 | school) + (1 | room)"):
        assert remedies(formula, table) == ["add (1 | school:room) to the formula"]


def test_a_random_slope_is_that_of_the_term_in_the_model():
    random = np.random.default_rng(0)
    g, x = np.arange(300) // 20, random.lognormal(size=300)
    y = random.normal(size=15)[g] + random.normal(size=15)[g] * np.log(x) + random.normal(size=300)
    (remedy,) = remedies("y ~ log(x) + (1 | g)", {"x": x, "y": y, "g": g})
    assert remedy == "write (1 + log(x) | g) in the formula, in place of (1 | g)"


@pytest.mark.slow
def test_no_column_that_leaks_the_outcome_is_a_grouping():
    random = np.random.default_rng(0)
    table = line(random, 300)
    rating = np.clip(np.round(table.y + random.normal(size=300)), -2, 3)
    table = table.assign(rating=rating, weight=np.round(10 * table.y), rank=table.y.rank())
    table["answer"] = np.where(table.y > 0, random.choice(["yes", "perhaps"], 300), "no")
    assert not remedies("y ~ x", table)
    table = table.drop(columns="y").assign(low=table.weight <= 0)
    assert not remedies("low ~ x", table, family="binomial")
    assert not remedies("I(answer != 'no') ~ x", table[["x", "answer"]], family="binomial")


def test_rows_that_are_sorted_by_a_measure_of_the_response_get_no_advice_about_time():
    random = np.random.default_rng(0)
    table = line(random, 300)
    table = table.iloc[np.argsort(table.y + 0.3 * random.normal(size=300))]
    assert not remedies("y ~ x", table.assign(id=np.arange(1001, 1301)))
    table["y"] = random.random(300) < expit(2 * table.y)
    (finding,) = findings(fitted("y ~ x", table, family="binomial")._fit)
    assert finding.remedy is None
    assert finding.advice.startswith("Look for what orders the rows")


def test_the_remedies_of_one_fit_can_be_combined():
    table = panel(10, 20, 0.7)
    y = np.exp(0.08 * table.t) * (table.y - 0.5 * table.x)
    table["y"] = y.clip(y.quantile(0.08))
    posterior = fitted("y ~ x + t", table)
    serial, spread, ties = findings(posterior._fit)
    assert serial.remedy.words == "use noise=AR1Noise(time='t', series='g')"
    assert spread.remedy.words == "use noise=AR1Noise(time='t', series='g', terms='t')"
    assert (ties.code, ties.remedy) == ("ties", None)
    with pytest.raises(br.InputError, match=r"No change .* Look at whether"):
        posterior.apply_remedy(2)


@pytest.mark.parametrize("name", ["price", "price (USD)"])
def test_the_scale_that_predicts_best_comes_first(name):
    random = np.random.default_rng(0)
    x, noise = random.uniform(1, 30, 300), random.normal(size=300)
    written = name if name.isidentifier() else f"`{name}`"
    for y, expected in [
        (np.exp(0.04 * x + 0.6 * noise), f"fit log({written}) as the response"),
        (np.exp(0.04 * x) * random.gamma(1.5, size=300), "use family='gamma'"),
        (x * (1 + 0.2 * noise), "use noise=NormalNoise(terms='log(x)')"),
    ]:
        assert remedies(f"{written} ~ x", {"x": x, name: y}) == [expected]


@pytest.mark.slow
def test_a_prior_that_shrinks_confounders_is_named_only_if_they_predict_the_column():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(300, 20))).add_prefix("z")
    shared = table.sum(axis=1)
    table["y"] = random.random(300) < expit(0.25 * shared)
    for size, expected in [(0.6, ["use treatment='x'"]), (0.0, [])]:
        table["x"] = 1.0 * (random.random(300) < expit(size * shared))
        assert remedies("y ~ .", table, family="binomial", unpenalized=["x"]) == expected


def test_one_gross_error_is_not_taken_for_a_group_or_a_changing_spread():
    table = panel(50, 4, 0.0)
    table.loc[7, "y"] = -9999.0
    assert remedies("y ~ x + C(t)", table) == ["use noise=StudentNoise()"]


def pupils():
    """Each school's classes of one year are alike, and only `rich` differs between schools."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({"school": np.arange(2400) // 60, "grade": np.arange(2400) % 4})
    table = table.assign(year=table.grade + random.uniform(0, 0.1, 2400))
    table["rich"] = random.normal(size=40)[table.school]
    classes = random.normal(0, 0.4, (40, 4))[table.school, table.grade]
    noise = random.normal(size=40)[table.school] + random.normal(size=2400)
    return table.assign(y=table.year + classes + noise).sample(frac=1, random_state=0)


def test_a_finer_grouping_names_the_interval_that_it_widens():
    posterior = br.LeastSquares().fit("y ~ year + rich + (1 | school)", pupils())
    cause = posterior.diagnostics.cautions[0]
    assert "(1 | school:grade)" in cause
    stated = float(cause.split("the interval for 'year' should be about ")[1].split()[0])
    ratios = posterior.apply_remedy().summary()["sd"] / posterior.summary()["sd"]
    assert ratios["year"] == pytest.approx(stated, rel=0.25)
    assert ratios["rich"] < 1.2


def test_a_near_copy_of_the_response_does_not_split_a_grouping():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"county": np.arange(1200) % 150})
    table["crimes"] = random.poisson(random.lognormal(0.5, 1.2, 150)[table.county])
    table["arrests"] = random.binomial(table.crimes, 0.85) + random.poisson(0.2, 1200)
    posterior = br.LeastSquares(family="poisson").fit("crimes ~ 1 + (1 | county)", table)
    assert not any("arrests" in text for text in posterior.diagnostics.cautions)
