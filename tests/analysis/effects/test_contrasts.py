"""Averages over rows that stand for unequal numbers of cases, and predictions that need a word."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from report.reading import first_screen, numbers_after, report, text
from support import ERRORS

import bayesreg as br

AB = pd.DataFrame(
    {
        "arm": list("AAABBB"),
        "device": ["pc", "phone", "tab"] * 2,
        "n": [50000, 5000, 200] * 2,
        "k": [5000, 400, 40, 5400, 390, 20],
    }
)
A, B = AB[:3], AB[3:]


@pytest.fixture(scope="module")
def experiment():
    return br.LeastSquares(family="binomial", treatment="arm").fit("k ~ arm*device", AB, trials="n")


def test_weights_give_the_contrast_per_person(experiment):
    expected = (B.k.sum() - A.k.sum()) / A.n.sum()
    for weights in (None, "n", A.n.to_numpy(), (B.n, A.n)):
        row = experiment.contrast(B, A, weights=weights).iloc[0]
        assert abs(row["mean"] - expected) < ERRORS * row["mcse"]
        assert row["map"] == pytest.approx(expected)
    equal = experiment.contrast(B, A, weights=1)["map"].item()
    assert equal == pytest.approx(np.mean((B.k.to_numpy() - A.k) / A.n))
    with pytest.raises(br.InputError, match=r"have trials.*add the column 'n'.*weights=1"):
        experiment.contrast(B.drop(columns="n"), A)
    assert experiment.contrast(B[:1], A[:1])["map"].item() == pytest.approx(0.008)
    with pytest.raises(br.InputError, match="weight above zero"):
        experiment.contrast(B, A, weights=0)


def test_weights_equal_repeated_rows(table):
    posterior, counts = br.Ridge().fit("y ~ x + (1 | g)", table), [3, 1, 2]
    repeated = table.iloc[np.repeat([0, 1, 2], counts)]
    weighted = posterior.contrast(table[:3], table[3:4], weights=(counts, 1))
    expected = posterior.contrast(repeated, table[3:4])
    assert_allclose(weighted.drop(columns="r_hat"), expected.drop(columns="r_hat"), rtol=1e-6)
    # R-hat ranks the distances from the median, and rounding decides the tie between the least two.
    assert_allclose(weighted["r_hat"], expected["r_hat"], rtol=1e-4)


def test_the_report_averages_over_people(experiment, tmp_path):
    page = first_screen(report(experiment, tmp_path, contrasts={"B or A": (B, A)}))
    for words in ("cases)", "B or A"):
        ratio, _, _, points = numbers_after(words, page, 4)
        assert ratio == pytest.approx(1.075, abs=0.004)
        assert points == pytest.approx(0.67, abs=0.03)


@pytest.mark.slow
def test_a_report_asks_for_weights_that_its_rows_lack(experiment, tmp_path):
    b, a = B.drop(columns="n"), A.drop(columns="n")
    with pytest.raises(br.InputError, match=r"\(rows_a, rows_b, weights\)"):
        report(experiment, tmp_path, contrasts={"B or A": (b, a)})
    page = first_screen(report(experiment, tmp_path, contrasts={"B or A": (b, a, A.n.to_numpy())}))
    assert numbers_after("B or A", page, 4)[3] == pytest.approx(0.67, abs=0.03)


@pytest.mark.slow
def test_an_exposure_weighs_a_treatments_rows(tmp_path):
    model = br.LeastSquares(family="poisson", treatment="arm")
    page = first_screen(report(model.fit("k ~ arm*device + offset(log(n))", AB), tmp_path))
    expected = np.exp(np.average(np.log(B.k.to_numpy() / A.k), weights=B.n))
    assert numbers_after("cases)", page)[0] == pytest.approx(expected, abs=0.004)


@pytest.mark.parametrize("arms", [["control", "drug"], [0, 1]])
@pytest.mark.slow
def test_the_report_gives_the_difference_in_probability(arms, tmp_path):
    table = pd.DataFrame(
        {"arm": np.repeat(arms, 2), "cured": [1, 0, 1, 0], "n": [100, 400, 400, 100]}
    )
    posterior = br.Ridge(family="binomial", treatment="arm").fit("cured ~ arm", table, counts="n")
    page = first_screen(report(posterior, tmp_path))
    assert numbers_after("cases)", page, 4)[3] == pytest.approx(60, abs=0.5)


def test_a_prediction_says_how_many_rows_have_new_groups(table, tmp_path):
    table["id"] = [f"{k % 12 + 1:03}" for k in range(len(table))]
    posterior = br.Ridge().fit("y ~ x + (1 | id)", table)
    new = pd.DataFrame({"x": 1.0, "id": ["012", "12", "12"]})
    for predict in (posterior.predict, posterior.predict_draws, posterior.map_estimate.predict):
        with pytest.warns(br.ModelWarning, match="2 of 3 rows .* '12'.* The fit has '012'"):
            predict(new)
    with pytest.warns(br.ModelWarning, match="2 of 3 rows"):
        assert "2 of 3 rows have a level" in text(report(posterior, tmp_path, new_data=new))


@pytest.mark.slow
def test_a_report_gives_no_prediction_if_no_new_row_has_its_group(table, tmp_path):
    table["id"] = [f"g{k % 12}" for k in range(len(table))]
    posterior = br.Ridge().fit("y ~ x + (1 | id)", table)
    page = text(report(posterior, tmp_path, new_data=pd.DataFrame({"x": [1.0], "id": [None]})))
    assert "A row with a missing value has no prediction." in page
    assert "has not seen" not in page


def test_inverse_prediction_allows_for_an_offset_in_the_same_column(table):
    posterior = br.LeastSquares().fit(
        "y ~ x", table.assign(y=2 * table.x + table.z / 50), offset="x"
    )
    reading = posterior.predict({"x": 5.0})["mean"].item()
    assert posterior.inverse_predict(reading)["median"].item() == pytest.approx(5, abs=0.005)
    bent = table.assign(y=table.x + np.log(table.x) + table.z / 50)
    found = br.LeastSquares().fit("y ~ log(x)", bent, offset="x").inverse_predict(5 + np.log(5))
    assert found["median"].item() == pytest.approx(5, abs=0.01)


def test_a_lognormal_has_its_moments_in_every_row():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=80)})
    table["y"] = np.exp(table.x + 1.5 * random.normal(size=80))
    posterior = br.LeastSquares().fit("log(y) ~ x", table)
    found, sigma = posterior.predict(table, scale="original"), posterior.draws["sigma"]
    line = posterior.predict_draws(table)
    mean, square = (np.exp(k * line + (k * sigma) ** 2 / 2).mean(["chain", "draw"]) for k in (1, 2))
    assert_allclose(found["mean"], mean)
    assert_allclose(found["obs_sd"], np.sqrt(square - mean**2))
    with pytest.warns(br.ModelWarning, match="For 6 of 6 rows"):
        few = br.LeastSquares().fit("log(y) ~ x", table[:6]).predict(table[:6], scale="original")
    assert few["obs_sd"].isna().all()


@pytest.mark.slow
def test_a_regression_with_known_errors_is_a_meta_analysis_only_on_request(table, tmp_path):
    posterior = br.LeastSquares().fit("y ~ log(x) + z + g", table, row_sigma=0.5)
    assert "Pooled" not in repr(posterior) + first_screen(report(posterior, tmp_path))
    assert "Pooled over 90" in first_screen(report(posterior, tmp_path, meta_analysis=True))
    with pytest.raises(br.InputError, match="row_sigma"):
        report(br.LeastSquares().fit("y ~ x", table), tmp_path, meta_analysis=True)
