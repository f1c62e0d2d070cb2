"""Opening a saved fit, which takes the models' classes to rebuild it."""

import os
from typing import cast

from .._results.posterior import Posterior
from .._results.selection import Projection
from . import model_class
from ._response import OBSERVATION_MODELS
from .hurdle import Hurdle
from .noise import NOISES


def load(path: str | os.PathLike[str]) -> Posterior:
    """Open a fit that `save` wrote. Nothing in the file is run as code.

    Args:
        path: The file to read.

    Returns:
        A `Posterior`, or a projection if that is what was saved.
    """
    from .._storage import container, format4

    fit = container.load(path, format4.Parts(model_class, NOISES, OBSERVATION_MODELS, Hurdle))
    return cast(Posterior, Projection(fit)) if fit.projected else Posterior(fit)
