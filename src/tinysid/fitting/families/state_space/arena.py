"""Where candidates train, and how they are judged."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tinysid.arrays import Bools, Ints
from tinysid.network.network import Network
from tinysid.selection.correlation import autocorrelation, correlation_time
from tinysid.selection.folds import FOLDS, independent_rows, validation_rows
from tinysid.training.disturbance import Disturbance
from tinysid.training.objective import Objective
from tinysid.training.result import Trained
from tinysid.training.samples import Samples
from tinysid.training.work import step_work

WINDOWS = 3
LEAD, SHORT_LEAD = 20, 5


@dataclass(frozen=True)
class View:
    """How a candidate sees the errors: the settings of its `Objective`."""

    whitening: tuple[float, ...] = (0.0,)
    importance: tuple[float, ...] = (1.0,)
    skip: int = 0
    uncentred: bool = False


@dataclass(frozen=True, eq=False)
class Arena:
    """Stretches of the log, with sets of held-back rows (folds). With a `horizon`, runs are cut to that length.

    Errors are also judged by how they change over `span` rows.
    """

    samples: Samples
    stretches: Ints
    folds: tuple[int, ...]
    horizon: int | None = None
    span: int = 1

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
    def repeats(self) -> bool:
        """Whether the outputs go through one cycle again and again."""
        y = self.samples.y[:100_000]
        lags = np.arange(len(y) * 2 // 3)
        alike = autocorrelation(y, len(lags) - 1).min(axis=1) / (1 - lags / len(y))
        return bool(np.any(alike[np.minimum.accumulate(alike) < 0] > 0.95))

    @cached_property
    def segments(self) -> Ints:
        if not self.horizon:
            return self.stretches
        length = self.horizon + SHORT_LEAD
        return np.array(
            [(a, min(a + length, stop)) for first, stop in self.stretches for a in range(first, stop, length)]
        )

    @cached_property
    def _held(self) -> dict[int, Bools]:
        masks = {fold: validation_rows(self.samples, fold, self.stretches, fewest=1) for fold in self.folds}
        for first, stop in self.segments:  # a run's start is found from its first rows, as a user's is
            for mask in masks.values():
                mask[first : first + (SHORT_LEAD if self.horizon else min(LEAD, (stop - first) // 12))] = False
        return masks

    @cached_property
    def _uncentred(self) -> Samples:
        return self.samples.uncentred()

    @cached_property
    def _objectives(self) -> dict[tuple[View, int | None], Objective]:
        return {}

    def objective(self, view: View, fold: int | None = None) -> Objective:
        if (view, fold) not in self._objectives:
            self._objectives[view, fold] = self._objective(view, fold)
        return self._objectives[view, fold]

    def _objective(self, view: View, fold: int | None) -> Objective:
        return Objective(
            self._uncentred if view.uncentred else self.samples,
            None if fold is None else self._held[fold],
            self.segments,
            skip=view.skip,
            disturbance=Disturbance.first_order(np.broadcast_to(view.whitening, len(self.samples.outputs))),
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
