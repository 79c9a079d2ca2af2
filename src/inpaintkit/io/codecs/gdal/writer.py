"""Write a raster that arrives one window at a time, with GDAL.

Many of GDAL's formats, COG among them, can only be created as a copy of a finished raster. The windows are therefore
written to staging files without metadata, a VRT adds the metadata to those, and GDAL copies the VRT into the format.
"""

import copy
import itertools
import logging
import os
import tempfile
import zlib
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError  # `rasterio.shutil` raises these, and they have no public name.
from rasterio.dtypes import dtype_rev, typename_fwd
from rasterio.enums import Resampling
from rasterio.errors import RasterioError
from rasterio.windows import Window

from inpaintkit.core import tiling
from inpaintkit.core.box import Box
from inpaintkit.errors import InputError
from inpaintkit.io import formats
from inpaintkit.io.codecs.gdal.reader import COLOR_INTERPRETATIONS
from inpaintkit.io.codecs.gdal.safe_open import RAW_TIFF_PREFIX, configure_gdal, open_dataset
from inpaintkit.io.formats import Format
from inpaintkit.io.image_file import Page, PageWindows
from inpaintkit.io.metadata.georeferencing import VRT_BAND_ELEMENT, GeoMetadata
from inpaintkit.io.sidecars import write_world_and_prj_files

log = logging.getLogger("inpaintkit")

STAGED_PIXELS_NAME = "pixels.tif"
STAGED_MASK_NAME = "mask.tif"
STAGED_VRT_NAME = "raster.vrt"
DEFLATE_LEVEL = "2"  # As in `tiff.writer`.
DTYPE_SUBSTITUTES = {"bool": "uint8", "float16": "float32"}  # For the dtypes that rasterio cannot write.
CREATION_OPTIONS_BY_DRIVER = {"AAIGrid": {"SIGNIFICANT_DIGITS": "17"}, "HFA": {"COMPRESSED": "YES"}}
COMMON_GTIFF_AND_COG_OPTIONS = ("COMPRESS", "BIGTIFF", "NBITS")
COG_PREDICTORS = {"2": "STANDARD", "3": "FLOATING_POINT"}  # By the value of the GTiff driver's option.
ENVI_INTERLEAVE_SUFFIXES = (".bsq", ".bil", ".bip")
UPDATABLE_DRIVERS = ("GTiff", "HFA", "ENVI")  # These can add overviews and metadata to a finished file.
COPIED_DOMAINS = ("", "RPC", "IMD", "COLOR_PROFILE")  # The metadata domains that GDAL's copy includes.
MAX_TRANSFORM_ERROR_PIXELS = 1e-3  # Text headers round their numbers.


def write_windows(
    geo_metadata: GeoMetadata, shape: tuple[int, int], windows: PageWindows, path: Path, format: Format
) -> None:
    """Write a raster of `shape` from `windows` that together cover it. If `path` is an existing TIFF, append a page."""
    is_first_page = not path.exists()
    try:
        with configure_gdal(), tempfile.TemporaryDirectory(dir=path.parent) as directory_name:
            staging_directory = Path(directory_name)
            remaining_windows = iter(windows)
            first_box, template = next(remaining_windows)  # All windows have the pixel format of the first.
            all_windows = itertools.chain([(first_box, template)], remaining_windows)
            checksums = _write_staging_files(all_windows, shape, template, staging_directory)
            vrt_path = staging_directory / STAGED_VRT_NAME
            vrt_path.write_text(tostring(_build_vrt(geo_metadata, shape, template, format), "unicode"), "utf-8")
            driver = _select_driver(geo_metadata, format)
            options = _get_creation_options(driver, geo_metadata, template, path, is_first_page=is_first_page)
            rasterio.shutil.copy(vrt_path, path, driver=driver, **options)
            if is_first_page:
                _add_overviews_and_domains(path, driver, geo_metadata, template)
                _verify_output(path, format, geo_metadata, template, checksums)
    except (CPLE_BaseError, RasterioError, SystemError) as error:
        raise InputError(_format_write_error(error, path, format)) from error
    if driver == "ENVI":  # The header contains the temporary path at which the file was written.
        header_path = path.with_suffix(".hdr")
        header_path.write_bytes(header_path.read_bytes().replace(os.fsencode(path), os.fsencode(path.name)))
    if format is formats.TIFF:
        write_world_and_prj_files(geo_metadata, path)


