"""A fit as one netCDF file: a JSON header, and groups of arrays. See docs/saving.md."""

import errno
import hashlib
import io
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from .._analysis.arviz import sample_groups, storable
from .._analysis.fit import Fit
from .._util.atomic import replacing
from .._util.errors import InputError
from .._util.types import Values
from . import format1, format2, format3, format4

FORMAT = 4


def save(fit: Fit, path: str | os.PathLike[str], rows: bool) -> None:
    header, arrays = format4.written(fit, rows)
    groups = sample_groups(fit, copy=False) | {
        name: _unlabelled(group) for name, group in arrays.items()
    }
    posterior = groups["posterior"]
    for name in posterior.coords.keys() - {"chain", "draw"}:  # the header has the exact names
        posterior[name] = np.array([storable(label) for label in posterior[name].values], dtype=str)
    text = json.dumps(header, default=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))
    groups["bayesreg"].attrs = {"header": text, "sha256": _digest(text, _arrays(groups))}
    tree = xr.DataTree.from_dict({"/": xr.Dataset(attrs={"bayesreg_format": FORMAT}), **groups})
    content = io.BytesIO()  # HDF5 can crash the process when a write to disk fails
    tree.to_netcdf(content, engine="h5netcdf")
    with replacing(path) as scratch:
        # A view from getbuffer() would live on in the traceback of a failed write, and Python 3.12
        # can crash when it collects such a view together with its buffer.
        scratch.write_bytes(content.getvalue())


def load(path: str | os.PathLike[str], parts: format4.Parts) -> Fit:
    path = Path(path).expanduser()
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="sort") as tree:
            version = tree.attrs.get("bayesreg_format")
            if version is None:
                raise InputError(f"{path} is a netCDF file, but not a fit saved by bayesreg.")
            if version > FORMAT:
                raise InputError(
                    f"{path} has format {version}, and this bayesreg reads formats up to {FORMAT}. "
                    "Upgrade bayesreg to open it."
                )
            attributes, groups = tree["bayesreg"].attrs, _arrays(tree.children)
        text = attributes["header"]
        if version > 1 and attributes["sha256"] != _digest(text, groups):
            raise ValueError("its checksum does not match")
        header = json.loads(text)
        for migrated in (format1.migrated, format2.migrated, format3.migrated)[version - 1 :]:
            header, groups = migrated(header, groups)
        return format4.read(header, groups, parts)
    except InputError:
        raise
    except BlockingIOError:
        raise InputError(
            f"{path} is locked by another program, which has it open for writing. Close it there, "
            "or wait until that program ends."
        ) from None
    except Exception as error:  # whatever HDF5, JSON or a missing entry raises
        # The system's errors have a number. EINVAL comes from reading at a damaged address.
        if isinstance(error, OSError) and error.errno and error.errno != errno.EINVAL:
            raise InputError(f"Cannot read {path}: {os.strerror(error.errno)}.") from None
        raise InputError(
            f"{path} is not a complete fit saved by bayesreg. It is truncated, damaged or of "
            f"another kind ({type(error).__name__}: {error}). Copy or save it again."
        ) from None


def _arrays(groups: Any) -> dict[str, Values]:
    """Return the arrays of this package's groups. ArviZ may have added others."""
    return {
        name: {key: variable.values for key, variable in groups[name].data_vars.items()}
        for name in ("posterior", "sample_stats", "bayesreg", "bayesreg_rows")
        if name in groups
    }


def _digest(header: str, groups: dict[str, Values]) -> str:
    digest = hashlib.sha256(header.encode())
    for name, group in groups.items():
        for key, array in sorted(group.items()):
            digest.update(f"{name}/{key}{array.shape}".encode())
            digest.update(np.ascontiguousarray(array, dtype="<f8").reshape(-1).data)
    return digest.hexdigest()


def _unlabelled(arrays: Values) -> xr.Dataset:
    return xr.Dataset(
        {
            name: ([f"{name}_{axis}" for axis in range(np.ndim(array))], array)
            for name, array in arrays.items()
            if array is not None
        }
    )
