"""Per-pixel defect logits for one pyramid level: tiled U-Net inference, test-time augmentation and calibration."""

import math
from typing import NamedTuple

import numpy as np

from inpaintkit.core.box import Box
from inpaintkit.detect.input_pyramid import DetectorInput, PyramidLevel
from inpaintkit.detect.unet import (
    COARSEST_STRIDE,
    DARK_CRACK_OUTPUT,
    DARK_DEFECT_OUTPUT,
    LIGHT_CRACK_OUTPUT,
    LIGHT_DEFECT_OUTPUT,
    OUTPUT_COUNT,
    predict_logits,
)
from inpaintkit.ops.box_filter import apply_box_filter
from inpaintkit.ops.morphology import dilate_square
from inpaintkit.ops.resample import downsample_2x, upsample_2x

TILE_MARGIN = 3 * COARSEST_STRIDE
INPUT_HEADROOM = 0.25  # Input values are clipped this far outside 0..1.
QUANTIZATION_SCALE = 8  # Logits are stored as int8, in eighths.

# Test-time augmentation is limited to levels that are small enough to leave time for it.
MAX_ROTATION_PIXEL_COUNT = 2_000_000
MAX_UPSAMPLING_PIXEL_COUNT = 400_000

# On real images the network misses too many light defects, and finds false dark ones in twigs and outlines.
LOGIT_BIASES = {
    LIGHT_DEFECT_OUTPUT: 0.75,
    DARK_DEFECT_OUTPUT: -0.75,
    LIGHT_CRACK_OUTPUT: 0.0,
    DARK_CRACK_OUTPUT: -0.75,
}
DAMAGE_OUTPUTS = list(LOGIT_BIASES)

MIN_CONFIDENT_LOGIT = 1.0
MIN_EVIDENCE_CELL_SIZE = 32
MAX_EVIDENCE_CELL_COUNT = 900  # Approximate.

CLUTTER_PLANE = OUTPUT_COUNT  # Index in `LogitMap.planes`.
CLUTTER_WINDOW_SIZE = 21
NEUTRAL_CLUTTER_SIGMA = 0.05  # Fraction of the value range. Each doubling adds 1 to the clutter penalty.
MIN_CLUTTER_PENALTY = -3.0
MAX_CLUTTER_PENALTY = 2.0

MIN_COLOR_PRIOR_EVIDENCE = 0.15  # With less evidence, the color of the confident pixels is unreliable.
MIN_SAME_COLOR_FRACTION = 0.45  # Damage counts as opaque if this fraction of its confident pixels has one color.
COLOR_TOLERANCE = 0.05  # Fraction of the value range.
MAX_COLOR_LOGIT_CHANGE = 3.0


