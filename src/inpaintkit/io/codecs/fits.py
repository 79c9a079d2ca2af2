"""FITS, which needs the fits extra. The output is a copy of the input's bytes, with only the changed HDUs replaced.

On writing, astropy would repair nonstandard cards and rescale integers. For an existing file it is therefore used only
to locate, decode and compress the HDUs (header and data units).
"""

import io
import logging
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from inpaintkit import __version__
from inpaintkit.core.dtypes import get_adjacent_value, get_dtype_limits
from inpaintkit.core.raster import Raster
from inpaintkit.core.value_domain import ValueDomain
from inpaintkit.errors import InputError
from inpaintkit.io.codecs.fits_cards import (
    get_card_text,
    replace_compression_cards,
    serialize_hdu,
    split_cards,
    update_uncompressed_checksums,
)
from inpaintkit.io.codecs.fits_errors import ErrorExtension, find_error_extensions
from inpaintkit.io.codecs.fits_selection import find_science_images, select_hdu_indices
from inpaintkit.io.formats import check_pixel_count
from inpaintkit.io.gzip_stream import decompress_file, is_gzipped_fits
from inpaintkit.io.image_file import ImageFile, Page

try:
    from astropy.io import fits
    from astropy.utils.exceptions import AstropyWarning
except ImportError as error:
    raise InputError("FITS needs the fits extra; run: pip install 'inpaintkit[fits]'") from error

log = logging.getLogger("inpaintkit")

VALUE_DEPENDENT_KEYWORDS = ("BZERO", "BSCALE", "BLANK", "CHECKSUM", "DATASUM", "DATAMIN", "DATAMAX")
PRESERVED_INTEGER_COMPRESSIONS = ("RICE_1", "GZIP_1")
FALLBACK_COMPRESSION = "GZIP_2"  # Lossless for every dtype.
DTYPE_SUBSTITUTES = {"bool": "uint8", "float16": "float32"}  # For the dtypes that FITS lacks.
HISTORY_CARD = f"HISTORY Holes filled by inpaintkit {__version__}".encode()
CFA_KEYWORDS = ("BAYERPAT", "COLORTYP")
# The period of the color filter array, by the value of those cards. MaxIm DL writes VALID, or a sensor type above 1.
CFA_SIZES_BY_PATTERN = {r"[RGBCMYW]{4}|VALID|[2-9]": 2, r"[RGB]{36}|X-?TRANS.*": 6}


class HduOffsets(NamedTuple):
    """The byte offsets of an HDU in its file."""

    header_start: int
    data_start: int
    end: int  # Exclusive, and after the padding.

    @classmethod
    def from_hdu(cls, hdu: fits.ImageHDU) -> "HduOffsets":
        """Return the offsets of `hdu`, whose file must have been opened without decompression."""
        file_info = hdu.fileinfo()
        return cls(file_info["hdrLoc"], file_info["datLoc"], file_info["datLoc"] + file_info["datSpan"])


class TileCompression(NamedTuple):
    """How a tile-compressed image is stored."""

    algorithm: str
    tile_shape: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class FitsStorage:
    """The `Page.storage` of a FITS image. All planes of one HDU share one instance."""

    file_bytes: bytes
    offsets: HduOffsets
    header: fits.Header  # That of the image, even if the image is stored as a compressed table.
    stored_values: np.ndarray  # Before BZERO and BSCALE are applied.
    compression: TileCompression | None
    is_derived: bool = False  # The pages hold other values on the same grid, such as uncertainties.
    error_extensions: tuple[ErrorExtension, ...] = ()

    @classmethod
    def from_hdu(cls, hdu: fits.ImageHDU, file_bytes: bytes, offsets: HduOffsets) -> "FitsStorage":
        """Decode `hdu`, which lies at `offsets` in `file_bytes`."""
        compression = None
        if isinstance(hdu, fits.CompImageHDU):
            compression = TileCompression(hdu.compression_type, tuple(hdu.tile_shape))
        return cls(file_bytes, offsets, hdu.header.copy(), hdu.data, compression)

    @property
    def scale(self) -> float:
        """BSCALE, in: physical value = stored value × BSCALE + BZERO."""
        return self.header.get("BSCALE", 1)

    @property
    def zero(self) -> float:
        """BZERO, in: physical value = stored value × BSCALE + BZERO."""
        return self.header.get("BZERO", 0)

    @property
    def changes_signedness(self) -> bool:
        """Whether BZERO is half the integer range, so that the physical values are integers of the other signedness.

        FITS stores bytes as unsigned and wider integers as signed, and has no other way to express the opposite.
        """
        dtype = self.stored_values.dtype
        sign_offset = -128 if dtype.itemsize == 1 else _get_sign_bit(dtype)
        return dtype.kind != "f" and self.scale == 1 and self.zero == sign_offset


