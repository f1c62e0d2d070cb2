"""The figures draw with any names, and in any style."""

import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import colors, style
from report.reading import report
from support import regression_data

import bayesreg as br

HOSTILE = ["<script>alert(1)</script>", r"$\frac{ cost $", "_hidden", "体重\n(kg)", "x" * 300]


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
    plots.remove(posterior.plot_forest)
    plots.remove(posterior.plot_effect)
    plots.remove(posterior.plot_group_effects)
    assert len(plots) == 5
    for plot in [
        *plots,
        br.Ridge().path(X, y).plot,
        br.Ridge().path(X, y, posterior=True).plot,
        lambda: posterior.plot_effect(X.columns[0]),
    ]:
        figure = plot()
        figure.savefig(io.BytesIO(), format="png")  # a missing glyph or a failed layout warns
        assert figure.get_figheight() < 11


def test_figures_are_legible_on_a_dark_background(tmp_path):
    posterior = br.Ridge().fit(*regression_data(60, 1))
    plain = report(posterior, tmp_path)
    with style.context("dark_background"):
        assert report(posterior, tmp_path) == plain  # the page is white whatever the style
        for figure in (
            posterior.plot_fit(),
            posterior.plot_predictive(),
            br.Ridge().path(*regression_data(60, 3)).plot(),
        ):
            marks = [line.get_color() for axes in figure.axes for line in axes.lines]
            marks += [
                c for axes in figure.axes for part in axes.collections for c in part.get_facecolor()
            ]
            assert figure.get_facecolor()[:3] == (0, 0, 0)
            assert min(max(colors.to_rgb(mark)) for mark in marks) > 0.4
