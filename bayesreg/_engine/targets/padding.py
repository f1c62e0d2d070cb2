"""Pad a target to one of a few sizes, so that a formula with one more column is not compiled anew.

A padded coefficient has a column of zeros, and is held at zero. Its prior density there is
proportional to 1/s, which its share of the Jacobian cancels, so the posterior is unchanged. That
needs the priors that the `Prior` declares, and so an edited function is not padded.
"""

from dataclasses import replace

import numpy as np

from ..._core.columns import Columns
from ..._core.joint import JointModel
from ..._util.types import Array
from ..gaussian.approximation import padded
from ..gaussian.spectral import SpectralApproximation
from .densities import Reparameterised, Smoothing, Target
from .mixed_models import CollapsedMixed


def of_spectral(target: Target, spread: Array) -> tuple[Target, Array]:
    """Pad a target on compressed data. The padded coordinates get a `spread` of zero."""
    columns = target.joint.prior.columns
    if not isinstance(target, Reparameterised):  # θ is integrated out, so one column will serve.
        first = replace(columns, shrunk=columns.shrunk[:1], unit=np.ones(1), count=1)
        unit = None if target.unit is None else first.unit
        return replace(target, joint=_with_columns(target.joint, first), unit=unit), spread

    spectral, smoothing = target.approximation, target.smoothing
    width = _width(columns.count, 4, 12)
    assert isinstance(spectral, SpectralApproximation)
    assert smoothing is not None
    rank = width if len(spectral.basis) == columns.count else len(spectral.basis)
    by_row = {name: padded(getattr(spectral, name), rank) for name in ("singular", "y", "pull")}
    by_column = {name: padded(getattr(spectral, name), width) for name in ("profile", "offset")}
    target = replace(
        target,
        joint=_with_columns(target.joint, columns.padded(width)),
        approximation=replace(
            spectral, basis=_grown(spectral.basis, rank, width), **by_row, **by_column
        ),
        smoothing=Smoothing(
            padded(smoothing.most, width, 1e-9), padded(smoothing.column_norm, width)
        ),
        data={"X": _grown(target.data["X"], rank, width), "y": padded(target.data["y"], rank)},
    )
    return target, padded(spread, len(spread) + width - columns.count)


def of_mixed(target: CollapsedMixed) -> CollapsedMixed:
    """Pad the columns of a mixed model, unless that would stop XLA from fusing its loop."""
    mixed, columns = target.approximation, target.joint.prior.columns
    count = _width(columns.count, 2, *range(4, 32, 4))
    effects, columns = mixed.effects.widened(count - columns.count), columns.padded(count)
    mixed = replace(
        mixed,
        effects=effects.for_fused_kernel(),
        mean=padded(mixed.mean, count),
        profile=padded(mixed.profile, len(columns.shrunk), 1.0),
        offset=padded(mixed.offset, count),
    )
    joint = _with_columns(target.joint, columns)
    wider = replace(target, joint=joint, approximation=mixed, unit=columns.unit)
    return wider if wider.fusable == target.fusable else target


def _width(count: int, *small: int) -> int:
    """Round up to one of the `small` sizes, or else to a multiple of 8 or by under an eighth."""
    rounded = count + -count % 2 ** max(count.bit_length() - 4, 3)
    return next((size for size in small if size >= count), rounded)


def _grown(matrix: Array, rows: int, columns: int) -> Array:
    return np.pad(matrix, [(0, rows - matrix.shape[0]), (0, columns - matrix.shape[1])])


def _with_columns(joint: JointModel, columns: Columns) -> JointModel:
    return replace(joint, prior=replace(joint.prior, columns=columns))
