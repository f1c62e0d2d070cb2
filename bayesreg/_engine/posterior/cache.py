"""Compiled samplers on disk, so that a later process neither traces nor compiles.

JAX's own cache is a setting of the whole process, saves the compiling but not the tracing, and
never repairs an entry. An entry here is machine code, so it is kept only in a private folder.
Whatever goes wrong with one, the sampler is compiled as if there were none.
"""

import hashlib
import os
import pickle
import platform
import stat
import sys
import types
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import numpy as np
import numpyro
import platformdirs
from jax.experimental import serialize_executable

from ..._util.atomic import replacing
from . import ordered

MOST_BYTES = 200_000_000
_SUFFIX = ".sampler"
_KNOWN = ("bayesreg", "numpyro", "jax", "numpy", "builtins")  # whose code the key covers
_TRACED = ("_core", "_engine", "models")
_FILES = sorted(f for part in _TRACED for f in Path(__file__).parents[2].glob(f"{part}/**/*.py"))
_IMPORTED = [file.stat().st_mtime_ns for file in _FILES]


def _source() -> str:
    """A hash of the code that may be traced; or a LookupError, if that is not what now runs."""
    if [file.stat().st_mtime_ns for file in _FILES] != _IMPORTED:
        raise LookupError("edited since it was imported")
    prefixes = tuple(f"bayesreg.{part}." for part in _TRACED)
    scopes = [
        vars(module) for name, module in sys.modules.copy().items() if name.startswith(prefixes)
    ]
    kinds = [kind for scope in scopes for kind in scope.values() if isinstance(kind, type)]
    scopes += [vars(kind) for kind in kinds if kind.__module__.startswith(prefixes)]  # type: ignore[misc]
    for name, function in (item for scope in scopes for item in scope.items()):
        if isinstance(function, types.FunctionType) and not name.startswith("__"):
            own = function.__globals__.get("__name__") != "__main__"
            if not (own and function.__name__ == name and "<" not in function.__qualname__):
                raise LookupError("patched")
    return hashlib.sha256(b"".join(file.read_bytes() for file in _FILES)).hexdigest()


def cached(compile_: Callable[[], Any], device: Any, *key: Any) -> Any:
    """What `compile_` returns. `key` is all that it depends on, apart from code and machine."""
    entry = None
    with suppress(Exception):  # no home folder, a user's own class, a damaged entry, …
        if device.platform == "cpu" and (folder := _folder()):
            text = _spelled((_source(), _machine(), *key))
            entry = folder / (hashlib.sha256(text.encode()).hexdigest() + _SUFFIX)
            return _read(entry, device)
    compiled = compile_()
    if entry is not None:
        with suppress(Exception):
            _write(entry, compiled)
    return compiled


def _folder() -> Path | None:
    chosen = os.environ.get("BAYESREG_CACHE")
    if chosen is not None and chosen.lower() in ("", "0", "off"):
        return None
    folder = Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("bayesreg")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder if _private(folder.stat()) else None


def _private(status: os.stat_result) -> bool:
    if not hasattr(os, "getuid"):
        return True
    return status.st_uid == os.getuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _machine() -> list[Any]:
    """The processor's instructions, and the versions and settings that shape compiled code."""
    processor = [platform.machine(), platform.node()]
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        processor = (
            sorted({line for line in lines if line.startswith(("flags", "Features"))}) or processor
        )
    versions = [sys.version, jax.lib.__version__, *(m.__version__ for m in (jax, numpyro, np))]
    settings = repr(sorted(jax.config.values.items()))
    return [processor, versions, settings, os.environ.get("XLA_FLAGS"), jax.device_count("cpu")]


def _spelled(thing: Any) -> str:
    """Text that is the same in every process; or a LookupError, for code that is not covered."""
    match thing:
        case str() | bytes() | int() | float() | None | np.dtype():
            return repr(thing)
        case tuple() | list():
            return f"({','.join(map(_spelled, thing))})"
        case dict():
            return _spelled(sorted(thing.items()))
        case jax.tree_util.PyTreeDef():
            return _spelled((thing.node_data(), thing.children()))
        case type() | types.FunctionType() if thing.__module__.split(".")[0] in _KNOWN:
            # A function that was built at run time only claims to come from its module.
            if getattr(sys.modules[thing.__module__], thing.__name__, thing) is thing:
                return f"{thing.__module__}.{thing.__qualname__}"
        case numpyro.distributions.Distribution():
            return _spelled(ordered.flatten(thing))
    if thing is type(None):
        return "None"
    raise LookupError(thing)


def _read(entry: Path, device: Any) -> Any:
    content = entry.read_bytes()
    if not _private(entry.stat()) or content[:32] != _seal(entry, content[32:]):
        raise ValueError("damaged")
    if b"lapack_" in content:  # JAX loads LAPACK when it lowers a call, and not when it loads one
        jax.jit(jax.lax.linalg.cholesky).lower(np.eye(1))
    code, inputs, outputs = pickle.loads(content[32:])
    load = serialize_executable.deserialize_and_load
    compiled = load(code, inputs, outputs, device.client, [device])
    with suppress(OSError):
        entry.touch()
    return compiled


def _seal(entry: Path, content: bytes) -> bytes:
    return hashlib.sha256(entry.name.encode() + content).digest()


def _write(entry: Path, compiled: Any) -> None:
    content = pickle.dumps(serialize_executable.serialize(compiled))
    entry.unlink(missing_ok=True)
    with replacing(entry) as scratch:
        scratch.touch(0o600)
        scratch.write_bytes(_seal(entry, content) + content)
    total, entries = 0, [(file.stat(), file) for file in entry.parent.glob(f"*{_SUFFIX}")]
    for status, file in sorted(entries, key=lambda pair: -pair[0].st_mtime):
        if (total := total + status.st_size) > MOST_BYTES:
            file.unlink(missing_ok=True)
