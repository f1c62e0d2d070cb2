"""What results say of themselves, and that they stay as they are."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import regression_data

import bayesreg as br


def test_editing_an_array_does_not_change_the_result(diabetes, diabetes_lasso):
    path = br.Lasso().path(*diabetes)
    estimate = diabetes_lasso.map_estimate

    def state():
        texts = map(repr, (diabetes_lasso, estimate, path, path.best))
        return [
            *texts,
            estimate.predict(diabetes[0][:1]).item(),
            path.coef.sum(),
            path.intercept.sum(),
        ]

    before = state()
    for result in (diabetes_lasso, estimate, path, path.best):
        for name in ("coef", "intercept", "penalty", "penalties", "cv_error", "cv_se"):
            if isinstance(array := getattr(result, name, None), np.ndarray):
                array[...] = 7
    diabetes_lasso.draws["coef"][...] = 7
    diabetes_lasso.names.clear()
    assert state() == before


@pytest.mark.parametrize("flat", [["g"], ["g", "h", "g:h"], ["h"], []])
def test_an_estimates_penalty_gives_it_again(flat, table):
    formula = "y ~ x + g + z + h + g:h"
    estimate = br.Ridge(penalty=5.0, unpenalized=flat, standardize=True).map(formula, table)
    again = br.Ridge(penalty=estimate.penalty).map(formula, table)
    assert again.names == estimate.names
    assert_allclose(again.coef, estimate.coef, atol=1e-10)


def test_the_same_for_the_lasso(table):
    estimate = br.Lasso(penalty=5.0, unpenalized=["g"]).map("y ~ x + z + g", table)
    assert_allclose(
        br.Lasso(penalty=estimate.penalty).map("y ~ x + z + g", table).coef, estimate.coef
    )


@pytest.mark.parametrize("coding", [(0, 1), (False, True), (1, 2)])
def test_a_yes_no_response_is_named(coding, tmp_path):
    X, y = regression_data(200, 2)
    y = np.where(y > 5, coding[1], coding[0])
    with pytest.warns(br.ModelWarning, match="binary.*logistic"):
        posterior = br.Ridge().fit(X, y)
    assert not posterior.diagnostics.ok
    assert "Diagnostics are fine" not in repr(posterior)
    posterior.report(tmp_path / "report.html")
    assert (
        "yes-or-no outcome" in (tmp_path / "report.html").read_text("utf-8").split("</header>")[0]
    )
    with pytest.warns(br.ModelWarning, match="binary response"):
        assert "only two values" in repr(br.LeastSquares().map(X, y))
    with pytest.warns(br.ModelWarning, match="binary response"):
        br.Ridge().path(X, y)
    if not coding[0]:
        with pytest.warns(br.ModelWarning, match="binary response"):
            br.Ridge().fit(br.compress(X, y))


def test_rare_levels_and_empty_cells_have_the_prior_of_the_others():
    covered = 0
    for seed in range(30):
        random = np.random.default_rng(seed)
        means = random.normal(0, 3, 36)
        cells = np.repeat(np.arange(1, 36), 4)
        levels = np.array(list("pqrstu"))
        table = pd.DataFrame({"a": levels[cells // 6], "b": levels[cells % 6]})
        table["y"] = means[cells] + 0.5 * random.normal(size=len(cells))
        with pytest.warns(br.ModelWarning, match="No row has that combination"):
            posterior = br.Ridge().fit("y ~ a:b", table)
        empty = posterior.predict({"a": "p", "b": "p"}).iloc[0]
        covered += empty["lower"] < means[0] < empty["upper"]
    assert covered >= 26  # 95% of 30, less two binomial sds


def test_the_default_gives_a_term_one_unit_and_standardize_one_for_each_column(table):
    table.loc[0, "g"] = "rare"
    shares = table.g.value_counts(normalize=True).sort_index().to_numpy()
    variances = np.r_[table.z.var(ddof=0), shares * (1 - shares)]
    by_term = br.Ridge().map("y ~ z + g", table).penalty
    assert_allclose(
        by_term / by_term[0], np.r_[variances[0], [variances[1:].sum()] * 4] / variances[0]
    )
    by_column = br.Ridge(standardize=True).map("y ~ z + g", table).penalty
    assert_allclose(by_column / by_column[0], variances / variances[0])


def refitted_errors(X, y, penalties):
    def error(i, penalty):
        rest = br.closed_form.ridge(np.delete(X, i, 0), np.delete(y, i), penalty)
        return y[i] - rest.intercept - X[i] @ rest.coef

    return [np.mean([error(i, penalty) ** 2 for i in range(len(y))]) for penalty in penalties]


@pytest.mark.parametrize("shape", ["wide", "a repeated row", "tall, with a column for one row"])
def test_exact_leave_one_out_survives_a_weak_penalty(shape):
    random, grid = np.random.default_rng(0), [1e-6, 1e-5, 1e-4, 1e-3, 1, 1e10, 1e12]
    X, y = 1e5 * random.normal(size=(10, 30)), random.normal(size=10)
    if shape == "a repeated row":
        X[1] = X[0]
    elif shape != "wide":
        X = np.c_[X[:, :3], 1e5 * (np.arange(10) == 4)]
    errors = br.Ridge(standardize=False).path(X, y, penalties=grid).cv_error
    if shape == "wide":
        assert_allclose(errors, [2.997] * 5 + [2.954, 2.259], atol=1e-3)
    # A repeated row with two responses costs the refits, too, their digits at the weakest penalty.
    start = 4 * (shape == "a repeated row")
    assert_allclose(errors[start:], refitted_errors(X, y, grid[start:]), rtol=1e-4)
    assert np.isfinite(errors).all()


def test_the_grid_goes_on_while_the_error_falls():
    random = np.random.default_rng(0)
    detail = random.normal(size=(40, 60))
    X = 300 * random.normal(size=(40, 1)) + detail
    y = X[:, 0] / 100 + detail[:, 1] - detail[:, 2] + 0.1 * random.normal(size=40)
    path = br.Lasso().path(X, y)
    assert len(path.penalties) == 100
    assert 0 < path.cv_error.argmin() < 99
    assert path.cv_error.min() < 0.1
    short = br.Lasso(standardize=True).path(
        X, y, penalties=path.penalties[0] * np.geomspace(1, 1e-3, 20)
    )
    assert "still falling" in repr(short)
    with pytest.warns(br.ModelWarning, match="smaller penalty may be better"):
        assert short.best.coef.any()
