"""Read and write georeferenced rasters with rasterio, independently of the package's codecs."""

import numpy as np
import rasterio
from rasterio.transform import Affine

EPSG_CODE = 32633
CRS = rasterio.CRS.from_epsg(EPSG_CODE)
TRANSFORM = Affine(30, 0, 500_000, 0, -30, 4_000_000)

PIXEL_SCALE_TAG = 33550
TIEPOINT_TAG = 33922
GEO_KEY_DIRECTORY_TAG = 34735
GDAL_NODATA_TAG = 42113


def write_geo_raster(path, pixels, driver="GTiff", **options):
    """Write H×W or H×W×C `pixels` with `CRS` and `TRANSFORM`, unless `options` replace them."""
    bands = np.moveaxis(np.atleast_3d(pixels), -1, 0)
    band_count, height, width = bands.shape
    options = {"crs": CRS, "transform": TRANSFORM} | options
    with rasterio.open(path, "w", driver, width, height, band_count, dtype=bands.dtype, **options) as dataset:
        dataset.write(bands)


def read_geo_raster(path, **options):
    """Return the pixels of `path`: H×W for one band, and otherwise H×W×C."""
    with rasterio.open(path, **options) as dataset:
        return np.squeeze(np.moveaxis(dataset.read(), 0, -1))


def read_dataset_attributes(path, *names):
    """Return the list of the attributes `names` of rasterio's dataset for `path`."""
    with rasterio.open(path) as dataset:
        return [getattr(dataset, name) for name in names]
