"""Fixtures for the mask tests."""

import pytest

from helpers.image_files import save_image
from helpers.sample_images import create_ramp_image


@pytest.fixture(autouse=True)
def input_image(working_directory):
    """Write an RGB ramp to in.png, which a test may overwrite."""
    save_image(create_ramp_image(), "in.png")
