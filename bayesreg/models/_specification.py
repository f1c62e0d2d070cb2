"""The options that all models share, and the problem that they make of a table."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from copy import copy
from dataclasses import fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from .._core import refusals
from .._core.call import Call
from .._core.columns import Columns
from .._core.prior import Prior
from .._core.problem import Problem
from .._core.tracing import float64
from .._data.design import Design
from .._data.encoding.encoding import MAX_COLUMNS
from .._data.intake import read
from .._data.row_columns import row_arguments
from .._data.statistics.compressed import Compressed
from .._engine.mcmc.run import Settings
from .._engine.mode.separation import check_overlap
from .._util.errors import InputError, check_choice, check_count, unknown_name
from .._util.types import Array, Values
from . import CATALOGUE, model_class
from ._bases import settle_bases
from ._changes import Changeable
from ._defaults import REVISIONS
from ._groups import group_scale
from ._options import checked_hyperparameter, custom_priors, one_name
from ._positive import constrained_terms, contrasted_columns
from ._resolve import Shrinkage, Sizes, resolve, with_reference_levels
from ._response import IMPROPER_POWERS, check_arguments, check_options, reading_of
from ._treatment import resolve_with_treatment
from .hurdle import Hurdle
from .noise import Noise, NormalNoise


class Specification(Changeable, ABC):
    """An immutable set of options, which holds no data."""

    family: str | Hurdle = "gaussian"
    sigma: Any = None
    dispersion: Any = None
    noise: Noise = NormalNoise()
    intercept: bool = True
    priors: Mapping[str, Any] | None = None
    treatment: str | int | None = None
    group_scale: Any = None

    _most_columns: ClassVar[int] = MAX_COLUMNS
    _revision: ClassVar[int] = max(REVISIONS)  # of the default priors

    def __new__(cls, *_: Any, **options: Any) -> Self:
        """Refuse an option that this model lacks, and name the models that have it."""
        own = _options_of(cls)
        if (name := next((name for name in options if name not in own), None)) is None:
            return super().__new__(cls)
        owners = [kind for key, kind in CATALOGUE.items() if name in _options_of(model_class(key))]
        if not owners:
            raise TypeError(str(unknown_name(f"{cls.__name__} option", name, own)))
        raise TypeError(
            f"{cls.__name__} does not take {name!r}. These models do: {', '.join(owners)}."
        )

    def __post_init__(self) -> None:
        self._set("sigma", checked_hyperparameter("sigma", self.sigma, *IMPROPER_POWERS))
        self._set("dispersion", checked_hyperparameter("dispersion", self.dispersion))
        check_choice("intercept", self.intercept, True, False)
        self._set("intercept", bool(self.intercept))
        self._set("priors", custom_priors(self.priors))
        self._set("treatment", one_name("treatment", self.treatment))
        self._set("group_scale", group_scale(self.group_scale))
        if not isinstance(self.noise, Noise):
            raise InputError(
                f"noise must be NormalNoise(), StudentNoise() or AR1Noise(), not {self.noise!r}."
            )
        check_options(self)

    @staticmethod
    @abstractmethod
    def _kind() -> type[Prior]: ...

    @abstractmethod
    def _shrinkage(self) -> Shrinkage: ...

    @abstractmethod
    def _prior(self, columns: Columns, strengths: Values, sizes: Sizes) -> Prior:
        """Build the prior.

        `strengths` are those of `_shrinkage`, as numbers or one for each column.
        """

    def _with_revision(self, revision: int) -> Self:
        """Return the same model under the default priors with which a saved fit was made."""
        if revision not in REVISIONS:
            raise ValueError(f"its default priors are of the unknown revision {revision!r}")
        model = copy(self)
        model._set("_revision", revision)
        return model

    def _problem_of(self, call: Call) -> Problem:
        settings, missing = settings_of(call.arguments), call.arguments.get("missing", "raise")
        draws, rows = settings.draws * settings.chains, row_arguments(call.arguments)
        by_position = call.schema is not None and not call.schema.named
        return self._problem(*call.data, missing, draws, by_position=by_position, **rows)

    def _checked_problem(self, call: Call) -> Problem:
        """Return the problem of a call, or raise any refusal that would come before its draws."""
        problem = self._problem_of(call)
        refusals.check_learnable(problem.adjusted(rows=False))
        return problem

    def _check_arguments(self, call: Call) -> None:
        """Refuse whatever can be refused of a call without reading its data."""
        check_arguments(self, call.formula, row_arguments(call.arguments))

    def _problem(
        self,
        X: Any,
        y: Any,
        missing: str = "raise",
        draws: int = Settings.chains * Settings.draws,
        to_fit: bool = True,
        by_position: bool = False,
        **arguments: Any,
    ) -> Problem:
        """Read the data. With `by_position`, new rows may be an array, as the table once was."""

        def check_width(columns: int) -> None:
            refusals.check_draws(draws, columns)
            if columns > self._most_columns:
                raise InputError(
                    f"{type(self).__name__}'s limit is {self._most_columns:,} columns, and the "
                    f"design has {columns:,}. Select fewer, or use Ridge or Lasso."
                )

        rows = row_arguments(arguments)
        check_arguments(self, X, rows)
        data, design = read(X, y, check_width, **rows, missing=missing, **reading_of(self))
        if by_position and design:
            design = replace(design, schema=replace(design.schema, named=False))
            data = replace(data, _schema=design.schema)
        data, design = settle_bases(self, data, design)
        flat = np.zeros(len(data._schema.features.names), bool)
        problem = self._resolved(data, design and design.detached(), flat)
        if to_fit:
            check_overlap(problem)
        refusals.check_draws(draws, problem.groups.count, "random effects")
        return problem.kept_for_later()

    @staticmethod
    def _unshrunk(columns: Columns) -> Prior:
        """Return the flat prior of a projection, whose coefficients have no prior of their own."""
        return model_class("least-squares")._kind()({}, columns)

    def _problem_on(self, rows: Design) -> Problem:
        """Return the problem for some of a fit's rows, with every default learned again."""
        data, flat = with_reference_levels(Compressed._of(rows))
        features = data._schema.features  # A constrained factor loses a level too, flat or not.
        flat &= ~contrasted_columns(
            constrained_terms(self, features, np.zeros_like(flat)), features
        )
        problem = self._resolved(data, rows, flat, quiet=True)
        check_overlap(problem)
        return problem

    def _resolved(
        self, data: Compressed, rows: Design | None, flat: Array, quiet: bool = False
    ) -> Problem:
        resolver = resolve if self.treatment is None else resolve_with_treatment
        with float64():  # Some of NumPyro's distributions compute with JAX as they are built.
            return resolver(self, data, rows, flat, quiet)


def settings_of(arguments: Mapping[str, Any]) -> Settings:
    given = vars(Settings()) | dict(arguments)
    check_choice("progress", given["progress"], "auto", True, False)
    return Settings(
        check_count("draws", given["draws"], 1),
        check_count("chains", given["chains"], 1),
        None if given["warmup"] is None else check_count("warmup", given["warmup"], 0),
        check_count("seed", given["seed"], 0),
        given["progress"],
    )


def _options_of(model: Any) -> list[str]:
    return [field.name for field in fields(model)]
