"""The table of file formats. It imports neither a codec nor numpy, so that the command line starts quickly."""

import importlib
import re
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from types import ModuleType
from typing import cast

from inpaintkit.errors import InputError
from inpaintkit.io.codecs.protocols import ArrayCodec, Codec, Decoder

MAX_PIXELS = 500_000_000
CHANNELS_PER_EFFECTIVE_PIXEL = 4  # A pixel with more channels counts proportionally more against the pixel limit.
SIGNATURE_BYTES = 64
STDIO_PATH = Path("-")  # Standard input or output.

DTYPES_8_BIT = ("uint8",)
DTYPES_UP_TO_16_BIT = ("uint8", "uint16")
OPAQUE_LAYOUTS = ("gray", "RGB")
OPTIONAL_ALPHA_LAYOUTS = (*OPAQUE_LAYOUTS, "gray with alpha", "RGB with alpha")
PHOTO_METADATA_KINDS = ("ICC profile", "EXIF", "XMP")
PRINT_METADATA_KINDS = (*PHOTO_METADATA_KINDS, "DPI", "IPTC", "text")
GEO_METADATA_KINDS = ("georeferencing", "nodata value", "mask band")


@dataclass(frozen=True)
class Format:
    """A file format: how to recognize it, what it can hold, and which module reads and writes it."""

    name: str
    codec_module: str  # The name of a module in `io.codecs`.
    suffixes: tuple[str, ...]  # The first is the default.
    signature: bytes  # A regular expression for the first bytes. If it is empty, the suffix identifies the format.
    _: KW_ONLY
    dtypes: tuple[str, ...] | None = DTYPES_8_BIT  # None allows any.
    channel_layouts: tuple[str, ...] | None = (
        OPTIONAL_ALPHA_LAYOUTS  # Values of `RasterInfo.channel_layout`. None allows any.
    )
    metadata_kinds: tuple[str, ...] = ()
    exclusive_contents: str = ""  # Describes what a conversion to any other format loses, besides `metadata_kinds`.
    has_pages: bool = False
    allows_mixed_pages: bool = False  # Whether the pages of one file may differ in shape or dtype.
    is_lossy: bool = False
    is_writable: bool = True
    gdal_drivers: tuple[str, ...] = ()  # The drivers that may read it. The first is the default for writing.
    demuxer: str = ""  # The name of FFmpeg's demuxer, for a video.

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return _get_table_entry, (self.name,)  # A worker process gets the table's instance, so `is` works there.

    @property
    def is_video(self) -> bool:
        """Whether this is a video container."""
        return bool(self.demuxer)

    @property
    def is_gdal_only(self) -> bool:
        """Whether GDAL handles every file of this format, which is true of `GEO_FORMATS`."""
        return self.codec_module == "gdal"

    @property
    def uses_geo_sidecars(self) -> bool:
        """Whether a georeferenced raster in this format is a plain image, with its georeferencing in sidecars."""
        return bool(self.gdal_drivers) and "georeferencing" not in self.metadata_kinds

    def load_decoder(self) -> Decoder:
        """Import the module that reads this format."""
        return cast(Decoder, self._import_codec_module())

    def load_codec(self) -> Codec:
        """Import the module that reads and writes this format, which must be one of `IMAGE_FORMATS`."""
        return cast(Codec, self._import_codec_module())

    def load_array_codec(self) -> ArrayCodec:
        """Import the module that reads and writes this format, which must be `TIFF`, `FITS` or `NPY`."""
        return cast(ArrayCodec, self._import_codec_module())

    def _import_codec_module(self) -> ModuleType:
        return importlib.import_module(f"{__package__}.codecs.{self.codec_module}")


def _define_geo_format(
    name: str, suffixes: list[str], signature: bytes, gdal_drivers: list[str], *, is_writable: bool = True
) -> Format:
    return Format(
        name,
        "gdal",
        tuple(suffixes),
        signature,
        dtypes=None,
        channel_layouts=None,
        metadata_kinds=GEO_METADATA_KINDS,
        is_writable=is_writable,
        gdal_drivers=tuple(gdal_drivers),
    )


