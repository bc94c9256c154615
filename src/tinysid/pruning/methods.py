"""The pruners by name."""

from collections.abc import Callable

from tinysid.pruning.path import Path
from tinysid.pruning.problem import Problem
from tinysid.pruning.settings import Settings
from tinysid.pruning.surgeon import surgeon

METHODS: dict[str, Callable[[Problem, Settings], Path]] = {
    "obs": surgeon,
}


def budget_for(problem: Problem, work: float) -> float:
    """What a pruner that is asked for by name may spend: more on a larger problem, up to about a minute."""
    return work * min(6 + 2500 * problem.step_work(problem.network), 70)
