"""AR(1) errors, against nlme, statsmodels, dense algebra and the plain NumPyro model."""

import json

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from report.reading import first_screen, report
from scipy import linalg, signal, stats
from statsmodels.tsa.statespace.sarimax import SARIMAX
from support import (
    ERRORS,
    assert_mean,
    assert_moments,
    assert_same_posterior,
    grid_moments,
    map_estimates,
    plain_nuts,
    reference,
)

import bayesreg as br
from bayesreg._cli import main
from bayesreg._engine.initialise.initial_fit import initial_fit
from bayesreg._engine.mode.solve import find_mode


def correlation(table, rho):
    lag = np.abs(np.subtract.outer(*[table.t.to_numpy()] * 2))
    return rho**lag * np.equal.outer(*[table.g.to_numpy()] * 2)


def panel():
    """Four series of different lengths, with missing steps, in no order."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({"t": np.tile(range(1990, 2015), 4), "g": np.repeat(list("abcd"), 25)})
    table = table.sample(70, random_state=0, ignore_index=True)
    table[["x", "z"]] = random.normal(size=(70, 2))
    errors = np.linalg.cholesky(correlation(table, 0.6)) @ random.normal(size=70)
    return table.assign(y=1 + table.x + errors, h=np.arange(70) % 5, w=2.0)


TABLE = panel()
NOISE, CHANGING = br.AR1Noise("t", "g"), br.AR1Noise("t", "g", terms="z")
ONE = TABLE.assign(t=range(70), g="a")
ONE["y"] = 1 + ONE.x + np.linalg.cholesky(correlation(ONE, 0.7)) @ ONE.z


def fixed(rho=0.6, **columns):
    return br.LeastSquares(sigma=1.0, noise=br.AR1Noise(**columns, rho=rho))


@pytest.fixture(scope="module")
def posterior():
    return br.LeastSquares(sigma=dist.HalfNormal(2.0), noise=NOISE).fit("y ~ x", TABLE)


@pytest.mark.parametrize("name", ["ar1_lakehuron", "ar1_seatbelts"])
def test_the_map_at_a_fixed_rho_equals_nlmes(name):
    table, expected = reference(name)
    formula, time = {
        "ar1_lakehuron": ("level ~ I(year - 1920)", "year"),
        "ar1_seatbelts": ("log(drivers) ~ law + log(PetrolPrice) + month", "t"),
    }[name]
    for fit in expected["values"]["at_fixed_rho"]:
        model = br.LeastSquares(sigma=fit["sigma"], noise=br.AR1Noise(time, rho=fit["rho"]))
        estimate = model.map(formula, table)
        assert_allclose([estimate.intercept, *estimate.coef], [*fit["coef"].values()], rtol=1e-8)
    assert estimate.check().ok


def test_the_posterior_equals_that_by_quadrature(posterior):
    A, sigma = np.column_stack([np.ones(70), TABLE.x]), np.linspace(0.5, 3, 200)
    rho, density, slope = np.linspace(-0.2, 0.98, 120), [], []
    for r in rho:
        root = np.linalg.cholesky(correlation(TABLE, r))
        B, y = (linalg.solve_triangular(root, part, lower=True) for part in (A, TABLE.y))
        coef, squares = np.linalg.lstsq(B, y)[:2]
        log_det = np.log(np.diag(root)).sum() + np.linalg.slogdet(B.T @ B)[1] / 2
        density.append(-log_det - 68 * np.log(sigma) - squares / 2 / sigma**2 - sigma**2 / 8)
        slope.append(coef[1:])
    density = np.array(density)
    assert_moments(posterior.draws["rho"], *grid_moments(density, rho[:, None]))
    assert_moments(posterior.draws["sigma"], *grid_moments(density, sigma))
    assert_mean(posterior.draws["coef"], grid_moments(density, np.array(slope))[0])


COMBINATIONS = {
    "ridge, a group for each series": (br.Ridge, {}, "y ~ x + z + (1 + x | g)"),
    "lasso, groups across series": (br.Lasso, {}, "y ~ x + z + (1 | h)"),
    "elastic net, a smooth": (br.ElasticNet, {}, "y ~ x + s(z, k=4)"),
    "lasso, both groupings": (br.Lasso, {}, "y ~ x + (1 | g) + (1 | h)"),
    "ridge, noise terms, groups": (br.Ridge, {"noise": CHANGING}, "y ~ x + z + (1 | g)"),
    "lasso, a noise level for each series": (
        br.Lasso,
        {"noise": br.AR1Noise("t", "g", terms="g")},
        "y ~ x",
    ),
    "horseshoe": (br.Horseshoe, {}, "y ~ x + z + h"),
    "a treatment": (br.Ridge, {"treatment": "x"}, "y ~ x + z + h"),
}


@pytest.mark.slow
def test_a_long_series_under_a_weak_lasso_equals_the_flat_posterior():
    """ρ is then so well known that the lasso's approximation does not follow it."""
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 3))
    y = X @ [1.0, -1.0, 0.5] + signal.lfilter([1], [1, -0.7], random.normal(size=len(X)))
    shared = {"noise": br.AR1Noise(), "sigma": dist.HalfCauchy(2.0)}
    lasso = br.Lasso(prior_scale=1e3, **shared).fit(X, y)
    flat = br.LeastSquares(**shared).fit(X, y)
    for name in ("coef", "sigma", "rho"):
        assert_same_posterior(lasso.draws[name], flat.draws[name])


