"""Priors for named coefficients, offsets, and draws from the prior."""

import jax
import matplotlib
import numpy as np
import numpyro.distributions as dist
import pytest
import statsmodels.formula.api as smf
from models.spelling import respelled
from numpy.testing import assert_allclose
from numpyro.infer import MCMC, NUTS
from scipy import stats
from support import (
    assert_mean,
    assert_moments,
    assert_same_posterior,
    grid_moments,
    regression_data,
    x5,
    y5,
)

import bayesreg as br
from bayesreg._analysis.arviz import _arviz
from bayesreg._report.effects import headlines

OWN = {"x1": dist.Normal(0.5, 0.1)}


@pytest.mark.parametrize(("n", "p"), [(30, 4), (8, 70)])
@pytest.mark.filterwarnings("ignore:The rows scatter")
def test_own_priors_equal_the_closed_form(n, p):
    X, y = regression_data(n, p)
    scales = np.r_[0.8, 0.1, np.full(p - 2, 0.8)]
    exact = br.closed_form.ridge_posterior(X, y - 0.5 * X[:, 1], prior_scale=scales, sigma=1.3)
    mean = exact.coef + 0.5 * (np.arange(p) == 1)
    posterior = br.Ridge(prior_scale=0.8, sigma=1.3, priors=OWN).fit(X, y)
    assert_moments(posterior.draws.coef[..., :4], mean[:4], np.diag(exact.covariance)[1:5] ** 0.5)
    assert_mean(posterior.draws.intercept, exact.intercept)
    assert_allclose(posterior.map_estimate.coef, mean, atol=1e-10)
    assert posterior.map_estimate.check().ok
    assert "Normal(0.5, 0.1) for 'x1'" in posterior.priors["coef"]


@pytest.mark.slow
def test_an_own_prior_does_not_scale_with_a_learned_sigma():
    slope = np.linspace(-1, 4, 5001)
    squares = np.sum((y5 - 2 - slope[:, None] * x5) ** 2, axis=1)  # σ integrates to a Student-t
    expected = grid_moments(-2 * np.log(squares) + stats.norm.logpdf(slope, 1, 0.4), slope)
    posterior = br.LeastSquares(priors={"x0": dist.Normal(1, 0.4)}).fit(x5, y5, draws=3000)
    assert_moments(posterior.draws.coef, *expected)
    assert posterior.map_estimate.check().ok


@pytest.mark.slow
def test_an_own_prior_that_contradicts_the_data_gives_two_modes():
    x, y = np.tile(x5, 4), np.tile(x5, 4) + 0.1 * np.cos(np.arange(20))
    slope = np.linspace(0, 12, 60001)
    squares = np.sum((y - y.mean() - slope[:, None] * x) ** 2, axis=1)
    weights = np.exp(-9.5 * np.log(squares) + stats.norm.logpdf(slope, 9, 0.595))
    share = np.average(slope > 2, weights=weights)
    assert 0.05 < share < 0.95
    posterior = br.LeastSquares(priors={"x0": dist.Normal(9, 0.595)}).fit(x, y)
    assert_mean(posterior.draws.coef > 2, share)


@pytest.mark.slow
def test_own_priors_agree_with_a_long_run_of_the_plain_model():
    X, y = regression_data(25, 4)
    model = br.Lasso(priors=OWN, unpenalized=[0])
    with jax.enable_x64(True):
        function, arguments = model.numpyro_model(X, y, offset=X[:, 2])
        plain = MCMC(
            NUTS(function, target_accept_prob=0.95),
            num_warmup=500,
            num_samples=6000,
            progress_bar=False,
        )
        plain.run(jax.random.key(0), **arguments)
    posterior = model.fit(X, y, offset=X[:, 2])
    for name in ("intercept", "coef", "sigma"):
        assert_same_posterior(
            posterior.draws[name].values, np.asarray(plain.get_samples(True)[name])
        )
    assert posterior.map_estimate.check().ok