def _define_video_format(
    name: str, suffixes: list[str], signature: bytes, demuxer: str, *, is_writable: bool = False, is_lossy: bool = True
) -> Format:
    return Format(
        name,
        "video",
        tuple(suffixes),
        signature,
        has_pages=True,
        is_lossy=is_lossy,
        is_writable=is_writable,
        demuxer=demuxer,
    )


PNG = Format(
    "PNG",
    "png",
    (".png", ".apng"),
    rb"\x89PNG",
    dtypes=DTYPES_UP_TO_16_BIT,
    metadata_kinds=(*PRINT_METADATA_KINDS, "gamma", "CICP"),
    has_pages=True,
    gdal_drivers=("PNG",),
)
TIFF = Format(
    "TIFF",
    "tiff",
    (".tif", ".tiff", ".btf"),
    rb"II[*+]\0|MM\0[*+]",
    dtypes=None,
    channel_layouts=None,
    metadata_kinds=(*PRINT_METADATA_KINDS, *GEO_METADATA_KINDS),
    has_pages=True,
    allows_mixed_pages=True,
    gdal_drivers=("GTiff",),
)
JPEG = Format(
    "JPEG",
    "jpeg",
    (".jpg", ".jpeg", ".jpe", ".jfif"),
    rb"\xff\xd8\xff",
    channel_layouts=(*OPAQUE_LAYOUTS, "CMYK"),
    metadata_kinds=PRINT_METADATA_KINDS,
    is_lossy=True,
    gdal_drivers=("JPEG",),
)
WEBP = Format(
    "WebP",
    "webp",
    (".webp",),
    rb"RIFF....WEBP",
    metadata_kinds=PHOTO_METADATA_KINDS,
    has_pages=True,
    gdal_drivers=("WEBP",),
)
AVIF = Format(
    "AVIF",
    "avif",
    (".avif",),
    rb"....ftyp(....)*?avi[fs]",
    metadata_kinds=PHOTO_METADATA_KINDS,
    has_pages=True,
    is_lossy=True,
)
HEIC = Format(
    "HEIC",
    "heic",
    (".heic", ".heif", ".hif"),
    rb"....ftyp(hei|hev|m[is]f1)",
    metadata_kinds=PHOTO_METADATA_KINDS,
    is_lossy=True,
)
BMP = Format(
    "BMP",
    "bmp",
    (".bmp",),
    rb"BM",
    channel_layouts=(*OPAQUE_LAYOUTS, "RGB with alpha"),
    metadata_kinds=("ICC profile", "DPI"),
    gdal_drivers=("BMP",),
)
GIF = Format(
    "GIF",
    "gif",
    (".gif",),
    rb"GIF8[79]a",
    metadata_kinds=("text",),
    has_pages=True,
    gdal_drivers=("GIF", "BIGGIF"),
)
PNM = Format(
    "PNM",
    "pnm",
    (".pnm", ".ppm", ".pgm", ".pbm"),
    rb"P[1-6]\s",
    dtypes=DTYPES_UP_TO_16_BIT,
    channel_layouts=OPAQUE_LAYOUTS,
    metadata_kinds=("text",),
    gdal_drivers=("PNM",),
)
NPY = Format("NumPy", "npy", (".npy",), rb"\x93NUMPY", dtypes=None, channel_layouts=None, has_pages=True)
FITS = Format(
    "FITS",
    "fits",
    (".fits", ".fit", ".fts", ".fz", ".fits.fz", ".fits.gz", ".fit.gz", ".fts.gz"),
    rb"SIMPLE  =",
    dtypes=None,
    channel_layouts=None,
    metadata_kinds=("nodata value",),
    exclusive_contents="FITS headers, nor the other extensions",
    has_pages=True,
    allows_mixed_pages=True,
)
IMAGE_FORMATS = (PNG, TIFF, JPEG, WEBP, AVIF, HEIC, BMP, GIF, PNM, NPY, FITS)

