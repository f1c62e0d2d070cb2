"""Measure bayesreg beside its peers, and print the results as Markdown."""

import argparse
import os
import platform
from importlib import import_module, metadata

PARTS = ("sampling", "elastic", "point", "startup", "scale", "columns", "sparse", "hard", "groups")
PARTS += ("series", "families", "ordinal", "selection", "evidence", "effects", "positive")
PARTS += ("hurdle", "errors_in_x")
PACKAGES = ("bayesreg", "jax", "numpyro", "scikit-learn", "pymc", "nutpie", "bambi", "kulprit")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parts = parser.parse_args().parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}")
    try:
        versions = ", ".join(f"{name} {metadata.version(name)}" for name in PACKAGES)
    except metadata.PackageNotFoundError as error:
        parser.error(f'{error.name} is missing. Install the peers: pip install -e ".[bench]"')
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    print(versions)
    for part in parts:
        import_module(f"benchmarks.{part}").main()


if __name__ == "__main__":
    main()
