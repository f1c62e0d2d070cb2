"""What is set, what is averaged, and what is refused, against averages by hand."""

import json

import numpy as np
import pandas as pd
import pytest
from analysis.effects.by_hand import assert_summarises, average, by_hand
from numpy.testing import assert_allclose
from report.reading import first_screen, report
from scipy import integrate, stats

import bayesreg as br
from bayesreg._cli import main

EXACT = br.Ridge(sigma=0.5, prior_scale=3.0)  # Its draws need no sampler, whether or not it suits.
pytestmark = pytest.mark.filterwarnings(
    "ignore:The rows scatter", "ignore:One prior_scale", "ignore:Constant column"
)


def reloaded(posterior, tmp_path, rows=False):
    posterior.save(tmp_path / "fit.nc", rows=rows)
    return br.load(tmp_path / "fit.nc")


def test_a_by_that_is_a_predictor_is_set_in_every_row(table):
    table["h"] = np.where(table.z + table.w > 1.2, "u", "v")  # so its rows differ in z
    posterior = EXACT.fit("y ~ g * h + z + x", table)
    cells = [(g, h) for g in "abc" for h in "uv"]
    draws = np.array([average(posterior, table.assign(g=g, h=h)) for g, h in cells])
    for by in ("h", ["h"], table.h, table[["h"]]):
        means = posterior.marginal_means("g", by)
        assert means.index.tolist() == cells
        assert_summarises(means, draws)
        assert not means.attrs["notes"]
    assert_summarises(posterior.marginal_means("g", "h", data=table[["x", "z"]]), draws)
    lines = posterior.plot_effect("g", "h").axes[0].lines
    assert_allclose([line.get_xdata() for line in lines[:2]], draws.mean(1).reshape(3, 2).T)

    own = [by_hand(posterior, rows, "g", "abc") for _, rows in table.groupby("h")]
    own = np.stack(own, axis=1)
    subgroups = posterior.marginal_means("g", table.h.to_numpy())
    assert_summarises(subgroups, own.reshape(6, -1))
    assert "are not adjusted" in repr(subgroups.round(2))
    assert "are not adjusted" in subgroups._repr_html_()
    assert "not adjusted" in posterior.plot_effect("g", table.h.to_numpy()).get_supxlabel()
    with pytest.warns(br.ModelWarning, match="are not adjusted"):
        posterior.marginal_means("g", table.h.to_numpy(), pairwise=True)
    assert_summarises(posterior.marginal_effects("g", "h"), (own[1:] - own[0]).reshape(4, -1))


def test_by_takes_several_columns_of_either_kind(table):
    posterior, band = EXACT.fit("y ~ x * g + x:h + z", table), pd.qcut(table.z, 2)
    effects = posterior.marginal_effects("x", table[["h", "g"]])
    assert effects.index.names[1:] == ["h", "g"]
    slopes = [
        np.diff(by_hand(posterior, r, "x", [1, 2]), axis=0)[0] for _, r in table.groupby(["h", "g"])
    ]
    assert_summarises(effects, np.array(slopes), rtol=1e-6)
    means = posterior.marginal_means("x", [band, "h"], at=3)
    parts = [rows for _, rows in table.groupby(band, observed=True)]
    draws = [average(posterior, rows.assign(x=3, h=h)) for rows in parts for h in "uv"]
    assert_summarises(means, np.array(draws))
    assert "subgroups of 'z' are not" in means.attrs["notes"][0]
    labels = posterior.marginal_effects("x", list(table.h))
    assert_allclose(labels, posterior.marginal_effects("x", "h"))
    legend = posterior.plot_effect("x", ["g", "h"]).axes[0].get_legend()
    assert [text.get_text().strip() for text in legend.get_texts()][:2] == ["a, u", "a, v"]


def test_a_log_response_that_spans_decades_gets_a_logarithmic_axis(table):
    posterior = EXACT.fit("log(cost) ~ x + g", table.assign(cost=np.exp(table.y)))
    assert posterior.plot_effect("x", scale="original").axes[0].get_yscale() == "log"
    assert posterior.plot_effect("g", scale="original").axes[0].get_xscale() == "log"
    assert posterior.plot_effect("x").axes[0].get_yscale() == "linear"


