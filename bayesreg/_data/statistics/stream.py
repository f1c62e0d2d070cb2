"""Compress a table that arrives in chunks, some of which may have no usable row."""

from dataclasses import dataclass, replace
from typing import Any, Self

from ..._util.errors import warn
from ..design import Design, design, no_rows
from .compressed import Compressed


@dataclass(frozen=True)
class Partial:
    data: Compressed | None = None
    dropped: int = 0  # these two count the rows of chunks that had none left
    unweighted: int = 0

    def __add__(self, other: Self) -> Self:
        data = self.data + other.data if self.data and other.data else self.data or other.data
        return type(self)(data, self.dropped + other.dropped, self.unweighted + other.unweighted)

    def finish(self) -> Compressed:
        if self.data is None:
            raise no_rows()
        dropped = self.data._dropped + self.dropped
        unweighted = self.data._unweighted + self.unweighted
        if dropped:
            warn(f"Dropped {dropped:,} rows for missing values, and kept {self.data._rows:,}.")
        return replace(self.data, _dropped=dropped, _unweighted=unweighted)


def compress_chunk(X: Any, y: Any, **options: Any) -> Partial:
    rows = design(X, y, quiet=True, **options)
    return (
        Partial(Compressed._in_place_of(rows)) if isinstance(rows, Design) else Partial(None, *rows)
    )
