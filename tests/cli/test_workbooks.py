"""What a workbook holds besides its cells' values: formulas, merged cells and hidden sheets."""

import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlsxwriter
from cli.driving import EXACT, RIDGE, cells, indicators, maps, means, ridge, rows, save
from numpy.testing import assert_allclose

x, y = np.random.default_rng(0).normal(size=(2, 40)).round(3)
TABLE = pd.DataFrame({"x": x, "y": y})
SLOPE = ["--formula", "y ~ x", *RIDGE]


def with_formulas(results):
    """Write the table and a column z of formulas. A result of None is left uncalculated."""
    with xlsxwriter.Workbook("a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["x", *x])
        sheet.write_column(0, 1, ["y", *y])
        sheet.write(0, 2, "z")
        for row, result in enumerate(results, 1):
            stored = {} if result is None else {"value": result}
            sheet.write_formula(row, 2, f"=A{row + 1}^2", **stored)
    return "a.xlsx"


@pytest.mark.parametrize("engine", ["xlsxwriter", "openpyxl"])
def test_an_uncalculated_formula_is_refused_where_it_is_used(engine, run):
    z = [*x[:25] ** 2, *(f"=A{line}^2" for line in range(27, 42))]
    TABLE.assign(z=z).to_excel("a.xlsx", index=False, engine=engine)
    for flags in ([], ["--drop-missing"], ["--missing", "impute"], ["--stream"]):
        message = run("fit", "a.xlsx", *EXACT, *flags, status=2)
        assert "cell C27 (column 'z') of a.xlsx has not been calculated" in message
    assert maps(run("fit", "a.xlsx", *SLOPE, "--save", "f.nc")) == ridge({"x": x}, y)
    assert set(cells(run("predict", "f.nc", "a.xlsx")).z[25:]) == {""}
    run("fit", save(TABLE.assign(z=x**2), "csv"), *EXACT, "--save", "f.nc")
    assert "cell C27" in run("predict", "f.nc", "a.xlsx", "--drop-missing", status=2)


@pytest.mark.parametrize("engine", ["xlsxwriter", "openpyxl"])
def test_an_uncalculated_formula_in_or_above_the_header(engine, run):
    TABLE.rename(columns={"y": '=LOWER("Y")'}).to_excel("a.xlsx", index=False, engine=engine)
    assert "cell B1 of a.xlsx has not been" in run("fit", "a.xlsx", *EXACT, status=2)
    titled = pd.DataFrame([["=TODAY()", None], ["x", "y"], *TABLE.to_numpy()])
    titled.to_excel("a.xlsx", index=False, header=False, engine=engine)
    assert maps(run("fit", "a.xlsx", *EXACT, "--skip", 1)) == ridge({"x": x}, y)


def test_every_column_of_an_uncalculated_array_formula_is_refused(run):
    with pd.ExcelWriter("a.xlsx", engine="xlsxwriter") as book:
        TABLE.assign(u=None, v=None).to_excel(book, index=False)
        book.sheets["Sheet1"].write_array_formula("C2:D41", "{=A2:B41^2}")
    assert "cell D2 (column 'v')" in run("fit", "a.xlsx", "--formula", "y ~ v", status=2)


def test_formulas_with_their_results_are_read(run):
    z = x**2
    assert maps(run("fit", with_formulas(z), *EXACT)) == ridge({"x": x, "z": z}, y)
    # A spreadsheet program saves a calculated workbook without the mark, so there 0 is a result.
    z[7] = 0
    with (
        zipfile.ZipFile(with_formulas([*z[:7], None, *z[8:]])) as marked,
        zipfile.ZipFile("b.xlsx", "w") as calculated,
    ):
        for name in marked.namelist():
            calculated.writestr(name, marked.read(name).replace(b' fullCalcOnLoad="1"', b""))
    assert "cell C9" in run("fit", "a.xlsx", *EXACT, status=2)
    assert maps(run("fit", "b.xlsx", *EXACT)) == ridge({"x": x, "z": z}, y)


@pytest.mark.parametrize("engine", ["xlsxwriter", "openpyxl"])
def test_a_label_merged_down_belongs_to_each_row(engine, run):
    table = TABLE.assign(site=np.repeat(list("abcd"), 10))
    table.set_index(["site", "x"]).to_excel("a.xlsx", engine=engine, startrow=2, startcol=1)
    assert len(openpyxl.load_workbook("a.xlsx").active.merged_cells.ranges) == 4
    for flags in ([], ["--missing", "impute"]):
        printed = run("fit", "a.xlsx", *EXACT, *flags, "--save", "f.nc")
        assert maps(printed) == ridge({"x": x} | indicators(table.site, "site"), y)
        assert "merged" not in run.warnings
    expected = means(run("predict", "f.nc", save(table, "csv")))
    assert_allclose(means(run("predict", "f.nc", "a.xlsx")), expected)


def test_an_opendocument_sheet_is_read(run):
    TABLE.to_excel("a.ods", index=False)
    assert maps(run("fit", "a.ods", *SLOPE)) == ridge({"x": x}, y)


def test_a_number_merged_down_is_repeated_with_a_warning(run):
    table = TABLE.assign(dose=np.repeat([1, 2, 4, 8], 10))
    table.set_index(["dose", "x"]).to_excel("a.xlsx")
    assert maps(run("fit", "a.xlsx", *EXACT)) == ridge(table[["dose", "x"]], y)
    assert "cell A2 (column 'dose') is merged" in run.warnings
    run("fit", "a.xlsx", *SLOPE)
    assert "merged" not in run.warnings


def test_merged_cells_make_no_new_rows_and_fill_no_other_column(run):
    book = openpyxl.Workbook()
    for k, record in enumerate([("x", "y"), *zip(x, y, strict=True)]):
        for column, value in enumerate(record, 1):
            book.active.cell(2 * k + 1, column, value)
            book.active.merge_cells(None, 2 * k + 1, column, 2 * k + 2, column)
    book.save("a.xlsx")
    assert maps(run("fit", "a.xlsx", *EXACT)) == ridge({"x": x}, y)

    book = openpyxl.load_workbook(save(TABLE, "xlsx"))
    book.active.merge_cells("A5:B5")
    book.save("a.xlsx")
    assert rows(run("fit", "a.xlsx", *EXACT, "--drop-missing")) == (39, 1, 0)


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_a_hidden_sheet_is_read_only_by_name_or_for_want_of_another(state, run):
    with pd.ExcelWriter("a.xlsx", engine="openpyxl") as book:
        TABLE.to_excel(book, sheet_name="Data", index=False)
        TABLE[:30].to_excel(book, sheet_name="Old", index=False)
        book.sheets["Old"].sheet_state = state
    assert rows(run("fit", "a.xlsx", *EXACT)) == (40, 0, 0)
    assert rows(run("fit", "a.xlsx", *EXACT, "--sheet", "Old")) == (30, 0, 0)
    book = openpyxl.load_workbook("a.xlsx")
    book["Data"].delete_cols(1, 2)
    book.save("a.xlsx")
    assert rows(run("fit", "a.xlsx", *EXACT)) == (30, 0, 0)


@pytest.mark.parametrize(
    ("strays", "message"),
    [
        (["ZZ99999"], "column ZZ and row 99,999"),
        (["ZZ1", "A99999"], "column ZZ and row 99,999"),
        (["Z9999"], "Line 9999 has '1' in column 26"),
    ],
)
def test_a_stray_cell_is_named(strays, message, run):
    book = openpyxl.load_workbook(save(TABLE, "xlsx"))
    for cell in strays:
        book.active[cell] = 1
    book.save("a.xlsx")
    assert message in run("fit", "a.xlsx", *EXACT, status=2)
