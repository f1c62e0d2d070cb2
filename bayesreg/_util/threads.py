"""Sharing the cores: BLAS is held to one thread while this package's threads run.

Chains and blocks of rows run in parallel. BLAS threads under them would compete with each other,
and would make the last bits of a result depend on the number of cores. Only a factorisation that
takes seconds gets the BLAS threads back.
"""

import os
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (loads the BLAS that the controller must see)
from threadpoolctl import ThreadpoolController

from .progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")

_LARGE = 2e9  # long side × short side², for about a tenth of a second of QR

_lock = threading.Lock()
_users: list[int] = []  # the thread of each `serial_blas` that is open
_limit: Any = None


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


@cache
def _no_libraries() -> ThreadpoolController:
    return _controller().select(user_api=[])


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. The last of any overlapping users restores the caller's setting."""
    with _lock:
        if not _users:
            _hold()
        _users.append(threading.get_ident())
    try:
        yield
    finally:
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
    try:
        yield
    finally:
        if alone:
            with _lock:
                _restore()  # an inner use may have taken them away already
                _hold()


def _hold() -> None:
    global _limit
    with _then_released():
        _limit = _controller().limit(limits=1, user_api="blas")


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
    with _no_libraries().limit():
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
        pool = ThreadPoolExecutor(workers)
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
