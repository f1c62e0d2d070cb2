"""The package's layers and its public names."""

import ast
import dataclasses
import graphlib
import inspect
import re
import subprocess
import sys

import pytest
from support import ROOT

import bayesreg as br
from bayesreg._core import kinds
from bayesreg._core.problem import Problem
from bayesreg.models._response import OBSERVATION_MODELS

PACKAGE = ROOT / "bayesreg"
MODULES = {
    ".".join(file.relative_to(PACKAGE).with_suffix("").parts): ast.parse(file.read_bytes())
    for file in PACKAGE.rglob("*.py")
}
LAYERS = [
    {"_util"},
    {"closed_form", "textbook", "_linalg"},
    {"_data"},
    {"_core"},
    {"_engine"},
    {"_analysis"},
    {"_storage", "_display"},
    {"_plots"},
    {"_report"},
    {"_results"},
    {"models"},
    {"sklearn", "_cli", "__main__"},
]


def imported(name):
    """The modules that this one imports, at its top or in a function.

    The package's own `__init__` is left out: it holds the version, and imports nothing until asked.
    """
    for node in ast.walk(MODULES[name]):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = [*name.split(".")[: -node.level], *filter(None, [node.module])]
            for alias in node.names:
                options = (
                    [*base, alias.name],
                    [*base, alias.name, "__init__"],
                    base,
                    [*base, "__init__"],
                )
                yield next(found for parts in options if (found := ".".join(parts)) in MODULES)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            assert "bayesreg" not in ast.unparse(node), f"{name} must use a relative import"


GRAPH = {name: set(imported(name)) - {"__init__"} for name in MODULES.keys() - {"__init__"}}


def test_imports_go_down_the_layers():
    level = {name: k for k, layer in enumerate(LAYERS) for name in layer}
    assert {name.split(".")[0] for name in GRAPH} == level.keys()
    assert "_core.hyperparameters" in GRAPH["models.ridge"]
    for name, others in GRAPH.items():
        for other in others:
            mine, theirs = name.split(".")[0], other.split(".")[0]
            assert mine in (theirs, "__main__") or level[theirs] < level[mine], f"{name} → {other}"


def test_imports_make_no_circle():
    graphlib.TopologicalSorter(GRAPH).prepare()
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(GRAPH | {"_core.hyperparameters": {"models.ridge"}}).prepare()


def test_only_the_models_name_a_prior_or_a_hyperparameter():
    names = {"sigma", "prior_scale", "local_scale", "slab_scale", "scatter", "nu", "noise_coef"}
    names |= {"l1_ratio", "ridge", "lasso", "horseshoe", "elastic-net", "Laplace", "Horseshoe"}
    names |= {"dispersion", "spike-slab"}
    found = {
        name
        for name, tree in MODULES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant) and node.value in names
    }
    assert "models.lasso" in found
    # Exports, flags, closed forms and the keys of old files are promised by name; and the console
    # spells out Greek letters.
    allowed = {"__init__", "_cli.model", "closed_form", "_storage.format1", "_util.console"}
    allowed.add("textbook")  # It holds two models of its own.
    assert {name for name in found if not name.startswith("models.")} == allowed


def test_no_layer_above_the_observation_models_asks_which_one_it_has():
    """They ask the response's kind, or the model for a fact. Only a remedy names a family."""
    classes = {base.__name__ for model in OBSERVATION_MODELS.values() for base in model.__mro__}
    classes -= {"ObservationModel", "Pytree", "ABC", "object"}
    classes |= {kind.__name__ for kind in kinds.Linked.__subclasses__()}
    names = {"gaussian", *OBSERVATION_MODELS} - {"normal"}  # That word has other uses.

    def asks(node):
        if isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "issubclass"):
            return bool(classes & set(re.findall(r"\w+", ast.unparse(node.args[1]))))
        if isinstance(node, ast.Compare | ast.MatchValue):
            return any(isinstance(n, ast.Constant) and n.value in names for n in ast.walk(node))
        return False

    def branches(tree):
        return [ast.unparse(node) for node in ast.walk(tree) if asks(node)]

    planted = "isinstance(model, Poisson | Gamma); model.name == 'beta'; isinstance(kind, Count)"
    assert len(branches(ast.parse(planted))) == 3
    above = {n: tree for n, tree in MODULES.items() if not n.startswith(("models.", "_core."))}
    # A classifier is logistic by definition, and a migration reads the names in old files.
    asking = {name for name, tree in above.items() if branches(tree)}
    assert asking == {"sklearn", "_storage.format2"}
    assert not hasattr(Problem, "family")


def test_only_one_module_starts_a_stream_of_random_numbers():
    starts = re.compile(r"\b(default_rng|RandomState|PRNGKey|random\.key)\(")
    assert {name for name, tree in MODULES.items() if starts.search(ast.unparse(tree))} == {
        "_util.streams"
    }


