"""What a file's cells mean: labels, numbers, truth values and gaps."""

import datetime
import decimal
import json

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from cli.driving import (
    EXACT,
    RIDGE,
    cells,
    changed,
    csv,
    indicators,
    maps,
    means,
    ridge,
    rows,
    save,
    write,
)
from numpy.testing import assert_allclose
from pyarrow import parquet

import bayesreg as br

FORMATS = ["csv", "xlsx", "parquet"]
WAYS = [("csv", "--stream"), ("xlsx", "--no-stream"), ("parquet", "--stream")]
x, y = np.random.default_rng(0).normal(size=(2, 120)).round(3)


@pytest.mark.parametrize(("suffix", "stream"), WAYS)
@pytest.mark.parametrize(
    "levels",
    [
        ["3.1", "3.10", "3.9"],
        ["01", "1", "X9"],
        ["1.0", "1", "maybe"],
        ["9007199254740992", "9007199254740993", "1e3"],
    ],
    ids=str,
)
def test_labels_keep_their_spelling(levels, suffix, stream, run, small_chunks):
    table = pd.DataFrame({"v": np.repeat(levels, 40), "y": y})
    flags = ["--formula", "y ~ C(v)", *RIDGE, stream, "--save", "f.nc"]
    fitted = maps(run("fit", save(table, suffix), *flags))
    assert fitted == ridge(indicators(table.v, "C(v)"), y)
    expected = br.load("f.nc").predict(table[:80:40])["mean"]
    assert_allclose(means(run("predict", "f.nc", save(table[:80:40], "csv"))), expected)
    assert expected.is_unique


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("first", ["01", "TRUE"])
def test_a_column_that_is_text_in_some_chunks_only(first, step, stream, run):
    g = np.repeat([first, "north", "south"], 40)[::step]
    table = save(pd.DataFrame({"g": g, "x": x, "y": y}), "csv")
    assert maps(run("fit", table, *EXACT, stream)) == ridge({"x": x} | indicators(g, "g"), y)


def test_a_comparison_with_a_label_that_looks_like_a_number(stream, run):
    table = pd.DataFrame({"g": np.repeat(["01", "1", "X9"], 40), "y": y})
    flags = ["--formula", "y ~ I(g == '01')", *RIDGE, stream, "--save", "f.nc"]
    assert maps(run("fit", save(table, "csv"), *flags)) == ridge(
        {"I(g == '01')": table.g == "01"}, y
    )
    expected = means(run("predict", "f.nc", "a.csv"))[:80]
    assert_allclose(means(run("predict", "f.nc", save(table[:80], "csv"))), expected)


@pytest.mark.parametrize("term", ["log(x + 9)", "I(x * 2)", "I(x + x)", "I(x > 0)", "center(x)"])
def test_a_stray_word_under_an_expression_is_named(term, run, small_chunks):
    table, flags = pd.DataFrame({"x": x, "y": y}), ["--formula", f"y ~ {term}", *RIDGE]
    run("fit", save(table, "csv"), *flags, "--save", "f.nc")
    save(changed(table, "x", 100, "oops"), "csv")
    assert "line 102" in run("predict", "f.nc", "a.csv", status=2)
    assert "line 102" in run("fit", "a.csv", *flags, status=2)
    if term != "center(x)":
        assert "line 102" in run("fit", "a.csv", *flags, "--stream", status=2)


def test_a_stray_word_in_a_late_chunk_of_the_response(run, small_chunks):
    name = save(changed(pd.DataFrame({"x": x, "y": y}), "y", slice(70, None), "lost"), "csv")
    assert "line 72 has the value 'lost'" in run("fit", name, *EXACT, "--stream", status=2)


@pytest.mark.parametrize("suffix", FORMATS)
def test_days_as_levels(suffix, run):
    days = [datetime.date(2024, 1, 1), datetime.date(2024, 2, 1)] * 60
    name = save(pd.DataFrame({"day": days, "y": y}), suffix)
    printed = run("fit", name, "--formula", "y ~ C(day)", *RIDGE)
    assert maps(printed) == ridge(indicators(days, "C(day)"), y)
    assert "holds dates" in run("fit", name, *EXACT, status=2)


