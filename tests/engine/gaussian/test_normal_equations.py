"""The loops that stand in for LAPACK give its answers."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg

from bayesreg._core.tracing import float64
from bayesreg._engine.gaussian import normal_equations


@pytest.mark.parametrize(("size", "signal"), [(1, 1.0), (5, 1.0), (32, 1e4)])
def test_they_equal_lapack(size, signal):
    random = np.random.default_rng(size)
    rows = signal * random.normal(size=(40, size))
    gram, b = rows.T @ rows + np.eye(size), random.normal(size=size)
    with float64():
        L = np.asarray(normal_equations.cholesky(gram))
        solved = normal_equations.backward(jax.numpy.asarray(L), b)
        value, gradient = jax.value_and_grad(normal_equations.log_integral)(gram)
    assert_allclose(L, linalg.cholesky(gram, lower=True), atol=1e-12 * signal)
    assert_allclose(solved, linalg.solve(L.T, b), rtol=1e-10)
    inverse = np.linalg.inv(gram[:-1, :-1])
    coef = np.append(inverse @ gram[:-1, -1], -1)
    assert_allclose(value, (np.linalg.slogdet(inverse)[1] - coef @ gram @ coef) / 2, rtol=1e-10)
    assert_allclose(gradient, -(np.pad(inverse, (0, 1)) + np.outer(coef, coef)) / 2, rtol=1e-9)
