"""Bayesian ridge, lasso and weighted linear regression: the exact MAP and the full posterior.

>>> import bayesreg as br
>>> posterior = br.Lasso().fit("y ~ .", table)  # doctest: +SKIP
>>> posterior.summary()  # doctest: +SKIP
"""

import gc as _gc
import importlib as _importlib
import sys as _sys
import typing as _typing

from . import models as _models

__version__ = "0.3.0"

__all__ = [
    "AR1Noise",
    "Compressed",
    "ConvergenceWarning",
    "ElasticNet",
    "Estimate",
    "Horseshoe",
    "Hurdle",
    "InputError",
    "Lasso",
    "LeastSquares",
    "ModelWarning",
    "NormalNoise",
    "Path",
    "Posterior",
    "Ridge",
    "SpikeSlab",
    "StudentNoise",
    "bayes_factor",
    "closed_form",
    "compare",
    "compress",
    "load",
    "textbook",
]

# Names are imported on first use, so that `bayesreg --help` and Dask workers do not wait for JAX.
_MODULES = {
    "_util.errors": ("ConvergenceWarning", "InputError", "ModelWarning"),
    "_data.statistics.compressed": ("Compressed",),
    "_data.intake": ("compress",),
    "models.hurdle": ("Hurdle",),
    "models.noise": ("AR1Noise", "NormalNoise", "StudentNoise"),
    "_results.estimate": ("Estimate",),
    "_results.path": ("Path",),
    "_results.posterior": ("Posterior", "bayes_factor", "compare"),
    "models._load": ("load",),
}

if _typing.TYPE_CHECKING:
    from . import closed_form, textbook
    from ._data.intake import compress
    from ._data.statistics.compressed import Compressed
    from ._results.estimate import Estimate
    from ._results.path import Path
    from ._results.posterior import Posterior, bayes_factor, compare
    from ._util.errors import ConvergenceWarning, InputError, ModelWarning
    from .models._load import load
    from .models.elastic_net import ElasticNet
    from .models.horseshoe import Horseshoe
    from .models.hurdle import Hurdle
    from .models.lasso import Lasso
    from .models.least_squares import LeastSquares
    from .models.noise import AR1Noise, NormalNoise, StudentNoise
    from .models.ridge import Ridge
    from .models.spike_slab import SpikeSlab
else:

    def __getattr__(name: str) -> object:
        # These imports make a million lasting objects, and a tenth of their time would go on
        # searching those for garbage.
        collecting, modules = _gc.isenabled(), len(_sys.modules)
        _gc.disable()
        try:
            return _imported(name)
        finally:
            # Thawing leaves them all in the oldest generation, which saves two more searches. It
            # must not undo a program's own freeze. Python 3.12 freezes a few hundred by itself.
            if collecting and len(_sys.modules) > modules and _gc.get_freeze_count() < 1000:
                _gc.freeze()
                _gc.unfreeze()
            if collecting:
                _gc.enable()

    def _imported(name: str) -> object:
        # ArviZ 1 leaves a lazy NumPyro behind, which breaks if a submodule is imported first.
        getattr(_sys.modules.get("numpyro"), "distributions", None)
        if name in ("closed_form", "sklearn", "textbook"):
            return _importlib.import_module(f".{name}", __name__)
        for saved, kind in _models.CATALOGUE.items():
            if name == kind:
                return _models.model_class(saved)
        for module, names in _MODULES.items():
            if name in names:
                return getattr(_importlib.import_module(f".{module}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
