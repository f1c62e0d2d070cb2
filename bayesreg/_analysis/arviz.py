"""Everything that touches ArviZ, and so every difference between ArviZ 0.23 and 1.x."""

import dataclasses
import warnings
from typing import Any

import numpy as np

from .._util.errors import InputError
from .._util.types import Array, Values
from .fit import Fit
from .prediction import check_matrix_size

_DIMENSIONS = {"coef": "feature", "noise_coef": "noise_term", "local_scale": "penalized_feature"}


def _arviz() -> tuple[Any, bool]:
    """The module, and whether it is of the generation that uses `xarray.DataTree`."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # 0.23 announces 1.0
        import arviz

    return arviz, not arviz.__version__.startswith("0.")


def _container(groups: dict[str, Any]) -> Any:
    import xarray as xr

    arviz, modern = _arviz()
    return xr.DataTree.from_dict(groups) if modern else arviz.InferenceData(**groups)


def _dataset(variables: Values, dimensions: dict[str, str], labels: dict[str, Any]) -> Any:
    import xarray as xr

    chains, draws = next(iter(variables.values())).shape[:2]
    used = {dimensions[name] for name in variables.keys() & dimensions.keys()}
    return xr.Dataset(
        {
            name: (("chain", "draw", dimensions.get(name))[: values.ndim], values.copy())
            for name, values in variables.items()
        },
        {"chain": np.arange(chains), "draw": np.arange(draws)} | {d: labels[d] for d in used},
    )


def sample_groups(fit: Fit) -> dict[str, Any]:
    """The draws and the sampler's statistics, as datasets under ArviZ's names for them."""
    names = np.array(fit.problem.names, dtype=object)
    labels = {
        "feature": names,
        "noise_term": np.array(fit.problem.schema.noise.names, dtype=object),
        "penalized_feature": names[fit.problem.penalized],
    }
    # Exact draws have no sampler, but ArviZ's plots look for divergences.
    statistics = fit.run.statistics or {"diverging": np.zeros(fit.draws["coef"].shape[:2], bool)}
    return {
        "posterior": _dataset(fit.draws, _DIMENSIONS, labels),
        "sample_stats": _dataset(statistics, {}, {}),
    }


def to_arviz(fit: Fit, log_likelihood: bool, predictive: bool) -> Any:
    import xarray as xr

    groups, design = sample_groups(fit), fit.problem.rows
    if not fit.problem.names:  # ArviZ cannot summarise an empty variable
        groups["posterior"] = groups["posterior"].drop_dims("feature")
    if not (log_likelihood or predictive):
        if design is not None and design.counts is None:
            groups["observed_data"] = xr.Dataset(
                {"y": ("row", design.y.copy())}, {"row": _labels(design.labels)}
            )
        return _container(groups)

    rows, predictor = fit.training_rows("A log-likelihood or predictive group"), fit.predictor
    assert design is not None
    # ArviZ knows nothing of counts, so each copy of a row gets its own entry.
    counts = np.ones(len(design.y)) if design.counts is None else design.counts
    if np.any(counts % 1):
        raise InputError(
            "ArviZ needs one entry for each copy of a row, so whole counts. Use loo()."
        )
    check_matrix_size(predictor.count, int(counts.sum()), "Use loo(), which works in blocks.")
    copies = np.repeat(np.arange(len(counts)), counts.astype(int))
    rows, y, labels = rows.take(copies), design.y[copies], {"row": _labels(design.labels[copies])}
    groups["observed_data"] = xr.Dataset({"y": ("row", y)}, labels)

    def group(values: Array) -> Any:
        return _dataset(
            {"y": values.T.reshape(*fit.draws["coef"].shape[:2], -1)}, {"y": "row"}, labels
        )

    if log_likelihood:
        groups["log_likelihood"] = group(predictor.log_likelihood(rows, y)[0])
    if predictive:
        random = np.random.default_rng([fit.settings.seed, 1])
        groups["posterior_predictive"] = group(predictor.observations(rows, random))
    return _container(groups)


def _labels(labels: Any) -> Array:
    return labels.to_flat_index().to_numpy() if labels.is_unique else np.arange(len(labels))


def _loo(log_likelihood: Array) -> Any:
    labels = {"row": np.arange(len(log_likelihood))}
    group = _dataset({"y": log_likelihood.T[None]}, {"y": "row"}, labels)
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        data = _container({"posterior": group, "log_likelihood": group})
        return _arviz()[0].loo(data, pointwise=True, reff=1.0)


def smoothed_weights(log_likelihood: Array) -> tuple[Array, Array]:
    """ArviZ's normalised PSIS log weights for leaving each row out, and each row's Pareto k."""
    arviz, modern = _arviz()
    weights = np.full(log_likelihood.shape, -np.log(log_likelihood.shape[1]))
    shape = np.zeros(len(log_likelihood))
    varies = np.ptp(log_likelihood, axis=1) > 1e-9  # ArviZ refuses a row that no draw affects
    if varies.any() and modern:
        result = _loo(log_likelihood[varies])
        weights[varies] = result.log_weights.transpose("row", ...).values.reshape(varies.sum(), -1)
        shape[varies] = result.pareto_k
    elif varies.any():
        with np.errstate(all="ignore"):
            weights[varies], shape[varies] = arviz.psislw(-log_likelihood[varies], reff=1.0)
    return weights, shape


def loo_result(labels: Any, pointwise: Array, pareto_k: Array, **totals: Any) -> Any:
    """The object that `arviz.loo` returns, filled with results that were computed in blocks."""
    import xarray as xr

    result = _loo(np.random.default_rng(0).normal(size=(2, 100)))
    pointwise_array, k = (
        xr.DataArray(v, {"row": _labels(labels)}, "row") for v in (pointwise, pareto_k)
    )
    totals |= {"pareto_k": k, "scale": "log"}
    if _arviz()[1]:
        return dataclasses.replace(result, elpd_i=pointwise_array, log_weights=None, **totals)
    renamed = {"elpd": "elpd_loo", "p": "p_loo"}
    totals = {renamed.get(name, name): value for name, value in totals.items()} | {
        "loo_i": pointwise_array
    }
    return type(result)(data=[totals[name] for name in result.index], index=result.index)
