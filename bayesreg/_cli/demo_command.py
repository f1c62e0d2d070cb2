"""The command `bayesreg demo`."""

import itertools
import shlex
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from .._util.atomic import replacing
from .arguments import parse
from .fit_command import fit


def demo(arguments: Namespace) -> None:
    from sklearn.datasets import load_diabetes

    from .._report.page import GENERATOR

    data = load_diabetes(as_frame=True, scaled=False).frame
    names = {"s1": "tc", "s2": "ldl", "s3": "hdl", "s4": "tch", "s5": "ltg", "s6": "glu"}
    table = data.rename(columns=names | {"target": "progression"})
    text = table.to_csv(index=False, float_format="%.10g", lineterminator="\n").encode()
    file = _free_name("diabetes", ".csv", ours=lambda content: content == text)
    report = _free_name(
        "diabetes-report", ".html", ours=lambda content: GENERATOR.encode() in content
    )
    with replacing(file) as scratch:
        scratch.write_bytes(text)
    command = ["fit", str(file), "--target", "progression"]
    print(
        f"Wrote {file}: the 442 diabetes patients of Efron, Hastie, Johnstone and Tibshirani "
        "(2004)."
    )
    # The first fit ends in a caution, and the second follows its remedy.
    for line in (command, [*command, "--apply-remedy", "0", "--report", str(report)]):
        print(f"\n$ bayesreg {shlex.join(line)}\n", flush=True)
        fit(parse(line))


def _free_name(stem: str, suffix: str, ours: Callable[[bytes], bool]) -> Path:
    """Return the first of stem, stem-2, … that is unused, or that the demo itself wrote."""
    paths = (Path(f"{stem}{f'-{k}' if k > 1 else ''}{suffix}") for k in itertools.count(1))
    return next(
        p
        for p in paths
        if not (p.exists() or p.is_symlink()) or (p.is_file() and ours(p.read_bytes()))
    )
