"""Whom a message is for. Only a user of the command is told of its flags."""

from collections.abc import Iterator
from contextlib import contextmanager

_commands_running = 0  # This is shared by all threads, since the command's own work uses several.


@contextmanager
def command_line() -> Iterator[None]:
    global _commands_running
    _commands_running += 1
    try:
        yield
    finally:
        _commands_running -= 1


def in_command() -> bool:
    return bool(_commands_running)


def flag(text: str) -> str:
    """Return the words that give an option's flag after its Python form, or none in Python."""
    return f" ({text} on the command line)" if _commands_running else ""
