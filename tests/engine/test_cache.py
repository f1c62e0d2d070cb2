"""Compiled samplers on disk never change a result."""

import os
import subprocess
import sys

import numpyro.distributions as dist
import pytest
from support import ROOT, x5, y5

import bayesreg as br
from bayesreg._core.hyper import HalfStudentT
from bayesreg._engine.posterior import cache, kernel

SCRIPT = """
import sys, numpyro.distributions as dist, bayesreg as br
from bayesreg._engine.posterior import kernel
if sys.argv[1] == "cached":
    kernel._compile = None
model = br.Ridge(sigma=dist.Gamma(9.0, 3.0), prior_scale=dist.LogNormal(1.0, 0.2),
                 priors={"x1": dist.Normal(0.0, 1.0)})
print(model.fit([[-2, 1], [-1, 0], [0, 0], [1, 1], [2, 0]], [-1, 1, 2, 2, 6]).coef[0].hex())
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty cache, with nothing in memory either."""
    monkeypatch.setenv("BAYESREG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(kernel, "_compiled", kernel._compiled.__wrapped__)
    return tmp_path / "cache"


@pytest.mark.slow
def test_a_later_process_compiles_nothing_whatever_its_hash_seed(folder):
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", SCRIPT, mode],
            cwd=ROOT,
            env=os.environ | {"PYTHONHASHSEED": seed},
        )
        for mode, seed in [("fresh", "1"), ("cached", "2"), ("cached", "4")]
    }
    assert len(printed) == 1


def test_a_damaged_entry_is_replaced(folder, compilations):
    expected = br.Ridge().fit(x5, y5).coef
    (entry,) = folder.iterdir()
    whole = entry.read_bytes()
    for content in (whole[: len(whole) // 2], whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:]):
        entry.write_bytes(content)
        for compiled in (1, 0):
            compilations.clear()
            assert br.Ridge().fit(x5, y5).coef == expected
            assert len(compilations) == compiled


def test_what_is_not_kept(folder, monkeypatch):
    class Mine(dist.HalfNormal):
        pass

    br.Ridge(sigma=Mine(1.0)).fit(x5, y5)  # the key cannot cover a user's code
    assert not list(folder.iterdir())
    folder.chmod(0o777)
    br.LeastSquares().fit(x5, y5)
    assert not list(folder.iterdir())
    (folder / "file").touch()
    monkeypatch.setenv("BAYESREG_CACHE", str(folder / "file" / "below"))
    assert br.LeastSquares().fit(x5, y5).diagnostics.ok


def test_the_oldest_entries_make_room(folder, monkeypatch):
    folder.mkdir(mode=0o700)
    for name in ("old.sampler", "notes.txt"):
        (folder / name).write_bytes(bytes(5_000_000))
        os.utime(folder / name, (0, 0))
    monkeypatch.setattr(cache, "MOST_BYTES", 5_000_000)
    br.LeastSquares().fit(x5, y5)
    assert sorted(len(file.name) for file in folder.iterdir()) == [9, 72]


def test_patched_or_edited_code_is_neither_read_nor_written(folder, monkeypatch):
    honest = br.Ridge().fit(x5, y5).coef
    before = {file: file.read_bytes() for file in folder.iterdir()}
    with monkeypatch.context() as patch:
        patch.setattr(HalfStudentT, "log_prob", lambda self, value: -value / self.scale * 9)
        assert br.Ridge().fit(x5, y5).coef != honest
    monkeypatch.setattr(cache, "_IMPORTED", [0, *cache._IMPORTED[1:]])
    br.LeastSquares().fit(x5, y5)
    assert {file: file.read_bytes() for file in folder.iterdir()} == before
