"""On every route for group terms and `row_cov`, NUTS samples the plain model's density."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from jax.flatten_util import ravel_pytree
from mixed import FORMULA, blocks_covariance, grouped_table
from numpy.testing import assert_allclose
from numpyro.distributions import biject_to
from numpyro.infer.util import log_density
from scipy import stats
from support import assert_moments

import bayesreg as br
from bayesreg._core.correlations import Correlations, matrix
from bayesreg._core.tracing import tracing
from bayesreg._data.statistics import by_level
from bayesreg._engine.gaussian.elimination.sparsely_crossed import SparselyCrossed
from bayesreg._engine.targets.absorbed import CollapsedMixed, EffectsMarginalised
from bayesreg._engine.targets.plans import make_plans
from bayesreg._engine.targets.row_by_row import NonCentred

TABLE = grouped_table(30, levels=6)
WIDE = TABLE.join(
    TABLE[[]].assign(**{f"c{j}": np.sin(np.arange(30) * (j + 1.3)) for j in range(50)})
)
MANY = "y ~ . - w - k - o - h + (1 | g)"
TWENTY = f"y ~ {' + '.join(f'c{j}' for j in range(18))} + x + z + (1 | g)"
ROWS = {"weights": "w", "counts": "k", "offset": "o"}
OWN = {"priors": {"z": dist.Normal(-1.0, 0.3)}, "unpenalized": ["x"]}
THREE = "y ~ x + z + v + (1 + x + z | g)"
CROSSED = "y ~ x + z + v + (1 + x | g) + (1 + z | h)"
NESTED = "y ~ x + z + v + (1 | g:k) + (1 + x | g) + (1 | town) + (1 | h)"
INTERCEPTS = NESTED.replace("1 + x", "1")
SCATTER = br.NormalNoise(scatter=True)
ROUTES = {
    "ridge": (br.Ridge(**OWN), "y ~ x + z + v + (1 | g) + (1 + x | h)", ROWS),
    "flat, three effects": (br.LeastSquares(intercept=False), THREE, ROWS),
    "lasso": (br.Lasso(**OWN), "y ~ x + z + v + (1 + x || g) + (1 | h)", ROWS),
    "horseshoe": (br.Horseshoe(), "y ~ x + z + (1 | h/g)", ROWS),
    "sparse": (br.Lasso(), "y ~ x + (1 + x | form) + (1 + z | school)", {}),
    "sparse, Student-t": (
        br.Ridge(noise=br.StudentNoise()),
        "y ~ x + (1 | school) + (1 | form)",
        {},
    ),
    "nested": (br.Ridge(**OWN), NESTED, ROWS),
    "nested, lasso": (br.Lasso(), "y ~ x + (1 | g) + (1 + x | town)", {}),
    "nested, Student-t": (br.Ridge(noise=br.StudentNoise()), NESTED, {}),
    "nested intercepts": (br.Ridge(**OWN), INTERCEPTS, ROWS),
    "nested intercepts, Student-t": (br.Lasso(noise=br.StudentNoise()), INTERCEPTS, {}),
    "nested, by QR": (br.Ridge(sigma=1e-5), "y ~ x + z + (1 | g:h) + (x | g)", {}),
    "by QR": (br.Ridge(sigma=1e-5), "y ~ x + z + v + (1 | g:h) + (x | g)", {}),
    "twenty columns": (br.Ridge(), TWENTY, {}),
    "twenty columns, lasso": (br.Lasso(), TWENTY, {}),
    "wide ridge": (br.Ridge(), MANY, {"weights": "w"}),
    "wide elastic net, Student-t": (br.ElasticNet(noise=br.StudentNoise()), MANY, {}),
    "Student-t": (br.Lasso(noise=br.StudentNoise(), unpenalized=["x"]), FORMULA, ROWS),
    "Student-t, crossed": (br.LeastSquares(noise=br.StudentNoise()), CROSSED, {}),
    "noise terms": (br.Ridge(noise=br.NormalNoise(terms="x"), intercept=False), FORMULA, {}),
    "row_cov within groups": (br.Lasso(), FORMULA, {"row_cov": blocks_covariance(TABLE.g)}),
    "row_cov across groups": (
        br.Ridge(),
        "y ~ x + (1 | g)",
        {"row_cov": blocks_covariance(TABLE.k)},
    ),
    "row_cov, scatter": (br.Ridge(noise=SCATTER), FORMULA, {"row_cov": blocks_covariance(TABLE.h)}),
}
QUICK = ("ridge",)


@pytest.mark.parametrize(
    "route", [pytest.param(r, marks=[] if r in QUICK else pytest.mark.slow) for r in ROUTES]
)
def test_density_equals_the_plain_models(route, monkeypatch):
    model, formula, rows = ROUTES[route]
    table = WIDE if formula in (MANY, TWENTY) else TABLE
    if "nested" in route:
        monkeypatch.setattr(by_level, "_LEAST_NESTED", 1)
        table = table.assign(town=table.g < "g03")
    if "by QR" in route:
        table = table.drop_duplicates(["g", "h"])
    if "sparse" in route:
        at = np.arange(200)  # Every other form straddles two schools.
        table = grouped_table(200).assign(school=(at + 1) // 4, form=at // 2)
    problem = model._problem(formula, table, **rows)
    plan = make_plans(problem)[0]
    target, reduced = plan.target, plan.initial_fit.problem.reduced
    assert "by QR" not in route or target.approximation.equations.by_qr
    assert "twenty" not in route or target.fusable
    assert "sparse" not in route or isinstance(target.equations.eliminated, SparselyCrossed)
    assert ("nested" in route) == (len(problem.levels.chain) > 1)
    shapes = {t.standard: np.zeros((len(t.effects), t.levels)) for t in problem.groups.terms}
    shapes |= {"intercept": 0.0} if model.intercept else {}

    names = dict(zip(target.joint.groups.scales, problem.groups.scales, strict=True))

    def learned(values):
        return {names.get(name, name): part for name, part in target._learned(values).items()}

    placing, flats = plan.placed(np.eye(len(plan.sds))), len(reduced.flat)
    first_kept = target.joint.prior.columns.count - len(target.joint.prior.columns.proper)
    kept = first_kept + np.arange(len(reduced.kept))  # The other columns are flat, or padding.

    def moved(position):
        """What NUTS moves, in the user's terms; and zeros for what is integrated out."""
        position = position @ placing
        if isinstance(target, CollapsedMixed):
            values = learned(target._hyperparameters(position)[0])
            return values, shapes | {"coef": np.zeros(len(problem.names))}
        values = target._unpack(position)[0]
        drawn = learned(values)
        if isinstance(target, EffectsMarginalised):
            return drawn | {"kept": values["coef"][kept]}, shapes | {"flat": np.zeros(flats)}
        coef = values["coef"][np.r_[:flats, kept][np.argsort(np.r_[reduced.flat, reduced.kept])]]
        for term, padded in zip(problem.groups.terms, target.joint.groups.terms, strict=True):
            values[term.standard] = values[padded.standard][:, : term.levels]
        values["intercept"] += reduced.centre[-1] - coef @ reduced.centre[:-1]
        return drawn | {name: values[name] for name in shapes} | {"coef": coef}, {}

    with tracing():
        function, kwargs = model.numpyro_model(formula, table, **rows)

        def plain(position):
            values, rest = moved(position)
            rest, unravel = ravel_pytree(rest)

            def given(rest):
                sites = values | unravel(rest)
                if "kept" in sites:
                    both = jnp.append(sites["flat"], sites["kept"])
                    sites["coef"] = both[np.argsort(np.r_[reduced.flat, reduced.kept])]
                return log_density(function, (), kwargs, sites)[0]

            jacobian = jax.jacfwd(lambda at: ravel_pytree(moved(at)[0])[0])(position)
            curvature = -jax.hessian(given)(rest)
            peak = jnp.linalg.solve(curvature, jax.grad(given)(rest))
            return (
                given(peak) - jnp.linalg.slogdet(curvature)[1] / 2 + jnp.linalg.slogdet(jacobian)[1]
            )

        positions = np.random.default_rng(0).normal(size=(4, len(plan.sds))) * plan.sds
        quick = {"compiler_options": {"xla_backend_optimization_level": 0}}
        plain, ours = (
            jax.jit(plain, **quick),
            jax.jit(jax.value_and_grad(lambda t, at: t.log_density(at @ placing), 1), **quick),
        )
        ours = partial(ours, target)  # an argument, as in the kernel
        expected = np.array([plain(position) for position in positions])
        assert np.ptp(expected) > 0.1
        # The plain side squares a signal of 1e5 σ.
        assert np.ptp(expected - [ours(at)[0] for at in positions]) < (
            1e-3 if "QR" in route else 1e-6
        )
        if isinstance(target, NonCentred):  # The marginal likelihood needs the constant too.
            assert abs(expected[0] - ours(positions[0])[0] + plan.log_padding) < 1e-5
        x, step = positions[0], 1e-4 * positions[1]
        assert_allclose(2 * ours(x)[1] @ step, ours(x + step)[0] - ours(x - step)[0], rtol=1e-3)


