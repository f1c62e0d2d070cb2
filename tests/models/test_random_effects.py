"""Group terms beside the package's other features, and what is refused."""

import json
from dataclasses import replace

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from mixed import FORMULA, SCALES, blocks_covariance, grouped_table
from numpy.testing import assert_allclose
from scipy import sparse
from support import assert_same_posterior

import bayesreg as br
from bayesreg._analysis.summaries.group_effects import variances
from bayesreg._cli import main

TABLE = grouped_table()
FIXED = br.LeastSquares(sigma=0.5, group_scale=0.8)


@pytest.fixture(scope="module")
def learned():
    return br.Ridge().fit(FORMULA, TABLE)


def test_results_keep_coefficients_and_effects_apart(learned):
    assert learned.names == ["x", "z"]
    rows = ["(sd g)", "(sd x | g)", "(corr: 1, x | g)", "(sd h)"]
    assert list(learned.summary().index[5:9]) == rows
    table = learned.group_effects("h", prob=0.5)
    assert table["count"].to_dict() == TABLE.h.value_counts().to_dict()
    assert_allclose(table["upper"], learned.draws["1 | h"].quantile(0.75, ["chain", "draw"]))
    assert learned.diagnostics.ok
    assert learned.map_estimate.check().ok
    share = learned.derive(lambda p: p["(sd h)"] / p["(sigma)"])["mean"]
    assert_allclose(share, (learned.draws["sd h"] / learned.draws["sigma"]).mean())
    assert [
        len(axes.get_lines()[1].get_xdata()) for axes in learned.plot_group_effects("g").axes
    ] == [9, 9]
    prior = learned.to_arviz(prior=True, log_likelihood=True).prior
    assert_allclose(prior["corr g"].std(), 3**-0.5, rtol=0.05)


def test_the_defaults_are_free_of_units(learned):
    other = br.Ridge().fit(FORMULA, TABLE.assign(y=TABLE.y * 1e6 + 1e9, x=TABLE.x * 1e-4), seed=1)
    for name, factor in {"sd g": 1e6, "sd x | g": 1e10, "corr g": 1, "x | g": 1e10}.items():
        assert_same_posterior(other.draws[name] / factor, learned.draws[name])


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("(1 | h/g)", "(1 | h) + (1 | g:h)"),
        ("(1 | h/g)", "(1 | h) + (1 | both)"),
        ("(x || g)", "(1 | g) + (0 + x | g)"),
        ("(1|h)", "(1 | C(h))"),
    ],
)
def test_spellings_of_one_model(one, other):
    table = TABLE.assign(both=TABLE.g + TABLE.h.astype(str))
    a, b = (FIXED.map(f"y ~ x + {terms}", table).predict(table) for terms in (one, other))
    assert_allclose(a, b)


def test_a_varying_intercept_is_a_ridge_prior_on_the_factor():
    ridge = br.Ridge(prior_scale=0.8, sigma=0.5, unpenalized=["x"], standardize=False)
    found = FIXED.map("y ~ x + (1 | g)", TABLE).group_effects()["map"]
    assert_allclose(found, ridge.map("y ~ x + g", TABLE).coef[1:])


def test_counts_are_repeated_rows():
    model = br.LeastSquares(sigma=0.5, group_scale=SCALES)
    a, b = (
        model.map(FORMULA, TABLE, counts="k"),
        model.map(FORMULA, TABLE.loc[TABLE.index.repeat(TABLE.k)]),
    )
    pd.testing.assert_frame_equal(a.group_effects("g"), b.group_effects("g"))


def test_a_penalty_without_sigma_estimates_that_within_groups():
    table = grouped_table(600, levels=30)
    posterior = br.Ridge(penalty=1.0, group_scale=SCALES).fit(FORMULA, table, draws=200)
    assert_allclose(posterior._fit.problem.sigma, 0.5, rtol=0.1)
    assert_allclose(posterior.model.map(FORMULA, table).coef, posterior.map_estimate.coef)


