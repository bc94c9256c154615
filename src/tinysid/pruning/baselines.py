"""The simplest pruners, which the study measures the others against: the smallest weights, or links at random."""

import math
from bisect import bisect_right
from collections.abc import Callable

import numpy as np

from tinysid.arrays import Bools, Floats
from tinysid.network.network import carry_states
from tinysid.pruning.path import Path
from tinysid.pruning.problem import CALL_WORK, Problem, Subnet
from tinysid.pruning.settings import Settings
from tinysid.training.objective import Objective
from tinysid.training.result import Trained, early_stop

CUT_SHARE = 15  # a round cuts one link in so many
FULL_ROUNDS = 4  # a sweep costs about this many rounds on the whole network, times the logarithm of its links
FEWEST_STEPS, MOST_STEPS = 2, 60  # of least squares after a round
RANDOM_SWEEPS = 4  # that share the budget


def magnitude(problem: Problem, settings: Settings) -> Path:
    """Cut the smallest weights, a few at a time, and refit."""
    path = Path(problem)
    _sweep(path, lambda subnet: np.abs(subnet.weight), settings.budget)
    return path


def random_masks(problem: Problem, settings: Settings) -> Path:
    """Cut links in random orders, a few at a time, and refit, for as long as the budget lasts."""
    path = Path(problem)
    rng = np.random.default_rng(settings.seed)
    end = problem.spent + settings.budget
    while problem.spent < end and not early_stop() and problem.removable.any():
        _sweep(path, lambda subnet: rng.random(len(subnet.kept)), settings.budget / RANDOM_SWEEPS)
    return path


def _sweep(path: Path, saliency: Callable[[Subnet], Floats], budget: float) -> None:
    problem = path.problem
    current = problem.whole
    rounds = FULL_ROUNDS * math.log(current.links + 1)
    steps = int(np.clip(budget / rounds / problem.step_work(current.network), FEWEST_STEPS, MOST_STEPS))
    while not early_stop():
        problem.spent += CALL_WORK
        keep, wanted = current.kept, math.ceil(current.links / CUT_SHARE)
        for link in np.argsort(saliency(current)):
            if keep[link] and problem.removable[link] and current.links - keep.sum() < wanted:
                trial = problem.network.live_links(keep & (np.arange(len(keep)) != link))
                if problem.allows(trial):
                    keep = trial
        if keep is current.kept:
            return
        current = problem.refit(problem.cut(current, keep), steps)
        path.offer(current)


def largest_links(trained: Trained, objective: Objective, protected: Bools, max_links: int) -> Trained | None:
    """Only the links that carry the most, with no refit: the last resort when there is no time for a Hessian.

    Each output keeps its largest link. None if the limit is too small for that.
    """
    network = trained.network
    values = objective.run(network, trained.starts, np.arange(len(network.kinds)))
    carried = np.abs(network.weight) * np.sqrt(np.mean(np.square(values), axis=0))[network.source]
    fixed = network.frozen | protected
    for output in network.outputs:
        if len(links := np.flatnonzero(network.target == output)):
            fixed[links[carried[links].argmax()]] = True
    ranks = np.argsort(np.argsort(-carried))

    def kept(count: int) -> Bools:
        return network.live_links(fixed | (ranks < count))

    count = bisect_right(range(network.link_count), max_links, key=lambda count: int(kept(count).sum())) - 1
    if count < 0:
        return None
    smaller = network.keeping(kept(count))
    return Trained.of(smaller, objective, carry_states(network, smaller, trained.starts), trained.decay)