class LogitMap(NamedTuple):
    """The quantized defect logits of the pyramid level with `scale_factor`."""

    scale_factor: int
    planes: np.ndarray  # The U-Net's outputs and then the clutter penalty, each H×W int8 times `QUANTIZATION_SCALE`.

    @classmethod
    def from_level(cls, image: DetectorInput, level: PyramidLevel) -> "LogitMap":
        """Run the U-Net on `level`, which belongs to the pyramid of `image`."""
        biases = np.array([LOGIT_BIASES.get(output, 0) for output in range(OUTPUT_COUNT)], np.float32)

        def predict_tile(tile: Box) -> np.ndarray:
            image_planes = level.planes[:, *tile.slices].clip(-INPUT_HEADROOM, 1 + INPUT_HEADROOM)
            logits = _predict_with_augmentation(image_planes, level) + biases[:, None, None]
            clutter_penalty = _compute_clutter_penalty(image_planes, logits)
            quantized = np.rint(QUANTIZATION_SCALE * np.concatenate([logits, [clutter_penalty]]))
            return quantized.clip(-128, 127).astype(np.int8)

        planes = np.empty((OUTPUT_COUNT + 1, *level.shape), np.int8)
        for tile, expanded_tile, tile_planes in image.map_tiles(predict_tile, level.shape, TILE_MARGIN):
            planes[:, *tile.slices] = tile_planes[:, *tile.get_relative_slices(expanded_tile)]
        logit_map = cls(level.scale_factor, planes)
        for output in DAMAGE_OUTPUTS:
            if logit_map.measure_evidence(output) > MIN_COLOR_PRIOR_EVIDENCE:
                _apply_color_prior(level.planes, planes[output])
        return logit_map

    @property
    def shape(self) -> tuple[int, int]:
        """The height and the width."""
        return self.planes.shape[1], self.planes.shape[2]

    def measure_evidence(self, output: int) -> float:
        """Return the evidence of damage: the fraction of grid cells with a confident pixel in plane `output`.

        Cells are counted, not pixels, because damage is scattered over the image and false detections cluster.
        """
        threshold = round(MIN_CONFIDENT_LOGIT * QUANTIZATION_SCALE)
        is_confident = self.planes[output] > threshold + self.planes[CLUTTER_PLANE]
        cell_size = max(MIN_EVIDENCE_CELL_SIZE, math.isqrt(is_confident.size // MAX_EVIDENCE_CELL_COUNT))
        for axis in (1, 0):
            is_confident = np.maximum.reduceat(is_confident, range(0, is_confident.shape[axis], cell_size), axis)
        return float(is_confident.mean())


def _predict_with_augmentation(image_planes: np.ndarray, level: PyramidLevel) -> np.ndarray:
    """Return the logits for C×H×W `image_planes`, a tile of `level`. Averaging over rotations reduces their noise."""
    pixel_count = math.prod(level.shape)
    rotation_count = 4 if pixel_count <= MAX_ROTATION_PIXEL_COUNT else 1
    logits = np.mean([_predict_rotated(image_planes, rotation) for rotation in range(rotation_count)], axis=0)
    if pixel_count <= MAX_UPSAMPLING_PIXEL_COUNT and level.scale_factor == 1:
        # In a small image, creases are often too thin for their ragged edges to be resolved.
        height, width = image_planes.shape[1:]
        upsampled_logits = downsample_2x(predict_logits(upsample_2x(image_planes, (2 * height, 2 * width))))
        return np.maximum(logits, (logits + upsampled_logits) / 2)
    return logits


def _predict_rotated(image_planes: np.ndarray, rotation: int) -> np.ndarray:
    """Predict on `image_planes` rotated by `rotation` times 90°, and rotate the logits back."""
    logits = predict_logits(np.rot90(image_planes, rotation, axes=(1, 2)))
    return np.rot90(logits, -rotation, axes=(1, 2))


def _compute_clutter_penalty(image_planes: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Return the H×W logit penalty for the local standard deviation of the gray level, without likely defects.

    Glints, rivets and twigs occur among other detail, so a detection on a uniform sky or wall is more reliable.
    """
    near_defect = dilate_square(logits[DAMAGE_OUTPUTS].max(axis=0) > 0, 5)
    weights = np.where(near_defect, np.float32(1e-3), np.float32(1))
    gray = apply_box_filter(image_planes.mean(axis=0), 3)  # Suppresses the grain.
    mean_weight = apply_box_filter(weights, CLUTTER_WINDOW_SIZE)
    mean = apply_box_filter(weights * gray, CLUTTER_WINDOW_SIZE) / mean_weight
    mean_square = apply_box_filter(weights * gray**2, CLUTTER_WINDOW_SIZE) / mean_weight
    variance = (mean_square - mean**2).clip(1e-9)
    return (np.log2(variance / NEUTRAL_CLUTTER_SIGMA**2) / 2).clip(MIN_CLUTTER_PENALTY, MAX_CLUTTER_PENALTY)


def _apply_color_prior(image_planes: np.ndarray, quantized_logits: np.ndarray) -> None:
    """Add a log likelihood ratio for color to H×W `quantized_logits` in place, if the damage has one color.

    Opaque damage has the same color in the entire image, which the network's receptive field is too small to detect.
    """
    confident_colors = image_planes[:, quantized_logits > MIN_CONFIDENT_LOGIT * QUANTIZATION_SCALE]
    if not confident_colors.size:
        return
    damage_color = np.median(confident_colors, axis=1)
    fraction_in_damage = np.mean(np.abs(confident_colors - damage_color[:, None]).max(axis=0) < COLOR_TOLERANCE)
    if fraction_in_damage <= MIN_SAME_COLOR_FRACTION:
        return

    has_damage_color = np.ones(quantized_logits.shape, bool)
    for plane, value in zip(image_planes, damage_color, strict=True):
        has_damage_color &= (plane > value - COLOR_TOLERANCE) & (plane < value + COLOR_TOLERANCE)
    fraction_in_image = has_damage_color.mean()

    # The probabilities that a pixel has the color, and that it does not.
    damage_probabilities = np.array([fraction_in_damage, 1 - fraction_in_damage + 1e-6])
    image_probabilities = np.array([fraction_in_image, 1 - fraction_in_image]) + 1e-6
    log_ratios = np.log(damage_probabilities / image_probabilities)
    log_ratios = log_ratios.clip(-MAX_COLOR_LOGIT_CHANGE, MAX_COLOR_LOGIT_CHANGE)
    match_change, mismatch_change = (QUANTIZATION_SCALE * log_ratios).astype(np.int16)
    quantized_logits[:] = (quantized_logits + np.where(has_damage_color, match_change, mismatch_change)).clip(-128, 127)
