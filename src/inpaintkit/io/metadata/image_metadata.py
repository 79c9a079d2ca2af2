"""The metadata of an image, in a form that is independent of the file format."""

import io
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from inpaintkit.io.metadata.ifd import (
    EXIF_IFD_TAG,
    LONG,
    MAKER_NOTE_TAG,
    SHORT,
    TIFF_HEADER_BYTES,
    ByteOrder,
    Directory,
    Tag,
    TiffEncoding,
    read_ifd,
    serialize_ifd,
)
from inpaintkit.io.metadata.thumbnails import (
    strip_ifd_previews,
    strip_photoshop_previews,
    strip_text_previews,
    strip_xmp_previews,
)

if TYPE_CHECKING:
    from inpaintkit.io.metadata.georeferencing import GeoMetadata

ORIENTATION_TAG = 274
X_RESOLUTION_TAG = 282
Y_RESOLUTION_TAG = 283
RESOLUTION_UNIT_TAG = 296
RESOLUTION_TAGS = (X_RESOLUTION_TAG, Y_RESOLUTION_TAG, RESOLUTION_UNIT_TAG)
PIXEL_X_DIMENSION_TAG = 40962
PIXEL_Y_DIMENSION_TAG = 40963
# These describe how and where the pixels of a TIFF or of a thumbnail are stored, so they are invalid in any other file.
STORAGE_TAGS = {*range(254, 267), 273, *range(277, 280), 284, 288, 289, 292, 293, 317, 320, *range(322, 331)}
STORAGE_TAGS |= {338, 339, 347, 400, *range(512, 531), 532, 32997, 32998}

UNIT_INCH = 2
UNIT_CENTIMETER = 3
INCHES_PER_UNIT = {UNIT_INCH: 1, UNIT_CENTIMETER: 1 / 2.54}
MAX_EXIF_BYTES = 65527  # The capacity of a JPEG segment.
EXIF_PREFIX = b"Exif\0\0"
TIFF_SIGNATURES: dict[ByteOrder, bytes] = {"<": b"II*\0", ">": b"MM\0*"}
IPTC_RESOURCE_SIGNATURE = b"8BIM\4\4"
XMP_ORIENTATION_PATTERN = re.compile(rb"""(tiff:Orientation(?:=["']|>))[2-8]""")

TextEntries = tuple[tuple[str, str], ...]  # Pairs of a key, which may repeat, and a value.


