"""LOO with θ integrated out, cross-validation, and `compare` where plain LOO will not do."""

from dataclasses import replace

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit
from statsmodels.regression.linear_model import OLS
from support import ERRORS, ROOT, regression_data

import bayesreg as br
from bayesreg._analysis.validation.held_out import held_out, repaired
from bayesreg._analysis.validation.loo import leave_out
from bayesreg._storage import format2, format4

WIDE = regression_data(20, 60)
WEIGHTS = np.linspace(0.5, 2, 20)


def conditionals(covariance, y):
    """The mean and sd of each y_i given the others, for y ~ Normal(0, covariance)."""
    precision = np.linalg.inv(covariance)
    diagonal = np.diagonal(precision, axis1=-2, axis2=-1)
    return y - precision @ y / diagonal, diagonal**-0.5


@pytest.mark.parametrize("own", [False, True])
@pytest.mark.parametrize("shape", [(20, 60), (20, 17)])
def test_loo_is_exact_at_known_scales(shape, own):
    X, y = regression_data(*shape)
    counts, offset = np.tile([1, 2, 0.5, 1], 5), np.arange(20.0)
    priors = {"x1": dist.Normal(0.7, 0.2)} if own else None
    model = br.Ridge(prior_scale=2.0, sigma=0.3, unpenalized=[0], priors=priors)
    left = leave_out(
        model.fit(X, y + offset, weights=WEIGHTS, counts=counts, offset=offset)._fit, pit=True
    )
    design = np.column_stack([np.ones(20), X])
    precision, mean = np.r_[0, 0, np.full(shape[1] - 1, 0.25)], np.zeros(shape[1] + 1)
    if own:
        precision[2], mean[2] = 25, 0.7
    exact = left.pareto_k == 0
    assert exact.sum() >= 10
    for i in np.flatnonzero(exact):
        omega = WEIGHTS * np.maximum(counts - (np.arange(20) == i), 0) / 0.09
        covariance = np.linalg.inv((design.T * omega) @ design + np.diag(precision))
        line = design[i] @ covariance @ (design.T @ (omega * y) + precision * mean)
        law = stats.norm(line, np.sqrt(design[i] @ covariance @ design[i] + 0.09 / WEIGHTS[i]))
        found = left.elpd[i], left.pit[i], left.residual[i]
        assert_allclose(found, [law.logpdf(y[i]), law.cdf(y[i]), y[i] - line], atol=1e-8)