def test_words_in_a_run_of_their_own_among_numbers(stream, run):
    table = changed(pd.DataFrame({"x": x, "y": y}), "x", slice(80, None), "not measured")
    message = run("fit", save(table, "csv"), *EXACT, stream, status=2)
    assert "mostly numbers, but line 82 has 'not measured'" in message


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_factor_that_looks_like_an_id_in_any_one_chunk(suffix, stream, run):
    g = [f"site {i % 24}" for i in range(120)]
    printed = run("fit", save(pd.DataFrame({"g": g, "x": x, "y": y}), suffix), *EXACT, stream)
    assert maps(printed) == ridge({"x": x} | indicators(g, "g"), y)
    assert "as an ID" not in run.warnings


def test_a_factor_of_bytes_is_streamed(run, small_chunks):
    g = [b"site %d" % (i % 24) for i in range(120)]
    printed = run(
        "fit", save(pd.DataFrame({"g": g, "x": x, "y": y}), "parquet"), *EXACT, "--stream"
    )
    assert maps(printed) == ridge({"x": x} | indicators(list(map(str, g)), "g"), y)


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("gap", [False, True])
def test_truth_values_mean_the_same_in_every_format(suffix, gap, run):
    p, q = np.tile([False, True], 4), np.tile([False, False, True, True], 2)
    table = pd.DataFrame({"p": p, "q": q, "y": [0, 1, 1, 2, 0.2, 1.2, 1.2, 2.2]})
    run("fit", save(table, "parquet"), "--formula", "y ~ C(p)", *RIDGE, "--save", "f.nc")
    expected = means(run("predict", "f.nc", "a.parquet"))
    more = pd.DataFrame({"p": [None] * gap, "q": [True] * gap, "y": [9.0] * gap})
    name = save(pd.concat([table, more]).astype({"p": "boolean", "q": bool}), suffix)
    flags = ["--formula", "y ~ I(p + q) + I(p & ~q) + C(q)", *RIDGE, "--drop-missing"]
    columns = {"I(p + q)": 1 * p + q, "I(p & ~q)": p & ~q} | indicators(q.tolist(), "C(q)")
    assert maps(run("fit", name, *flags)) == ridge(columns, table.y)
    assert_allclose(means(run("predict", "f.nc", name, "--drop-missing"))[:8], expected)


@pytest.mark.parametrize("name", [None, "visit"])
def test_an_index_stored_in_parquet_is_no_predictor(name, stream, run):
    visit = pd.Index(np.arange(120) ** 2 % 50, name=name)
    pd.DataFrame({"x": x, "y": y}, visit).to_parquet("a.parquet")
    for flags in (EXACT, ["--formula", "y ~ .", *RIDGE]):
        assert maps(run("fit", "a.parquet", *flags, stream)) == ridge({"x": x}, y)
        assert ("index" in run.warnings) == bool(name)
    if name:
        flags = ["--formula", "y ~ . + visit", *RIDGE, stream, "--save", "f.nc"]
        assert maps(run("fit", "a.parquet", *flags)) == ridge({"x": x, "visit": visit}, y)
        assert cells(run("predict", "f.nc", "a.parquet")).visit.astype(int).tolist() == list(visit)


@pytest.mark.parametrize("markers", [[], ["--na", "unknown"]])
def test_an_ordered_dictionary_keeps_its_order(markers, stream, run):
    order = ["low", "medium", "high"]
    dose = pd.Categorical(np.repeat(["high", "unknown", *order[:2]], 30), [*order, "unknown"], True)
    pd.DataFrame({"dose": dose, "y": y}).to_parquet("a.parquet", row_group_size=25)
    printed = run("fit", "a.parquet", *EXACT, stream, "--drop-missing", *markers)
    assert list(maps(printed)) == [
        f"dose[{level}]" for level in order + ["unknown"] * (not markers)
    ]


