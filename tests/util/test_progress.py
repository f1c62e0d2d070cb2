"""The progress bar."""

import re

from bayesreg._util.progress import Progress


def test_a_bar_never_runs_backwards(capsys):
    with Progress("Sampling", 10, shown=True) as bar:
        for _ in range(3):
            bar.advance(10)
            bar._bar.refresh()
            bar.extend(10)
            bar._bar.refresh()
    shown = capsys.readouterr().err
    percentages = list(map(int, re.findall(r"(\d+)%", shown)))
    assert percentages == sorted(percentages)
    assert percentages[-1] == 100
    assert "30it" in shown
