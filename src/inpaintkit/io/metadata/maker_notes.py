"""Rebase an EXIF maker note. Many contain an IFD whose offsets are relative to the TIFF header, not to the note."""

import struct
from collections.abc import Mapping
from typing import NamedTuple

CANDIDATE_IFD_OFFSETS = (0, 6, 8, 10, 12, 14, 18, 20)  # The IFD follows a signature whose length depends on the maker.
ENTRY_COUNT_BYTES = 2
ENTRY_BYTES = 12
VALUE_FIELD_BYTES = 4  # The last field of an entry: the values if they fit, else their offset.
CANON_FOOTER_SIGNATURES = (b"II*\0", b"MM\0*")  # Canon's note ends with one of these and the note's 4-byte offset.


class _MakerNoteIfd(NamedTuple):
    byte_order: str
    table_end: int  # The position in the note after the last entry.
    value_offsets: dict[int, int]  # The offsets of out-of-line values, by the position in the note that stores them.


def rebase_maker_note(note: bytes, old_offset: int, new_offset: int, field_type_bytes: Mapping[int, int]) -> bytes:
    """Return `note` with its offsets adjusted for a move from `old_offset` to `new_offset` in the file.

    `field_type_bytes` maps each TIFF field type to the size of one value. A note with an unknown layout is unchanged.
    """
    ifd = _find_ifd(note, field_type_bytes)
    if ifd is None or not ifd.value_offsets:
        return note
    has_relative_offsets = min(ifd.value_offsets.values()) < old_offset + ifd.table_end  # Relative to the note.
    if has_relative_offsets or new_offset + len(note) >= 2**32:
        return note
    offsets = dict(ifd.value_offsets)
    if note[-8:-4] in CANON_FOOTER_SIGNATURES:
        offsets[len(note) - 4] = old_offset
    rebased_note = bytearray(note)
    for position, offset in offsets.items():
        if offset < old_offset + len(note):
            struct.pack_into(ifd.byte_order + "I", rebased_note, position, offset - old_offset + new_offset)
    return bytes(rebased_note)


def _find_ifd(note: bytes, field_type_bytes: Mapping[int, int]) -> _MakerNoteIfd | None:
    for ifd_offset in CANDIDATE_IFD_OFFSETS:
        for byte_order in "<>":
            if ifd := _parse_ifd(note, ifd_offset, byte_order, field_type_bytes):
                return ifd
    return None


def _parse_ifd(
    note: bytes, ifd_offset: int, byte_order: str, field_type_bytes: Mapping[int, int]
) -> _MakerNoteIfd | None:
    """Return the IFD at `ifd_offset` in `note`, or None if the bytes there are not a plausible one in `byte_order`."""
    table_start = ifd_offset + ENTRY_COUNT_BYTES
    if table_start > len(note):
        return None
    (entry_count,) = struct.unpack_from(byte_order + "H", note, ifd_offset)
    table_end = table_start + entry_count * ENTRY_BYTES
    if not entry_count or table_end > len(note):
        return None
    value_offsets = {}
    for position in range(table_start, table_end, ENTRY_BYTES):
        field_type, value_count, value_offset = struct.unpack_from(byte_order + "2xHII", note, position)
        if field_type == 0 and position != table_start:  # An unused entry.
            continue
        if field_type not in field_type_bytes:
            return None
        if field_type_bytes[field_type] * value_count > VALUE_FIELD_BYTES and value_offset:
            value_offsets[position + ENTRY_BYTES - VALUE_FIELD_BYTES] = value_offset
    return _MakerNoteIfd(byte_order, table_end, value_offsets)
