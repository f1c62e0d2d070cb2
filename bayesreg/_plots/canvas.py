"""What the figures share. They are made without pyplot, so they leave no global state."""

import io
from functools import cache
from typing import Any

from matplotlib import font_manager
from matplotlib.figure import Figure

from .._display.display import printable
from .._util.types import Array

# Okabe and Ito's palette, which stays distinct under colour blindness. Shapes differ as well.
BLUE, VERMILION, GREEN = "#0072B2", "#D55E00", "#009E73"
SKY, ORANGE, PURPLE = "#56B4E9", "#E69F00", "#CC79A7"
GREY = "#767676"
WIDTH = 6.0


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """Render as PNG, so that a notebook shows the figure even if pyplot was never imported."""
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=110)
        return picture.getvalue()


@cache
def _drawable() -> frozenset[int]:
    return frozenset(
        font_manager.get_font(font_manager.findfont(font_manager.FontProperties())).get_charmap()
    )


def plain(text: str, most: int = 28, any_glyph: bool = False) -> str:
    """Make a user's text a safe label, which is never mathtext and is shortened if long.

    A character that the font lacks is shown by its code, unless a browser is to draw it.
    """
    text = printable(text)
    if not any_glyph:
        text = "".join(c if ord(c) in _drawable() else ascii(c)[1:-1] for c in text)
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[-(most // 2 - 1) :]}"
    return text.replace("$", r"\$")


def blank(height: float) -> Figure:
    return _Figure(figsize=(WIDTH, height), layout="constrained")


def stacked(figure: Figure, *heights: float) -> Any:
    return figure.subfigures(len(heights), 1, height_ratios=heights)


def tidy(axes: Any, xlabel: str = "", ylabel: str = "") -> Any:
    axes.spines[["top", "right"]].set_visible(False)
    axes.set(xlabel=xlabel, ylabel=ylabel)
    return axes


def legend(figure: Figure, axes: Any, columns: int = 4) -> None:
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(
        handles, labels, loc="outside upper center", ncols=columns, frameon=False, columnspacing=1.2
    )


def points(axes: Any, x: Array, y: Array, **style: Any) -> None:
    many = len(x) > 300
    size, alpha = (7, 0.45) if many else (16, 0.8)
    axes.scatter(x, y, s=size, alpha=alpha, lw=0, rasterized=many, **{"color": BLUE} | style)
