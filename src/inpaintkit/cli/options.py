"""Decorators for the options that several commands share.

Most add one parameter to the command's function. `mask_file_options` and `mask_options` add the single parameter
`mask_spec`, a `MaskSpec`. `method_options` adds `method_options`, a dict of the values that the user gave.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from inpaintkit import detect, solvers
from inpaintkit.cli.console import enable_quiet_mode
from inpaintkit.cli.parameter_types import RectangleType
from inpaintkit.core.option import Option
from inpaintkit.io.formats import MAX_PIXELS
from inpaintkit.masks.spec import HOLE_POLARITIES, MaskSpec
from inpaintkit.runtime.threads import limit_cpu_count
from inpaintkit.solvers.options import CONTENT

CommandFunction = Callable[..., Any]
Decorator = Callable[[CommandFunction], CommandFunction]

# Click does not check the path: a missing file is bad input (exit status 1), not bad usage.
PATH = click.Path(path_type=Path, readable=False, allow_dash=True)
FRACTION = click.FloatRange(0, 1)

MASK_SPEC_FIELD_NAMES = tuple(field.name for field in dataclasses.fields(MaskSpec))


class _MaskSpecOption(click.Option):
    """An option whose value goes to the `MaskSpec` field of the same name."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        if self.name not in MASK_SPEC_FIELD_NAMES:
            raise TypeError(f"{self.opts[-1]} sets {self.name!r}, which is not a field of MaskSpec; rename either")


def define_mask_option(*declarations: str, **attributes: Any) -> Decorator:
    """Return a `click.option` that sets a field of `mask_spec`. Applying it raises `TypeError` for an unknown field."""
    return click.option(*declarations, cls=_MaskSpecOption, **attributes)


def get_method_names(option_name: str | None) -> list[str]:
    """Return the names of the methods, other than `auto`, that declare the option `option_name`."""
    return [
        name
        for name, method in solvers.METHODS.items()
        if name != "auto" and any(option.name == option_name for option in method.options)
    ]


def _define_method_option(option: Option) -> Decorator:
    """Return the `click.option` for a method's `option`. It has no default, so that a given value can be told apart."""
    types_by_kind = {
        int: int,
        float: float,
        "word": click.Choice(option.choices),
        "words": str,
        "image": PATH,
        "mask": PATH,
        "trace": PATH,
    }
    metavars_by_kind = {int: "N", float: "X", "words": ",".join(option.choices), "trace": "CSV"}
    method_names = ", ".join(get_method_names(option.name)) or "all"
    help_text = f"{method_names}: {option.help}"
    default = ",".join(option.default) if isinstance(option.default, tuple) else option.default
    if default not in (None, ""):
        help_text += f"  [default: {default}]"
    flag = f"--{option.name.replace('_', '-')}"
    return click.option(
        flag, type=types_by_kind[option.kind], metavar=metavars_by_kind.get(option.kind), help=help_text
    )


def _compose_decorators(*decorators: Decorator) -> Decorator:
    """Return one decorator that is equivalent to `decorators`, written above a function in that order."""

    def apply_decorators(function: CommandFunction) -> CommandFunction:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply_decorators


def _apply_cpu_limit(function: CommandFunction) -> CommandFunction:
    """Wrap `function` so that its argument `jobs` also limits the decoders and the metrics."""

    @functools.wraps(function)
    def call_with_cpu_limit(**arguments: Any) -> Any:
        with limit_cpu_count(arguments["jobs"]):
            return function(**arguments)

    return call_with_cpu_limit


def _collect_mask_spec(function: CommandFunction) -> CommandFunction:
    """Wrap `function` so that it receives the values of its mask options as `mask_spec`."""

    @functools.wraps(function)
    def call_with_mask_spec(**arguments: Any) -> Any:
        mask_spec = MaskSpec(**_pop_given_values(arguments, MASK_SPEC_FIELD_NAMES))
        _check_mask_option_dependencies(mask_spec)
        if mask_spec.mask_page and arguments.get("extend"):
            raise click.UsageError(
                "--extend would change the page that --mask-page names; run them one after the other"
            )
        return function(**arguments, mask_spec=mask_spec)

    return call_with_mask_spec


def _collect_method_options(function: CommandFunction) -> CommandFunction:
    """Wrap `function` so that it receives the given values of the methods' options as `method_options`."""

    @functools.wraps(function)
    def call_with_method_options(**arguments: Any) -> Any:
        given_values = _pop_given_values(arguments, solvers.OPTIONS)
        return function(**arguments, method_options=given_values)

    return call_with_method_options


