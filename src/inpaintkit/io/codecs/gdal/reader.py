"""Read the metadata of a raster, and any window of its pixels, with GDAL."""

import functools
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, fromstring

import numpy as np
import rasterio.shutil
import tifffile
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.io import DatasetReader, MemoryFile
from rasterio.windows import Window

from inpaintkit.core.box import Box
from inpaintkit.core.raster import COLOR_CHANNEL_COUNTS, Raster
from inpaintkit.core.tiling import get_sample_tiles
from inpaintkit.core.value_domain import ValueDomain
from inpaintkit.errors import InputError
from inpaintkit.io import formats
from inpaintkit.io.codecs.gdal.safe_open import RAW_TIFF_PREFIX, configure_gdal, open_dataset, validate_references
from inpaintkit.io.codecs.tiff.subfiles import select_main_pages
from inpaintkit.io.formats import Format
from inpaintkit.io.image_file import Page
from inpaintkit.io.metadata.cf_attributes import BandAttributes, derive_domain
from inpaintkit.io.metadata.georeferencing import VRT_BAND_ELEMENT, GeoMetadata
from inpaintkit.io.metadata.image_metadata import Metadata
from inpaintkit.io.metadata.thumbnails import strip_text_previews
from inpaintkit.io.sidecars import find_prj_files, find_sidecars

# GDAL's color interpretation of each band, by color model.
COLOR_INTERPRETATIONS = {"RGB": ("red", "green", "blue"), "CMYK": ("cyan", "magenta", "yellow", "black")}
PHOTOMETRIC_OPTIONS: dict[int, str] = {
    tifffile.PHOTOMETRIC.MINISWHITE: "MINISWHITE",
    tifffile.PHOTOMETRIC.MINISBLACK: "MINISBLACK",
    tifffile.PHOTOMETRIC.RGB: "RGB",
    tifffile.PHOTOMETRIC.SEPARATED: "CMYK",
    tifffile.PHOTOMETRIC.YCBCR: "RGB",
}
PRESERVED_COMPRESSIONS = ("NONE", "PACKBITS", "LZW", "DEFLATE", "ZSTD", "LZMA")  # Others become Deflate.
MIN_EXTREME_NODATA_MAGNITUDE = 3e38  # Slightly below the largest float32.
SAMPLE_TILE_SIZE = 32
SAMPLE_TILE_COUNT = 8  # Along each axis.
# The VRT elements that remain true after a fill. The others refer to the old pixels, or their histograms and overviews.
PRESERVED_DATASET_ELEMENTS = ("SRS", "GeoTransform", "GCPList", "Metadata", VRT_BAND_ELEMENT)
PRESERVED_BAND_ELEMENTS = (
    "Description",
    "NoDataValue",
    "UnitType",
    "Offset",
    "Scale",
    "ColorInterp",
    "ColorTable",
    "Metadata",
    "CategoryNames",
    "GDALRasterAttributeTable",
)
# The metadata domains that are not copied to an output.
DROPPED_DOMAINS = ("IMAGE_STRUCTURE", "SUBDATASETS", "DERIVED_SUBDATASETS", "OVERVIEWS", "EXIF", "xml:XMP")


