"""The properties that every method must have."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import inpaintkit
from inpaintkit.solvers import METHODS

from helpers.sample_images import create_hole_mask

METHOD_VARIANTS = [{"method": name} for name in METHODS] + [{"method": "vb", "basis": "plane"}]
DTYPES = [bool, "u1", "i1", "u2", ">u2", "i2", "i4", "u8", "i8", "f2", "f4", "f8"]


@pytest.fixture(params=METHOD_VARIANTS, ids=lambda options: "-".join(options.values()), scope="module")
def fill(request):
    """Return `inpaintkit.fill`, bound to each method variant in turn."""
    return partial(inpaintkit.fill, **request.param)


def create_wave_image(shape):
    """Return noisy waves in 0..1, of `shape` H×W or H×W×C."""
    y, x = np.indices(shape[:2])
    waves = 0.5 + 0.3 * np.sin(x / 3) * np.cos(y / 5)
    if len(shape) == 3:
        waves = waves[..., None]
    return waves + 0.1 * np.random.default_rng(0).random(shape)


@pytest.mark.slow
@settings(max_examples=15)
@given(
    shape=st.tuples(st.integers(1, 20), st.integers(2, 20), st.sampled_from([1, 2, 3, 5])),
    dtype=st.sampled_from(DTYPES),
    hole_fraction=st.sampled_from([0.05, 0.5, 1.0]),
    seed=st.integers(0, 99),
)
def test_fill_writes_only_hole_and_reads_only_known_pixels(fill, shape, dtype, hole_fraction, seed):
    rng = np.random.default_rng(seed)
    image = (rng.integers(0, 3, shape) * 40).astype(dtype)
    is_float = image.dtype.kind == "f"
    hole = rng.random(shape[:2]) < hole_fraction
    hole.flat[:2] = True, False
    corrupted = image.copy()
    corrupted[hole] = np.nan if is_float else 1
    image.flags.writeable = False
    hole.flags.writeable = False

    filled = fill(image, hole)

    assert filled.shape == image.shape
    assert filled.dtype == image.dtype
    assert filled[~hole].tobytes() == image[~hole].tobytes()
    assert np.isfinite(filled).all()
    if is_float:
        hole_values = fill(image, hole, content="picture")[hole]
        assert hole_values.min() >= image[~hole].min()
        assert hole_values.max() <= image[~hole].max()
    assert np.array_equal(fill(corrupted, hole), filled)


@pytest.mark.slow
@pytest.mark.parametrize("value", [np.uint8(128), np.float32(0.1), np.int64(2**63 - 1), np.float64(-1e-300), np.True_])
def test_fill_constant_image_is_exact_at_every_border(fill, value):
    left_hole = create_hole_mask((30, 30), np.s_[:, :16])
    for rotation_count in range(4):
        hole = np.rot90(left_hole, rotation_count)
        image = np.where(hole, 0, value).astype(value.dtype)
        assert (fill(image, hole) == value).all()


@pytest.mark.slow
@pytest.mark.parametrize(("gain", "offset"), [(2.0**-20, 0), (2.0**20, 0), (1, 2.0**30)])
@pytest.mark.parametrize("content", ["picture", "measurement"])
def test_fill_commutes_with_gain_and_offset(fill, gain, offset, content):
    image = np.rint(create_wave_image((32, 32)) * 256)
    hole = create_hole_mask(image.shape, np.s_[12:18, 10:16])
    expected = fill(image, hole, content=content)
    scaled_fill = fill(image * gain + offset, hole, content=content)
    assert np.allclose((scaled_fill - offset) / gain, expected, atol=1e-3)


def test_fill_continues_ramp(fill):
    ramp = np.tile(np.linspace(0, 1, 64, dtype=np.float32), (64, 1))
    hole = create_hole_mask(ramp.shape, np.s_[22:42, 22:42])
    assert np.abs(fill(ramp, hole) - ramp).max() < 0.05


@pytest.mark.parametrize("nodata_value", [np.nan, np.inf, -9999.0])
def test_fill_unmasked_nodata_is_neither_changed_nor_read(fill, nodata_value):
    truth = create_wave_image((32, 32))
    image = truth.copy()
    image[8:18, 16:20] = nodata_value
    hole = create_hole_mask(image.shape, np.s_[10:16, 10:16])
    filled = fill(image, hole, nodata=-9999)
    assert np.array_equal(filled[~hole], image[~hole], equal_nan=True)
    assert np.abs(filled - truth)[hole].max() < 0.17  # Reading nodata as the lowest value gives over 0.22.


def test_fill_hole_surrounded_by_nodata_uses_distant_pixels(fill):
    image = np.full((20, 200), np.nan)
    image[:, :3] = 7
    hole = create_hole_mask(image.shape, np.s_[8:11, 190:193])
    assert (fill(image, hole)[hole] == 7).all()


def test_fill_never_writes_nodata_value(fill):
    image = np.tile(np.arange(-8, 9, dtype=np.int16), (12, 1))
    assert (fill(image, image == 0, nodata=0) != 0).all()


def test_fill_ignores_colors_of_transparent_pixels(fill):
    image = np.full((24, 24, 4), (200, 30, 30, 255), np.uint8)
    image[:, 12:] = (0, 255, 0, 0)
    hole = create_hole_mask((24, 24), np.s_[9:15, 8:14])
    filled = fill(image, hole, alpha=True)
    alpha = filled[..., 3]
    assert (filled[hole & (alpha > 0)][:, :3] == (200, 30, 30)).all()
    assert alpha[12, 8] > 200
    assert alpha[12, 13] < 100


@pytest.mark.slow
def test_fill_is_independent_of_jobs(fill):
    image = create_wave_image((40, 1100, 3))
    hole = np.zeros(image.shape[:2], bool)
    hole[5:13, 40:48] = True
    hole[20:28, 508:516] = True
    hole[7:35, 1000:1028] = True
    assert np.array_equal(fill(image, hole, jobs=1, seed=3), fill(image, hole, jobs=3, seed=3))


def test_fill_progress_increases_to_one(fill):
    hole = create_hole_mask((32, 32), np.s_[10:15, 10:15])
    progress_fractions = []
    fill(create_wave_image(hole.shape), hole, progress=progress_fractions.append)
    assert progress_fractions == sorted(progress_fractions)
    assert progress_fractions[-1] == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "sentinel", [np.finfo("f4").min, np.finfo("f8").min, np.float32(9.96921e36), np.int32(-(2**31))]
)
def test_fill_undeclared_nodata_sentinel_does_not_affect_normalization(fill, sentinel):
    hole = create_hole_mask((32, 96), np.s_[10:16, 10:16])
    for truth in (create_wave_image(hole.shape) * 100 + 100, np.full(hole.shape, 100)):
        image = truth.astype(sentinel.dtype)
        image[:, 17:] = sentinel
        assert np.abs(fill(image, hole)[hole] - truth[hole]).max() <= np.ptp(truth) / 2