def test_own_priors_take_the_names_of_the_summary(table):
    tight = dist.Normal(7, 1e-4)
    estimate = br.LeastSquares(sigma=1, priors={"g[T.b]": tight}).map("y ~ z + g", table)
    peer = smf.ols("I(y - 7 * (g == 'b')) ~ z + I(1.0 * (g == 'c'))", table).fit().params
    assert_allclose(estimate.coef, [peer.iloc[1], 7, peer.iloc[2]], atol=1e-4)
    each = dist.Normal(np.array([1.0, 2, 3]), 1e-4)
    estimate = br.Ridge(penalty={"z": 1}, priors={"g": each}).map("y ~ z + g", table)
    assert_allclose(estimate.coef[1:], [1, 2, 3], atol=1e-4)


@pytest.mark.parametrize("kind", [br.Ridge, br.Lasso])
@pytest.mark.slow
def test_own_priors_with_a_penalty_and_along_a_path(kind):
    X, y = regression_data(60, 4)
    model = kind(penalty=5.0, priors=OWN)
    posterior = model.fit(X, y)
    assert_allclose(model.map(X, y).coef, posterior.map_estimate.coef)
    assert_allclose(posterior.map_estimate.penalty, [5, 0, 5, 5])
    assert posterior.map_estimate.check().ok
    with pytest.raises(br.InputError, match="Give sigma"):
        model.path(X, y)
    path = kind(sigma=1.0, priors=OWN).path(X, y, penalties=[5.0])
    assert_allclose(path.coef[0], kind(penalty=5.0, sigma=1.0, priors=OWN).map(X, y).coef)


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"x0": dist.Laplace(0, 1)}, "must be a NumPyro Normal"),
        ({"x0": 2.0}, "must be a NumPyro Normal"),
        ([dist.Normal(0, 1)], "must be a dict"),
        ({0: dist.Normal(0, 1)}, "term's name"),
        ({"intercept": dist.Normal(0, 1)}, "always flat"),
        ({"X0": dist.Normal(0, 1)}, "Did you mean 'x0'"),
        ({"x0": dist.Normal(np.zeros(2), 1)}, "has 2 entries"),
    ],
)
def test_own_priors_that_cannot_be_used(priors, message):
    with pytest.raises(br.InputError, match=message):
        br.Ridge(priors=priors).map(x5, y5)


@pytest.mark.parametrize("model", [br.Lasso(), br.Ridge(noise=br.StudentNoise())], ids=repr)
@pytest.mark.parametrize(
    ("formula", "options"), [("y ~ z + offset(2 * x)", {}), ("y ~ z", {"offset": "twice"})]
)
@pytest.mark.slow
def test_an_offset_is_a_known_part_of_the_mean(model, formula, options, table, tmp_path):
    table = table.assign(twice=2 * table.x, net=table.y, y=table.y + 2 * table.x)
    plain = model.fit("net ~ z", table)
    model.fit(formula, table, **options).save(tmp_path / "fit.nc", rows=True)
    posterior = br.load(tmp_path / "fit.nc")
    assert_same_posterior(posterior.draws.coef.values, plain.draws.coef.values)
    assert posterior.map_estimate.check().ok
    line = posterior.intercept + posterior.coef * table.z + table.twice
    assert_allclose(posterior.predict(table)["mean"], line)
    assert_allclose(posterior.predict_draws(table).mean(("chain", "draw")), line)
    assert np.all(np.abs(posterior.map_estimate.predict(table) - line) < 0.1)
    assert posterior.contrast(table[:1], table[1:2])["mean"].item() == pytest.approx(
        line[0] - line[1]
    )
    scores = [br.compare({"": fit})["elpd"].item() for fit in (posterior, plain)]
    assert scores[0] == pytest.approx(scores[1], abs=0.5)
    with pytest.raises(br.InputError, match="offset" if options else "'x'"):
        posterior.predict(table[["z"]])
    posterior.report(tmp_path / "report.html", new_data=table[:2])
    assert "offset_i" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_an_offset_reaches_the_path_and_new_rows():
    X, y = regression_data(30, 3)
    offset = 10 * np.sin(np.arange(30))
    for model in (br.Ridge(), br.Lasso()):
        shifted, plain = model.path(X, y + offset, offset=offset), model.path(X, y)
        assert_allclose(shifted.cv_error, plain.cv_error)
        assert_allclose(shifted.best.predict(X, offset=offset), plain.best.predict(X) + offset)


