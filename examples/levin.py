"""Draw Levin's test: the same hole among squares and among circles, filled by fmm and by anneal.

python levin.py SHEET.png
"""

import sys

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import inpaintkit

PANEL_SIZE_PIXELS = 280
PANEL_GAP_PIXELS = 8
CAPTION_HEIGHT_PIXELS = 30
CAPTION_FONT_SIZE = 18
SUPERSAMPLING_FACTOR = 4
BACKGROUND_COLOR = (250, 246, 236)
HOLE_COLOR = (150, 150, 150)
SHAPES = [  # The x and y of the center, the radius, and the color.
    (90, 110, 62, (32, 88, 168)),
    (222, 56, 34, (226, 88, 62)),
    (212, 196, 46, (240, 180, 50)),
    (72, 230, 32, (52, 146, 110)),
]
HOLE_SLICES = np.s_[36:96, 104:164]  # Over the top right of the first shape.
SHAPE_TYPES = ("rectangle", "ellipse")
METHODS = ("fmm", "anneal")


def draw_shapes(shape_type: str) -> np.ndarray:
    """Return an anti-aliased RGB image of `SHAPES`, all drawn as `shape_type`: "rectangle" or "ellipse"."""
    supersampled_size = PANEL_SIZE_PIXELS * SUPERSAMPLING_FACTOR
    image = Image.new("RGB", (supersampled_size, supersampled_size), BACKGROUND_COLOR)
    draw_shape = getattr(ImageDraw.Draw(image), shape_type)
    for x, y, radius, color in SHAPES:
        left, top, right, bottom = SUPERSAMPLING_FACTOR * np.array([x - radius, y - radius, x + radius, y + radius])
        draw_shape([left, top, right - 1, bottom - 1], fill=color)
    return np.array(image.reduce(SUPERSAMPLING_FACTOR))


def render_contact_sheet() -> Image.Image:
    """Return a grid with a row for each shape type: the damaged image, and then the fill of each method."""
    hole = np.zeros((PANEL_SIZE_PIXELS, PANEL_SIZE_PIXELS), bool)
    hole[HOLE_SLICES] = True
    captions = ("damaged", *METHODS)
    panel_stride = PANEL_SIZE_PIXELS + PANEL_GAP_PIXELS
    width = len(captions) * panel_stride + PANEL_GAP_PIXELS
    height = len(SHAPE_TYPES) * panel_stride + CAPTION_HEIGHT_PIXELS
    contact_sheet = Image.new("RGB", (width, height), "white")

    for row, shape_type in enumerate(SHAPE_TYPES):
        damaged = draw_shapes(shape_type)
        damaged[hole] = HOLE_COLOR
        fills = [inpaintkit.fill(damaged, hole, method=method) for method in METHODS]
        for column, panel in enumerate([damaged, *fills]):
            left = PANEL_GAP_PIXELS + column * panel_stride
            top = CAPTION_HEIGHT_PIXELS + row * panel_stride
            contact_sheet.paste(Image.fromarray(panel), (left, top))

    draw = ImageDraw.Draw(contact_sheet)
    font = ImageFont.load_default(CAPTION_FONT_SIZE)
    for column, caption in enumerate(captions):
        center_x = PANEL_GAP_PIXELS + column * panel_stride + PANEL_SIZE_PIXELS // 2
        draw.text((center_x, CAPTION_HEIGHT_PIXELS // 2), caption, fill="black", font=font, anchor="mm")
    return contact_sheet


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    render_contact_sheet().save(sys.argv[1])