@dataclass(frozen=True)
class GdalDataset:
    """One open page of a raster file."""

    reader: DatasetReader
    path: Path
    format: Format
    tiff_options: dict[str, str]  # Creation options for the properties of a TIFF that GDAL does not report.

    @property
    def shape(self) -> tuple[int, int]:
        """The height and the width."""
        return self.reader.height, self.reader.width

    @property
    def channel_count(self) -> int:
        """The number of GDAL bands, with alpha."""
        return int(self.reader.count)

    @property
    def block_shape(self) -> tuple[int, int]:
        """The height and width of a block, the unit that GDAL decodes."""
        height, width = self.reader.block_shapes[0]
        return height, width

    @functools.cached_property
    def geo_metadata(self) -> GeoMetadata:
        """The georeferencing, band metadata and storage options."""
        description = _describe_dataset(self.reader)
        has_world_file = any(sidecar.suffix.lower().endswith(("w", ".wld")) for sidecar in find_sidecars(self.path))
        prj_paths = find_prj_files(self.path)
        prj = prj_paths[0].read_bytes() if has_world_file and prj_paths else b""
        if description.find("SRS") is None and prj.lstrip().startswith((b"PROJCS", b"GEOGCS")):
            # ArcGIS reads the .prj next to a world file, but GDAL does not.
            SubElement(description, "SRS").text = prj.decode("latin-1").strip()
        image_structure = self.reader.tags(ns="IMAGE_STRUCTURE")
        return GeoMetadata(
            description,
            options=self._get_creation_options(image_structure),
            overview_factors=tuple(self.reader.overviews(1)),
            driver=self.reader.driver,
            is_cog=image_structure.get("LAYOUT") == "COG",
            mask_band_count=self._mask_band_count,
            has_world_file=has_world_file,
            prj=prj,
        )

    @functools.cached_property
    def domain(self) -> ValueDomain:
        """What the metadata of the bands state about their stored values."""
        read_sample = functools.cache(self._read_sample)
        return derive_domain(self._band_attributes, lambda band: read_sample()[band])

    def read_page(self, box: Box) -> Page:
        """Return the pixels in `box`, with the metadata of the complete page."""
        pixels = self._read_pixels(box)
        raster_fields: dict[str, Any] = {
            "nodata": self.reader.nodata if self._has_common_nodata else None,
            "valid": self._exclude_missing_values(self.read_valid_mask(box), pixels),
            "is_scientific": self.geo_metadata.is_georeferenced,
        }
        metadata = Metadata(geo=self.geo_metadata)
        is_unsigned = pixels.dtype.kind == "u"
        if self.reader.colorinterp == (ColorInterp.palette,) and is_unsigned:
            colors = np.array([entry[:3] for entry in self.reader.colormap(1).values()], np.uint8)
            return Page.from_indices(colors, pixels, metadata=metadata).replace_raster_fields(**raster_fields)
        interpretations = tuple(interpretation.name for interpretation in self.reader.colorinterp)
        color_model = _find_color_model(interpretations)
        has_alpha = interpretations[-1] == "alpha" and self.channel_count > COLOR_CHANNEL_COUNTS[color_model]
        is_premultiplied = has_alpha and "ALPHA" in self.tiff_options
        raster = Raster(
            pixels, color_model=color_model, has_alpha=has_alpha, is_premultiplied=is_premultiplied, **raster_fields
        )
        page = Page(raster, metadata=metadata)
        if self._packed_bit_depth and is_unsigned:
            page = page.rescale_to_full_range(2**self._packed_bit_depth - 1)
        return page.with_stored_domain(self.domain)

    def read_valid_mask(self, box: Box) -> np.ndarray | None:
        """Return the mask band in `box` as H×W or H×W×C bool, or None if alpha or the nodata value implies it."""
        # A nodata value near the limit of float32 may be rounded. GDAL's mask also matches the limit itself.
        has_extreme_nodata = abs(self.reader.nodata or 0) > MIN_EXTREME_NODATA_MAGNITUDE
        if not self._mask_band_count and not has_extreme_nodata:
            return None
        window = Window.from_slices(*box.slices)
        if self._mask_band_count == 1 or self.channel_count == 1:
            return np.asarray(self.reader.read_masks(1, window=window) > 0)
        return np.ascontiguousarray(np.moveaxis(self.reader.read_masks(window=window) > 0, 0, -1))

    def _read_pixels(self, box: Box) -> np.ndarray:
        """Return the stored values in `box` as H×W for one channel, and otherwise as H×W×C."""
        pixels = np.empty((*box.shape, self.channel_count), self.reader.dtypes[0])
        self.reader.read(out=np.moveaxis(pixels, -1, 0), window=Window.from_slices(*box.slices))
        return pixels[..., 0] if self.channel_count == 1 else pixels

    def _read_sample(self) -> list[np.ndarray]:
        """Return the stored data values of each band, as floats, in tiles that are spread over the page."""
        boxes = get_sample_tiles(self.shape, SAMPLE_TILE_SIZE, SAMPLE_TILE_COUNT)
        pixels = np.concatenate([self._read_pixels(box).reshape(-1, 1, self.channel_count) for box in boxes])
        raster = Raster(pixels, nodata=self.reader.nodata, valid=self._exclude_missing_values(None, pixels))
        is_data = raster.get_data_mask()
        return [pixels[..., band][is_data[..., band]].astype(float) for band in range(self.channel_count)]

    def _exclude_missing_values(self, valid: np.ndarray | None, pixels: np.ndarray) -> np.ndarray | None:
        """Return the mask band `valid`, made false where `pixels` equal a CF `missing_value` other than nodata."""
        if not any(self._extra_missing_values):
            return valid
        planes = np.moveaxis(np.atleast_3d(pixels), -1, 0)
        is_missing = np.dstack(list(map(np.isin, planes, self._extra_missing_values)))
        return ~is_missing if valid is None else np.atleast_3d(valid) & ~is_missing

    @functools.cached_property
    def _extra_missing_values(self) -> list[list[float]]:
        """The values of each band's `missing_value` that GDAL does not report as nodata."""
        return [
            [value for value in band.get_missing_values() if value != nodata]
            for band, nodata in zip(self._band_attributes, self.reader.nodatavals, strict=True)
        ]

    @functools.cached_property
    def _band_attributes(self) -> list[BandAttributes]:
        reader = self.reader
        dtype = np.dtype(reader.dtypes[0])
        bands = []
        for number, description, unit, scale, offset in zip(
            reader.indexes, reader.descriptions, reader.units, reader.scales, reader.offsets, strict=True
        ):
            items = {"description": description or "", "units": unit or ""}
            items |= {key.lower(): value for key, value in reader.tags(number).items()}
            bands.append(BandAttributes(items, dtype, scale or 1, offset))
        return bands

    @property
    def _has_common_nodata(self) -> bool:
        """Whether all bands have the same nodata value, or none. They are compared as text, so that NaN equals NaN."""
        return len(set(map(str, self.reader.nodatavals))) == 1

    @property
    def _mask_band_count(self) -> int:
        """The number of mask bands that are not implied by alpha or by a common nodata value."""
        band_flags = self.reader.mask_flag_enums  # A band with a mask of its own has no flags.
        if MaskFlags.per_dataset in band_flags[0] and MaskFlags.alpha not in band_flags[0]:
            return 1
        return 0 if all(band_flags) and self._has_common_nodata else self.channel_count

    @property
    def _packed_bit_depth(self) -> int:
        """The number of bits in a stored value if that is not the size of the dtype, and otherwise 0."""
        return int(self.reader.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 0))

    def _get_creation_options(self, image_structure: dict[str, str]) -> dict[str, str]:
        """Return the options for a GeoTIFF that is stored like this page, given its IMAGE_STRUCTURE metadata."""
        compression = image_structure.get("COMPRESSION", "NONE" if self.format is formats.TIFF else "DEFLATE")
        options = self.tiff_options | {"COMPRESS": compression if compression in PRESERVED_COMPRESSIONS else "DEFLATE"}
        options |= {name: image_structure[name] for name in ("INTERLEAVE", "PREDICTOR") if name in image_structure}
        # TIFF has no line interleaving, and some readers fail on a single band that is declared planar.
        if options.get("INTERLEAVE") == "LINE" or self.channel_count == 1:
            options.pop("INTERLEAVE", None)
        bit_depth = self._packed_bit_depth
        if bit_depth and (self.reader.dtypes[0].startswith("u") or bit_depth == 16):  # GDAL packs float16 as NBITS=16.
            options["NBITS"] = str(bit_depth)
        return options