@pytest.mark.slow
def test_prior_draws_follow_the_prior_and_leave_out_flat_parameters():
    X, y = regression_data(30, 4)
    model = br.Lasso(
        prior_scale=dist.Gamma(4.0, 2.0), priors=OWN, unpenalized=[2], sigma="jeffreys"
    )
    data = model.fit(X, y).to_arviz(prior=True)
    prior, drawn = data.prior, data.posterior
    assert set(prior.data_vars) == set(data.log_prior.data_vars) == {"coef", "prior_scale"}
    assert prior.feature.values.tolist() == ["x0", "x1", "x3"]
    for values, law in [
        (prior.prior_scale, stats.gamma(4, scale=0.5)),
        (prior.coef.sel(feature="x1"), stats.norm(0.5, 0.1)),
        (prior.coef.sel(feature="x3") / prior.prior_scale, stats.laplace()),
    ]:
        assert stats.kstest(values.values.ravel(), law.cdf).pvalue > 0.001
    coef, scale = drawn.coef.values, drawn.prior_scale.values
    expected = stats.laplace.logpdf(coef[..., [0, 3]], scale=scale[..., None]).sum(axis=-1)
    assert_allclose(data.log_prior.coef, expected + stats.norm.logpdf(coef[..., 1], 0.5, 0.1))
    assert_allclose(data.log_prior.prior_scale, stats.gamma.logpdf(scale, 4, scale=0.5))
    with pytest.raises(br.InputError, match="flat prior"):
        br.LeastSquares().fit(X, y).to_arviz(prior=True)


@pytest.mark.parametrize(
    "model",
    [
        br.Ridge(prior_scale=0.1, unpenalized=[2]),
        br.Horseshoe(noise=br.StudentNoise(terms=[0])),
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore")  # ArviZ's own deprecations
@pytest.mark.slow
def test_arvizs_prior_tools_work(model):
    matplotlib.use("agg")
    import matplotlib.pyplot as plt

    az, modern = _arviz()
    data = model.fit(*regression_data(30, 3), draws=500).to_arviz(log_likelihood=True, prior=True)
    proper = {
        "var_names": list(data.prior.data_vars),
        "coords": {"feature": data.prior.feature.values},
    }
    (az.plot_prior_posterior if modern else az.plot_dist_comparison)(data, **proper)
    assert plt.gcf().axes
    plt.close("all")
    found = az.psense(data, group="prior") if modern else az.psens(data, component="prior")
    assert np.isfinite(found["coef"]).all()
    assert isinstance(model, br.Horseshoe) or found["coef"][0] > 0.05  # a conflict with the data


def test_a_columns_prior_overrides_its_terms(table):
    priors = {"g[b]": dist.Normal(7, 1e-4), "g": dist.Normal(1, 1e-4)}
    for order in (priors, dict(reversed(priors.items()))):
        estimate = br.Ridge(penalty=1, sigma=1, priors=order).map("y ~ g", table)
        assert_allclose(estimate.coef, [1, 7, 1], atol=1e-4)


def test_an_offset_in_contrasts_and_in_the_reports_effects(table, tmp_path):
    posterior = br.Ridge(penalty=1).fit("y ~ z", table, offset=table.x.to_numpy())
    assert posterior.contrast({"z": 1}, {"z": 0})["mean"].item() == pytest.approx(posterior.coef[0])
    with pytest.raises(br.InputError, match="Make it a column"):
        posterior.report(tmp_path / "report.html", new_data=table)
    both = br.LeastSquares().fit("y ~ z + x + offset(x)", table)
    said = {h.name: h.comparison for h in headlines(both._fit, 0.95).shown}
    assert said["x"].subject == "x: each increase of 1"
    assert said["x"].linear.mean() == pytest.approx(both.coef[1] + 1)


NARROW = dist.Normal(0.0, 0.5)


def test_a_prior_on_a_whole_factor_gives_each_level_that_prior(table):
    model = br.LeastSquares(sigma=1.5, priors={"g": NARROW})
    levels = (table.g.to_numpy()[:, None] == np.array(list("abc"))) * 1.0
    exact = br.closed_form.ridge_log_marginal_likelihood(
        levels, table.y, prior_scale=0.5, sigma=1.5
    )
    for data in (table, respelled(table)):
        assert model.fit("y ~ g", data).log_marginal_likelihood().value == pytest.approx(exact)


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("y ~ g + x", ["g"]),
        ("y ~ h + x", ["h"]),
        ("y ~ g * h", ["g:h"]),
        ("y ~ g * h", ["g", "h", "g:h"]),
        ("y ~ g * h", ["h", "g:h"]),
        ("y ~ x * g", ["x:g"]),
        ("y ~ x * g", ["g"]),
        ("y ~ x * h", ["x", "x:h"]),
        ("y ~ h / g", ["h:g"]),
        ("y ~ 0 + g + h", ["g", "h"]),
        ("y ~ C(g) * bs(x, df=4)", ["C(g):bs(x, df=4)"]),
    ],
)
@pytest.mark.parametrize("kind", [br.LeastSquares, br.Ridge])
def test_the_spelling_of_levels_does_not_matter(kind, formula, terms, table):
    options = (
        {"unpenalized": terms, "prior_scale": 1, "standardize": False} if kind is br.Ridge else {}
    )
    model = kind(sigma=3.0, priors=dict.fromkeys(terms, NARROW), **options)
    one, other = (model.map(formula, data).predict(data) for data in (table, respelled(table)))
    assert_allclose(one, other, atol=1e-8)


