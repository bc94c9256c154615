"""The fast genetic search: it starts from the pruning paths, and keeps the best few networks of each size."""

from dataclasses import replace

import numpy as np

from tinysid.parallel.pool import parallel_map
from tinysid.progress import current_progress
from tinysid.pruning.born import born
from tinysid.pruning.breeding import Mating, breed
from tinysid.pruning.checkpoint import SearchState
from tinysid.pruning.path import Path
from tinysid.pruning.problem import Problem, Subnet
from tinysid.pruning.settings import Settings
from tinysid.pruning.surgeon import surgeon
from tinysid.selection.score import ROUNDING
from tinysid.training.result import early_stop

KEPT_PER_SIZE = 4
FIRST_PRUNERS = (surgeon, born)
FIRST_SHARE = 0.22  # of the budget, for each of them
# The mean and standard deviation of the logarithm of a parent's size over the size that matters.
AROUND_LIMIT, AROUND_KNEE = (0.03, 0.12), (-0.15, 0.25)
SIZE_CHANGES = (-2, -1, -1, 0, 0, 0, 1)  # from parent to child, equally likely


def genetic(problem: Problem, settings: Settings) -> Path:
    checkpoint, settings = settings.checkpoint, replace(settings, checkpoint=None)
    start = problem.spent
    saved = checkpoint.load(problem) if checkpoint else None
    generation, subnets = (saved.generation, saved.subnets) if saved else (0, _first_generation(problem, settings))
    archive = Path(problem, subnets, KEPT_PER_SIZE)
    current_progress().stage("Evolving", 100)
    percent_shown = 0
    while not early_stop():
        if checkpoint:
            checkpoint.save(problem, SearchState(generation, [one for own in archive.by_size.values() for one in own]))
        done = generation / settings.generations if settings.generations else (problem.spent - start) / settings.budget
        while percent_shown < int(100 * min(done, 1)):
            current_progress().advance()
            percent_shown += 1
        if done >= 1 or not problem.removable.any():
            break
        generation += 1
        for child, spent in parallel_map(breed, problem, _matings(archive, settings, generation)):
            problem.spent += spent
            archive.offer(child)
    return archive


def _first_generation(problem: Problem, settings: Settings) -> list[Subnet]:
    shared = problem, replace(settings, budget=FIRST_SHARE * settings.budget)
    paths = parallel_map(_first_path, shared, range(len(FIRST_PRUNERS)), "Pruning")
    problem.spent += sum(spent for _, spent in paths)
    return [subnet for path, _ in paths for subnet in path]


def _first_path(shared: tuple[Problem, Settings], index: int) -> tuple[list[Subnet], float]:
    problem, settings = shared
    problem = problem.fresh()
    return list(FIRST_PRUNERS[index](problem, settings)), problem.spent


def _matings(archive: Path, settings: Settings, generation: int) -> list[Mating]:
    """Parents from around the size that matters: the limit, or the smallest that is still as good as any."""
    rng = np.random.default_rng([settings.seed, generation])
    front, sizes, knee = archive.front(), sorted(archive.by_size), archive.knee()
    focus = min(knee, settings.max_links or knee)
    log_sizes = AROUND_LIMIT if focus == settings.max_links else AROUND_KNEE

    def best_within(links: int) -> float:
        return min((one.score for one in front if one.links <= links), default=np.inf)

    def near(links: float) -> Subnet:
        """The better of two drawn from the nearest size."""
        peers = archive.by_size[min(sizes, key=lambda size: abs(size - links))]
        return peers[min(rng.integers(len(peers), size=2))]

    matings = []
    for index in range(settings.population):
        size = focus * np.exp(rng.normal(*log_sizes))
        tournament = [near(size + rng.normal()) for _ in range(2)]
        parent = min(tournament, key=lambda one: one.score / (best_within(one.links) + ROUNDING))
        links = max(parent.links + int(rng.choice(SIZE_CHANGES)), 1)
        matings.append(Mating(parent, near(size), links, best_within(links), (settings.seed, generation, index)))
    return matings
