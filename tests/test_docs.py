"""Every example in the manual runs, and every link leads somewhere."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from support import ROOT

import bayesreg as br
from bayesreg._cli import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
@pytest.mark.slow
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {})


def write_the_tables_of_the_jobs():
    random = np.random.default_rng(0)
    x, z, noise = random.normal(size=(3, 60))
    y, area = x + z + noise, np.where(np.arange(60) % 9, x, np.nan)
    for name, columns in {
        "sold": {"price": np.exp(y / 4), "area": area, "street": list("abc") * 20},
        "for-sale": {"area": [1.0, None], "street": ["a", "d"]},
        "genes": {"response": y, "g1": x, "g2": z, "patient": np.arange(60) // 3},
        "assays": {"lead": np.where(y < -1, "<-1", y.round(2).astype(str)), "depth": x},
        "cohort": {"outcome": y, "dose": x, "age": z},
        "trials": {"yi": y, "sei": np.exp(z / 4), "author": list("abc") * 20, "year": range(60)},
    }.items():
        pd.DataFrame(columns).to_csv(f"{name}.csv", index=False)


# Under a Laplace prior, the exponential of a new level's coefficient has no mean.
@pytest.mark.filterwarnings("ignore:For 1 of 2 rows, the mean or an sd of 'price' is NaN")
@pytest.mark.filterwarnings("ignore:Column 'lead' has 14 cells such as")
@pytest.mark.slow
def test_command_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_the_tables_of_the_jobs()
    scripts = [block.replace("\\\n", " ") for page in PAGES for block in blocks(page, "sh")]
    lines = [line for script in scripts for line in script.splitlines()]
    commands = [shlex.split(line)[1:] for line in lines if line.startswith("bayesreg ")]
    assert len(commands) >= 4
    for command in sorted(commands, key=lambda command: command != ["demo"]):
        assert main(command) == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]


def test_the_readme_shows_the_lasso_as_it_is():
    source = (ROOT / "bayesreg/textbook.py").read_text("utf-8")
    body = blocks(ROOT / "README.md", "py")[0].split(":\n", 1)[1]
    assert body.count("\n") > 5
    assert source.endswith(body)


def test_the_readmes_error_bars_fit_without_a_caution():
    example, shown = blocks(ROOT / "README.md", "python")[0], []
    exec(example[example.index("scattering =") :], {"br": br, "print": shown.append})
    (posterior,) = shown
    assert posterior.diagnostics.ok
    assert not posterior.diagnostics.cautions
    assert posterior.diagnostics.chi_square == pytest.approx((3.2, 7), abs=0.05)
