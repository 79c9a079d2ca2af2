"""The valid ranges, periods, markers and color filter arrays that files state."""

import math

import numpy as np
import pytest
import rasterio
import tifffile
from astropy.io import fits
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import netcdf_file
from scipy.ndimage import gaussian_filter

from inpaintkit.app import inputs
from inpaintkit.io.metadata.cf_attributes import BandAttributes, derive_domain
from inpaintkit.io.reader import read_image_file

from helpers.cli_runner import MASK_RECT_OPTION, run_cli
from helpers.geo_rasters import read_geo_raster, write_geo_raster
from helpers.sample_images import HOLE, create_hole_mask

NOISE_SIGMA = 20
FULL_TURN = np.linspace(0, 359, 100)
ROWS, COLUMNS = np.mgrid[:40, :48]
CONE = np.hypot(ROWS - 10.5, COLUMNS - 13.5)  # Its apex is the center of `HOLE`.
CFA_GAINS = {
    "RGGB": np.array([[0.6, 1], [1, 0.4]]),
    "GGRGGBGGBGGRBRGRBGGGBGGRGGRGGBRBGBRG": np.array(
        [{"R": 0.6, "G": 1, "B": 0.4}[color] for color in "GGRGGBGGBGGRBRGRBGGGBGGRGGRGGBRBGBRG"]
    ).reshape(6, 6),
}


def derive_band_domain(items, values, dtype="f4", **packing):
    return derive_domain([BandAttributes(items, np.dtype(dtype), **packing)], lambda _: np.asarray(values, float))


def write_band(path, pixels, tags, scale=1, offset=0, **options):
    write_geo_raster(path, pixels, **options)
    with rasterio.open(path, "r+") as dataset:
        dataset.update_tags(1, **tags)
        dataset.scales = [scale]
        dataset.offsets = [offset]


@pytest.mark.parametrize(
    ("items", "values", "expected"),
    [
        ({"description": "aspect (degrees)"}, np.append(FULL_TURN, [-1] * 200), 360),
        ({"description": "slope aspect"}, FULL_TURN, 360),
        ({"standard_name": "wind_from_direction", "units": "degree"}, FULL_TURN - 180, 360),
        ({"long_name": "Phase", "units": "rad"}, np.radians(FULL_TURN - 180), math.tau),
        ({"description": "azimuth_deg"}, np.append(FULL_TURN, [5000] * 20), 360),
        ({"modulo": "24"}, FULL_TURN / 15, 24),
        ({"long_name": "Phase", "units": "rad"}, FULL_TURN / 40, None),
        ({"long_name": "unwrapped phase", "units": "rad"}, FULL_TURN / 360, None),
        ({"description": "slope (degrees)"}, FULL_TURN / 4, None),
        ({"description": "slope in the x direction (degrees)"}, FULL_TURN / 4, None),
        ({"long_name": "liquid phase", "units": "degrees_C"}, FULL_TURN / 4, None),
        ({"long_name": "wind in the zonal direction", "units": "cm/s"}, FULL_TURN, None),
        ({"description": "flow direction"}, 2 ** np.arange(8), None),
    ],
)
def test_derive_domain_name_unit_and_values_give_period(items, values, expected):
    assert derive_band_domain(items, values).get_period(0) == expected


@pytest.mark.parametrize(
    ("items", "expected"),
    [
        ({"valid_range": "{0,100}"}, (0, 100)),
        ({"valid_min": "0"}, (0, math.inf)),
        ({"valid_max": "1e2"}, (-math.inf, 100)),
        ({"actual_range": "{10,90}"}, None),
        ({"valid_range": "{200,300}"}, None),
        ({"valid_range": "{100,0}"}, None),
        ({"valid_range": "unknown", "valid_min": "nan"}, None),
    ],
)
def test_derive_domain_attributes_give_valid_range(items, expected):
    assert derive_band_domain(items, [10, 50, 90]).get_valid_range(0) == expected


