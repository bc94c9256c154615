"""Werbos's fully connected recurrent net, by classic backpropagation or by least squares."""

import numpy as np

from tinysid.errors import DivergenceError
from tinysid.fitting.candidate import Candidate
from tinysid.fitting.options import Options
from tinysid.network.families import werbos
from tinysid.parallel import spread
from tinysid.scoring.splits import held_back
from tinysid.training.backprop import backpropagate
from tinysid.training.descent import Schedule
from tinysid.training.least_squares import least_squares
from tinysid.training.objective import Objective
from tinysid.training.result import Stop, Trained
from tinysid.training.samples import Samples

HIDDEN = 5
ADVICE = {
    Stop.OSCILLATING: "Training is oscillating: the error goes up and down. Lower --step-size or use --step-rule bold.",
    Stop.STALLED: "Training stalled above the tolerance. Raise --step-size, use --step-rule bold, or enlarge the net.",
}


def schedule_of(options: Options, default: Schedule) -> Schedule:
    """The options for gradient descent, where they are given."""
    return Schedule(
        **{name: own if (own := getattr(options, name)) is not None else value for name, value in vars(default).items()}
    )


def advice_on(trained: Trained, schedule: Schedule) -> tuple[str, ...]:
    """Warnings about how gradient descent ended. Divergence is an error."""
    if trained.stop == Stop.DIVERGED:
        raise DivergenceError(
            f"Training diverged at epoch {len(trained.history) - 1} with a step of {schedule.step_size:g}. "
            "Lower --step-size, or use --step-rule bold."
        )
    return (ADVICE[trained.stop],) if trained.stop in ADVICE else ()


def fit_werbos(samples: Samples, options: Options) -> Candidate:
    hidden = HIDDEN if options.hidden is None else options.hidden
    description = f"Werbos net with {hidden} hidden units"
    if options.trainer == "backprop":
        objective = Objective(samples, None if options.prune == "none" else held_back(samples))
        schedule = schedule_of(options, Schedule(step_size=0.05, epochs=int(2000 * options.work)))
        trained = backpropagate(_untrained(objective, hidden, (options.seed, 0)), objective, schedule)
        return Candidate(
            trained, objective, f"{description}, by backpropagation", warnings=advice_on(trained, schedule), final=True
        )
    objective = Objective(samples, held_back(samples))
    tasks = [(hidden, (options.seed, index), options.epochs or 60) for index in range(max(2, int(4 * options.work)))]
    return Candidate(
        min(spread(_train, objective, tasks, "Training"), key=lambda trained: trained.score), objective, description
    )


def _untrained(objective: Objective, hidden: int, seed: tuple[int, int]) -> Trained:
    samples = objective.samples
    network = werbos(samples.inputs, samples.outputs, hidden, np.random.default_rng(seed))
    return Trained.of(
        network.keeping((network.source >= len(samples.inputs)) | np.isin(network.source, samples.usable)), objective
    )


def _train(objective: Objective, task: tuple[int, tuple[int, int], int]) -> Trained:
    hidden, seed, steps = task
    return least_squares(_untrained(objective, hidden, seed), objective, steps, patience=20)
