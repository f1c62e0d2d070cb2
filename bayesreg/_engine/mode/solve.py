"""The MAP, which is the mode of (b, θ) and any random effects, given the hyperparameters."""

import numpy as np

from ..._core.level_pairs import LevelPairs
from ..._core.problem import Problem
from ..._util.errors import NonUniqueModeWarning, listed, warn
from .errors_in_x import scored_mode
from .newton import Newton
from .plug_in_sigma import with_plug_in_sigma
from .quadratic import Mode, least_squares
from .robust import highest_mode


def without_sampling(problem: Problem) -> Problem | None:
    """Return the problem with every hyperparameter fixed, if nothing learned affects its mode."""
    if modes := problem.likelihood.modes:
        problem = problem.condition(modes)
    # Priors whose scales are in the units of y make the mode depend on σ.
    joint, absolute = problem.joint, len(problem.columns.custom) or problem.groups
    if not joint.learned:
        return (
            with_plug_in_sigma(problem) if absolute or not problem.likelihood.gaussian else problem
        )
    if joint.learned.keys() == (gaps := joint.likelihood.rough_gaps).keys():
        return problem.condition(gaps)  # The search for the mode starts from these.
    only_sigma = list(joint.learned) == [joint.likelihood.sigma_site]
    if absolute or not problem.likelihood.gaussian or not only_sigma:
        return None
    one, two = (problem.condition(dict.fromkeys(joint.learned, sigma)) for sigma in (1.0, 2.0))
    return one if np.array_equal(one.penalty.weights, two.penalty.weights) else None


def find_mode(problem: Problem, near: Mode | None = None) -> Mode:
    """Find the mode of a problem whose hyperparameters are all fixed.

    Under robust noise there may be several. It is then the highest of those that reweighted least
    squares reaches from `near`, from the Gaussian-noise fit, and from high-breakdown fits.
    """
    mode = unfolded_mode(problem.adjusted(rows=False), near)
    mode = mode._replace(coef=problem.folded(mode.coef))
    first = LevelPairs.of(problem).first if len(mode.tied) else mode.tied
    if len(tied := np.setdiff1d(mode.tied, np.append(first, first + 1))):
        names, terms = problem.names, [problem.schema.features.term_of[j] for j in tied]
        warn(
            f"The lasso MAP is not unique: {listed(names[j] for j in tied)} are linearly "
            "dependent, and the estimate divides their effect as evenly as it can. "
            + (
                "For a factor, read the differences between levels, which are unique."
                if min(map(terms.count, terms)) > 1
                else "Interpret them together, or remove one."
            ),
            NonUniqueModeWarning,
        )
    return mode


def unfolded_mode(adjusted: Problem, near: Mode | None) -> Mode:
    """Choose the algorithm that the likelihood allows, and run it on an `adjusted` problem."""
    model = adjusted.likelihood
    if model.gaussian:  # The weights are known, so one least-squares fit is exact.
        plain = adjusted.as_gaussian(adjusted.joint.hyperparameters)
        return least_squares(plain, adjusted.penalty)[0]
    if model.true_predictors:  # The weights depend on θ.
        return scored_mode(adjusted, near)
    if model.robust:  # There may be several modes.
        return highest_mode(adjusted, near)
    return Newton(adjusted).mode()
