"""Read the pages of a TIFF file."""

import io
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, FILETYPE, PHOTOMETRIC, PLANARCONFIG, PREDICTOR, TiffFile, TiffPage

from inpaintkit.core.raster import COLOR_CHANNEL_COUNTS, Raster
from inpaintkit.errors import InputError
from inpaintkit.io.codecs.tiff.storage import TiffStorage, create_default_storage, flip_photometric_bits
from inpaintkit.io.codecs.tiff.subfiles import is_mask_band, select_main_pages
from inpaintkit.io.codecs.tiff.tags import GEO_TAGS, NODATA_TAG, parse_tags
from inpaintkit.io.formats import check_pixel_count, count_effective_pixels
from inpaintkit.io.image_file import BLACK_AND_WHITE, ImageFile, Page
from inpaintkit.io.metadata.ifd import Directory, TiffEncoding, read_ifd
from inpaintkit.io.sidecars import find_sidecars
from inpaintkit.runtime.threads import get_cpu_count

COLOR_MODELS_BY_PHOTOMETRIC = {
    PHOTOMETRIC.MINISBLACK: "gray",
    PHOTOMETRIC.MINISWHITE: "gray",
    PHOTOMETRIC.MASK: "gray",
    PHOTOMETRIC.RGB: "RGB",
    PHOTOMETRIC.PALETTE: "RGB",
    PHOTOMETRIC.SEPARATED: "CMYK",
    PHOTOMETRIC.CIELAB: "Lab",
}
PREDICTOR_COMPRESSIONS = (
    COMPRESSION.LZW,
    COMPRESSION.ADOBE_DEFLATE,
    COMPRESSION.DEFLATE,
    COMPRESSION.ZSTD,
    COMPRESSION.LZMA,
)
PRESERVED_COMPRESSIONS = (COMPRESSION.NONE, COMPRESSION.PACKBITS, *PREDICTOR_COMPRESSIONS)  # Others become Deflate.
JPEG_COMPRESSIONS = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
UNPACKED_BIT_DEPTHS = (8, 16, 32, 64)
CANON_RAW_SIGNATURE = b"CR\2"
CANON_RAW_SIGNATURE_OFFSET = 8
CFA_REPEAT_PATTERN_DIM_TAG = 33421
MAX_CFA_SIZE = 8
FLOAT32_LIMIT_EXPONENT_PATTERN = re.compile(r"e\+?0?38", re.IGNORECASE)


def read_file(file: BinaryIO, max_pixels: int) -> ImageFile:
    """Decode the pages of `file`, except overviews and mask bands. `max_pixels` limits their total size."""
    with _open_tiff(file) as tiff:
        tiff_pages = _list_validated_pages(tiff, file)
        needs_gdal = _needs_gdal_for_file(tiff, tiff_pages, file)
        main_pages = select_main_pages(tiff_pages)
        check_pixel_count(sum(map(_count_page_pixels, main_pages)), max_pixels)
        encoding = _get_encoding(tiff)
        directories = [read_ifd(file, tiff_page.offset, encoding) for tiff_page in main_pages]
        if needs_gdal:
            from inpaintkit.io.codecs import gdal

            pages = list(map(attach_tags, gdal.read_file(file, max_pixels).pages, directories))
        else:
            pages = [
                _decode_page(tiff_page, directory, encoding)
                for tiff_page, directory in zip(main_pages, directories, strict=True)
            ]
        is_lossy = any(tiff_page.compression in JPEG_COMPRESSIONS for tiff_page in main_pages)
        if not _is_microscopy(tiff):
            return ImageFile(pages, is_lossy=is_lossy)
        pages = [page.replace_raster_fields(is_scientific=True) for page in pages]
        axis, stacks = _find_stacks(tiff, len(pages))
        return ImageFile(pages, is_lossy=is_lossy, axis=axis, stacks=stacks)


def read_large_geotiff_ifd(file: BinaryIO, min_pixels: int) -> Directory | None:
    """Return the IFD of `file` if it has one page, which GDAL reads, of more than `min_pixels`. Else return None."""
    with _open_tiff(file) as tiff:
        if not tiff.pages or _count_page_pixels(tiff.pages.first) <= min_pixels:
            return None
        tiff_pages = _list_validated_pages(tiff, file)
        needs_gdal = _needs_gdal_for_file(tiff, tiff_pages, file)
        main_pages = select_main_pages(tiff_pages)
        directory = read_ifd(file, main_pages[0].offset, _get_encoding(tiff))
    return directory if needs_gdal and len(main_pages) == 1 else None


