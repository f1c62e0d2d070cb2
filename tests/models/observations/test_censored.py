"""A censored response, against quadrature, SciPy's optimiser and R's survreg."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from report.reading import report, text, verdict
from scipy import optimize, stats
from scipy.special import logsumexp
from support import ERRORS, assert_moments, grid_moments, map_estimates, reference

import bayesreg as br
from bayesreg._analysis.checks.residuals import residuals_of
from bayesreg._cli import main

random = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": random.normal(size=150), "z": random.normal(size=150)})
TABLE = TABLE.assign(g=np.arange(150) % 6, w=random.uniform(0.5, 2, 150))
TRUE = 1 + 2 * TABLE.x + random.normal(size=150)
TABLE = TABLE.assign(y=TRUE.clip(0, 4), c=1 * (TRUE > 4) - (TRUE < 0))


def log_likelihood(eta, scale, table=TABLE):
    y, c = table.y.to_numpy(), table.c.to_numpy()
    normal = stats.norm(eta, scale)
    return np.select([c < 0, c > 0], [normal.logcdf(y), normal.logsf(y)], normal.logpdf(y))


@pytest.fixture(scope="module")
def posterior():
    return br.LeastSquares().fit("y ~ x", TABLE, censored="c")


@pytest.mark.slow
def test_the_posterior_and_loo_equal_those_by_quadrature(posterior):
    axes = np.linspace(0.4, 1.6, 31), np.linspace(1.3, 2.9, 31), np.geomspace(0.65, 1.6, 31)
    b, slope, sigma = (part[..., None] for part in np.meshgrid(*axes))
    by_row = log_likelihood(b + slope * TABLE.x.to_numpy(), sigma)
    density = by_row.sum(axis=-1, keepdims=True)
    for name, values in {"intercept": b, "coef": slope, "sigma": sigma}.items():
        assert_moments(posterior.draws[name], *grid_moments(density, values))
    elpd = np.sum(logsumexp(density) - logsumexp(density - by_row, axis=(0, 1, 2)))
    tolerance = ERRORS * np.sqrt(3 / posterior.diagnostics.min_ess)
    assert br.compare({"": posterior})["elpd"].item() == pytest.approx(elpd, abs=tolerance)


@pytest.mark.parametrize(("kind", "power"), [(br.Ridge, 2), (br.Lasso, 1)])
def test_the_map_minimises_the_penalised_likelihood(kind, power):
    X, scale = TABLE[["x", "z"]].to_numpy(), 1.3 / np.sqrt(TABLE.w.to_numpy())
    estimate = kind(penalty=9.0, sigma=1.3).map("y ~ x + z", TABLE, weights="w", censored=TABLE.c)

    def cost(at):
        penalty = 9 * np.sum(np.abs(at[1:]) ** power)
        return penalty - 2 * 1.3**2 * log_likelihood(at[0] + X @ at[1:], scale).sum()

    best = optimize.minimize(cost, np.ones(3), method="Nelder-Mead", tol=1e-10)
    assert_allclose([estimate.intercept, *estimate.coef], best.x, atol=1e-5)
    assert estimate.check().ok


def test_affairs_equals_survreg():
    table, expected = reference("censored_affairs")
    expected, formula = (
        expected["values"],
        "affairs ~ age + yearsmarried + religiousness + occupation + rating",
    )
    coef, se = (np.array([*expected[name].values()]) for name in ("coef", "se"))
    codes = -1 * (table.affairs == 0)
    estimate = br.LeastSquares(sigma=expected["scale"]).map(formula, table, censored=codes)
    assert_allclose([estimate.intercept, *estimate.coef], coef, rtol=1e-8)
    summary = br.LeastSquares().fit(formula, table, censored=codes).summary()
    # A posterior mean is no maximum: σ's is 3% larger, and the coefficients follow it.
    assert np.all(np.abs(summary["mean"][:6] - coef) < 0.25 * se)
    assert_allclose(summary["sd"][:6], se, rtol=0.1)


def test_predictions_and_residuals_are_of_the_uncensored_value(posterior):
    row = posterior.predict({"x": -2.0}).iloc[0]
    assert abs(row["mean"] + 3) < 3 * row["sd"]
    assert row["obs_upper"] < 0
    assert stats.kstest(residuals_of(posterior._fit).standardised, "norm").pvalue > 0.05
    validation = posterior.cross_validate(3)
    assert validation.rmse == pytest.approx(1, abs=0.2)
    assert validation.coverage > 0.9


def test_saving_and_the_report(posterior, tmp_path):
    posterior.save(tmp_path / "fit.nc", rows=True)
    loaded = br.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(posterior)
    assert loaded.predict(TABLE).equals(posterior.predict(TABLE))
    assert br.compare({"a": loaded, "b": posterior})["elpd_diff"].tolist() == [0, 0]
    page = report(loaded, tmp_path)
    assert verdict(page) == "good"
    assert "check() passed" in text(page)
    assert "codes for censoring" in text(page)
    assert "The true value is at or below y in" in text(page)
    figure = loaded.plot_fit()
    assert "at or below" in [label.get_text() for label in figure.legends[0].get_texts()]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "right"),
    [
        (br.Ridge(), "x + z + (1 | g)"),
        (br.Lasso(penalty=3.0), "x + z"),
        (br.Ridge(penalty=1.0), "x + z + (1 | g)"),
        (br.ElasticNet(noise=br.NormalNoise(terms=["z"])), "x + z"),
        (br.Horseshoe(), "x + z + w"),
        (br.Lasso(treatment="x"), "x + z + w"),
    ],
    ids=repr,
)
def test_every_prior_recovers_the_slope_through_a_log(model, right, tmp_path):
    posterior = model.fit(f"log(y) ~ {right}", TABLE.assign(y=np.exp(TABLE.y)), censored="c")
    row = posterior.summary().loc["x"]
    assert abs(row["mean"] - 2) < 3 * row["sd"] < 0.5
    assert all(estimate.check().ok for estimate in map_estimates(posterior))
    assert verdict(report(posterior, tmp_path)) == "good"


@pytest.mark.slow
def test_a_path_and_a_selection():
    path = br.Lasso().path("y ~ x + z", TABLE, censored="c")
    assert path.best.coef[0] == pytest.approx(2, abs=0.3)
    assert path.best.check().ok
    selection = br.Ridge().fit("y ~ x + z", TABLE, censored="c").select(folds=3)
    assert (selection.order[0], selection.suggested_size) == ("x", 1)


def test_a_change_of_units_changes_nothing():
    one, other = (
        br.Ridge(penalty=2.0).map("y ~ x + z", TABLE.assign(y=k * TABLE.y), censored="c")
        for k in (1, 1e6)
    )
    assert_allclose(1e6 * one.coef, other.coef, rtol=1e-5)


FEW_EXACT = np.where(np.arange(150) < 2, 0, np.arange(150) % 2 * 2 - 1)


@pytest.mark.parametrize(
    ("model", "formula", "options", "message"),
    [
        (br.Ridge(), "y ~ x", {"censored": TABLE.c != 0}, "truth values"),
        (br.Ridge(), "y ~ x", {"censored": "truth"}, "truth values"),
        (br.Ridge(), "y ~ x", {"censored": True}, "truth values"),
        (br.Ridge(), "y ~ x", {"censored": "g"}, "censored is 2 in row 2"),
        (br.Ridge(), "y ~ x", {"censored": -1}, "same side in every row"),
        (br.LeastSquares(), "y ~ x + I(c < 0)", {}, "identify rows"),
        (br.LeastSquares(), "y ~ x", {"censored": FEW_EXACT}, "Only 2 value"),
        (br.Ridge(), "line ~ x", {}, "not censored, 'line' is fitted exactly"),
        (br.Ridge(), "I((y - 1) ** 2) ~ x", {}, "both rises and falls"),
        (br.Ridge(), "I(y / w) ~ x", {}, "one-to-one function"),
        (br.SpikeSlab(), "y ~ x + z", {}, "cannot take censored"),
        (br.Ridge(noise=br.StudentNoise()), "y ~ x", {}, "Gaussian noise"),
        (br.Ridge(family="poisson"), "g ~ x", {}, "Gaussian noise"),
        (br.Ridge(), "y ~ x", {"row_cov": np.eye(150)}, "row_cov"),
        (br.Ridge(), "log(text) ~ x", {"censored": None}, "'<1' in row 0.*censored="),
    ],
)
def test_refusals(model, formula, options, message):
    table = TABLE.assign(truth=TABLE.c != 0, line=TABLE.x - TABLE.c, text=["<1", "2"] * 75)
    with pytest.raises(br.InputError, match=message):
        model.fit(formula, table, **{"censored": "c"} | options)


def test_what_cannot_know_of_the_censoring_refuses_it(posterior):
    with pytest.raises(br.InputError, match="needs every row"):
        br.compress("y ~ x", TABLE, censored="c")
    with pytest.raises(br.InputError, match="a probability and which a density"):
        br.compare({"censored": posterior, "exact": br.LeastSquares().fit("y ~ x", TABLE)})


@pytest.mark.filterwarnings("always:.*read as censored")
@pytest.mark.parametrize("kind", ["flag", "limits", "commas", "parquet"])
def test_the_command_reads_codes_and_limits(kind, posterior, tmp_path, capsys):
    table, flags = TABLE[["x", "y", "c"]], ["--censored", "c"]
    if kind != "flag":
        cells = np.select([table.c < 0, table.c > 0], ["<0", "> 4"], table.y.astype(str))
        table, flags = table[["x"]].assign(y=cells), []
    file = tmp_path / ("table.parquet" if kind == "parquet" else "table.csv")
    if kind == "parquet":
        table.to_parquet(file)
    elif kind == "commas":
        file.write_text(table.to_csv(index=False, sep=";").replace(".", ","))
        flags = ["--decimal", ","]
    else:
        table.to_csv(file, index=False)
    command = ["fit", str(file), "--target", "y", "--model", "least-squares", "--json", *flags]
    assert main(command) == 0
    output = capsys.readouterr()
    assert ("read as censored" in output.err) == (kind != "flag")
    assert json.loads(output.out)["coef"]["x"]["mean"] == pytest.approx(posterior.coef[0], abs=0.02)
