"""The fast genetic search: it starts from the pruning paths, and keeps the best few networks of each size."""

from dataclasses import replace

import numpy as np

from tinysid.parallel.pool import parallel_map
from tinysid.progress import current_progress
from tinysid.pruning.born import born
from tinysid.pruning.breeding import Mating, breed
from tinysid.pruning.checkpoint import Checkpoint
from tinysid.pruning.path import ROUNDING, Path, is_close
from tinysid.pruning.problem import Problem, Subnet
from tinysid.pruning.settings import Settings
from tinysid.pruning.surgeon import surgeon
from tinysid.training.result import early_stop

NICHE = 4  # networks of one size that may breed
SEEDING = 0.22  # the share of the budget that each of the two first paths may take


def genetic(problem: Problem, settings: Settings) -> Path:
    checkpoint, start = Checkpoint(problem, settings, "ga"), problem.spent
    if saved := checkpoint.load():
        generation, subnets, _ = saved
    else:
        seeding = replace(settings, budget=SEEDING * settings.budget)
        paths = parallel_map(_first_path, (problem, seeding), ["obs", "born"], "Pruning")
        generation, subnets = 0, [subnet for path, _ in paths for subnet in path]
        problem.spent += sum(spent for _, spent in paths)
    archive, shown = Path(problem, subnets, NICHE), 0
    current_progress().stage("Evolving", 100)
    while not early_stop():
        checkpoint.save(generation, [subnet for niche in archive.niches.values() for subnet in niche])
        done = generation / settings.generations if settings.generations else (problem.spent - start) / settings.budget
        for _ in range(shown, shown := int(100 * min(done, 1))):
            current_progress().advance()
        if done >= 1 or not problem.removable.any():
            break
        generation += 1
        for child, spent in parallel_map(breed, problem, _matings(archive, settings, generation)):
            problem.spent += spent
            archive.offer(child)
    return archive


def _first_path(shared: tuple[Problem, Settings], method: str) -> tuple[list[Subnet], float]:
    problem, settings = shared[0].fresh(), shared[1]
    return list((surgeon if method == "obs" else born)(problem, settings)), problem.spent


def _matings(archive: Path, settings: Settings, generation: int) -> list[Mating]:
    """Parents from around the size that matters: the limit, or the smallest that is still as good as any."""
    rng, front, sizes = np.random.default_rng([settings.seed, generation]), archive.front(), sorted(archive.niches)
    knee = next(one.links for one in front if is_close(one.score, front[-1].score))
    focus = min(knee, settings.most or knee)
    centre, width = (0.03, 0.12) if focus == settings.most else (-0.15, 0.25)

    def best_within(links: int) -> float:
        return min((one.score for one in front if one.links <= links), default=np.inf)

    def near(links: float) -> Subnet:
        niche = archive.niches[min(sizes, key=lambda size: abs(size - links))]
        return niche[min(rng.integers(len(niche), size=2))]

    matings = []
    for index in range(settings.population):
        size = focus * np.exp(rng.normal(centre, width))
        rivals = [near(size + rng.normal()) for _ in range(2)]
        parent = min(rivals, key=lambda one: one.score / (best_within(one.links) + ROUNDING))
        links = max(parent.links + int(rng.choice([-2, -1, -1, 0, 0, 0, 1])), 1)
        matings.append(Mating(parent, near(size), links, best_within(links), (settings.seed, generation, index)))
    return matings