def attach_tags(page: Page, directory: Directory) -> Page:
    """Return a `page` that GDAL has read, with the tags of its `directory` that GDAL ignores."""
    metadata, _, tiff_only_tags = parse_tags(directory)
    tiff_only_tags.pop(NODATA_TAG, None)
    storage = replace(create_default_storage(page), tags=tiff_only_tags)
    return _attach_cfa_size(
        replace(page, metadata=replace(metadata, geo=page.metadata.geo), storage=storage), directory
    )


def _attach_cfa_size(page: Page, directory: Directory) -> Page:
    """Return `page` with the period of the color filter array that `directory` states, if it has one channel."""
    tag = directory.tags.get(CFA_REPEAT_PATTERN_DIM_TAG)
    if tag is None or tag.values.shape != (2,) or tag.values.dtype.kind != "u" or page.raster.channel_count > 1:
        return page
    cfa_size = math.lcm(*tag.values.tolist())
    if not 1 < cfa_size <= MAX_CFA_SIZE:
        return page
    return page.replace_raster_fields(domain=replace(page.raster.domain, cfa_size=cfa_size))


# The structure of the file.


def _open_tiff(file: BinaryIO) -> TiffFile:
    # For these microscopy formats, tifffile would extrapolate the later pages without reading their tags.
    return TiffFile(file, is_scanimage=False, is_lsm=False, is_ndpi=False)


def _get_encoding(tiff: TiffFile) -> TiffEncoding:
    return TiffEncoding(tiff.byteorder, tiff.is_bigtiff)


def _is_microscopy(tiff: TiffFile) -> bool:
    return tiff.is_imagej or tiff.is_ome


def _list_validated_pages(tiff: TiffFile, file: BinaryIO) -> list[TiffPage]:
    """Return all pages of `tiff`, or raise an error if its `file` is truncated or an unsupported variant."""
    tiff_pages = [tiff_page.aspage() for tiff_page in tiff.pages]
    if _is_truncated(tiff, tiff_pages, file):
        raise EOFError("unexpected end of file")
    if _is_camera_raw(tiff_pages[0], file):
        raise InputError("camera raw files are not supported; develop the raw file to a TIFF first")
    if _has_stack_in_one_page(tiff, tiff_pages):
        raise InputError("the file stores a stack as a single page; save it with one page for each slice")
    return tiff_pages


def _is_truncated(tiff: TiffFile, tiff_pages: list[TiffPage], file: BinaryIO) -> bool:
    """Return whether a directory, strip or tile is missing. tifffile only logs that, and reads what exists."""
    file_size = file.seek(0, io.SEEK_END)
    file.seek(tiff.pages.next_page_offset or 0)
    last_pointer = file.read(_get_encoding(tiff).offset_struct.size)  # Zero if the chain of directories is complete.
    if not tiff_pages or any(last_pointer):
        return True
    segment_ends = (
        offset + byte_count
        for tiff_page in tiff_pages
        for offset, byte_count in zip(tiff_page.dataoffsets, tiff_page.databytecounts, strict=False)
    )
    return max(segment_ends, default=math.inf) > file_size


def _is_camera_raw(first_page: TiffPage, file: BinaryIO) -> bool:
    if first_page.is_dng or (first_page.is_reduced and first_page.subifds):
        return True
    file.seek(CANON_RAW_SIGNATURE_OFFSET)
    return file.read(len(CANON_RAW_SIGNATURE)) == CANON_RAW_SIGNATURE


def _has_stack_in_one_page(tiff: TiffFile, tiff_pages: list[TiffPage]) -> bool:
    """Return whether the first page is a volume, or the only directory of a contiguous ImageJ or tifffile stack."""
    first_page = tiff_pages[0]
    if first_page.imagedepth > 1:
        return True
    if len(tiff_pages) > 1 or not (first_page.is_imagej or first_page.is_shaped):
        return False
    series = tiff.series[0]
    return bool(series.size > first_page.size and series.is_truncated)


def _count_page_pixels(tiff_page: TiffPage) -> int:
    tile_shape = (tiff_page.tilelength * tiff_page.tiledepth, tiff_page.tilewidth)
    return count_effective_pixels((tiff_page.imagelength, tiff_page.imagewidth), tiff_page.samplesperpixel, tile_shape)


