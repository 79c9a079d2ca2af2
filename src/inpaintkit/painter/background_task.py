"""A cancellable task on a background thread, so that the page stays responsive and Stop returns immediately."""

import threading
from collections.abc import Callable
from typing import Any, Literal

from inpaintkit.errors import InpaintError

TaskKind = Literal["fill", "detection", "save"]


class TaskCanceledError(InpaintError):
    """Aborts a canceled task at its next progress report."""


class BackgroundTask:
    """The thread and the progress of one task. The caller starts `thread`, which passes this task to `target`."""

    def __init__(self, kind: TaskKind, target: Callable[["BackgroundTask"], None]) -> None:
        self.kind = kind
        self.completed_fraction = 0.0
        self.is_compiling = False
        self.is_canceled = False
        self.thread = threading.Thread(target=target, args=[self], daemon=True)

    def report_progress(self, completed_fraction: float) -> None:
        """Record `completed_fraction`, from 0 to 1, or raise `TaskCanceledError` if the task was canceled."""
        if self.is_canceled:
            raise TaskCanceledError
        self.completed_fraction = completed_fraction
        self.is_compiling = False

    def to_json(self) -> dict[str, Any]:
        """Return the fields that the page displays."""
        return {"kind": self.kind, "completedFraction": self.completed_fraction, "isCompiling": self.is_compiling}
