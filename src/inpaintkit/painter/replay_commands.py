"""Build the shell commands that reproduce a saved result."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path

from inpaintkit.app.job import JobConfig
from inpaintkit.engine.options import FillOptions

CMD_UNQUOTED_PATTERN = re.compile(r"[\w.:/\\-]*")  # Text that needs no quotes in cmd.exe.


def build_fill_command(source: Path, option_paths: Mapping[str, Path], config: JobConfig, output: Path) -> str:
    """Return the `inpaint fill` command that fills `source` with `config` and writes `output`.

    `option_paths` maps "mask", and the name of any other option that takes a file, to that file.
    """
    arguments = ["inpaint", "fill", _format_path_argument(source)]
    for option_name, path in option_paths.items():
        arguments += [f"--{option_name}", _format_path_argument(path)]
    arguments += ["--holes", "white", "--method", config.options.method]
    for flag, value, default in (
        ("--content", config.options.content, FillOptions.content),
        ("--seed", config.options.seed, FillOptions.seed),
        ("--max-pixels", config.max_pixels, JobConfig.max_pixels),
    ):
        if value != default:
            arguments += [flag, str(value)]
    if config.mask.page:
        arguments += ["--page", config.mask.page]
    if "protect" in option_paths:
        arguments += ["--mask-channel", str(config.mask.channel)]
    arguments += ["-o", _format_path_argument(output), "--overwrite"]
    return format_command_line(arguments)


def format_command_line(arguments: list[str], for_windows: bool = os.name == "nt") -> str:
    """Quote and join `arguments` for cmd.exe if `for_windows` is true, and otherwise for a POSIX shell."""
    if for_windows:
        return " ".join(map(_escape_cmd_argument, arguments))
    return shlex.join(arguments)


def _escape_cmd_argument(argument: str) -> str:
    """Escape `argument` for cmd.exe, which has only double quotes, and expands % even inside them."""
    return "^%".join(map(_quote_cmd_text, argument.split("%")))


def _quote_cmd_text(text: str) -> str:
    if CMD_UNQUOTED_PATTERN.fullmatch(text):
        return text
    escaped_text = re.sub(r"(\\+)$", r"\1\1", text)  # A trailing backslash would escape the closing quote.
    return f'"{escaped_text}"'


def _format_path_argument(path: Path) -> str:
    """Return `path` in a form that cannot be parsed as an option."""
    return f"{os.curdir}{os.sep}{path}" if str(path).startswith("-") else str(path)
