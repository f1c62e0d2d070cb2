"""`treatment`, against fits that are given its fitted value as a column."""

import jax
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from numpyro import handlers
from numpyro.distributions import Normal
from numpyro.infer.util import log_density
from scipy import stats
from scipy.sparse import csr_array
from sklearn.linear_model import BayesianRidge
from support import ERRORS, assert_moments, assert_same_posterior

import bayesreg as br
from bayesreg._linalg.sparse import is_sparse

COVARIATES = [f"x{j}" for j in range(12)]
OTHERS = " + ".join(COVARIATES)


@pytest.fixture(scope="module")
def study():
    random = np.random.default_rng(5)
    table = pd.DataFrame(random.normal(size=(80, 12)) + 2, columns=COVARIATES)
    confounder = table @ random.normal(size=12) / 3
    dose = confounder + random.normal(size=80)
    return table.assign(
        t=dose,
        arm=np.array(pd.qcut(dose, 3, ["a", "b", "c"])),
        sex=random.choice(["f", "m"], 80),
        w=random.uniform(0.5, 2, 80),
        y=0.5 * dose + confounder + table.x0 + random.normal(size=80),
    )


def by_hand(study, result):
    """The table with the fitted value, and how to fold its coefficient back."""
    g = result._problem.treatment.directions
    X = study[result.names]
    return X.assign(fitted=X @ g), np.c_[np.eye(len(g)), g].T


@pytest.mark.parametrize("kind", [br.Ridge, br.Lasso])
def test_its_own_model_is_a_ridge_on_the_other_columns_that_never_sees_y(study, kind):
    model, formula = kind(penalty=5.0, treatment="t"), f"y ~ t + {OTHERS}"
    g = model.map(formula, study)._problem.treatment.directions[:, 0]
    X = study[COVARIATES]
    peer = BayesianRidge().fit(X / X.std(), study.t).coef_ / X.std()
    assert_allclose(g, [0, *peer], atol=0.02 * np.abs(peer).max())
    other = model.map(formula, study.assign(y=study.w))
    assert_allclose(other._problem.treatment.directions[:, 0], g)


def test_the_posterior_is_the_closed_form_with_the_fitted_value(study):
    model = br.Ridge(prior_scale=0.1, sigma=1.2, treatment="t")
    posterior = model.fit(f"y ~ t + {OTHERS}", study, weights="w")
    X, fold = by_hand(study, posterior.map_estimate)
    scales = [np.inf, *[0.1] * 12, np.inf]
    exact = br.closed_form.ridge_posterior(
        X, study.y, prior_scale=scales, sigma=1.2, weights=study.w
    )
    sd = np.sqrt(np.diag(fold.T @ exact.covariance[1:, 1:] @ fold))
    assert_moments(posterior.draws["coef"], exact.coef @ fold, sd)
    line = exact.intercept + X @ exact.coef
    assert_allclose(posterior.map_estimate.predict(study), line)
    assert posterior.summary().ess.min() > 3000


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (br.Ridge, {"penalty": 30.0}),
        (br.Lasso, {"penalty": 30.0}),
        (br.ElasticNet, {"l1_penalty": 30.0, "l2_penalty": 5.0}),
        (br.Lasso, {"prior_scale": 0.1, "sigma": 1.0, "noise": br.StudentNoise(4)}),
    ],
)
def test_the_map_and_its_check(study, kind, options):
    estimate = kind(**options, treatment="t").map(study[["t", *COVARIATES]], study.y)
    X, fold = by_hand(study, estimate)
    plain = kind(**options, unpenalized=["t", "fitted"]).map(X, study.y)
    assert_allclose(estimate.coef, plain.coef @ fold, rtol=1e-7)
    assert estimate.check().ok
    object.__setattr__(estimate, "coef", estimate.coef + 1e-4 * fold[-1])
    assert not estimate.check().ok


@pytest.mark.parametrize("kind", [br.Ridge, br.Lasso])
def test_the_path(study, kind):
    grid = [300.0, 30.0, 3.0, 1.0]
    path = kind(treatment="t").path(study[["t", *COVARIATES]], study.y, penalties=grid)
    X, fold = by_hand(study, path)
    plain = kind(unpenalized=["t", "fitted"]).path(X, study.y, penalties=grid)
    assert_allclose(path.coef, plain.coef @ fold)
    assert_allclose(path.cv_error, plain.cv_error)
    assert_allclose(path.best.coef, plain.best.coef @ fold)


