"""A meta-analysis in words and tables."""

from dataclasses import replace

import numpy as np

from .._analysis.fit import Fit
from .._analysis.predict.transform import Transform
from .._analysis.summaries import meta
from .._display.labels import response_name
from .page import Alert, Block, Effect, Table, picture, supported
from .units import Units, alike, cell, centre_and_ends, estimate, rough


def headlines(fit: Fit, prob: float) -> list[Effect]:
    units, pool, problem = _units(fit), meta.pool(fit), fit.problem
    where = ", at their average moderators," if problem.names else ""
    where += " and leaving aside the offset," if problem.schema.has_offset else ""
    before = f"Pooled over {problem.statistics.count:,.10g} studies{where} {units.name} is"
    before = before if where else before.replace("studies", "studies,", 1)
    pooled = estimate(before, units.level(pool.pooled), prob, mean=units.transform.is_identity)
    if not meta.has_scatter(fit):
        return [pooled, Effect(_common_effect(fit))]
    _, lower, upper = alike(*centre_and_ends(units.level(pool.new_study), prob))
    kind = "an sd" if problem.likelihood.normal_errors else "a scale"
    left = " beyond what the moderators explain," if problem.names else ""
    differ = f"The true {response_name(fit)} differs between studies{left} with {kind} τ of"
    alike_in = " with those moderators" if problem.names else ""
    share = "The share of a typical study's variance that this makes up, I², is"
    return [
        pooled,
        estimate(differ, pool.tau, prob),
        *(
            [estimate(share, 100 * pool.i_squared, prob, "%")]
            if np.isfinite(pool.i_squared[0])
            else []
        ),
        Effect(
            f"In a new study{alike_in}, expect the true {units.name} to be",
            f"from {lower} to {upper}",
            f"({100 * prob:g}% interval).",
        ),
    ]


def _units(fit: Fit) -> Units:
    """Return the units. With an offset, the pooled effect cannot be back-transformed."""
    units = Units.of(fit)
    fitted = Transform(response_name(fit))
    return replace(units, transform=fitted) if fit.problem.schema.has_offset else units


def _common_effect(fit: Fit) -> str:
    text = "This takes the studies to differ by their stated errors alone (τ = 0)."
    if fit.diagnostics.chi_square:
        value, dof = fit.diagnostics.chi_square
        share = 1 - dof / value if value > dof else 0.0
        text += f" Cochran's Q is {value:,.1f} on {dof:,.10g} df, so I² is {share:.0%}."
    return text


def section(fit: Fit, prob: float) -> list[Block]:
    from .._plots import plots

    studies, labels = meta.studies(fit), fit.problem.training.labels
    rows = [
        [
            labels[at],
            supported(studies.y[k], studies.sigma[k] / 100),
            rough(studies.sigma[k], 2),
            f"{studies.share[k]:.1%}",
            cell(studies.shrunken[:, k], prob, mean=True),
        ]
        for k, at in enumerate(studies.positions)
    ]
    note = (
        (
            f"The {len(rows)} most precise of {len(labels):,} studies. "
            if len(rows) < len(labels)
            else ""
        )
        + "A shrunken effect is the study's true effect in the light of all the others, with its "
        f"{100 * prob:g}% interval."
    )
    if not (noise := fit.problem.likelihood).normal_errors:
        note += f" Under {noise.label} those intervals are a little wide."
    head = [
        labels.name or "study",
        "reported effect",
        "standard error",
        "weight",
        "shrunken effect",
    ]
    caption = f"Each study's own {100 * prob:g}% interval, and its shrunken effect."
    return [
        picture(lambda: plots.forest(fit, prob, browser=True), caption),
        Table(head, rows, note, shown=20),
    ]


def other_priors(fit: Fit, prob: float) -> list[Block]:
    others = meta.other_priors(fit)
    if not others:
        return []
    pool, rows, widths = meta.pool(fit), [], []
    for name, at in ({"as fitted": np.arange(len(pool.tau))} | others).items():
        if at is None:
            rows.append([name, "–", "–", "–"])
            continue
        pooled, tau, new = pool.pooled[at], pool.tau[at], pool.new_study[at]
        ends = alike(*centre_and_ends(new, prob))[1:]
        rows.append([name, cell(pooled, prob, mean=True), cell(tau, prob), " to ".join(ends)])
        widths.append(np.ptp(centre_and_ends(pooled, prob)[1:]))
    note = "The draws are reweighted to each prior."
    if len(widths) < len(rows):
        note += (
            " A dash marks one too far from the fitted prior for that: refit with it as scatter."
        )
    site = fit.problem.noise.scatter_site
    blocks: list[Block] = [
        f"With few studies, τ depends on its prior, which was {fit.priors[site]}.",
        Table(["prior on τ", "pooled", "τ", "a new study"], rows, note),
    ]
    if (ratio := max(widths) / min(widths)) > 1.25:
        text = f"The prior on τ matters: it changes the pooled interval's width by {ratio - 1:.0%}."
        blocks.append(Alert(text))
    return blocks
