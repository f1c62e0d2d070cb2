"""The rules that set the default priors. A saved fit is refitted under those that it had."""

from typing import NamedTuple

import numpyro.distributions as dist


class Defaults(NamedTuple):
    noise_floor: bool  # whether known noise is a lower bound on the size of a default scale
    dispersion: dist.Distribution
    levels_alike: bool = False  # whether a prior for a whole factor includes its first level
    smooths_by_spacing: bool = False  # whether a smooth's prior allows for wide gaps in its x


REVISIONS = {
    1: Defaults(noise_floor=False, dispersion=dist.Exponential(1.0, validate_args=False)),
    # The square root of the dispersion is exponential with mean 2. That favours the Poisson and
    # reaches past 100. A tail as heavy as a power would leave the posterior improper where there
    # are fewer non-zero counts than unpenalised parameters.
    2: Defaults(noise_floor=True, dispersion=dist.Weibull(4.0, 0.5, validate_args=False)),
}
"""The revisions of the defaults, by their numbers in saved fits. To change a default, add a
revision.
"""
REVISIONS[3] = REVISIONS[2]._replace(levels_alike=True, smooths_by_spacing=True)
