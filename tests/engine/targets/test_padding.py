"""Similar models share one compiled sampler. The route tests check the padded densities."""

import numpy as np
import pytest
from mixed import grouped_table

import bayesreg as br
from bayesreg._engine.compile import executable

TABLE = grouped_table(1600, levels=12).assign(
    school=lambda table: table.g, high=lambda table: table.y > table.y.median()
)


@pytest.mark.parametrize(
    ("model", "first", "second"),
    [
        (br.Ridge(), "y ~ x", "y ~ x + z + v"),
        (br.Lasso(), "y ~ x + z", "y ~ x + z + v + x:z"),
        (br.Ridge(), "y ~ x + (1 | g)", "y ~ x + z + (1 | school)"),
        (br.Ridge(family="binomial"), "high ~ z", "high ~ z + v"),
    ],
    ids=["ridge", "lasso", "mixed", "logistic"],
)
@pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")
def test_other_columns_rows_and_names_compile_nothing(model, first, second):
    model.fit(first, TABLE, draws=50)
    compiled = executable._compiled.cache_info().misses
    posterior = model.fit(second, TABLE[:1200], draws=50)
    assert executable._compiled.cache_info().misses == compiled
    assert posterior.draws.coef.shape == (4, 50, len(posterior.names))
    assert np.all(posterior.draws.coef.std(("chain", "draw")) > 0)
