"""Helpers for the painter's tests."""

import contextlib
import threading
import uuid
from pathlib import Path

import numpy as np
from skimage import data

from inpaintkit.app import pipeline
from inpaintkit.painter.server import create_server

from helpers.cli_runner import run_cli

CAT = data.chelsea()[100:200, 100:251]  # Its width is odd.
LEFT_RECTANGLE = ((20, 25), (30, 40))  # Two corners (x, y) around 150 pixels.
SHUTDOWN_POLL_SECONDS = 0.02
MAX_BLOCK_SECONDS = 60


@contextlib.contextmanager
def run_server(session):
    """Serve `session` on a free loopback port during the block, and yield the page's URL."""
    server, url = create_server(session, 0)
    assert server.socket.getsockname()[0] == "127.0.0.1"
    threading.Thread(target=server.serve_forever, args=[SHUTDOWN_POLL_SECONDS], daemon=True).start()
    try:
        yield url
    finally:
        server.shutdown()


@contextlib.contextmanager
def block_function(monkeypatch, target=pipeline, function_name="fill_image_file"):
    """Make calls of a function wait until the block ends, as a long fill or a slow disk would."""
    released = threading.Event()
    original_function = getattr(target, function_name)

    def call_when_released(*args, **kwargs):
        assert released.wait(MAX_BLOCK_SECONDS)
        return original_function(*args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(target, function_name, call_when_released)
        try:
            yield
        finally:
            released.set()


def install_fake_detector(monkeypatch):
    """Replace the damage detector with one that marks a top-left square of 20 × sensitivity pixels on a side."""

    def detect_square(raster, kinds, sensitivity, marks, jobs):
        return np.indices(raster.shape).max(axis=0) < 20 * sensitivity

    monkeypatch.setattr("inpaintkit.masks.builder.find_in_raster", detect_square)


def create_stroke(*points, tool="rectangle", stroke_type="hole", size=1, **json_fields):
    """Return the JSON object of a stroke, as the page sends it."""
    stroke_id = uuid.uuid4().hex
    return {"id": stroke_id, "tool": tool, "strokeType": stroke_type, "size": size, "points": points, **json_fields}


def wait_for_status(session, is_error=False):
    """Wait for the current task, assert whether it ended with an error, and return the status text."""
    session.wait_for_task()
    status = session.to_json()["status"]
    assert status["isError"] == is_error, status["text"]
    return status["text"]


def fill_strokes(session, *strokes, method="fmm"):
    """Add `strokes`, fill them as one round, and return the status text."""
    for stroke in strokes:
        session.add_stroke(stroke)
    session.start_fill(method)
    return wait_for_status(session)


def get_result_attempt(session):
    """Return the selected attempt of the last round."""
    return session.history.state.get_last_round().selected_attempt


def save_last_result(session):
    """Save the current result, and return the status text."""
    session.start_result_save(get_result_attempt(session).id)
    return wait_for_status(session)


def get_result_pixels(session):
    """Return the pixels of the first page of the current result."""
    return session.image.get_result(session.history.state.selected_attempts).pages[0].pixels


def assert_commands_reproduce(commands, path):
    """Assert that `commands` write the file `path` again, byte for byte, although it already exists."""
    expected_bytes = Path(path).read_bytes()
    Path(path).write_bytes(b"outdated")
    for command in commands:
        run_cli(command.removeprefix("inpaint "))
    assert Path(path).read_bytes() == expected_bytes
