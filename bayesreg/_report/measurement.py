"""A fit to values with known errors, such as a calibration line, in the words of a measurement."""

from scipy.special import chdtrc

from .._analysis.checks.misfit import chi_square_sentence
from .._analysis.fit import Fit
from .._analysis.summaries.summary import summarize
from .._display.labels import name_of, response_name, term_name
from .._plots import plots
from .page import Block, Table, picture, supported

_MOST_PARAMETERS = 6


def is_measurement(fit: Fit) -> bool:
    """Return whether the rows have known errors, and measure one value or a curve in one column."""
    problem = fit.problem
    features = problem.schema.features
    is_simple = len(features.inputs) <= 1 and len(features.names) < _MOST_PARAMETERS
    is_plain = not (features.smooths or problem.groups or problem.treatment or fit.projected)
    is_numeric = not any(factor.categorical for factor in features.factors)
    return bool(problem.schema.known_noise) and is_simple and is_plain and is_numeric


def title(fit: Fit) -> str:
    response = response_name(fit)
    if not (inputs := fit.problem.schema.features.inputs):
        return f"The weighted mean of {response}"
    return f"{response} as a function of {name_of(fit, inputs[0])}"


def result(fit: Fit, prob: float) -> list[Block]:
    problem = fit.problem
    names = ["intercept" if problem.names else "weighted mean"] if problem.joint.intercept else []
    if len(problem.names) == 1:
        names.append(f"slope in {term_name(fit, problem.names[0])}")
    else:
        names += [f"coefficient of {name_of(fit, name)}" for name in problem.names]
    table = summarize(fit, prob)
    if (site := problem.noise.scatter_site) in fit.learned:
        table = table.loc[[*table.index[: len(names)], f"({site})"]]
        names.append("scatter beyond the stated errors")
    rows = [
        [
            name,
            " ± ".join(supported(value, row.sd / 100) for value in (row.mean, row.sd)),
            " to ".join(supported(value, row.sd / 100) for value in (row.lower, row.upper)),
        ]
        for name, row in zip(names, table.itertuples(), strict=False)
    ]
    head = ["quantity", "value ± standard uncertainty", f"{100 * prob:g}% interval"]
    blocks: list[Block] = [Table(head, rows), *agreement(fit)]
    if problem.names and problem.rows is not None:
        caption = "The measurements and the fit."
        blocks.append(picture(lambda: plots.fit(fit, prob, browser=True), caption))
    return blocks


def is_consistent(fit: Fit) -> bool:
    """Return whether the rows have stated errors, with which their χ² agrees."""
    if not (fit.diagnostics.chi_square and fit.problem.schema.known_noise):
        return False
    value, dof = fit.diagnostics.chi_square
    return bool(0.025 <= chdtrc(dof, value) <= 0.975)


def agreement(fit: Fit) -> list[Block]:
    """Say whether the scatter of the rows agrees with their stated errors, if that is tested."""
    if not (fit.diagnostics.chi_square and fit.problem.schema.known_noise):
        return []
    value, dof = fit.diagnostics.chi_square
    if is_consistent(fit):
        reading = "The scatter of the measurements is consistent with their stated errors."
    else:
        how = "more" if value > dof else "less"
        reading = f"The measurements scatter {how} than their stated errors would suggest."
    return [f"{chi_square_sentence(value, dof)} {reading}"]
