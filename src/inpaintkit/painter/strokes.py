"""Strokes and their rasterization.

The page sends vector shapes instead of pixels, so that its work does not grow with the image size. The shapes are
rasterized here, because Pillow's wide lines and polygons differ by up to a pixel from what a browser draws.
"""

import math
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.errors import InputError

# The pixels to fill, the pixels to copy from, the pixels never to copy from, and the colors of the guide image.
STROKE_TYPES = ("hole", "source", "avoid", "guide")
DRAWING_TOOLS = ("brush", "eraser", "rectangle", "lasso")
COMMAND_LINE_TOOL = "command-line"  # The `tool` of a mask that the command line describes.
DETECTOR_TOOL = "detector"  # The `tool` of a mask that the damage detector produced.
MAX_COORDINATE_PIXELS = 1e6
MAX_BRUSH_SIZE_PIXELS = 1e6
# A longer segment is split, because the bounding box of a diagonal is mostly empty.
MAX_SEGMENT_LENGTH_PIXELS = 256
ID_BYTE_COUNT = 6


class MaskWindow(NamedTuple):
    """A box of an image, and a boolean mask with the shape of that box."""

    box: Box
    mask: np.ndarray


def generate_id() -> str:
    """Return a random hexadecimal identifier."""
    return secrets.token_hex(ID_BYTE_COUNT)


@dataclass(frozen=True, eq=False)
class Stroke:
    """A shape that the user drew, or a mask. Strokes compare by identity."""

    tool: str
    stroke_type: str = "hole"
    size: float = 1  # The diameter of the brush or eraser, in pixels.
    points: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))  # N×2: x and y.
    display_color: str = ""  # The color of a guide stroke, as #rrggbb.
    channel_values: tuple[float, ...] = ()  # The same color in the image's pixel values.
    packed_mask: np.ndarray | None = None  # Replaces `points`. The bits of each row are packed.
    id: str = field(default_factory=generate_id)

    @classmethod
    def from_mask(cls, tool: str, mask: np.ndarray) -> "Stroke":
        """Return a hole stroke that covers the true pixels of the H×W `mask`."""
        return cls(tool, packed_mask=np.packbits(mask, axis=1))

    @classmethod
    def from_json(cls, fields: Any, color_channel_count: int) -> "Stroke":
        """Parse and validate the `fields` that the page sent, for an image with `color_channel_count` channels."""
        try:
            stroke = cls(
                tool=fields["tool"],
                stroke_type=fields["strokeType"],
                size=float(fields["size"]),
                points=np.array(fields["points"], float).reshape(-1, 2),
                display_color=str(fields.get("displayColor", "")),
                channel_values=tuple(map(float, fields.get("channelValues", ()))),
                id=str(fields["id"]),
            )
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"the stroke cannot be read ({error!r}); reload the page") from error
        stroke._validate_fields(color_channel_count)
        return stroke

    @property
    def is_eraser(self) -> bool:
        """Whether the stroke removes pixels from the mask of its type."""
        return self.tool == "eraser"

    def to_json(self) -> dict[str, Any]:
        """Return the fields that the page needs to draw the stroke. A mask has no points."""
        return {
            "id": self.id,
            "tool": self.tool,
            "strokeType": self.stroke_type,
            "size": self.size,
            "displayColor": self.display_color,
            "points": self.points.tolist(),
        }

    def iter_mask_windows(self, image_shape: tuple[int, int]) -> Iterator[MaskWindow]:
        """Yield windows of an image of `image_shape`, which mark the pixels whose centers the stroke covers."""
        if self.packed_mask is not None:
            mask = np.unpackbits(self.packed_mask, axis=1, count=image_shape[1]).view(bool)
            yield MaskWindow(Box.from_shape(image_shape), mask)
        elif self.tool == "rectangle":
            box = _get_bounding_box(np.floor(self.points + 0.5), 0, image_shape)
            yield MaskWindow(box, np.ones(box.shape, bool))
        elif self.tool == "lasso":
            yield _rasterize_polygon(self.points, image_shape)
        else:
            yield from _rasterize_polyline(self.points, self.size, image_shape)

    def _validate_fields(self, color_channel_count: int) -> None:
        has_valid_size = 0 < self.size < MAX_BRUSH_SIZE_PIXELS
        has_valid_points = self.points.size > 0 and (abs(self.points) < MAX_COORDINATE_PIXELS).all()
        if not (
            self.tool in DRAWING_TOOLS and self.stroke_type in STROKE_TYPES and has_valid_size and has_valid_points
        ):
            raise InputError(
                f"the stroke (tool {self.tool!r}, type {self.stroke_type!r}, size {self.size:g}, "
                f"{len(self.points)} points) is out of range; draw it again"
            )
        if self.stroke_type != "guide" or self.is_eraser:
            return
        if len(self.channel_values) != color_channel_count or not np.isfinite(self.channel_values).all():
            raise InputError(
                f"the guide stroke has no color of {color_channel_count} finite values, "
                f"but {list(self.channel_values)}; pick a color from the image"
            )


