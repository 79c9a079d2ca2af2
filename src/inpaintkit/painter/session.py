"""One editing session: the operations that the page can request, and the state that every tab displays."""

import itertools
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from inpaintkit import detect
from inpaintkit.app.job import JobConfig
from inpaintkit.errors import InputError, format_error
from inpaintkit.painter.background_task import BackgroundTask, TaskKind
from inpaintkit.painter.edited_image import EditedImage
from inpaintkit.painter.exporter import Exporter
from inpaintkit.painter.history import EditState, FillAttempt, History
from inpaintkit.painter.log_routing import JIT_LOGGER_NAME, TERMINAL_LOGGER_NAME, capture_info_records
from inpaintkit.painter.stroke_masks import count_color_channels
from inpaintkit.painter.strokes import DETECTOR_TOOL, Stroke
from inpaintkit.runtime.threads import limit_cpu_count

# Applies the result of a task to the session, under its lock, and returns the status message.
CommitFunction = Callable[[], str]
# Runs on the task's thread, without the lock. It receives the state from when the task was started.
TaskFunction = Callable[[EditState, BackgroundTask], CommitFunction]


class Session:
    """The editing of the file `source`. Methods may be called from any thread. Call `close` at the end.

    The `start_` methods return immediately. Their result, or their error, becomes the status message.
    """

    def __init__(self, source: Path, output: Path | None, config: JobConfig) -> None:
        self.task: BackgroundTask | None = None
        self._lock = threading.RLock()
        self._detection_lock = threading.Lock()
        self._sequence_numbers = itertools.count(1)
        self._log_messages: list[str] = []  # Since the start of the last task.
        with ExitStack() as exit_stack:
            exit_stack.enter_context(capture_info_records(self._handle_log_record))
            self.image = EditedImage(source, output, config)
            self._exporter = Exporter(self.image, output)
            initial_strokes = self.image.create_initial_strokes()
            self._exit_stack = exit_stack.pop_all()
        self.history = History(EditState(pending_strokes=initial_strokes))
        self._startup_messages = self._log_messages + self._exporter.warnings
        self._log_messages = []
        self._strokes_by_id = {stroke.id: stroke for stroke in initial_strokes}
        self._saved_attempts: tuple[FillAttempt, ...] = ()
        self._saved_strokes = set(initial_strokes)  # The command line reproduces these.
        self._replay_commands: list[str] = []
        self._set_status("")

    def close(self) -> None:
        """Cancel a fill or a detection, wait for a save to finish, and stop capturing log records."""
        self.cancel_task()
        self.wait_for_task()
        self._exit_stack.close()

    def wait_for_task(self) -> None:
        """Block until the current task, if any, has finished."""
        if task := self.task:
            task.thread.join()

    # Queries

    def to_json(self) -> dict[str, Any]:
        """Return the state that the page displays."""
        with self._lock:
            state = self.history.state
            is_result_saved = state.selected_attempts == self._saved_attempts
            return {
                "sequenceNumber": next(self._sequence_numbers),  # Responses can arrive out of order.
                **_serialize_edit_state(state),
                "canUndo": bool(self.history.undo_stack),
                "canRedo": bool(self.history.redo_stack),
                "task": self.task.to_json() if self.task else None,
                "status": self._status,
                "notifications": list(dict.fromkeys(self._startup_messages + self._log_messages)),
                "unsavedWork": self.describe_unsaved_work(),
                "replayCommands": self._replay_commands if is_result_saved else [],
            }

    def describe_unsaved_work(self) -> str:
        """Return a phrase for what would be lost if the session ended now, or an empty string."""
        with self._lock:
            state = self.history.state
            phrases = []
            if state.rounds and state.selected_attempts != self._saved_attempts:
                phrases.append("the result")
            if not self._saved_strokes.issuperset(state.pending_strokes):
                phrases.append("the latest marks")
            return " and ".join(phrases)

    def get_stroke(self, stroke_id: str) -> Stroke:
        """Return the stroke with `stroke_id`, even if it has been undone."""
        if stroke_id not in self._strokes_by_id:
            raise InputError(f"there is no stroke with the ID {stroke_id!r}; reload the page")
        return self._strokes_by_id[stroke_id]

    def get_attempt(self, attempt_id: str) -> FillAttempt:
        """Return the attempt with `attempt_id` from the current rounds."""
        for fill_round in self.history.state.rounds:
            for attempt in fill_round.attempts:
                if attempt.id == attempt_id:
                    return attempt
        raise InputError(f"the try with the ID {attempt_id!r} has been undone")

    # Synchronous edits

    def add_stroke(self, stroke_fields: Any) -> None:
        """Add the stroke of the JSON object `stroke_fields`. This is the only edit allowed during a task."""
        stroke = Stroke.from_json(stroke_fields, count_color_channels(self.image.displayed_page))
        with self._lock:
            if stroke.id in self._strokes_by_id:  # The page may send a request twice.
                return
            self._strokes_by_id[stroke.id] = stroke
            self.history.add_stroke(stroke)
            self._set_status("")

    def clear_strokes(self) -> None:
        """Remove the pending strokes."""
        with self._lock_for_edit():
            self.history.clear_strokes()

    def undo_edit(self) -> None:
        """Undo the last edit or round."""
        with self._lock_for_edit():
            self.history.undo_edit()

    def redo_edit(self) -> None:
        """Redo the edit or round that was last undone."""
        with self._lock_for_edit():
            self.history.redo_edit()

    def select_attempt(self, attempt_id: str) -> None:
        """Make the attempt with `attempt_id`, which must belong to the last round, that round's result."""
        with self._lock_for_edit():
            attempt = self.get_attempt(attempt_id)
            last_round = self.history.state.get_last_round()
            if attempt not in last_round.attempts:
                raise InputError(f"a later round builds on the try with the ID {attempt_id!r}; undo that round first")
            if attempt is not last_round.selected_attempt:
                self.history.select_attempt(attempt)

    # Background tasks

    def start_fill(self, method: str) -> None:
        """Start a new round, which fills the hole of the pending strokes with `method`."""
        self._start_task("fill", partial(self._run_fill, method))

    def start_retry(self, method: str) -> None:
        """Start another attempt at the last round's hole, with any pending source, avoid and guide strokes."""
        self._start_task("fill", partial(self._run_retry, method))

    def start_detection(self, kind: str, sensitivity: float) -> None:
        """Start detecting damage. `kind` is a value of --detect, or those of the command line joined by commas."""
        configured_kinds = self.image.config.mask.detect
        if configured_kinds and kind == ", ".join(configured_kinds):
            kinds: Sequence[str] = configured_kinds
        else:
            kinds = [detect.KIND.validate_value(kind)]
        sensitivity = detect.SENSITIVITY.validate_value(sensitivity)
        with self._lock:
            if self.task and self.task.kind == "detection":  # Its parameters are out of date.
                self.cancel_task()
            self._start_task("detection", partial(self._run_detection, kinds, sensitivity))

    def start_mask_save(self) -> None:
        """Start saving the mask of all filled and pending holes."""
        self._start_task("save", self._run_mask_save)

    def start_result_save(self, displayed_attempt_id: str) -> None:
        """Start saving the result. It must be that of `displayed_attempt_id`, so that a tab saves what it displays."""
        self._start_task("save", partial(self._run_result_save, displayed_attempt_id))

    def cancel_task(self) -> None:
        """Cancel a fill or a detection, without waiting. Its thread ends at its next progress report."""
        with self._lock:
            if self.task and self.task.kind != "save":
                self.task.is_canceled = True
                self.task = None
                self._set_status("stopped; nothing has changed")

    def _run_fill(self, method: str, state: EditState, task: BackgroundTask) -> CommitFunction:
        start_time = time.perf_counter()
        attempt = self.image.fill_new_round(
            state.selected_attempts, state.pending_strokes, method, task.report_progress
        )
        message = f"round {len(state.rounds) + 1}: {_summarize_attempt(attempt, start_time)}"
        return _create_commit(partial(self.history.add_round, attempt), message)

    def _run_retry(self, method: str, state: EditState, task: BackgroundTask) -> CommitFunction:
        start_time = time.perf_counter()
        last_round = state.get_last_round()
        constraint_strokes = [stroke for stroke in state.pending_strokes if stroke.stroke_type != "hole"]
        strokes = (*last_round.selected_attempt.strokes, *constraint_strokes)
        previous_attempts = state.selected_attempts[:-1]
        attempt = self.image.retry_round(previous_attempts, last_round, strokes, method, task.report_progress)
        message = f"try {len(last_round.attempts) + 1}: {_summarize_attempt(attempt, start_time)}"
        if attempt.method != method and not self.image.create_stroke_masks(strokes).is_constrained:
            message += f", because {method} gave nothing new"
        return _create_commit(partial(self.history.select_attempt, attempt), message)

    def _run_detection(
        self, kinds: Sequence[str], sensitivity: float, state: EditState, task: BackgroundTask
    ) -> CommitFunction:
        # The detector cannot be interrupted, so detections queue here, and those canceled meanwhile never start.
        with self._detection_lock:
            task.report_progress(0)
            mask = self.image.detect_damage(state.selected_attempts, kinds, sensitivity)
        if mask.any():
            message = f"marked {mask.sum():,} pixels as {', '.join(kinds)}"
        else:
            message = "nothing was found at this sensitivity"
            if all(stroke.tool != DETECTOR_TOOL for stroke in state.pending_strokes):
                return lambda: message
        stroke = Stroke.from_mask(DETECTOR_TOOL, mask)
        self._strokes_by_id[stroke.id] = stroke
        return _create_commit(partial(self.history.set_detector_stroke, stroke), message)

    def _run_mask_save(self, state: EditState, task: BackgroundTask) -> CommitFunction:
        path = self._exporter.save_mask(state)

        def commit_save() -> str:
            self._saved_strokes = {stroke for stroke in state.pending_strokes if stroke.stroke_type == "hole"}
            return f"saved {path}"

        return commit_save

    def _run_result_save(self, displayed_attempt_id: str, state: EditState, task: BackgroundTask) -> CommitFunction:
        if displayed_attempt_id != state.get_last_round().selected_attempt.id:
            raise InputError("nothing was saved, because another tab has changed the image; check it, and save again")
        saved = self._exporter.save_result(state)

        def commit_save() -> str:
            self._saved_attempts = state.selected_attempts
            self._replay_commands = saved.replay_commands
            message = f"saved {', '.join(map(str, saved.paths[:-1]))} and {saved.paths[-1]}"
            if self.history.state.pending_strokes:
                message += "; the marks that are not filled yet are not in it"
            return message

        return commit_save

    def _start_task(self, kind: TaskKind, function: TaskFunction) -> None:
        with self._lock_for_edit():
            self._log_messages = []
            self.task = BackgroundTask(kind, partial(self._execute_task, function, self.history.state))
            self.task.thread.start()

    def _execute_task(self, function: TaskFunction, state: EditState, task: BackgroundTask) -> None:
        try:
            with limit_cpu_count(self.image.config.options.jobs):
                commit = function(state, task)
        except Exception as error:  # The page must display any error, and the session must continue.
            self._finish_task(task, partial(format_error, error), is_error=True)
        else:
            self._finish_task(task, commit)

    def _finish_task(self, task: BackgroundTask, commit: CommitFunction, is_error: bool = False) -> None:
        """Call `commit` and display its message, unless `task` was canceled."""
        with self._lock:
            if not task.is_canceled:
                self.task = None
                self._set_status(commit(), is_error)

    @contextmanager
    def _lock_for_edit(self) -> Iterator[None]:
        """Hold the lock for the block, and then clear the status. Raise `InputError` if a task is running."""
        with self._lock:
            if self.task:
                raise InputError(f"wait for the {self.task.kind} to finish")
            yield
            self._set_status("")

    def _set_status(self, text: str, is_error: bool = False) -> None:
        self._status = {"sequenceNumber": next(self._sequence_numbers), "text": text, "isError": is_error}

    def _handle_log_record(self, record: logging.LogRecord) -> None:
        """Turn `record` into the compile indicator or a notification, unless it is only for the terminal."""
        if record.name == JIT_LOGGER_NAME:
            if task := self.task:
                task.is_compiling = True
        elif record.name != TERMINAL_LOGGER_NAME:
            self._log_messages.append(record.getMessage())