def test_ratios(table):
    posterior = br.Ridge(sigma=0.2, prior_scale=1.0).fit("log(y + 3) ~ g + x", table)
    means = by_hand(posterior, table, "g", "abc", scale="median")
    ratios = posterior.marginal_means("g", scale="median", pairwise="ratio")
    assert ratios.index.tolist() == ["b / a", "c / a", "c / b"]
    assert_summarises(ratios, means[[1, 2, 2]] / means[[0, 0, 1]], above=1)
    with pytest.raises(br.InputError, match="scale='original'"):
        posterior.marginal_means("g", pairwise="ratio")
    centred = EXACT.fit("y ~ h", table.assign(y=table.y - table.y[table.h == "u"].mean()))
    with pytest.raises(br.InputError, match="'u' may be zero"):
        centred.marginal_means("h", pairwise="ratio")


@pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")
@pytest.mark.parametrize(
    ("response", "undone"),
    [
        ("log(y)", np.exp),
        ("-log10(y + 1)", lambda z: 10.0**-z - 1),
        ("sqrt(y)", lambda z: np.maximum(z, 0) ** 2),
        ("np.arcsinh(y)", np.sinh),
        ("log(y / (40 - y))", lambda z: 40 / (1 + np.exp(-z))),
    ],
)
def test_the_original_scale_integrates_the_noise_out(response, undone, table):
    table = table[:20].assign(y=np.exp(table.y / 3), sd=table.w)
    posterior = br.Ridge(prior_scale=1.0).fit(
        f"{response} ~ x + h", table, row_sigma="sd", draws=10
    )
    eta = posterior.predict_draws(table.assign(h="v")).to_numpy().reshape(40, -1)
    z = np.linspace(-12, 12, 2001)[:, None, None]
    means = integrate.simpson(
        undone(eta + table.sd.to_numpy() * z) * stats.norm.pdf(z), x=z, axis=0
    )
    for rows in ({}, {"data": table}):
        found = posterior.marginal_means("h", at="v", scale="original", **rows)
        assert_summarises(found, means.mean(axis=1)[None], rtol=1e-3)
    with pytest.raises(br.InputError, match=r"Add the column 'sd'.*scale='median'"):
        posterior.marginal_means("h", scale="original", data=table[["x"]])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:For .* rows, the mean or an sd")  # obs_sd, at the ends of x
def test_a_column_that_is_set_changes_the_noise_too(table):
    table["y"] = np.exp(np.where(table.h == "u", 0.3, 0.9) * table.z)
    posterior = br.Ridge(noise=br.NormalNoise(terms="h + x")).fit("log(y) ~ h + x", table)
    predicted = [
        posterior.predict(table.assign(h=h), scale="original")["mean"].mean() for h in "uv"
    ]
    for rows in ({}, {"data": table}):
        assert_allclose(posterior.marginal_means("h", scale="original", **rows)["mean"], predicted)
    found = posterior.contrast(table.assign(h="v"), table.assign(h="u"), scale="original")
    assert_allclose(found["mean"], np.diff(predicted))


@pytest.mark.slow
def test_where_there_is_no_mean_the_medians_are_given_and_named(table):
    posterior = br.Ridge(noise=br.StudentNoise(4)).fit("log(y + 3) ~ g + x", table)
    with pytest.warns(br.ModelWarning, match="median 'y', and not of its mean"):
        found = posterior.marginal_means("g", scale="original")
    assert_summarises(found, by_hand(posterior, table, "g", "abc", scale="median"))
    assert "median" in repr(found)
    assert posterior.plot_effect("x", scale="median").axes[0].get_ylabel() == "median y"

    squares = br.Ridge(noise=br.StudentNoise(6)).fit("sqrt(y + 30) ~ g + x", table)
    medians = by_hand(squares, table, "g", "abc", scale="median")
    variance = np.ravel(squares.draws["sigma"]) ** 2 * 6 / 4
    assert_summarises(squares.marginal_means("g", scale="original"), medians + variance, 1e-5)


def test_counts_are_never_lost(table):
    counts = np.where(table.h == "u", 30, 1)
    posterior = EXACT.fit("y ~ x * h", table, counts=counts)
    a, b = table.assign(x=2), table.assign(x=1)
    for ask in (
        lambda: posterior.marginal_effects("x", data=table),
        lambda: posterior.contrast(a, b),
    ):
        with pytest.raises(br.InputError, match=r"have counts.*weights="):
            ask()
    slope = posterior.marginal_effects("x")["mean"]
    assert_allclose(posterior.marginal_effects("x", data=table, weights=counts)["mean"], slope)
    assert_allclose(posterior.contrast(a, b, weights=counts)["mean"], slope)
    assert len(posterior.contrast(a[:1], b[:1])) == 1