@pytest.mark.parametrize(("suffix", "stream"), WAYS)
def test_markers_of_missing_values(suffix, stream, run, small_chunks):
    fireplace = np.tile(["NA", "gas", "wood"], 40)
    table = pd.DataFrame({"fireplace": fireplace, "x": x, "y": y})
    table.loc[[3, 70], "x"], table.loc[9, "fireplace"] = -200, "?"
    name, flags = save(table, suffix), ["--na", "-200", "?", "--drop-missing"]
    printed = run("fit", name, *EXACT, *flags, stream, "--save", "f.nc")
    kept = table.drop([3, 9, 70])
    assert rows(printed) == (117, 3, 0)
    assert maps(printed) == ridge({"x": kept.x} | indicators(kept.fireplace, "fireplace"), kept.y)
    predicted = run("predict", "f.nc", name, *flags)
    assert np.flatnonzero(np.isnan(means(predicted))).tolist() == [3, 9, 70]
    assert float(cells(predicted).x[3]) == -200
    # A level of the fit is no marker, unless it is given as one.
    assert_allclose(means(run("predict", "f.nc", save(kept, "csv"))), means(predicted)[kept.index])


def test_a_level_that_is_a_default_marker_points_to_the_flag(run):
    name = save(pd.DataFrame({"fireplace": np.tile(["gas", "NA"], 60), "y": y}), "csv")
    assert "line 3, written 'NA'" in run("fit", name, *EXACT, status=2)
    assert "--na ''" in run.warnings
    assert rows(run("fit", name, *EXACT, "--na", "")) == (120, 0, 0)


@pytest.mark.parametrize(
    ("cell", "flags"),
    [
        ("-200.00", ["--na", "-200"]),
        ("-2.0e+02", ["--na", "-200.0"]),
        ("-200,0", ["--na", "-200", "--decimal", ","]),
        ("-9,90", ["--na=-9,9", "--decimal", ","]),
        (".", ["--na", ".", "--decimal", ","]),
    ],
)
def test_a_marker_that_is_a_number_matches_by_value(cell, flags, run):
    text = csv(pd.DataFrame({"x": x, "y": y}), sep="\t", decimal="," if "," in flags else ".")
    printed = run("fit", write(f"{text}{cell}\t1\n"), *EXACT, *flags, "--drop-missing")
    assert maps(printed) == ridge({"x": x}, y)


def test_a_marker_in_single_precision(run):
    table = pd.DataFrame({"x": np.float32([*x[:-1], -999.9]), "y": y})
    flags = ["--na", "-999.9", "--drop-missing"]
    assert rows(run("fit", save(table, "parquet"), *EXACT, *flags)) == (119, 1, 0)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("error", ["#DIV/0!", "#N/A"])
def test_a_spreadsheet_error_is_named(error, suffix, run):
    table = pd.DataFrame({"n": np.arange(120) != 7, "x": x, "y": y}).astype({"n": int})
    name = save(changed(table, "x", 7, error), suffix)
    assert f"'x' has the spreadsheet error {error} in line 9" in run("fit", name, *EXACT, status=2)
    assert rows(run("fit", name, *EXACT, "--exclude", "x")) == (120, 0, 0)
    assert rows(run("fit", name, *EXACT, "--counts", "n")) == (119, 0, 1)
    assert rows(run("fit", name, *EXACT, "--drop-missing", "--save", "f.nc")) == (119, 1, 0)
    assert (error in run.warnings) == (error != "#N/A")
    assert cells(run("predict", "f.nc", name, "--drop-missing")).x[7] == error


def test_an_error_cell_is_found_on_its_own_sheet(run):
    table = pd.DataFrame({"x": x, "y": y})
    with pd.ExcelWriter("a.xlsx") as book:
        table.to_excel(book, sheet_name="One", index=False)
        spoilt = changed(table, "y", 7, "#REF!")
        spoilt.to_excel(book, sheet_name="R&D", index=False, startrow=3, startcol=27)
    assert rows(run("fit", "a.xlsx", *EXACT, "--sheet", "One")) == (120, 0, 0)
    assert "#REF! in line 12" in run("fit", "a.xlsx", *EXACT, "--sheet", "R&D", status=2)


