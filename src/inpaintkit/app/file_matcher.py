"""Match an image by name with its mask, its original or its damaged version in a directory."""

import re
from collections import defaultdict
from pathlib import Path

from inpaintkit.errors import InputError
from inpaintkit.io.atomic_write import get_file_identity, normalize_file_name
from inpaintkit.io.directory import is_image_path, list_images
from inpaintkit.io.formats import get_stem

MASK_STEM_PATTERN = re.compile(r"[_-]mask\d*$", re.IGNORECASE)
MASK_KEY_SUFFIX = "/mask"  # No stem contains a slash, so a key with this suffix cannot collide with one.


def is_input_image(path: Path) -> bool:
    """Return whether the file `path` in a directory is an image that is not named as a mask."""
    return is_image_path(path) and not MASK_STEM_PATTERN.search(get_stem(path))


class FileMatcher:
    """Finds the files that belong to an image. Each directory is listed only once."""

    def __init__(self, mask_name_template: str | None = None) -> None:
        """`mask_name_template` contains {stem} or {name}, and replaces the default names of masks."""
        self._mask_name_template = mask_name_template
        self._indexes_by_directory: dict[Path, dict[str, list[Path]]] = {}

    def find_mask_candidates(self, image_path: Path, directory: Path) -> list[Path]:
        """Return the files in `directory` that could be the mask of `image_path`.

        Without a template, these are the matches of the first name that has any: for a.tif, a.tif.png, then
        a_mask.png and its variants, then a.png. The mask may have any image suffix.
        """
        if self._mask_name_template:
            mask_path = directory / self._format_mask_name(image_path)
            return [mask_path] if mask_path.is_file() else []
        index = self._get_index(directory)
        stem = normalize_file_name(get_stem(image_path))
        same_stem_paths = index.get(stem, [])
        if same_stem_paths and get_file_identity(directory) == get_file_identity(image_path.parent):
            # Within one directory, a.png is the mask of a.tif, but a.tif is not the mask of a.png.
            same_stem_paths = [path for path in same_stem_paths if _is_png(path) and not _is_png(image_path)]
        return index.get(normalize_file_name(image_path.name)) or index.get(stem + MASK_KEY_SUFFIX) or same_stem_paths

    def find_mask(self, image_path: Path, directory: Path) -> Path:
        """Return the mask of `image_path` in `directory`. Raise `InputError` unless there is exactly one candidate."""
        default_names = f"{get_stem(image_path)}.png or {get_stem(image_path)}_mask.png, or give --mask-name"
        expected_name = self._format_mask_name(image_path) or default_names
        return _require_single_match(self.find_mask_candidates(image_path, directory), directory, "mask", expected_name)

    def find_by_stem(self, image_path: Path, directory: Path, role: str) -> Path:
        """Return the image in `directory` that has the stem of `image_path`.

        Unless there is exactly one, raise an `InputError` that calls the file `role`, such as "original".
        """
        matches = self._get_index(directory).get(normalize_file_name(get_stem(image_path)), [])
        return _require_single_match(matches, directory, role, f"{get_stem(image_path)}.png")

    def _format_mask_name(self, image_path: Path) -> str:
        """Return the template filled in for `image_path`, or "" without one. Any other braces in it are literal."""
        field_values = {"{stem}": get_stem(image_path), "{name}": image_path.name}
        return re.sub(r"\{stem}|\{name}", lambda match: field_values[match[0]], self._mask_name_template or "")

    def _get_index(self, directory: Path) -> dict[str, list[Path]]:
        if directory not in self._indexes_by_directory:
            self._indexes_by_directory[directory] = _index_images(directory)
        return self._indexes_by_directory[directory]


def _index_images(directory: Path) -> dict[str, list[Path]]:
    """Return the images in `directory` by normalized stem. Those named as a mask of `a` are also under a/mask."""
    index: dict[str, list[Path]] = defaultdict(list)
    if not directory.is_dir():
        return index
    for path in list_images(directory):
        stem = normalize_file_name(get_stem(path))
        index[stem].append(path)
        if MASK_STEM_PATTERN.search(stem):
            index[MASK_STEM_PATTERN.sub(MASK_KEY_SUFFIX, stem)].append(path)
    return index


def _is_png(path: Path) -> bool:
    return path.suffix.lower() == ".png"


def _require_single_match(matches: list[Path], directory: Path, role: str, expected_name: str) -> Path:
    if not matches:
        raise InputError(f"no {role} in {directory}; add {expected_name}")
    if len(matches) > 1:
        remedy = "keep one, or give --mask-name" if role == "mask" else "keep one"
        raise InputError(f"both {matches[0]} and {matches[1]} could be the {role}; {remedy}")
    return matches[0]
