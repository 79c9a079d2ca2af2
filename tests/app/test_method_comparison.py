"""The panels and the contact sheet of `inpaint compare`."""

from pathlib import Path

import numpy as np
import pytest
from skimage import data

from inpaintkit import InputError
from inpaintkit.app.contact_sheet import PANEL_GAP, PANEL_WIDTH, Panel, draw_contact_sheet
from inpaintkit.app.method_comparison import ComparisonInput, iter_panels
from inpaintkit.engine.options import FillOptions
from inpaintkit.io.image_file import ImageFile, Page

from helpers.cli_runner import run_cli
from helpers.image_files import load_image, save_image
from helpers.sample_images import create_hole_mask

HOLE_MASK = create_hole_mask((40, 40), np.s_[18:22, 15:25])
ORIGINAL = data.camera()[200:240, 200:240] // 2
UNDAMAGED_EXCERPT = ComparisonInput(ImageFile([Page.from_pixels(ORIGINAL)]), [HOLE_MASK], 0, Page.from_pixels(ORIGINAL))
FMM_OPTIONS = FillOptions.from_keywords("fmm")
COMPARE_ARGUMENTS = "compare damaged.png mask.png --original original.png --method fmm -o sheet.png"


@pytest.fixture
def input_files():
    save_image(ORIGINAL, "original.png")
    save_image(np.uint8(ORIGINAL + 50 * HOLE_MASK), "damaged.png")
    save_image(HOLE_MASK, "mask.png")


def test_compare_one_method_draws_three_panels(input_files):
    assert run_cli(COMPARE_ARGUMENTS).stdout == "sheet.png\n"
    assert load_image("sheet.png").shape[1] == 3 * (PANEL_WIDTH + PANEL_GAP) + PANEL_GAP


def test_compare_existing_output_is_rejected(input_files):
    Path("sheet.png").touch()
    assert "exists" in run_cli(COMPARE_ARGUMENTS, status=1).stderr


def test_panels_failed_method_shows_error_and_continues():
    failing_options = FillOptions.from_keywords("anneal", {"model": "texture"}, content="measurement")
    panels = list(iter_panels(UNDAMAGED_EXCERPT, [failing_options, FMM_OPTIONS]))
    _, failed_panel, filled_panel, _ = panels
    assert failed_panel.image is None
    assert "model texture" in failed_panel.text
    assert "PSNR" in filled_panel.text
    assert filled_panel.note.endswith(" s")

    panels_without_error = [panel._replace(text="") if panel is failed_panel else panel for panel in panels]
    sheet = draw_contact_sheet(panels, HOLE_MASK)
    assert not np.array_equal(sheet, draw_contact_sheet(panels_without_error, HOLE_MASK))


def test_panels_undamaged_image_omit_isnr():
    for panel in iter_panels(UNDAMAGED_EXCERPT, [FMM_OPTIONS]):
        assert "ISNR" not in panel.text


def test_contact_sheet_small_hole_is_magnified():
    green = (0, 200, 0)
    hole = create_hole_mask((900, 1200), np.s_[700:720, 50:70])
    image = np.zeros((900, 1200, 3), np.uint8)
    image[hole] = green
    sheet = draw_contact_sheet([Panel("", "", "", image)], hole)
    assert (sheet == green).all(axis=2).sum() == 200 * 200


def test_contact_sheet_empty_mask_is_rejected():
    with pytest.raises(InputError, match="marks nothing"):
        draw_contact_sheet([], np.zeros((900, 1200), bool))