def _format_write_error(error: Exception, path: Path, format: Format) -> str:
    message = f"GDAL could not write the raster as {format.name}"
    if not isinstance(error, SystemError):  # rasterio raises that if the driver gives no reason.
        message += f" ({error.__cause__ or error})".replace(f"{path.parent}/", "")
    remedy = "free disk space or write to another directory" if format is formats.TIFF else "write a .tif"
    return f"{message}; {remedy}"


# The staging files.


def _write_staging_files(
    windows: PageWindows, shape: tuple[int, int], template: Page, directory: Path
) -> dict[Box, int]:
    """Write the values and mask bands of `windows` to `directory`, and return the checksum of each window's values."""
    first_pixel = _get_first_stored_pixel(template)
    mask_band_count = _count_mask_bands(template)
    max_window_width = tiling.READ_TILE_HEIGHT * tiling.READ_TILE_ASPECT_RATIO
    profile = {
        "driver": "GTiff",
        "height": shape[0],
        "width": shape[1],
        "photometric": "MINISBLACK",
        # GDAL otherwise omits or defers blocks of zeros, and its copy may then turn them into nodata.
        "@WRITE_EMPTY_TILES_SYNCHRONOUSLY": "YES",
        "tiled": min(shape) > max_window_width,  # With strips, several windows would each rewrite the same rows.
    }
    pixels_path = directory / STAGED_PIXELS_NAME
    mask_path = directory / STAGED_MASK_NAME
    checksums = {}
    mask_profile = profile | {"count": mask_band_count or 1, "sparse_ok": not mask_band_count}  # Empty if unused.
    with (
        rasterio.open(pixels_path, "w", count=len(first_pixel), dtype=first_pixel.dtype, **profile) as pixel_writer,
        rasterio.open(mask_path, "w", dtype="uint8", **mask_profile) as mask_writer,
    ):
        for box, page in windows:
            window = Window.from_slices(*box.slices)
            values = _get_stored_values(page)
            pixel_writer.write(np.moveaxis(values, -1, 0), window=window)
            checksums[box] = _compute_checksum(values)
            valid = page.raster.valid
            if valid is not None and mask_band_count:
                band_masks = valid if mask_band_count > 1 else np.atleast_3d(valid.all(axis=2))
                mask_writer.write(np.moveaxis(band_masks * np.uint8(255), -1, 0), window=window)
    return checksums


def _get_stored_values(page: Page) -> np.ndarray:
    """Return the H×W×C values that the file stores for `page`, in a dtype that rasterio can write."""
    palette = page.raster.palette
    values = np.atleast_3d(palette.indices if palette else page.stored_values)
    geo_metadata = page.metadata.geo
    if values.dtype.kind == "f" and geo_metadata and geo_metadata.options.get("NBITS") == "16":
        values = values.astype(np.float16)
    return values.astype(DTYPE_SUBSTITUTES.get(values.dtype.name, values.dtype), copy=False)


def _get_first_stored_pixel(page: Page) -> np.ndarray:
    """Return the C stored values of the first pixel of `page`, which give the band count and dtype of the file."""
    return _get_stored_values(page.read_page(Box(0, 0, 1, 1)))[0, 0]


def _count_mask_bands(page: Page) -> int:
    if page.raster.valid is None:
        return 0
    return page.metadata.geo.mask_band_count if page.metadata.geo else page.raster.valid.shape[2]


def _compute_checksum(values: np.ndarray) -> int:
    if values.dtype.kind == "f":  # Text formats keep neither the payload of a NaN nor the sign of zero.
        values = np.where(np.isnan(values), np.nan, values + 0)
    return zlib.crc32(np.ascontiguousarray(values).data)


# The VRT.


