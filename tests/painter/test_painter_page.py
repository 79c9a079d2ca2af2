"""The painter's page, in Chromium."""

import base64
import contextlib
import io
import itertools
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from inpaintkit.app import pipeline
from inpaintkit.masks import MaskSpec
from inpaintkit.painter import exporter

from helpers.comparisons import find_changed_pixels
from helpers.image_files import load_image, save_image
from helpers.painter_session import (
    CAT,
    LEFT_RECTANGLE,
    assert_commands_reproduce,
    block_function,
    create_stroke,
    fill_strokes,
    get_result_attempt,
    get_result_pixels,
    install_fake_detector,
    run_server,
)

pytestmark = pytest.mark.browser

CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
VIEWPORT_SIZE = {"width": 900, "height": 420}
IMAGE_HEIGHT, IMAGE_WIDTH = CAT.shape[:2]
RIGHT_RECTANGLE = ((100, 60), (120, 80))  # 400 pixels.
TIMEOUT_MS = 120_000  # The first fill compiles kernels.
REDRAW_DELAY_MS = 250  # After a zoom, the strokes are redrawn at full resolution within this time.
LUMINANCE_WEIGHTS = [0.2126, 0.7152, 0.0722]

# Returns the canvas as a base64 PNG, after two animation frames, so that any requested frame has been drawn.
READ_CANVAS_SCRIPT = """async () => {
  await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  return document.getElementById("canvas").toDataURL().split(",")[1];
}"""
IS_UNLOAD_PREVENTED_SCRIPT = "!dispatchEvent(new Event('beforeunload', {cancelable: true}))"
GET_BOUNDS_SCRIPT = """selector => [...document.querySelectorAll(selector)]
  .map(element => element.getBoundingClientRect().toJSON())"""
HAS_TEXT_OVERFLOW_SCRIPT = """[...document.querySelectorAll("p, pre")]
  .some(element => element.scrollWidth > element.clientWidth)"""
COUNT_STROKE_CALLS_SCRIPT = """() => {
  const prototype = OffscreenCanvasRenderingContext2D.prototype;
  const originalStroke = prototype.stroke;
  window.strokeCallCount = 0;
  prototype.stroke = function () { strokeCallCount++; originalStroke.call(this); };
}"""
# Returns the opacity, the text color and the effective background color of each enabled text element.
GET_TEXT_STYLES_SCRIPT = """() => [...document.querySelectorAll("p, label, kbd, h2 span, button")]
  .filter(element => !element.closest("[aria-disabled=true]"))
  .map(element => {
    const { color, opacity } = getComputedStyle(element);
    while (getComputedStyle(element).backgroundColor === "rgba(0, 0, 0, 0)") element = element.parentElement;
    const colors = [color, getComputedStyle(element).backgroundColor].map(text => text.match(/\\d+/g));
    return { opacity, colors };
  })"""


class PainterTab:
    """A browser tab with the painter at 100% zoom. A point is (x, y) in image pixels."""

    def __init__(self, page, session, url):
        self.page = page
        self.session = session
        self.url = url
        page.goto(url)
        self.reset_zoom()

    def reset_zoom(self):
        """Wait for the page to load, set the zoom to 100%, and locate the image."""
        self.page.wait_for_selector("#brush[aria-pressed]")
        self.dispatch_click("zoom-reset")
        (self.canvas_bounds,) = self.get_bounds("#canvas")
        self.image_left = int((self.canvas_bounds["width"] - IMAGE_WIDTH) / 2 + 0.5)
        self.image_top = int((self.canvas_bounds["height"] - IMAGE_HEIGHT) / 2 + 0.5)

    def dispatch_click(self, element_id):
        self.page.dispatch_event(f"#{element_id}", "click")

    def get_bounds(self, selector):
        return self.page.evaluate(GET_BOUNDS_SCRIPT, selector)

    def to_window_position(self, point):
        x, y = point
        return {"x": self.canvas_bounds["x"] + self.image_left + x, "y": self.canvas_bounds["y"] + self.image_top + y}

    def draw_stroke(self, *points):
        self.page.mouse.move(**self.to_window_position(points[0]))
        self.page.mouse.down()
        for point in points[1:]:
            self.page.mouse.move(**self.to_window_position(point))
        self.page.mouse.up()

    def send_keys(self, *keys, expected_status=None):
        for key in keys:
            self.page.keyboard.press(key)
        if expected_status:
            self.assert_status_text(expected_status)

    def assert_element_text(self, element_id, expected_text):
        expect(self.page.locator(f"#{element_id}")).to_contain_text(expected_text, timeout=TIMEOUT_MS)

    def assert_status_text(self, expected_text):
        self.assert_element_text("status", expected_text)

    def fill_rectangle(self, corners, expected_status):
        self.send_keys("r")
        self.draw_stroke(*corners)
        self.send_keys("f", expected_status=expected_status)

    def save_result(self):
        self.send_keys("Control+s", expected_status="Saved")

    def save_mask(self):
        """Click "Mask only", and return the mask that was saved."""
        self.dispatch_click("save-mask")
        self.assert_status_text("Saved")
        return load_image(self.page.text_content("#status").removeprefix("Saved ")) > 0

    def read_canvas(self):
        """Return the RGBA pixels of the canvas, without the brush cursor."""
        self.page.mouse.move(0, 0)
        return load_image(io.BytesIO(base64.b64decode(self.page.evaluate(READ_CANVAS_SCRIPT))))

    def read_displayed_image(self):
        rows = slice(self.image_top, self.image_top + IMAGE_HEIGHT)
        columns = slice(self.image_left, self.image_left + IMAGE_WIDTH)
        return self.read_canvas()[rows, columns, :3]

    def is_unload_prevented(self):
        return self.page.evaluate(IS_UNLOAD_PREVENTED_SCRIPT)


