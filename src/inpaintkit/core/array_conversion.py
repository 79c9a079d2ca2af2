"""Conversion between the arrays of the Python API and rasters."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from inpaintkit.core.palette import Palette
from inpaintkit.core.raster import Raster
from inpaintkit.errors import InputError, OptionError

AXIS_ORDER = "TZYXC"


@dataclass(frozen=True)
class Axes:
    """The name, from `AXIS_ORDER`, and the length of each axis of an array."""

    names: str
    shape: tuple[int, ...]

    @classmethod
    def from_array(cls, array: np.ndarray, names: str | None, parameter: str = "image") -> "Axes":
        """Validate `names` for `array`, or default to "YX" or "YXC". Errors refer to the array as `parameter`."""
        if names is None:
            if array.ndim not in (2, 3):
                raise InputError(
                    f"the {parameter} must be H×W or H×W×C, or have `axes`, but its shape is {array.shape}"
                )
            return cls("YXC"[: array.ndim], array.shape)
        is_unique = isinstance(names, str) and len(set(names)) == len(names)
        if not is_unique or not {"Y", "X"} <= set(names) <= set(AXIS_ORDER):
            raise OptionError(f"axes must have Y and X, may have T, Z and C, and each only once, not {names!r}")
        if len(names) != array.ndim:
            raise InputError(f"axes {names!r} names {len(names)} axes, but the {parameter} has shape {array.shape}")
        return cls(names, array.shape)

    @property
    def lengths(self) -> dict[str, int]:
        """The length of each axis, by name."""
        return dict(zip(self.names, self.shape, strict=True))

    @property
    def stack_length(self) -> int:
        """The number of consecutive frames that form one sequence: along Z if there are slices, else along T."""
        slice_count = self.lengths.get("Z", 1)
        return slice_count if slice_count > 1 else self.lengths.get("T", 1)

    def drop_axes(self, names: str) -> "Axes":
        """Return the axes other than those in `names`."""
        kept = {name: length for name, length in self.lengths.items() if name not in names}
        return Axes("".join(kept), tuple(kept.values()))

    def split_frames(self, array: np.ndarray) -> np.ndarray:
        """Return `array` as frames×H×W×C."""
        ordered = array.transpose(self._permutation)
        if "C" not in self.names:
            ordered = ordered[..., None]
        return ordered.reshape(-1, *ordered.shape[-3:])

    def join_frames(self, frames: list[np.ndarray]) -> np.ndarray:
        """Invert `split_frames` for H×W×C `frames`, whose height and width may differ from the original's."""
        height, width = frames[0].shape[:2]
        lengths = self.lengths | {"Y": height, "X": width}
        stack = frames[0] if len(frames) == 1 else np.stack(frames, dtype=frames[0].dtype)
        ordered = stack.reshape([lengths[name] for name in AXIS_ORDER if name in lengths])
        return ordered.transpose(np.argsort(self._permutation))

    @property
    def _permutation(self) -> list[int]:
        return [self.names.index(name) for name in AXIS_ORDER if name in self.names]


def validate_array(values: ArrayLike, parameter: str) -> np.ndarray:
    """Return `values` as a non-empty bool, integer or float array. Errors refer to it as `parameter`."""
    array = np.asarray(values)
    if not array.size:
        raise InputError(f"the {parameter} is empty: its shape is {array.shape}")
    if array.dtype.kind not in "biuf":
        raise InputError(f"the {parameter} must hold bool, integer or float values, not {array.dtype}")
    # Pillow's bilevel arrays hold the byte 255 for true.
    return array.view(np.uint8) != 0 if array.dtype == bool else array


def convert_image_array(
    array: np.ndarray, axes: Axes, alpha: bool = False, nodata: float | None = None, palette: ArrayLike | None = None
) -> list[Raster]:
    """Return a raster for each frame of `array`. Three or four channels are RGB, as in a file that does not say."""
    if palette is None:
        rasters = [Raster(pixels) for pixels in axes.split_frames(array)]
    else:
        colors = validate_array(palette, "palette")
        if colors.ndim != 2 or "C" in axes.names or array.dtype.kind not in "iu":
            raise InputError(
                "with a palette of N×C colors, the image must be integers with no channel axis, but palette has "
                f"shape {colors.shape} and the image is {array.dtype} with axes {axes.names}"
            )
        palettes = [Palette(colors, indices[..., 0]) for indices in axes.split_frames(array)]
        rasters = [Raster(frame_palette.to_pixels(), palette=frame_palette) for frame_palette in palettes]
    channel_count = rasters[0].channel_count
    return [
        replace(
            raster,
            color_model="RGB" if channel_count in (3, 4) else "gray",
            has_alpha=bool(alpha) and channel_count > 1,
            nodata=None if nodata is None else float(nodata),
        )
        for raster in rasters
    ]
