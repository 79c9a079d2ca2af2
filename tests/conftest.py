"""Fixtures and settings for all tests."""

import contextlib
from pathlib import Path

import pytest
from hypothesis import settings

from inpaintkit.app.job import JobConfig
from inpaintkit.engine.options import FillOptions
from inpaintkit.masks import MaskSpec
from inpaintkit.painter.session import Session

pytest.register_assert_rewrite("helpers")

# Seeded, so that a failure repeats; no deadline, because the first call compiles.
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Run every test in its own empty directory."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start_session():
    """Return a function that opens a painter session, which is closed after the test."""
    with contextlib.ExitStack() as exit_stack:

        def open_session(source, output=None, *, mask=None, overwrite=False, method="fmm", jobs=1, **keywords):
            options = FillOptions.from_keywords(method, jobs=jobs, **keywords)
            config = JobConfig(mask or MaskSpec(), options, overwrite=overwrite)
            session = Session(Path(source), output and Path(output), config)
            return exit_stack.enter_context(contextlib.closing(session))

        yield open_session
