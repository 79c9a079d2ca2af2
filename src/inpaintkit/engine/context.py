"""The state that accompanies one frame or window through the engine."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from inpaintkit.core.filled_window import EnsembleWeights
from inpaintkit.core.guide_image import GuideImage
from inpaintkit.core.raster import Raster
from inpaintkit.runtime.progress import Progress


@dataclass(frozen=True)
class FrameContext:
    """What differs between the frames or windows that share one `FillOptions`."""

    progress: Progress = field(default_factory=Progress)  # Counts filled values.
    ensemble_weights: EnsembleWeights | None = None  # From an earlier window or frame of the same data.
    neighbors: Sequence[Raster] = ()  # Adjacent slices, aligned with this one, that may predict it.
    source_mask: np.ndarray | None = None  # H×W: this frame's element of `FillOptions.source_masks`.
    guide: GuideImage | None = None  # `FillOptions.guide`, aligned with this frame.
