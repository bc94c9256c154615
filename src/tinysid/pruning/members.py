"""Shrinking a committee by whole members, since a vote's links cannot be pruned one by one."""

import numpy as np

from tinysid.pruning.problem import Problem

SPARE = 2.5  # a member can usually spare this many times the links that it ends with


def fewer_members(problem: Problem, most: int) -> Problem:
    """The problem with only as many of a committee's best members as can share `most` links."""
    network = problem.network
    votes = [np.flatnonzero(network.target == output) for output in network.outputs]
    count = len(votes[0])
    wanted = max(int(SPARE * most * count / max(network.link_count, 1)), 1)
    if wanted >= count or any(len(links) != count or not network.frozen[links].all() for links in votes):
        return problem
    by_member = np.array(votes).T

    def only(members: np.ndarray) -> Problem:
        keep, weight, voting = problem.whole.kept.copy(), problem.whole.weight, by_member[members].ravel()
        keep[by_member], weight[voting] = False, 1 / len(members)
        keep[voting] = True
        subnet = problem.cut(problem.whole, keep, weight)
        return Problem(subnet.trained, problem.objective, problem.protected[subnet.kept])

    ranked = np.argsort([only(np.array([member])).whole.score for member in range(count)])
    return only(ranked[:wanted])
