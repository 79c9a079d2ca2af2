"""Hsu's global gradient statistics: per-pixel measures, their histograms, and the energies that they define."""

from inpaintkit.gradstat.histogram_distance import Mismatch
from inpaintkit.gradstat.histograms import Histograms, count, estimate_histograms, measure
from inpaintkit.gradstat.potential import Field, Potential

__all__ = ["Field", "Histograms", "Mismatch", "Potential", "count", "estimate_histograms", "measure"]
