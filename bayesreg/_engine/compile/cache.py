"""Compiled samplers on disk, so that a later process neither traces nor compiles.

JAX's own cache is a setting of the whole process, saves the compiling but not the tracing, and
never repairs an entry. An entry here is machine code, so it is kept only in a private folder.
Whatever goes wrong with one, the sampler is compiled as if there were none. That includes a JAX
without the experimental module that serialises it, which is therefore imported where it is used.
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
import jaxlib
import numpy as np
import numpyro
import platformdirs

from ..._core.tracing import compiling
from ..._util.atomic import replacing
from . import stable_order
from .provenance import fingerprint

MOST_BYTES = 200_000_000
_SUFFIX = ".sampler"
_KNOWN = ("bayesreg", "numpyro", "jax", "numpy", "builtins")  # The key covers these packages.


def cached(compile_: Callable[[], Any], device: Any, *key: Any) -> Any:
    """Return a function that acts as the one that `compile_` returns, from disk if it is there.

    `key` is all that the function depends on, apart from the code and the machine.
    """
    entry = None
    with suppress(Exception):  # There may be no home folder, or the code may be a user's.
        if device.platform == "cpu" and (folder := _folder()):
            text = _spelled((fingerprint(), _machine(), *key))
            entry = folder / (hashlib.sha256(text.encode()).hexdigest() + _SUFFIX)
    return compile_() if entry is None else _Stored(compile_, device, entry)


class _Stored:
    """A compiled function that has an entry on disk. Several threads may call it at once.

    An executable can load and yet fail to run. One that came from JAX's own cache does, since it
    is serialised without its machine code. So an entry is written only after a copy that was loaded
    from its bytes has run, and an entry that fails is deleted and compiled again.
    """

    def __init__(self, compile_: Callable[[], Any], device: Any, entry: Path) -> None:
        self._compile, self._device, self._entry = compile_, device, entry
        self._compiled: Any = None  # the compiler's own result, if this process needed one
        self._unsaved: dict[Any, bytes] = {}  # a copy that has yet to run, and its bytes
        try:
            self._current = _load(_read(entry), device)
        except Exception:
            self._compile_again()

    def __call__(self, *arguments: Any) -> Any:
        while (function := self._current) is not self._compiled:
            try:
                result = jax.block_until_ready(function(*arguments))
            except Exception:
                self._replace(function)
            else:
                with suppress(Exception):  # Only one thread finds anything to pop.
                    _write(self._entry, self._unsaved.pop(function))
                return result
        return function(*arguments)

    def _replace(self, failed: Any) -> None:
        with compiling():
            if failed is not self._current:  # Another thread has replaced it.
                return
            if self._compiled is None:
                self._compile_again()
            else:
                self._unsaved, self._current = {}, self._compiled

    def _compile_again(self) -> None:
        with suppress(OSError):
            self._entry.unlink()
        function = self._compiled = self._compile()
        with suppress(Exception):
            fingerprint()  # The code may have been patched since the entry was named.
            content = _dump(function)
            function = _load(content, self._device)
            self._unsaved = {function: content}
        self._current = function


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
    """Return the processor's features, and the versions and settings that affect compiled code."""
    processor = [platform.machine(), platform.node()]
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        features = {line for line in lines if line.startswith(("flags", "Features"))}
        processor = sorted(features) or processor
    versions = [sys.version, *(m.__version__ for m in (jaxlib, jax, numpyro, np))]
    settings = repr(sorted(jax.config.values.items()))
    return [processor, versions, settings, os.environ.get("XLA_FLAGS"), jax.device_count("cpu")]


def _spelled(thing: Any) -> str:
    """Return text that is the same in every process, or raise a LookupError for foreign code."""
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
            return _spelled(stable_order.flatten(thing))
    if thing is type(None):
        return "None"
    raise LookupError(thing)


def _read(entry: Path) -> bytes:
    content = entry.read_bytes()
    if not _private(entry.stat()) or content[:32] != _seal(entry, content[32:]):
        raise ValueError("damaged")
    with suppress(OSError):
        entry.touch()
    return content[32:]


def _dump(function: Any) -> bytes:
    from jax.experimental import serialize_executable

    return pickle.dumps(serialize_executable.serialize(function))


def _load(content: bytes, device: Any) -> Any:
    from jax.experimental import serialize_executable

    if b"lapack_" in content:
        # JAX loads LAPACK when it lowers a call for the CPU, and not when it loads an executable.
        jax.jit(jax.lax.linalg.cholesky).trace(np.eye(1)).lower(lowering_platforms=("cpu",))
    code, inputs, outputs = pickle.loads(content)
    return serialize_executable.deserialize_and_load(code, inputs, outputs, device.client, [device])


def _seal(entry: Path, content: bytes) -> bytes:
    return hashlib.sha256(entry.name.encode() + content).digest()


def _write(entry: Path, content: bytes) -> None:
    entry.unlink(missing_ok=True)
    with replacing(entry) as scratch:
        scratch.touch(0o600)
        scratch.write_bytes(_seal(entry, content) + content)
    total, entries = 0, [(file.stat(), file) for file in entry.parent.glob(f"*{_SUFFIX}")]
    for status, file in sorted(entries, key=lambda pair: -pair[0].st_mtime):
        if (total := total + status.st_size) > MOST_BYTES:
            file.unlink(missing_ok=True)
