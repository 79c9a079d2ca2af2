"""The gzip compression of a complete FITS file."""

import gzip
import re
import zlib
from pathlib import Path
from typing import BinaryIO

from inpaintkit.errors import InputError
from inpaintkit.io.formats import FITS, split_suffix

GZIP_SIGNATURE = b"\x1f\x8b"
COMPRESSION_LEVEL = 6  # The default of the gzip command.
MAX_BYTES_PER_PIXEL = 8
HEADER_ALLOWANCE_BYTES = 2**20


def has_gzip_suffix(path: Path) -> bool:
    """Return whether `path` is named like a gzipped FITS file."""
    _, suffix = split_suffix(path)
    return suffix.lower() in FITS.suffixes and suffix.lower().endswith(".gz")


def is_gzipped_fits(file: BinaryIO) -> bool:
    """Return whether the seekable `file` is a gzip stream of a FITS file, and rewind it."""
    file.seek(0)
    try:
        if file.read(len(GZIP_SIGNATURE)) != GZIP_SIGNATURE:
            return False
        file.seek(0)
        with gzip.GzipFile(fileobj=file, mode="rb") as stream:
            return bool(re.match(FITS.signature, stream.read(len(FITS.signature))))
    except (EOFError, gzip.BadGzipFile, zlib.error):
        return True  # The stream is damaged, which `decompress_file` reports.
    finally:
        file.seek(0)


def decompress_file(file: BinaryIO, max_pixels: int) -> bytes:
    """Return the contents of the gzip stream `file`, or raise `InputError` if they are too large for `max_pixels`."""
    max_size = MAX_BYTES_PER_PIXEL * max_pixels + HEADER_ALLOWANCE_BYTES
    with gzip.GzipFile(fileobj=file, mode="rb") as stream:
        size = stream.seek(max_size + 1)  # This decompresses in constant memory, and verifies the checksum at the end.
        if size > max_size:
            raise InputError(
                f"the gzip stream expands to more than {max_size:,} bytes, the limit for {max_pixels:,} pixels; "
                "raise --max-pixels to read it"
            )
        stream.seek(0)
        return stream.read(size)


def open_compressor(file: BinaryIO) -> gzip.GzipFile:
    """Return a stream that compresses into `file`. It records no name or time, so equal contents give equal bytes."""
    return gzip.GzipFile(filename="", fileobj=file, mode="wb", compresslevel=COMPRESSION_LEVEL, mtime=0)
