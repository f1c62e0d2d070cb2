"""The package's layers and its public names."""

import subprocess
import sys

from support import ROOT

import bayesreg as br


def test_every_public_name_loads_and_is_documented():
    manual = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    for name in br.__all__:
        assert getattr(br, name).__doc__
        assert name in manual
    for kind in (br.Lasso, br.Posterior, br.Estimate, br.Path):
        assert [name for name in dir(kind) if name[0] != "_" and name not in manual] == []


def test_help_and_compression_do_not_wait_for_jax():
    script = (
        "import sys, bayesreg._cli; assert 'numpy' not in sys.modules; "
        "bayesreg.compress([1.0, 2], [3.0, 5]); assert 'jax' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0
