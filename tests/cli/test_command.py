"""The `bayesreg` command, and the files that it reads."""

import io
import json
import os
import pty
import resource
import signal
import subprocess
import sys
import termios
from contextlib import redirect_stdout, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.driving import EXACT, changed, csv, maps
from numpy.testing import assert_allclose
from support import ROOT

import bayesreg as br

SAVED = {
    "BOM and CRLF": (lambda t: "\ufeff" + csv(t).replace("\n", "\r\n"), []),
    "semicolons": (lambda t: csv(t, sep=";"), []),
    "tabs": (lambda t: csv(t, sep="\t"), []),
    "decimal commas": (lambda t: csv(t, sep=";", decimal=","), []),
    "quoted decimal commas": (lambda t: csv(t, decimal=","), ["--decimal", ","]),
    "spaces": (lambda t: csv(t).replace(",", " , "), []),
    "empty rows": (lambda t: "\n" + csv(t[:5]) + ",,,\n\n" + csv(t[5:], header=False) + "\n", []),
    "trailing separator": (lambda t: csv(t).replace("\n", ",\n"), []),
    "title": (lambda t: "Survey, spring\n\n" + csv(t), []),
    "comments": (lambda t: "# Survey\n# made by a program, in spring\n" + csv(t), []),
    "sep=": (lambda t: "sep=;\n" + csv(t, sep=";", decimal=","), []),
    "two Unicode forms": (lambda t: csv(t).replace("ç", "c\u0327", 9), []),
    "row labels": (lambda t: t.to_csv(), []),
    "cp1252": (lambda t: csv(t).encode("cp1252"), ["--encoding", "cp1252"]),
    "utf-16": (lambda t: csv(t, sep="\t").encode("utf-16"), ["--encoding", "utf-16"]),
}


@pytest.mark.parametrize("way", SAVED)
def test_files_as_people_save_them(way, run, clean, tmp_path):
    write, flags = SAVED[way]
    content = write(clean)
    (tmp_path / "a.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    if flags:
        assert flags[0] in run("fit", "a.csv", *EXACT, status=2)
    assert maps(run("fit", "a.csv", *EXACT, *flags)) == maps(run("fit", "clean.csv", *EXACT))


def test_parquet_and_workbooks(run, clean):
    expected = br.Ridge(prior_scale=2, sigma=0.6).map("y ~ .", clean)
    expected = pytest.approx(dict(zip(expected.names, expected.coef, strict=True)))
    clean.to_parquet("a.parquet")
    assert maps(run("fit", "a.parquet", *EXACT)) == expected
    with pd.ExcelWriter("a.xlsx") as book:
        pd.DataFrame({"note": ["see the next sheet"]}).to_excel(book, sheet_name="About")
        clean.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    assert "--sheet" in run("fit", "a.xlsx", *EXACT, status=2)
    assert maps(run("fit", "a.xlsx", *EXACT, "--sheet", "Data")) == expected


def with_total(table, label):
    return pd.concat([table, pd.DataFrame([table.sum(numeric_only=True)]).assign(g=label)])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: changed(t, "x", 7, "unknown"), "line 9 has 'unknown'"),
        (lambda t: changed(t, "y", 7, "?"), "line 9"),
        (lambda t: changed(t, "x", 7, ""), "line 9. Fill it in"),
        (lambda t: changed(t, "g", 7, "A"), "letter case"),
        (lambda t: changed(t, "g", 7, "a."), "a final point"),
        (lambda t: t.assign(id=[f"P{i}" for i in t.index]), "as an ID"),
        (lambda t: t.assign(day="01/02/2024"), "holds dates"),
        (lambda t: with_total(t, "Total"), "Line 92 says 'Total'"),
        (lambda t: with_total(t, "a"), "Line 92 is the sum"),
        (lambda t: t[:0], "at least one row"),
        (lambda t: t.rename(columns={"y": "yy"}), "Did you mean 'yy'"),
    ],
)
def test_misreads_are_never_silent(spoil, message, stream, run, clean):
    spoil(clean).to_csv("a.csv", index=False)
    assert message in run("fit", "a.csv", *EXACT, stream, status=2)


