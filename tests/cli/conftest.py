import pytest

from bayesreg._cli import main
from bayesreg._cli.files import parquet, text


def pytest_itemcollected(item):
    """The command prints its warnings, and `run.warnings` has them."""
    for category in ("ModelWarning", "ConvergenceWarning"):
        item.add_marker(pytest.mark.filterwarnings(f"always::bayesreg.{category}"))


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """The command's output; or its error, given a status that is not 0."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0):
        code, (out, err) = main([str(argument) for argument in arguments]), capsys.readouterr()
        assert code == status or (status is None and code in (0, 2)), err
        run.warnings, run.status = err, code
        return out if code == 0 else err

    return run


@pytest.fixture
def clean(table, tmp_path):
    table = table[["x", "z", "g", "y"]].round(4).replace({"g": {"c": "ç"}})
    table.to_csv(tmp_path / "clean.csv", index=False)
    return table


@pytest.fixture
def small_chunks(monkeypatch):
    """So that a file of a hundred rows is read as one of millions is."""
    monkeypatch.setattr(text, "BLOCK", 400)
    monkeypatch.setattr(parquet, "BATCH", 100)


@pytest.fixture(params=["--stream", "--no-stream"])
def stream(request, small_chunks):
    return request.param
