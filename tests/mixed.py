"""A small grouped table, and the mixed model on it written out with dense matrices."""

import numpy as np
import pandas as pd
from scipy import linalg


def grouped_table(n=60, seed=0, levels=9):
    """`g` has groups of uneven size, with intercepts and slopes, and `h` is crossed with it."""
    random = np.random.default_rng(seed)
    g = np.r_[np.arange(levels), random.geometric(0.2, n - levels) % levels]
    h, (x, z, v) = random.permutation(n) % 4, random.normal(size=(3, n))
    u = random.normal(size=(2, levels))
    y = 2 + 1.5 * x - z + u[0, g] + 0.5 * (u[0, g] + u[1, g]) * x + random.normal(size=4)[h]
    table = pd.DataFrame({"x": x + 1, "z": z, "v": v, "g": [f"g{j:02}" for j in g], "h": h})
    table = table.assign(w=random.uniform(0.5, 2, n), k=1 + np.arange(n) % 2, o=np.cos(range(n)))
    return table.assign(y=y + 0.5 * random.normal(size=n))


def blocks_covariance(labels, seed=0):
    """Rows with one label have correlated errors."""
    random, labels = np.random.default_rng(seed), np.asarray(labels)
    shared = random.normal(size=(len(labels), 2)) * 0.4
    return shared @ shared.T * (labels[:, None] == labels) + np.diag(
        random.uniform(0.1, 0.4, len(labels))
    )


SCALES = {"g": 0.9, "x | g": 0.6, "corr g": 0.4, "h": 0.7}
FORMULA = "y ~ x + z + (1 + x | g) + (1 | h)"


def effects_design(table):
    """Z and the covariance of its effects, for FORMULA and SCALES."""
    g, h = (pd.get_dummies(table[name]).to_numpy(float) for name in "gh")
    own = np.array([[0.81, 0.4 * 0.54], [0.4 * 0.54, 0.36]])
    G = linalg.block_diag(np.kron(own, np.eye(g.shape[1])), 0.49 * np.eye(h.shape[1]))
    return np.hstack([g, g * table[["x"]].to_numpy(), h]), G


def henderson(table, V, precision=0.0):
    """The mean and covariance of (b, θ, u), and the matrix of those columns."""
    Z, G = effects_design(table)
    A = np.column_stack([np.ones(len(table)), table[["x", "z"]], Z])
    prior = linalg.block_diag(np.diag([0, precision, precision]), np.linalg.inv(G))
    covariance = np.linalg.inv(A.T @ np.linalg.solve(V, A) + prior)
    return covariance @ A.T @ np.linalg.solve(V, table.y), covariance, A


def all_draws(posterior):
    names = "intercept", "coef", "1 | g", "x | g", "1 | h"
    return np.concatenate([np.atleast_3d(posterior.draws[name]) for name in names], axis=2)


def all_modes(estimate):
    effects = [estimate.group_effects(name)["map"] for name in "gh"]
    return np.concatenate([[estimate.intercept], estimate.coef, *effects])
