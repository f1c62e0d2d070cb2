"""The largest effects, in real units and in sentences for a reader who is no statistician."""

from typing import NamedTuple

import numpy as np

from .._analysis.fit import Fit
from .._analysis.summary import describe_draws
from .._data.qr import triangle
from .._util.types import Array
from .page import Effect, supported


class _Group(NamedTuple):
    """Terms that read the same columns of the table, so that none can change alone."""

    inputs: list[str]
    columns: list[int]
    labels: list[str]


def largest_effects(fit: Fit, prob: float, most: int = 5) -> list[Effect]:
    problem, coef = fit.problem, fit.draws["coef"]
    centred = problem.statistics.matrix(True)[:, :-1] / np.sqrt(problem.statistics.total_weight)
    mean = coef.mean(axis=(0, 1))
    groups = _groups(fit)
    groups.sort(key=lambda group: -np.linalg.norm(centred[:, group.columns] @ mean[group.columns]))
    offsets = {name for offset in problem.schema.offsets for name in offset.inputs}
    offsets.add(problem.schema.row_arguments.get("offset") or "")
    effects = []
    for group in groups[:most]:
        effect = _describe(fit, group, centred, prob)
        if offsets.intersection(group.inputs):
            effect = effect._replace(
                before=f"Leaving aside its part in the offset: {effect.before}"
            )
        effects.append(effect)
    return effects


def _groups(fit: Fit) -> list[_Group]:
    features = fit.problem.schema.features
    if not features.terms:
        return [_Group([name], [j], [name]) for j, name in enumerate(features.names)]
    groups: list[_Group] = []
    for term in features.terms:
        label = ":".join(factor.name for factor in term)
        columns = [j for j, other in enumerate(features.term_of) if other == label]
        group = _Group([name for factor in term for name in factor.inputs], columns, [label])
        for other in [g for g in groups if set(g.inputs) & set(group.inputs)]:
            groups.remove(other)
            group = _Group(*(theirs + mine for theirs, mine in zip(other, group, strict=True)))  # type: ignore[operator]
        groups.append(group)
    return [group for group in groups if group.columns]


def _describe(fit: Fit, group: _Group, centred: Array, prob: float) -> Effect:
    coef, response = fit.draws["coef"][..., group.columns], fit.problem.schema.response
    factors = {factor.name: factor for factor in fit.problem.schema.features.factors}
    factor = factors.get(group.labels[0]) if len(group.labels) == 1 else None
    if factor is not None and factor.categorical and len(factor.parts) > 1:
        if len(group.columns) < len(factor.parts):  # the reference level has no column
            coef = np.concatenate([np.zeros_like(coef[..., :1]), coef], axis=-1)
        order = np.argsort(coef.mean(axis=(0, 1)))
        top, bottom = factor.parts[order[-1]], factor.parts[order[0]]
        subject = f"{group.inputs[0]} {top}, compared with {bottom},"
        return difference(subject, coef[..., order[-1]] - coef[..., order[0]], response, prob)
    if len(group.columns) == 1:
        sd = np.linalg.norm(centred[:, group.columns])
        share = fit.problem.statistics.mean[group.columns[0]] % 1
        indicator = not sd or np.isclose(sd**2, share * (1 - share), atol=0)
        step = 1.0 if indicator else 10.0 ** np.floor(np.log10(2.5 * sd))  # round, and in range
        subject = f"An increase of {step:,.15g} in {fit.problem.names[group.columns[0]]}"
        return difference(subject, step * coef[..., 0], response, prob)
    root = triangle(centred[:, group.columns])
    mean, lower, upper = _numbers(np.linalg.norm(coef @ root.T, axis=-1), prob)[0]
    inputs = list(dict.fromkeys(group.inputs))
    return Effect(
        f"{' and '.join(inputs)} {'acts through a curve' if len(inputs) == 1 else 'act together'}, "
        f"typically moving {response} by",
        f"{mean} either way",
        f"({100 * prob:g}% interval {lower} to {upper}).",
    )


def difference(subject: str, draws: Array, response: str, prob: float) -> Effect:
    """`subject` goes with this change in the response."""
    sign = -1.0 if draws.mean() < 0 else 1.0
    direction, opposite = ("higher", "lower") if sign > 0 else ("lower", "higher")
    (mean, lower, upper), clear = _numbers(sign * draws, prob)
    interval = (
        f"{lower} to {upper}" if clear else f"{lower.lstrip('−')} {opposite} to {upper} {direction}"
    )
    return Effect(
        f"{subject} goes with {response}",
        f"{direction} by {mean}",
        f"({100 * prob:g}% interval: {interval}).{' The direction is uncertain.' * (not clear)}",
    )


def _numbers(draws: Array, prob: float) -> tuple[list[str], bool]:
    row = describe_draws(draws[..., None], ["effect"], prob).iloc[0]
    error = max(row["mcse"], row["sd"] / 30)  # a manager needs no more digits than this
    shown = [supported(row[name], error) for name in ("mean", "lower", "upper")]
    return shown, bool(row["lower"] > 0)