def read_file(file: BinaryIO, max_pixels: int, extension: str | None = None) -> ImageFile:
    """Return a page for each plane of the science images in `file`, or of the `extension` with this number or name."""
    is_gzipped = is_gzipped_fits(file)
    file_bytes = decompress_file(file, max_pixels) if is_gzipped else file.read()
    hdu_offsets = _locate_hdus(file_bytes)
    with _open_hdus(file_bytes) as hdus:
        hdu_indices = select_hdu_indices(hdus, extension)
        shapes = [hdus[index].shape for index in hdu_indices]
        check_pixel_count(sum(map(math.prod, shapes)), max_pixels)
        error_extensions = find_error_extensions(hdus, find_science_images(hdus))
        pages = []
        for index in hdu_indices:
            storage = FitsStorage.from_hdu(hdus[index], file_bytes, hdu_offsets[index])
            storage = replace(storage, error_extensions=tuple(error_extensions.get(index, ())))
            domain = ValueDomain(cfa_size=_find_cfa_size(storage.header, hdus[0].header))
            pages += _read_planes(storage, (str(index), hdus[index].name), domain)
    stacks = _group_planes_into_stacks(shapes)
    if len(stacks) < len(pages):
        return ImageFile(pages, axis="Z", stacks=stacks, is_gzipped=is_gzipped)
    return ImageFile(pages, is_gzipped=is_gzipped)


def copy_storage_settings(pages: list[Page], template_pages: list[Page]) -> list[Page]:
    """Return `pages`, set to be written with the headers and the axes of `template_pages`."""
    derived_storages = {template.storage: replace(template.storage, is_derived=True) for template in template_pages}
    return [
        replace(page, storage=derived_storages[template.storage])
        for page, template in zip(pages, template_pages, strict=True)
    ]


def write_file(image_file: ImageFile, file: BinaryIO) -> None:
    """Write an updated copy of the FITS file that `image_file` was read from, or a new file if there is none."""
    first_storage = image_file.pages[0].storage
    if first_storage is None or first_storage.is_derived:
        _write_new_file(image_file.pages, file)
    else:
        _write_updated_file(image_file.pages, file)