@dataclass(frozen=True)
class Metadata:
    """The color profile, EXIF, XMP, IPTC, resolution, text and georeferencing of one page."""

    icc: bytes = b""
    exif: Directory = field(default_factory=Directory)
    xmp: bytes = b""
    photoshop: bytes = b""  # Photoshop image resources, which contain IPTC captions and clipping paths.
    dpi: tuple[float, float] | None = None  # Horizontal and vertical.
    text: TextEntries = ()
    gamma: dict[bytes, bytes] = field(default_factory=dict)  # PNG's gAMA, cHRM and sRGB chunks.
    cicp: bytes = b""  # Code points of the primaries and the transfer function (ITU-T H.273), as PNG stores them.
    geo: "GeoMetadata | None" = None  # Set for a raster that GDAL has read.

    @property
    def is_georeferenced(self) -> bool:
        """Whether the image is georeferenced."""
        return self.geo is not None and self.geo.is_georeferenced

    @property
    def present_kinds(self) -> list[str]:
        """The kinds of metadata that are present, by the names that `Format` uses for those it can store."""
        values_by_kind = {
            "ICC profile": self.icc,
            "EXIF": self.exif,
            "XMP": self.xmp,
            "IPTC": self.photoshop,
            "DPI": self.dpi,
            "text": self.text,
            "gamma": self.gamma,
            "CICP": self.cicp,
            "georeferencing": self.is_georeferenced,
        }
        return [kind for kind, value in values_by_kind.items() if value]

    @property
    def orientation(self) -> int:
        """The value of EXIF's Orientation tag, or 1 if it is absent."""
        return _get_integer_tag(self.exif.tags, ORIENTATION_TAG, default=1)

    def strip_previews(self) -> "Metadata":
        """Return a copy without embedded thumbnails and previews."""
        return replace(
            self,
            exif=strip_ifd_previews(self.exif),
            xmp=strip_xmp_previews(self.xmp),
            photoshop=strip_photoshop_previews(self.photoshop),
            text=tuple((key, strip_text_previews(value)) for key, value in self.text),
        )

    def reset_orientation(self) -> "Metadata":
        """Return a copy whose EXIF and XMP orientation is 1, for pixels to which the orientation has been applied."""
        tags = dict(self.exif.tags)
        if ORIENTATION_TAG in tags:
            tags[ORIENTATION_TAG] = Tag.from_values(SHORT, [1])
        xmp = XMP_ORIENTATION_PATTERN.sub(rb"\g<1>1", self.xmp)
        return replace(self, exif=replace(self.exif, tags=tags), xmp=xmp)

    def swap_resolution_axes(self) -> "Metadata":
        """Return a copy with the horizontal and vertical resolutions swapped, for a transposed image."""
        swapped_codes = {X_RESOLUTION_TAG: Y_RESOLUTION_TAG, Y_RESOLUTION_TAG: X_RESOLUTION_TAG}
        tags = {swapped_codes.get(code, code): tag for code, tag in self.exif.tags.items()}
        return replace(self, exif=replace(self.exif, tags=tags), dpi=self.dpi and self.dpi[::-1])

    def update_pixel_dimensions(self, height: int, width: int) -> "Metadata":
        """Return the metadata with EXIF's pixel dimensions, where present, set to `height` and `width`."""
        exif_ifd = self.exif.children.get(EXIF_IFD_TAG)
        if not exif_ifd:
            return self
        tags = dict(exif_ifd.tags)
        for code, size in ((PIXEL_X_DIMENSION_TAG, width), (PIXEL_Y_DIMENSION_TAG, height)):
            if code in tags:
                tags[code] = Tag.from_values(LONG, [size])
        children = self.exif.children | {EXIF_IFD_TAG: replace(exif_ifd, tags=tags)}
        return replace(self, exif=replace(self.exif, children=children))

    def serialize_exif(self) -> bytes:
        """Return the EXIF with a TIFF header, as formats other than TIFF embed it, or no bytes if there is none."""
        if not self.exif:
            return b""
        encoding = TiffEncoding(self.exif.byte_order)
        if block := _serialize_with_pinned_maker_note(self.exif, encoding):
            return block
        return _build_tiff_header(encoding, TIFF_HEADER_BYTES) + serialize_ifd(self.exif, TIFF_HEADER_BYTES, encoding)


def _serialize_with_pinned_maker_note(exif: Directory, encoding: TiffEncoding) -> bytes | None:
    """Return an EXIF block with the maker note at its original offset, or None if there is no note or it does not fit.

    A maker note may contain offsets in a proprietary layout, so it is safest not to move it.
    """
    exif_ifd = exif.children.get(EXIF_IFD_TAG)
    if not exif_ifd or exif_ifd.maker_note_offset < TIFF_HEADER_BYTES or MAKER_NOTE_TAG not in exif_ifd.tags:
        return None
    note = exif_ifd.tags[MAKER_NOTE_TAG].to_bytes(encoding.byte_order)
    note_start = exif_ifd.maker_note_offset
    note_end = note_start + len(note)
    ifd_size = len(serialize_ifd(exif, TIFF_HEADER_BYTES, encoding, pin_maker_note=True))
    fits_before_note = TIFF_HEADER_BYTES + ifd_size <= note_start
    ifd_start = TIFF_HEADER_BYTES if fits_before_note else note_end + note_end % 2
    ifd_end = ifd_start + ifd_size
    block_size = max(note_end, ifd_end)
    if block_size > MAX_EXIF_BYTES:
        return None
    block = bytearray(block_size)
    block[:TIFF_HEADER_BYTES] = _build_tiff_header(encoding, ifd_start)
    block[note_start:note_end] = note
    block[ifd_start:ifd_end] = serialize_ifd(exif, ifd_start, encoding, pin_maker_note=True)
    return bytes(block)