@settings(max_examples=30, derandomize=True)
@given(st.sampled_from([0.001, 0.01, -0.02]), st.integers(-300, 300), st.booleans())
def test_derive_domain_packed_range_in_either_unit_is_in_stored_units(scale, offset, is_physical):
    stored_bounds = np.array([-5000, 9000])
    minimum, maximum = sorted(stored_bounds * scale + offset if is_physical else stored_bounds)
    items = {"valid_range": f"{{{minimum},{maximum}}}"}
    domain = derive_band_domain(items, np.arange(-4000, 8000, 50), "i2", scale=scale, offset=offset)
    assert domain.get_valid_range(0) == pytest.approx(stored_bounds)


@pytest.mark.parametrize("route", ["memory", "windowed", "packed", "sidecar"])
def test_valid_range_any_route_limits_fill(route, monkeypatch):
    path = "in.png" if route == "sidecar" else "in.tif"
    options = {"packed": {"nbits": 12}, "sidecar": {"driver": "PNG"}}.get(route, {})
    if route == "windowed":
        monkeypatch.setattr(inputs, "MIN_WINDOWED_PIXEL_COUNT", 100)
    pixels = (1000 + CONE**2).astype("u2")
    write_band(path, pixels, {"valid_min": "1012"}, **options)
    run_cli(f"fill {path} {MASK_RECT_OPTION} -o out.tif")
    assert read_geo_raster("out.tif")[HOLE].min() == 1012


def test_netcdf_packed_valid_range_limits_fill():
    with netcdf_file("in.nc", "w") as dataset:
        for name, length in zip("yx", CONE.shape, strict=True):
            dataset.createDimension(name, length)
        variable = dataset.createVariable("height", "i2", ("y", "x"))
        variable.scale_factor = 0.01
        variable.valid_range = np.array([1012, 9000], "i2")
        variable[:] = (1000 + CONE**2)[::-1]  # GDAL reads the rows from the last.
    run_cli(f"fill in.nc {MASK_RECT_OPTION} --content measurement -o out.tif")
    assert tifffile.imread("out.tif")[HOLE].min() == 1012


def test_cf_missing_value_besides_nodata_is_filled_and_never_produced():
    pixels = (COLUMNS - 14 + ROWS - 10).astype("i2")
    write_band("in.tif", np.where(create_hole_mask(), 0, pixels), {"missing_value": "0"}, nodata=-9999)
    run_cli("fill in.tif --mask-nodata --fill-outside --content measurement -o out.tif")
    filled = read_geo_raster("out.tif")
    assert filled.all()
    assert np.abs(filled - pixels).max() <= 1


@pytest.mark.parametrize(("scale", "zero"), [(1, 0), (1, 32768), (0.25, 10)])
@pytest.mark.parametrize("blank", [0, 5])
def test_fits_blank_inside_data_range_is_never_produced(scale, zero, blank):
    stored_values = (COLUMNS - 14 + ROWS - 10 + blank).astype("i2")
    hdu = fits.PrimaryHDU(stored_values)
    hdu.header.update(BSCALE=scale, BZERO=zero, BLANK=blank)
    hdu.writeto("in.fits")
    run_cli(f"fill in.fits {MASK_RECT_OPTION} --content measurement -o out.fits")
    filled = fits.getdata("out.fits", do_not_scale_image_data=True)
    assert (filled[HOLE] != blank).all()
    assert np.abs(filled - stored_values).max() <= 1


@pytest.mark.parametrize(("dtype", "scale", "offset"), [("f4", 1, 0), ("u2", 0.01, 0), ("i2", 0.01, 100)])
def test_direction_band_packed_or_not_wraps_at_north(dtype, scale, offset):
    degrees = (COLUMNS - 13.5 + 0.2 * ROWS) % 360
    tags = {"standard_name": "wind_from_direction", "units": "degree"}
    write_band("in.tif", ((degrees - offset) / scale).astype(dtype), tags, scale, offset)
    run_cli(f"fill in.tif {MASK_RECT_OPTION} -o out.tif")
    filled = read_geo_raster("out.tif") * scale + offset
    assert np.abs((filled - degrees + 180) % 360 - 180).max() < 1
    assert 0 <= filled.min() <= filled.max() <= 360


