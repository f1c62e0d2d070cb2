"""A table with `counts` or `trials` gives the results of its expanded rows, in every method.

The expanded rows are in the order of the table, so a seed deals both the same folds.
"""

import itertools
import re
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from numpyro.infer.util import log_density
from report.reading import first_screen, report, verdict
from scipy.special import expit
from support import ERRORS, assert_mean, assert_same_posterior, mean_and_error

import bayesreg as br
from bayesreg._analysis.checks.cautions import findings
from bayesreg._analysis.checks.dispersion import share_of_zeros, spread
from bayesreg._analysis.checks.sensitivity import sensitivity
from bayesreg._analysis.validation.held_out import held_out, repaired
from bayesreg._core.cells import divided
from bayesreg._core.tracing import tracing

CASES = 240
slow = pytest.mark.slow


class Form(NamedTuple):
    formula: str
    table: pd.DataFrame
    options: dict[str, str]

    def call(self, method: Any, **more: Any) -> Any:
        return method(self.formula, self.table, **self.options, **more)


@cache
def forms(kind, grouped):
    """The aggregated table, and its expanded rows."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"a": random.choice(3, CASES, p=[0.6, 0.3, 0.1])})
    rows = rows.assign(b=random.choice(2, CASES, p=[0.7, 0.3]), c=random.choice(2, CASES))
    rows["g"] = random.choice(5, CASES) * grouped
    line = -1 + 1.6 * rows.a - 1.5 * rows.b + 0.5 * (rows.g - 2) * grouped
    noisy = np.round(line + random.normal(size=CASES))
    rows["y"] = noisy if kind == "gaussian" else 1.0 * (random.random(CASES) < expit(line))
    rows = rows.sort_values(list("abcgy"), ignore_index=True)
    formula = "y ~ a + b + c" + " + (1 | g)" * grouped
    if kind == "trials":
        table = rows.groupby(list("abcg"), as_index=False).y.agg(y="sum", n="size")
    else:
        table = rows.groupby(list("abcgy"), as_index=False).size().rename(columns={"size": "n"})
    option = "trials" if kind == "trials" else "counts"
    return Form(formula, table, {option: "n"}), Form(formula, rows, {})


def family(kind):
    return "gaussian" if kind == "gaussian" else "binomial"


@cache
def fitted(kind, grouped, expanded):
    if expanded and kind == "trials":
        return fitted("binary", grouped, True)
    return forms(kind, grouped)[expanded].call(br.Ridge(family=family(kind)).fit)


def fits(kind, grouped):
    return fitted(kind, grouped, False), fitted(kind, grouped, True)


def scenarios(*kinds):
    return pytest.mark.parametrize(
        ("kind", "grouped"),
        [
            pytest.param(kind, grouped, marks=[slow] * (grouped or kind != "gaussian"))
            for kind in kinds
            for grouped in (False, True)
        ],
    )


KINDS = ("gaussian", "binary", "trials")
# `loo`, `compare` and `cross_validate` take a binomial row as one observation, by design.
every_scenario, with_counts = scenarios(*KINDS), scenarios(*KINDS[:2])


def assert_close_summaries(one, other, ess, columns=("mean", "sd", "lower", "upper")):
    """A 2.5% quantile has 2.7 times the Monte Carlo error of a mean, and there are two runs."""
    assert one.index.equals(other.index)
    for column in columns:
        error = other["sd"] * np.sqrt(2 / ess) * (1 if column == "mean" else 2.7)
        assert np.all(np.abs(one[column] - other[column]) <= ERRORS * error), column


def assert_same_tails(one, other):
    """Compare the mass beyond each 95% limit, whose error does not assume Normal tails.

    With few groups the intercept's tails are heavy, so its quantiles are far noisier than a mean.
    """
    for limit in np.quantile([one, other], [0.025, 0.975]):
        assert_mean(1.0 * (one < limit), *mean_and_error(1.0 * (other < limit)))


def least_ess(pair):
    return min(posterior.diagnostics.min_ess for posterior in pair)


def elpd_tolerance(grouped, ess):
    """A sum of log densities has a variance over the draws of about the number of parameters."""
    return ERRORS * np.sqrt(2 * (5 + 5 * grouped) / ess)


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("model", [br.Ridge, br.Lasso, br.ElasticNet])
def test_the_map(model, kind, grouped):
    fixed = {"sigma": 1.0} if kind == "gaussian" else {"family": "binomial"}
    model = model(prior_scale=0.3, standardize=True, group_scale=0.7 if grouped else None, **fixed)
    one, other = (form.call(model.map) for form in forms(kind, grouped))
    for member in ("coef", "intercept", "penalty"):
        assert_allclose(getattr(one, member), getattr(other, member), atol=1e-8)
    rows = forms(kind, grouped)[1].table
    assert_allclose(one.predict(rows), other.predict(rows), atol=1e-8)
    if grouped:
        pd.testing.assert_frame_equal(one.group_effects(), other.group_effects())
    if isinstance(model, br.Ridge):
        assert one.check().ok


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("model", [br.Ridge, br.Lasso, br.ElasticNet])
@pytest.mark.filterwarnings("ignore:The cross-validated error is still falling")
@pytest.mark.slow
def test_the_path(model, kind):
    grid = {} if kind == "gaussian" or model is br.Lasso else {"penalties": [30, 3, 0.3]}
    one, other = (form.call(model(family=family(kind)).path, **grid) for form in forms(kind, False))
    for member in ("penalties", "coef", "intercept", "cv_error", "cv_se"):
        assert_allclose(getattr(one, member), getattr(other, member), rtol=1e-6, atol=1e-8)
    assert_allclose(one.best.coef, other.best.coef, atol=1e-7)


@every_scenario
def test_the_posterior_and_its_summaries(kind, grouped):
    one, other = pair = fits(kind, grouped)
    ess, rows = least_ess(pair), forms(kind, grouped)[1].table[::20]
    for name in one.draws:
        assert_same_posterior(one.draws[name].to_numpy(), other.draws[name].to_numpy())
    assert {**one.priors, "likelihood": ""} == {**other.priors, "likelihood": ""}
    for summary in [
        lambda p: p.summary().loc[["(intercept)", *p.names]],
        lambda p: p.summary(standardized=True).loc[p.names],
        lambda p: p.predict(rows),
        lambda p: p.contrast(rows.assign(b=1), rows.assign(b=0), weights=1),
        lambda p: p.derive(lambda values: values["a"] - values["b"]),
        lambda p: p.importance().sort_index(),
        *[lambda p: p.group_effects()] * grouped,
    ]:
        assert_close_summaries(summary(one), summary(other), ess)
    assert_same_posterior(*(p.predict_draws(rows).to_numpy() for p in pair))
    tolerance = ERRORS * other.summary()["sd"][other.names].to_numpy() * np.sqrt(2 / ess)
    assert np.all(np.abs(one.map_estimate.coef - other.map_estimate.coef) < tolerance)
    means, others = (sensitivity(p._fit)[0] for p in pair)
    assert means.keys() == others.keys()
    assert all(np.all(np.abs(means[name] - others[name]) < tolerance) for name in means)


@every_scenario
def test_prior_draws(kind, grouped):
    one, other = (p.to_arviz(prior=True).prior for p in fits(kind, grouped))
    for name in other.data_vars:
        assert_allclose(one[name], other[name], rtol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.filterwarnings("ignore:JAX is in float32")
def test_the_numpyro_model(kind):
    def rise(form):
        function, arguments = form.call(br.Ridge(family=family(kind)).numpyro_model)
        at = {"intercept": 0.2, "sigma": 1.3, "prior_scale": 0.7}
        with tracing():
            ends = [log_density(function, (), arguments, at | {"coef": c})[0] for c in np.eye(3)]
            return np.diff(np.array(ends))

    assert_allclose(*map(rise, forms(kind, False)), rtol=1e-9)


@pytest.mark.slow
def test_the_spike_and_slab_and_inverse_prediction():
    pair = [form.call(br.SpikeSlab().fit) for form in forms("gaussian", False)]
    one, other = (p.top_models(1).iloc[0] for p in pair)
    assert one.terms == other.terms
    assert abs(one.probability - other.probability) < ERRORS * np.hypot(one.mcse, other.mcse)
    pair = fits("gaussian", False)
    one, other = (p.inverse_predict(1.0, column="a", at={"b": 0, "c": 0}) for p in pair)
    error = 2.7 * (other.upper - other.lower).item() / 3.92 * np.sqrt(2 / least_ess(pair))
    assert_allclose(one, other, atol=ERRORS * error)


@with_counts
def test_loo_and_compare(kind, grouped):
    pair = fits(kind, grouped)
    tolerance = elpd_tolerance(grouped, least_ess(pair))
    one, other = (br.compare({"": p})[["elpd", "se", "p_loo"]] for p in pair)
    assert_allclose(one, other, atol=tolerance)
    assert [p.loo().pareto_k.size for p in pair] == [CASES, CASES]
    assert [p.to_arviz(True).log_likelihood["y"].shape[-1] for p in pair] == [CASES, CASES]


@with_counts
def test_cross_validate(kind, grouped):
    pair = fits(kind, grouped)
    one, other = (p.cross_validate(2) for p in pair)
    tolerance = elpd_tolerance(grouped, least_ess(pair) / 2)
    assert_allclose([one.elpd, one.elpd_se], [other.elpd, other.elpd_se], atol=tolerance)
    assert one.rmse == pytest.approx(other.rmse, rel=tolerance / CASES)
    copies = one.predictions.iloc[
        np.repeat(np.arange(len(one.predictions)), one.predictions["count"].astype(int))
    ]
    row_of = np.repeat(*(lambda t: (t.index, t.n))(forms(kind, grouped)[0].table))
    expanded = other.predictions.set_axis(row_of).set_index("fold", append=True).sort_index()
    copies = copies.set_index("fold", append=True).sort_index()
    assert_close_summaries(copies, expanded, least_ess(pair) / 2)


@scenarios("gaussian")
def test_the_fallback_from_loo_to_folds(kind, grouped):
    pair = fits(kind, grouped)
    one, other = (repaired(p._fit, held_out(p._fit), by_folds=True) for p in pair)
    assert one.method == other.method == "10-fold cross-validation"
    totals = [found.scores.total(found.scores.elpd)[0] for found in (one, other)]
    assert_allclose(*totals, atol=elpd_tolerance(grouped, least_ess(pair)))


@every_scenario
def test_select_and_project(kind, grouped):
    pair = fits(kind, grouped)
    one, other = (p.select(folds=2) for p in pair)
    assert one.order == other.order
    assert one.suggested_size == other.suggested_size >= 1
    columns = ["elpd", "elpd_diff", "elpd_diff_se"]
    assert_allclose(one.table[columns], other.table[columns], atol=elpd_tolerance(grouped, 100))
    projections = [s.project(1) for s in (one, other)]
    tables = [p.summary().loc[["(intercept)", one.order[0]]] for p in projections]
    assert_close_summaries(*tables, least_ess(pair), columns=("mean", "sd"))
    light_tailed = [one.order[0]] if grouped else tables[0].index
    assert_close_summaries(*(table.loc[light_tailed] for table in tables), least_ess(pair))
    assert_same_tails(*(p.draws["intercept"].values for p in projections))


@slow
def test_a_fold_does_not_hold_out_every_copy_of_a_cell():
    cells = pd.DataFrame(itertools.product([0, 1], repeat=4), columns=list("abcy"))
    p = expit(-0.5 + cells.a + 0.7 * cells.b - 0.7 * cells.c)
    cells["k"] = np.round(125 * np.where(cells.y, p, 1 - p))
    posterior = br.Ridge(family="binomial").fit("y ~ a + b + c", cells, counts="k")
    # The truth's log likelihood, less 1 for each of four parameters. Folds add an sd of about 1.
    expected = cells.k @ np.log(np.where(cells.y, p, 1 - p)) - 4
    assert posterior.cross_validate().elpd == pytest.approx(expected, abs=ERRORS)
    assert posterior.select().suggested_size == 3


AB = pd.DataFrame(
    {
        "arm": list("AAABBB"),
        "device": ["pc", "phone", "tab"] * 2,
        "n": [50000, 5000, 200] * 2,
        "k": [5000, 400, 40, 5400, 390, 20],
    }
)
TABLES = {
    "binomial": Form("k ~ arm * device", AB, {"trials": "n"}),
    "poisson": Form("k ~ arm * device + offset(log(n))", AB, {}),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_path_finds_the_effects_in_a_small_table(name):
    path = TABLES[name].call(br.Lasso(family=name).path)
    rate = path.best.predict(AB.assign(n=1))
    assert np.all(np.abs(rate - AB.k / AB.n) < 2 * np.sqrt(AB.k) / AB.n)


def test_a_large_offset_does_not_mislead_the_initial_fit():
    posterior = TABLES["poisson"].call(br.Ridge(family="poisson").fit)
    assert posterior.diagnostics.ok
    assert "began again" not in posterior.diagnostics.route


@slow
@pytest.mark.parametrize("name", TABLES)
def test_selection_finds_the_effects_in_a_small_table(name):
    selection = TABLES[name].call(br.Ridge(family=name).fit).select()
    assert selection.order[0] == "device"
    assert selection.suggested_size >= 1


@pytest.mark.parametrize(
    ("formula", "repeats", "name"),
    [
        ("k ~ arm * device", 5, "binomial"),
        ("k ~ arm + row", 2, "binomial"),
        ("k ~ arm * device + (1 | row)", 1, "binomial"),
        ("k ~ arm * device + offset(log(n))", 1, "negative_binomial"),
        ("k ~ arm * device", 1, "poisson"),
    ],
)
def test_batches_are_held_out_whole(formula, repeats, name):
    table = pd.concat([AB] * repeats).assign(row=np.arange(6 * repeats))
    trials = "n" if name == "binomial" else None
    problem = br.Ridge(family=name)._problem(formula, table, trials=trials)
    assert divided(problem, 0) is problem


def test_the_only_binomial_row_of_an_unpenalised_level_is_not_scored():
    table = pd.concat([AB[AB.device != "tab"]] * 3 + [AB[2:3]], ignore_index=True)
    posterior = br.LeastSquares(family="binomial").fit("k ~ arm + device", table, trials="n")
    with pytest.warns(br.ModelWarning, match="1 row.s. are not scored"):
        assert 12 not in posterior.cross_validate(2).predictions.index


def test_huge_and_fractional_counts():
    aggregated = forms("gaussian", False)[0]
    huge = aggregated._replace(table=aggregated.table.eval("n = 1e8 * n + 0.5"))
    posterior = huge.call(br.Ridge(prior_scale=1.0, sigma=1.0).fit)
    errors = huge.table.y - posterior.map_estimate.predict(huge.table)
    in_sample = np.average(errors**2, weights=huge.table.n)
    assert posterior.cross_validate().rmse ** 2 == pytest.approx(in_sample, rel=1e-6)
    assert huge.call(br.Lasso().path).cv_error.min() == pytest.approx(in_sample, rel=1e-6)
    assert posterior.select().suggested_size == 3


@scenarios(*KINDS)
def test_the_report(kind, grouped, tmp_path):
    pages = [report(posterior, tmp_path) for posterior in fits(kind, grouped)]
    assert verdict(pages[0]) == verdict(pages[1])
    # The subtitle counts rows. After it, the words agree, and the numbers do to Monte Carlo error.
    one, other = (first_screen(page).split(" Bayesian ", 1)[1] for page in pages)
    number = r"\d[\d,]*(?:\.\d+)?"
    assert re.sub(number, "#", one) == re.sub(number, "#", other)
    figures = (
        [float(n.replace(",", "")) for n in re.findall(number, page)] for page in (one, other)
    )
    assert_allclose(*figures, rtol=0.15, atol=0.06)


def test_the_residual_checks_count_cases():
    random = np.random.default_rng(0)
    x = random.choice(5, 400)
    rows = pd.DataFrame({"x": x, "y": x**2 + (1 + x) * random.choice([-1, 0, 1], 400)}).sort_values(
        ["x", "y"]
    )
    table = rows.value_counts(sort=False).reset_index()
    pair = (
        br.LeastSquares().fit("y ~ x", table, counts="count"),
        br.LeastSquares().fit("y ~ x", rows),
    )
    one, other = ([finding.code for finding in findings(p._fit)] for p in pair)
    assert len(table) == 15
    assert one == other == ["curvature", "heteroscedasticity"]
    points = [p.plot_residuals().axes[0].collections[0].get_offsets() for p in pair]
    assert_allclose(*points, atol=0.1)


def test_a_few_rows_with_large_counts_vary_as_much_as_their_family_allows():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"a": random.choice(2, 200_000)})
    table = rows.assign(y=random.poisson(0.1 + 0.2 * rows.a)).value_counts().reset_index(name="n")
    fit = br.LeastSquares(family="poisson").fit("y ~ a", table, counts="n")._fit
    for check in (spread, share_of_zeros):
        assert abs(check(fit.problem, fit.run).sds) < ERRORS
    expected = np.mean(np.exp([-0.1, -0.3]))
    assert share_of_zeros(fit.problem, fit.run).expected == pytest.approx(expected, abs=0.005)