VRT = _define_geo_format(
    "VRT", [".vrt"], rb"(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?<VRTDataset", ["VRT"], is_writable=False
)
SRTM = _define_geo_format("SRTM", [".hgt"], b"", ["SRTMHGT"])
ENVI = _define_geo_format("ENVI", [".bsq", ".bip", ".envi"], b"", ["ENVI", "EHdr"])
# Except for VRT, whose sources are validated, these formats contain their pixels. Many other GDAL formats describe a
# web service, or may refer to any file.
GEO_FORMATS = (
    VRT,
    _define_geo_format("Erdas Imagine", [".img"], rb"EHFA_HEADER_TAG", ["HFA"]),
    _define_geo_format("ASCII grid", [".asc"], rb"(?i)\s*(ncols|nrows)\s", ["AAIGrid"]),
    SRTM,
    _define_geo_format("DTED", [".dt0", ".dt1", ".dt2"], rb"UHL1", ["DTED"]),
    _define_geo_format("Esri raw", [".bil", ".flt"], b"", ["EHdr", "ENVI"]),
    ENVI,
    _define_geo_format("SAGA", [".sdat"], b"", ["SAGA"]),
    _define_geo_format("Surfer", [".grd"], rb"DS(RB|BB|AA)", ["GS7BG", "GSBG", "GSAG"]),
    # Writing these would resample the grid, lose detail, or drop the file's other contents.
    _define_geo_format("USGS DEM", [".dem"], b"", ["USGSDEM"], is_writable=False),
    _define_geo_format("JPEG 2000", [".jp2"], rb"\0\0\0\x0cjP  ", ["JP2OpenJPEG"], is_writable=False),
    _define_geo_format("netCDF", [".nc"], rb"CDF[\1\2]|\x89HDF", ["netCDF"], is_writable=False),
    _define_geo_format("GeoPackage", [".gpkg"], rb"SQLite format 3", ["GPKG"], is_writable=False),
)

MATROSKA = _define_video_format("Matroska", [".mkv"], rb"\x1aE\xdf\xa3", "matroska", is_writable=True, is_lossy=False)
WEBM = _define_video_format("WebM", [".webm"], MATROSKA.signature, "matroska", is_writable=True)
# The brand "crx" is Canon's camera raw format.
MP4 = _define_video_format("MP4", [".mp4", ".m4v"], rb"....ftyp(?!crx)", "mov", is_writable=True)
QUICKTIME = _define_video_format("QuickTime", [".mov"], rb"....(moov|mdat|wide|free)", "mov", is_writable=True)
MPEG_TS = _define_video_format("MPEG-TS", [".ts", ".mts", ".m2ts"], rb"(....)?G[@`].[\x10-\x1f]\0", "mpegts")
# These formats contain their frames. Playlists, which refer to other files, are excluded.
VIDEO_FORMATS = (
    MATROSKA,
    WEBM,
    MP4,
    QUICKTIME,
    _define_video_format("AVI", [".avi"], rb"RIFF....AVI ", "avi"),
    MPEG_TS,
    _define_video_format("MPEG", [".mpg", ".mpeg", ".vob"], rb"\0\0\x01\xba", "mpeg"),
    _define_video_format("Ogg", [".ogv"], rb"OggS", "ogg"),
    _define_video_format("Flash video", [".flv"], rb"FLV\x01", "flv"),
    _define_video_format("Windows Media", [".wmv"], rb"0&\xb2u\x8ef\xcf\x11", "asf"),
    _define_video_format("MXF", [".mxf"], rb"\x06\x0e\+4\x02\x05\x01\x01", "mxf"),
    _define_video_format("Y4M", [".y4m"], rb"YUV4MPEG2", "yuv4mpegpipe"),
)

