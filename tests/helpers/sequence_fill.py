"""Fill a sequence whose truth is known."""

import inpaintkit

from helpers.sample_images import corrupt_masked_pixels


def fill_corrupted_stack(truth, hole, axes="TYXC", **options):
    """Return the fill of `truth` after its values in `hole` have been erased."""
    return inpaintkit.fill(corrupt_masked_pixels(truth, hole), hole, axes=axes, **options)
