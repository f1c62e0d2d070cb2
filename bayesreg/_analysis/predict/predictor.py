"""What the draws say about rows: the linear predictor, a new observation, and the likelihood."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, cast

import numpy as np
from scipy.special import ndtri

from ..._core.additive_noise import AdditiveNoise
from ..._core.cumulative import Cumulative
from ..._core.joint import JointModel
from ..._core.observation import ObservationModel
from ..._core.two_parts import TwoParts
from ..._data.rows import Rows
from ..._data.x_sigma import X_SIGMA
from ..._engine.mode.quadratic import Mode
from ..._linalg import batched
from ..._linalg.sparse import is_sparse
from ..._util import streams
from ..._util.threads import parallel_map, slices
from ..._util.types import Array, Numeric, Values
from .quantiles import quantiles, tail_quantiles, tails_of_sum


class Summary(NamedTuple):
    """The posterior of each row's mean, and then that of a new observation, which may be NaN."""

    mean: Array
    sd: Array
    lower: Array
    upper: Array
    obs_sd: Numeric = np.nan
    obs_lower: Numeric = np.nan
    obs_upper: Numeric = np.nan


@dataclass(frozen=True, eq=False)
class Predictor:
    """Posterior draws applied to rows.

    Results have a row for each row and a column for each draw.
    """

    joint: JointModel
    draws: Values  # These include any random effects.

    @classmethod
    def at_mode(cls, joint: JointModel, mode: Mode) -> Self:
        """Return the predictor whose one draw is the MAP. Every hyperparameter must be fixed."""
        values = {"intercept": mode.intercept, "coef": mode.coef, **mode.effects}
        values |= joint.likelihood.hyperparameters
        return cls(joint, {name: np.asarray(value)[None, None] for name, value in values.items()})

    @property
    def model(self) -> ObservationModel:
        return self.joint.likelihood

    @property
    def noise(self) -> AdditiveNoise:
        """The model. Valid only if its kind is not linked."""
        return cast(AdditiveNoise, self.model)

    @property
    def two_parts(self) -> TwoParts:
        """The model. Valid only if its kind has a hurdle."""
        return cast(TwoParts, self.model)

    @property
    def cumulative(self) -> Cumulative:
        """The model. Valid only if its kind has levels."""
        return cast(Cumulative, self.model)

    def on(self, scale: str) -> Self:
        """Return the predictor for results on this scale. Thresholds leave η no intercept."""
        draws = self.model.reported(self.draws) if scale == "link" else self.draws
        return self if draws is self.draws else replace(self, draws=draws)

    @cached_property
    def values(self) -> Values:
        """Every parameter, fixed or drawn, with the chains concatenated."""
        drawn = {name: d.reshape(self.count, *d.shape[2:]) for name, d in self.draws.items()}
        return {"intercept": 0.0} | self.joint.fixed | drawn

    @property
    def count(self) -> int:
        chains, draws, _ = self.draws["coef"].shape
        return chains * draws

    def thinned(self, count: int) -> Self:
        """Return a predictor with at most `count` evenly spaced draws."""
        if count >= self.count:
            return self
        kept = np.linspace(0, self.count - 1, count).astype(int)
        return replace(self, draws={name: self.values[name][None, kept] for name in self.draws})

    def of_columns(self, at: Array) -> Self:
        """Return the predictor of the part of η that these columns of X give, with no intercept."""
        draws = {name: part for name, part in self.draws.items() if name != "intercept"}
        return replace(self, draws=draws | {"coef": draws["coef"][..., at]})

    def at_mean(self) -> Self:
        """Return the predictor whose one draw is the posterior mean."""
        means = {name: part.mean(axis=(0, 1), keepdims=True) for name, part in self.draws.items()}
        return replace(self, draws=means)

    def totals(
        self, rows: Rows, weights: Array, subgroup: Array, count: int, at: Array | None = None
    ) -> Array:
        """Return weighted sums of η by subgroup and draw, without drawing each row's η.

        Each weight belongs to one of `count` subgroups, and to the row at its position in `at`.
        """
        from scipy.sparse import csc_array

        n = len(rows.X)
        if at is None:
            sums = csc_array((weights, subgroup, np.arange(n + 1)), (count, n))
        else:
            sums = csc_array((weights, (subgroup, at)), (count, n))

        def times(matrix: Any) -> Array:
            return (sums @ matrix.csr).toarray() if is_sparse(matrix) else sums @ matrix

        total = times(rows.X) @ self.values["coef"].T + times(rows.offset[:, None])
        total += np.bincount(subgroup, weights, count)[:, None] * self.values["intercept"]
        if rows.unseen:
            total += times(rows.unseen.X) @ rows.unseen.draws
        if rows.level is None:
            return total
        owner, columns = np.repeat(np.arange(n), np.diff(sums.indptr)), iter(rows.varying.T)
        for k, (term, level) in enumerate(zip(self.joint.groups.terms, rows.level.T, strict=True)):
            new = np.unique(level[level < 0])
            codes = np.where(level < 0, term.levels + np.searchsorted(new, level), level)
            width = term.levels + len(new)
            cells = sums.indices.astype(int) * width + codes[owner]
            for site, of_new in zip(term.sites, self.effects_of(k, new), strict=True):
                by_level = np.bincount(cells, sums.data * next(columns)[owner], count * width)
                known, others = np.hsplit(by_level.reshape(count, width), [term.levels])
                total += known @ self.values[site].T + others @ of_new
        return total

    def blocks(self, n: int, values: int = 2**17) -> list[slice]:
        """Return slices of n rows that each take about `values` numbers for all draws."""
        return slices(n, values // self.count)

    @cached_property
    def mean_coef(self) -> Array:
        return self.values["coef"].mean(axis=0)

    @cached_property
    def mean_effects(self) -> Values:
        return {site: self.values[site].mean(axis=0) for site in self.joint.groups.sites}

    @cached_property
    def roots(self) -> list[Array]:
        """The factor Λ of each grouping, with a last axis for the draws."""
        roots = map(np.atleast_3d, self.joint.groups.roots(self.values))
        return [np.broadcast_to(root, (*root.shape[:2], self.count)) for root in roots]

    @cached_property
    def _by_column(self) -> Array:
        """The coefficients in the layout that a sparse product needs, to save copying them."""
        return np.ascontiguousarray(self.values["coef"].T)

    def mean_linear_predictor(self, rows: Rows) -> Array:
        """Return the posterior mean of η. The prior of an unseen level is centred at zero."""
        if X_SIGMA in rows.columns:  # η is then not linear in the parameters.
            few = self.thinned(max(50, 2**22 // len(rows.X)))
            parts = (rows.take(block) for block in few.blocks(len(rows.X)))
            return np.concatenate([few.linear_predictor(part).mean(axis=1) for part in parts])
        eta = np.mean(self.values["intercept"]) + rows.X @ self.mean_coef + rows.offset
        if rows.level is not None:
            eta += self.joint.groups.contribution(self.mean_effects, rows.level, rows.varying)
        return eta + rows.conditional[0].mean(axis=1) if rows.conditional else eta

    def linear_predictor(self, rows: Rows) -> Array:
        eta = rows.X @ (self._by_column if is_sparse(rows.X) else self.values["coef"].T)
        eta += self.values["intercept"]
        if rows.unseen:
            eta += rows.unseen.X @ rows.unseen.draws
        if rows.level is not None:
            eta += self.of_groups(rows)
        if rows.conditional:
            eta += rows.conditional[0]
        if X_SIGMA in rows.columns:
            eta += self.model.shift(self.values, rows.against_draws())
        return eta + rows.offset[:, None] if rows.offset.any() else eta

    def errors(self, rows: Rows) -> Array:
        """Return y − η."""
        return rows.y[:, None] - self.linear_predictor(rows)

    def of_groups(self, rows: Rows) -> Array:
        """Return what the random effects add to the linear predictor."""
        total, columns = np.zeros((len(rows.level), self.count)), iter(rows.varying.T)
        for k, level in enumerate(rows.level.T):
            present, at = np.unique(level, return_inverse=True)
            for effect in self.effects_of(k, present):
                total += next(columns)[:, None] * effect[at]
        return total

    def effects_of(self, k: int, levels: Array) -> Array:
        """Return the k-th grouping's effects by (effect, level, draw).

        New levels are reproducible.
        """
        sites, known = self.joint.groups.terms[k].sites, np.maximum(levels, 0)
        effects = np.array([self.values[site].take(known, axis=1).T for site in sites])
        if len(new := np.flatnonzero(levels < 0)):
            even = np.tile(ndtri((np.arange(self.count) + 0.5) / self.count), (len(sites), 1))
        for j in new:
            z = streams.fixed([k, -levels[j]]).permuted(even, axis=1)
            effects[:, j] = batched.applied(self.roots[k], z)
        return effects

    def scale(self, rows: Rows) -> Array:
        """Return the noise scale, in a shape that broadcasts against η."""
        return np.atleast_2d(self.model.scale(self.values, rows.against_draws()))

    def trial_means(self, rows: Rows, eta: Array | None = None) -> Array:
        """Return the mean of a single trial."""
        eta = self.linear_predictor(rows) if eta is None else eta
        return self.model.trial_mean(eta, self.values, rows.against_draws())

    def observations(self, rows: Rows, random: np.random.Generator) -> Array:
        eta = self.linear_predictor(rows)
        return self.model.sample(random, eta, self.values, rows.against_draws())

    def log_likelihood(self, rows: Rows, eta: Array | None = None) -> Array:
        """Return the log likelihood of one copy of each row."""
        eta = self.linear_predictor(rows) if eta is None else eta
        return self.model.log_density(eta, self.values, rows.against_draws())

    def comparison(self, rows: Rows, eta: Array) -> tuple[Array, Array, Array]:
        """Return each row's randomised PIT, its expected response, and its completed response."""
        model, arguments = self.model, (eta, self.values, rows.against_draws())
        return model.pit(*arguments), model.mean(*arguments), model.completed(*arguments)

    def noise_variance(self, rows: Rows) -> Array:
        """Return draws of the noise's variance on the scale of η, averaged over these rows."""
        eta, columns = self.linear_predictor(rows), rows.against_draws()
        return self.model.latent_variance(eta, self.values, columns) * np.ones(self.count)

    def held_out_scores(self, rows: Rows) -> tuple[Array, Array, Array]:
        """Return the log density by draw, the prediction and the response of held-out rows."""
        model, eta, columns = self.model, self.linear_predictor(rows), rows.against_draws()
        density = self.log_likelihood(rows, eta)
        observed = model.completed(eta, self.values, columns).mean(axis=1)
        if model.normal_errors:
            # Where the noise is narrow beside the spread of η, few draws come near y, and their
            # mean density is far too low. η is then taken to be Gaussian.
            scale, sd = self.scale(rows), eta.std(axis=1, ddof=int(self.count > 1), keepdims=True)
            if (few := sd[:, 0] > 0.3 * scale.mean(axis=1)).any():
                few &= np.exp(density - density.max(axis=1, keepdims=True)).sum(axis=1) < 10
                wider = replace(columns, conditional=(0 * sd, np.hypot(scale, sd)))
                density[few] = model.log_density(eta.mean(axis=1, keepdims=True), {}, wider)[few]
        return density, model.mean(eta, self.values, columns).mean(axis=1), observed

    @cached_property
    def even_noise(self) -> Array:
        """Evenly spaced quantiles of the noise, assigned to the draws in a fixed random order.

        Every row gets the same ones, so its interval does not depend on the other rows.
        """
        ranks = streams.fixed().permutation(self.count)
        return self.noise.standard_quantile((ranks + 0.5) / self.count, self.values)

    def summarize(
        self,
        rows: Rows,
        tails: tuple[float, float],
        observation: bool,
        many: bool = False,
        link: bool = False,
    ) -> Summary:
        """Summarise each row's mean, and with `observation` a new observation too.

        With `link`, η replaces the mean. For `many` rows the limits are found in float32, to about
        a millionth of an sd.
        """
        table = np.empty((len(rows.X), len(Summary._fields)))
        linear = link or not self.model.kind.linked

        def fill(block: slice) -> None:
            if linear:
                summary = self._linear_summary(rows.take(block), tails, observation, many)
            else:
                summary = self._linked_summary(rows.take(block), tails, observation)
            table[block] = np.column_stack(np.broadcast_arrays(*summary))

        parallel_map(fill, self.blocks(len(rows.X), 2**20 if linear else 2**17), most=8)
        return Summary(*table.T)

    def _linear_summary(
        self, rows: Rows, tails: tuple[float, float], observation: bool, many: bool
    ) -> Summary:
        mean = self.mean_linear_predictor(rows)
        deviations, sd = self._deviations(rows, mean[:, None], many)
        new: tuple[Array, ...] = ()
        if observation:
            obs_sd = self._observation_sd(rows, mean[:, None], sd)
            errors = self.scale(rows) * self.even_noise
            errors = errors.astype(deviations.dtype) if _fits_float32(obs_sd) else errors
            new = obs_sd, *(mean + tails_of_sum(deviations, errors, tails).T)
        return Summary(mean, sd, *(mean + tail_quantiles(deviations, tails).T), *new)

    def _linked_summary(self, rows: Rows, tails: tuple[float, float], observation: bool) -> Summary:
        means = self.trial_means(rows, eta := self.linear_predictor(rows))
        mean, sd = means.mean(axis=1), means.std(axis=1, ddof=int(self.count > 1))
        new: tuple[Array, ...] = ()
        if observation:
            limits = self._drawn_limits(rows, eta, mean[:, None], tails)
            new = self._observation_sd(rows, eta, sd), *limits.T
        return Summary(mean, sd, *quantiles(means, tails).T, *new)

    def _observation_sd(self, rows: Rows, eta: Array, sd: Array) -> Array:
        """Add the noise to the `sd` of the mean."""
        noise = np.atleast_2d(self.model.variance(eta, self.values, rows.against_draws()))
        return np.sqrt((rows.trials * sd) ** 2 + noise.mean(axis=1))

    def _drawn_limits(
        self, rows: Rows, eta: Array, mean: Array, tails: tuple[float, float]
    ) -> Array:
        """Return the limits of a new observation, which are whole numbers if it is.

        Every row uses the same seed, so other rows do not affect it.
        """
        if "trials" in self.model.columns and np.all(rows.trials == 1):
            return 1.0 * (1 - mean < tails)
        trials, drawn = np.broadcast_to(rows.trials, len(eta)), []
        for i, draws in enumerate(eta):
            row = Rows(None, Z=None if rows.Z is None else rows.Z[i], columns={"trials": trials[i]})
            drawn.append(self.model.sample(streams.fixed(), draws, self.values, row))
        return np.sort(drawn, axis=1)[:, np.ceil(np.array(tails) * self.count).astype(int) - 1]

    def _deviations(self, rows: Rows, mean: Array, many: bool) -> tuple[Array, Array]:
        """Return the draws of the linear predictor less their mean, and their sd."""
        dof = max(self.count - 1, 1)
        narrow = isinstance(rows.X, np.ndarray) and 4 * rows.X.shape[1] < self.count
        is_plain = not (rows.unseen or rows.conditional or X_SIGMA in rows.columns)
        if many and narrow and is_plain and rows.level is None:
            root, basis = self._whitened
            along = rows.X @ root[1:] + root[0]
            if _fits_float32(sd := np.linalg.norm(along, axis=1) / dof**0.5):
                return along.astype(np.float32) @ basis, sd
        eta = self.linear_predictor(rows)
        eta -= mean
        sd = np.sqrt(np.einsum("ij,ij->i", eta, eta) / dof)
        return eta.astype(np.float32) if many and _fits_float32(sd) else eta, sd

    @cached_property
    def _whitened(self) -> tuple[Array, Array]:
        """The centred draws of (b, θ), factorised as root·basis.

        An orthonormal basis is safe in float32, since the terms of a product with it cannot cancel,
        however collinear the columns are.
        """
        intercept = np.broadcast_to(self.values["intercept"], self.count)
        draws = np.column_stack([intercept, self.values["coef"]])
        basis, root = np.linalg.qr(draws - draws.mean(axis=0))
        return root.T, np.ascontiguousarray(basis.T, np.float32)


def _fits_float32(sizes: Array) -> bool:
    return bool(np.all((sizes == 0) | ((sizes > 1e-25) & (sizes < 1e25))))
