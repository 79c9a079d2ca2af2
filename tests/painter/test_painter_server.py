"""The painter's HTTP interface, and the `inpaint paint` process that serves it."""

import json
import mimetypes
import os
import signal
import subprocess
import sys
import urllib.request

import pytest

from inpaintkit.painter.server import create_app

from helpers.image_files import save_image
from helpers.painter_session import CAT, LEFT_RECTANGLE, create_stroke, wait_for_status

SAME_ORIGIN_HEADERS = {"Host": "127.0.0.1:8123", "Origin": "http://127.0.0.1:8123"}
EXIT_TIMEOUT_SECONDS = 30


def create_client(session):
    """Return Flask's test client, which opens no socket."""
    return create_app(session, "token", 8123).test_client()


def test_script_mime_type_ignores_system_registry(session):
    mimetypes.add_type("text/plain", ".js")
    response = create_client(session).get("/token/static/main.js", headers=SAME_ORIGIN_HEADERS)
    assert response.mimetype == "text/javascript"


@pytest.mark.parametrize(
    ("token", "headers"),
    [
        ("wrong", SAME_ORIGIN_HEADERS),
        ("token", {"Host": "example.test:8123", "Origin": "http://example.test:8123"}),
        ("token", SAME_ORIGIN_HEADERS | {"Origin": "http://127.0.0.1:9"}),
        ("token", {"Host": SAME_ORIGIN_HEADERS["Host"]}),
    ],
)
def test_request_with_wrong_token_host_or_origin_is_forbidden(session, token, headers):
    client = create_client(session)
    body = {"stroke": create_stroke(*LEFT_RECTANGLE)}
    assert client.post(f"/{token}/actions/add-stroke", json=body, headers=headers).status_code == 403
    assert not session.history.state.pending_strokes
    assert client.post("/token/actions/add-stroke", json=body, headers=SAME_ORIGIN_HEADERS).status_code == 200


@pytest.mark.parametrize(
    ("route", "body", "expected_message"),
    [
        ("actions/add-stroke", [], "no stroke"),
        ("actions/add-stroke", {"stroke": {"tool": "brush"}}, "cannot be read"),
        ("actions/add-stroke", {"stroke": create_stroke(*LEFT_RECTANGLE, size=1e99)}, "out of range"),
        ("actions/add-stroke", {"stroke": create_stroke(*LEFT_RECTANGLE, stroke_type="guide")}, "no color"),
        ("actions/fill", {"method": "fmm"}, "nothing is marked"),
        ("actions/fill", {"method": "magic"}, "method must be"),
        ("actions/retry", {"method": "fmm"}, "fill first"),
        ("actions/select-attempt", {"attemptId": "x"}, "undone"),
        ("actions/detect-damage", {"kind": "dust", "sensitivity": 2}, "from 0 to 1"),
        ("actions/save-mask", {}, "nothing is marked"),
        ("color", {"x": -1, "y": 0}, "outside"),
    ],
)
def test_invalid_request_reports_error_message(session, route, body, expected_message):
    response = create_client(session).post(f"/token/{route}", json=body, headers=SAME_ORIGIN_HEADERS)
    # The error of a background task becomes the status instead of the response.
    message = response.json["error"] if response.status_code == 400 else wait_for_status(session, is_error=True)
    assert expected_message in message


def post_stroke(page_url):
    """Send a stroke to the server of `page_url`, and return the new state."""
    body = json.dumps({"stroke": create_stroke(*LEFT_RECTANGLE)}).encode()
    headers = {"Content-Type": "application/json", "Origin": page_url.rsplit("/", 2)[0]}
    request = urllib.request.Request(f"{page_url}actions/add-stroke", body, headers)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(request) as response:
        return json.load(response)


def restore_sigint_handler():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="the test sends SIGINT")
def test_paint_command_interrupt_warns_of_unsaved_work_even_when_quiet():
    save_image(CAT, "cat.png")
    command = [sys.executable, "-m", "inpaintkit", "paint", "cat.png", "--no-browser", "--quiet"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=restore_sigint_handler
    ) as process:
        try:
            page_url = process.stdout.readline().strip()
            for stroke_count in (1, 2):
                assert len(post_stroke(page_url)["pendingStrokeIds"]) == stroke_count
                process.send_signal(signal.SIGINT)
                assert process.stderr.readline().startswith("not saved: the latest marks")
            process.send_signal(signal.SIGINT)
            assert process.wait(EXIT_TIMEOUT_SECONDS) == 130
        finally:
            process.kill()