@pytest.mark.slow
def test_random_effects_are_never_lost(table, tmp_path):
    table["site"] = np.where(np.arange(90) < 60, "big", table.g)
    table["y"] += 4.0 * (table.site == "big")
    model = br.LeastSquares(sigma=1.0, group_scale=2.0)
    posterior, new = model.fit("y ~ x + (1 | site)", table), table[["x"]]
    draws = by_hand(posterior, table, "x", [3])
    assert_summarises(reloaded(posterior, tmp_path).marginal_means("x", at=[3]), draws)
    with pytest.raises(br.InputError, match=r"lacks 'site'.*group_effects=False"):
        posterior.marginal_means("x", at=[3], data=new)
    typical = by_hand(posterior, table, "x", [3], group_effects=False)
    for rows in ({}, {"data": new}):
        assert_summarises(posterior.marginal_means("x", at=3, group_effects=False, **rows), typical)
    assert_allclose(posterior.marginal_effects("x", data=new)["mean"], posterior.coef)
    assert_allclose(posterior.contrast(new + 1, new)["mean"], posterior.coef)
    with pytest.raises(br.InputError, match="rows_b lacks 'site'"):
        posterior.contrast(table, new)

    sloped = model.fit("y ~ x + z + (1 + z || site)", table)
    loaded, new = reloaded(sloped, tmp_path), table[["x", "z"]]
    assert_allclose(loaded.marginal_effects("x"), sloped.marginal_effects("x"), rtol=1e-6)
    for ask in (
        lambda **options: loaded.marginal_effects("z", **options),
        lambda **options: sloped.marginal_effects("z", data=new, **options),
        lambda **options: sloped.contrast(new.assign(z=1), new.assign(z=0), **options),
    ):
        with pytest.raises(br.InputError, match="group_effects=False"):
            ask()
        assert_allclose(ask(group_effects=False)["mean"], sloped.coef[1])
    with pytest.raises(br.InputError, match="group_effects=False"):
        loaded.marginal_means("x")
    pair = {"z": (new.assign(z=1), new.assign(z=0))}
    assert "z, in a typical group" in first_screen(report(sloped, tmp_path, contrasts=pair))


def test_having_two_values_is_a_fact_of_the_training_rows(table, tmp_path):
    table["dose"] = np.where(table.h == "u", 1.0, 10.0)
    formula, two = "y ~ x + I(x**2) + log(dose)", table[:2].assign(x=[2.0, 8.0], dose=3.0)
    chunks = br.compress(formula, table[:40]) + br.compress(formula, table[40:])
    for posterior in (fit := EXACT.fit(formula, table), reloaded(fit, tmp_path), EXACT.fit(chunks)):
        linear, square, logged = posterior.coef
        slopes = posterior.marginal_effects("x", two.x.to_numpy(), data=two)["mean"]
        assert_allclose(slopes, linear + 2 * square * two.x)
        secant = posterior.marginal_effects("dose", data=two)["mean"]
        assert_allclose(secant, logged * np.log(10) / 9)


@pytest.mark.parametrize(
    "term",
    ["I(x > 3)", "C(x > 3)", "np.floor(x)", "I(x > 3):h", "I(x > z + 4)", "I(x + 0.5 * (x > 3))"],
)
def test_a_step_has_no_slope_even_beside_a_line(term, table):
    posterior = EXACT.fit(f"y ~ x + {term}", table)
    for rows in ({}, {"data": table[table.x > 8]}):
        with pytest.raises(br.InputError, match="changes in steps"):
            posterior.marginal_effects("x", **rows)
    means = by_hand(posterior, table, "x", [2, 4])
    step = posterior.marginal_means("x", at=[2, 4], pairwise=True)
    assert_summarises(step, np.diff(means, axis=0))


@pytest.mark.parametrize("term", ["I((x > 3) * (x - 3))", "I(x > 3):I(x - 3)", "exp(3 * x - 27)"])
def test_a_hinge_or_a_steep_curve_has_a_slope(term, table):
    posterior = EXACT.fit(f"y ~ x + {term}", table)
    below, above = by_hand(posterior, table, "x", [table.x - 1e-7, table.x + 1e-7])
    assert_summarises(posterior.marginal_effects("x"), (above - below)[None] / 2e-7, rtol=1e-4)


