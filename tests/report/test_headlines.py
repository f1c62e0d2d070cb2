"""What the first screen says, held against the draws."""

import re

import numpy as np
import pandas as pd
import pytest
from mixed import grouped_table
from report.reading import first_screen, numbers_after, report, text, verdict

import bayesreg as br
from bayesreg._analysis.summaries.collinearity import collinear_sets
from bayesreg._analysis.summaries.summary import marginals
from bayesreg._report import effects, terms


def bundles_of(posterior):
    return collinear_sets(posterior._fit, marginals(posterior._fit.draws["coef"], 0.95), 0.95)


def said(posterior):
    blocks = effects.first_screen(posterior._fit, 0.95, bundles_of(posterior))
    cells = [cell for block in blocks for row in getattr(block, "rows", ()) for cell in row]
    return " ".join([*cells, *(block for block in blocks if isinstance(block, str))])


@pytest.fixture(scope="module")
def houses():
    """One house has a clay roof and a twentieth of the price, and two have a pool."""
    random, n = np.random.default_rng(1), 400
    table = pd.DataFrame(
        {
            "quality": random.integers(1, 6, n),
            "area": np.exp(random.normal(7, 0.3, n)),
            "baths": random.choice([1, 3], n, p=[0.7, 0.3]),
            "town": random.choice(["a", "b", "c"], n),
            "roof": ["clay"] + ["tile"] * (n - 1),
            "pool": np.r_[np.zeros(n - 2), 30, 40],
        }
    )
    level = 0.05 * table.quality + 0.8 * np.log(table.area) + 0.1 * table.baths + table.pool / 20
    level += table.town.map({"a": 0, "b": 0.3, "c": -0.1}) - 3 * (table.roof == "clay")
    return table.assign(price=np.exp(6 + level + 0.1 * random.normal(size=n)))


@pytest.fixture(scope="module")
def priced(houses):
    return br.LeastSquares().fit(
        "log(price) ~ quality + log(area) + baths + town + roof + pool", houses
    )


def test_a_log_response_is_told_in_per_cent_and_in_its_own_units(houses, priced, tmp_path):
    derived = {"Baths worth a point": lambda p: p["quality"] / p["baths"]}
    page = report(priced, tmp_path, new_data=houses[5:7], derived=derived)
    top, coef = first_screen(page), priced.draws.coef.sel
    towns, baths = houses.town.value_counts(), houses.baths.value_counts()
    for words, change in {
        "quality: each increase of 1": coef(feature="quality"),
        "area: 1300 against 900": np.log(13 / 9) * coef(feature="log(area)"),
        f"baths: 3 against 1 ({baths[3]} and {baths[1]} cases)": 2 * coef(feature="baths"),
        f"town: b against c ({towns['b']} and {towns['c']} cases)": coef(feature="town[T.b]")
        - coef(feature="town[T.c]"),
    }.items():
        expected = 100 * np.expm1(np.quantile(change, [0.5, 0.025, 0.975]))
        assert numbers_after(words, top) == pytest.approx(expected, rel=0.015)
    ratio = np.quantile(coef(feature="quality") / coef(feature="baths"), [0.5, 0.025, 0.975])
    assert numbers_after("a point:", top) == pytest.approx(ratio, abs=0.006)
    assert "What goes with price" in top
    shown = numbers_after("one such case 5", text(page), 1)
    assert shown == pytest.approx(np.exp(priced.predict(houses[5:6])["mean"]).tolist(), rel=0.002)


def test_no_headline_rests_on_a_handful_of_rows(priced, tmp_path):
    priced.save(tmp_path / "fit.nc")
    assert set(priced.importance().index[:4]) >= {"roof", "pool"}
    headlines, left_out = said(priced).split("are left out")
    assert not re.search("roof|pool", headlines)
    assert re.search("roof.*pool|pool.*roof", left_out)
    assert "roof" not in said(br.load(tmp_path / "fit.nc")).split("are left out")[0]


def test_another_transform_is_told_in_the_responses_own_units(table):
    table["y"] = (table.y + 10) ** 2
    posterior = br.LeastSquares().fit("sqrt(y) ~ scale(x) + z", table)
    expected = posterior.contrast(table.assign(x=7), table.assign(x=3), scale="original")
    shown = numbers_after("x: 7 against 3", said(posterior))
    assert shown == pytest.approx(expected[["mean", "lower", "upper"]].iloc[0], abs=0.6)