class _PageSelector(NamedTuple):
    """How to open one page of a file."""

    path_prefix: str
    tiff_options: dict[str, str]


def iter_datasets(path: Path) -> Generator[GdalDataset, None, None]:
    """Yield each page of the file at `path`, without reading pixels. A page is closed when the next is requested."""
    with configure_gdal():
        format = validate_references(path)
        selectors = _list_tiff_pages(path) if format is formats.TIFF else [_PageSelector("", {})]
        for selector in selectors:
            with open_dataset(path, format, selector.path_prefix) as reader:
                _check_bands(reader)
                yield GdalDataset(reader, path, format, selector.tiff_options)


def _check_bands(reader: DatasetReader) -> None:
    if not reader.count:
        raise InputError("the file holds several rasters, or none; extract one with gdal_translate")
    if len(set(reader.dtypes)) > 1 or "complex" in reader.dtypes[0]:
        dtype_names = ", ".join(dict.fromkeys(reader.dtypes))
        raise InputError(
            f"the bands are complex or differ in type ({dtype_names}); convert them with gdal_translate -ot"
        )


def _list_tiff_pages(path: Path) -> list[_PageSelector]:
    """Return the pages of a TIFF that are neither overviews nor mask bands, or the first page if there are none."""
    selectors = []
    with tifffile.TiffFile(path) as tiff:
        pages = [page.aspage() for page in tiff.pages]
        for page in select_main_pages(pages):
            options = _get_tiff_options(tiff, page)
            path_prefix = RAW_TIFF_PREFIX if options.get("PHOTOMETRIC") == "CMYK" else ""
            if page is not pages[0]:
                path_prefix += f"GTIFF_DIR:off:{page.offset}:"
            selectors.append(_PageSelector(path_prefix, options))
    return selectors


