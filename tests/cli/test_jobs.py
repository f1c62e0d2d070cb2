"""The flags of a whole job, each against the same call in Python."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from cli.driving import EXACT, RIDGE, csv, indicators, maps, ridge, write
from numpy.testing import assert_allclose

import bayesreg as br

MODEL = br.Ridge(prior_scale=2, sigma=0.6)


def test_gaps_and_new_levels_from_fit_to_prediction(run, clean):
    table = clean.assign(y=np.exp(clean.y), k=["1.0", "1.50", "02"] * 30)
    table.loc[3:9, "x"], table.loc[8:14, "g"], table.loc[20:24, "k"] = np.nan, None, None
    write(csv(table, na_rep="NA").replace("NA", "#N/A", 1))
    formula = "log(y) ~ x + g + C(k)"
    printed = run("fit", "a.csv", "--formula", formula, *RIDGE, "--missing=impute", "--save=f.nc")
    columns = {"x": table.x.fillna(table.x.median()), "missing(x)": table.x.isna()}
    columns |= indicators(table.g.fillna("(missing)"), "g")
    columns |= indicators(table.k.replace("1.0", "1").fillna("(missing)"), "C(k)")
    assert maps(printed) == ridge(columns, clean.y)
    assert json.loads(printed)["imputed"]["x"] == {"value": table.x.median(), "rows": 7}
    assert "Dropping the rows" not in run.warnings

    table.loc[0, "g"] = "new"
    write(csv(table, na_rep="NA"))
    assert "--new-levels prior" in run("predict", "f.nc", "a.csv", status=2)
    printed = run("predict", "f.nc", "a.csv", "--new-levels", "prior", "--scale", "original")
    expected = br.load("f.nc").predict(table, new_levels="prior", scale="original")
    assert_allclose(pd.read_csv(io.StringIO(printed))[expected.columns], expected)


def test_a_spreadsheet_error_is_imputed_only_on_request(run, clean):
    write(csv(clean.assign(x=clean.x.mask(clean.index == 4)), na_rep="#REF!"))
    command = "fit", "a.csv", *EXACT, "--missing", "impute"
    assert "--na '#REF!'" in run(*command, status=2)
    assert "missing(x)" in maps(run(*command, "--na", "#REF!"))


def test_a_treatment(run, clean):
    expected = br.Ridge(prior_scale=2, sigma=0.6, treatment="x").map(clean, "y")
    found = maps(run("fit", "clean.csv", *EXACT, "--treatment", "x"))
    assert found == pytest.approx(dict(zip(expected.names, expected.coef, strict=True)))


def test_cross_validation_keeps_groups_together_and_out_of_the_model(run, clean):
    table = clean.assign(site=np.arange(90) // 9, name=[f"plot {j // 2}" for j in range(90)])
    table.loc[5, "x"] = np.nan
    write(csv(table))
    flags = "--cross-validate", 3, "--cv-groups", "site", "--row-labels", "name", "--drop-missing"
    printed = json.loads(run("fit", "a.csv", *EXACT, *flags))
    assert "row 'plot 2 (line 7)'" in run.warnings
    expected = MODEL.fit(clean.drop(5), "y", draws=100).cross_validate(3, table.site.drop(5))
    assert printed["columns"] == ["x", "z", "g"]
    assert printed["cross_validation"]["rmse"] == pytest.approx(expected.rmse)


def test_importance(run, clean):
    expected = MODEL.fit(clean, "y", draws=100).importance()
    printed = json.loads(run("fit", "clean.csv", *EXACT, "--importance"))["importance"]
    assert_allclose(pd.DataFrame(printed).T.loc[expected.index], expected)
    assert "Importance" in run("fit", "clean.csv", *EXACT[:-1], "--importance")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--stream --missing impute", "--missing impute needs all rows"),
        ("--stream --cross-validate", "--cross-validate needs all rows"),
        ("--cross-validate 0", "at least 2"),
        ("--cv-groups g", "needs --cross-validate"),
        ("--row-labels name", "no column 'name'"),
    ],
)
def test_flags_that_cannot_be_met(run, clean, flags, message):
    assert message in run("fit", "clean.csv", *EXACT, *flags.split(), status=2)
