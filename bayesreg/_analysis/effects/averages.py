"""The weighted average of the predictions under each setting, which is called g-computation.

A row's value is h(η), and h is a straight line or a curve. Write it as its tangent about the
posterior mean, plus a remainder. The tangent is linear in the parameters, so one pass over the rows
gives its average exactly for every draw, random effects included. Only the remainder needs each
row's own draws. Where rows are many it is small, and a subsample estimates it (Horvitz–Thompson):

    Σ wᵢ·h(ηᵢ)  ≈  Σ vᵢ·h(ηᵢ) + Σ (wᵢ − vᵢ)·tangentᵢ,

where vᵢ is wᵢ/πᵢ for a row that was drawn with the probability πᵢ, and 0 for the others. A straight
line needs no row in the subsample, and with every row in it the tangent drops out.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._data.rows import sample_positions
from ..._util.threads import parallel_map, slices
from ..._util.types import Array, Numeric
from ..predict.predictor import Predictor
from . import subsample
from .intervention import Changed, Intervention, Setting
from .scales import Scale

_PILOT_DRAWS, _TYPICAL_ROWS = 16, 100
_HELD_VALUES = 2**22  # This many draws of η are in memory at a time.
_ALL = slice(None)


class Tangent(NamedTuple):
    """Each row's η and value at the posterior mean, and the value's slopes in η and in log σ."""

    eta: Array
    value: Array
    slope: Array
    noise_slope: Array


class _Rowwise:
    """The rows' own values under some draws. Results have a column for each draw."""

    def __init__(self, of: Intervention, scale: Scale, predictor: Predictor) -> None:
        self.whole, self.part = predictor, predictor.of_columns(of.features)
        self.curve, self._of, self._scale = scale.curve(predictor), of, scale

    def rest(self, at: Array | slice) -> Array:
        """Return the part of η that no setting changes."""
        eta = self.whole.linear_predictor(self._of.population.rows.take(at))
        return eta - self.part.linear_predictor(self._of.observed.take(at))

    def changed(self, changed: Changed) -> Array:
        """Return the other part, in a shape that broadcasts against the first."""
        if len(changed.terms.X) == 1:
            return self.part.linear_predictor(changed.terms)
        return self.part.linear_predictor(changed.terms.take(changed.codes))

    def noise(self, changed: Changed | None, at: Array | slice) -> Numeric:
        """Return `Scale.of_noise`, if the values depend on it."""
        if not self._scale.reads_noise:
            return np.zeros((1, 1))
        return self._scale.of_noise(self.whole, self._of.noise(changed, at))


