"""Convert between the tags of a TIFF page and `Metadata`."""

import logging
import re
from dataclasses import replace
from fractions import Fraction
from typing import Any, BinaryIO, NamedTuple

from tifffile import RESUNIT

from inpaintkit.io.image_file import Page
from inpaintkit.io.metadata import ifd
from inpaintkit.io.metadata.ifd import Directory, Tag, TiffEncoding, iter_ifd_chain, read_ifd, replace_ifd
from inpaintkit.io.metadata.image_metadata import (
    RESOLUTION_TAGS,
    RESOLUTION_UNIT_TAG,
    STORAGE_TAGS,
    Metadata,
    encode_comment,
    get_dpi,
    get_resolution,
    get_resolution_unit,
    merge_iptc,
)
from inpaintkit.io.metadata.thumbnails import strip_ifd_previews

log = logging.getLogger("inpaintkit")

SUBFILE_TYPE_TAG = 254
DESCRIPTION_TAG = 270
SOFTWARE_TAG = 305
XMP_TAG = 700
IPTC_TAG = 33723
PHOTOSHOP_TAG = 34377
ICC_TAG = 34675
NODATA_TAG = 42113
GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 42112, 50844)  # GDAL reads and writes these.
# The tags that EXIF shares with TIFF.
EXIF_TAGS = {
    269,  # DocumentName
    DESCRIPTION_TAG,
    271,  # Make
    272,  # Model
    274,  # Orientation
    SOFTWARE_TAG,
    306,  # DateTime
    315,  # Artist
    316,  # HostComputer
    318,  # WhitePoint
    319,  # PrimaryChromaticities
    18246,  # Rating
    33432,  # Copyright
    *range(40091, 40096),  # XPTitle, XPComment, XPAuthor, XPKeywords and XPSubject, which Windows writes.
}
LAYER_TAGS = (37724, 50784)  # Photoshop's and Sketchbook's layers, which hold an unfilled copy of the image.
# These hold offsets into the input file, or parameters of its compression.
FILE_SPECIFIC_TAGS = (33628, 33629, 33630, 33631, 34412, 50674, 50740)
EXCLUDED_TAGS = frozenset((*STORAGE_TAGS, *FILE_SPECIFIC_TAGS, *GEO_TAGS))
OVERVIEW_OR_MASK_BITS = 0b101  # Of the value of `SUBFILE_TYPE_TAG`.
MAX_DPI_DENOMINATOR = 10_000
MAX_DPI = 2**32 // MAX_DPI_DENOMINATOR  # The numerator of a rational has 32 bits.


class ParsedTags(NamedTuple):
    """The contents of a page's IFD, except for the tags that describe its storage."""

    metadata: Metadata
    nodata: float | None
    tiff_only_tags: dict[int, Tag]  # The tags that `metadata` does not hold.


def parse_tags(directory: Directory) -> ParsedTags:
    """Split the tags of `directory` into metadata for any format, and tags that only a TIFF can hold."""
    tags = {code: tag for code, tag in directory.tags.items() if code not in EXCLUDED_TAGS}
    if any(code in tags for code in LAYER_TAGS):
        log.info("only the flattened image is used: its layers are dropped")
        tags = {code: tag for code, tag in tags.items() if code not in LAYER_TAGS}

    def pop_bytes(code: int) -> bytes:
        return tags.pop(code).to_bytes(directory.byte_order) if code in tags else b""

    icc = pop_bytes(ICC_TAG)
    xmp = pop_bytes(XMP_TAG)
    photoshop = pop_bytes(PHOTOSHOP_TAG)
    if IPTC_TAG in tags:  # A TIFF output keeps the tag. Other formats store it as a Photoshop resource.
        photoshop = merge_iptc(photoshop, tags[IPTC_TAG].to_bytes(directory.byte_order))
    exif = replace(directory, tags={code: tags.pop(code) for code in EXIF_TAGS & tags.keys()})
    metadata = Metadata(icc, exif, xmp, photoshop, get_dpi(tags))
    return ParsedTags(metadata, _parse_nodata(tags), strip_ifd_previews(Directory(tags)).tags)


def get_description(metadata: Metadata) -> bytes:
    """Return the text of the ImageDescription tag in `metadata`, which is empty if the tag is absent."""
    tags = metadata.exif.tags
    return _get_tag_text(tags[DESCRIPTION_TAG]) if DESCRIPTION_TAG in tags else b""


