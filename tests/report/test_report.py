"""Figures and the report."""

import re
import shutil

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from report.reading import numbers_after, report, text, verdict
from support import ERRORS, assert_mean, mean_and_error, regression_data

import bayesreg as br
from bayesreg._analysis.checks.cautions import findings
from bayesreg._analysis.checks.sensitivity import sensitivity
from bayesreg._report.methods import reproduction
from bayesreg._report.page import supported
from bayesreg.models._observations.location_scale import above_two

HOSTILE = ["<script>alert(1)</script>", r"$\frac{ cost $", "_hidden", "体重\n(kg)", "x" * 300]


@pytest.fixture(scope="module")
def hostile():
    X, y = regression_data(60, 5)
    return pd.DataFrame(X, columns=HOSTILE), pd.Series(y, name="<b>$y$</b>")


def test_the_report_holds_what_a_referee_needs(diabetes, diabetes_lasso, tmp_path):
    X, _ = diabetes
    contrasts = {"BMI 30 against 25": (X.assign(bmi=30), X.assign(bmi=25))}
    page = report(diabetes_lasso, tmp_path, contrasts=contrasts, new_data=X[:3])
    top, rest = page.split("</header>")
    assert numbers_after("30 against 25", text(top), 1) == pytest.approx(
        [5 * diabetes_lasso.coef[2]], abs=0.5
    )
    assert "association, not cause" in top
    for words in ("Laplace(0", "check() passed", "unpenalised", "s1 and s2", "SHA-256", "seed=0"):
        assert words in rest
    assert not re.search(r'(src|href)="(?!data:|#)', page)


@pytest.mark.parametrize(
    ("noise", "advice"),
    [
        (lambda x, random: random.normal(size=400), None),
        (lambda x, random: np.exp(0.6 * x) * random.normal(size=400), "NormalNoise(terms="),
        (lambda x, random: random.standard_t(2, 400), "StudentNoise()"),
        (lambda x, random: x**2 + random.normal(size=400), "s(x0)"),
    ],
)
def test_misfit_names_the_option_that_models_it(noise, advice, tmp_path):
    random = np.random.default_rng(0)
    x = random.normal(size=400)
    page = report(br.LeastSquares().fit(x, 3 * x + noise(x, random)), tmp_path)
    assert verdict(page) == ("caution" if advice else "good")
    assert (advice or "passed its checks") in page


def test_sensitivity_has_the_unpenalised_fit_beside_a_penalised_factor(table):
    posterior = br.Ridge().fit("y ~ x + g", table)
    assert "Only the differences" in repr(posterior)
    means, _ = sensitivity(posterior._fit)
    x, a, b, c = means["unpenalised"]
    assert [x, b - a, c - a] == pytest.approx(br.LeastSquares().map("y ~ x + g", table).coef)
    assert abs(means["half"][0]) < abs(means["double"][0])
    assert "unpenalised" not in sensitivity(br.Ridge().fit("y ~ x + I(2 * x)", table)._fit)[0]


@pytest.mark.parametrize("kind", [br.Ridge, br.Lasso])
def test_sensitivity_equals_fits_at_those_scales(kind, diabetes):
    X, y = diabetes
    X = (X - X.mean()) / X.std()
    means, _ = sensitivity(kind(prior_scale=2.0, sigma=54.0).fit(X, y)._fit)
    for name, scale in (("half", 1.0), ("double", 4.0)):
        draws = kind(prior_scale=scale, sigma=54.0).fit(X, y).draws.coef
        assert_mean(draws, means[name])
    assert np.max(np.abs(means["double"] - means["half"]) / draws.std(("chain", "draw"))) > 1


def test_a_bad_fit_says_so_at_the_top(diabetes, tmp_path):
    with pytest.warns(br.ConvergenceWarning):
        short = br.Lasso().fit(*diabetes, draws=20)
    assert verdict(report(short, tmp_path)) == "bad"
    with pytest.warns(br.ModelWarning):
        misfit = br.LeastSquares().fit(*diabetes, row_sigma=10)
    top, rest = report(misfit, tmp_path).split("</header>")
    assert verdict(top) == "bad"
    assert "stated errors" in top
    assert "scatter=True" in rest


def test_a_loaded_fit_without_rows_gives_what_it_can(diabetes_lasso, tmp_path):
    diabetes_lasso.save(tmp_path / "fit.nc")
    page = report(br.load(tmp_path / "fit.nc"), tmp_path)
    assert "need the training rows" in page
    assert "check() passed" in page
    assert "shift in sds" in page


