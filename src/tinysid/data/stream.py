"""Rows of delimited text, taken as they arrive on a pipe, in constant memory, by the rules for a file."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from tinysid.arrays import Bools, Floats, Ints
from tinysid.data.options import ReadOptions
from tinysid.data.readers.piped import SOURCE, TRIAL_ROWS, PipedText
from tinysid.data.readers.text import find_decimal
from tinysid.data.timebase.clock import Clock, find_clock, named_as_time, read_clock
from tinysid.data.timebase.pacing import Pacing
from tinysid.data.units import Units, check_units
from tinysid.errors import DataError, OptionError, warn

_NEED_A_FILE = ("resample", "header_row", "data_row", "sheet")


@dataclass(frozen=True)
class Rows:
    """Samples on the model's grid, for some lines of the stream. All the values of a malformed line are missing."""

    u: Floats
    y: np.ndarray  # text if the output is a label
    restart: bool  # a gap in time comes before them
    times: list[str]  # each line's stamp, as written
    places: Ints  # each line's sample; -1 for the one before these


class Stream:
    """An output's column may be absent. With `text`, the output is a label. The keywords describe the model."""

    def __init__(
        self,
        pipe: io.BufferedIOBase,
        inputs: Sequence[str],
        outputs: Sequence[str],
        options: ReadOptions,
        text: bool,
        *,
        sample_time: float | None = None,
        units: Units | None = None,
        static: bool = False,
    ) -> None:
        for name in _NEED_A_FILE:
            if getattr(options, name) is not None:
                raise OptionError(f"--{name.replace('_', '-')} needs a whole file, so it does not go with a stream")
        self.inputs, self.outputs = list(inputs), list(outputs)
        self.options = replace(options, classify=text)
        self.units = units or {}
        self.lines = self.malformed = 0
        self._pacing = Pacing(sample_time, options.max_gap, SOURCE)
        if options.sample_time and not static:
            self._pacing.check_step(options.sample_time)
        self._timed = not (static or options.sample_time)
        self._clock_places: list[int] = []
        self._recent: list[list[str]] = []  # the last rows with stamps, from which the next are counted
        self._last_input = np.full(len(inputs), np.nan)
        self._last_result: np.ndarray | None = None
        self._piped = PipedText(pipe, inputs, outputs, self.options)
        self._read_signals([self._piped.blank_row()], np.zeros(1, dtype=bool))  # refuses other units at once
        self._time_places = self._find_time()
        self.time_name = " ".join(self._piped.headings[place] or "time" for place in self._time_places) or None

    def __iter__(self) -> Iterator[Rows]:
        """Whatever whole lines have come: one at a time from a slow source, and many from a fast one."""
        for rows in self._piped:
            yield from self._parse(rows)
        if self.lines and self.malformed == self.lines:
            raise self._wrong_dialect()

    def to_rows(self, rows: Rows, results: np.ndarray) -> np.ndarray:
        """One result for each line, from one for each sample."""
        before = results[:1] if self._last_result is None else self._last_result
        results = np.concatenate([before, results])
        self._last_result = results[-1:]
        return results[rows.places + 1]

    def _find_time(self) -> list[int]:
        """The columns whose stamps are passed on. With no rows yet, their names have to decide."""
        rows = self._piped.first_rows()
        if len(rows) > 2 and (clock := self._read_stamps(rows)):
            return [column.number - 1 for column in clock.columns]
        named = named_as_time(self._piped.table([self._piped.blank_row()]))
        return [column.number - 1 for column in named if column.number - 1 not in self._piped.places]

    def _parse(self, rows: list[list[str]]) -> Iterator[Rows]:
        width = len(self._piped.headings)
        bad = np.array([len(row) < width or "".join(row[width:]).strip() != "" for row in rows])
        times = [" ".join([row[place].strip() for place in self._time_places if place < len(row)]) for row in rows]
        for row in np.flatnonzero(bad):  # its cells may have shifted, the stamp among them
            rows[row] = self._piped.blank_row()
        u, y = self._read_signals(rows, bad)
        self.lines += len(rows)
        self.malformed += int(bad.sum())
        if self.lines >= TRIAL_ROWS and self.malformed > 0.9 * self.lines:
            raise self._wrong_dialect()
        seconds = self._seconds(rows) if self._timed else None
        if seconds is None:
            yield Rows(u, y, False, times, np.arange(len(rows)))
            return
        checksums = u.sum(axis=1) if self.options.classify else u.sum(axis=1) + y.sum(axis=1)
        moves, restarts = self._pacing.advance(seconds, checksums, bad)
        for first, stop in pairwise(sorted({0, *restarts, len(rows)})):
            part = slice(first, stop)
            yield self._onto_grid(u[part], y[part], moves[part], first in restarts, times[part])

    def _read_signals(self, rows: list[list[str]], bad: Bools) -> tuple[Floats, np.ndarray]:
        """The inputs and outputs. Rows with stray text are marked as `bad`."""
        names = self.inputs if self.options.classify else self.inputs + self.outputs
        places = self._piped.places[: len(names)]
        if self._piped.decimal is None:
            cells = [row[place] for row in rows[:200] for place in places if place is not None]
            self._piped.decimal = find_decimal(cells, self._piped.separator, SOURCE)
        table = self._piped.table(rows)
        values = np.full((len(rows), len(names)), np.nan)
        stated = {}
        for name, place, target in zip(names, places, values.T, strict=True):
            if place is not None:
                parsed = table.parse(table.columns[place])
                target[:] = parsed.values
                bad[list(parsed.strays)] = True
                stated[name] = table.columns[place].unit
        check_units(self.units, stated, "the model", SOURCE)
        values[bad] = np.nan
        u = values[:, : len(self.inputs)]
        if not self.options.classify:
            return u, values[:, len(self.inputs) :]
        place = self._piped.places[-1]
        labels = [None] * len(rows) if place is None else table.labels(table.columns[place])
        return u, np.where(bad, "", np.array([label or "" for label in labels], dtype=object))

    def _seconds(self, rows: list[list[str]]) -> Floats | None:
        """Each row's time since the last stamp before these rows, if there was one; None with no time column."""
        known = len(self._recent)
        rows = self._recent + rows
        clock = self._read_stamps(rows)
        if clock is None:
            self._recent = rows[-TRIAL_ROWS:]
            self._timed = self.lines < TRIAL_ROWS
            return None
        if not self._clock_places:
            self._clock_places = [column.number - 1 for column in clock.columns]
            for message in clock.warnings:
                warn(f"{SOURCE}: {message}")
        stamped = np.flatnonzero(~np.isnan(clock.seconds))
        self._recent = [rows[row] for row in stamped[-2:]] or self._recent
        before = stamped[stamped < known]
        return clock.seconds[known:] - (clock.seconds[before[-1]] if len(before) else 0)

    def _read_stamps(self, rows: list[list[str]]) -> Clock | None:
        def read(day_first: bool | None) -> Clock | None:
            table = self._piped.table(rows, replace(self.options, day_first=day_first))
            if self._clock_places:
                return read_clock(table, [table.columns[place] for place in self._clock_places])
            return find_clock(table, [table.columns[place] for place in self._piped.places if place is not None])

        try:
            return read(self.options.day_first)
        except DataError:
            if self.options.day_first is not None:
                raise
        # A stream cannot wait for a date such as 13/02. At midnight, the true order moves on by one day.
        clocks = [clock for day_first in (True, False) if (clock := read(day_first))]
        return min(clocks, key=lambda clock: np.nanmax(clock.seconds) - np.nanmin(clock.seconds), default=None)

    def _onto_grid(self, u: Floats, y: np.ndarray, moves: Ints, restart: bool, times: list[str]) -> Rows:
        """Each row lies `moves` samples after the last. Between them, inputs are interpolated and outputs missing."""
        places = np.cumsum(moves) - 1
        if (moves == 1).all():
            self._last_input = u[-1]
            return Rows(u, y, restart, times, places)
        new = moves > 0
        samples_u = np.empty((places[-1] + 1, u.shape[1]))
        samples_y = np.full((len(samples_u), *y.shape[1:]), "" if self.options.classify else np.nan, dtype=y.dtype)
        for target, before, column in zip(samples_u.T, self._last_input, u[new].T, strict=True):
            target[:] = np.interp(np.arange(len(target)), np.append(-1, places[new]), np.append(before, column))
        samples_u[places[new]] = u[new]
        samples_y[places[new]] = y[new]
        if len(samples_u):
            self._last_input = samples_u[-1]
        return Rows(samples_u, samples_y, restart, times, places)

    def _wrong_dialect(self) -> DataError:
        return DataError(
            f"{SOURCE}: {self.malformed:,} of {self.lines:,} rows do not match the header, or hold text for numbers. "
            "Check --separator and --decimal, or name the text with --missing"
        )
