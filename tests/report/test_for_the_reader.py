"""The analyst's choices, what the reader counts, and claims that the posterior must support."""

import re

import numpy as np
import pandas as pd
import pytest
from report.reading import first_screen, numbers_after, report, text, verdict

import bayesreg as br
from bayesreg._report import counting, forecast
from bayesreg._report.main_effect import MainEffect


def methods(page):
    return text(page.split("<h2>Methods</h2>")[1])


@pytest.fixture(scope="module")
def trial():
    """Forty patients have three visits each. The drug works only for women, whatever the age."""
    random = np.random.default_rng(0)
    patients = pd.DataFrame({"id": range(40), "age": random.uniform(20, 70, 40).round()})
    patients["arm"] = np.repeat(["control", "drug"], [22, 18])
    patients["sex"] = np.tile(["female", "male"], 20)
    table = patients.loc[patients.index.repeat(3)].assign(week=np.tile([0, 1, 2], 40))
    effect = 3 * ((table.arm == "drug") & (table.sex == "female")) + table.week / 2
    table["y"] = effect + random.normal(0, 0.5, 40)[table.id] + random.normal(0, 0.5, 120)
    formula = "y ~ arm * sex + arm * age + week + (1 | id)"
    return table.reset_index(drop=True), br.LeastSquares(treatment="arm").fit(formula, table)


def test_a_trial_counts_its_patients_and_gives_its_subgroups(trial, tmp_path):
    posterior, labels = trial[1], {"id": "patient", "(row)": "visit"}
    page = report(posterior, tmp_path, labels=labels, effects=["week"])
    top = first_screen(page)
    assert "120 visits from 40 patients" in top
    assert "drug against control (18 and 22 patients)" in top
    pairs = posterior.marginal_means("arm", by="sex", pairwise=True)[["mean", "lower", "upper"]]
    for sex in ("female", "male"):
        shown = numbers_after(f"where sex is {sex} (9 and 11 patients)", top)
        assert shown == pytest.approx(pairs.loc[f"drug, {sex} - control, {sex}"], abs=0.06)
    assert len(re.findall(r"where age is \d+ to \d+", top)) == 3
    assert "The effect of arm differs with sex." in top
    assert "The data do not show that the effect of arm differs with age." in top
    assert "week: each increase of 1" in top
    assert "sex: " not in top
    assert re.search(r"arm × age no clear effect up to [\d.]+", text(page))

    prose = methods(page)
    assert "on 4 predictors" in top
    assert "on 4 predictors (arm, sex, age and week)" in prose
    assert "a Gaussian random intercept for each patient" in prose
    assert not re.search(r"[_=~|]|\w\(", prose)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effects": ("arm", "sex")}, "must be a list"),
        ({"effects": [("arm", "sex", "age")]}, "must be a list"),
        ({"effects": ["Week"]}, "'week'"),
        ({"effects": [("week", "week")]}, "another column"),
        ({"accept": {7: "It is small."}}, "has the index 7"),
        ({"accept": {0: " "}}, "your reason"),
    ],
)
def test_a_mistake_in_the_choices_is_refused(trial, tmp_path, options, message):
    with pytest.raises(br.InputError, match=message):
        report(trial[1], tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_an_accepted_caution_is_shown_with_its_reason_and_a_problem_cannot_be(table, tmp_path):
    table["y"] += 2 * table.z**2
    posterior = br.LeastSquares().fit("y ~ log(x) + z + g", table)
    assert len(posterior.diagnostics.cautions) == 1
    assert verdict(report(posterior, tmp_path)) == "caution"
    page = report(posterior, tmp_path, accept={0: "only <b>the trend</b> is of interest"})
    assert verdict(page) == "accepted"
    assert 'class="box caution"' not in page
    for part in (first_screen(page), methods(page)):
        assert "relation with z bends" in part
        assert "Only <b>the trend</b> is of interest." in part
    page = report(posterior.apply_remedy(), tmp_path, labels={"z": "dose"})
    assert verdict(page) == "good"
    assert re.search("earlier fit to the same data, we .* dose", first_screen(page))
    assert re.search("relation with dose bends.* We therefore .* after a look", methods(page))
    with pytest.warns(br.ModelWarning, match="scatter more"):
        wrong = br.LeastSquares().fit("y ~ z", table, row_sigma=0.1)
    with pytest.raises(br.InputError, match="cannot be accepted"):
        report(wrong, tmp_path, accept={0: "It will do."})


def test_censored_times_are_counted_and_scored_by_their_order(table, tmp_path):
    table["time"], table["dead"] = np.exp(table.y.clip(upper=4.5)), table.y < 4.5
    posterior = br.LeastSquares().fit("Surv(time, dead) ~ x + z", table)
    page = report(posterior, tmp_path)
    top, dead = first_screen(page), table.dead.sum()
    assert f"Of the 90 times, {dead} ended in the event and {90 - dead} were censored." in top
    assert "root mean square" not in text(page)
    time, mean = table.time.to_numpy(), posterior.predict(table)["mean"].to_numpy()
    known = (time[:, None] < time) & table.dead.to_numpy()[:, None]
    in_sample = 100 * (mean[:, None] < mean)[known].mean()
    assert in_sample - 3 < numbers_after("in the right order", top, 1)[0] <= in_sample


def test_a_curve_that_turns_is_named_and_has_its_row(table, tmp_path):
    noise = np.random.default_rng(0).normal(0, 0.3, 90)
    table["y"] = -((table.x - 4) ** 2) / 5 + table.z / 3 + noise
    posterior = br.LeastSquares(sigma=0.3).fit("y ~ poly(x, 2) + z", table)
    top = first_screen(report(posterior, tmp_path))
    assert "with a curve in x" in top
    high, low = numbers_after("direction x:", top, 2)
    assert (high, low) == pytest.approx((4, 9), abs=1)
    expected = posterior.contrast(table.assign(x=high), table.assign(x=low))["mean"]
    assert numbers_after("bottom of its curve", top, 1) == pytest.approx(expected, rel=0.02)


def test_the_widest_gap_between_levels_without_an_effect_is_not_a_finding():
    intervals, claims = [], []
    for seed in range(30):
        random = np.random.default_rng(seed)
        table = pd.DataFrame({"g": np.arange(300) % 12, "y": random.normal(size=300)})
        fit = br.LeastSquares(sigma=1.0).fit("y ~ C(g)", table, draws=250)._fit
        headline = MainEffect(fit, "g").headline(0.95)
        intervals.append(np.quantile(headline.linear, 0.025) > 0)
        claims.append(headline.is_clear(0.95))
    assert sum(intervals) >= 15
    assert sum(claims) <= 4


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ x"])
def test_known_errors_are_told_as_a_measurement(formula, tmp_path):
    random = np.random.default_rng(3)
    table = pd.DataFrame({"x": np.arange(8.0), "se": random.uniform(2e-4, 5e-4, 8)})
    table["y"] = 9.8123 + random.normal(0, table.se)
    posterior = br.LeastSquares().fit(formula, table, row_sigma="se")
    page = report(posterior, tmp_path)
    top, row = first_screen(page), posterior.summary().iloc[0]
    assert not re.search("association|stud(y|ies)|cases", top + repr(posterior))
    assert "8 measurements" in top
    assert verdict(page) == "good"
    shown = numbers_after("uncertainty", top, 2)
    assert shown == pytest.approx([row["mean"], row["sd"]], abs=row["sd"] / 10)
    assert numbers_after("χ² is", top, 2) == pytest.approx(
        posterior.diagnostics.chi_square, abs=0.1
    )


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2020-01-31", periods=66, freq="ME").to_period("M"),
        pd.period_range("1990Q1", periods=66, freq="Q"),
        pd.date_range("2024-01-03", periods=66, freq="W-WED"),
        pd.timedelta_range("1 hour", periods=66, freq="30min"),
        pd.Index(np.arange(66) * 100),
    ],
    ids=lambda times: str(times.dtype),
)
def test_a_forecast_is_drawn_and_listed_by_its_times(times, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"t": times.repeat(2), "shop": ["north", "south"] * 66})
    table["y"] = random.normal(size=132)
    model = br.LeastSquares(sigma=1.0, noise=br.AR1Noise("t", "shop", rho=0.3))
    posterior, new = model.fit("y ~ 1", table[:120], draws=200), table[120:]
    found = forecast.times_of(posterior._fit, new, np.ones(12, bool))
    assert [*found.past, *found.new] == list(table.t)
    if isinstance(times, pd.DatetimeIndex):
        page = report(posterior, tmp_path, new_data=new)
        assert "The forecast The data, and the forecast" in first_screen(page)
        assert "with t from 2024-01-03 to 2025-02-19" in first_screen(page)
        shown = numbers_after("south, 2025-02-26", text(page), 1)
        assert shown == pytest.approx([posterior.predict(new)["mean"].iloc[1]], abs=0.03)


