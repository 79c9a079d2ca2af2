"""Print the results of `inpaint fill`."""

from collections import Counter, defaultdict

from inpaintkit.app.job import JobResult
from inpaintkit.cli.console import logger, print_error, print_json, print_path
from inpaintkit.io.formats import STDIO_PATH


class ResultReporter:
    """Prints each file's result as it arrives, and the totals at the end."""

    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json
        self._status_counts = Counter[str]()
        self._method_counts_by_content = defaultdict[str | None, Counter[str]](Counter)
        self._printed_messages: set[str] = set()

    @property
    def has_failure(self) -> bool:
        """Whether any file has failed."""
        return self._status_counts["failed"] > 0

    def report_result(self, result: JobResult) -> None:
        """Add `result` to the totals, and print it. Log messages that an earlier file also had are omitted."""
        self._status_counts[result.status] += 1
        if result.method_counts:
            self._method_counts_by_content[result.content].update(result.method_counts)
        for message in result.log_messages:
            if message not in self._printed_messages:
                logger.info("%s", message)
                self._printed_messages.add(message)
        if result.error:
            print_error(result.error)
        if self._as_json:
            _print_json_result(result)
        elif result.status in ("filled", "unchanged") and result.output and result.output != STDIO_PATH:
            print_path(result.output)

    def report_totals(self, is_batch: bool) -> None:
        """Log the pixel count of each method, and the file count of each status if `is_batch` or a file was skipped."""
        for content, method_counts in self._method_counts_by_content.items():
            pixel_totals = ", ".join(f"{count:,} pixels with {method}" for method, count in method_counts.items())
            logger.info("filled %s (content: %s)", pixel_totals, content)
        if is_batch or self._status_counts["skipped"]:
            file_totals = ", ".join(f"{count} {status}" for status, count in self._status_counts.items())
            logger.info("files: %s", file_totals)


def _print_json_result(result: JobResult) -> None:
    print_json(
        {
            "input": result.source,
            "output": result.output,
            "status": result.status,
            "content": result.content,
            "pixels": sum(result.method_counts.values()),
            "methods": result.method_counts,
            "error": result.error,
        }
    )
