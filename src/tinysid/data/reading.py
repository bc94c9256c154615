"""From a log file to records, and from results on those records back to the file's rows."""

import os
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np

from tinysid.arrays import Floats
from tinysid.data.frames import as_classes, clock_of
from tinysid.data.names import match_column
from tinysid.data.options import ReadOptions
from tinysid.data.readers.cells import CellKind
from tinysid.data.readers.dataframe import as_frame
from tinysid.data.readers.formats import open_table
from tinysid.data.readers.table import Column, LogTable
from tinysid.data.record import Log, Record
from tinysid.data.timebase.clock import Clock, find_clock, stated_sample_time
from tinysid.data.timebase.timing import Timing, find_timing
from tinysid.data.units import Units, check_units, split_unit
from tinysid.errors import DataError, OptionError, warn
from tinysid.wording import counted


def read(paths: Any, inputs: Sequence[str] = (), outputs: Sequence[str] = (), **overrides: Any) -> list[Record]:
    """The unbroken runs in one log or several, with columns chosen by name or by number. A log is a path or a frame.

    The layout and the sample time are detected. `overrides` are the command line's reading options, such as
    `time="t"`, `resample=0.5` or `missing=[-999]`; `static=True` reads a table without time, and `classify=True`
    reads the output as labels.
    """
    for name in overrides.keys() - (known := [option.name for option in fields(ReadOptions)]):
        match_column(name, known, "read()", "option")
        raise OptionError(f"read() has no option {name!r}; write it in lower case")
    return read_all(paths, inputs, outputs, ReadOptions(**overrides))


def read_all(
    logs: Any,
    inputs: Sequence[str],
    outputs: Sequence[str],
    options: ReadOptions,
    *,
    sample_time: float | None = None,
    units: Units | None = None,
) -> list[Record]:
    """As `read`, for a caller that holds its options already, and perhaps a model's sample time and units."""
    if isinstance(logs, str | os.PathLike | np.ndarray) or as_frame(logs) is not None:
        logs = [logs]
    inputs, outputs = as_names(inputs), as_names(outputs)
    given = inputs + outputs
    names: list[str] = []
    records: list[Record] = []
    stated: dict[str, Units] = {"the model": units or {}}  # by the first to state them
    owner = "the model"
    for log in logs:
        table = open_table(log, options, given)
        names = names or _own_names(table, given)
        # A later log may have its columns in another order, so a name that the first gave to a number comes first.
        wanted = [name if table.find(name, optional=True) else own for name, own in zip(names, given, strict=True)]
        whole, _, timing = _read_rows(table, table.find_signals(wanted), names[: len(inputs)], names[len(inputs) :])
        for earlier, expected in stated.items():
            check_units(expected, whole.units, earlier, table.source)
        if whole.units not in stated.values():
            stated[table.source] = whole.units
        records += whole.split(timing, table.source, needed=sample_time, owner=owner, resample=options.resample).records
        if sample_time is None:
            sample_time, owner = records[-1].sample_time, table.source
    if not records:
        raise OptionError("Name at least one log to read")
    for record in records:
        record.sample_time = sample_time
    return records


def read_log(
    log: Any,
    inputs: Sequence[str],
    outputs: Sequence[str],
    options: ReadOptions,
    *,
    sample_time: float | None = None,
    units: Units | None = None,
    outputs_optional: bool = False,
) -> Log:
    """One log, for a model with this sample time and these units."""
    inputs, outputs = as_names(inputs), as_names(outputs)
    table = open_table(log, options, inputs + outputs)
    optional = outputs if outputs_optional else []
    whole, clock, timing = _read_rows(table, table.find_signals(inputs + outputs, optional), inputs, outputs, optional)
    check_units(units or {}, whole.units, "the model", table.source)
    runs = whole.split(timing, table.source, needed=sample_time, owner="the model", resample=options.resample)
    runs.clock = clock
    return runs


