"""Find and write the sidecar files that GIS software reads with a raster. Finding them imports no decoder."""

import copy
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from inpaintkit.io.image_file import Page
    from inpaintkit.io.metadata.georeferencing import GeoMetadata

# These suffixes are appended to the raster's full name.
PAM_SUFFIX = ".aux.xml"  # GDAL's Persistent Auxiliary Metadata.
RASTER_SIDECAR_SUFFIXES = (".ovr", ".msk")  # Overviews, and a mask band.
# These are appended to its stem, so such a file may belong to another file with the same stem.
STEM_SIDECAR_SUFFIXES = (".wld", ".tab", ".aux", ".rrd", ".rpb", "_rpc.txt")
ERDAS_OVERVIEW_SUFFIXES = (".aux", ".rrd")
GDAL_METADATA_TAG = 42112
PER_DATASET_MASK_FLAG = 2  # In that tag, it makes a TIFF the mask of all bands.


def find_sidecars(path: Path) -> list[Path]:
    """Return the existing sidecars of the raster at `path`, except its .prj file."""
    return (
        find_full_name_sidecars(path)
        + find_world_files(path)
        + _find_existing_files(path.parent, path.stem, STEM_SIDECAR_SUFFIXES)
    )


def find_full_name_sidecars(path: Path) -> list[Path]:
    """Return the existing sidecars that extend the full name of `path`, and recursively their sidecars."""
    direct_sidecars = _find_existing_files(path.parent, path.name, (PAM_SUFFIX, *RASTER_SIDECAR_SUFFIXES))
    nested_sidecars = [nested for sidecar in direct_sidecars for nested in find_full_name_sidecars(sidecar)]
    return direct_sidecars + nested_sidecars


def find_world_files(path: Path) -> list[Path]:
    """Return the existing world files that are specific to the suffix of `path`, such as .tfw and .tifw."""
    if not path.suffix:
        return []
    return _find_existing_files(path.parent, path.stem, (get_world_file_suffix(path), f"{path.suffix}w"))


def find_erdas_overviews(path: Path) -> list[Path]:
    """Return the existing Erdas overview files for `path`. They may belong to another file with the same stem."""
    by_stem = _find_existing_files(path.parent, path.stem, ERDAS_OVERVIEW_SUFFIXES)
    by_name = _find_existing_files(path.parent, path.name, ERDAS_OVERVIEW_SUFFIXES)
    return by_stem + by_name


def find_prj_files(path: Path) -> list[Path]:
    """Return the existing .prj files with the stem of `path`."""
    return _find_existing_files(path.parent, path.stem, (".prj",))


def get_world_file_suffix(path: Path) -> str:
    """Return .tfw for a .tif `path`, .pgw for a .png and so on, or .wld if it has no suffix."""
    return f"{path.suffix[:2]}{path.suffix[-1]}w".lower() if path.suffix else ".wld"


def find_stale_sidecars(path: Path) -> list[Path]:
    """Return the sidecars that would misdescribe a new file at `path`, or still contain the old file's pixels."""
    if not path.exists():
        return find_full_name_sidecars(path)
    raster_name = os.fsencode(path.name) + b"\0"  # An Erdas overview file contains the name of its raster.
    overview_files = [sidecar for sidecar in find_erdas_overviews(path) if _contains_bytes(sidecar, raster_name)]
    return find_full_name_sidecars(path) + find_world_files(path) + overview_files


def write_world_and_prj_files(geo_metadata: "GeoMetadata", path: Path) -> None:
    """Write a world file and a .prj file for the raster at `path`, if the source of `geo_metadata` had them."""
    if geo_metadata.has_world_file and geo_metadata.transform:
        origin_x, x_per_column, x_per_row, origin_y, y_per_column, y_per_row = geo_metadata.transform
        # A world file refers to the center of the first pixel, and a geotransform to its corner.
        center_x = origin_x + (x_per_column + x_per_row) / 2
        center_y = origin_y + (y_per_column + y_per_row) / 2
        coefficients = (x_per_column, y_per_column, x_per_row, y_per_row, center_x, center_y)
        path.with_suffix(get_world_file_suffix(path)).write_text("".join(f"{value!r}\n" for value in coefficients))
    if geo_metadata.prj:
        path.with_suffix(".prj").write_bytes(geo_metadata.prj)


def write_pam_sidecars(geo_metadata: "GeoMetadata", page: "Page", path: Path) -> None:
    """Write `geo_metadata` and the mask band of `page` as sidecars of `path`, whose format cannot store them."""
    from xml.etree.ElementTree import tostring

    root = copy.deepcopy(geo_metadata.description)
    for element in (root, *root.findall("VRTRasterBand")):
        element.tag = element.tag.replace("VRT", "PAM")  # The two schemas differ only in these element names.
        if page.raster.palette:  # The image file stores the palette.
            element[:] = [child for child in element if child.tag != "ColorTable"]
    path.with_name(path.name + PAM_SUFFIX).write_text(tostring(root, "unicode"), encoding="utf-8")
    _write_mask_sidecar(page, path)


def _write_mask_sidecar(page: "Page", path: Path) -> None:
    """Write the validity mask of `page`, if it has one, to a .msk file that applies to all bands of `path`."""
    if page.raster.valid is None:
        return
    import tifffile

    items = "".join(
        f'<Item name="INTERNAL_MASK_FLAGS_{band_number}">{PER_DATASET_MASK_FLAG}</Item>'
        for band_number in range(1, page.raster.channel_count + 1)
    )
    tag = (GDAL_METADATA_TAG, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>", True)
    mask = page.raster.valid.reshape(*page.shape, -1).all(axis=2).astype("uint8") * 255
    tifffile.imwrite(path.with_name(f"{path.name}.msk"), mask, compression="zlib", extratags=[tag], metadata=None)


def _find_existing_files(directory: Path, prefix: str, suffixes: Iterable[str]) -> list[Path]:
    """Return the files in `directory` named `prefix` plus a suffix. Like GDAL, try lowercase and uppercase suffixes."""
    names = dict.fromkeys(prefix + spelling for suffix in suffixes for spelling in (suffix.lower(), suffix.upper()))
    # Unlike os.path.isfile, Path.is_file raises an error if the name is too long.
    return [directory / name for name in names if os.path.isfile(directory / name)]  # noqa: PTH113


def _contains_bytes(path: Path, substring: bytes) -> bool:
    import mmap

    if not path.stat().st_size:  # An empty file cannot be mapped.
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(substring) >= 0
