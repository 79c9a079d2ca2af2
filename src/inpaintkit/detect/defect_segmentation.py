"""Segmentation of dust, scratches and cracks by adaptive hysteresis thresholding of multiscale U-Net logits."""

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from inpaintkit.contours.line_art_detection import is_drawing
from inpaintkit.core.canvas import Canvas
from inpaintkit.detect import DARK_POLARITY, LIGHT_POLARITY
from inpaintkit.detect.input_pyramid import DetectorInput
from inpaintkit.detect.logit_maps import CLUTTER_PLANE, QUANTIZATION_SCALE, LogitMap
from inpaintkit.detect.unet import (
    DARK_CRACK_OUTPUT,
    DARK_DEFECT_OUTPUT,
    ELONGATION_OUTPUT,
    LIGHT_CRACK_OUTPUT,
    LIGHT_DEFECT_OUTPUT,
)
from inpaintkit.ops.morphology import dilate_square, label_components


class Thresholds(NamedTuple):
    """The logit thresholds of the hysteresis."""

    speck: float  # The score of a compact component must exceed this.
    line: float  # The score of an elongated component must exceed this.
    extent: float  # A component consists of connected pixels above this.

    def add_offset(self, offset: float) -> "Thresholds":
        """Return these thresholds with `offset` added to `speck` and `line`, and half of it to `extent`."""
        return Thresholds(self.speck + offset, self.line + offset, self.extent + offset / 2)


class ShapeFilter(NamedTuple):
    """The shapes of the components to keep."""

    specks: bool
    lines: bool


class DefectSearch(NamedTuple):
    """A pair of U-Net outputs to segment, and the components to keep from them."""

    outputs_by_polarity: dict[int, int]
    shapes: ShapeFilter
    line_art_shapes: ShapeFilter  # Replaces `shapes` for the polarity of a flat drawing's lines.


MIN_LEVEL_SIZE = 200
MIN_FINE_LEVEL_SIZE = 450  # A smaller level is coarse: real objects, such as buttons, have the size of specks in it.
CROSS_OFFSETS = (0, 0), (-1, 0), (1, 0), (0, -1), (0, 1)  # A pixel and its 4 neighbors.

CHANCE_EVIDENCE = 0.08  # An undamaged image can reach this value of `LogitMap.measure_evidence`.
# Interpolated linearly. A false speck does less harm than a false line.
THRESHOLDS_BY_EVIDENCE = {
    CHANCE_EVIDENCE: Thresholds(speck=5.0, line=6.5, extent=0.5),
    0.2: Thresholds(speck=3.0, line=3.25, extent=-0.25),
    0.4: Thresholds(speck=1.0, line=0.25, extent=-1.0),
}
COARSE_LEVEL_THRESHOLDS = Thresholds(speck=7.5, line=7.5, extent=0.5)
# A downsampled level gets adaptive thresholds only if it has this many times the evidence of the finer levels.
MIN_EVIDENCE_RATIO = 1.2
MIN_COARSE_EVIDENCE_RATIO = 3.0
SENSITIVITY_LOGIT_RANGE = 7.0  # The thresholds fall by this much from sensitivity 0 to sensitivity 1.

MIN_WIDTH_REFERENCE_SCORE = 3.0  # Components above this score define the reference width.
REFERENCE_WIDTH_PERCENTILE = 80
WIDTH_PENALTY_PER_DOUBLING = 4.0  # In logits.
MIN_MINORITY_EVIDENCE_FRACTION = 0.5  # Of the evidence for the more frequent polarity.
MAX_DARK_BACKGROUND_LEVEL = 0.1  # Fraction of the value range. A drawing on a darker background can have light lines.
MIN_NEW_AREA_FRACTION = 0.4  # Of a component, that must lie away from the components of finer levels.