def _find_stacks(tiff: TiffFile, page_count: int) -> tuple[str, tuple[tuple[int, ...], ...]]:
    """Return the `axis` and `stacks` of the `ImageFile` for an ImageJ or OME file. Both are empty if it is no stack.

    The axis is depth, or else time. There is one stack for each combination of the other axes, such as the channel.
    """
    if page_count <= 1:
        return "", ()
    series = tiff.series[0]
    page_axes = series.axes.partition("Y")[0].removesuffix("S")
    axis_lengths = series.shape[: len(page_axes)]
    stack_axis = next((axis for axis in "ZT" if axis in page_axes), "")
    if not stack_axis or len(tiff.series) > 1 or math.prod(axis_lengths) != page_count:
        return "", ()
    if len(page_axes) == 1:
        return stack_axis, ()
    if any(tiff_page is None for tiff_page in series.pages):
        return "", ()
    if tiff.is_ome:  # OME may store its planes in any order.
        page_indices = np.array([tiff_page.index for tiff_page in series.pages if tiff_page])
    else:
        page_indices = np.arange(page_count)
    axis_index = page_axes.index(stack_axis)
    stacks = np.moveaxis(page_indices.reshape(axis_lengths), axis_index, -1).reshape(-1, axis_lengths[axis_index])
    return stack_axis, tuple(map(tuple, stacks.tolist()))


# The choice between GDAL and tifffile.


def _needs_gdal_for_file(tiff: TiffFile, tiff_pages: list[TiffPage], file: BinaryIO) -> bool:
    """Return whether any page needs GDAL, or `file` has sidecars. Those of a microscopy stack are ignored."""
    if any(map(_needs_gdal_for_page, tiff_pages)):
        return True
    is_microscopy_stack = _is_microscopy(tiff) and len(tiff_pages) > 1
    return hasattr(file, "name") and not is_microscopy_stack and bool(find_sidecars(Path(file.name)))


def _needs_gdal_for_page(tiff_page: TiffPage) -> bool:
    has_geo_tags = any(code in tiff_page.tags for code in GEO_TAGS)
    is_planar_jpeg = tiff_page.compression in JPEG_COMPRESSIONS and tiff_page.planarconfig == PLANARCONFIG.SEPARATE
    is_lerc = tiff_page.compression == COMPRESSION.LERC  # LERC embeds a mask, which stands for NaN or alpha.
    return (
        has_geo_tags
        or is_mask_band(tiff_page)
        or is_planar_jpeg
        or is_lerc
        or _has_packed_samples(tiff_page)
        or _has_rounded_nodata(tiff_page)
    )


def _has_packed_samples(tiff_page: TiffPage) -> bool:
    """Return whether the bit depth is not that of a dtype, as with 12 bits. Palette and bilevel pages are excepted."""
    bit_depth = tiff_page.bitspersample
    is_bilevel = bit_depth == 1 and tiff_page.samplesperpixel == 1
    is_indexed = tiff_page.photometric == PHOTOMETRIC.PALETTE or is_bilevel
    return isinstance(bit_depth, int) and bit_depth not in UNPACKED_BIT_DEPTHS and not is_indexed


def _has_rounded_nodata(tiff_page: TiffPage) -> bool:
    """Return whether the nodata value may be a limit of float32, printed with too few digits. GDAL corrects that."""
    if tiff_page.dtype != np.float32:
        return False
    return bool(FLOAT32_LIMIT_EXPONENT_PATTERN.search(str(tiff_page.tags.valueof(NODATA_TAG))))


# Decoding with tifffile.


def _decode_page(tiff_page: TiffPage, directory: Directory, encoding: TiffEncoding) -> Page:
    photometric = _validate_photometric(tiff_page)
    pixels = _decode_pixels(tiff_page)
    bit_depth = tiff_page.bitspersample if isinstance(tiff_page.bitspersample, int) else pixels.itemsize * 8
    metadata, nodata, tiff_only_tags = parse_tags(directory)
    write_options = _get_write_options(tiff_page, photometric)
    shape = (tiff_page.imagelength, tiff_page.imagewidth)
    storage = TiffStorage(encoding, photometric, bit_depth, write_options, tiff_only_tags, shape)
    pixels = flip_photometric_bits(pixels, photometric, bit_depth)
    is_bilevel = pixels.dtype == bool and pixels.ndim == 2
    if photometric == PHOTOMETRIC.PALETTE or is_bilevel:
        colors = _to_palette_colors(write_options["colormap"]) if "colormap" in write_options else BLACK_AND_WHITE
        indices = pixels.view(np.uint8) if pixels.dtype == bool else pixels
        page = Page.from_indices(colors, indices, metadata=metadata, storage=storage)
        return page.replace_raster_fields(nodata=nodata)
    extra_samples = write_options["extrasamples"]
    last_extra_sample = extra_samples[-1] if extra_samples else None
    raster = Raster(
        pixels,
        color_model=COLOR_MODELS_BY_PHOTOMETRIC[photometric],
        has_alpha=last_extra_sample in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA),
        is_premultiplied=last_extra_sample == EXTRASAMPLE.ASSOCALPHA,
        nodata=nodata,
    )
    return _attach_cfa_size(Page(raster, metadata=metadata, storage=storage), directory)


