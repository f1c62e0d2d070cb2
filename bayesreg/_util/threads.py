"""Sharing the cores: BLAS is held to one thread while this package's threads run.

Chains and blocks of rows run in parallel. BLAS threads under them would compete with each other,
and would make the last bits of a result depend on the number of cores. Only a factorisation that
takes seconds gets the BLAS threads back.

Some builds of BLAS have one limit for the process, which overlapping users share. Others, such as
OpenBLAS with OpenMP, have a limit for each thread, which that thread must set and restore itself.
"""

import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, NamedTuple, TypeVar

import scipy.linalg  # noqa: F401  (loads the BLAS that the controller must see)
from threadpoolctl import ThreadpoolController

from .progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

_LARGE = 2e9  # long side × short side², for about a tenth of a second of QR

_lock = threading.Lock()
_users: list[int] = []  # the thread of each `serial_blas` that is open
_limit: Any = None  # It restores the limit of the process.


class _ThisThread(threading.local):
    limit: Any = None  # It restores the thread's own limit, while that is held.


_this_thread = _ThisThread()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Libraries(NamedTuple):
    """The loaded builds of BLAS, by what their limit applies to."""

    by_process: ThreadpoolController
    by_thread: ThreadpoolController


@cache
def _libraries() -> _Libraries:
    """Find the libraries. That tries out their limits, so the first call must hold the lock."""
    blas = ThreadpoolController().select(user_api="blas")
    scopes = {
        each["filepath"]: each["thread_limit_scope"] for each in blas.info(debugging_info=True)
    }
    by_thread = [path for path, scope in scopes.items() if scope == "current_thread"]
    by_process = [path for path in scopes if path not in by_thread]
    return _Libraries(blas.select(filepath=by_process), blas.select(filepath=by_thread))


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. The last of any overlapping users restores the caller's setting."""
    with _lock:
        if not _users:
            _hold()
        _users.append(threading.get_ident())
    if outermost := _this_thread.limit is None:
        _hold_this_thread()
    try:
        yield
    finally:
        if outermost:
            _this_thread.limit.restore_original_limits()
            _this_thread.limit = None
        with _lock:
            _users.remove(threading.get_ident())
            if not _users:
                _restore()


@contextmanager
def cores_for(shape: tuple[int, ...]) -> Iterator[None]:
    """Give BLAS the caller's threads back for a large matrix, unless other work is under way."""
    if max(shape) * min(shape) ** 2 < _LARGE:
        yield
        return
    with _lock:
        if alone := set(_users) == {threading.get_ident()}:
            _restore()
            _this_thread.limit.restore_original_limits()
    try:
        yield
    finally:
        if alone:
            _libraries().by_thread.limit(limits=1)
            with _lock:
                _restore()  # an inner use may have taken them away already
                _hold()


def _hold() -> None:
    global _limit
    with _then_released():
        _limit = _libraries().by_process.limit(limits=1)


def _hold_this_thread() -> None:
    _this_thread.limit = _libraries().by_thread.limit(limits=1)


def _restore() -> None:
    with _then_released():
        _limit.restore_original_limits()


@contextmanager
def _then_released() -> Iterator[None]:
    """Enter and leave an empty threadpoolctl block after changing a limit.

    Once a thread has set OpenBLAS's limit, threadpoolctl ignores other threads until that thread
    leaves such a block. The thread that restores the limit may not be the one that set it.
    """
    yield
    with _libraries().by_process.select(user_api=[]).limit():
        pass


@contextmanager
def ignoring(category: type[Warning], message: str) -> Iterator[None]:
    """Silence one known warning of a library.

    `warnings.catch_warnings` would put back the whole list of filters as it found it, and with it
    whatever another thread had added for a moment. This removes only its own filter.
    """
    with _lock:
        warnings.filterwarnings("ignore", f"{message}(?#{threading.get_ident()})", category)
        filters: Any = warnings.filters
        added = filters[0]
    try:
        yield
    finally:
        with _lock, suppress(ValueError):
            filters.remove(added)


def parallel_map(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    most: int = 64,
    stop: threading.Event | None = None,
    progress: Progress | None = None,
) -> list[Result]:
    """Apply a function to each item on at most `most` threads, and count each item in `progress`.

    An error or Ctrl-C cancels the items that have not started, and sets `stop` for the rest.
    """
    workers = min(cores(), len(items), most)
    bar = progress or Progress("", shown=False)
    bar.extend(len(items))

    def counted(item: Item) -> Result:
        result = function(item)
        bar.advance()
        return result

    with serial_blas():
        if workers <= 1:
            return [counted(item) for item in items]
        pool = ThreadPoolExecutor(workers, initializer=_hold_this_thread)
        try:
            return list(pool.map(counted, items))
        finally:
            if stop is not None:
                stop.set()
            pool.shutdown(cancel_futures=True)


def slices(n: int, size: int) -> list[slice]:
    """Return consecutive slices of at most `size` that cover range(n)."""
    size = max(size, 1)
    return [slice(start, min(start + size, n)) for start in range(0, n, size)]


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()  # The thread that held the old one does not exist in the child.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