def _get_bounding_box(points: np.ndarray, margin: float, image_shape: tuple[int, int]) -> Box:
    """Return the box around the N×2 `points` (x, y), with `margin` pixels added, clipped to `image_shape`."""
    min_corner = np.floor(points.min(axis=0) - margin)
    max_corner = np.ceil(points.max(axis=0) + margin)
    top, left = min_corner[::-1].clip(0, image_shape).astype(int).tolist()
    bottom, right = max_corner[::-1].clip(0, image_shape).astype(int).tolist()
    return Box(top, left, bottom, right)


def _rasterize_polyline(points: np.ndarray, width: float, image_shape: tuple[int, int]) -> Iterator[MaskWindow]:
    """Yield the windows of a line of `width` pixels, with round caps and joins, through the N×2 `points`."""
    max_length = max(MAX_SEGMENT_LENGTH_PIXELS, width)
    # The last point is repeated, so that a single point is a segment too.
    for start, end in pairwise([*points, points[-1]]):
        split_count = int(math.dist(start, end) / max_length)
        for segment_start, segment_end in pairwise(np.linspace(start, end, 2 + split_count)):
            yield _rasterize_capsule(segment_start, segment_end, width / 2, image_shape)


def _rasterize_capsule(start: np.ndarray, end: np.ndarray, radius: float, image_shape: tuple[int, int]) -> MaskWindow:
    """Return the pixels whose centers are within `radius` of the segment from `start` to `end` (x, y)."""
    box = _get_bounding_box(np.array([start, end]), radius, image_shape)
    x = (np.arange(box.left, box.right) + 0.5 - start[0]).astype(np.float32)
    y = (np.arange(box.top, box.bottom) + 0.5 - start[1]).astype(np.float32)[:, None]
    dx, dy = (end - start).tolist()
    squared_length = dx**2 + dy**2
    projection = ((x * dx + y * dy) / (squared_length or 1)).clip(0, 1)
    squared_distance = (x - projection * dx) ** 2 + (y - projection * dy) ** 2
    return MaskWindow(box, squared_distance <= radius**2)


def _rasterize_polygon(points: np.ndarray, image_shape: tuple[int, int]) -> MaskWindow:
    """Scan-convert the polygon of N×2 `points` by the nonzero winding rule, so that a loop drawn twice is filled."""
    box = _get_bounding_box(points, 0, image_shape)
    height, width = box.shape
    winding_increments = np.zeros((height, width + 1), np.int8)
    vertices = (points - (box.left + 0.5, box.top + 0.5)).tolist()
    for (x, y), (next_x, next_y) in pairwise([*vertices, vertices[0]]):
        start_row = max(math.ceil(min(y, next_y)), 0)
        stop_row = min(math.ceil(max(y, next_y)), height)
        rows = np.arange(start_row, stop_row)
        crossing_x = x + (rows - y) * (next_x - x) / (next_y - y or 1)
        columns = np.ceil(crossing_x).clip(0, width).astype(int)
        winding_increments[rows, columns] += 1 if next_y > y else -1
    winding_numbers = winding_increments.cumsum(axis=1, dtype=np.int8)[:, :width]
    return MaskWindow(box, winding_numbers != 0)
