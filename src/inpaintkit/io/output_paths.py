"""Derive the names of output files from the name of the source."""

import itertools
import os
import re
from collections.abc import Container
from pathlib import Path

from inpaintkit.io import formats
from inpaintkit.io.formats import STDIO_PATH, Format, get_format_by_name, get_stem, split_suffix
from inpaintkit.io.gzip_stream import has_gzip_suffix
from inpaintkit.io.reader import open_input_file, select_lossless_format

NETPBM_MAGIC_NUMBERS = {".pbm": (b"P1", b"P4"), ".pgm": (b"P1", b"P2", b"P4", b"P5")}  # What each suffix can hold.
# Both patterns match the end of a stem. `Path.stem` of NAME.fits.gz ends in .fits.
FILLED_STEM_PATTERN = re.compile(r"-filled(-\d+)?(?=(\.fits?|\.fts)?$)")
OUTPUT_STEM_PATTERN = re.compile(r"-(filled(-\d+)?|uncertainty)(\.fits?|\.fts)?$")


def is_directory_path(destination: str) -> bool:
    """Return whether `destination`, the value of -o, names a directory. A Path would lose its trailing slash."""
    path = Path(destination)
    return path != STDIO_PATH and (path.is_dir() or destination.endswith(("/", os.sep)) or not path.suffix)


def get_output_name(source: Path, format: Format | None = None) -> str:
    """Return the file name of `source` with a suffix of `format`, by default of one that stores it losslessly."""
    format = format or select_lossless_format(source)
    suffix_format = get_format_by_name(source)
    if suffix_format is format and not _has_wrong_netpbm_suffix(source):
        return source.name
    return (get_stem(source) if suffix_format else source.name) + format.suffixes[0]


def get_uncertainty_name(source: Path, output: Path) -> str:
    """Return the file name of the uncertainty map of `source`: a FITS file if `output` is one, else a TIFF."""
    suffix = ".fits" if get_format_by_name(output) is formats.FITS else ".tif"
    if has_gzip_suffix(output):
        suffix += ".gz"
    return f"{get_stem(source)}-uncertainty{suffix}"


def get_default_output_path(source: Path, format: Format | None = None, ensure_unique: bool = True) -> Path:
    """Return NAME-filled.EXT in the directory of `source`, with a suffix of `format` as in `get_output_name`.

    If that path exists and `ensure_unique` is true, return the first unused one of NAME-filled-2.EXT and so on.
    """
    format = format or select_lossless_format(source)
    if format is formats.SRTM:  # The name of an SRTM tile is its georeferencing, so it cannot be extended.
        format = formats.TIFF
    stem, suffix = split_suffix(Path(get_output_name(source, format)))
    if ensure_unique:
        return find_unused_path(source, f"{stem}-filled", suffix)
    return source.with_name(f"{stem}-filled{suffix}")


def find_unused_path(sibling: Path, stem: str, ending: str, reserved_paths: Container[Path | None] = ()) -> Path:
    """Return the first unused path of `stem` + `ending`, `stem`-2 + `ending` and so on, next to `sibling`.

    A path is unused if it does not exist, even as a broken link, and is not in `reserved_paths`. The number precedes
    both parts of a double suffix, even if `stem` holds the first.
    """
    path = sibling.with_name(f"{stem}{ending}")
    if ending == path.suffix:
        stem, ending = split_suffix(path)
    numbers = itertools.count(2)
    while os.path.lexists(path) or path in reserved_paths:
        path = sibling.with_name(f"{stem}-{next(numbers)}{ending}")
    return path


def _has_wrong_netpbm_suffix(source: Path) -> bool:
    """Return whether `source` is a .pbm or .pgm file with more levels or channels than that suffix implies."""
    magic_numbers = NETPBM_MAGIC_NUMBERS.get(source.suffix.lower())
    if magic_numbers is None or not source.is_file():
        return False
    with open_input_file(source) as (file, _):
        return file.read(2) not in magic_numbers
