"""The average probability of each level of an ordered response."""

from collections.abc import Sequence

import numpy as np

from ..._util.types import Array
from ..predict.predictor import Predictor
from .averages import Averages
from .intervention import Intervention, Setting
from .scales import Scale


class LevelAverages:
    """It answers as `Averages` does, with an axis for the levels before that of the draws.

    They are differences of the probabilities above each threshold, and so sum to 1 exactly.
    """

    def __init__(
        self, of: Intervention, scale: Scale, predictor: Predictor, subgroup: Array, weights: Array
    ) -> None:
        curves = (scale._replace(above=level) for level in range(scale.levels - 1))
        self._above = [Averages(of, curve, predictor, subgroup, weights) for curve in curves]
        self._totals = np.bincount(subgroup, weights)[:, None]

    def under(self, settings: Sequence[Setting], drawn: Array | None = None) -> Array:
        above = [averages.under(settings, drawn) for averages in self._above]
        every = np.stack([self._totals + 0 * above[0], *above, 0 * above[0]], axis=-2)
        return every[..., :-1, :] - every[..., 1:, :]

    def subsample(self, anchors: Sequence[Setting], contrasts: Array) -> Array | None:
        """Return the largest that any threshold needs. All share it, so their errors cancel."""
        needed = [averages.subsample(anchors, contrasts) for averages in self._above]
        return max((v for v in needed if v is not None), key=np.count_nonzero, default=None)


def averages_on(
    of: Intervention, scale: Scale, predictor: Predictor, subgroup: Array, weights: Array
) -> Averages | LevelAverages:
    if scale.levels:
        return LevelAverages(of, scale, predictor, subgroup, weights)
    predictor = predictor.on("link") if scale.is_linear else predictor
    return Averages(of, scale, predictor, subgroup, weights)
