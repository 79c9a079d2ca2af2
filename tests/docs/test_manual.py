"""The manual's commands and code run, and its links lead somewhere."""

import re
import shutil
import subprocess
import sys
import types
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import inpaintkit
from inpaintkit import solvers
from inpaintkit.cli import main
from inpaintkit.core.option import Option

from helpers.cli_runner import run_cli

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def examples():
    shutil.copytree(ROOT / "examples", "examples", ignore=shutil.ignore_patterns("*-filled*"))


def read_page(path):
    return (ROOT / path).read_text(encoding="utf-8")


def run_python_example(page):
    """Run the first Python block of `page`, and return its variables."""
    variables = {}
    exec(re.search(r"```python\n(.*?)```", read_page(page), re.DOTALL)[1], variables)
    return variables


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_page(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.slow
@pytest.mark.parametrize("page", ["README.md", "docs/commands.md"])
def test_manual_commands_run_and_write_the_result(page, examples):
    for arguments in re.findall(r"(?:^\$ |bin/)inpaint (.*)", read_page(page), re.MULTILINE):
        run_cli(arguments)
    assert Path("examples/cat-filled.png").exists()


@pytest.mark.slow
def test_python_page_example_removes_the_white_damage(examples):
    variables = run_python_example("docs/python.md")
    assert variables["filled"][variables["mask"]].mean() < 150


def test_statistics_page_example_gives_a_report():
    report = run_python_example("docs/statistics.md")["report"]
    assert report.potential > 0
    assert report.series["angle"].values.sum() > 0


def test_architecture_page_example_method_fills_with_the_mean(monkeypatch):
    module = types.ModuleType("mean")
    module.solve = run_python_example("docs/architecture.md")["solve"]
    row = re.search(r'^    "mean": (.*),$', read_page("docs/architecture.md"), re.MULTILINE)[1]
    monkeypatch.setitem(sys.modules, "inpaintkit.solvers.mean", module)
    monkeypatch.setitem(solvers.METHODS, "mean", eval(row, {"Method": solvers.Method, "Option": Option}))
    image = np.array([[10, 0, 40]], np.uint8)
    filled = inpaintkit.fill(image, image == 0, method="mean", margin=1, content="measurement")
    assert filled.tolist() == [[10, 25, 40]]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_manual_links_lead_to_existing_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", read_page(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in list_anchors(target)


@pytest.mark.parametrize("page", PAGES[2:], ids=lambda page: page.name)
def test_manual_source_file_names_exist(page):
    source_paths = [path.as_posix() for directory in ROOT.glob("[a-z]*/") for path in directory.rglob("*.py")]
    for name in set(re.findall(r"`([\w/]+\.py)`", read_page(page))) - {"solvers/mean.py"}:
        assert any(path.endswith(f"/{name}") for path in source_paths), name


@pytest.mark.slow
def test_gallery_script_reproduces_the_committed_files():
    subprocess.run([sys.executable, ROOT / "examples/gallery.py", "."], check=True)
    generated_names = {path.name for path in Path("docs/images").iterdir()}
    assert generated_names == {path.name for path in (ROOT / "docs/images").iterdir()}
    generated = np.array(Image.open("examples/cat.png"))
    committed = np.array(Image.open(ROOT / "examples/cat.png"))
    assert np.mean(generated != committed) < 0.01  # Another version of the font library may move a few pixels.


def test_fill_help_lists_common_options_first():
    text = run_cli("fill --help").stdout
    assert text.index("--output") < text.index("--overwrite") < text.index("More ways") < text.index("Tuning vb")


def test_fill_help_lists_every_option():
    text = run_cli("fill --help").stdout
    for option in main.get_command(None, "fill").params[1:]:
        assert re.search(rf"^  (-\w, )?{option.opts[-1]}\b", text, re.MULTILINE)
