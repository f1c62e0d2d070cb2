"""The caller's process is as it was, and its files too."""

import io
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import dask.dataframe as dd
import pytest
from support import ROOT, x5, y5
from threadpoolctl import ThreadpoolController, threadpool_info

import bayesreg as br
from bayesreg._util import threads
from bayesreg._util.threads import cores_for, parallel_map, serial_blas


def blas_threads():
    return {found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"}


def run(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)


def test_the_last_of_overlapping_users_restores_blas():
    entered, left = threading.Event(), threading.Event()

    def second():
        with serial_blas():
            entered.set()
            left.wait()
            return blas_threads()

    before = blas_threads()
    assert before != {1}
    with ThreadPoolExecutor(1) as pool:
        with serial_blas():
            during = pool.submit(second)
            entered.wait()
        left.set()
        assert during.result() == {1}
    assert blas_threads() == before


@pytest.mark.parametrize("scope", ["as installed", "by thread"])
def test_every_thread_holds_blas_and_gets_its_own_setting_back(scope, monkeypatch):
    """scikit-learn's OpenMP has a limit for each thread, as an OpenBLAS built on it has."""
    limits = blas_threads
    if scope == "by thread":
        openmp = ThreadpoolController().select(user_api="openmp")
        libraries = threads._libraries()._replace(by_thread=openmp)
        monkeypatch.setattr(threads, "_libraries", lambda: libraries)

        def limits():
            return {found["num_threads"] for found in openmp.info()}

    def second():
        with serial_blas():
            entered.set()
            left.wait()
            during = limits()
        return during, limits()

    entered, left, before = threading.Event(), threading.Event(), limits()
    assert max(before) > 1
    with serial_blas():
        assert parallel_map(lambda _: limits(), range(4)) == [{1}] * 4
        with cores_for((10**4, 10**4)), serial_blas():
            assert limits() == before
        assert limits() == {1}
    with ThreadPoolExecutor(1) as pool:
        with serial_blas():
            other = pool.submit(second)
            entered.wait()
        left.set()
        assert other.result() == ({1}, before)
    assert limits() == before


@pytest.mark.filterwarnings("ignore:LOO.* is unreliable")
@pytest.mark.slow
def test_work_on_threads_leaves_filters_and_styles_alone(table, tmp_path):
    import matplotlib

    def work(number):
        posterior = br.Ridge(penalty=1.0).fit("y ~ log(x)", table, seed=number)
        posterior.save(tmp_path / f"{number}.nc", rows=True)
        br.load(tmp_path / f"{number}.nc").loo()
        posterior.report(tmp_path / f"{number}.html")

    def state():
        return list(warnings.filters), blas_threads(), dict(dict.items(matplotlib.rcParams))

    frame = dd.from_pandas(table, npartitions=16)
    work(0), br.compress("y ~ log(x)", frame)  # libraries add filters of their own on import
    before = state()
    for _ in range(10):
        br.compress("y ~ log(x)", frame)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert state() == before


def test_a_forked_child_fits_or_names_spawn():
    script = """
import multiprocessing, bayesreg as br
def fit(_):
    return br.Ridge().fit([-2, -1, 0, 1, 2], [-1, 1, 2, 2, 6]).diagnostics.ok
def in_a_child():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.map_async(fit, [0]).get(120)
br.Ridge(penalty=1.0).map([0, 1, 2], [0, 1, 3])  # which does not start JAX
print(in_a_child(), fit(0))
in_a_child()
"""
    done = run(script)
    assert done.stdout == "[True] True\n"
    assert "get_context('spawn')" in done.stderr.splitlines()[-1]


@pytest.mark.slow
def test_a_fork_while_jax_is_starting_does_not_hang():
    script = """
import multiprocessing, threading, jax.extend.backend, bayesreg as br
from concurrent.futures import ThreadPoolExecutor
model, starting, forked = br.Ridge(), threading.Event(), threading.Event()
def slow_backend():
    starting.set()
    forked.wait()
def fit():
    model.fit([-2, -1, 0, 1, 2], [-1, 1, 2, 2, 6])
jax.extend.backend.register_backend_factory("slow", slow_backend, priority=-1, fail_quietly=True)
with ThreadPoolExecutor(1) as pool:
    pool.submit(jax.devices)
    starting.wait()
    child = multiprocessing.get_context("fork").Process(target=fit)
    child.start()
    forked.set()
child.join(60)
print(child.exitcode)
child.kill()
"""
    done = run(script)
    assert done.stdout == "1\n"
    assert "get_context('spawn')" in done.stderr


@pytest.mark.slow
def test_jaxs_settings_and_experimental_modules_do_not_matter(tmp_path, monkeypatch):
    script = """
import sys, jax, numpyro, bayesreg as br
if sys.argv[1:]:
    for name, value in {
        "disable_jit": True, "transfer_guard": "disallow", "debug_nans": True, "debug_infs": True,
        "default_prng_impl": "rbg",
    }.items():
        jax.config.update(f"jax_{name}", value)
    for name in ("xla_metadata", "serialize_executable"):
        sys.modules[f"jax.experimental.{name}"] = vars(jax.experimental).pop(name, None) and None
table = {"x": [-2, -1, 0, 1, 2, 3], "g": list("ababab"), "y": [-1, 1, 2, 2, 6, 5]}
br.SpikeSlab().prior_predictive("y ~ x + g", table, seed=2**64)
br.Ridge(noise=br.StudentNoise()).numpyro_model("y ~ x", table)
posterior = br.Ridge().fit("y ~ x + g", table, seed=2**64)
print(
    posterior.coef[0],
    posterior.predict({"x": [0], "g": ["c"]}, new_levels="prior")["mean"].item(),
    posterior.to_arviz(prior=True).prior["sigma"].median().item(),
    posterior.log_marginal_likelihood().value,
    posterior.map_estimate.check().ok * 1,
)
"""
    monkeypatch.setenv("BAYESREG_CACHE", str(tmp_path))
    unusual = run(script, "unusual")
    assert unusual.returncode == 0, unusual.stderr
    assert not list(tmp_path.iterdir())
    found, expected = (list(map(float, done.stdout.split())) for done in (unusual, run(script)))
    assert found == pytest.approx(expected, abs=0.1)


def test_a_save_that_fills_the_disk_names_the_file_and_leaves_nothing(tmp_path):
    script = """
import resource, sys, bayesreg as br
posterior = br.Ridge(prior_scale=1, sigma=1).fit([-2, -1, 0, 1, 2], [-1, 1, 2, 2, 6])
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
posterior.save(sys.argv[1])
"""
    done = run(script, tmp_path / "fit.nc")
    assert done.returncode == 1
    assert (
        done.stderr.splitlines()[-1] == f"OSError: [Errno 27] File too large: '{tmp_path}/fit.nc'"
    )
    assert not list(tmp_path.iterdir())


def test_a_read_only_file_is_not_replaced(diabetes_lasso, tmp_path):
    target = tmp_path / "kept"
    target.write_text("mine")
    target.chmod(0o444)
    for write in (diabetes_lasso.save, diabetes_lasso.report):
        with pytest.raises(PermissionError, match=r"read-only.*kept"):
            write(target)
    assert target.read_text() == "mine"


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_results_print_on_a_console_that_lacks_their_characters(encoding, monkeypatch):
    model = br.Lasso(noise=br.StudentNoise(), prior_scale=1)
    posterior, path = model.fit({"Łódź": x5}, y5), br.Ridge().path(x5, y5)
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding))
    print(
        posterior, posterior.diagnostics, posterior.priors, posterior.map_estimate, path, flush=True
    )
    printed = sys.stdout.buffer.getvalue().decode(encoding)
    assert "largest R-hat 1.0" in printed
    assert "StudentT(nu," in printed


@pytest.mark.slow
def test_arviz_does_not_give_its_daily_notice_through_us(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))  # ArviZ notes the day of its notice there.
    done = run("""
import bayesreg as br
br.LeastSquares(sigma=1.0).fit([-2, -1, 0, 1, 2], [-1, 1, 2, 2, 6]).to_arviz()
""")
    assert done.returncode == 0, done.stderr
    assert "ArviZ is undergoing" not in done.stderr


@pytest.mark.slow
def test_importing_arviz_first_breaks_neither_us_nor_numpyro():
    script = """
import arviz, bayesreg as br
br.NormalNoise(), br.Lasso().fit([-2, -1, 0, 1, 2], [-1, 1, 2, 2, 6])
import numpyro
numpyro.factor("a", 0.0)
"""
    done = run(script)
    assert done.returncode == 0, done.stderr
