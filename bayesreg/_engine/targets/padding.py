"""Pad a plan to one of a few sizes, so that a table of a similar size is not compiled anew.

A padded coefficient or effect has a column of zeros, and is either integrated out or held at zero.
A shrunk one's prior density there is proportional to 1/s, which its share of the Jacobian cancels.
So padding only adds a constant to the log density.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from operator import methodcaller
from typing import Any

import jax
import numpy as np
from scipy.special import erfcx

from ..._core.columns import Columns
from ..._core.prior import NonSmoothPrior, Prior
from ..._core.random_effects import RandomEffects
from ..._util.types import Array, Values
from ..gaussian.approximation import padded
from ..gaussian.equations import MixedModelEquations
from ..gaussian.mixed import MixedApproximation
from ..gaussian.spectral import SpectralApproximation
from ..route import Data
from .absorbed import OTHERS, EffectsMarginalised
from .densities import FlatApproximation, KinkCorrection, Reparameterised, Target, WithEffects
from .planning import Plan
from .row_by_row import NonCentred

_COMPRESSED_WIDTHS = 4, 12
_WIDTHS = 2, *range(4, 32, 4)
_FINE_WIDTHS = range(2, 30, 2)  # for columns that add much to the cost of a step


def with_padding(plan: Plan) -> Plan:
    """Pad what the route asks for, except where that would stop XLA from fusing the kernel."""
    steps = [_shrunk_columns, _flat_columns] if plan.route.pads_columns else []
    steps += [_eliminated_levels, _crossed_levels] if plan.route.pads_levels else []
    for step in steps:
        wider = step(plan)
        plan = wider if wider.target.is_small or not plan.target.is_small else plan
    return plan


def _shrunk_columns(plan: Plan) -> Plan:
    target, columns = plan.target, plan.target.joint.prior.columns
    compressed, moved = plan.route.data is Data.COMPRESSED, isinstance(target, Reparameterised)
    if not len(columns.shrunk):
        return plan
    if compressed and not moved:  # θ is integrated out, so one column will serve.
        first = replace(columns, shrunk=columns.shrunk[:1], unit=np.ones(1), count=1)
        target = replace(target, unit=None if target.unit is None else first.unit)
        return plan._replace(target=_changed(target, Columns, lambda _: first))

    widths = _FINE_WIDTHS if isinstance(target, EffectsMarginalised) else _WIDTHS
    more = _shortfall(len(columns.proper), _COMPRESSED_WIDTHS if compressed else widths)
    # Rows whose length is a multiple of 64 would all compete for the same lines of the cache.
    if plan.route.single_precision and (len(columns.proper) + more) % 64 == 0:
        more += 16
    target = _with_shrunk(target, more)
    plan = _trimmed(plan._replace(target=target), ["coef"], np.full(more, columns.count))
    if not moved:
        return plan
    return _held(plan, np.full(more, len(plan.moving)), _log_density_at_zero(target.joint.prior))


def _with_shrunk(target: Target, more: int) -> Target:
    def longer(vector: Array, fill: float = 0.0) -> Array:
        return padded(vector, len(vector) + more, fill)

    def wider(matrix: Array, rows: int = 0) -> Array:
        return np.pad(matrix, [(0, rows), (0, more)])

    def spectral(old: SpectralApproximation) -> SpectralApproximation:
        rows = more if len(old.basis) == len(old.profile) else 0
        by_row = {n: np.pad(getattr(old, n), (0, rows)) for n in ("singular", "y", "pull")}
        by_column = {name: longer(getattr(old, name)) for name in ("profile", "offset")}
        return replace(old, basis=wider(old.basis, rows), **by_row, **by_column)

    def mixed(old: MixedApproximation) -> MixedApproximation:
        profile = longer(old.profile, 1.0)
        return replace(old, mean=longer(old.mean), profile=profile, offset=longer(old.offset))

    changes: dict[type, Callable[[Any], Any]] = {
        Columns: lambda old: old.padded(old.count + more),
        SpectralApproximation: spectral,
        MixedApproximation: mixed,
        MixedModelEquations: lambda old: old.with_shrunk(more),
        KinkCorrection: lambda old: KinkCorrection(longer(old.most, 1e-9), longer(old.column_norm)),
        FlatApproximation: lambda old: replace(old, slope=wider(old.slope)),
    }
    for kind, change in changes.items():
        target = _changed(target, kind, change)
    if target.unit is not None:
        target = replace(target, unit=longer(target.unit, 1.0))
    if isinstance(target, WithEffects):
        target = replace(target, mean=longer(target.mean))
    if isinstance(target, Reparameterised) and target.data:
        X, y = target.data["X"], target.data["y"]
        rows = more if target.flats is None and len(X) == len(X.T) else 0  # A factor stays square.
        target = replace(
            target, data=target.data | {"X": wider(X, rows), "y": np.pad(y, (0, rows))}
        )
    return target


def _flat_columns(plan: Plan) -> Plan:
    gaussian = plan.initial_fit.problem
    if plan.route.data is Data.COMPRESSED or not (count := len(gaussian.reduced.flat)):
        return plan
    more = _shortfall(count, _FINE_WIDTHS if plan.route.data is Data.ABSORBED else _WIDTHS)
    crossed = gaussian.levels.crossed if gaussian.levels else 0
    unknowns = np.full(more, crossed + gaussian.joint.intercept + count)
    target = _changed(plan.target, MixedModelEquations, lambda old: old.with_flats(more))
    if not isinstance(target, Reparameterised) or (flats := target.flats) is None:
        return _trimmed(plan._replace(target=target), [OTHERS], unknowns)

    mean, slope = (padded(part, count + more) for part in (flats.mean, flats.slope))
    flats = replace(flats, mean=mean, slope=slope, root=np.pad(flats.root, (0, more)))
    columns = np.full(more, count)
    data = target.data | {"X": np.insert(target.data["X"], columns, 0.0, axis=1)}
    target = replace(
        target, joint=target.joint.on_last_of(len(data["X"].T)), data=data, flats=flats
    )
    plan = _trimmed(plan._replace(target=target), ["coef"], columns)
    return _held(plan, target.coordinates.size + unknowns, 0.0)


def _eliminated_levels(plan: Plan) -> Plan:
    """Pad the levels that NUTS moves. Those that are integrated out are padded already."""
    if not isinstance(target := plan.target, NonCentred):
        return plan
    new = target.equations.padded()
    plan, start = plan._replace(target=replace(target, equations=new)), new.crossed + new.flats
    for k, (size, levels) in new.eliminated.shapes.items():
        plan, start = _with_levels(plan, k, levels, start), start + size * levels
    return plan


def _crossed_levels(plan: Plan) -> Plan:
    by_level, start = plan.initial_fit.problem.by_level, 0
    if by_level.crossed > _WIDTHS[-1]:
        return plan
    for k in by_level.others:
        size, levels = len(by_level.groups[k].effects), by_level.groups[k].size
        more = _shortfall(levels, _WIDTHS[1:])
        at = _ends(start, size, levels, more)
        target = _changed(plan.target, MixedModelEquations, methodcaller("with_crossed", k, at))
        plan = plan._replace(target=target)
        if isinstance(target, NonCentred):
            plan = _with_levels(plan, k, levels + more, start)
        else:
            plan = _trimmed(plan, [OTHERS], at)
        start += size * (levels + more)
    return plan


def _with_levels(plan: Plan, k: int, levels: int, start: int) -> Plan:
    """Give more levels to a grouping whose coordinates begin this far after the hyperparameters."""
    terms = list(plan.target.joint.groups.terms)
    term, terms[k] = terms[k], terms[k]._replace(levels=levels)
    target = _changed(plan.target, RandomEffects, lambda old: replace(old, terms=tuple(terms)))
    more = levels - term.levels
    plan = _trimmed(plan._replace(target=target), term.sites, np.full(more, term.levels))
    at = _ends(target.coordinates.size + start, len(term.effects), term.levels, more)
    return _held(plan, at, -np.log(2 * np.pi) / 2)


def _ends(start: int, effects: int, levels: int, more: int) -> Array:
    """Return the places at which to insert `more` levels after those of each effect."""
    return np.repeat(start + levels * np.arange(1, effects + 1), more)


def _held(plan: Plan, at: Array, log_density: float) -> Plan:
    """Insert coordinates that stay at zero, each of which adds this much to the log density."""
    log_padding = plan.log_padding + len(at) * log_density
    return plan._replace(moving=np.insert(plan.moving, at, False), log_padding=log_padding)


def _trimmed(plan: Plan, sites: Iterable[str], at: Array) -> Plan:
    """Return the plan whose `finish` first drops the entries that were inserted in these sites."""
    if not len(at):
        return plan
    inserted, inner = at + np.arange(len(at)), plan.finish

    def finish(draws: Values, count: int, random: np.random.Generator) -> Values:
        kept = {site: np.delete(draws[site], inserted, axis=1) for site in sites}
        return inner(draws | kept, count, random)

    return plan._replace(finish=finish)


def _changed(target: Target, kind: type, change: Callable[[Any], Any]) -> Target:
    """Apply a change to every part of the target that is of this kind."""
    return jax.tree.map(
        lambda part: change(part) if isinstance(part, kind) else part,
        target,
        is_leaf=lambda part: isinstance(part, kind),
    )


def _shortfall(count: int, small: Iterable[int]) -> int:
    """Return what rounds up to a `small` size, or else to a multiple of 8 or by under an eighth."""
    step = 2 ** max(count.bit_length() - 4, 3)
    return next((size - count for size in small if size >= count), -count % step)


def _log_density_at_zero(prior: Prior) -> float:
    """Return the log density at zero of a coefficient whose prior has a scale of 1."""
    l1, l2 = prior.rates if isinstance(prior, NonSmoothPrior) else (0.0, 1.0)
    return -float(np.log(np.sqrt(2 * np.pi / l2) * erfcx(l1 / np.sqrt(2 * l2)) if l2 else 2 / l1))
