"""Click types for values that consist of comma-separated numbers."""

import re
from fractions import Fraction
from typing import Any

import click

from inpaintkit.masks.spec import Rectangle

PIXELS_OR_PERCENT_PATTERN = re.compile(r"[-+]?(\d+|\d*\.?\d+%)")


class MarginsType(click.ParamType):
    """The left, top, right and bottom margins, in pixels."""

    name = "L,T,R,B"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[int, ...]:
        """Parse the string `value` as four non-negative integers."""
        margins = tuple(click.INT.convert(field, param, ctx) for field in value.split(","))
        if len(margins) != 4 or min(margins) < 0:
            self.fail(f"{value!r} must be {self.name}: four integers of 0 or more", param, ctx)
        return margins


class RectangleType(click.ParamType):
    """A rectangle whose position and size are each in pixels, or in percent of the image's size."""

    name = "X,Y,W,H"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Rectangle:
        """Parse the string `value`. Pixels become an `int`, and a percentage becomes a `Fraction` of 1."""
        fields = [field.strip() for field in value.split(",")]
        if len(fields) == 4 and all(PIXELS_OR_PERCENT_PATTERN.fullmatch(field) for field in fields):
            x, y, width, height = map(_parse_pixels_or_percent, fields)
            if width > 0 and height > 0:
                return x, y, width, height
        self.fail(f"{value!r} must be {self.name} in integer pixels or percent, with W and H above 0", param, ctx)


def _parse_pixels_or_percent(field: str) -> int | Fraction:
    if field.endswith("%"):
        return Fraction(field.removesuffix("%")) / 100
    return int(field)


class ValidRangeType(click.ParamType):
    """A minimum and a maximum. An empty field is unbounded."""

    name = "MIN,MAX"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[float | None, ...]:
        """Parse the string `value` as two numbers."""
        bounds = tuple(click.FLOAT.convert(field, param, ctx) if field.strip() else None for field in value.split(","))
        if len(bounds) != 2:
            self.fail(f"{value!r} must be {self.name}: two numbers, of which one may be left out", param, ctx)
        return bounds
