"""Write an `ImageFile` in any format."""

import io
import logging
import shutil
import sys
import tempfile
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np

from inpaintkit.errors import InputError, prefix_errors
from inpaintkit.io import formats
from inpaintkit.io.atomic_write import check_output_path, create_atomic_output
from inpaintkit.io.formats import GEO_METADATA_KINDS, STDIO_PATH, Format, get_output_format
from inpaintkit.io.gzip_stream import has_gzip_suffix, open_compressor
from inpaintkit.io.image_file import ImageFile, Page, PageWindows
from inpaintkit.io.sidecars import write_pam_sidecars, write_world_and_prj_files

log = logging.getLogger("inpaintkit")

TEMPORARY_STEM = "raster"  # Of a file that GDAL writes in a temporary directory.


def write_image_file(
    image_file: ImageFile,
    path: Path | str,
    *,
    overwrite: bool = False,
    format: Format | None = None,
    windows: PageWindows | None = None,
) -> None:
    """Write `image_file` atomically, in `format` or else the format that the suffix of `path` names.

    The path `-` is standard output, which is gzipped if the input was and no `format` is given. If `image_file` is one
    page that GDAL writes, `windows` may supply its pixels.
    """
    is_gzipped = image_file.is_gzipped and not format if Path(path) == STDIO_PATH else has_gzip_suffix(Path(path))
    format = select_output_format(image_file, Path(path), format)
    if Path(path) == STDIO_PATH:
        check_output_path(path)
        file_bytes = encode_image_file(image_file, format)
        with _open_output_stream(sys.stdout.buffer, is_gzipped) as stream:
            stream.write(file_bytes)
        sys.stdout.buffer.flush()
        return
    with create_atomic_output(path, overwrite) as temporary_path, prefix_errors(path):
        geo_metadata = image_file.pages[0].metadata.geo
        writes_sidecars = bool(geo_metadata and geo_metadata.in_sidecars and format.uses_geo_sidecars)
        _log_dropped_metadata(image_file, format, writes_sidecars=writes_sidecars)
        image_file = _prepare_pages(image_file, format)
        if _needs_gdal(image_file, format):
            _write_with_gdal(image_file, format, temporary_path, windows)
            return
        with (
            _DescriptorlessFile(io.FileIO(temporary_path, "x+")) as file,
            _open_output_stream(file, is_gzipped) as stream,
        ):
            _write_with_codec(image_file, format, stream)
        if geo_metadata and writes_sidecars:
            write_world_and_prj_files(geo_metadata, temporary_path)
            write_pam_sidecars(geo_metadata, image_file.pages[0], temporary_path)


def write_array(pixels: np.ndarray, path: Path | str, *, overwrite: bool = False) -> None:
    """Write gray or RGB `pixels`, with optional alpha and no metadata. A bool array is written as black and white."""
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    write_image_file(ImageFile([Page.from_pixels(pixels)]), path, overwrite=overwrite)


def encode_image_file(image_file: ImageFile, format: Format) -> bytes:
    """Return the bytes that `write_image_file` would write, without any sidecars."""
    _check_format_supports_pages(format, image_file.pages)
    _log_dropped_metadata(image_file, format, writes_sidecars=False)
    image_file = _prepare_pages(image_file, format)
    if _needs_gdal(image_file, format):
        return _encode_with_gdal(image_file, format)
    buffer = io.BytesIO()
    _write_with_codec(image_file, format, buffer)
    return buffer.getvalue()


def select_output_format(image_file: ImageFile, path: Path, format: Format | None = None) -> Format:
    """Return the format that `write_image_file` would use, or raise `InputError` if it cannot hold `image_file`."""
    with prefix_errors(path):
        if format is None:
            format = _select_stream_format(image_file) if path == STDIO_PATH else get_output_format(path)
        if format.is_video:
            raise InputError(f"{format.name} is written only from a video file; write a .gif, .png or .tif")
        _check_format_supports_pages(format, image_file.pages)
        _check_netpbm_suffix(path.suffix.lower(), image_file.pages[0])
    return format


def _select_stream_format(image_file: ImageFile) -> Format:
    """Return a lossless format that needs no sidecars: that of `image_file` if possible."""
    input_format = image_file.format
    if input_format:
        if input_format.is_gdal_only:  # Most of these need sidecars.
            return formats.TIFF
        if not image_file.is_lossy or input_format is formats.TIFF:  # A TIFF is always written without loss.
            return input_format
    return formats.TIFF if image_file.pages[0].raster.color_model == "CMYK" else formats.PNG


def _check_netpbm_suffix(suffix: str, page: Page) -> None:
    """Raise `InputError` if `suffix` names a Netpbm subformat too simple for `page`.

    A PPM reader also accepts PGM and PBM, and a PGM reader also accepts PBM, but not the reverse.
    """
    if suffix == ".pgm" and page.raster.color_model != "gray":
        raise InputError("PGM cannot hold color; write a .ppm")
    if suffix == ".pbm" and not page.is_bilevel:
        raise InputError("PBM holds only bilevel images; write a .pnm")


