"""The report's account of what was done: the model, the data, and the call."""

import re

import numpyro.distributions as dist

from .._analysis.fit import Fit
from .._analysis.summaries.statements import stated_argument, treatment_lines
from .._display.display import number
from .._util.errors import listed
from .counting import counted
from .page import Block, Code, Facts, Table


def model_name(fit: Fit) -> str:
    prior, family = fit.problem.prior, fit.problem.likelihood.regression
    words = [prior.regression if prior.scale_site or not family else "", family]
    return f"Bayesian {' '.join(filter(None, words))} regression"


def model_and_data(fit: Fit) -> list[Block]:
    problem, schema, data = fit.problem, fit.problem.schema, fit.problem.data
    facts = {"Formula": schema.formula} if schema.formula else {}
    if fit.projected:
        facts["Selection"] = (
            f"This is a projection of {problem.choices.call} onto some of its terms (Piironen, "
            "Paasiniemi and Vehtari, 2020). The formula and the priors are the full model's."
        )
    facts["Columns"] = listed(schema.features.inputs, 40) or "none"
    if schema.has_hurdle:
        facts["Columns of the hurdle"] = listed(schema.noise.inputs, 40) or "none"
    facts["Rows used"] = f"{data._rows:,}"
    if "counts" in schema.row_arguments:
        facts["Rows used"] += f", standing for N = {problem.statistics.count:,.10g}"
    dropped = f"{data._dropped:,} for missing values" if data._dropped else ""
    if dropped and problem.rows is not None:
        labels = problem.rows.dropped
        dropped += f" ({labels.name or 'row'}s {listed(labels.tolist(), 20)})"
    unweighted = f"{data._unweighted:,} for a weight or count of zero" if data._unweighted else ""
    facts["Rows dropped"] = "; ".join(filter(None, [dropped, unweighted])) or "none"
    weights = _arguments(fit, "row_sigma", "weights", "counts", "row_cov")
    facts["Weights"] = weights or "none: all rows count equally"
    for name in ("offset", *problem.likelihood.columns):
        if name in schema.row_arguments:
            facts["Errors in x" if name == "x_sigma" else name.title()] = _arguments(fit, name)
    if problem.treatment:
        facts["Treatment"] = " ".join(treatment_lines(problem))
    facts["Standardisation"] = _standardisation(fit)
    if any(factor.categorical for factor in schema.features.factors):
        facts["Coding"] = (
            "A penalised factor has a column for each level, as in g[b], so only differences "
            "between levels have meaning. An unpenalised one is measured from its first level, as "
            "in g[T.b], and so is any factor with two levels."
        )
        if len(problem.columns.constrained):
            facts["Coding"] += " So is one whose coefficients are kept at or above zero."
    return [Facts(dict(fit.priors)), Facts(facts)]


def imputation_note(fit: Fit) -> str:
    imputed = fit.problem.schema.imputed
    return f"Missing values in {counted(len(imputed), 'column')} were imputed." if imputed else ""


def imputation(fit: Fit) -> list[Block]:
    imputed, count = fit.problem.schema.imputed, fit.problem.data._rows
    rows = [
        [
            column,
            f"{lacking:,}",
            f"{lacking / count:.1%}",
            f"the level {value}" if isinstance(value, str) else f"the median, {number(value)}",
        ]
        for column, value, lacking, _ in sorted(imputed, key=lambda fill: -fill.missing)[:200]
    ]
    text = (
        "A missing value in a factor became a level of its own. A missing number became the "
        "column's median, and an indicator column marks those rows. New rows are imputed in the "
        "same way. This suits prediction as long as values go missing as they did here. But the "
        "intervals treat the imputed values as known, and effects can be biased, especially if "
        "being missing depends on the unseen value, or if the column is correlated with the one of "
        "interest."
    )
    return (
        [text, Table(["column", "missing", "of rows", "imputed as"], rows, shown=5)] if rows else []
    )


def _arguments(fit: Fit, *names: str) -> str:
    schema = fit.problem.schema
    return " and ".join(stated_argument(schema, n) for n in schema.row_arguments if n in names)


def _standardisation(fit: Fit) -> str:
    if fit.problem.choices.standardized:
        return "The prior applies to columns scaled to unit sd; results are in the original units."
    return "The columns are in their original units."


def reproduction(fit: Fit, command: str | None) -> list[Block]:
    problem, schema, settings = fit.problem, fit.problem.schema, fit.settings
    arguments = [f"{schema.formula!r}, table" if schema.formula else "X, y"]
    given: dict[str, object] = dict(schema.row_arguments)
    if schema.x_sigma and None not in schema.x_sigma.values():
        given["x_sigma"] = schema.x_sigma
    arguments += [f"{name}={repr(value) if value else name}" for name, value in given.items()]
    if schema.imputes or problem.data._dropped:
        arguments.append(f"missing={'impute' if schema.imputes else 'drop'!r}")
    arguments += [
        f"{name}={getattr(settings, name)}"
        for name in ("draws", "chains", "warmup", "seed")
        if getattr(settings, name) is not None
    ]
    call = f"{problem.choices.call}.fit({', '.join(arguments)})"
    call = "\n".join([*_imports(problem.choices.call), "", call])
    facts = {
        "Seed": str(settings.seed),
        "Versions": ", ".join(f"{name} {version}" for name, version in fit.versions.items()),
        "Data SHA-256": fit.data_hash,
    }
    changes = "; ".join(step.remedy.words for step in fit.steps if step.remedy)
    steps = [f"This fit follows these remedies: {changes}."] if changes else []
    return [Code(command or call), *steps, Facts(facts)]


def _imports(call: str) -> list[str]:
    words = sorted(set(re.findall(r"\b\w+(?=[(.])|\binf\b", call)))
    homes = {
        "numpyro.distributions": [
            w for w in words if w == "constraints" or isinstance(getattr(dist, w, None), type)
        ],
        "numpyro.distributions.transforms": [w for w in words if w.endswith("Transform")],
        "math": [w for w in words if w == "inf"],
    }
    lines = [f"from {home} import {', '.join(names)}" for home, names in homes.items() if names]
    return ["from bayesreg import *", *lines]
