"""Whether what a Box-Jenkins model leaves unexplained comes from outside, or is the model's own error.

The likelihood is the best guide under a disturbance. Where the error is the model's own, it trades slow accuracy for
fast, and the free-run error is the better one.
"""

from enum import Enum, auto

import numpy as np

from tinysid.arrays import Floats
from tinysid.selection.correlation import spectra
from tinysid.training.objective import Objective
from tinysid.training.result import Trained

STANDARD_ERRORS = 3.0
MOST_WITH_MOVES = 0.15  # rank correlation of an external error's size with how fast the plant moves
LAGS, MOST_WITH_THE_PAST = 30, 0.08  # correlation of its innovations with earlier ones, and with the inputs' changes


class ErrorSource(Enum):
    EXTERNAL = auto()  # a load, or coloured noise
    OWN = auto()  # such as a nonlinearity, or too low an order
    UNCLEAR = auto()  # white noise, or too short a log to tell


@np.errstate(all="ignore")
def error_source(trained: Trained, objective: Objective) -> ErrorSource:
    """External innovations are white, unrelated to the inputs, and no larger while the plant moves."""
    outputs = objective.run(trained.network, trained.starts)
    innovations, cells = objective.innovations(outputs)[1:], objective.measured_cells[1:]
    if not np.isfinite(innovations).all() or cells.sum(axis=0).min() <= LAGS:
        return ErrorSource.UNCLEAR
    chance = STANDARD_ERRORS / np.sqrt(cells.sum(axis=0))
    columns = zip(np.abs(innovations).T, np.abs(np.diff(outputs, axis=0)).T, cells.T, strict=True)
    with_moves = np.array([_rank_correlation(size[known], move[known]) for size, move, known in columns])

    changes = np.diff(objective.samples.u[objective.rows][:, objective.samples.usable], axis=0)
    earlier, with_the_past = spectra(changes, LAGS).conj(), np.zeros(len(chance))
    for output, own in enumerate(spectra(innovations, LAGS).T):
        products = own[:, None] * np.column_stack([own.conj(), earlier])
        with_the_past[output] = np.abs(np.fft.irfft(products, axis=0)[1 : LAGS + 1]).max()

    if np.any(with_moves - chance > MOST_WITH_MOVES / 2) or np.any(with_the_past - chance > MOST_WITH_THE_PAST):
        return ErrorSource.OWN
    coloured = objective.disturbance is not None and objective.disturbance.orders.any()
    return ErrorSource.EXTERNAL if coloured and np.all(with_moves + chance < MOST_WITH_MOVES) else ErrorSource.UNCLEAR


def _rank_correlation(one: Floats, other: Floats) -> float:
    return float(np.nan_to_num(np.corrcoef(one.argsort().argsort(), other.argsort().argsort())[0, 1]))
