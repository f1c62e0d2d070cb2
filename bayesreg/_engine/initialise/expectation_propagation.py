"""Expectation propagation, which finds the Gaussian that best replaces each coefficient's prior.

One Gaussian with the prior's variance fails under a strong penalty. A coefficient held near zero
then depends on the prior's kink, and a large one only on its slope, with no curvature at all.
"""

import numpy as np

from ..._core.prior import NonSmoothPrior, RoughEstimate
from ..._data.tables.row_values import LARGEST
from ..._linalg import whitened
from ..._util.types import Array, Values
from ..gaussian.spectral import SpectralApproximation
from ..targets.densities import KinkCorrection
from .result import InitialFit


def propagate(start: InitialFit, known: Values) -> InitialFit:
    """Refine a fit that was made under one Gaussian prior for all shrunk coefficients."""
    prior, reduced, (sigma, scale, *_) = start.problem.prior, start.shrunk_only, start.estimate
    assert isinstance(prior, NonSmoothPrior)
    unit = prior.columns.unit
    X = reduced.X * unit

    def kink(variance: Array) -> KinkCorrection:
        return KinkCorrection.of(variance, np.linalg.norm(X, axis=0))

    precision, shift = np.full(len(unit), 0.5), np.zeros(len(unit))  # of t = θ/(s·unit)
    for _ in range(60):
        sd, centre = precision**-0.5, shift / precision
        residual = (reduced.y - scale * X @ centre) / sigma
        w, left = whitened.moments(X * (scale / sigma * sd), residual)
        mean, used = centre + sd * w, float(np.sum(1 - left))
        if np.abs(mean).max() > LARGEST:  # On nearly singular data, rounding errors can run away.
            return start._replace(kink=kink(np.zeros(len(unit))))
        coef = scale * unit * mean
        # Divide each site out, multiply the true prior in, and match the moments. Beside a cavity
        # that is more precise than this limit, a site would be lost in rounding error.
        cavity = np.clip(precision * (1 / left - 1), 1e-6, 1e8)
        cavity_shift = mean * (cavity + precision) - shift
        target, variance, size = prior.tilted(cavity, cavity_shift)
        # A GLM's likelihood may fall steeply on one side. At a small s, a site with a slope and no
        # curvature would push the coefficient far into that side.
        steep = start.problem.likelihood.needs_newton
        least = 1 / np.maximum(2, np.abs(target)) if steep else 0.1 / (1 + target**2)
        wanted = np.clip(1 / variance - cavity, least, 10.0)
        change = np.abs(wanted - precision) / (cavity + precision)
        change = max(change.max(), np.max(np.abs(target - mean) / np.sqrt(variance)) / 3)
        precision += 0.6 * (wanted - precision)
        shift += 0.6 * (target * (cavity + wanted) - cavity_shift - shift)

        old_sigma, old_scale = sigma, scale
        if start.problem.likelihood.sigma_site not in known:
            # MacKay's update, for the mode of log σ: that of σ itself may be zero on wide data.
            estimate = np.sqrt((reduced.squares(coef) + sigma**2) / max(reduced.dof - used, 0.1))
            sigma = float(np.clip(estimate, sigma / 1.5, sigma * 1.5))
        if prior.scale_site in known:
            scale = prior.scale(known, sigma)
        else:
            scale *= float(np.clip((size.sum() + 1) / (len(size) + 1), 0.5, 2))
        if max(change, abs(sigma / old_sigma - 1), abs(scale / old_scale - 1)) < 0.03:
            break
    root = np.sqrt(precision)
    return start._replace(
        estimate=RoughEstimate(sigma, scale, coef, used),
        spectral=SpectralApproximation.of(
            reduced.X, reduced.y, reduced.leftover, unit / root, shift / root
        ),
        kink=kink(variance),
    )
