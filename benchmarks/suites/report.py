"""The report

The whole `tinysid report` command in a new process, with compiled loops cached; the best of two runs. Each log is a
CSV file of 100,000 rows from a simulated plant, and each model is a default quick fit to 2,000 other rows.
"""

import warnings

import numpy as np
from scipy.signal import lfilter

import tinysid
from benchmarks.harness import Bench, table
from tinysid.data.plants import stiffening_spring
from tinysid.data.writing import write_csv

ROWS, TRAINING_ROWS = 100_000, 2000


def six_outputs(rows: int, seed: int) -> tinysid.Record:
    """Three saturating actuators, each with a lag of its own, mixed into six noisy sensors."""
    rng = np.random.default_rng(seed)
    u = rng.uniform(-1, 1, (rows, 3))
    lags = [
        lfilter([0, 1 - pole], [1, -pole], np.tanh(2 * one)) for pole, one in zip((0.5, 0.8, 0.9), u.T, strict=True)
    ]
    mixed = np.column_stack(lags) @ np.random.default_rng(9).normal(size=(3, 6))
    return tinysid.Record(u, mixed + 0.02 * rng.normal(size=mixed.shape), 1.0)


def run(bench: Bench) -> str:
    saved, log, page = (bench.scratch / name for name in ("reported.json", "reported.csv", "report.html"))
    rows = []
    for name, plant in (("1 input, 1 output", stiffening_spring), ("3 inputs, 6 outputs", six_outputs)):
        with warnings.catch_warnings(action="ignore", category=tinysid.TinysidWarning):
            model = tinysid.fit(plant(TRAINING_ROWS, 0), effort="quick")
        model.save(saved)
        test = plant(ROWS, 1)
        write_csv(log, dict(zip(test.inputs + test.outputs, np.hstack([test.u, test.y]).round(6).T, strict=True)))
        seconds = min(bench.command("report", saved, log, "-o", page) for _ in range(2))
        rows.append([name, model.links, seconds, 5, page.stat().st_size / 1e6, 2])
    return table(["Plant", "Links", "Seconds", "Target", "Megabytes", "Target"], rows)
