"""The default: the smallest model that is not measurably worse, found cheaply."""

from tinysid.pruning.genetic import genetic
from tinysid.pruning.path import ROUNDING, TOLERANCE, Path, is_close
from tinysid.pruning.problem import Problem, Subnet
from tinysid.pruning.settings import Settings
from tinysid.pruning.surgeon import surgeon
from tinysid.pruning.windows import widened

RETREATS = (8, 3, 3, 1)  # each failure moves the choice up by one part in this many of the larger sizes
SMALLER = 9  # sizes tried if none of those will do
LARGE = 250  # trainable links; past this, a short genetic search has no time to do any good


def automatic(problem: Problem, settings: Settings) -> Path:
    """A quick pass of the surgeon; and if that cannot meet the limit for free, a short genetic search."""
    most, seed = settings.most, settings.seed
    longest = 15 if most else min(1.6 * max(len(problem.objective.samples) / 1000, 1) ** 0.5, 15)
    budget = settings.effort * min(0.8 + 300 * problem.step_work(problem.network), longest)
    large = len(problem.whole.columns) > LARGE
    path = surgeon(problem, Settings(budget, most if large else None, seed), complete=False)
    if most is None or large or ((free := path.choose()) and free.links <= most):
        return path
    searched = genetic(problem, Settings(settings.budget / 2, most, seed))
    return Path(problem, [*path, *searched])


def settled(path: Path, problem: Problem, most: int | None) -> Subnet | None:
    """The path's choice, made good on the whole of `problem` if the path was found on windows of it."""
    chosen, whole = path.choose(most), problem.whole
    if path.problem.objective is problem.objective or chosen is None:
        return chosen
    wide = Path(problem)
    for parts in RETREATS:
        if chosen.links == whole.links:
            break
        wide.offer(subnet := widened(chosen, problem))
        if is_close(subnet.score, whole.score, 1.5 * TOLERANCE) and not problem.new_flaws(subnet):
            return subnet
        limit = min(most or whole.links, whole.links)
        larger = [one for one in path if chosen.links < one.links <= limit]
        if not larger:
            break
        chosen = larger[(len(larger) - 1) // parts]
    # A net may fail on rows that no window held. Under a limit, a smaller one is then the way out.
    scale = (whole.score + ROUNDING) / (path.problem.whole.score + ROUNDING)
    for smaller in [one for one in reversed(path.front()) if one.links <= (most or 0)][:SMALLER]:
        if (best := wide.choose(most)) and is_close(best.score, scale * smaller.score, 0.1):
            break
        wide.offer(widened(smaller, problem))
    return wide.choose(most)
