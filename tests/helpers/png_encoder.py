"""Build PNG files chunk by chunk, for variants that no library writes."""

import struct
import zlib

import numpy as np

SIGNATURE = b"\x89PNG\r\n\x1a\n"
COLOR_TYPE_GRAY = 0
COLOR_TYPE_RGB = 2
COLOR_TYPE_PALETTE = 3


def encode_png(shape, bit_depth, color_type, scanlines, extra_chunks=()):
    """Return a PNG file of `shape` (height, width). `extra_chunks` are (type, data) pairs that precede IDAT."""
    height, width = shape
    header = struct.pack(">IIBB3x", width, height, bit_depth, color_type)
    chunks = [(b"IHDR", header), *extra_chunks, (b"IDAT", zlib.compress(scanlines)), (b"IEND", b"")]
    return SIGNATURE + b"".join(_encode_chunk(chunk_type, data) for chunk_type, data in chunks)


def pack_scanlines(samples, bit_depth):
    """Return H×W uint8 `samples` as scanlines of `bit_depth` bits per sample, each after filter type 0."""
    bits = np.unpackbits(samples[..., None], axis=2)[..., -bit_depth:]
    rows = np.packbits(bits.reshape(len(samples), -1), axis=1)
    return np.pad(rows, [(0, 0), (1, 0)]).tobytes()


def _encode_chunk(chunk_type, data):
    checksum = zlib.crc32(chunk_type + data)
    return struct.pack(">I", len(data)) + chunk_type + data + struct.pack(">I", checksum)
