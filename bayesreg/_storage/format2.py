"""The migration from format 2 to format 3."""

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
        groups = groups | {"bayesreg_rows": rows | {"Z": centred}}
    return header, groups
