"""What holds for any file."""

import numpy as np
import pandas as pd
import pytest
from cli.driving import RIDGE, indicators, maps, means, ridge, rows, save, write
from numpy.testing import assert_allclose

WORDS = ["Łódź", "Oslo, N", 'the "Fjords"', "a;b", "two\nlines", "01", "Total", "x|y", "Bergen"]
CODES = ["3.1", "3.10", "007", "7", "-1", "1e2", "X9"]


@pytest.mark.parametrize("seed", range(3))
def test_the_format_changes_nothing(seed, run, small_chunks):
    random = np.random.default_rng(seed)
    n = random.integers(40, 80)
    table = pd.DataFrame(
        {
            "x": random.normal(size=n).round(6),
            "count": random.integers(-5, 500, n),
            "flag": pd.array(random.random(n) < 0.5),
            "town": random.choice(random.permutation(WORDS)[:3], n),
            "code": np.sort(random.choice(random.permutation(CODES)[:3], n)),
            "year": random.choice([2007.0, 2008.0, 2010.5], n),
            "y": random.normal(size=n).round(6),
        }
    ).astype({"count": "Int64"})
    table = table.mask(random.random(table.shape) < 0.02)
    kept = table.dropna()
    columns = {name: kept[name] for name in ("x", "count", "flag")}
    columns |= indicators(kept.town, "town") | indicators(kept.code, "C(code)")
    columns |= indicators([f"{year:g}" for year in kept.year], "C(year)")
    flags = ["--formula", "y ~ x + count + flag + town + C(code) + C(year)", "--drop-missing"]

    suffixes, predicted = ["csv", "tsv", "xlsx", "parquet"], []
    for suffix, other in zip(suffixes, np.roll(suffixes, seed % 3 + 1), strict=True):
        for stream in ("--stream", "--no-stream"):
            printed = run("fit", save(table, suffix), *flags, *RIDGE, stream, "--save", "f.nc")
            assert maps(printed) == ridge(columns, kept.y)
            assert rows(printed) == (len(kept), n - len(kept), 0)
        printed = run("predict", "f.nc", save(kept[::4], other, "new"))
        predicted.append(means(printed, sep="\t" if other == "tsv" else ","))
    assert np.ptp(predicted[0]) > 0.1
    assert_allclose(predicted, [predicted[0]] * 4, atol=1e-8)


def untidy(random):
    """The text of a file, and how many of its rows are complete, incomplete and of zero weight."""
    sep, end = map(str, map(random.choice, ([",", ";", "\t", ", "], ["\n", "\r\n", "\r"])))
    notes = ["ok", "", '"a, b; c"', '"two\nlines"', '"5"" wide"', '5" wide', "#1", "-"]
    strays = ['"approx', '"', 'approx"', '"a" b', '""', '"a, b']
    order, counts = random.permutation(4), [0, 0, 0]
    lines, risk = [sep.join(np.take(["y", "x", "w", "note"], order))], random.choice([0, 0.05])
    for _ in range(random.integers(10, 60)):
        fate = random.choice(3, p=[0.8, 0.1, 0.1])
        y, x = (f"{value:.4f}" for value in random.normal(size=2))
        x = random.choice(["", "NA", " "]) if fate == 1 else x
        note = random.choice(strays if random.random() < risk else notes)
        lines.append(sep.join(np.take([y, x, "0" if fate == 2 else "1.5", note], order)))
        counts[fate] += 1
        if random.random() < 0.1:
            lines.append(random.choice(["", "  ", sep, 3 * sep]))
    return end.join(lines) + end * random.integers(3), tuple(counts)


def test_every_row_is_accounted_for_or_the_file_is_refused(run, small_chunks):
    flags, accepted = ["--formula", "y ~ x", "--weights", "w", "--drop-missing", *RIDGE], 0
    for seed in range(60):
        text, counts = untidy(np.random.default_rng(seed))
        printed = run("fit", write(text), *flags, f"--{'no-' * (seed % 2)}stream", status=None)
        if run.status == 0:
            assert rows(printed) == counts, text
            accepted += 1
        else:
            assert "line" in printed.lower()
    assert 36 <= accepted < 60
