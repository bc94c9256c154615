"""The one way from Python into the filter's kernel, which checks no shape or type itself."""

from collections.abc import Callable
from functools import partial

import numpy as np

from tinysid.arrays import Floats
from tinysid.filtering.loop import FITTED_NIS, OUTSIDE, SIGNAL_COLUMNS, filter_rows
from tinysid.filtering.tables import Filter
from tinysid.jit.handle import bind


class Predictions:
    """A row of `table` has the predicted outputs, the square of the drift signal, and whether an input was outside."""

    def __init__(self, rows: int, outputs: int) -> None:
        self.table = np.zeros((rows, outputs + len(SIGNAL_COLUMNS)))

    @property
    def outputs(self) -> Floats:
        return self.table[:, :FITTED_NIS]

    @property
    def fitted_nis(self) -> Floats:
        return self.table[:, FITTED_NIS]

    @property
    def outside(self) -> Floats:
        return self.table[:, OUTSIDE]

    def columns(self, *, signals: bool) -> Floats:
        """The outputs; with `signals`, then the drift signal and whether an input was outside."""
        if signals:
            return np.column_stack([self.outputs, np.sqrt(self.fitted_nis), self.outside])
        return np.ascontiguousarray(self.outputs)


class FilterRunner:
    def __init__(self, f: Filter) -> None:
        rows = np.empty((1, 1))
        self._inputs, self._outputs = len(f.inputs), len(f.outputs)
        self._kernel = bind(filter_rows, f, rows, rows, True, rows)

    def run(self, u: Floats, y: Floats, *, aligned: bool = True) -> Predictions:
        """See `filter_rows`. NaN in `y` is no measurement."""
        u, y = np.ascontiguousarray(u, np.float64), np.ascontiguousarray(y, np.float64)
        self._check_shapes(u, y)
        predictions = Predictions(len(u), self._outputs)
        self._kernel(u, y, aligned, predictions.table)
        return predictions

    def prepared(self, u: Floats, y: Floats, *, aligned: bool) -> tuple[Callable[[], None], Predictions]:
        """A call that runs on whatever these arrays then hold, with no further check; and where it predicts into."""
        self._check_shapes(u, y)
        if not all(array.dtype == np.float64 and array.flags.c_contiguous for array in (u, y)):
            raise TypeError("The filter needs arrays of float64, in C order")
        predictions = Predictions(len(u), self._outputs)
        return partial(self._kernel, u, y, aligned, predictions.table), predictions

    def _check_shapes(self, u: Floats, y: Floats) -> None:
        if u.shape != (len(u), self._inputs) or y.shape != (len(u), self._outputs):
            raise ValueError(f"The filter has {self._inputs} inputs and {self._outputs} outputs: {u.shape}, {y.shape}")