@pytest.mark.parametrize(("n", "p"), [(100_000, 3), (100, 500), (30, 0)])
@pytest.mark.slow
def test_size_does_not_grow_with_the_data(n, p, tmp_path):
    assert 10**4 < len(report(br.Ridge().fit(*regression_data(n, p)), tmp_path)) < 5 * 10**6


@pytest.mark.parametrize(
    ("value", "error", "shown"),
    [
        (5.6789, 0.013, "5.7"),
        (-1234.5, 7, "−1,230"),
        (0.004, 0.02, "0.0"),
        (3.21e-9, 1e-11, "3.21e−09"),
    ],
)
def test_only_supported_digits_are_shown(value, error, shown):
    assert supported(value, error) == shown


@pytest.mark.slow
def test_in_a_browser(hostile, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not on the PATH")
    X, y = hostile
    labels = [f"<img src=x onerror=alert({i})>" for i in range(60)]
    title = "</title><script>alert(0)</script>"
    report(br.Ridge().fit(X.set_axis(labels), y.set_axis(labels)), tmp_path, title=title)
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        for width in (1280, 375):
            page.set_viewport_size({"width": width, "height": 800})
            page.goto((tmp_path / "report.html").as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.inner_text("h1") == title
        assert HOSTILE[0] in page.inner_text("body")
        assert page.locator("script").count() == 0
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 6
        assert all(url.startswith(("file:", "data:")) for url in requests)


@pytest.mark.slow
def test_the_horseshoes_reweighted_draws_equal_refits_under_those_priors():
    """`expected_nonzero` of 1, 1.8 and 3 among 9 columns give τ₀ in the ratios ½ : 1 : 2."""
    X, y = regression_data(25, 9, noise=4.0)
    fits = {k: br.Horseshoe(expected_nonzero=k).fit(X, y, draws=6000) for k in (1, 1.8, 3)}
    means, _ = sensitivity(fits[1.8]._fit)
    centre, error = mean_and_error(fits[1.8].draws.coef)
    for name, expected in (("half", 1), ("double", 3)):
        # Weights within a factor of four of each other at most double the standard error.
        assert_mean(fits[expected].draws.coef, means[name], other_error=2 * error)
    gap = np.abs(means["double"] - means["half"]) / error
    assert gap.max() > 6 * ERRORS, "the priors must matter for this test to see anything"
    assert np.sum((means["half"] - centre) * (means["double"] - centre)) < 0


@pytest.mark.parametrize(
    "model",
    [
        br.Ridge(sigma=dist.HalfNormal(2.0), prior_scale={"x": np.inf, "z": 1.0}),
        br.Lasso(
            prior_scale=dist.TruncatedNormal(1.0, 2.0, low=0.0), priors={"x": dist.Normal(0, 2)}
        ),
        br.Ridge(noise=br.StudentNoise(above_two()), standardize=np.True_),
    ],
    ids=["half-normal", "truncated", "transformed"],
)
@pytest.mark.slow
def test_the_code_to_reproduce_a_fit_runs(model, table):
    posterior = model.fit("y ~ x + z", table, weights="w", seed=3)
    *imports, call = reproduction(posterior._fit, None)[0].text.splitlines()
    scope = {"table": table}
    exec("\n".join(imports), scope)
    assert eval(call, scope).summary().equals(posterior.summary())


@pytest.mark.slow
def test_advice_keeps_the_noise_that_the_fit_has():
    random = np.random.default_rng(0)
    x, z = random.normal(size=(2, 600))
    table = {"dose (mg)": x, "z": z, "y": x + np.exp(0.6 * x + z / 2) * random.standard_t(3, 600)}

    def advised(noise, code):
        found = findings(br.LeastSquares(noise=noise).fit(table, "y")._fit)
        details = [finding.text for finding in found if code == finding.code]
        return details and eval(
            re.search(r"\w+Noise\(.*\)(?=\.$)", details[0])[0],
            {"StudentNoise": br.StudentNoise},
        )

    better = advised(br.StudentNoise(terms="z"), "heteroscedasticity")
    assert better == br.StudentNoise(terms="z + `dose (mg)`")
    assert not advised(better, "heteroscedasticity")
    assert advised(br.NormalNoise(terms=better.terms), "heavy tails") == better