@pytest.fixture(scope="module")
def browser_page():
    chromium_path = shutil.which("chromium")
    if not chromium_path:
        if os.environ.get("INPAINT_REQUIRE_BROWSER") == "1":
            pytest.fail("chromium is not on PATH")
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_path, args=CHROMIUM_FLAGS)
        context = browser.new_context(viewport=VIEWPORT_SIZE)
        context.on("dialog", lambda dialog: dialog.accept())
        yield context.new_page()


@pytest.fixture
def open_tab(browser_page, start_session):
    """Return a function that opens the painter. A script error or a request to another host fails the test."""
    page_errors = []
    external_urls = []

    def open_painter(source="cat.png", output=None, dpi=None, **session_options):
        save_image(CAT, source, dpi=dpi)
        session = start_session(source, output, **session_options)
        return PainterTab(browser_page, session, exit_stack.enter_context(run_server(session)))

    def record_error(error):
        page_errors.append(error)

    def record_request(request):
        if not request.url.startswith("http://127.0.0.1:"):
            external_urls.append(request.url)

    browser_page.on("pageerror", record_error)
    browser_page.on("request", record_request)
    with contextlib.ExitStack() as exit_stack:
        yield open_painter
        browser_page.evaluate("() => { fetch = () => new Promise(() => {}); }")  # The server is about to shut down.
    browser_page.remove_listener("pageerror", record_error)
    browser_page.remove_listener("request", record_request)
    assert not page_errors
    assert not external_urls


@pytest.fixture
def tab(open_tab):
    return open_tab()


def draw_with_every_tool(tab):
    tab.send_keys("r")
    tab.draw_stroke((10, 10), (40, 30))
    tab.draw_stroke((100, 70), (120, 90))
    tab.send_keys("Control+z", "l")
    tab.draw_stroke((100, 10), (140, 10), (100, 50))
    tab.page.fill("#brush-size", "3")
    tab.page.click("#brush")
    tab.draw_stroke((20, 60))
    tab.page.keyboard.down("Shift")
    tab.draw_stroke((80, 60))
    tab.page.keyboard.up("Shift")
    tab.send_keys("e")
    tab.draw_stroke((25, 20))


def test_tools_saved_mask_matches_displayed_strokes(tab):
    assert np.array_equal(tab.read_displayed_image(), CAT)  # At 100%, with an odd width.
    draw_with_every_tool(tab)
    hole_mask = tab.save_mask()
    assert hole_mask[10:15, 10:40].all()  # The rectangle.
    assert hole_mask[56:64, 20:80].all()  # The brush.
    assert hole_mask[10:29, 100:120].all()  # The lasso.
    assert not hole_mask[18:22, 23:27].any()  # The eraser.
    assert not hole_mask[64:].any()  # The rectangle that was undone.
    assert not hole_mask[:10].any()
    assert not hole_mask[31:50, 120:].any()
    is_tinted = find_changed_pixels(tab.read_displayed_image(), CAT)
    assert is_tinted[hole_mask].all()
    assert np.count_nonzero(is_tinted[~hole_mask]) < hole_mask.sum() / 15  # Only the anti-aliased edges.