def _build_vrt(geo_metadata: GeoMetadata, shape: tuple[int, int], template: Page, format: Format) -> Element:
    """Return a VRT document with the description in `geo_metadata`, whose sources are the staging files."""
    first_pixel = _get_first_stored_pixel(template)
    mask_band_count = _count_mask_bands(template)
    root = copy.deepcopy(geo_metadata.description)
    root.attrib = {"rasterXSize": str(shape[1]), "rasterYSize": str(shape[0])}
    if len(root.findall(VRT_BAND_ELEMENT)) != len(first_pixel):
        root[:] = [child for child in root if child.tag != VRT_BAND_ELEMENT]
        root.extend(_create_band_elements(template))
    palette = template.raster.palette
    # GDAL synthesizes a palette for a bilevel or white-is-zero TIFF, which must be stored without one.
    has_synthetic_palette = format is formats.TIFF and "PHOTOMETRIC" in geo_metadata.options
    for band_number, band in enumerate(root.findall(VRT_BAND_ELEMENT), 1):
        band.attrib = {"band": str(band_number), "dataType": typename_fwd[dtype_rev[first_pixel.dtype.name]]}
        _add_source(band, STAGED_PIXELS_NAME, band_number)
        if palette and has_synthetic_palette:
            band[:] = [child for child in band if child.tag not in ("ColorTable", "ColorInterp")]
        elif palette:
            _update_color_table(band, palette.colors)
        if mask_band_count > 1:
            _add_mask_band(band, band_number)
    if mask_band_count == 1:
        _add_mask_band(root, 1)
    return root


def _create_band_elements(page: Page) -> list[Element]:
    """Return a VRT band element, with a color interpretation and the nodata value, for each stored band of `page`."""
    raster = page.raster
    if raster.palette:
        interpretations = ["palette"]
    else:
        interpretations = list(COLOR_INTERPRETATIONS.get(raster.color_model, ["gray"]))
        interpretations += ["undefined"] * (raster.band_count - len(interpretations))
        if raster.has_alpha:
            interpretations.append("alpha")
    bands = []
    for interpretation in interpretations:
        band = Element(VRT_BAND_ELEMENT)
        SubElement(band, "ColorInterp").text = interpretation
        if raster.nodata is not None:
            SubElement(band, "NoDataValue").text = repr(raster.nodata)
        bands.append(band)
    return bands


def _update_color_table(band: Element, colors: np.ndarray) -> None:
    """Make the color table of `band` agree with the N×C palette `colors`, and create it if there is none."""
    color_table = band.find("ColorTable")
    if color_table is not None:
        for entry, color in zip(color_table, colors, strict=False):
            if not color[:3].any():  # A fill sets the entries that only the holes used to black.
                entry.attrib |= {"c1": "0", "c2": "0", "c3": "0"}
        return
    color_table = SubElement(band, "ColorTable")
    rgb_channels = [0, 1, 2] if colors.shape[1] > 2 else [0, 0, 0]
    for red, green, blue in colors[:, rgb_channels]:
        SubElement(color_table, "Entry", c1=str(red), c2=str(green), c3=str(blue), c4="255")


def _add_mask_band(parent: Element, band_number: int) -> None:
    """Give `parent`, a dataset or one of its bands, the staged mask band `band_number`."""
    mask_band = SubElement(SubElement(parent, "MaskBand"), VRT_BAND_ELEMENT, dataType="Byte")
    _add_source(mask_band, STAGED_MASK_NAME, band_number)


def _add_source(band: Element, file_name: str, band_number: int) -> None:
    source = SubElement(band, "SimpleSource")
    SubElement(source, "SourceFilename", relativeToVRT="1").text = file_name
    SubElement(source, "SourceBand").text = str(band_number)


# The output file.


def _select_driver(geo_metadata: GeoMetadata, format: Format) -> str:
    if format is formats.TIFF:
        return "COG" if geo_metadata.is_cog else "GTiff"
    return geo_metadata.driver if geo_metadata.driver in format.gdal_drivers else format.gdal_drivers[0]


