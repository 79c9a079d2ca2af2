"""Store a result as a sparse difference from the original, so that an attempt uses memory only for its holes."""

from dataclasses import replace

import numpy as np

from inpaintkit.core.palette import Palette
from inpaintkit.io.image_file import ImageFile, Page


class ImageFileDiff:
    """The difference of the file `result` from the file `original`."""

    def __init__(self, result: ImageFile, original: ImageFile) -> None:
        self._empty_file = replace(result, pages=[])
        base_pages = original.pages if len(original.pages) == len(result.pages) else result.pages
        self._page_diffs = list(map(_PageDiff, result.pages, base_pages))

    def reconstruct_file(self) -> ImageFile:
        """Return a new copy of `result`."""
        return replace(self._empty_file, pages=[page_diff.reconstruct_page() for page_diff in self._page_diffs])


class _PageDiff:
    """The differences of the pixels, validity mask and palette indices of `page` from those of `base_page`."""

    def __init__(self, page: Page, base_page: Page) -> None:
        raster = page.raster
        base_raster = base_page.raster
        # The template refers to none of the large arrays of `page`, so that they can be freed.
        self._template = page.replace_raster_fields(pixels=base_page.pixels, valid=None, palette=None)
        self._pixel_diff = _ArrayDiff(page.pixels, base_page.pixels)
        self._valid_diff = None if raster.valid is None else _ArrayDiff(raster.valid, base_raster.valid)
        self._palette_diff = _PaletteDiff(raster.palette, base_raster.palette) if raster.palette else None

    def reconstruct_page(self) -> Page:
        """Return a new copy of `page`."""
        return self._template.replace_raster_fields(
            pixels=self._pixel_diff.reconstruct_array(),
            valid=self._valid_diff.reconstruct_array() if self._valid_diff else None,
            palette=self._palette_diff.reconstruct_palette() if self._palette_diff else None,
        )


class _PaletteDiff:
    """The colors of `palette`, and the difference of its indices from those of `base_palette`."""

    def __init__(self, palette: Palette, base_palette: Palette | None) -> None:
        self._colors = palette.colors
        self._index_diff = _ArrayDiff(palette.indices, base_palette.indices if base_palette else None)

    def reconstruct_palette(self) -> Palette:
        """Return `palette` with a new copy of its indices."""
        return Palette(self._colors, self._index_diff.reconstruct_array())


class _ArrayDiff:
    """The elements of `array` that differ from `base`. Without a base of its shape and dtype, it is kept in full."""

    def __init__(self, array: np.ndarray, base: np.ndarray | None) -> None:
        if base is None or base.shape != array.shape or base.dtype != array.dtype:
            base = array
        self._base = base
        bit_pattern_dtype = f"u{array.itemsize}"  # Compared as floats, every NaN would count as changed.
        is_changed = array.view(bit_pattern_dtype) != base.view(bit_pattern_dtype)
        self._changed_indices = np.flatnonzero(is_changed).astype(np.min_scalar_type(array.size))
        self._changed_values = array.take(self._changed_indices)

    def reconstruct_array(self) -> np.ndarray:
        """Return a new copy of `array`."""
        array = self._base.copy()
        array.put(self._changed_indices, self._changed_values)
        return array
