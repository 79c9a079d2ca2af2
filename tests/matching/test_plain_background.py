"""The fill of erased text with the paper around it, and the structures that `auto` must still continue."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

import inpaintkit

PAGE_SHAPE = (200, 300)
LINE_SPACING = 20
NOISE_SIGMA = 2
WORDS = ["quick", "brown", "fox", "jumps", "over", "lazy", "dog", "while", "seven", "wizards", "vigor", "a"]
WORD_BOX = np.s_[82:99, 100:150]
LINE_BOX = np.s_[82:100, 10:290]
PARAGRAPH_BOX = np.s_[62:140, 10:290]
DESCENDER_BOX = np.s_[77:125, 10:290]  # It cuts the descenders above it and the ascenders below it.


def create_page(paper, ink, seed=0):
    """Return an H×W×C float page of text in `ink` on `paper`, with noise."""
    rng = np.random.default_rng(seed)
    text_layer = Image.new("L", PAGE_SHAPE[::-1])
    for top in range(0, PAGE_SHAPE[0], LINE_SPACING):
        line = " ".join(rng.choice(WORDS, 8))
        ImageDraw.Draw(text_layer).text((12, top), line, font=ImageFont.load_default(16), fill=255)
    opacity = np.array(text_layer)[..., None] / 255
    page = (1 - opacity) * paper + opacity * ink
    return page + rng.normal(0, NOISE_SIGMA, page.shape)


def create_mask(box):
    mask = np.zeros(PAGE_SHAPE, bool)
    mask[box] = True
    return mask


def quantize_page(page):
    return page.round().clip(0, 255).astype(np.uint8).squeeze()


def compute_fill_errors(image, box, paper, **options):
    """Return the H×W×C differences between the fill of `box` and `paper`."""
    return (np.atleast_3d(inpaintkit.fill(image, create_mask(box), **options)).astype(float) - paper)[box]


def compute_max_local_error(errors):
    return np.abs(ndimage.uniform_filter(errors, (5, 5, 1))).max()


@pytest.mark.slow
@pytest.mark.parametrize("box", [WORD_BOX, LINE_BOX, PARAGRAPH_BOX, DESCENDER_BOX])
@pytest.mark.parametrize(("paper", "ink"), [(238, 25), (20, 240), ((228, 212, 170), (60, 45, 30))])
def test_fill_erased_text_matches_paper_level_and_noise(box, paper, ink):
    errors = compute_fill_errors(quantize_page(create_page(paper, ink)), box, paper)
    assert compute_max_local_error(errors) < 4
    assert errors.std() == pytest.approx(NOISE_SIGMA, rel=0.2)


@pytest.mark.slow
@settings(max_examples=10, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), paper_level=st.integers(170, 245), shading=st.floats(0, 0.4))
def test_fill_erased_text_on_shaded_paper_follows_shading(seed, paper_level, shading):
    illumination = 1 - shading * np.linspace(0, 1, PAGE_SHAPE[1])[:, None] ** 3
    image = quantize_page(create_page(paper_level, 25, seed) * illumination)
    assert compute_max_local_error(compute_fill_errors(image, PARAGRAPH_BOX, paper_level * illumination)) < 4


def test_fill_erased_text_in_jpeg_matches_paper_level():
    stream = io.BytesIO()
    Image.fromarray(quantize_page(create_page(230, 25))).save(stream, "JPEG", quality=75)
    assert compute_max_local_error(compute_fill_errors(np.array(Image.open(stream)), LINE_BOX, 230)) < 4


def test_fill_erased_text_with_zero_grain_is_smooth():
    assert compute_fill_errors(quantize_page(create_page(238, 25)), LINE_BOX, 238, grain=0).std() < 0.6


@pytest.mark.parametrize("line_level", [25, 205])
def test_auto_line_crossing_hole_does_not_select_background(line_level):
    page = create_page(238, 25)
    page[100:102] = line_level
    methods = inpaintkit.repair(quantize_page(page), create_mask(np.s_[82:120, 100:160])).methods
    assert "background" not in methods


def test_auto_periodic_pattern_does_not_select_background():
    rows, columns = np.indices(PAGE_SHAPE)
    pattern = np.where((rows % 16 < 8) & (columns % 16 < 3), 40, 220).astype(np.uint8)
    assert "background" not in inpaintkit.repair(pattern, create_mask(np.s_[76:124, 104:152])).methods


def test_auto_scratch_through_text_does_not_select_background():
    image = quantize_page(create_page(238, 25))
    assert inpaintkit.repair(image, create_mask(np.s_[88:92, 10:290])).methods.keys() == {"vb"}
