"""The user's description of the holes. No numpy here: the command line imports this to build its options."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

HOLE_POLARITIES = ("white", "black", "transparent")  # The choices of --holes.
DEFAULT_THRESHOLD = 0.5  # Of a soft or lossy mask, as a fraction of its strongest foreground value.

Rectangle = tuple[int | Fraction, ...]  # X, Y, width and height: pixels, or fractions of the image's size.


@dataclass(frozen=True)
class MaskSpec:
    """The sources of holes, whose union is the mask, and the filters to apply. Click passes options by field name."""

    file: Path | None = None
    holes: str | None = None  # One of HOLE_POLARITIES. None infers it.
    threshold: float | None = None  # The fraction of the strongest foreground value above which a pixel is a hole.
    resize: bool = False
    feather: bool = False
    grow: int = 0
    alpha: bool = False
    colors: tuple[str, ...] = ()
    tolerance: float = 0
    nodata: bool = False
    rects: tuple[Rectangle, ...] = ()  # A negative X or Y counts from the right or bottom edge.
    channel: int | None = None
    mask_page: str | None = None  # The page that is the mask: its number, or the name of a FITS extension.
    detect: tuple[str, ...] = ()  # Kinds of damage.
    marks: str = "auto"
    sensitivity: float = 0.5
    name: str | None = None  # The pattern of each image's mask file name, with {stem} or {name}.
    protect: Path | None = None  # A mask of what is never filled.
    max_hole_size: int | None = None
    keep_alpha: bool = False
    fill_outside: bool = False  # Nodata that is open to the border is a hole too.
    page: str | None = None  # The only page with holes: its number, or the name of a FITS extension.

    @property
    def is_given(self) -> bool:
        """Whether there is any source of holes."""
        return bool(self.file or self.mask_page or self.rects or self.reads_pixels)

    @property
    def reads_pixels(self) -> bool:
        """Whether the mask depends on the pixel values of the image."""
        return bool(self.alpha or self.colors or self.nodata or self.detect or self.channel is not None)

    @property
    def is_local(self) -> bool:
        """Whether the mask is a bool mask that can be built tile by tile. Other sources need the complete image."""
        selects_page = self.page or self.mask_page
        return not (self.feather or self.detect or self.channel is not None or self.keep_alpha or selects_page)

    def with_only_file(self, path: Path | None) -> "MaskSpec":
        """Return the spec of another mask file, such as that of --protect, which is read with the same polarity."""
        return MaskSpec(file=path, holes=self.holes, resize=self.resize)
