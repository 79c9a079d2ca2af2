"""How the pixels of a TIFF page are encoded: photometric interpretation, bit depth, compression and tiling."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from inpaintkit.core.raster import COLOR_CHANNEL_COUNTS
from inpaintkit.io.codecs import pillow
from inpaintkit.io.codecs.tiff.tags import get_description
from inpaintkit.io.image_file import Page
from inpaintkit.io.metadata.ifd import Tag, TiffEncoding

PHOTOMETRICS_BY_COLOR_MODEL = {
    "gray": PHOTOMETRIC.MINISBLACK,
    "RGB": PHOTOMETRIC.RGB,
    "CMYK": PHOTOMETRIC.SEPARATED,
    "Lab": PHOTOMETRIC.CIELAB,
}
MIN_COLOR_MAP_LENGTH = 256
UINT8_TO_UINT16_FACTOR = np.uint16(257)
LAB_CHROMA_CHANNELS = (1, 2)
# The lines of an ImageJ description that define the axes of its stack.
IMAGEJ_STACK_LINE_PATTERN = re.compile(rb"(?m)^(?:ImageJ|images|channels|slices|frames|hyperstack)=.*\n")


@dataclass(frozen=True)
class TiffStorage:
    """The `Page.storage` of a TIFF page."""

    encoding: TiffEncoding
    photometric: int
    bit_depth: int
    write_options: dict[str, Any]  # Keyword arguments of `TiffWriter.write`.
    tags: dict[int, Tag]  # The tags that `Metadata` does not hold.
    original_shape: tuple[int, int]  # The height and width that the page's description refers to.


def create_default_storage(page: Page) -> TiffStorage:
    """Return the storage for a `page` that tifffile has not read."""
    raster = page.raster
    photometric = PHOTOMETRICS_BY_COLOR_MODEL[raster.color_model]
    extra_samples = [EXTRASAMPLE.UNSPECIFIED] * (raster.band_count - COLOR_CHANNEL_COUNTS[raster.color_model])
    if raster.has_alpha:
        extra_samples.append(EXTRASAMPLE.ASSOCALPHA if raster.is_premultiplied else EXTRASAMPLE.UNASSALPHA)
    options: dict[str, Any] = {"compression": COMPRESSION.ADOBE_DEFLATE, "extrasamples": extra_samples}
    bit_depth = raster.dtype.itemsize * 8
    if page.is_bilevel or raster.dtype == bool:
        bit_depth = 1
    elif raster.palette and pillow.has_small_palette(page) and page.info.channel_layout == "RGB":
        photometric = PHOTOMETRIC.PALETTE
        options["colormap"] = to_color_map(raster.palette.colors * UINT8_TO_UINT16_FACTOR)
    else:
        options["predictor"] = raster.dtype.kind == "u" and bit_depth <= 16
        options["planarconfig"] = "contig" if raster.channel_count > 1 else None
    encoding = TiffEncoding(page.metadata.exif.byte_order)
    return TiffStorage(encoding, photometric, bit_depth, options, tags={}, original_shape=page.shape)


def copy_storage_settings(pages: list[Page], template_pages: list[Page]) -> list[Page]:
    """Return `pages`, each with the tiling, planar configuration and ImageJ axes of its template page."""
    return [_copy_page_settings(page, template) for page, template in zip(pages, template_pages, strict=True)]


def to_color_map(colors: np.ndarray) -> np.ndarray:
    """Convert N×3 `colors` to a 3×M TIFF color map, padded with black to `MIN_COLOR_MAP_LENGTH` entries."""
    padding = max(MIN_COLOR_MAP_LENGTH - len(colors), 0)
    return np.pad(colors, [(0, padding), (0, 0)]).T


def flip_photometric_bits(pixels: np.ndarray, photometric: int, bit_depth: int) -> np.ndarray:
    """Convert H×W or H×W×C `pixels` from stored to displayed values, or back: the conversion is its own inverse.

    White-is-zero gray is inverted. The signed a and b channels of Lab are offset by half their range.
    """
    if photometric == PHOTOMETRIC.MINISWHITE and pixels.dtype.kind in "bu" and pixels.ndim == 2:
        return pixels ^ pixels.dtype.type(2**bit_depth - 1)
    if photometric == PHOTOMETRIC.CIELAB and pixels.dtype.kind == "u":
        sign_bit = 1 << (bit_depth - 1)
        bit_masks = [sign_bit if channel in LAB_CHROMA_CHANNELS else 0 for channel in range(pixels.shape[2])]
        return pixels ^ np.array(bit_masks, pixels.dtype)
    return pixels


def _copy_page_settings(page: Page, template: Page) -> Page:
    template_options = template.storage.write_options if template.storage else {}
    option_names = ("tile", "planarconfig") if page.raster.channel_count > 1 else ("tile",)
    copied_options = {name: template_options[name] for name in option_names if template_options.get(name)}
    storage = create_default_storage(page)
    storage = replace(storage, write_options=storage.write_options | copied_options)
    stack_lines = IMAGEJ_STACK_LINE_PATTERN.findall(get_description(template.metadata))
    text = (("Comment", b"".join(stack_lines).decode("latin-1")),) if stack_lines else ()
    return replace(page, storage=storage, metadata=replace(page.metadata, text=text))
