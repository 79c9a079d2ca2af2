"""The interfaces that codec modules implement. The modules themselves satisfy them, through top-level functions."""

from typing import TYPE_CHECKING, BinaryIO, Protocol

if TYPE_CHECKING:  # `formats` imports this module, and must not load numpy.
    from inpaintkit.io.image_file import ImageFile, Page


class Decoder(Protocol):
    """A module that reads one or more formats."""

    def read_file(self, file: BinaryIO, max_pixels: int, /) -> "ImageFile":
        """Decode all pages of `file`, or raise `InputError` if its header declares more than `max_pixels`."""


class Codec(Decoder, Protocol):
    """A decoder that also writes its format to a stream."""

    def write_file(self, image_file: "ImageFile", file: BinaryIO, /) -> None:
        """Encode `image_file` into the seekable `file`. The `storage` of each page is this codec's own, or None."""


class ArrayCodec(Codec, Protocol):
    """A codec for values of any dtype, which can therefore store values derived from an image."""

    def copy_storage_settings(self, pages: "list[Page]", template_pages: "list[Page]", /) -> "list[Page]":
        """Return `pages`, each set to be stored like its counterpart in `template_pages`, which this codec has read."""


if TYPE_CHECKING:  # `Format` imports the modules by name, so this is where mypy checks them.
    from inpaintkit.io.codecs import avif, bmp, fits, gdal, gif, heic, jpeg, npy, png, pnm, tiff, video, webp

    _DECODERS: list[Decoder] = [gdal, video]  # GDAL writes to a path, and video is encoded frame by frame.
    _CODECS: list[Codec] = [avif, bmp, gif, heic, jpeg, png, pnm, webp]
    _ARRAY_CODECS: list[ArrayCodec] = [fits, npy, tiff]
