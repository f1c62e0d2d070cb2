"""The models, one to a file, each with its NumPyro function, its class and its `Prior`.

This file is their catalogue. It imports none of them, so that `bayesreg --help` need not wait.
"""

from importlib import import_module
from typing import Any

CATALOGUE = {
    "lasso": "Lasso",
    "ridge": "Ridge",
    "elastic-net": "ElasticNet",
    "least-squares": "LeastSquares",
    "horseshoe": "Horseshoe",
    "spike-slab": "SpikeSlab",
}
"""Each model's class, by the name that the command and saved fits use, which also names its file.
"""

FAMILY_CATALOGUE = {
    "binomial": ("Binomial", "yes or no"),
    "poisson": ("Poisson", "counts"),
    "negative_binomial": ("NegativeBinomial", "overdispersed counts"),
    "gamma": ("Gamma", "amounts above zero"),
    "beta": ("Beta", "proportions"),
    "ordinal": ("Ordinal", "ordered levels"),
}
"""Each family's class and its use, by its name, which also names its file in `_observations`."""

FLAGS = {
    "penalty": ("L", "fix the penalty λ; by default the prior's scale is learned"),
    "prior_scale": ("S", "fix the prior's scale s"),
    "l1_ratio": ("A", "the elastic net's mix, from 0 (ridge) to 1 (lasso); by default 0.5"),
    "l1_penalty": ("L", "fix the elastic net's λ₁"),
    "l2_penalty": ("L", "fix the elastic net's λ₂"),
    "expected_nonzero": (
        "K",
        "how many terms the horseshoe or the spike and slab expects to matter",
    ),
    "group_scale": ("S", "fix the sd of every random effect; by default each is learned"),
}
"""The numeric options that the command offers, for those models that have them."""


def model_class(name: str) -> Any:
    kind = CATALOGUE[name]
    return getattr(import_module(f".{name.replace('-', '_')}", __name__), kind)


def family_class(name: str) -> Any:
    return getattr(import_module(f"._observations.{name}", __name__), FAMILY_CATALOGUE[name][0])
