"""Where candidates train, and how they are judged."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tinysid.arrays import Bools, Floats, Ints
from tinysid.fitting.filter_tuning import tuned_filter
from tinysid.network.network import Network
from tinysid.scoring.correlation import correlation_time
from tinysid.scoring.splits import FOLDS, held_back, independent_rows
from tinysid.training.objective import Objective
from tinysid.training.result import Trained
from tinysid.training.samples import Samples
from tinysid.training.work import step_work

WINDOWS, RESTARTS, MOST_RESTARTS, WARMUP = 3, 4, 12, 30


@dataclass(frozen=True)
class View:
    """How a candidate sees the errors: the settings of its `Objective`."""

    whitening: tuple[float, ...] = (0.0,)
    importance: tuple[float, ...] = (1.0,)
    skip: int = 0
    uncentred: bool = False


@dataclass(frozen=True, eq=False)
class Arena:
    """Stretches of the log, with sets of held-back rows (folds). With a `horizon`, runs are cut to that length."""

    samples: Samples
    stretches: Ints
    folds: tuple[int, ...]
    horizon: int | None = None

    @staticmethod
    def of(samples: Samples, rows: float = np.inf, horizon: int | None = None) -> "Arena":
        """The whole log; or if it is long, windows with about this many measured rows, longer than its memory."""
        measured = np.flatnonzero(~np.isnan(samples.y).all(axis=1))
        independent = independent_rows(samples)
        memory = len(measured) / independent
        rows, stretches = max(rows, min(WINDOWS * 12 * memory, 4 * rows)), samples.records
        if len(measured) > 1.5 * rows:
            length = int(rows) // WINDOWS
            firsts = ((np.arange(WINDOWS) + 0.5) * len(measured) / WINDOWS).astype(np.int64) - length // 2
            cut = np.vstack([samples.records.clip(measured[first], measured[first + length]) for first in firsts])
            stretches = cut[cut[:, 0] < cut[:, 1]]
        few = len(measured) <= 3000 or (independent < 100 and len(measured) <= 30_000)
        folds = (3, 1, 2, 0)[: FOLDS if few else 2 if len(measured) <= 6000 else 1]
        return Arena(samples, stretches, folds, horizon)

    @property
    def rows(self) -> int:
        return int(np.diff(self.stretches).sum())

    @cached_property
    def segments(self) -> Ints:
        if not self.horizon:
            return self.stretches
        length = self.horizon + self._lead
        return np.array(
            [(a, min(a + length, stop)) for first, stop in self.stretches for a in range(first, stop, length)]
        )

    @property
    def _lead(self) -> int:
        """The rows at the head of a short run from which its start is found."""
        return 5

    @cached_property
    def _held(self) -> dict[int, Bools]:
        masks = {fold: held_back(self.samples, fold, self.stretches, fewest=1) for fold in self.folds}
        for first, _ in self.segments if self.horizon else ():
            for mask in masks.values():
                mask[first : first + self._lead] = False
        return masks

    @cached_property
    def _uncentred(self) -> Samples:
        return self.samples.uncentred()

    def objective(self, view: View, fold: int | None = None) -> Objective:
        return Objective(
            self._uncentred if view.uncentred else self.samples,
            None if fold is None else self._held[fold],
            self.segments,
            skip=view.skip,
            whitening=np.array(view.whitening),
            importance=np.array(view.importance),
            stable=not (self.horizon and len(self.samples.usable)),
        )

    def step_work(self, network: Network) -> float:
        return step_work(network, self.rows, len(self.segments))


def redundancy(trained: Trained, objective: Objective) -> float:
    """How many rows are worth one independent error. A penalty is that much weaker against the data than it looks."""
    cells = np.zeros(objective.y.shape)
    cells[objective.trained_cells] = objective.evaluate(trained.network, trained.starts).residual
    if not np.isfinite(cells).all():
        return 1.0
    times = [
        correlation_time(column[known][:8000])
        for column, known in zip(cells.T, objective.trained_cells.T, strict=True)
        if known.sum() > 3
    ]
    return float(np.clip(np.mean(times or [1]), 1, max(objective.count / objective.y.shape[1] / 20, 1)))


@np.errstate(all="ignore")
def restart_errors(trained: Trained, objective: Objective) -> Floats:
    """Each output's sum of squared errors on held-back rows, and their count, in runs begun as a user would begin them.

    Training finds each start from the whole record. A new log gives only a warm-up, which a net that latches, or that
    leans on a slow mode, does not survive.
    """
    tuned, lengths = tuned_filter(trained, objective, quick=True), np.diff(objective.edges)
    chosen = np.flatnonzero(np.add.reduceat(objective.held_cells.any(axis=1), objective.edges[:-1]))
    chosen = chosen[:: len(chosen) // MOST_RESTARTS + 1]
    totals, count = np.zeros((2, objective.y.shape[1])), RESTARTS if len(chosen) < 3 else 1
    for segment, length in zip(chosen, lengths[chosen], strict=True):
        for at in length * np.arange(count) // count:
            errors = tuned.restart(trained.network, objective, int(segment), at, min(WARMUP, length // 4 + 1), length)
            cells = objective.held_cells[objective.edges[segment] + at : objective.edges[segment + 1]] & ~np.isnan(
                errors
            )
            totals += np.square(errors).sum(axis=0, where=cells), cells.sum(axis=0)
    return totals
