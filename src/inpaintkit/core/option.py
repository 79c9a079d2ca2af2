"""The declaration of an option, from which both its validation and its command-line flag are derived."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, cast

from inpaintkit.errors import OptionError

# int, float: a number within the option's bounds.
# "word": one of the option's `choices`.
# "words": any number of its `choices`, as an iterable or a comma-separated string.
# "image", "mask": an array, which the command line reads from a file.
# "trace": a callback that receives each row of a trace as a dict. The command line writes the rows as CSV.
OptionKind = type[int] | type[float] | Literal["word", "words", "image", "mask", "trace"]


@dataclass(frozen=True)
class Option:
    """The name, type, default and allowed values of an option. The bounds of a number are inclusive."""

    name: str
    kind: OptionKind
    default: Any  # None means that the solver derives the value, or needs none.
    help: str
    choices: tuple[str, ...] = ()
    min_value: float = -math.inf
    max_value: float = math.inf

    def validate_value(self, value: Any) -> Any:
        """Return `value` in the form that the solver expects, or the default if it is None.

        Raise an `OptionError` that states the allowed values if it is invalid.
        """
        if value is None:
            return self.default
        if self.kind is int or self.kind is float:
            return self._validate_number(value)
        if self.kind == "word":
            return self._validate_choice(value)
        if self.kind == "words":
            selected_choices = value.split(",") if isinstance(value, str) else value
            return tuple(map(self._validate_choice, selected_choices))
        if self.kind == "trace" and not callable(value):
            raise OptionError(
                f"{self.name} must be a callable that takes each row, such as a list's append method, "
                f"not {type(value).__name__}"
            )
        return value

    def _validate_number(self, value: Any) -> float:
        is_integer = self.kind is int
        if isinstance(value, Integral if is_integer else Real):
            number = float(value)
            if math.isfinite(number) and self.min_value <= number <= self.max_value:
                return int(cast(Integral, value)) if is_integer else number
        expected_type = "an integer" if is_integer else "a number"
        bounds = (
            f"of at least {self.min_value:g}"
            if self.max_value == math.inf
            else f"from {self.min_value:g} to {self.max_value:g}"
        )
        raise OptionError(f"{self.name} must be {expected_type} {bounds}, not {value!r}")

    def _validate_choice(self, value: Any) -> str:
        if value not in self.choices:
            raise OptionError(f"{self.name} must be one of {', '.join(self.choices)}, not {value!r}")
        return value
