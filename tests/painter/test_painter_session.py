"""The painter's session: strokes, rounds, constraints, replay commands and saving."""

import io
import logging
import re
import tracemalloc
from pathlib import Path

import numba
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as PolygonPath
from PIL import Image

from inpaintkit import InputError
from inpaintkit.cli import paint
from inpaintkit.io.image_file import Page
from inpaintkit.io.reader import read_image_file
from inpaintkit.masks import MaskSpec
from inpaintkit.painter.replay_commands import format_command_line
from inpaintkit.painter.stroke_masks import StrokeMasks
from inpaintkit.painter.strokes import Stroke
from inpaintkit.runtime import jit

from helpers.cli_runner import run_cli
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
    save_last_result,
    wait_for_status,
)
from helpers.sample_images import create_ramp_image

RIGHT_RECTANGLE = ((33, 30), (45, 42))  # 144 pixels.
BOTTOM_RECTANGLE = ((5, 44), (12, 50))  # 42 pixels.


@pytest.fixture
def uniform_session(start_session):
    save_image(np.full((60, 60, 3), 99, np.uint8), "uniform.png")
    return start_session("uniform.png")


def rasterize_hole(shape, *strokes):
    page = Page.from_pixels(np.zeros(shape, np.uint8))
    return StrokeMasks([Stroke.from_json(stroke, 1) for stroke in strokes], page).hole_mask


def fill_two_rounds(session):
    fill_strokes(session, create_stroke(*LEFT_RECTANGLE))
    fill_strokes(session, create_stroke(*RIGHT_RECTANGLE))


def get_replay_commands(session):
    return session.to_json()["replayCommands"]


def list_files():
    return sorted(path.as_posix() for path in Path().rglob("*") if path.is_file())


# Strokes


def test_brush_and_eraser_cover_pixel_centers_within_radius():
    strokes = [
        create_stroke((2.5, 2.5), (4000.5, 2.5), tool="brush", size=3),
        create_stroke((4.5, 2.5), tool="eraser"),
        create_stroke((-50, -50), tool="brush", size=9),
        create_stroke((0, 0), (8, 5), tool="eraser", stroke_type="source", size=20),
    ]
    expected = np.zeros((5, 800), bool)
    expected[1:4, 1:] = True
    expected[2, 4] = False
    assert np.array_equal(rasterize_hole((5, 800), *strokes), expected)


@given(st.integers(0, 1000), st.integers(1, 2))
def test_lasso_any_loop_count_matches_matplotlib(seed, loop_count):
    rng = np.random.default_rng(seed)
    angles = np.arange(7) * 0.9 + rng.uniform(0, 0.8, 7)
    vertices = (15, 10) + rng.uniform(3, 25, (7, 1)) * np.c_[np.cos(angles), np.sin(angles)]
    pixel_centers = np.indices((30, 20)).T.reshape(-1, 2) + 0.5
    expected = PolygonPath(vertices).contains_points(pixel_centers).reshape(20, 30)
    stroke = create_stroke(*vertices.tolist() * loop_count, tool="lasso")
    assert np.array_equal(rasterize_hole((20, 30), stroke), expected)


# Rounds and attempts


@pytest.fixture
def round_results(session):
    """Fill two rounds of `session` with different methods, and return the pixels after each."""
    fill_strokes(session, create_stroke(*LEFT_RECTANGLE), method="patch")
    first_result = get_result_pixels(session)
    fill_strokes(session, create_stroke(*RIGHT_RECTANGLE))
    return first_result, get_result_pixels(session)


def test_fill_second_round_changes_only_new_hole(round_results):
    first_result, second_result = round_results
    second_hole = rasterize_hole(CAT.shape[:2], create_stroke(*RIGHT_RECTANGLE))
    changed_mask = find_changed_pixels(first_result, second_result)
    assert find_changed_pixels(CAT, first_result).any()
    assert changed_mask.any()
    assert not changed_mask[~second_hole].any()


def test_undo_and_redo_traverse_strokes_and_rounds(session, round_results):
    first_result, second_result = round_results
    for expected_pixels, expected_stroke_count in ((first_result, 1), (first_result, 0), (CAT, 1), (CAT, 0)):
        session.undo_edit()
        assert np.array_equal(get_result_pixels(session), expected_pixels)
        assert len(session.history.state.pending_strokes) == expected_stroke_count
    for _ in range(4):
        session.redo_edit()
    assert np.array_equal(get_result_pixels(session), second_result)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fmm", "patch", "auto"])
