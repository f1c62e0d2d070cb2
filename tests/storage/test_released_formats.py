"""Fits that a release saved open whole, and answer as they did."""

import json
from dataclasses import replace
from pathlib import Path

import h5netcdf
import numpy as np
import numpyro.distributions as dist
import pytest
from numpy.testing import assert_allclose
from storage.pinned import answers

import bayesreg as br
from bayesreg._storage.container import FORMAT

HERE = Path(__file__).parent
PINNED = {
    f"{file.parent.name}/{name}": case
    for file in sorted(HERE.glob("format*/answers.json"))
    for name, case in json.loads(file.read_text()).items()
}


def test_every_earlier_format_is_pinned_by_files_of_that_format():
    """A new format cannot begin until the files of the last one are here."""
    formats = set()
    for name in PINNED:
        with h5netcdf.File(HERE / f"{name}.nc") as file:
            formats.add(found := int(file.attrs["bayesreg_format"]))
        assert name.startswith(f"format{found}/")
    assert formats >= set(range(1, FORMAT))


@pytest.mark.filterwarnings("ignore:.* predicted as new groups")
@pytest.mark.filterwarnings("ignore:.* far outside the training data")
@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=pytest.mark.slow if k % 6 else []) for k, n in enumerate(PINNED)]
)
def test_answers_are_those_of_the_release(name, tmp_path):
    pinned, old = PINNED[name], br.load(HERE / f"{name}.nc")
    old.save(tmp_path / "again.nc", rows=pinned["rows"])
    for posterior in (old, br.load(tmp_path / "again.nc")):
        found = answers(
            posterior,
            pinned["formula"],
            pinned["options"],
            pinned["rows"],
            pinned["words"]["labels"],
        )
        assert found["words"] == pinned["words"]
        assert found["numbers"].keys() == pinned["numbers"].keys()
        for key, expected in pinned["numbers"].items():
            got, expected = np.array(found["numbers"][key]), np.array(expected)
            if key == "contrast":  # ESS and R-hat rank the draws, and rounding decides their ties.
                assert_allclose(got[:, -2:], expected[:, -2:], rtol=1e-2, err_msg="ESS and R-hat")
                got, expected = got[:, :-2], expected[:, :-2]
            assert_allclose(got, expected, rtol=1e-9, atol=1e-12, err_msg=key)


@pytest.mark.parametrize(
    "name",
    [
        *(f"format1/{n}" for n in ["flat-known", "ridge-penalty", "ridge-student", "horseshoe"]),
        *(f"format2/{n}" for n in ["negative-binomial", "mixed", "treatment-levels", "row-cov"]),
    ],
)
@pytest.mark.filterwarnings("ignore::bayesreg.ConvergenceWarning")  # The fits have 60 draws.
@pytest.mark.slow
def test_the_report_and_the_check_still_work(name, tmp_path):
    posterior = br.load(HERE / f"{name}.nc")
    posterior.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert ("check() passed" in page) == (posterior.map_estimate is not None)
    assert ("shift in sds" in page) == ("flat" not in name)


def test_a_format_2_model_refits_under_the_default_priors_of_its_release(tmp_path):
    br.load(HERE / "format2/negative-binomial.nc").save(tmp_path / "again.nc")
    for path in (HERE / "format2/negative-binomial.nc", tmp_path / "again.nc"):
        model = br.load(path).model
        assert model._revision == 1
        model = replace(model, priors=None, treatment=None)._with_revision(model._revision)
        prior = model._problem("y ~ 1", {"y": [1, 5, 2]}).joint.learned["dispersion"]
        assert type(prior) is dist.Exponential
