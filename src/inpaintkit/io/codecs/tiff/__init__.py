"""TIFF and BigTIFF, through tifffile.

GDAL reads and writes the pixels of a georeferenced file, and of the variants that tifffile would alter. `storage`
describes how a page's pixels are encoded, and `tags` converts its other tags to and from `Metadata`.
"""

from inpaintkit.io.codecs.tiff.reader import attach_tags, read_file, read_large_geotiff_ifd
from inpaintkit.io.codecs.tiff.storage import copy_storage_settings
from inpaintkit.io.codecs.tiff.writer import write_file, write_geotiff

__all__ = ["attach_tags", "copy_storage_settings", "read_file", "read_large_geotiff_ifd", "write_file", "write_geotiff"]
