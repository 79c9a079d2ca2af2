"""The input features of the U-Net. Training uses this module too, so a change here requires new weights."""

import numpy as np

from inpaintkit.ops.box_filter import apply_box_filter

BACKGROUND_WINDOW_SIZE = 7
ROUGHNESS_WINDOW_SIZE = 15
MAX_LINEAR_CONTRAST = 0.03  # Fraction of the value range. The detail feature is about logarithmic above it.
MIN_ROUGHNESS = 0.004  # One 8-bit level.


def compute_features(planes: np.ndarray) -> np.ndarray:
    """Return the 4×H×W features of C×H×W float32 `planes` with values of about 0..1.

    They are the gray level, the saturation, the compressed high-pass detail, and the detail divided by the local
    roughness (its mean magnitude).
    """
    gray = planes.mean(axis=0)
    detail = gray - apply_box_filter(gray, BACKGROUND_WINDOW_SIZE)
    roughness = apply_box_filter(np.abs(detail), ROUGHNESS_WINDOW_SIZE) + MIN_ROUGHNESS
    saturation = np.ptp(planes, axis=0)
    compressed_detail = np.arcsinh(detail / MAX_LINEAR_CONTRAST)
    return np.stack([3 * (gray - 0.5), 4 * saturation, compressed_detail, 0.5 * detail / roughness])
