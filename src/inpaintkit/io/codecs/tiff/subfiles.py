"""Tell the main pages of a TIFF from its overviews and mask bands."""

from tifffile import TiffPage

MAX_MASK_BAND_BIT_DEPTH = 8  # GDAL's limit. A deeper page with the mask flag holds data, such as a scanner's infrared.


def is_mask_band(tiff_page: TiffPage) -> bool:
    """Return whether `tiff_page` marks the valid pixels of an earlier page."""
    return tiff_page.is_mask and tiff_page.index != 0 and tiff_page.bitspersample <= MAX_MASK_BAND_BIT_DEPTH


def select_main_pages(tiff_pages: list[TiffPage]) -> list[TiffPage]:
    """Return the pages that are neither overviews nor mask bands, or the first page if there are none."""
    main_pages = [tiff_page for tiff_page in tiff_pages if not tiff_page.is_reduced and not is_mask_band(tiff_page)]
    return main_pages or tiff_pages[:1]
