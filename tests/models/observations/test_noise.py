"""Learned, scattered and heavy-tailed noise, and the horseshoe."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.datasets import engel
from support import ERRORS, assert_same_posterior, plain_nuts, regression_data

import bayesreg as br
from benchmarks.workloads import simulate


@pytest.mark.slow
def test_intervals_cover_at_the_quiet_and_the_noisy_end():
    random = np.random.default_rng(0)
    x = random.uniform(0, 1, 12_000)
    y = 1 + 2 * x + np.exp(2.5 * x - 1) * random.normal(size=len(x))
    learned = br.LeastSquares(noise=br.NormalNoise(terms=[0])).fit(x[:2000], y[:2000])
    constant = br.LeastSquares().fit(x[:2000], y[:2000])

    def coverage(posterior, end):
        end = end & (np.arange(len(x)) >= 2000)
        bands = posterior.predict(x[end])
        return np.mean((bands["obs_lower"] < y[end]) & (y[end] < bands["obs_upper"]))

    # The binomial error of 2,000 new rows, and that of a noise scale learned from 2,000.
    error = np.hypot(np.sqrt(0.95 * 0.05 / 2000), 0.23 * np.sqrt(3 / 4000))
    for end in (x < 0.2, x > 0.8):
        assert coverage(learned, end) == pytest.approx(0.95, abs=3 * error)
    assert coverage(constant, x < 0.2) > 0.995
    assert coverage(constant, x > 0.8) < 0.8


@pytest.mark.filterwarnings("ignore:LOO of .* is unreliable")
@pytest.mark.slow
def test_loo_prefers_learned_noise_on_engel():
    table = engel.load_pandas().data
    noises = {"constant": br.NormalNoise(), "learned": br.NormalNoise(terms="log(income)")}
    fits = {k: br.LeastSquares(noise=v).fit("foodexp ~ income", table) for k, v in noises.items()}
    with pytest.warns(br.ModelWarning, match="1 of 235 rows"):
        ranked = br.compare(fits)
    assert list(ranked.index) == ["learned", "constant"]
    assert ranked.loc["constant", "elpd_diff"] < -2 * ranked.loc["constant", "diff_se"]


@pytest.mark.slow
def test_outliers_at_one_end_leave_the_slope_alone(tmp_path):
    random = np.random.default_rng(0)
    x = np.linspace(0, 10, 200)
    y = 1 + 2 * x + random.normal(size=200)
    y[-10:] -= 40
    robust = br.LeastSquares(noise=br.StudentNoise()).fit(x, y)
    assert abs(robust.coef[0] - 2) < 3 * robust.summary().loc["x0", "sd"] < 0.1
    assert br.LeastSquares().map(x, y).coef[0] < 1
    assert robust.map_estimate.check().ok
    robust.report(tmp_path / "report.html")
    discounted = (tmp_path / "report.html").read_text().split("Student-t noise discounted")[1]
    assert all(f'<th scope="row">{row}</th>' in discounted for row in range(190, 200))


def test_a_new_study_keeps_the_scatter():
    random = np.random.default_rng(0)
    sigma = random.uniform(0.1, 0.5, 40)
    y = np.hypot(sigma, 0.7) * random.normal(size=40)
    model = br.LeastSquares(noise=br.NormalNoise(scatter=0.7))
    posterior = model.fit(np.empty((40, 0)), y, row_sigma=sigma)
    new = posterior.predict(np.empty((2, 0)), row_sigma=[0, 2])
    assert_allclose(new["obs_sd"] ** 2 - new["sd"] ** 2, [0.49, 4.49])


NOISES = {
    "student": br.StudentNoise(),
    "scatter": br.NormalNoise(scatter=True),
    "terms": br.NormalNoise(terms=[0]),
}


@pytest.mark.parametrize(
    "model", [*(br.Lasso(noise=noise) for noise in NOISES.values()), br.Horseshoe()], ids=repr
)
@pytest.mark.slow
def test_shifts_and_units_change_nothing_else(model):
    X, y = regression_data(60, 3)
    unit, units = 1e4, np.array([1e-3, 1, 50])
    sigma = np.linspace(0.3, 0.8, 60) if model.noise.scatter else None
    first = model.fit(X, y, row_sigma=sigma).draws
    moved = (X + 1e4) * units, (y - 1e4) * unit
    second = model.fit(*moved, row_sigma=sigma if sigma is None else sigma * unit).draws
    factors = {"coef": unit / units, "noise_coef": 1 / units[0], "nu": 1, "sigma": unit}
    for name in first.keys() & {*factors, "scatter"}:
        assert_same_posterior(second[name].values / factors.get(name, unit), first[name].values)


@pytest.mark.parametrize(
    "model",
    [br.Horseshoe(), br.Ridge(noise=br.StudentNoise(terms=[1]), unpenalized=[0])],
    ids=["horseshoe", "student with terms"],
)
@pytest.mark.slow
def test_agrees_with_a_long_run_of_the_plain_model(model):
    X, y = regression_data(40, 3, noise=0.5)
    ours = model.fit(X, y).draws
    theirs = plain_nuts(model, X, y, draws=6000, acceptance=0.99)
    assert theirs.keys() == ours.keys()
    for name in theirs:
        change = np.log if name.endswith("scale") else np.asarray  # a half-Cauchy has no mean
        assert_same_posterior(change(ours[name].values), change(theirs[name]))


@pytest.mark.slow
def test_the_horseshoe_predicts_sparse_truth_better_than_the_lasso():
    X, y, _ = simulate(2040, 60, 0.5, 4)
    errors = [
        (y[40:] - model.fit(X[:40], y[:40], progress=False).predict(X[40:])["mean"]) ** 2
        for model in (br.Lasso(), br.Horseshoe())
    ]
    gain = errors[0] - errors[1]
    assert gain.mean() > ERRORS * gain.sem()


@pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning", "ignore:LOO.* is unreliable")
@pytest.mark.parametrize(
    "model",
    [
        br.Horseshoe(noise=br.StudentNoise(scatter=True)),
        br.Lasso(noise=br.NormalNoise(terms="x + h")),
    ],
    ids=repr,
)
@pytest.mark.slow
def test_through_the_whole_product(model, table, tmp_path):
    table["sd"] = 0.3 * table["w"]
    rows = {"row_sigma": "sd"} if model.noise.scatter else {}
    posterior = model.fit("y ~ x + z + g", table, **rows, draws=200, progress=False)
    posterior.save(tmp_path / "fit.nc", rows=True)
    loaded = br.load(tmp_path / "fit.nc")
    assert loaded.summary().equals(posterior.summary())
    assert loaded.predict(table, **rows).equals(posterior.predict(table, **rows))
    assert loaded.predict(table, **rows).notna().all(axis=None)
    # The order in which an array lies in memory is not saved, and decides how its sums round.
    assert br.compare({"a": posterior, "b": loaded})["elpd_diff"].abs().max() < 1e-12
    assert loaded.to_arviz(log_likelihood=True).log_likelihood["y"].shape == (4, 200, 90)
    loaded.report(tmp_path / "report.html")
    assert ("scatter" if rows else "noise_coef") in (tmp_path / "report.html").read_text()
