"""Open a file with GDAL, without letting it fetch a URL or read outside the file's directory."""

import os
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import rasterio
from rasterio.errors import NotGeoreferencedWarning
from rasterio.io import DatasetReader

from inpaintkit.errors import InputError
from inpaintkit.io import formats
from inpaintkit.io.formats import Format, detect_format
from inpaintkit.io.sidecars import (
    RASTER_SIDECAR_SUFFIXES,
    find_erdas_overviews,
    find_full_name_sidecars,
    find_prj_files,
    find_sidecars,
)
from inpaintkit.runtime.threads import get_cpu_count

GDAL_CONFIG = {
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",  # Disables the network file systems, in case validation misses a URL.
    "GDAL_VRT_ENABLE_PYTHON": "NO",
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # GDAL then finds only the sidecars that `io.sidecars` finds.
    "GDAL_PAM_ENABLED": "YES",
    "GDAL_TIFF_INTERNAL_MASK": "YES",
    "GDAL_TIFF_INTERNAL_MASK_TO_8BIT": "YES",
    "GTIFF_REPORT_COMPD_CS": "YES",  # Otherwise a GeoTIFF 1.0 loses its vertical datum.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "YES",
    "GDAL_CACHEMAX": 64 << 20,  # In bytes. A small cache suffices, because each block is used once.
}
GDAL_HEADER_BYTES = 1024  # GDAL identifies a format from this many bytes.
RAW_TIFF_PREFIX = "GTIFF_RAW:"  # Before a path, this stops GDAL from converting CMYK to RGBA.
ERDAS_SIGNATURE = b"EHFA_HEADER_TAG"
XML_OR_JSON_PATTERN = re.compile(rb'<[A-Za-z]{3}|\{\s*"')
URL_PATTERN = re.compile(r"\s*(\w+://|/vsi)", re.IGNORECASE)  # It includes GDAL's virtual file systems.
PLAIN_PATH_PATTERN = re.compile(r"([A-Za-z]:[\\/])?[^\s:<?][^:<?]*(?<!\s)")  # To GDAL, : < and ? are special.
# GDAL's XML parser ignores case, so these names are compared in lower case.
VRT_SOURCE_NAMES = ("sourcefilename", "sourcedataset")
# These VRT features refer to other files in ways that are not validated.
UNSUPPORTED_VRT_FEATURE_PATTERN = re.compile(
    r"rpctransformer|geoloctransformer|verticalshiftgrids|arraysource|vrtprocesseddataset|group"
)


@contextmanager
def configure_gdal() -> Iterator[None]:
    """Apply `GDAL_CONFIG` and the thread count within the block, and allow rasters without georeferencing."""
    with rasterio.Env(**GDAL_CONFIG, GDAL_NUM_THREADS=str(get_cpu_count())), warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        yield


def is_utf8_path(path: Path) -> bool:
    """Return whether `path` is valid UTF-8 in the file system, as GDAL requires."""
    return os.fsencode(path).decode(errors="replace") == str(path)


