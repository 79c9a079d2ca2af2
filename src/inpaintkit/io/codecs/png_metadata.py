"""Conversion between PNG's ancillary chunks and `Metadata`."""

import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from PIL import PngImagePlugin

from inpaintkit.errors import InputError
from inpaintkit.io.codecs import pillow
from inpaintkit.io.codecs.png_chunks import COLOR_TYPE_GRAY, Chunk, PngHeader, open_chunks_in_pillow
from inpaintkit.io.metadata.image_metadata import (
    IPTC_RESOURCE_SIGNATURE,
    Metadata,
    TextEntries,
    merge_iptc,
    parse_exif,
)

TEXT_CHUNK_TYPES = (b"tEXt", b"zTXt", b"iTXt")
GAMMA_CHUNK_TYPES = (b"gAMA", b"cHRM", b"sRGB")
XMP_KEY = "XML:com.adobe.xmp"
RAW_PROFILE_KEY_PREFIX = "Raw profile type "
METERS_PER_INCH = 0.0254
MAX_PIXELS_PER_METER = 2**31 - 1
UNIT_METER = 1


def decode_metadata(chunks: Sequence[tuple[bytes, bytes]]) -> Metadata:
    """Return the metadata in `chunks`. A standard chunk takes precedence over a raw profile of the same kind."""
    text = _decode_text(chunks)
    raw_profiles = _decode_raw_profiles(text)
    bodies_by_type = dict(chunks)
    profile_and_dpi_chunks = [chunk for chunk in chunks if chunk[0] in (b"iCCP", b"pHYs")]
    metadata = pillow.extract_metadata(_open_ancillary_chunks(profile_and_dpi_chunks).info)
    return replace(
        metadata,
        icc=metadata.icc or raw_profiles.get("icc") or raw_profiles.get("icm", b""),
        exif=parse_exif(bodies_by_type.get(b"eXIf") or raw_profiles.get("exif") or raw_profiles.get("app1")),
        xmp=dict(text).get(XMP_KEY, "").encode() or raw_profiles.get("xmp", b""),
        photoshop=merge_iptc(raw_profiles.get("8bim", b""), raw_profiles.get("iptc", b"")),
        text=tuple((key, value) for key, value in text if key != XMP_KEY and not _is_raw_profile_key(key)),
        gamma={
            chunk_type: bodies_by_type[chunk_type] for chunk_type in GAMMA_CHUNK_TYPES if chunk_type in bodies_by_type
        },
        cicp=bodies_by_type.get(b"cICP", b""),
    )


def _open_ancillary_chunks(chunks: Iterable[Chunk]) -> PngImagePlugin.PngImageFile:
    """Return a 1×1 Pillow image with `chunks`.

    In the real file, Pillow would have to decode the pixels to reach the chunks that follow them.
    """
    header = PngHeader(width=1, height=1, bit_depth=8, color_type=COLOR_TYPE_GRAY)
    scanline = bytes(2)  # A filter type and one sample.
    return open_chunks_in_pillow([header.to_chunk(), *chunks, (b"IDAT", zlib.compress(scanline))])


def _decode_text(chunks: Iterable[Chunk]) -> TextEntries:
    """Return the entries of the text chunks. Pillow gets one chunk at a time, because keys may repeat."""
    entries = []
    total_length = 0
    for chunk_type, body in chunks:
        if chunk_type not in TEXT_CHUNK_TYPES:
            continue
        for key, value in _open_ancillary_chunks([(chunk_type, body)]).text.items():
            entries.append((key, str(value)))
            total_length += len(value)
            if total_length > PngImagePlugin.MAX_TEXT_MEMORY:
                max_megabytes = PngImagePlugin.MAX_TEXT_MEMORY >> 20
                raise InputError(f"the PNG has over {max_megabytes} MB of text; save it without its text chunks")
    return tuple(entries)


def _is_raw_profile_key(key: str) -> bool:
    return key.startswith(RAW_PROFILE_KEY_PREFIX)


def _decode_raw_profiles(text: TextEntries) -> dict[str, bytes]:
    """Return, by lowercase name, the metadata blocks that ImageMagick, GIMP and ExifTool store as text."""
    raw_profiles = {}
    for key, value in text:
        if _is_raw_profile_key(key):
            name = key.removeprefix(RAW_PROFILE_KEY_PREFIX).lower()
            hexadecimal_lines = value.strip().split("\n")[2:]  # The first two lines are the name and the size.
            raw_profiles[name] = bytes.fromhex("".join(hexadecimal_lines))
    return raw_profiles


def encode_metadata(metadata: Metadata) -> Iterator[Chunk]:
    """Yield the chunks that store `metadata`."""
    yield from metadata.gamma.items()
    if metadata.cicp:
        yield b"cICP", metadata.cicp
    if metadata.icc:
        yield b"iCCP", b"ICC Profile\0\0" + zlib.compress(metadata.icc)
    if metadata.dpi:
        pixels_per_meter = [min(round(dpi / METERS_PER_INCH), MAX_PIXELS_PER_METER) for dpi in metadata.dpi]
        yield b"pHYs", struct.pack(">IIB", *pixels_per_meter, UNIT_METER)
    if metadata.exif:
        yield b"eXIf", metadata.serialize_exif()
    yield from _encode_text(metadata)


def _encode_text(metadata: Metadata) -> list[Chunk]:
    """Return the text chunks for the text entries, the XMP and the Photoshop resources of `metadata`."""
    png_info = PngImagePlugin.PngInfo()
    for key, value in metadata.text:
        png_info.add_text(key, value)
    if metadata.xmp:
        png_info.add_itxt(XMP_KEY, metadata.xmp)
    if metadata.photoshop:
        _add_raw_profile(png_info, "8bim", metadata.photoshop)  # ImageMagick looks for clipping paths here.
    if IPTC_RESOURCE_SIGNATURE in metadata.photoshop:
        _add_raw_profile(png_info, "iptc", metadata.photoshop)  # Exiv2 looks for captions only here.
    return [chunk[:2] for chunk in png_info.chunks]


def _add_raw_profile(png_info: PngImagePlugin.PngInfo, name: str, block: bytes) -> None:
    png_info.add_text(RAW_PROFILE_KEY_PREFIX + name, f"\n{name}\n{len(block):8}\n{block.hex()}\n", zip=True)
