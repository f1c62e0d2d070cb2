"""A short run of simulation-based calibration, and proof that it can fail."""

from dataclasses import replace

import pytest

from bayesreg._data.statistics.partialled_out import PartialledOut
from bayesreg._engine.compile import executable
from bayesreg._engine.targets.coordinates import Coordinates
from benchmarks.calibration import FALSE_ALARM, ROUTES, calibrate

REPLICATIONS = 250  # The planted errors below are caught with this many.


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "flat, weighted",
        "ridge, wide",
        "lasso, weighted",
        "elastic net, tall",
        "horseshoe, tall",
        "ridge, scatter",
        "ridge, errors in x",
        "lasso, censored",
        "ridge, slopes by group",
        "ridge, a smooth",
        "ridge, AR(1)",
        "lasso, crossed groups",
        "ridge, row_cov, scatter, groups",
        "logistic ridge, own prior",
        "logistic lasso, many rows",
        "negative-binomial ridge",
        "gamma lasso",
        "beta ridge",
        "ordinal lasso",
        "negative-binomial hurdle",
        "positive ridge",
        "spike and slab, wide",
    ],
)
def test_ranks_are_uniform(name):
    p, worst = calibrate(ROUTES[name], REPLICATIONS)
    assert p > FALSE_ALARM, worst


@pytest.mark.slow
def test_n_in_place_of_n_minus_one_is_caught(monkeypatch):
    honest = PartialledOut.of

    def planted(*arguments):
        reduced = honest(*arguments)
        return replace(reduced, dof=reduced.dof + 1)

    monkeypatch.setattr(PartialledOut, "of", planted)
    assert calibrate(ROUTES["flat, weighted"], REPLICATIONS)[0] < FALSE_ALARM


@pytest.mark.slow
def test_a_dropped_jacobian_is_caught(monkeypatch):
    honest = Coordinates.constrain
    monkeypatch.setattr(Coordinates, "constrain", lambda *given: (honest(*given)[0], 0.0))
    # A cache of its own, so that the faulty density is compiled and no other test meets it.
    monkeypatch.setattr(
        executable, "_compiled", executable.lru_cache(executable._compiled.__wrapped__)
    )
    assert calibrate(ROUTES["ridge, tall"], REPLICATIONS)[0] < FALSE_ALARM
