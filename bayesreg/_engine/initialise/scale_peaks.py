"""A grid search for the peaks, in σ and s, of the marginal posterior under a Gaussian prior."""

from typing import NamedTuple

import numpy as np

from ..._core.hyperparameters import is_learned, is_vague
from ..._core.joint import JointModel
from ..._util.types import Array, Values
from ..gaussian.bordered import BorderedApproximation
from ..gaussian.spectral import SpectralApproximation
from .hyperpriors import log_scale_prior

_NEGLIGIBLE = 12.0  # A peak this far below the highest, in log density, is ignored.
_VALLEY = 1.5  # NUTS crosses a shallower dip between two peaks by itself


class Peak(NamedTuple):
    sigma: float
    scale: float  # the common scale s, times σ if it is measured in those units


def peaks(
    joint: JointModel,
    approximation: SpectralApproximation | BorderedApproximation,
    dof: float,
    known: Values,
) -> list[Peak]:
    """Return the peaks that matter. `known` holds the hyperparameters that are not estimated."""
    sigma_site, scale_site = joint.likelihood.sigma_site, joint.prior.scale_site
    fixed, by_sigma = known.get(sigma_site), joint.prior.in_sigmas
    singular = (
        approximation.inner if isinstance(approximation, BorderedApproximation) else approximation
    ).singular
    total = float(sum(part.sum() for part in _along(approximation, np.zeros((1, 1)))[1:]))
    typical = fixed or np.sqrt(total / max(dof, 1)) or 1.0
    fixed_scale = known.get(
        scale_site, None if len(singular) and scale_site in joint.hyperparameters else 1.0
    )
    steps = np.exp(np.arange(-8.0, 32.0, 0.25))
    if fixed_scale is None:
        ratio = steps / (singular.max() or 1.0)
    elif by_sigma or not len(singular):
        ratio = np.array([fixed_scale])
    else:
        ratio = fixed_scale / typical * (np.ones(1) if fixed else steps)
    ratio = ratio[:, None]
    log_det = np.log1p((ratio * singular) ** 2).sum(axis=1, keepdims=True)
    custom, custom_y, squares = _along(approximation, ratio)
    priors = [
        None if n in known else joint.hyperparameters.get(n) for n in (sigma_site, scale_site)
    ]
    priors = [prior if is_learned(prior) and not is_vague(prior) else None for prior in priors]

    def height(sigma: Array) -> Array:
        """Return the log density of log σ and log s. Vague priors are treated like the defaults."""
        value = -0.5 * (log_det + squares / sigma**2) - (dof - 1) * np.log(sigma)
        for variance, part in zip(custom, custom_y, strict=True):
            value -= 0.5 * (np.log1p(variance / sigma**2) + part / (variance + sigma**2))
        if priors[0] is None:
            value -= 2 * np.log1p((sigma / typical) ** 2 / 3)
        else:
            value += log_scale_prior(priors[0], sigma)
        if priors[1] is not None:
            scale = np.broadcast_to(ratio if by_sigma else ratio * sigma, sigma.shape)
            value += log_scale_prior(priors[1], scale) + np.log(scale)
        elif fixed_scale is None:
            signal = (ratio * sigma) ** 2 * (singular @ singular or 1.0) / max(total, typical**2)
            value += 0.5 * np.log(signal) - np.log1p(signal)
        return value

    extra = []
    if fixed:
        sigma = np.full(ratio.shape, fixed)
    elif fixed_scale is not None and not by_sigma and len(singular):
        sigma = fixed_scale / ratio
    else:
        sigma = np.sqrt(np.maximum(squares, 1e-30 * typical**2) / max(dof - 1, 1))
        # The best σ has no formula, and may have two peaks.
        if len(custom) or priors != [None, None]:
            trial = typical / steps * np.ones_like(ratio)
            grid = height(trial)
            cells = [(grid[:, j].argmax(), j) for j in _summits(grid.max(axis=0))]
            extra = [Peak(trial[i, j], trial[i, j] * ratio[i, 0]) for i, j in cells]
            for width in (0, 0.25, 0.02):
                trial = sigma * np.exp(np.linspace(-width, width, 25)) if width else trial
                best = (height(trial) if width else grid).argmax(axis=1)
                sigma = np.take_along_axis(trial, best[:, None], axis=1)
    tops = [Peak(sigma[i, 0], sigma[i, 0] * ratio[i, 0]) for i in _summits(height(sigma)[:, 0])]
    return tops + [
        new for new in extra if all(abs(np.log(new.sigma / top.sigma)) > 0.5 for top in tops)
    ]


def _along(
    approximation: SpectralApproximation | BorderedApproximation, ratio: Array
) -> tuple[Array, Array, Array]:
    """Integrate the shrunk columns out at each ratio s/σ.

    This returns the variances that the custom priors give to y along some directions, the squares
    of y along those directions, and the rest of its sum of squares.
    """
    if isinstance(approximation, SpectralApproximation):
        none = np.empty((0, *ratio.shape))
        return none, none, approximation.total_squares(ratio)[:, None]
    inner, parts = approximation.inner, []
    for shrink in (1 + (ratio * inner.singular) ** 2) ** -0.5:
        rows = np.vstack(
            [np.c_[approximation.border, inner.y] * shrink[:, None], approximation.outside]
        )
        left, sds, _ = np.linalg.svd(rows[:, :-1], full_matrices=False)
        along = rows[:, -1] @ left
        rest = np.sum((rows[:, -1] - left @ along) ** 2) + inner.leftover
        parts.append([*sds**2, *along**2, rest])
    custom, custom_y, rest = np.split(np.transpose(parts)[..., None], [len(approximation.sd), -1])
    return custom, custom_y, rest[0]


def _summits(height: Array) -> list[int]:
    """Return the local maxima that are high enough, and have a valley before every higher one."""
    left, right = np.r_[-np.inf, height[:-1]], np.r_[height[1:], -np.inf]
    tops = {}
    for i in np.flatnonzero((height > left) & (height >= right)).tolist():
        # On many rows a peak is narrower than the grid's step, so a parabola gives its top.
        curvature = 2 * height[i] - left[i] - right[i]
        tops[i] = height[i] + (
            min((right[i] - left[i]) ** 2 / 8 / curvature, curvature) if curvature < 1e9 else 0
        )
    summits: list[int] = []
    for i in sorted(tops, key=lambda i: -tops[i]):
        dips = (height[min(i, j) : max(i, j)].min() for j in summits)
        if tops[i] > max(tops.values()) - _NEGLIGIBLE and all(d < tops[i] - _VALLEY for d in dips):
            summits.append(i)
    return summits[:3] or [0]
