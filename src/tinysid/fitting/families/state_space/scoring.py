"""The one score by which the search ranks its candidates, from their errors on validation rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tinysid.arrays import Floats
from tinysid.fitting.families.state_space import settings
from tinysid.fitting.finalize.observer import tuned_observer
from tinysid.selection.stability import faults, tightened
from tinysid.training.disturbance import HIGHEST_ORDER
from tinysid.training.linear_start import ridge
from tinysid.training.objective import Objective
from tinysid.training.prediction_error import JointFit
from tinysid.training.result import Trained


@dataclass(frozen=True)
class Errors:
    """Over all folds, in standard deviations of the outputs.

    free_run:   the RMSE on validation rows.
    one_step:   the RMSE there of the prediction one step ahead, with the disturbance; over `count` values.
    training:   the free-run RMSE on the training rows.
    criterion:  Schwarz's for the disturbance, on the training rows: −2 log likelihood, but for a constant.
    """

    score: float = np.inf
    free_run: float = np.inf
    one_step: float = np.inf
    training: float = np.inf
    criterion: float = np.inf
    count: int = 1


def validation_errors(
    fits: Sequence[JointFit], objectives: Sequence[Objective], one_step_share: float, penalty: float, bar: float
) -> Errors:
    """A candidate that cannot come near the score `bar` is spared the slow checks, which only ever raise a score."""
    pairs = list(zip(fits, objectives, strict=True))
    runs = [objective.run(fit.trained.network, fit.trained.starts) for fit, objective in pairs]
    through = [np.where(o.validation_cells, o.y - run, np.nan) for o, run in zip(objectives, runs, strict=True)]
    training, size = float(np.mean([fit.trained.error for fit in fits])), len(fits[0].trained.network.trainable)
    count = int(sum(objective.validation_cells.sum() for objective in objectives))
    # Otherwise a false slow mode that mimics a drifting load would beat the true plant.
    relief = max(_share_beside_a_drift(o.y - run, o) for o, run in zip(objectives, runs, strict=True))
    relief = relief if relief < settings.MOSTLY_DRIFT else 1.0

    def scored(groups: list[list[Floats]], penalty: float, one_step: float, criterion: float) -> Errors:
        stacked = [np.vstack(group) for group in groups if group and count]
        rms = np.mean([np.sqrt(_means(errors**2)).mean() for errors in stacked] or [training])
        # Squares are ruled by one unvisited regime or one slow drift, so the score takes the mean size.
        mean = np.mean([_means(np.abs(errors)).mean() for errors in stacked] or [training])
        score = settings.SCORE(relief * mean, size, relief * training) ** (1 - one_step_share) * penalty
        score *= (one_step * np.exp(size / max(count, 1))) ** one_step_share
        return (
            Errors(float(score), float(rms), one_step, training, criterion, count) if np.isfinite(score) else Errors()
        )

    likelihood = _one_step(pairs, runs) if one_step_share else (np.inf, np.inf)
    quick = scored([through], penalty, *likelihood)
    if not quick.score <= settings.HOPELESS * bar or not np.isfinite(quick.score):
        return quick
    restarted, fault_cost = [], 0.0
    for fit, objective in pairs if objectives[0].stable and objectives[0].samples.usable.size else []:
        tight = tightened(fit.trained, objective)
        restarted += _restart_errors(tight, objective)
        fault_cost += sum(settings.FAULT_COSTS[fault] for fault in faults(tight, objective)) / len(fits)
    checked = scored([through, restarted], penalty * (1 + fault_cost), *likelihood)
    if one_step_share or checked.score > np.exp(settings.MOST_LINEAR_MARGIN) * bar:
        return checked
    one_step, criterion = _one_step(pairs, runs)  # for the test of linearity
    return replace(checked, one_step=one_step, criterion=criterion)


def _one_step(pairs: list[tuple[JointFit, Objective]], runs: list[Floats]) -> tuple[float, float]:
    """The one-step validation error and the training criterion, with a disturbance of any order."""
    innovations, criteria = [], []
    for (fit, objective), run in zip(pairs, runs, strict=True):
        if not (fit.disturbance.orders == HIGHEST_ORDER).all():
            fit = JointFit.of(fit.trained, objective, HIGHEST_ORDER, fit.disturbance)
        cells = objective.validation_cells if objective.validation_cells.any() else objective.trained_cells
        innovations.append(np.where(cells, fit.weighing(objective).innovations(run), np.nan))
        criteria.append(fit.criterion)
    return float(np.exp(np.log(_means(np.vstack(innovations) ** 2) + 1e-30).mean() / 2)), float(np.mean(criteria))


def _share_beside_a_drift(errors: Floats, objective: Objective) -> float:
    """The share of the free-run error that is left once a straight line in time is taken from each output."""
    left = []
    for column, cells in zip(errors.T, objective.measured_cells.T, strict=True):
        line = np.column_stack([np.ones(cells.sum()), objective.rows[cells] / len(objective.samples)])
        left.append(np.sum(np.square(column[cells] - line @ ridge(line, column[cells]))) if cells.any() else 0.0)
    return float(np.sqrt(np.sum(left) / (np.sum(np.square(errors), where=objective.measured_cells) + 1e-300)))


def _means(values: Floats) -> Floats:
    """Of each column that has values."""
    known = ~np.isnan(values)
    counts = known.sum(axis=0)
    return values.sum(axis=0, where=known)[counts > 0] / counts[counts > 0]


def _restart_errors(trained: Trained, objective: Objective) -> list[Floats]:
    """The validation errors in runs that are begun as a user would begin them.

    Training finds each start from the whole record. A new log gives only a warm-up, which a net that latches, or that
    leans on a slow mode, does not survive.
    """
    observer, edges, runs = tuned_observer(trained, objective, quick=True), objective.edges, []
    chosen = np.flatnonzero(np.add.reduceat(objective.validation_cells.any(axis=1), edges[:-1]))
    places = np.array(settings.RESTART_PLACES if len(chosen) < settings.WINDOWS else [0])
    for segment in chosen[:: len(chosen) // settings.MOST_RESTARTS + 1].tolist():
        cells = objective.validation_cells[edges[segment] : edges[segment + 1]]
        stop = int(np.flatnonzero(cells.any(axis=1))[-1]) + 1
        warmup = min(settings.RESTART_WARMUP, len(cells) // 4 + 1)
        for at in (len(cells) * places).astype(np.int64).tolist():
            if at + warmup < stop:
                errors = observer.restart(trained.network, objective, segment, at, warmup, stop - at)
                runs.append(np.where(cells[at:stop], errors, np.nan))
    return runs
