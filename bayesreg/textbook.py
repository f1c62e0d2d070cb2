"""Ridge and the lasso as plain NumPyro models, to read, to copy and to run.

Nothing here depends on the rest of the package. Both functions run under NumPyro's `MCMC`, `SVI`
and `Predictive`. Given the same `prior_scale`, `sigma` and `positive`, `Ridge` and `Lasso` have the
same posterior as these, and sample it faster.
"""

from typing import Any

from numpyro import plate, sample
from numpyro.distributions import (
    Distribution,
    Exponential,
    HalfNormal,
    ImproperUniform,
    Laplace,
    Normal,
    constraints,
)

__all__ = ["lasso", "ridge"]


def ridge(X: Any, y: Any = None, *, prior_scale: Any, sigma: Any, positive: bool = False) -> None:
    """y_i ~ Normal(b + x_i·θ, σ_i²), with θ_j ~ Normal(0, s²) and p(b) ∝ 1.

    Given s and σ_i, the mode minimises Σ r_i²/σ_i² + ‖θ‖₂²/s². With one σ, that is ridge regression
    with the penalty λ = σ²/s².

    Args:
        X: The predictors, as an array of shape (rows, features).
        y: The response, as an array of shape (rows,), or None to simulate it.
        prior_scale: The prior scale s, as a number, or a distribution under which it is learned.
        sigma: The noise sd, as a number, an array with a σ_i for each row, or a distribution.
        positive: Whether θ_j ≥ 0, which makes its prior the half-Normal.
    """
    if isinstance(sigma, Distribution):
        sigma = sample("sigma", sigma)
    if isinstance(prior_scale, Distribution):
        prior_scale = sample("prior_scale", prior_scale)
    intercept = sample("intercept", ImproperUniform(constraints.real, (), ()))  # never penalised
    with plate("features", X.shape[1]):
        coef = sample("coef", HalfNormal(prior_scale) if positive else Normal(0.0, prior_scale))
    with plate("rows", X.shape[0]):
        sample("y", Normal(intercept + X @ coef, sigma), obs=y)


def lasso(X: Any, y: Any = None, *, prior_scale: Any, sigma: Any, positive: bool = False) -> None:
    """y_i ~ Normal(b + x_i·θ, σ_i²), with θ_j ~ Laplace(0, s) and p(b) ∝ 1.

    Given s and σ_i, the mode minimises Σ r_i²/σ_i² + 2‖θ‖₁/s. With one σ, that is the lasso with
    the penalty λ = 2σ²/s.

    Args:
        X: The predictors, as an array of shape (rows, features).
        y: The response, as an array of shape (rows,), or None to simulate it.
        prior_scale: The prior scale s, as a number, or a distribution under which it is learned.
        sigma: The noise sd, as a number, an array with a σ_i for each row, or a distribution.
        positive: Whether θ_j ≥ 0, which makes its prior the exponential with mean s.
    """
    if isinstance(sigma, Distribution):
        sigma = sample("sigma", sigma)
    if isinstance(prior_scale, Distribution):
        prior_scale = sample("prior_scale", prior_scale)
    intercept = sample("intercept", ImproperUniform(constraints.real, (), ()))  # never penalised
    with plate("features", X.shape[1]):
        prior = Exponential(1 / prior_scale) if positive else Laplace(0.0, prior_scale)
        coef = sample("coef", prior)
    with plate("rows", X.shape[0]):
        sample("y", Normal(intercept + X @ coef, sigma), obs=y)
