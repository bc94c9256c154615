"""Rows of delimited text, taken as they arrive on a pipe, in constant memory."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields

import numpy as np

from tinysid.arrays import Floats
from tinysid.data.names import find_column, match_column
from tinysid.data.options import ReadOptions
from tinysid.data.readers.cells import to_numbers
from tinysid.data.writing import unguard
from tinysid.errors import DataError, OptionError

SOURCE = "Standard input"
LONGEST_LINE = 2**20  # bytes; the rest of a longer line is dropped, and the row is malformed
CHUNK = 2**16
OPTIONS = ("time", "separator", "decimal", "encoding", "missing")


@dataclass(frozen=True)
class Rows:
    """`y` holds text if the output is a label. All the values of a malformed row are missing."""

    u: Floats
    y: np.ndarray
    times: list[str]


class Stream:
    """The first line names the columns. An output's column may be absent."""

    def __init__(
        self, pipe: io.BufferedIOBase, inputs: Sequence[str], outputs: Sequence[str], options: ReadOptions, text: bool
    ) -> None:
        for name in (
            option.name for option in fields(options) if getattr(options, option.name) not in (option.default, {})
        ):
            if name not in OPTIONS:
                raise OptionError(f"--{name.replace('_', '-')} needs a whole file, so it does not go with a stream")
        self.options, self.text, self.malformed = options, text, 0
        self._batches = _batches(pipe)
        first = next(self._batches, None)
        if first is None:
            raise DataError(f"{SOURCE} is empty. Its first line must name the columns")
        header, self._waiting = self._decode(first[0]), first[1:]
        self.separator = options.delimiter or next((mark for mark in "\t;,|" if mark in header), " ")
        names = [unguard(name) for name in self._split(header)]
        if len(inputs) + len(outputs) == 1 and find_column(outputs[0], [header], SOURCE) is not None:
            names, self.separator = [header], "\t"  # a lone name may hold a space
        self.width = len(names)
        self.inputs = [match_column(name, names, SOURCE) for name in inputs]
        self.outputs = [find_column(name, names, SOURCE) for name in outputs]
        named = options.time not in (None, "none")
        time = match_column(str(options.time), names, SOURCE) if named else find_column("time", names, SOURCE)
        self.time = None if options.time == "none" or time in self.inputs + self.outputs else time
        self.time_name = None if self.time is None else names[self.time]

    def __iter__(self) -> Iterator[Rows]:
        """Whatever whole lines have come: one at a time from a slow source, and many from a fast one."""
        if self._waiting:
            yield self._parse(self._waiting)
        yield from map(self._parse, self._batches)

    def _decode(self, line: bytes) -> str:
        try:
            return line.decode(self.options.encoding or "utf-8-sig", "replace")
        except LookupError as error:
            raise OptionError(f"--encoding: {error}") from error

    def _split(self, line: str) -> list[str]:
        with suppress(csv.Error):
            line = line.strip() if self.separator == " " else line
            return [cell.strip() for cell in next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))]
        return []

    def _parse(self, lines: list[bytes]) -> Rows:
        rows = [self._split(self._decode(line)) if len(line) < LONGEST_LINE else [] for line in lines]
        bad = np.array([len(row) < self.width or any(row[self.width :]) for row in rows])

        def cells(place: int | None) -> list[str]:
            found = [row[place] if place is not None and place < len(row) else "" for row in rows]
            return ["" if cell.casefold() in self.options.markers else cell for cell in found]

        places = self.inputs if self.text else self.inputs + self.outputs
        values = np.empty((len(rows), len(places)))
        for column, place in enumerate(places):
            numbers = to_numbers(cells(place), self.options.decimal or ".", self.options.markers)
            values[:, column], bad[list(numbers.strays)] = numbers.values, True
        values[bad] = np.nan
        self.malformed += int(bad.sum())
        y = values[:, len(self.inputs) :]
        if self.text:
            y = np.where(bad, "", np.array([*map(unguard, cells(self.outputs[0]))], dtype=object))
        return Rows(values[:, : len(self.inputs)], y, cells(self.time))


def _batches(pipe: io.BufferedIOBase) -> Iterator[list[bytes]]:
    """The lines that each read completes, but for blank ones."""
    rest = b""
    while chunk := pipe.read1(CHUNK):
        *lines, rest = (rest + chunk).replace(b"\r", b"\n").split(b"\n")
        rest = rest[:LONGEST_LINE]
        if lines := [line for line in lines if line.strip(b" ")]:
            yield lines
    if rest.strip():
        yield [rest]
