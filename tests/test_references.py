"""Results published by others, each through the public interface."""

import numpy as np
import numpyro.distributions as dist
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from numpyro.distributions.transforms import PowerTransform
from scipy import stats
from support import assert_mean, assert_moments, grid_moments, reference

import bayesreg as br

POSTERIORDB = {
    "pdb_diamonds": br.Ridge(
        prior_scale=1, standardize=False, sigma=dist.FoldedDistribution(dist.StudentT(3, 0, 10))
    ),
    "pdb_earn_height": br.LeastSquares(sigma="flat"),
    "pdb_kidscore_interaction": br.LeastSquares(sigma=dist.HalfCauchy(2.5)),
    "pdb_logmesquite": br.LeastSquares(sigma="flat"),
    "pdb_nes2000": br.LeastSquares(sigma="flat"),
    "pdb_sblrc": br.Ridge(prior_scale=10, sigma=dist.HalfNormal(10.0), intercept=False),
}


def data(name):
    table, expected = reference(name)
    return table[expected["predictors"]], table[expected["response"]], table, expected


def by_name(result):
    return {"intercept": result.intercept} | dict(zip(result.names, result.coef, strict=True))


def assert_coefficients(result, expected, **tolerance):
    found = by_name(result)
    assert found.keys() == expected.keys()
    assert_allclose([found[name] for name in expected], list(expected.values()), **tolerance)


@pytest.mark.parametrize("name", POSTERIORDB)
@pytest.mark.slow
def test_posteriordb(name):
    X, y, _, expected = data(name)
    draws = POSTERIORDB[name].fit(X, y, draws=2500).draws
    found = {name: draws["coef"].sel(feature=name) for name in X} | dict(draws)
    found["intercept_centered"] = draws.get("intercept", 0) + draws["coef"].values @ X.mean().values
    parameters = expected["reference"]["parameters"]
    assert len(parameters) > X.shape[1]
    for name, stan in parameters.items():
        assert_mean(found[name], stan["mean"], stan["mcse_mean"], errors=4)
        assert float(found[name].std()) == pytest.approx(stan["sd"], rel=0.05)


@pytest.mark.filterwarnings("ignore::UserWarning:statsmodels")
@pytest.mark.parametrize("name", ["filip", "longley", "norris", "wampler1", "wampler5"])
def test_nist_certified_coefficients(name):
    X, y, _, expected = data(f"nist_{name}")
    certified = np.array(list(expected["reference"]["coef"].values()))

    def digits(coef):
        return -np.log10(max(np.abs(np.asarray(coef) / certified - 1).max(), 1e-15))

    ours = digits(list(by_name(br.LeastSquares().map(X, y)).values()))
    theirs = digits(sm.OLS(y, sm.add_constant(X)).fit(method="qr").params)
    assert ours >= max(theirs - 1, 7 if name == "filip" else 0)


@pytest.mark.parametrize("name", ["filip", "longley", "norris", "wampler5"])
def test_nist_certified_standard_errors(name):
    X, y, _, expected = data(f"nist_{name}")
    draws, dof = br.LeastSquares().fit(X, y).draws, len(y) - X.shape[1] - 1
    mean, error = (np.array(list(expected["reference"][k].values())) for k in ("coef", "coef_sd"))
    both = np.concatenate([draws["intercept"].values[..., None], draws["coef"]], axis=2)
    assert_moments(both, mean, error * np.sqrt(dof / (dof - 2)))


def test_glmnet():
    X, y, table, expected = data("diabetes_glmnet")
    assert len(expected["reference"]["fits"]) == 12
    for fit in expected["reference"]["fits"]:
        counts = table["w"] if fit["weighted"] else np.ones(len(y))
        model = br.Lasso(penalty=2 * counts.sum() * fit["lambda"], standardize=fit["standardize"])
        estimate, exact = model.map(X, y, counts=counts), fit["exact_kkt_solution_by_us"]
        assert_coefficients(estimate, {"intercept": exact["intercept"]} | exact["coef"], rtol=1e-9)
        glmnet = np.array(list(fit["coef"].values()))
        assert_allclose(estimate.coef, glmnet, atol=fit["glmnet_max_abs_coef_error"] + 1e-9)
        assert_array_equal(estimate.coef == 0, glmnet == 0)


