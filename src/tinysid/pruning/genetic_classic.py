"""Goldberg's simple genetic algorithm, with one bit for each connection and weights trained by backpropagation."""

import numpy as np

from tinysid.arrays import Bools, Floats, Ints
from tinysid.parallel.pool import parallel_map
from tinysid.progress import current_progress
from tinysid.pruning.checkpoint import Checkpoint
from tinysid.pruning.classic import backpropagated, epochs_within, retrained
from tinysid.pruning.path import Path
from tinysid.pruning.problem import Problem, Subnet
from tinysid.pruning.settings import Settings
from tinysid.training.result import early_stop

CROSSOVER, MUTATION, GENERATIONS = 0.8, 0.01, 100
FEWEST_EPOCHS = 5


def connection_matrix(bits: np.ndarray) -> np.ndarray:
    """The N×N matrix, a row for each target, that a chromosome spells from the last row and column backwards."""
    size = round(len(bits) ** 0.5)
    return bits[::-1].reshape(size, size)


class Chromosome:
    """Which bit stands for each link.

    A net in which units are read at once below the diagonal, and a step late on or above it, has the N×N chromosome:
    its nodes are the inputs at each delay, the constant and the units, and the rows of inputs do nothing.
    Any other net has one bit for each link that may be removed.
    """

    def __init__(self, problem: Problem) -> None:
        network, self.links = problem.network, np.flatnonzero(problem.removable)
        source, target, delay = (column[self.links] for column in (network.source, network.target, network.delay))
        self.always, computed = ~problem.removable, source > network.input_count
        self.length, self.bits = len(self.links), np.arange(len(self.links))
        if (source >= target).any() and np.array_equal(delay[computed], (source >= target)[computed]):
            values = np.column_stack([np.append(source, target), np.append(delay * ~computed, 0 * target)])
            nodes, node = np.unique(values, axis=0, return_inverse=True)
            column, row = node.reshape(2, -1)
            self.length = len(nodes) ** 2
            self.bits = connection_matrix(np.arange(self.length))[row, column]

    def decode(self, bits: Bools) -> Bools:
        keep = self.always.copy()
        keep[self.links] = bits[self.bits]
        return keep


def roulette(fitness: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Each is drawn with a chance in proportion to its fitness."""
    return rng.choice(len(fitness), count, p=fitness / fitness.sum() if fitness.any() else None)


def next_generation(genes: Bools, fitness: Floats, rng: np.random.Generator) -> Bools:
    """Roulette selection, one-point crossover and mutation."""
    (population, length), pairs = genes.shape, (len(genes) + 1) // 2
    mothers, fathers = genes[roulette(fitness, 2 * pairs, rng)].reshape(2, pairs, length)
    points = np.where(rng.random(pairs) < CROSSOVER, rng.integers(1, max(length, 2), pairs), length)
    head = np.arange(length) < points[:, None]
    children = np.vstack([np.where(head, mothers, fathers), np.where(head, fathers, mothers)])[:population]
    return children ^ (rng.random(genes.shape) < MUTATION)


def genetic_classic(problem: Problem, settings: Settings) -> Path:
    """Fitness is 1 / (1 + E), with E = ½ Σ e² on the training rows. The verdict is the fittest individual ever seen."""
    chromosome, checkpoint = Chromosome(problem), Checkpoint(problem, settings, "ga-classic")
    each = settings.budget / (settings.population * GENERATIONS)
    epochs = settings.schedule.epochs or max(epochs_within(problem, each), FEWEST_EPOCHS)
    genes = np.random.default_rng([settings.seed, 0]).random((settings.population, chromosome.length)) < 0.5
    end = problem.spent + settings.budget
    generation, saved, genes = checkpoint.load() or (0, [], genes)
    path, fittest = Path(problem, saved[1:]), saved[:1]

    def fitness(subnet: Subnet) -> float:
        error = subnet.trained.error if problem.allows(subnet.kept) else np.inf
        return 1 / (1 + problem.objective.count * error * (1 if problem.objective.samples.labels else error / 2))

    current_progress().stage("Evolving", last := settings.generations or GENERATIONS)
    while generation < last and (settings.generations or problem.spent < end) and not early_stop():
        results = parallel_map(_evaluate, (problem, settings, epochs), [chromosome.decode(bits) for bits in genes])
        for subnet, spent in results:
            problem.spent += spent
            path.offer(subnet)
        subnets, generation = [subnet for subnet, _ in results], generation + 1
        fittest = [max([*fittest, *subnets], key=fitness)]
        rng = np.random.default_rng([settings.seed, generation])
        genes = next_generation(genes, np.array([fitness(subnet) for subnet in subnets]), rng)
        if not early_stop():
            checkpoint.save(generation, [*fittest, *path], genes)
        current_progress().advance()
    path.verdict = fittest[0] if fittest else None
    for subnet in list(path) if settings.polish else []:
        path.offer(retrained(problem, subnet, settings, epochs))
    return path


def _evaluate(shared: tuple[Problem, Settings, int], keep: Bools) -> tuple[Subnet, float]:
    problem, settings, epochs = shared[0].fresh(), *shared[1:]
    return backpropagated(problem, problem.cut(problem.whole, keep), settings, epochs), problem.spent