def test_selected_attempt_is_saved_and_reproduced_by_commands(open_tab):
    source = "-<i>it's $(a) cat.png"
    output = source.replace(".png", "-filled.png")
    tab = open_tab(source)
    assert tab.page.text_content("#file-name") == source
    draw_with_every_tool(tab)
    tab.send_keys("f", expected_status="Round 1")
    tab.fill_rectangle(RIGHT_RECTANGLE, expected_status="Round 2")
    first_attempt_pixels = tab.read_displayed_image()
    tab.send_keys("t", expected_status="Try 2")
    assert find_changed_pixels(tab.read_displayed_image(), first_attempt_pixels).any()
    tab.page.click("#attempts button")
    expect(tab.page.locator("#attempts button").first).to_have_attribute("aria-pressed", "true")
    tab.save_result()
    assert np.array_equal(load_image(output), first_attempt_pixels)
    assert np.array_equal(tab.read_displayed_image(), first_attempt_pixels)
    assert_commands_reproduce(tab.page.text_content("#replay-commands").splitlines(), output)
    tab.send_keys("2")
    assert np.array_equal(tab.read_displayed_image(), CAT)


def test_sensitivity_slider_replaces_detected_mask(tab, monkeypatch):
    install_fake_detector(monkeypatch)
    tab.send_keys("d", expected_status="Marked 100 pixels")
    tab.page.fill("#sensitivity", "0.8")
    tab.assert_status_text("Marked 256 pixels")
    assert find_changed_pixels(tab.read_displayed_image(), CAT).sum() == 256
    tab.send_keys("f", expected_status="Round 1: filled 256 pixels")


def test_constraint_strokes_apply_to_retry(tab):
    tab.fill_rectangle(((0, 0), (16, 16)), expected_status="Round 1")
    tab.send_keys("g", expected_status="pick a color")
    tab.draw_stroke((120, 80))
    tab.assert_status_text("Sketch")
    for key, corners in (("g", ((0, 0), (8, 8))), ("c", ((60, 0), (150, 99))), ("n", RIGHT_RECTANGLE)):
        tab.send_keys(key)
        tab.draw_stroke(*corners)
    tab.send_keys("t", expected_status="Try 2: filled 256 pixels with patch")
    assert np.array_equal(tab.read_displayed_image(), get_result_pixels(tab.session))
    masks = tab.session.image.create_stroke_masks(get_result_attempt(tab.session).strokes)
    assert masks.source_mask.sum() == 90 * 99 - 20 * 20
    assert masks.guide_page.pixels[4, 4, :3].tolist() in CAT[78:83, 118:123].reshape(-1, 3).tolist()


def test_two_tabs_display_same_state(tab):
    with tab.page.context.new_page() as page:
        second_tab = PainterTab(page, tab.session, tab.url)
        tab.fill_rectangle(LEFT_RECTANGLE, expected_status="Round 1")
        second_tab.assert_status_text("Round 1")
        second_tab.fill_rectangle(RIGHT_RECTANGLE, expected_status="Round 2")
        tab.assert_status_text("Round 2")
        tab.save_result()
        assert np.array_equal(tab.read_displayed_image(), load_image("cat-filled.png"))
        assert np.array_equal(second_tab.read_displayed_image(), tab.read_displayed_image())


def test_reload_restores_strokes_result_and_undo_history(open_tab):
    tab = open_tab(mask=MaskSpec(rects=((0, 0, 5, 4),)))
    tab.fill_rectangle(LEFT_RECTANGLE, expected_status="170 pixels")
    tab.save_result()
    first_result = load_image("cat-filled.png")
    tab.draw_stroke(*RIGHT_RECTANGLE)
    tab.assert_element_text("unsaved-work", "the latest marks")
    pixels_before_reload = tab.read_displayed_image()
    tab.page.reload()
    tab.reset_zoom()
    tab.page.wait_for_timeout(REDRAW_DELAY_MS)
    assert np.array_equal(tab.read_displayed_image(), pixels_before_reload)
    assert find_changed_pixels(pixels_before_reload, first_result).sum() == 400
    tab.send_keys("f", expected_status="Round 2")
    tab.save_result()
    assert np.array_equal(load_image("cat-filled.png")[:60], first_result[:60])

    tab.send_keys("Control+z", "Control+z", "r")  # The view "After" must not display the round that is undone.
    tab.draw_stroke((0, 90), (5, 95))
    tab.assert_element_text("round-count", "1 round")
    expect(tab.page.locator("#redo")).to_have_attribute("aria-disabled", "true")
    assert find_changed_pixels(tab.read_displayed_image(), first_result).sum() == 25


