"""Names for the array types in annotations."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

Numeric: TypeAlias = Any
"""A float, a NumPy array or a JAX array, traced or not."""

Values: TypeAlias = dict[str, Numeric]
"""Parameters by name: one value each, or draws along leading axes."""
