"""What the tests of the command share."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

RIDGE = ["--model", "ridge", "--prior-scale", "2", "--sigma", "0.6", "--draws", "100", "--json"]
EXACT = ["--target", "y", *RIDGE]


def maps(printed):
    return {name: row["map"] for name, row in json.loads(printed)["coef"].items()}


def rows(printed):
    return tuple(json.loads(printed)["rows"][key] for key in ("used", "dropped", "zero_weight"))


def ridge(X, y):
    """What RIDGE should find for these named columns, by NumPy alone."""
    X = pd.DataFrame(X).astype(float)
    centred = (X - X.mean()).to_numpy()
    gram = centred.T @ centred + (0.6 / 2) ** 2 * np.eye(X.shape[1])
    coef = np.linalg.solve(gram, centred.T @ np.asarray(y, dtype=float))
    return pytest.approx(dict(zip(X.columns, coef, strict=True)), abs=1e-9)


def indicators(values, name):
    return {f"{name}[{level}]": np.asarray(values) == level for level in set(values)}


def csv(table, **options):
    return table.to_csv(index=False, lineterminator="\n", **options)


def write(text, name="a.csv"):
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    return name


def save(table, suffix, stem="a"):
    name = f"{stem}.{suffix}"
    if suffix == "parquet":
        table.to_parquet(name, index=False)
    elif suffix == "xlsx":
        table.to_excel(name, index=False)
    else:
        table.to_csv(name, index=False, sep="\t" if suffix == "tsv" else ",")
    return name


def cells(printed, **options):
    """What `predict` wrote, as text."""
    return pd.read_csv(io.StringIO(printed), dtype=str, keep_default_na=False, **options)


def means(printed, **options):
    return cells(printed, **options)["mean"].replace("", "nan").astype(float).to_numpy()


def changed(table, column, row, value):
    table = table.astype({column: object})
    table.loc[row, column] = value
    return table
