"""One unbroken run of a machine: its inputs and outputs, with their names and sample time."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinysid.arrays import Floats
from tinysid.errors import DataError


class Record:
    """Inputs `u` and outputs `y`, with time along rows. NaN is a missing value.

    Each may be an array, a list, a pandas series or a data frame; `u` may be None for a series with no input.
    Names come from `inputs` and `outputs`, or else from the frames. A `y` of text is one column of class labels:
    `labels` then lists them, and `y` holds each row's place in that list. The data is copied.
    """

    def __init__(
        self,
        u: Any,
        y: Any,
        sample_time: float | None = None,
        *,
        inputs: Sequence[str] | None = None,
        outputs: Sequence[str] | None = None,
        units: dict[str, str] | None = None,
    ) -> None:
        self.labels: tuple[str, ...] | None = None
        try:
            self.y = as_columns(y, "y")
        except DataError:
            self.y, self.labels = _as_classes(y)
        self.u = np.empty((len(self.y), 0)) if u is None else as_columns(u, "u")
        if len(self.u) != len(self.y):
            raise DataError(f"u has {len(self.u)} rows and y has {len(self.y)}; time runs along rows in both")
        if sample_time is not None and not 0 < sample_time < np.inf:
            raise DataError(f"sample_time must be a positive number of seconds, not {sample_time}")
        self.sample_time = None if sample_time is None else float(sample_time)
        self.inputs = _names(inputs or column_names(u), "u", self.u.shape[1])
        self.outputs = _names(outputs or column_names(y), "y", self.y.shape[1])
        self.units = dict(units or {})
        names = self.inputs + self.outputs
        if repeated := [name for name in names if names.count(name) > 1]:
            raise DataError(f"The signal {repeated[0]!r} is given twice; name each input and output once")

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice) -> "Record":
        """The record over a range of rows, as in `record[:500]`."""
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise TypeError("Index a Record with a range of rows, such as record[100:500]")
        return self.with_values(self.u[rows], self.y[rows])

    def with_values(self, u: Floats, y: Floats) -> "Record":
        """The same signals with other samples."""
        record = copy.copy(self)
        record.u, record.y = u, y
        return record

    def classes(self) -> tuple[Floats, tuple[str, ...]]:
        """The first output as classes: each row's place in a list of labels, and that list. Numbers are labels too."""
        column = self.y[:, 0]
        if self.labels is not None:
            return column, self.labels
        values = np.unique(column[~np.isnan(column)])
        codes = np.where(np.isnan(column), np.nan, np.searchsorted(values, column))
        return codes, tuple(f"{value:.15g}" for value in values)

    def __repr__(self) -> str:
        return f"Record({len(self)} rows, inputs={self.inputs}, outputs={self.outputs}, sample_time={self.sample_time})"


def as_columns(values: Any, role: str) -> Floats:
    """A C-order float64 copy with time along rows, in which every missing or infinite value is NaN."""
    if np.iscomplexobj(values):
        raise DataError(f"{role} holds complex numbers; give the real and imaginary parts as two signals")
    try:
        if hasattr(values, "to_numpy"):
            values = values.to_numpy(dtype=np.float64, na_value=np.nan)
        array = np.array(np.ma.filled(np.ma.asarray(values, dtype=np.float64), np.nan), order="C")
    except (TypeError, ValueError) as error:
        raise DataError(f"{role} must hold numbers: {error}") from error
    if array.ndim not in (1, 2):
        raise DataError(f"{role} must have shape (rows,) or (rows, signals), not {array.shape}")
    array[np.isinf(array)] = np.nan
    return array[:, None] if array.ndim == 1 else array


def column_names(values: Any) -> list[str] | None:
    """The names that a data frame or a series carries, if they are text."""
    names = list(values.columns) if hasattr(values, "columns") else [getattr(values, "name", None)]
    return names if all(isinstance(name, str) for name in names) else None  # type: ignore[return-value]


def _as_classes(values: Any) -> tuple[Floats, tuple[str, ...]]:
    import pandas as pd

    cells = np.asarray(values, dtype=object)
    if cells.ndim == 0 or cells.size != len(cells) or not any(isinstance(cell, str) for cell in cells.flat):
        raise DataError("y must hold real numbers with shape (rows,) or (rows, signals), or one column of labels")
    codes, labels = pd.factorize(pd.Series(cells.ravel()).astype("string"), sort=True)
    return np.where(codes < 0, np.nan, codes)[:, None], tuple(labels)


def _names(given: Sequence[str] | None, role: str, count: int) -> tuple[str, ...]:
    if given is None:
        return (role,) if count == 1 else tuple(f"{role}{index + 1}" for index in range(count))
    names = (given,) if isinstance(given, str) else tuple(given)
    if len(names) != count:
        raise DataError(f"{role} has {count} columns and {len(names)} names")
    return names
