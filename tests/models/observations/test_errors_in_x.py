"""Errors in x, against York's line, quadrature, dense algebra and a model with latent values."""

import html
import json
import re
from dataclasses import replace

import jax
import jax.flatten_util
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpyro import sample
from numpyro.infer.util import log_density
from scipy import optimize, stats
from support import assert_mean, assert_moments, assert_same_posterior, numpyros_draws, reference

import bayesreg as br
from bayesreg._analysis.checks.errors_in_x import overstated_errors
from bayesreg._analysis.validation.loo import leave_out
from bayesreg._cli import main
from bayesreg._core.tracing import tracing
from bayesreg._engine.targets.plans import make_plans
from benchmarks.errors_in_x import Study, coverage, slopes

ERRORS = {"x": "x_sd"}
KNOWN = {"row_sigma": "y_sd", "x_sigma": ERRORS}


@pytest.fixture(scope="module")
def line():
    """Forty points with error bars both ways."""
    random = np.random.default_rng(0)
    true, (x_sd, y_sd) = random.normal(5, 1, 40), random.uniform(0.3, 0.7, (2, 40))
    x, y = random.normal(true, x_sd), random.normal(1 + 2 * true, y_sd)
    return pd.DataFrame({"x": x, "y": y, "x_sd": x_sd, "y_sd": y_sd})


@pytest.fixture(scope="module")
def fitted(line):
    return br.LeastSquares().fit("y ~ x", line, **KNOWN)


@pytest.fixture(scope="module")
def table():
    """Two correlated predictors with errors, beside an exact one and a factor."""
    random = np.random.default_rng(1)
    z, a, b, noise = random.normal(size=(4, 50))
    a, b, a_sd = z + a, 0.6 * a + b, random.uniform(0, 0.6, 50)
    columns = {"z": z, "a": random.normal(a, a_sd), "g": np.arange(50) % 2 == 0}
    columns |= {"b": random.normal(b, 0.4), "y": 2 + a - z + 0.5 * noise, "a_sd": a_sd}
    return pd.DataFrame(columns).assign(k=1 + np.arange(50) % 3, w=np.linspace(0.5, 2, 50))


BOTH = {"b": 0.4, "a": "a_sd"}


def test_yorks_line_is_the_published_one():
    points, expected = reference("xyerrors_pearson_york")
    york = br.closed_form.york(points.x, points.y, x_sigma=points.x_sd, row_sigma=points.y_sd)
    found = york.intercept, *york.coef, *np.sqrt(np.diag(york.covariance)), york.chi_square
    names = "intercept", "slope", "se_intercept", "se_slope", "chi_square"
    assert_allclose(found, [expected["values"][name] for name in names], 1e-10)
    assert york.covariance[0, 1] == pytest.approx(expected["values"]["covariance"])

    posterior = br.LeastSquares().fit("y ~ x", points, **KNOWN)
    summary = posterior.summary().iloc[:2]
    assert np.all(np.abs(summary["mean"] - np.array(found[:2])) < summary["sd"] / 4)
    assert posterior.diagnostics.chi_square == pytest.approx((york.chi_square, 8))


def test_yorks_line_has_least_squares_and_deming_as_special_cases(line):
    def slope(x_sigma, row_sigma):
        return br.closed_form.york(line.x, line.y, x_sigma=x_sigma, row_sigma=row_sigma).coef[0]

    assert slope(0, 1) == pytest.approx(np.polyfit(line.x, line.y, 1)[0])
    assert slope(1, 0) == pytest.approx(1 / np.polyfit(line.y, line.x, 1)[0])
    axis = np.linalg.eigh(np.cov(line.x, line.y))[1][:, -1]
    assert slope(1, 1) == pytest.approx(axis[1] / axis[0])
    with pytest.raises(br.InputError, match="needs an error in x or in y"):
        slope(0, 0)


