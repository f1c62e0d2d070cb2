"""Any model of this package as a scikit-learn regressor or classifier."""

from contextlib import nullcontext
from dataclasses import fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from ._core.prior import NonSmoothPrior
from ._core.refusals import NoNoiseError, check_mode
from ._data.rows import Rows
from ._data.tables.frames import as_frame, as_table
from ._data.tables.lazy import computed_together
from ._linalg.sparse import from_scipy, is_scipy_sparse, is_sparse
from ._util.errors import InputError, NonUniqueModeWarning, check_choice, unknown_name, warn
from ._util.threads import ignoring
from ._util.types import Array
from .models._base import Model
from .models._options import Options
from .models._response import family_of
from .models.noise import AR1Noise
from .models.ridge import Ridge

__all__ = ["BayesClassifier", "BayesRegressor"]


class _Estimator(BaseEstimator):
    def __init__(
        self,
        model: Model | None = None,
        *,
        draws: int = 1000,
        chains: int = 4,
        warmup: int | None = None,
        seed: int = 0,
    ) -> None:
        self.model = model
        self.draws = draws
        self.chains = chains
        self.warmup = warmup
        self.seed = seed

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the estimator's parameters.

        Args:
            deep: Whether to include the model's options, as `model__penalty` and so on.

        Returns:
            A dict of the parameters by name.
        """
        params = super().get_params(deep=False)
        if deep and isinstance(self.model, Model | None):
            params |= _options(self._model(), "model__")
        return params

    def set_params(self, **params: Any) -> Self:
        """Set the estimator's parameters.

        Args:
            **params: The new values, which may include the model's options, such as
                `model__penalty`.

        Returns:
            The estimator itself.
        """
        options = _pop_nested(params, "model")
        super().set_params(**params)
        if options:
            self.model = _with_options(self._model(), options)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _model(self) -> Model:
        if not isinstance(self.model, Model | None):
            raise InputError(
                f"model must be None or a model such as bayesreg.Lasso(), not {self.model!r}."
            )
        return self.model or Ridge()

    def _named(self, X: Array) -> Any:
        names = getattr(self, "feature_names_in_", None)
        if names is None and isinstance(self._model().noise, AR1Noise) and not is_scipy_sparse(X):
            return as_frame(X)  # Only names can tell the time from the predictors.
        if names is None or is_scipy_sparse(X):  # The columns are then matched by position.
            return X
        return pd.DataFrame(X, columns=names, copy=False)

    def _fit(self, model: Model, X: Array, y: Array, sample_weight: Any) -> None:
        if family := family_of(model.family):
            family.kind.check_has_mean(type(self).__name__, "Call the model's own fit.")
        if sample_weight is not None:
            sample_weight = np.asarray(sample_weight, dtype=float)
            if not sample_weight.any():
                raise InputError(
                    "Every sample_weight is zero: at least one weight must be positive."
                )
        settings = {name: getattr(self, name) for name in ("draws", "chains", "warmup", "seed")}
        settings |= {"counts": sample_weight, "progress": False}
        with nullcontext() if self._uses_map else ignoring(NonUniqueModeWarning, ""):
            self.posterior_ = model.fit(self._named(X), y, **settings)

    @property
    def _uses_map(self) -> bool:
        return False

    def _expected(self, X: Any) -> Array:
        """Return the posterior mean of a probability or of an expected count."""
        check_is_fitted(self)
        X = validate_data(self, _readable(X), reset=False, dtype=float, accept_sparse="csr")
        fit = self.posterior_._drawn
        if fit.problem.kind.has_hurdle:  # Its terms have to be encoded.
            return self.posterior_.predict(self._named(X))["mean"].to_numpy()
        etas = (
            fit.predictor.linear_predictor(Rows(X[at])) for at in fit.predictor.blocks(X.shape[0])
        )
        return np.concatenate([fit.predictor.model.inverse_link(eta).mean(axis=1) for eta in etas])


class BayesRegressor(RegressorMixin, _Estimator):
    """A scikit-learn regressor that fits the posterior, and predicts with its mean or its MAP.

    Args:
        model: Any model of this package. The default is `Ridge()`.
        estimate: What `coef_` and `predict` use: the posterior "mean", or the "map", which is
            sparse for the lasso and for a model with `positive`.
        draws: The number of draws to keep from each chain.
        chains: The number of chains.
        warmup: The number of warm-up iterations of each chain, or None to choose it automatically.
        seed: The seed of the random numbers.

    Attributes:
        posterior_: The `Posterior`.
        coef_, intercept_: The posterior means, or the MAP. A column that only gives the time or the
            series of `AR1Noise` has a coefficient of 0.
    """

    def __init__(
        self,
        model: Model | None = None,
        *,
        estimate: str = "mean",
        draws: int = 1000,
        chains: int = 4,
        warmup: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(model, draws=draws, chains=chains, warmup=warmup, seed=seed)
        self.estimate = estimate

    @property
    def penalty(self) -> str | None:
        """This is "l1" for a sparse MAP, so that `SelectFromModel` keeps every nonzero entry."""
        sparse = isinstance(self.model, Model) and issubclass(self.model._kind(), NonSmoothPrior)
        sparse = sparse or bool(getattr(self.model, "positive", False))
        return "l1" if sparse and self._uses_map else None

    @property
    def _uses_map(self) -> bool:
        return self.estimate == "map"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Draw from the posterior.

        Args:
            X: The numeric predictors, of shape (rows, features).
            y: The response.
            sample_weight: How many times each row was observed, so that 2 means a repeated row.

        Returns:
            The fitted estimator.
        """
        check_choice("estimate", self.estimate, "mean", "map")
        if self._uses_map:
            check_mode(self._model()._kind())
        X, y, sample_weight = _training_data(X, y, sample_weight)
        X, y = validate_data(
            self, X, y, y_numeric=True, dtype=float, accept_sparse="csr", ensure_min_samples=2
        )
        self._fits_exactly = False
        try:
            self._fit(self._model(), X, y, sample_weight)
        except NoNoiseError:
            # Resampling a wide table repeats rows, and a pipeline cannot stop to ask for sigma.
            size = float(np.sqrt(np.cov(y, aweights=sample_weight, ddof=0)))
            model = replace(self._model(), sigma=1e-6 * (size or 1.0))
            warn(
                "The columns fit y exactly, so σ cannot be learned. The predictions interpolate "
                "the rows, and have no sd or interval. For those, give the model a sigma."
            )
            self._fits_exactly = True
            self._fit(model, X, y, sample_weight)
        except InputError:
            _check_total_weight(sample_weight)  # The model's advice names arguments of its own.
            raise
        point = self._point()
        self.coef_, self.intercept_ = point.coef, point.intercept
        if len(point.coef) < X.shape[1]:
            columns = as_table(self._named(X)).names
            self.coef_ = (
                pd.Series(point.coef, point.names).reindex(columns, fill_value=0.0).to_numpy()
            )
        return self

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Predict with the posterior mean, or with the MAP.

        Under `AR1Noise` with a column of times, a row that comes after the training rows is a
        forecast. Without that column, every row is predicted from the regression alone.

        Args:
            X: The new rows.
            return_std: Whether to return the posterior sd of a new observation too.

        Returns:
            An array of means, or a pair of arrays of means and sds.
        """
        check_is_fitted(self)
        X = _readable(X)
        options = {"reset": False, "dtype": float, "accept_sparse": "csr"}
        numbers = validate_data(self, X, ensure_all_finite=False, **options)
        with np.errstate(invalid="ignore"):
            mean = numbers @ self.coef_ + self.intercept_
        if not np.isfinite(mean).all():  # A NaN shows in the product, which saves a pass over X.
            validate_data(self, X, **options)
        linked = self.posterior_._drawn.problem.kind.linked
        if self._uses_map and (linked or self._forecasts):
            mean = self._point().predict(self._named(numbers))
        elif linked:
            mean = self._expected(X)
        elif self._forecasts:
            mean = self.posterior_.predict(self._named(numbers))["mean"].to_numpy()
        return (mean, self._predictive(numbers)["obs_sd"].to_numpy()) if return_std else mean

    def predict_interval(self, X: Any, prob: float = 0.95) -> Array:
        """Give the posterior's prediction interval for a new observation at each row.

        Args:
            X: The new rows.
            prob: The probability of the interval, which is equal-tailed.

        Returns:
            An array of shape (rows, 2), with the lower and the upper limits.
        """
        check_is_fitted(self)
        X = validate_data(self, _readable(X), reset=False, dtype=float, accept_sparse="csr")
        return self._predictive(X, prob)[["obs_lower", "obs_upper"]].to_numpy()

    def _point(self) -> Any:
        return self.posterior_.map_estimate if self._uses_map else self.posterior_

    @property
    def _forecasts(self) -> bool:
        """Whether the rows have times. In scikit-learn, a row's position must not matter."""
        noise = self.posterior_.model.noise
        return isinstance(noise, AR1Noise) and noise.time is not None

    def _predictive(self, X: Array, prob: float = 0.95) -> pd.DataFrame:
        if self._fits_exactly:
            raise InputError(
                "The columns fit y exactly, so σ could not be learned, and a prediction has no sd "
                "or interval. Give the model a sigma, as in Ridge(sigma=1.0). If resampling has "
                "repeated rows, draw them without replacement."
            )
        # Without random effects, this option only turns forecasting on or off.
        return self.posterior_.predict(self._named(X), prob, group_effects=self._forecasts)


