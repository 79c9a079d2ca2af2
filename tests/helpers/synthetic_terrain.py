"""A generated elevation model with a sea and voids, and GeoTIFF files with nodata 0."""

import numpy as np
import rasterio

from helpers.geo_rasters import CRS, TRANSFORM
from helpers.sample_images import create_disk_mask, create_random_field

TERRAIN_SHAPE = (600, 1100)
DEAD_COLUMN = 700
ROWS, COLUMNS = np.indices(TERRAIN_SHAPE)
SEA_MASK = 520 + 30 * np.sin(COLUMNS / 40) < ROWS
VOID_MASK = (
    create_disk_mask(TERRAIN_SHAPE, 300, 512, 30)
    | create_disk_mask(TERRAIN_SHAPE, 505, 1020, 4)
    | create_disk_mask(TERRAIN_SHAPE, 0, 200, 6)
    | (COLUMNS == DEAD_COLUMN)
)

BAND_DESCRIPTION = "height"


def create_elevation_model():
    """Return 1×H×W uint16 heights, which are 0 in `SEA_MASK` and `VOID_MASK`."""
    heights = 2000 + 300 * create_random_field(TERRAIN_SHAPE)
    heights[SEA_MASK | VOID_MASK] = 0
    return np.uint16(heights)[None]


def write_geotiff(path, bands, **options):
    """Write C×H×W `bands` with georeferencing, a band description and nodata 0."""
    band_count, height, width = bands.shape
    profile = {"count": band_count, "height": height, "width": width, "dtype": bands.dtype}
    with rasterio.open(path, "w", nodata=0, crs=CRS, transform=TRANSFORM, **profile, **options) as dataset:
        dataset.write(bands)
        dataset.set_band_description(1, BAND_DESCRIPTION)


def read_geotiff(path):
    """Assert that `path` has the metadata that `write_geotiff` writes, and return its C×H×W bands."""
    with rasterio.open(path) as dataset:
        assert dataset.crs == CRS
        assert dataset.transform == TRANSFORM
        assert dataset.descriptions[0] == BAND_DESCRIPTION
        return dataset.read()
