"""The observation models for Gaussian and Student-t noise."""

from typing import Any, ClassVar

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from scipy import special

from ..._core.additive_noise import AdditiveNoise
from ..._core.correlated_normal import CorrelatedNormal
from ..._core.hyperparameters import HyperparameterDisplay, Start, bounds, is_learned
from ..._core.level_differences import LevelDifferences
from ..._core.observation import ObservationModel, factor
from ..._core.serialisation import describe
from ..._data.rows import Rows
from ..._data.schema import Schema
from ..._util.types import Array, Numeric, Values


class LocationScale(AdditiveNoise):
    """Row i has the scale √((σ · row_scale_i · exp(z_i·γ))² + τ²), where row_scale_i = 1/√ω_i."""

    sigma_site, scatter_site = "sigma", "scatter"
    formula: ClassVar[str]

    @property
    def keywords(self) -> set[str]:
        return super().keywords | {"row_scale", "Z", "row_axes"}

    @property
    def terms_site(self) -> str:
        return "noise_coef" if "noise_coef" in self.hyperparameters else ""

    def declare(
        self, mean: Numeric, noise: Values, y: Numeric, row_axes: Any = None, **arguments: Numeric
    ) -> None:
        if row_axes is None:
            return super().declare(mean, noise, y, **arguments)
        rows = Rows.from_arguments(y, **arguments)
        scale = self.scale(noise, rows, jnp)
        numpyro.sample("y", CorrelatedNormal(mean + rows.offset, scale, row_axes), obs=y)

    def scale(self, values: Values, rows: Rows, xp: Any = np) -> Numeric:
        if rows.conditional:
            return rows.conditional[1]
        scale = 1.0 if rows.absolute else values["sigma"]
        scale = scale if rows.weights is None else scale / xp.sqrt(rows.weights)
        if self.terms_site and not rows.absolute:
            scale = scale * xp.exp(rows.Z @ values["noise_coef"].T)
        if "scatter" in self.hyperparameters:
            scale = xp.sqrt(scale**2 + values["scatter"] ** 2)
        return scale

    def whitening(self, values: Values, rows: Rows) -> Any:
        if rows.row_cov is None:
            return None
        scale = self.scale(values, rows)  # These are the sds along the covariance's axes.
        return (rows.row_cov.axes * scale * (1 / scale[:, None])).tocsr()

    def residuals(self, eta: Array, values: Values, rows: Rows) -> Array:
        """Return the standardised residuals, whitened if the errors are correlated."""
        residuals = super().residuals(eta, values, rows)
        if (whitening := self.whitening(values, rows)) is None:
            return residuals
        # Rotating back gives V^−½·r, which is the whitening that stays closest to each row.
        return (
            rows.row_cov.axes.T @ (whitening @ residuals) if rows.row_cov else whitening @ residuals
        )

    def compressed(self, leftover: float, dof: float) -> ObservationModel:
        return _Compressed(self.hyperparameters, leftover, dof)

    def plain(self, values: Values) -> ObservationModel:
        return NormalErrors({"sigma": values["sigma"]})

    def guess(self, sigma: float, rows: Rows) -> Values:
        typical = sigma * np.average(rows.precisions, weights=rows.counts) ** -0.5
        guesses = {"sigma": sigma, "scatter": typical / 2, "nu": 5.0}
        return {
            name: guesses.get(name, np.zeros(prior.shape())) if is_learned(prior) else prior
            for name, prior in self.hyperparameters.items()
        }

    def heaviest(self, rows: Rows) -> tuple[Values, bool]:
        learned = {name for name, prior in self.hyperparameters.items() if is_learned(prior)}
        return self.guess(1.0, rows) | {"nu": self.least_df}, learned <= {"nu"}

    def refined(
        self, values: Values, residual: Array, rows: Rows, held: Values
    ) -> dict[str, Start]:
        """Alternate Fisher scoring for the scales with updates of the shape, a few times."""
        values, roots = dict(values), {}
        counts = rows.counts
        for _ in range(4):
            for name in ("sigma", "scatter", "noise_coef"):
                if not is_learned(self.hyperparameters.get(name)):
                    continue
                scale = self.scale(values, rows) * np.ones(len(residual))
                t = residual / scale
                if name == "noise_coef":  # `slope` is that of log scale_i
                    slope, vague = rows.Z, self.hyperparameters[name].scale ** -2
                    pull = -vague * values[name]
                else:
                    share = (values[name] / scale) ** 2 if name == "scatter" else np.ones(len(t))
                    slope, vague, pull = share[:, None], np.ones(1), np.ones(1)
                covariance = np.linalg.inv(2 * (slope.T * counts) @ slope + np.diag(vague))
                roots[name] = np.linalg.cholesky(covariance)
                step = covariance @ (counts * (self.weight(t, values) * t**2 - 1) @ slope + pull)
                step /= max(1.0, np.abs(slope @ step).max())
                if name not in held:
                    old = values[name]
                    values[name] = old + step if name == "noise_coef" else old * np.exp(step[0])
            values |= self._shape(residual / self.scale(values, rows), counts, held)
        starts = {name: Start(value, 0.5) for name, value in values.items()}
        for name, root in roots.items():
            vector = name == "noise_coef"
            starts[name] = Start(values[name], *((1.0, root) if vector else (root[0, 0],)))
        return starts

    def _shape(self, t: Array, counts: Array, held: Values) -> Values:
        return {}

    def displays(self, schema: Schema) -> dict[str, HyperparameterDisplay]:
        shown = {"sigma": HyperparameterDisplay(hidden=True)} if schema.known_noise else {}
        if self.terms_site:
            prior = self.hyperparameters["noise_coef"]
            sd = describe(getattr(prior, "scale", None))
            text = f"Normal(0, {sd}), which is 1 per sd of its term"
            if isinstance(prior, LevelDifferences):
                text += ", and correlated so that the levels of a factor are alike"
            shown["noise_coef"] = HyperparameterDisplay(
                text,
                "noise_term",
                schema.noise.names,
                "noise",
                subject="the coefficients of the log standard deviation",
                prior_in_words="standard Gaussian priors, on the scale of standardised terms",
            )
        return shown

    def statement(self, mean: str, schema: Schema) -> str:
        if schema.known_noise == "row_cov":
            scatter = " + scatter²·I" if "scatter" in self.hyperparameters else ""
            return f"MultivariateNormal({mean}, row_cov{scatter})"
        scale = "sigma"
        if "row_sigma" in schema.row_arguments:
            scale = "√(σ_i² + scatter²)" if "scatter" in self.hyperparameters else "σ_i"
        scale += " · exp((z_i − z̄)·noise_coef)" if self.terms_site else ""
        scale += " / √w_i" if "weights" in schema.row_arguments else ""
        return self.formula.format(mean=mean, scale=scale)


