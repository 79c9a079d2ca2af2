"""The names that the manual shows exist, as real definitions that editors and type checkers can see."""

import doctest
import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import inpaintkit
from inpaintkit import solvers
from inpaintkit.cli import main

FILL_KEYWORDS = {"image", "mask", "method", "seed", "axes", "content", "jobs", "nodata", "alpha", "palette", "feather"}
FILL_KEYWORDS |= {"extend", "wrap", "progress", "reference", "source", "guide", "trace"}
DOCUMENTED_FUNCTIONS = {
    "inpaintkit:fill": FILL_KEYWORDS | {"uncertainty"},
    "inpaintkit:repair": FILL_KEYWORDS | {"uncertainty"},
    "inpaintkit:fill_with_uncertainty": FILL_KEYWORDS,
    "inpaintkit.detect:find": {"image", "kind", "sensitivity", "marks", "alpha", "nodata", "jobs"},
    "inpaintkit.stats.report:describe": {"grey", "known", "features"},
    "inpaintkit.gradstat:measure": set(),
    "inpaintkit.gradstat:count": set(),
}
DOCUMENTED_CLASSES = [
    "inpaintkit:Repair",
    "inpaintkit:InpaintError",
    "inpaintkit:InputError",
    "inpaintkit:OptionError",
    "inpaintkit.gradstat:Potential",
    "inpaintkit.gradstat:Field",
    "inpaintkit.gradstat:Mismatch",
]


def load_definition(qualified_name):
    module, name = qualified_name.split(":")
    return getattr(importlib.import_module(module), name)


@pytest.mark.parametrize("name", [*DOCUMENTED_FUNCTIONS, *DOCUMENTED_CLASSES])
def test_documented_name_is_its_real_definition(name):
    assert load_definition(name).__name__ == name.split(":")[1]


@pytest.mark.parametrize(("name", "keywords"), DOCUMENTED_FUNCTIONS.items(), ids=list(DOCUMENTED_FUNCTIONS))
def test_documented_function_has_and_describes_its_keywords(name, keywords):
    function = load_definition(name)
    parameters = inspect.signature(function).parameters
    assert keywords <= set(parameters)
    section = inspect.getdoc(function).split("Parameters\n")[1].split("Returns\n")[0]
    headings = [line.split(" : ")[0] for line in section.splitlines() if line[:1] not in " -"]
    assert {name.strip("*") for heading in headings for name in heading.split(", ")} == set(parameters)


@pytest.mark.parametrize("name", [*DOCUMENTED_FUNCTIONS, *DOCUMENTED_CLASSES[-3:]])
def test_docstring_examples_give_their_printed_results(name):
    definition = load_definition(name)
    examples = doctest.DocTestParser().get_doctest(definition.__doc__, {}, name, None, None)
    results = doctest.DocTestRunner().run(examples)
    assert results.attempted > 0
    assert results.failed == 0


def test_method_options_type_matches_the_registry():
    explicit_keywords = set(inspect.signature(inpaintkit.fill).parameters)
    assert set(inpaintkit.MethodOptions.__annotations__) == set(solvers.OPTIONS) - explicit_keywords


def test_documented_methods_and_commands_exist():
    assert set(solvers.METHODS) >= {"auto", "vb", "patch", "anneal", "bp", "krige", "fmm"}
    for name in ("fill", "mask", "stats", "score", "compare", "paint", "warmup"):
        assert main.get_command(None, name).name == name


@pytest.mark.slow
def test_plain_import_lists_submodules_without_loading_numpy():
    script = """import sys, inpaintkit
assert {"fill", "detect", "gradstat"} <= set(dir(inpaintkit))
assert "numpy" not in sys.modules
print(inpaintkit.detect.find.__name__, inpaintkit.gradstat.count.__name__)"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "find count\n"


@pytest.mark.slow
def test_mypy_misspelled_keyword_or_function_is_an_error():
    lines = [
        "import inpaintkit",
        "inpaintkit.fill([[1]], [[0]], content='picture', quality='fast')",
        "inpaintkit.fill([[1]], [[0]], contnet='picture')",
        "inpaintkit.fil",
    ]
    Path("script.py").write_text("\n".join(lines))
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "--no-error-summary", "script.py"]
    output = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    assert [line.split(":")[1] for line in output.splitlines() if ": error:" in line] == ["3", "4"]