def test_a_treatment_keeps_its_groups():
    model = br.Lasso(treatment="x", prior_scale=0.05, sigma=0.5, group_scale=SCALES)
    estimate = model.map(FORMULA + " + v + w", TABLE)
    assert estimate.check().ok
    assert estimate.group_effects("g")["map"].std() > 0.3


@pytest.mark.filterwarnings("ignore:The rows scatter")
@pytest.mark.filterwarnings("ignore:.* predicted as new groups")
@pytest.mark.parametrize("rows", [False, True])
def test_saving(tmp_path, rows):
    model, formula = (
        br.LeastSquares(group_scale={"corr g": 0.3}),
        "y ~ x + z + (I(x/2) | g) + (1 | h)",
    )
    posterior = model.fit(formula, TABLE, row_cov=blocks_covariance(TABLE.g))
    posterior.save(tmp_path / "fit.nc", rows=rows)
    loaded, new = br.load(tmp_path / "fit.nc"), TABLE.assign(g=TABLE.g.replace("g01", "new"))
    assert loaded.model == model
    assert repr(loaded) == repr(posterior)
    assert loaded.draws.equals(posterior.draws)
    pd.testing.assert_frame_equal(loaded.group_effects("g"), posterior.group_effects("g"))
    pd.testing.assert_frame_equal(*(fit.predict(new, row_sigma=1) for fit in (loaded, posterior)))
    assert_allclose(loaded.map_estimate.predict(new), posterior.map_estimate.predict(new))
    loaded.report(tmp_path / "report.html")
    assert "the 9 g groups account for" in (tmp_path / "report.html").read_text("utf-8")
    if rows:
        assert_allclose(loaded.loo().pareto_k, posterior.loo().pareto_k)
        assert loaded.map_estimate.check().ok


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_saved_fit_keeps_its_shares_of_the_variance(family, tmp_path):
    random = np.random.default_rng(0)
    table = TABLE.assign(n=random.poisson(np.exp(TABLE.x)), w=random.lognormal(0, 1, len(TABLE)))
    formula, options = ("y", {"weights": "w"}) if family == "gaussian" else ("n", {})
    posterior = br.LeastSquares(family=family).fit(f"{formula} ~ x + (1 | g)", table, **options)
    posterior.save(tmp_path / "fit.nc")
    loaded = br.load(tmp_path / "fit.nc")._fit
    assert_allclose(variances(loaded)[1], variances(posterior._fit)[1])
    # An older file lacks them, and its average row would give other shares.
    assert np.isnan(variances(replace(loaded, stored_noise_variance=None))[1]).all()


def test_the_reports_shares_are_those_of_the_draws(learned, tmp_path):
    learned.report(tmp_path / "report.html")
    page, draws = (tmp_path / "report.html").read_text("utf-8"), learned.draws
    a, b, r = draws["sd g"], draws["sd x | g"], draws["corr g"].squeeze()
    own = a**2 + 2 * r * a * b * TABLE.x.mean() + b**2 * np.mean(TABLE.x**2)
    share = float((own / (own + draws["sd h"] ** 2 + draws["sigma"] ** 2)).median())
    assert f"{share:.0%}" in page.split("g groups account for")[1][:40]
    assert "check() passed" in page
    assert "h has only 4 levels" in page


