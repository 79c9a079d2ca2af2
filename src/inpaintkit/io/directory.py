"""List the image files in a directory."""

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from inpaintkit.io.atomic_write import get_file_identity
from inpaintkit.io.formats import WRITABLE_IMAGE_FORMATS_BY_SUFFIX, split_suffix


def iter_files(directory: Path, recursive: bool = False, excluded: Collection[object] = ()) -> Iterator[Path]:
    """Yield the files in `directory` that are not hidden, sorted by name.

    With `recursive`, subdirectories are entered, except links and those whose `get_file_identity` is in `excluded`.
    """
    for path in sorted(directory.iterdir()):
        if path.name.startswith("."):
            continue
        if not path.is_dir():
            yield path
        elif recursive and not path.is_symlink() and get_file_identity(path) not in excluded:
            yield from iter_files(path, recursive, excluded)


def list_images(directory: Path, recursive: bool = False) -> list[Path]:
    """Return the files of `iter_files` for which `is_image_path` holds."""
    return list(filter(is_image_path, iter_files(directory, recursive)))


def is_image_path(path: Path) -> bool:
    """Return whether a file in a directory counts as an image.

    Formats that are only read, such as VRT and GeoPackage, mostly hold other data or repeat adjacent files. Reading a
    FIFO would block.
    """
    _, suffix = split_suffix(path)
    return suffix.lower() in WRITABLE_IMAGE_FORMATS_BY_SUFFIX and not path.is_fifo()


def sort_naturally(paths: Iterable[Path]) -> list[Path]:
    """Return `paths` sorted by the numbers in their names, so that 2 comes before 10."""

    def get_sort_key(path: Path) -> tuple[list[int | str], Path]:
        tokens = re.split(r"([0-9]+)", str(path).casefold())
        return [int(token) if index % 2 else token for index, token in enumerate(tokens)], path

    return sorted(paths, key=get_sort_key)