def segment_defects(
    image: DetectorInput, kinds: Sequence[str], sensitivity: float, polarities: Sequence[int]
) -> np.ndarray:
    """Return the H×W mask of those of "dust", "scratches" and "cracks" that are in `kinds`.

    Each kind gives the same defects alone as with others. If `polarities` is empty, the dominant ones are used.
    """
    mask = np.zeros(image.shape, bool)
    searches = _plan_searches(kinds)
    if not searches:
        return mask

    logit_maps = [LogitMap.from_level(image, level) for level in image.iter_levels(MIN_LEVEL_SIZE)]
    includes_lines = any(search.shapes.lines for search in searches)
    line_art_polarities = _find_line_art_polarities(image) if includes_lines and not polarities else []
    threshold_offset = SENSITIVITY_LOGIT_RANGE * (0.5 - sensitivity)
    for search in searches:
        for polarity in polarities or _find_dominant_polarities(logit_maps, search.outputs_by_polarity):
            shapes = search.line_art_shapes if polarity in line_art_polarities else search.shapes
            _add_defects(logit_maps, search.outputs_by_polarity[polarity], shapes, threshold_offset, mask)
    return mask


def _plan_searches(kinds: Sequence[str]) -> list[DefectSearch]:
    """Return the searches that `kinds` need. Dust and scratches have the same outputs, and differ only in shape."""
    searches = []
    if "dust" in kinds or "scratches" in kinds:
        searches.append(
            DefectSearch(
                outputs_by_polarity={LIGHT_POLARITY: LIGHT_DEFECT_OUTPUT, DARK_POLARITY: DARK_DEFECT_OUTPUT},
                shapes=ShapeFilter(specks="dust" in kinds, lines="scratches" in kinds),
                line_art_shapes=ShapeFilter(specks="dust" in kinds, lines=False),
            )
        )
    if "cracks" in kinds:
        searches.append(
            DefectSearch(
                outputs_by_polarity={LIGHT_POLARITY: LIGHT_CRACK_OUTPUT, DARK_POLARITY: DARK_CRACK_OUTPUT},
                shapes=ShapeFilter(specks=True, lines=True),
                line_art_shapes=ShapeFilter(specks=False, lines=False),
            )
        )
    return searches


def _find_line_art_polarities(image: DetectorInput) -> list[int]:
    """Return the polarities of the lines of `image` if it is a flat drawing, where they look like scratches."""
    if not is_drawing(Canvas(image.raster, normalization=image.normalization)):
        return []
    has_dark_background = np.median(image.finest_level.planes[:, ::4, ::4]) < MAX_DARK_BACKGROUND_LEVEL
    logging.getLogger("inpaintkit").info(
        "the image is a flat drawing, so its %s lines are not detected as damage; pass --marks to include them",
        "light and dark" if has_dark_background else "dark",
    )
    return [DARK_POLARITY, LIGHT_POLARITY] if has_dark_background else [DARK_POLARITY]


def _find_dominant_polarities(logit_maps: list[LogitMap], outputs_by_polarity: dict[int, int]) -> list[int]:
    """Return the polarity with more evidence, or both if it is close. One scan's damage mostly has one polarity."""
    evidence_by_polarity = {
        polarity: sum(logit_map.measure_evidence(output) for logit_map in logit_maps)
        for polarity, output in outputs_by_polarity.items()
    }
    min_evidence = MIN_MINORITY_EVIDENCE_FRACTION * max(evidence_by_polarity.values())
    return [polarity for polarity, evidence in evidence_by_polarity.items() if evidence >= min_evidence]


def _iter_thresholds(logit_maps: list[LogitMap], output: int) -> Iterator[Thresholds]:
    """Yield the thresholds for plane `output` of each of `logit_maps`, which are ordered from fine to coarse."""
    max_finer_evidence = CHANCE_EVIDENCE
    for level_index, logit_map in enumerate(logit_maps):
        evidence = logit_map.measure_evidence(output)
        is_coarse = min(logit_map.shape) < MIN_FINE_LEVEL_SIZE
        min_ratio = MIN_COARSE_EVIDENCE_RATIO if is_coarse else MIN_EVIDENCE_RATIO
        if level_index == 0 or evidence > max_finer_evidence * min_ratio:
            yield _interpolate_thresholds(evidence)
        elif is_coarse:
            yield COARSE_LEVEL_THRESHOLDS
        else:
            yield THRESHOLDS_BY_EVIDENCE[CHANCE_EVIDENCE]
        max_finer_evidence = max(max_finer_evidence, evidence)


