"""Marginal means and effects, against R and against a loop over `predict_draws`."""

import json

import numpy as np
import pandas as pd
import pytest
from analysis.effects.by_hand import assert_summarises, by_hand
from numpy.testing import assert_allclose
from sklearn.metrics import brier_score_loss, roc_auc_score
from support import ERRORS, reference

import bayesreg as br
from bayesreg._cli import main


def test_the_wages_agree_with_r():
    table, expected = reference("margins_wage")
    formula = "wage ~ education * jobclass + age + I(age**2) + age:jobclass"
    posterior, values = br.LeastSquares().fit(formula, table), expected["values"]
    pairs = [(posterior.marginal_effects("age"), values["slopes"])]
    for column in ("education", "jobclass"):
        pairs.append((posterior.marginal_means(column), values["adjusted_means"][column]))
        pairs.append((posterior.marginal_effects(column), values["differences"][column]))
    for ours, theirs in pairs:
        theirs = pd.DataFrame(theirs).T
        assert ours.index.tolist() == theirs.index.tolist()
        assert np.all(abs(ours["mean"] - theirs.estimate) < ERRORS * theirs.se / 3000**0.5)
        assert_allclose(ours["sd"], theirs.se, rtol=ERRORS / 6000**0.5)


CASES = {
    "interactions": (br.Ridge(), "y ~ g * bs(x, df=4) + z:x + h", {}),
    "log response": (br.LeastSquares(), "log(y + 9) ~ log(x) * g + z", {"scale": "median"}),
    "logistic": (br.Ridge(family="binomial"), "I(y > 4) ~ x * g + z", {}),
    "random slopes": (br.Ridge(), "y ~ x + z + (1 + x | g)", {}),
    "offset": (br.LeastSquares(), "y ~ z + x:h + C(g) + offset(log(x))", {}),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.slow
def test_they_are_averages_of_predictions(name, table):
    model, formula, options = CASES[name]
    posterior = model.fit(formula, table)
    levels = by_hand(posterior, table, "g", "abc", **options)
    assert_summarises(posterior.marginal_means("g", **options), levels)
    assert_summarises(posterior.marginal_effects("g", **options), levels[1:] - levels[0])
    pairs = posterior.marginal_means("g", pairwise=True, **options)
    assert pairs.index.tolist() == ["b - a", "c - a", "c - b"]
    assert_summarises(pairs, levels[[1, 2, 2]] - levels[[0, 0, 1]])

    result = posterior.marginal_means(
        "x", table.h.rename("part"), at=[2, 7], weights=table.w, **options
    )
    assert result.index.tolist() == [(2, "u"), (2, "v"), (7, "u"), (7, "v")]
    for level, rows in table.groupby("h"):
        means = by_hand(posterior, rows, "x", [2, 7], rows.w, **options)
        assert_summarises(result.xs(level, level="part"), means)

    inner = table[table.x.between(1.5, 8.5)]
    below, above = by_hand(posterior, inner, "x", [inner.x - 1e-6, inner.x + 1e-6], **options)
    slope = posterior.marginal_effects("x", data=inner, **options)
    assert slope.index.tolist() == ["x"]
    assert_summarises(slope, (above - below)[None] / 2e-6, rtol=1e-4)


def test_rows_count_by_their_cases(table):
    table["k"] = np.arange(90) % 4 + 1
    posterior = br.LeastSquares().fit("y ~ g * x", table, counts="k")
    expected = by_hand(posterior, table, "g", "abc", table.k)
    assert_summarises(posterior.marginal_means("g"), expected)
    assert_summarises(posterior.marginal_means("g", data=table.drop(columns="g")), expected)
    assert_summarises(
        posterior.marginal_means("g", weights=1), by_hand(posterior, table, "g", "abc")
    )


def test_numbers_truth_values_and_missing_values_keep_their_meaning(table, tmp_path):
    table = table.assign(year=2000 + np.arange(90) % 3, flag=table.z > 0, dummy=1 * (table.w > 1))
    table.loc[:9, "g"], table.loc[20:29, "x"] = None, np.nan
    formula = "y ~ C(year) * dummy + flag * g + x + x:flag"
    posterior = br.Ridge().fit(formula, table, missing="impute")
    posterior.save(tmp_path / "fit.nc", rows=True)
    loaded = br.load(tmp_path / "fit.nc")
    for column, values in {
        "year": [2000, 2001, 2002],
        "flag": [False, True],
        "dummy": [0, 1],
    }.items():
        means = posterior.marginal_means(column)
        assert means.index.tolist() == values
        assert_summarises(means, by_hand(posterior, table, column, values))
        assert_allclose(loaded.marginal_means(column), means)
    assert_summarises(loaded.marginal_means("g"), by_hand(posterior, table, "g", [*"abc", None]))
    known = table[table.x.notna()]
    slopes = np.diff(by_hand(posterior, known, "x", [0, 1]), axis=0)
    assert_summarises(loaded.marginal_effects("x"), slopes, rtol=1e-5)


def test_without_rows_it_gives_what_the_statistics_determine(table):
    formula, model = "y ~ log(x) + g + z * h", br.LeastSquares()
    posterior = model.fit(br.compress(formula, table[:40]) + br.compress(formula, table[40:]))
    assert_summarises(posterior.marginal_means("g"), by_hand(posterior, table, "g", "abc"))
    curve = posterior.marginal_means("x")
    assert curve.index[[0, -1]].tolist() == [table.x.min(), table.x.max()]
    assert_summarises(curve, by_hand(posterior, table, "x", curve.index))
    for column in "xzh":
        with pytest.raises(br.InputError, match="data="):
            posterior.marginal_effects(column)
        assert len(posterior.marginal_effects(column, data=table)) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: p.marginal_means("X"), "no predictor 'X'. Did you mean 'x'"),
        (lambda p: p.marginal_means("g", at=["d"]), "has not seen"),
        (lambda p: p.marginal_means("x", at=["a"]), "finite numbers"),
        (lambda p: p.marginal_means("g", "h"), r"'h' is not a predictor.*by=table\['h'\]"),
        (lambda p: p.marginal_means("x", at=[[1, 2], [3]]), "flat list"),
        (lambda p: p.marginal_means("x", weights=np.ones((90, 2))), "2 columns"),
        (lambda p: p.marginal_means("x", ["g", "g"]), "'g' twice"),
        (lambda p: p.marginal_means("g", pairwise="odds"), "pairwise must be"),
        (lambda p: p.marginal_means("g", "x"), "limit is 50"),
        (lambda p: p.marginal_means("g", "g"), "another column"),
        (lambda p: p.marginal_means("g", weights=-1), "not negative"),
        (lambda p: p.marginal_effects("z"), "changes in steps"),
        (lambda p: p.marginal_effects("x", pairwise=True), "2 to 100 rows"),
        (lambda p: p.summary(exponentiate=True), "are differences"),
    ],
)
def test_refusals(call, message, table):
    with pytest.raises(br.InputError, match=message):
        call(br.LeastSquares().fit("y ~ x + g + I(z > 0)", table))


