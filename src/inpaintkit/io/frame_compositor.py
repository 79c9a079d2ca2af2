"""Blending and disposal of APNG and GIF frames, as in browsers. Pillow's version mishandles alpha and palettes."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from inpaintkit.io.image_file import ImageFile, Page
from inpaintkit.io.metadata.image_metadata import Metadata

# What happens to the region of a layer before the next is drawn. These are the values of APNG's dispose_op.
DISPOSE_NONE = 0
DISPOSE_BACKGROUND = 1  # The region becomes transparent black.
DISPOSE_PREVIOUS = 2  # The region reverts to what it was before the layer was drawn.


class Layer(NamedTuple):
    """A frame of an animation as it is stored: a rectangle to draw on the canvas."""

    pixels: np.ndarray  # H×W×4 uint8 RGBA.
    top: int
    left: int
    is_blended: bool  # It is alpha-composited over its region of the canvas, rather than replacing it.
    disposal: int  # A DISPOSE_ constant.
    duration_ms: float | None


class DisplayedFrame(NamedTuple):
    """A frame of an animation as it is displayed: the complete canvas."""

    pixels: np.ndarray  # H×W×4 uint8 RGBA.
    duration_ms: float | None


def composite_layers(shape: tuple[int, int], layers: Iterable[Layer]) -> Iterator[DisplayedFrame]:
    """Draw `layers` in order on a transparent canvas of `shape` (height, width), and yield a copy after each."""
    canvas = np.zeros((*shape, 4), np.uint8)
    for layer in layers:
        height, width = layer.pixels.shape[:2]
        region = canvas[layer.top : layer.top + height, layer.left : layer.left + width]
        previous_pixels = region.copy()
        layer_pixels = layer.pixels[: region.shape[0], : region.shape[1]]  # A layer may extend beyond the canvas.
        region[:] = _composite_over(layer_pixels, previous_pixels) if layer.is_blended else layer_pixels
        yield DisplayedFrame(canvas.copy(), layer.duration_ms)
        if layer.disposal == DISPOSE_PREVIOUS:
            region[:] = previous_pixels
        elif layer.disposal != DISPOSE_NONE:
            region[:] = 0


def _composite_over(foreground: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Return the Porter-Duff "over" of `foreground` and `background`, which are H×W×4 uint8 with straight alpha."""
    result = np.where(foreground[..., 3:] == 0, background, foreground)
    is_translucent = (foreground[..., 3] > 0) & (foreground[..., 3] < 255)
    foreground_values = foreground[is_translucent].astype(float)
    background_values = background[is_translucent].astype(float)
    foreground_weight = foreground_values[:, 3:]
    background_weight = background_values[:, 3:] * (1 - foreground_weight / 255)
    alpha = foreground_weight + background_weight
    colors = (foreground_values[:, :3] * foreground_weight + background_values[:, :3] * background_weight) / alpha
    result[is_translucent] = np.rint(np.hstack([colors, alpha]))
    return result


def build_animation(
    frames: Iterable[DisplayedFrame], metadata: Metadata, loop_count: int, is_lossy: bool = False
) -> ImageFile:
    """Return a time series with a page for each of `frames`, without the channels that none of them needs."""
    frames = list(frames)
    channels = _select_required_channels(frames)
    pages = [
        Page.from_pixels(frame.pixels[..., channels], metadata=metadata, duration_ms=frame.duration_ms)
        for frame in frames
    ]
    return ImageFile(pages, is_lossy=is_lossy, loop_count=loop_count, axis="T")


def _select_required_channels(frames: list[DisplayedFrame]) -> int | slice:
    """Return the channel index for RGBA, for RGB if all `frames` are opaque, or for gray if they are also gray."""
    is_opaque = all(frame.pixels[..., 3].min() == 255 for frame in frames)
    if not is_opaque:
        return slice(None)
    is_gray = all(np.ptp(frame.pixels[..., :3], axis=2).max() == 0 for frame in frames)
    return 0 if is_gray else slice(3)