class NormalErrors(LocationScale):
    name, label = "normal", "Gaussian noise"
    formula = "Normal({mean}, {scale})"
    gaussian = normal_errors = True

    def distribution(self, eta: Numeric, values: Values, rows: Rows) -> dist.Distribution:
        return dist.Normal(eta, self.scale(values, rows, jnp))

    def standard_log_density(self, t: Array, values: Values) -> Array:
        return -0.5 * t**2 - 0.5 * np.log(2 * np.pi)

    def standard_cdf(self, t: Array, values: Values) -> Array:
        return special.ndtr(t)

    def standard_quantile(self, probability: Array, values: Values) -> Array:
        return special.ndtri(probability)

    def standard_sample(
        self, random: np.random.Generator, shape: tuple[int, ...], values: Values
    ) -> Array:
        return random.standard_normal(shape)

    def standard_variance(self, values: Values) -> Numeric:
        return 1.0

    def weight(self, t: Array, values: Values) -> Array:
        return np.ones_like(t)


class _Compressed(NormalErrors):
    leftover: Numeric
    dof: Numeric

    def declare(
        self, mean: Numeric, noise: Values, y: Numeric, row_axes: Any = None, **arguments: Numeric
    ) -> None:
        squares, sigma = (y - mean) @ (y - mean) + self.leftover, noise["sigma"]
        factor("y", -0.5 * squares / sigma**2 - self.dof * jnp.log(sigma))


def above_two() -> dist.Distribution:
    """Return the default prior on ν.

    Above 2 the variance is finite, and so is every predictive sd.
    """
    shift = dist.transforms.AffineTransform(2.0, 1.0, domain=dist.constraints.positive)
    return dist.TransformedDistribution(dist.Gamma(2.0, 0.1), shift)


class StudentErrors(LocationScale):
    name, label = "student", "Student-t noise"
    formula = "StudentT(ν, {mean}, {scale})"
    robust = True

    @property
    def least_df(self) -> float:
        nu = self.hyperparameters["nu"]
        return float(np.clip(2.0, *bounds(nu))) if is_learned(nu) else nu

    def distribution(self, eta: Numeric, values: Values, rows: Rows) -> dist.Distribution:
        return dist.StudentT(values["nu"], eta, self.scale(values, rows, jnp))

    def standard_log_density(self, t: Array, values: Values) -> Array:
        nu = values["nu"]
        return -(nu + 1) / 2 * np.log1p(t**2 / nu) - np.log(nu) / 2 - special.betaln(0.5, nu / 2)

    def standard_cdf(self, t: Array, values: Values) -> Array:
        return special.stdtr(values["nu"], t)

    def standard_quantile(self, probability: Array, values: Values) -> Array:
        return special.stdtrit(values["nu"], probability)

    def standard_sample(
        self, random: np.random.Generator, shape: tuple[int, ...], values: Values
    ) -> Array:
        return random.standard_t(values["nu"], shape)

    def standard_variance(self, values: Values) -> Numeric:
        with np.errstate(divide="ignore"):
            return values["nu"] / np.maximum(values["nu"] - 2, 0.0)

    def weight(self, t: Array, values: Values) -> Array:
        return (values["nu"] + 1) / (values["nu"] + t**2)

    def has_moment(self, order: float, values: Values) -> bool:
        """A Student-t has the moments below ν."""
        return bool(order == 0 or np.min(values["nu"]) > max(order, 2))

    def discounts(self, eta: Array, values: Values, rows: Rows) -> Array:
        return 1 / (1 + self.residuals(eta, values, rows) ** 2 / values["nu"])

    def _shape(self, t: Array, counts: Array, held: Values) -> Values:
        if "nu" in held:
            return {}
        grid = 2 + np.geomspace(0.05, 60, 12)
        fit = [counts @ self.standard_log_density(t, {"nu": nu}) for nu in grid]
        return {"nu": grid[np.argmax(fit + 2 * np.log(grid - 2) - 0.1 * grid)]}

    def displays(self, schema: Schema) -> dict[str, HyperparameterDisplay]:
        nu = self.hyperparameters["nu"]
        steps = getattr(nu, "transforms", ())
        shifted = [(getattr(t, "loc", None), getattr(t, "scale", None)) for t in steps] == [(2, 1)]
        text = f"2 + {describe(nu.base_dist)}" if shifted else None
        words = f"the prior {describe(nu.base_dist)}, shifted to begin at 2" if shifted else ""
        shown = HyperparameterDisplay(text, subject="the degrees of freedom", prior_in_words=words)
        return super().displays(schema) | {"nu": shown}
