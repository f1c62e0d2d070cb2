"""The priors of the sds and correlations of the random effects, from the option `group_scale`."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._core.correlations import Correlations, matrix, pairs
from .._core.hyperparameters import is_learned
from .._core.problem import Problem
from .._core.random_effects import RandomEffects, RandomEffectTerm
from .._data.encoding.encoding import term_inputs, term_label
from .._data.encoding.grouping import INTERCEPT, Grouping
from .._data.schema import Schema
from .._util.errors import InputError, listed, unknown_name, warn
from ._options import checked_hyperparameter, is_number


def group_scale(option: Any) -> Any:
    """Check the option, and return it in the form that the model keeps."""
    if not isinstance(option, Mapping):
        return _sd("group_scale", option)
    if not all(isinstance(name, str) for name in option):
        raise InputError(
            f"The keys of group_scale must be names such as 'x | g', not {listed(option)}."
        )
    kept = {
        str(name): (_correlations if _parsed(name)[0] else _sd)(f"group_scale[{name!r}]", value)
        for name, value in option.items()
    }
    return kept or None


def _sd(name: str, value: Any) -> Any:
    return 0.0 if is_number(value) and value == 0 else checked_hyperparameter(name, value)


def _correlations(name: str, value: Any) -> tuple[float, ...]:
    entries = np.atleast_1d(np.asarray(value))
    if entries.ndim > 1 or entries.dtype.kind not in "iuf" or not np.all(np.abs(entries) <= 1):
        raise InputError(
            f"{name} must be a correlation from −1 to 1, or a list of them in the order of the "
            f"summary's rows, not {value!r}. Leave it out to learn it."
        )
    return tuple(entries.astype(float).tolist())


def _parsed(key: str) -> tuple[bool, str | None, str]:
    """Return whether a key names correlations, the effect if it names one, and the grouping."""
    key = key.strip()
    key = key[1:-1].strip() if key.startswith("(") and key.endswith(")") else key
    word, _, rest = key.partition(" ")
    key = rest if rest and word in ("sd", "corr", "corr:") and rest.strip()[0] != "|" else key
    effect, bar, grouping = key.rpartition("|")
    return key is rest and word != "sd", _bare(effect) if bar else None, grouping.strip()


def _bare(effect: str) -> str:
    return effect.replace(" ", "").replace("`", "")


def resolve_groups(option: Any, schema: Schema, vague: Callable[[float], Any]) -> RandomEffects:
    """Build the random effects. `vague` gives an sd's default prior from its column's spread."""
    if option is not None and not schema.groups:
        raise InputError(
            "group_scale is for random effects, and there are none. Add one to the formula, as in "
            "'y ~ x + (1 | g)'."
        )
    terms, priors = RandomEffects.of(schema.groups, {}).terms, {}
    for term, grouping in zip(terms, schema.groups, strict=True):
        for site, spread in zip(term.sds, _spreads(grouping), strict=True):
            default = option is None or isinstance(option, dict)
            priors[site] = vague(spread) if default else option
        priors |= {site: Correlations(len(among)) for site, among in term.correlations.items()}
    named: dict[str, str] = {}
    for key, value in option.items() if isinstance(option, dict) else ():
        site = _site(key, terms, schema.groups, list(priors))
        if named.setdefault(site, key) != key:
            raise InputError(f"group_scale has both {named[site]!r} and {key!r}. Keep one.")
        if isinstance(value, tuple):
            value = _checked(key, np.array(value), priors[site].size)
        priors[site] = priors[site] if value is None else value
    return RandomEffects(priors, terms)


def _spreads(grouping: Grouping) -> list[float]:
    """Return the sd of each varying column, or its root mean square if no intercept varies."""
    moments = np.array(grouping.moments)
    squares = np.diag(moments).copy()
    variances = squares.copy()
    if INTERCEPT in grouping.effects:
        at = grouping.effects.index(INTERCEPT)
        variances -= moments[at] ** 2
        variances[at] = 1.0
    for effect, variance, square in zip(grouping.effects, variances, squares, strict=True):
        if variance <= 1e-13 * square:
            raise InputError(
                f"{effect!r} is constant, or nearly so beside its size, so its slope by "
                f"{grouping.name!r} cannot be learned. Take it out of the random-effect term, or "
                "centre it."
            )
    return np.sqrt(variances).tolist()


def _site(
    key: str, terms: tuple[RandomEffectTerm, ...], groupings: tuple[Grouping, ...], sites: list[str]
) -> str:
    correlations, effect, name = _parsed(key)
    for term, grouping in zip(terms, groupings, strict=True):
        if not grouping.is_called(name):
            continue
        effects = list(map(_bare, term.effects))
        if correlations:
            options = {}
            for site, among in term.correlations.items():
                names = [effects[i] for i in among]
                options[site] = [names[0], ",".join(names)] if len(names) == 2 else names[:1]
        else:
            options = {
                site: [name_of_effect]
                for site, name_of_effect in zip(term.sds, effects, strict=True)
            }
        for site, spellings in options.items():
            if (effect or INTERCEPT) in spellings or (effect is None and len(options) == 1):
                return site
    raise unknown_name("group scale", key, sites)


def _checked(key: str, entries: Any, size: int) -> Any:
    if len(entries) != len(pairs(size)):
        raise InputError(
            f"group_scale[{key!r}] needs {len(pairs(size))} correlation(s), in the order of the "
            f"summary's rows, and has {len(entries)}."
        )
    if np.linalg.eigvalsh(matrix(entries, np))[0] < -1e-12:
        raise InputError(f"The correlations of group_scale[{key!r}] contradict each other.")
    return entries


def check_groups(problem: Problem, quiet: bool) -> None:
    """Refuse sds that the rows cannot identify and warn of those that they identify only weakly."""
    hyperparameters = problem.joint.hyperparameters
    for term, grouping in zip(problem.groups.terms, problem.schema.groups, strict=True):
        learned = [site for site in term.sds if is_learned(hyperparameters[site])]
        if grouping.size == 1:
            raise InputError(
                f"The grouping {term.name!r} has only one level, {grouping.levels[0]!r}, so "
                "nothing varies by it. Take its term out of the formula."
            )
        _check_single_rows(problem, term, grouping, quiet)
        if learned and not quiet:
            _warn_of_origin(term, grouping)
            _warn_of_flat_twin(problem, term, grouping)


def _check_single_rows(
    problem: Problem, term: RandomEffectTerm, grouping: Grouping, quiet: bool
) -> None:
    """A row alone in its level has the variance sd² + σ²/w, so only unequal w separate the two."""
    if max(grouping.counts) > 1 or INTERCEPT not in term.effects or problem.kind.linked:
        return
    likelihood, site = problem.noise, term.sds[term.effects.index(INTERCEPT)]
    learned = set(problem.joint.learned)
    if problem.choices.plug_in_sigma:
        learned.add(likelihood.sigma_site)
    if site not in learned:
        return
    finding = f"Each of the {grouping.size:,} levels of {term.name!r} has one row"
    if likelihood.scatter_site in learned:
        raise InputError(f"{finding}, so its sd cannot be distinguished from scatter. Remove one.")
    if likelihood.sigma_site not in learned:
        return
    weights = problem.training.weights
    ratio = 1.0 if weights is None else weights.max() / weights.min()
    if ratio < 1 + 1e-9:
        raise InputError(
            f"{finding}, so its sd cannot be distinguished from σ. Drop the term, or give sigma or "
            "row_sigma. If the rows are averages of unequal numbers of cases, give those numbers "
            "as weights."
        )
    if ratio < 2 and not quiet:
        warn(
            f"{finding}, and the weights are nearly equal, so its sd can hardly be distinguished "
            "from σ, and each depends heavily on its prior. Drop the term, or give sigma."
        )


def _warn_of_origin(term: RandomEffectTerm, grouping: Grouping) -> None:
    if INTERCEPT not in term.effects:
        return
    means = np.array(grouping.moments[term.effects.index(INTERCEPT)])
    for effect, far in zip(term.effects, np.abs(means) / _spreads(grouping), strict=True):
        if far >= 10:
            warn(
                f"{effect!r} lies {far:.3g} sds from zero, and the intercepts of {term.name!r} are "
                "the groups' means at zero, where their prior may be far too narrow. Centre it, as "
                f"in (1 + center({effect}) | {term.name})."
            )


def _warn_of_flat_twin(problem: Problem, term: RandomEffectTerm, grouping: Grouping) -> None:
    features, inputs = problem.schema.features, set(term_inputs([grouping.by]))
    flat = {features.term_of[j] for j in problem.reduced.flat}
    for fixed in features.terms:
        factors = all(factor.categorical for factor in fixed) and term_label(fixed) in flat
        if factors and set(term_inputs([fixed])) == inputs and INTERCEPT in term.effects:
            warn(
                f"{term_label(fixed)!r} is also an unpenalised factor, which leaves "
                f"(1 | {term.name}) nothing to explain, so its sd only reflects its prior. Remove "
                "one of them."
            )