def test_the_figure_draws_the_table_and_the_data(table):
    posterior = br.LeastSquares().fit("y ~ log(x) * h + g", table)
    axes = posterior.plot_effect("x", "h", labels={"x": "Dose ($)"}).axes[0]
    x, y = axes.lines[1].get_data()
    assert_allclose(y, posterior.marginal_means("x", "h", at=x).xs("v", level="h")["mean"])
    assert axes.get_xlabel() == r"Dose (\$)"
    assert sum(len(c.get_offsets()) for c in axes.collections[2:]) == 90
    points = posterior.plot_effect("g").axes[0].lines[0].get_xdata()
    assert_allclose(points, posterior.marginal_means("g")["mean"])


def test_a_typical_group_needs_no_label(table):
    posterior, new = br.Ridge().fit("y ~ x + (1 + x | g)", table), {"x": [2.0, 5.0]}
    typical = posterior.predict(new, group_effects=False)
    assert_allclose(typical["mean"], posterior.intercept + posterior.coef * [2, 5])
    draws = posterior.predict_draws(new, group_effects=False)
    assert_allclose(draws.std(("chain", "draw"), ddof=1), typical["sd"])
    estimate = posterior.map_estimate
    assert_allclose(
        estimate.predict(new, group_effects=False), estimate.intercept + estimate.coef * [2, 5]
    )


