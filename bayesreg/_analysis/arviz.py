"""Everything that touches ArviZ, and so every difference between ArviZ 0.23 and 1.x."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from .._core.cumulative import THRESHOLD
from .._data.design import Design
from .._data.tables.column_types import floats, is_numeric, label
from .._util import streams
from .._util.errors import InputError
from .._util.streams import Stream
from .._util.threads import ignoring
from .._util.types import Array, Values
from .fit import Fit
from .predict.correlated import errors_of
from .predict.prediction import check_matrix_size
from .predict.prior_predictive import prior_predictive
from .summaries.prior_draws import prior_groups

_MOST_SIMULATED = 10**7  # values in the group `prior_predictive`, or in a matrix of data
_MOST_COLUMNS = 100


def _arviz() -> tuple[Any, bool]:
    """Return the module, and whether it is ArviZ 1 or later, which uses `xarray.DataTree`."""
    with ignoring(FutureWarning, r"\s*ArviZ is undergoing"):  # 0.23 announces 1.0
        import arviz

    return arviz, not arviz.__version__.startswith("0.")


def _container(groups: dict[str, Any]) -> Any:
    import xarray as xr

    arviz, modern = _arviz()
    return xr.DataTree.from_dict(groups) if modern else arviz.InferenceData(**groups)


def storable(label: str) -> str:
    return label.replace("\0", "\ufffd").encode(errors="replace").decode()


def variable_name(name: str) -> str:
    """Replace slashes, as in `sd I(x/10) | g`, which xarray and netCDF would read as a path."""
    return storable(name).replace("/", "\N{DIVISION SLASH}")


def _dataset(
    variables: Values, dimensions: dict[str, str], labels: dict[str, Any], copy: bool = True
) -> Any:
    import xarray as xr

    chains, draws = next(iter(variables.values())).shape[:2]
    used = {dimensions[name] for name in variables.keys() & dimensions.keys()}
    return xr.Dataset(
        {
            variable_name(name): (
                ("chain", "draw", dimensions.get(name))[: values.ndim],
                values.copy() if copy else values,
            )
            for name, values in variables.items()
        },
        {"chain": np.arange(chains), "draw": np.arange(draws)} | {d: labels[d] for d in used},
    )


def _axes(fit: Fit) -> tuple[dict[str, str], dict[str, Array]]:
    """Return the dimension of each vector, and the labels along each dimension."""
    vectors = {n: (h.dimension, h.labels) for n, h in fit.problem.displays.items() if h.dimension}
    vectors["coef"] = "feature", fit.problem.names
    vectors[THRESHOLD] = "between", fit.problem.schema.thresholds
    for term, grouping in zip(fit.problem.groups.terms, fit.problem.schema.groups, strict=True):
        vectors |= dict.fromkeys(term.sites, (f"{term.name}_level", grouping.levels))
    dimensions = {name: variable_name(dimension) for name, (dimension, _) in vectors.items()}
    labels = {variable_name(d): np.array(entries, dtype=object) for d, entries in vectors.values()}
    return dimensions, labels


def sample_groups(fit: Fit, copy: bool = True) -> dict[str, Any]:
    """Return the draws and the sampler's statistics, as datasets under ArviZ's names for them."""
    # Exact draws have no sampler, but ArviZ's plots look for divergences.
    statistics = fit.run.statistics or {"diverging": np.zeros(fit.draws["coef"].shape[:2], bool)}
    return {
        "posterior": _dataset(fit.reported_draws | fit.run.effects, *_axes(fit), copy),
        "sample_stats": _dataset(statistics, {}, {}),
    }


def to_arviz(fit: Fit, log_likelihood: bool, predictive: bool, prior: bool, mean: bool) -> Any:
    groups, design = sample_groups(fit), fit.problem.rows
    if prior:
        dimensions, labels = _axes(fit)
        labels["feature"] = labels["feature"][np.sort(fit.problem.columns.proper)]
        groups |= {name: _dataset(v, dimensions, labels) for name, v in prior_groups(fit).items()}
        if design is not None:
            groups |= _prior_predictive(fit, design)
    if not fit.problem.names:  # ArviZ cannot summarise an empty variable
        groups["posterior"] = groups["posterior"].drop_dims("feature")
    if not (log_likelihood or predictive or mean):
        if design is not None and not design.has_counts and "observed_data" not in groups:
            groups |= _data_groups(fit.problem.training, np.arange(len(design.y)))
        return _container(groups)

    design = fit.problem.training
    predictor = fit.predictor
    # ArviZ knows nothing of counts, so each copy of a row gets its own entry.
    counts = design.counts
    if np.any(counts % 1):
        raise InputError(
            "ArviZ needs an entry for each copy of a row, so the counts must be whole. Use loo()."
        )
    check_matrix_size(predictor.count, int(counts.sum()), "Use loo(), which works in blocks.")
    copies = np.repeat(np.arange(len(counts)), counts.astype(int))
    y, labels = design.y[copies], {"row": _labels(design.labels[copies])}
    groups |= _data_groups(design, copies)

    def group(values: Array) -> Any:
        return _dataset(
            {"y": values.T.reshape(*fit.draws["coef"].shape[:2], -1)}, {"y": "row"}, labels
        )

    if mean:
        own = design.marginal()
        means = predictor.trial_means(own) * own.against_draws().trials
        groups["posterior"] = groups["posterior"].assign(mu=group(means[copies])["y"])
    if log_likelihood:
        density = np.empty((len(y), predictor.count))
        for at, rows in errors_of(fit.problem, predictor).given_the_rest(copies):
            density[at] = predictor.log_likelihood(rows)
        groups["log_likelihood"] = group(density)
    if predictive:
        random = Stream.REPLICATED_ROWS.of(fit.settings.seed)
        replicas = errors_of(fit.problem, predictor).replicated(copies, random)
        groups["posterior_predictive"] = group(replicas)
    return _container(groups)


def _data_groups(design: Design, copies: Array) -> dict[str, Any]:
    """Return the response and the predictors of these rows.

    Each predictor is a variable, which is what ArviZ's plots take. Many are one matrix, `X`.
    """
    import xarray as xr

    schema, labels = design.schema, {"row": _labels(design.labels[copies])}
    groups = {"observed_data": xr.Dataset({"y": ("row", design.y[copies])}, labels)}
    if len(schema.inputs) <= _MOST_COLUMNS:
        columns = {name: design.table_column(name) for name in schema.inputs}
        variables: dict[str, Any] = {
            "row_" if name == "row" else variable_name(name): ("row", _values(column[copies]))
            for name, column in columns.items()
            if column is not None
        }
    elif len(copies) * design.X.shape[1] <= _MOST_SIMULATED:
        variables = {"X": (("row", "feature"), np.asarray(design.X[copies]))}
        labels["feature"] = np.array(schema.features.names, dtype=object)
    else:
        variables = {}
    return groups | {"constant_data": xr.Dataset(variables, labels)} if variables else groups


def _values(column: Any) -> Array:
    """Return a column as numbers, or else as text in which a missing value is empty."""
    if is_numeric(series := pd.Series(column)):
        return floats(series)
    codes, levels = pd.factorize(series)
    return np.array([*(storable(label(level)) for level in levels), ""], dtype=object)[codes]


def _prior_predictive(fit: Fit, design: Design) -> dict[str, Any]:
    """Return that group with the observed data, or nothing if the rows cannot be listed by case."""
    count = int(
        min(fit.predictor.count, _MOST_SIMULATED // max(design.counts.sum(), design.X.shape[1]))
    )
    if np.any(design.counts % 1) or not count:
        return {}
    copies = np.repeat(np.arange(len(design.y)), design.counts.astype(int))
    y, held = prior_predictive(fit.problem, copies, count, fit.settings.seed)
    chains = len(fit.draws["coef"]) if count == fit.predictor.count else 1
    labels = {"row": _labels(design.labels[copies])}
    simulated = _dataset({"y": y.reshape(chains, -1, len(copies))}, {"y": "row"}, labels)
    predictive = simulated.assign_attrs(flat_parameters=held)
    return {"prior_predictive": predictive} | _data_groups(design, copies)


def _labels(labels: Any) -> Array:
    """Return row labels that netCDF can store, or the rows' positions if a label is repeated.

    Numbers and times without a zone stay as they are. Anything else becomes text, such as "Oslo,
    2020" for a row of a MultiIndex.
    """
    values = labels.to_flat_index().infer_objects().to_numpy()
    if values.dtype.kind not in "biufmM":
        parts = (label if isinstance(label, tuple) else (label,) for label in values)
        values = np.array([storable(", ".join(map(str, part))) for part in parts], dtype=object)
    return values if pd.Index(values).is_unique else np.arange(len(labels))


def loo_result(labels: Any, pointwise: Array, pareto_k: Array, **totals: Any) -> Any:
    """Build the object that `arviz.loo` returns, from results that were computed in blocks."""
    import xarray as xr

    made_up = streams.fixed().uniform(size=(4, 250, 2))
    group = _dataset({"y": made_up}, {"y": "row"}, {"row": np.arange(2)})
    data = _container({"posterior": group, "log_likelihood": group})
    result = _arviz()[0].loo(data, pointwise=True, reff=1.0)
    pointwise_array, k = (
        xr.DataArray(v, {"row": _labels(labels)}, "row") for v in (pointwise, pareto_k)
    )
    totals |= {"pareto_k": k, "scale": "log"}
    if _arviz()[1]:
        return dataclasses.replace(result, elpd_i=pointwise_array, log_weights=None, **totals)
    renamed = {"elpd": "elpd_loo", "p": "p_loo"}
    totals = {renamed.get(name, name): value for name, value in totals.items()}
    totals["loo_i"] = pointwise_array
    return type(result)(data=[totals[name] for name in result.index], index=result.index)