FORMATS = (*IMAGE_FORMATS, *GEO_FORMATS, *VIDEO_FORMATS)  # Signatures are tried in this order.
FORMATS_BY_SUFFIX = {suffix: format for format in FORMATS for suffix in format.suffixes}
WRITABLE_IMAGE_FORMATS_BY_SUFFIX = {
    suffix: format for suffix, format in FORMATS_BY_SUFFIX.items() if format.is_writable and not format.is_video
}


def split_suffix(path: Path) -> tuple[str, str]:
    """Return the stem and the suffix of `path`, in their own case. A format's double suffix, as .fits.gz, is one."""
    inner_path = Path(path.stem)
    double_suffix = inner_path.suffix + path.suffix
    if inner_path.suffix and double_suffix.lower() in FORMATS_BY_SUFFIX:
        return inner_path.stem, double_suffix
    return path.stem, path.suffix


def get_stem(path: Path) -> str:
    """Return the name of `path` without its suffix, which may be a double one such as .fits.gz."""
    stem, _ = split_suffix(path)
    return stem


def get_format_by_name(path: Path) -> Format | None:
    """Return the format that the suffix of `path` names, if any. The file is not opened."""
    _, suffix = split_suffix(path)
    return FORMATS_BY_SUFFIX.get(suffix.lower())


def detect_format(header: bytes, path: Path) -> Format:
    """Return the format of the file at `path`, given its first bytes, `header`.

    The signature decides, even if the suffix disagrees. Only headerless formats are identified by their suffix.
    """
    if not header:
        raise _create_unknown_format_error("the file is empty")
    suffix_format = get_format_by_name(path)
    if suffix_format and not suffix_format.signature:
        return suffix_format
    for format in FORMATS:
        if format.signature and re.match(format.signature, header, re.DOTALL):
            return format
    if suffix_format is MPEG_TS:  # A recording may begin with any packet.
        return MPEG_TS
    if path.name and path.with_suffix(".hdr").is_file():
        return ENVI
    raise _create_unknown_format_error("not an image in a known format")


def get_output_format(path: Path) -> Format:
    """Return the writable image format that the suffix of `path` names, or raise `InputError`."""
    _, suffix = split_suffix(path)
    format = WRITABLE_IMAGE_FORMATS_BY_SUFFIX.get(suffix.lower())
    if format is None:
        default_suffixes = dict.fromkeys(
            candidate.suffixes[0] for candidate in WRITABLE_IMAGE_FORMATS_BY_SUFFIX.values()
        )
        raise InputError(
            f"the extension {suffix!r} names no known format that can be written; use {', '.join(default_suffixes)}"
        )
    return format


def count_effective_pixels(shape: tuple[int, int], channel_count: int = 1, tile_shape: tuple[int, int] = (1, 1)) -> int:
    """Return the number of pixels that a page of `shape` counts for against the pixel limit.

    A page counts as at least one tile of `tile_shape`, because a tile is decoded in full even if the page is smaller.
    """
    area = max(shape[0], tile_shape[0]) * max(shape[1], tile_shape[1])
    return area * max(channel_count, CHANNELS_PER_EFFECTIVE_PIXEL) // CHANNELS_PER_EFFECTIVE_PIXEL


def check_pixel_count(pixel_count: int, max_pixels: int) -> None:
    """Raise `InputError` if `pixel_count` exceeds `max_pixels`."""
    if pixel_count > max_pixels:
        raise InputError(
            f"the image counts as {pixel_count:,} pixels with its pages, bands and tiles, "
            f"over the limit of {max_pixels:,}; raise --max-pixels to read it"
        )


def _get_table_entry(name: str) -> Format:
    return next(format for format in FORMATS if format.name == name)


def _create_unknown_format_error(cause: str) -> InputError:
    format_names = ", ".join(format.name for format in IMAGE_FORMATS)
    return InputError(f"{cause}; give one of {format_names}, a georeferenced raster or a video")
