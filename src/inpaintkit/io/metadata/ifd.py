"""Read and write image file directories (IFDs), the tag tables of TIFF and EXIF.

Tags are preserved as raw values. Pillow interprets them instead, so that on saving it replaces UTF-8 text with question
marks, and fails on the nonstandard field types that cameras write.
"""

import contextlib
import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import BinaryIO, Literal, NamedTuple

import numpy as np

from inpaintkit.io.metadata.maker_notes import rebase_maker_note

# Field types, as TIFF 6.0 and BigTIFF name them.
BYTE = 1
ASCII = 2
SHORT = 3
LONG = 4
RATIONAL = 5
SBYTE = 6
UNDEFINED = 7
SSHORT = 8
SLONG = 9
SRATIONAL = 10
FLOAT = 11
DOUBLE = 12
IFD = 13
LONG8 = 16
SLONG8 = 17
IFD8 = 18
FIELD_DTYPES = {
    BYTE: "u1",
    ASCII: "u1",
    SHORT: "u2",
    LONG: "u4",
    RATIONAL: "2u4",
    SBYTE: "i1",
    UNDEFINED: "u1",
    SSHORT: "i2",
    SLONG: "i4",
    SRATIONAL: "2i4",
    FLOAT: "f4",
    DOUBLE: "f8",
    IFD: "u4",
    LONG8: "u8",
    SLONG8: "i8",
    IFD8: "u8",
}
FIELD_TYPE_BYTES = {field_type: np.dtype(dtype).itemsize for field_type, dtype in FIELD_DTYPES.items()}

MAKER_NOTE_TAG = 37500
EXIF_IFD_TAG = 34665
GPS_IFD_TAG = 34853
INTEROPERABILITY_IFD_TAG = 40965
# The tags that point to child directories, by the tag that points to their parent. None is the top level.
CHILD_IFD_TAGS: dict[int | None, tuple[int, ...]] = {
    None: (EXIF_IFD_TAG, GPS_IFD_TAG),
    EXIF_IFD_TAG: (INTEROPERABILITY_IFD_TAG,),
}
TIFF_HEADER_BYTES = 8

ByteOrder = Literal["<", ">"]


class Tag(NamedTuple):
    """The field type and the values of one directory entry."""

    type: int
    values: np.ndarray  # N values, or N×2 for rationals.

    @classmethod
    def from_values(cls, field_type: int, values: object) -> "Tag":
        """Create a tag of `field_type` with a copy of `values`, which is bytes or array-like."""
        array = np.frombuffer(values, np.uint8) if isinstance(values, bytes) else values
        return cls(field_type, np.array(array, np.dtype(FIELD_DTYPES[field_type]).base))

    def to_bytes(self, byte_order: ByteOrder | Literal["="] = "=") -> bytes:
        """Return the values serialized in `byte_order`, by default the native one."""
        return self.values.astype(self.values.dtype.newbyteorder(byte_order)).tobytes()


@dataclass(frozen=True)
class TiffEncoding:
    """The byte order of a TIFF file, and whether it has the 64-bit offsets of BigTIFF."""

    byte_order: ByteOrder = "<"
    is_bigtiff: bool = False

    @property
    def count_struct(self) -> struct.Struct:
        """The format of the entry count that starts a directory."""
        return struct.Struct(self.byte_order + ("Q" if self.is_bigtiff else "H"))

    @property
    def offset_struct(self) -> struct.Struct:
        """The format of a file offset."""
        return struct.Struct(self.byte_order + ("Q" if self.is_bigtiff else "I"))

    @property
    def entry_struct(self) -> struct.Struct:
        """The format of an entry: tag code, field type, value count, and either the values or their offset."""
        return struct.Struct(self.byte_order + ("HHQ8s" if self.is_bigtiff else "HHI4s"))


@dataclass(frozen=True)
class Directory:
    """An IFD: its tags and its child directories, each by tag code. An empty one is false."""

    tags: dict[int, Tag] = field(default_factory=dict)
    children: dict[int, "Directory"] = field(default_factory=dict)
    byte_order: ByteOrder = "<"  # Preserved, because a maker note is opaque bytes in the byte order of its directory.
    maker_note_offset: int = 0  # In the source file; 0 if there is none.

    def __bool__(self) -> bool:
        return bool(self.tags or self.children)


