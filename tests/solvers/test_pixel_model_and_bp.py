"""The two methods that minimize a Markov random field: the pixel model of `anneal`, and `bp`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import inpaintkit
from inpaintkit.solvers.anneal.pixel_model import PixelModel
from inpaintkit.solvers.anneal.simanneal_adapter import CoolingSchedule, run_annealing
from inpaintkit.solvers.bp.min_sum import minimize_energy

from helpers.markov_fields import create_markov_field, find_min_energy
from helpers.sample_images import create_hole_mask
from helpers.solver_inputs import create_corner_image
from helpers.synthetic_drawings import create_square_mask

parametrize_method = pytest.mark.parametrize(
    "options", [{"method": "anneal", "model": "pixel"}, {"method": "bp"}], ids=["pixel", "bp"]
)


@pytest.mark.slow
@pytest.mark.parametrize("use_patch_moves", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_pixel_model_annealing_finds_brute_force_optimum(seed, use_patch_moves):
    rng = np.random.default_rng(seed)
    field = create_markov_field(rng, create_square_mask(7, 2, 2, 3), label_count=2)
    model = PixelModel(field, rng, use_patch_moves)
    schedule = CoolingSchedule(step_count=20_000, t_max=10, t_min=0.5)
    best_labels, energy = run_annealing(model, np.zeros((7, 7), np.uint8), schedule, seed)
    assert energy == pytest.approx(field.compute_energy(best_labels))
    assert find_min_energy(field) == pytest.approx(field.compute_energy(best_labels))


@given(seed=st.integers(0, 1000), label_count=st.integers(2, 3), is_vertical=st.booleans())
def test_min_sum_on_chain_finds_brute_force_optimum(seed, label_count, is_vertical):
    hole = create_hole_mask((4, 10), np.s_[0, 2:8])  # On the border, so that one row of cells touches it.
    field = create_markov_field(np.random.default_rng(seed), hole.T if is_vertical else hole, label_count)
    labels = minimize_energy(field, sweep_count=20)
    assert field.compute_energy(labels) == pytest.approx(find_min_energy(field))


@parametrize_method
@pytest.mark.parametrize("hole_size", [3, 7, 16])
def test_fill_restores_corner_exactly(options, hole_size):
    image, hole = create_corner_image(hole_size)
    assert np.array_equal(inpaintkit.fill(image, hole, **options), image)


@parametrize_method
def test_fill_copies_pattern_from_mirror_image(options):
    left_half = np.random.default_rng(0).integers(0, 2, (10, 6, 3), np.uint8).repeat(6, 0).repeat(6, 1) * 255
    image = np.hstack([left_half, left_half[:, ::-1]])
    hole = create_hole_mask(image.shape[:2], np.s_[20:34, 10:24])
    assert np.array_equal(inpaintkit.fill(image, hole, **options), image)


@parametrize_method
def test_fill_restores_unique_pattern_only_with_reference(options):
    image = np.random.default_rng(0).integers(0, 2, (8, 8), np.uint8).repeat(5, 0).repeat(5, 1) * 255
    hole = create_square_mask(40, 12, 12, 16)
    assert np.array_equal(inpaintkit.fill(image, hole, reference=np.pad(image, 9), **options), image)
    assert not np.array_equal(inpaintkit.fill(image, hole, **options), image)


@parametrize_method
@pytest.mark.parametrize("slope", [(0, 1), (1, 1), (1, 0.3)])
def test_fill_restores_ramp(options, slope):
    ramp = np.tensordot(slope, np.indices((64, 64)), 1)
    filled = inpaintkit.fill(ramp, create_square_mask(64, 22, 22, 20), **options)
    assert np.abs(filled - ramp).max() < 0.02 * ramp.max()


@parametrize_method
@pytest.mark.parametrize("shape", [(1, 9, 1), (9, 1, 2), (2, 2, 3), (30, 30, 5)])
def test_fill_small_mostly_masked_image_uses_known_color(options, shape):
    truth = np.broadcast_to(np.arange(shape[2]) + 7.0, shape).copy()
    hole = np.random.default_rng(0).random(shape[:2]) < 0.7
    hole[0, 0] = False
    hole[-1, -1] = True
    corrupted = truth.copy()
    corrupted[shape[0] // 2, shape[1] // 2] = np.nan
    assert np.array_equal(inpaintkit.fill(corrupted, hole, **options)[hole], truth[hole])


@pytest.mark.parametrize("method", ["anneal", "bp"])
def test_fill_thick_hole_raises_input_error(method):
    with pytest.raises(inpaintkit.InputError, match=rf"method {method} .* 160 px; use method patch"):
        inpaintkit.fill(np.zeros((200, 200)), create_square_mask(200, 10, 10, 170), method=method)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("options", [{}, {"features": "magnitude,angle", "moves": "pixel"}], ids=["patches", "hsu"])
def test_pixel_model_random_init_restores_corner(options, seed):
    image, hole = create_corner_image(7)
    assert np.array_equal(inpaintkit.fill(image, hole, method="anneal", init="random", seed=seed, **options), image)


def test_paper_preset_cools_logarithmically_from_10000():
    image, hole = create_corner_image(3)
    trace_rows = []
    filled = inpaintkit.fill(image, hole, method="anneal", preset="paper", steps=100, trace=trace_rows.append)
    assert set(filled[hole]) <= {0, 255}
    assert [row["temperature"] for row in trace_rows[1:]] == pytest.approx(10_000 / np.log2(np.arange(2, 102)))
    assert trace_rows[0]["energy"] < 0  # −V, where V sums frequencies.


def test_paper_preset_t_max_overrides_initial_temperature():
    image, hole = create_corner_image(3)
    trace_rows = []
    inpaintkit.fill(image, hole, method="anneal", preset="paper", steps=100, t_max=5, trace=trace_rows.append)
    assert trace_rows[0]["temperature"] == 5
