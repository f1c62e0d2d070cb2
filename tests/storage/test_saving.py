import json
import pickle
import resource
import subprocess
import sys
from unittest.mock import ANY

import h5py
import joblib
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from support import ROOT, map_estimates

import bayesreg as br
from bayesreg._analysis.arviz import _arviz
from bayesreg._storage import container
from bayesreg.models._observations.location_scale import above_two

FORMULA = (
    "y ~ g * z + bs(x, df=4) + poly(w, 2) + cr(z, df=3, constraints='center') + scale(np.log(x))"
)


@pytest.fixture
def saved(table, tmp_path):
    br.Ridge(penalty=1.0, standardize=True).fit("y ~ log(x) + g", table).save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def assert_same_fit(a, b, table):
    assert repr(a) == repr(b)
    assert (a.priors, a.diagnostics) == (b.priors, b.diagnostics)
    assert a.draws.identical(b.draws)
    assert_frame_equal(a.summary(), b.summary(), check_exact=True)
    assert_frame_equal(
        a.predict(table, weights="w"), b.predict(table, weights="w"), check_exact=True
    )


@pytest.mark.parametrize(
    ("model", "formula"),
    [
        (br.Ridge(unpenalized=["g"], sigma=dist.Gamma(2.0, 2.0)), FORMULA),
        (br.Horseshoe(noise=br.StudentNoise(terms="h + z")), "y ~ log(x) + z + g"),
        (br.LeastSquares(sigma=2.0), "y ~ 1"),
    ],
    ids=["ridge", "horseshoe", "no columns"],
)
@pytest.mark.filterwarnings("ignore:LOO is unreliable")
@pytest.mark.slow
def test_a_fit_survives_saving_pickle_and_joblib(model, formula, table, tmp_path):
    table.index = [f"case {i}" for i in range(90)]
    posterior = model.fit(formula, table, weights="w")
    posterior.save(tmp_path / "small.nc")
    posterior.save(tmp_path / "whole.nc", rows=True)
    joblib.dump(posterior, tmp_path / "fit.joblib")
    small, whole = br.load(tmp_path / "small.nc"), br.load(tmp_path / "whole.nc")
    small.save(tmp_path / "again.nc")
    for copy in (
        small,
        whole,
        br.load(tmp_path / "again.nc"),
        pickle.loads(pickle.dumps(posterior)),
        joblib.load(tmp_path / "fit.joblib"),
    ):
        assert_same_fit(posterior, copy, table)
    assert pickle.loads(pickle.dumps(model)) == model
    assert whole.loo().pareto_k.identical(posterior.loo().pareto_k)
    assert all(estimate.check().ok for estimate in map_estimates(small))
    assert b"case 17" not in (tmp_path / "small.nc").read_bytes()
    with pytest.raises(br.InputError, match="needs the training rows"):
        small.loo()


def test_any_name_is_kept(tmp_path):
    names = ["a/b", "名前", "<b>", "nul\0", "1", " "]
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 6)), columns=names)
    br.Ridge(penalty=1.0).fit(X, X.sum(axis=1)).save(tmp_path / "fit.nc")
    assert br.load(tmp_path / "fit.nc").names == names


def test_arviz_and_xarray_open_the_file(saved):
    coef = br.load(saved).draws.coef.values
    with xr.open_datatree(saved) as tree:
        assert_allclose(tree["posterior"].coef, coef)
    assert_allclose(_arviz()[0].from_netcdf(saved).posterior.coef, coef)


def test_the_committed_format_1_file_opens_whole():
    posterior = br.load(ROOT / "tests/storage/format1/first.nc")
    expected = json.loads((ROOT / "tests/storage/format1/first.json").read_text())
    assert_allclose(posterior.summary(), expected["summary"], rtol=1e-9)
    assert list(posterior.summary().index) == expected["labels"]
    assert_allclose(
        posterior.predict(expected["new"], weights=2.0), expected["prediction"], rtol=1e-9
    )
    assert posterior.priors == expected["priors"]
    assert posterior.map_estimate.check().ok
    assert posterior.to_arviz(log_likelihood=True).log_likelihood.y.shape == (2, 60, 40)


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    before, posterior = saved.read_bytes(), br.load(saved)

    def full_disk(path, content):
        path.write_text("half a file")
        raise OSError("No space left on device")

    monkeypatch.setattr(type(saved), "write_bytes", full_disk)
    with pytest.raises(OSError, match="No space"):
        posterior.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_a_formula_outside_the_grammar_is_refused_by_save(table, tmp_path):
    posterior = br.Ridge(penalty=1.0).fit("y ~ z.abs()", table)
    with pytest.raises(br.InputError, match="outside the grammar"):
        posterior.save(tmp_path / "fit.nc")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "term",
    [
        "open('ran', 'w')",
        "np.save('ran', x)",
        "x.to_csv('ran')",
        "np.log.__class__",
        "(lambda: x)()",
        "[v for v in x]",
        "I(x + 9**9**9)",
        "log(x)(x)",
    ],
)
def test_loading_runs_no_code(term, saved, monkeypatch):
    monkeypatch.chdir(saved.parent)
    with h5py.File(saved, "r+") as file:
        file["bayesreg"].attrs["header"] = file["bayesreg"].attrs["header"].replace("log(x)", term)
    monkeypatch.setattr(container, "_digest", lambda *_: ANY)  # as a forger would arrange
    with pytest.raises(br.InputError, match="outside the grammar"):
        br.load(saved)
    assert list(saved.parent.iterdir()) == [saved]


