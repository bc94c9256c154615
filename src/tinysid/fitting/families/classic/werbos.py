"""Werbos's fully connected recurrent net, by classic backpropagation or by least squares."""

from dataclasses import replace

import numpy as np

from tinysid.fitting.candidate import Candidate
from tinysid.fitting.families.classic.schedules import advice_on, schedule_of
from tinysid.fitting.families.terms import clip_limits, ranges_of
from tinysid.fitting.options import Options
from tinysid.network.families import werbos
from tinysid.parallel.pool import parallel_map
from tinysid.selection.folds import validation_rows
from tinysid.training.backprop import backpropagate
from tinysid.training.descent import Schedule
from tinysid.training.least_squares import least_squares
from tinysid.training.objective import Objective
from tinysid.training.result import Trained
from tinysid.training.samples import Samples

HIDDEN = 5


def fit_werbos(samples: Samples, options: Options) -> Candidate:
    hidden = HIDDEN if options.hidden is None else options.hidden
    description = f"Werbos net with {hidden} hidden units"
    if options.trainer == "backprop":
        objective = Objective(samples, None if options.prune == "none" else validation_rows(samples))
        schedule = schedule_of(options, Schedule(step_size=0.05, epochs=int(2000 * options.work)))
        trained = backpropagate(_untrained(objective, hidden, (options.seed, 0)), objective, schedule)
        description, warnings = f"{description}, by backpropagation", advice_on(trained, schedule)
        return Candidate(_bounded(trained, objective), objective, description, warnings=warnings, final=True)
    objective = Objective(samples, validation_rows(samples))
    tasks = [(hidden, (options.seed, index), options.epochs or 60) for index in range(max(2, int(4 * options.work)))]
    best = min(parallel_map(_train, objective, tasks, "Training"), key=lambda trained: trained.estimated_error)
    return Candidate(_bounded(best, objective), objective, description)


def _bounded(trained: Trained, objective: Objective) -> Trained:
    """With its outputs clipped well outside their range, since they feed back on themselves with no squashing."""
    network = trained.network
    low, high = network.low.copy(), network.high.copy()
    low[network.outputs], high[network.outputs] = clip_limits(ranges_of(objective.samples))[network.input_count :].T
    clipped = Trained.of(replace(network, low=low, high=high), objective, trained.starts, trained.decay)
    return replace(clipped, stop=trained.stop, history=trained.history)


def _untrained(objective: Objective, hidden: int, seed: tuple[int, int]) -> Trained:
    samples = objective.samples
    network = werbos(samples.inputs, samples.outputs, hidden, np.random.default_rng(seed))
    return Trained.of(
        network.keeping((network.source >= len(samples.inputs)) | np.isin(network.source, samples.usable)), objective
    )


def _train(objective: Objective, task: tuple[int, tuple[int, int], int]) -> Trained:
    hidden, seed, steps = task
    return least_squares(_untrained(objective, hidden, seed), objective, steps, patience=20)
