"""Take the manual's screenshot of the painter. Needs playwright and chromium.

python examples/screenshot.py
"""

import contextlib
import shutil
import tempfile
import threading
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from inpaintkit.app.job import JobConfig
from inpaintkit.painter.server import create_server
from inpaintkit.painter.session import Session

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]
IMAGE_WIDTH_PIXELS = 384
IMAGE_HEIGHT_PIXELS = 288
FIT_MARGIN_CSS_PIXELS = 12  # As in the page's viewport.js.
TIMEOUT_MS = 300_000


def drag_mouse(page: Page, *points: tuple[int, int]) -> None:
    """Drag through `points`, which are (x, y) in pixels of an image that is fitted to the canvas."""
    bounds = page.locator("#canvas").bounding_box()
    zoom = min(
        (bounds["width"] - 2 * FIT_MARGIN_CSS_PIXELS) / IMAGE_WIDTH_PIXELS,
        (bounds["height"] - 2 * FIT_MARGIN_CSS_PIXELS) / IMAGE_HEIGHT_PIXELS,
    )
    center_x = bounds["x"] + bounds["width"] / 2
    center_y = bounds["y"] + bounds["height"] / 2
    for index, (x, y) in enumerate(points):
        page.mouse.move(center_x + (x - IMAGE_WIDTH_PIXELS / 2) * zoom, center_y + (y - IMAGE_HEIGHT_PIXELS / 2) * zoom)
        if index == 0:
            page.mouse.down()
    page.mouse.up()


def send_key(page: Page, key: str, expected_status: str) -> None:
    """Press `key`, and wait until the status line contains `expected_status`."""
    page.keyboard.press(key)
    page.locator("#status").get_by_text(expected_status).wait_for(timeout=TIMEOUT_MS)


def perform_edits(page: Page) -> None:
    """Fill two rounds, retry the second twice, save, and draw a stroke for a third round."""
    send_key(page, "b", "Paint over")
    drag_mouse(page, (300, 0), (285, 110), (240, 288))
    send_key(page, "f", "Round 1")
    page.keyboard.press("l")
    drag_mouse(page, (17, 238), (148, 238), (148, 279), (17, 279))
    send_key(page, "f", "Round 2")
    send_key(page, "t", "Try 2")
    send_key(page, "t", "Try 3")
    send_key(page, "Control+s", "Saved")
    page.keyboard.press("b")
    drag_mouse(page, (0, 60), (120, 95), (230, 170), (384, 200))
    page.mouse.move(0, 0)
    page.get_by_text("Unsaved").wait_for()


def main() -> None:
    """Write docs/painter.jpg."""
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory), sync_playwright() as playwright:
        shutil.copy(REPOSITORY_ROOT / "examples/cat.png", ".")
        server, url = create_server(Session(Path("cat.png"), None, JobConfig()), 0)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": 830})
        page.goto(url)
        page.get_by_text("Paint over what should go").wait_for()
        perform_edits(page)
        page.screenshot(path=REPOSITORY_ROOT / "docs/painter.jpg", quality=85)


if __name__ == "__main__":
    main()
