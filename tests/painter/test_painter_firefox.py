"""One complete editing session in Firefox, driven over its Marionette protocol."""

import base64
import io
import json
import os
import shutil
import socket
import subprocess
import time

import numpy as np
import pytest

from helpers.comparisons import find_changed_pixels
from helpers.image_files import load_image, save_image
from helpers.painter_session import CAT, assert_commands_reproduce, run_server

pytestmark = pytest.mark.browser

FIREFOX_PATH = shutil.which("firefox-esr") or shutil.which("firefox")
TIMEOUT_SECONDS = 120
POLL_INTERVAL_SECONDS = 0.1
CONTROL_KEY = "\ue009"
SHIFT_KEY = "\ue008"
PREFERENCES = {
    "marionette.port": 0,
    # The browser must not contact any other host.
    "network.dns.disabled": True,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    # One content process, and no preallocated one, which halves the start-up time.
    "fission.autostart": False,
    "dom.ipc.processCount": 1,
    "dom.ipc.processPrelaunch.enabled": False,
    "extensions.webextensions.remote": False,
    "browser.newtabpage.enabled": False,
    "browser.newtab.preload": False,
}


def wait_until(get_value):
    """Poll `get_value` until it returns a true value, and return that."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := get_value()):
        assert time.monotonic() < deadline
        time.sleep(POLL_INTERVAL_SECONDS)
    return value


class MarionetteClient:
    """Controls Firefox through `stream`. Each message is its length, a colon, and JSON."""

    def __init__(self, stream):
        self.stream = stream
        self.read_message()
        self.send_command("WebDriver:NewSession")

    def read_message(self):
        length_digits = b""
        while (byte := self.stream.read(1)) not in (b":", b""):
            length_digits += byte
        return json.loads(self.stream.read(int(length_digits)))

    def send_command(self, command, **parameters):
        message = json.dumps([0, 1, command, parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        *_, error, result = self.read_message()
        assert not error, error
        return result

    def evaluate_script(self, expression):
        return self.send_command("WebDriver:ExecuteScript", script=f"return {expression}", args=[])["value"]

    def get_text(self, element_id):
        return self.evaluate_script(f"document.getElementById('{element_id}').textContent")

    def get_bounds(self, element_id):
        return self.evaluate_script(f"document.getElementById('{element_id}').getBoundingClientRect().toJSON()")

    def wait_for_status(self, expected_text):
        wait_until(lambda: expected_text in self.get_text("status"))

    def send_key_events(self, event_type, keys):
        actions = [{"type": event_type, "value": key} for key in keys]
        self.send_command("WebDriver:PerformActions", actions=[{"id": "keys", "type": "key", "actions": actions}])

    def send_keys(self, keys):
        self.send_key_events("keyDown", keys)
        self.send_key_events("keyUp", keys)

    def drag_mouse(self, *positions):
        moves = [{"type": "pointerMove", "x": int(x), "y": int(y), "duration": 0} for x, y in positions]
        actions = [moves[0], {"type": "pointerDown", "button": 0}, *moves[1:], {"type": "pointerUp", "button": 0}]
        self.send_command("WebDriver:PerformActions", actions=[{"id": "mouse", "type": "pointer", "actions": actions}])

    def take_screenshot(self):
        encoded_png = self.send_command("WebDriver:TakeScreenshot", full=False)["value"]
        return load_image(io.BytesIO(base64.b64decode(encoded_png)), "RGB")


@pytest.fixture
def firefox(tmp_path):
    if not FIREFOX_PATH:
        pytest.skip("Firefox is not on PATH")
    profile_directory = tmp_path / "profile"
    profile_directory.mkdir()
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in PREFERENCES.items()]
    (profile_directory / "user.js").write_text("".join(lines))
    command = [FIREFOX_PATH, "--headless", "--marionette", "--profile", profile_directory]
    port_file = profile_directory / "MarionetteActivePort"
    # Without MOZ_REMOTE_SETTINGS_DEVTOOLS, Firefox ignores the preference services.settings.server.
    environment = os.environ | {"HOME": str(profile_directory), "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
    with subprocess.Popen(command, env=environment) as process:
        try:
            port = int(wait_until(lambda: port_file.exists() and port_file.read_text()))
            with (
                socket.create_connection(("127.0.0.1", port), TIMEOUT_SECONDS) as connection,
                connection.makefile("rwb") as stream,
            ):
                yield MarionetteClient(stream)
        finally:
            process.terminate()


def reset_zoom(firefox):
    """Set the zoom to 100%, and return the position (x, y) of the image's top-left corner in the window."""
    button_bounds = firefox.get_bounds("zoom-reset")
    firefox.drag_mouse((button_bounds["x"] + 9, button_bounds["y"] + 9))
    canvas_bounds = firefox.get_bounds("canvas")
    canvas_size = np.array([canvas_bounds["width"], canvas_bounds["height"]])
    margins = np.floor((canvas_size - (CAT.shape[1], CAT.shape[0])) / 2 + 0.5)
    return (margins + np.array([canvas_bounds["x"], canvas_bounds["y"]])).astype(int)


def test_firefox_complete_session_saves_displayed_result(firefox, start_session):
    def draw_stroke(*points):
        firefox.drag_mouse(*(image_origin + point for point in points))

    save_image(CAT, "cat.png")
    with run_server(start_session("cat.png")) as url:
        firefox.send_command("WebDriver:Navigate", url=url)
        firefox.wait_for_status("Paint over")
        image_origin = reset_zoom(firefox)

        draw_stroke((20, 20))
        firefox.send_key_events("keyDown", SHIFT_KEY)
        draw_stroke((60, 20))
        firefox.send_key_events("keyUp", SHIFT_KEY)
        firefox.send_keys("f")
        firefox.wait_for_status("Round 1")

        firefox.send_keys("l")
        draw_stroke((100, 50), (130, 50), (130, 80), (100, 80))
        firefox.send_keys("f")
        firefox.wait_for_status("Round 2: filled 900 pixels")

        firefox.send_keys("c")
        draw_stroke((0, 40), (90, 40), (90, 99), (0, 99))
        firefox.send_keys("g")
        draw_stroke((30, 80))
        firefox.wait_for_status("Sketch")
        draw_stroke((100, 50), (115, 50), (115, 80))
        firefox.send_keys("t")
        firefox.wait_for_status("Try 2")

        firefox.send_keys(CONTROL_KEY + "s")
        firefox.wait_for_status("Saved")
        firefox.send_command("WebDriver:Refresh")
        firefox.wait_for_status("Saved")
        reset_zoom(firefox)
        screenshot = firefox.take_screenshot()
        commands = firefox.get_text("replay-commands").splitlines()

    saved_pixels = load_image("cat-filled.png")
    hole_mask = load_image("cat-mask.png") > 0
    changed_mask = find_changed_pixels(saved_pixels, CAT)
    left, top = image_origin
    assert np.array_equal(screenshot[top : top + CAT.shape[0], left : left + CAT.shape[1]], saved_pixels)
    assert hole_mask[20, 20:60].all()
    assert changed_mask[hole_mask].mean() > 0.9
    assert not changed_mask[~hole_mask].any()
    assert "--source" in commands[1]
    assert "--guide" in commands[1]
    assert_commands_reproduce(commands, "cat-filled.png")
