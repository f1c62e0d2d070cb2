"""The `bayesreg` command. Nothing heavy is imported until its arguments are known to be good."""

import gc
import importlib
import os
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from .._util.audience import command_line
from .._util.errors import InputError, NotANumberError
from .arguments import parse


def main(argv: Sequence[str] | None = None) -> int:
    argv = list(sys.argv[1:] if argv is None else argv)
    arguments = parse(argv)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # σ and R̂ must not stop a terminal that lacks them
            stream.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(), command_line():
            warnings.showwarning = _show_warning
            module = importlib.import_module(f".{arguments.command}_command", __name__)
            getattr(module, arguments.command)(arguments)
            sys.stdout.flush()
    except BrokenPipeError:  # as in `bayesreg predict … | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        print(f"bayesreg: error: {error}{_flag_for(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("bayesreg: interrupted", file=sys.stderr)
        return 130
    return 0


def run() -> int:
    """Run the console script, which has a process of its own."""
    status = main()
    gc.freeze()  # Every file is closed, and a last search for garbage would take half a second.
    return status


def _flag_for(error: Exception) -> str:
    """Get advice on the command's flags, which the library that raised the error does not know."""
    if isinstance(error, NotANumberError) and re.fullmatch(r"[-+]?\d*,\d+", str(error.value)):
        return " For decimal commas, pass --decimal ','. If commas mark thousands, remove them."
    return ""


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    print(f"bayesreg: warning: {message}", file=sys.stderr)
