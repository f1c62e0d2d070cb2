"""Which columns and rows of a file are fitted: exclusions, offsets, IDs and totals."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from cli.driving import EXACT, RIDGE, changed, indicators, maps, means, ridge, rows, save
from numpy.testing import assert_allclose
from pyarrow import parquet

x, y = np.random.default_rng(0).uniform(1, 9, size=(2, 60)).round(3)
TABLE = pd.DataFrame({"g": [f"g{i % 3}" for i in range(60)], "x": x, "y": y})


@pytest.mark.parametrize(
    ("formula", "warned"),
    [("y ~ .-x", True), ("y~.", True), ("y ~ (.)", True), ("y ~ .-id", False), ("y ~ id", False)],
)
def test_an_id_that_a_dot_takes_in_gets_a_warning(formula, warned, run):
    run("fit", save(TABLE.assign(id=range(60)), "csv"), "--formula", formula, *RIDGE)
    assert ("'id' looks like an ID" in run.warnings) == warned


def test_a_column_may_be_both_excluded_and_subtracted(stream, run):
    name, flags = save(TABLE.assign(z="any, text", w=1), "csv"), [*RIDGE, stream, "--weights", "w"]
    printed = run("fit", name, "--formula", "y ~ . - z", "--exclude", "z", "g", "w", *flags)
    assert maps(printed) == ridge({"x": x}, y)
    for formula in ("y ~ x + z", "z ~ x"):
        message = run("fit", name, "--formula", formula, "--exclude", "z", *flags, status=2)
        assert "--exclude leaves out 'z'" in message


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("others", [["Shell", "BP"], ["Shell"], ["Average", "All"]])
def test_total_as_a_level_among_others(others, suffix, stream, run):
    g = np.resize([*others, "Total"], 60)
    printed = run("fit", save(TABLE.assign(g=g), suffix), *EXACT, stream)
    assert maps(printed) == ridge({"x": x} | indicators(g, "g"), y)
    assert "summary" not in run.warnings


@pytest.mark.parametrize("row", [0, 30, 59])
@pytest.mark.parametrize("flags", [[*EXACT, "--exclude", "g"], ["--formula", "y ~ x", *RIDGE]])
def test_total_in_a_column_that_is_not_fitted(row, flags, stream, run):
    printed = run("fit", save(changed(TABLE, "g", row, "Total"), "csv"), *flags, stream)
    assert rows(printed) == (60, 0, 0)
    assert f"line {row + 2} says 'Total'" in run.warnings


def summary(table, label="Total", how="sum"):
    return table[["x", "y"]].agg([how]).round(2).assign(g=label)


def subtotals(size):
    groups = (TABLE[start : start + size] for start in range(0, 60, size))
    return [part for group in groups for part in (group, summary(group))]


SUMMED = {
    "at the foot": ([TABLE, summary(TABLE)], 62),
    "on top": ([summary(TABLE), TABLE], 2),
    "with an average in it": ([summary(TABLE).assign(x=x.mean()), TABLE], 2),
    "for each pair": (subtotals(2), 4),
    "and a grand total": ([*subtotals(20), summary(TABLE, "Grand total")], 22),
    "of one part": ([TABLE[:9], summary(TABLE[:9], "Subtotal"), TABLE[9:]], 11),
    "averages": ([TABLE, summary(TABLE, "Mean", "mean"), summary(TABLE, "SD", "std")], 62),
}


@pytest.mark.parametrize("way", SUMMED)
@pytest.mark.parametrize("flags", [[], ["--exclude", "g"]])
def test_rows_that_sum_up_the_others_are_refused(way, flags, stream, run):
    parts, line = SUMMED[way]
    message = run("fit", save(pd.concat(parts), "csv"), *EXACT, *flags, stream, status=2)
    assert f"Line {line} says" in message


def test_a_total_among_the_row_labels(run):
    pd.concat([summary(TABLE), TABLE]).set_index("g").rename_axis(None).to_csv("a.csv")
    assert "Line 2 says 'Total'" in run("fit", "a.csv", *EXACT, status=2)


@pytest.mark.parametrize(
    "flags",
    [
        ["--target", "y", "--offset", "z"],
        ["--formula", "y ~ . - z", "--offset", "z"],
        ["--formula", "y ~ x + offset(z)"],
    ],
    ids=str,
)
def test_an_offset(flags, stream, run):
    table = pd.DataFrame({"x": x, "z": x**2, "y": y})
    printed = run("fit", save(table, "csv"), *flags, *RIDGE, stream, "--save", "f.nc")
    assert maps(printed) == ridge({"x": x}, y - x**2)
    predicted = means(run("predict", "f.nc", "a.csv"))
    assert_allclose(predicted - means(run("predict", "f.nc", save(table.assign(z=0), "csv"))), x**2)
    save(table.rename(columns={"z": "base"}), "csv")
    message = run("predict", "f.nc", "a.csv", status=2)
    assert ("--offset" if "--offset" in flags else "no column 'z'") in message
    if "--offset" in flags:
        assert_allclose(means(run("predict", "f.nc", "a.csv", "--offset", "base")), predicted)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_a_name_may_repeat_among_the_columns_that_are_not_used(suffix, stream, run):
    columns, names = [["a"] * 60, x, ["b"] * 60, y], ["note", "x", "note", "y"]
    if suffix == "parquet":
        parquet.write_table(pa.table(columns, names), name := "a.parquet")
    else:
        name = save(pd.DataFrame(dict(enumerate(columns))).set_axis(names, axis=1), suffix)
    for formula in ("y ~ x", "y ~ . - note"):
        assert maps(run("fit", name, "--formula", formula, *RIDGE, stream)) == ridge({"x": x}, y)
    printed = run("fit", name, *EXACT, "--exclude", "note", stream, "--save", "f.nc")
    assert maps(printed) == ridge({"x": x}, y)
    header, first, *_ = run("predict", "f.nc", name).splitlines()
    assert header.startswith("note,x,note,y,")
    assert first.startswith(f"a,{x[0]},b,{y[0]},")
    for flags in (EXACT, ["--formula", "y ~ note"], [*EXACT, "--row-labels", "note"]):
        assert f"column of {name} is named 'note'" in run("fit", name, *flags, status=2)


def test_a_name_in_another_unicode_form(run):
    name = save(pd.DataFrame({"x": x, "ho\u0308he": y}), "csv")
    assert maps(run("fit", name, "--target", "höhe", *RIDGE)) == ridge({"x": x}, y)
