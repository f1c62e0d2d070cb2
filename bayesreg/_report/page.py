"""The report's building blocks, and their assembly into one self-contained HTML page."""

import base64
import io
import math
import threading
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from .._util.threads import ignoring

_STYLE = threading.Lock()  # Matplotlib's settings belong to the process

GENERATOR = '<meta name="generator" content="bayesreg">'


class Effect(NamedTuple):
    """A sentence in three parts, of which the middle one is set in bold."""

    before: str
    size: str = ""
    after: str = ""


class Sentences(NamedTuple):
    effects: list[Effect]


class Bar(NamedTuple):
    """A table's cell that draws an estimate and its interval, in per cent of its width."""

    centre: float
    lower: float
    upper: float


class Table(NamedTuple):
    head: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""
    shown: int = 30  # rows; any more are folded away


class Folded(NamedTuple):
    summary: str
    blocks: "list[Block]"


class Facts(NamedTuple):
    pairs: dict[str, str]


class Picture(NamedTuple):
    source: str
    caption: str


class Alert(NamedTuple):
    text: str


class Code(NamedTuple):
    text: str


Block = str | Effect | Sentences | Table | Folded | Facts | Picture | Alert | Code


class Verdict(NamedTuple):
    status: str  # "good", "accepted", "caution" or "bad"
    text: str
    reasons: list[str]
    notes: Sequence[str] = ()  # on remedies that were applied, and cautions that were accepted


class Overview(NamedTuple):
    title: str
    subtitle: str
    verdict: Verdict
    parts: dict[str, list[Block]]


def first(count: int, shown: int, what: str) -> str:
    return f"The table shows the {shown:,} {what}, of {count:,}. " if shown < count else ""


def supported(value: float, error: float) -> str:
    """Round `value` to the first decimal place whose unit is no smaller than `error`."""
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "∞"
    if not error > 0:
        error = abs(value) * 1e-4 or 1.0
    place = math.ceil(math.log10(max(error, abs(value) * 1e-15)))
    rounded = round(value, -place) + 0.0
    if rounded and not 1e-5 <= abs(rounded) < 1e12:
        text = f"{rounded:.{max(math.floor(math.log10(abs(rounded))) - place, 0)}e}"
    else:
        text = f"{rounded:,.{max(-place, 0) if rounded or place > -7 else 0}f}"
    return text.replace("-", "−")


def picture(draw: Callable[[], Any], caption: str) -> Picture:
    """Render a figure as SVG whose text stays text, so that the browser supplies any character.

    The page is white, so the figure is drawn in Matplotlib's default style and not the user's.
    """
    from matplotlib import style

    svg = io.BytesIO()
    with (
        _STYLE,
        style.context(["default", {"svg.fonttype": "none", "svg.hashsalt": "bayesreg"}]),  # type: ignore[list-item]
        ignoring(UserWarning, "(Glyph .* missing|.*does not support .* natively)"),
    ):
        metadata = dict.fromkeys(["Date", "Creator", "Type", "Format"])
        figure = draw()
        # Left to `savefig`, the layout would cost a second drawing.
        figure.get_layout_engine().execute(figure)
        figure.set_layout_engine(None)
        figure.savefig(svg, format="svg", dpi=150, metadata=metadata)
    return Picture(
        "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode(), caption
    )


def render(overview: Overview, sections: dict[str, list[Block]], for_reader: int) -> str:
    """Write the page. The sections after the first `for_reader` are headed as the analyst's."""
    parts = {"top": overview, "sections": sections, "for_reader": for_reader}
    return str(_template().render(**parts, generator=GENERATOR))


@cache
def _template() -> Any:
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    return templates.get_template("page.html")
