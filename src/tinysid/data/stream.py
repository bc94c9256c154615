"""Rows of delimited text, taken as they arrive on a pipe, in constant memory, by the rules for a file."""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from tinysid.arrays import Bools, Floats, Ints
from tinysid.data.names import find_column, listing
from tinysid.data.options import ReadOptions
from tinysid.data.readers.cells import VALUES, CellKind, kind_of
from tinysid.data.readers.decoding import find_encoding
from tinysid.data.readers.layout import HEAD_ROWS
from tinysid.data.readers.table import Column, LogTable
from tinysid.data.readers.text import MAX_LINE_BYTES, SEPARATORS, find_decimal, split_line
from tinysid.data.timebase.clock import Clock, find_clock, named_as_time, read_clock
from tinysid.data.timebase.pacing import Pacing
from tinysid.data.units import Units, bare_unit, check_units, is_unit
from tinysid.data.writing import unguard
from tinysid.errors import DataError, OptionError, warn

SOURCE = "Standard input"
CHUNK = 2**16  # bytes read at a time
TRIAL_ROWS = 20  # by which the header, the time column and a wrong dialect must have shown themselves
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
    """A line near the top names the columns. An output's column may be absent."""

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
        self.options, self.text, self.units = options, text, units or {}
        self.lines = self.malformed = 0
        self._pacing = Pacing(sample_time, options.max_gap, SOURCE)
        if options.sample_time and not static:
            self._pacing.check_step(options.sample_time)
        self._timed = not (static or options.sample_time)
        self._decimal = options.decimal
        self._separator = ","
        self._header: list[str] | None = None  # as written; None if the columns go by number
        self._headings: list[str] = []
        self._places: list[int | None] = []  # of the inputs and outputs
        self._stated_units: list[str | None] = []
        self._clock_places: list[int] = []
        self._recent: list[list[str]] = []  # the last rows with stamps, from which the next are counted
        self._last_input = np.full(len(inputs), np.nan)
        self._last_result: np.ndarray | None = None
        self._batches = _batches(pipe, options.encoding)
        self._waiting = self._read_header()
        self._read_signals([[""] * len(self._headings)], np.zeros(1, dtype=bool))  # refuses other units at once
        self._time_places = self._find_time()
        self.time_name = " ".join(self._headings[place] or "time" for place in self._time_places) or None

    def __iter__(self) -> Iterator[Rows]:
        """Whatever whole lines have come: one at a time from a slow source, and many from a fast one."""
        yield from self._parse(self._waiting)
        for lines in self._batches:
            yield from self._parse(lines)
        if self.lines and self.malformed == self.lines:
            raise self._wrong_dialect()

    def to_rows(self, rows: Rows, results: np.ndarray) -> np.ndarray:
        """One result for each line, from one for each sample."""
        before = results[:1] if self._last_result is None else self._last_result
        results = np.concatenate([before, results])
        self._last_result = results[-1:]
        return results[rows.places + 1]

    def _read_header(self) -> list[str]:
        """Pass over titles to the line that names the signals, and return the lines that came with it."""
        above = numeric = 0
        for lines in self._batches:
            for place, line in enumerate(lines):
                if self._take_header(line.removeprefix("# "), lines[place + 1 : place + 4]):
                    return lines[place if self._header is None else place + 1 :]
                above += 1
                numeric += bool(re.match(r"\W*\d", line))
                if numeric == TRIAL_ROWS or above == HEAD_ROWS:
                    raise self._no_header()
        raise self._no_header() if above else DataError(f"{SOURCE} is empty. Its first line must name the columns")

    def _take_header(self, line: str, below: list[str]) -> bool:
        """Whether the line names the signals or, if they go by number, is the first of data."""
        signals = self.inputs + self.outputs
        for separator in self.options.delimiter or SEPARATORS:
            self._separator = separator
            cells = [cell.strip() for cell in self._split(line)]
            kinds = [kind_of(cell) for cell in cells if cell]
            by_number = all(kind in VALUES for kind in kinds) and not set(signals) & set(cells)
            self._header = None if by_number else self._split(line)
            self._headings = [""] * len(cells) if by_number else [*map(unguard, cells)]
            # A title may happen to hold a signal's name among its words.
            is_title = separator == " " and len(below) > 1 and all(len(self._split(row)) < len(cells) for row in below)
            if not kinds or is_title:
                continue
            try:
                table = self._table([[""] * len(cells)])
                columns = table.find_signals(signals, self.outputs if self.inputs else [])
            except DataError:
                # Whoever waits for an answer to each line must hear at once of a header that lacks a signal.
                is_header = separator != " " and len(cells) > 1 and set(kinds) == {CellKind.TEXT}
                if is_header and any(find_column(name, cells) is not None for name in [*signals, "time"]):
                    raise
            else:
                self._places = [None if column is None else column.number - 1 for column in columns]
                return True
        return False

    def _no_header(self) -> DataError:
        return DataError(f"{SOURCE} has no header that names {listing(self.inputs or self.outputs)} above its data")

    def _find_time(self) -> list[int]:
        """The columns whose stamps are passed on. With no rows yet, their names have to decide."""
        rows = [row for row in map(self._split, self._waiting[:TRIAL_ROWS]) if len(row) == len(self._headings)]
        if len(rows) > 2 and (clock := self._read_stamps(rows)):
            return [column.number - 1 for column in clock.columns]
        named = named_as_time(self._table([[""] * len(self._headings)]))
        return [column.number - 1 for column in named if column.number - 1 not in self._places]

    def _split(self, line: str) -> list[str]:
        try:
            return split_line(line, self._separator) if len(line) < MAX_LINE_BYTES else []
        except csv.Error:
            return []

    def _table(self, rows: list[list[str]], options: ReadOptions | None = None) -> LogTable:
        columns = [
            Column(place + 1, heading, cells)
            for place, (heading, cells) in enumerate(zip(self._headings, zip(*rows, strict=False), strict=False))
        ]
        for column, unit in zip(columns, self._stated_units, strict=False):
            column.unit = unit
        table = LogTable(SOURCE, options or self.options, columns, range(len(rows)), {"decimal": self._decimal})
        table.declare_units()
        return table

    def _parse(self, lines: list[str]) -> Iterator[Rows]:
        rows = [row for row in map(self._split, lines) if self._is_sample(row)]
        if not self.lines and rows and self._is_unit_row(rows[0]):
            self._stated_units = [bare_unit(cell.strip()) for cell in rows.pop(0)]
        if not rows:
            return
        width = len(self._headings)
        bad = np.array([len(row) < width or "".join(row[width:]).strip() != "" for row in rows])
        rows = [row if len(row) >= width else row + [""] * (width - len(row)) for row in rows]
        u, y = self._read_signals(rows, bad)
        self.lines += len(rows)
        self.malformed += int(bad.sum())
        if self.lines >= TRIAL_ROWS and self.malformed > 0.9 * self.lines:
            raise self._wrong_dialect()
        times = [" ".join([row[place].strip() for place in self._time_places]) for row in rows]
        seconds = self._seconds(rows) if self._timed else None
        if seconds is None:
            yield Rows(u, y, False, times, np.arange(len(rows)))
            return
        moves, restarts = self._pacing.advance(seconds, u.sum(axis=1) + (0 if self.text else y.sum(axis=1)), bad)
        for first, stop in pairwise(sorted({0, *restarts, len(rows)})):
            part = slice(first, stop)
            yield self._onto_grid(u[part], y[part], moves[part], first in restarts, times[part])

    def _is_sample(self, row: list[str]) -> bool:
        """False for a comment or a repeat of the header."""
        is_comment = bool(row) and row[0].startswith("#") and (row[0] == "#" or kind_of(row[0]) is CellKind.TEXT)
        return row != self._header and not (is_comment and not (self.text and self._places[-1] == 0))

    def _is_unit_row(self, row: list[str]) -> bool:
        cells = [text for cell in row if (text := cell.strip())]
        return (
            any(map(bare_unit, cells))
            and 2 * sum(map(is_unit, cells)) >= len(cells)
            and not any(kind_of(cell) in VALUES for cell in cells)
        )

    def _read_signals(self, rows: list[list[str]], bad: Bools) -> tuple[Floats, np.ndarray]:
        """The inputs and outputs. Rows with stray text are marked as `bad`."""
        names = self.inputs if self.text else self.inputs + self.outputs
        places = self._places[: len(names)]
        if self._decimal is None:
            cells = [row[place] for row in rows[:200] for place in places if place is not None]
            self._decimal = find_decimal(cells, self._separator, SOURCE)
        table = self._table(rows)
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
        if not self.text:
            return u, values[:, len(self.inputs) :]
        place = self._places[-1]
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
        self._recent = [rows[row] for row in stamped[-2:]]
        before = stamped[stamped < known]
        return clock.seconds[known:] - (clock.seconds[before[-1]] if len(before) else 0)

    def _read_stamps(self, rows: list[list[str]]) -> Clock | None:
        def read(day_first: bool | None) -> Clock | None:
            table = self._table(rows, replace(self.options, day_first=day_first))
            if self._clock_places:
                return read_clock(table, [table.columns[place] for place in self._clock_places])
            return find_clock(table, [table.columns[place] for place in self._places if place is not None])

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
        samples_y = np.full((len(samples_u), *y.shape[1:]), "" if self.text else np.nan, dtype=y.dtype)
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


def _batches(pipe: io.BufferedIOBase, encoding: str | None) -> Iterator[list[str]]:
    """The lines that each read completes, but for blank ones. The rest of a line that is too long is dropped."""
    chunk = pipe.read1(CHUNK)
    top = re.match(rb"(?:.*\n\0?){0,5}", chunk)  # whole lines, in UTF-16 too
    encoding = encoding or find_encoding(top[0] if top else b"")
    decoder = codecs.getincrementaldecoder("utf-8" if encoding in (None, "ascii") else str(encoding))("replace")
    rest = ""
    while chunk:
        *lines, rest = (rest + decoder.decode(chunk)).replace("\r", "\n").replace("\ufeff", "").split("\n")
        rest = rest[:MAX_LINE_BYTES]
        if lines := [line for line in lines if line.strip(" ")]:
            yield lines
        chunk = pipe.read1(CHUNK)
    if rest.strip():
        yield [rest]
