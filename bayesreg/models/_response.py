"""The likelihood that a model's options describe, and the sizes that default priors take from y."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from .._core.family import Family
from .._core.hyperparameters import HalfStudentT, Improper
from .._core.observation import ObservationModel
from .._data.design import Design
from .._data.formula.parser import has_survival
from .._data.response import Coding
from .._data.row_columns import ROW_COLUMNS
from .._data.statistics.compressed import Compressed
from .._util.audience import flag
from .._util.errors import InputError, check_choice
from .._util.types import Array
from . import FAMILY_CATALOGUE, family_class
from ._defaults import REVISIONS
from ._observations.autoregressive import AutoregressiveErrors
from ._observations.censored import CensoredErrors
from ._observations.errors_in_x import ErrorsInX
from ._observations.families import DispersedFamily
from ._observations.hurdle import HURDLES
from ._observations.location_scale import NormalErrors, StudentErrors
from ._x_sigma import check_combination, with_population
from .hurdle import Hurdle
from .noise import NormalNoise

IMPROPER_POWERS = {"jeffreys": -1, "flat": 0}

FAMILIES = {name: family_class(name) for name in FAMILY_CATALOGUE}

_ADDITIVE = NormalErrors, StudentErrors, CensoredErrors, AutoregressiveErrors, ErrorsInX
OBSERVATION_MODELS: dict[str, Any] = {
    kind.name: kind for kind in (*_ADDITIVE, *FAMILIES.values(), *HURDLES.values())
}
"""The observation models, by their names in saved fits."""

_WITH_TRIALS = re.compile(
    r"\s*((cbind|c|p|prop|proportion)\s*\(|[^~]*\|\s*trials\s*\(|([\w.]+|`[^`]*`)\s*\+\s*([^\W\d][\w.]*|`[^`]*`)\s*~)"
)

LINK_SPREAD = 2.5
"""This replaces sd(y) under a link. A change of this size multiplies the odds, or a rate, by 12."""


class Response(NamedTuple):
    likelihood: ObservationModel
    spread: float  # of y, on the scale of η
    sigma: float  # its value if fixed; or else its size if nothing explains y
    weight: float  # Σk_i·ω_i
    row_spread: float  # the size of a variation between rows or groups, on the same scale
    plug_in: bool = False  # σ is to be estimated at the MAP


def family_of(option: str | Hurdle | None) -> Any:
    """Return the class of this `family`, or None for additive noise."""
    return option._kind if isinstance(option, Hurdle) else FAMILIES.get(option or "")


def check_options(model: Any) -> None:
    plain = model.family.family if isinstance(model.family, Hurdle) else model.family
    if isinstance(plain, str) and ("hurdle" in plain.lower() or "inflated" in plain.lower()):
        raise InputError(
            f"There is no family {plain!r}. For a response with many zeros, use a Hurdle, such as "
            "family=Hurdle('poisson', '~ x + g')."
        )
    check_choice("family", plain, "gaussian", *FAMILIES)
    for option, present in [
        ("sigma", model.sigma is not None),
        ("noise", model.noise != NormalNoise()),
        ("scale_by_sigma", getattr(model, "scale_by_sigma", False)),
    ]:
        if present and plain in FAMILIES:
            raise _no_noise(option, model.family, "Leave it out.")
    dispersed = [name for name, kind in FAMILIES.items() if issubclass(kind, DispersedFamily)]
    if model.dispersion is not None and plain not in dispersed:
        hint = "" if plain in FAMILIES else " For the sd of the noise, give sigma."
        raise InputError(
            f"dispersion is for family={' or '.join(map(repr, dispersed))}, and the family is "
            f"{model.family!r}. Leave it out, or change the family.{hint}"
        )


def coding_of(option: str | Hurdle | None) -> Coding:
    """Return which labels the response of this family may be written in."""
    return family.kind.coding if (family := family_of(option)) else Coding.NUMBERS


def reading_of(model: Any) -> dict[str, Any]:
    """Return the keywords with which `design` reads the data of this model."""
    of_hurdle = model.family._reading if isinstance(model.family, Hurdle) else {}
    return model.noise._reading | of_hurdle | {"coding": coding_of(model.family)}


def check_response(family: str | Hurdle, formula: Any) -> None:
    """Refuse the ways in which R, brms and Bambi write successes among trials."""
    is_binary = coding_of(family) is Coding.TWO_LABELS
    if is_binary and isinstance(formula, str) and _WITH_TRIALS.match(formula):
        raise InputError(
            "Write the number of successes alone left of the tilde, as in 'k ~ x', and give the "
            f"successes and failures together as trials='n'{flag('--trials n')}."
        )


def check_arguments(model: Any, data: Any, arguments: dict[str, Any]) -> None:
    """Refuse, before the data is read, the `arguments` for its rows that this model cannot use."""
    if has_survival(data):
        arguments = arguments | {"censored": "Surv"}
    if "x_sigma" in arguments:
        check_combination(model, data, arguments)
    model.noise._check_arguments(arguments)
    family = family_of(model.family)
    kind = observation_model(family or model.noise._kind, arguments)
    check_response(model.family, data)
    if isinstance(data, Compressed) and (family or kind.columns):
        raise InputError(
            f"{f'family={model.family!r}' if family else kind.columns[0]} needs every row, and a "
            "Compressed keeps only the sums that suffice for Gaussian noise. Fit the table itself."
        )
    for name in ("row_sigma", "weights", "row_cov") if family else ():
        if name in arguments:
            size = f", and {kind.kind.sized_by}" if kind.kind.sized_by else ""
            raise _no_noise(name, model.family, f"Use counts for repeated rows{size}.")


def observation_model(base: Any, arguments: Collection[str]) -> Any:
    """Return `base`, or the variant of it that reads the row columns among these arguments."""
    columns = [name for name in arguments if name in ROW_COLUMNS and ROW_COLUMNS[name].needs]
    for kind in (base, *OBSERVATION_MODELS.values()):
        if issubclass(kind, base) and set(columns) <= set(kind.columns):
            return kind
    name = next(name for name in columns[::-1] if name not in base.columns)
    raise InputError(f"{name} is for {ROW_COLUMNS[name].needs}, which this model does not have.")


def _no_noise(option: str, family: str | Hurdle, remedy: str) -> InputError:
    return InputError(
        f"{option} describes the noise that is added to a mean, and under family={family!r} a "
        f"row's variance follows from its mean. {remedy}"
    )


def resolve_response(
    model: Any, data: Compressed, rows: Design | None, intercept: bool, textbook: bool, flat: bool
) -> Response:
    """Build the likelihood. `textbook` says that the model has a penalty, and `flat` no prior."""
    defaults = REVISIONS[model._revision]
    if kind := family_of(model.family):
        assert rows is not None
        dispersion = defaults.dispersion if model.dispersion is None else model.dispersion
        return _under_link(kind.of(dispersion), rows, intercept)
    statistics, schema, sigma = data._statistics, data._schema, model.sigma
    # ‖centred y‖/√N is the size of σ if nothing explains y; it carries the units of the weights.
    size = float(np.linalg.norm(statistics.matrix(intercept)[:, -1]) / np.sqrt(statistics.count))
    plug_in = textbook and sigma is None and not schema.known_noise
    if schema.known_noise or plug_in:
        sigma = 1.0
    elif sigma is None:
        other_variances = schema.groups or schema.features.smooths or schema.x_sigma
        classical = flat and model.noise._plain and not other_variances
        sigma = "jeffreys" if classical else HalfStudentT(3, size)
    sigma = Improper(IMPROPER_POWERS[sigma]) if isinstance(sigma, str) else sigma
    spread = row_spread = statistics.spread(intercept)[-1]
    if defaults.noise_floor and isinstance(sigma, float) and not plug_in:
        # A few responses may agree by chance, far more closely than their noise would have it.
        scatter = getattr(model.noise, "scatter", None)
        scatter = scatter if isinstance(scatter, float) else 0.0
        pooled, median = np.hypot(sigma * _relative_sds(data, rows), scatter)
        spread, row_spread = max(spread, pooled), max(spread, pooled, median)
    kind = observation_model(model.noise._kind, rows.columns if rows else ())
    likelihood = kind(model.noise._hyperparameters(sigma, rows, row_spread))
    likelihood.check_schema(schema)
    if rows and schema.x_sigma:
        likelihood = with_population(likelihood, rows)
    size = sigma if isinstance(sigma, float) else size
    return Response(likelihood, spread, size, statistics.total_weight, row_spread, plug_in)


def _relative_sds(data: Compressed, rows: Design | None) -> Array:
    """Return the noise sd, in units of σ, of a row of average precision and of the median row.

    A `Compressed` knows only the first, so the priors of coefficients use only that.
    """
    statistics = data._statistics
    if rows is None or rows.weights is None:
        return np.full(2, np.sqrt(statistics.count / statistics.total_weight))
    precision = rows.marginal().weights
    median = np.quantile(precision, 0.5, weights=rows.counts, method="inverted_cdf")
    return np.array([np.average(precision, weights=rows.counts), median]) ** -0.5


def _under_link(family: Family, rows: Design, intercept: bool) -> Response:
    family.kind.validate(rows)
    family = family.for_rows(rows, intercept)
    # The information in the rows if nothing explains y, as Piironen & Vehtari (2017) advise.
    return Response(family, LINK_SPREAD, 1.0, family.total_information(rows), LINK_SPREAD)