def _get_creation_options(
    driver: str, geo_metadata: GeoMetadata, template: Page, path: Path, *, is_first_page: bool
) -> dict[str, str]:
    if driver == "ENVI" and path.suffix.lower() in ENVI_INTERLEAVE_SUFFIXES:
        return {"INTERLEAVE": path.suffix[1:].upper()}
    if driver not in ("GTiff", "COG"):
        return CREATION_OPTIONS_BY_DRIVER.get(driver, {})
    options = {"COMPRESS": "DEFLATE", "BIGTIFF": "IF_SAFER"} | geo_metadata.options
    if driver == "COG":
        return _to_cog_options(options, len(geo_metadata.overview_factors), _select_overview_resampling(template))
    if options["COMPRESS"] == "DEFLATE":
        options["ZLEVEL"] = DEFLATE_LEVEL
    if not is_first_page:
        options["APPEND_SUBDATASET"] = "YES"
    return options


def _to_cog_options(gtiff_options: dict[str, str], overview_count: int, resampling: Resampling) -> dict[str, str]:
    """Translate the creation options of the GTiff driver to those of the COG driver."""
    options = {name: gtiff_options[name] for name in COMMON_GTIFF_AND_COG_OPTIONS if name in gtiff_options}
    options["BLOCKSIZE"] = gtiff_options.get("BLOCKXSIZE", "512")
    options["PREDICTOR"] = COG_PREDICTORS.get(gtiff_options.get("PREDICTOR", ""), "NO")
    options["OVERVIEW_RESAMPLING"] = resampling.name.upper()
    if overview_count:
        options["OVERVIEW_COUNT"] = str(overview_count)
    else:
        options["OVERVIEWS"] = "NONE"
    return options


def _select_overview_resampling(template: Page) -> Resampling:
    """Return nearest-neighbor resampling if the values may be class labels, which have no average."""
    raster = template.raster
    may_be_categorical = raster.palette or (raster.color_model == "gray" and raster.dtype.kind != "f")
    return Resampling.nearest if may_be_categorical else Resampling.average


def _add_overviews_and_domains(path: Path, driver: str, geo_metadata: GeoMetadata, template: Page) -> None:
    """Add what GDAL's copy omits: overviews, and the metadata domains other than `COPIED_DOMAINS`.

    The creation option COPY_SRC_MDD would copy those domains, but lose the metadata of the bands.
    """
    items_by_domain = {
        element.attrib["domain"]: {item.attrib["key"]: item.text or "" for item in element.findall("MDI")}
        for element in geo_metadata.description.findall("Metadata[@domain]")
        if element.attrib["domain"] not in COPIED_DOMAINS and element.find("MDI") is not None
    }
    if driver in UPDATABLE_DRIVERS and (items_by_domain or geo_metadata.overview_factors):
        with rasterio.open(path, "r+", driver=driver) as dataset:
            for domain, items in items_by_domain.items():
                dataset.update_tags(ns=domain, **items)
            if geo_metadata.overview_factors:
                dataset.build_overviews(geo_metadata.overview_factors, _select_overview_resampling(template))
    elif items_by_domain:
        log.info("GDAL's %s driver does not keep the metadata of %s", driver, ", ".join(items_by_domain))


def _verify_output(
    path: Path, format: Format, geo_metadata: GeoMetadata, template: Page, checksums: dict[Box, int]
) -> None:
    """Read `path` back, and raise `InputError` if its values or its geotransform have changed.

    Drivers round, clip or shift what their format cannot hold, and at most warn of it.
    """
    dtype = _get_first_stored_pixel(template).dtype
    is_cmyk_tiff = format is formats.TIFF and template.raster.color_model == "CMYK"
    with open_dataset(path, format, RAW_TIFF_PREFIX if is_cmyk_tiff else "") as reader:
        for box, checksum in checksums.items():
            bands = reader.read(window=Window.from_slices(*box.slices), out_dtype=dtype)
            if _compute_checksum(np.moveaxis(bands, 0, -1)) != checksum:
                raise InputError(f"{format.name} cannot hold these values exactly ({dtype.name}); write a .tif")
        transform = geo_metadata.transform
        if transform:
            transform_error = np.abs(np.subtract(reader.transform.to_gdal(), transform)).max()
            pixel_width = np.hypot(transform[1], transform[4])
            if transform_error > MAX_TRANSFORM_ERROR_PIXELS * pixel_width:
                raise InputError(f"{format.name} cannot hold the geotransform {transform}; write a .tif")
