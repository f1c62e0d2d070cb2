"""What the report says of random effects."""

import numpy as np
from scipy.special import ndtri

from .._analysis.fit import Fit
from .._analysis.summaries.group_effects import group_effects, variances
from .._display.wording import link_name
from .._plots import plots
from .._util.errors import tail_probabilities
from .page import Alert, Block, Effect, Table, first, picture, supported
from .units import Units, cell, counted, estimate

_FEW_LEVELS, _EXTREMES = 5, 50


def _shares(fit: Fit) -> np.ndarray:
    """Return draws of the percentage of variance for each grouping, and last for the noise."""
    grouped, noise = variances(fit)
    shares = 100 * np.array(grouped) / (np.sum(grouped, axis=0) + noise)
    return np.vstack([shares, 100 - shares.sum(axis=0)])


def headlines(fit: Fit, prob: float) -> list[Effect]:
    of = "that the columns leave unexplained" if fit.problem.names else f"of {Units.of(fit).name}"
    of += f", on the scale of the {link_name(fit.problem)}" * bool(fit.problem.family)
    return [
        estimate(
            f"Of the variance {of}, the {counted(grouping.size, 'level')} of {grouping.name} "
            "account for",
            share,
            prob,
            "%",
        )
        for grouping, share in zip(fit.problem.schema.groups, _shares(fit), strict=False)
        if np.isfinite(share).all()
    ]


def new_group(fit: Fit, prob: float) -> str:
    """Return the sentence on new groups that follows one on the error within known groups."""
    grouped, noise = variances(fit)
    names = " and ".join(grouping.name for grouping in fit.problem.schema.groups)
    reach = ndtri(tail_probabilities(prob)[1]) * np.sqrt(np.mean(np.sum(grouped, axis=0) + noise))
    if not np.isfinite(reach):
        return f"That is for a known {names}. For a new one, see predict()."
    return (
        f"That is for a known {names}. For a new one the model expects at least "
        f"{Units.of(fit).within(reach)}, which cross_validate(groups=…) can test."
    )


def section(fit: Fit, prob: float) -> list[Block]:
    if not (groupings := fit.problem.schema.groups):
        return []
    grouped, noise = variances(fit)
    sources = [[g.name, f"{g.size:,}", _range(g.counts)] for g in groupings] + [["noise", "", ""]]
    rows = [
        [*source, cell(np.sqrt(variance), prob), cell(share, prob, "%")]
        for source, variance, share in zip(sources, [*grouped, noise], _shares(fit), strict=True)
    ]
    note = (
        f"Medians, with {100 * prob:g}% intervals. The shares are of the variance that the fixed "
        "effects leave. Where slopes vary, sd and share are averages over the rows."
    )
    blocks: list[Block] = [Table(["source", "levels", "rows in each", "sd", "share"], rows, note)]
    for grouping, term in zip(groupings, fit.problem.groups.terms, strict=True):
        if grouping.size < _FEW_LEVELS and set(term.sds) & set(fit.learned):
            blocks.append(
                Alert(
                    f"{grouping.name} has only {grouping.size} levels, so its sd depends heavily "
                    "on its prior. Put what is known of it into group_scale, or fit it as a plain "
                    "factor."
                )
            )
        blocks += _levels(fit, grouping.name, prob)
    return blocks


def _range(counts: tuple[float, ...]) -> str:
    return " to ".join(dict.fromkeys(f"{count:,.10g}" for count in (min(counts), max(counts))))


def _levels(fit: Fit, name: str, prob: float) -> list[Block]:
    table = group_effects(fit, name, prob)
    shown = table.iloc[np.argsort(-(table["mean"] / table["sd"]).abs().to_numpy())[:_EXTREMES]]
    rows = [
        [level, effect, f"{count:,.10g}", *(supported(v, sd / 30) for v in (mean, lower, upper))]
        for level, effect, count, mean, sd, lower, upper, _ in shown.itertuples()
    ]
    note = first(len(table), len(rows), "clearest effects") or "The clearest come first."
    caption = f"How far each {name} lies from the overall fit. Small groups are shrunk towards it."
    return [
        picture(lambda: plots.groups(fit, name, prob, browser=True), caption),
        Table([name, "effect", "rows", "mean", "lower", "upper"], rows, note, shown=5),
    ]
