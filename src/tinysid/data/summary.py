"""What `tinysid inspect` says about a log."""

import re
import shlex
from collections import Counter
from dataclasses import fields
from typing import Any

import numpy as np

from tinysid.arrays import Floats
from tinysid.data.options import ReadOptions
from tinysid.data.readers.cells import CellKind, as_text
from tinysid.data.readers.formats import open_table
from tinysid.data.readers.table import Column, LogTable
from tinysid.data.reading import read_time
from tinysid.data.timebase.timing import Timing
from tinysid.errors import DataError
from tinysid.files import PathLike

_INPUT = re.compile(r"(?i)^(u|x|in|input)[\W_]*\d*\)?$|input|heater|valve|pwm|duty|command|cmd|throttle|drive|excit")
_OUTPUT = re.compile(r"(?i)^(y|out)[\W_]*\d*\)?$|output|response|target|label|class")


def summarize(path: PathLike, options: ReadOptions) -> dict[str, Any]:
    """Plain values, ready for JSON."""
    table = open_table(path, options)
    clock, timing = read_time(table, [])
    columns = [_describe(table, column, bool(clock and column in clock.columns)) for column in table.columns]
    return {
        "file": table.source,
        "rows": len(table),
        "sample_time": timing.step,
        "sampling": _sampling(timing),
        "time": clock and {"columns": [column.name for column in clock.columns], "read_as": clock.reading},
        "runs": len(timing.starts),
        "gaps": [
            {"line": int(table.lines[row]), "seconds": jump}
            for row, jump in zip(timing.first_rows[1:], timing.jumps, strict=False)
        ],
        "detected": table.detected,
        "other_lines": {reason: {"count": len(lines), "first": min(lines)} for reason, lines in table.skipped.items()},
        "columns": columns,
        "warnings": table.warnings + timing.warnings,
        "command": _fit_command(table, columns),
    }


def _sampling(timing: Timing) -> str | None:
    return None if timing.step is None else "even" if timing.even else "uneven"


def _describe(table: LogTable, column: Column, is_time: bool) -> dict[str, Any]:
    kind, flags = table.kind(column), ["time"] * is_time
    facts: dict[str, Any] = {"min": None, "max": None}
    if kind in (CellKind.NUMBER, CellKind.EMPTY) or (kind is CellKind.TEXT and table.parse(column).switch):
        try:
            values = table.numbers(column)
        except DataError as error:
            values, flags = table.parse(column).values, [*flags, "unreadable"]
            table.warnings.append(str(error).removeprefix(f"{table.source}: "))
        known = values[~np.isnan(values)]
        kind = CellKind.NUMBER if len(known) else CellKind.EMPTY
        facts |= {"first": float(known[0]) if len(known) else None, "missing": len(values) - len(known)}
        if len(known):
            facts |= {"min": float(known.min()), "max": float(known.max())}
            flags += [] if is_time else _flags(known)
    elif kind is CellKind.STAMP and (texts := table.texts(column)).dtype.kind == "S":
        written = np.flatnonzero(texts)
        facts |= {"first": as_text(texts[written[0]]), "missing": len(table) - len(written)}
    else:
        labels = [label for label in table.labels(column) if label]
        facts |= {"first": labels[0] if labels else None, "missing": len(table) - len(labels)}
        facts |= {"labels": len(set(labels))} if kind is CellKind.TEXT else {}
    return {
        "name": column.name,
        "number": column.number,
        "unit": column.unit,
        "kind": kind.value,
        **facts,
        "flags": flags,
    }


def _flags(values: Floats) -> list[str]:
    if values.min() == values.max():
        return ["flat"]
    if len(values) > 2 and (np.diff(values) == 1).all():
        return ["row number"]
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) < 10:  # a switched signal is at its limits by design
        return []
    # A clipped signal spends far longer at its limit than at any level near it, and it got there by degrees.
    flags = []
    for side, limit, near in (("low", 0, slice(1, 6)), ("high", -1, slice(-6, -1))):
        if counts[limit] >= max(5, 0.01 * len(values), 4 * counts[near].max()):
            flags.append(f"saturated {side} ({counts[limit] / len(values):.0%})")
    return flags


def _fit_command(table: LogTable, columns: list[dict[str, Any]]) -> str | None:
    """A command to start from. Names hint at the inputs and outputs; failing that, the last column is the output."""
    unusable = {"time", "flat", "row number", "unreadable"}
    numeric = [
        column for column in columns if column["kind"] == "number" and not unusable.intersection(column["flags"])
    ]
    timed = any("time" in column["flags"] for column in columns)
    labelled = [column for column in columns if 1 < column.get("labels", 0) <= 20 and not timed][-1:]
    outputs = labelled or [column for column in numeric if _OUTPUT.search(column["name"])] or numeric[-1:]
    others = [column for column in numeric if column not in outputs]
    inputs = [column for column in others if _INPUT.search(column["name"])] or others
    if not outputs:
        return None
    uses = Counter(column["name"] for column in columns)
    words = ["tinysid", "fit", table.source]
    for flag, chosen in (("-u", inputs), ("-y", outputs)):
        for column in chosen:
            words += [flag, column["name"] if uses[column["name"]] == 1 else str(column["number"])]
    words += ["--static", "--classify"] if labelled else []
    return shlex.join([*words, *_given_options(table.options), "-o", "model.json"])


def _given_options(options: ReadOptions) -> list[str]:
    words = [f"--missing={marker}" for marker in options.missing]
    for option in fields(options):
        value = getattr(options, option.name)
        if option.name == "day_first" and value is not None:
            words.append("--day-first" if value else "--month-first")
        elif value is not None and option.default is None:
            words += ["--" + option.name.replace("_", "-"), str(value)]
    return words
