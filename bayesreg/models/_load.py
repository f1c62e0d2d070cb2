"""Opening a saved fit, which takes the models' classes to rebuild it."""

import os

from .._results.posterior import Posterior
from . import model_class
from ._families import FAMILIES
from .noise import NOISES


def load(path: str | os.PathLike[str]) -> Posterior:
    """Open a fit written by `Posterior.save`. Nothing in the file is run as code."""
    from .._storage import container, format2

    return Posterior(container.load(path, format2.Parts(model_class, NOISES, FAMILIES)))