class Averages:
    """The weighted sums over each subgroup of the rows. Results are by subgroup and draw."""

    def __init__(
        self, of: Intervention, scale: Scale, predictor: Predictor, subgroup: Array, weights: Array
    ) -> None:
        self._of, self._scale, self._subgroup, self._weights = of, scale, subgroup, weights
        self._count, self._draws = int(subgroup.max()) + 1, _Rowwise(of, scale, predictor)
        self._typical = sample_positions(len(weights), _TYPICAL_ROWS)

    def under(self, settings: Sequence[Setting], drawn: Array | None = None) -> Array:
        """Return the averages under each setting. `drawn` holds the vᵢ of a `subsample`."""
        if self._scale.is_linear:
            rest = self._total_rest(self._weights)
            for site, shares in self._of.population.level_shares.items():
                rest += self._draws.whole.values[site] @ shares
            parts = [self._total_changed(self._of.changed(s), self._weights) for s in settings]
            return self._scale.transform.inverse(rest + np.array(parts))

        drawn, count = self._weights if drawn is None else drawn, self._draws.whole.count
        totals, used = np.zeros((len(settings), self._count, count)), np.flatnonzero(drawn)
        used = used[np.argsort(self._subgroup[used], kind="stable")]
        for chunk in slices(len(used), _HELD_VALUES // count):
            self._add_values(totals, settings, used[chunk], drawn)
        if (others := self._weights - drawn).any():

            def tangents(setting: Setting) -> Array:
                changed = self._of.changed(setting)
                return self._total_tangent(changed, self._tangent(changed), others)

            totals += parallel_map(tangents, settings, most=4)
        return np.log(np.maximum(totals, 1e-300)) if self._scale.is_logged else totals

    def subsample(self, anchors: Sequence[Setting], contrasts: Array) -> Array | None:
        """Return vᵢ that make these contrasts of the anchors' averages accurate, or None for all.

        The anchors must not depend on which values were asked for, so that no answer does.
        """
        members = np.bincount(self._subgroup, self._weights > 0)
        if self._scale.is_linear or members.max() <= subsample.ALL_UP_TO:
            return None
        pairs = [(c, self._tangent(c)) for c in map(self._of.changed, anchors)]
        totals = [self._total_tangent(*pair, self._weights) for pair in pairs]
        sds = np.tensordot(contrasts, totals, 1).std(axis=-1)
        with np.errstate(all="ignore"):
            sizes = self._weights * self._remainders(pairs, contrasts)
            sizes = np.where(sizes == 0, 0.0, sizes / sds[:, self._subgroup]).max(axis=0)
        return subsample.weights(self._weights, sizes, self._subgroup, pairs[0][1].eta)

    def _add_values(
        self, totals: Array, settings: Sequence[Setting], at: Array, weights: Array
    ) -> None:
        """Add Σ wᵢ·h(ηᵢ) over these rows, which are in the order of their subgroups."""
        draws, blocks = self._draws, self._draws.whole.blocks(len(at))
        rests = parallel_map(lambda block: draws.rest(at[block]), blocks)

        def add(k: int) -> None:
            changed = self._of.changed(settings[k], at)
            for block, rest in zip(blocks, rests, strict=True):
                own, rows = changed.take(block), at[block]
                values = draws.curve(rest + draws.changed(own), draws.noise(own, rows))
                present = np.unique(self._subgroup[rows])
                shares = (self._subgroup[rows] == present[:, None]) * weights[rows]
                with np.errstate(invalid="ignore"):
                    totals[k, present] += shares @ values

        parallel_map(add, range(len(settings)))

    def _total_rest(self, weights: Array) -> Array:
        sums = weights, self._subgroup, self._count
        whole = self._draws.whole.totals(self._of.population.rows, *sums)
        return whole - self._draws.part.totals(self._of.observed, *sums)

    def _total_changed(self, changed: Changed, weights: Array) -> Array:
        sums = weights, self._subgroup, self._count
        return self._draws.part.totals(changed.terms, *sums, at=changed.codes)

    def _total_tangent(self, changed: Changed, tangent: Tangent, weights: Array) -> Array:
        def total(values: Array) -> Array:
            return np.bincount(self._subgroup, weights * values, self._count)[:, None]

        slopes = weights * tangent.slope
        along_eta = self._total_rest(slopes) + self._total_changed(changed, slopes)
        along_noise = total(tangent.noise_slope) * self._noise_change(self._draws)
        return total(tangent.value - tangent.slope * tangent.eta) + along_eta + along_noise

    def _tangent(self, changed: Changed) -> Tangent:
        """Return the tangent. Any slopes keep the estimate unbiased, so secants serve."""
        centre, step = self._centre, self._step
        eta, sd = self._mean_rest + centre.changed(changed), centre.noise(changed, _ALL)
        value = centre.curve(eta, sd)
        with np.errstate(all="ignore"):
            slope = (centre.curve(eta + step, sd) - centre.curve(eta - step, sd)) / (2 * step)
            noisier = centre.curve(eta, 1.01 * sd) if self._scale.reads_noise else value
            noise = (noisier - value) / 0.01
        parts = (np.where(np.isfinite(part), part, 0.0) for part in (value, slope, noise))
        return Tangent(eta[:, 0], *(part[:, 0] for part in parts))

    def _remainders(self, anchors: list[tuple[Changed, Tangent]], contrasts: Array) -> Array:
        """Return the root mean square of each row's remainder in a few draws, by contrast."""
        pilot = _Rowwise(self._of, self._scale, self._draws.whole.thinned(_PILOT_DRAWS))
        noise_change = self._noise_change(pilot)

        def sizes(block: slice) -> Array:
            rest, remainders = pilot.rest(block), []
            with np.errstate(all="ignore"):
                for changed, tangent in anchors:
                    own = changed.take(block)
                    mean, value, slope, noise_slope = (part[block, None] for part in tangent)
                    eta = rest + pilot.changed(own)
                    line = value + slope * (eta - mean) + noise_slope * noise_change
                    remainders.append(pilot.curve(eta, pilot.noise(own, block)) - line)
                return np.sqrt(np.mean(np.tensordot(contrasts, remainders, 1) ** 2, axis=-1))

        return np.hstack(parallel_map(sizes, pilot.whole.blocks(len(self._weights))))

    def _noise_change(self, draws: _Rowwise) -> Numeric:
        """Return each draw's relative change in `Scale.of_noise` for a typical row."""
        at_mean = np.mean(self._centre.noise(None, self._typical))
        return np.mean(draws.noise(None, self._typical), axis=0) / at_mean - 1 if at_mean else 0.0

    @cached_property
    def _centre(self) -> _Rowwise:
        return _Rowwise(self._of, self._scale, self._draws.whole.at_mean())

    @cached_property
    def _mean_rest(self) -> Array:
        return self._centre.rest(_ALL)

    @cached_property
    def _step(self) -> float:
        """The posterior sd of a typical row's η."""
        rows = self._of.population.rows.take(self._typical)
        return float(np.median(self._draws.whole.linear_predictor(rows).std(axis=1))) or 1e-6