def _build_tiff_header(encoding: TiffEncoding, first_ifd_offset: int) -> bytes:
    return TIFF_SIGNATURES[encoding.byte_order] + encoding.offset_struct.pack(first_ifd_offset)


def parse_exif(block: bytes | None) -> Directory:
    """Return the first directory of the EXIF `block`, without its storage tags. The second is the thumbnail's."""
    block = (block or b"").removeprefix(EXIF_PREFIX)
    for byte_order, signature in TIFF_SIGNATURES.items():
        if block.startswith(signature) and len(block) > TIFF_HEADER_BYTES:
            encoding = TiffEncoding(byte_order)
            (first_ifd_offset,) = encoding.offset_struct.unpack_from(block, len(signature))
            directory = read_ifd(io.BytesIO(block), first_ifd_offset, encoding)
            tags = {code: tag for code, tag in directory.tags.items() if code not in STORAGE_TAGS}
            return replace(directory, tags=tags)
    return Directory()


def merge_iptc(resources: bytes, iptc: bytes) -> bytes:
    """Return the Photoshop image `resources` with the separately stored `iptc` block, unless they already have one."""
    if not iptc or IPTC_RESOURCE_SIGNATURE in resources:
        return resources
    if iptc.startswith(b"8BIM"):  # Already wrapped in image resources.
        return resources or iptc
    empty_name = b"\0\0"
    padding = bytes(len(iptc) % 2)
    return IPTC_RESOURCE_SIGNATURE + empty_name + len(iptc).to_bytes(4) + iptc + padding + resources


def get_resolution(tags: dict[int, Tag]) -> list[tuple[int, int]]:
    """Return the horizontal and vertical resolutions in `tags` as rationals, or an empty list if either is invalid."""
    values = [tags[code].values[0] for code in (X_RESOLUTION_TAG, Y_RESOLUTION_TAG) if code in tags]
    rationals = [(int(value[0]), int(value[1])) for value in values if value.shape == (2,) and value.min() > 0]
    return rationals if len(rationals) == 2 else []


def get_resolution_unit(tags: dict[int, Tag]) -> int:
    """Return the code of the resolution unit in `tags`, by default that of the inch."""
    return _get_integer_tag(tags, RESOLUTION_UNIT_TAG, default=UNIT_INCH)


def get_dpi(tags: dict[int, Tag]) -> tuple[float, float] | None:
    """Return the horizontal and vertical dots per inch, or None if `tags` have no resolution with a physical unit."""
    rationals = get_resolution(tags)
    if not rationals:
        return None
    inches_per_unit = INCHES_PER_UNIT.get(get_resolution_unit(tags))
    if inches_per_unit is None:
        return None
    (x_dots, x_length), (y_dots, y_length) = rationals
    return x_dots / x_length / inches_per_unit, y_dots / y_length / inches_per_unit


def decode_comments(raw_comments: Iterable[bytes]) -> TextEntries:
    """Return a text entry with the key "Comment" for each nonempty element of `raw_comments`."""
    return tuple(("Comment", _decode_comment(comment)) for comment in raw_comments if comment)


def encode_comment(text: TextEntries) -> bytes:
    """Return all entries of `text` as one UTF-8 comment, for formats that have no keys."""
    return "\n".join(value if key == "Comment" else f"{key}: {value}" for key, value in text).encode()


def _decode_comment(comment: bytes) -> str:
    """Decode `comment`, which declares no encoding. UTF-8 is the most common, and Latin-1 accepts any bytes."""
    try:
        return comment.decode()
    except UnicodeDecodeError:
        return comment.decode("latin-1")


def _get_integer_tag(tags: dict[int, Tag], code: int, default: int) -> int:
    return int(tags[code].values.flat[0]) if code in tags else default
