"""Posteriors on which a simple transport fails."""

import pytest

from benchmarks.hard import QUICK


@pytest.mark.filterwarnings("ignore:The rows scatter more")
@pytest.mark.parametrize("name", QUICK)
def test_default_settings_are_enough(name):
    model, X, y = QUICK[name]()
    posterior = model.fit(X, y, progress=False)
    assert posterior.diagnostics.ok, posterior.diagnostics
