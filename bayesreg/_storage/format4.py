"""Format 4. Every key is spelled out here, so that no change to a class can change a file."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._analysis.arviz import variable_name
from .._analysis.checks.cautions import cautions_of
from .._analysis.checks.diagnostics import Diagnostics
from .._analysis.fit import Fit, parameter_labels
from .._analysis.summaries.group_effects import variances
from .._core import random_effects
from .._core.columns import Columns
from .._core.findings import Cautions, Finding
from .._core.joint import JointModel
from .._core.problem import Choices, Problem, UnknownModel
from .._core.remedies import Recorded, Remedy
from .._core.serialisation import rebuilt, recorded
from .._core.tracing import tracing
from .._core.treatment import Treatment
from .._core.true_predictors import TruePredictors
from .._data.covariance import Covariance
from .._data.design import Design
from .._data.ranges import Range, ranges_of
from .._data.rows import Rows
from .._data.statistics.compressed import Compressed, SufficientStatistics
from .._data.tables.row_values import observation_columns
from .._data.timeline import SERIES, TIME
from .._engine.mcmc.convergence import Mixing
from .._engine.mcmc.run import Run, Settings
from .._engine.mode.quadratic import Mode
from .._linalg.sparse import packed, unpacked
from .._util.types import Values
from . import schemas, table_columns

Header = dict[str, Any]
ArrayGroups = dict[str, Values]


class Parts(NamedTuple):
    """The classes of the models, the noise and the families by their saved names, and `Hurdle`."""

    model: Callable[[str], Any]
    noise: Mapping[str, Any]
    observation: Mapping[str, Any]
    hurdle: Callable[..., Any]


def written(fit: Fit, rows: bool) -> tuple[Header, ArrayGroups]:
    """Return the header, and the groups of arrays apart from the draws."""
    problem, run, diagnostics, settings = fit.problem, fit.run, fit.diagnostics, fit.settings
    data = problem.data
    choices = problem.choices
    statistics = problem.statistics
    columns = problem.columns
    ranges = problem.ranges
    if (averaged := fit.averaged_rows) is not None:
        ranges = {**ranges, **ranges_of(averaged, every_value=True)}

    def priors(values: Values) -> Header:
        """Record each prior with its median, which is used if the prior cannot be rebuilt."""
        held = fit.medians
        return {name: [recorded(value), recorded(held[name])] for name, value in values.items()}

    header = {
        "schema": schemas.written(problem.schema),
        "rows": {"used": data._rows, "dropped": data._dropped, "unweighted": data._unweighted},
        "values": {name: extent.values for name, extent in ranges.items() if extent.values},
        "model": _written_model(problem.model),
        "prior": {
            "name": problem.prior.name,
            "in_sigmas": problem.prior.in_sigmas,
            "given": priors(problem.prior.hyperparameters),
        },
        "likelihood": {
            "name": problem.likelihood.name,
            "given": priors(problem.likelihood.hyperparameters),
        },
        "intercept": problem.joint.intercept,
        "group_scales": priors(problem.groups.hyperparameters),
        "smooth_scales": priors(columns.smooth_scales),
        "choices": {
            "call": choices.call,
            "standardized": choices.standardized,
            "by_term": choices.by_term,
            "one_scale": choices.one_scale,
            "plug_in_sigma": choices.plug_in_sigma,
        },
        "run": {
            "order": list(run.draws),
            "has_statistics": bool(run.statistics),
            "exact": run.exact,
            "route": run.route,
            "warmup": run.warmup,
            "notes": run.notes,
        },
        "map_intercept": fit.mode and fit.mode.intercept,
        "statements": fit.priors,
        "diagnostics": {
            "divergences": diagnostics.divergences,
            "min_ess": diagnostics.min_ess,
            "max_r_hat": diagnostics.max_r_hat,
            "route": diagnostics.route,
            "chi_square": diagnostics.chi_square,
            "findings": list(map(_written_finding, diagnostics._findings)),
            "inclusion_mcse": diagnostics.inclusion_mcse,
            "cautions": list(map(_written_finding, cautions_of(fit).findings)),
            "checked": cautions_of(fit).checked,
        },
        "steps": list(map(_written_finding, fit.steps)),
        "settings": {
            "draws": settings.draws,
            "chains": settings.chains,
            "warmup": settings.warmup,
            "seed": settings.seed,
        },
        "versions": fit.versions,
        "data_hash": fit.data_hash,
        "projected": fit.projected,
        "projected_error": fit.projected_error,
    }
    groups = {
        "bayesreg": {
            "origin": statistics.origin,
            "factor": statistics.factor,
            "count": statistics.count,
            "plain_mean": statistics.plain_mean,
            "plain_squares": statistics.plain_squares,
            "shrunk": columns.shrunk,
            "unit": columns.unit,
            "own": columns.custom,
            "own_mean": columns.custom_mean,
            "own_sd": columns.custom_sd,
            "term": columns.term,
            "positive": None if columns.positive is None else columns.positive.astype(np.int8),
            "noise_centre": problem.noise_centre,
            "ranges": np.reshape(
                [ranges.get(n, (np.nan,) * 3)[:3] for n in problem.schema.inputs], (-1, 3)
            ),
            "map": fit.mode and fit.mode.coef,
            "ess": run.mixing.ess,
            "r_hat": run.mixing.r_hat,
        }
    }
    if problem.groups and not rows:
        groups["bayesreg"]["noise_variance"] = variances(fit)[1]
    for k, site in enumerate(problem.groups.sites if fit.mode else ()):
        groups["bayesreg"][f"map_effect{k}"] = fit.mode and fit.mode.effects[site]
    for site in fit.draws.keys() - fit.reported_draws:  # Thresholds are derived from these.
        groups["bayesreg"][f"drawn_{site}"] = fit.draws[site]
    for site, gaps in fit.mode.gaps.items() if fit.mode else ():
        groups["bayesreg"][f"map_{site}"] = gaps
    for k, site in enumerate(columns.smooth_scales):
        groups["bayesreg"][f"edf{k}"] = run.edf.get(site)
    if problem.schema.timeline:
        last = problem.last_rows
        of_last = {"X": np.asarray(last.X), "y": last.y, **last.arrays()}
        groups["bayesreg"] |= {f"last_{name}": array for name, array in of_last.items()}
    if truth := problem.likelihood.true_predictors:
        of_truth = {"selector": truth.selector, "centre": truth.centre, "basis": truth.basis}
        groups["bayesreg"] |= {f"true_{name}": array for name, array in of_truth.items()}
    if treatment := problem.treatment:
        header["treatment"] = {"name": treatment.name, "modifiers": treatment.modifiers}
        groups["bayesreg"] |= {"treated": treatment.columns, "directions": treatment.directions}
    if rows:
        design = problem.training
        header["labels"] = [design.labels.name, design.labels.tolist(), design.dropped.tolist()]
        groups["bayesreg_rows"] = {
            **packed(design.X),
            "y": design.y,
            **design.arrays(),
            "kept": None if design.kept is None else design.kept.astype(np.int8),
        }
        header["inputs"], inputs = table_columns.written(design.inputs)
        groups["bayesreg_rows"] |= inputs
        if design.row_cov:
            V = design.row_cov.matrix
            groups["bayesreg_rows"] |= {
                "V_data": V.data,
                "V_indices": V.indices,
                "V_indptr": V.indptr,
            }
    return header, groups


def _written_finding(finding: Finding) -> list[Any]:
    """Record a finding. Its remedy is kept in words, since a saved fit has no table to refit."""
    remedy = finding.remedy and [finding.remedy.words, finding.remedy.prose, finding.remedy.note]
    return [finding.code, finding.cause, finding.advice, finding.column, remedy]


def _finding(code: str, cause: str, advice: str, column: str = "", remedy: Any = None) -> Finding:
    remedy = remedy and Remedy((Recorded(remedy[0]),), *remedy[1:])
    return Finding(code, cause, advice, column, remedy)


def _written_model(model: Any) -> Any:
    """Record a model by its public keywords, or else the reason that it is unknown."""
    if isinstance(model, UnknownModel):
        return model.reason
    options = {name: recorded(value) for name, value in model._chosen().items() if name != "noise"}
    if not isinstance(family := model.family, str):
        options |= {"family": family.family, "hurdle_terms": recorded(family.terms)}
    noise = {name: recorded(value) for name, value in model.noise._chosen().items()}
    names = {"name": model._kind().name, "noise_name": model.noise._kind.name}
    return names | {"options": options, "noise": noise, "defaults": model._revision}


def read(header: Header, groups: ArrayGroups, parts: Parts) -> Fit:
    with tracing():
        problem = _problem(header, groups, parts)
    arrays, run = groups["bayesreg"], header["run"]
    diagnostics, settings = header["diagnostics"], header["settings"]
    posterior = groups["posterior"] | {
        name.removeprefix("drawn_"): arrays[name] for name in arrays if name.startswith("drawn_")
    }
    draws, effects = (
        {name: posterior[variable_name(name)] for name in names}
        for names in (run["order"], problem.groups.sites)
    )
    mode = None
    if "map" in arrays:
        at_mode = {site: arrays[f"map_effect{k}"] for k, site in enumerate(effects)}
        gaps = {site: arrays[f"map_{site}"] for site in problem.likelihood.rough_gaps}
        mode = Mode(header["map_intercept"], arrays["map"], effects=at_mode, gaps=gaps)
    widths = draws["coef"].shape[2], len(arrays["ess"])
    if widths != (len(problem.names), len(parameter_labels(problem, draws))):
        raise ValueError("the draws do not match the features")
    return Fit(
        problem=problem,
        run=Run(
            draws=draws,
            statistics=groups["sample_stats"] if run["has_statistics"] else {},
            mixing=Mixing(ess=arrays["ess"], r_hat=arrays["r_hat"]),
            route=run["route"],
            warmup=run["warmup"],
            notes=tuple(run["notes"]),
            effects=effects,
            exact=run["exact"],
            edf={site: arrays[f"edf{k}"] for k, site in enumerate(problem.columns.smooth_scales)},
        ),
        mode=mode,
        priors=header["statements"],
        diagnostics=Diagnostics(
            divergences=diagnostics["divergences"],
            min_ess=diagnostics["min_ess"],
            max_r_hat=diagnostics["max_r_hat"],
            route=diagnostics["route"],
            chi_square=diagnostics["chi_square"] and tuple(diagnostics["chi_square"]),
            _findings=tuple(_finding(*finding) for finding in diagnostics["findings"]),
            inclusion_mcse=diagnostics.get("inclusion_mcse"),
        ),
        settings=Settings(
            settings["draws"], settings["chains"], settings["warmup"], settings["seed"]
        ),
        versions=header["versions"],
        stored_hash=header["data_hash"],
        stored_cautions=Cautions(
            tuple(_finding(*f) for f in diagnostics["cautions"]), diagnostics["checked"]
        )
        if "checked" in diagnostics
        else None,
        stored_noise_variance=arrays.get("noise_variance"),
        steps=tuple(_finding(*step) for step in header.get("steps", ())),
        projected=header.get("projected", False),
        projected_error=(error := header.get("projected_error")) and tuple(error),
    )


def _problem(header: Header, groups: ArrayGroups, parts: Parts) -> Problem:
    arrays, counts, choices = groups["bayesreg"], header["rows"], header["choices"]
    schema = schemas.read(header["schema"])
    statistics = SufficientStatistics(
        origin=arrays["origin"],
        factor=arrays["factor"],
        count=float(arrays["count"]),
        plain_mean=arrays["plain_mean"],
        plain_squares=arrays["plain_squares"],
    )
    ends = zip(schema.inputs, arrays.get("ranges", np.empty(0)).tolist(), strict=False)
    ranges = {
        name: Range(low, high, sd, tuple(header["values"].get(name, ())))
        for name, (low, high, sd) in ends
        if not np.isnan(low)
    }
    data = Compressed(
        schema, statistics, counts["used"], counts["dropped"], counts["unweighted"], ranges
    )
    rows = None
    if saved := groups.get("bayesreg_rows"):
        name, labels, dropped = header["labels"]
        rows = Design(
            schema=schema,
            X=unpacked(saved),
            y=saved["y"],
            weights=saved.get("weights"),
            counts=saved.get("counts", 1.0),
            Z=saved["Z"],
            offset=saved.get("offset", 0.0),
            labels=_index(labels, name),
            dropped=_index(dropped, name),
            unweighted=counts["unweighted"],
            level=saved.get("level"),
            varying=saved.get("varying"),
            columns=observation_columns(saved)
            | {n: saved[n] for n in (SERIES, TIME) if n in saved},
            kept=saved["kept"].astype(bool) if "kept" in saved else None,
            inputs=table_columns.read(header.get("inputs", ()), saved),
        )
        if "V_data" in saved:
            from scipy.sparse import csr_array

            V = csr_array(
                (saved["V_data"], saved["V_indices"], saved["V_indptr"]), (len(labels),) * 2
            )
            rows = rows.correlated(Covariance.of(V, rows.labels))
    columns = Columns(
        shrunk=arrays["shrunk"],
        unit=arrays["unit"],
        custom=arrays["own"],
        custom_mean=arrays["own_mean"],
        custom_sd=arrays["own_sd"],
        count=len(schema.features.names),
        term=arrays.get("term"),
        terms=len(np.unique(arrays.get("term", []))),
        positive=arrays["positive"].astype(bool) if "positive" in arrays else None,
    ).with_smooths(schema.features.smooths, _priors(header.get("smooth_scales", {})))
    prior, likelihood = header["prior"], header["likelihood"]
    joint = JointModel.of(
        parts.model(prior["name"])._kind()(_priors(prior["given"]), columns, prior["in_sigmas"]),
        parts.observation[likelihood["name"]](_priors(likelihood["given"]), **_truth(arrays)),
        header["intercept"],
        random_effects.RandomEffects.of(schema.groups, _priors(header.get("group_scales", {}))),
    )
    made = Choices(
        call=choices["call"],
        standardized=choices["standardized"],
        by_term=choices["by_term"],
        one_scale=choices["one_scale"],
        plug_in_sigma=choices["plug_in_sigma"],
    )
    model = _model(header["model"], parts)
    if treatment := header.get("treatment"):
        name, modifiers = treatment["name"], tuple(treatment["modifiers"])
        treatment = Treatment(name, arrays["treated"], modifiers, arrays["directions"])
    problem = Problem.of(data, rows, joint, arrays["noise_centre"], made, model, treatment)
    return replace(problem, stored_last_rows=_last_rows(arrays)) if schema.timeline else problem


def _truth(arrays: Values) -> dict[str, TruePredictors]:
    """Return the further argument of a likelihood with errors in x."""
    if "true_selector" not in arrays:
        return {}
    parts = arrays["true_selector"], arrays["true_centre"], arrays["true_basis"]
    return {"true_predictors": TruePredictors(*parts)}


def _last_rows(arrays: Values) -> Rows:
    return Rows(
        arrays["last_X"],
        arrays["last_y"],
        offset=arrays.get("last_offset", 0.0),
        Z=arrays["last_Z"],
        level=arrays.get("last_level"),
        varying=arrays.get("last_varying"),
        columns={SERIES: arrays["last_series"], TIME: arrays["last_time"]},
    )


def _priors(record: Header) -> Values:
    priors = {}
    for name, (prior, median) in record.items():
        try:
            priors[name] = rebuilt(prior)
        except (LookupError, TypeError):
            priors[name] = rebuilt(median)
    return priors


def _model(record: Any, parts: Parts) -> Any:
    if isinstance(record, str):
        return UnknownModel(record)
    try:
        options, of_noise = (
            {name: rebuilt(value) for name, value in record[part].items()}
            for part in ("options", "noise")
        )
    except (LookupError, TypeError) as error:
        return UnknownModel(
            f"This fit's model has a prior that a file cannot hold ({error}), so it cannot be "
            "refitted or give draws from its prior. Build the model again, and fit that."
        )
    if "hurdle_terms" in options:
        options["family"] = parts.hurdle(options["family"], options.pop("hurdle_terms"))
    model = parts.model(record["name"])(
        **options, noise=parts.noise[record["noise_name"]](**of_noise)
    )
    return model._with_revision(record["defaults"])


def _index(labels: list[Any], name: Any) -> pd.Index:
    labels = [tuple(label) if isinstance(label, list) else label for label in labels]
    return pd.Index(
        labels, name=tuple(name) if isinstance(name, list) else name, tupleize_cols=False
    )
