"""Read and write image files: pixels at full depth, with their color profile and other metadata."""
