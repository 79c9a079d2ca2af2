"""Convert the standard deviations of a fill to the file that --uncertainty writes."""

from pathlib import Path

import numpy as np

from inpaintkit.core.dtypes import get_white_level
from inpaintkit.core.raster import Raster
from inpaintkit.errors import InputError
from inpaintkit.io.formats import FITS, NPY, PNG, TIFF, get_format_by_name, get_output_format
from inpaintkit.io.image_file import ImageFile, Page
from inpaintkit.io.metadata.image_metadata import Metadata

UNCERTAINTY_FORMATS = (TIFF, FITS, NPY, PNG)
WHITE_PERCENTILE = 99.5  # In a PNG, this percentile of the deviations in the holes is white.


def check_uncertainty_path(path: Path) -> None:
    """Raise `InputError` unless the suffix of `path` names one of `UNCERTAINTY_FORMATS`."""
    if get_format_by_name(path) not in UNCERTAINTY_FORMATS:
        raise InputError(f"{path}: the uncertainty must be a .tif, .fits or .npy (values), or a .png (to view)")


def create_uncertainty_file(
    filled_file: ImageFile, deviations: list[np.ndarray], path: Path, content: str
) -> ImageFile:
    """Return the file for `path`, from the H×W×C `deviations` of each page of `filled_file`.

    A PNG shows each pixel's largest deviation, from black to white. The other formats hold the values.
    """
    format = get_output_format(path)
    if format is PNG:
        return ImageFile(_render_deviations(deviations))
    pages = [
        create_uncertainty_page(page, deviation, content)
        for page, deviation in zip(filled_file.pages, deviations, strict=True)
    ]
    if format is filled_file.format:
        pages = format.load_array_codec().copy_storage_settings(pages, filled_file.pages)
    return ImageFile(pages, format)


def create_uncertainty_page(page: Page, deviation: np.ndarray, content: str) -> Page:
    """Return the H×W×C `deviation` with the georeferencing of `page`, in the units of its file."""
    geo_metadata = page.metadata.geo
    metadata = Metadata()
    if geo_metadata and geo_metadata.is_georeferenced:
        metadata = Metadata(geo=geo_metadata.derive_uncertainty_metadata())
    raster = page.raster
    if page.max_stored_value and content != "classes":  # For classes, `deviation` is an error probability.
        deviation = deviation * (page.max_stored_value / get_white_level(raster.dtype))
    if raster.palette and raster.is_scientific:  # The file has one band.
        deviation = deviation.max(axis=2, keepdims=True)
    is_rgb = raster.color_model == "RGB" and deviation.shape[2] > 1
    return Page(Raster(deviation, color_model="RGB" if is_rgb else "gray"), metadata=metadata)


def _render_deviations(deviations: list[np.ndarray]) -> list[Page]:
    """Return an 8-bit gray page for each of the H×W×C `deviations`. Only a deviation of zero is black."""
    planes = [deviation.max(axis=2) for deviation in deviations]
    positive_values = np.concatenate([plane[plane > 0] for plane in planes])
    white_level = np.percentile(positive_values, WHITE_PERCENTILE) if positive_values.size else 1
    return [Page.from_pixels(np.ceil(np.minimum(plane / white_level, 1) * 255).astype(np.uint8)) for plane in planes]
