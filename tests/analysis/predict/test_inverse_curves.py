"""Inverse prediction along a curve, against `predict` and against roots found draw by draw."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq

import bayesreg as br


def standards(curve, sd=0.05, n=30):
    x = np.linspace(0.5, 10, n)
    return pd.DataFrame({"x": x, "y": curve(x) + sd * np.random.default_rng(0).normal(size=n)})


@pytest.mark.parametrize(
    ("terms", "curve"),
    [
        ("x + I(x**2)", lambda x: 1 + 2 * x - 0.07 * x**2),
        ("bs(x, df=5)", lambda x: 8 / (1 + x)),
        pytest.param("s(x)", lambda x: 5 * np.tanh(x / 6), marks=pytest.mark.slow),
    ],
)
def test_the_limits_are_where_the_prediction_band_meets_the_reading(terms, curve):
    posterior = br.LeastSquares().fit(f"y ~ {terms}", standards(curve))
    true = np.array([1.5, 4.0, 6.0])
    found = posterior.inverse_predict(curve(true), 0.9)
    assert np.all((found.lower < true) & (true < found.upper))
    edges = ["obs_upper", "obs_lower"] if curve(2) > curve(1) else ["obs_lower", "obs_upper"]
    for limit, edge in zip(("lower", "upper"), edges, strict=True):
        assert_allclose(posterior.predict({"x": found[limit]}, 0.9)[edge], curve(true), atol=1e-4)


def test_a_precise_curve_is_inverted_precisely():
    posterior = br.LeastSquares().fit("y ~ x + I(x**2)", standards(lambda x: x + x**2, sd=1e-5))
    found = posterior.inverse_predict(3.3 + 3.3**2).iloc[0]
    assert found["lower"] < 3.3 < found["upper"] < found["lower"] + 1e-5


def test_readings_at_and_beyond_the_last_standard():
    posterior = br.LeastSquares().fit("y ~ x + I(x**2)", standards(lambda x: 24 * x - x**2, sd=1))
    last = posterior.inverse_predict(139.5).iloc[0]
    assert last["median"] < 10 < last["upper"] < 12
    with pytest.warns(br.ModelWarning, match="For 2 of 2 readings.*ran from 0.5 to 10"):
        beyond = posterior.inverse_predict([143.0, 200.0])
    assert 10 < beyond["median"][0] < 12
    assert np.isnan(beyond["median"][1])
    assert np.isinf(beyond["upper"]).all()


def test_a_curve_that_turns_is_refused_and_one_side_of_it_is_not():
    table = standards(lambda x: (x - 4) ** 2)
    with pytest.raises(br.InputError, match=r"not monotone: it turns near x = (3\.9|4)"):
        br.LeastSquares().fit("y ~ x + I(x**2)", table).inverse_predict(4)
    found = br.LeastSquares().fit("y ~ x + I(x**2)", table[table.x > 4]).inverse_predict(4)
    assert found["median"].item() == pytest.approx(6, abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("terms", ["log(dose)", "log(dose) + dose"])
def test_the_effective_dose_is_the_root_of_each_draw(terms):
    dose = 2.0 ** np.arange(7)
    table = pd.DataFrame({"dose": dose, "dead": [4, 20, 60, 105, 150, 180, 195], "n": 200})
    model = br.LeastSquares(family="binomial")
    posterior = model.fit(f"dead ~ {terms}", table, trials="n")
    coef = np.zeros((4000, 2))
    coef[:, : len(posterior.names)] = posterior.draws.coef.to_numpy().reshape(4000, -1)
    for share in (0.5, 0.2):
        gaps = np.ravel(posterior.draws.intercept) - np.log(share / (1 - share))
        roots = [
            brentq(lambda x, gap=gap, c=c: gap + c @ [np.log(x), x], 1, 30)
            for gap, c in zip(gaps, coef, strict=True)
        ]
        found = posterior.inverse_predict(share).iloc[0, 1:]
        assert_allclose(found, np.quantile(roots, [0.5, 0.025, 0.975]), rtol=1e-3)