def test_a_model_without_columns_gives_its_level(table, tmp_path):
    top = first_screen(report(br.LeastSquares().fit("y ~ 1", table), tmp_path))
    assert numbers_after("average y is", top, 1) == pytest.approx([table.y.mean()], abs=0.02)


def test_one_row_gets_no_error_of_prediction(table, tmp_path):
    posterior = br.LeastSquares(sigma=0.5).fit("y ~ 1", table[:1])
    assert "not known" in first_screen(report(posterior, tmp_path))


def test_a_spectrum_is_told_by_its_patterns():
    random, channel = np.random.default_rng(0), np.arange(60)
    peaks = np.exp(-0.5 * ((channel - np.array([[12], [45]])) / 5) ** 2)
    level, amounts = 8 * random.normal(size=(80, 1)), random.normal(size=(80, 2))
    X = level + amounts @ peaks + 0.05 * random.normal(size=(80, 60))
    y = amounts @ [1, -1] + 0.5 * random.normal(size=80)
    posterior = br.Ridge(prior_scale=1.0, sigma=0.5).fit(X, y)
    assert np.all(posterior.summary()["prob_positive"][1:].between(0.01, 0.99))
    sentence = said(posterior)
    assert "uncertain" not in sentence
    ends = re.match(r"higher x(\d+) … x(\d+) with lower x(\d+) … x(\d+),", sentence).groups()
    assert np.reshape(list(map(int, ends)), (2, 2)).mean(axis=1) == pytest.approx([12, 45], abs=2)
    pattern = bundles_of(posterior)[0].patterns[0]
    score = X @ pattern.weights
    assert score.std() == pytest.approx(1)
    assert pattern.draws.mean() == pytest.approx(np.polyfit(score, X @ posterior.coef, 1)[0])


def test_parts_and_their_total_get_one_headline(table):
    table = table.assign(total=table.x + table.z, y=table.y + 5 * table.x)
    posterior = br.Ridge(prior_scale=1.0, sigma=1.4).fit("y ~ x + z + total + w", table)
    assert posterior.summary().loc["total", "lower"] > 0
    sentence = said(posterior)
    assert "total:" not in sentence
    assert sentence.startswith("a typical rise in x, z and total together +")
    steps = terms.moving_together(posterior._fit, bundles_of(posterior), 0.95)[1].rows[0][0]
    x, z, total = (float(n) for n in re.findall(r"up by ([\d.]+)", steps))
    expected = br.LeastSquares().map("y ~ x + z + w", table).coef[:2] @ [x, z]
    assert x + z == pytest.approx(total, abs=0.1)
    assert numbers_after("together", sentence, 1) == pytest.approx([expected], rel=0.03)


def test_clear_columns_keep_their_headlines_among_correlated_ones():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 25)) + 2 * random.normal(size=(300, 1))
    y = X[:, 3] - 2 * X[:, 9] + random.normal(size=300)
    sentence = said(br.LeastSquares(sigma=1.0).fit(X, y))
    assert re.findall(r"(x\d+):", sentence)[:2] == ["x9", "x3"]
    assert "together" not in sentence


@pytest.mark.slow
def test_the_error_on_wide_data_is_that_of_new_rows(tmp_path):
    random = np.random.default_rng(0)
    X = random.normal(size=(4080, 300))
    y = X @ random.normal(size=300) / 17 + 0.1 * random.normal(size=4080)
    posterior = br.Ridge(prior_scale=1 / 17, sigma=0.1).fit(X[:80], y[:80])
    own, new = np.split(y - posterior.intercept - X @ posterior.coef, [80])
    assert new.std() > 20 * own.std()
    page = report(posterior, tmp_path)
    top = first_screen(page)
    # The sd of 80 errors is known to 8%.
    assert numbers_after("within about", top, 1)[0] == pytest.approx(2 * new.std(), rel=0.3)
    assert numbers_after("square) was", top, 1)[0] == pytest.approx(new.std(), rel=0.3)
    assert "uncertain" not in top
    assert page.split("<h2>Coefficients")[1].split("<details>")[0].count("<tr>") < 20
    posterior.save(tmp_path / "fit.nc")
    assert "±" not in first_screen(report(br.load(tmp_path / "fit.nc"), tmp_path))

    sure = report(br.Ridge(prior_scale=0.02, sigma=0.1).fit(X[:80], y[:80]), tmp_path)
    assert verdict(sure) != "good"
    assert "cover only" in sure