def test_retry_adds_distinct_selectable_attempts_to_one_round(session, method):
    fill_strokes(session, create_stroke((20, 25), (60, 28)), method=method)
    results = [get_result_pixels(session)]
    for _ in range(3):
        session.start_retry(method)
        wait_for_status(session)
        results.append(get_result_pixels(session))
    assert len({result.tobytes() for result in results}) == 4
    session.select_attempt(session.to_json()["attempts"][1]["id"])
    assert np.array_equal(get_result_pixels(session), results[1])
    session.undo_edit()
    assert not session.history.state.rounds
    session.redo_edit()
    assert len(session.to_json()["attempts"]) == 4


def test_retry_uniform_image_reports_identical_result(uniform_session):
    fill_strokes(uniform_session, create_stroke(*LEFT_RECTANGLE))
    uniform_session.start_retry("fmm")
    assert "same pixels" in wait_for_status(uniform_session, is_error=True)


def test_attempt_large_image_retains_memory_only_for_hole(start_session):
    pixels = np.tile(CAT, (8, 6, 1))
    save_image(pixels, "large.png")
    session = start_session("large.png")
    fill_strokes(session, create_stroke(*LEFT_RECTANGLE))
    tracemalloc.start()
    fill_strokes(session, create_stroke(*RIGHT_RECTANGLE))
    retained_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert retained_bytes < pixels.nbytes / 10


# Background tasks and log records


def test_cancel_task_returns_immediately_and_discards_result(session, monkeypatch):
    session.add_stroke(create_stroke(*LEFT_RECTANGLE))
    with block_function(monkeypatch):
        session.start_fill("fmm")
        cancelled_thread = session.task.thread
        session.cancel_task()
        assert not session.to_json()["task"]
        session.start_fill("fmm")
    cancelled_thread.join()
    assert "150 pixels" in wait_for_status(session)
    assert len(session.history.state.rounds) == 1


def test_add_stroke_during_fill_stays_pending(session, monkeypatch):
    session.add_stroke(create_stroke(*LEFT_RECTANGLE))
    late_stroke = create_stroke(*RIGHT_RECTANGLE)
    with block_function(monkeypatch):
        session.start_fill("fmm")
        session.add_stroke(late_stroke)
    assert "150 pixels" in wait_for_status(session)
    assert session.to_json()["pendingStrokeIds"] == [late_stroke["id"]]


def test_undo_during_fill_is_rejected(session, monkeypatch):
    session.add_stroke(create_stroke(*LEFT_RECTANGLE))
    with block_function(monkeypatch):
        session.start_fill("fmm")
        with pytest.raises(InputError, match="wait for the fill"):
            session.undo_edit()


def test_compile_indicator_is_set_by_kernel_compilation(session, monkeypatch):
    # A process logs only its first compilation, and a new dispatcher has no cache to load from.
    jit._log_compilation_once.cache_clear()
    uncached_kernel = numba.njit(jit.initialize_numba.py_func)
    with block_function(monkeypatch, session.image, "fill_new_round"):
        session.start_fill("fmm")
        assert not session.to_json()["task"]["isCompiling"]
        uncached_kernel()
        assert session.to_json()["task"]["isCompiling"]
        assert not session.to_json()["notifications"]
        session.task.report_progress(0.5)
        assert not session.to_json()["task"]["isCompiling"]


def test_notifications_exclude_terminal_messages(session):
    paint.logger.warning("for the terminal")
    logging.getLogger("inpaintkit").info("for the page")
    assert session.to_json()["notifications"] == ["for the page"]


# Constraints and damage detection


@pytest.fixture
def stripes_session(start_session):
    """Return a session on noisy red, green and blue stripes, in 16 bits so dark that the display rescales them."""
    stripes = np.kron(np.eye(3)[None] * 2000, np.ones((60, 40, 1)))
    noise = np.random.default_rng(0).random((60, 120, 3)) * 200
    tifffile.imwrite("stripes.tif", (stripes + noise).astype(np.uint16))
    return start_session("stripes.tif")