@pytest.mark.slow
@pytest.mark.parametrize("name", COMBINATIONS)
def test_the_posterior_equals_the_plain_models(name, tmp_path):
    kind, options, formula = COMBINATIONS[name]
    model = kind(**{"noise": NOISE} | options)
    posterior, plain = model.fit(formula, TABLE), plain_nuts(model, formula, TABLE)
    for site in plain.keys() & {"coef", "rho", "noise_coef", "1 | g", "1 | h"}:
        assert_same_posterior(posterior.draws[site], plain[site])
    assert all(estimate.check().ok for estimate in map_estimates(posterior))
    assert "one step ahead" in first_screen(report(posterior, tmp_path))


@pytest.mark.parametrize(
    "spelled",
    [
        lambda t: pd.PeriodIndex.from_ordinals(t, freq="Q"),
        lambda t: pd.to_datetime({"year": t, "month": 1, "day": 1}),
        lambda t: pd.Timestamp("2020-01-06") + pd.to_timedelta(7 * t, "D"),
        lambda t: (pd.Timestamp("2020-01-01") + pd.to_timedelta(t, "D")).dt.strftime("%d/%m/%Y"),
        lambda t: pd.PeriodIndex.from_ordinals(t - 1990, freq="M").end_time.strftime("%Y-%m-%d"),
    ],
    ids=["quarters", "years", "weeks", "day first", "month ends"],
)
def test_periods_and_dates_count_in_steps(spelled):
    estimate = fixed(time="t", series="g").map("y ~ x", TABLE.assign(t=spelled(TABLE.t)))
    exact = br.closed_form.least_squares(TABLE[["x"]], TABLE.y, row_cov=correlation(TABLE, 0.6))
    assert_allclose(estimate.coef, exact.coef)


def test_times_in_a_far_smaller_unit_get_a_warning():
    with pytest.warns(br.ModelWarning, match="usually 30 steps apart"):
        fixed(time="t").map("y ~ x", ONE.assign(t=np.round(30.4 * ONE.t)))


def test_one_stray_time_that_shortens_the_step_is_named():
    days = pd.Series(pd.date_range("2020-01-01", periods=70))
    assert "in steps of 1 day." in repr(fixed(time="t").map("y ~ x", ONE.assign(t=days)))
    days[50] = days[49] + pd.Timedelta(seconds=1)
    with pytest.warns(br.ModelWarning, match="The closest are row 49 and row 50"):
        fixed(time="t").map("y ~ x", ONE.assign(t=days))


def test_time_zones_are_never_mixed_in_silence():
    expected = fixed(time="t").map("y ~ x", ONE[:68]).predict(ONE[68:])
    zoned = pd.Series(pd.date_range("2024-03-30", periods=70, freq="h", tz="Europe/Paris"))
    naive = pd.Series(pd.date_range("2024-06-01", periods=70, freq="h"))
    text = zoned.map(pd.Timestamp.isoformat)  # Summer time begins among these.
    for fitted, new in (zoned, text), (text, zoned), (naive, naive.dt.tz_localize("Asia/Tokyo")):
        estimate = fixed(time="t").map("y ~ x", ONE.assign(t=fitted)[:68])
        assert_allclose(estimate.predict(ONE.assign(t=new)[68:]), expected)
    estimate = fixed(time="t").map("y ~ x", ONE.assign(t=zoned)[:68])
    with pytest.raises(br.InputError, match="had a time zone, and these have none"):
        estimate.predict(ONE.assign(t=zoned.dt.tz_localize(None))[68:])