def _get_tiff_options(tiff: tifffile.TiffFile, page: tifffile.TiffPage) -> dict[str, str]:
    """Return the creation options for the properties of `page` that GDAL does not report."""
    options = {
        "ENDIANNESS": "BIG" if tiff.byteorder == ">" else "LITTLE",
        "BIGTIFF": "YES" if tiff.is_bigtiff else "IF_SAFER",
    }
    if page.photometric in PHOTOMETRIC_OPTIONS:
        options["PHOTOMETRIC"] = PHOTOMETRIC_OPTIONS[page.photometric]
    if tifffile.EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
        options["ALPHA"] = "PREMULTIPLIED"
    if page.is_tiled:
        options |= {"TILED": "YES", "BLOCKXSIZE": str(page.tilewidth), "BLOCKYSIZE": str(page.tilelength)}
    return options


def _find_color_model(interpretations: tuple[str, ...]) -> str:
    """Return the color model of bands with GDAL's color `interpretations`."""
    for color_model, expected_interpretations in COLOR_INTERPRETATIONS.items():
        if interpretations[: len(expected_interpretations)] == expected_interpretations:
            return color_model
    return "gray"


def _describe_dataset(reader: DatasetReader) -> Element:
    """Return a VRT document with the metadata of `reader` that remains true after a fill."""
    with MemoryFile(ext=".vrt") as file:
        rasterio.shutil.copy(reader, file.name, driver="VRT")
        root = fromstring(file.read().decode(errors="replace"))
    _add_missing_domains(root, reader)
    root.attrib = {}
    _remove_stale_children(root, PRESERVED_DATASET_ELEMENTS)
    for band in root.findall(VRT_BAND_ELEMENT):
        band.attrib = {"band": band.attrib["band"]}
        _remove_stale_children(band, PRESERVED_BAND_ELEMENTS)
    return root


def _add_missing_domains(root: Element, reader: DatasetReader) -> None:
    """Add to `root` the key-value metadata domains of `reader` that GDAL does not copy to a VRT."""
    copied_domains = {element.get("domain") for element in root.findall("Metadata")}
    for domain in reader.tag_namespaces():
        is_document = ":" in domain  # Such as xml:XMP.
        if domain in copied_domains or domain in DROPPED_DOMAINS or is_document:
            continue
        metadata_element = SubElement(root, "Metadata", domain=domain)
        for key, value in reader.tags(ns=domain).items():
            SubElement(metadata_element, "MDI", key=key).text = value


def _remove_stale_children(parent: Element, preserved_tags: tuple[str, ...]) -> None:
    """Keep only the children of `parent` with `preserved_tags`, without statistics or previews in the metadata."""
    parent[:] = [
        child for child in parent if child.tag in preserved_tags and child.get("domain") not in DROPPED_DOMAINS
    ]
    for metadata_element in parent.findall("Metadata"):
        metadata_element[:] = [item for item in metadata_element if not item.get("key", "").startswith("STATISTICS_")]
        for element in metadata_element.iter():
            if element.text:
                element.text = strip_text_previews(element.text)
