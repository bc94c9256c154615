"""PyGAD's search over the connection masks of a fixed recurrent net, with each generation simulated as one batch."""

import json
import sys
import time

import numpy as np
import pygad

settings = json.loads(sys.argv[1])
with np.load(settings["task"]) as task:
    weights, drive, y, probe = task["weights"], task["drive"], task["y"], task["probe"]
units, warmup, batches = len(weights), settings["warmup"], []


def errors(masks):
    """A unit reads every unit's last value, then the columns of `drive`; the read-out is fitted by ridge."""
    masked = weights * masks.reshape(len(masks), *weights.shape)
    forced = np.einsum("puj,tj->tpu", masked[..., units:], drive)[..., None]
    feedback, state = masked[..., :units].copy(), np.zeros((len(masks), units, 1))
    features = np.ones((len(drive), len(masks), units + 1))
    for t in range(len(drive)):
        state = 0.9 * state + 0.1 * np.tanh(feedback @ state + forced[t])
        features[t, :, :units] = state[..., 0]
    found = []
    for own in features[warmup:].swapaxes(0, 1):
        readout = np.linalg.solve(own.T @ own + settings["ridge"] * np.eye(units + 1), own.T @ y[warmup:])
        found.append(np.sqrt(np.mean(np.square(own @ readout - y[warmup:]))))
    return np.array(found)


def fitness(_search, masks, _indices):
    batches.append(len(masks))
    return list(-errors(masks) - settings["price"] * masks.sum(axis=1))


population, began = settings["population"], time.perf_counter()
pygad.GA(
    num_generations=settings["generations"],
    sol_per_pop=population,
    num_parents_mating=population // 2,
    num_genes=weights.size,
    gene_type=int,
    gene_space=[0, 1],
    mutation_percent_genes=2,
    fitness_func=fitness,
    fitness_batch_size=population,
    random_seed=0,
).run()
rate = sum(batches) / (time.perf_counter() - began)
print(json.dumps({"rate": rate, "probe": errors(probe).tolist()}))
