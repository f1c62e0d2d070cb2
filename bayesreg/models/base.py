"""The models that users choose from. Each is an immutable set of options and holds no data."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

import jax
import numpy as np

from .. import priors
from .._analysis.fit import run_fit
from .._analysis.summary import NO_MAP
from .._core.hyper import IMPROPER_POWERS, checked, is_learned
from .._core.problem import Problem, Request, resolve
from .._core.refusals import check_learnable, check_size
from .._data.intake import read
from .._engine.mode.solve import depends_on_learned, with_plug_in_sigma
from .._engine.posterior.kernel import tracing
from .._engine.posterior.sample import Settings
from .._results.estimate import Estimate, estimate
from .._results.path import Path, trace_path
from .._results.posterior import Posterior
from .._util.errors import InputError, check_choice, check_count, warn
from .._util.threads import serial_blas
from ..model import regression
from .noise import Noise, NormalNoise
from .options import Options


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Model(Options):
    """y_i = b + x_i·θ + ε_i, with ε_i ~ Normal(0, σ²/ω_i) and a flat prior on the bias b.

    Every method takes its data as `(X, y)`, as `(formula, table)` or as one `Compressed`, and:

        row_sigma: Known standard deviations σ_i, so ω_i = 1/σ_i² and σ = 1.
        weights: Relative precisions ω_i. Zero drops a row.
        counts: How many times each row was seen.
        missing: "raise", or "drop" to leave out incomplete rows.

    The first three are arrays or the names of columns.
    """

    sigma: Any = None
    noise: Noise = NormalNoise()  # noqa: RUF009 (immutable)
    intercept: bool = True

    _prior: ClassVar[priors.Prior]

    def __post_init__(self) -> None:
        self._set("sigma", checked("sigma", self.sigma, *IMPROPER_POWERS))
        check_choice("intercept", self.intercept, True, False)
        self._set("intercept", bool(self.intercept))
        if not isinstance(self.noise, Noise):
            raise InputError(f"noise must be NormalNoise() or StudentNoise(), not {self.noise!r}.")

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        row_sigma: Any = None,
        weights: Any = None,
        counts: Any = None,
        missing: str = "raise",
        draws: int = 1000,
        chains: int = 4,
        warmup: int | None = None,
        seed: int = 0,
        progress: bool | str = "auto",
    ) -> Posterior:
        """The posterior, as `chains` × `draws` draws by NUTS.

        With `warmup=None`, a run of 2,000 draws or more that mixes badly is extended or restarted;
        `diagnostics.route` then says so. `progress="auto"` shows a bar on stderr after 1.5 s.
        """
        check_choice("progress", progress, "auto", True, False)
        settings = Settings(
            check_count("draws", draws, 1),
            check_count("chains", chains, 1),
            None if warmup is None else check_count("warmup", warmup, 0),
            check_count("seed", seed, 0),
            progress,
        )
        with serial_blas():
            problem = _problem(self._request(), X, y, row_sigma, weights, counts, missing, settings)
            return Posterior(run_fit(problem, settings))

    def map(
        self,
        X: Any,
        y: Any = None,
        *,
        row_sigma: Any = None,
        weights: Any = None,
        counts: Any = None,
        missing: str = "raise",
        seed: int = 0,
    ) -> Estimate:
        """The mode of (b, θ) given the hyperparameters.

        It samples only if something learned affects the mode, and then equals `fit().map_estimate`.
        """
        if self._prior.power is None:
            raise InputError(NO_MAP)
        settings = Settings(seed=check_count("seed", seed, 0))
        with serial_blas():
            problem = _problem(self._request(), X, y, row_sigma, weights, counts, missing)
            if not depends_on_learned(problem):
                return estimate(problem.holding(dict.fromkeys(problem.spec.learned, 1.0)))
            result = run_fit(problem, settings).estimate
        assert result is not None
        return result

    def path(
        self,
        X: Any,
        y: Any = None,
        *,
        row_sigma: Any = None,
        weights: Any = None,
        counts: Any = None,
        missing: str = "raise",
        penalties: Sequence[float] | None = None,
        seed: int = 0,
    ) -> Path:
        """The MAP and its cross-validated error over `penalties`, by default a grid of 100.

        `standardize="auto"` standardises only under the default prior and grid. A penalty for each
        feature is kept as a set of multipliers. `seed` deals the lasso's rows into folds.
        """
        request = self._request()
        if self._prior.power is None:
            raise InputError(NO_MAP)
        if not self.noise._plain or isinstance(request.prior_scale, tuple | dict):
            raise InputError(
                "A path takes plain Gaussian noise, and per-feature values as penalty."
            )
        default = penalties is None and request.penalty is None and request.prior_scale is None
        request = replace(
            request,
            penalty=request.penalty if isinstance(request.penalty, tuple | dict) else 1.0,
            prior_scale=None,
            scale_by_sigma=False,
            sigma=None,
            standardize=True if default and request.standardize == "auto" else request.standardize,
        )
        with serial_blas():
            problem = _problem(request, X, y, row_sigma, weights, counts, missing)
            return trace_path(problem, penalties, check_count("seed", seed, 0))

    def numpyro_model(
        self,
        X: Any,
        y: Any = None,
        *,
        row_sigma: Any = None,
        weights: Any = None,
        counts: Any = None,
        missing: str = "raise",
    ) -> tuple[Callable[..., None], dict[str, Any]]:
        """`(function, kwargs)`: the plain model in the user's units, for NumPyro's own tools.

        Its sites are `intercept`, `coef`, `y` and the learned hyperparameters. Pass `y=None`, and
        perhaps a new `X`, to predict.
        """
        if not jax.config.read("jax_enable_x64"):
            warn("JAX is in float32, too coarse for many regressions. Call numpyro.enable_x64().")
        problem = _problem(self._request(), X, y, row_sigma, weights, counts, missing)
        if problem.choices.plug_in_sigma:
            problem = with_plug_in_sigma(problem)
        check_learnable(problem.spec, problem.reduced, problem.schema.response)
        rows = problem.rows
        data = problem.equivalent_arguments(0.0) if rows is None else problem.model_arguments(rows)
        return regression, {"spec": problem.spec} | {k: v for k, v in data.items() if v is not None}

    def _request(self) -> Request:
        options = {field.name: getattr(self, field.name) for field in fields(self)}
        return Request(repr(self), self._prior, **options)


def _problem(
    request: Request,
    X: Any,
    y: Any,
    row_sigma: Any,
    weights: Any,
    counts: Any,
    missing: str,
    settings: Settings = Settings(),  # noqa: B008 (immutable)
) -> Problem:
    def check_width(columns: int) -> None:
        check_size(settings.chains * settings.draws, columns, request.prior.local)

    data, rows = read(
        X,
        y,
        check_width,
        row_sigma=row_sigma,
        weights=weights,
        counts=counts,
        missing=missing,
        noise_terms=request.noise.terms,
    )
    with tracing():
        return resolve(request, data, rows and rows.detached())


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LeastSquares(Model):
    """A flat prior on every coefficient. The MAP minimises Σ ω_i r_i².

    Under plain Gaussian noise σ has Jeffreys' prior, which gives the classical t intervals.

    Args:
        sigma: σ as a number, a NumPyro distribution, "jeffreys", "flat", or None for the default.
        noise: `NormalNoise(...)` or `StudentNoise(...)`.
        intercept: Whether there is a bias b.
    """

    _prior = priors.Flat()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Shrinking(Model):
    unpenalized: Sequence[str | int] = ()
    standardize: bool | str = "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set("unpenalized", self._names("unpenalized", self.unpenalized))
        check_choice("standardize", self.standardize, "auto", True, False)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Penalized(Shrinking):
    prior_scale: Any = None
    penalty: Any = None
    scale_by_sigma: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("scale_by_sigma", self.scale_by_sigma, True, False)
        self._set("scale_by_sigma", bool(self.scale_by_sigma))
        self._set("prior_scale", _per_feature("prior_scale", self.prior_scale, flat=np.inf))
        self._set("penalty", _per_feature("penalty", self.penalty, flat=0.0))
        if self.penalty is None:
            return
        for clash, reason in [
            (self.prior_scale is not None, "prior_scale, which says the same in other units"),
            (self.scale_by_sigma, "scale_by_sigma"),
            (not isinstance(self.sigma, float | None), "a learned sigma"),
            (not self.noise._plain, repr(self.noise)),
        ]:
            if clash:
                raise InputError(
                    "penalty is the textbook model, with plain Gaussian noise and both σ and s "
                    f"fixed. It cannot go with {reason}. Use prior_scale alone instead."
                )


def _per_feature(name: str, given: Any, flat: float) -> Any:
    """One hyperparameter, or numbers by position or by name. The value `flat` means unpenalised."""

    def number(value: Any) -> float:
        real = isinstance(value, numbers.Real) and not isinstance(value, bool)
        if real and (value == flat or 1e-150 <= float(value) <= 1e150):
            return float(value)
        raise InputError(
            f"{name} must be positive numbers ({flat:g} for unpenalised), not {value!r}."
        )

    if isinstance(given, Mapping) or (
        hasattr(given, "iloc") and given.index.inferred_type == "string"
    ):
        return {key: number(value) for key, value in given.items()}
    given = given.tolist() if hasattr(given, "tolist") else given
    if isinstance(given, list | tuple):
        return tuple(number(value) for value in given)
    if name == "penalty":
        return None if given is None else number(given)
    return given if is_learned(checked(name, given)) or given is None else float(given)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Ridge(Penalized):
    """θ_j ~ Normal(0, s²). The MAP minimises Σ ω_i r_i² + λ‖θ‖₂², with λ = σ²/s².

    Args:
        prior_scale: s as a number, one for each feature, a NumPyro distribution, or None for
            HalfCauchy(sd(y)/√p) on standardised columns.
        penalty: λ in place of s, as a number or one for each feature. σ is then fixed too: at
            `sigma`, or else at its estimate from the MAP's residuals.
        scale_by_sigma: Measure s in units of σ.
        sigma: σ as a number, a NumPyro distribution, "jeffreys", "flat", or None for a half-t₃
            with the scale of y.
        noise: `NormalNoise(...)` or `StudentNoise(...)`.
        unpenalized: Columns or terms that get the bias's flat prior.
        intercept: Whether there is a bias b.
        standardize: Whether the prior applies to columns of unit sd. "auto" says yes under the
            default prior, and no when `prior_scale` or `penalty` is given.
    """

    _prior = priors.Gaussian()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Lasso(Penalized):
    """θ_j ~ Laplace(0, s). The MAP minimises Σ ω_i r_i² + λ‖θ‖₁, with λ = 2σ²/s.

    The MAP has exact zeros; the posterior has none. The arguments are those of `Ridge`.
    """

    _prior = priors.Laplace()


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Horseshoe(Shrinking):
    """The regularised horseshoe: most coefficients near zero, and a few hardly shrunk at all.

    It has no MAP.

    Args:
        expected_nonzero: A guess at how many coefficients matter. By default half, up to 10.
        sigma, noise, unpenalized, intercept, standardize: As for `Ridge`.
    """

    expected_nonzero: float | None = None

    _prior = priors.Horseshoe()

    def __post_init__(self) -> None:
        super().__post_init__()
        expected = self.expected_nonzero
        if expected is not None and not (
            isinstance(expected, numbers.Real) and 0 < expected < np.inf
        ):
            raise InputError(f"expected_nonzero must be a positive number, not {expected!r}.")

    def _request(self) -> Request:
        return replace(super()._request(), scale_by_sigma=True)