def test_quarters_that_are_written_as_numbers_are_refused():
    with pytest.raises(br.InputError, match="look like dates"):
        fixed(time="t").map("y ~ x", ONE.assign(t=20001 + 10 * (ONE.t // 4) + ONE.t % 4))


def test_a_series_can_be_held_out_by_its_name(posterior):
    folds = posterior.cross_validate(4, groups="g").predictions["fold"]
    assert folds.groupby(TABLE.g).nunique().tolist() == [1] * 4


def test_a_dropped_row_leaves_a_gap():
    table = ONE.assign(x=ONE.x.mask(ONE.t == 30))
    with pytest.warns(br.ModelWarning, match="Dropped"):
        estimate = fixed().map("y ~ x", table, missing="drop")
    assert_allclose(estimate.coef, fixed(time="t").map("y ~ x", table.dropna()).coef)


def test_a_forecast_equals_that_of_sarimax(tmp_path):
    past, future = ONE[:64], ONE[64:].drop(columns="y")
    model, exogenous = fixed(0.8, time="t"), np.column_stack([np.ones(70), ONE.x])
    estimate, posterior = model.map("y ~ x", past), model.fit("y ~ x", past)
    sarimax = SARIMAX(past.y, exogenous[:64], order=(1, 0, 0))
    filtered = sarimax.filter([estimate.intercept, *estimate.coef, 0.8, 1 - 0.8**2])
    expected = filtered.get_forecast(6, exog=exogenous[64:])
    assert_allclose(estimate.predict(future), expected.predicted_mean)
    forecast = posterior.predict(future)
    assert_mean(posterior.predict_draws(future), expected.predicted_mean)
    assert_allclose(
        forecast["obs_sd"] ** 2 - forecast["sd"] ** 2, expected.var_pred_mean, rtol=1e-3
    )

    paths = posterior.predict_draws(future, observation=True) - posterior.predict_draws(future)
    assert_mean(np.asarray(paths)[..., 0] * np.asarray(paths)[..., 1], 0.8 * (1 - 0.8**2))
    posterior.save(tmp_path / "fit.nc")
    assert br.load(tmp_path / "fit.nc").predict(future).equals(forecast)
    assert_allclose(fixed(0.8).map("y ~ x", past).predict(future[["x"]]), expected.predicted_mean)


def test_each_series_is_forecast_from_its_own_end(posterior):
    last = TABLE.sort_values("t").groupby("g").tail(1)
    new = pd.concat([last.assign(t=last.t + 2), last[:1].assign(g="new")])
    coef, rho = posterior.draws["coef"].to_numpy(), posterior.draws["rho"].to_numpy()[..., None]
    line = posterior.draws["intercept"].to_numpy()[..., None] + coef * new.x.to_numpy()
    expected = line + rho**2 * (new.y.to_numpy() - line) * [1, 1, 1, 1, 0]
    with pytest.warns(br.ModelWarning, match="1 of 5 rows have a series in 'g' .* such as 'new'"):
        assert_allclose(posterior.predict_draws(new), expected)


def test_loo_interpolates_and_says_so():
    posterior = fixed(time="t", series="g").fit("y ~ x", TABLE)
    with pytest.warns(br.ModelWarning, match="interpolation"):
        elpd = br.compare({"": posterior})["elpd"].item()
    A, precision = np.column_stack([np.ones(70), TABLE.x]), np.linalg.inv(correlation(TABLE, 0.6))
    precision -= precision @ A @ np.linalg.solve(A.T @ precision @ A, A.T @ precision)
    exact = stats.norm.logpdf(
        precision @ TABLE.y / np.diag(precision), 0, np.diag(precision) ** -0.5
    )
    assert elpd == pytest.approx(exact.sum(), abs=ERRORS * np.sqrt(2 / 4000))


def test_folds_go_forward_in_time():
    model = fixed(time="t")
    validation = model.fit("y ~ x", ONE).cross_validate(5)
    assert "forward in time" in repr(validation)
    assert validation.predictions.index.tolist() == list(range(35, 70))
    expected = model.fit("y ~ x", ONE[:63]).predict(ONE[63:])
    gap = (validation.predictions["mean"][-7:] - expected["mean"]) / expected["sd"]
    assert np.abs(gap).max() < ERRORS * np.sqrt(1 / 400 + 1 / 4000)


UNEVEN = TABLE.assign(y=1 + TABLE.x + (TABLE.y - 1 - TABLE.x) * np.exp(0.4 * TABLE.z))


def covariance(table, sigma, rho, gamma):
    sd = sigma * np.exp(gamma * (table.z.to_numpy() - TABLE.z.mean()))
    return np.outer(sd, sd) * correlation(table, rho)


@pytest.fixture(scope="module")
def changing():
    return br.LeastSquares(sigma=dist.HalfNormal(2.0), noise=CHANGING).fit("y ~ x", UNEVEN)


@pytest.mark.parametrize(
    ("terms", "rho", "gamma", "coef"),
    [  # These are from gls(y ~ x, corAR1(form = ~ t | g)), with varExp(~ z) or varIdent(~ 1 | g).
        ("z", 0.690874223601, [0.423701050421], [0.890754166243, 0.999417737967]),
        (
            "g",
            0.662835915668,
            np.log([0.993706993025, 0.941020758442, 1.194560319476]),
            [0.855181244396, 0.932858871077],
        ),
    ],
)
def test_noise_terms_give_nlmes_estimates(terms, rho, gamma, coef):
    model = br.LeastSquares(sigma="jeffreys", noise=br.AR1Noise("t", "g", rho, terms))
    problem = model._problem("y ~ x", UNEVEN)
    mode = find_mode(problem.condition({"sigma": 1.0, "noise_coef": np.array(gamma)}))
    assert_allclose([mode.intercept, *mode.coef], coef, rtol=1e-9)
    # The prior of γ has a weight of about 1 in 140 beside these rows.
    assert_allclose(initial_fit(problem).components["noise_coef"].value, gamma, atol=0.01)


@pytest.mark.slow
def test_the_posterior_with_noise_terms_equals_that_by_quadrature(changing):
    A, sigma = np.column_stack([np.ones(70), UNEVEN.x, UNEVEN.y]), np.linspace(0.5, 3, 100)
    rho, gamma = np.meshgrid(np.linspace(0.1, 0.98, 45), np.linspace(0, 0.85, 30))
    rho, gamma, density, slope = rho.reshape(-1, 1), gamma.reshape(-1, 1), [], []
    for r, g in zip(rho[:, 0], gamma[:, 0], strict=True):
        root = np.linalg.cholesky(covariance(UNEVEN, 1.0, r, g))
        R = np.linalg.qr(linalg.solve_triangular(root, A, lower=True), "r")
        log_det = np.log(np.diag(root)).sum() + np.log(abs(R[0, 0] * R[1, 1]))
        squares = (R[2, 2] / sigma) ** 2 + (sigma / 2) ** 2 + (g * TABLE.z.std(ddof=0)) ** 2
        density.append(-log_det - 68 * np.log(sigma) - squares / 2)
        slope.append([R[1, 2] / R[1, 1]])
    density = np.array(density)
    for name, grid in {"rho": rho, "noise_coef": gamma, "sigma": sigma}.items():
        assert_moments(changing.draws[name], *grid_moments(density, grid))
    assert_mean(changing.draws["coef"], grid_moments(density, np.array(slope))[0])
    assert changing.map_estimate.check().ok


def test_predictions_with_noise_terms_are_those_of_the_dense_normal(changing, tmp_path):
    new = pd.DataFrame({"t": [2015, 2016], "g": "a", "x": [0.5, -1.0], "z": [1.5, -1.0]})
    names = "intercept", "coef", "sigma", "rho", "noise_coef"
    draws = np.column_stack([changing.draws[name].to_numpy().ravel() for name in names])[::8]
    means, covariances, left_out = [], [], []
    for intercept, slope, *noise in draws:
        V = covariance(pd.concat([UNEVEN, new]), *noise)
        precision, errors = np.linalg.inv(V[:70, :70]), UNEVEN.y - intercept - slope * UNEVEN.x
        pull, diagonal = precision @ errors.to_numpy(), np.diag(precision)
        means.append(intercept + slope * new.x + V[70:, :70] @ pull)
        covariances.append(V[70:, 70:] - V[70:, :70] @ precision @ V[:70, 70:])
        left_out.append(stats.norm.logpdf(pull / diagonal, 0, diagonal**-0.5))
    expected = np.asarray(changing.predict_draws(new))
    assert_allclose(expected.reshape(-1, 2)[::8], means)
    density = changing.to_arviz(log_likelihood=True).log_likelihood["y"].to_numpy()
    assert_allclose(density.reshape(-1, 70)[::8], left_out)
    paths = np.asarray(changing.predict_draws(new, observation=True)) - expected
    assert_mean(paths[..., :, None] * paths[..., None, :], np.mean(covariances, axis=0))

    forecast = changing.predict(new)
    assert_allclose(
        changing.map_estimate.predict(new), forecast["mean"], atol=0.1 * forecast.sd.min()
    )
    changing.save(tmp_path / "fit.nc")
    assert br.load(tmp_path / "fit.nc").predict(new).equals(forecast)
    with pytest.warns(br.ModelWarning, match="no column 'z'"):
        assert changing.predict(new.drop(columns="z"))["obs_sd"].isna().all()


def test_the_command_fits_and_forecasts(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    TABLE[["y", "x", "t", "g"]].to_csv("past.csv", index=False)
    new = pd.DataFrame({"x": 0.0, "t": [2015, 2016, 2040], "g": "a"})
    new.to_csv("new.csv", index=False)
    flags = "--target y --model ridge --ar1 --time t --series g --json --save fit.nc"
    assert main(["fit", "past.csv", *flags.split()]) == 0
    printed, posterior = (
        json.loads(capsys.readouterr().out),
        br.Ridge(noise=NOISE).fit("y ~ x", TABLE),
    )
    assert list(printed["coef"]) == ["x"]
    assert_mean(posterior.draws["rho"], printed["rho"]["mean"], printed["rho"]["mcse"])
    assert main(["predict", "fit.nc", "new.csv", "--output", "out.csv"]) == 0
    assert_allclose(
        pd.read_csv("out.csv")["obs_sd"], br.load("fit.nc").predict(new)["obs_sd"], rtol=1e-5
    )


@pytest.mark.slow
def test_the_command_takes_noise_terms(tmp_path):
    UNEVEN.to_csv(tmp_path / "past.csv", index=False)
    flags = "--formula y~x --model least-squares --ar1 --time t --series g --noise-terms z"
    assert (
        main(["fit", str(tmp_path / "past.csv"), *flags.split(), "--save", str(tmp_path / "f.nc")])
        == 0
    )
    assert br.load(tmp_path / "f.nc").model.noise == CHANGING


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: br.Ridge(noise=br.AR1Noise("t")).fit("y ~ x", TABLE), "same 't' in one series"),
        (lambda: br.Ridge(noise=br.AR1Noise("z")).fit("y ~ x", TABLE), "whole numbers"),
        (lambda: br.Ridge(noise=br.AR1Noise("T")).fit("y ~ x", TABLE), "Did you mean 't'"),
        (lambda: br.Ridge(noise=NOISE).fit("y ~ x", TABLE, weights="w"), "combined with weights"),
        (lambda: br.Ridge(noise=NOISE, family="poisson").fit("h ~ x", TABLE), "noise"),
        (lambda: br.SpikeSlab(noise=NOISE), "noise"),
        (lambda: br.Ridge(noise=NOISE).path("y ~ x", TABLE), "path"),
        (lambda: br.Ridge(noise=br.AR1Noise()).fit(br.compress("y ~ x", TABLE)), "every row"),
        (
            lambda: fixed(time="t").map(
                "y ~ x", ONE.assign(t=202001 + ONE.t // 12 * 100 + ONE.t % 12)
            ),
            "look like dates",
        ),
        (lambda: br.AR1Noise(rho=1.0), "between −1 and 1"),
        (lambda: br.AR1Noise(rho=dist.Normal()), "between −1 and 1"),
        (
            lambda: fixed(time="t").map(
                "y ~ x", ONE[:9].assign(t=[f"0{d}/01/2020" for d in range(1, 10)])
            ),
            "the day or the month first",
        ),
        (
            lambda: fixed(time="t").map(
                "y ~ x", ONE[:4].assign(t=pd.to_datetime([0, 7, 14, 24], unit="D"))
            ),
            "not regularly spaced",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(br.InputError, match=message):
        call()
