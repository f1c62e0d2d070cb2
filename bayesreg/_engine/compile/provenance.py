"""Which code this process runs. A compiled sampler is shared only where that is known."""

import functools
import hashlib
import inspect
import sys
import types
from collections.abc import Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from typing import Any

from numpyro.distributions import Distribution

from ... import __version__

_TRACED = ("bayesreg", "numpyro")
_LIBRARIES = {*_TRACED, "jax", "jaxlib", "numpy", "scipy", *sys.stdlib_module_names}
_LIBRARIES -= {"__main__", "test", "unittest"}
_DATA = {str, int, float, bool, tuple, list, dict, type(None), types.ModuleType}


def fingerprint() -> str:
    """Return the package's version and a hash of its source.

    Raises:
        LookupError: The source does not describe the running code, because a file was edited after
            the import, or because this package or NumPyro was patched.
    """
    if _AT_IMPORT is None or _source_hash() != _AT_IMPORT:
        raise LookupError("The source cannot be read, or was edited after it was imported.")
    if patched := next(_patches(), None):
        raise LookupError(f"{patched} was replaced at run time.")
    return f"{__version__} {_AT_IMPORT}"


def _source_hash() -> str | None:
    """Hash every module in the package's folder or zip archive. Return None if none can be read."""
    try:
        modules = sorted(_modules(resources.files("bayesreg"), ""))
    except Exception:  # Each kind of importer has errors of its own.
        return None
    return hashlib.sha256(repr(modules).encode()).hexdigest() if modules else None


def _modules(folder: Traversable, prefix: str) -> Iterator[tuple[str, bytes]]:
    for item in folder.iterdir():
        if item.name.endswith((".py", ".pyc")):
            yield prefix + item.name, hashlib.sha256(item.read_bytes()).digest()
        elif item.name != "__pycache__" and item.is_dir():
            yield from _modules(item, f"{prefix}{item.name}/")


_AT_IMPORT = _source_hash()


def _patches() -> Iterator[str]:
    """Yield the names of the functions, classes and methods that were replaced at run time."""
    for path, module in sys.modules.copy().items():
        if _package(path) not in _TRACED or path.startswith("numpyro.contrib") or module is None:
            continue
        for name, value in _not_plainly_ours(module):
            if not isinstance(value, type):
                if _is_foreign(value) and not _is_imported(name, value):
                    yield f"{path}.{name}"
            elif _is_substitute(name, value):
                yield f"{path}.{name}"
            elif value.__module__ == path:
                for attribute, member in _not_plainly_ours(value):
                    if _is_foreign(member, value) or _is_borrowed(value, member):
                        yield f"{path}.{name}.{attribute}"


def _not_plainly_ours(owner: Any) -> Iterator[tuple[str, Any]]:
    """Yield a module's or class's members, except data and functions that were defined there."""
    home = vars(sys.modules[owner.__module__] if isinstance(owner, type) else owner)
    prefix = f"{owner.__qualname__}." if isinstance(owner, type) else ""
    for name, value in vars(owner).copy().items():
        local = type(value) is types.FunctionType and value.__globals__ is home
        if not (type(value) in _DATA or (local and value.__code__.co_qualname == prefix + name)):
            yield name, value


def _package(module: str | None) -> str:
    return (module or "").partition(".")[0]


def _functions(value: Any, depth: int = 5) -> Iterator[types.FunctionType]:
    """Yield the Python functions that `value` is, or that it wraps as a decorator or descriptor."""
    wrapped: list[Any] = []
    match value:
        case types.FunctionType():
            yield value
            wrapped = [vars(value).get("__wrapped__")]
        case property():
            wrapped = [value.fget]
        case staticmethod() | classmethod() | types.MethodType():
            wrapped = [value.__func__]
        case functools.partial() | functools.partialmethod() | functools.cached_property():
            wrapped = [value.func]
        case _ if _package(type(value).__module__) in ("jax", "jaxlib", "numpyro", "functools"):
            wrapped = [getattr(value, "__dict__", {}).get("__wrapped__")]
    for inner in wrapped if depth else ():
        yield from _functions(inner, depth - 1)


def _is_foreign(value: Any, owner: type = object) -> bool:
    """Whether `value` is a mock, or runs code from outside the libraries that samplers use.

    A class may also get methods from the libraries of its base classes.
    """
    homes = {_package(function.__globals__.get("__name__")) for function in _functions(value)}
    homes -= _LIBRARIES | {_package(base.__module__) for base in owner.__mro__}
    foreign = any(not home.startswith("namedtuple_") for home in homes)
    return foreign or _package(type(value).__module__) == "unittest"


def _is_imported(name: str, value: Any) -> bool:
    """Whether `value` is another library's function, under the name that it has there."""
    home = getattr(value, "__module__", None) or "__main__"
    if home == "__main__" or _package(home) in _TRACED:
        return False
    return getattr(sys.modules.get(home), name, None) is value


def _is_substitute(name: str, kind: type) -> bool:
    """Whether `kind` is a user's subclass, or a distribution under the name of another."""
    if _package(kind.__module__) not in _TRACED:
        return any(_package(base.__module__) in _TRACED for base in kind.__mro__)
    named = vars(sys.modules["numpyro.distributions"]).keys()
    return issubclass(kind, Distribution) and name != kind.__name__ and name in named


def _is_borrowed(kind: type, member: Any) -> bool:
    """Whether a distribution has another class's method, which its source does not give it."""
    if not issubclass(kind, Distribution):
        return False
    names = [function.__qualname__ for function in _functions(member)]
    borrowed = [n for n in names if "<" not in n and not n.startswith(f"{kind.__qualname__}.")]
    return any(name not in inspect.getsource(sys.modules[kind.__module__]) for name in borrowed)
