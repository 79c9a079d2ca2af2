"""The contour model of `anneal`: it completes shapes in the style of the image, and declines textures."""

import io
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import inpaintkit
from inpaintkit.core.canvas import Canvas
from inpaintkit.core.raster import Raster
from inpaintkit.core.regions import Region
from inpaintkit.solvers.anneal.contour import (
    estimate_contour_statistics,
    fill_with_contour_model,
    get_contour_context_margin,
)
from inpaintkit.solvers.anneal.contour.contour_model import ContourModel
from inpaintkit.solvers.anneal.contour.curve_candidates import generate_curve_candidates
from inpaintkit.solvers.anneal.contour.edge_endpoints import fit_edge_endpoints
from inpaintkit.solvers.anneal.contour.hole_context import analyze_hole_context

from helpers.comparisons import compute_error_fraction
from helpers.synthetic_drawings import (
    BACKGROUND,
    BLACK,
    BLUE,
    RED,
    create_square_mask,
    define_disk,
    define_line,
    define_square,
    render_drawing,
)

HOLE_SIZES = [7, 16, 33, 64]
SCENE_HOLE = create_square_mask(96, 38, 38, 20)
SCENE_LAYERS = {
    "thin stroke": [(define_line(48, 47, 25, 1.5), BLACK)],
    "crossing strokes": [(define_line(48, 47, 25, 3), BLACK), (define_line(46, 49, 110, 3), BLACK)],
    "stroke over an edge": [(define_disk(48, 10, 38), RED), (define_line(48, 47, 20, 4), BLUE)],
    "outline": [(define_disk(70, 70, 33), BLACK), (define_disk(70, 70, 30.5), RED)],
    "overlap": [(define_disk(50, 20, 30), RED), (define_disk(78, 55, 30), BLUE)],
    "slanted corner": [
        (lambda y, x: (y - 45 > 0.4 * (x - 48)) & (x - 48 < -0.3 * (y - 45)), RED),
        (define_square(15, 80, 9), BLUE),
    ],
}
HOLE_SHAPES = {
    "blob": lambda y, x: np.hypot(y - 28, x - 28) < 11 + 3 * np.sin(5 * np.arctan2(y - 28, x - 28)),
    "scratch": define_line(40, 40, 60, 5),
    "ring": lambda y, x: abs(np.hypot(y - 28, x - 28) - 10) < 3,
    "close holes": lambda y, x: (abs(y - 24) < 7) & (abs(x - 34) < 20) & (x % 12 < 10),
}

parametrize_antialias = pytest.mark.parametrize("antialias", [False, True], ids=["aliased", "antialiased"])


def fill_contours(image, hole, **options):
    return inpaintkit.fill(image, hole, method="anneal", model="contour", **options)


def prepare_model_inputs(image, hole):
    """Return the crop around `hole`, and the contour statistics of `image`."""
    canvas = Canvas(Raster(image, hole))
    region = Region.from_mask(hole)
    crop = canvas.crop(region, get_contour_context_margin(region))
    return crop, estimate_contour_statistics(canvas, canvas, force=True)


def is_accepted_by_model(image, hole):
    crop, statistics = prepare_model_inputs(image, hole)
    return fill_with_contour_model(crop, statistics, np.random.default_rng(0)) is not None


def create_corner_scene(hole_size, distant_rounding, masked_rounding):
    """Return a drawing, and a hole over the only visible corner of one square. Two complete squares lie far from it."""
    image = render_drawing(
        256,
        (define_square(-120.5, -120.5, 190, masked_rounding), RED),
        (define_square(189.5, 59.5, 50, distant_rounding), BLUE),
        (define_square(139.5, 189.5, 55, distant_rounding), RED),
    )
    hole_start = 70 - 3 * hole_size // 4
    return image, create_square_mask(256, hole_start, hole_start, hole_size)


def create_crossing_strokes_model(seed):
    image = render_drawing(96, *SCENE_LAYERS["crossing strokes"], antialias=True)
    crop, statistics = prepare_model_inputs(image, SCENE_HOLE)
    context = analyze_hole_context(crop, statistics)
    endpoints = fit_edge_endpoints(context, max_count=8)
    candidates = generate_curve_candidates(endpoints, context, statistics.angle_pair_costs)
    return ContourModel(candidates, endpoints.side_labels, context, np.random.default_rng(seed))


