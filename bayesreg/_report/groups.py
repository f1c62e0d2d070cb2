"""What the report says of random effects."""

import numpy as np
from scipy.special import ndtri

from .._analysis.fit import Fit
from .._analysis.summaries.group_effects import effect_label, group_effects, variances
from .._data.encoding.encoding import term_inputs
from .._data.encoding.grouping import INTERCEPT, Grouping
from .._display.labels import mean_name, name_of
from .._display.wording import link_name
from .._plots import plots
from .._util.errors import tail_probabilities
from .counting import case_noun, counted, group_noun, plural
from .page import Alert, Block, Effect, Table, first, picture, supported
from .units import Units, cell, estimate, joined

_FEW_LEVELS, _EXTREMES = 5, 50


def _shares(fit: Fit) -> np.ndarray:
    """Return draws of the percentage of variance for each grouping, and last for the noise."""
    grouped, noise = variances(fit)
    shares = 100 * np.array(grouped) / (np.sum(grouped, axis=0) + noise)
    return np.vstack([shares, 100 - shares.sum(axis=0)])


def _name(fit: Fit, grouping: Grouping) -> str:
    return " and ".join(name_of(fit, column) for column in term_inputs([grouping.by]))


def grouping_names(fit: Fit) -> str:
    return joined([group_noun(fit, grouping) for grouping in fit.problem.schema.groups])


def headlines(fit: Fit, prob: float) -> list[Effect]:
    of = (
        "that the predictors leave unexplained" if fit.problem.names else f"of {Units.of(fit).name}"
    )
    of += f", on the scale of the {link_name(fit.problem)}" if fit.problem.kind.linked else ""
    return [
        estimate(
            f"Of the variance {of}, differences between the "
            f"{counted(grouping.size, group_noun(fit, grouping))} account for",
            share,
            prob,
            "%",
        )
        for grouping, share in zip(fit.problem.schema.groups, _shares(fit), strict=False)
        if np.isfinite(share).all()
    ]


def known_group(fit: Fit) -> str:
    """Say whose cases were held out. The only case of a group leaves nothing known of it."""
    groupings, text = fit.problem.schema.groups, f"a known {grouping_names(fit)}"
    alone = max(np.sum(np.equal(g.counts, 1)) / sum(g.counts) for g in groupings)
    if alone < 0.05:
        return text
    return (
        f"{text}, except for the {alone:.0%} of {plural(case_noun(fit))} that are alone in theirs"
    )


def new_group(fit: Fit, prob: float, typical: float = 1.0) -> str:
    """Return the sentence on new groups that follows one on the error within known groups.

    `typical` is the variance of the noise of that sentence's case, relative to the average.
    """
    (grouped, noise), known = variances(fit), known_group(fit)
    noise = typical * noise
    reach = ndtri(tail_probabilities(prob)[1]) * np.sqrt(np.mean(np.sum(grouped, axis=0) + noise))
    if not np.isfinite(reach):
        return f"That is for {known}. A new one is harder to predict."
    return (
        f"That is for {known}. For a new one the model expects at least "
        f"{Units.of(fit).within(reach)}."
    )


def section(fit: Fit, prob: float) -> list[Block]:
    if not (groupings := fit.problem.schema.groups):
        return []
    values, shares = fit.predictor.values, _shares(fit)
    sources = [[_name(fit, g), f"{g.size:,}", _range(g.counts)] for g in groupings]
    rows = [
        [*source, cell(share, prob, "%")]
        for source, share in zip([*sources, ["noise", "", ""]], shares, strict=True)
    ]
    note = "Where a slope varies, the share is an average over the cases."
    note *= any(g.effects != (INTERCEPT,) for g in groupings)
    if np.isnan(shares).any():
        note = "The noise differs between rows, so its size and the shares need the training rows."
    head = [
        "source",
        "levels",
        f"{plural(case_noun(fit))} in each",
        "share of the unexplained variance",
    ]
    sds = [
        [f"{_effect_name(fit, effect)}, between {plural(group_noun(fit, grouping))}", values[site]]
        for grouping, term in zip(groupings, fit.problem.groups.terms, strict=True)
        for effect, site in zip(term.effects, term.sds, strict=True)
    ] + [[f"noise, between {plural(case_noun(fit))}", np.sqrt(variances(fit)[1])]]
    blocks: list[Block] = [
        Table(head, rows, note),
        Table(
            ["what varies", f"standard deviation, in {mean_name(fit, 'link')}"],
            [[name, cell(np.asarray(draws), prob)] for name, draws in sds],
            f"Both tables give medians, with {100 * prob:g}% intervals."
            + " The noise is averaged over the rows." * bool(fit.problem.schema.noise_arguments),
        ),
    ]
    for grouping, term in zip(groupings, fit.problem.groups.terms, strict=True):
        if grouping.size < _FEW_LEVELS and set(term.sds) & set(fit.learned):
            blocks.append(
                Alert(
                    f"{_name(fit, grouping)} has only {grouping.size} levels, so how much they "
                    "differ is poorly known, and depends heavily on the prior."
                )
            )
        blocks += _levels(fit, grouping, prob)
    return blocks


def _range(counts: tuple[float, ...]) -> str:
    return " to ".join(dict.fromkeys(f"{count:,.10g}" for count in (min(counts), max(counts))))


def _effect_name(fit: Fit, effect: str) -> str:
    baseline = effect in (INTERCEPT, effect_label(INTERCEPT))
    return "the baseline" if baseline else f"the effect of {name_of(fit, effect)}"


def _levels(fit: Fit, grouping: Grouping, prob: float) -> list[Block]:
    table, name = group_effects(fit, grouping.name, prob), _name(fit, grouping)
    shown = table.iloc[np.argsort(-(table["mean"] / table["sd"]).abs().to_numpy())[:_EXTREMES]]
    rows = [
        [
            level,
            _effect_name(fit, effect),
            f"{count:,.10g}",
            "{} ({} to {})".format(*(supported(v, sd / 30) for v in (mean, lower, upper))),
        ]
        for level, effect, count, mean, sd, lower, upper, _ in shown.itertuples()
    ]
    note = first(len(table), len(rows), "clearest effects") or "The clearest come first."
    caption = f"How far each {name} lies from the overall fit. Small groups are shrunk towards it."
    return [
        picture(lambda: plots.groups(fit, grouping.name, prob, browser=True), caption),
        Table(
            [name, "in", plural(case_noun(fit)), f"departure ({100 * prob:g}% interval)"],
            rows,
            note,
            shown=5,
        ),
    ]
