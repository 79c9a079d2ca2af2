"""Fixtures for the painter's tests."""

import pytest

from helpers.image_files import save_image
from helpers.painter_session import CAT


@pytest.fixture
def session(start_session):
    """Return a session that edits cat.png."""
    save_image(CAT, "cat.png")
    return start_session("cat.png")
