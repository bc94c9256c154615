"""The rows on which candidates train, and the folds on which they are validated."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tinysid.arrays import Bools, Ints
from tinysid.fitting.families.state_space import settings
from tinysid.network.network import Network
from tinysid.selection.error_source import ErrorSource
from tinysid.selection.folds import FOLDS, independent_rows, validation_rows
from tinysid.selection.windows import split_into_runs, windows_along, without_leads
from tinysid.training.objective import Objective
from tinysid.training.samples import Samples
from tinysid.training.state_space import Tap
from tinysid.training.work import step_work


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """Stretches of the log, and a set of validation rows for each fold. With a `horizon`, runs are cut to that."""

    samples: Samples
    stretches: Ints
    folds: tuple[int, ...]
    horizon: int | None = None
    closed_loop: bool = False
    error_source: ErrorSource = ErrorSource.UNCLEAR

    @staticmethod
    def of(
        samples: Samples, rows: float = np.inf, horizon: int | None = None, closed_loop: bool = False
    ) -> "CrossValidation":
        """The whole log; or if it is long, windows with about this many measured rows, longer than its memory."""
        measured = np.flatnonzero(~np.isnan(samples.y).all(axis=1))
        independent = independent_rows(samples)
        for_memory = settings.WINDOWS * settings.MEMORIES_PER_WINDOW * len(measured) / independent
        rows = max(rows, min(for_memory, settings.MOST_WINDOW_GROWTH * rows))
        stretches = windows_along(samples.records, measured, rows, settings.WINDOWS)
        slow = independent < settings.FEW_INDEPENDENT_ROWS and len(measured) <= settings.MOST_SLOW_ROWS
        if slow or len(measured) <= settings.ROWS_FOR_ALL_FOLDS:
            count = FOLDS
        else:
            count = 2 if len(measured) <= settings.ROWS_FOR_TWO_FOLDS else 1
        return CrossValidation(samples, stretches, settings.FOLD_ORDER[:count], horizon, closed_loop)

    @property
    def rows(self) -> int:
        return int(np.diff(self.stretches).sum())

    @property
    def predictive(self) -> bool:
        """Whether every candidate must be trained with a full disturbance model."""
        return self.closed_loop or self.error_source is ErrorSource.EXTERNAL

    @property
    def undelayed_taps(self) -> tuple[Tap, ...]:
        """Under feedback a model must have no feedthrough, or it could be the inverse of the controller."""
        return tuple((int(index), int(self.closed_loop)) for index in self.samples.usable)

    @cached_property
    def segments(self) -> Ints:
        if self.horizon:
            return split_into_runs(self.stretches, self.horizon + settings.HORIZON_LEAD)
        return self.stretches

    def validation(self, fold: int) -> Bools:
        """A run's start is found from its first rows, as a user's is, so those are never among them."""
        short = np.diff(self.segments)[:, 0] // settings.LEADS_PER_SEGMENT
        leads = settings.HORIZON_LEAD if self.horizon else np.minimum(settings.LEAD, short)
        return without_leads(validation_rows(self.samples, fold, self.stretches, fewest=1), self.segments, leads)

    def objective(self, fold: int | None = None, skip: int = 0, uncentred: bool = False) -> Objective:
        """On the plain errors. With no fold, every row is trained on."""
        if (fold, skip, uncentred) not in self._objectives:
            self._objectives[fold, skip, uncentred] = Objective(
                self.samples.uncentred() if uncentred else self.samples,
                None if fold is None else self.validation(fold),
                self.segments,
                skip=skip,
                stable=not (self.horizon and len(self.samples.usable)),
            )
        return self._objectives[fold, skip, uncentred]

    @cached_property
    def _objectives(self) -> dict[tuple[int | None, int, bool], Objective]:
        return {}

    def step_work(self, network: Network) -> float:
        return step_work(network, self.rows, len(self.segments))