def test_prostate_tables():
    X, y, table, expected = data("esl_prostate")
    X, train = (X - X.mean()) / X.std(), table["train"] == 1
    book, exact = expected["reference"]["table_3_3"], expected["computed_by_us"]
    ridge = exact["ridge_free_intercept"]  # the book's ridge does not centre the training rows
    lasso = br.Lasso(penalty=2 * train.sum() * exact["lasso"]["lambda"], standardize=True)
    for model, row, tolerance in [
        (br.LeastSquares(), book["ls"], 6e-4),
        (br.Ridge(penalty=ridge["lambda"]), ridge, 1e-9),
        (lasso, book["lasso"], 6e-4),
    ]:
        estimate = model.map(X[train], y[train])
        listed = dict.fromkeys(by_name(estimate), 0) | {k: v or 0 for k, v in row["coef"].items()}
        assert_coefficients(estimate, listed, atol=tolerance)
        error = np.mean((estimate.predict(X[~train]) - y[~train]) ** 2)
        assert error == pytest.approx(row["test_error"], abs=tolerance)
    summary = br.LeastSquares().fit(X[train], y[train], draws=10_000).summary().iloc[:-1]
    errors = (summary["upper"] - summary["lower"]) / 2 / stats.t.ppf(0.975, 58)
    # Half a unit of the book's last digit, and 4.5 times an interval's Monte Carlo error of 0.5%.
    published = list(expected["reference"]["table_3_2"]["se"].values())
    assert_allclose(errors, published, atol=0.005, rtol=0.0225)


@pytest.mark.filterwarnings("ignore:The rows scatter more")
def test_metafor():
    table, expected = reference("bcg")
    assert {fit["method"] for fit in expected["reference"]["fits"]} == {"FE", "REML"}
    for fit in expected["reference"]["fits"]:
        noise = br.NormalNoise(scatter=np.sqrt(fit["tau2"]) or False)
        names = [name for name in fit["coef"] if name != "intercept"]
        posterior = br.LeastSquares(noise=noise).fit(
            table[names], table["yi"], row_sigma=table["sigma"]
        )
        assert_coefficients(posterior.map_estimate, fit["coef"], rtol=1e-8)
        draws = posterior.draws
        both = np.concatenate([draws["intercept"].values[..., None], draws["coef"]], axis=2)
        assert_moments(both, list(fit["coef"].values()), list(fit["se"].values()))
        if fit["method"] == "FE":
            assert posterior.diagnostics.chi_square == pytest.approx((fit["QE"], fit["QE_df"]))


def test_bcg_with_scatter_against_quadrature():
    table, _ = reference("bcg")
    with pytest.warns(br.ModelWarning, match=r"χ² 30\.7 on 11 df.*scatter=True"):
        fixed = br.LeastSquares().fit("yi ~ ablat", table, row_sigma="sigma")
    assert not fixed.diagnostics.ok
    assert fixed.summary().loc["ablat", "sd"] == pytest.approx(0.0027, abs=2e-4)

    model = br.LeastSquares(noise=br.NormalNoise(scatter=True))
    draws = model.fit("yi ~ ablat", table, row_sigma="sigma").draws
    A, y = np.column_stack([np.ones(13), table["ablat"]]), table["yi"].to_numpy()
    taus = np.arange(0.0005, 4, 0.001)
    log_density, slope, variance = np.empty((3, len(taus)))
    for k, tau in enumerate(taus):
        weights = 1 / (table["vi"].to_numpy() + tau**2)
        covariance = np.linalg.inv(A.T * weights @ A)
        coef = covariance @ (A.T * weights) @ y
        evidence = np.log(weights).sum() + np.linalg.slogdet(covariance)[1]
        log_density[k] = (evidence - weights @ (y - A @ coef) ** 2) / 2
        slope[k], variance[k] = coef[1], covariance[1, 1]
    log_density += stats.t.logpdf(taus / y.std(), 3)
    mean, between = grid_moments(log_density, slope)
    sd = np.sqrt(between**2 + grid_moments(log_density, variance)[0])
    assert_moments(draws["scatter"], *grid_moments(log_density, taus))
    assert_moments(draws["coef"], mean, sd)
    assert (mean, sd) == pytest.approx((-0.029, 0.0086), abs=7e-4)