def test_truncated_damaged_foreign_and_newer_files(saved, tmp_path):
    whole, other = saved.read_bytes(), tmp_path / "other.nc"
    at = whole.index(br.load(saved).draws.intercept.values[0, :4].tobytes())
    for content in (
        whole[: len(whole) // 2],
        whole[:at] + bytes(16) + whole[at + 16 :],
        b"",
        pickle.dumps(1),
    ):
        other.write_bytes(content)
        with pytest.raises(br.InputError, match="truncated, damaged or of another kind"):
            br.load(other)
    xr.Dataset({"a": ("b", [1.0])}).to_netcdf(tmp_path / "foreign.nc", engine="h5netcdf")
    with pytest.raises(br.InputError, match="not a fit saved by bayesreg"):
        br.load(tmp_path / "foreign.nc")
    with h5py.File(saved, "r+") as file:
        file.attrs["bayesreg_format"] = 99
    with pytest.raises(br.InputError, match=r"format 99.*Upgrade"):
        br.load(saved)


def test_a_file_that_cannot_be_opened_is_not_called_damaged(saved):
    names = br.load(saved).names
    hold = "import h5py, sys; file = h5py.File(sys.argv[1], 'r+'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold, saved], **pipes) as other:
        other.stdout.readline()
        with pytest.raises(br.InputError, match="locked by another program"):
            br.load(saved)
        other.communicate(b"\n")
    assert br.load(saved).names == names

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        with pytest.raises(br.InputError) as raised:
            br.load(saved)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert str(raised.value) == f"Cannot read {saved}: Too many open files."


def test_no_flipped_bit_of_the_header_is_believed(table, tmp_path):
    br.LeastSquares(sigma=2.0).fit("y ~ center(x)", table, draws=500).save(tmp_path / "fit.nc")
    whole = (tmp_path / "fit.nc").read_bytes()
    centre = whole.index(repr(float(table.x.mean()))[:8].encode())
    header = whole.index(b'{"schema"')
    for at in [centre, *np.random.default_rng(0).integers(header, header + 1000, 10)]:
        (tmp_path / "bad.nc").write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(br.InputError, match="damaged"):
            br.load(tmp_path / "bad.nc")


@pytest.mark.parametrize(
    "model",
    [
        br.Ridge(sigma=dist.InverseGamma(3.0, 2.0), prior_scale={"z": 2.0, 0: np.inf}),
        br.Lasso(
            prior_scale=dist.TruncatedNormal(1.0, 2.0, low=0.0), priors={"x": dist.Normal(0, 2)}
        ),
        br.Ridge(penalty=[1.0, 2.0], intercept=False),
        br.Ridge(sigma=dist.ImproperUniform(dist.constraints.positive, (), ())),
        br.LeastSquares(noise=br.StudentNoise(above_two(), terms=["z"]), sigma="flat"),
    ],
    ids=["by name", "truncated", "penalty", "improper", "transformed"],
)
@pytest.mark.slow
def test_a_loaded_fit_can_be_refitted_to_other_rows(model, table, tmp_path):
    posterior = model.fit("y ~ x + z", table[:45])
    assert posterior.model is model
    posterior.save(tmp_path / "fit.nc")
    loaded = br.load(tmp_path / "fit.nc").model
    assert loaded == model
    a, b = (m.fit("y ~ x + z", table[45:]).summary() for m in (loaded, model))
    assert_frame_equal(a, b)


def test_a_prior_of_ones_own_is_saved_without_its_code(table, tmp_path):
    class Mine(dist.HalfNormal):
        pass

    posterior = br.Ridge(sigma=Mine(2.0)).fit("y ~ x + z", table)
    posterior.save(tmp_path / "fit.nc")
    loaded = br.load(tmp_path / "fit.nc")
    assert_same_fit(posterior, loaded, table)
    with pytest.raises(br.InputError, match=r"cannot hold \(Mine\(scale=2\)\)"):
        loaded.model.fit("y ~ x", table)


def test_a_format_1_fit_says_what_it_cannot_do():
    old = br.load(ROOT / "tests/storage/format1/lasso-scale.nc")
    for ask in (lambda: old.model, lambda: old.to_arviz(prior=True)):
        with pytest.raises(br.InputError, match=r"format 1.*Lasso\(prior_scale=HalfNormal"):
            ask()