@contextmanager
def _open_hdus(file_bytes: bytes, **options: Any) -> Iterator[fits.HDUList]:
    """Yield the HDUs in `file_bytes`, with unscaled data. `options` are passed to `fits.open`."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)  # They concern nonstandard cards, which are preserved.
        buffer = io.BytesIO(file_bytes)
        with fits.open(buffer, do_not_scale_image_data=True, ignore_blank=True, uint=False, **options) as hdus:
            yield hdus


def _locate_hdus(file_bytes: bytes) -> list[HduOffsets]:
    with _open_hdus(file_bytes, disable_image_compression=True) as hdus:
        hdu_offsets = [HduOffsets.from_hdu(hdu) for hdu in hdus]
        if hdu_offsets[-1].data_start + hdus[-1].size > len(file_bytes):
            raise EOFError("unexpected end of file")
    return hdu_offsets


def _read_planes(storage: FitsStorage, names: tuple[str, ...], domain: ValueDomain) -> list[Page]:
    values, nodata = _to_physical_values(storage)
    return [
        Page(
            Raster(plane, nodata=nodata, is_scientific=True, domain=domain),
            storage=storage,
            names=names,
            has_stored_errors=bool(storage.error_extensions),
        )
        for plane in values.reshape(-1, *values.shape[-2:])
    ]


def _find_cfa_size(header: fits.Header, primary_header: fits.Header) -> int:
    """Return the period of the color filter array that the image's `header` or `primary_header` names, or else 1."""
    if get_card_text(header, "CTYPE3") == "RGB":  # The image is demosaiced, and the camera's cards remain.
        return 1
    for keyword in CFA_KEYWORDS:
        if text := get_card_text(header, keyword) or get_card_text(primary_header, keyword):
            return next((size for pattern, size in CFA_SIZES_BY_PATTERN.items() if re.fullmatch(pattern, text)), 1)
    return 1


def _group_planes_into_stacks(shapes: list[tuple[int, ...]]) -> tuple[tuple[int, ...], ...]:
    """Return the page indices of each stack, for consecutive images of `shapes`.

    A stack runs along the innermost axis, other than the rows and columns, whose length exceeds 1.
    """
    stacks = []
    image_start = 0
    for shape in shapes:
        plane_axis_lengths = shape[:-2]
        depth = next((length for length in reversed(plane_axis_lengths) if length > 1), 1)
        image_end = image_start + math.prod(plane_axis_lengths)
        for stack_start in range(image_start, image_end, depth):
            stacks.append(tuple(range(stack_start, stack_start + depth)))
        image_start = image_end
    return tuple(stacks)


# Conversion between stored and physical values.


def _to_physical_values(storage: FitsStorage) -> tuple[np.ndarray, float | None]:
    """Return the physical values and their nodata value. If scaling makes them floats, BLANK becomes NaN instead."""
    stored_values = storage.stored_values.astype(storage.stored_values.dtype.newbyteorder("="))
    blank = storage.header.get("BLANK") if stored_values.dtype.kind != "f" else None
    if not isinstance(blank, int):
        blank = None
    if storage.scale == 1 and storage.zero == 0:
        return stored_values, blank
    if storage.changes_signedness:
        values = _flip_sign_bit(stored_values)
        nodata = None if blank is None else blank + int(storage.zero)
        return (values.view(np.int8) if values.itemsize == 1 else values), nodata
    return np.where(stored_values == blank, np.nan, stored_values * np.float64(storage.scale) + storage.zero), None


def _update_stored_values(storage: FitsStorage, values: np.ndarray) -> np.ndarray | None:
    """Return big-endian stored values for the physical `values`, or None if those equal the input's.

    Only the changed values are converted, so that the others keep their exact bits.
    """
    original_values, _ = _to_physical_values(storage)
    is_changed = values != original_values
    if values.dtype.kind == "f":
        is_changed &= ~(np.isnan(values) & np.isnan(original_values))
    if not is_changed.any():
        return None
    stored_values = storage.stored_values.astype(storage.stored_values.dtype.newbyteorder(">"))
    stored_values[is_changed] = _to_stored_values(values[is_changed], storage, stored_values.dtype)
    return stored_values


def _to_stored_values(values: np.ndarray, storage: FitsStorage, dtype: np.dtype) -> np.ndarray:
    """Convert 1-D physical `values` to stored values of `dtype`.

    Rounding turns no value into BLANK. In an integer `dtype`, NaN becomes BLANK, or without one the largest value.
    """
    if storage.changes_signedness:
        values = _flip_sign_bit(values)
    elif values.dtype.kind == "f":
        values = (values - storage.zero) / storage.scale
        if dtype.kind != "f":
            values = np.rint(values).clip(*get_dtype_limits(dtype))
            is_blank = values == storage.header.get("BLANK")
            if is_blank.any():
                values[is_blank] = get_adjacent_value(storage.header["BLANK"], 0, dtype)
            values[np.isnan(values)] = storage.header.get("BLANK", get_dtype_limits(dtype)[1])
    return values.astype(dtype)


