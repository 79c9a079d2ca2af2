"""The image statistics that `inpaint stats` reports.

This module must not import numpy, because the command line imports it at start-up.
"""

HSU_FEATURES = ("magnitude", "angle")  # Always reported, because they define the potential.
FEATURE_NAMES = (*HSU_FEATURES, "intensity", "wavelet", "spectrum", "contour")
