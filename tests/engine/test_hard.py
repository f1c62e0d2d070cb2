"""Posteriors on which a simple transport fails."""

import pytest

from benchmarks.hard import CASES

SLOW = ("horseshoe; mid", "horseshoe; wide", "lasso; one huge coefficient, 400 zeros")


@pytest.mark.filterwarnings("ignore:The rows scatter more")
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in CASES]
)
@pytest.mark.slow
def test_default_settings_are_enough(name):
    model, X, y = CASES[name]()
    posterior = model.fit(X, y, progress=False)
    assert posterior.diagnostics.ok, posterior.diagnostics