def test_the_command(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = TABLE.assign(g=TABLE.g.map(lambda g: "3.1" + "0" * int(g[1:])))
    table.to_csv("a.csv", index=False, sep=";")
    options = ["--model", "least-squares", "--sigma", "0.5", "--group-scale", "0.8", "--json"]
    main(
        ["fit", "a.csv", "--formula", "y ~ x + z + (x || g) + (1 | h)", *options, "--save", "a.nc"]
    )
    found = json.loads(capsys.readouterr().out)["group_effects"]["g"]["x"]
    expected = FIXED.map("y ~ x + z + (x || g) + (1 | h)", TABLE)
    assert_allclose([row["map"] for row in found.values()], expected.group_effects("g")["map"][9:])
    main(["predict", "a.nc", "a.csv", "--output", "out.csv"])
    assert_allclose(pd.read_csv("out.csv", sep=";")["mean"], expected.predict(TABLE), atol=0.05)
    schools(1, 1.0).to_csv("b.csv", index=False)
    main(["fit", "b.csv", "--formula", "y ~ x", "--model", "ridge"])
    assert "Add (1 | `school id`) to the formula." in " ".join(capsys.readouterr().out.split())


def cautions(formula, table, **rows):
    posterior = br.LeastSquares(sigma=1.0).fit(formula, table, draws=300, **rows)
    return " ".join(c for c in posterior.diagnostics.cautions if "cluster by" in c)


def schools(seed, sd, n=400):
    random = np.random.default_rng(seed)
    school, age = random.geometric(0.1, n), random.integers(20, 60, n)
    x, noise = random.normal(size=(2, n))
    y = (
        x
        + sd * random.normal(size=200)[school]
        + noise * np.exp(0.5 * random.normal(size=200))[school]
    )
    others = {
        "school id": school,
        "town": random.choice(list("abcdefg"), n),
        "pair": np.arange(n) // 2,
    }
    return pd.DataFrame({"y": y, "x": x, "age": age, "grade": pd.qcut(y, 6), **others})


@pytest.mark.filterwarnings("ignore:The rows scatter")
@pytest.mark.slow
def test_clustered_residuals_are_flagged_with_a_term_that_cures_them(tmp_path):
    table = schools(1, 0.7).set_axis([0] * 400)
    table.iloc[:30, 1] = np.nan
    with pytest.warns(br.ModelWarning, match="Dropped 30"):
        posterior = br.Ridge().fit("y ~ x", table, missing="drop")
    assert "Diagnostics are fine" not in repr(posterior)
    posterior.save(tmp_path / "fit.nc")
    br.load(tmp_path / "fit.nc").report(tmp_path / "report.html")
    header = (tmp_path / "report.html").read_text("utf-8").split("</header>")[0]
    assert 'class="box caution"' in header
    assert "the same school id are alike" in header
    assert "cluster" not in repr(br.Ridge().fit("y ~ x + (1 | `school id`)", table.dropna()))


@pytest.mark.filterwarnings("ignore:The rows scatter")
@pytest.mark.slow
def test_false_alarms_are_rare():
    """Each level has its own spread, one column cuts y into grades, and age has a curve."""
    tables = (schools(seed, 0.0) for seed in range(150))
    assert sum(bool(cautions("y ~ x", table)) for table in tables) <= 1
    assert not cautions(
        "y ~ x + age", schools(0, 0.0).eval("y = y + (age - 40) ** 2 / 100").drop(columns="grade")
    )
    assert sum(bool(cautions("y ~ x", schools(seed, 0.7))) for seed in range(20)) >= 18


def test_a_count_that_is_mostly_zero_is_no_grouping():
    random = np.random.default_rng(0)
    visits = random.geometric(0.15, 2000) * (random.random(2000) < 0.25)
    x, noise = random.normal(size=(2, 2000))
    assert not cautions("y ~ x", pd.DataFrame({"x": x, "n": visits, "y": noise + (visits > 0)}))


EACH = TABLE.assign(row=range(60), same="a", one=1.0, mean=TABLE.groupby("g").y.transform("mean"))


@pytest.mark.parametrize(
    ("model", "formula", "message"),
    [
        (br.Ridge(), "y ~ x + (1 | same)", "only one level, 'a'"),
        (br.Ridge(), "y ~ x + (1 | row)", "one row, so its sd cannot be distinguished from σ"),
        (br.Ridge(), "mean ~ x + (1 | g)", "measured once for each group"),
        (br.Ridge(), "y ~ x + (one | g)", "'one' is constant"),
        (br.Ridge(), "y ~ x + (x | g) + (1 | g)", "Two random-effect terms let '1' vary"),
        (br.Ridge(), "y ~ x + (1 | G)", "Did you mean 'g'"),
        (br.Ridge(group_scale=1.0), "y ~ x", "there are none"),
        (br.Ridge(group_scale={"z | g": 1.0}), "y ~ (x | g)", "There are: 'sd g', 'sd x | g'"),
        (br.Ridge(group_scale={"g": 1.0, "(sd g)": 2.0}), "y ~ (1 | g)", "Keep one"),
        (br.Ridge(group_scale={"corr g": 0.5}), "y ~ (x + z | g)", "needs 3 correlation"),
        (br.Ridge(group_scale={"corr g": [0.9, 0.9, -0.9]}), "y ~ (x + z | g)", "contradict"),
        (br.Ridge(noise=br.NormalNoise(terms="(1 | g)")), "y ~ x", "cannot have a random effect"),
    ],
)
def test_refusals(model, formula, message):
    with pytest.raises(br.InputError, match=message):
        model.fit(formula, EACH)


def test_what_groups_cannot_go_with(learned):
    pairs = {"y": np.sin(range(4004)), "a": np.arange(4004) // 2, "b": np.arange(4004) % 1001}
    for call, message in [
        (
            lambda: br.Ridge(noise=br.StudentNoise()).fit("y ~ (1 | a) + (1 | b)", pairs),
            "1,001 effects that cross .* and the limit is 1,000",
        ),
        (lambda: br.Ridge().fit("y ~ (1 | a)", pairs, draws=100_000), "2,002 random effects"),
        (lambda: br.Ridge().path(FORMULA, TABLE), "needs independent rows"),
        (lambda: br.compress(FORMULA, TABLE), "Random effects need each row's level"),
        (lambda: br.Ridge(group_scale=dist.Normal()), "positive numbers"),
        (lambda: learned.predict(TABLE.drop(columns="g")), "For a new group, give any label"),
        (learned.group_effects, "Say which grouping"),
    ]:
        with pytest.raises(br.InputError, match=message):
            call()


def test_warnings_about_terms_that_the_rows_hardly_inform():
    with pytest.warns(br.ModelWarning, match=r"\(1 \+ center\(x\) \| g\)"):
        br.Ridge()._problem("y ~ (x | g)", TABLE.assign(x=TABLE.x + 2000))
    with pytest.warns(br.ModelWarning, match="also an unpenalised factor"):
        br.LeastSquares()._problem("y ~ g + (1 | g)", TABLE)


@pytest.mark.parametrize(
    ("V", "message"),
    [
        (np.eye(2), "each of the 3 rows"),
        ([1.0, 1, 1], "give their sds as row_sigma"),
        ([[1, 0.5, 0], [0, 1, 0], [0, 0, 1]], "not symmetric: for row 0 and row 1"),
        ([[1, 2, 0], [2, 1, 0], [0, 0, 1]], "correlation beyond"),
        (np.ones((3, 3)), "some combination of them has no variance"),
        ([[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]], "contradict each other"),
        (sparse.diags([1.0, 0, 1]), "variance of row 1 is 0"),
        (np.diag([1, np.nan, 1]), "is nan for row 1"),
    ],
)
def test_a_bad_row_cov_is_refused_with_the_cause(V, message):
    with pytest.raises(br.InputError, match=message):
        br.LeastSquares().map("y ~ x", TABLE[:3], row_cov=V)


def test_what_row_cov_cannot_go_with():
    for model, rows, message in [
        (br.Ridge(sigma=1.0), {}, "sigma has no meaning"),
        (br.Ridge(noise=br.StudentNoise()), {}, "covariance of Gaussian errors"),
        (br.Ridge(), {"weights": "w"}, "cannot be combined with weights"),
    ]:
        with pytest.raises(br.InputError, match=message):
            model.fit("y ~ x", TABLE, row_cov=np.eye(60), **rows)
