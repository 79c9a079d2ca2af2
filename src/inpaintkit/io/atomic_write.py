"""Write output files atomically, and replace existing files only on request."""

import os
import re
import shutil
import sys
import unicodedata
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from inpaintkit.errors import InputError
from inpaintkit.io.formats import STDIO_PATH
from inpaintkit.io.sidecars import find_stale_sidecars

# Group 1 is the result of `_get_staging_prefix`. The digits after it are random.
STAGING_DIRECTORY_PATTERN = re.compile(r"(\.inpaint-[0-9a-f]{8})-[0-9a-f]{8}\.part")


def normalize_file_name(name: str) -> str:
    """Return `name` in NFC and case-folded, as macOS and Windows compare file names."""
    return unicodedata.normalize("NFC", name).casefold()


def get_file_identity(path: Path) -> tuple[str, int | None]:
    """Return a key that is equal for paths to the same file, and for new paths that differ only in case.

    A symbolic link loop in `path` raises no error.
    """
    try:
        inode = path.stat().st_ino
    except OSError:
        inode = None
    return normalize_file_name(os.path.realpath(path)), inode


def check_output_path(path: Path | str, overwrite: bool = False) -> None:
    """Raise InputError if `path` cannot be written, so that a job can fail before it does any work.

    An existing file is accepted only with `overwrite`. The path `-` is standard output.
    """
    path = Path(path)
    if path == STDIO_PATH:
        if sys.__stdout__ is None:
            raise InputError("-: standard output is closed; give -o a file")
        return
    if path.exists() and not path.is_file():
        file_type = "directory" if path.is_dir() else "device or pipe"
        raise InputError(f"{path}: is a {file_type}; name a file")
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{path}: exists; give --overwrite to replace it, or another name")
    if not path.parent.is_dir():
        raise InputError(f"{path}: there is no directory {path.parent}; create it, or give another path")
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError(f"{path}: cannot be written (no permission); give -o another path")


def check_paths_distinct(outputs: Iterable[Path | None], inputs: Iterable[Path | None]) -> None:
    """Raise InputError if one of `outputs` is also in `inputs`, or occurs twice. This holds even with --overwrite."""
    roles = {get_file_identity(path): "an input" for path in inputs if path and path != STDIO_PATH}
    for path in outputs:
        if not path or path == STDIO_PATH:
            continue
        identity = get_file_identity(path)
        if identity in roles:
            raise InputError(f"{path}: is also {roles[identity]} of this command; give another name")
        roles[identity] = "another output"


@contextmanager
def create_atomic_output(path: Path | str, overwrite: bool = False) -> Iterator[Path]:
    """Yield a path in a hidden staging directory, and rename that file to `path` if the block succeeds.

    Any other files that the block writes to the directory are sidecars, and are moved next to `path`.
    """
    output_path = Path(path)
    if output_path == STDIO_PATH:
        raise InputError("-: only an image can be written to stdout; name a file")
    check_output_path(output_path, overwrite)
    real_path = Path(os.path.realpath(path))
    staging_directory = real_path.with_name(f"{_get_staging_prefix(real_path)}-{os.urandom(4).hex()}.part")
    staged_path = staging_directory / output_path.name
    try:
        staging_directory.mkdir()
        yield staged_path
        check_output_path(output_path, overwrite)
        if real_path.exists():
            with staged_path.open("r+b") as file:
                os.fsync(file.fileno())  # Otherwise a power failure could lose both the old file and the new one.
            with suppress(OSError):  # FAT and many network file systems have no permission bits.
                shutil.copymode(real_path, staged_path)
        _move_sidecars(staged_path, output_path)  # First, so that a raster never exists without its sidecars.
        staged_path.replace(real_path)
    except OSError as error:
        raise InputError(
            f"{path}: cannot be written ({error.strerror or error}); free disk space, or give another path"
        ) from error
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def remove_partial_files(paths: Iterable[Path]) -> None:
    """Delete the staging directories that killed processes left behind for the outputs in `paths`."""
    prefixes_by_directory = defaultdict(set)
    for path in paths:
        prefixes_by_directory[path.parent].add(_get_staging_prefix(path))
    for directory, prefixes in prefixes_by_directory.items():
        for staging_directory in directory.glob(".inpaint-*.part"):
            match = STAGING_DIRECTORY_PATTERN.fullmatch(staging_directory.name)
            if match and match[1] in prefixes:
                shutil.rmtree(staging_directory, ignore_errors=True)


def _move_sidecars(staged_path: Path, output_path: Path) -> None:
    """Move the sidecars of `staged_path` next to `output_path`, and delete the stale ones that they do not replace."""
    staged_sidecars = [path for path in staged_path.parent.iterdir() if path != staged_path]
    destinations = {sidecar: output_path.with_name(sidecar.name) for sidecar in staged_sidecars}
    stale_sidecars = find_stale_sidecars(output_path)
    for sidecar, destination in destinations.items():
        belongs_to_another_file = (
            not output_path.exists() and destination.exists() and destination not in stale_sidecars
        )
        if belongs_to_another_file and destination.read_bytes() != sidecar.read_bytes():
            raise InputError(
                f"{output_path}: needs the sidecar {destination.name}, which belongs to another file; give another name"
            )
    for sidecar, destination in destinations.items():
        shutil.move(sidecar, destination)
    replaced_names = {sidecar.name.lower() for sidecar in staged_sidecars}
    for sidecar in stale_sidecars:
        if sidecar.name.lower() not in replaced_names:
            sidecar.unlink(missing_ok=True)


def _get_staging_prefix(path: Path) -> str:
    # A checksum, because the name itself may be as long as the file system allows.
    return f".inpaint-{zlib.crc32(os.fsencode(path.name)):08x}"


def get_file_stamp(path: Path) -> tuple[int, int, int]:
    """Return the inode, size and modification time of `path`, which change when the file does."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
