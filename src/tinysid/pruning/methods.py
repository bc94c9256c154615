"""The pruners by name."""

from collections.abc import Callable

from tinysid.pruning.baselines import magnitude, random_masks
from tinysid.pruning.born import born, born_classic
from tinysid.pruning.genetic import genetic
from tinysid.pruning.genetic_classic import genetic_classic
from tinysid.pruning.path import Path
from tinysid.pruning.problem import Problem
from tinysid.pruning.settings import Settings
from tinysid.pruning.surgeon import surgeon

LEAST_BUDGET, MOST_BUDGET = 3.0, 35.0
STEPS = 2200  # of least squares on the whole network, which a budget pays for beyond the least

METHODS: dict[str, Callable[[Problem, Settings], Path]] = {
    "born": born,
    "ga": genetic,
    "obs": surgeon,
    "born-classic": born_classic,
    "ga-classic": genetic_classic,
    "magnitude": magnitude,
    "random": random_masks,
}


def budget_for(problem: Problem, work: float) -> float:
    """What a pruner that is asked for by name may spend: more on a larger problem, up to about a minute."""
    return work * min(LEAST_BUDGET + STEPS * problem.step_work(problem.network), MOST_BUDGET)
