"""The migration from format 3 to format 4."""

from . import schemas
from .format4 import ArrayGroups, Header


def migrated(old: Header, groups: ArrayGroups) -> tuple[Header, ArrayGroups]:
    return old | {"schema": schemas.from_format3(old["schema"])}, groups