def build_directory(page: Page, tiff_only_tags: dict[int, Tag], original_shape: tuple[int, int]) -> Directory:
    """Merge the metadata of `page` with `tiff_only_tags`. This is the inverse of `parse_tags`.

    `original_shape` is the height and width that the page had when its description was written.
    """
    metadata = page.metadata
    tags = metadata.exif.tags | tiff_only_tags
    if metadata.icc:
        tags[ICC_TAG] = Tag.from_values(ifd.UNDEFINED, metadata.icc)
    if metadata.xmp:
        tags[XMP_TAG] = Tag.from_values(ifd.BYTE, metadata.xmp)
    if metadata.photoshop:
        tags[PHOTOSHOP_TAG] = Tag.from_values(ifd.BYTE, metadata.photoshop)
    description = _update_description(get_description(metadata), original_shape, page.shape)
    description = b"\n".join(text for text in (description, encode_comment(metadata.text)) if text)
    if description:
        tags[DESCRIPTION_TAG] = Tag.from_values(ifd.ASCII, description + b"\0")
    if metadata.dpi and get_dpi(tiff_only_tags) != metadata.dpi:  # For example, the orientation has swapped the axes.
        for code, dpi in zip(RESOLUTION_TAGS, metadata.dpi, strict=False):
            ratio = Fraction(min(dpi, MAX_DPI)).limit_denominator(MAX_DPI_DENOMINATOR)
            tags[code] = Tag.from_values(ifd.RATIONAL, [ratio.as_integer_ratio()])
        tags[RESOLUTION_UNIT_TAG] = Tag.from_values(ifd.SHORT, [RESUNIT.INCH])
    return replace(metadata.exif, tags=tags)


def to_writer_arguments(directory: Directory) -> dict[str, Any]:
    """Return the keyword arguments with which `TiffWriter.write` writes the tags of `directory`.

    It cannot write child directories, such as EXIF and GPS. `add_missing_tags` adds those afterward.
    """
    tags = directory.tags
    dedicated_codes = (DESCRIPTION_TAG, SOFTWARE_TAG, *RESOLUTION_TAGS)  # These have their own parameters.
    arguments: dict[str, Any] = {
        "software": _get_tag_text(tags[SOFTWARE_TAG]) if SOFTWARE_TAG in tags else False,
        "extratags": [_to_extratag(code, tag) for code, tag in tags.items() if code not in dedicated_codes],
    }
    if DESCRIPTION_TAG in tags:
        arguments["description"] = _get_tag_text(tags[DESCRIPTION_TAG])
    if resolution := get_resolution(tags):
        arguments["resolution"] = resolution
        arguments["resolutionunit"] = get_resolution_unit(tags)
    return arguments


def add_missing_tags(
    file: BinaryIO, encoding: TiffEncoding, directories: list[Directory], *, is_cog: bool = False
) -> None:
    """Give each page of a finished `file` the tags of its entry in `directories` that are absent or differ.

    Overviews and mask bands are skipped. A Cloud Optimized GeoTIFF must have its directories at the start of the file,
    so with `is_cog` the absent tags are only logged.
    """
    remaining_directories = iter(directories)
    for ifd_offset, pointer_offset in iter_ifd_chain(file, encoding):
        written_tags = read_ifd(file, ifd_offset, encoding).tags
        if SUBFILE_TYPE_TAG in written_tags and written_tags[SUBFILE_TYPE_TAG].values[0] & OVERVIEW_OR_MASK_BITS:
            continue
        directory = next(remaining_directories, Directory())
        if is_cog:
            absent_codes = sorted({*directory.tags, *directory.children} - {*written_tags, *RESOLUTION_TAGS})
            if absent_codes:
                log.info("a Cloud Optimized GeoTIFF does not keep the tags %s", ", ".join(map(str, absent_codes)))
        elif directory.children or not _contains_tags(written_tags, directory.tags):
            replace_ifd(file, pointer_offset, replace(directory, tags=written_tags | directory.tags), encoding)


def _contains_tags(tags: dict[int, Tag], expected_tags: dict[int, Tag]) -> bool:
    return all(code in tags and _get_tag_text(tags[code]) == _get_tag_text(tag) for code, tag in expected_tags.items())


def _parse_nodata(tags: dict[int, Tag]) -> float | None:
    """Return the value of GDAL's nodata tag, which may have a decimal comma, or None if it is absent or invalid."""
    try:
        return float(_get_tag_text(tags[NODATA_TAG]).replace(b",", b"."))
    except (KeyError, ValueError):
        return None


def _update_description(text: bytes, original_shape: tuple[int, int], shape: tuple[int, int]) -> bytes:
    """Update the file references and the image size in `text`, if it is OME's XML or tifffile's JSON."""
    if ome_root := re.search(rb'<(?:\w+:)?OME\b[^>]*\sUUID="([^"]+)"', text):
        # A plane's UUID element names the unfilled input. Without that element, the plane is in the current file.
        text = re.sub(rb"<((?:\w+:)?UUID)\b[^>]*>%s</\1>" % re.escape(ome_root[1]), b"", text)
    if shape == original_shape:
        return text
    for axis, original_size, size in zip((b"Y", b"X"), original_shape, shape, strict=True):
        text = text.replace(b' Size%s="%d"' % (axis, original_size), b' Size%s="%d"' % (axis, size))
    if text.startswith(b'{"shape"'):
        text = text.replace(b"%d, %d" % original_shape, b"%d, %d" % shape, 1)
    return text


def _to_extratag(code: int, tag: Tag) -> tuple[int, int, int, Any, bool]:
    """Return an element of tifffile's `extratags`: code, field type, value count, values, and `writeonce`."""
    values = tag.to_bytes() if tag.values.itemsize == 1 else tag.values.ravel().tolist()
    return code, tag.type, len(tag.values), values, True


def _get_tag_text(tag: Tag) -> bytes:
    """Return the bytes of `tag` without trailing NULs."""
    return tag.to_bytes().rstrip(b"\0")
