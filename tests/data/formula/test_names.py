"""A column's name, however it is spelled, works in every position."""

import json
import random

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesreg as br
from bayesreg._data.design import design
from bayesreg._data.new_rows import read_new_rows
from bayesreg._storage import schemas

WORDS = """class yield lambda None True np log C I center offset df x e 1 0 900 1e3 2a . .. a.b
    np.pi a:b b:a a+b a-b ~ ( ) { } | % # ^ ' " ` `` a`b \\ a\\ _0 _1 __debug__ m² m2 \xb5g \u03bcg
    \xe9 e\u0301 ﬁ fi 価格 मूल्य array x[0] Intercept _quoted_0 unitprice"""
NAMES = [*WORDS.split(), "", " ", "unit price", "unit price 2", " x", "a\nb", "x ** 2", "a\xa0b"]
FORMULAS = [
    "{y} ~ .",
    "np.log({y} + 20) ~ . - {z}",
    "{y} - {z} ~ log({x}) * {g} + C({h}):{z} + offset({w})",
    "{y} ~ I(center({x}) / {w}) + bs({z}, df=4) + I({h} == 'u') + {{{x} * {z}}} + {g}",
]


def ticked(name):
    return f"`{name.replace('`', '``')}`"


@pytest.mark.parametrize("start", range(0, len(NAMES), 4))
@pytest.mark.slow
def test_renaming_columns_changes_nothing(start, table):
    for turn, formula in enumerate(FORMULAS):
        chosen = (NAMES * 2)[start : start + 6]
        random.Random(turn).shuffle(chosen)
        found = []
        for names in ({c: c for c in table}, dict(zip(table, chosen, strict=True))):
            data = table.rename(columns=names)
            spelled = {column: ticked(name) for column, name in names.items()}
            text, noise = formula.format(**spelled), "{h} + log({x})".format(**spelled)
            model = br.Ridge(penalty=9.0, unpenalized=[names["g"]], standardize=True)
            estimate = model.map(text, data, weights=names["w"])
            rows = design(text, data, weights=names["w"], noise_terms=noise)
            loaded = schemas.read(json.loads(json.dumps(schemas.written(rows.schema))))
            ((_, new),) = read_new_rows(loaded, data[:5], noise=True)[1]
            one = design(data, names["y"], weights=names["w"], noise_terms=names["w"])
            found.append([estimate.coef, rows.y, new.X, new.Z, one.X, one.Z])
        for plain, awkward in zip(*found, strict=True):
            assert_allclose(awkward, plain, err_msg=text)
            assert np.any(plain)


@pytest.mark.parametrize(
    "name", ["Lot.Area", "x.1", "2a", "yield", "class", "np", "log", "m²", "\xb5g", "मूल्य", "_0"]
)
def test_names_of_one_word_need_no_backticks(name, table):
    formula = "y / {0} ~ {0} + np.log({0}):g + I({0}^2) + ({0}):z"
    decoys = {"m2": 1, "\u03bcg": 1}  # what Python would take m² and µg for
    rows = design(formula.format(name), table.rename(columns={"x": name}).assign(**decoys))
    expected = design(formula.format("x"), table)
    assert_allclose(np.c_[rows.X, rows.y], np.c_[expected.X, expected.y])


def test_features_keep_the_names_that_were_written(table):
    table = table.rename(columns={"x": "unit price", "z": "Lot.Area", "g": "class"})
    formula = 'y ~ `unit price` + log(`unit price`) + abs(Lot.Area) + I(`class`=="`a`") + I(w^2)'
    assert br.compress(formula, table).names == [
        "unit price",
        "log(`unit price`)",
        "abs(`Lot.Area`)",
        "I(`class` == '`a`')",
        "I(w ** 2)",
    ]


@pytest.mark.parametrize("name", ["unit price", "Weight (kg)", "900", "a-b", "50%"])
@pytest.mark.parametrize("formula", ["y ~ {}", "y ~ log({})", "{} ~ z"])
def test_a_bare_awkward_name_gets_its_spelling(name, formula, table):
    with pytest.raises(br.InputError) as refusal:
        br.compress(formula.format(name), table.rename(columns={"x": name}))
    assert str(refusal.value).endswith(f"write `{name}`.")


def test_terms_are_found_by_any_spelling_but_never_guessed():
    table = pd.DataFrame(
        {"y": range(4), "a b": [1, 2, 1, 2], "ab": list("uvvu"), "k": [1, 1, 2, 2]}
    )
    formula = "y ~ C(`a b`) + ab + C(k, levels=[2, 1]) + I(k^2) + ab:k + log(`a b`) + log(k)"
    features = design(formula, table).schema.features
    spellings = {"a b": [0, 1], "C(`a b`)": [0, 1], "ab": [2, 3], "ab[v]": [3], "k": [4, 5]}
    spellings |= {"I(k^2)": [6], "log(a b)": [7], "log(`k`)": [8], "k : ab": [9, 10]}
    assert {name: features.find(name) for name in spellings} == spellings
    features = design("y ~ log(`a b`) + log(ab)", table.assign(ab=2)).schema.features
    assert features.find("log(ab)") == [1]
    with pytest.raises(br.InputError, match="could mean any of"):
        features.find("log(a  b)")
