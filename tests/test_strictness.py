"""A library's notice of a coming change fails CI, and not a newcomer's run of the tests."""

import os
import subprocess
import sys

import pytest
from support import ROOT

WARNS = """
import warnings
def test_notice():
    warnings.warn("This will change.", DeprecationWarning)
def test_overflow():
    warnings.warn("This is wrong now.", RuntimeWarning)
"""


@pytest.mark.slow
@pytest.mark.parametrize(("strict", "outcome"), [("", "1 failed, 1 passed"), ("1", "2 failed in")])
def test_only_a_strict_run_fails_on_a_deprecation(strict, outcome, tmp_path):
    (tmp_path / "test_warns.py").write_text(WARNS)
    command = ["-m", "pytest", "-q", "-c", ROOT / "pyproject.toml", "-p", "conftest", tmp_path]
    environment = os.environ | {"BAYESREG_STRICT_TESTS": strict}
    run = subprocess.run(
        [sys.executable, *command], env=environment, capture_output=True, text=True
    )
    assert outcome in run.stdout
