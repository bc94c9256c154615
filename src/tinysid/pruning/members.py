"""Shrinking an ensemble by whole members, since the frozen links that average them cannot be pruned one by one."""

import numpy as np

from tinysid.arrays import Ints
from tinysid.pruning.problem import Problem

SHRINKAGE = 2.5  # pruning can usually make a member this many times smaller


def fewer_members(problem: Problem, max_links: int) -> Problem:
    """The problem with only as many of an ensemble's best members as can share the limit. Other nets are unchanged."""
    network = problem.network
    averaging = [np.flatnonzero(network.target == output) for output in network.outputs]
    count = len(averaging[0])
    wanted = max(int(SHRINKAGE * max_links * count / max(network.link_count, 1)), 1)
    is_ensemble = all(len(links) == count and network.frozen[links].all() for links in averaging)
    if wanted >= count or not is_ensemble:
        return problem
    by_member = np.array(averaging).T

    def only(members: Ints) -> Problem:
        keep, weight = problem.whole.kept.copy(), problem.whole.weight
        keep[by_member] = False
        keep[by_member[members]] = True
        weight[by_member[members]] = 1 / len(members)
        subnet = problem.cut(problem.whole, keep, weight)
        return Problem(subnet.trained, problem.objective, problem.protected[subnet.kept])

    ranked = np.argsort([only(np.array([member])).whole.score for member in range(count)])
    return only(ranked[:wanted])
