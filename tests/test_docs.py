"""The examples run, and so does every ``python`` block of the README and the manual.

The manual's ``{code-cell}`` blocks, whose output it shows, run when Sphinx builds it.
"""

import re
import runpy
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import pytest
from matplotlib import pyplot

import smchoice as smc

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)

# What an example's text says of its output, as functions of the script's variables.
CLAIMS = {
    "iia_and_nests": lambda v: [
        v.table.loc["air"].idxmax() == "logit",
        v.table.loc["bus", "cross-nested"] > v.table.loc["bus", "nested"],
        smc.compare(v.fits)["aic"].idxmin() == "nested",
    ],
    "discounting": lambda v: (v.mixed.params - [0.2, -3, -0.3, 0.6]).abs() < 3 * v.mixed.bse,
    "exercise_heating": lambda v: [
        round(v.costs.shares()["estimate"]["gc"], 1) == 0.5,
        [round(table["estimate"].iloc[0], 1) for table in v.both.values()] == [0.7, 4.6],
        v.income["pvalue"] > 0.1,
        0.02 < v.change["estimate"]["hp"] < 0.03,
    ],
    "exercise_nests": lambda v: [
        round(v.nested.params["lambda"], 1) == 0.6,
        smc.lr_test(v.logit, v.nested)["pvalue"] < 0.05 < v.own_lambdas["pvalue"],
        0 < v.by_ducts.lambda_tests()["z"].item() < 1,
        v.diverted.loc[v.heat_only].sum().round(2).tolist() == [0.19, 0.15],
    ],
    "exercise_panel": lambda v: [
        round(v.normal.random_summary()["share_positive"]["time"], 1) == 0.2,
        v.lognormal.bic < v.normal.bic - 50,
        round(v.hour["median"]) == -9 and round(v.hour["mean"] / v.hour["median"]) == 2,
        v.scores.loc["loglike"].idxmax() == "this person",
    ],
    "exercise_probit": lambda v: [
        v.test["df"] == 5 and v.test["pvalue"] < 0.05,
        v.largest_gap < 1e-3,
        v.hour["estimate"].between(6, 7).all(),
        v.diverted.loc["rail"].round(1).tolist() == [0.3, 0.1],
    ],
}
WARNINGS = {"exercise_nests": "does not differ from 1"}


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


def read(path):
    return path.read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def empty_folder_and_no_screen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")
    yield
    pyplot.close("all")


@each(EXAMPLES)
def test_example_shows_what_it_says(path, capsys):
    warning = WARNINGS.get(path.stem)
    with pytest.warns(smc.EstimationWarning, match=warning) if warning else nullcontext():
        variables = runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out
    assert path.stem.startswith("exercise_") or list(Path("figures").glob("*.png"))
    if path.stem in CLAIMS:
        holds = list(CLAIMS[path.stem](SimpleNamespace(**variables)))
        assert all(holds), holds


def test_laptop_study_needs_no_matplotlib(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    runpy.run_path(str(ROOT / "examples/laptop_study.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "Mixed Logit Results" in printed
    assert "Conditional means" in printed
    assert not Path("figures").exists()


@each([page for page in PAGES if BLOCK.search(read(page))])
def test_blocks_run_in_order(path):
    text, namespace = read(path), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        # Blank lines in front, so that a traceback gives the page's own line numbers.
        source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(source, str(path), "exec"), namespace)


def test_readme_shows_its_own_output(capsys):
    text = read(ROOT / "README.md")
    exec(BLOCK.search(text)[1], {})
    shown = re.search(r"^```text\n(.*?)^```", text, re.MULTILINE | re.DOTALL)[1]
    number = re.compile(r"-?\d+\.\d+")
    printed = [float(x) for x in number.findall(capsys.readouterr().out)]
    assert printed == pytest.approx([float(x) for x in number.findall(shown)], rel=0.02, abs=0.02)


def test_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)\)", read(ROOT / "README.md")))
    assert listed | {"index.md"} == {path.name for path in ROOT.glob("docs/*.md")}


def test_paths_in_the_manual_exist():
    text = "".join(map(read, ROOT.glob("docs/*.md")))
    paths = re.findall(r"`((?:smchoice|examples|tests)/[\w/.]*)`", text)
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_api_page_has_every_public_name():
    listed = re.findall(r"^\.\. auto\w+:: smchoice\.(\w+)$", read(ROOT / "docs/api.md"), re.M)
    assert sorted(listed) == sorted(smc.__all__)


def test_course_lists_every_example():
    listed = re.findall(r"\]\((\w+\.py)\)", read(ROOT / "examples/README.md"))
    assert sorted(listed) == [path.name for path in EXAMPLES]
