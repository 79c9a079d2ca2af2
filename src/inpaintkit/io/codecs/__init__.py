"""One codec for each file format, which `Format.codec` imports on demand.

An image codec has `read_file(file, max_pixels) -> ImageFile` and `write_file(image_file, file)`. `file` is a seekable
binary file at offset 0, and `max_pixels` limits the pixel count of all pages together.
"""
