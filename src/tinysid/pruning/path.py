"""What every pruner returns: the best network that it met at each size."""

from collections.abc import Iterable, Iterator

from tinysid.pruning.problem import Problem, Subnet
from tinysid.scoring.stability import faults, is_bounded
from tinysid.training.objective import Objective
from tinysid.training.result import Trained

TOLERANCE = 0.01  # the share of accuracy that a smaller model may cost
ROUNDING = 1e-9  # errors closer than this are the same: both models are exact


def is_close(error: float, reference: float, tolerance: float = TOLERANCE) -> bool:
    return error <= (1 + tolerance) * reference + ROUNDING


def flaws(trained: Trained, objective: Objective) -> set[str]:
    return {*faults(trained, objective), *["is not bounded"] * (not is_bounded(trained.network))}


class Path:
    """An archive of subnets by their link count. One that diverges, or that lost a protected link, is turned away."""

    def __init__(self, problem: Problem, subnets: Iterable[Subnet] = ()) -> None:
        self.problem = problem
        self.best: dict[int, Subnet] = {}
        self._flaws: dict[Subnet, set[str]] = {}
        for subnet in (problem.whole, *subnets):
            self.offer(subnet)

    def offer(self, subnet: Subnet) -> bool:
        """Keep the subnet if it is the best of its size, and say whether it was."""
        rival = self.best.get(subnet.links)
        wins = subnet.merit < (rival.merit if rival else float("inf")) and self.problem.allows(subnet.kept)
        if wins:
            self.best[subnet.links] = subnet
        return wins

    def __iter__(self) -> Iterator[Subnet]:
        return (self.best[links] for links in sorted(self.best))

    @property
    def least_merit(self) -> float:
        return min((subnet.merit for subnet in self), default=float("inf"))

    def front(self) -> list[Subnet]:
        """From the smallest up, each subnet that is better than all smaller ones."""
        front: list[Subnet] = []
        for subnet in self:
            if not front or subnet.merit < front[-1].merit:
                front.append(subnet)
        return front

    def new_flaws(self, subnet: Subnet) -> set[str]:
        """How it latches, oscillates or runs away where the whole network did not."""
        whole = self.problem.whole
        for one in (subnet, whole):
            if one not in self._flaws:
                self._flaws[one] = flaws(one.trained, self.problem.objective)
        return self._flaws[subnet] - self._flaws[whole]

    def choose(self, most: int | None = None) -> Subnet | None:
        """The smallest sound subnet of at most `most` links that is not measurably worse than the best such."""
        fitting = [subnet for subnet in self if most is None or subnet.links <= most]
        ranked = (subnet for subnet in sorted(fitting, key=lambda one: one.merit) if not self.new_flaws(subnet))
        if (best := next(ranked, None)) is None:
            return None
        whole = self.problem.whole
        if not self.holds_up(best, whole) and whole.links <= (most or whole.links):
            best = whole  # a closer fit to the training rows alone is no gain
        close = (one for one in fitting if is_close(one.merit, best.merit) and self.holds_up(one, best))
        return next((one for one in close if one.links <= best.links and not self.new_flaws(one)), best)

    def holds_up(self, subnet: Subnet, rival: Subnet) -> bool:
        """Whether its held-back error is about as low as that of its rival, or of the whole network."""
        errors = rival.trained.held_error, self.problem.whole.trained.held_error
        return not subnet.trained.held_error > (1 + 2 * TOLERANCE) * max(errors) + ROUNDING
