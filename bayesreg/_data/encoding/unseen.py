"""New rows with levels that the fit has not seen."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .assembly import assembled
from .encoding import Encoding, cell_name, cells, term_label


class Unseen(NamedTuple):
    """The extra columns that the unseen levels would have had in the fit."""

    names: tuple[str, ...]
    terms: tuple[str, ...]  # the term that each belongs to
    X: Any
    draws: Any = None  # a row of draws of each column's coefficient, once a fit has made them


def encode_with_unseen(features: Encoding, frame: pd.DataFrame) -> tuple[Any, Unseen | None]:
    """Return the fit's columns, which are zero for an unseen level, and the extra columns."""
    wider = {factor: factor.extended(frame) for factor in features.factors}
    if all(new is old for old, new in wider.items()):
        return features.encode(frame), None
    terms = [tuple(wider[factor] for factor in term) for term in features.terms]
    matrix = assembled(terms, frame)
    columns = [
        (new, cell, all(at < (len(f.parts) or 1) for f, at in zip(old, cell, strict=True)))
        for old, new in zip(features.terms, terms, strict=True)
        for cell in cells(new)
    ]
    fitted = np.flatnonzero([seen for _, _, seen in columns])
    more = [j for j, (_, _, seen) in enumerate(columns) if not seen]
    unseen = Unseen(
        tuple(cell_name(*columns[j][:2]) for j in more),
        tuple(term_label(columns[j][0]) for j in more),
        matrix[:, more],
    )
    return matrix[:, fitted if features.kept is None else fitted[list(features.kept)]], unseen