def _check_format_supports_pages(format: Format, pages: list[Page]) -> None:
    unsupported_feature = _find_unsupported_feature(format, pages)
    if unsupported_feature is None:
        return
    needs_tiff = len(pages) > 1 or _find_unsupported_feature(formats.PNG, pages) is not None
    remedy = "write a .tif" if needs_tiff else "write a .png or a .tif"
    raise InputError(f"{format.name} cannot hold {unsupported_feature}; {remedy}")


def _find_unsupported_feature(format: Format, pages: list[Page]) -> str | None:
    """Describe the first property of `pages` that `format` cannot store, or return None if there is none."""
    for page in pages:
        dtype = page.pixels.dtype
        if format.dtypes and dtype.name not in format.dtypes:
            return f"{dtype.itemsize * 8}-bit ({dtype.name}) pixels"
        if format.channel_layouts and page.info.channel_layout not in format.channel_layouts:
            return page.info.channel_layout
    if len(pages) > 1 and not format.has_pages:
        return f"{len(pages)} pages"
    array_types = {(page.pixels.shape, page.pixels.dtype) for page in pages}
    if len(array_types) > 1 and not format.allows_mixed_pages:
        return "pages of different sizes or types"
    return None


def _log_dropped_metadata(image_file: ImageFile, format: Format, *, writes_sidecars: bool) -> None:
    first_page = image_file.pages[0]
    present_kinds = list(first_page.metadata.present_kinds)
    if first_page.raster.nodata is not None:
        present_kinds.append("nodata value")
    if first_page.raster.valid is not None:
        present_kinds.append("mask band")
    supported_kinds = format.metadata_kinds
    if writes_sidecars:
        supported_kinds += GEO_METADATA_KINDS
    dropped_kinds = [kind for kind in present_kinds if kind not in supported_kinds]
    if dropped_kinds:
        log.info("%s does not keep the %s", format.name, ", ".join(dropped_kinds))
    input_format = image_file.format
    if input_format and input_format is not format and input_format.exclusive_contents:
        log.info("%s does not keep the %s", format.name, input_format.exclusive_contents)


def _prepare_pages(image_file: ImageFile, format: Format) -> ImageFile:
    """Return `image_file` with current dimensions in its metadata, and without the `storage` of another format."""
    pages = [replace(page, metadata=page.metadata.update_pixel_dimensions(*page.shape)) for page in image_file.pages]
    if format is not image_file.format:
        pages = [replace(page, storage=None) for page in pages]
    return replace(image_file, pages=pages)


def _needs_gdal(image_file: ImageFile, format: Format) -> bool:
    if format is formats.TIFF:
        return any(page.metadata.geo and page.raster.color_model != "Lab" for page in image_file.pages)
    return format.is_gdal_only


def _encode_with_gdal(image_file: ImageFile, format: Format) -> bytes:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, TEMPORARY_STEM + format.suffixes[0])
        _write_with_gdal(image_file, format, path)
        sidecar_suffixes = sorted(sibling.suffix for sibling in path.parent.iterdir() if sibling != path)
        if sidecar_suffixes:
            log.info("a stream cannot hold the sidecars (%s)", ", ".join(sidecar_suffixes))
        return path.read_bytes()


def _write_with_gdal(image_file: ImageFile, format: Format, path: Path, windows: PageWindows | None = None) -> None:
    """Write `path` and its sidecars. If GDAL cannot take that path, write them under another name and move them."""
    from inpaintkit.io.codecs import gdal
    from inpaintkit.io.codecs.gdal.safe_open import is_utf8_path

    if not is_utf8_path(path):
        with tempfile.TemporaryDirectory() as directory:
            _write_with_gdal(image_file, format, Path(directory, TEMPORARY_STEM + path.suffix), windows)
            for written_path in Path(directory).iterdir():
                suffixes = written_path.name.removeprefix(TEMPORARY_STEM)
                shutil.move(written_path, path.with_name(path.stem + suffixes))
    elif format.is_gdal_only:
        gdal.write_pages(image_file.pages, path, format, windows)
    else:
        from inpaintkit.io.codecs import tiff

        tiff.write_geotiff(image_file, path, windows)


def _open_output_stream(file: BinaryIO, is_gzipped: bool) -> AbstractContextManager[BinaryIO]:
    return cast(BinaryIO, open_compressor(file)) if is_gzipped else nullcontext(file)


def _write_with_codec(image_file: ImageFile, format: Format, file: BinaryIO) -> None:
    try:
        format.load_codec().write_file(image_file, file)
    except InputError:
        raise
    except (ValueError, RuntimeError) as error:  # A limit of the format, such as its maximum width.
        raise InputError(f"{format.name} cannot hold this image ({error}); write a .tif") from error


class _DescriptorlessFile(io.BufferedRandom):
    """A file that hides its descriptor. Pillow would write to that directly, and miss a short write to a full disk."""

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")