def sample_color_fields(session, x, y):
    sample = session.image.sample_color((), x, y)
    return {"channelValues": sample.channel_values, "displayColor": sample.display_color}


def test_sample_color_dark_image_returns_stored_and_rescaled_values(stripes_session):
    sample = stripes_session.image.sample_color((), 100, 30)
    assert 2000 < sample.channel_values[2] < 2200
    assert int(sample.display_color[-2:], 16) > 220


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stroke_type", "corners"),
    [("source", ((85, 0), (120, 60))), ("avoid", ((0, 0), (82, 60))), ("guide", ((50, 20), (70, 40)))],
)
def test_retry_with_constraint_stroke_changes_fill_color(stripes_session, stroke_type, corners):
    session = stripes_session

    def get_dominant_channel():
        return get_result_pixels(session)[27:33, 57:63].mean(axis=(0, 1)).argmax()

    fill_strokes(session, create_stroke((50, 20), (70, 40)), method="patch")
    assert get_dominant_channel() == 1
    session.add_stroke(create_stroke(*corners, stroke_type=stroke_type, **sample_color_fields(session, 100, 30)))
    session.start_retry("fmm")
    assert "with patch" in wait_for_status(session)
    assert get_dominant_channel() == 2
    assert not session.history.state.pending_strokes
    save_last_result(session)
    assert_commands_reproduce(get_replay_commands(session), "stripes-filled.tif")


def test_detection_new_sensitivity_replaces_mask_and_keeps_corrections(start_session, monkeypatch):
    install_fake_detector(monkeypatch)
    save_image(CAT, "cat.png")
    session = start_session("cat.png", mask=MaskSpec(detect=("dust",), rects=((50, 50, 2, 3),)))
    session.add_stroke(create_stroke((0.5, 0.5), tool="eraser"))
    for sensitivity, square_size in ((1, 20), (0.2, 4)):
        session.start_detection("dust", sensitivity)
        wait_for_status(session)
        hole_mask = session.image.create_stroke_masks(session.history.state.pending_strokes).hole_mask
        assert hole_mask.sum() == square_size**2 - 1 + 6


def test_detection_without_damage_adds_no_stroke(uniform_session):
    uniform_session.start_detection("dust", 0.5)
    assert "nothing was found" in wait_for_status(uniform_session)
    assert not uniform_session.history.state.pending_strokes
    assert not uniform_session.describe_unsaved_work()


def test_fill_excludes_protected_pixels(start_session):
    save_image(CAT, "cat.png")
    save_image(rasterize_hole(CAT.shape[:2], create_stroke((0, 0), (25, 60))), "protect.png")
    session = start_session("cat.png", mask=MaskSpec(protect=Path("protect.png")))
    assert "75 pixels" in fill_strokes(session, create_stroke(*LEFT_RECTANGLE))


# Replay commands


def write_12_bit_pgm(path):
    path.write_bytes(b"P5 151 100 4095\n" + (CAT[..., 1].astype(">u2") * 16).astype(">u2").tobytes())


def write_tiff_with_nan(path):
    heights = create_ramp_image(1, np.float32, CAT.shape[:2]) * 900
    heights[28:46, 25:38] = np.nan
    tifffile.imwrite(path, heights)


def write_animation(path):
    first_frame = Image.fromarray(CAT).quantize(30)
    second_frame = Image.fromarray(CAT[::-1]).quantize(30)
    first_frame.save(path, save_all=True, append_images=[second_frame], duration=50)


def write_infrared_scan(path):
    infrared = np.full(CAT.shape[:2], 180, np.uint8)
    infrared[70:73, 70:73] = 0
    tifffile.imwrite(path, np.dstack([CAT, infrared]))