def test_a_cell_far_from_the_table(run):
    book = openpyxl.load_workbook(save(pd.DataFrame({"x": x, "y": y}), "xlsx"))
    book.active["XFD1048576"].number_format = "0.0"
    book.save("a.xlsx")
    assert rows(run("fit", "a.xlsx", *EXACT)) == (120, 0, 0)
    book.active["XFD1048576"] = 1
    book.save("a.xlsx")
    assert "column XFD and row 1,048,576" in run("fit", "a.xlsx", *EXACT, status=2)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize("units", [("cm", "kg"), ("", "(kg)"), ("[m/s]", "")])
def test_a_row_of_units_is_named(units, suffix, run):
    table = pd.DataFrame([units, *zip(x, y, strict=True)], columns=["x", "y"])
    for flags in ([], ["--drop-missing"]):
        message = run("fit", save(table, suffix), *EXACT, *flags, status=2)
        assert "Line 2 " in message
        assert "row of units" in message


ODD = {
    "large": ([2**63 - 1, None], None, "9223372036854775807"),
    "unsigned": ([2**64 - 1, None], pa.uint64(), "18446744073709551615"),
    "money": ([decimal.Decimal("1.10"), None], None, "1.10"),
    "record": ([{"a": 2**60 + 1, "b": "é"}, None], None, '{"a": 1152921504606846977, "b": "é"}'),
    "list": ([[None, *range(20)], None], None, json.dumps([None, *range(20)])),
    "map": ([[("k", 1)], None], pa.map_(pa.string(), pa.int8()), '[["k", 1]]'),
    "duration": ([datetime.timedelta(hours=26), None], None, "1 days 02:00:00"),
    "aeons": ([2**62, None], pa.duration("s"), "4611686018427387904 s"),
    "day": ([datetime.date(9999, 12, 31), None], None, "9999-12-31"),
    "far": ([3_000_000, None], pa.date32(), "10183-09-21"),
    "moment": ([10**9 + 1, None], pa.timestamp("ns"), "1970-01-01 00:00:01.000000001"),
    "clock": ([10**9 + 1, None], pa.time64("ns"), "00:00:01.000000001"),
    "bytes": ([b"\xff\x00", None], None, "ff00"),
    "formula": (["=1+1", None], None, "'=1+1"),
    "return": (["a\r=1", None], pa.string_view(), "a\n=1"),
    "nothing": ([None, None], None, ""),
}


def test_unused_columns_are_ignored_and_echoed(stream, run):
    odd = {name: pa.array(values * 60, held) for name, (values, held, _) in ODD.items()}
    parquet.write_table(pa.table(odd | {"x": x, "y": y}), "a.parquet")
    for flags in (["--formula", "y ~ x", *RIDGE], [*EXACT, "--exclude", *ODD]):
        printed = run("fit", "a.parquet", *flags, stream, "--save", "f.nc")
        assert maps(printed) == ridge({"x": x}, y)
    written = cells(run("predict", "f.nc", "a.parquet"))[list(ODD)]
    assert written.iloc[0].to_dict() == {name: text for name, (*_, text) in ODD.items()}
    assert set(written.iloc[1]) == {""}


@pytest.mark.parametrize("name", ["record", "list", "map", "duration", "aeons", "far"])
def test_such_a_column_is_refused_by_name_if_it_is_used(name, run):
    values, held, _ = ODD[name]
    parquet.write_table(pa.table({name: pa.array(values[:1] * 120, held), "y": y}), "a.parquet")
    assert repr(name) in run("fit", "a.parquet", *EXACT, "--stream", status=2)
    for flags in (["--target", name], ["--target", "y", "--weights", name]):
        assert repr(name) in run("fit", "a.parquet", *flags, *RIDGE, status=2)