@pytest.mark.parametrize(
    ("name", "prior_scale"),
    [
        ("posterior_lambda_fixed_0_237", 1 / 0.237),
        (
            "posterior_gamma_hyperprior",
            dist.TransformedDistribution(dist.Gamma(1.0, 1.78), PowerTransform(-0.5)),
        ),
    ],
)
@pytest.mark.slow
def test_park_and_casella(name, prior_scale):
    X, y, _, expected = data("diabetes_park_casella")
    X = (X - X.mean()) / np.linalg.norm(X - X.mean(), axis=0)
    model = br.Lasso(prior_scale=prior_scale, scale_by_sigma=True, sigma="jeffreys")
    draws, gibbs = model.fit(X, y, draws=2500).draws, expected["computed_by_us"][name]
    for column in X:
        ours, theirs = draws["coef"].sel(feature=column), gibbs[column]
        assert_mean(ours, theirs["mean"], theirs["mcse_mean"])
        assert float(ours.std()) == pytest.approx(theirs["sd"], rel=0.05)


def test_engel():
    X, y, _, expected = data("engel")
    exact = expected["computed_by_us"]
    assert_coefficients(br.LeastSquares().map(X, y), exact["ols"]["coef"], rtol=1e-9)
    weighted = br.LeastSquares().map(X, y, weights=X["income"] ** -2)
    assert_coefficients(weighted, exact["wls"]["coef"], rtol=1e-9)


def test_penguins():
    table, expected = reference("penguins")
    formula, exact = expected["model"]["formula"], expected["computed_by_us"]
    with pytest.raises(br.InputError, match="missing value in row 3"):
        br.LeastSquares().map(formula, table)
    with pytest.warns(br.ModelWarning, match="Dropped 11 of 344"):
        estimate = br.LeastSquares().map(formula, table, missing="drop")
    coef = {name.replace("Intercept", "intercept"): v for name, v in exact["coef"].items()}
    assert_coefficients(estimate, coef, rtol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        br.Lasso(),
        pytest.param(
            br.Lasso(sigma=0.1, prior_scale=1e-3, standardize=True), marks=pytest.mark.slow
        ),
        pytest.param(br.Horseshoe(), marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_gasoline_samples_well_with_default_settings(model):
    X, y, _, _ = data("gasoline")
    assert model.fit(X, y, progress=False).diagnostics.ok


def test_glmnets_elastic_net():
    X, y, table, expected = data("glmnet_enet_diabetes")
    assert len(expected["reference"]["fits"]) == 12
    for fit in expected["reference"]["fits"]:
        counts = table["w"] if fit["weighted"] else np.ones(len(y))
        total, alpha = counts.sum() * fit["lambda"], fit["alpha"]
        l1, l2 = 2 * total * alpha, total * (1 - alpha) / np.cov(y, aweights=counts, ddof=0) ** 0.5
        options = {"standardize": fit["standardize"]}
        estimate = br.ElasticNet(l1_penalty=l1, l2_penalty=l2, **options).map(X, y, counts=counts)
        assert_coefficients(estimate, fit["exact_kkt_solution_by_us"], rtol=1e-8)
        assert_array_equal(estimate.coef == 0, np.array(list(fit["coef"].values()))[1:] == 0)
        path = br.ElasticNet(l1_ratio=alpha, **options).path(
            X, y, counts=counts, penalties=[l1 or l2]
        )
        assert_allclose(path.coef[0], estimate.coef, rtol=1e-9)