def test_sigma_from_the_map_counts_the_fitted_value(study):
    posterior = br.Ridge(penalty=30.0, treatment="t").fit(study[["t", *COVARIATES]], study.y)
    X, _ = by_hand(study, posterior.map_estimate)
    plain = br.Ridge(penalty=30.0, unpenalized=["t", "fitted"]).fit(X, study.y)
    assert posterior.priors["sigma"] == plain.priors["sigma"]


def test_the_numpyro_model_has_this_density(study):
    model, X = br.Ridge(prior_scale=0.1, sigma=1.0, treatment="t"), study[["t", *COVARIATES]]
    g = model.map(X, study.y)._problem.treatment.directions[:, 0]
    base = np.linspace(-0.2, 0.2, 13)
    values = {"intercept": 1.0, "base_coef": base, "adjustment": np.array([0.7])}
    with jax.enable_x64():
        function, arguments = model.numpyro_model(X, study.y)
        density = log_density(function, (), arguments, values)[0]
        sites = handlers.trace(handlers.substitute(function, values)).get_trace(**arguments)
    residual = study.y - 1 - X @ (base + 0.7 * g)
    assert_allclose(sites["coef"]["value"], base + 0.7 * g)
    assert_allclose(
        density, stats.norm.logpdf(residual).sum() + stats.norm.logpdf(base[1:], 0, 0.1).sum()
    )


def test_compressed_data_units_and_two_level_text_change_nothing(study):
    study = study.assign(d=1.0 * (study.arm == "c"), word=np.where(study.arm == "c", "yes", "no"))

    def effect(column, data=study, door=lambda *data: data):
        model = br.Lasso(penalty=20.0, treatment=column)
        return model.map(*door(f"y ~ {column} + {OTHERS}", data)).coef[0]

    assert effect("word") == pytest.approx(effect("d"))
    assert effect("d", door=lambda *data: [br.compress(*data)]) == pytest.approx(effect("d"))
    assert 1000 * effect("d", study.assign(d=1000 * study.d + 7)) == pytest.approx(effect("d"))


@pytest.mark.parametrize("terms", ["t + x0", "t + sex", "arm + x0", "arm + x0 + x1", "t * x0"])
def test_with_too_few_other_columns_to_shrink_it_is_least_squares(study, terms):
    treatment = "arm" if "arm" in terms else "t"
    estimate = br.Ridge(penalty=50.0, treatment=treatment).map(f"y ~ {terms}", study)
    peer = smf.ols(f"y ~ {terms}", study).fit().params
    assert_allclose(estimate.coef, peer[estimate.names])


def test_every_term_that_reads_it_is_unpenalised_and_no_part_of_its_model(study):
    estimate = br.Ridge(penalty=50.0, treatment="arm").map(f"y ~ arm * x0 + {OTHERS}", study)
    treatment, names = estimate._problem.treatment, np.array(estimate.names)
    reading = ["arm[T.b]", "arm[T.c]", "arm[T.b]:x0", "arm[T.c]:x0"]
    assert names[treatment.columns].tolist() == reading
    assert set(names[estimate.penalty == 0]) == {*reading, "x0"}
    assert_array_equal(treatment.directions.any(axis=1), estimate.penalty > 0)
    assert treatment.modifiers == ("x0",)
    assert estimate.check().ok


def test_a_prior_of_ones_own_is_kept(study):
    priors = {"x1": Normal(3, 1e-4), "t": Normal(-1, 1e-4)}
    model = br.Ridge(penalty=5.0, sigma=1.0, priors=priors, treatment="t")
    assert_allclose(model.map(f"y ~ t + {OTHERS}", study).coef[[0, 2]], [-1, 3], rtol=1e-4)


@pytest.mark.parametrize("terms", [f"arm + sex + {OTHERS}", "arm + sex"])
def test_a_fold_learns_its_model_again(study, terms):
    model, formula = br.Ridge(penalty=5.0, treatment="arm"), f"y ~ {terms}"
    rows = model.map(formula, study)._problem.rows.take(np.arange(60))
    refitted = br.Estimate._of(model._problem_on(rows))
    assert_allclose(refitted.coef, model.map(formula, study[:60]).coef)


@pytest.mark.parametrize(
    "model", [br.Ridge(penalty=5.0, treatment="arm"), br.LeastSquares(sigma=1.0, treatment="arm")]
)
def test_it_is_saved(study, model, tmp_path):
    posterior = model.fit(f"y ~ arm + {OTHERS}", study)
    posterior.save(tmp_path / "fit.nc")
    loaded = br.load(tmp_path / "fit.nc")
    assert (loaded.model, repr(loaded)) == (model, repr(posterior))
    one, other = (each._fit.problem.treatment for each in (loaded, posterior))
    np.testing.assert_equal(vars(one), vars(other))
    assert loaded.map_estimate.check().ok