@pytest.fixture
def strains(table):
    strain = np.arange(90) % 6
    nested = {"strain": [f"s{k}" for k in strain], "geno": np.where(strain < 3, "A", "B")}
    return table.assign(**nested, size=strain**2, y=10 * (strain > 2) + strain % 3 + table.z)


@pytest.mark.parametrize("terms", ["geno + strain", "geno / strain", "geno * h + strain"])
def test_a_column_that_a_factor_determines_has_no_effect_of_its_own(terms, strains, tmp_path):
    formula = f"y ~ z + size + {terms}"
    posterior = EXACT.fit(formula, strains)
    for fit in (posterior, reloaded(posterior, tmp_path), EXACT.fit(br.compress(formula, strains))):
        for column in ("geno", "size"):
            with pytest.raises(br.InputError, match=r"never varies within.*strain.*contrast\("):
                fit.marginal_effects(column, data=strains)
    first = strains.drop_duplicates("strain")[["strain", "geno", "size"]].to_dict("records")
    draws = np.array([average(posterior, strains.assign(**row)) for row in first])
    assert_summarises(posterior.marginal_means("strain"), draws)
    assert_summarises(reloaded(posterior, tmp_path).marginal_means("strain", data=strains), draws)
    assert "'geno' are not adjusted" in repr(posterior.marginal_means("z", "geno", at=0))
    with pytest.raises(br.InputError, match="'strain' determines 'geno'"):
        posterior.marginal_means("strain", "geno")
    b, a = (strains[strains.geno == level].assign(z=0) for level in "BA")
    assert posterior.contrast(b, a)["mean"].item() == pytest.approx(10, abs=0.1)


@pytest.mark.slow
def test_the_report_names_a_column_that_a_factor_determines(strains, tmp_path):
    page = first_screen(report(EXACT.fit("y ~ geno + strain + z", strains), tmp_path))
    assert "geno never varies while strain stays the same" in page
    assert "The effect of strain includes that of geno" in page
    mixed = br.LeastSquares().fit("y ~ geno + (1 | strain)", strains).marginal_effects("geno")
    assert mixed["lower"].item() < 10 < mixed["upper"].item()


def test_a_difference_between_subgroups_without_an_interaction_is_labelled(table):
    table["k"] = np.arange(90) % 3
    posterior = EXACT.fit("y ~ x * h + C(k) + z", table)
    with pytest.warns(br.ModelWarning, match=r"no interaction of 'x' with 'k'.*add x \* C\(k\) "):
        pairs = posterior.marginal_effects("x", "k", pairwise=True)
    assert "no interaction" in repr(pairs)
    assert "add x * C(g) " in posterior.marginal_effects("x", table.g).attrs["notes"][0]
    assert "add s(z) " in posterior.marginal_effects("z", pd.qcut(table.z, 2)).attrs["notes"][0]
    assert "with anything" in posterior.marginal_effects("z", list(table.g)).attrs["notes"][0]
    assert not posterior.marginal_effects("x", "h", pairwise=True).attrs["notes"]
    mended = EXACT.fit("y ~ x * h + C(k) + z + x * C(k)", table)
    assert not mended.marginal_effects("x", "k", pairwise=True).attrs["notes"]


def test_a_series_is_paired_with_the_rows_as_y_is(table):
    table = table.sort_values("x")
    posterior, fresh = EXACT.fit("y ~ x * h", table), table.reset_index(drop=True)
    for ask in (
        lambda: posterior.marginal_effects("x", fresh.g),
        lambda: posterior.marginal_effects("x", weights=fresh.w),
        lambda: posterior.marginal_effects("x", fresh.g, data=table),
        lambda: posterior.cross_validate(3, groups=fresh.g),
    ):
        with pytest.raises(br.InputError, match="same row labels as the table, in another order"):
            ask()
    part = EXACT.fit("y ~ x * h", table[:50])
    assert_allclose(*(part.marginal_effects("x", g) for g in (table.g.sort_index(), table.g[:50])))


