"""What the study measures the pruners against: cutting the smallest weights, and cutting at random."""

import math
from collections.abc import Callable

import numpy as np

from tinysid.arrays import Floats
from tinysid.pruning.path import Path
from tinysid.pruning.problem import Problem, Subnet
from tinysid.pruning.settings import Settings
from tinysid.training.result import early_stop


def magnitude(problem: Problem, settings: Settings) -> Path:
    """Cut the smallest weights, a few at a time, and refit."""
    path = Path(problem)
    _sweep(path, lambda subnet: np.abs(subnet.weight), settings.budget)
    return path


def random_masks(problem: Problem, settings: Settings) -> Path:
    """Cut links in random orders, a few at a time, and refit, for as long as the budget lasts."""
    path, rng, end = Path(problem), np.random.default_rng(settings.seed), problem.spent + settings.budget
    while problem.spent < end and not early_stop() and problem.removable.any():
        _sweep(path, lambda subnet: rng.random(len(subnet.kept)), settings.budget / 4)
    return path


def _sweep(path: Path, worth: Callable[[Subnet], Floats], budget: float) -> None:
    problem = path.problem
    current, rounds = problem.whole, 12 * math.log(problem.whole.links + 1)
    steps = int(np.clip(3 * budget / rounds / problem.step_work(current.network), 2, 60))
    while not early_stop():
        problem.spent += 1e-3
        keep, wanted = current.kept, math.ceil(current.links / 15)
        for link in np.argsort(worth(current)):
            if keep[link] and problem.removable[link] and current.links - keep.sum() < wanted:
                trial = problem.network.live_links(keep & (np.arange(len(keep)) != link))
                keep = trial if problem.allows(trial) else keep
        if keep is current.kept:
            return
        path.offer(current := problem.refit(problem.cut(current, keep), steps))
