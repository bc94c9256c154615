"""A stream's stamps, checked as they come: what `timing` does for a whole log, without looking ahead."""

import math

import numpy as np

from tinysid.arrays import Bools, Floats, Ints
from tinysid.data.timebase.timing import JITTER, LONGEST_BRIDGE, SAME_STEP, SET_BACK, UNEVEN_SAME_STEP, find_timing
from tinysid.errors import DataError, warn

FEWEST_STAMPS = 8  # different ones, from which the sample time is first judged
WINDOW = 1000  # rows, over which it is judged later on


class Pacing:
    """`step` is the model's sample time. If it has none, the stream's own is taken as soon as it shows."""

    def __init__(self, step: float | None, max_gap: float | None, source: str) -> None:
        self.step, self.max_gap, self.source = step, max_gap, source
        self._window = np.empty((0, 2))  # the latest times, each with a checksum of its row
        self._unchecked = 0  # rows since the window was last judged
        self._latest = 0.0  # the last stamp read
        self._sampled: float | None = None  # the stamp of the last row that became a sample
        self._since = 0  # samples since then, with no stamp of their own
        self._tick = math.inf  # the shortest step so far, which is the clock's resolution if stamps are coarse
        self._warned: set[str] = set()

    def check_step(self, step: float, tolerance: float = SAME_STEP) -> None:
        if self.step and abs(step / self.step - 1) > tolerance:
            raise DataError(
                f"{self.source} has a sample time of {step:.6g} s, but the model has {self.step:.6g} s. Only a file "
                f"can be resampled, with --resample {self.step:.9g}. If the stamps are wrong, add "
                f"--sample-time {self.step:.9g}"
            )

    def advance(self, seconds: Floats, checksums: Floats, malformed: Bools) -> tuple[Ints, list[int]]:
        """How many samples each row lies after the one before, and the rows that start a new run.

        `seconds` count from the last stamp of the call before. A row that moves on by 0 samples is left out.
        """
        times = seconds + self._latest
        stamped = ~np.isnan(times)
        if stamped.any():
            self._latest = float(times[stamped][-1])
            self._check_window(np.column_stack([times, checksums])[stamped])
        moves = np.ones(len(times), dtype=np.int64)
        restarts: list[int] = []
        if self.step is None:
            return moves, restarts
        if len(times) > 2 and self._sampled is not None and not self._since:
            steps = np.diff(times, prepend=self._sampled)
            if (np.abs(steps - self.step) < JITTER * self.step).all():  # the usual case, at once
                self._sampled, self._tick = times[-1], min(self._tick, steps.min())
                return moves, restarts
        for row, time in enumerate(times.tolist()):
            if math.isnan(time):
                # A malformed line may be no sample at all. If it was one, the next stamp shows a dropout.
                moves[row] = self._sampled is None or not malformed[row]
                self._since += moves[row]
            elif (move := self._move(time, self.step)) is None:
                restarts.append(row)
            else:
                moves[row] = move
        return moves, restarts

    def _move(self, time: float, step: float) -> int | None:
        """The samples from the last one to this stamp; None across a gap."""
        if self._sampled is None:
            self._sampled = time
            return 1
        elapsed = time - self._sampled
        if elapsed > 0:
            self._tick = min(self._tick, elapsed)
        coarse = self._tick > 1.5 * step
        if coarse and elapsed == 0:
            self._since += 1
            return 1
        if -SET_BACK * step <= elapsed < JITTER * step:
            self._warn_once("a row that repeats a stamp or comes late is answered, but not learnt from")
            return 0
        move = max(1, math.ceil(elapsed / step - 0.51) - self._since)
        if coarse and self._since and 0 < elapsed < 1.5 * self._tick:
            move = 1
        self._sampled = time
        self._since = 0
        if elapsed < 0 or (elapsed > self.max_gap if self.max_gap else move > LONGEST_BRIDGE + 1):
            self._warn_once("at a gap in time, or a jump back, the model's state starts again")
            return None
        if move > 1:
            self._warn_once("a short dropout is filled: inputs are interpolated and outputs missing")
        return move

    def _check_window(self, rows: Floats) -> None:
        """Judge the order and the sample time early, and then each time that half the window is new."""
        self._window = np.vstack([self._window, rows])[-max(WINDOW, len(rows)) :]
        self._unchecked += len(rows)
        times, checksums = self._window.T
        if 2 * self._unchecked < len(times) or (stamps := len(np.unique(times))) < FEWEST_STAMPS:
            return
        self._unchecked = 0
        steps = np.diff(times)
        if np.sum(steps < 0) > 4 * np.sum(steps > 0):
            raise DataError(f"{self.source} has its newest row first. A stream cannot be sorted; give it as a file")
        timing = find_timing(times, lambda: [checksums], str, self.max_gap)
        if timing.step:
            self.step = self.step or timing.step
            # Jitter at the ends of a short window may be worth two steps.
            self.check_step(timing.step, SAME_STEP + 2 / stamps if timing.even else UNEVEN_SAME_STEP)
        if not timing.even:
            self._warn_once("the stamps are uneven, so each row is taken as the nearest sample")

    def _warn_once(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warn(f"{self.source}: {message}")
