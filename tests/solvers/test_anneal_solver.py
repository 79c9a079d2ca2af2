"""How `anneal` validates its options, selects a model for each hole, and uses worker processes."""

import multiprocessing
import sys

import numpy as np
import pytest

import inpaintkit
from inpaintkit.solvers.anneal import solver
from inpaintkit.solvers.anneal.pixel_model import fill_with_pixel_model

from helpers.sample_images import create_hole_mask
from helpers.solver_inputs import create_corner_image
from helpers.synthetic_drawings import create_square_mask

CHILD_TIMEOUT_SECONDS = 120
TWO_HOLE_MASK = create_square_mask(40, 3, 3, 6) | create_square_mask(40, 25, 20, 5)


@pytest.mark.parametrize("options", [{"model": "contour", "init": "random"}, {"t_max": 1, "t_min": 2}])
def test_anneal_contradictory_options_raise_option_error(options):
    image, hole = create_corner_image(3)
    with pytest.raises(inpaintkit.OptionError):
        inpaintkit.fill(image, hole, method="anneal", **options)


@pytest.mark.parametrize("model", ["contour", "pixel"])
@pytest.mark.parametrize("options", [{"t_max": 0.01}, {"t_min": 50}])
def test_anneal_single_temperature_option_does_not_increase_temperature(model, options):
    y, x = np.indices((64, 64))
    hole = (abs(y - 30) < 5) & (abs(x - 30) < 5)
    trace_rows = []
    inpaintkit.fill((y > 30) & (x > 30), hole, method="anneal", model=model, trace=trace_rows.append, **options)
    assert trace_rows[-1]["temperature"] <= trace_rows[0]["temperature"]


def test_anneal_drawing_uses_pixel_model_only_for_textured_hole(monkeypatch):
    corner_image, _ = create_corner_image(7)
    image = np.pad(corner_image, [(0, 0), (0, 200)])
    image[:, 100:180] = np.indices((len(image), 80))[1] // 10 % 2 * 255  # Enough flat color to make it a drawing.
    image[:, -72:] = np.tile(np.random.default_rng(0).integers(0, 255, (8, 8)), (9, 9))
    corner_hole = create_hole_mask(image.shape, np.s_[12:20, 12:20])
    texture_hole = create_hole_mask(image.shape, np.s_[30:42, 230:242])
    pixel_model_pieces = []

    def record_piece(piece, *args, **kwargs):
        pixel_model_pieces.append(piece)
        return fill_with_pixel_model(piece, *args, **kwargs)

    monkeypatch.setattr(solver, "fill_with_pixel_model", record_piece)
    filled = inpaintkit.fill(image, corner_hole | texture_hole, method="anneal")
    assert np.abs(filled - image.astype(int)).max() < 26
    assert [piece.crop.hole.sum() for piece in pixel_model_pieces] == [12 * 12]


@pytest.mark.slow
def test_anneal_worker_processes_match_serial_run(monkeypatch):
    monkeypatch.setattr(solver, "MIN_PARALLEL_PIXELS", 0)
    image = np.random.default_rng(0).random((40, 40))
    options = {"method": "anneal", "model": "pixel"}
    serial_trace = []
    parallel_trace = []
    progress_fractions = []
    serial_fill = inpaintkit.fill(image, TWO_HOLE_MASK, jobs=1, trace=serial_trace.append, **options)
    parallel_fill = inpaintkit.fill(
        image, TWO_HOLE_MASK, jobs=2, trace=parallel_trace.append, progress=progress_fractions.append, **options
    )
    assert np.array_equal(serial_fill, parallel_fill)
    assert serial_trace == parallel_trace
    assert [row["step"] for row in serial_trace].count(0) == 2
    assert progress_fractions == [36 / 61, 1]


@pytest.mark.slow
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_anneal_worker_processes_run_in_parent_then_in_forked_child(monkeypatch):
    monkeypatch.setattr(solver, "MIN_PARALLEL_PIXELS", 0)
    truth = np.full((40, 40), 7, np.uint8)

    def check_parallel_fill():
        filled = inpaintkit.fill(truth * ~TWO_HOLE_MASK, TWO_HOLE_MASK, method="anneal", model="contour", jobs=2)
        assert np.array_equal(filled, truth)

    check_parallel_fill()
    child = multiprocessing.get_context("fork").Process(target=check_parallel_fill)
    child.start()
    child.join(CHILD_TIMEOUT_SECONDS)
    child.kill()
    assert child.exitcode == 0


def test_anneal_in_daemon_process_fills_without_workers(monkeypatch):
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)
    monkeypatch.setitem(sys.modules, "loky", None)  # Importing it now raises ImportError.
    y, x = np.indices((150, 150))
    hole = (y % 10 == 0) & (x % 10 == 0)
    assert inpaintkit.fill(np.ones(hole.shape, bool), hole, method="anneal", jobs=2).all()
