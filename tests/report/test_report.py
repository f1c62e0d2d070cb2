"""Figures and the report."""

import io
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from support import regression_data

import bayesreg as br
from bayesreg._analysis.sensitivity import sensitivity
from bayesreg._report.page import supported

HOSTILE = ["<script>alert(1)</script>", r"$\frac{ cost $", "_hidden", "体重\n(kg)", "x" * 300]


def report(posterior, folder, **options):
    posterior.report(folder / "report.html", **options)
    return (folder / "report.html").read_text(encoding="utf-8")


def verdict(page):
    return re.search(r'class="box (\w+)" id="verdict"', page)[1]


@pytest.fixture(scope="module")
def hostile():
    X, y = regression_data(60, 5)
    return pd.DataFrame(X, columns=HOSTILE), pd.Series(y, name="<b>$y$</b>")


@pytest.mark.parametrize("width", [1, 5, 500])
def test_every_figure_draws_with_any_names(width, hostile):
    X, y = hostile
    extra = np.random.default_rng(0).normal(size=(60, 495))
    X = X.join(pd.DataFrame(extra).add_prefix("x")).iloc[:, :width]
    posterior = br.Ridge().fit(X, y)
    plots = [getattr(posterior, name) for name in dir(posterior) if name.startswith("plot_")]
    assert len(plots) == 5
    for plot in [*plots, br.Ridge().path(X, y).plot]:
        figure = plot()
        figure.savefig(io.BytesIO(), format="png")  # a missing glyph or a failed layout warns
        assert figure.get_figheight() < 11


def test_the_report_holds_what_a_referee_needs(diabetes, diabetes_lasso, tmp_path):
    X, _ = diabetes
    contrasts = {"BMI 30 against 25": (X.assign(bmi=30), X.assign(bmi=25))}
    page = report(diabetes_lasso, tmp_path, contrasts=contrasts, new_data=X[:3])
    top, rest = page.split("</header>")
    assert f"higher by {5 * diabetes_lasso.coef[2]:.0f}" in top
    assert "association, not cause" in top
    for words in ("Laplace(0", "check() passed", "unpenalised", "s1 and s2", "SHA-256", "seed=0"):
        assert words in rest
    assert not re.search(r'(src|href)="(?!data:|#)', page)


@pytest.mark.parametrize(
    ("noise", "advice"),
    [
        (lambda x, random: random.normal(size=400), None),
        (lambda x, random: np.exp(0.6 * x) * random.normal(size=400), "--noise-terms"),
        (lambda x, random: random.standard_t(2, 400), "--robust"),
        (lambda x, random: x**2 + random.normal(size=400), "splines"),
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
    assert "Only their differences" in repr(posterior)
    means, _ = sensitivity(posterior._fit)
    x, a, b, c = means["unpenalised"]
    assert [x, b - a, c - a] == pytest.approx(br.LeastSquares().map("y ~ x + g", table).coef)
    assert abs(means["half"][0]) < abs(means["double"][0])
    assert "unpenalised" not in sensitivity(br.Ridge().fit("y ~ x + I(2 * x)", table)._fit)[0]


def test_a_bad_fit_says_so_at_the_top(diabetes, tmp_path):
    with pytest.warns(br.ConvergenceWarning):
        short = br.Lasso().fit(*diabetes, draws=20)
    assert verdict(report(short, tmp_path)) == "bad"
    with pytest.warns(br.ModelWarning):
        misfit = br.LeastSquares().fit(*diabetes, row_sigma=10)
    top = report(misfit, tmp_path).split("</header>")[0]
    assert verdict(top) == "bad"
    assert "--scatter" in top


def test_a_loaded_fit_without_rows_gives_what_it_can(diabetes_lasso, tmp_path):
    diabetes_lasso.save(tmp_path / "fit.nc")
    page = report(br.load(tmp_path / "fit.nc"), tmp_path)
    assert "need the training rows" in page
    assert "check() passed" in page
    assert "shift in sds" in page


@pytest.mark.parametrize(("n", "p"), [(100_000, 3), (100, 500), (30, 0)])
def test_size_does_not_grow_with_the_data(n, p, tmp_path):
    assert 10**4 < len(report(br.Ridge().fit(*regression_data(n, p)), tmp_path)) < 5 * 10**6


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (5.6789, 0.013, "5.7"),
        (-1234.5, 7, "−1,230"),
        (0.004, 0.02, "0.0"),
        (3.21e-9, 1e-11, "3.21e−09"),
    ],
)
def test_only_supported_digits_are_shown(value, error, text):
    assert supported(value, error) == text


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
        assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 5
        assert all(url.startswith(("file:", "data:")) for url in requests)
