"""Coefficients that cannot be negative, against other solvers and against quadrature."""

import math
import re

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from report.reading import first_screen, report, text
from scipy import optimize, stats
from scipy.special import gammaln, logsumexp
from sklearn import linear_model
from sklearn.datasets import load_diabetes
from support import (
    ERRORS,
    assert_moments,
    assert_same_posterior,
    grid_moments,
    plain_nuts,
    regression_data,
)

import bayesreg as br
from bayesreg._engine.mode.check import check
from bayesreg._engine.mode.quadratic import Mode
from bayesreg.sklearn import BayesRegressor

X, Y = load_diabetes(return_X_y=True)
X = X / X.std(axis=0)
N = len(Y)


def table(n=120):
    """The effect of a is positive, that of b is clearly negative, and c has none."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(n, 3)), columns=list("abc"))
    rows = rows.assign(f=np.resize(list("pqr"), n), g=np.arange(n) % 10)
    return rows.assign(y=rows.a - rows.b + (rows.f == "q") + random.normal(size=n))


def assert_same_map(estimate, coef, intercept, tolerance=1e-7):
    assert_allclose(estimate.coef, coef, atol=tolerance)
    assert_allclose(estimate.intercept, intercept, atol=tolerance)
    assert np.array_equal(estimate.coef == 0, np.equal(coef, 0))
    assert np.any(estimate.coef == 0)


def test_least_squares_is_nnls():
    estimate = br.LeastSquares(positive=True, intercept=False).map(X, Y)
    assert_same_map(estimate, optimize.nnls(X, Y)[0], 0.0, 1e-10)
    assert estimate.check().ok


@pytest.mark.parametrize(
    ("model", "peer", "tolerance"),
    [
        (br.LeastSquares(), linear_model.LinearRegression(), 1e-9),
        (br.Ridge(penalty=50), linear_model.Ridge(50, tol=1e-14), 1e-4),
        (br.Lasso(penalty=2 * N), linear_model.Lasso(1.0, tol=1e-14), 1e-9),
        (br.ElasticNet(l1_penalty=N, l2_penalty=N / 2), linear_model.ElasticNet(tol=1e-14), 1e-9),
    ],
    ids=["least squares", "ridge", "lasso", "elastic net"],
)
def test_the_map_is_scikit_learns(model, peer, tolerance):
    peer.set_params(positive=True).fit(X, Y)
    assert_same_map(model._with(positive=True).map(X, Y), peer.coef_, peer.intercept_, tolerance)


def test_the_map_of_a_family_is_glmnets():
    """These are from glmnet 5.0, with lambda=0.01 and lower.limits=0 for all but the second."""
    positive = [0, *range(2, 10)]
    lasso = br.Lasso(penalty=0.02 * N, family="binomial", positive=positive)
    coef = [0, -0.2610886, 0.6694214, 0.4071028, 0, 0, 0, 0.1605477, 0.7131060, 0]
    assert_same_map(estimate := lasso.map(X, Y > 140), coef, 0.0325307)
    assert estimate.check().ok
    net = br.ElasticNet(
        l1_penalty=0.01 * N, l2_penalty=0.005 * N, family="poisson", positive=positive
    )
    coef = [0, -0.0591647, 0.1837722, 0.1029918, 0, 0, 0, 0.0449409, 0.1688939, 0.0103134]
    assert_same_map(net.map(X, Y // 30), coef, 1.4515139)


@pytest.mark.parametrize("shape", [(40, 6), (20, 600)])
def test_a_mixture_of_priors_is_bounded_least_squares(shape):
    (X, y), p = regression_data(*shape), shape[1]
    positive, priors = [1, *range(3, p)], {"x3": dist.Normal(-1.0, 0.5)}
    flat = [1] if p < 20 else []  # Without it, so many columns take the dual method.
    model = br.Ridge(penalty=4, sigma=1, unpenalized=flat, priors=priors, positive=positive)
    prior_rows = np.diag(np.where(np.isin(range(p), flat), 0.0, 2.0))
    rows = np.vstack([X - X.mean(axis=0), prior_rows])
    target = np.append(y - y.mean(), -2.0 * (np.arange(p) == 3))
    lower = np.where(np.isin(range(p), positive), 0, -np.inf)
    if p < 20:
        expected = optimize.lsq_linear(rows, target, (lower, np.inf), "bvls", tol=1e-14).x
    else:  # A free coefficient is the difference of two positive ones.
        both = optimize.nnls(np.c_[rows, -rows[:, [0, 2]]], target)[0]
        expected = both[:p] - np.bincount([0, 2], both[p:], p)
    estimate = model._with(standardize=False).map(X, y)
    assert_allclose(estimate.coef, expected, atol=1e-9)
    assert estimate.coef[1] == estimate.coef[3] == 0


def test_check_rejects_the_free_solution_and_a_wrong_zero():
    estimate = br.LeastSquares(positive=True, intercept=False).map(X, Y)
    dropped = np.insert(optimize.nnls(np.delete(X, 2, 1), Y)[0], 2, 0.0)
    for coef in (np.linalg.lstsq(X, Y)[0], dropped):
        assert not check(estimate._problem, Mode(0.0, coef)).ok


@pytest.mark.slow
def test_the_path_is_scikit_learns_and_starts_where_the_first_coefficient_may_enter():
    path = br.Lasso(positive=True, standardize=False).path(X, -Y)
    alphas = path.penalties / (2 * N)
    coef = linear_model.lasso_path(X, Y.mean() - Y, alphas=alphas, positive=True, tol=1e-14)[1]
    assert_allclose(path.coef, coef.T, atol=1e-8)
    assert not path.coef[0].round(10).any()
    assert path.coef[1].any()
    assert path.best.coef.min() == 0


def test_a_constrained_factor_is_measured_from_its_first_level():
    rows = table().assign(y=lambda rows: rows.y - 2.0 * (rows.f == "r"))
    model = br.Lasso(penalty=5, positive=["f"], standardize=False)
    estimate = model.map("y ~ b + f", rows)
    assert estimate.names == ["b", "f[T.q]", "f[T.r]"]
    assert estimate.coef[0] < 0 == estimate.coef[2] < estimate.coef[1]
    for penalty in (estimate.penalty, dict(zip(estimate.names, estimate.penalty, strict=True))):
        assert_allclose(model._with(penalty=penalty).map("y ~ b + f", rows).coef, estimate.coef)
    refit = model._problem_on(estimate._problem.training)
    assert np.array_equal(refit.penalty.weights, estimate._problem.penalty.weights)
    assert refit.columns.constrained.tolist() == [1, 2]


@pytest.mark.parametrize("family", ["ordinal", br.Hurdle("poisson", "a")], ids=str)
def test_a_coefficient_at_its_bound_is_a_column_left_out(family):
    rows = table().assign(y=lambda rows: np.clip(rows.y + 1, 0, 4).astype(int))
    free = br.LeastSquares(family=family)
    estimate = free._with(positive=True).map("y ~ a + b", rows)
    assert_allclose(estimate.coef, [*free.map("y ~ a", rows).coef, 0], atol=1e-7)


def test_a_constraint_can_cure_separation():
    x = np.arange(8.0)
    model = br.LeastSquares(family="binomial", positive=True)
    assert model.map(x[:, None], x < 4).coef[0] == 0
    with pytest.raises(br.InputError, match="separate"):
        model.map(x[:, None], x >= 4)


@pytest.mark.parametrize(
    ("options", "formula", "message"),
    [
        ({"positive": ["d"]}, "y ~ a + b", "column or term"),
        ({"positive": ["Intercept"]}, "y ~ a", "always free"),
        ({"positive": ["s(a)"]}, "y ~ s(a)", "smooth"),
        ({"positive": True, "treatment": "a"}, "y ~ a + b + c", "treatment 'a'"),
        ({"positive": [True, False]}, "y ~ a + b", "True, False, or a list"),
    ],
)
def test_refusals(options, formula, message):
    with pytest.raises(br.InputError, match=message):
        br.Ridge(**options).map(formula, table())


def quadrature(X, y, log_prior, sigma, size=600):
    """The grid, and the log joint density on it with the intercept integrated out."""
    grid = np.stack(np.meshgrid(*((np.arange(size) + 0.5) / size * top for top in (3, 0.3))), -1)
    rows = np.c_[X, y] - np.append(X.mean(axis=0), y.mean())
    both, k = np.dstack([-grid, np.ones(grid.shape[:2])]), len(y) - 1
    squares = np.sum(both @ (rows.T @ rows) * both, axis=-1)
    if sigma:
        fit = -squares / 2 / sigma**2 - k / 2 * np.log(2 * np.pi * sigma**2)
    else:  # under Jeffreys' prior
        fit = gammaln(k / 2) - np.log(2) - k / 2 * np.log(np.pi * squares)
    return grid, fit - np.log(len(y)) / 2 + log_prior(grid) + np.log(3 * 0.3 / size**2)


TRUNCATED = {
    "flat": (br.LeastSquares(), lambda t: 0.0),
    "half-Normal": (
        br.Ridge(prior_scale=0.7, sigma=1),
        lambda t: stats.halfnorm.logpdf(t, scale=0.7).sum(axis=-1),
    ),
    "exponential and flat": (
        br.Lasso(prior_scale=0.3, sigma=1, unpenalized=[1]),
        lambda t: stats.expon.logpdf(t[..., 0], scale=0.3),
    ),
    "a Normal of its own": (
        br.Ridge(prior_scale=0.7, sigma=1, priors={"x1": dist.Normal(0.1, 0.2)}),
        lambda t: (
            stats.halfnorm.logpdf(t[..., 0], scale=0.7)
            + stats.truncnorm.logpdf(t[..., 1], -0.5, np.inf, 0.1, 0.2)
        ),
    ),
}


@pytest.mark.filterwarnings("ignore:The rows scatter")
@pytest.mark.slow
@pytest.mark.parametrize("name", TRUNCATED)
def test_the_posterior_and_the_marginal_likelihood_match_quadrature(name):
    (model, log_prior), (X, y) = TRUNCATED[name], regression_data(100, 2)
    posterior = model._with(positive=[0, 1]).fit(X, y, progress=False)
    grid, log_joint = quadrature(X, y, log_prior, model.sigma)
    moments = np.transpose([grid_moments(log_joint, grid[..., j]) for j in range(2)])
    assert_moments(posterior.draws["coef"], *moments)
    assert not posterior.diagnostics.divergences
    assert not posterior._fit.run.notes
    evidence = posterior.log_marginal_likelihood()
    assert abs(evidence.value - logsumexp(log_joint)) < ERRORS * evidence.mcse < 0.15


@pytest.mark.parametrize("n", [100, 100_000])
def test_a_constraint_that_binds_hard_gives_an_exponential_without_divergences(n):
    X, y = regression_data(n, 2, noise=0.01)
    X[:, 0] *= -1
    posterior = br.LeastSquares(positive=True).fit(X, y, progress=False)
    assert not posterior.diagnostics.divergences
    assert not posterior._fit.run.notes
    assert posterior.diagnostics.min_ess > 1500
    if n > 100:
        rate = (y.mean() - y) @ X[:, 0] / y.var()
        assert_moments(posterior.draws["coef"][..., :1], 1 / rate, 1 / rate)


def test_a_contradiction_is_a_caution_whose_remedy_frees_only_that_column():
    rows = table()
    posterior = br.LeastSquares(positive=True).fit("y ~ a + b", rows, progress=False)
    free = br.LeastSquares().map("y ~ a + b", rows)
    (caution,) = (text for text in posterior.diagnostics.cautions if "contradict" in text)
    assert f"on 'b'. Without it, the coefficient would be about {free.coef[1]:.3g} " in caution
    remedied = posterior.apply_remedy(0)
    assert remedied.model == br.LeastSquares(positive=["a"])
    assert not any("contradict" in text for text in remedied.diagnostics.cautions)


def test_another_remedy_constrains_no_new_term():
    rows = table().assign(y=lambda rows: rows.y + rows.b + rows.c - 2 * rows.a * rows.c)
    remedied = br.LeastSquares(positive=True).fit("y ~ a + c", rows, progress=False).apply_remedy()
    assert remedied.model.positive == ("a", "c")
    assert remedied.map_estimate.coef[2] < -1.5


def test_no_result_gives_an_assumed_sign_as_a_finding(tmp_path):
    rows = table().assign(y=lambda rows: rows.y + rows.b)
    posterior = br.LeastSquares(positive=True).fit("y ~ a + c", rows, progress=False)
    assert not any("contradict" in text for text in posterior.diagnostics.cautions)
    assert posterior.summary()["prob_positive"].isna().tolist() == [False, True, True, False]
    assert "is assumed" in " ".join(str(posterior).split())
    assert posterior.marginal_effects("c")["prob_positive"].isna().all()
    assert posterior.contrast(rows.assign(c=1), rows.assign(c=0))["prob_positive"].isna().all()
    derived = posterior.derive(lambda p: {"sum": p["a"] + p["c"], "gap": p["c"] - p["a"] / 30})
    assert derived["prob_positive"].isna().tolist() == [True, False]
    assert posterior.derive(lambda p: p["(sigma)"])["prob_positive"].item() == 1
    posterior.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.count(">assumed higher<") == page.count(">assumed higher, may be none<") == 1
    assert page.count(">no clear effect<") == 1
    assert ">higher<" not in page
    with pytest.raises(br.InputError, match="positive"):
        posterior.select()

    posterior.save(tmp_path / "fit.nc", rows=True)
    loaded = br.load(tmp_path / "fit.nc")
    assert str(loaded) == str(posterior)
    assert loaded.map_estimate.check().ok


def test_the_scikit_learn_estimator_takes_it():
    X, y = regression_data(100, 2)
    estimator = BayesRegressor(br.LeastSquares(), estimate="map").set_params(model__positive=True)
    peer = linear_model.LinearRegression(positive=True).fit(X, y)
    assert_allclose(estimator.fit(X, y).coef_, peer.coef_, atol=1e-10)


@pytest.mark.slow
def test_prior_draws_are_truncated():
    model = br.Lasso(
        prior_scale=0.5, sigma=1e-9, priors={"x1": dist.Normal(-1.0, 2.0)}, positive=[0, 1]
    )
    y = model._with(intercept=False).prior_predictive(np.eye(3), draws=4000).to_numpy()
    own = stats.truncnorm(0.5, np.inf, -1, 2)
    assert_moments(y[None], [0.5, own.mean(), 0], [0.5, own.std(), 0.5**0.5])


@pytest.mark.slow
def test_leaving_one_out_keeps_the_constraint():
    X, y = regression_data(100, 2)
    scores = br.LeastSquares(positive=True).fit(X, y, progress=False).loo()

    def evidence(rows):
        return logsumexp(quadrature(X[rows], y[rows], lambda t: 0.0, None, 150)[1])

    exact = 100 * evidence(slice(None)) - sum(map(evidence, ~np.eye(100, dtype=bool)))
    assert abs((scores.elpd if hasattr(scores, "elpd") else scores.elpd_loo) - exact) < 0.2


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The counts are overdispersed")  # since b is held at zero
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_random_effects_agree_with_numpyros_own_sampler(family):
    rows = table().assign(y=lambda rows: rows.y + np.sin(rows.g), w=lambda rows: -np.sin(rows.g))
    if family == "poisson":
        rows["y"] = np.random.default_rng(0).poisson(np.exp((rows.a - rows.b - rows.w) / 2))
    model = br.Lasso(family=family, positive=["b", "w"], unpenalized=["w"])
    posterior = model.fit(formula := "y ~ a + b + w + (1 | g)", rows, progress=False)
    assert not posterior.diagnostics.divergences
    assert posterior.map_estimate.check().ok
    assert posterior.map_estimate.coef[1] == 0
    assert "'b'" in posterior.diagnostics.cautions[0]
    plain = plain_nuts(model, formula, rows, draws=1000)
    for site in ("coef", "sd g"):
        assert_same_posterior(posterior.draws[site], plain[site])


@pytest.mark.parametrize("model", [br.Horseshoe, br.SpikeSlab])
def test_a_model_without_the_option_names_those_that_have_it(model):
    with pytest.raises(TypeError, match="These models do: Lasso, Ridge, ElasticNet, LeastSquares"):
        model(positive=True)
    with pytest.raises(TypeError, match="Did you mean 'unpenalized'"):
        model(unpenalised=["x"])


def test_a_sign_is_assumed_only_where_the_constraints_decide_it(tmp_path):
    rows = table(400)
    rows["y"] += rows.a**2 + rows.b + 3 * (rows.f == "r")
    model = br.LeastSquares(positive=["f", "I(a**2)"])
    posterior = model.fit("y ~ a + I(a**2) + f", rows)
    pairs = posterior.marginal_means("f", pairwise=True)["prob_positive"]
    assert pairs.isna().to_dict() == {"q - p": True, "r - p": True, "r - q": False}
    assert pairs["r - q"] == 1
    for low, high, expected in [(-2, -1, 0), (1, 2, 1), (-1, 1, 1)]:  # The free slope takes part.
        means = posterior.marginal_means("a", at=[low, high], pairwise=True)
        contrast = posterior.contrast(rows.assign(a=high), rows.assign(a=low))
        assert means["prob_positive"].item() == contrast["prob_positive"].item() == expected

    def quantities(p):
        q, r = p["f[T.q]"], p["f[T.r]"]
        return {
            "gap": r - q,
            "ratio": r / q,
            "mixed": p["a"] + q,
            "square": p["a"] ** 2,
            "shifted": q - r + 20,
            "product": q * r,
        }

    assert posterior.derive(quantities)["prob_positive"].isna().tolist() == [0, 1, 0, 0, 0, 1]
    assert np.isnan(posterior.derive(lambda p: math.sqrt(p["f[T.q]"]))["prob_positive"].item())
    page = text(report(posterior, tmp_path, derived={"f": quantities}, effects=["a", "f"]))
    assert page.count("whose sign the model assumes") == 2
    assert "f, ratio, whose sign the model assumes" in page
    assert re.search(r"a: [^:]*?\d\) higher", page)
    assert re.search(r"f: r against p [^:]*?\d\) assumed higher", page)


def test_a_hurdles_terms_free_a_sign_and_a_subsample_does_not(tmp_path):
    rows, random = table(3000), np.random.default_rng(1)
    size = random.gamma(2, np.exp(rows.c - 0.05 * rows.b))
    rows["y"] = size * (random.logistic(size=len(rows)) < 1 - 2 * rows.a)
    model = br.LeastSquares(family=br.Hurdle("gamma", "a"), positive=["a", "b"])
    posterior = model.fit("y ~ a + b + c", rows)
    assert posterior.marginal_effects("a")["prob_positive"].item() == 0
    assert posterior.contrast(rows.assign(a=1), rows.assign(a=0))["prob_positive"].item() == 0
    assert posterior.marginal_effects("a", scale="link")["prob_positive"].isna().all()
    assert posterior.marginal_effects("b")["prob_positive"].isna().all()
    with pytest.warns(br.ModelWarning, match="not adjusted"):
        pairs = posterior.marginal_means("b", at=[0, 1], by=rows.a > 0, pairwise=True)
    assert pairs["prob_positive"].isna().tolist() == [0, 1, 0, 0, 1, 0]  # Two share their rows.
    page = first_screen(report(posterior, tmp_path, effects=["a", "b"]))
    assert re.search(r"a: [^:]*?\d\) lower", page)
    assert re.search(r"b: [^:]*?\d\) assumed higher, may be none", page)


def test_one_slight_free_column_among_many_frees_a_contrast():
    rows = pd.DataFrame(X, columns=list("abcdefghij")).assign(y=X.sum(axis=1) + Y / 100)
    posterior = br.LeastSquares(positive=list("abcdefghi")).fit("y ~ .", rows)
    higher = rows + 1
    assert np.isnan(posterior.contrast(higher.assign(j=rows.j), rows)["prob_positive"].item())
    assert posterior.contrast(higher.assign(j=rows.j + 0.01), rows)["prob_positive"].item() == 1


def test_a_curve_frees_the_middle_levels_and_differences_of_slopes():
    rows = table(600).assign(high=lambda rows: rows.b > 0)
    rows["level"] = np.digitize(rows.y, [-1, 0, 1, 2])
    model = br.LeastSquares(family="ordinal", positive=["a", "a:high"])
    posterior = model.fit("level ~ a * high", rows)
    ends = [True, False, False, False, True]
    assert posterior.marginal_effects("a")["prob_positive"].isna().tolist() == ends
    contrast = posterior.contrast(rows.assign(a=1), rows.assign(a=0))
    assert contrast["prob_positive"].isna().tolist() == ends
    assert posterior.marginal_effects("a", "high", pairwise=True)["prob_positive"].notna().all()