def test_the_tests_mirror_the_package():
    def name(folder, root):
        return "/".join(part.lstrip("_") for part in folder.relative_to(root).parts)

    folders = {name(file.parent, PACKAGE) for file in PACKAGE.rglob("__init__.py")}
    tested = {name(file.parent, ROOT / "tests") for file in (ROOT / "tests").rglob("test_*.py")}
    assert tested <= folders
    assert {path.split("/")[0] for path in tested} == {path.split("/")[0] for path in folders}


def test_every_public_name_loads_and_is_documented():
    manual = (ROOT / "docs/reference.md").read_text(encoding="utf-8")

    def defined(text):
        """The names that begin a signature, or a piece of code, or a row's first cell."""
        return set(re.findall(r"(?:^|`)(?:bayesreg\.)?(\w+)(?=[(`])", text, re.M))

    sections = dict(re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", manual, re.M | re.S))
    assert set(br.__all__) <= defined(manual)
    assert all(getattr(br, name).__doc__ for name in br.__all__)
    for kind in (br.Posterior, br.Estimate, br.Path):
        cells = "\n".join(re.findall(r"^\| (.*?) \|", sections[kind.__name__], re.M))
        members = {*dir(kind), *getattr(kind, "__dataclass_fields__", ())}
        assert {name for name in members if name[0] != "_"} == defined(cells)
    for kind in (br.Ridge, br.Lasso, br.ElasticNet, br.LeastSquares, br.Horseshoe, br.SpikeSlab):
        options = {field.name for field in dataclasses.fields(kind)}
        shown = re.search(rf"^{kind.__name__}\(\*,(.*?)\)$", sections["Models"], re.M | re.S)[1]
        assert set(re.findall(r"(\w+)=", shown)) == options
        methods = {name for name in dir(kind) if name[0] != "_"} - options
        assert methods == defined("\n".join(re.findall(r"^\| (.*?) \|", sections["Models"], re.M)))


def test_help_and_compression_do_not_wait_for_jax():
    script = (
        "import sys, bayesreg._cli; assert 'numpy' not in sys.modules; "
        "bayesreg.compress([1.0, 2], [3.0, 5]); assert 'jax' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0


@pytest.mark.parametrize("before", ["pass", "gc.disable()", "gc.freeze()"])
def test_importing_leaves_the_garbage_collector_as_it_was(before):
    script = (
        f"import gc, numpy, bayesreg; {before}; "
        "state = lambda: (gc.isenabled(), gc.get_freeze_count() > 5000); "
        "was = state(); bayesreg.compress; assert state() == was"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0


def test_a_printed_fit_does_not_wait_for_matplotlib_or_arviz():
    script = (
        "import sys, bayesreg as br; table = {'x': [0, 1, 0, 1, 1], 'y': [3, 5, 2, 6, 4]}; "
        "print(br.LeastSquares(sigma=1.0, treatment='x').fit('y ~ x', table)); "
        "assert not {'matplotlib', 'arviz', 'xarray'} & sys.modules.keys()"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT).returncode == 0


def public_objects():
    """Every public function and class, the classes of results, and their public members."""
    import bayesreg.sklearn
    from bayesreg._analysis.checks.diagnostics import Diagnostics
    from bayesreg._results.selection import Projection, Selection

    modules = br, br.closed_form, br.textbook, bayesreg.sklearn
    found = [getattr(module, name) for module in modules for name in module.__all__]
    for thing in [*found, Selection, Projection, Diagnostics]:
        if inspect.ismodule(thing):
            continue
        yield thing.__name__, thing
        for name, member in inspect.getmembers(thing) if inspect.isclass(thing) else ():
            function = getattr(member, "fget", None) or getattr(member, "func", member)
            ours = str(getattr(function, "__module__", "")).startswith("bayesreg")
            if ours and inspect.isfunction(function) and not name.startswith("_"):
                yield f"{thing.__name__}.{name}", member


def documented_arguments(text):
    section = re.search(r"^Args:\n((?: +.*\n?)+)", text, re.MULTILINE)
    entries = re.findall(r"^    ([\w, *]+): \S", section[1] if section else "", re.MULTILINE)
    return {name.strip(" *") for entry in entries for name in entry.split(",")}


def test_help_describes_every_public_argument_and_result():
    results = {"Posterior", "Estimate", "Path", "Compressed", "Selection", "Projection"}
    checked = 0
    for name, thing in public_objects():
        assert thing.__doc__, name
        made_by_a_method = name in results or name == "Diagnostics"
        is_error = inspect.isclass(thing) and issubclass(thing, Exception)
        if made_by_a_method or is_error or not callable(thing):
            continue
        text, signature = inspect.cleandoc(thing.__doc__), inspect.signature(thing)
        assert documented_arguments(text) == set(signature.parameters) - {"self"}, name
        if inspect.isfunction(thing) and signature.return_annotation is not None:
            assert "\nReturns:\n" in text, name
        checked += len(signature.parameters)
    assert checked > 200
