"""Metadata containers: EXIF, XMP, ICC, IPTC and georeferencing."""
