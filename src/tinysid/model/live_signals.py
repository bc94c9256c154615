"""What a caller gives to a live model, as rows of its inputs and of its measurements, matched by name."""

from typing import Any

import numpy as np

from tinysid.arrays import Floats
from tinysid.data.frames import select, select_row
from tinysid.data.names import find_signals
from tinysid.errors import DataError
from tinysid.model.signals import measurements
from tinysid.model.simulator import Simulator


def given_rows(model: Simulator, u: Any, y: Any) -> tuple[Floats, Floats]:
    """A model with no inputs may be given None or a number of rows as `u`."""
    measured = None if y is None else measured_rows(model, y)
    if u is None:
        u = np.empty((0 if measured is None else len(measured), 0))
    elif isinstance(u, int | np.integer):
        if u < 0:
            raise DataError(f"The number of rows is 0 or more, not {u}")
        u = np.empty((u, 0))
    return _paired(model, _matched(model, u, model.input_names, "u"), measured)


def given_row(model: Simulator, u: Any, y: Any) -> tuple[Floats, Floats]:
    """One sample, as tables of one row."""
    inputs = _matched_row(model, () if u is None else u, model.input_names, "u")
    if y is None:
        return _paired(model, inputs, None)
    if not model.labels:
        return inputs, _matched_row(model, y, model.output_names, "y")
    if hasattr(y, "keys") and np.ndim(y) <= 1 and all(isinstance(name, str) for name in y.keys()):  # noqa: SIM118
        named = dict(y.items())
        y = list(named.values())[find_signals(model.output_names, list(named), "y")[0]]
    if np.isscalar(y):  # a list is spared the slow question whether it is a data frame
        y = [y]
    return _paired(model, inputs, measured_rows(model, y))


def measured_rows(model: Simulator, y: Any) -> Floats:
    """For a classifier, a row has 1 for its label and 0 for the others."""
    if not model.labels:
        return _matched(model, y, model.output_names, "y")
    return measurements(model, y)


def _paired(model: Simulator, inputs: Floats, measured: Floats | None) -> tuple[Floats, Floats]:
    if measured is None:
        return inputs, np.full((len(inputs), len(model.network.outputs)), np.nan)
    if len(measured) != len(inputs):
        raise DataError(f"u has {len(inputs)} rows and y has {len(measured)}")
    return inputs, measured


def _matched(model: Simulator, values: Any, names: list[str], role: str) -> Floats:
    if _is_plain(values) and values.shape[1:] == (len(names),):
        return values
    return select(values, names, role, model.units)


def _matched_row(model: Simulator, values: Any, names: list[str], role: str) -> Floats:
    if type(values) in (list, tuple) and all(isinstance(value, float) for value in values):
        values = np.array(values)
    if _is_plain(values) and values.shape == (len(names),):
        return values[None]
    return select_row(values, names, role, model.units)[None]


def _is_plain(values: Any) -> bool:
    """Such an array needs no reading and no copy, which would cost more than a short run."""
    return type(values) is np.ndarray and values.dtype == np.float64
