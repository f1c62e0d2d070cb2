"""Time and memory as the data grows."""

import json
import tracemalloc
from pathlib import Path

import pyarrow as pa
from pyarrow import csv, parquet

import bayesreg as br

from .measure import against, figure, heading, medians, python, row, scratch, timed
from .workloads import simulate, workload


def _write(path, millions):
    X, y, _ = simulate(1_000_000, 20, 0.5, 5)
    table = pa.table({f"x{j}": X[:, j].round(5) for j in range(20)} | {"y": y.round(5)})
    kind = csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter
    with kind(path, table.schema) as writer:
        for _ in range(millions):
            writer.write_table(table)


def _streaming(folder, suffix):
    path, runs = Path(folder, f"data{suffix}"), {}
    command = "-m", "bayesreg", "fit", path, "--target", "y", "--json"
    for millions in (1, 10):
        _write(path, millions)
        for _ in range(2 if millions == 1 else 1):  # the first run compiles
            runs[millions] = python(*command, XDG_CACHE_HOME=folder)
        assert json.loads(runs[millions].output)["rows"]["used"] == millions * 10**6
    path.unlink()
    work, (seconds, peak, _) = f"`bayesreg fit`, 10,000,000 × 20, {suffix}", runs[10]
    row(f"{work}: peak memory", f"{figure(peak)} MB", against("< 1 GB", peak < 1000))
    growth = seconds / runs[1].seconds
    shown = f"{figure(seconds)} s, {growth:.1f}× that of 1,000,000 rows"
    row(f"{work}: time", shown, against("≤ 11×", growth <= 11))


def main():
    heading("Scale", "work", "measured", "target")
    mid, tall = workload("mid"), workload("tall")
    small, large = medians(5, lambda: br.Lasso().fit(*mid), lambda: br.Lasso().fit(*tall))
    verdict = against("≤ 3×", large <= 3 * small)
    row("lasso fit, tall against mid", f"{large / small:.2f}× the time", verdict)

    X, _ = workload("million")
    posterior = br.Lasso().fit(*tall)
    tracemalloc.start()
    seconds, table = timed(posterior.predict, X)
    extra = (tracemalloc.get_traced_memory()[1] - table.memory_usage().sum()) / 1e6
    tracemalloc.stop()
    shown = f"{figure(extra)} MB of arrays beyond input and output, {figure(seconds)} s"
    row("`predict`, 1,000,000 × 50", shown, against("< 500 MB", extra < 500))
    del X

    with scratch() as folder:
        for name in ("tall", "wide"):
            path = Path(folder, "report.html")
            seconds, _ = timed(br.Lasso().fit(*workload(name), progress=False).report, path)
            size = path.stat().st_size / 1e6
            verdict = against("< 60 s, < 5 MB", seconds < 60 and size < 5)
            row(f"report; {name}", f"{figure(seconds)} s, {size:.1f} MB", verdict)
        for suffix in (".csv", ".parquet"):
            _streaming(folder, suffix)
