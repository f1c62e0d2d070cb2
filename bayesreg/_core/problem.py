"""A model together with its data, in which every default and unit has been settled."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self, cast

import numpy as np

from .._data.design import Design
from .._data.encoding.encoding import Encoding
from .._data.encoding.grouping import INTERCEPT
from .._data.extrapolation import Extrapolation
from .._data.ranges import Range, Ranges, ranges_of
from .._data.rows import Rows
from .._data.schema import Schema
from .._data.statistics.by_level import MOST_SWEPT, ByLevel
from .._data.statistics.by_series import BySeries
from .._data.statistics.compressed import Compressed, SufficientStatistics
from .._data.statistics.partialled_out import PartialledOut
from .._data.statistics.unchanged import are_unchanged
from .._data.timeline import neighbours
from .._util.errors import InputError
from .._util.types import Array, Values
from .additive_noise import AdditiveNoise
from .columns import Columns
from .cumulative import Cumulative
from .hyperparameters import HyperparameterDisplay
from .joint import JointModel
from .kinds import Kind
from .observation import ObservationModel
from .penalty import Penalty
from .prior import Prior
from .random_effects import RandomEffects
from .treatment import Treatment


class Choices(NamedTuple):
    """What was decided on the user's behalf. Results state these choices."""

    call: str
    standardized: bool
    by_term: bool  # the columns of a term with a factor were standardised together
    one_scale: bool  # the prior has one scale, and not one for each feature
    plug_in_sigma: bool  # σ is estimated at the MAP and then held fixed


class Refittable(Protocol):
    """The part of a model that a fit needs in order to be refitted or projected."""

    def _problem_on(self, rows: Design) -> "Problem": ...

    def _unshrunk(self, columns: Columns) -> Prior: ...


