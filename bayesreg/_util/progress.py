"""A progress bar on stderr, for calls that turn out to be long."""

import io
import sys
import threading
from typing import Any, Self

_PATIENCE = 1.5  # seconds before "auto" shows a bar


def _is_watched() -> bool:
    """Return whether stderr is a terminal, or the stream of a notebook or an IDE."""
    stream = sys.stderr
    plain = isinstance(stream, io.TextIOWrapper | io.StringIO)
    return stream is not None and (not plain or stream.isatty())


class Progress:
    """A context in which any thread may count finished steps. `shown` is True, False or "auto"."""

    def __init__(self, description: str, steps: int = 0, shown: bool | str = "auto") -> None:
        self._description, self._patient = description, shown == "auto"
        self._shown = _is_watched() if self._patient else bool(shown)
        self._bar: Any = None
        self._lock = threading.Lock()
        self.extend(steps)

    def extend(self, steps: int) -> None:
        """Add steps to the total. A bar that would then run backwards becomes a plain counter."""
        if self._bar is not None and self._bar.total is not None:
            self._bar.total = None if self._bar.n else self._bar.total + steps
        elif self._bar is None and self._shown and steps:
            from tqdm import tqdm

            delay = _PATIENCE if self._patient else 0
            self._bar = tqdm(
                desc=self._description, total=steps, delay=delay, leave=False, file=sys.stderr
            )

    def describe(self, description: str) -> None:
        if self._bar is not None:
            self._bar.set_description_str(description, refresh=False)

    def advance(self, steps: int = 1) -> None:
        if self._bar is not None:
            with self._lock:
                self._bar.update(steps)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()
