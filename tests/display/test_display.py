"""The printed results."""

import pandas as pd
import pytest

from bayesreg._display.display import Display, number


@pytest.mark.parametrize(
    ("value", "text"), [(0.123456, "0.1235"), (123456.7, "123457"), (1.5e12, "1.5e+12"), (-2, "-2")]
)
def test_an_everyday_number_has_no_power_of_ten(value, text):
    assert number(value) == text


def test_a_users_text_stays_text():
    display = Display("<i>", ["a\x1b[2J"], pd.DataFrame({"mean": [1.0]}, ["<b>\n"]), [])
    assert "\x1b" not in display.text()
    assert r"<b>\n" in display.text()
    assert "&lt;i&gt;" in display.html()
    assert "&lt;b&gt;" in display.html()
