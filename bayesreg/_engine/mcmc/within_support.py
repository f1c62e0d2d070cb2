"""The last check of a run: no draw lies outside the support that its prior declares."""

import jax
import numpy as np

from ..._core.columns import shrinkage_of
from ..._core.hyperparameters import bounds
from ..._core.joint import JointModel
from ..._core.serialisation import describe
from ..._core.support import REAL_LINE, fills_its_support, is_supported
from ..._core.tracing import compiling, tracing
from ..._util.errors import InputError
from ..._util.types import Numeric, Values
from ..targets.structure import sites_at, unsupported


def check_support(joint: JointModel, draws: Values) -> None:
    """Refuse draws, of shape (chain, draw, …), that the model's function does not allow."""
    values = {
        name: part.reshape(np.prod(part.shape[:2]), *part.shape[2:]) for name, part in draws.items()
    }
    with tracing():
        sites = sites_at(joint, {name: part[0] for name, part in values.items()})
    for name in (name for name in values if name in sites):
        prior, given = shrinkage_of(sites[name]["fn"]), joint.learned.get(name)
        # The sampler's coordinates cover the support of the given prior, or else the real line.
        covered = REAL_LINE if given is None else bounds(given)
        if bounds(prior) == covered and fills_its_support(prior):
            continue
        if _all_supported(joint, name, values):
            continue
        if prior is not shrinkage_of(given):
            raise unsupported(joint, f"a model whose {name!r} may take every value that was drawn")
        raise InputError(
            f"The sampler left the support of the prior for {name}, {describe(prior)}, or of a "
            "distribution inside it. Give a prior whose density is smooth on one interval, such as "
            "Uniform, LogUniform or TruncatedNormal."
        )


def _all_supported(joint: JointModel, name: str, values: Values) -> bool:
    """Run the function at every draw, since one site's support may depend on another's value."""

    def at(draw: Values) -> Numeric:
        value = draw[name][joint.prior.columns.shrunk] if name == "coef" else draw[name]
        return is_supported(shrinkage_of(sites_at(joint, draw)[name]["fn"]), value)

    with compiling():
        return bool(jax.jit(jax.vmap(at))(values).all())
