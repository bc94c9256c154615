"""Recurrent nets against jax-sysid

tinysid is timed as a whole command with a warm cache, on all of the training record and on every core. jax-sysid is
timed from the start of its fit, compilation included, on the first 20,000 rows, with the best of several settings.
Errors are free-run RMSE on the test record after a warm-up of 50, for seed 0.
"""

import tinysid
from benchmarks.harness import Bench, table

CASES = [
    (
        "silverbox",
        "test_multisine",
        "--family recurrent --states 3 --hidden 8 --prune none --effort quick",
        {"states": 3, "feedthrough": True},
        "0.231 mV, 20x",
    ),
    (
        "wiener_hammerstein",
        "test",
        "--family recurrent --states 6 --prune none --effort quick",
        {"states": 6, "feedthrough": False, "linear_adam": 1000, "linear_lbfgs": 1000},
        "0.27 mV, 1x",
    ),
]


def run(bench: Bench) -> str:
    rows, path = [], bench.scratch / "model.json"
    for name, test, options, settings, target in CASES:
        arguments = ["fit", bench.data / name / "train.csv", "-u", "u", "-y", "y", "-o", path, *options.split()]
        if not rows:
            bench.command(*arguments)  # fills the cache
        seconds, model = bench.command(*arguments), tinysid.load(path)
        peer = bench.peer(
            "jax", "jax_sysid_fit", folder=bench.data / name, test=f"{test}.csv", samples=20_000, **settings
        )
        own = [1e3 * bench.error(model, name, test), model.links, seconds]
        theirs = [1e3 * peer["rmse"], peer["weights"], peer["seconds"]]
        rows.append([name, f"`{options}`", *own, *theirs, f"{peer['seconds'] / seconds:.1f}x", target])
    header = ["Set", "Options", "mV", "Links", "Seconds", "jax-sysid mV", "Weights", "Seconds", "Speed-up", "Target"]
    return table(header, rows)
