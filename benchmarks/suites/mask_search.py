"""Genetic mask search

A population of 50 searches the 200-bit connection masks of a fixed recurrent net with 10 tanh units, on the tanks'
training record, for 30 generations. One evaluation is a free run and a ridge read-out. PyGAD simulates each generation
as one NumPy batch. tinysid runs its own roulette, crossover and mutation around the lock-step kernel with which its
genetic search tries masks. PyGAD's batch uses one core. The errors of both on the same masks are compared.
"""

from functools import partial

import numpy as np

from benchmarks.harness import Bench, fastest, table
from tinysid.network.builder import Builder
from tinysid.network.kinds import Kind
from tinysid.network.lanes import run_lanes
from tinysid.network.running import full_states
from tinysid.parallel.pool import parallel_map, workers
from tinysid.pruning.genetic_classic import next_generation

UNITS, TAPS = 10, 9
SETTINGS = {"warmup": 50, "ridge": 1e-3, "price": 2e-4, "population": 50, "generations": 30}


class Search:
    def __init__(self, weights, u, y):
        builder = Builder(["u"])
        hidden = [builder.unit(f"h{index}", Kind.TANH) for index in range(UNITS)]
        states = [builder.unit(f"x{index}") for index in range(UNITS)]
        values = [*((state, 1) for state in states), *((0, delay) for delay in reversed(range(TAPS))), (builder.one, 0)]
        for unit, state, row in zip(hidden, states, weights, strict=True):
            builder.connect(values, unit, row)
            builder.link(state, state, 1, 0.9, frozen=True)
            builder.link(unit, state, 0, 0.1, frozen=True)
        self.network = network = builder.build(states)
        self.bits = np.array(
            [
                hidden.index(network.target[link]) * len(values)
                + values.index((network.source[link], network.delay[link]))
                for link in network.trainable
            ]
        )
        self.u, self.y, self.probes = u[:, None].copy(), y[SETTINGS["warmup"] :], np.array([*states, builder.one])
        self.start = full_states(network, np.zeros((1, UNITS)), self.u, np.array([0]), np.array([0]))

    def errors(self, masks):
        weights = np.tile(self.network.weight, (len(masks), 1))
        weights[:, self.network.trainable] *= masks[:, self.bits]
        runs = run_lanes(self.network, weights, self.u, np.array([[0, len(self.u)]]), self.start, self.probes)
        runs = runs[:, SETTINGS["warmup"] :]
        gram, pull = runs.mT @ runs, self.y @ runs
        readout = np.linalg.solve(gram + SETTINGS["ridge"] * np.eye(UNITS + 1), pull[..., None])[..., 0]
        squares = self.y @ self.y - np.sum(readout * (pull + SETTINGS["ridge"] * readout), axis=1)
        return np.sqrt(squares / len(self.y))

    def evolve(self, jobs):
        rng = np.random.default_rng(0)
        genes = rng.random((SETTINGS["population"], len(self.bits))) < 0.5
        for _ in range(SETTINGS["generations"]):
            errors = np.concatenate(parallel_map(Search.errors, self, np.array_split(genes, jobs)))
            genes = next_generation(genes, 1 / (1 + errors + SETTINGS["price"] * genes.sum(axis=1)), rng)


def task(bench: Bench):
    record, rng = bench.records("cascaded_tanks")[0], np.random.default_rng(0)
    u = (record.u[:, 0] - record.u.mean()) / record.u.std()
    weights = rng.normal(size=(UNITS, UNITS + TAPS + 1)) * np.repeat([0.3, 0.1, 0.3], [UNITS, TAPS, 1])
    return weights, u, record.y[:, 0]


def run(bench: Bench) -> str:
    weights, u, y = task(bench)
    search, probe = Search(weights, u, y), np.random.default_rng(1).random((8, weights.size)) < 0.5
    drive = np.column_stack([u[np.maximum(np.arange(len(u))[:, None] - np.arange(TAPS)[::-1], 0)], np.ones(len(u))])
    np.savez(file := bench.scratch / "masks.npz", weights=weights, drive=drive, y=y, probe=probe)
    peer = max(
        (bench.peer("fastcan", "mask_search", task=file, **SETTINGS) for _ in range(3)), key=lambda own: own["rate"]
    )
    rows = []
    for jobs in (1, 2):
        with workers(jobs):
            rate = SETTINGS["population"] * SETTINGS["generations"] / fastest(partial(search.evolve, jobs))
        rows.append([jobs, rate, peer["rate"], rate / peer["rate"], 10])
    gap = np.abs(search.errors(probe) / peer["probe"] - 1).max()
    header = ["Cores", "tinysid, evaluations a second", "PyGAD, batched", "Ratio", "Target"]
    return table(header, rows) + f"\n\nThe two errors for a mask differ by at most {gap:.0e} of their size."
