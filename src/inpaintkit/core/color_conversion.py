"""Conversion of a second image, a reference or a guide, to the channels and value scale of the image being filled."""

import numpy as np

from inpaintkit.core.dtypes import LUMA_WEIGHTS


def convert_to_match(
    colors: np.ndarray, channel_count: int, white_level: float, target_levels: tuple[float, float]
) -> np.ndarray:
    """Return H×W×C `colors` with `channel_count` channels, and with 0..`white_level` mapped to `target_levels`.

    Gray is repeated for RGB, and RGB becomes its luma for gray.
    """
    if colors.shape[2] > channel_count:
        colors = colors @ np.array(LUMA_WEIGHTS, np.float32)[:, None]
    if target_levels != (0, white_level):
        black, white = target_levels
        colors = black + colors * np.float32((white - black) / white_level)
    return np.broadcast_to(colors, (*colors.shape[:2], channel_count))
