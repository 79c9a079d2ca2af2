"""The `inpaint paint` command, which serves the painter until Ctrl-C."""

import logging
import sys
import time
from contextlib import closing
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING

import click

from inpaintkit.app.job import JobConfig
from inpaintkit.cli import EXIT_INTERRUPTED, options
from inpaintkit.engine.options import FillOptions
from inpaintkit.masks import MaskSpec
from inpaintkit.painter.log_routing import TERMINAL_LOGGER_NAME

if TYPE_CHECKING:
    from inpaintkit.painter.session import Session

SLEEP_SECONDS = 3600

logger = logging.getLogger(TERMINAL_LOGGER_NAME)


@click.command("paint")
@click.argument("image", type=options.PATH)
@click.option("-o", "--output", type=options.PATH, help="The result.  [default: NAME-filled.EXT beside the input]")
@click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: any free one]")
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
@options.method
@options.content
@options.mask_options
@options.overwrite
@options.seed
@options.jobs
@options.max_pixels
@options.quiet
def run_paint_command(
    image: Path,
    output: Path | None,
    port: int,
    no_browser: bool,
    method: str,
    content: str,
    mask_spec: MaskSpec,
    overwrite: bool,
    seed: int,
    jobs: int | None,
    max_pixels: int,
) -> None:
    """Retouch in the browser: paint over what should go, fill it, and go on in rounds.

    The page is served to this computer only. --mask, --detect and the --mask-* options give a mask to start from.

    \b
    Examples:
      inpaint paint photo.jpg
      inpaint paint scan.tif --detect dust -o clean.tif
    """
    if mask_spec.feather:
        raise click.UsageError("--feather needs a soft mask, but a painted mask is binary; drop --feather")
    import webbrowser

    from inpaintkit.painter.server import create_server
    from inpaintkit.painter.session import Session

    fill_options = FillOptions.from_keywords(method, content=content, seed=seed, jobs=jobs)
    config = JobConfig(mask_spec, fill_options, overwrite=overwrite, max_pixels=max_pixels)
    with closing(Session(image, output, config)) as session:
        server, url = create_server(session, port)
        Thread(target=server.serve_forever, daemon=True).start()
        click.echo(url)
        logger.info("painting at that address; press Ctrl-C when you have saved")
        if not no_browser:  # Some browsers block until they are closed.
            Thread(target=webbrowser.open, args=[url], daemon=True).start()
        _wait_for_interrupt(session)
    sys.exit(EXIT_INTERRUPTED)


def _wait_for_interrupt(session: "Session") -> None:
    """Block until Ctrl-C. With unsaved work, warn and require a second Ctrl-C with no edit in between."""
    warned_state = None
    while True:
        try:
            time.sleep(SLEEP_SECONDS)  # On Windows, Ctrl-C does not interrupt a wait for a lock.
        except KeyboardInterrupt:
            unsaved_work = session.describe_unsaved_work()
            if not unsaved_work or warned_state is session.history.state:
                return
            warned_state = session.history.state
            logger.warning("not saved: %s; save in the page, or press Ctrl-C again to discard that", unsaved_work)
