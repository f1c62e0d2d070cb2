"""A random model, table and question have one answer, whichever way it is asked for."""

import itertools

import numpy as np
import pandas as pd
import pytest
from analysis.effects.by_hand import average
from numpy.testing import assert_allclose

import bayesreg as br

pytestmark = pytest.mark.filterwarnings(
    "ignore::bayesreg.ConvergenceWarning",
    "ignore:The (rows scatter|counts are)",
    "ignore:One prior_scale",
)

TERMS = "x + g + d + h", "x * g + d + h", "log(x) * d + g * h", "bs(x, df=4) + g * d + h:x"
GROUPS = "", " + (1 | site)", " + (1 + x | site)"
LEVELS = {"g": ["a", "b", "c"], "h": ["u", "v"], "d": [0.0, 1.0]}


def random_table(random, n=70):
    table = pd.DataFrame({name: random.choice(levels, n) for name, levels in LEVELS.items()})
    table["x"] = np.r_[0.5, 4.5, random.uniform(1, 4, n - 2)]
    table["site"] = random.choice(list("pqrst"), n, p=[0.6, 0.1, 0.1, 0.1, 0.1])
    table["side"], table["exposure"] = random.choice(["l", "r"], n), random.uniform(1, 3, n)
    table["k"], table["n"] = random.integers(1, 5, (2, n))
    eta = 0.3 * table.x + 0.5 * table.d * (table.g == "b") + (table.site == "p") - 1
    table["y"] = np.exp(eta + 0.4 * random.normal(size=n))
    table["events"] = random.poisson(table.exposure * np.exp(eta))
    table["successes"] = random.binomial(table.n, 1 / (1 + np.exp(-eta)))
    return table.sample(frac=1, random_state=0)


def random_fit(random, table, quick):
    response = random.choice(["y", "log(y)"] + ([] if quick else ["events", "successes"]))
    family = {"events": "poisson", "successes": "binomial"}.get(response, "gaussian")
    terms = random.choice(TERMS) + ("" if quick else random.choice(GROUPS))
    terms += " + offset(log(exposure))" if family == "poisson" else ""
    sizes = {"counts": "k"} if random.random() < 0.6 else {}
    sizes |= {"trials": "n"} if family == "binomial" else {}
    fixed = {"sigma": 0.5, "prior_scale": 1.0} if quick else {}
    model = br.Ridge(family=family, **fixed)
    posterior = model.fit(f"{response} ~ {terms}", table, **sizes, draws=50, chains=2)
    return posterior, response, list(sizes.values())


def expected(posterior, response, table, cases, column, by, scale, effects):
    """The draws of each row of the table, from predictions for rows that are set by hand."""

    def mean(rows, per=1.0):
        weights = cases[rows.index]
        if response == "events" and scale == "link":
            weights = weights * rows.exposure
        draws = average(posterior, rows, weights / per, scale) * np.average(
            1 / per + 0 * weights, weights=weights
        )
        if response == "log(y)" and scale == "original":
            draws = draws * np.exp(np.ravel(posterior.draws.get("sigma", 0.5)) ** 2 / 2)
        return draws

    def cell(values):
        rows = table
        for name, value in zip(by, values, strict=True):
            divides = effects or name == "side"
            rows = rows[rows[name] == value] if divides else rows.assign(**{name: value})
        if not len(rows):
            return None
        if effects and column == "x":
            below, above = (np.clip(rows.x + step, 0.5, 4.5) for step in (-1e-6, 1e-6))
            change = mean(rows.assign(x=above), above - below)
            return np.array([change - mean(rows.assign(x=below), above - below)])
        means = np.array([mean(rows.assign(**{column: v})) for v in LEVELS.get(column, [1.5, 3])])
        return means[1:] - means[0] if effects else means

    combinations = itertools.product(*(LEVELS.get(name, ["l", "r"]) for name in by))
    cells = [draws for draws in map(cell, combinations) if draws is not None]
    return np.stack(cells, axis=1).reshape(-1, 100)


@pytest.mark.parametrize(
    "seed", [pytest.param(k, marks=[] if k < 6 else pytest.mark.slow) for k in range(16)]
)
def test_every_path_gives_the_average_of_the_predictions(seed, tmp_path):
    random = np.random.default_rng([seed, 32])
    table = random_table(random)
    posterior, response, sizes = random_fit(random, table, quick=seed < 6)
    cases = table[sizes].prod(axis=1).astype(int)
    expanded = table.loc[table.index.repeat(cases)].assign(k=1, n=1)
    loaded = {}
    for rows in (True, False):
        posterior.save(tmp_path / "fit.nc", rows=rows)
        loaded[rows] = br.load(tmp_path / "fit.nc")

    for _ in range(4):
        column, effects = str(random.choice(["x", "g", "d"])), bool(random.integers(2))
        others = [name for name in ("g", "h", "d", "side") if name != column]
        by = list(map(str, random.permutation(others)[: random.integers(3)]))
        scale = str(random.choice(["fitted", "link", "original"]))
        options = {"scale": scale} | ({"at": [1.5, 3]} if column == "x" and not effects else {})

        def ask(fit, column=column, by=by, effects=effects, options=options, **rows):
            method = fit.marginal_effects if effects else fit.marginal_means
            columns = by if rows else [table[name] if name == "side" else name for name in by]
            return method(column, columns, **options, **rows)

        draws = expected(posterior, response, table, cases, column, by, scale, effects)
        right = np.c_[draws.mean(axis=1), draws.std(axis=1, ddof=1)]
        answers = [
            ask(posterior),
            ask(posterior, data=table),
            ask(posterior, data=expanded),
            ask(loaded[True]),
            ask(loaded[False], data=table),
        ]
        try:
            answers.append(ask(loaded[False]))
        except br.InputError as error:
            answers.append(ask(loaded[False], data=table) if "data=" in str(error) else None)
        for answer in answers:
            assert answer.index.equals(answers[0].index)
            tolerance = 1e-4 if effects and column == "x" else 1e-8
            assert_allclose(answer[["mean", "sd"]], right, rtol=tolerance, atol=tolerance / 10)

        if column != "x":
            first, second = (table.assign(**{column: value}) for value in LEVELS[column][:2])
            draws = expected(posterior, response, table, cases, column, [], scale, True)[0]
            found = loaded[False].contrast(second, first, scale=scale).iloc[0]
            assert_allclose(found[["mean", "sd"]], [draws.mean(), draws.std(ddof=1)], atol=1e-9)
