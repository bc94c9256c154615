"""From a log file to records."""

import csv
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinysid.data.names import find_column, match_column
from tinysid.data.options import ReadOptions
from tinysid.data.record import Record
from tinysid.files import PathLike


@dataclass
class Log:
    records: list[Record]
    time: tuple[str, np.ndarray] | None

    def to_rows(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        """One row for each data row of the file, from one array for each record."""
        return np.concatenate(arrays)


def read(
    paths: PathLike | Iterable[PathLike], inputs: Sequence[str] = (), outputs: Sequence[str] = (), **overrides: Any
) -> list[Record]:
    """The records in one log or several."""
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
    files = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    return [r for path in files for r in read_log(path, inputs, outputs, options, sample_time=sample_time).records]


def read_log(
    path: PathLike,
    inputs: Sequence[str],
    outputs: Sequence[str],
    options: ReadOptions,
    *,
    sample_time: float | None = None,
    outputs_optional: bool = False,
) -> Log:
    with open(path, newline="", encoding="utf-8") as file:  # noqa: PTH123
        names, *rows = (row for row in csv.reader(file) if row)

    def column(name: str, optional: bool = False, text: bool = False) -> np.ndarray:
        place = (find_column if optional else match_column)(name, names, str(path))
        if place is None:
            return np.full(len(rows), np.nan)
        return np.array([row[place] or None if text else float(row[place] or "nan") for row in rows])

    time = ("time", column("time")) if "time" in names and "time" not in [*inputs, *outputs] else None
    step = options.sample_time or (float(f"{np.diff(time[1]).mean():.9g}") if time and not options.static else None)
    u = np.column_stack([column(name) for name in inputs]) if inputs else None
    y = np.column_stack([column(name, outputs_optional, options.classify) for name in outputs])
    return Log([Record(u, y, step, inputs=inputs, outputs=outputs)], time)
