"""A candidate's errors on held-back rows, and the figures that they come down to."""

import numpy as np

from tinysid.arrays import Floats
from tinysid.fitting.finalize.observer import tuned_filter
from tinysid.training.objective import Objective
from tinysid.training.result import Trained

MOST_RESTARTS, WARMUP = 12, 30
PLACES = np.array([0, 0.21, 0.44, 0.7])  # uneven, or a periodic log would always restart at one point of its cycle
CHANGES_COUNT = 0.4


def through_errors(trained: Trained, objective: Objective) -> Floats:
    """In the run that it trained on; NaN where no row is held back."""
    errors = objective.y - np.nan_to_num(objective.run(trained.network, trained.starts), nan=1e100)
    return np.where(objective.validation_cells, errors, np.nan)


def restart_errors(trained: Trained, objective: Objective) -> list[Floats]:
    """The same in runs begun as a user would begin them.

    Training finds each start from the whole record. A new log gives only a warm-up, which a net that latches, or that
    leans on a slow mode, does not survive.
    """
    tuned, edges, runs = tuned_filter(trained, objective, quick=True), objective.edges, []
    chosen = np.flatnonzero(np.add.reduceat(objective.validation_cells.any(axis=1), edges[:-1]))
    for segment in chosen[:: len(chosen) // MOST_RESTARTS + 1].tolist():
        held = objective.validation_cells[edges[segment] : edges[segment + 1]]
        stop, warmup = int(np.flatnonzero(held.any(axis=1))[-1]) + 1, min(WARMUP, len(held) // 4 + 1)
        for at in (len(held) * PLACES[: None if len(chosen) < 3 else 1]).astype(np.int64).tolist():
            if at + warmup < stop:
                errors = tuned.restart(trained.network, objective, segment, at, warmup, stop - at)
                runs.append(np.where(held[at:stop], errors, np.nan))
    return runs


def sizes(runs: list[Floats], span: int) -> Floats | None:
    """The root mean square of the errors, and a steadier measure; each averaged over outputs. None with no errors.

    Squares are ruled by one unvisited regime or one slow drift, which is little to choose a model by. The steadier
    measure is the mean size, lowered where the errors change little over `span` rows.
    """
    errors = np.vstack(runs) if runs else np.empty((0, 0))
    if not (measured := (~np.isnan(errors)).any(axis=0)).any():
        return None
    errors, changes = errors[:, measured], np.vstack([run[span:] - run[:-span] for run in runs])[:, measured]
    root = np.sqrt(_means(errors**2))
    pace = np.nan_to_num(np.sqrt(_means(changes**2)) / root, nan=1.0).clip(0.3, 2)
    return np.nan_to_num([root.mean(), (_means(np.abs(errors)) * pace**CHANGES_COUNT).mean()], nan=np.inf)


def _means(values: Floats) -> Floats:
    known = ~np.isnan(values)
    return values.sum(axis=0, where=known) / known.sum(axis=0)