def test_plurals():
    nouns = ["patient", "county", "batch", "child", "Cow", "series", "litter"]
    assert " ".join(map(counting.plural, nouns)) == (
        "patients counties batches children Cows series litters"
    )


@pytest.mark.parametrize(
    ("column", "counted"),
    [
        ("userId", "40 users"),
        ("patient_ID", "40 patients"),
        ("BROOD", "40 broods"),
        ("schoolid", "40 schoolid groups"),
        ("PatientNo", "40 PatientNo groups"),
    ],
)
def test_a_grouping_is_counted_by_a_word_only_if_its_name_is_one(trial, column, counted):
    table = trial[0].rename(columns={"id": column})
    posterior = br.LeastSquares().fit(f"y ~ week + (1 | {column})", table)
    assert counting.sample(posterior._fit) == f"120 observations from {counted}"


def test_a_fit_that_predicts_worse_than_an_average_does_not_pass(tmp_path):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(60, 48)), random.normal(size=60)
    posterior = br.LeastSquares().fit(X, y)
    page = report(posterior, tmp_path)
    assert verdict(page) == "caution"
    A = np.column_stack([np.ones(60), X])
    hat = A @ np.linalg.pinv(A)
    left_out = np.sqrt(np.mean(((y - hat @ y) / (1 - np.diag(hat))) ** 2))
    stated = numbers_after("The error on left-out rows is", text(page), 2)
    assert stated == pytest.approx([left_out, y.std()], rel=0.1)
    assert verdict(report(posterior, tmp_path, accept={0: "It is a test."})) == "accepted"


def test_the_error_in_a_new_group_is_for_the_same_typical_case(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"site": np.r_[np.arange(720) % 30, 30:110], "w": 1.0})
    table.loc[:239, "w"] = 0.05
    table["y"] = random.normal(size=110)[table.site] + random.normal(size=800) / table.w**0.5
    posterior = br.LeastSquares().fit("y ~ 1 + (1 | site)", table, weights="w")
    page = text(report(posterior, tmp_path))
    assert "a known site, except for the 10% of observations that are alone in theirs" in page
    with pytest.warns(br.ModelWarning, match="new group"):
        new = posterior.predict({"site": [-1], "w": [1.0]}, weights="w").iloc[0]
    stated = numbers_after("For a new one the model expects at least", page, 1)[0]
    assert stated == pytest.approx((new["obs_upper"] - new["obs_lower"]) / 2, rel=0.05)
