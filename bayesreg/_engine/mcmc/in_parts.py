"""A posterior that is the product of two independent ones, each of which has its own sampler."""

import numpy as np

from ..._core.observation import SecondPart
from .convergence import Mixing, mixing
from .run import Run


def together(main: Run, second: Run, part: SecondPart) -> Run:
    """Pair the draws of the two parts. A pair has diverged if either of its draws has."""
    coef = second.draws["coef"] @ part.loadings.T
    statistics = second.statistics | main.statistics
    if main.statistics and second.statistics:
        statistics["diverging"] = main.statistics["diverging"] | second.statistics["diverging"]
        statistics["lp"] = main.statistics["lp"] + second.statistics["lp"]
    return main._replace(
        draws=main.draws | {part.site: coef},
        statistics=statistics,
        mixing=Mixing(*map(np.append, main.mixing, mixing(coef))),
        route=f"{main.route}. The hurdle was sampled apart, by {second.route}",
        warmup=main.warmup or second.warmup,
        notes=tuple(dict.fromkeys(main.notes + second.notes)),
        findings=main.findings + second.findings,
        exact=main.exact and second.exact,
    )
