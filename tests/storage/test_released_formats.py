"""Fits that a release saved open whole, and answer as they did."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from storage.pinned import answers

import bayesreg as br

HERE = Path(__file__).parent
PINNED = {
    f"{file.parent.name}/{name}": case
    for file in sorted(HERE.glob("format*/answers.json"))
    for name, case in json.loads(file.read_text()).items()
}


def test_every_released_format_is_pinned():
    assert {name.split("/")[0] for name in PINNED} == {"format1", "format2"}


@pytest.mark.parametrize("name", PINNED)
def test_answers_are_those_of_the_release(name, tmp_path):
    pinned, old = PINNED[name], br.load(HERE / f"{name}.nc")
    old.save(tmp_path / "again.nc", rows=pinned["rows"])
    for posterior in (old, br.load(tmp_path / "again.nc")):
        found = answers(posterior, pinned["formula"], pinned["options"], pinned["rows"])
        assert found["words"] == pinned["words"]
        assert found["numbers"].keys() == pinned["numbers"].keys()
        for key, expected in pinned["numbers"].items():
            assert_allclose(found["numbers"][key], expected, rtol=1e-9, atol=1e-12, err_msg=key)


@pytest.mark.parametrize(
    "name",
    [
        *(f"format1/{n}" for n in ["flat-known", "ridge-penalty", "ridge-student", "horseshoe"]),
        *(f"format2/{n}" for n in ["negative-binomial", "mixed", "treatment-levels", "row-cov"]),
    ],
)
@pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")  # The fits have 60 draws.
def test_the_report_and_the_check_still_work(name, tmp_path):
    posterior = br.load(HERE / f"{name}.nc")
    posterior.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ("check() passed" in page) == (posterior.map_estimate is not None)
    assert ("shift in sds" in page) == ("flat" not in name)
