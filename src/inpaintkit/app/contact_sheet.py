"""A contact sheet: labeled versions of one image in a grid, cropped to its holes."""

import textwrap
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from inpaintkit.core.box import Box
from inpaintkit.errors import InputError
from inpaintkit.ops.arithmetic import divide_ceil
from inpaintkit.ops.morphology import dilate_disk

# The layout, in pixels of the sheet.
PANEL_WIDTH = 440  # The width of a panel, and the longer side of each view in it.
PANEL_GAP = 16  # Between panels.
VIEW_GAP = 4  # Between the views in a panel.
LINE_HEIGHT = 26
HEADER_HEIGHT = 2 * LINE_HEIGHT
MIN_BODY_HEIGHT = 4 * LINE_HEIGHT
TITLE_FONT_SIZE = 20
CAPTION_FONT_SIZE = 13
MESSAGE_FONT_SIZE = 15

MAX_COLUMN_COUNT = 4
MAX_MESSAGE_LINE_CHARACTERS = 52

# The views, in pixels of the image.
MIN_HOLE_MARGIN = 12
MIN_CLOSE_UP_WIDTH = 110

BACKGROUND_COLOR = "#ffffff"
TEXT_COLOR = "#16181d"
SECONDARY_TEXT_COLOR = "#5b6270"
PLACEHOLDER_COLOR = "#eef0f3"
HOLE_OUTLINE_COLOR = "#ff2d95"


class Panel(NamedTuple):
    """One cell of a contact sheet."""

    title: str
    note: str  # Right-aligned on the line of the title.
    text: str  # Drawn below the title, or instead of the image if there is none.
    image: np.ndarray | None = None  # H×W×3 uint8.
    shows_holes: bool = False  # Whether the holes are outlined.


def draw_contact_sheet(panels: Iterable[Panel], hole: np.ndarray) -> np.ndarray:
    """Draw `panels` in a grid, and return it as RGB uint8.

    Each panel shows the area around the H×W bool `hole`, and also a close-up if that area is large.
    """
    if not hole.any():
        raise InputError("the mask marks nothing, so there is nothing to compare; check the mask")
    views = _select_views(hole)
    cells = [_draw_panel(panel, views, hole) for panel in panels]
    row_count = divide_ceil(len(cells), MAX_COLUMN_COUNT)
    column_count = divide_ceil(len(cells), row_count)
    column_stride = PANEL_WIDTH + PANEL_GAP
    row_stride = cells[0].height + PANEL_GAP
    sheet = Image.new(
        "RGB", (column_count * column_stride + PANEL_GAP, row_count * row_stride + PANEL_GAP), BACKGROUND_COLOR
    )
    for index, cell in enumerate(cells):
        row, column = divmod(index, column_count)
        sheet.paste(cell, (PANEL_GAP + column * column_stride, PANEL_GAP + row * row_stride))
    return np.array(sheet)


def _select_views(hole: np.ndarray) -> list[Box]:
    """Return an overview box that contains all of `hole`, followed by a close-up box if the overview is large."""
    hole_box = Box.from_mask(hole)
    margin = max(max(hole_box.shape) // 3, MIN_HOLE_MARGIN)
    overview = hole_box.expand(margin, hole.shape)
    if max(overview.shape) <= 2 * MIN_CLOSE_UP_WIDTH:
        return [overview]
    close_up_width = max(MIN_CLOSE_UP_WIDTH, max(overview.shape) // 10)
    return [overview, _select_close_up(hole, close_up_width)]


def _select_close_up(hole: np.ndarray, max_width: int) -> Box:
    """Return a 3:2 box of `max_width` where the outlines of `hole` are densest, because seams are visible there."""
    block_size = max_width // 8
    coverage = np.array(Image.fromarray(hole * np.uint8(255)).reduce(block_size), float)
    # The product is largest in blocks that are half covered.
    outline_density = ndimage.gaussian_filter(coverage * (256 - coverage), 2, mode="constant")
    block_row, block_column = np.unravel_index(outline_density.argmax(), outline_density.shape)

    image_height, image_width = hole.shape
    height = min(2 * max_width // 3, image_height)
    width = min(max_width, image_width)
    top = min(max(int(block_row) * block_size - height // 2, 0), image_height - height)
    left = min(max(int(block_column) * block_size - width // 2, 0), image_width - width)
    return Box(top, left, top + height, left + width)


def _get_display_size(view: Box) -> tuple[int, int]:
    """Return the width and the height of `view` on the sheet."""
    height, width = view.shape
    longer_side = max(height, width)
    return divide_ceil(width * PANEL_WIDTH, longer_side), divide_ceil(height * PANEL_WIDTH, longer_side)


def _draw_panel(panel: Panel, views: list[Box], hole: np.ndarray) -> Image.Image:
    """Draw the header of `panel`, and below it the `views` of its image or its text."""
    body_height = sum(_get_display_size(view)[1] + VIEW_GAP for view in views)
    cell = Image.new("RGB", (PANEL_WIDTH, HEADER_HEIGHT + max(body_height, MIN_BODY_HEIGHT)), BACKGROUND_COLOR)
    drawing = ImageDraw.Draw(cell)
    title_font = ImageFont.load_default(TITLE_FONT_SIZE)
    drawing.text((0, 0), panel.title, TEXT_COLOR, title_font)
    drawing.text((PANEL_WIDTH, 0), panel.note, SECONDARY_TEXT_COLOR, title_font, anchor="ra")

    if panel.image is None:
        drawing.rectangle((0, HEADER_HEIGHT, *cell.size), PLACEHOLDER_COLOR)
        # Pillow's default font has no multiplication sign.
        message = textwrap.fill(panel.text.replace("×", "x"), MAX_MESSAGE_LINE_CHARACTERS)
        drawing.text(
            (PANEL_GAP, HEADER_HEIGHT + PANEL_GAP), message, TEXT_COLOR, ImageFont.load_default(MESSAGE_FONT_SIZE)
        )
        return cell

    drawing.text((0, LINE_HEIGHT + 2), panel.text, SECONDARY_TEXT_COLOR, ImageFont.load_default(CAPTION_FONT_SIZE))
    top = HEADER_HEIGHT
    for view in views:
        view_image = _crop_and_resize(panel.image, view)
        if panel.shows_holes:
            view_hole = np.array(_crop_and_resize(hole * np.uint8(255), view)) > 0
            outline = dilate_disk(view_hole, 1) & ~view_hole
            view_image.paste(HOLE_OUTLINE_COLOR, mask=Image.fromarray(outline))
        cell.paste(view_image, ((PANEL_WIDTH - view_image.width) // 2, top))
        top += view_image.height + VIEW_GAP
    return cell


def _crop_and_resize(pixels: np.ndarray, view: Box) -> Image.Image:
    """Return `view` of `pixels` at its display size. Enlargement does not smooth, so that each pixel is visible."""
    resampling = Image.Resampling.NEAREST if max(view.shape) <= PANEL_WIDTH else Image.Resampling.BOX
    return Image.fromarray(pixels[view.slices]).resize(_get_display_size(view), resampling)
