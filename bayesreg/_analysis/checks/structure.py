"""Checks that need no residuals, because the doubt lies in the model itself."""

import numpy as np

from ..._core.findings import Finding
from ..._core.remedies import Argument, Remedy, Terms
from ..._data.formula.editing import group_text
from ..._util.errors import listed
from ..fit import Fit
from .random_slopes import written_parts
from .trial import Trial

AFTER_SELECTION = Finding(
    "selection",
    "These intervals follow a selection that used the same data, so they may be too narrow, and "
    "each coefficient also carries the effects of the terms that were left out.",
    "Use the projection to predict, and report effects from the full model.",
)


def after_selection(fit: Fit, trial: Trial) -> Finding | None:
    return AFTER_SELECTION if fit.projected else None


def several_modes(fit: Fit, trial: Trial) -> Finding | None:
    shares = np.bincount(np.ravel(fit.run.statistics.get("mode", 0)).astype(int))
    if (count := np.sum(shares >= 0.01 * shares.sum())) < 2:
        return None
    return Finding(
        "modes",
        f"The posterior has {count} separate modes, and its mean may describe none of them.",
        "Report each mode. The draws of `mode` in to_arviz().sample_stats tell them apart.",
    )


def imputed_confounder(fit: Fit, trial: Trial) -> Finding | None:
    imputed = [fill.column for fill in fit.problem.schema.imputed]
    if not (imputed and fit.problem.treatment):
        return None
    finding = Finding(
        "imputation",
        f"Missing values in {listed(imputed, 5)} were imputed. If that is a confounder, it is not "
        f"adjusted for in those rows, which biases the effect of {fit.problem.treatment.name!r}.",
        "Compare with a fit without that column, or use multiple imputation.",
        imputed[0],
    )
    remedy = Remedy(
        (Argument("missing", "drop"),),
        "left out the rows with missing values, in place of imputing them",
        "Compare the two fits, or use multiple imputation.",
    )
    return trial.offer(finding, [remedy])


def unidentified_noise(fit: Fit, trial: Trial) -> Finding | None:
    """Count the random effects, as lme4 does. One for each row can mimic the noise."""
    problem = fit.problem
    if problem.kind.linked or problem.likelihood.sigma_site not in problem.joint.learned:
        return None
    for grouping in problem.schema.groups:
        effects = len(grouping.effects)
        if effects > 1 and problem.statistics.count <= effects * grouping.size:
            finding = Finding(
                "identification",
                f"{grouping.name!r} has {effects * grouping.size:,} random effects for "
                f"{problem.statistics.count:,.10g} rows, so the data cannot tell them from the "
                "noise. σ is not identified, and it and their sds reflect their priors.",
                "Keep fewer random effects, or give sigma as a number.",
                grouping.name,
            )
            remedy = Remedy(
                (Terms((group_text(grouping.by),), written_parts(grouping)),),
                f"kept only a random intercept for each {grouping.name}",
                "Or give sigma as a number.",
            )
            return trial.offer(finding, [remedy])
    return None