@pytest.mark.parametrize(
    ("treatment", "formula", "message"),
    [
        ("dose", "y ~ t + x0", "no column or term 'dose'"),
        ("y", "y ~ t + x0", "no column or term 'y'"),
        (["t", "arm"], "y ~ t + arm", "one column's name"),
        ("one", "y ~ one + x0", "same in every row"),
        ("arm", "y ~ 0 + arm + x0", "needs the intercept"),
        ("high", "y ~ high + arm + x0", "determine the treatment 'high' exactly"),
        ("arm", f"y ~ arm * sex * ({OTHERS})", "limit is 50"),
    ],
)
def test_what_cannot_be_a_treatment(study, treatment, formula, message):
    with pytest.raises(br.InputError, match=message):
        br.Ridge(treatment=treatment).fit(formula, study.assign(one=1.0, high=study.arm == "c"))


def test_other_columns_may_be_imputed_but_not_the_treatment(study):
    model, formula = br.Ridge(penalty=5.0, treatment="t"), f"y ~ t + {OTHERS}"
    gappy = study.assign(x1=study.x1.mask(study.index < 9))
    filled = gappy.assign(gap=1.0 * gappy.x1.isna()).fillna(gappy.x1.median())
    expected = model.map(f"{formula} + gap", filled).coef[0]
    assert model.map(formula, gappy, missing="impute").coef[0] == pytest.approx(expected)
    with pytest.raises(br.InputError, match="'x1' is missing in 9 row"):
        br.Ridge(treatment="x1").fit(formula, gappy, missing="impute")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "noise"), [(br.Lasso, br.StudentNoise(4)), (br.Horseshoe, br.NormalNoise())]
)
def test_sampled_priors_equal_a_fit_with_the_fitted_value(study, kind, noise):
    X = study[["t", *COVARIATES]]
    posterior = kind(noise=noise, treatment="t").fit(X, study.y)
    X, fold = by_hand(study, br.Ridge(penalty=1.0, treatment="t").map(X, study.y))
    plain = kind(noise=noise, unpenalized=["t", "fitted"]).fit(X, study.y, seed=1)
    assert_same_posterior(posterior.draws["coef"], plain.draws["coef"].values @ fold)


def test_it_removes_the_bias_that_an_unpenalised_treatment_takes_from_confounders():
    models = [br.Ridge(penalty=100.0, **{option: 0}) for option in ("treatment", "unpenalized")]
    effects = []
    for seed in range(20):
        random = np.random.default_rng(seed)
        X = random.normal(size=(200, 100))
        t, y = X @ random.normal(0, 0.1, 100) + random.normal(size=(2, 200))
        effects.append([model.map(np.c_[t, X], y).coef[0] for model in models])
    adjusted, plain = np.mean(effects, axis=0) / stats.sem(effects)
    assert abs(adjusted) < ERRORS < plain


@pytest.mark.slow
def test_a_large_sparse_matrix_gives_the_dense_answers_and_is_saved(tmp_path):
    random = np.random.default_rng(0)
    X = random.normal(size=(43_000, 100)) * (random.random((43_000, 100)) < 0.03)
    X[:, 0] += X[:, 1]
    y = X[:, :3].sum(axis=1) + random.normal(size=len(X))
    model = br.Ridge(penalty=500.0, treatment=0)
    sparse, dense = (model.path(given, y, penalties=[500.0]) for given in (csr_array(X), X))
    assert_allclose(sparse.coef, dense.coef, atol=1e-9)
    assert_allclose(sparse.cv_error, dense.cv_error)
    model.fit(csr_array(X), y).save(tmp_path / "fit.nc", rows=True)
    loaded = br.load(tmp_path / "fit.nc")
    assert is_sparse(loaded._fit.problem.adjusted().rows.X)
    assert_array_equal(loaded._fit.problem.rows.X, X)
    assert loaded.map_estimate.check().ok


@pytest.mark.parametrize("formula", ["y ~ t + x + z + w", "y ~ t * x + z + w + h"])
def test_renaming_the_levels_changes_nothing(formula, table):
    table["t"] = pd.qcut(table.z + table.w + np.cos(7 * table.x), 3, ["a", "b", "c"]).astype(str)
    renamed = table.assign(t=table.t.map({"a": "z", "b": "b", "c": "a"}))
    model = br.Ridge(penalty=30.0, sigma=1.0, standardize=True, treatment="t")
    one, other = (model.map(formula, rows).predict(rows) for rows in (table, renamed))
    assert_allclose(one, other, atol=1e-8)