def test_a_header_in_another_letter_case(stream, run, table):
    table.to_csv("lower.csv", index=False)
    table.rename(columns=str.upper).to_csv("upper.csv", index=False)
    flags = ["--formula", "y ~ log(x) + z + g", "--weights", "w", "--exclude", "h", *EXACT[2:]]
    expected = run("fit", "lower.csv", *flags, stream, "--save", "f.nc")
    found = run("fit", "upper.csv", *flags, stream, "--save", "f.nc")
    assert found == expected.replace("lower.csv", "upper.csv")
    assert "'X', 'Z', 'G', 'H', 'W', 'Y' as 'x', 'z', 'g', 'h', 'w', 'y'" in run.warnings
    lower, upper = (run("predict", "f.nc", name) for name in ("lower.csv", "upper.csv"))
    assert upper.splitlines()[1:] == lower.splitlines()[1:]
    assert upper.startswith("X,Z,G")


@pytest.mark.parametrize(
    ("formula", "terms"),
    [("y ~ . - z", ["x"]), ("y ~ .:x", ["x", "z:x"]), ("y ~ ./x", ["x", "z", "x:z"])],
)
def test_names_beside_a_dot_in_another_letter_case(formula, terms, run, table):
    table[["x", "z", "y"]].rename(columns=str.upper).to_csv("a.csv", index=False)
    fitted = json.loads(run("fit", "a.csv", "--formula", formula, *EXACT[2:]))["coef"]
    assert [name.lower() for name in fitted] == terms


def test_a_mistyped_name_is_not_subtracted_from_the_noise_terms(run, clean):
    clean.to_csv("a.csv", index=False)
    assert "no column 'xx'" in run("fit", "a.csv", *EXACT, "--noise-terms", ". - xx", status=2)


def test_letter_case_is_not_guessed_between_two_columns(run, clean):
    clean.rename(columns={"x": "AB", "y": "Ab"}).to_csv("a.csv", index=False)
    assert "no column 'ab'" in run("fit", "a.csv", "--target", "ab", status=2)
    clean.rename(columns={"x": "X"}).to_csv("a.csv", index=False)
    assert "no column 'x'" in run("fit", "a.csv", "--formula", "y ~ x + X", status=2)


@pytest.mark.parametrize("flags", [["--formula", "y ~ np.i0(x)"], ["--noise-terms", "np.i0(x)"]])
def test_a_formula_that_cannot_be_saved_is_refused_before_the_fit(flags, run, clean):
    flags = [*flags, "--target", "y"] if "--formula" not in flags else flags
    # The fit itself would stop at the missing value.
    changed(clean, "x", 7, "").to_csv("a.csv", index=False)
    assert "cannot hold" in run("fit", "a.csv", *flags, "--save", "f.nc", status=2)


def test_a_short_last_chunk_does_not_make_a_factor_an_id(run):
    rows = 2**20 // 16 + 12  # one batch of a Parquet file of 16 columns, and a dozen rows
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 14))).add_prefix("x")
    table = table.assign(g=[f"site {i % 30}" for i in range(rows)], y=0.6 * table.x0[::-1].values)
    table.to_parquet("a.parquet")
    streamed, whole = (run("fit", "a.parquet", *EXACT, f) for f in ("--stream", "--no-stream"))
    assert maps(streamed) == pytest.approx(maps(whole))


def test_an_empty_column_is_named(run, clean):
    clean.assign(notes=None).to_csv("a.csv", index=False)
    assert "'notes'" in run("fit", "a.csv", *EXACT, "--drop-missing", status=2)


def test_json_is_the_summary_of_the_same_fit(run, table):
    table.to_csv("a.csv", index=False)
    flags = ["--weights", "w", "--exclude", "h", "--unpenalized", "g", "--seed", 3, "--prob", 0.8]
    printed = json.loads(run("fit", "a.csv", "--target", "y", *flags, "--json"))
    posterior = br.Lasso(unpenalized=["g"]).fit("y ~ x + z + g", table, weights="w", seed=3)
    summary = posterior.summary(0.8)
    assert printed["format"] == 1
    assert printed["rows"]["used"] == 90
    assert printed["diagnostics"]["ok"]
    assert printed["coef"]["g[T.b]"] == pytest.approx(summary.loc["g[T.b]"].to_dict())
    assert printed["sigma"] == pytest.approx(summary.loc["(sigma)"].to_dict())


