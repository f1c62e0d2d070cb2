"""The files that the arguments name."""

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from .._util.atomic import check_writable
from .._util.errors import InputError
from . import files
from .files.source import Source


def source_of(arguments: Namespace, wanted: Callable[[list[str]], set[str]]) -> Source:
    flags = ("sep", "decimal", "encoding", "skip", "sheet", "na", "date_format")
    options = {flag: getattr(arguments, flag) for flag in flags}
    return files.with_decimal_mark(Source(arguments.file, wanted=wanted, **options))


def check_outputs(inputs: list[Path], outputs: list[Path | None]) -> None:
    """Refuse outputs that cannot be written, before any work is done that could be lost."""
    taken = list(inputs)
    for output in filter(None, outputs):
        check_writable(output)
        for other in taken:
            if other.is_dir() and other.resolve() in output.resolve().parents:
                raise InputError(
                    f"Writing {output} would change {other}, which is read as one table. Choose "
                    "another folder."
                )
            if output.resolve() == other.resolve() or (
                output.exists() and other.exists() and output.samefile(other)
            ):
                raise InputError(f"Writing {output} would overwrite {other}. Choose another name.")
        taken.append(output)
