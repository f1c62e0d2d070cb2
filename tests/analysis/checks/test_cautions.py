"""Each common way to be wrong is found and named, and sound fits are left alone."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from report.reading import report, text, verdict
from statsmodels.datasets import grunfeld, sunspots

import bayesreg as br
from bayesreg._analysis.checks.cautions import findings
from bayesreg._cli import main
from benchmarks import cautions as simulation

OFTEN_MISSED = {  # The data hardly show these, so they are found in just over half of all tables.
    "random slopes left out",
    "four groups, with no term for them",
    "one effect of 0.4 among 20 columns",
}


@pytest.mark.filterwarnings("ignore::bayesreg.ModelWarning", "ignore::bayesreg.ConvergenceWarning")
@pytest.mark.parametrize("name", simulation.SITUATIONS)
@pytest.mark.slow
def test_the_cause_is_named_alone_and_its_remedy_removes_it(name):
    """No table may get a wrong remedy first, and most must get the right one."""
    situation, count = simulation.SITUATIONS[name], 8 if name in OFTEN_MISSED else 3
    fits = [situation.fit.to(table) for table in simulation.tables(situation, count)]
    told = [posterior for posterior in fits if findings(posterior._fit)]
    assert len(told) >= (4 if name in OFTEN_MISSED else 3)
    for posterior in told:
        (finding,) = findings(posterior._fit)
        assert situation.advice in finding.remedy.words
    assert finding.code not in [left.code for left in findings(told[-1].apply_remedy()._fit)]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")
def test_false_alarms_are_rare():
    alarms = [
        bool(findings(situation.fit.to(table)._fit))
        for situation in simulation.SOUND.values()
        for table in simulation.tables(situation, 20)
    ]
    assert sum(alarms) <= 0.02 * len(alarms) + 2 * np.sqrt(0.02 * len(alarms))


def test_print_json_report_and_saved_fit_have_the_same_list(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table = simulation.walks(np.random.default_rng(0), 100)
    table.to_csv("walks.csv", index=False)
    posterior = br.Ridge().fit("y ~ x", table)
    (caution,) = posterior.diagnostics.cautions
    assert posterior.diagnostics.ok
    assert caution in " ".join(repr(posterior).split())
    assert "Diagnostics are fine" not in repr(posterior)
    page = report(posterior, tmp_path)
    assert verdict(page) == "caution"
    assert caution in text(page)
    posterior.save("fit.nc")
    assert br.load("fit.nc").diagnostics.cautions == [caution]
    assert main(["fit", "walks.csv", "--target", "y", "--model", "ridge", "--json"]) == 0
    with_flag = caution.replace("AR1Noise()", "AR1Noise() (--ar1 on the command line)")
    assert json.loads(capsys.readouterr().out)["diagnostics"]["cautions"] == [with_flag]


@pytest.mark.slow
def test_the_time_and_the_series_of_an_unsorted_panel_are_named():
    table = grunfeld.load_pandas().data.sample(frac=1, random_state=0)
    (caution,) = br.Ridge().fit("log(invest) ~ log(value) + (1 | firm)", table).diagnostics.cautions
    assert "AR1Noise(time='year', series='firm')" in caution


def test_a_curve_and_autocorrelation_are_both_named_if_both_are_there():
    random = np.random.default_rng(0)
    x, errors = random.normal(size=200), simulation.autoregressive(random, 200, 0.9)
    table = {"x": x, "year": np.arange(200), "y": 0.3 * x**2 + errors}
    serial, curve = br.Ridge().fit("y ~ x", table).diagnostics.cautions
    assert "s(x)" in curve
    assert "AR1Noise(time='year')" in serial


@pytest.mark.slow
def test_a_wandering_cycle_under_ar1_errors_is_not_called_a_season():
    table = sunspots.load_pandas().data
    posterior = br.Ridge(noise=br.AR1Noise("YEAR")).fit("sqrt(SUNACTIVITY) ~ YEAR", table)
    (caution,) = posterior.diagnostics.cautions
    assert "not AR(1)" in caution
    assert "at a lag of 1," in caution


@pytest.mark.slow
def test_noise_that_follows_the_mean_gets_only_the_terms_that_make_the_mean():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(600, 8)), columns=list("abcdefgh"))
    mean = table.c + table.f + table.h
    table["y"] = mean + np.exp(0.3 * mean) * random.normal(size=600)
    posterior = br.Ridge().fit("y ~ .", table)
    (caution,) = posterior.diagnostics.cautions
    terms = re.search("terms='(.*)'", caution)[1]
    assert sorted(terms.split(" + ")) == ["c", "f", "h"]
    assert not posterior.apply_remedy().diagnostics.cautions


@pytest.mark.slow
def test_a_basis_that_is_too_small_names_k():
    random = np.random.default_rng(0)
    x = random.uniform(0, 6, 400)
    table = {"x": x, "y": np.sin(5 * x) + 0.3 * random.normal(size=400)}
    posterior = br.Ridge().fit("y ~ s(x)", table)
    (caution,) = posterior.diagnostics.cautions
    assert "k=20" in caution
    assert not posterior.apply_remedy().diagnostics.cautions


def test_a_projection_says_that_it_follows_a_selection(table):
    small = br.Ridge().fit("y ~ log(x) + z + g + w", table).select(folds=3).project(2)
    assert "follow a selection" in " ".join(repr(small).split())


def test_rows_far_outside_the_data_get_one_warning(table, tmp_path):
    posterior = br.Ridge().fit("y ~ log(x) + z", table[:60])
    posterior.save(tmp_path / "fit.nc")
    far = table[60:].assign(x=np.r_[40.0, 50.0, table.x[62:]])
    for result in (posterior, posterior.map_estimate, br.load(tmp_path / "fit.nc")):
        result.predict(table[60:])
        with pytest.warns(
            br.ModelWarning, match="2 of 30 rows lie far outside .* in 'x'"
        ) as caught:
            result.predict(far)
        assert len(caught) == 1


def test_a_few_outliers_among_many_new_rows_pass_unless_they_are_extreme(table):
    estimate, x = br.Ridge(penalty=1.0).map("y ~ x", table), np.linspace(1, 9, 1000)
    estimate.predict({"x": np.r_[x, 17, 18]})
    for new in (np.r_[x, 40], np.r_[x[:20], 17]):
        with pytest.warns(br.ModelWarning, match="^1 of .* rows lie far outside"):
            estimate.predict({"x": new})


def serial(n=200):
    random = np.random.default_rng(0)
    return simulation.line(random, n, simulation.autoregressive(random, n, 0.8))


DAYS = pd.Series(pd.date_range("2020-01-01", periods=200))
UNTIDY_TIMES = {
    "one missing": (DAYS.mask(DAYS.index == 5), "First fill in 'date'"),
    "one repeated": (DAYS.mask(DAYS.index == 5, DAYS[4]), "row 5 .*have the same 'date'"),
    "day first": (DAYS.dt.strftime("%d/%m/%Y"), r"AR1Noise\(time='\w+'\)\.$"),
    "decimal years": (2000 + DAYS.index / 12, "multiply by the number of steps"),
}


@pytest.mark.parametrize("name", UNTIDY_TIMES)
def test_untidy_times_do_not_hide_autocorrelation(name):
    times, advice = UNTIDY_TIMES[name]
    table = serial().assign(date=times).sample(frac=1, random_state=0)
    (caution,) = br.Ridge().fit("y ~ x", table).diagnostics.cautions
    assert "AR1Noise(time='date')" in caution
    assert re.search(advice, caution)


def test_a_response_that_is_a_time_does_not_order_the_rows():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=100)})
    table["days"] = np.round(1e5 + 1e4 * (table.x + random.normal(size=100)))
    assert not br.Ridge().fit("days ~ x", table).diagnostics.cautions


@pytest.mark.slow
def test_a_table_that_is_sorted_by_its_censoring_is_not_called_autocorrelated():
    table = simulation.floor(np.random.default_rng(0), 300).sort_values("below", kind="stable")
    assert not br.Ridge().fit("y ~ x", table, censored="below").diagnostics.cautions


@pytest.mark.slow
def test_without_ar1_errors_a_smooth_of_time_is_offered_only_if_it_would_do():
    days = {"date": DAYS, "w": 1 + DAYS.index % 2 / 10}
    (caution,) = br.Ridge().fit("y ~ x", serial().assign(**days), weights="w").diagnostics.cautions
    assert "cannot be combined" in caution
    table = simulation.line(np.random.default_rng(0), 200, **days)
    posterior = br.Ridge().fit(
        "y ~ x", table.assign(y=table.y + np.sin(DAYS.index / 25)), weights="w"
    )
    assert "Add s(date) to the formula." in posterior.diagnostics.cautions[0]
    assert not posterior.apply_remedy().diagnostics.cautions


@pytest.mark.slow
def test_the_k_that_is_advised_is_no_more_than_the_values():
    random = np.random.default_rng(0)
    z = random.integers(14, size=200)
    table = {"z": z, "y": 3 * np.sin(2.2 * z) + random.normal(size=200)}
    posterior = br.Ridge().fit("y ~ s(z)", table)
    assert "s(z, k=14)" in posterior.diagnostics.cautions[0]
    assert not posterior.apply_remedy().diagnostics.cautions