def write_jpeg(path):
    Image.fromarray(CAT).save(path, quality=80, dpi=(300, 300))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "write_source", "output", "session_options"),
    [
        ("-<i>it's $(a) cat.tif", lambda path: tifffile.imwrite(path, CAT * np.uint16(251)), None, {"seed": 7}),
        ("a.jpg", write_jpeg, None, {}),
        ("a.jpg", write_jpeg, "b.jpg", {}),
        ("a.png", lambda path: Image.fromarray(CAT).quantize(40).save(path), None, {}),
        ("a.pgm", write_12_bit_pgm, None, {}),
        ("a.tif", write_tiff_with_nan, None, {"content": "measurement"}),
        ("a.gif", write_animation, None, {}),
        ("a.tif", write_infrared_scan, None, {"mask": MaskSpec(channel=3)}),
        ("a.tif", lambda path: Image.fromarray(CAT).convert("CMYK").save(path), None, {}),
        ("a.tif", lambda path: Image.fromarray(CAT).convert("LAB").save(path), None, {}),
    ],
)
def test_replay_commands_reproduce_all_rounds(start_session, source, write_source, output, session_options):
    def save_and_replay():
        output_path = re.match(r"saved (.*?)(,| and)", save_last_result(session))[1]
        assert_commands_reproduce(get_replay_commands(session), output_path)

    write_source(Path(source))
    session = start_session(source, output, **session_options)
    fill_strokes(session, create_stroke(*LEFT_RECTANGLE))
    save_and_replay()
    first_result = get_result_pixels(session)

    guide_stroke = create_stroke(*RIGHT_RECTANGLE, stroke_type="guide", **sample_color_fields(session, 100, 10))
    avoid_stroke = create_stroke((60, 0), (80, 50), stroke_type="avoid")
    fill_strokes(session, create_stroke(*RIGHT_RECTANGLE), guide_stroke, avoid_stroke)
    session.start_retry("auto")
    wait_for_status(session)
    fill_strokes(session, create_stroke(*BOTTOM_RECTANGLE))
    save_and_replay()
    assert len(get_replay_commands(session)) == 3
    (intermediate_path,) = Path().glob("*-rounds/1-filled.*")
    page = read_image_file(intermediate_path).pages[0]
    np.testing.assert_allclose(page.pixels, first_result, atol=8 if page.max_stored_value else 0, rtol=0)


def test_page_option_displays_and_fills_only_that_page(start_session):
    with tifffile.TiffWriter("two.tif") as writer:
        writer.write(CAT[:50])
        writer.write(CAT)
    session = start_session("two.tif", mask=MaskSpec(page="2"))
    assert np.array_equal(load_image(io.BytesIO(session.image.original_png)), CAT)
    fill_two_rounds(session)
    save_last_result(session)
    assert np.array_equal(tifffile.imread("two-filled.tif", key=0), CAT[:50])
    assert find_changed_pixels(tifffile.imread("two-filled.tif", key=1), CAT).sum() > 250
    assert_commands_reproduce(get_replay_commands(session), "two-filled.tif")


def test_format_command_line_for_windows_quotes_for_cmd():
    arguments = ["inpaint", r"C:\My scans\a&b.png", r"a b\%PATH%.png", "it's"]
    expected = r'''inpaint "C:\My scans\a&b.png" "a b\\"^%PATH^%.png "it's"'''
    assert format_command_line(arguments, for_windows=True) == expected


def test_format_command_line_for_posix_uses_single_quotes():
    arguments = ["inpaint", r"C:\My scans\a&b.png"]
    assert format_command_line(arguments, for_windows=False) == r"inpaint 'C:\My scans\a&b.png'"


@pytest.mark.slow
def test_batch_fill_skips_files_of_rounds_directory(session):
    fill_strokes(session, create_stroke(*LEFT_RECTANGLE))
    fill_strokes(
        session,
        create_stroke(*RIGHT_RECTANGLE),
        create_stroke(*RIGHT_RECTANGLE, stroke_type="guide", channelValues=[1, 2, 3]),
        create_stroke(*BOTTOM_RECTANGLE, stroke_type="source"),
    )
    save_last_result(session)
    assert_commands_reproduce(get_replay_commands(session), "cat-filled.png")
    assert len(run_cli("fill . -r --mask-rect 1,1,2,2 --method fmm -o out/").stdout.splitlines()) == 1


def test_original_png_does_not_use_infrared_channel_as_alpha(start_session):
    write_infrared_scan("scan.tif")
    session = start_session("scan.tif", mask=MaskSpec(channel=3))
    assert np.array_equal(load_image(io.BytesIO(session.image.original_png)), CAT)


# Saving


