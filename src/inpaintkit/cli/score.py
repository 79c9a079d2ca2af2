"""`inpaint score`: measure filled images against their originals."""

import math
import sys
from pathlib import Path

import click

from inpaintkit.cli import EXIT_FAILED, options
from inpaintkit.cli.console import iter_with_progress, print_error, print_json, print_path
from inpaintkit.errors import InputError, format_error
from inpaintkit.masks import MaskSpec


@click.command("score")
@click.argument("original", type=options.PATH)
@click.argument("filled", nargs=-1, required=True, type=options.PATH)
@options.define_mask_option(
    "--mask", "file", type=options.PATH, help="The mask, or a directory of them: adds the PSNR of the holes."
)
@click.option("--damaged", type=options.PATH, help="The damaged image, or a directory of them: adds the ISNR.")
@options.mask_file_options
@options.mask_name
@click.option("-r", "--recursive", is_flag=True, help="Include subdirectories, paired by their relative paths.")
@options.sequence
@options.jobs
@options.max_pixels
@options.as_json
@options.quiet
def run_score_command(
    original: Path,
    filled: tuple[Path, ...],
    damaged: Path | None,
    mask_spec: MaskSpec,
    recursive: bool,
    sequence: bool,
    jobs: int | None,
    max_pixels: int,
    as_json: bool,
) -> None:
    """Measure how close filled images are to the original.

    FILLED may be many files or a directory. ORIGINAL may be a directory, paired with them by name. A video, or with
    --sequence a directory, gets one score. In JSON, a score that is infinite or undefined is null; a perfect fill has
    an mse of 0.

    \b
    Examples:
      inpaint score original.png filled.png
      inpaint score original.png vb.png fmm.png --mask mask.png --damaged damaged.png
      inpaint score originals/ clean/ --mask masks/ --json
    """
    if mask_spec.name and not (mask_spec.file and mask_spec.file.is_dir()):
        raise click.UsageError("--mask-name needs a directory for --mask")
    from inpaintkit.app.evaluation import ImageScorer, expand_directories, score_sequence
    from inpaintkit.io.frame_source import is_video

    if sequence or any(map(is_video, (original, *filled))):
        image_scorer = None
        entries = [(path, Path()) for path in filled]
    else:
        image_scorer = ImageScorer(original, damaged, mask_spec, max_pixels, first_filled_path=filled[0])
        entries = expand_directories(filled, recursive)

    has_failure = False
    for path, subdirectory in iter_with_progress(iter(entries), len(entries)):
        try:
            if image_scorer:
                scores = image_scorer.score_file(path, subdirectory)
            else:
                scores = score_sequence(original, path, damaged, mask_spec, max_pixels)
        except (InputError, OSError) as error:
            has_failure = True
            print_error(format_error(error))
            if as_json:
                print_json({"input": path, "error": format_error(error)})
        else:
            _print_scores(path, scores, as_json)
    if has_failure:
        sys.exit(EXIT_FAILED)


def _print_scores(path: Path, scores: dict[str, float], as_json: bool) -> None:
    from inpaintkit.stats.metrics import format_scores

    if as_json:
        json_scores = {name: value if math.isfinite(value) else None for name, value in scores.items()}
        print_json({"input": path, **json_scores})
    else:
        click.echo("  ".join(format_scores(scores)) + "  ", nl=False)
        print_path(path)