def test_the_report_leads_with_the_treatment(table, tmp_path):
    posterior = br.Ridge(treatment="h").fit("y ~ h * z + x + g + w", table)
    top = first_screen(report(posterior, tmp_path))
    assert top.index("h: v against u") < top.index("assigned at random") < top.index("associations")
    effect = posterior.contrast(table.assign(h="v"), table.assign(h="u")).iloc[0]
    shown = numbers_after("cases)", top)
    assert shown == pytest.approx(effect[["mean", "lower", "upper"]], abs=0.02)


def test_the_report_states_what_was_imputed(table, tmp_path):
    table.loc[:19, "z"], table.loc[30:34, "g"] = np.nan, None
    table.loc[:19, "y"] += 5
    posterior = br.LeastSquares().fit("y ~ z + g", table, missing="impute", offset="w")
    page = report(posterior, tmp_path)
    assert "Missing values in 2 columns" in first_screen(page)
    assert "whether z is missing" in text(page)
    assert numbers_after("z 20 22.2% the median,", text(page), 1) == pytest.approx(
        [table.z.median()], rel=1e-3
    )
    for words in ("treat the imputed values as known", "missing='impute'", "Weights none"):
        assert words in text(page)


@pytest.mark.slow
def test_the_readers_part_has_labels_and_no_code(table, tmp_path):
    table["paid"] = np.where(table.y > 4, "yes", "no")
    posterior = br.Ridge(family="binomial").fit("I(paid == 'no') ~ ns(x, df=3) + z * h", table)
    page = report(posterior, tmp_path, labels={"x": "Age (years)", "z": "<b>Dose</b>"})
    readers = text(page.split("<body>")[1].split("For the analyst")[0])
    assert "Age (years)" in readers
    assert "<b>Dose</b>" in readers
    assert not re.search(r"I\(|ns\(|==|z:h|\[u\]", readers)


def test_a_projection_has_a_report(table, tmp_path):
    selection = br.Ridge().fit("y ~ x + z + g + w", table).select(folds=3)
    page = report(selection.project(2), tmp_path)
    assert verdict(page) == "caution"
    assert "chosen with these same data" in first_screen(page)
    assert "w:" not in first_screen(page)


def test_a_random_slope_keeps_the_uncertainty_of_the_population():
    posterior = br.Ridge().fit("y ~ x + z + (1 + x | g)", grouped_table())
    expected = posterior.summary().loc["x", ["mean", "lower", "upper"]]
    shown = numbers_after("x: each increase of 1", said(posterior))
    assert shown == pytest.approx(expected, abs=0.07)


def test_a_skewed_predictor_under_a_log_is_compared_and_drawn_where_its_rows_are(tmp_path):
    random = np.random.default_rng(0)
    x = np.geomspace(0.004, 6000, 81)  # Its quartiles are 0.14 and 171.
    table = pd.DataFrame({"x": x, "y": np.log(x) + random.normal(size=81)})
    posterior = br.LeastSquares(sigma=1.0).fit("y ~ log(x)", table)
    new = pd.DataFrame({"x": [1.0, np.nan]})
    page = report(posterior, tmp_path, new_data=new)
    assert "x: 170 against 0.1 " in first_screen(page)
    assert "A row with a missing value has no prediction." in text(page)
    (axes,) = posterior.plot_effect("x").axes
    grid, means = axes.lines[0].get_data()
    drawn = np.interp(np.log(x), np.log(grid), means)
    assert axes.get_xscale() == "log"
    assert np.abs(drawn - posterior.predict(table)["mean"]).max() < 1e-9


@pytest.mark.slow
def test_a_rate_ratio_leaves_out_the_exposures(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"g": np.repeat(["a", "b"], 30), "t": np.repeat([1000.0, 100.0], 30)})
    table["y"] = random.poisson(table.t * np.repeat([0.1, 0.15], 30))
    posterior = br.LeastSquares(family="poisson").fit("y ~ g + offset(log(t))", table)
    page = report(posterior, tmp_path, contrasts={"small and large": (table[30:], table[:30])})
    totals = table.groupby("g").sum()
    crude = (totals.y / totals.t)["b"] / (totals.y / totals.t)["a"]
    assert numbers_after("small and large", first_screen(page), 1) == pytest.approx([crude], 0.02)