def _pop_given_values(arguments: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Remove those of `names` that are in `arguments`, and return their values that are not None."""
    values = {name: arguments.pop(name) for name in names if name in arguments}
    return {name: value for name, value in values.items() if value is not None}


def _check_mask_option_dependencies(mask_spec: MaskSpec) -> None:
    if mask_spec.fill_outside and not mask_spec.nodata:
        raise click.UsageError("--fill-outside needs --mask-nodata")
    if mask_spec.tolerance and not mask_spec.colors:
        raise click.UsageError("--tolerance needs --mask-color")
    if mask_spec.sensitivity != MaskSpec.sensitivity and not mask_spec.detect:
        raise click.UsageError("--sensitivity needs --detect")
    if mask_spec.marks != MaskSpec.marks and not mask_spec.detect:
        raise click.UsageError("--marks needs --detect")


def _validate_mask_name(context: click.Context, parameter: click.Parameter, template: str | None) -> str | None:
    if template is not None and "{stem}" not in template and "{name}" not in template:
        raise click.BadParameter(f"{template!r} must contain {{stem}} or {{name}}, as in '{{stem}}_mask001.png'")
    return template


def _handle_quiet_flag(context: click.Context, parameter: click.Parameter, is_quiet: bool) -> None:
    if is_quiet:
        enable_quiet_mode()


quiet = click.option(
    "-q",
    "--quiet",
    is_flag=True,
    expose_value=False,
    callback=_handle_quiet_flag,
    help="Print no informational messages and no progress.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each input.")
sequence = click.option(
    "--sequence", is_flag=True, help="The files, or a file's pages, are the frames of one sequence."
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace an output that exists.")
seed = click.option("--seed", type=click.IntRange(0), default=0, metavar="N", help="The same seed gives the same fill.")
jobs = _compose_decorators(
    click.option("--jobs", type=click.IntRange(1), metavar="N", help="Cores to use.  [default: all]"),
    _apply_cpu_limit,
)
max_pixels = click.option(
    "--max-pixels",
    type=click.IntRange(1),
    default=MAX_PIXELS,
    show_default=True,
    metavar="N",
    help="Reject a file with more pixels than this.",
)
method = click.option(
    "--method",
    type=click.Choice(list(solvers.METHODS)),
    default="auto",
    help=" ".join(f"{name}: {method.summary}." for name, method in solvers.METHODS.items()),
)
content = click.option("--content", type=click.Choice(CONTENT.choices), default=CONTENT.default, help=CONTENT.help)
method_options = _compose_decorators(*map(_define_method_option, solvers.OPTIONS.values()), _collect_method_options)

# How to interpret a mask file.
mask_file_options = _compose_decorators(
    define_mask_option("--holes", type=click.Choice(HOLE_POLARITIES), help="What marks the holes in the mask file."),
    define_mask_option(
        "--threshold", type=FRACTION, help="A hole is above this fraction of the mask file's strongest value."
    ),
    define_mask_option("--resize-mask", "resize", is_flag=True, help="Resize a mask file to the size of the image."),
    define_mask_option(
        "--grow", type=int, default=0, metavar="N", help="Widen the holes by N pixels; negative shrinks."
    ),
    _collect_mask_spec,
)

# Every source of holes and every filter, followed by `mask_file_options`.
mask_options = _compose_decorators(
    define_mask_option("--mask", "file", type=PATH, help="The mask file, or a directory of masks paired by name."),
    define_mask_option("--mask-alpha", "alpha", is_flag=True, help="Holes are where the image is under 98% opaque."),
    define_mask_option(
        "--mask-color",
        "colors",
        multiple=True,
        metavar="COLOR",
        help="Holes have this color: a name, #rrggbb, or stored values such as 255,0,255. Repeatable.",
    ),
    define_mask_option(
        "--tolerance",
        type=click.FloatRange(0),
        default=0,
        metavar="N",
        help="How far each channel may be from --mask-color, in that color's units.",
    ),
    define_mask_option(
        "--mask-nodata",
        "nodata",
        is_flag=True,
        help="Holes are NaN, or the file's nodata value, but not the sea or a collar.",
    ),
    define_mask_option("--fill-outside", is_flag=True, help="With --mask-nodata, also fill the sea or a collar."),
    define_mask_option(
        "--mask-rect",
        "rects",
        type=RectangleType(),
        multiple=True,
        help="A rectangular hole, in pixels or percent. A negative X or Y counts from the far edge. Repeatable.",
    ),
    define_mask_option(
        "--mask-channel",
        "channel",
        type=click.IntRange(0),
        metavar="N",
        help="Holes show in this channel, counted from 0: a scanner's infrared after RGB is 3.",
    ),
    define_mask_option(
        "--mask-page",
        metavar="N|NAME",
        help="The mask is this page of the input, counted from 1, or this FITS extension: an infrared page, or DQ.",
    ),
    define_mask_option(
        "--detect", type=click.Choice(detect.KIND.choices), multiple=True, help=f"{detect.KIND.help} Repeatable."
    ),
    define_mask_option(
        "--sensitivity", type=FRACTION, default=MaskSpec.sensitivity, help="Higher makes --detect find more."
    ),
    define_mask_option("--marks", type=click.Choice(detect.MARKS.choices), help=detect.MARKS.help),
    define_mask_option(
        "--protect", type=PATH, metavar="MASK", help="A mask of what is never filled, whatever marks it."
    ),
    define_mask_option(
        "--max-hole-size", type=click.IntRange(1), metavar="PIXELS", help="Leave larger holes as they are."
    ),
    define_mask_option("--page", metavar="N|NAME", help="Only this page, counted from 1, or this FITS extension."),
    define_mask_option(
        "--feather", is_flag=True, help="Also blend the fill into a mask file's soft edge, to prevent a halo."
    ),
    mask_file_options,
)

# Further fields of `mask_spec`, for a command that has one of the two groups above.
mask_name = define_mask_option(
    "--mask-name",
    "name",
    metavar="PATTERN",
    callback=_validate_mask_name,
    help="How each image's mask is named, such as '{stem}_mask001.png' or '{name}.png'.",
)
keep_alpha = define_mask_option(
    "--keep-alpha",
    is_flag=True,
    help="Fill the colors and leave the alpha. With no other mask, fill the colors under transparent pixels.",
)
