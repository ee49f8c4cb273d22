"""The capture loop: frames, keys and the clock decide when a shot is taken."""

import time
from collections.abc import Iterator
from pathlib import Path

from toolkit.base.console import note
from toolkit.base.errors import ToolkitError
from toolkit.camera.sources.sound import SoundFrames
from toolkit.camera.sources.source import Frame, FrameSource, Pace
from toolkit.datasets.capture.checks import Review
from toolkit.datasets.capture.keys import HELP, Key, Keyboard
from toolkit.datasets.capture.plan import INTERVAL_S, Plan
from toolkit.datasets.capture.preview import Preview
from toolkit.datasets.capture.recorder import Recorder

_RETAKE_S = 0.5
_MAX_FLAGGED_IN_A_ROW = 20
_IDLE_S = 0.03


class Session:
    """One run of `bt capture`. `recorder.saved` is right however `run` ends."""

    def __init__(
        self,
        dataset: Path,
        source: FrameSource,
        plan: Plan,
        keyboard: Keyboard,
        preview: Preview | None = None,
    ) -> None:
        self._source, self._plan, self._keyboard, self._preview = source, plan, keyboard, preview
        self._unattended = source.pace is Pace.RECORDED or (plan.count, plan.interval_s) != (None, None)
        self._held: tuple[Frame, Review] | None = None
        self._in_a_row = 0
        self._good = 0  # shots of this capture, and of an earlier one from the same recording
        self.recorder = Recorder(dataset, source, plan, burst=self._unattended)
        self.frames = SoundFrames(source)
        self.flagged = 0

    def run(self) -> None:
        """Returns when the count is reached, the operator ends it, or a recording with no count ends."""
        frames = iter(self.frames)
        if self._unattended:
            self._at_intervals(frames)
        else:
            note(HELP)
            self._at_keys(frames)

    def _at_keys(self, frames: Iterator[Frame]) -> None:
        live = self._source.pace is Pace.LIVE
        while True:
            if live:
                self._show(next(frames))
            key = self._key()
            if key is Key.END_OF_INPUT and not self.recorder.saved and not self.flagged:
                raise ToolkitError("No key can reach this capture: give --count N to shoot at an interval.")
            if key in (Key.QUIT, Key.END_OF_INPUT):
                return
            if key is Key.SHOOT:
                self._shoot(next(frames))
            elif key is Key.KEEP:
                self._keep()
            elif not live:
                time.sleep(_IDLE_S)

    def _at_intervals(self, frames: Iterator[Frame]) -> None:
        count, interval_s, due_s = self._plan.count, self._interval_s(), 0.0
        for frame in frames:
            self._show(frame)
            key = self._key()
            if key is Key.QUIT:
                return
            if key is Key.KEEP:
                self._keep()
            elif (now_s := self._clock_s(frame)) >= due_s - 1e-6 or key is Key.SHOOT:
                due_s = now_s + (interval_s if self._shoot(frame) else min(interval_s / 4, _RETAKE_S))
            if self._good == count:
                return
            if self._in_a_row >= _MAX_FLAGGED_IN_A_ROW:
                raise ToolkitError(f"{self._in_a_row} shots in a row were flagged. {self._advice()}")
        if not self._good or count is not None:
            advice = self._advice() if self.flagged else "Shorten --interval, or lower --count."
            raise ToolkitError(
                f"{self._source.name} ended with {self._good} good shots"
                f"{f' of the {count} asked for' if count else ''}. {advice}"
            )

    def _interval_s(self) -> float:
        """Unless stated, a count is spread over the whole of a recording."""
        plan, source = self._plan, self._source
        if source.pace is Pace.ON_DEMAND:
            return 0.0
        if plan.interval_s is not None:
            return plan.interval_s
        return source.duration_s / (plan.count + 1) if source.duration_s and plan.count else INTERVAL_S

    def _clock_s(self, frame: Frame) -> float:
        return time.monotonic() if frame.position_s is None else frame.position_s

    def _shoot(self, frame: Frame) -> bool:
        self._show(frame)
        if earlier := self.recorder.earlier(frame):
            self._good, self._in_a_row = self._good + 1, 0
            self._tell(f"Saved before, as {earlier.name}", True)
            return True
        result = self.recorder.review(frame)
        blocking = [check for check in result.findings if self._plan.holds_back(check)]
        if not blocking:
            return self._save(frame, result)
        self._held = frame, result
        self.flagged += 1
        # A recording cannot be stalled, and only a wrong calibration spoils all of it.
        if self._source.pace is not Pace.RECORDED or "alignment" in blocking:
            self._in_a_row += 1
        self._tell(
            "Not saved. " + " ".join(f"[{check}] {result.findings[check]}" for check in blocking), False
        )
        return False

    def _keep(self) -> None:
        if self._held:
            self._save(*self._held)

    def _save(self, frame: Frame, result: Review) -> bool:
        pair = self.recorder.save(frame, result)
        if pair is None:
            frozen = "The data set holds this very frame already."
            self._held = frame, Review({"duplicate": frozen}, result.measures)
            self.flagged += 1
            self._in_a_row += self._source.pace is not Pace.RECORDED
            self._tell(f"Not saved. {frozen}", False)
            return False
        self._held, self._in_a_row, self._good = None, 0, self._good + 1
        despite = f", despite: {', '.join(result.findings)}" if result.findings else ""
        self._tell(f"Saved {pair.name} ({len(self.recorder.saved)}){despite}", True)
        return True

    def _advice(self) -> str:
        checks = [c for c in (self._held[1].findings if self._held else ()) if self._plan.holds_back(c)]
        allow = f", or keep such shots with --allow {','.join(checks)}" if checks else ""
        return f"Mend what was flagged above{allow}."

    def _key(self) -> Key | None:
        key = self._keyboard()
        if self._preview and key in (None, Key.END_OF_INPUT):
            return self._preview.next_key()
        return key

    def _show(self, frame: Frame) -> None:
        if self._preview:
            self._preview.show(frame)

    def _tell(self, text: str, good: bool) -> None:
        note(text)
        if self._preview:
            self._preview.tell(text, good)
