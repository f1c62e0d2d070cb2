"""Similar models share one compiled sampler. The route tests check the padded densities."""

import numpy as np
import pytest
from mixed import grouped_table

import bayesreg as br
from bayesreg._engine.compile import executable, stable_order
from bayesreg._engine.targets.plans import make_plans

TABLE = grouped_table(1600, levels=12).assign(
    school=lambda table: table.g,
    three=np.arange(1600) % 3,
    high=lambda table: table.y > table.y.median(),
)


@pytest.mark.parametrize(
    ("model", "first", "second"),
    [
        (br.Ridge(), "y ~ x", "y ~ x + z + v"),
        (br.Lasso(), "y ~ x + z", "y ~ x + z + v + x:z"),
        (br.Ridge(), "y ~ x + (1 | g)", "y ~ x + z + (1 | school)"),
        (br.Ridge(family="binomial"), "high ~ z", "high ~ z + v"),
        (br.Lasso(), "y ~ x + z + v + (1 | g)", "y ~ x + z + v + x:z + (1 | school)"),
        (br.LeastSquares(), "y ~ x + (1 | g) + (1 | h)", "y ~ x + z + (1 | school) + (1 | three)"),
    ],
    ids=["ridge", "lasso", "mixed", "logistic", "mixed lasso", "crossed"],
)
@pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")
@pytest.mark.slow
def test_other_columns_rows_and_names_compile_nothing(model, first, second):
    model.fit(first, TABLE, draws=50)
    compiled = executable._compiled.cache_info().misses
    posterior = model.fit(second, TABLE[:1200], draws=50)
    assert executable._compiled.cache_info().misses == compiled
    assert posterior.draws.coef.shape == (4, 50, len(posterior.names))
    assert np.all(posterior.draws.coef.std(("chain", "draw")) > 0)


@pytest.mark.parametrize("groups", ["", " + (1 | g)"])
def test_a_logistic_model_has_one_shape_for_nearby_rows_columns_and_levels(groups):
    def shape(formula, rows, levels):
        table = grouped_table(rows, levels=levels)
        model = br.Ridge(family="binomial", unpenalized=["x"])
        (plan,) = make_plans(model._problem(f"I(y > {table.y.median()}) ~ {formula}", table))
        leaves, structure = stable_order.flatten(plan.target)
        return structure, [np.shape(leaf) for leaf in leaves], len(plan.moving)

    assert shape(f"x + z{groups}", 200, 9) == shape(f"x + z + v{groups}", 250, 17)
