"""The migration from format 3 to format 4."""

import re

from .._data.formula.expressions import LETTER, quoted
from . import format1_terms
from .format4 import ArrayGroups, Header
from .schemas import Record


def migrated(old: Header, groups: ArrayGroups) -> tuple[Header, ArrayGroups]:
    inputs = [  # Format 3 does not hold the order of a column's categories.
        [name, values, sorted(values, key=_rank) if categorical else None]
        for name, values, categorical in old.get("inputs", ())
    ]
    schema = migrated_schema(format1_terms.rewritten(old["schema"]))
    changed = {"schema": schema, "inputs": inputs, "values": {}}
    return old | changed | {"diagnostics": _diagnostics(old["diagnostics"])}, groups


def _diagnostics(old: Record) -> Record:
    """Move the one caution that a release could find among the cautions, which are then final."""
    cautions = [finding for finding in old["findings"] if finding[0] == "clustering"]
    if not cautions:
        return old
    problems = [finding for finding in old["findings"] if finding not in cautions]
    return {"cautions": cautions, "checked": False} | old | {"findings": problems}


def migrated_schema(old: Record) -> Record:
    if timeline := old.get("timeline"):
        written = timeline["date_format"] or ""  # such as %d/%m/%Y
        day_first = {"%d%m": True, "%m%d": False}.get("".join(re.findall("%[dmY]", written)[:2]))
        timeline = timeline | {"phases": [], "day_first": day_first, "time_of_day": None}
    name, formula = old["response"], old["formula"]
    is_column = not formula or re.fullmatch(f"{LETTER}+", name) or quoted(name) in formula
    return old | {"timeline": timeline, "event": None, "computed_response": not is_column}


def _rank(value: float | str) -> tuple[bool, float | str]:
    return isinstance(value, str), value
