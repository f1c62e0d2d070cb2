"""The printed result is exact, and says what its numbers and its verdict mean."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from report.reading import report, text
from scipy import stats
from support import ERRORS, x5, y5

import bayesreg as br
from bayesreg._cli import main


def flat(result):
    return " ".join(repr(result).split())


def test_a_precise_measurement_keeps_its_digits():
    table = pd.DataFrame({"g": 9.812355 + 5e-5 * np.array([-1, 1, -0.5, 0.5])})
    posterior = br.LeastSquares().fit("g ~ 1", table, row_sigma=5e-5)
    row = next(line for line in repr(posterior).splitlines() if line.startswith("(intercept)"))
    summary = posterior.summary().iloc[0]
    assert_allclose(list(map(float, row.split()[1:6])), summary[:5], rtol=0, atol=5.1e-7)
    assert "9.812355" in repr(posterior.map_estimate)


def test_the_covariance_is_that_of_the_closed_form(table):
    posterior = br.LeastSquares().fit("y ~ x + z", table, row_sigma=2 * table.w)
    A = np.c_[np.ones(90), table[["x", "z"]]] / (2 * table.w.to_numpy()[:, None])
    exact, found = np.linalg.inv(A.T @ A), posterior.covariance()
    assert found.index.tolist() == found.columns.tolist() == ["(intercept)", "x", "z"]
    error = np.sqrt((exact**2 + np.outer(exact.diagonal(), exact.diagonal())) / 4000)
    assert np.all(abs(found - exact) < ERRORS * error)


def test_the_covariance_ends_with_the_other_parameters(diabetes_lasso):
    found, summary = diabetes_lasso.covariance(), diabetes_lasso.summary()
    assert found.index.tolist() == [
        "(intercept)",
        *diabetes_lasso.names,
        "(sigma)",
        "(prior_scale)",
    ]
    assert_allclose(np.sqrt(np.diag(found)), summary["sd"][found.index])


def test_a_bad_chi_square_is_the_named_cause_and_has_its_p_value():
    with pytest.warns(br.ModelWarning, match="scatter more"):
        posterior = br.LeastSquares().fit(x5, y5, row_sigma=0.3)
    printed = flat(posterior)
    assert "DO NOT TRUST THIS FIT YET: the scatter of the data does not match" in printed
    assert "The sampler converged: largest" in printed
    p = float(re.search(r"p = (\S+)\)", printed)[1])
    assert p == pytest.approx(stats.chi2.sf(*posterior.diagnostics.chi_square), rel=0.05)


def test_too_few_draws_are_the_named_cause(diabetes):
    with pytest.warns(br.ConvergenceWarning):
        printed = flat(br.Lasso().fit(*diabetes, draws=20))
    assert "DO NOT TRUST THIS FIT YET: the sampler did not converge." in printed
    assert "sampler converged" not in printed


def test_known_errors_of_a_transformed_response_state_their_scale(tmp_path):
    t = np.arange(25.0)
    decay = pd.DataFrame({"t": t, "N": np.random.default_rng(0).poisson(5000 * np.exp(-t / 8))})
    with pytest.warns(
        br.ModelWarning, match=r"on the scale of log\(N\).*divide each raw sd by its N"
    ):
        br.LeastSquares().fit("log(N) ~ t", decay, row_sigma=np.sqrt(decay.N))
    mended = br.LeastSquares().fit("log(N) ~ t", decay, row_sigma=np.sqrt(decay.N) / decay.N)
    assert mended.diagnostics.ok
    for page in (flat(mended), text(report(mended, tmp_path))):
        assert "σ_i, on the scale of log(N)" in page


@pytest.mark.parametrize(
    ("kind", "options", "rows"),
    [
        (br.Lasso, {}, {}),
        (br.Ridge, {"unpenalized": ["bmi"]}, {"row_sigma": 55.0}),
        pytest.param(br.ElasticNet, {}, {}, marks=pytest.mark.slow),
    ],
)
def test_the_printed_penalty_comes_with_the_call_that_gives_its_map(kind, options, rows, diabetes):
    posterior = kind(**options).fit(*diabetes, **rows)
    assert "(prior_scale, standardised)" in repr(posterior)
    assert "standardised" not in repr(posterior.summary()[:3])
    for printed in (flat(posterior), flat(posterior.summary())):
        call = re.search(r"To get this MAP again, pass (.*?True)\.", printed)[1]
        again = kind(**options, **eval(f"dict({call})")).map(*diabetes, **rows)
        assert_allclose(again.coef, posterior.map_estimate.coef, rtol=1e-4, atol=1e-5)


def test_with_a_factor_the_printed_result_points_to_each_columns_penalty(table):
    posterior = br.Lasso().fit("y ~ log(x) + z + g", table)
    assert "pass the penalties in map_estimate.penalty" in flat(posterior)
    again = br.Lasso(penalty=posterior.map_estimate.penalty).map("y ~ log(x) + z + g", table)
    assert_allclose(again.coef, posterior.map_estimate.coef)


def test_the_remarks_on_the_map_are_one_line_and_its_check_is_a_sentence(diabetes_lasso):
    lines = [line for line in repr(diabetes_lasso).splitlines() if line.startswith("The MAP")]
    zeros = np.sum(diabetes_lasso.map_estimate.coef == 0)
    assert len(lines) == 1
    assert lines[0].endswith(f"Its zeros ({zeros} of 10) do not rule out effects.")
    check = diabetes_lasso.map_estimate.check()
    assert re.fullmatch(r"The MAP agrees with its closed form .* tolerance of \S+\.", repr(check))


@pytest.mark.filterwarnings("always::bayesreg.ModelWarning")
def test_only_the_command_names_its_flags(table, tmp_path, capsys):
    table["ill"] = 1 * (table.y > 4)
    with pytest.warns(br.ModelWarning, match="family='binomial'"):
        assert "--" not in repr(br.LeastSquares().fit("ill ~ x", table))
    with pytest.raises(br.InputError) as refusal:
        br.LeastSquares().fit("y ~ x", table.assign(x=table.x.mask(table.z > 1)))
    assert "--" not in str(refusal.value)
    table.to_csv(file := tmp_path / "table.csv", index=False)
    main(["fit", str(file), "--formula", "ill ~ x", "--model", "least-squares"])
    assert all("--family binomial" in " ".join(text.split()) for text in capsys.readouterr())