def _get_sign_bit(dtype: np.dtype) -> int:
    return 1 << (8 * dtype.itemsize - 1)


def _flip_sign_bit(values: np.ndarray) -> np.ndarray:
    """Return the integer `values` as unsigned, offset by half their range."""
    return values.view(f"u{values.itemsize}") ^ _get_sign_bit(values.dtype)


# Updating an existing file.


def _write_updated_file(pages: list[Page], file: BinaryIO) -> None:
    """Copy the file that `pages` were read from to `file`, and replace each HDU whose values have changed."""
    input_bytes = memoryview(pages[0].storage.file_bytes)
    input_offset = 0
    for storage, values in sorted(_iter_hdu_values(pages), key=lambda item: item[0].offsets):
        stored_values = _update_stored_values(storage, np.reshape(values, storage.stored_values.shape))
        if stored_values is not None:
            header, data = _serialize_updated_hdu(storage, stored_values)
            file.writelines([input_bytes[input_offset : storage.offsets.header_start], header, data])
            input_offset = storage.offsets.end
    file.write(input_bytes[input_offset:])


def _iter_hdu_values(pages: list[Page]) -> Iterator[tuple[FitsStorage, np.ndarray | list[np.ndarray]]]:
    """Yield each HDU of `pages` with its planes, and each of its error extensions with the new physical values."""
    hdu_offsets = None
    for storage, page_group in groupby(pages, lambda page: page.storage):
        hdu_pages = list(page_group)
        planes = [page.pixels for page in hdu_pages]
        hdu_shape = storage.stored_values.shape
        if planes[0].shape != hdu_shape[-2:]:
            raise InputError(
                f"a FITS image cannot change its size from {hdu_shape[-2:]} to {planes[0].shape}, "
                "because the rest of the file depends on it; write a .tif"
            )
        yield storage, planes
        if all(page.fill_deviation is None for page in hdu_pages):
            continue
        for extension in storage.error_extensions:
            if extension.exponent is None:
                log.info(
                    "%s keeps its old values at the filled pixels, because its meaning is not certain", extension.label
                )
                continue
            hdu_offsets = hdu_offsets or _locate_hdus(storage.file_bytes)
            with _open_hdus(storage.file_bytes) as hdus:
                index = extension.hdu_index
                error_storage = FitsStorage.from_hdu(hdus[index], storage.file_bytes, hdu_offsets[index])
            yield error_storage, _compute_error_values(error_storage, extension, hdu_pages)


def _compute_error_values(storage: FitsStorage, extension: ErrorExtension, pages: list[Page]) -> np.ndarray:
    """Return the physical values of the error `extension` in `storage`, with the deviations of the fills of `pages`."""
    values, nodata = _to_physical_values(storage)
    unknown_count = 0
    for plane, page in zip(values.reshape(len(pages), *pages[0].raster.pixels.shape), pages, strict=True):
        if page.fill_deviation is None:
            continue
        is_filled = page.fill_deviation != 0
        deviations = page.fill_deviation[is_filled]
        unknown_count += int(np.count_nonzero(np.isnan(deviations)))
        errors = extension.convert_deviations(deviations)
        lowest, highest = get_dtype_limits(values.dtype)
        if values.dtype.kind != "f":  # Rounding up turns no error into 0.
            errors = np.nan_to_num(np.ceil(errors), nan=highest if nodata is None else nodata)
        plane[is_filled] = errors.clip(lowest, highest)
    if unknown_count:
        log.info(
            "%s marks the error of %d filled pixel(s) as unknown, because their fill has no standard deviation; "
            "--method auto, krige and vb give one for a measurement",
            extension.label,
            unknown_count,
        )
    return values


