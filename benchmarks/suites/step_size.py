"""Fixed and variable steps

Epochs that the delta rule needs to bring E under 0.001, with tensor enhancements and a logistic output: the median
over seeds. The typical fixed step is 0.5, and the variable rules start from it. The target is a fifth of its epochs.
An epoch of the line search evaluates the error at least twice.
"""

import warnings
from itertools import product

import numpy as np

import tinysid
from benchmarks.harness import Bench, table

TYPICAL = 0.5


def parity(bits: int) -> tinysid.Record:
    u = np.array(list(product([0, 1], repeat=bits)))
    return tinysid.Record(u, u.sum(axis=1) % 2)


def history(record: tinysid.Record, **options) -> tuple[float, ...]:
    """E after each epoch; a long run is subsampled."""
    with warnings.catch_warnings(action="ignore", category=tinysid.TinysidWarning):
        return tinysid.fit(record, static=True, trainer="delta", enhance="tensor", **options).summary.history


def run(bench: Bench) -> str:
    rows, settings = [], {"activation": "logistic", "step_size": TYPICAL, "tolerance": 1e-3, "epochs": 1999}
    for name, bits in (("XOR", 2), ("3-bit parity", 3)):
        runs = [
            [history(parity(bits), step_rule=rule, seed=seed, **settings) for seed in range(bench.seeds)]
            for rule in ("fixed", "bold", "line")
        ]
        assert all(errors[-1] <= 1e-3 for own in runs for errors in own)
        fixed, bold, line = (int(np.median([len(errors) - 1 for errors in own])) for own in runs)
        rows.append([name, fixed, bold, line, fixed / max(bold, line)])
    return table(["Problem", "Fixed", "Bold driver", "Line search", "Fixed over the slower variable rule"], rows)
