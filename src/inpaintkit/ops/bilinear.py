"""Bilinear interpolation for other kernels. This file is one of `jit.SHARED_KERNEL_FILES`."""

from inpaintkit.runtime.jit import kernel


@kernel
def interpolate_bilinear(
    top_left: float, top_right: float, bottom_left: float, bottom_right: float, y_fraction: float, x_fraction: float
) -> float:
    """Interpolate the values of four adjacent pixels, at `y_fraction` and `x_fraction` (0 to 1) from the top left one.

    The caller reads the pixels, and so chooses the border rule. The result is float32 if all arguments are.
    """
    top = top_left + x_fraction * (top_right - top_left)
    bottom = bottom_left + x_fraction * (bottom_right - bottom_left)
    return top + y_fraction * (bottom - top)
