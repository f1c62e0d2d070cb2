"""A short run of simulation-based calibration, and proof that it can fail."""

from dataclasses import replace

import pytest

from bayesreg._data.statistics.partialled_out import PartialledOut
from bayesreg._engine.compile import executable
from bayesreg._engine.targets.coordinates import Coordinates
from benchmarks.calibration import FALSE_ALARM, ROUTES, calibrate


@pytest.mark.parametrize(
    "name",
    [
        "flat, weighted",
        pytest.param("ridge, wide", marks=pytest.mark.slow),
        pytest.param("lasso, weighted", marks=pytest.mark.slow),
        pytest.param("elastic net, tall", marks=pytest.mark.slow),
        pytest.param("horseshoe, tall", marks=pytest.mark.slow),
        pytest.param("ridge, scatter", marks=pytest.mark.slow),
        pytest.param("lasso, censored", marks=pytest.mark.slow),
        pytest.param("ridge, slopes by group", marks=pytest.mark.slow),
        pytest.param("ridge, a smooth", marks=pytest.mark.slow),
        pytest.param("ridge, AR(1)", marks=pytest.mark.slow),
        pytest.param("lasso, crossed groups", marks=pytest.mark.slow),
        pytest.param("ridge, row_cov, scatter, groups", marks=pytest.mark.slow),
        pytest.param("logistic ridge, own prior", marks=pytest.mark.slow),
        pytest.param("logistic lasso, many rows", marks=pytest.mark.slow),
        pytest.param("negative-binomial ridge", marks=pytest.mark.slow),
        pytest.param("spike and slab, wide", marks=pytest.mark.slow),
    ],
)
def test_ranks_are_uniform(name):
    p, worst = calibrate(ROUTES[name], 100)
    assert p > FALSE_ALARM, worst


@pytest.mark.slow
def test_n_in_place_of_n_minus_one_is_caught(monkeypatch):
    honest = PartialledOut.of

    def planted(*arguments):
        reduced = honest(*arguments)
        return replace(reduced, dof=reduced.dof + 1)

    monkeypatch.setattr(PartialledOut, "of", planted)
    assert calibrate(ROUTES["flat, weighted"], 250)[0] < FALSE_ALARM


@pytest.mark.slow
def test_a_dropped_jacobian_is_caught(monkeypatch):
    honest = Coordinates.constrain
    monkeypatch.setattr(Coordinates, "constrain", lambda *given: (honest(*given)[0], 0.0))
    # A cache of its own, so that the faulty density is compiled and no other test meets it.
    monkeypatch.setattr(
        executable, "_compiled", executable.lru_cache(executable._compiled.__wrapped__)
    )
    assert calibrate(ROUTES["ridge, tall"], 150)[0] < FALSE_ALARM
