"""What every pruner returns: the best network that it met at each size."""

import math
from collections.abc import Iterable, Iterator

from tinysid.pruning.problem import Problem, Subnet

TOLERANCE = 0.01  # the share of accuracy that a smaller model may cost
ROUNDING = 1e-9  # errors closer than this are the same: both models are exact


def is_close(error: float, reference: float, tolerance: float = TOLERANCE) -> bool:
    return error <= (1 + tolerance) * reference + ROUNDING


class Path:
    """An archive of the best `depth` different subnets of each size, the sound ones first.

    One that diverges, or that lost a protected link, is turned away.
    `verdict` is the one subnet that a classic method's own rule picks.
    """

    def __init__(self, problem: Problem, subnets: Iterable[Subnet] = (), depth: int = 1) -> None:
        self.problem, self.depth = problem, depth
        self.niches: dict[int, list[Subnet]] = {}
        self.verdict: Subnet | None = None
        for subnet in (problem.whole, *subnets):
            self.offer(subnet)

    def offer(self, subnet: Subnet) -> None:
        def rank(one: Subnet) -> tuple[bool, float]:
            return bool(self.problem.new_flaws(one)), one.score

        if not subnet.score < float("inf") or not self.problem.allows(subnet.kept):
            return
        niche = self.niches.get(subnet.links, [])
        rivals = [one for one in niche if (one.kept == subnet.kept).all()] or niche[self.depth - 1 :]
        if all((False, subnet.score) < rank(rival) and rank(subnet) < rank(rival) for rival in rivals):
            self.niches[subnet.links] = sorted([*(one for one in niche if one not in rivals), subnet], key=rank)

    def __iter__(self) -> Iterator[Subnet]:
        """The best of each size, from the smallest up."""
        return (self.niches[links][0] for links in sorted(self.niches))

    @property
    def least_score(self) -> float:
        return self.front()[-1].score

    def front(self) -> list[Subnet]:
        """From the smallest up, each sound subnet that is better than all smaller ones."""
        front: list[Subnet] = []
        for subnet in self:
            if not self.problem.new_flaws(subnet) and (not front or subnet.score < front[-1].score):
                front.append(subnet)
        return front or [self.problem.whole]

    def choose(self, most: int | None = None) -> Subnet | None:
        """The smallest sound subnet of at most `most` links that is not measurably worse than the best such."""
        whole = self.problem.whole
        fitting = [
            one for one in (*self, whole) if one.links <= (most or one.links) and not self.problem.new_flaws(one)
        ]
        fitting = [one for one in fitting if self._holds_up(one)] or fitting
        least = min((one.score for one in fitting), default=0)
        return next((one for one in fitting if is_close(one.score, least)), None)

    def _holds_up(self, subnet: Subnet) -> bool:
        """A gain on the training rows does not make up for a loss on the held-back ones, nor the other way round."""
        own, whole, expected = subnet.trained, self.problem.whole.trained, self.problem.expected_error
        held = math.isnan(own.validation_error) or is_close(own.validation_error, whole.validation_error, 2 * TOLERANCE)
        return held and is_close(expected(own), expected(whole), 3 * TOLERANCE)