@pytest.mark.parametrize("hole_size", HOLE_SIZES)
def test_contour_fill_corner_among_squares_is_exact(hole_size):
    image = render_drawing(200, (define_square(89.5, 89.5, 50), RED), (define_square(169.5, 169.5, 20), BLUE))
    hole_start = 40 - hole_size // 2
    hole = create_square_mask(200, hole_start, hole_start, hole_size)
    assert np.array_equal(fill_contours(image, hole), image)


@pytest.mark.slow
@parametrize_antialias
@pytest.mark.parametrize("hole_size", HOLE_SIZES)
def test_contour_fill_arc_among_disks_is_round(hole_size, antialias):
    radius = 24 + hole_size // 2
    layers = [(define_disk(90, 90, radius), RED), (define_disk(170, 170, 22), BLUE)]
    image = render_drawing(200, *layers, antialias=antialias)
    hole_start = round(90 - radius / 2**0.5 - hole_size / 2)
    hole = create_square_mask(200, hole_start, hole_start, hole_size)
    assert compute_error_fraction(fill_contours(image, hole), image, hole) <= 0.03


@pytest.mark.slow
@pytest.mark.parametrize("hole_size", [16, 32, 64])
@pytest.mark.parametrize("rounding_fraction", [0, 0.4, 0.6])
def test_contour_fill_corner_follows_rounding_of_distant_shapes(hole_size, rounding_fraction):
    rounding = rounding_fraction * hole_size
    truth, hole = create_corner_scene(hole_size, rounding, masked_rounding=rounding)
    sharp_image, _ = create_corner_scene(hole_size, rounding, masked_rounding=0)
    assert np.array_equal(truth[~hole], sharp_image[~hole])
    fill_error = compute_error_fraction(fill_contours(truth, hole), truth, hole)
    assert fill_error <= compute_error_fraction(sharp_image, truth, hole) / 2


def test_contour_fill_corner_follows_rounding_of_reference():
    sharp_image, hole = create_corner_scene(32, distant_rounding=0, masked_rounding=0)
    rounded_image, _ = create_corner_scene(32, distant_rounding=18, masked_rounding=18)
    filled = fill_contours(sharp_image, hole, reference=rounded_image)
    assert compute_error_fraction(filled, rounded_image, hole) < 0.02


@pytest.mark.slow
@parametrize_antialias
@pytest.mark.parametrize("scene_name", SCENE_LAYERS)
def test_contour_fill_restores_scene_with_matching_antialiasing(scene_name, antialias):
    image = render_drawing(96, *SCENE_LAYERS[scene_name], antialias=antialias)
    filled = fill_contours(image, SCENE_HOLE)
    assert compute_error_fraction(filled, image, SCENE_HOLE) < 0.025
    has_blended_colors = len(np.unique(filled[SCENE_HOLE], axis=0)) > 3
    assert has_blended_colors == antialias


@pytest.mark.parametrize("shape_name", HOLE_SHAPES)
def test_contour_fill_irregular_hole_restores_disk(shape_name):
    image = render_drawing(96, (define_disk(52, 52, 34), RED), antialias=True)
    y, x = np.indices((96, 96))
    hole = HOLE_SHAPES[shape_name](y, x)
    assert compute_error_fraction(fill_contours(image, hole), image, hole) < 0.01


@pytest.mark.parametrize("shape", [define_line(8, 40, 60, 9), define_disk(35, 40, 28)], ids=["leaving", "passing"])
def test_contour_fill_hole_on_border_restores_shape(shape):
    image = render_drawing(80, (shape, BLUE), antialias=True)
    hole = create_square_mask(80, 0, 28, 22)
    assert compute_error_fraction(fill_contours(image, hole), image, hole) < 0.02


def test_contour_fill_interpolates_shading():
    y, x = np.indices((96, 96))
    shading = 0.55 + 0.003 * x + 0.0015 * y
    drawing = render_drawing(96, (define_disk(60, 60, 30), RED), antialias=True)
    image = np.rint(drawing * shading[..., None]).astype(np.uint8)
    hole = create_square_mask(96, 27, 27, 24)
    assert np.abs(fill_contours(image, hole).astype(int) - image)[hole].mean() < 1


def test_contour_fill_with_jpeg_noise_restores_edge():
    truth = render_drawing(96, (define_disk(56, 56, 30), BLUE), antialias=True)
    jpeg_file = io.BytesIO()
    Image.fromarray(truth).save(jpeg_file, "JPEG", quality=75)
    image = np.array(Image.open(jpeg_file))
    hole = create_square_mask(96, 25, 25, 20)
    assert is_accepted_by_model(image, hole)
    assert compute_error_fraction(fill_contours(image, hole), truth, hole) < 0.02


