"""Help text in sections, with the options that most users need first."""

import click

from inpaintkit.cli.options import get_method_names

FLAGS_BY_SECTION = {
    "Common options": ("--output", "--mask-rect", "--mask-nodata", "--detect", "--grow", "--overwrite", "--help"),
    "More ways to mark the holes": (
        "--mask",
        "--mask-alpha",
        "--mask-color",
        "--tolerance",
        "--mask-channel",
        "--mask-page",
        "--sensitivity",
        "--marks",
        "--fill-outside",
        "--extend",
    ),
    "Reading a mask file": ("--holes", "--threshold", "--resize-mask", "--feather", "--mask-name"),
    "What to leave unchanged": ("--protect", "--max-hole-size", "--page", "--keep-alpha"),
    "Controlling the fill": (
        "--method",
        "--content",
        "--valid-range",
        "--period",
        "--seed",
        "--guide",
        "--source",
        "--reference",
        "--grain",
        "--wrap",
        "--sequence",
    ),
    "Many files": ("--recursive", "--skip-existing", "--jobs", "--scheduler"),
}
DEFAULT_SECTION = "Output and limits"
MAX_FLAG_COLUMN_WIDTH = 22  # In characters.


class SectionedCommand(click.Command):
    """A command whose help lists `FLAGS_BY_SECTION`, then `DEFAULT_SECTION`, then a section for each method."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Write the help of each option to `formatter`, under the title of its section."""
        rows_by_section: dict[str, list[tuple[str, str]]] = {
            title: [] for title in (*FLAGS_BY_SECTION, DEFAULT_SECTION)
        }
        for parameter in self.get_params(ctx):
            row = parameter.get_help_record(ctx) if isinstance(parameter, click.Option) else None
            if row:
                rows_by_section.setdefault(_get_section_title(parameter), []).append(row)
        for title, rows in rows_by_section.items():
            with formatter.section(title):
                formatter.write_dl(rows, col_max=MAX_FLAG_COLUMN_WIDTH)


def _get_section_title(option: click.Parameter) -> str:
    for title, flags in FLAGS_BY_SECTION.items():
        if any(flag in flags for flag in option.opts):
            return title
    method_names = get_method_names(option.name)
    return f"Tuning {method_names[0]}" if method_names else DEFAULT_SECTION