class BayesClassifier(ClassifierMixin, _Estimator):
    """A scikit-learn classifier for two classes, by Bayesian logistic regression.

    Args:
        model: The model, whose family becomes the binomial. The default is `Ridge()`.
        draws: The number of draws to keep from each chain.
        chains: The number of chains.
        warmup: The number of warm-up iterations of each chain, or None to choose it automatically.
        seed: The seed of the random numbers.

    Attributes:
        posterior_: The `Posterior`, whose event is `classes_[1]`. Equal rows are merged into
            counts.
        classes_: The two class labels.
        coef_, intercept_: The posterior means, of shapes (1, p) and (1,).
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Draw from the posterior.

        Args:
            X: The numeric predictors, of shape (rows, features).
            y: The response.
            sample_weight: How many times each row was observed, so that 2 means a repeated row.

        Returns:
            The fitted estimator.
        """
        X, y, sample_weight = _training_data(X, y, sample_weight)
        X, y = validate_data(self, X, y, dtype=float, accept_sparse="csr", ensure_min_samples=2)
        check_classification_targets(y)
        if (kind := type_of_target(y, input_name="y")) != "binary":
            raise InputError(f"Only binary classification is supported, and y is {kind}.")
        if (model := self._model()).family not in ("gaussian", "binomial"):
            raise InputError(f"A classifier's family is 'binomial', not {model.family!r}.")
        classes, event = np.unique(y, return_inverse=True)
        weights = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight)
        if weights.shape == y.shape and len(np.unique(event[weights != 0])) == 1:
            raise InputError("The rows have only one class, and a classifier needs two.")
        _check_total_weight(sample_weight)
        self._fit(replace(model, family="binomial"), *_merged(X, event, sample_weight))
        self.classes_ = classes
        self.coef_ = self.posterior_.coef[None]
        self.intercept_ = np.array([self.posterior_.intercept])
        return self

    def predict_proba(self, X: Any) -> Array:
        """Predict the probability of each class, averaged over the posterior.

        Args:
            X: The new rows.

        Returns:
            An array with a column for each of `classes_`.
        """
        event = self._expected(X)
        return np.column_stack([1 - event, event])

    def predict(self, X: Any) -> Array:
        """Predict the more probable class.

        Args:
            X: The new rows.

        Returns:
            An array of class labels.
        """
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _options(options: Any, prefix: str) -> dict[str, Any]:
    """Return the options of a model, and of its noise, under scikit-learn's nested names."""
    params = {}
    for field in fields(options):
        params[prefix + field.name] = value = getattr(options, field.name)
        if isinstance(value, Options):
            params |= _options(value, f"{prefix}{field.name}__")
    return params