@pytest.mark.parametrize("scatter", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_loo_with_a_learned_scale_equals_quadrature(scatter):
    X, y = WIDE
    grid, prior = np.linspace(0.002, 4, 2000), dist.HalfNormal(0.5)
    if scatter:
        model = br.Ridge(prior_scale=0.5, noise=br.NormalNoise(scatter=prior), intercept=False)
        covariance = 0.25 * X @ X.T + (0.01 + grid[:, None, None] ** 2) * np.eye(20)
    else:
        model = br.Ridge(prior_scale=prior, intercept=False)
        covariance = grid[:, None, None] ** 2 * (X @ X.T) + 0.01 * np.eye(20)
    posterior = model.fit(X, y, row_sigma=0.1)
    log_posterior = -2 * grid**2 - 0.5 * (
        np.linalg.slogdet(covariance)[1] + np.linalg.inv(covariance) @ y @ y
    )
    log_posterior = (log_posterior - logsumexp(log_posterior))[:, None]
    density = stats.norm.logpdf(y, *conditionals(covariance, y))
    exact = -logsumexp(log_posterior - density, axis=0)
    spread = np.sqrt(np.expm1(logsumexp(log_posterior - 2 * density, axis=0) + 2 * exact))
    left = leave_out(posterior._fit)
    assert np.all(np.abs(left.elpd - exact) < ERRORS * spread / np.sqrt(400))
    assert left.pareto_k.max() < 0.7


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")
@pytest.mark.parametrize("model", [br.Lasso(prior_scale=0.3, sigma=0.3), br.Horseshoe(sigma=0.3)])
def test_loo_under_a_scale_mixture_equals_refits(model):
    """The refits' draws of the line are independent enough to be worth 400."""
    X, y = regression_data(20, 30, noise=0.3)
    left = leave_out(model.fit(X, y)._fit, pit=True)
    for i in np.argsort(left.pareto_k)[[5, 12]]:
        rest = model.fit(np.delete(X, i, 0), np.delete(y, i))
        line = rest.predict_draws(X[i]).values.ravel()
        density = stats.norm.pdf(y[i], line, 0.3)
        assert abs(y[i] - line.mean() - left.residual[i]) < ERRORS * line.std() / 20
        assert abs(np.exp(left.elpd[i]) - density.mean()) < ERRORS * density.std() / 20


def test_cross_validation_equals_statsmodels_on_each_fold(table):
    table = table.assign(k=1.0 + np.arange(90) % 2).set_axis([f"r{i}" for i in range(90)])
    posterior = br.LeastSquares().fit("y ~ log(x) + g + offset(z)", table, weights="w", counts="k")
    result = posterior.cross_validate(3)
    found = result.predictions
    assert found["count"].groupby(level=0).sum().to_dict() == table.k.to_dict()
    assert found["count"].groupby(found.fold).sum().tolist() == [45] * 3
    for fold in range(3):
        ours = found[found.fold == fold]
        test, rest = table.loc[ours.index], table.k - ours["count"].reindex(table.index).fillna(0)
        train = table.loc[table.index.repeat(rest.astype(int))]
        peer = smf.wls("I(y - z) ~ np.log(x) + g", train, weights=train.w).fit()
        line = peer.get_prediction(test, weights=test.w)
        law = stats.t(peer.df_resid, line.predicted_mean + test.z, line.se_obs)
        assert np.all(np.abs(ours["mean"] - law.mean()) < ERRORS * ours.sd / 30)
        z = np.abs(test.y - law.mean()) / law.std()
        assert np.all(np.abs(ours.elpd - law.logpdf(test.y)) < ERRORS * (1 + z**2) * 0.3 / 30)
    copies = found.iloc[np.repeat(np.arange(len(found)), found["count"].astype(int))]
    assert result.rmse == pytest.approx(np.sqrt(np.mean((copies.observed - copies["mean"]) ** 2)))
    assert result.elpd == pytest.approx(copies.elpd.sum())
    assert result.elpd_se == pytest.approx(np.sqrt(len(copies) * copies.elpd.var(ddof=0)))
    assert result.coverage == pytest.approx(
        copies.observed.between(copies.obs_lower, copies.obs_upper).mean()
    )
    assert "90 of 90 rows held out, in 3 folds" in repr(result)


def test_a_narrow_noise_does_not_spoil_the_held_out_density():
    X, y = WIDE
    model = br.Ridge(prior_scale=0.2, sigma=1e-4, intercept=False)
    found = model.fit(X, y).cross_validate(20).predictions
    mean, sd = conditionals(0.04 * X @ X.T + 1e-8 * np.eye(20), y)
    z = (y - mean) / sd
    assert np.all(np.abs(found.elpd - stats.norm.logpdf(y, mean, sd)) < ERRORS * (1 + z**2) / 63)


def test_folds_share_compiled_code_and_never_see_their_rows(compilations):
    X, y = regression_data(41, 3)
    posterior = br.Ridge().fit(X, y)
    compilations.clear()
    first = posterior.cross_validate(2).predictions
    assert not compilations
    moved = br.Ridge().fit(X, y + 100 * (first.fold.values == 0)).cross_validate(2).predictions
    assert_allclose(moved["obs_upper"][first.fold == 0], first["obs_upper"][first.fold == 0])


@pytest.fixture
def known(table):
    table.loc[3, "x"] = np.nan
    with pytest.warns(br.ModelWarning, match="Dropped 1"):
        return br.Ridge(prior_scale=2.0, sigma=0.6).fit("y ~ log(x) + z + g", table, missing="drop")


def test_groups_stay_whole_and_a_lacking_level_takes_its_prior(table, known):
    for groups in ("g", table.g, table.g.to_numpy()):
        found = known.cross_validate(3, groups).predictions
        assert found.fold.groupby(table.g).nunique().tolist() == [1, 1, 1]
        assert_allclose(found.sd, np.sqrt(4 + 4 / 2), rtol=0.06)


PAIRS = np.arange(80) // 2


def without_the_last_row(index):
    X, y = regression_data(80, 2)
    table = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "y": np.append(y[:-1], np.nan)}, index)
    with pytest.warns(br.ModelWarning, match="Dropped 1"):
        return br.Ridge(prior_scale=2.0, sigma=1.0).fit(table, "y", missing="drop")