@contextmanager
def ensure_utf8_path(file: BinaryIO) -> Iterator[Path]:
    """Yield an absolute path by which GDAL can open `file`.

    A stream is copied to a temporary file. A file whose path is not UTF-8 gets a temporary link, as do its sidecars.
    """
    path = Path(file.name).absolute() if hasattr(file, "name") else None
    if path and is_utf8_path(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as directory:
        temporary_path = Path(directory, "raster" + (path.suffix if path else ""))
        if path:
            for target in {path, *find_sidecars(path), *find_prj_files(path)}:
                Path(directory, temporary_path.stem + target.name.removeprefix(path.stem)).symlink_to(target)
        else:
            file.seek(0)
            with temporary_path.open("wb") as temporary_file:
                shutil.copyfileobj(file, temporary_file)
        yield temporary_path


def open_dataset(path: Path, format: Format, prefix: str = "") -> DatasetReader:
    """Open `path` with only the drivers of `format`. `prefix` is prepended to it, as to select a page of a TIFF."""
    reader = DatasetReader(f"{prefix}{path}", driver=list(format.gdal_drivers))
    if reader.driver == "AAIGrid" and reader.dtypes[0] == "float32":  # The text may have more digits than float32.
        reader.close()
        return DatasetReader(str(path), driver=["AAIGrid"], DATATYPE="Float64")
    return reader


def validate_references(path: Path) -> Format:
    """Return the format of `path`, or raise `InputError` unless GDAL would open only local rasters to read it."""
    return _validate_file(path, visited_paths=set(), is_referenced=False)


def _validate_file(path: Path, visited_paths: set[Path], *, is_referenced: bool) -> Format:
    """Validate `path` and, recursively, its references. `is_referenced` is true for a sidecar or a VRT's source."""
    with path.open("rb") as file:
        header = file.read(GDAL_HEADER_BYTES)
    format = detect_format(header, path)
    if path in visited_paths:
        return format
    visited_paths.add(path)
    # GDAL opens a referenced file with any driver, and some drivers read XML or JSON as a web service description.
    header_text = header.partition(b"\0")[0]
    if is_referenced and format is not formats.VRT and XML_OR_JSON_PATTERN.search(header_text):
        raise InputError(f"{path.name} contains XML or JSON instead of {format.name} data; remove it")
    _validate_sidecars(path, visited_paths)
    if format is formats.VRT:
        for source_path, is_raw in _iter_vrt_sources(path):
            if not is_raw:
                _validate_file(source_path, visited_paths, is_referenced=True)
    with open_dataset(path, format) as reader:
        if reader.get_tag_item("OVERVIEW_FILE", "OVERVIEWS"):
            raise InputError(f"{path.name} takes its overviews from another file; copy it with gdal_translate")
    return format


def _validate_sidecars(path: Path, visited_paths: set[Path]) -> None:
    """Raise `InputError` unless each sidecar of `path` that GDAL opens as a raster has the format of its suffix."""
    for sidecar in find_full_name_sidecars(path):
        is_raster = sidecar.suffix.lower() in RASTER_SIDECAR_SUFFIXES
        if is_raster and _validate_file(sidecar, visited_paths, is_referenced=True) is not formats.TIFF:
            raise InputError(f"the sidecar {sidecar.name} is not a TIFF; remove it")
    for sidecar in find_erdas_overviews(path):
        with sidecar.open("rb") as file:
            header = file.read(len(ERDAS_SIGNATURE) + 1).upper()
        if header.startswith(ERDAS_SIGNATURE) and not header.endswith(b"\0"):
            raise InputError(f"the sidecar {sidecar.name} has an Erdas signature but is not an Erdas file; remove it")


def _iter_vrt_sources(vrt_path: Path) -> Iterator[tuple[Path, bool]]:
    """Validate the XML of a VRT, and yield each source's path and whether GDAL reads it as headerless binary data."""
    text = vrt_path.read_bytes()
    if b"<!DOCTYPE" in text.upper():
        raise InputError(f"a VRT with a DOCTYPE is not supported; remove the DOCTYPE from {vrt_path.name}")
    for element in ElementTree.fromstring(text).iter():
        _validate_vrt_element(element)
        for child in element:
            if _get_element_name(child) in VRT_SOURCE_NAMES:
                is_raw = _get_attribute_values(element, "subclass") == ["VRTRawRasterBand"]
                yield _resolve_vrt_source(child, vrt_path.parent, is_raw=is_raw), is_raw


def _validate_vrt_element(element: Element) -> None:
    """Raise `InputError` if `element` uses an unsupported feature, holds a URL, or names a source in an attribute."""
    name = _get_element_name(element)
    attributes = {key.lower(): value.lower() for key, value in element.items()}
    if name != "mdi":  # A metadata item may hold any text.
        for feature in (name, *attributes.values()):
            if UNSUPPORTED_VRT_FEATURE_PATTERN.fullmatch(feature):
                raise InputError(
                    f"the VRT feature {feature!r} is not supported; convert the VRT to a GeoTIFF with gdal_translate"
                )
    is_free_text = name in ("mdi", "description")
    has_url = not is_free_text and any(URL_PATTERN.match(text) for text in (element.text or "", *attributes.values()))
    if has_url or attributes.keys() & VRT_SOURCE_NAMES:
        raise InputError(
            f"the VRT element {name!r} names a source that is not a local file; "
            "convert the VRT to a GeoTIFF with gdal_translate"
        )


def _resolve_vrt_source(element: Element, vrt_directory: Path, *, is_raw: bool) -> Path:
    """Return the path in a source `element`, or raise `InputError` unless it is a file in or below `vrt_directory`."""
    name = element.text or ""
    relative_flags = _get_attribute_values(element, "relativetovrt") or ["1" if is_raw else "0"]
    source_path = vrt_directory / name if relative_flags == ["1"] else Path(name).absolute()
    is_plain_path = PLAIN_PATH_PATTERN.fullmatch(name) and not URL_PATTERN.match(name)
    is_unambiguous = is_plain_path and relative_flags in (["0"], ["1"]) and len(element) == 0
    if not is_unambiguous or not Path(os.path.realpath(source_path)).is_relative_to(vrt_directory.resolve()):
        raise InputError(
            f"the source {name} is not a file in the VRT's directory; move it there, or use gdal_translate"
        )
    if not source_path.is_file():
        raise InputError(f"the source {name} of the VRT is missing; restore it")
    return source_path


def _get_element_name(element: Element) -> str:
    """Return the tag of `element` in lower case, without its namespace."""
    return element.tag.rpartition("}")[2].lower()


def _get_attribute_values(element: Element, lower_case_name: str) -> list[str]:
    """Return the value of each attribute of `element` that has this name in any case."""
    return [value for name, value in element.items() if name.lower() == lower_case_name]