def _create_commit(update_history: Callable[[], None], message: str) -> CommitFunction:
    """Return a function that calls `update_history` and returns `message`."""

    def commit_result() -> str:
        update_history()
        return message

    return commit_result


def _serialize_edit_state(state: EditState) -> dict[str, Any]:
    """Return the JSON fields of `state`. The page fetches the strokes and the previews separately, by ID."""
    attempts = state.rounds[-1].attempts if state.rounds else ()
    last_round_strokes = state.rounds[-1].selected_attempt.strokes if state.rounds else ()
    return {
        "pendingStrokeIds": [stroke.id for stroke in state.pending_strokes],
        "rounds": [
            {"attemptId": attempt.id, "left": attempt.box.left, "top": attempt.box.top}
            for attempt in state.selected_attempts
        ],
        "attempts": [{"id": attempt.id, "method": attempt.method} for attempt in attempts],  # Of the last round.
        "lastRoundStrokeIds": [stroke.id for stroke in last_round_strokes],
    }


def _summarize_attempt(attempt: FillAttempt, start_time: float) -> str:
    """Return the pixel counts of `attempt` and the seconds since `start_time`, a value of `time.perf_counter`."""
    counts = " and ".join(f"{count:,} pixels with {method}" for method, count in attempt.method_counts.items())
    return f"filled {counts} in {time.perf_counter() - start_time:.1f} s"
