"""Ridge on a subset of the terms, and the Bayes factor of each term that might join it.

With the subset's coefficients integrated out, y ~ Normal(0, σ²M). A term with the columns A and the
prior variance r·σ² then multiplies the marginal likelihood by |I + rS|^−½·exp(r·qᵀ(I + rS)⁻¹q/2σ²),
where S = AᵀM⁻¹A and q = AᵀM⁻¹y. One triangular solve gives those for all terms.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.linalg import lapack

from ...._data.statistics.partialled_out import PartialledOut
from ...._util.errors import InputError
from ...._util.types import Array

_WHOLE_GRAM = 2000  # columns
_CACHED_VALUES = 10**7


class Subsets:
    """The cross-products of X in the prior's units, in which every coefficient has one variance."""

    def __init__(self, reduced: PartialledOut, unit: Array, term: Array) -> None:
        self.count, p = int(term.max()) + 1, len(unit)
        self.columns = np.split(np.argsort(term, kind="stable"), np.cumsum(np.bincount(term))[:-1])
        self._all_single = self.count == p
        rows = np.c_[reduced.X * unit, reduced.y].T.copy()
        self._pull, self._norms = rows[:-1] @ reduced.y, np.einsum("ij,ij->i", rows, rows)
        self.squares = self._norms[-1] + reduced.leftover
        self._whole = rows @ rows.T if p <= _WHOLE_GRAM else None
        self._row = lru_cache(_CACHED_VALUES // p)(lambda j: rows @ rows[j])

        # Terms of about one width are factorised together, padded with copies of y that are masked.
        widths = np.array([len(block) for block in self.columns])
        self._single = np.flatnonzero(widths == 1)
        self._first = np.array([self.columns[t][0] for t in self._single], dtype=int)
        self._blocks = []
        classes = np.ceil(np.log(widths) / np.log(3))
        for members in (np.flatnonzero(classes == c) for c in np.unique(classes[widths > 1])):
            at = np.full((len(members), widths[members].max() + 1), p)
            for row, t in zip(at, members, strict=True):
                row[: widths[t]] = self.columns[t]
            mask = (at < p) | (np.arange(at.shape[1]) == at.shape[1] - 1)
            block = rows[at] * mask[..., None]
            self._blocks.append((members, at, mask[..., None], block @ block.swapaxes(1, 2)))

    def positions(self, terms: Sequence[int]) -> Array:
        if self._all_single or not terms:
            return np.array(terms, dtype=int)
        return np.concatenate([self.columns[t] for t in terms])

    def _gram(self, at: Array) -> Array:
        """Return the products of these columns with all columns and with y."""
        if self._whole is not None:
            return self._whole[at]
        return np.array([self._row(j) for j in at.tolist()]).reshape(len(at), len(self._norms))

    def log_gains(self, terms: Sequence[int], ratio: float, sigma: float) -> Array:
        """Return the log Bayes factor of adding each term that is not in `terms`. `ratio` is r."""
        at = self.positions(terms)
        whitened = self._gram(at)
        if len(at):
            inner = whitened[:, at]
            inner.flat[:: len(at) + 1] += 1 / ratio
            root, failed = lapack.dpotrf(inner, lower=1, overwrite_a=1)
            if failed:
                raise too_precise()
            whitened = lapack.dtrtri(root, lower=1, overwrite_c=1)[0] @ whitened
        q = self._pull - whitened[:, -1] @ whitened[:, :-1]
        spread = np.maximum(self._norms - np.einsum("ij,ij->j", whitened, whitened), 0)[:-1]
        if not self._all_single:
            q, spread = q[self._first], spread[self._first]
        spread = spread * ratio + 1
        single = (ratio / sigma**2 * q * q / spread - np.log(spread)) / 2
        if self._all_single:
            return single
        gains = np.empty(self.count)
        gains[self._single] = single
        for members, columns, mask, gram in self._blocks:
            block = whitened.T[columns] * mask
            inner = ratio * (gram - block @ block.swapaxes(1, 2)) + np.eye(gram.shape[1])
            inner[:, -1, -1] += ratio * self.squares  # y's own entry need only keep it positive
            try:
                root = np.linalg.cholesky(inner)
            except np.linalg.LinAlgError:
                raise too_precise() from None
            log_det = np.log(np.diagonal(root, 0, 1, 2)[:, :-1]).sum(axis=1)
            gains[members] = (
                np.sum(root[:, -1, :-1] ** 2, axis=1) / (2 * ratio * sigma**2) - log_det
            )
        return gains

    def spectrum(self, at: Array) -> tuple[Array, Array, Array]:
        """Return the eigenvalues and eigenvectors of these columns' products and Xᵀy along them."""
        gram = self._gram(at)[:, at] if self._whole is None else self._whole[at[:, None], at]
        gains, axes = np.linalg.eigh(gram)
        return np.maximum(gains, 0), axes, self._pull[at] @ axes


def too_precise() -> InputError:
    return InputError(
        "The noise is too small beside the signal, or the prior's scale too large, to weigh one "
        "set of terms against another. Leave the large effects unpenalized, or use Horseshoe."
    )
