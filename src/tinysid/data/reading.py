"""From a log file to records, and from results on those records back to the file's rows."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from tinysid.arrays import Floats, Ints
from tinysid.data.names import match_column
from tinysid.data.options import ReadOptions
from tinysid.data.readers.cells import Kind
from tinysid.data.readers.formats import open_table
from tinysid.data.readers.table import Column, Table
from tinysid.data.record import Record
from tinysid.data.timebase.clock import Clock, find_clock, stated_sample_time
from tinysid.data.timebase.resampling import onto_grid
from tinysid.data.timebase.timing import Timing, find_timing
from tinysid.errors import DataError, OptionError, warn
from tinysid.files import PathLike
from tinysid.wording import counted

SAME_STEP = 0.02  # sample times this close are one: a logger's clock differs so much from run to run
MAX_SAMPLES = 50_000_000  # after resampling


@dataclass
class Log:
    records: list[Record]
    stamps: tuple[str, np.ndarray] | None
    places: Floats | None = None  # each row's place among the records' samples, end to end; None if they are the rows

    @property
    def time(self) -> tuple[str, np.ndarray] | None:
        """The time column's name, and its value in each row read: text, whole numbers or fractions."""
        if self.stamps is None:
            return None
        name, values = self.stamps
        if values.dtype.kind == "S":
            return name, np.array([text.decode(errors="replace") for text in values.tolist()], dtype=object)
        whole = values.dtype.kind == "f" and not (values % 1).any() and np.abs(values).max() < 2.0**63
        return name, values.astype(np.int64) if whole else values

    def to_rows(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """One row for each data row of the file, from one array for each record."""
        if [len(array) for array in arrays] != [len(record) for record in self.records]:
            raise ValueError("to_rows needs one array for each record, of that record's length")
        samples = np.concatenate(arrays)
        if self.places is None:
            return samples
        rows = samples[np.rint(self.places).astype(np.int64)]
        if samples.dtype.kind == "f" and self.records[0].labels is None:
            between = np.flatnonzero(self.places % 1)
            before = self.places[between].astype(np.int64)
            share = (self.places[between] % 1).reshape(-1, *[1] * (samples.ndim - 1))
            rows[between] = (1 - share) * samples[before] + share * samples[before + 1]
        return rows


def read(
    paths: PathLike | Iterable[PathLike], inputs: Sequence[str] = (), outputs: Sequence[str] = (), **overrides: Any
) -> list[Record]:
    """The unbroken runs in one log or several, with columns chosen by name or by number.

    The layout and the sample time are detected. `overrides` are the command line's reading options, such as
    `time="t"`, `resample=0.5` or `missing=[-999]`; `static=True` reads a table without time, and `classify=True`
    reads the output as labels.
    """
    for name in overrides.keys() - (known := [option.name for option in fields(ReadOptions)]):
        match_column(name, known, "read()", "option")
        raise OptionError(f"read() has no option {name!r}; write it in lower case")
    return read_all(paths, inputs, outputs, ReadOptions(**overrides))


def read_all(
    paths: PathLike | Iterable[PathLike],
    inputs: Sequence[str],
    outputs: Sequence[str],
    options: ReadOptions,
    *,
    sample_time: float | None = None,
) -> list[Record]:
    """As `read`, for a caller that holds its options already, and perhaps a model's sample time."""
    records: list[Record] = []
    owner = "the model"
    for path in [paths] if isinstance(paths, str | os.PathLike) else paths:
        records += read_log(path, inputs, outputs, options, sample_time=sample_time, owner=owner).records
        if sample_time is None:
            sample_time, owner = records[-1].sample_time, str(path)
    if not records:
        raise OptionError("Name at least one log to read")
    for record in records:
        record.sample_time = sample_time
    return records


def read_log(
    path: PathLike,
    inputs: Sequence[str],
    outputs: Sequence[str],
    options: ReadOptions,
    *,
    sample_time: float | None = None,
    outputs_optional: bool = False,
    output_rows: int | None = None,
    owner: str = "the model",
) -> Log:
    """One log. `sample_time` is the one that `owner` needs. Outputs are read from the first `output_rows` rows only."""
    inputs, outputs = _as_names(inputs), _as_names(outputs)
    if not outputs or (options.classify and len(outputs) > 1):
        raise OptionError("A classifier has one output" if outputs else "Name at least one output column")
    table = open_table(path, options, inputs + outputs)
    columns = [table.find(name, outputs_optional and name in outputs) for name in inputs + outputs]
    signals = [column for column in columns if column]
    if twice := [column for column in signals if signals.count(column) > 1]:
        raise DataError(f"{table.source}: the column {twice[0].name!r} is given twice; name each input and output once")
    clock, timing = read_time(table, signals)
    whole = _as_record(table, columns, inputs, outputs, outputs_optional)
    if output_rows is not None:
        whole.y[output_rows:] = np.nan
    whole.sample_time = None if options.static else _choose_step(table, timing, sample_time, owner)
    records, places = onto_grid(whole, timing, options.resample is not None)
    for message in table.warnings:
        warn(f"{table.source}: {message}")
    return Log(records, (clock.name, clock.cells) if clock else None, places)


def _as_names(names: Any) -> list[str]:
    return [str(name) for name in ([names] if isinstance(names, str | int) else () if names is None else names)]


def read_time(table: Table, signals: Sequence[Column]) -> tuple[Clock | None, Timing]:
    """The time column and the sampling. Rows of bare separators go if there is a time column to show their place."""
    options = table.options
    if options.static:
        return None, Timing(None, [0])
    try:
        clock = find_clock(table, signals)
    except DataError:
        if not options.sample_time or options.time:  # with a sample time, the stamps are only passed on
            raise
        clock = None
    if clock and table.bare_rows:
        kept = table.drop_bare_rows()
        clock.cells, clock.seconds = clock.cells[kept], clock.seconds[kept]
    elif table.bare_rows:
        table.warnings.append(
            f"{counted(len(table.bare_rows), 'row')} of empty cells taken as missing samples "
            f"(first at line {table.lines[table.bare_rows[0]]})"
        )
    if clock and not options.sample_time:
        timing = find_timing(clock.seconds, table.lines, options.max_gap, lambda rows: _are_repeats(table, rows))
        table.warnings += clock.warnings + timing.warnings
        return clock, timing
    step = options.sample_time
    if step is None and options.time is None and (stated := stated_sample_time(table)):
        step, table.detected["sample_time_setting"] = stated
    starts = sorted({0, *table.restarts} - {len(table)})
    if len(starts) > 1:
        table.warnings.append(f"a repeated header splits the log into {len(starts)} runs")
    return clock, Timing(step, starts)


def _are_repeats(table: Table, rows: Ints) -> bool:
    conflicts = np.zeros(len(rows), dtype=bool)
    for column in table.columns:
        if table.kind(column) is Kind.NUMBER:
            values = table.parse(column).values
            conflicts |= np.abs(values[rows] - values[rows - 1]) > 0
    return bool(conflicts.mean() < 0.02)


def _as_record(
    table: Table, columns: list[Column | None], inputs: list[str], outputs: list[str], outputs_optional: bool
) -> Record:
    """All the rows as they stand in the file."""
    u, y = np.empty((len(table), len(inputs))), np.empty((len(table), len(outputs)))
    labels = None
    for place, (column, target) in enumerate(zip(columns, [*u.T, *y.T], strict=True)):
        is_output = place >= len(inputs)
        if column and table.options.classify and is_output:
            labels = table.labels(column)
            target[:] = 0 if any(labels) else np.nan
        else:
            target[:] = table.numbers(column) if column else np.nan
        if column and np.isnan(target[0]) and np.isnan(target).all() and not (outputs_optional and is_output):
            raise DataError(f"{table.source}: the column {column.name!r} has no values")
    named = zip(inputs + outputs, columns, strict=True)
    units = {name: column.unit for name, column in named if column and column.unit}
    record = Record(u[:0], y[:0], inputs=inputs, outputs=outputs, units=units).with_values(u, y)  # without a copy
    if labels and any(labels):
        # Not left to Record, which would take labels such as "01" for numbers.
        record.labels = tuple(sorted(set(filter(None, labels))))
        codes = {label: float(code) for code, label in enumerate(record.labels)}
        record.y[:, 0] = [codes.get(label or "", np.nan) for label in labels]
    return record


def _choose_step(table: Table, timing: Timing, needed: float | None, owner: str) -> float | None:
    step, asked = timing.step, table.options.resample
    if asked and step is None:
        raise OptionError(f"{table.source} has no time column, so --resample needs --sample-time as well")
    chosen = asked or step
    if needed and chosen and abs(chosen / needed - 1) > (SAME_STEP if asked or timing.even else 0.5):
        subject = "--resample asks for" if asked else f"{table.source} has"
        raise DataError(
            f"{subject} a sample time of {chosen:.6g} s, but {owner} has {needed:.6g} s. "
            f"Add --resample {needed:.9g} to resample the log, or --sample-time {needed:.9g} if its stamps are wrong"
        )
    chosen = needed or chosen
    if chosen and step and len(table) * step / chosen > MAX_SAMPLES:
        raise OptionError(f"Resampling {table.source} to {chosen:g} s would give over {MAX_SAMPLES:,} samples")
    if not timing.even and not asked:
        table.warnings.append(
            f"the stamps are uneven, so the log was resampled to {chosen:.6g} s; --resample sets that"
        )
    return chosen