def test_ratios_and_the_scores_of_a_binary_response(table):
    table["ill"] = table.y > 6
    posterior = br.Ridge(family="binomial", treatment="h").fit("ill ~ h + x + z", table)
    ratios, draws = posterior.summary(exponentiate=True), np.exp(posterior.draws.coef[..., 1])
    assert ratios.loc["x", "mean"] == pytest.approx(float(draws.mean()))
    assert ratios.loc["x", "upper"] == pytest.approx(np.quantile(draws, 0.975))
    assert ratios["prob_positive"].equals(posterior.summary()["prob_positive"])
    assert ratios[-1:].equals(posterior.summary()[-1:])
    printed = " ".join(repr(posterior).split()).split("(v against u) on the probability of ill is ")
    effect = posterior.marginal_effects("h")["mean"].item()
    assert float(printed[1].split()[0].replace("−", "-")) == pytest.approx(effect, abs=0.006)

    result = posterior.cross_validate(5)
    held = result.predictions
    assert result.auc == pytest.approx(roc_auc_score(held.observed, held["mean"]))
    assert result.brier == pytest.approx(brier_score_loss(held.observed, held["mean"]))
    assert np.ptp(held.groupby("fold")["observed"].sum()) <= 1


def test_selection_keeps_groups_together(table):
    """Copies of a row make a useless column look useful, unless they are held out together."""
    noise = np.random.default_rng(0).normal(size=(20, 16))
    rows = pd.DataFrame(
        np.repeat(noise, 5, axis=0)
        + 0.01 * table.z.sample(100, replace=True, random_state=0).to_numpy()[:, None]
    )
    rows[15] += 0.05 * np.random.default_rng(1).normal(size=100)
    posterior = br.Ridge().fit(rows.iloc[:, :15], rows[15])
    together, apart = (
        posterior.select(folds=4, groups=g).table for g in (np.arange(100) // 5, None)
    )
    assert apart.rmse.iloc[-1] < 0.8 * apart.rmse[0]
    assert together.rmse.iloc[-1] > together.rmse[0]


def test_two_levels_are_printed_as_one_difference(table):
    posterior = br.Lasso().fit("y ~ x + h + g", table.assign(y=table.y + 2 * (table.h == "v")))
    line = next(line for line in repr(posterior).splitlines() if line.startswith("h["))
    name, mean, sd, *_ = line.split()
    assert name == "h[T.v]"
    assert_allclose(
        [float(mean), float(sd)], posterior.marginal_effects("h").iloc[0, :2], rtol=1e-3
    )
    summary = posterior.summary()
    assert summary.index[1:8].tolist() == ["x", "h[u]", "h[v]", "g[a]", "g[b]", "g[c]", "h[T.v]"]
    assert_allclose(summary.loc["h[T.v]"][:4], posterior.marginal_effects("h").iloc[0, :4])
    assert summary.loc["h[T.v]", "map"] == summary.loc["h[v]", "map"] - summary.loc["h[u]", "map"]
    assert_allclose(posterior.derive(lambda p: p["h[T.v]"])["mean"], summary.loc["h[T.v]", "mean"])
    assert "h[u]" not in repr(posterior.map_estimate)


def test_the_command_gives_the_tables(table, tmp_path, capsys):
    table.to_csv(file := tmp_path / "table.csv", index=False)
    flags = ["fit", str(file), "--formula", "y ~ g * x", "--model", "ridge", "--effect", "x"]
    assert main([*flags, "--by", "h", "--json"]) == 0
    rows = json.loads(capsys.readouterr().out)["marginal_effects"]
    expected = br.Ridge().fit("y ~ g * x", table).marginal_effects("x", table.h)
    assert [(row["value"], row["by"]) for row in rows] == expected.index.tolist()
    assert_allclose([row["mean"] for row in rows], expected["mean"], atol=0.01)
    assert main(flags) == 0
    assert "Marginal effects of x" in capsys.readouterr().out
    assert main([*flags[:-1], "z"]) == 2


def test_the_slope_of_a_log_is_right_however_skewed_and_that_of_a_root_at_zero_is_refused():
    random = np.random.default_rng(0)
    x = random.lognormal(0, 3, 500)
    table = pd.DataFrame({"x": x, "k": random.poisson(1, 500), "y": np.log(x) + np.sin(x)})
    formula = "y ~ log(x) + sqrt(k)"
    posterior = br.LeastSquares(sigma=0.7).fit(formula, table)
    slope = posterior.marginal_effects("x")["mean"].item()
    assert_allclose(slope, posterior.coef[0] * np.mean(1 / x), rtol=1e-3)
    with pytest.raises(br.InputError, match="slope in 'k' is infinite at 0"):
        posterior.marginal_effects("k")
    with pytest.raises(br.InputError, match="not defined where 'x' is 0"):
        posterior.marginal_means("x", at=[0, 1])


@pytest.mark.parametrize("term", ["I(k**2)", "I(k**1.5)", "I(k**3)", "abs(k - 1)", "bs(k, df=4)"])
def test_a_slope_of_zero_or_a_kink_is_not_called_infinite(term, table):
    table["k"] = np.arange(90) % 7
    posterior = br.LeastSquares(sigma=3.0).fit(f"y ~ {term}", table)
    assert np.isfinite(posterior.marginal_effects("k")["mean"].item())


def test_rows_with_one_value_are_compared_at_the_values_of_the_fit(table):
    table["treated"] = 1 * (table.h == "u")
    posterior = br.LeastSquares(sigma=2.0).fit("y ~ treated * z", table)
    treated = table[table.treated == 1]
    found = posterior.marginal_means("treated", data=treated, pairwise=True)["mean"].item()
    assert_allclose(found, posterior.contrast(treated, treated.assign(treated=0))["mean"].item())


def test_values_far_outside_the_data_get_a_warning(table):
    posterior = br.LeastSquares(sigma=2.0).fit("y ~ log(x)", table)
    posterior.marginal_means("x", at=[0.8, 10])
    for value in (200, 1e-9):
        with pytest.warns(br.ModelWarning, match="far outside the training data in 'x'"):
            posterior.marginal_means("x", at=[5, value])
        with pytest.warns(br.ModelWarning, match="far outside the training data in 'x'"):
            posterior.predict({"x": [value]})


@pytest.mark.slow
def test_a_typical_group_has_the_fixed_slope(table):
    model = br.LeastSquares(sigma=1.3, group_scale=0.5)
    posterior = model.fit("y ~ z + (1 + z || g) + (1 | h)", table)
    for columns in (["z"], ["z", "h"]):
        rows = {"data": table[columns], "group_effects": False}
        slope = posterior.marginal_effects("z", **rows)["mean"].item()
        means = posterior.marginal_means("z", at=[0, 1], pairwise=True, **rows)
        assert_allclose([slope, means["mean"].item()], posterior.coef[0], rtol=1e-6)


@pytest.mark.parametrize(
    ("terms", "rows"),
    [
        pytest.param("s(t, period=12)", 289, marks=pytest.mark.slow),
        ("t + np.sin(0.5235987756 * t)", 289),
        ("t + np.sin(0.5235987756 * t)", 12 * 24 * 50 + 1),
    ],
)
@pytest.mark.slow
def test_a_season_is_not_aliased_by_the_grid(terms, rows):
    """The 25 even steps of these ranges would all fall at one point of the season."""
    t = np.arange(rows)
    y = 2 * np.sin(np.pi * t / 6) + 0.1 * np.random.default_rng(0).normal(size=rows)
    posterior = br.LeastSquares().fit(f"y ~ {terms}", {"t": t, "y": y})
    means = posterior.marginal_means("t")["mean"]
    drawn = posterior.plot_effect("t").axes[0].lines[0].get_data()
    for grid, curve in (means.index, means), drawn:
        between = np.linspace(grid[0], grid[-1], 5000)
        assert np.ptp(grid) >= 12
        assert (
            np.abs(np.interp(between, grid, curve) - 2 * np.sin(np.pi * between / 6)).max() < 0.35
        )


def test_equal_effects_and_infinite_averages_have_no_probability_of_a_sign(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.uniform(0, 1, 60), "g": np.resize(["a", "b"], 60)})
    table["y"] = 1 / np.maximum(1.02 - table.x + random.normal(0, 0.1, 60), 0.01)
    posterior = br.LeastSquares().fit("I(1 / y) ~ x + g", table)
    with pytest.warns(br.ModelWarning, match="no interaction"):
        gap = posterior.marginal_effects("x", "g", pairwise=True).iloc[0]
    assert gap["lower"] == gap["upper"] == 0
    assert np.isnan(gap["prob_positive"])
    with pytest.warns(br.ModelWarning, match="beyond the range of the transform"):
        assert posterior.marginal_effects("x", scale="median").isna().all(axis=None)
    posterior.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "from a typical value" in page
    assert "+–" not in page
