from . import detect, gradstat, stats
from .api import MethodOptions, Repair, fill, fill_with_uncertainty, repair
from .errors import InpaintError, InputError, OptionError

__version__: str

__all__ = [
    "InpaintError",
    "InputError",
    "MethodOptions",
    "OptionError",
    "Repair",
    "detect",
    "fill",
    "fill_with_uncertainty",
    "gradstat",
    "repair",
    "stats",
]
