"""A pytree order for NumPyro's distributions that is the same in every process.

NumPyro lists a distribution's fields from a set, so their order changes with Python's hash seed.
Code compiled in one process would then take another's `low` for `high`.
"""

from typing import Any

import jax
from numpyro.distributions import Distribution

from ..._core.tracing import Pytree, static


class _Fields(Pytree):
    data: dict[str, Any]  # JAX sorts a dict by its keys
    kind: Any = static()
    aux: tuple[tuple[str, Any], ...] = static()


def flatten(tree: Any) -> tuple[list[Any], Any]:
    return jax.tree.flatten(_sorted(tree))


def unflatten(structure: Any, leaves: list[Any]) -> Any:
    return _restored(jax.tree.unflatten(structure, leaves))


def _by_set(node: Any) -> bool:
    return getattr(type(node), "tree_flatten", None) is Distribution.tree_flatten


def _sorted(tree: Any) -> Any:
    def fields(node: Any) -> Any:
        if not _by_set(node):
            return node
        names = node.gather_pytree_data_fields(), node.gather_pytree_aux_fields()
        data, aux = (
            zip(*pair, strict=True) for pair in zip(names, node.tree_flatten(), strict=True)
        )
        return _Fields(_sorted(dict(data)), type(node), tuple(sorted(aux)))

    return jax.tree.map(fields, tree, is_leaf=_by_set)


def _restored(tree: Any) -> Any:
    def distribution(node: Any) -> Any:
        if not isinstance(node, _Fields):
            return node
        kind, data, aux = node.kind, _restored(node.data), dict(node.aux)
        return kind.tree_unflatten(
            tuple(aux[name] for name in kind.gather_pytree_aux_fields()),
            tuple(data[name] for name in kind.gather_pytree_data_fields()),
        )

    return jax.tree.map(distribution, tree, is_leaf=lambda node: isinstance(node, _Fields))
