import importlib
import os
import shutil
import tempfile
import warnings

import jax
import numpy as np
import numpyro  # noqa: F401  (before ArviZ 1, whose lazy copy breaks `import numpyro.distributions`)
import pandas as pd
import pytest
from hypothesis import HealthCheck, settings
from sklearn.datasets import load_diabetes
from support import STRICT

import bayesreg as br
from bayesreg._engine.compile import executable

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

NOTICES = DeprecationWarning, PendingDeprecationWarning, FutureWarning

_compilations = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, *_, **__: _compilations.append(event) if "backend_compile" in event else None
)


def prepare_for_workers():
    # ArviZ 0.23 writes a file at its first import of each day, and workers would race for it.
    with warnings.catch_warnings(action="ignore"):
        importlib.import_module("arviz")
    # The sampler's options halve the time that the tests' own JAX programs take to compile.
    options = executable._options((), (), jax.devices("cpu")[0])
    flags = (f"--{name}={str(value).lower()}" for name, value in options.items())
    os.environ.setdefault("XLA_FLAGS", " ".join(flags))


def pytest_configure(config):
    """The run has a cache of compiled samplers of its own, which its workers share."""
    for notice in () if STRICT else NOTICES:
        config.addinivalue_line("filterwarnings", f"ignore::{notice.__name__}")
    if config.getoption("numprocesses", None) and not hasattr(config, "workerinput"):
        prepare_for_workers()
    if kept := os.environ.get("BAYESREG_TEST_CACHE"):  # CI's runs in one environment share theirs.
        os.environ["BAYESREG_CACHE"] = kept
    elif not hasattr(config, "workerinput"):
        folder = os.environ["BAYESREG_CACHE"] = tempfile.mkdtemp(prefix="bayesreg-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


@pytest.fixture
def compilations():
    """A list that grows by one each time that XLA compiles."""
    _compilations.clear()
    return _compilations


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """In CI only absent reference data excuses a skip."""
    report = yield
    skipped = report.skipped and not hasattr(report, "wasxfail")
    if skipped and STRICT and "reference data" not in str(report.longrepr):
        report.outcome = "failed"
    return report


@pytest.fixture(scope="session")
def diabetes():
    return load_diabetes(return_X_y=True, as_frame=True, scaled=False)


@pytest.fixture(scope="session")
def diabetes_lasso(diabetes):
    return br.Lasso().fit(*diabetes)


@pytest.fixture(scope="session")
def _table():
    random = np.random.default_rng(5)
    table = pd.DataFrame(
        {
            "x": random.uniform(1, 9, 90),
            "z": random.normal(size=90),
            "g": random.choice(["a", "b", "c"], 90),
            "h": random.choice(["u", "v"], 90),
            "w": random.uniform(0.5, 2, 90),
        }
    )
    signal = 1 + 2 * np.log(table.x) - table.z + table.g.map({"a": 0, "b": 2, "c": -1})
    return table.assign(y=signal + 0.5 * random.normal(size=90))


@pytest.fixture
def table(_table):
    """Two numbers, two factors, a weight and a response."""
    return _table.copy()