@pytest.mark.parametrize(
    ("options", "formula", "message", "named"),
    [
        ({"priors": {"h": dist.Normal(2, 0.5)}}, "y ~ h", r"mean other than 0.*'h\[T.v\]'", "h"),
        ({"priors": {"x": NARROW}}, "y ~ x * h", "Give 'x:h' a prior too", "h"),
        ({"priors": {"g": NARROW}}, "y ~ 0 + g + h", "Give 'h' a prior too", "h"),
        ({"priors": {"g": NARROW}, "treatment": "g"}, "y ~ g + x", r"'g\[T.b\]', 'g\[T.c\]'", "g"),
    ],
)
def test_a_prior_that_needs_a_reference_level_asks_for_one(options, formula, message, named, table):
    model = br.LeastSquares(sigma=3.0, **options)
    with pytest.raises(br.InputError, match=rf"{message}.*C\({named}, levels="):
        model.map(formula, table)
    fits = []
    for data in (table, respelled(table)):
        levels = data[named].groupby(table[named]).first().tolist()
        declared = formula.replace(named, f"C({named}, levels={levels})")
        fits.append(model.map(declared, data).predict(data))
    assert_allclose(*fits)


def test_a_saved_fit_is_refitted_with_the_reference_level_that_it_had(table):
    model = br.LeastSquares(sigma=1.0, priors={"g": NARROW})
    assert model._with_revision(2).map("y ~ g", table).names == ["g[T.b]", "g[T.c]"]
    assert model.map("y ~ g", table).names == ["g[a]", "g[b]", "g[c]"]


def test_uncorrelated_random_slopes_need_every_level_or_a_reference(table):
    model, table = br.LeastSquares(sigma=1.0, group_scale=0.5), table.assign(k=np.arange(90) % 6)
    with pytest.raises(br.InputError, match=r"separate term \(0 \+ g \|\| k\).*C\(g, levels="):
        model.map("y ~ x + (1 + g || k)", table)
    formula = "y ~ x + (1 | k) + (0 + g || k)"
    assert_allclose(*(model.map(formula, data).predict(data) for data in (table, respelled(table))))
    declared = model.map("y ~ x + (1 + C(g, levels=['b', 'a', 'c']) || k)", table)
    assert declared.group_effects()["effect"].nunique() == 3
