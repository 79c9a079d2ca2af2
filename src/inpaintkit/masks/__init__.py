"""From the user's description of the holes, a `MaskSpec`, to a mask for each frame."""

from inpaintkit.masks.spec import MaskSpec

__all__ = ["MaskSpec"]