@pytest.mark.parametrize(
    ("flags", "key"),
    [
        (["--robust", "--noise-terms", "x"], "noise_coef"),
        (["--row-sigma", "w", "--scatter"], "scatter"),
        (["--model", "horseshoe"], "slab_scale"),
    ],
)
@pytest.mark.slow
def test_noise_and_prior_flags(flags, key, run, table):
    table.to_csv("a.csv", index=False)
    assert json.loads(run("fit", "a.csv", "--formula", "y ~ x + z + w", *flags, "--json"))[key]


def test_streaming_equals_one_pass_when_a_level_comes_late(run):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=250_000), "g": "b"})
    table.loc[249_000:, "g"] = "a"
    table["y"] = table.x + (table.g == "a") + 0.6 * random.normal(size=len(table))
    table.loc[[5, 200_000], "x"] = np.nan
    table.to_csv("a.csv", index=False)
    assert "line 7" in run("fit", "a.csv", *EXACT, "--stream", status=2)
    streamed = run("fit", "a.csv", *EXACT, "--stream", "--drop-missing")
    assert maps(streamed) == pytest.approx(maps(run("fit", "a.csv", *EXACT, "--drop-missing")))
    assert json.loads(streamed)["rows"] == {"used": 249_998, "dropped": 2, "zero_weight": 0}


def test_predict_writes_text_as_text(run, clean):
    shown = run("fit", "clean.csv", "--formula", "y ~ log(x) + g", *EXACT[2:-1], "--save", "f.nc")
    assert "Columns used: 'x', 'g'" in shown
    new = pd.DataFrame({"=note": ["=1+1", "007", "-3"], "g": ["a", "b", "ç"], "x": [1, 2, 3]})
    new.to_csv("new.csv", index=False)
    run("predict", "f.nc", "new.csv", "--output", "out.csv")
    written = pd.read_csv("out.csv", dtype={"'=note": str})
    assert written["'=note"].tolist() == ["'=1+1", "007", "-3"]
    assert_allclose(written.iloc[:, 3:], br.load("f.nc").predict(new))
    assert pd.read_csv(io.StringIO(run("predict", "f.nc", "new.csv"))).shape == written.shape

    new.assign(g="d").to_csv("new.csv", index=False)
    assert "'d' in line 2" in run("predict", "f.nc", "new.csv", "--output", "out.csv", status=2)
    assert len(pd.read_csv("out.csv")) == 3


@pytest.mark.parametrize("encoding", ["cp1252", "ascii", "utf-16"])
def test_predictions_are_utf8_whatever_the_locale(encoding, run, clean):
    clean.replace({"g": {"a": "Łódź"}}).to_csv("a.csv", index=False)
    run("fit", "a.csv", *EXACT, "--save", "f.nc")
    run("predict", "f.nc", "a.csv", "--output", "out.csv")
    written = io.BytesIO()
    with redirect_stdout(stdout := io.TextIOWrapper(written, encoding, newline="\r\n")):
        run("predict", "f.nc", "a.csv")
    assert stdout.buffer.getvalue() == Path("out.csv").read_bytes()
    assert "Łódź".encode() in written.getvalue()


def test_no_output_overwrites_an_input(run, clean, tmp_path):
    (tmp_path / "link").symlink_to("clean.csv")
    before = (tmp_path / "clean.csv").read_bytes()
    for flags in (
        ["--save", "./clean.csv"],
        ["--report", "link"],
        ["--save", "o", "--report", "o"],
    ):
        assert "would overwrite" in run("fit", "clean.csv", *EXACT, *flags, status=2)
    assert "would overwrite" in run("predict", "f.nc", "clean.csv", "--output", "f.nc", status=2)
    assert (tmp_path / "clean.csv").read_bytes() == before


@pytest.mark.slow
def test_demo_keeps_a_file_that_is_not_its_own(run, tmp_path):
    (tmp_path / "diabetes.csv").write_text("mine")
    shown = run("demo")
    assert "$ bayesreg fit diabetes-2.csv --target progression" in shown
    before, after = shown.split("--apply-remedy 0")
    assert "CAUTION" in before
    assert "CAUTION" not in after
    assert "The fit passed its checks" in (tmp_path / "diabetes-report.html").read_text()
    assert (tmp_path / "diabetes.csv").read_text() == "mine"
    assert pd.read_csv("diabetes-2.csv").shape == (442, 11)
    assert "MAP against posterior" in (tmp_path / "diabetes-report.html").read_text()