def _validate_photometric(tiff_page: TiffPage) -> PHOTOMETRIC:
    """Return the photometric interpretation of the decoded pixels, or raise `InputError` if it is unsupported."""
    photometric = PHOTOMETRIC(tiff_page.photometric)
    if photometric == PHOTOMETRIC.YCBCR and tiff_page.compression in JPEG_COMPRESSIONS:
        photometric = PHOTOMETRIC.RGB  # The JPEG decoder converts it.
    is_multichannel_palette = photometric == PHOTOMETRIC.PALETTE and tiff_page.samplesperpixel > 1
    is_unsupported_lab = photometric == PHOTOMETRIC.CIELAB and _needs_gdal_for_page(tiff_page)
    is_real = tiff_page.dtype is not None and tiff_page.dtype.kind in "biuf"
    if photometric not in COLOR_MODELS_BY_PHOTOMETRIC or is_multichannel_palette or is_unsupported_lab or not is_real:
        pixel_format = f"{tiff_page.samplesperpixel}-channel {tiff_page.dtype} {photometric.name}"
        raise InputError(f"{pixel_format} pixels cannot be preserved; save the image as gray, RGB or CMYK")
    return photometric


def _decode_pixels(tiff_page: TiffPage) -> np.ndarray:
    """Return the stored values as H×W for one channel, and otherwise as H×W×C."""
    # The shape is planes × H × W × interleaved samples, and either the first or the last length is 1.
    planes = tiff_page.asarray(squeeze=False, maxworkers=get_cpu_count())[:, 0]
    pixels = np.moveaxis(planes[..., 0], 0, -1) if len(planes) > 1 else planes[0]
    return pixels[..., 0] if tiff_page.samplesperpixel == 1 else pixels


def _get_write_options(tiff_page: TiffPage, photometric: PHOTOMETRIC) -> dict[str, Any]:
    """Return the keyword arguments with which `TiffWriter.write` stores pixels like those of `tiff_page`."""
    compression = tiff_page.compression
    if compression not in PRESERVED_COMPRESSIONS:
        compression = COMPRESSION.ADOBE_DEFLATE
    options = {
        "compression": compression,
        "predictor": compression in PREDICTOR_COMPRESSIONS and tiff_page.predictor != PREDICTOR.NONE,
        "tile": (tiff_page.tilelength, tiff_page.tilewidth) if tiff_page.is_tiled else None,
        "planarconfig": tiff_page.planarconfig if tiff_page.samplesperpixel > 1 else None,
        "extrasamples": _get_extra_samples(tiff_page, photometric),
        "subfiletype": tiff_page.subfiletype & ~(FILETYPE.REDUCEDIMAGE | FILETYPE.MASK),
    }
    if photometric == PHOTOMETRIC.PALETTE:
        return options | {"colormap": np.asarray(tiff_page.colormap)}
    return options


def _get_extra_samples(tiff_page: TiffPage, photometric: PHOTOMETRIC) -> list[int]:
    """Return the meaning of each sample that follows the color samples."""
    if photometric == PHOTOMETRIC.PALETTE:
        color_sample_count = 1
    else:
        color_sample_count = COLOR_CHANNEL_COUNTS[COLOR_MODELS_BY_PHOTOMETRIC[photometric]]
    extra_sample_count = tiff_page.samplesperpixel - color_sample_count
    if len(tiff_page.extrasamples) == extra_sample_count:
        return list(tiff_page.extrasamples)
    if color_sample_count == 3 and extra_sample_count == 1:  # OpenCV writes RGBA without the ExtraSamples tag.
        return [EXTRASAMPLE.UNASSALPHA]
    return [EXTRASAMPLE.UNSPECIFIED] * extra_sample_count


def _to_palette_colors(color_map: np.ndarray) -> np.ndarray:
    """Convert a 3×N uint16 `color_map` to N×3 colors, as uint8 if that loses nothing."""
    colors = color_map.T
    # Most color maps hold 8-bit colors that are unscaled, or multiplied by 256 or 257.
    high_bytes, low_bytes = np.divmod(colors, 256)
    if not high_bytes.any():
        return low_bytes.astype(np.uint8)
    if not low_bytes.any() or np.array_equal(high_bytes, low_bytes):
        return high_bytes.astype(np.uint8)
    return colors