def test_save_result_after_undo_replaces_files_and_removes_stale_rounds(session):
    fill_two_rounds(session)
    save_last_result(session)
    round_masks = ["cat-rounds/1-mask.png", "cat-rounds/2-mask.png"]
    assert list_files() == ["cat-filled.png", "cat-mask.png", *round_masks, "cat.png"]
    assert np.count_nonzero(load_image("cat-mask.png")) == 150 + 144
    session.undo_edit()
    assert not get_replay_commands(session)
    save_last_result(session)
    assert list_files() == ["cat-filled.png", "cat-mask.png", "cat.png"]
    assert not Path("cat-rounds").exists()
    assert np.array_equal(load_image("cat-filled.png"), get_result_pixels(session))


def test_save_mask_does_not_replace_mask_of_saved_result(session):
    session.add_stroke(create_stroke(*LEFT_RECTANGLE))
    session.start_mask_save()
    wait_for_status(session)
    fill_strokes(session, create_stroke(*BOTTOM_RECTANGLE))
    assert save_last_result(session) == "saved cat-filled.png and cat-mask.png"
    session.add_stroke(create_stroke(*RIGHT_RECTANGLE))
    for _ in range(2):
        session.start_mask_save()
        assert wait_for_status(session) == "saved cat-2-mask.png"
    assert np.count_nonzero(load_image("cat-mask.png")) == 192
    assert np.count_nonzero(load_image("cat-2-mask.png")) == 192 + 144


@pytest.mark.slow
@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize(
    ("output", "foreign_name", "expected_output"),
    [(None, "cat-filled.png", "cat-filled-2.png"), ("x.png", "x.png", "x-2.png")],
)
@pytest.mark.parametrize(("was_saved", "expected_mask"), [(False, "cat-mask.png"), (True, "cat-2-mask.png")])
def test_save_result_keeps_output_written_by_another_program(
    start_session, output, foreign_name, expected_output, was_saved, expected_mask, overwrite
):
    save_image(CAT, "cat.png")
    session = start_session("cat.png", output, overwrite=overwrite)
    fill_strokes(session, create_stroke(*LEFT_RECTANGLE))
    if was_saved:
        save_last_result(session)
    Path(foreign_name).write_text("foreign")
    for _ in range(2):
        assert save_last_result(session) == f"saved {expected_output} and {expected_mask}"
    assert Path(foreign_name).read_text() == "foreign"
    assert_commands_reproduce(get_replay_commands(session), expected_output)


def test_save_result_keeps_masks_modified_by_another_program(session):
    fill_two_rounds(session)
    save_last_result(session)
    modified_paths = [Path("cat-mask.png"), Path("cat-rounds/2-mask.png")]
    for path in modified_paths:
        path.write_text("foreign")
    assert save_last_result(session) == "saved cat-filled.png, cat-2-mask.png and cat-2-rounds"
    assert [path.read_text() for path in modified_paths] == ["foreign", "foreign"]


def test_save_result_with_overwrite_replaces_initial_file(start_session):
    save_image(CAT, "cat.png")
    session = start_session("cat.png", "cat.png", overwrite=True)
    assert "replaces the original" in session.to_json()["notifications"][0]
    fill_strokes(session, create_stroke(*LEFT_RECTANGLE))
    save_last_result(session)
    assert np.array_equal(load_image("cat.png"), get_result_pixels(session))


def test_save_result_after_failure_can_be_repeated(start_session):
    save_image(CAT, "cat.png")
    Path("out").mkdir()
    session = start_session("cat.png", "out/x.png")
    fill_strokes(session, create_stroke(*LEFT_RECTANGLE))
    Path("out").rmdir()
    session.start_result_save(get_result_attempt(session).id)
    assert "no directory" in wait_for_status(session, is_error=True)
    assert session.describe_unsaved_work() == "the result"
    Path("out").mkdir()
    save_last_result(session)
    assert not session.describe_unsaved_work()


def test_save_result_with_stale_attempt_id_writes_nothing(session):
    fill_strokes(session, create_stroke(*LEFT_RECTANGLE))
    stale_attempt_id = get_result_attempt(session).id
    fill_strokes(session, create_stroke(*RIGHT_RECTANGLE))
    session.start_result_save(stale_attempt_id)
    assert "another tab" in wait_for_status(session, is_error=True)
    assert list_files() == ["cat.png"]
