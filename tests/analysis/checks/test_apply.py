"""A remedy gives the fit that its words describe, in Python and on the command line."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from report.reading import text

import bayesreg as br
from bayesreg._cli import main
from bayesreg._cli.arguments import parse, written
from bayesreg._data.formula.editing import with_terms
from benchmarks import cautions as simulation

RANDOM = np.random.default_rng(0)
CURVED = simulation.parabola(RANDOM, 200)
SERIAL = simulation.line(RANDOM, 200, simulation.autoregressive(RANDOM, 200, 0.8))
SERIAL["year"] = 1800 + SERIAL.index


@pytest.mark.parametrize(
    ("formula", "old", "new", "expected"),
    [
        ("y~a+x+ b", ["x"], ["s(x)"], "y~ a + s(x) + b"),
        ("y ~ a*x - 1", ["x"], ["s(x)"], "y ~ a + a:x + s(x) - 1"),
        ("y ~ . - a", ["x"], ["s(x)"], "y ~ . - a - x + s(x)"),
        ("y ~ (1|a/b)", ["(1 | a)"], ["(1 + x | a)"], "y ~ (1 | a:b) + (1 + x | a)"),
        ("y ~ -1 + I(x - a)", [], ["(1 | b)"], "y ~ - 1 + I(x - a) + (1 | b)"),
    ],
)
def test_a_formula_keeps_what_a_remedy_does_not_touch(formula, old, new, expected):
    assert with_terms(formula, old, new, list("yxab")) == expected


@pytest.mark.slow
def test_the_new_fit_is_the_one_described_and_remembers_its_steps(tmp_path):
    table = SERIAL.copy()
    before = br.Ridge().fit("y ~ x", table, seed=3)
    table["y"] = 0.0
    after = before.apply_remedy()
    by_hand = br.Ridge(noise=br.AR1Noise("year")).fit("y ~ x", SERIAL, seed=3)
    assert after.summary().equals(by_hand.summary())
    assert "apply_remedy()" in repr(before)
    assert "1. Use noise=AR1Noise(time='year'), since neighbouring" in repr(after)
    assert "after looking at the data" not in repr(by_hand) + repr(before)
    for posterior in (after, before):
        posterior.save(tmp_path / "fit.nc", rows=True)
        loaded = br.load(tmp_path / "fit.nc")
        assert repr(loaded) == repr(posterior)
    with pytest.raises(br.InputError, match=r"not have its table.* use noise=AR1Noise"):
        loaded.apply_remedy()
    with pytest.raises(br.InputError, match="no remedy to apply"):
        after.apply_remedy()
    for index in (1, -1, True, "0"):
        with pytest.raises(br.InputError, match="must be 0"):
            before.apply_remedy(index)


@pytest.mark.slow
def test_a_dot_keeps_a_predictor_that_becomes_the_time():
    for data in [("y ~ .", SERIAL), (SERIAL, "y"), (SERIAL[["x", "year"]], SERIAL.y)]:
        after = br.Ridge().fit(*data).apply_remedy()
        assert (after.model.noise, after.names) == (br.AR1Noise("year"), ["x", "year"])


@pytest.mark.slow
def test_a_fit_to_an_array_still_predicts_arrays():
    X = CURVED[["x", "z"]].to_numpy()
    found = br.Ridge().fit(X, CURVED.y).apply_remedy().predict(X)
    np.testing.assert_allclose(found, br.Ridge().fit("y ~ x + s(z)", CURVED).predict(CURVED))


@pytest.mark.slow
def test_a_large_table_is_shared_and_an_edit_to_it_is_refused():
    X = np.random.default_rng(0).normal(size=(30_000, 20))
    posterior = br.Ridge().fit(X, X[:, 1] ** 2 + np.random.default_rng(1).normal(size=len(X)))
    assert "The formula is then 'y ~ . - x1 + s(x1)'." in posterior.diagnostics.cautions[0]
    X[7, 3] += 1
    with pytest.raises(br.InputError, match="changed in place"):
        posterior.apply_remedy()


def test_a_short_run_is_lengthened():
    with pytest.warns(br.ConvergenceWarning):
        short = br.Ridge().fit("y ~ x", simulation.line(np.random.default_rng(0), 200), draws=50)
    assert short.apply_remedy().diagnostics.ok


@pytest.mark.parametrize(
    ("table", "first", "then"),
    [
        (CURVED, "--target y", "--formula 'y ~ x + s(z)'"),
        (SERIAL, "--target y --exclude year", "--formula 'y ~ x' --model ridge --ar1 --time year"),
        (simulation.floor(RANDOM, 200).drop(columns="below"), "--target y", "--apply-remedy 0"),
    ],
    ids=["formula", "noise", "new column"],
)
@pytest.mark.slow
def test_the_command_prints_a_line_that_runs(table, first, then, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table.to_csv("my data.csv", index=False)
    assert main(["fit", "my data.csv", "--model", "ridge", *first.split()]) == 0
    line = capsys.readouterr().out.splitlines()[-1]
    assert line.startswith("bayesreg fit 'my data.csv'")
    assert then in line
    assert main([*shlex.split(line)[1:], "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["diagnostics"]["cautions"], result["next_command"]) == ([], None)
    assert len(result["steps"]) == ("--apply-remedy" in then)


@pytest.mark.filterwarnings("ignore:The rows scatter more")
def test_the_line_after_a_streamed_fit_keeps_its_formula(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    CURVED.to_csv("a.csv", index=False)
    flags = ["--formula", "y ~ x", "--model", "least-squares", "--sigma", "0.01", "--stream"]
    assert main(["fit", "a.csv", *flags]) == 0
    line = capsys.readouterr().out.splitlines()[-1]
    assert line == "bayesreg fit a.csv --formula 'y ~ x' --model least-squares"


def test_every_kind_of_flag_is_written_as_it_was_meant():
    argv = ["fit", "./-a.csv", "--target=-y", "--sep", "tab", "--na", "?", "--na=-x", "--select"]
    argv += ["--drop-missing", "--no-standardize", "--by", "a", "--by", "b", "--cross-validate"]
    argv += ["--exclude", "c d", "e", "--sigma", "0.5", "--label", "a=b", "--report", "r.html"]
    assert vars(parse(written(parse(argv)))) | {"argv": argv} == vars(parse(argv))


def test_the_command_labels_its_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"a=b": CURVED.x, "y": CURVED.y}).to_csv("a.csv", index=False)
    fit = ["fit", "a.csv", "--target", "y", "--model", "ridge", "--report", "a.html", "--label"]
    assert main([*fit, "a=b=Dose (n = 2)"]) == 0
    assert "Dose (n = 2)" in text((tmp_path / "a.html").read_text("utf-8"))
    assert main([*fit, "dose=Dose"]) == 2
    assert "no column of the model 'dose'" in capsys.readouterr().err
