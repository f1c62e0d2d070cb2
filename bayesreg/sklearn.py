"""Any model of this package as a scikit-learn regressor."""

from dataclasses import fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ._core.refusals import NoNoiseError
from ._util.errors import InputError, unknown_name, warn
from ._util.types import Array
from .models._base import Model
from .models.ridge import Ridge

__all__ = ["BayesRegressor"]


class BayesRegressor(RegressorMixin, BaseEstimator):
    """Fits the posterior, and predicts with its mean.

    Args:
        model: `Ridge()` if None. A search may set its options, as in `model__penalty`.
        draws, chains, warmup, seed: As for the model's `fit`.

    Attributes:
        posterior_: The `Posterior`.
        coef_, intercept_: Its means.
    """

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

    def set_params(self, **params: Any) -> Self:
        options = {
            n.removeprefix("model__"): params.pop(n)
            for n in list(params)
            if n.startswith("model__")
        }
        super().set_params(**params)
        if options:
            valid = [field.name for field in fields(self._model())]
            for name in options.keys() - valid:
                raise unknown_name("model option", name, valid)
            self.model = replace(self._model(), **options)
        return self

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`sample_weight` means `counts`: a weight of 2 is the same row seen twice."""
        X, y = validate_data(
            self, X, y, y_numeric=True, dtype=float, accept_sparse="csr", ensure_min_samples=2
        )
        if sample_weight is not None:
            sample_weight = np.asarray(sample_weight, dtype=float)
            if not sample_weight.any():
                raise InputError(
                    "Every sample_weight is zero: at least one weight must be positive."
                )
        settings = {name: getattr(self, name) for name in ("draws", "chains", "warmup", "seed")}
        settings |= {"counts": sample_weight, "progress": False}
        model = self._model()
        try:
            self.posterior_ = model.fit(self._named(X), y, **settings)
        except NoNoiseError:
            # Resampling a wide table repeats rows, and a pipeline cannot stop to ask for sigma.
            size = float(np.sqrt(np.cov(y, aweights=sample_weight, ddof=0)))
            model = model._noiseless(1e-6 * (size or 1.0), constant=not size)
            warn(
                "The columns fit y exactly, so σ cannot be learned. It is fixed at "
                f"{model.sigma:.3g}."
            )
            self.posterior_ = model.fit(self._named(X), y, **settings)
        self.coef_, self.intercept_ = self.posterior_.coef, self.posterior_.intercept
        return self

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """The posterior mean; with `return_std`, also the sd of a new observation."""
        check_is_fitted(self)
        options = {"reset": False, "dtype": float, "accept_sparse": "csr"}
        numbers = validate_data(self, X, ensure_all_finite=False, **options)
        with np.errstate(invalid="ignore"):
            mean = numbers @ self.coef_ + self.intercept_
        if not np.isfinite(mean).all():  # a gap shows in the product, which spares a pass over X
            validate_data(self, X, **options)
        if return_std:
            return mean, self.posterior_.predict(self._named(numbers))["obs_sd"].to_numpy()
        return mean

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _model(self) -> Model:
        if not isinstance(self.model, Model | None):
            raise InputError(
                f"model must be such as bayesreg.Lasso(), or None, not {self.model!r}."
            )
        return self.model or Ridge()

    def _named(self, X: Array) -> Any:
        names = getattr(self, "feature_names_in_", None)
        return X if names is None else pd.DataFrame(X, columns=names, copy=False)
