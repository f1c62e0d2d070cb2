"""Quotes, separators and headers of delimited text."""

import gzip

import numpy as np
import pandas as pd
import pytest
from cli.driving import EXACT, RIDGE, cells, changed, csv, maps, means, ridge, rows, save, write
from numpy.testing import assert_allclose

import bayesreg as br

x, noise = np.random.default_rng(0).normal(size=(2, 300)).round(3)
y = (2 * x + noise).round(3)
SLOPE = ["--formula", "y ~ x", *RIDGE]


def noted(notes, layout="{y},{x},{note}"):
    """300 rows with a note each, typed as given on the lines that `notes` names."""
    table = [("y", "x", "note"), *zip(y, x, ["ok"] * 300, strict=True)]
    lines = (
        layout.format(y=y, x=x, note=notes.get(line, note))
        for line, (y, x, note) in enumerate(table, 1)
    )
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    "notes",
    [
        {52: '"approx'},
        {252: '"approx'},
        {301: '"approx'},
        {1: '"note'},
        {1: '"note', 9: '5"'},
        {52: '"approx', 100: '5"'},
        {252: '"', 253: '"'},
        {252: '"Oslo, N', 253: 'Bergen, S"'},
        {252: ' "approx', 280: '"Oslo, N"'},
    ],
    ids=str,
)
@pytest.mark.parametrize("layout", ["{y},{x},{note}", "{note},{y},{x}", "{y},{note},{x}"])
def test_a_stray_quote_is_refused_with_its_line(notes, layout, run, small_chunks):
    stream = "--stream" if layout.endswith("{note}") else "--no-stream"
    message = run("fit", write(noted(notes, layout)), *SLOPE, stream, status=2)
    assert f'quote (") in line {min(notes)} ' in message


def test_stray_quotes_in_different_columns(run):
    text = noted({}).splitlines()
    text[249], text[259] = '"1,2,ok', '1,2,5"'
    assert 'quote (") in line 250 ' in run("fit", write("\n".join(text)), *SLOPE, status=2)


def test_a_stray_quote_anywhere_in_a_block(run, small_chunks):
    for line in range(230, 260):
        for notes in ({line: '"approx'}, {line: '"a', line + 1: 'b"'}):
            assert f"line {line} " in run("fit", write(noted(notes)), *SLOPE, status=2)


@pytest.mark.parametrize(
    "note",
    [
        '5" wide',
        'a "b" c',
        '"5"" wide"',
        '"one\ntwo"',
        '"a, b\nc, d, e\n\n1, f, g"',
        '"a\r\nb\r\n"',
    ],
)
@pytest.mark.parametrize("layout", ["{y},{x},{note}", "{note},{y},{x}", "{y}, {note} , {x}"])
def test_quotes_that_are_meant(note, layout, run, small_chunks):
    text = noted(dict.fromkeys(range(2, 302, 7), note), layout)
    printed = run("fit", write(text), *SLOPE)
    assert rows(printed) == (300, 0, 0)
    assert maps(printed) == ridge({"x": x}, y)


@pytest.mark.parametrize("fault", ["1,oops,ok", "1,,ok", "1,2", '1,2,"ok'])
def test_lines_are_counted_through_cells_of_several_lines(fault, stream, run):
    text = noted({1: '"a\nnote"'} | dict.fromkeys(range(5, 290, 3), '"one\n\ntwo"')).split("\n")
    text[-4:-4] = ["", ",", fault]
    line = text.index(fault) + 1
    assert f"line {line}" in run("fit", write("\n".join(text)), *SLOPE, stream, status=2).lower()


def test_a_space_before_a_quoted_cell(run):
    cities = ["Oslo, N", "Bergen", 'the "Fjords"'] * 100
    quoted = ['"' + city.replace('"', '""') + '"' for city in cities]
    lines = ['"y", "city", "x"', *map("{}, {}, {}".format, y, quoted, x)]
    printed = run("fit", write("\n".join(lines)), *EXACT, "--save", "f.nc")
    assert set(maps(printed)) == {"x", *(f"city[{city}]" for city in cities)}
    assert cells(run("predict", "f.nc", "a.csv")).city.tolist() == cities


def test_commas_within_quotes_do_not_make_the_separator(run):
    text = noted(dict.fromkeys(range(1, 302), '"a, b"'), "{y};{x};{note}")
    assert maps(run("fit", write(text), *SLOPE, "--decimal", ".")) == ridge({"x": x}, y)


