"""Every example runs, and so does every Python block of the README and the manual."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

import smchoice as smc

ROOT = Path(__file__).parents[1]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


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
def test_example_prints_and_draws(path, capsys):
    runpy.run_path(str(path), run_name="__main__")
    assert capsys.readouterr().out
    assert list(Path("figures").glob("*.png"))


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


def test_api_page_has_every_public_name():
    listed = re.findall(r"^\.\. auto\w+:: smchoice\.(\w+)$", read(ROOT / "docs/api.md"), re.M)
    assert sorted(listed) == sorted(smc.__all__)


def test_course_lists_every_example():
    listed = re.findall(r"\]\((\w+\.py)\)", read(ROOT / "examples/README.md"))
    assert sorted(listed) == [path.name for path in EXAMPLES]