def test_disabled_button_displays_reason(tab):
    tab.send_keys("Control+s", expected_status="no result yet")
    tab.page.click("#fill", force=True)
    tab.assert_status_text("Nothing new is marked")


def test_unsaved_work_is_displayed_and_prevents_unload(tab, monkeypatch):
    assert not tab.is_unload_prevented()
    tab.fill_rectangle(LEFT_RECTANGLE, expected_status="Round 1")
    tab.save_mask()
    assert tab.is_unload_prevented()
    with block_function(monkeypatch, exporter, "write_image_file"):
        tab.send_keys("Control+s", expected_status="Saving")
        tab.draw_stroke(*RIGHT_RECTANGLE)
        tab.assert_element_text("unsaved-work", "the latest marks")
    tab.assert_status_text("the marks that are not filled yet are not in it")
    assert tab.is_unload_prevented()
    assert tab.page.text_content("#unsaved-work") == "Unsaved: the latest marks"
    tab.send_keys("f", expected_status="Round 2")
    tab.save_result()
    assert not tab.is_unload_prevented()
    tab.draw_stroke(*LEFT_RECTANGLE)
    tab.assert_status_text("Paint over")


def test_stroke_drawn_offline_is_sent_after_reconnection(tab):
    tab.page.context.set_offline(True)
    try:
        tab.send_keys("r")
        tab.draw_stroke(*LEFT_RECTANGLE)
        tab.assert_status_text("does not answer")
        assert tab.is_unload_prevented()
    finally:
        tab.page.context.set_offline(False)
    tab.assert_status_text("Paint over")
    assert tab.save_mask().sum() == 150


def test_long_fill_displays_progress_until_cancelled(tab, monkeypatch):
    def report_progress_and_block(image_file, hole_masks, options):
        options.progress(0.4)
        return blocked_fill(image_file, hole_masks, options)

    with block_function(monkeypatch), monkeypatch.context() as patch:
        blocked_fill = pipeline.fill_image_file
        patch.setattr(pipeline, "fill_image_file", report_progress_and_block)
        tab.fill_rectangle(LEFT_RECTANGLE, expected_status="Filling")
        expect(tab.page.locator("#progress")).to_have_attribute("value", "0.4")
        assert tab.page.text_content("#status") == "Filling…"
        tab.send_keys("Escape", expected_status="Stopped")
    tab.send_keys("f", expected_status="Round 1")


def test_notifications_display_warnings_and_log_messages(open_tab):
    tab = open_tab(output="x.avif", dpi=(300, 300))
    tab.assert_element_text("notifications", "also changes pixels that you did not paint")
    tab.fill_rectangle(LEFT_RECTANGLE, expected_status="Round 1")
    tab.save_result()
    tab.assert_element_text("notifications", "AVIF does not keep the DPI")


def test_touch_and_pen_input_ignores_palm_and_pinch_strokes(tab):
    devtools = tab.page.context.new_cdp_session(tab.page)

    def send_touch(event_type, *points):
        touch_points = [tab.to_window_position(point) | {"id": index} for index, point in enumerate(points)]
        devtools.send("Input.dispatchTouchEvent", {"type": event_type, "touchPoints": touch_points})

    def send_pen(event_type, point):
        buttons = 0 if event_type == "mouseReleased" else 1
        fields = {"type": event_type, "pointerType": "pen", "button": "left", "buttons": buttons, "clickCount": 1}
        devtools.send("Input.dispatchMouseEvent", fields | tab.to_window_position(point))

    def send_swipe(start, end, final_event_type="touchEnd"):
        send_touch("touchStart", start)
        send_touch("touchMove", end)
        send_touch(final_event_type)

    tab.send_keys("r")
    send_swipe((0, 0), (30, 20))
    send_swipe((100, 0), (130, 20), "touchCancel")
    # A palm touches the screen before the pen, and again while the pen is down.
    send_touch("touchStart", (120, 70))
    send_touch("touchMove", (145, 95))
    send_pen("mousePressed", (40, 40))
    send_touch("touchEnd")
    send_swipe((100, 40), (130, 60))
    send_pen("mouseMoved", (60, 50))
    send_pen("mouseReleased", (60, 50))
    # A second finger turns a stroke into a pinch.
    send_touch("touchStart", (50, 70))
    send_touch("touchMove", (60, 90))
    send_touch("touchStart", (60, 90), (100, 90))
    send_touch("touchMove", (40, 90), (120, 90))
    send_touch("touchEnd")
    tab.assert_element_text("zoom-reset", "200%")
    expected = np.zeros(CAT.shape[:2], bool)
    expected[:20, :30] = True
    expected[40:50, 40:60] = True
    assert np.array_equal(tab.save_mask(), expected)
    devtools.detach()