class UnknownModel(NamedTuple):
    """A placeholder for a model that cannot be refitted, such as that of a projection."""

    reason: str


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything that the engine needs in order to find the MAP or to sample the posterior.

    Attributes:
        data: The sufficient statistics, and the schema that encodes new rows.
        rows: The training rows, or None if only their statistics were kept.
        joint: The NumPyro function with its arguments.
        reduced: The statistics with the flat parameters partialled out.
        noise_centre: What was subtracted from the noise terms to give `rows.Z`.
        choices: What was decided on the user's behalf.
        model: The user's model, for refitting.
        treatment: The column under study, if there is one.
        levels: The statistics of each level or series, if there are any and there are rows.
        stored_last_rows: For a saved fit without its rows, the `last_rows`.
        rows_edited: Whether the rows were given up, because the caller has since changed them.
    """

    data: Compressed
    rows: Design | None
    joint: JointModel
    reduced: PartialledOut
    noise_centre: Array
    choices: Choices
    model: Refittable | UnknownModel
    treatment: Treatment | None = None
    levels: ByLevel | None = None
    stored_last_rows: Rows | None = None
    rows_edited: bool = False

    @classmethod
    def of(cls, data: Compressed, rows: Design | None, joint: JointModel, *rest: Any) -> Self:
        reduced = PartialledOut.of(data._statistics, joint.prior.columns.proper, joint.intercept)
        kind = BySeries if joint.likelihood.correlation_site else ByLevel if joint.groups else None
        levels = kind(rows, data._statistics.origin) if rows and kind else None
        return replace(cls(data, rows, joint, reduced, *rest), levels=levels)

    def kept_for_later(self) -> Self:
        """Return the problem with its own copy of the few rows that forecasts need."""
        at_risk = self.rows and self.rows.borrowed and self.schema.timeline
        return replace(self, stored_last_rows=self.last_rows) if at_risk else self

    def verified(self) -> Self:
        """Return the user's problem, without its rows if they have been edited since the fit."""
        if not (self.rows and self.rows.borrowed) or are_unchanged(self.rows, self.statistics):
            return self
        return replace(self, rows=None, levels=None, rows_edited=True)

    def on(self, data: Compressed, rows: Design | None, joint: JointModel) -> Self:
        """Return a problem with the same choices and model, but this data and joint density."""
        return self.of(data, rows, joint, self.noise_centre, self.choices, self.model)

    @property
    def schema(self) -> Schema:
        return self.data._schema

    @property
    def statistics(self) -> SufficientStatistics:
        return self.data._statistics

    @property
    def names(self) -> list[str]:
        return list(self.schema.features.names)

    @cached_property
    def ranges(self) -> Ranges:
        """The range of each numeric predictor. The older saved formats lack them without rows."""
        return self.data._ranges or (ranges_of(rows) if (rows := self.verified().rows) else {})

    def extrapolation(self, ignored: Collection[str] = ()) -> Extrapolation:
        """Return a new count of the rows far outside the training data, in the other columns."""
        ranges, statistics = self.ranges, self.statistics
        if not ranges:  # The older saved formats have only the moments.
            mean, sd = statistics.origin + statistics.plain_mean, statistics.spread(True)
            reach = sd * np.sqrt(2 * np.log(max(statistics.count, 2)))
            plain = self.schema.features.plain_columns.items()
            ranges = {n: Range(mean[j] - reach[j], mean[j] + reach[j], sd[j]) for n, j in plain}
        ranges = {name: extent for name, extent in ranges.items() if name not in ignored}
        return Extrapolation(self.schema, ranges, statistics.count)

    @property
    def prior(self) -> Prior:
        return self.joint.prior

    @property
    def likelihood(self) -> ObservationModel:
        return self.joint.likelihood

    @property
    def kind(self) -> Kind:
        return self.likelihood.kind

    @property
    def noise(self) -> AdditiveNoise:
        """The likelihood. Valid only when it is additive noise and has no link function."""
        assert isinstance(self.likelihood, AdditiveNoise)
        return self.likelihood

    @property
    def cumulative(self) -> Cumulative:
        """The likelihood. Valid only if its kind has levels."""
        return cast(Cumulative, self.likelihood)

    @property
    def intercept_labels(self) -> list[str]:
        """The labels of the intercept in a summary, or of the thresholds that take its place."""
        if thresholds := self.schema.thresholds:
            return [f"(threshold {between})" for between in thresholds]
        return ["(intercept)"] if self.joint.intercept else []

    @cached_property
    def main_part(self) -> "Problem":
        """The regression of η alone. Under a hurdle, it has only the rows that are above zero."""
        return self.likelihood.main_part(self)

    @property
    def groups(self) -> RandomEffects:
        return self.joint.groups

    @property
    def columns(self) -> Columns:
        return self.prior.columns

    @property
    def displays(self) -> dict[str, HyperparameterDisplay]:
        shown = self.likelihood.displays(self.schema) | self.prior.displays(self.names)
        shown |= self.groups.displays()
        return {
            name: shown.get(name, HyperparameterDisplay()) for name in self.joint.hyperparameters
        }

    @property
    def sigma(self) -> float:
        """The noise sd σ. Valid only when σ is fixed and not learned."""
        return self.likelihood.sigma(self.likelihood.hyperparameters)

    @property
    def penalty(self) -> Penalty:
        """The penalty on all columns in the user's units. Every hyperparameter must be fixed."""
        (sigma, scale), columns = self.joint.scales(self.joint.hyperparameters), self.columns
        free = self.prior.penalty(scale * columns.unit, sigma).among(columns.count, columns.shrunk)
        return free if columns.positive is None else self.prior.non_negative(free, columns.positive)

    def adjusted(self, rows: bool = True) -> Self:
        """Return the problem that is solved, whose last columns are a treatment's fitted values.

        With `rows=False` the rows are dropped and not copied, unless the likelihood or the random
        effects need them.
        """
        if not (self.treatment and self.treatment.adjusted):
            return self
        count, design = self.treatment.directions.shape[1], self.rows
        names = (*self.names, *(f"(fitted {k + 1})" for k in range(count)))
        schema = replace(self.schema, features=Encoding(names))
        statistics = self.treatment.extended(self.statistics)
        if design is None or (self.likelihood.compresses and not (rows or self.groups)):
            design = None
        else:
            X = self.treatment.appended(design.X)
            design = replace(design, schema=schema, X=X, borrowed=False)
        prior = replace(self.prior, columns=self.columns.with_flat(len(names)))
        data = replace(self.data, _schema=schema, _statistics=statistics)
        joint = replace(self.joint, prior=prior)
        return self.on(data, design, joint)

    def folded(self, coef: Array) -> Array:
        """Convert the coefficients of `adjusted`, along the last axis, to those of this problem."""
        return self.treatment.folded(coef) if self.treatment and self.treatment.adjusted else coef

    def condition(self, values: Values) -> Self:
        """Return the same problem with these hyperparameters fixed."""
        return replace(self, joint=self.joint.condition(values))

    def rescaled(self, factor: float = 1.0, sigma: float | None = None) -> Self:
        """Return the problem with `factor` times the penalty, and with any other fixed `sigma`."""
        old, scale = self.joint.scales(self.joint.hyperparameters)
        joint = self.joint.condition({self.likelihood.sigma_site: sigma or old})
        if len(self.columns.shrunk):
            prior = self.prior.with_penalty(self.prior.penalty(scale, old) * factor, sigma or old)
            joint = replace(joint, prior=prior)
        return replace(self, joint=joint)

    def reweighted(self, weights: Any, response: Array | None = None) -> Self:
        """Return the problem with the statistics of other weights and of any working `response`."""
        rows = self.training
        rows = replace(rows, weights=weights * np.ones(len(rows.y)))
        if response is not None:
            rows = replace(rows, y=response, offset=0.0, columns={})
        statistics = SufficientStatistics.of(rows, self.statistics)
        levels = ByLevel(rows, statistics.origin) if self.groups else None
        return replace(self.with_statistics(statistics), levels=levels)

    @property
    def has_variance_components(self) -> bool:
        """Whether random effects, smooths or AR(1) errors add to the covariance of the rows."""
        return bool(self.groups or self.columns.smooth_scales or self.likelihood.correlation_site)

    @property
    def allows_sweeps(self) -> bool:
        """Whether its groupings can be drawn one at a time, from sums by level."""
        plain = self.likelihood.compresses and not self.training.row_cov
        intercepts = all(term.effects == (INTERCEPT,) for term in self.groups.terms)
        one_scale = not any(prior.shape() for prior in self.joint.learned.values())
        few_and_free = self.columns.count <= MOST_SWEPT and self.columns.positive is None
        return plain and intercepts and one_scale and few_and_free

    def as_gaussian(self, values: Values, residual: Array | None = None) -> Self:
        """Return the problem with the statistics of plain Gaussian noise, at these hyperparameters.

        That is exact for Gaussian errors. For others it has the same gradient at these residuals.
        """
        if isinstance(self.levels, BySeries):
            rho, gamma = values[self.likelihood.correlation_site], values.get(self.noise.terms_site)
            return self.with_statistics(self.levels.whitened(self.statistics, rho, gamma))
        if self.likelihood.compresses:
            return self
        return self.reweighted(self.noise.working_weights(values, self.training, residual))

    def with_smooths_at(self, values: Values) -> Self:
        """Return the problem with other guesses at the sds of its smooths, which stay learned."""
        return self.with_columns(self.columns.at(values))

    def with_columns(self, columns: Columns) -> Self:
        """Return the problem with other priors on the same columns."""
        joint = replace(self.joint, prior=replace(self.prior, columns=columns))
        if np.array_equal(columns.proper, self.columns.proper):
            return replace(self, joint=joint)
        return replace(self, joint=joint).with_statistics(self.statistics)

    def keeping_constrained(self) -> Self:
        """Return the problem as a sampler needs it, with no constrained column partialled out."""
        columns = self.columns.keeping(self.columns.constrained)
        return self if columns is self.columns else self.with_columns(columns)

    @cached_property
    def last_rows(self) -> Rows:
        """The last training row of each series, from which forecasts start."""
        if self.stored_last_rows is not None:
            return self.stored_last_rows
        rows = self.training
        followed = np.zeros(len(rows.y) + 1, bool)
        followed[neighbours(dict(rows.columns))[0]] = True
        return rows.take(np.flatnonzero(~followed[:-1]))

    def with_statistics(self, statistics: SufficientStatistics) -> Self:
        reduced = PartialledOut.of(statistics, self.columns.proper, self.joint.intercept)
        return replace(self, data=replace(self.data, _statistics=statistics), reduced=reduced)

    def custom_prior_rows(self, sigma: float) -> Array:
        """Get the custom Gaussian priors as extra rows of [X, y], which they are at a known σ."""
        columns = self.columns
        rows = np.zeros((len(columns.custom), columns.count + 1))
        rows[np.arange(len(rows)), columns.custom], rows[:, -1] = 1.0, columns.custom_mean
        return rows * (sigma / columns.custom_sd)[:, None]

    def shrunk_only(self, sigma: float) -> PartialledOut:
        """Partial out all but the shrunk columns, after adding the rows of the custom priors."""
        return self._partialled_out(self.columns.shrunk, sigma)

    def for_solver(self, sigma: float) -> PartialledOut:
        """Do the same but keep the constrained columns too, which have no linear solution."""
        return self._partialled_out(
            np.union1d(self.columns.shrunk, self.columns.constrained), sigma
        )

    def _partialled_out(self, kept: Array, sigma: float) -> PartialledOut:
        if not len(self.columns.custom) and len(kept) == len(self.reduced.kept):
            return self.reduced
        extra = self.custom_prior_rows(sigma)
        return PartialledOut.of(self.statistics, kept, self.joint.intercept, extra)

    @property
    def training(self) -> Design:
        """The training rows, or an error if the problem has only their statistics."""
        if self.rows_edited:
            raise InputError(
                "X was changed in place after the fit, which keeps no copy of an array this "
                "large. Fit again, or fit a copy."
            )
        if self.rows is None:
            raise InputError(
                "This needs the training rows, but this fit has none. It was fitted to compressed "
                "data, was saved without rows=True, or is a projection."
            )
        return self.rows

    @property
    def by_level(self) -> ByLevel:
        """The training rows' statistics for each level of the random effects."""
        return self.levels or ByLevel(self.training, self.statistics.origin)

    @property
    def refittable(self) -> Refittable:
        """The user's model, or an error that says why it is not known."""
        if isinstance(self.model, UnknownModel):
            raise InputError(self.model.reason)
        return self.model

    def equivalent(self, origin: Any) -> Rows:
        """Return O(p) artificial rows with the same Gaussian likelihood, measured from `origin`."""
        rows, weight, count = self.statistics.equivalent_rows(origin)
        return Rows(rows[:, :-1], rows[:, -1], float(count), weights=np.full(len(rows), weight))