def _pop_nested(params: dict[str, Any], owner: str) -> dict[str, Any]:
    prefix = f"{owner}__"
    return {n.removeprefix(prefix): params.pop(n) for n in list(params) if n.startswith(prefix)}


def _with_options(options: Any, changes: dict[str, Any]) -> Any:
    """Return a copy of a model or of its noise, which are immutable, with the `changes` made."""
    valid = [field.name for field in fields(options)]
    for name in valid:
        value = changes.get(name, getattr(options, name))
        if isinstance(value, Options) and (nested := _pop_nested(changes, name)):
            changes[name] = _with_options(value, nested)
    for name in changes.keys() - valid:
        raise unknown_name("model option", name, valid)
    return replace(options, **changes)


def _training_data(X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
    """Compute any Dask collections together, since computing each alone can unpair their rows."""
    data = computed_together({"X": X, "y": y, "sample_weight": sample_weight})
    return _readable(data["X"]), data["y"], data["sample_weight"]


def _readable(X: Any) -> Any:
    """Make pandas' sparse columns dense, unless a SciPy matrix can represent them all.

    Such a matrix has no column names, and no fill value but zero.
    """
    if not isinstance(X, pd.DataFrame):
        return X
    sparse = {name: kind for name, kind in X.dtypes.items() if isinstance(kind, pd.SparseDtype)}
    zero_filled = all(pd.notna(k.fill_value) and k.fill_value == 0 for k in sparse.values())
    unnamed = X.columns.inferred_type != "string"
    if not sparse or (unnamed and zero_filled and len(sparse) == X.shape[1]):
        return X
    return pd.DataFrame(X.to_numpy(), X.index, X.columns, copy=False)


def _check_total_weight(sample_weight: Any) -> None:
    """Refuse weights that amount to fewer than two rows, which is the least that can be fitted."""
    if sample_weight is None:
        return
    weights = np.asarray(sample_weight, dtype=float)
    if weights.ndim == 1 and (weights >= 0).all() and 0 < weights.sum() < 2 - 1e-9:
        raise InputError(
            f"sample_weight sums to {weights.sum():.3g}. A weight is the number of times that its "
            "row was seen, so the data amount to fewer than two rows. If the weights are relative, "
            "pass sample_weight / sample_weight.mean(), which sums to the number of rows."
        ) from None


def _merged(X: Any, y: Array, weights: Any) -> tuple[Any, Array, Any]:
    """Merge equal rows into counts, so that a repeat and a weight of 2 give the same draws."""
    counts = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    if is_sparse(dense := from_scipy(X, copy=False)) or counts.shape != y.shape or counts.min() < 0:
        return X, y, weights
    rows, at = np.unique(np.column_stack([dense, y]), axis=0, return_inverse=True)
    if weights is None and len(rows) == len(y):
        return X, y, None
    return rows[:, :-1], rows[:, -1], np.bincount(at.ravel(), counts)