@pytest.mark.slow
def test_a_reader_that_stops_early_does_not_cost_the_saved_fit(clean, tmp_path):
    command = ["fit", tmp_path / "clean.csv", *EXACT[:-1], "--save", tmp_path / "fit.nc"]
    with subprocess.Popen(
        [sys.executable, "-m", "bayesreg", *command],
        cwd=ROOT,
        env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)},
        stdout=subprocess.PIPE,
    ) as process:
        process.stdout.close()
    assert process.returncode == 141
    assert br.load(tmp_path / "fit.nc").names[0] == "x"


@pytest.mark.parametrize("step", ["cross_validate", "select"])
def test_ctrl_c_after_the_fit_stops_and_writes_nothing(step, run, clean, monkeypatch):
    calls = []

    def record(name):
        def method(*_, **__):
            calls.append(name)
            if name == step:
                raise KeyboardInterrupt

        return method

    for name in ("cross_validate", "select"):
        monkeypatch.setattr(br.Posterior, name, record(name))
    Path("old.html").write_text("old")
    flags = ["--cross-validate", "--select", "--report", "old.html", "--save", "f.nc"]
    assert "interrupted" in run("fit", "clean.csv", *EXACT[:-1], *flags, status=130)
    assert calls[-1] == step
    assert Path("old.html").read_text() == "old"
    assert sorted(os.listdir()) == ["clean.csv", "old.html"]


def test_a_fit_too_large_for_the_disk_leaves_the_older_file(run, clean):
    command = ["fit", "clean.csv", *EXACT, "--save", "f.nc"]
    run(*command)
    older, posterior = Path("f.nc").read_bytes(), br.load("f.nc")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        message = run(*command, status=2)
        with pytest.raises(OSError, match="File too large") as raised:
            posterior.save("f.nc")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "File too large: 'f.nc'" in message
    assert Path("f.nc").read_bytes() == older
    assert sorted(os.listdir()) == ["clean.csv", "f.nc"]
    # Python 3.12 crashes when it collects a BytesIO together with a view that a traceback has
    # kept. On every version, such a buffer refuses to close.
    kept = [value for entry in raised.traceback for value in entry.locals.values()]
    (buffer,) = {value for value in kept if isinstance(value, io.BytesIO)}
    buffer.close()


@pytest.mark.slow
def test_a_long_fit_shows_progress_and_stops_at_ctrl_c(clean, tmp_path):
    command = ["fit", tmp_path / "clean.csv", "--target", "y", "--draws", "2000000"]
    script = (  # a test runner in the background passes on a setting that ignores Ctrl-C
        "import runpy, signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
        "runpy.run_module('bayesreg')"
    )
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    with subprocess.Popen(
        [sys.executable, "-c", script, *command],
        cwd=ROOT,
        env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)},
        stdout=subprocess.PIPE,
        stderr=terminal,
    ) as process:
        os.close(terminal)
        err = b""
        while b"Sampling" not in err:
            err += os.read(screen, 1000)
        process.send_signal(signal.SIGINT)
        with suppress(OSError):  # the terminal has closed
            while more := os.read(screen, 1000):
                err += more
        out = process.stdout.read()
    os.close(screen)
    assert (process.returncode, out) == (130, b"")
    assert err.endswith(b"bayesreg: interrupted\r\n")
    assert b"100%" not in err


@pytest.mark.slow
def test_the_elastic_net(run, table):
    table.to_csv("a.csv", index=False)
    flags = ["fit", "a.csv", "--formula", "y ~ x + z + w", "--model", "elastic-net", "--json"]
    printed = json.loads(run(*flags, "--l1-penalty", 9, "--l2-penalty", 4))
    expected = br.ElasticNet(l1_penalty=9, l2_penalty=4).map("y ~ x + z + w", table)
    assert [row["map"] for row in printed["coef"].values()] == pytest.approx(expected.coef)
    printed = json.loads(run(*flags, "--l1-ratio", 0.9))
    assert printed["model"] == "ElasticNet(l1_ratio=0.9)"
    assert printed["l1_penalty"]["mean"] > 0
    assert "--penalty has no meaning" in run(*flags, "--penalty", 1, status=2)
