"""Fill holes in images, video and scientific rasters, from the damaged data alone."""

import lazy_loader

__version__ = "0.3.0"

# The names in __init__.pyi are imported on first use, so that `inpaint --help` does not wait for numpy and numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
