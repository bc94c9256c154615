"""Optimal Brain Surgeon (Hassibi and Stork), removing links in groups and refitting between them."""

import math

from tinysid.pruning.basis import free_states, rebased
from tinysid.pruning.curvature import Curvature, Cut
from tinysid.pruning.path import Path, is_close
from tinysid.pruning.problem import Problem, Subnet
from tinysid.pruning.settings import Settings
from tinysid.training.result import early_stop

STEPS = 6  # of least squares after a cut
ALLOWANCE = 0.01  # the rise in squared error, as a share, that one group of cuts may be foretold to cost
LARGEST_GROUP = 0.3
MANY_STATES = 5  # with fewer, it pays to drop the idle units before a basis is chosen
FIRST_SHARE = 0.6  # of the budget
DAMPING = 0.3  # a unit move of one weight counts as this share of the squared error, which keeps the moves short


def surgeon(problem: Problem, settings: Settings, *, complete: bool = True) -> Path:
    """Cut down to the smallest network. Unless `complete`, stop once within `most` links and clearly worse.

    A net with a choice of state basis is cut twice: the second time from the first result, turned to a sparse basis.
    """
    path, start, budget = Path(problem), problem.whole, settings.budget
    if (states := free_states(problem)) and not early_stop():
        first = rebased(problem, start, settings.seed) if states >= MANY_STATES else start
        _descend(path, first, FIRST_SHARE * budget, settings.most, 0.15)
        start, budget = rebased(problem, path.choose() or start, settings.seed + 1), (1 - FIRST_SHARE) * budget
    _descend(path, start, budget, settings.most, None if complete else 1.0)
    return path


def _descend(path: Path, current: Subnet, budget: float, most: int | None, worst: float | None) -> None:
    """Cut to the end; or until within `most` links, and either out of work or worse than the best by `worst`."""
    problem, complete = path.problem, worst is None
    end = problem.spent + budget
    while True:
        over = most is not None and current.links > most
        left = 0.0 if early_stop() else end - problem.spent
        enough = worst is not None and (left <= 0 or not is_close(current.score, path.least_score, worst))
        if not over and (early_stop() or enough):
            return
        # The work of a round falls with the links, so that the rounds to come cost about half of this one.
        rounds = left / (0.5 * (STEPS + 2) * problem.step_work(current.network) + 0.005)
        wanted = complete or over or is_close(current.score, path.least_score, 0.1)
        fewest = math.ceil(current.links * min(1 / max(rounds, 1) if wanted else 0.15, LARGEST_GROUP))
        curvature = Curvature(problem, current, DAMPING)
        if not (cuts := _group(curvature, fewest, most if over else None)):
            return
        current = _operate(curvature, cuts, path, min(int(rounds / current.links), 4), thrifty=rounds < 4 or not wanted)


def _group(curvature: Curvature, fewest: int, most: int | None) -> list[Cut]:
    """Ever deeper cuts: to `fewest` links fewer, and on while they are cheap. They stop at `most`, to land on it."""
    links, allowance = curvature.subnet.links, ALLOWANCE * curvature.problem.objective.count
    cuts: list[Cut] = []
    for cut in curvature.cuts():
        gone = links - cuts[-1].kept.sum() if cuts else 0
        if gone >= fewest and (cut.rise > allowance + gone or gone >= LARGEST_GROUP * links):
            break
        cuts.append(cut)
        if most is not None and cut.kept.sum() <= most:
            break
    return cuts


def _operate(curvature: Curvature, cuts: list[Cut], path: Path, spare: int, *, thrifty: bool) -> Subnet:
    """Take the deepest cut that costs about what was foretold; failing that, the best of a few single ones."""
    problem, before = curvature.problem, curvature.cost
    count = problem.objective.count

    def attempt(cut: Cut) -> Subnet:
        subnet = curvature.apply(cut)
        if not subnet.trained.cost - before < count * (2 + math.log1p(cut.rise / count)):
            subnet = min(
                subnet, problem.squeeze(curvature.subnet, cut.kept, STEPS + spare), key=lambda one: one.trained.cost
            )
        path.offer(subnet)
        subnet = problem.refit(subnet, STEPS + 2 * spare)
        path.offer(subnet)
        return subnet

    def spoiled(subnet: Subnet) -> bool:
        return bool(problem.new_flaws(subnet) - problem.new_flaws(curvature.subnet))

    def price(subnet: Subnet) -> float:
        return (subnet.trained.cost - before) / (curvature.subnet.links - subnet.links) + 0.2 * count * spoiled(subnet)

    def as_foretold(subnet: Subnet, cut: Cut) -> bool:
        cheap = subnet.trained.cost - before <= count * math.log1p(1.5 * cut.rise / count + ALLOWANCE)
        return cheap and not spoiled(subnet)

    while len(cuts) > 1:
        subnet = attempt(cuts[-1])
        if as_foretold(subnet, cuts[-1]) or (thrifty and subnet.trained.cost - before < count):
            return subnet
        cuts = cuts[: (len(cuts) + 1) // 3]
    tried: list[Subnet] = []
    for cut in curvature.cheapest(1 if thrifty else 3 + spare):
        tried.append(attempt(cut))
        if min(map(price, tried)) < ALLOWANCE * count or (as_foretold(tried[-1], cut) and len(tried) > spare):
            break
    return min(tried, key=price)