def test_aspect_flat_cells_stay_flat_and_do_not_turn_slopes():
    aspect = np.where(COLUMNS < 14, -1, 150 + 0.5 * ROWS).astype("f4")
    write_band("in.tif", aspect, {"long_name": "aspect", "units": "degrees"})
    run_cli(f"fill in.tif {MASK_RECT_OPTION} -o out.tif")
    filled = read_geo_raster("out.tif")
    assert np.array_equal(filled == -1, aspect == -1)
    assert np.abs(filled - aspect).max() < 3


def create_mosaic(shape, gains, seed=0):
    """Return a noisy raw frame of a smooth scene, through filters with the repeating `gains`."""
    rng = np.random.default_rng(seed)
    luminance = 3000 + 5000 * gaussian_filter(rng.normal(size=shape), 6)
    rows, columns = np.indices(shape) % len(gains)
    return (luminance * gains[rows, columns] + rng.normal(0, NOISE_SIGMA, shape)).astype("u2")


def create_defect_mask(shape):
    """Return isolated pixels at every position of the filter array, a block, a column and the last pixel."""
    mask = np.zeros(shape, bool)
    mask[3::13, 5::11] = mask[20:25, 31:36] = mask[:, 50] = mask[-1, -1] = True
    return mask


def assert_error_near_noise(filled, truth, mask):
    assert np.array_equal(filled[..., ~mask], truth[..., ~mask])
    assert np.sqrt(np.mean((filled[..., mask] - truth[..., mask].astype(float)) ** 2)) < 1.5 * NOISE_SIGMA


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pattern", "shape"),
    [("RGGB", (64, 64)), ("RGGB", (65, 71)), ("RGGB", (3, 63, 64)), (list(CFA_GAINS)[1], (199, 202))],
)
def test_fits_mosaic_any_shape_is_filled_near_noise(pattern, shape):
    frames = [create_mosaic(shape[-2:], CFA_GAINS[pattern], seed) for seed in range(math.prod(shape[:-2]))]
    truth = np.reshape(frames, shape)
    mask = create_defect_mask(shape[-2:])
    fits.writeto("in.fits", np.where(mask, np.uint16(60000), truth), fits.Header({"BAYERPAT": pattern}))
    fits.writeto("mask.fits", mask.astype("u1"))
    run_cli("fill in.fits mask.fits -o out.fits")
    assert_error_near_noise(fits.getdata("out.fits"), truth, mask)


def test_tiff_mosaic_rotated_by_orientation_is_filled_near_noise():
    stored = create_mosaic((71, 65), CFA_GAINS["RGGB"])
    truth = np.rot90(stored, -1)
    mask = create_defect_mask(truth.shape)
    tifffile.imwrite("in.tif", stored, extratags=[(274, "H", 1, 6, True), (33421, "H", 2, (2, 2), True)])
    np.save("mask.npy", mask)
    run_cli("fill in.tif mask.npy -o out.tif")
    assert_error_near_noise(tifffile.imread("out.tif"), truth, mask)


@pytest.mark.parametrize(
    ("cards", "expected"),
    [
        ({"BAYERPAT": "gbrg"}, 2),
        ({"BAYERPAT": "XTRANS"}, 6),
        ({"COLORTYP": 2}, 2),
        ({"COLORTYP": 0}, 1),
        ({"BAYERPAT": "NONE"}, 1),
        ({"BAYERPAT": "RGGB", "CTYPE3": "RGB"}, 1),
    ],
)
def test_fits_cards_give_cfa_size(cards, expected):
    fits.writeto("in.fits", CONE, fits.Header(cards))
    assert read_image_file("in.fits").pages[0].raster.domain.cfa_size == expected
