"""Clocks, child processes and tables."""

import os
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

import numpy as np


def timed(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def medians(repeats, *functions):
    """The median seconds of each function. They take turns, so drift affects all alike."""
    for function in functions:
        function()
    return np.median([[timed(f)[0] for f in functions] for _ in range(repeats)], axis=0)


class Process(NamedTuple):
    seconds: float
    megabytes: float  # peak resident memory
    output: str


# A child inherits its parent's memory peak, so a small process in between starts the real one.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def python(*arguments, **environment):
    """Run Python in a new process, with bytecode cached as after a normal install."""
    variables = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-c", _LAUNCHER, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=variables | environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    *output, last = done.stdout.splitlines()
    seconds, peak = map(float, last.split())
    return Process(
        seconds, peak * (1e-6 if sys.platform == "darwin" else 1024e-6), "\n".join(output)
    )


def scratch():
    return tempfile.TemporaryDirectory(prefix="bayesreg-benchmark-")


def heading(title, *columns):
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def figure(value):
    """Three significant digits."""
    return f"{float(f'{value:.3g}'):,.10g}"


def against(target, met):
    return f"{target}: {'met' if met else '**missed**'}"