def test_the_posterior_agrees_with_quadrature(line, fitted):
    """Given the slope and the true sd, both means are integrated out by least squares."""
    slope, sd = np.meshgrid(np.linspace(1, 4, 150), np.geomspace(0.3, 3, 100))
    b, t = slope[..., None], sd[..., None] ** 2
    x, y, dx, dy = (line[name].to_numpy() for name in ("x", "y", "x_sd", "y_sd"))
    V = np.moveaxis([[t + dx**2, b * t + 0 * x], [b * t + 0 * x, b**2 * t + dy**2]], (0, 1), (3, 4))
    precision, points = np.linalg.inv(V), np.column_stack([x, y])
    total, pull = precision.sum(axis=2), np.einsum("abnij,nj->abi", precision, points)
    squares = np.einsum("ni,abnij,nj->ab", points, precision, points)
    squares -= np.einsum("abi,abij,abj->ab", pull, np.linalg.inv(total), pull)
    squares += np.linalg.slogdet(V)[1].sum(axis=2) + np.linalg.slogdet(total)[1]
    squares += (np.log(sd) - fitted._fit.problem.likelihood.hyperparameters["true_sd"].loc) ** 2
    weights = np.exp((squares.min() - squares) / 2)
    for name, grid in {"coef": slope, "true_sd": sd}.items():
        mean = np.average(grid, weights=weights)
        spread = np.average((grid - mean) ** 2, weights=weights) ** 0.5
        assert_moments(fitted.draws[name].values, mean, spread)
    assert fitted.diagnostics.ok
    assert fitted.map_estimate.check().ok


def test_a_new_x_is_true_unless_it_has_an_sd(line, fitted):
    new, draws = pd.DataFrame({"x": [3.0, 7.0, 7.0], "sd": [0.8, 0.8, 0.0]}), fitted.draws
    b, slope, sd = (draws[name].values.reshape(-1, 1) for name in ("intercept", "coef", "true_sd"))
    assert_allclose(fitted.predict(new)["mean"], (b + slope * new.x.values).mean(axis=0))

    centre = line.x.mean() + draws["true_mean"].values.reshape(-1, 1)
    reliability = sd**2 / (sd**2 + new.sd.values**2)
    mean = b + slope * (centre + reliability * (new.x.values - centre))
    variance = mean.var(axis=0) + np.mean(slope**2 * reliability * new.sd.values**2, axis=0)
    found = fitted.predict(new, row_sigma=0.5, x_sigma={"x": "sd"})
    assert_allclose(found["mean"], mean.mean(axis=0), atol=0.01)
    assert_allclose(found[["sd", "obs_sd"]] ** 2, variance[:, None] + [0, 0.25], 0.03)
    drawn = fitted.predict_draws(new, True, 0.5, x_sigma={"x": "sd"}).values
    assert_moments(drawn, mean.mean(axis=0), np.sqrt(variance + 0.25))
    assert abs(np.corrcoef(drawn[..., 0].ravel(), drawn[..., 1].ravel())[0, 1]) < 0.1
    at_mode = fitted.map_estimate.predict(new, x_sigma={"x": "sd"})
    assert np.all(np.abs(at_mode - found["mean"]) < 0.5 * found["sd"])
    assert fitted.predict(new, x_sigma={"x": "sd"})["obs_sd"].isna().all()  # It lacks row_sigma.


def test_effects_and_inverse_predictions_are_for_the_true_x(fitted):
    b, slope = (fitted.draws[name].values.ravel() for name in ("intercept", "coef"))
    assert fitted.marginal_effects("x")["mean"].item() == pytest.approx(slope.mean())
    assert fitted.marginal_means("x", at=[9])["mean"].item() == pytest.approx(
        np.mean(b + 9 * slope)
    )
    found = fitted.inverse_predict(14, row_sigma=0)["median"].item()
    assert found == pytest.approx(np.median((14 - b) / slope), rel=1e-3)
    spread = fitted.derive(lambda p: p["x"] * p["(true sd: x)"])["mean"].item()
    assert fitted.importance()["mean"].item() == pytest.approx(spread, rel=0.03)


def test_a_saved_fit_gives_the_same_answers(line, fitted, tmp_path):
    for rows in (False, True):
        fitted.save(tmp_path / "fit.nc", rows=rows)
        loaded = br.load(tmp_path / "fit.nc")
        assert repr(loaded) == repr(fitted)
        assert loaded.predict(line, **KNOWN).equals(fitted.predict(line, **KNOWN))
    assert_allclose(loaded.loo().pareto_k, fitted.loo().pareto_k)
    assert loaded.map_estimate.check().ok


def test_the_figure_has_error_bars_both_ways(line, fitted):
    bars = [
        c.get_segments()
        for c in fitted.plot_fit().axes[0].collections
        if hasattr(c, "get_segments")
    ]
    half_lengths = np.diff(bars, axis=2)[:, :, 0].sum(axis=2) / 2
    assert_allclose(half_lengths, [line.y_sd, line.x_sd])


