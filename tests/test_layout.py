"""The package's layers and its public names."""

import ast
import subprocess
import sys

from support import ROOT

import bayesreg as br

LAYERS = [
    {"__version__", "_errors", "_types", "_threads"},
    {"closed_form", "_files"},
    {"_data"},
    {"_hyperpriors"},
    {"_record", "priors"},
    {"noise"},
    {"model"},
    {"_refusals"},
    {"_problem"},
    {"_inference"},
    {"_report"},
    {"_results"},
    {"_api"},
    {"sklearn", "_cli", "_commands"},
    {"__init__", "__main__"},
]


def test_each_layer_imports_only_from_those_above():
    level = {name: k for k, layer in enumerate(LAYERS) for name in layer}
    files = list((ROOT / "bayesreg").rglob("*.py"))
    assert len(files) > 50
    for file in files:
        parts = file.relative_to(ROOT / "bayesreg").with_suffix("").parts
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                for name in [node.module] if node.module else [a.name for a in node.names]:
                    assert level[name.split(".")[0]] <= level[parts[0]], f"{file} imports {name}"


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
