"""The migration from format 3 to format 4."""

from . import schemas
from .format4 import ArrayGroups, Header


def migrated(old: Header, groups: ArrayGroups) -> tuple[Header, ArrayGroups]:
    inputs = [  # Format 3 does not hold the order of a column's categories.
        [name, values, sorted(values, key=_rank) if categorical else None]
        for name, values, categorical in old.get("inputs", ())
    ]
    schema = schemas.from_format3(old["schema"])
    return old | {"schema": schema, "inputs": inputs, "values": {}}, groups


def _rank(value: float | str) -> tuple[bool, float | str]:
    return isinstance(value, str), value
