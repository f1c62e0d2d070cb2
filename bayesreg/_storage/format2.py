"""The migration from format 2 to format 3."""

import numpy as np

from .._util.types import Values
from .format4 import ArrayGroups, Header

_CODES = {"sampling": "convergence", "misfit": "misfit", "cautions": "clustering"}


def migrated(old: Header, groups: ArrayGroups) -> tuple[Header, ArrayGroups]:
    run, diagnostics, model = old["run"], old["diagnostics"], old["model"]
    findings = [
        [code, text, ""] for key, code in _CODES.items() for text in diagnostics.get(key, ())
    ]
    if isinstance(model, dict):
        noise = "student" if old["likelihood"]["name"] == "student" else "normal"
        model = model | {"noise_name": noise, "defaults": 1}
    run = run | {"has_statistics": not run["exact"], "exact": run["route"].startswith("exact")}
    header = old | {"model": model, "run": run, "diagnostics": diagnostics | {"findings": findings}}
    if rows := groups.get("bayesreg_rows"):
        centred = rows["Z"] - groups["bayesreg"]["noise_centre"]
        groups = groups | {"bayesreg_rows": _kept(old) | rows | {"Z": centred}}
    return header, groups


def _kept(old: Header) -> Values:
    """Return which rows of the table were used, if a default index shows that some were not."""
    (_, used, dropped), total = old["labels"], sum(old["rows"].values())
    known = used + dropped
    numbered = all(type(label) is int for label in known) and len(set(known)) == len(known)
    default = numbered and used == sorted(used) and (min(known), max(known)) == (0, total - 1)
    return {"kept": np.isin(np.arange(total), used)} if default and len(used) < total else {}
