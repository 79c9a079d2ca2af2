"""Convert strokes to the inputs of a fill: the hole mask, the source mask and the guide image."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inpaintkit.core.dtypes import get_white_level
from inpaintkit.core.raster import Raster
from inpaintkit.core.regions import find_components, measure_thickness
from inpaintkit.io.image_file import Page
from inpaintkit.painter.strokes import Stroke


def count_color_channels(page: Page) -> int:
    """Return the number of channels of `page`, without alpha."""
    return page.raster.channel_count - page.raster.has_alpha


@dataclass(frozen=True)
class StrokeMasks:
    """The result of drawing `strokes`, in order, on `page`. Each mask is rasterized on first use."""

    strokes: Sequence[Stroke]
    page: Page
    protected_mask: np.ndarray | None = None  # H×W: the pixels that are never filled.

    @cached_property
    def hole_mask(self) -> np.ndarray:
        """The H×W mask of the pixels to fill."""
        mask = self._rasterize_strokes("hole")
        return mask if self.protected_mask is None else mask & ~self.protected_mask

    @cached_property
    def source_mask(self) -> np.ndarray | None:
        """The H×W mask for --source, or None if the strokes do not restrict the source."""
        allowed_mask = self._rasterize_strokes("source")
        excluded_mask = self._rasterize_strokes("avoid")
        if allowed_mask.any():
            return np.asarray(allowed_mask & ~excluded_mask)
        if excluded_mask.any():
            return self._build_default_source_mask() & ~excluded_mask
        return None

    @cached_property
    def guide_page(self) -> Page | None:
        """The image for --guide, which is opaque under the guide strokes, or None if they cover no pixel.

        It holds pixel values of `page`. The displayed colors differ after a color profile or a contrast stretch.
        """
        if not self._rasterize_strokes("guide").any():
            return None
        dtype = self.page.pixels.dtype
        pixels = np.zeros((*self.page.shape, count_color_channels(self.page) + 1), dtype)
        for stroke in self._select_strokes("guide"):
            pixel_value = 0 if stroke.is_eraser else np.array([*stroke.channel_values, get_white_level(dtype)])
            for window in stroke.iter_mask_windows(self.page.shape):
                pixels[window.box.slices][window.mask] = pixel_value
        return Page(Raster(pixels, color_model=self.page.raster.color_model, has_alpha=True))

    @property
    def is_constrained(self) -> bool:
        """Whether there is a source mask or a guide image, which require the method `patch`."""
        return self.source_mask is not None or self.guide_page is not None

    def _select_strokes(self, stroke_type: str) -> list[Stroke]:
        return [stroke for stroke in self.strokes if stroke.stroke_type == stroke_type]

    def _rasterize_strokes(self, stroke_type: str) -> np.ndarray:
        mask = np.zeros(self.page.shape, bool)
        for stroke in self._select_strokes(stroke_type):
            for window in stroke.iter_mask_windows(self.page.shape):
                mask[window.box.slices][window.mask] = not stroke.is_eraser
        return mask

    def _build_default_source_mask(self) -> np.ndarray:
        """Return the H×W mask of the area around the holes that `patch` searches without --source."""
        from inpaintkit.solvers.patch.solver import MIN_SOURCE_MARGIN_PIXELS, SOURCE_MARGIN_THICKNESS_FRACTION

        mask = np.zeros(self.page.shape, bool)
        for component in find_components(self.hole_mask):
            margin = max(MIN_SOURCE_MARGIN_PIXELS, int(SOURCE_MARGIN_THICKNESS_FRACTION * measure_thickness(component)))
            mask[component.box.expand(margin, mask.shape).slices] = True
        return mask
