"""What JAX sees of the package's classes."""

import jax

from bayesreg._core.tracing import Pytree, static


class First(Pytree):
    size: int = static()
    value: float


class Second(Pytree):
    size: int = static()
    value: float


def test_classes_with_the_same_fields_cannot_share_compiled_code():
    structure = jax.tree.structure(First(2, 1.0))
    assert structure == jax.tree.structure(First(2, 5.0))
    assert structure != jax.tree.structure(First(3, 1.0))
    assert structure != jax.tree.structure(Second(2, 1.0))


def test_only_the_fields_that_are_not_static_are_mapped():
    doubled = jax.tree.map(lambda leaf: 2 * leaf, First(2, 1.5))
    assert (type(doubled), doubled.size, doubled.value) == (First, 2, 3.0)
