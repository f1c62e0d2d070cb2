"""Opening a saved fit, which takes the models' classes to rebuild it."""

import os
from typing import cast

from .._results.posterior import Posterior
from .._results.selection import Projection
from . import model_class
from ._observations.families import FAMILIES
from .noise import NOISES


def load(path: str | os.PathLike[str]) -> Posterior:
    """Open a fit written by `save`, as a `Posterior` or as the projection that it was.

    Nothing in the file is run as code.
    """
    from .._storage import container, format2

    fit = container.load(path, format2.Parts(model_class, NOISES, FAMILIES))
    return cast(Posterior, Projection(fit)) if fit.projected else Posterior(fit)