def read_ifd(file: BinaryIO, offset: int, encoding: TiffEncoding, pointer_tag: int | None = None) -> Directory:
    """Read the directory at `offset` in `file`, with its EXIF and GPS children. Skip tags that point outside the file.

    `pointer_tag` is the code of the tag that points to this directory, or None at the top level.
    """
    directory = Directory(byte_order=encoding.byte_order)
    file_size = file.seek(0, io.SEEK_END)
    file.seek(min(offset, file_size))
    entry_struct = encoding.entry_struct
    with contextlib.suppress(struct.error):  # A truncated directory keeps its complete entries.
        (entry_count,) = encoding.count_struct.unpack(file.read(encoding.count_struct.size))
        entry_table = file.read(min(entry_count * entry_struct.size, file_size))
        for index in range(entry_count):
            code, field_type, value_count, data = entry_struct.unpack_from(entry_table, index * entry_struct.size)
            if field_type not in FIELD_DTYPES or not value_count:
                continue
            dtype = np.dtype(FIELD_DTYPES[field_type]).newbyteorder(encoding.byte_order)
            byte_count = value_count * dtype.itemsize
            if byte_count > len(data):  # The entry holds the offset of the values.
                (value_offset,) = encoding.offset_struct.unpack(data)
                if value_offset + byte_count > file_size:
                    continue
                file.seek(value_offset)
                data = file.read(byte_count)
                if code == MAKER_NOTE_TAG:
                    directory = replace(directory, maker_note_offset=value_offset)
            tag = Tag.from_values(field_type, np.frombuffer(data, dtype, value_count))
            if code in CHILD_IFD_TAGS.get(pointer_tag, ()):
                child_offset = abs(int(tag.values.flat[0]))
                directory.children[code] = read_ifd(file, child_offset, encoding, code)
            elif field_type not in (IFD, IFD8):
                directory.tags[code] = tag
    return directory


def serialize_ifd(
    directory: Directory, offset: int, encoding: TiffEncoding, next_ifd_offset: int = 0, pin_maker_note: bool = False
) -> bytes:
    """Serialize `directory`, followed by its children and its out-of-line values, for the file position `offset`.

    With `pin_maker_note`, the maker note is omitted, and the caller must write it at its original offset.
    """
    entry_count = len(directory.tags) + len(directory.children)
    heap_offset = (
        offset + encoding.count_struct.size + entry_count * encoding.entry_struct.size + encoding.offset_struct.size
    )
    heap = b""
    tags = dict(directory.tags)
    for code, child in directory.children.items():
        child_offset = heap_offset + len(heap)
        tags[code] = Tag.from_values(LONG8 if encoding.is_bigtiff else LONG, [child_offset])
        heap += serialize_ifd(child, child_offset, encoding, pin_maker_note=pin_maker_note)
    entry_table = encoding.count_struct.pack(entry_count)
    for code, tag in sorted(tags.items()):
        data = tag.to_bytes(encoding.byte_order)
        is_maker_note = code == MAKER_NOTE_TAG and directory.maker_note_offset != 0
        if is_maker_note and pin_maker_note:
            data = encoding.offset_struct.pack(directory.maker_note_offset)
        elif len(data) > encoding.offset_struct.size:
            value_offset = heap_offset + len(heap)
            if is_maker_note:
                data = rebase_maker_note(data, directory.maker_note_offset, value_offset, FIELD_TYPE_BYTES)
            heap += data + bytes(len(data) % 2)  # Offsets must be even.
            data = encoding.offset_struct.pack(value_offset)
        entry_table += encoding.entry_struct.pack(code, tag.type, len(tag.values), data)
    return entry_table + encoding.offset_struct.pack(next_ifd_offset) + heap


def iter_ifd_chain(file: BinaryIO, encoding: TiffEncoding) -> Iterator[tuple[int, int]]:
    """Yield the offset of each top-level directory of the valid TIFF `file`, and the offset of the pointer to it.

    The caller may move the current directory with `replace_ifd` during the iteration.
    """
    pointer_offset = encoding.offset_struct.size  # In the header: 4 in TIFF, and 8 in BigTIFF.
    while ifd_offset := _read_integer(file, pointer_offset, encoding.offset_struct):
        yield ifd_offset, pointer_offset
        pointer_offset = _locate_next_pointer(file, pointer_offset, encoding)


def replace_ifd(file: BinaryIO, pointer_offset: int, directory: Directory, encoding: TiffEncoding) -> None:
    """Append `directory` to `file`, and make it replace the target of the pointer at `pointer_offset`."""
    next_ifd_offset = _read_integer(file, _locate_next_pointer(file, pointer_offset, encoding), encoding.offset_struct)
    file_size = file.seek(0, io.SEEK_END)
    file.write(bytes(file_size % 2))  # Offsets must be even.
    ifd_offset = file.tell()
    file.write(serialize_ifd(directory, ifd_offset, encoding, next_ifd_offset))
    file.seek(pointer_offset)
    file.write(encoding.offset_struct.pack(ifd_offset))


def _locate_next_pointer(file: BinaryIO, pointer_offset: int, encoding: TiffEncoding) -> int:
    """Follow the pointer at `pointer_offset` to a directory, and return the offset of that one's next-IFD pointer."""
    ifd_offset = _read_integer(file, pointer_offset, encoding.offset_struct)
    entry_count = _read_integer(file, ifd_offset, encoding.count_struct)
    return ifd_offset + encoding.count_struct.size + entry_count * encoding.entry_struct.size


def _read_integer(file: BinaryIO, offset: int, integer_struct: struct.Struct) -> int:
    file.seek(offset)
    return int(integer_struct.unpack(file.read(integer_struct.size))[0])
