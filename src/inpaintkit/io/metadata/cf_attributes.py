"""Derive a raster's `ValueDomain` from the attributes of its bands, which follow the CF conventions."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from inpaintkit.core.dtypes import get_dtype_limits
from inpaintkit.core.value_domain import ValueDomain, ValueRange

NAME_ATTRIBUTES = ("description", "standard_name", "long_name", "netcdf_varname")
CYCLIC_NAME_PATTERN = re.compile(r"\b(aspect|direction|azimuth|phase|bearing|heading|wdir)\b")
# Quantities that do not wrap, although their names may mention one that does.
LINEAR_NAME_PATTERN = re.compile(
    r"\b(unwrap\w*|spread|std\w*|deviation|variance|error|uncertainty|ratio|sine?|cos|cosine|speed|temperature"
    r"|phase angle|celsius|fahrenheit|kelvin|deg(rees?)? [cfk]|(slope|dip)(?!.*(aspect|azimuth))(?! direction))\b"
)
DEGREES_PER_TURN = 360.0
PERIODS_BY_UNIT_PATTERN = {r"\b(arc)?deg(rees?)?\b|°": DEGREES_PER_TURN, r"\brad(ians?)?\b": math.tau}
MIN_DEGREE_EVIDENCE = 270  # A direction without a unit is in degrees if it has values from here to a full turn.
MIN_CONSISTENT_FRACTION = 0.5  # Of a band's values, which may include flags and damaged pixels.
MAX_UNWRAPPED_FRACTION = 0.001
INTERVAL_TOLERANCE = 0.003  # As a fraction of the period. It admits rounding, and -1° for a flat cell's aspect.


@dataclass(frozen=True)
class BandAttributes:
    """What a file states about one band."""

    items: Mapping[str, str]  # By lower-case key, with `description` and `units`.
    dtype: np.dtype
    scale: float = 1  # Physical value = stored value × `scale` + `offset`.
    offset: float = 0

    def get_numbers(self, key: str) -> list[float]:
        """Return the numbers of the attribute `key`, such as {0,100}. The list is empty if it is absent or is text."""
        try:
            numbers = [float(word) for word in re.findall(r"[^\s,{}\[\]()]+", self.items.get(key, ""))]
        except ValueError:
            return []
        return [] if any(map(math.isnan, numbers)) else numbers

    def get_missing_values(self) -> list[float]:
        """Return the stored values that `missing_value` names."""
        minimum, maximum = get_dtype_limits(self.dtype)
        values = [value for value in self.get_numbers("missing_value") if minimum <= value <= maximum]
        return [float(self.dtype.type(value)) for value in values if self.dtype.kind == "f" or value.is_integer()]

    def to_stored_range(self, physical_range: ValueRange) -> ValueRange:
        """Return `physical_range` in stored units."""
        return ValueRange(*sorted((bound - self.offset) / self.scale for bound in physical_range))


def derive_domain(bands: Sequence[BandAttributes], read_sample: Callable[[int], np.ndarray]) -> ValueDomain:
    """Return the domain of `bands` in stored units, without any statement that their values contradict.

    `read_sample` returns some of the stored data values of a band. It is called only for a band that states something.
    """
    valid_ranges = []
    periods = []
    for index, band in enumerate(bands):
        declared_range = _parse_valid_range(band)
        valid_range = declared_range and _select_stored_range(band, declared_range, read_sample(index))
        period = None
        if band.get_numbers("modulo") or _has_cyclic_name(band):
            cycle = _find_cycle(band, read_sample(index) * band.scale + band.offset)
            if cycle:
                period = (cycle.maximum - cycle.minimum) / abs(band.scale)
                if band.offset or band.scale < 0:  # The stored values then start neither at 0 nor at half a period.
                    valid_range = valid_range or band.to_stored_range(cycle)
        valid_ranges.append(valid_range)
        periods.append(period)
    missing_values = zip(*(band.get_missing_values() for band in bands), strict=False)
    return ValueDomain(
        valid_ranges=tuple(valid_ranges) if any(valid_ranges) else (),
        periods=tuple(periods) if any(periods) else (),
        markers=tuple(tuple(ValueRange(value, value) for value in pixel) for pixel in missing_values),
    )


def _parse_valid_range(band: BandAttributes) -> ValueRange | None:
    bounds = band.get_numbers("valid_range")
    if len(bounds) != 2:
        bounds = [*(band.get_numbers("valid_min") or [-math.inf]), *(band.get_numbers("valid_max") or [math.inf])]
    if len(bounds) != 2 or bounds[0] >= bounds[1] or not any(map(math.isfinite, bounds)):
        return None
    return ValueRange(*bounds)


def _select_stored_range(band: BandAttributes, declared_range: ValueRange, values: np.ndarray) -> ValueRange | None:
    """Return `declared_range` in the units of the stored `values`, or None if it excludes most of them.

    CF prescribes stored units, but many packed files give physical ones. The reading that holds more values is taken.
    """
    candidates = (declared_range, band.to_stored_range(declared_range))
    stored_range = max(candidates, key=lambda candidate: _get_fraction_inside(values, *candidate))
    return stored_range if _get_fraction_inside(values, *stored_range) >= MIN_CONSISTENT_FRACTION else None


def _get_words(band: BandAttributes, keys: Sequence[str]) -> str:
    """Return the text of the attributes `keys` in lower case, with spaces between all words."""
    return re.sub(r"[_\d]", " ", " ; ".join(band.items.get(key, "") for key in keys)).lower()


def _has_cyclic_name(band: BandAttributes) -> bool:
    is_linear = LINEAR_NAME_PATTERN.search(_get_words(band, (*NAME_ATTRIBUTES, "units")))
    return bool(CYCLIC_NAME_PATTERN.search(_get_words(band, NAME_ATTRIBUTES))) and not is_linear


def _find_period(band: BandAttributes, values: np.ndarray) -> float | None:
    """Return the period of a cyclic band with the physical `values`, or None if its unit is not that of an angle."""
    if modulo := band.get_numbers("modulo"):
        return modulo[0] if 0 < modulo[0] < math.inf else None
    has_unit = bool(band.items.get("units"))
    text = _get_words(band, ("units",) if has_unit else NAME_ATTRIBUTES)
    for pattern, period in PERIODS_BY_UNIT_PATTERN.items():
        if re.search(pattern, text):
            return period
    is_in_degrees = not has_unit and ((values > MIN_DEGREE_EVIDENCE) & (values <= DEGREES_PER_TURN)).any()
    return DEGREES_PER_TURN if is_in_degrees else None


def _find_cycle(band: BandAttributes, values: np.ndarray) -> ValueRange | None:
    """Return the interval of one period, from 0 or centered on 0, into which the physical `values` are wrapped, if any.

    Values that are not wrapped continue into the adjacent periods. Flags and damaged values are usually further away.
    """
    period = _find_period(band, values)
    lowest, highest = get_dtype_limits(band.dtype)
    if period is None or period / abs(band.scale) > float(highest) - float(lowest) + 1:
        return None
    tolerance = INTERVAL_TOLERANCE * period
    for start in (0, -period / 2):
        inside_fraction = _get_fraction_inside(values, start - tolerance, start + period + tolerance)
        adjacent_fraction = _get_fraction_inside(values, start - period, start + 2 * period) - inside_fraction
        if inside_fraction >= MIN_CONSISTENT_FRACTION and adjacent_fraction <= MAX_UNWRAPPED_FRACTION:
            return ValueRange(start, start + period)
    return None


def _get_fraction_inside(values: np.ndarray, minimum: float, maximum: float) -> float:
    """Return the fraction of `values` from `minimum` to `maximum`, or 1 if there are no values."""
    return float(np.mean((values >= minimum) & (values <= maximum))) if values.size else 1
