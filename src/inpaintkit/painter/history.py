"""The undo history of a session. It exists only on the server, so that every tab displays the same state."""

from dataclasses import dataclass, field, replace

from inpaintkit.core.box import Box
from inpaintkit.errors import InputError
from inpaintkit.painter.result_diff import ImageFileDiff
from inpaintkit.painter.strokes import DETECTOR_TOOL, Stroke, generate_id


@dataclass(frozen=True, eq=False)
class FillAttempt:
    """One fill of a round's hole, applied to the result of the previous rounds. The page calls it a try."""

    strokes: tuple[Stroke, ...]
    method: str
    seed: int
    method_counts: dict[str, int]  # The number of pixels that each method filled.
    content: str
    result_diff: ImageFileDiff
    digest: bytes  # The SHA-256 of the result's pixels in `box`.
    box: Box  # The bounding box of the hole.
    preview_png: bytes  # The result in `box`, in sRGB.
    id: str = field(default_factory=generate_id)


@dataclass(frozen=True)
class FillRound:
    """All attempts at one hole, and the one that is the round's result."""

    attempts: tuple[FillAttempt, ...]
    selected_attempt: FillAttempt


@dataclass(frozen=True)
class EditState:
    """An immutable snapshot of the user's work."""

    rounds: tuple[FillRound, ...] = ()
    pending_strokes: tuple[Stroke, ...] = ()  # Drawn, but not yet used by a fill.

    @property
    def selected_attempts(self) -> tuple[FillAttempt, ...]:
        """The selected attempt of each round, in order."""
        return tuple(fill_round.selected_attempt for fill_round in self.rounds)

    def get_last_round(self) -> FillRound:
        """Return the last round, or raise `InputError` if there is none."""
        if not self.rounds:
            raise InputError("there is no result yet; fill first")
        return self.rounds[-1]

    def with_rounds(self, rounds: tuple[FillRound, ...]) -> "EditState":
        """Return a state with `rounds`, without the pending strokes that the last of them used.

        The other strokes, such as those drawn during the fill, remain pending.
        """
        used_strokes = set(rounds[-1].selected_attempt.strokes)
        return EditState(rounds, tuple(stroke for stroke in self.pending_strokes if stroke not in used_strokes))


class History:
    """The current state, with an undo stack and a redo stack of states."""

    def __init__(self, initial_state: EditState) -> None:
        self.state = initial_state
        self.undo_stack: list[EditState] = []
        self.redo_stack: list[EditState] = []

    def add_stroke(self, stroke: Stroke) -> None:
        """Append `stroke` to the pending strokes."""
        self._push_state(replace(self.state, pending_strokes=(*self.state.pending_strokes, stroke)))

    def clear_strokes(self) -> None:
        """Remove all pending strokes."""
        self._push_state(replace(self.state, pending_strokes=()))

    def set_detector_stroke(self, detector_stroke: Stroke) -> None:
        """Replace the pending detector stroke with `detector_stroke`, or append that if there is none.

        The replacement keeps its index, so that later eraser strokes still apply to it.
        """
        strokes = [detector_stroke if stroke.tool == DETECTOR_TOOL else stroke for stroke in self.state.pending_strokes]
        if detector_stroke not in strokes:
            strokes.append(detector_stroke)
        self._push_state(replace(self.state, pending_strokes=tuple(strokes)))

    def add_round(self, first_attempt: FillAttempt) -> None:
        """Append a round that consists of `first_attempt`."""
        new_round = FillRound((first_attempt,), first_attempt)
        self._push_state(self.state.with_rounds((*self.state.rounds, new_round)))

    def select_attempt(self, attempt: FillAttempt) -> None:
        """Make `attempt` the result of the last round, and add it to that round if it is new."""
        attempts = self.state.get_last_round().attempts
        if attempt not in attempts:
            attempts = (*attempts, attempt)
        state = self.state.with_rounds((*self.state.rounds[:-1], FillRound(attempts, attempt)))
        if self.state.pending_strokes:
            self._push_state(state)
        else:  # One undo reverts the round, however many attempts it has.
            self.state = state
            self.redo_stack = []

    def undo_edit(self) -> None:
        """Restore the previous state, if there is one."""
        if self.undo_stack:
            self.redo_stack.append(self.state)
            self.state = self.undo_stack.pop()

    def redo_edit(self) -> None:
        """Restore the state that was last undone, if there is one."""
        if self.redo_stack:
            self.undo_stack.append(self.state)
            self.state = self.redo_stack.pop()

    def _push_state(self, state: EditState) -> None:
        self.undo_stack.append(self.state)
        self.state = state
        self.redo_stack = []