def test_the_command_fits_and_predicts(line, fitted, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    line.to_csv("a.csv", index=False)
    command = "fit a.csv --target y --model least-squares --row-sigma y_sd --x-sigma x=x_sd"
    assert main([*command.split(), "--json", "--save", "a.nc"]) == 0
    coef = json.loads(capsys.readouterr().out)["coef"]
    assert list(coef) == ["x"]
    assert_mean(fitted.draws["coef"].values, coef["x"]["mean"], coef["x"]["mcse"])
    for flags, x_sigma in ([], ERRORS), (["--x-sigma", "x=0"], None):
        assert main(["predict", "a.nc", "a.csv", "--output", "b.csv", *flags]) == 0
        expected = br.load("a.nc").predict(line, row_sigma="y_sd", x_sigma=x_sigma)
        assert_allclose(pd.read_csv("b.csv")[expected.columns], expected)
    assert main([*command.split(), "--stream"]) == 2
    assert "--x-sigma needs all rows" in capsys.readouterr().err


@pytest.mark.slow
def test_scatter_beyond_the_errors_steepens_the_slope_and_has_a_remedy():
    rows = Study(200, 0.8, uneven=True).simulate(1)
    with pytest.warns(br.ModelWarning, match="a slope may be too steep"):
        posterior = br.LeastSquares().fit("y ~ x + z", rows, **KNOWN)
    mended = posterior.apply_remedy()
    assert mended.diagnostics.ok
    assert mended.summary().loc["x", "lower"] < 1 < posterior.summary().loc["x", "lower"]


def test_overstated_errors_are_a_problem(line):
    trial = br.LeastSquares()._problem(
        "y ~ x", line.assign(y=2 * line.x + line.y / 9), x_sigma=ERRORS
    )
    assert "scatter less than their stated errors" in overstated_errors(trial).cause
    assert overstated_errors(br.LeastSquares()._problem("y ~ x", line, x_sigma=ERRORS)) is None


@pytest.mark.parametrize(
    ("model", "formula", "arguments", "message"),
    [
        (br.Ridge(), "y ~ a * z", {}, "'a' also enters 'a:z'"),
        (br.Ridge(), "y ~ a + I(a**2)", {}, "must enter linearly and only once"),
        (br.Ridge(), "y ~ exp(a)", {}, r"'a' enters as 'exp\(a\)'"),
        (br.Ridge(), "I(y - a) ~ a", {}, "also enters the response"),
        (br.Ridge(), "y ~ a + (1 | k)", {}, "with random effects"),
        (br.Ridge(), "y ~ me(a, w)", {}, "give its standard errors in x_sigma="),
        (br.Ridge(), "y ~ a + s(z)", {}, "with a smooth"),
        (br.Ridge(), "y ~ a", {"censored": np.zeros(50)}, "with a censored response"),
        (br.Ridge(), "y ~ a", {"row_cov": np.eye(50)}, "with row_cov"),
        (br.Ridge(), "y ~ a + C(k)", {"x_sigma": {"C(k)": 1}}, "is a factor"),
        (br.Ridge(), "y ~ a", {"x_sigma": 0.5}, "must be a dict"),
        (br.Ridge(), "y ~ a", {"x_sigma": {"a": -1}}, r"x_sigma\['a'\] is -1 in row 0"),
        (br.Ridge(), "y ~ a", {"x_sigma": {"a": 1, 0: 1}}, "names 'a' twice"),
        (br.Ridge(), "y ~ a + z", {"x_sigma": {"a": 1.1}}, "cannot identify its slope"),
        (br.Ridge(), "y ~ a + c", {"x_sigma": {"a": 0.2, "c": 0.2}}, "cannot identify its slope"),
        (br.Ridge(family="poisson"), "k ~ a", {}, "with family='poisson'"),
        (br.Ridge(noise=br.StudentNoise()), "y ~ a", {}, "with StudentNoise"),
        (br.Ridge(noise=br.AR1Noise()), "y ~ a", {}, "with AR1Noise"),
        (br.Ridge(noise=br.NormalNoise(terms="z")), "y ~ a", {}, "with noise terms"),
        (br.Ridge(treatment="z"), "y ~ a + z", {}, "with a treatment"),
        (br.Ridge(penalty=1.0), "y ~ a", {}, "Give sigma or row_sigma"),
        (br.Ridge(scale_by_sigma=True), "y ~ a", {}, "scale_by_sigma"),
        (br.LeastSquares(sigma="jeffreys"), "y ~ a", {}, "gives no posterior"),
        (br.SpikeSlab(), "y ~ a + z", {}, "with SpikeSlab"),
    ],
)
def test_what_is_not_built_is_refused_by_name(table, model, formula, arguments, message):
    table = table.assign(c=table.a + 0.2 * np.cos(np.arange(50)))
    with pytest.raises(br.InputError, match=message):
        model.fit(formula, table, **{"x_sigma": {"a": 0.3}} | arguments)


def test_results_that_would_ignore_the_errors_are_refused(line, fitted):
    for refused in (
        fitted.select,
        fitted.log_marginal_likelihood,
        fitted.plot_forest,
        lambda: br.Ridge().path("y ~ x", line, x_sigma=ERRORS),
        lambda: br.compress("y ~ x", line, x_sigma=ERRORS),
    ):
        with pytest.raises(br.InputError, match="x_sigma"):
            refused()
    with pytest.raises(br.InputError, match="took 'x' to be exact"):
        br.LeastSquares().map("y ~ x", line).predict(line, x_sigma=ERRORS)


def joint_log_likelihood(table, problem, values):
    """Each row's density of (b, a, y) as one multivariate normal, in the user's own terms."""
    X, coef, (sd_b, sd_a) = problem.training.X, values["coef"], values["true_sd"]
    at = [problem.names.index(name) for name in BOTH]
    truth = problem.likelihood.true_predictors
    means = (
        X[:, at].T @ table.k / table.k.sum()
        + truth.regressors(X) @ values["true_mean"].reshape(2, -1).T
    )
    shared = sd_a * sd_b * values["true_corr"].item()
    loadings = np.vstack([np.eye(2), coef[at]])
    true = loadings @ [[sd_b**2, shared], [shared, sd_a**2]] @ loadings.T
    level = values["intercept"] + np.delete(X, at, 1) @ np.delete(coef, at) + 0.1 * table.w
    departures = table[["b", "a", "y"]].to_numpy() - means @ loadings.T - np.outer(level, [0, 0, 1])
    errors = np.column_stack([np.full(50, 0.16), table.a_sd**2, values["sigma"] ** 2 / table.w])
    pairs = zip(departures, errors, strict=True)
    return table.k @ [stats.multivariate_normal.logpdf(d, cov=true + np.diag(e)) for d, e in pairs]


def with_everything(table):
    return {"x_sigma": BOTH, "counts": "k", "weights": "w", "offset": 0.1 * table.w}


@pytest.mark.slow
@pytest.mark.parametrize("counted", [True, False])
def test_the_sampled_density_is_the_joint_normal(table, counted):
    table = table if counted else table.assign(k=1)
    model, data = br.Lasso(unpenalized=["b"]), ("y ~ z + a + g + b", table)
    problem = model._problem(*data, **with_everything(table))
    (plan,), gaps, heights = make_plans(problem), [], []
    with tracing():
        function, arguments = model.numpyro_model(*data, **with_everything(table))

        def flattened(position):
            return jax.flatten_util.ravel_pytree(plan.target.parameters(position, None))[0]

        jacobian, ours = jax.jit(jax.jacfwd(flattened)), jax.jit(plan.target.log_density)
        plain = jax.jit(lambda values: log_density(function, (), arguments, values)[0])
        positions = np.random.default_rng(0).normal(size=(4, len(plan.sds))) * plan.sds
        for position in positions:
            drawn = plan.target.parameters(position, None)
            values = plan.finish({n: np.asarray(v)[None] for n, v in drawn.items()}, 1, None)
            values = {name: value[0] for name, value in values.items()}
            expected = joint_log_likelihood(table, problem, values) + problem.joint.log_prior(
                values
            )
            assert abs(plain(values) - expected) < 1e-8
            heights.append(expected)
            gaps.append(ours(position) - expected - np.linalg.slogdet(jacobian(position))[1])
        step = 1e-5 * positions[1]
        rise = ours(positions[0] + step) - ours(positions[0] - step)
        assert_allclose(rise, 2 * jax.jit(jax.grad(ours))(positions[0]) @ step, 1e-5)
    assert np.ptp(gaps) < 1e-8 < 0.1 < np.ptp(heights)


@pytest.mark.slow
def test_the_lasso_map_is_the_peak_of_the_joint_normal(table):
    model = br.Lasso(prior_scale=0.03, positive=["b"], standardize=False)
    posterior = model.fit("y ~ z + a + b", table, **with_everything(table))
    estimate, problem = posterior.map_estimate, posterior._fit.at_medians

    def depth(line):
        values = problem.joint.hyperparameters | {"intercept": line[0], "coef": line[1:]}
        return np.abs(line[1:]).sum() / 0.03 - joint_log_likelihood(table, problem, values)

    limits = [(None, None), (None, 0), (0, None), (0, None)]
    found = optimize.minimize(depth, np.zeros(4), bounds=limits, tol=1e-13).x
    assert_allclose([estimate.intercept, *estimate.coef], found, atol=1e-5)
    assert estimate.check().ok
    assert not replace(estimate, coef=estimate.coef * 1.0001).check().ok


@pytest.mark.slow
def test_integrating_out_agrees_with_sampling_the_true_values():
    rows = Study(40, 0.85, uneven=True).simulate(3)
    model = br.Ridge(prior_scale=1.0, sigma=dist.LogNormal(-0.5, 0.3))
    posterior = model.fit("y ~ x + z", rows, x_sigma=ERRORS)
    priors = posterior._fit.problem.likelihood.hyperparameters
    x, y, z, x_sd = (rows[name].to_numpy() for name in ("x", "y", "z", "x_sd"))

    def latent():
        level, pull = sample("true_mean", priors["true_mean"].to_event(1))
        centre = x.mean() + level + pull * (z - z.mean()) / z.std()
        true = sample("true", dist.Normal(centre, sample("true_sd", priors["true_sd"])))
        coef = sample("coef", dist.Normal(0, np.ones(2)))
        mean = sample("intercept", dist.Normal(0, 1e3)) + coef[0] * true + coef[1] * z
        sample("x", dist.Normal(true, x_sd), obs=x)
        sample("y", dist.Normal(mean, sample("sigma", model.sigma)), obs=y)

    theirs = numpyros_draws(latent, {}, draws=4000)
    for name in ("intercept", "coef", "sigma", "true_sd"):
        assert_same_posterior(posterior.draws[name].values, theirs[name])


@pytest.mark.slow
def test_loo_agrees_with_refitting(line, fitted):
    left_out = np.array([0, 1, 2, 3])
    folds = [(np.delete(np.arange(40), i), [i]) for i in left_out]
    refitted = fitted.cross_validate(folds).predictions["elpd"]
    assert_allclose(leave_out(fitted._fit).elpd[left_out], refitted, atol=0.06)


@pytest.mark.slow
def test_the_report_gives_the_slope_with_and_without_the_correction(line, fitted, tmp_path):
    fitted.report(tmp_path / "report.html", new_data=line[["x"]].head(2))
    text = re.sub("<.*?>", " ", (tmp_path / "report.html").read_text("utf-8"))
    shown = re.search(r"reliability\s+x\s+([\d.]+) \(.*?\)\s+([\d.]+) \(", text)
    plain = br.closed_form.least_squares(line.x, line.y, weights=line.y_sd**-2).coef[0]
    assert_allclose(list(map(float, shown.groups())), [fitted.coef[0], plain], atol=0.011)
    assert "The values of x are taken as exact." in text
    assert "x_sigma={'x': 'x_sd'}" in html.unescape(text)


@pytest.mark.slow
def test_intervals_cover_with_a_skewed_x_and_a_correlated_covariate():
    study = Study(200, 0.6, skewed=True, uneven=True)
    assert coverage(slopes(study, 100, x_sigma=ERRORS)) >= 0.9
    assert coverage(slopes(study, 10)) == 0


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesreg.ModelWarning")
def test_means_on_the_original_scale_are_those_over_the_true_values(tmp_path):
    true, errors, noise = np.random.default_rng(3).normal(size=(3, 4000))
    table = pd.DataFrame({"x": true + 0.7 * errors, "g": np.resize(["a", "b"], 4000)})
    table["y"] = np.exp(0.7 * true + 0.3 * (table.g == "b") + 0.4 * noise)
    posterior = br.LeastSquares().fit("log(y) ~ x + g", table, x_sigma={"x": 0.7})
    # Over the measured values, each of these would be 13% too high.
    means = posterior.marginal_means("g", scale="original")["mean"]
    assert_allclose(means, table.groupby("g").y.mean(), rtol=0.04)
    slope = posterior.marginal_effects("x", scale="original")["mean"]
    assert_allclose(slope, 0.7 * table.y.mean(), rtol=0.05)

    squared = table[:400].assign(y=(9 + np.log(table.y)) ** 2)
    rooted = br.LeastSquares().fit("sqrt(y) ~ x + g", squared, x_sigma={"x": 0.7})
    with pytest.raises(br.InputError, match="biased by their errors"):
        rooted.marginal_means("g", scale="original")
    rooted.report(tmp_path / "report.html")