def _serialize_updated_hdu(storage: FitsStorage, stored_values: np.ndarray) -> tuple[bytes, bytes]:
    """Return the header and the data of the HDU of `storage`, with new big-endian `stored_values`."""
    cards = [*_read_cards(storage.file_bytes, storage.offsets), HISTORY_CARD]
    image_data = stored_values.tobytes()
    if not storage.compression:
        return serialize_hdu(cards, image_data)
    compressed_file, table_offsets = _compress_image(stored_values, storage.compression)
    cards = replace_compression_cards(cards, _read_cards(compressed_file, table_offsets))
    table_data = compressed_file[table_offsets.data_start :]
    # One checksum covers the header that a reader reconstructs for the uncompressed image, so let astropy derive it.
    primary_hdu = compressed_file[: table_offsets.header_start]
    with _open_hdus(primary_hdu + b"".join(serialize_hdu(cards, table_data))) as hdus:
        image_header = hdus[1].header.tostring().encode()
    return serialize_hdu(update_uncompressed_checksums(cards, image_header, image_data), table_data)


def _read_cards(file_bytes: bytes, offsets: HduOffsets) -> list[bytes]:
    return split_cards(file_bytes[offsets.header_start : offsets.data_start])


def _compress_image(stored_values: np.ndarray, compression: TileCompression) -> tuple[bytes, HduOffsets]:
    """Return a FITS file with `stored_values` as a losslessly compressed extension, and that extension's offsets."""
    # Floats are usually quantized for compression. Quantizing them again would change values outside the holes.
    keeps_algorithm = stored_values.dtype.kind != "f" and compression.algorithm in PRESERVED_INTEGER_COMPRESSIONS
    hdu = fits.CompImageHDU(
        stored_values,
        compression_type=compression.algorithm if keeps_algorithm else FALLBACK_COMPRESSION,
        tile_shape=compression.tile_shape,
        quantize_level=0,
    )
    buffer = io.BytesIO()
    fits.HDUList([fits.PrimaryHDU(), hdu]).writeto(buffer)
    file_bytes = buffer.getvalue()
    with _open_hdus(file_bytes, disable_image_compression=True) as hdus:
        return file_bytes, HduOffsets.from_hdu(hdus[1])


# Creating a new file.


def _write_new_file(pages: list[Page], file: BinaryIO) -> None:
    """Write one HDU for each run of `pages` that share a storage or, if they have none, a shape."""
    hdus = fits.HDUList()
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)
        for _, hdu_pages in groupby(pages, lambda page: page.storage or page.pixels.shape):
            _append_hdu(hdus, list(hdu_pages))
        hdus.writeto(buffer, output_verify="ignore")
    file.write(buffer.getbuffer())


def _append_hdu(hdus: fits.HDUList, pages: list[Page]) -> None:
    """Append `pages` to `hdus` as one image, with the channel axis before the rows."""
    values = np.array([np.moveaxis(page.pixels, -1, 0) if page.pixels.ndim == 3 else page.pixels for page in pages])
    values = values.astype(DTYPE_SUBSTITUTES.get(values.dtype.name, values.dtype))
    storage = pages[0].storage
    if isinstance(storage, FitsStorage):
        shape = storage.stored_values.shape
        header = storage.header.copy(strip=True)
        for keyword in VALUE_DEPENDENT_KEYWORDS:
            header.remove(keyword, ignore_missing=True, remove_all=True)
    else:
        shape = values.shape if len(pages) > 1 else values.shape[1:]
        header = fits.Header()
    nodata = pages[0].raster.nodata
    if nodata is not None and values.dtype.kind == "f":
        values[values == nodata] = np.nan
    hdu_class = fits.ImageHDU if hdus else fits.PrimaryHDU
    hdus.append(hdu_class(values.reshape(shape), header))
    if nodata is not None and values.dtype.kind != "f":
        hdus[-1].header["BLANK"] = int(nodata) - hdus[-1].header.get("BZERO", 0)
