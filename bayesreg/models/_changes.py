"""The changes that a remedy can ask of a model. The checks know no model or noise by name."""

from dataclasses import fields, replace
from typing import Any

from .._core.remedies import Errors, OtherPrior, SplitOption
from .._util.errors import InputError
from . import CATALOGUE, model_class
from ._options import Options
from .hurdle import Hurdle
from .noise import AR1Noise, Noise, StudentNoise

_SPARSE = "horseshoe"  # It takes every option that the other priors share.


class Changeable(Options):
    """A model from which others can be made."""

    def _with(self: Any, **options: Any) -> Any:
        if unknown := options.keys() - _options_of(self):
            raise InputError(f"{type(self).__name__} has no option {min(unknown)}.")
        return replace(self, **options)._with_revision(self._revision)

    def _as(self, name: str) -> Any:
        """Return the model of this name, with the options that the two share."""
        kind = model_class(name)
        return kind(**{k: v for k, v in self._chosen().items() if k in _options_of(kind)})

    @property
    def _times(self: Any) -> tuple[str, ...]:
        """The columns that give a row's time and its series."""
        named = self.noise._reading.get("time_columns")
        return named.inputs if named else ()

    def _to_sparse_prior(self) -> OtherPrior:
        dropped = tuple(sorted(self._chosen().keys() - _options_of(model_class(_SPARSE))))
        return OtherPrior(_SPARSE, CATALOGUE[_SPARSE], type(self).__name__, dropped)

    def _with_family(self: Any, name: str) -> SplitOption:
        """Return the change to this family, behind any hurdle that the model has."""
        family = replace(self.family, family=name) if isinstance(self.family, Hurdle) else name
        return SplitOption("family", family, {"family": name})

    def _with_hurdle(self: Any, terms: str, name: str | None = None) -> SplitOption:
        """Return the change to a hurdle with these terms, by default in place of its own."""
        name = name or self.family.family
        return SplitOption("family", Hurdle(name, terms), {"family": name, "hurdle_terms": terms})

    @staticmethod
    def _with_ar1(noise: Noise, time: str | None, series: str | None) -> Errors:
        return _changed(noise, AR1Noise, time=time, series=series)

    @staticmethod
    def _with_heavy_tails(noise: Noise) -> Errors:
        return _changed(noise, StudentNoise)

    @staticmethod
    def _with_noise_terms(noise: Noise, terms: str) -> Errors:
        return _changed(noise, type(noise), terms=terms)

    @staticmethod
    def _with_scatter(noise: Noise) -> Errors:
        return _changed(noise, type(noise), scatter=True)


def _changed(noise: Noise, kind: Any, **options: Any) -> Errors:
    """Return the change to a noise of this kind, which must keep all that the old one allows."""
    options = noise._chosen() | options
    loses_its_kind = isinstance(noise, StudentNoise | AR1Noise) and not isinstance(noise, kind)
    if loses_its_kind or options.keys() - _options_of(kind):
        raise InputError(f"{kind.__name__} cannot be combined with {noise!r}.")
    flags = {
        "ar1": kind is AR1Noise,
        "time": options.get("time"),
        "series": options.get("series"),
        "robust": kind is StudentNoise,
        "noise_terms": options.get("terms"),
        "scatter": bool(options.get("scatter")),
    }
    return Errors(kind(**options), flags)


def _options_of(kind: Any) -> set[str]:
    return {field.name for field in fields(kind)}