@pytest.mark.slow
def test_contour_fill_large_sparse_image_learns_from_distant_shapes():
    scene, scene_hole = create_corner_scene(32, distant_rounding=18, masked_rounding=18)
    image = np.full((1300, 1300, 3), BACKGROUND, np.uint8)
    image[:100, :100] = scene[:100, :100]
    image[1115:1296, 1040:1296] = scene[75:]
    hole = np.pad(scene_hole, (0, 1300 - 256))
    assert compute_error_fraction(fill_contours(image, hole), image, hole) < 0.02


def test_contour_fill_annealing_reduces_error():
    image = render_drawing(96, *SCENE_LAYERS["outline"])
    annealed_error = compute_error_fraction(fill_contours(image, SCENE_HOLE), image, SCENE_HOLE)
    single_step_error = compute_error_fraction(fill_contours(image, SCENE_HOLE, steps=1), image, SCENE_HOLE)
    assert annealed_error < single_step_error / 4


def test_contour_fill_trace_shows_decreasing_energy_and_acceptance():
    trace_rows = []
    fill_contours(render_drawing(96, *SCENE_LAYERS["outline"]), SCENE_HOLE, trace=trace_rows.append)
    assert trace_rows[-1]["energy"] < trace_rows[0]["energy"]
    early_acceptance, _, late_acceptance = np.array_split([row["acceptance"] for row in trace_rows[1:]], 3)
    assert late_acceptance.mean() < early_acceptance.mean() < 1


@pytest.mark.slow
@given(
    height=st.integers(1, 24),
    width=st.integers(2, 24),
    channel_count=st.integers(1, 5),
    block_size=st.integers(1, 4),
    seed=st.integers(0, 999),
)
def test_contour_fill_small_image_with_nodata_is_finite(height, width, channel_count, block_size, seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=(height, width)).repeat(block_size, axis=0).repeat(block_size, axis=1)
    colors = rng.random((3, channel_count))
    image = colors[labels[:height, :width]]
    hole = rng.random((height, width)) < 0.3
    hole[0, :2] = False, True
    nodata_mask = rng.random((height, width)) < 0.05
    nodata_mask[0, 0] = False
    image[nodata_mask] = np.nan
    assert np.isfinite(fill_contours(image, hole, steps=50)[hole]).all()


def test_estimate_contour_statistics_of_texture_returns_none():
    texture = ndimage.gaussian_filter(np.random.default_rng(0).random((96, 96, 3)), (2, 2, 0))
    canvas = Canvas(Raster(texture, create_square_mask(96, 40, 40, 10)))
    assert estimate_contour_statistics(canvas, canvas) is None


def test_estimate_contour_statistics_of_drawing_keeps_edge_width_after_pickling():
    drawing = render_drawing(96, (define_disk(48, 48, 30), RED), antialias=True)
    canvas = Canvas(Raster(drawing, create_square_mask(96, 40, 40, 10)))
    statistics = pickle.loads(pickle.dumps(estimate_contour_statistics(canvas, canvas)))
    assert statistics.edge_width == pytest.approx(1, abs=0.15)


def test_contour_model_accepts_overlapping_shapes():
    assert is_accepted_by_model(render_drawing(96, *SCENE_LAYERS["overlap"]), SCENE_HOLE)


def test_contour_model_declines_random_dots():
    dots = np.random.default_rng(0).random((32, 32)).repeat(3, axis=0).repeat(3, axis=1) < 0.5
    assert not is_accepted_by_model(render_drawing(96, (lambda y, x: dots, BLACK)), SCENE_HOLE)


def test_contour_model_declines_hatching():
    assert not is_accepted_by_model(render_drawing(96, (lambda y, x: (x + y) % 5 < 2, BLACK)), SCENE_HOLE)


@pytest.mark.parametrize("seed", range(3))
def test_contour_model_move_returns_energy_change(seed):
    model = create_crossing_strokes_model(seed)
    reference_model = create_crossing_strokes_model(seed)
    state = model.create_initial_state()
    energy = sum(reference_model.evaluate_state(state))
    for _ in range(300):
        energy += model.move(state)
        assert energy == pytest.approx(sum(reference_model.evaluate_state(state)))


@pytest.mark.parametrize("seed", range(3))
def test_contour_model_move_keeps_endpoint_links_symmetric(seed):
    model = create_crossing_strokes_model(seed)
    state = model.create_initial_state()
    for _ in range(300):
        model.move(state)
        mates = model.energy_tables.mates[state[0]]
        linked_endpoints = np.flatnonzero(mates >= 0)
        assert np.array_equal(mates[mates[linked_endpoints]], linked_endpoints)