def keeps_the_pairs(posterior, groups):
    folds = posterior.cross_validate(4, groups).predictions["fold"]
    return folds.groupby(PAIRS[: len(folds)]).nunique().max() == 1


@pytest.mark.parametrize(
    "index",
    [
        np.arange(1, 81),
        np.arange(80)[::-1],
        np.arange(80) % 7,
        [f"r{i}" for i in range(80)],
        pd.date_range("2020-01-01", periods=80),
    ],
    ids=["from one", "reversed", "repeated", "text", "dates"],
)
def test_row_labels_are_not_positions(index, tmp_path):
    posterior = without_the_last_row(index)
    posterior.save(tmp_path / "fit.nc", rows=True)
    for fit in (posterior, br.load(tmp_path / "fit.nc")):
        assert keeps_the_pairs(fit, PAIRS)
        assert keeps_the_pairs(fit, pd.Series(PAIRS, index))


def test_groups_with_other_labels_than_the_table():
    with pytest.warns(br.ModelWarning, match="paired with the table's by position"):
        assert keeps_the_pairs(without_the_last_row(np.arange(1, 81)), pd.Series(PAIRS))
    repeated = pd.Series(PAIRS, np.arange(80) % 7)
    with pytest.raises(br.InputError, match="in another order"):
        without_the_last_row(repeated.index).cross_validate(4, repeated.sort_index())
    of_arrays = br.Ridge(prior_scale=2.0, sigma=1.0).fit(*regression_data(80, 2))
    assert keeps_the_pairs(of_arrays, pd.Series(PAIRS, np.random.default_rng(0).permutation(80)))


def test_a_file_that_does_not_record_the_kept_rows():
    def as_in_format_2(posterior):
        problem = posterior._fit.problem
        kept = format2._kept(format4.written(posterior._fit, rows=True)[0]).get("kept")
        problem = replace(problem, rows=replace(problem.rows, kept=kept))
        return br.Posterior(replace(posterior._fit, problem=problem))

    assert keeps_the_pairs(as_in_format_2(without_the_last_row(np.arange(80))), PAIRS)
    from_one = as_in_format_2(without_the_last_row(np.arange(1, 81)))
    with pytest.raises(br.InputError, match="does not record which 79"):
        from_one.cross_validate(4, PAIRS)
    assert keeps_the_pairs(from_one, PAIRS[:79])
    assert keeps_the_pairs(from_one, pd.Series(PAIRS, np.arange(1, 81)))


def test_splitters_may_hold_out_some_rows_or_repeat_them(known):
    ahead = known.cross_validate(TimeSeriesSplit(2, test_size=10))
    assert ahead.predictions.index.tolist() == list(range(70, 90))
    twice = known.cross_validate(RepeatedKFold(n_splits=2, n_repeats=2, random_state=0))
    assert len(twice.predictions) == 178
    assert twice.elpd == pytest.approx(twice.predictions.elpd.sum() / 2)


@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((1,), "at least 2"),
        ((2.5,), "whole number"),
        (("5",), "whole number"),
        ((90,), "89 rows cannot fill"),
        ((4, "g"), "3 groups cannot fill"),
        ((2, "h"), "groups=table"),
        ((2, [1, 2]), "each of the 89 rows"),
        ((KFold(2), "g"), "keep groups whole"),
        ((KFold(100),), "can split the fit's 89"),
        (([([0, 1], [1, 2])],), "some others"),
        (([([0, 1], [89])],), "any that it dropped"),
    ],
)
def test_bad_folds(known, arguments, message):
    with pytest.raises(br.InputError, match=message):
        known.cross_validate(*arguments)


def test_the_only_row_of_an_unpenalised_level_is_not_scored(table):
    table.loc[5, "g"] = "a lone one"
    posterior = br.LeastSquares(sigma=0.6).fit("y ~ log(x) + z + g", table)
    with pytest.warns(br.ModelWarning, match="1 row.s. are not scored"):
        found = posterior.cross_validate(3).predictions
    assert found.index.tolist() == [i for i in range(90) if i != 5]
    assert held_out(posterior._fit).positions.tolist() == found.index.tolist()
    with pytest.raises(br.InputError, match="Without the rows"):
        posterior.cross_validate(2, groups="g")