def _interpolate_thresholds(evidence: float) -> Thresholds:
    evidence_knots = list(THRESHOLDS_BY_EVIDENCE)
    values_by_field = zip(*THRESHOLDS_BY_EVIDENCE.values(), strict=True)
    return Thresholds(*(np.interp(evidence, evidence_knots, values) for values in values_by_field))


def _add_defects(
    logit_maps: list[LogitMap], output: int, shapes: ShapeFilter, threshold_offset: float, mask: np.ndarray
) -> None:
    """Segment plane `output` of `logit_maps` from fine to coarse, and add the components with `shapes` to `mask`."""
    already_found = np.zeros(logit_maps[0].shape, bool)
    for logit_map, level_thresholds in zip(logit_maps, _iter_thresholds(logit_maps, output), strict=True):
        thresholds = level_thresholds.add_offset(threshold_offset)
        rows, columns, is_line = _threshold_with_hysteresis(logit_map.planes, output, thresholds, already_found)
        is_selected = np.where(is_line, shapes.lines, shapes.specks)
        _draw_level_pixels(rows[is_selected], columns[is_selected], logit_map.scale_factor, mask)
        already_found[rows, columns] = True
        already_found = dilate_square(already_found, 5)[::2, ::2]  # At the resolution of the next level.


def _threshold_with_hysteresis(
    planes: np.ndarray, output: int, thresholds: Thresholds, already_found: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows and columns of the pixels of new defects, and whether each belongs to an elongated defect.

    `planes` are those of a `LogitMap`, and `already_found` is the H×W mask around the defects of finer levels.
    A component's score is its peak logit, minus penalties for clutter and for width.
    """
    labels, component_count = label_components(planes[output] > thresholds.extent * QUANTIZATION_SCALE)
    rows, columns = np.nonzero(labels)
    component_indices = labels[rows, columns] - 1

    def average_by_component(values: np.ndarray) -> np.ndarray:
        """Replace each pixel's element of `values` by the mean over its component."""
        means = np.bincount(component_indices, values) / np.bincount(component_indices)
        return means[component_indices]

    peak_logits = np.full(component_count, -np.inf)
    np.maximum.at(peak_logits, component_indices, planes[output][rows, columns])
    clutter_penalties = average_by_component(planes[CLUTTER_PLANE][rows, columns])
    scores = (peak_logits[component_indices] - clutter_penalties) / QUANTIZATION_SCALE

    is_width_reference = scores > MIN_WIDTH_REFERENCE_SCORE
    if is_width_reference.any():
        # A scanner gives most defects a similar width, so a wider component is often a highlight.
        widths = 1 / average_by_component(_is_on_outline(labels, rows, columns))  # Area divided by perimeter.
        reference_width = np.percentile(widths[is_width_reference], REFERENCE_WIDTH_PERCENTILE)
        scores -= WIDTH_PENALTY_PER_DOUBLING * np.log2(widths / reference_width).clip(0)

    is_line = average_by_component(planes[ELONGATION_OUTPUT][rows, columns]) > 0
    is_new = average_by_component(~already_found[rows, columns]) > MIN_NEW_AREA_FRACTION
    is_defect = (scores > np.where(is_line, thresholds.line, thresholds.speck)) & is_new
    return rows[is_defect], columns[is_defect], is_line[is_defect]


def _is_on_outline(labels: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return whether each pixel at `rows` and `columns` has a 4-neighbor outside the components of `labels`."""
    foreground = np.pad(labels > 0, 1)
    neighbors = [foreground[rows + 1 + dy, columns + 1 + dx] for dy, dx in CROSS_OFFSETS]
    return ~np.logical_and.reduce(neighbors)


def _draw_level_pixels(rows: np.ndarray, columns: np.ndarray, scale_factor: int, mask: np.ndarray) -> None:
    """Set the blocks of the full-resolution `mask` that the pixels at `rows` and `columns` of a level cover.

    The 4 neighbors of each pixel are included, because a defect tints the pixels next to it.
    """
    for dy, dx in CROSS_OFFSETS:
        for block_row, block_column in np.ndindex(scale_factor, scale_factor):
            y = scale_factor * (rows + dy) + block_row
            x = scale_factor * (columns + dx) + block_column
            mask[y.clip(0, mask.shape[0] - 1), x.clip(0, mask.shape[1] - 1)] = True
