"""Save a result with its masks. A file is replaced only if this session wrote it and it is unmodified since."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from inpaintkit.errors import InputError
from inpaintkit.io.atomic_write import check_output_path, check_paths_distinct, get_file_identity, get_file_stamp
from inpaintkit.io.formats import DTYPES_UP_TO_16_BIT, OPTIONAL_ALPHA_LAYOUTS, get_stem, split_suffix
from inpaintkit.io.image_file import ImageFile
from inpaintkit.io.output_paths import find_unused_path, get_default_output_path
from inpaintkit.io.writer import select_output_format, write_image_file
from inpaintkit.masks.overlay import render_mask_file
from inpaintkit.painter.edited_image import EMPTY_MASK_MESSAGE, EditedImage
from inpaintkit.painter.history import EditState, FillAttempt
from inpaintkit.painter.replay_commands import build_fill_command

# A batch pairs NAME-mask.png with its image. It skips NAME-2-mask.png, like all names that end in -mask or -filled.
MASK_NAME_ENDING = "-mask.png"
ROUNDS_NAME_ENDING = "-rounds"


@dataclass(frozen=True)
class SavedResult:
    """The paths that a save wrote, and the commands that reproduce the result, one for each round."""

    paths: list[Path]
    replay_commands: list[str]


class Exporter:
    """Writes the files of `image`, and tracks which files belong to this session."""

    def __init__(self, image: EditedImage, output: Path | None) -> None:
        config = image.config
        self._image = image
        self._requested_output = output or get_default_output_path(image.path, ensure_unique=False)
        self._output = output or get_default_output_path(image.path, ensure_unique=not config.overwrite)
        check_paths_distinct([self._output], [config.mask.file, config.mask.protect])
        check_output_path(self._output, config.overwrite)
        self.warnings = self._collect_warnings()
        self._file_stamps: dict[Path, tuple[int, int, int]] = {}  # Of the files that this session may replace.
        if self._output.exists():  # Only possible with --overwrite.
            self._file_stamps[self._output] = get_file_stamp(self._output)
        self._result_mask_path: Path | None = None
        self._rounds_directory: Path | None = None
        self._standalone_mask_path: Path | None = None  # Of a mask that was saved without a result.
        self._packed_masks: dict[Path, np.ndarray] = {}  # The content of each mask file, as packed bits.

    def save_mask(self, state: EditState) -> Path:
        """Write the mask of all filled and pending holes, and return its path. A result's mask is never replaced."""
        mask = self._image.merge_hole_masks(state.selected_attempts, state.pending_strokes)
        if not mask.any():
            raise InputError(EMPTY_MASK_MESSAGE)
        if self._result_mask_path and self._is_mask_saved(mask, self._result_mask_path):
            return self._result_mask_path
        self._standalone_mask_path = self._select_mask_path(self._standalone_mask_path)
        self._write_mask(mask, self._standalone_mask_path)
        return self._standalone_mask_path

    def save_result(self, state: EditState) -> SavedResult:
        """Write the result of `state`, which must have a round, its mask, and the inputs of its replay commands."""
        attempts = state.selected_attempts
        mask = self._image.merge_hole_masks(attempts)
        if not self._is_writable(self._output):
            self._select_new_output()
        if not self._result_mask_path and self._can_replace_standalone_mask(mask):
            self._result_mask_path = self._standalone_mask_path
            self._standalone_mask_path = None
        self._result_mask_path = self._select_mask_path(self._result_mask_path)
        self._write_file(self._image.get_result(attempts), self._output)
        self._write_mask(mask, self._result_mask_path)
        self._remove_rounds_directory()
        replay_commands = self._write_rounds(attempts, self._result_mask_path)
        paths = [self._output, self._result_mask_path]
        if self._rounds_directory:
            paths.append(self._rounds_directory)
        return SavedResult(paths, replay_commands)

    def _collect_warnings(self) -> list[str]:
        """Return what the user should know before saving."""
        warnings = []
        output_format = select_output_format(self._image.original, self._output)
        if output_format.is_lossy:
            warnings.append(
                f"{output_format.name} is lossy, so saving also changes pixels that you did not paint; "
                "a PNG or TIFF would not"
            )
        if get_file_identity(self._output) == get_file_identity(self._image.path):
            warnings.append("saving replaces the original, which the commands need; keep a copy to run them")
        return warnings

    def _write_rounds(self, attempts: Sequence[FillAttempt], result_mask_path: Path) -> list[str]:
        """Write the input files of each round, and return the replay commands."""
        config = self._image.config
        replay_commands = []
        source = self._image.path
        for round_number, attempt in enumerate(attempts, 1):
            option_paths = {"mask": result_mask_path}
            for option_name, image_file in self._iter_option_files(attempt, include_mask=len(attempts) > 1):
                path = self._create_round_path(_get_option_file_name(round_number, option_name, image_file))
                self._write_file(image_file, path)
                option_paths[option_name] = path
            if round_number == len(attempts):
                output = self._output
            else:
                output = self._create_round_path(f"{round_number}-filled{self._image.intermediate_suffix}")
            options = replace(config.options, method=attempt.method, seed=attempt.seed)
            replay_commands.append(build_fill_command(source, option_paths, replace(config, options=options), output))
            source = output
        return replay_commands

    def _iter_option_files(self, attempt: FillAttempt, include_mask: bool) -> Iterator[tuple[str, ImageFile]]:
        """Yield the name and the file of each option that the replay command of `attempt` needs."""
        masks = self._image.create_stroke_masks(attempt.strokes)
        if include_mask:
            yield "mask", render_mask_file([masks.hole_mask])
        if masks.source_mask is not None:
            yield "source", render_mask_file([masks.source_mask])
        if masks.guide_page:
            yield "guide", ImageFile([masks.guide_page])
        # Only --mask-channel tells the command that the last channel is not alpha. --protect stops it adding holes.
        if self._image.config.mask.channel == masks.page.raster.channel_count - 1:
            yield "protect", render_mask_file([~masks.hole_mask])

    def _create_round_path(self, file_name: str) -> Path:
        """Return the path of `file_name` in the rounds directory, which is created on first use."""
        if not self._rounds_directory:
            self._rounds_directory = self._find_unused_path(get_stem(self._image.path), ROUNDS_NAME_ENDING)
            self._rounds_directory.mkdir()
        return self._rounds_directory / file_name

    def _remove_rounds_directory(self) -> None:
        """Delete the rounds of the previous save. A directory with a foreign or modified file is left untouched."""
        directory = self._rounds_directory
        if directory and directory.is_dir():
            paths = list(directory.iterdir())
            if all(map(self._is_writable, paths)):
                for path in paths:
                    path.unlink()
                directory.rmdir()
        self._rounds_directory = None

    def _select_new_output(self) -> None:
        """Switch to a numbered output path. The mask and the rounds of the previous output stay with that file."""
        self._output = self._find_unused_path(*split_suffix(self._requested_output))
        self._result_mask_path = None
        self._rounds_directory = None

    def _select_mask_path(self, previous_path: Path | None) -> Path:
        """Return `previous_path` if it may be written, and otherwise an unused mask path."""
        if previous_path and self._is_writable(previous_path):
            return previous_path
        return self._find_unused_path(get_stem(self._image.path), MASK_NAME_ENDING)

    def _find_unused_path(self, stem: str, ending: str) -> Path:
        reserved_paths = (self._output, self._result_mask_path, self._standalone_mask_path)
        return find_unused_path(self._output, stem, ending, reserved_paths)

    def _is_mask_saved(self, mask: np.ndarray, path: Path) -> bool:
        return self._is_unmodified(path) and np.array_equal(self._packed_masks[path], np.packbits(mask))

    def _can_replace_standalone_mask(self, mask: np.ndarray) -> bool:
        """Return whether there is an unmodified standalone mask, and `mask` contains all of its holes."""
        path = self._standalone_mask_path
        if not path or not self._is_unmodified(path):
            return False
        return not (self._packed_masks[path] & ~np.packbits(mask)).any()

    def _is_writable(self, path: Path) -> bool:
        return not os.path.lexists(path) or self._is_unmodified(path)

    def _is_unmodified(self, path: Path) -> bool:
        """Return whether `path` exists and has the stamp that this session recorded."""
        return path.exists() and self._file_stamps.get(path) == get_file_stamp(path)

    def _write_mask(self, mask: np.ndarray, path: Path) -> None:
        self._write_file(render_mask_file([mask]), path)
        self._packed_masks[path] = np.packbits(mask)

    def _write_file(self, image_file: ImageFile, path: Path) -> None:
        write_image_file(image_file, path, overwrite=self._is_unmodified(path))
        self._file_stamps[path] = get_file_stamp(path)


def _get_option_file_name(round_number: int, option_name: str, image_file: ImageFile) -> str:
    """Return the name for `image_file` in the rounds directory. Its stem ends in -mask, so that a batch skips it."""
    stem = f"{round_number}-mask" if option_name == "mask" else f"{round_number}-{option_name}-mask"
    page = image_file.pages[0]
    fits_png = page.pixels.dtype.name in DTYPES_UP_TO_16_BIT and page.info.channel_layout in OPTIONAL_ALPHA_LAYOUTS
    return f"{stem}.png" if fits_png else f"{stem}.tif"