def test_a_loaded_fit_is_cross_validated_alike(known, tmp_path):
    known.save(tmp_path / "fit.nc", rows=True)
    assert br.load(tmp_path / "fit.nc").cross_validate(2).elpd == pytest.approx(
        known.cross_validate(2).elpd
    )
    known.save(tmp_path / "fit.nc")
    with pytest.raises(br.InputError, match="needs the training rows"):
        br.load(tmp_path / "fit.nc").cross_validate()
    with pytest.raises(br.InputError, match="format 1"):
        br.load(ROOT / "tests/storage/format1/lasso.nc").cross_validate()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")
def test_compare_cross_validates_all_if_one_needs_it():
    fits = {
        "net": br.ElasticNet(prior_scale=0.5, sigma=0.3).fit(*WIDE, draws=200),
        "ridge": br.Ridge(prior_scale=0.5, sigma=0.3).fit(*WIDE),
    }
    with pytest.warns(br.ModelWarning, match="'net', LOO is unreliable .* 10-fold"):
        ranking = br.compare(fits)
    assert set(ranking.method) == {"10-fold cross-validation"}
    for name, fit in fits.items():
        assert ranking.elpd[name] == pytest.approx(fit.cross_validate().elpd)


def test_a_few_doubtful_rows_are_refitted():
    x = np.arange(12.0)
    y = np.sin(x) + 40 * (x == 6)
    posterior = br.LeastSquares().fit(x, y)
    with pytest.warns(br.ModelWarning, match="1 of 12 rows, so each of those was left out"):
        assert br.compare({"": posterior}).method.item() == "leave-one-out with refits"
    rest = br.closed_form.least_squares(x[x != 6, None], y[x != 6])
    error = ERRORS * 0.3 / 30
    assert held_out(posterior._fit).scores.residual[6] == pytest.approx(
        y[6] - rest.intercept - 6 * rest.coef[0], abs=error
    )


def test_nothing_is_ranked_where_neither_loo_nor_a_refit_is_possible():
    posterior = br.LeastSquares(sigma=1.0).fit([0.0, 1.0], [0.0, 1.0])
    with pytest.warns(br.ModelWarning, match="Nothing is ranked"):
        assert br.compare({"": posterior})[["rank", "se", "diff_se"]].isna().all(axis=None)
    assert not held_out(posterior._fit).reliable


@pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")
def test_refits_that_do_not_converge_are_not_trusted():
    fit = br.Ridge().fit(*regression_data(41, 3))._fit
    hasty = replace(fit, settings=replace(fit.settings, draws=4))
    found = repaired(hasty, held_out(fit), by_folds=True)
    assert not found.reliable
    assert "did not converge" in found.note


def test_compare_adds_the_jacobian(table):
    table["y"] = np.exp(table.y / 3)
    fits = {
        f: br.LeastSquares().fit(f"{f} ~ x + z", table) for f in ("log(y)", "y", "-100 * log10(y)")
    }
    fits["array"] = br.LeastSquares().fit(table[["x", "z"]], np.log(table.y))
    found = br.compare(fits).elpd
    on_logs = leave_out(fits["log(y)"]._fit).elpd.sum()
    assert found["y"] == pytest.approx(leave_out(fits["y"]._fit).elpd.sum())
    assert_allclose(found[["log(y)", "array"]], on_logs - np.log(table.y).sum())
    assert found["-100 * log10(y)"] == pytest.approx(found["log(y)"], abs=ERRORS * 0.1)
    for response, message in [
        ("abs(y - 2)", "different rows or responses"),
        ("sqrt(y - 1)", "no density"),
    ]:
        clipped = table.assign(y=table.y.clip(1))
        pair = {f: br.LeastSquares().fit(f"{f} ~ x + z", clipped) for f in ("y", response)}
        with pytest.raises(br.InputError, match=message):
            br.compare(pair)


def test_one_doubtful_row_in_many_is_not_refitted_if_it_cannot_move_the_error():
    X, y = regression_data(600, 3)
    y[0] += 60
    found = held_out(br.LeastSquares().fit(X, y)._fit)
    peer = OLS(y, np.column_stack([np.ones(600), X])).fit().get_influence()
    assert (found.method, found.reliable) == ("leave-one-out", True)
    assert "1 of 600 rows, but those can change" in found.note
    error = ERRORS * np.sqrt(peer.scale * peer.hat_matrix_diag / 500)
    assert np.all(np.abs(found.scores.residual - peer.resid_press) < error)
    pit = stats.t.cdf(peer.resid_studentized_external, 595)
    assert_allclose(found.scores.pit, pit, atol=error.max() * 0.4 / peer.scale**0.5)