def frame_log(
    u_given: Any, u: Floats, y_given: Any, y: Floats | None, sample_time: float | None, signals: Sequence[str] = ()
) -> Log | None:
    """The runs in a caller's frames, whose columns `signals` became the arrays `u` and `y`. None if the rows are even.

    A shorter `y` is matched to `u` by its stamps if both are dates, and else to the first rows.
    """
    of_u, of_y = clock_of(u_given, signals, "u"), clock_of(y_given, signals, "y")
    clock = of_u or (of_y if y is not None and len(y) == len(u) else None)
    if clock is None:
        return None
    whole = Record(u, np.full((len(u), 1 if y is None else y.shape[1]), np.nan))
    rows = np.arange(0 if y is None else len(y))
    if y is not None:
        if len(y) > len(u):
            raise DataError(f"u has {len(u)} rows and y has {len(y)}; time runs along rows in both")
        if of_u and of_y and of_u.columns[0].is_dates and of_y.columns[0].is_dates:
            rows = _rows_at(of_u.cells, of_y.cells)
        whole.y[rows] = y
    timing = whole.timing(clock.seconds)
    timing.warnings += clock.warnings
    log = whole.split(timing, "The data frame", needed=sample_time, owner="the model")
    in_place = len(log.records) == 1 and log.places is None and np.array_equal(rows, np.arange(len(rows)))
    return None if in_place else log


def _rows_at(dates: Any, wanted: Any) -> np.ndarray:
    if dates[: len(wanted)].equals(wanted):
        return np.arange(len(wanted))
    if not dates.is_unique or (rows := dates.get_indexer(wanted)).min() < 0:
        raise DataError("y has stamps that match no one row of u. Take both from one data frame")
    return rows


def _own_names(table: LogTable, given: list[str]) -> list[str]:
    """The names, with each column that was chosen by number under its own, where that finds it and no other."""
    names = []
    titles = [column.title for column in table.columns]
    for name in given:
        column = table.find(name, optional=True) if name.isdecimal() else None
        names.append(column.name if column and titles.count(column.title) == 1 else name)
    return names


def _read_rows(
    table: LogTable, columns: list[Column | None], inputs: list[str], outputs: list[str], optional: Sequence[str] = ()
) -> tuple[Record, Clock | None, Timing]:
    """All the rows as they stand in the log, and what its stamps say of them."""
    classify = table.options.classify
    if not outputs or (classify and len(outputs) > 1):
        raise OptionError("A classifier has one output" if outputs else "Name at least one output column")
    clock, timing = read_time(table, [column for column in columns if column])
    u, y = np.empty((len(table), len(inputs))), np.empty((len(table), len(outputs)))
    record = Record(u[:0], y[:0], inputs=inputs, outputs=outputs).with_values(u, y)  # without a copy
    for name, column, target in zip(inputs + outputs, columns, [*u.T, *y.T], strict=True):
        if column is None:
            target[:] = np.nan
            continue
        if classify and name in outputs:
            target[:], labels = as_classes(table.labels(column))
            record.labels = labels or None
        else:
            target[:] = table.numbers(column)
        if np.isnan(target[0]) and np.isnan(target).all() and name not in optional:
            raise DataError(f"{table.source}: the column {column.name!r} has no values")
        if name != column.heading:  # `Flow (inlet)` may have a row of units beneath it
            check_units({name: split_unit(name)[1]}, {name: column.unit}, f"the signal {name!r}", table.source)
        if column.unit:
            record.units[name] = column.unit
    for message in table.warnings:
        warn(f"{table.source}: {message}")
    return record, clock, timing


def as_names(names: Any) -> list[str]:
    if isinstance(names, str | int):
        return [str(names)]
    return [] if names is None else list(map(str, names))


def read_time(table: LogTable, signals: Sequence[Column]) -> tuple[Clock | None, Timing]:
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
            f"(first at {table.where(table.bare_rows[0])})"
        )
    if clock and not options.sample_time:
        timing = find_timing(clock.seconds, lambda: _numbers_in(table), table.where, options.max_gap)
        table.warnings += clock.warnings
        return clock, timing
    step = options.sample_time
    if step is None and options.time is None and (stated := stated_sample_time(table)):
        step, table.detected["sample_time_setting"] = stated
    starts = sorted({0, *table.restarts} - {len(table)})
    if len(starts) > 1:
        table.warnings.append(f"a repeated header splits the log into {len(starts)} runs")
    return clock, Timing(step, starts)


def _numbers_in(table: LogTable) -> list[Floats]:
    return [table.parse(column).values for column in table.columns if table.kind(column) is CellKind.NUMBER]
