"""The filter's loop over rows: receive, predict, report, update.

Rows wait in a ring until their measurements are due. The filter works `delay` rows behind the newest, and each
prediction is a free run from there. With no delay, that is the filter's own step.
"""

import numpy as np

from tinysid.arrays import Floats
from tinysid.filtering.prediction import read_outputs, run_ahead, step_network
from tinysid.filtering.screening import receive_inputs, receive_measurements, report_outputs
from tinysid.filtering.tables import Filter
from tinysid.filtering.update import update
from tinysid.jit.compiling import folded, kernel, uint64
from tinysid.jit.spans import span
from tinysid.network.kernels import ONE, ZERO
from tinysid.network.plan import BLOCK

# The columns of a row of results that follow its predicted outputs, counted from the end.
SIGNAL_COLUMNS = FITTED_NIS, OUTSIDE = -2, -1


@kernel
def filter_rows(f: Filter, u: Floats, y: Floats, aligned: bool, results: Floats) -> None:
    """A row of `y` belongs to the same row of `u` if `aligned`, and else to the row `delay` before it."""
    status, ring, delay = f.status[0], uint64(len(f.past_u)), uint64(f.settings[0]["delay"])
    done = ZERO
    while done < uint64(len(u)):
        clock = uint64(status["clock"])
        due = clock >= delay  # before that, the filter waits at the first row
        newest = clock % ring
        oldest = (clock - delay) % ring if due else ZERO
        count = min(uint64(len(u)) - done, ring - max(newest, oldest), uint64(BLOCK)) if due else ONE
        for t in span(count):
            results[done + t, OUTSIDE] = receive_inputs(f, u[done + t], newest + t)
            if aligned or due:
                receive_measurements(f, y[done + t], (newest if aligned else oldest) + t)
        for t in span(count):
            _filter_row(f, oldest + t, newest + t, t, count, results[done + t])
        done += count


@folded
def _filter_row(f: Filter, oldest: np.uint64, newest: np.uint64, t: np.uint64, count: np.uint64, row: Floats) -> None:
    """Row t of a block of `count`: predict at the ring's place `newest`, and update at `oldest`."""
    status, settings = f.status[0], f.settings[0]
    delay, clock = uint64(settings["delay"]), uint64(status["clock"])
    # A read-out runs the whole block at its first row, and later rows find their values further along the buffer.
    rows = count if settings["readout"] else ONE
    time = t if settings["readout"] else ZERO
    if delay:
        time_ahead = time
        if time == ZERO:
            waiting = min(clock, delay) if len(f.state) else ZERO
            time_ahead = run_ahead(f, oldest if len(f.state) else newest, waiting + rows) - rows
    if time == ZERO and (clock >= delay or settings["readout"]):
        step_network(f, oldest, rows)
    if delay:
        read_outputs(f, f.buffer_ahead, time_ahead, False)
        report_outputs(f, row)
    if clock >= delay:
        read_outputs(f, f.buffer, time, True)
        if not delay:
            report_outputs(f, row)
        update(f, oldest)

    row[FITTED_NIS] = 0.0
    for k in span(len(f.outputs)):
        row[FITTED_NIS] = max(row[FITTED_NIS], f.statistics[k]["fitted_nis"])
    status["clock"] += 1
    status["rows"] += 1
