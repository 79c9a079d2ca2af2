"""What a file or the user declares about a raster's values. No numpy here: the command line imports this."""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

from inpaintkit.errors import OptionError


class ValueRange(NamedTuple):
    """A closed interval. Either end may be infinite."""

    minimum: float
    maximum: float


Marker = tuple[ValueRange, ...]  # A color that marks missing data: an interval for each leading channel.


@dataclass(frozen=True)
class ValueDomain:
    """The values that a raster can take, in the units of its pixels.

    `valid_ranges` and `periods` are empty, or have one element for all bands, or one for each band. Alpha is no band.
    """

    valid_ranges: tuple[ValueRange | None, ...] = ()
    periods: tuple[float | None, ...] = ()  # Such as 360 for angles in degrees.
    markers: tuple[Marker, ...] = ()  # Besides `Raster.nodata`.
    cfa_size: int = 1  # The period in pixels of the color filter array of a raw mosaic: 2 for Bayer, 1 for none.

    def get_valid_range(self, band: int) -> ValueRange | None:
        """Return the declared range of `band`, if any."""
        return self.valid_ranges[band % len(self.valid_ranges)] if self.valid_ranges else None

    def get_period(self, band: int) -> float | None:
        """Return the period of `band` if its values are cyclic."""
        return self.periods[band % len(self.periods)] if self.periods else None

    def with_overrides(self, valid_range: ValueRange | None, period: float | None) -> "ValueDomain":
        """Return this domain with the user's `valid_range` and `period`, where given, in place of the file's."""
        return replace(
            self,
            valid_ranges=(valid_range,) if valid_range else self.valid_ranges,
            periods=(period,) if period else self.periods,
        )


def validate_valid_range(value: Any) -> ValueRange | None:
    """Return the option `valid_range` as a `ValueRange`, or raise `OptionError`. None at either end is unbounded."""
    if value is None:
        return None
    error = OptionError(f"valid_range must be two numbers, a minimum and a maximum that is not smaller, not {value!r}")
    try:
        minimum, maximum = value
    except (TypeError, ValueError):
        raise error from None
    minimum = -math.inf if minimum is None else minimum
    maximum = math.inf if maximum is None else maximum
    if not (isinstance(minimum, Real) and isinstance(maximum, Real) and float(minimum) <= float(maximum)):
        raise error
    if minimum == math.inf or maximum == -math.inf:
        raise error
    return ValueRange(float(minimum), float(maximum))
