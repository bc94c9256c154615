"""The search for a dynamic model."""

import numpy as np

from tinysid.fitting.candidate import Candidate
from tinysid.fitting.options import Options
from tinysid.network.kinds import Kind
from tinysid.parallel import spread
from tinysid.scoring.splits import held_back
from tinysid.training.least_squares import least_squares
from tinysid.training.linear_start import pole_start, started, subspace_start
from tinysid.training.objective import Objective
from tinysid.training.result import Trained
from tinysid.training.samples import Samples
from tinysid.training.state_space import Hidden


def fit_dynamic(samples: Samples, options: Options) -> Candidate:
    states = 3 if options.states is None else options.states
    hidden = 0 if options.family == "linear" else 4 if options.hidden is None else options.hidden
    objective = Objective(samples, held_back(samples), samples.records.clip(0, 16000))
    taps = tuple((int(index), 0) for index in samples.usable)
    rates, rng = np.zeros(len(samples.outputs)), np.random.default_rng(0)
    systems = [subspace_start(objective, states, taps, rates, 10), pole_start(states, taps, rates, 0.9, rng)]
    fits = [(s, least_squares(Trained.of(s.network(samples), objective), objective, 30)) for s in systems if s]
    system, linear = min(fits, key=lambda pair: pair[1].cost)
    system = system.taken_from(linear, objective)
    nets = [
        system.network(samples, Hidden((Kind.TANH,) * hidden), np.random.default_rng([options.seed, k]))
        for k in range(2)
    ]
    trained = spread(_train, objective, [started(net, objective) for net in nets], "Training")
    best = min(trained, key=lambda one: one.score)
    return Candidate(best, objective, f"recurrent net with {states} states", linear_error=linear.score)


def _train(objective: Objective, start: Trained) -> Trained:
    return least_squares(start, objective, 80)
