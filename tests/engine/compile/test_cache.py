"""Compiled samplers on disk never change a result."""

import functools
import importlib
import os
import pkgutil
import subprocess
import sys
import zipfile
from unittest import mock

import jax
import numpy as np
import numpyro.distributions as dist
import pytest
from support import ROOT, x5, y5

import bayesreg as br
from bayesreg._core.hyperparameters import HalfStudentT
from bayesreg._core.tracing import compiling, cpu_device
from bayesreg._engine.compile import cache, executable, provenance
from bayesreg._engine.mcmc import hamiltonian

SCRIPT = """
import sys, numpyro.distributions as dist, bayesreg as br
from bayesreg._engine.compile import executable
if sys.argv[1] == "cached":
    executable._compile = None
model = br.Ridge(sigma=dist.Gamma(9.0, 3.0), prior_scale=dist.LogNormal(1.0, 0.2),
                 priors={"x1": dist.Normal(0.0, 1.0)})
print(model.fit([[-2, 1], [-1, 0], [0, 0], [1, 1], [2, 0]], [-1, 1, 2, 2, 6]).coef[0].hex())
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty cache, with nothing in memory either."""
    monkeypatch.setenv("BAYESREG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(executable, "_compiled", executable._compiled.__wrapped__)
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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_the_oldest_entries_make_room(folder, monkeypatch):
    folder.mkdir(mode=0o700)
    for name in ("old.sampler", "notes.txt"):
        (folder / name).write_bytes(bytes(5_000_000))
        os.utime(folder / name, (0, 0))
    monkeypatch.setattr(cache, "MOST_BYTES", 5_000_000)
    br.LeastSquares().fit(x5, y5)
    assert sorted(len(file.name) for file in folder.iterdir()) == [9, 72]


@pytest.mark.slow
def test_patched_or_edited_code_is_neither_read_nor_written(folder, monkeypatch):
    honest = br.Ridge().fit(x5, y5).coef
    before = {file: file.read_bytes() for file in folder.iterdir()}
    with monkeypatch.context() as patch:
        patch.setattr(HalfStudentT, "log_prob", lambda self, value: -value / self.scale * 9)
        assert br.Ridge().fit(x5, y5).coef != honest
    with monkeypatch.context() as patch:
        patch.setattr(dist.HalfNormal, "log_prob", lambda self, value: -value * 9)
        br.LeastSquares(sigma=dist.HalfNormal(1.0)).fit(x5, y5)
    monkeypatch.setattr(provenance, "_AT_IMPORT", "the hash of other source")
    br.LeastSquares().fit(x5, y5)
    assert {file: file.read_bytes() for file in folder.iterdir()} == before


def run(script, *arguments, cwd=ROOT, **variables):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.check_output(command, cwd=cwd, env=os.environ | variables, text=True).strip()


def doubling(compiled):
    """A tiny function through the cache. The list `compiled` grows each time it is compiled."""

    def compile_():
        compiled.append(jax.jit(lambda x: 2 * x).lower(np.float32(0)).compile())
        return compiled[-1]

    with compiling():
        return cache.cached(compile_, cpu_device(), "doubling")


def test_an_entry_that_loads_but_fails_to_run_is_replaced(folder):
    compiled = []
    assert doubling(compiled)(np.float32(3)) == 6
    (entry,) = folder.iterdir()
    # This executable is whole and has a valid checksum, but takes an argument of another shape.
    other = jax.jit(lambda x: x).lower(np.zeros(2, np.float32)).compile()
    cache._write(entry, cache._dump(other))
    for _ in range(2):
        assert doubling(compiled)(np.float32(4)) == 8
        assert len(compiled) == 2


class Wider(dist.Normal):
    pass


@pytest.mark.parametrize(
    ("owner", "name", "patch"),
    [
        (dist.Normal, "log_prob", lambda self, value: -value),
        (dist.Normal, "log_prob", functools.wraps(dist.Normal.log_prob)(lambda self, value: 0)),
        (dist.Normal, "log_prob", dist.util.validate_sample(lambda self, value: 0)),
        (dist.Normal, "log_prob", dist.Laplace.log_prob),
        (dist.Normal, "log_prob", mock.Mock()),
        (dist.Normal, "__init__", lambda self, *arguments: None),
        (dist.Normal, "variance", property(lambda self: 1)),
        (dist.transforms.ExpTransform, "__call__", lambda self, x: x),
        (dist.continuous, "gammaln", jax.jit(lambda x: x)),
        (dist, "Normal", Wider),
        (dist, "HalfNormal", dist.HalfCauchy),
        (HalfStudentT, "log_prob", lambda self, value: -value),
    ],
)
@pytest.mark.slow
def test_a_patched_process_writes_no_entry(owner, name, patch, folder, monkeypatch):
    with monkeypatch.context() as patching:
        patching.setattr(owner, name, patch)
        with pytest.raises(LookupError, match=name):
            provenance.fingerprint()
        assert doubling([])(np.float32(3)) == 6
    assert not list(folder.iterdir())
    doubling([])(np.float32(3))
    assert len(list(folder.iterdir())) == 1


def test_no_module_of_the_package_looks_patched():
    for module in pkgutil.walk_packages(br.__path__, "bayesreg."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    assert provenance.fingerprint().startswith(br.__version__)


@pytest.mark.slow
def test_a_warm_jax_cache_leaves_no_entry_that_cannot_run(folder, tmp_path):
    script = "import bayesreg as br; print(br.LeastSquares().fit([1, 2, 3, 4], [1, 3, 2, 5]).coef)"
    variables = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path / "jax"),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    expected = run(script, **variables)
    assert list((tmp_path / "jax").iterdir())
    (entry,) = folder.iterdir()
    entry.unlink()
    assert [run(script, **variables) for _ in range(2)] == [expected] * 2


@pytest.mark.slow
def test_an_upgraded_zip_archive_does_not_get_the_old_sampler(folder, tmp_path):
    script = """
import jax, bayesreg
from bayesreg._engine.compile.cache import cached
from bayesreg._util.types import ANSWER
assert ".zip" in bayesreg.__file__
compile_ = lambda: jax.jit(lambda x: x + ANSWER).lower(0).compile()
print(cached(compile_, jax.devices("cpu")[0])(0))
"""
    for answer in ("1", "2"):
        with zipfile.ZipFile(tmp_path / "package.zip", "w") as archive:
            for file in (ROOT / "bayesreg").rglob("*.py"):
                added = f"ANSWER = {answer}" if file.name == "types.py" else ""
                name = file.relative_to(ROOT).as_posix()
                archive.writestr(name, file.read_bytes() + added.encode())
        assert run(script, cwd=tmp_path, PYTHONPATH=str(tmp_path / "package.zip")) == answer
    assert len(list(folder.iterdir())) == 2


@pytest.mark.slow
def test_an_entry_finds_lapack_when_the_default_backend_is_not_the_cpu(folder):
    """No accelerator is used: a lowering that names no platform is redirected to one."""
    script = """
import sys, jax, numpy as np
from bayesreg._engine.compile.cache import cached
compile_, four = None, np.float32([[4]])
if sys.argv[1] == "fresh":
    compile_ = lambda: jax.jit(jax.lax.linalg.cholesky).lower(four).compile()
else:
    lower = jax.stages.Traced.lower
    jax.stages.Traced.lower = lambda self, lowering_platforms=None, **options: lower(
        self, lowering_platforms=lowering_platforms or ("tpu",), **options
    )
print(cached(compile_, jax.devices("cpu")[0])(four).item())
"""
    assert [run(script, mode) for mode in ("fresh", "cached")] == ["2.0", "2.0"]


def test_exact_draws_are_made_on_the_cpu(monkeypatch):
    devices, exact_draws = [], hamiltonian._exact_draws

    def watched(*arguments):
        devices.append(jax.config.jax_default_device)
        return exact_draws(*arguments)

    monkeypatch.setattr(hamiltonian, "_exact_draws", watched)
    table = {"y": y5, "x": x5, "g": list("aabbb")}
    br.LeastSquares(sigma=1.0, group_scale=1.0).fit("y ~ x + (1 | g)", table)
    assert set(devices) == {jax.devices("cpu")[0]}
