"""The route that the estimate of a fit's time expects is the one that the engine takes."""

import numpy as np
import pytest
from mixed import grouped_table
from support import regression_data

import bayesreg as br
from bayesreg._engine.route import choose_route
from bayesreg._engine.targets.plans import make_plans

GROUPED = "y ~ x + z + (1 | g)", grouped_table()
X, y = regression_data(1200, 3)


@pytest.mark.parametrize(
    ("model", "data", "words"),
    [
        (br.Ridge(penalty=1.0, sigma=1.0), (X, y), "exact draws"),
        (br.Ridge(), (X, y), "on the hyperparameters, with the coefficients integrated out"),
        (br.Horseshoe(), (X, y), "NUTS on the scales"),
        (br.Horseshoe(), regression_data(60, 30), "Gibbs sweeps"),
        (br.Lasso(), regression_data(300, 190), "with the data compressed"),
        (br.Lasso(), regression_data(10, 1000), "with Gibbs steps"),
        (br.Ridge(), GROUPED, "coefficients and random effects integrated out"),
        (br.Lasso(), GROUPED, "with the random effects integrated out"),
        (br.Ridge(family="poisson"), (X, np.round(np.abs(y))), "row by row"),
    ],
)
def test_the_route_is_known_before_anything_is_fitted(model, data, words):
    problem = model._problem(*data)
    (plan,) = make_plans(problem)
    assert plan.route == choose_route(problem)
    assert words in plan.route.description