def test_a_table_aligned_with_spaces(run, clean, stream):
    expected = maps(run("fit", "clean.csv", *EXACT))
    for text in (clean.to_string(index=False), csv(clean, sep=" ", quoting=2)):
        assert "--sep whitespace" in run("fit", write(text), *EXACT, status=2)
        printed = run("fit", "a.csv", *EXACT, "--sep", "whitespace", stream, "--save", "f.nc")
        assert maps(printed) == pytest.approx(expected)
    assert "--sep whitespace" in run("predict", "f.nc", "a.csv", status=2)
    aligned = run("predict", "f.nc", "a.csv", "--sep", "whitespace")
    assert_allclose(means(aligned, sep="\t"), means(run("predict", "f.nc", "clean.csv")))

    write(changed(clean, "g", 7, "").to_string(index=False))
    assert "Line 9 " in run("fit", "a.csv", *EXACT, "--sep", "whitespace", status=2)


def test_one_column_whose_name_has_a_space(run):
    table = pd.DataFrame({"y": y, "start day": ["3 May", "4 May", "5 May"] * 100})
    run("fit", save(table, "csv"), *EXACT, "--save", "f.nc")
    assert len(means(run("predict", "f.nc", save(table[["start day"]], "csv")))) == 300


def test_row_labels_that_the_header_does_not_name(run, clean):
    text = clean.to_csv(sep="\t", index_label=False)
    assert 'begin the header with ""' in run("fit", write(text), *EXACT, status=2)
    assert maps(run("fit", write('""\t' + text), *EXACT)) == maps(run("fit", "clean.csv", *EXACT))


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_columns_named_by_numbers(suffix, run):
    spectra = pd.DataFrame({"sugar": y, 900: x, 910: noise})
    run("fit", save(spectra, suffix), "--target", "sugar", *RIDGE, "--save", "f.nc")
    expected = means(run("predict", "f.nc", f"a.{suffix}"))
    new = spectra.drop(columns="sugar")
    for table in (new, pd.concat([pd.Series("s", new.index, name="sample"), new], axis=1)):
        assert_allclose(means(run("predict", "f.nc", save(table, suffix))), expected)
    assert "Add a header" in run("predict", "f.nc", write(csv(new, header=False)), status=2)


def test_a_title_is_skipped_only_above_the_columns_that_are_wanted(run, clean, stream):
    name = write("Site,Oslo,Year,2024\n" + csv(clean))
    assert maps(run("fit", "clean.csv", *EXACT, stream)) == maps(run("fit", name, *EXACT, stream))
    assert run.warnings.count("Taking line 2 of a.csv for the header") == 1
    name = write("Survey\n" + csv(clean))
    assert "--skip 1" in run("fit", name, "--target", "yield", *RIDGE, status=2)


def test_decimal_commas_are_read_where_they_are_certain(run):
    table = pd.DataFrame({"x": x, "y": y})
    run("fit", save(table, "csv"), *EXACT, "--save", "f.nc")
    expected = means(run("predict", "f.nc", "a.csv"))
    printed = run("predict", "f.nc", write(csv(table, sep=";", decimal=",")))
    assert "as decimal marks" in run.warnings
    assert_allclose(means(printed.replace(",", "."), sep=";"), expected)
    thousands = table.assign(x=range(300), y=[f"{n:,}" for n in range(1200, 1500)])
    both = table.assign(y=[str(value).replace(".", ",") for value in y])
    for unclear in (thousands, both):
        assert "--decimal" in run("fit", write(csv(unclear, sep=";")), *EXACT, status=2)


def test_commas_that_may_mark_thousands(run):
    name = save(pd.DataFrame({"x": x, "y": [f"{n:,}" for n in range(1200, 1500)]}), "csv")
    assert "If commas mark thousands, remove them" in run("fit", name, *EXACT, status=2)


@pytest.mark.parametrize("fitted", ["ç", "c\u0327"])
def test_either_unicode_form_of_a_level_is_that_level(fitted, run, clean):
    table = clean.replace({"g": {"ç": fitted}})
    posterior = br.Ridge(prior_scale=2, sigma=2.0).fit(f"y ~ g + x:I(g == '{fitted}')", table)
    posterior.save("f.nc")
    for new in ("ç", "c\u0327"):
        printed = run("predict", "f.nc", save(clean.replace({"g": {"ç": new}}), "csv"))
        assert_allclose(means(printed), posterior.predict(table)["mean"])


def test_a_compressed_file(run):
    write(gzip.compress(noted({}).encode()), "a.csv.gz")
    assert maps(run("fit", "a.csv.gz", *SLOPE)) == ridge({"x": x}, y)
