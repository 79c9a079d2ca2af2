"""`detect.find` on synthetic dust, scratches, cracks, sensor spots and hot pixels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage
from skimage import data, draw, transform

from inpaintkit import OptionError, detect, fill
from inpaintkit.core.raster import Raster
from inpaintkit.detect import find_in_raster, input_pyramid

PHOTO = data.stereo_motorcycle()[0][80:380, 200:560]  # Not in the network's training set.
PHOTO_SHAPE = PHOTO.shape[:2]
SKY_SHAPE = (300, 400)
KINDS = detect.KIND.choices
BLACK = 0
WHITE = 255


def create_dust_mask():
    """Return a mask of small ellipses for `PHOTO`."""
    rng = np.random.default_rng(0)
    mask = np.zeros(PHOTO_SHAPE, bool)
    for center in rng.uniform(0, PHOTO_SHAPE, (70, 2)):
        radii = rng.uniform(1.5, 4.5, 2)
        rotation = rng.uniform(0, 3)
        mask[draw.ellipse(*center, *radii, PHOTO_SHAPE, rotation)] = True
    return mask


def create_curve_mask():
    """Return a mask of thin Bézier curves for `PHOTO`."""
    mask = np.zeros(PHOTO_SHAPE, bool)
    for control_points in np.random.default_rng(0).integers(0, PHOTO_SHAPE, (6, 3, 2)):
        mask[draw.bezier_curve(*control_points.ravel(), 1, PHOTO_SHAPE)] = True
    return ndimage.binary_dilation(mask)


def create_damaged_photo(mask, color):
    return np.where(mask[..., None], np.uint8(color), PHOTO)


def create_sky(shape=SKY_SHAPE):
    """Return soft RGB clouds with some noise, as floats from about 100 to 220."""
    rng = np.random.default_rng(0)
    clouds = transform.resize(rng.normal(0, 12, (5, 6)), shape, order=3)
    brightness = clouds + np.linspace(120, 200, shape[0])[:, None]
    return brightness[..., None] * [0.85, 0.9, 1] + rng.normal(0, 1.5, (*shape, 3))


def create_speck_opacity(count=40, seed=1, shape=SKY_SHAPE):
    """Return the opacity, from 0 to 1, of `count` small, soft specks."""
    rows, columns = np.random.default_rng(seed).integers(8, np.subtract(shape, 8), (count, 2)).T
    impulses = np.zeros(shape)
    impulses[rows, columns] = 1
    return (5 * ndimage.gaussian_filter(impulses, 0.9)).clip(0, 1)


def blend_color(image, opacity, color):
    """Return `image` as uint8, with `color` composited over it at the H×W `opacity`."""
    return np.rint(image + opacity[..., None] * (color - image.astype(float))).astype(np.uint8)


def resize_plane(plane, width, height):
    return np.array(Image.fromarray(np.float32(plane)).resize((width, height)))


def compute_photo_mse(image):
    return np.square(image - PHOTO.astype(float)).mean()


@pytest.fixture
def dust_and_scratch():
    """Return a sky with white dust and a white scratch, and the mask of each."""
    dust_opacity = create_speck_opacity()
    scratch_opacity = np.zeros(SKY_SHAPE)
    scratch_opacity[150, 60:340] = 0.6 + 0.2 * np.sin(np.arange(280) / 5)
    image = blend_color(create_sky(), np.maximum(dust_opacity, scratch_opacity), WHITE)
    return image, dust_opacity > 0.5, scratch_opacity > 0


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "create_mask"), [("dust", create_dust_mask), ("scratches", create_curve_mask)])
@pytest.mark.parametrize("color", [WHITE, (238, 235, 228), BLACK])
def test_find_opaque_damage_gives_fill_with_8_db_gain(kind, create_mask, color):
    damaged = create_damaged_photo(create_mask(), color)
    filled = fill(damaged, detect.find(damaged, kind), method="fmm")
    assert 10 * np.log10(compute_photo_mse(damaged) / compute_photo_mse(filled)) >= 8


@pytest.mark.slow
@pytest.mark.parametrize("color", [BLACK, WHITE])
def test_find_dust_detects_faint_specks(color):
    opacity = create_speck_opacity()
    detected = detect.find(blend_color(create_sky(), 0.4 * opacity, color), "dust")
    assert detected[opacity > 0.5].mean() > 0.9
    assert detected[opacity == 0].mean() < 0.001


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_find_clean_photo_detects_almost_nothing(kind):
    assert detect.find(PHOTO, kind).mean() < 0.001


@pytest.mark.slow
def test_find_dust_ignores_scratch(dust_and_scratch):
    image, dust_mask, scratch_mask = dust_and_scratch
    detected = detect.find(image, "dust")
    assert detected[dust_mask].mean() > 0.9
    assert detected[scratch_mask].mean() < 0.1


@pytest.mark.slow
def test_find_scratches_ignores_dust(dust_and_scratch):
    image, dust_mask, scratch_mask = dust_and_scratch
    detected = detect.find(image, "scratches")
    assert detected[scratch_mask].mean() > 0.9
    assert detected[dust_mask].mean() < 0.1


@pytest.mark.slow
def test_find_in_raster_two_kinds_gives_union(dust_and_scratch):
    image, _, _ = dust_and_scratch
    detected = find_in_raster(Raster(image), ["dust", "scratches"], sensitivity=0.5, marks="auto", jobs=1)
    assert np.array_equal(detected, detect.find(image, "dust") | detect.find(image, "scratches"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("polarity", "light_recall", "dark_recall"), [("auto", 0, 1), ("light", 1, 0), ("dark", 0, 1), ("both", 1, 1)]
)
def test_find_marks_option_overrides_majority_polarity(polarity, light_recall, dark_recall):
    light_opacity = create_speck_opacity(8)
    dark_opacity = create_speck_opacity(80, seed=2)
    image = blend_color(blend_color(create_sky(), dark_opacity, BLACK), light_opacity, WHITE)
    detected = detect.find(image, "dust", marks=polarity)
    assert detected[light_opacity > 0.5].mean() == pytest.approx(light_recall, abs=0.2)
    assert detected[dark_opacity > 0.5].mean() == pytest.approx(dark_recall, abs=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("contrast", [-40, 40])
def test_find_cracks_detects_cracks_but_not_edges(contrast):
    rng = np.random.default_rng(0)
    background = rng.normal(80, 3, PHOTO_SHAPE)
    background[:, 180:] += 90
    # The cracks are the borders of a warped Voronoi diagram.
    displacements = ndimage.gaussian_filter(rng.normal(0, 20, (2, *PHOTO_SHAPE)), (0, 4, 4))
    coordinates = np.indices(PHOTO_SHAPE) + displacements
    cell_centers = rng.uniform(0, 360, (2, 1, 1, 60))
    cell_labels = np.linalg.norm(coordinates[..., None] - cell_centers, axis=0).argmin(axis=-1)
    crack_mask = ndimage.maximum_filter(cell_labels, 2) != ndimage.minimum_filter(cell_labels, 2)

    detected = detect.find(background + contrast * crack_mask, "cracks")

    assert detected[crack_mask].mean() > 0.9
    assert detected[~ndimage.binary_dilation(crack_mask, iterations=3)].mean() < 0.005


@pytest.mark.slow
@pytest.mark.parametrize("radius", [4, 7, 16])
def test_find_spots_covers_shadows_of_4_to_15_percent(radius):
    shape = (450, 600)
    rows, columns = np.indices(shape)
    centers = [(y, x) for y in range(75, 450, 150) for x in range(75, 600, 150)]
    profiles = np.array([0.5 ** (np.hypot(rows - y, columns - x) / radius) ** 3 for y, x in centers])
    opacity = np.tensordot(np.linspace(0.04, 0.15, len(centers)), profiles, 1)
    detected = detect.find(blend_color(create_sky(shape), opacity, BLACK), "spots")
    assert detected[opacity > 0.015].all()
    assert detected[opacity < 1e-6].mean() < 0.005


def test_find_spots_ignores_nearly_opaque_disk():
    disk = np.hypot(*np.ogrid[-150:150, -200:200]) < 7
    image = blend_color(create_sky(), ndimage.gaussian_filter(0.9 * disk, 1.5), BLACK)
    assert not detect.find(image, "spots").any()


def test_find_hot_pixels_marks_only_affected_channel():
    index = tuple(np.random.default_rng(0).integers(0, PHOTO.shape, (200, 3)).T)
    is_hot = np.zeros(PHOTO.shape, bool)
    is_hot[index] = PHOTO[index] < 195
    image = PHOTO.copy()
    image[is_hot] = WHITE
    detected = detect.find(image, "hot-pixels")
    assert detected[is_hot].mean() >= 0.95
    assert detected[is_hot.any(axis=2)].sum() <= 1.02 * is_hot.sum()


@pytest.mark.slow
@pytest.mark.parametrize("star_fwhm", [1.5, 2, 4])
@pytest.mark.parametrize(("polarity", "defect_offset"), [("auto", 300), ("dark", -300)])
def test_find_hot_pixels_ignores_stars(star_fwhm, polarity, defect_offset):
    rng = np.random.default_rng(0)
    intensity = np.full((200, 200), 400.0)
    rows, columns = np.indices(intensity.shape)
    star_centers = np.mgrid[10:200:20, 10:200:20].reshape(2, -1).T + rng.random((100, 2))
    for y, x in star_centers:
        profile = 0.5 ** (2 * np.hypot(rows - y, columns - x) / star_fwhm) ** 2
        intensity += np.exp(rng.uniform(4, 10)) * profile
    is_defective = (rows % 20 == 0) & (columns % 20 == 0)
    frame = (rng.poisson(intensity) + defect_offset * is_defective).astype(np.uint16)

    detected = detect.find(frame, "hot-pixels", marks=polarity)

    assert detected[is_defective].mean() >= 0.95
    assert not detected[~is_defective].any()


@pytest.mark.slow
@pytest.mark.parametrize(
    "rescale",
    [lambda image: image * np.uint16(16), lambda image: image * 1e-9, lambda image: image.astype(np.int32) - 500],
    ids=["uint16", "small floats", "negative int32"],
)
def test_find_is_invariant_to_value_scale(rescale):
    image = create_damaged_photo(create_dust_mask(), WHITE)
    assert np.mean(detect.find(rescale(image), "dust") != detect.find(image, "dust")) < 1e-4


@pytest.mark.slow
def test_find_in_raster_cmyk_light_polarity_means_less_ink():
    opacity = create_speck_opacity()
    cmy = 255 - blend_color(create_sky(), opacity, WHITE)
    raster = Raster(np.dstack([cmy, np.zeros(SKY_SHAPE, np.uint8)]), color_model="CMYK")
    detected = find_in_raster(raster, ["dust"], sensitivity=0.5, marks="light", jobs=1)
    assert detected[opacity > 0.5].mean() > 0.9


def create_tiling_image(kind):
    """Return an image with damage of `kind`, and with hot pixels on the borders of tiles."""
    if kind == "scratches":
        image = create_damaged_photo(create_curve_mask(), WHITE)
    elif kind == "spots":
        image = blend_color(create_sky(), 1.5 * ndimage.gaussian_filter(create_speck_opacity(), 3), BLACK)
    else:
        image = blend_color(create_sky(), create_speck_opacity(), WHITE)
    image[63::64, 64::64] = WHITE
    return image


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["scratches", "spots", "hot-pixels"])
def test_find_small_tiles_leave_no_seams(kind, monkeypatch):
    image = create_tiling_image(kind)
    expected = detect.find(image, kind)
    monkeypatch.setattr(input_pyramid, "TILE_SIZE", 128)
    assert np.sum(detect.find(image, kind, jobs=1) != expected) < 0.03 * expected.sum()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["scratches", "spots", "hot-pixels"])
def test_find_is_independent_of_thread_count(kind, monkeypatch):
    image = create_tiling_image(kind)
    monkeypatch.setattr(input_pyramid, "TILE_SIZE", 128)
    assert np.array_equal(detect.find(image, kind, jobs=1), detect.find(image, kind, jobs=3))


@pytest.mark.slow
def test_find_dust_detects_specks_enlarged_tenfold(monkeypatch):
    monkeypatch.setattr(input_pyramid, "MAX_LEVEL_PIXEL_COUNT", 1_500_000)
    small_opacity = create_speck_opacity(80, shape=(400, 400))
    small_image = create_sky((400, 400))[..., 1] * (1 - small_opacity)
    opacity = resize_plane(small_opacity, 4001, 4003)
    image = resize_plane(small_image, 4001, 4003).clip(0, 255).astype(np.uint8)
    detected = detect.find(image, "dust")
    assert detected[opacity > 0.3].mean() > 0.9
    assert detected[opacity < 0.001].mean() < 0.005


@pytest.mark.slow
def test_find_higher_sensitivity_detects_more():
    opacity = create_speck_opacity(60) * np.linspace(0, 0.2, SKY_SHAPE[1])
    image = blend_color(create_sky(), opacity, BLACK)
    pixel_counts = [detect.find(image, "dust", sensitivity).sum() for sensitivity in np.linspace(0, 1, 5)]
    assert np.diff(pixel_counts).min() > 0


@pytest.mark.slow
@pytest.mark.parametrize("gap_type", ["nan", "nodata", "alpha"])
def test_find_ignores_pixels_without_data(gap_type):
    dust_mask = create_dust_mask()
    image = create_damaged_photo(dust_mask, BLACK).astype(np.float32)
    gap_mask = dust_mask & (np.arange(PHOTO_SHAPE[1]) < 180)
    if gap_type == "alpha":
        image = np.dstack([image, ~gap_mask])
    else:
        image[gap_mask] = np.nan if gap_type == "nan" else -9999
    detected = detect.find(image, "dust", alpha=gap_type == "alpha", nodata=-9999)
    assert not detected[gap_mask].any()
    assert detected[:, :170].mean() < 0.002  # The boundaries of the gaps are not detected either.
    assert detected[dust_mask & ~gap_mask].mean() > 0.85


@pytest.mark.slow
@given(
    shape=st.tuples(st.integers(1, 40), st.integers(1, 40), st.integers(1, 5)),
    dtype=st.sampled_from(["bool", "uint8", "int16", "float32"]),
    kind=st.sampled_from(KINDS),
)
def test_find_constant_image_gives_empty_mask(shape, dtype, kind):
    is_mask_per_channel = kind == "hot-pixels" and shape[2] > 1
    expected = np.zeros(shape if is_mask_per_channel else shape[:2], bool)
    assert np.array_equal(detect.find(np.ones(shape, dtype), kind), expected)


@pytest.mark.parametrize(
    "options", [{"kind": "mold"}, {"kind": "dust", "sensitivity": 2}, {"kind": "dust", "marks": "grey"}]
)
def test_find_invalid_option_is_rejected(options):
    with pytest.raises(OptionError, match="must be"):
        detect.find(PHOTO, **options)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["scratches", "cracks"])
@pytest.mark.parametrize(("line_color", "polarity"), [(BLACK, "dark"), (WHITE, "light")])
def test_find_lines_of_drawing_require_explicit_polarity(kind, line_color, polarity):
    line_mask = create_curve_mask()
    drawing = np.where(line_mask, line_color, WHITE - line_color).astype(np.uint8)
    assert not detect.find(drawing, kind).any()
    assert detect.find(drawing, kind, marks=polarity)[line_mask].mean() > 0.5