def test_rows_far_outside_the_data_get_the_warning_of_predict(table):
    posterior, far = EXACT.fit("y ~ x + h", table), table.assign(x=1000 * table.x)
    with pytest.warns(br.ModelWarning, match="far outside the training data in 'x'"):
        posterior.marginal_means("h", data=far)
    with pytest.warns(br.ModelWarning, match="far outside the training data in 'x'"):
        posterior.marginal_effects("x", data=far)
    with pytest.warns(br.ModelWarning, match="far outside the training data in 'x'"):
        posterior.contrast(far, table)
    assert_allclose(posterior.marginal_means("x", data=far), posterior.marginal_means("x"))


def test_a_subgroup_whose_number_is_all_imputed_has_no_slope(table):
    table.loc[table.g == "b", "x"] = np.nan
    posterior = EXACT.fit("y ~ x * g", table, missing="impute")
    slopes = posterior.marginal_effects("x", "g")
    assert slopes.index.tolist() == [("x", "a"), ("x", "c")]
    assert "every row of the subgroup 'b'" in slopes.attrs["notes"][0]


@pytest.mark.parametrize("term", ["grade", "I(grade == 'mid')"])
def test_an_ordered_by_keeps_its_order_in_a_saved_fit(term, table, tmp_path):
    order = ["low", "mid", "high"]
    table["grade"] = pd.Categorical.from_codes(pd.factorize(table.g)[0][::-1], order, ordered=True)
    loaded = reloaded(EXACT.fit(f"y ~ x * {term}", table), tmp_path, rows=True)
    for result in (
        loaded.marginal_effects("x", "grade"),
        loaded.marginal_means("x", "grade", at=2),
    ):
        assert result.index.get_level_values("grade").tolist() == order


def test_the_command_sets_by_and_says_how_to_read_subgroups(table, tmp_path, capsys):
    table.to_csv(file := tmp_path / "table.csv", index=False)
    flags = ["fit", str(file), "--formula", "y ~ g * x + z", "--model", "ridge", "--sigma", "0.5"]
    flags += ["--prior-scale", "3"]
    assert main([*flags, "--effect", "X", "--by", "G", "--by", "h", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    expected = EXACT.fit("y ~ g * x + z", table).marginal_means("x", ["g", table.h])
    assert [tuple(row["by"]) for row in found["marginal_means"]] == [k[1:] for k in expected.index]
    assert_allclose([row["mean"] for row in found["marginal_means"]], expected["mean"])
    assert "'h' are not adjusted" in found["effect_notes"][0]
    assert main([*flags, "--effect", "x", "--by", "h"]) == 0
    assert "no interaction of 'x' with 'h'" in capsys.readouterr().out
    assert main([*flags, "--effect", "x", "--by", "w"]) == 2
    printed = capsys.readouterr()
    assert "limit is 50" in printed.err
    assert not printed.out


def test_a_trend_is_asked_about_in_dates(table, tmp_path):
    table["date"] = pd.date_range("2020-01-01", periods=90, freq="7D")
    table["y"] += np.arange(90) / 10
    posterior, days = EXACT.fit("y ~ date * h + z", table), ["2020-03-01", "2021-01-01"]
    draws = by_hand(posterior, table, "date", pd.to_datetime(days))
    text = table.assign(date=table.date.astype(str))
    for fit in (posterior, reloaded(posterior, tmp_path)):
        for rows in (text, table.drop(columns="date")):
            assert_summarises(fit.marginal_means("date", at=days, data=rows), draws)
        slope = fit.marginal_effects("date", data=text)
        assert_summarises(slope, np.diff(draws, axis=0) / 306, rtol=1e-6)
        assert "per day" in repr(slope)
    grid = posterior.marginal_means("date").index
    assert grid[[0, -1]].tolist() == [table.date.min(), table.date.max()]
    pairs = posterior.marginal_means("date", at=days, pairwise=True)
    assert pairs.index.tolist() == ["2021-01-01 - 2020-03-01"]
    figure = posterior.plot_effect("date")
    figure.canvas.draw()
    assert "2021" in [tick.get_text() for tick in figure.axes[0].get_xticklabels()]
    assert "date: each 100 days" in first_screen(report(posterior, tmp_path))


@pytest.mark.slow
def test_the_ticks_of_a_sorted_table_span_all_its_rows():
    x = np.linspace(0, 1, 1000)
    model = br.LeastSquares(family="binomial")
    posterior = model.fit("ill ~ x", {"x": x, "ill": np.arange(1000) % 3 == 0})
    ticks = posterior.plot_effect("x").axes[0].lines[-1].get_xdata()
    assert (ticks.min(), ticks.max()) == (0, 1)
