"""Parquet: the types that pandas declares, and tables in several files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from cli.driving import EXACT, RIDGE, cells, indicators, maps, means, ridge, rows, save
from numpy.testing import assert_allclose

import bayesreg as br

x, y = np.random.default_rng(0).normal(size=(2, 120)).round(3)
TABLE = pd.DataFrame({"x": x, "y": y})


@pytest.mark.parametrize("levels", [[10, 2, 1], [0.5, 2.5, 1.5], [True, False, True]], ids=str)
def test_a_categorical_of_numbers_is_a_factor(levels, stream, run):
    table = TABLE.assign(g=pd.Categorical(np.repeat(levels, 40)))
    printed = run("fit", save(table, "parquet"), *EXACT, stream, "--save", "f.nc")
    assert maps(printed) == ridge({"x": x} | indicators(table.g.tolist(), "g"), y)
    expected = br.load("f.nc").predict(table)["mean"]
    for suffix in ("parquet", "csv"):
        assert_allclose(means(run("predict", "f.nc", save(table, suffix))), expected)


def test_a_categorical_has_the_reference_level_that_it_has_in_python(stream, run):
    table = TABLE.assign(g=pd.Categorical(np.repeat([10, 2, 1, None], 30)))
    flags = ["--target", "y", "--model", "least-squares", *RIDGE[4:], "--drop-missing", stream]
    printed = run("fit", save(table, "parquet"), *flags)
    X = np.column_stack([np.ones(120), x, table.g == 2, table.g == 10])[:90]
    expected = np.linalg.lstsq(X, y[:90])[0][1:]
    assert maps(printed) == pytest.approx(
        dict(zip(["x", "g[T.2]", "g[T.10]"], expected, strict=True))
    )


def test_a_categorical_serves_as_numbers_in_arithmetic_and_for_a_fitted_slope(run):
    dose = np.tile([1, 2, 4], 40)
    name = save(TABLE.assign(dose=pd.Categorical(dose)), "parquet")
    printed = run("fit", name, "--formula", "y ~ log(dose)", *RIDGE)
    assert maps(printed) == ridge({"log(dose)": np.log(dose)}, y)
    run("fit", save(TABLE.assign(dose=dose), "csv"), *EXACT, "--save", "f.nc")
    assert_allclose(means(run("predict", "f.nc", name)), means(run("predict", "f.nc", "a.csv")))


def in_parts(*parts):
    Path("a.parquet").mkdir()
    Path("a.parquet/_SUCCESS").touch()
    for number, part in enumerate(parts):
        part.to_parquet(f"a.parquet/part-{number}.parquet", index=False)
    return "a.parquet"


def test_a_folder_of_parts_is_one_table(stream, run):
    table = TABLE.assign(x=[*range(50), *x[50:]])
    name = in_parts(table[:50].astype({"x": int}), table[:0], table[50:][["y", "x"]])
    printed = run("fit", f"{name}/", *EXACT, stream, "--save", "f.nc")
    assert maps(printed) == ridge({"x": table.x}, y)
    assert_allclose(means(run("predict", "f.nc", name)), br.load("f.nc").predict(table)["mean"])
    for output in ("part-0.parquet", "out.csv"):
        message = run("predict", "f.nc", name, "--output", f"{name}/{output}", status=2)
        assert "would change a.parquet" in message


def test_columns_in_the_names_of_folders(run):
    site, year = np.tile(["New York", "a/b", "Oslo"], 40), np.repeat([2020, 2021, 2024], 40)
    table = TABLE.assign(site=site, year=year, g=pd.Categorical([1, 2] * 60))
    table.to_parquet("a.parquet", partition_cols=["site", "year", "g"])
    printed = run("fit", "a.parquet", *EXACT, "--save", "f.nc")
    columns = {"x": x, "year": year} | indicators(site, "site") | indicators([1, 2] * 60, "g")
    assert maps(printed) == ridge(columns, y)
    assert rows(printed) == (120, 0, 0)
    assert set(cells(run("predict", "f.nc", "a.parquet")).site) == set(site)


def test_folders_that_spell_one_number_differently_are_different_levels(stream, run):
    k, month = np.repeat(["007", "07", "7"], 40), np.tile(["01", "02", "11"], 40)
    TABLE.assign(k=k, month=month).to_parquet("a.parquet", partition_cols=["k", "month"])
    printed = run("fit", "a.parquet", *EXACT, stream)
    assert maps(printed) == ridge({"x": x, "month": month} | indicators(k, "k"), y)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([], "holds no Parquet files"),
        ([TABLE, TABLE.assign(z=1)], "part-1.parquet has the column(s) 'z'"),
        ([TABLE, TABLE.assign(x="a")], "Field x has incompatible types"),
    ],
)
def test_a_folder_that_is_not_one_table(parts, message, run):
    assert message in run("fit", in_parts(*parts), *EXACT, status=2)


def test_any_other_folder_is_refused(run):
    Path("data").mkdir()
    assert "data is a folder" in run("fit", "data", *EXACT, status=2)
