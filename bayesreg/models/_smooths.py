"""The priors of smooth terms. Each one's curved columns share a Gaussian prior and its sd."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from .._core.columns import scale_site
from .._data.design import Design
from .._data.encoding.encoding import Encoding, term_label
from .._data.formula.expressions import quoted
from .._data.formula.functions import check_smooth_width
from .._data.formula.smooths import local_size
from .._util.errors import warn
from .._util.types import Array, Values
from ._defaults import Defaults


def typical_sizes(features: Encoding, sizes: Array) -> dict[str, float]:
    """Return how much each smooth's curve varies at an sd of 1, given each column's size.

    That is 1 unless the smooth is multiplied by a number.
    """
    term_of, curved = np.array(features.term_of), features.curved_columns
    return {
        name: float(np.linalg.norm(sizes[curved][term_of[curved] == term_of[smooth.curved[0]]]))
        or 1.0
        for name, smooth in features.smooths.items()
    }


def smooth_priors(
    features: Encoding, sizes: Array, vague: Callable[[float], Any], defaults: Defaults
) -> tuple[Values, Values]:
    """Return each smooth's prior for its sd, and a first guess at that sd.

    `vague` gives the default prior of an sd from the size of what it multiplies.
    """
    if features.smooths:
        check_smooth_width(len(features.names))
    typical = typical_sizes(features, sizes)
    if defaults.smooths_by_spacing:
        typical = {name: size * _local_size(features, name) for name, size in typical.items()}
    priors = {scale_site(name): vague(size) for name, size in typical.items()}
    return priors, {site: float(prior.scale) / 2 or 1.0 for site, prior in priors.items()}


def _local_size(features: Encoding, name: str) -> float:
    label = features.term_of[features.smooths[name].curved[0]]
    (term,) = (term for term in features.terms if term_label(term) == label)
    (smooth,) = (factor for factor in term if factor.is_smooth)
    if smooth.period:  # Its knots are evenly spaced.
        return 1.0
    basis = next(call for call in json.loads(smooth.state)["calls"] if call and "knots" in call)
    return local_size(*(np.array(basis[part]["array"]) for part in ("knots", "values")))


def warn_of_flat_group(rows: Design) -> None:
    """Warn of a smooth that is multiplied by zeros and ones, unless another smooth joins it."""
    terms = rows.schema.features.terms
    alone = {term[0].inputs for term in terms if len(term) == 1 and term[0].is_smooth}
    for smooth, by in (
        sorted(term, key=lambda f: not f.is_smooth) for term in terms if len(term) == 2
    ):
        if not smooth.is_smooth or by.parts or smooth.inputs in alone:
            continue
        values = by.numbers(pd.DataFrame({name: rows.table_column(name) for name in by.inputs}))
        if np.isin(values, [0, 1]).all():
            written = by.name if by.computed else quoted(by.name)
            warn(
                f"{by.name!r} is a number here, so {smooth.name} has no curve in the rows where "
                f"it is 0 or False. For a curve in each group, write by=C({written})."
            )
