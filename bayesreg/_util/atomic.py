"""Atomic writing, which leaves a file either complete or unchanged."""

import errno
import os
import shutil
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary file that replaces `path` if the block ends without an error."""
    target = Path(os.path.realpath(Path(path).expanduser()))
    check_writable(target)
    scratch = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(scratch)):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        scratch.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is a folder or a device. Give a file's name.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    # Renaming needs no right to the file itself, and the superuser has every right.
    anyone = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH
    if path.exists() and not (os.access(path, os.W_OK) and path.stat().st_mode & anyone):
        raise PermissionError(errno.EACCES, "The file is read-only", str(path))
