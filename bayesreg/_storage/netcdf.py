"""A fit as one netCDF file. The layout is in docs/saving.md; any change needs a new FORMAT."""

import json
import os
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from .._analysis.arviz import sample_groups
from .._analysis.diagnostics import Diagnostics
from .._analysis.fit import Fit, parameter_labels
from .._core.problem import Choices, Problem
from .._data.compressed import Compressed, Statistics
from .._data.design import Design
from .._data.reduced import Reduced
from .._engine.posterior.convergence import Mixing
from .._engine.posterior.sample import Run, Settings, in_order
from .._report.display import Statements
from .._results.estimate import Estimate
from .._util.atomic import replacing
from .._util.errors import InputError
from .._util.types import Values
from ..model import Spec
from ..models.noise import LAWS
from ..priors import PRIORS
from . import schemas

FORMAT = 1
_ROW_ARRAYS = ("X", "y", "weights", "counts", "Z")


def save(fit: Fit, path: str | os.PathLike[str], rows: bool) -> None:
    problem, spec, statistics = fit.problem, fit.problem.spec, fit.problem.statistics
    header = {
        "schema": schemas.written(problem.schema),
        "migrated": True,
        "row_counts": [problem.data._rows, problem.data._dropped, problem.data._unweighted],
        "prior": type(spec.prior).__name__,
        "law": next(name for name, law in LAWS.items() if law == spec.law),
        "intercept": spec.intercept,
        "scale_by_sigma": spec.scale_by_sigma,
        "hyperparameters": spec.hyperparameters,
        "choices": asdict(problem.choices),
        "run": {"route": fit.run.route, "warmup": fit.run.warmup, "notes": fit.run.notes},
        "exact": not fit.run.statistics,
        "map": fit.estimate and [fit.estimate.intercept, fit.estimate._learned],
        "priors": fit.priors,
        "diagnostics": asdict(fit.diagnostics),
        "settings": asdict(fit.settings),
        "versions": fit.versions,
        "data_hash": fit.data_hash,
    }
    arrays = vars(statistics) | fit.run.mixing._asdict()
    arrays |= {
        "unit": spec.unit,
        "penalized": problem.penalized,
        "noise_centre": problem.noise_centre,
    }
    arrays |= {"map": fit.estimate.coef} if fit.estimate else {}
    arrays.pop("mean", None)  # cached, not stored
    groups = sample_groups(fit) | {"bayesreg": _unlabelled(arrays)}
    posterior = groups["posterior"]
    for name in posterior.coords.keys() - {"chain", "draw"}:  # the header has the exact names
        posterior[name] = np.array(
            [_storable(label) for label in posterior[name].values], dtype=str
        )
    if rows:
        design = problem.needing_rows("save(rows=True)")
        groups["bayesreg_rows"] = _unlabelled({name: getattr(design, name) for name in _ROW_ARRAYS})
        header["labels"] = [design.labels.name, design.labels.tolist(), design.dropped.tolist()]
    text = json.dumps(header, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))
    groups["bayesreg"].attrs["header"] = text
    tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs={"bayesreg_format": FORMAT}), **groups})
    checksums = {
        f"/{name}": {
            v: {"fletcher32": True} for v in group.data_vars if group[v].size and group[v].ndim
        }
        for name, group in groups.items()
    }
    with replacing(path) as scratch:
        tree.to_netcdf(scratch, engine="h5netcdf", encoding=checksums)


def _storable(label: str) -> str:
    return label.replace("\0", "\ufffd").encode(errors="replace").decode()


def _unlabelled(arrays: Values) -> xr.Dataset:
    return xr.Dataset(
        {
            name: ([f"{name}_{axis}" for axis in range(np.ndim(array))], array)
            for name, array in arrays.items()
            if array is not None
        }
    )


def load(path: str | os.PathLike[str]) -> Fit:
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            xr.open_datatree(path, engine="h5netcdf") as tree,
        ):
            version = tree.attrs.get("bayesreg_format")
            if version is None:
                raise InputError(f"{path} is a netCDF file, but not a fit saved by bayesreg.")
            if version != FORMAT:
                raise InputError(
                    f"{path} has format {version}, and this bayesreg reads format {FORMAT}. "
                    "Upgrade bayesreg to open it."
                )
            groups = {
                name: {key: variable.values for key, variable in group.data_vars.items()}
                for name, group in tree.children.items()
            }
            header = json.loads(tree["bayesreg"].attrs["header"])
            if not header.get("migrated"):
                header["schema"] = schemas.from_format1(header["schema"])
            return _restore(header, groups)
    except InputError:
        raise
    except Exception as error:  # whatever HDF5, JSON or a missing entry raises
        raise InputError(
            f"{path} is not a whole fit saved by bayesreg: it is truncated, damaged or of another "
            f"kind ({type(error).__name__}: {error}). Copy or save it again."
        ) from None


def _restore(header: dict[str, Any], groups: dict[str, Any]) -> Fit:
    arrays, schema = groups["bayesreg"], schemas.read(header["schema"])
    moments = (arrays[name] for name in ("plain_mean", "plain_squares"))
    statistics = Statistics(arrays["origin"], arrays["factor"], float(arrays["count"]), *moments)
    data = Compressed(schema, statistics, *header["row_counts"])
    rows = None
    if "bayesreg_rows" in groups:
        name, *labels = header["labels"]
        kept, dropped = (
            pd.Index([_hashable(v) for v in part], name=name, tupleize_cols=False)
            for part in labels
        )
        parts = {name: groups["bayesreg_rows"].get(name) for name in _ROW_ARRAYS}
        rows = Design(schema, **parts, labels=kept, dropped=dropped, unweighted=data._unweighted)
    penalized = arrays["penalized"]
    spec = Spec(
        {
            n: np.array(v) if isinstance(v, list) else v
            for n, v in header["hyperparameters"].items()
        },
        arrays["unit"],
        None if penalized.all() or not penalized.any() else penalized,
        PRIORS[header["prior"]],
        LAWS[header["law"]],
        header["intercept"],
        header["scale_by_sigma"],
    )
    reduced = Reduced.of(statistics, penalized, spec.intercept)
    problem = Problem(
        data, rows, spec, reduced, arrays["noise_centre"], Choices(**header["choices"])
    )
    draws = {name: groups["posterior"][name] for name in in_order(groups["posterior"])}
    mixing = Mixing(arrays["ess"], arrays["r_hat"])
    if draws["coef"].shape[2] != len(problem.names) or len(mixing.ess) != len(
        parameter_labels(problem, draws)
    ):
        raise ValueError("the draws do not match the features")
    run = Run(
        draws, {} if header["exact"] else groups["sample_stats"], mixing, **_tuples(header["run"])
    )
    mode = header["map"] and Estimate(
        arrays["map"], header["map"][0], problem, tuple(header["map"][1])
    )
    return Fit(
        problem,
        run,
        mode,
        Statements(header["priors"]),
        Diagnostics(**_tuples(header["diagnostics"])),
        Settings(**header["settings"]),
        header["versions"],
        header["data_hash"],
    )


def _hashable(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value


def _tuples(record: dict[str, Any]) -> dict[str, Any]:
    return {name: _hashable(value) for name, value in record.items()}