def test_the_plain_function_is_the_textbook_model():
    V, random = blocks_covariance(TABLE.h), np.random.default_rng(0)
    model = br.LeastSquares(noise=SCATTER, group_scale=dist.HalfNormal(2.0))
    z, sds, r = random.normal(size=(2, 6)), np.array([0.8, 0.3]), -0.4
    values = {"sd g": 0.8, "sd x | g": 0.3, "corr g": np.array([r]), "scatter": 0.2, "z g": z}
    with tracing():
        function, kwargs = model.numpyro_model("y ~ x + (x | g)", TABLE, row_cov=V)
        found = log_density(function, (), kwargs, values | {"coef": np.ones(1), "intercept": 2.0})[
            0
        ]
    u = np.linalg.cholesky(np.outer(sds, sds) * [[1, r], [r, 1]]) @ z
    own = u[:, TABLE.g.factorize(sort=True)[0]]
    mean = 2 + TABLE.x + own[0] + own[1] * TABLE.x
    expected = stats.multivariate_normal.logpdf(TABLE.y, mean, V + 0.04 * np.eye(30))
    expected += stats.norm.logpdf(z).sum() + stats.halfnorm.logpdf(sds, scale=2).sum() + np.log(0.5)
    expected += np.log(2) + stats.t.logpdf(0.2, 3, scale=TABLE.y.std(ddof=0))
    assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.slow
def test_correlations_follow_numpyros_lkj():
    with tracing():
        prior, free = Correlations(4), np.random.default_rng(0).normal(size=6)
        transform = biject_to(prior.support)
        entries = transform(free)
        assert_allclose(transform.inv(entries), free)
        jacobian = np.linalg.slogdet(jax.jacfwd(transform)(free))[1]
        assert_allclose(transform.log_abs_det_jacobian(free, entries), jacobian)
        assert_allclose(prior.log_prob(entries), dist.LKJ(4).log_prob(matrix(entries, jnp)))
        draws = np.asarray(prior.sample(jax.random.key(0), (4, 2000)))
    assert_moments(draws, np.zeros(6), np.full(6, 5**-0.5))
