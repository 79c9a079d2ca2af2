"""Sizes in pixels that several methods and the engine must agree on."""

MIN_WIDE_THICKNESS = 21  # In a hole that contains a square of this size, a posterior mean is a visible blur.
MAX_CONTEXT_MARGIN = 96  # A local method reads at most this far around a hole,
CONTEXT_MARGIN_FRACTION = 0.25  # and further by this fraction of the hole's thickness.