def test_bracket_keys_change_brush_size_in_single_pixel_increments_when_small(tab):
    tab.page.fill("#brush-size", "0")
    for key, expected_size in (("]", 2), ("]", 3), ("[", 2), ("[", 1), ("[", 1)):
        tab.send_keys(key)
        assert tab.page.text_content("#brush-size-text") == f"{expected_size} px"


def test_space_key_pans_without_opening_focused_list(tab):
    tab.page.fill("#brush-size", "0")
    tab.page.focus("#method")
    tab.page.keyboard.down("Space")
    assert not tab.page.evaluate("document.getElementById('method').matches(':open')")
    tab.draw_stroke((0, 0), (40, 20))
    tab.page.keyboard.up("Space")
    tab.draw_stroke((50.2, 25.7))
    assert np.argwhere(tab.save_mask()).tolist() == [[5, 10]]


def test_renderer_with_many_strokes_redraws_only_active_stroke(tab):
    for index in range(600):
        tab.session.add_stroke(create_stroke((index % 150, 5), (index % 150, 9), tool="brush"))
    tab.assert_element_text("unsaved-work", "the latest marks")
    tab.page.wait_for_timeout(REDRAW_DELAY_MS)
    tab.page.evaluate(COUNT_STROKE_CALLS_SCRIPT)
    tab.draw_stroke((10, 50), (20, 50), (30, 50), (40, 50))
    assert find_changed_pixels(tab.read_displayed_image(), CAT)[[7, 50], 10:40].all()
    assert 0 < tab.page.evaluate("strokeCallCount") < 20


def has_overlap(first_bounds, second_bounds):
    return all(
        first_bounds[start] < second_bounds[end] and second_bounds[start] < first_bounds[end]
        for start, end in (("left", "right"), ("top", "bottom"))
    )


def test_layout_any_window_size_fits_image_and_controls(open_tab):
    long_name = "long" * 50
    Path(long_name).mkdir()
    tab = open_tab(output=f"{long_name}/{long_name}.png")
    tab.fill_rectangle(LEFT_RECTANGLE, expected_status="Round 1")
    tab.send_keys("Control+s", "0", expected_status="Saved")
    try:
        for width, height in ((1024, 768), (768, 1024), (700, 500), (360, 640)):
            tab.page.set_viewport_size({"width": width, "height": height})
            canvas_alpha = Image.fromarray(tab.read_canvas()[..., 3])
            left, top, right, bottom = canvas_alpha.getbbox()
            assert 0 < min(left, top, canvas_alpha.width - right, canvas_alpha.height - bottom) < 15
            for first_bounds, second_bounds in itertools.combinations(tab.get_bounds("nav button, #canvas"), 2):
                assert not has_overlap(first_bounds, second_bounds)
            assert all(bounds["right"] <= width for bounds in tab.get_bounds("body *"))
            assert not tab.page.evaluate(HAS_TEXT_OVERFLOW_SCRIPT)
            assert all(bounds["height"] >= 24 for bounds in tab.get_bounds("input, select, nav button"))
    finally:
        tab.page.set_viewport_size(VIEWPORT_SIZE)


def test_text_contrast_meets_wcag_minimum(tab):
    fill_strokes(tab.session, create_stroke(*LEFT_RECTANGLE))
    tab.session.add_stroke(create_stroke(*RIGHT_RECTANGLE))
    tab.assert_element_text("unsaved-work", "the latest marks")
    styles = tab.page.evaluate(GET_TEXT_STYLES_SCRIPT)
    assert len(styles) > 40
    assert {style["opacity"] for style in styles} == {"1"}
    srgb_colors = np.array([style["colors"] for style in styles], float) / 255
    linear_colors = np.where(srgb_colors <= 0.04045, srgb_colors / 12.92, ((srgb_colors + 0.055) / 1.055) ** 2.4)
    luminances = linear_colors @ LUMINANCE_WEIGHTS
    contrast_ratios = (luminances.max(axis=1) + 0.05) / (luminances.min(axis=1) + 0.05)
    assert contrast_ratios.min() >= 4.5
