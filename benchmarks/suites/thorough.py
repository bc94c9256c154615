"""With `--effort thorough`

As above, on the five named sets. Short logs give the median of the seeds; long ones are fitted with seed 0 alone.
"""

import numpy as np

from benchmarks.harness import Bench, table
from benchmarks.suites.defaults import NAMED, fits

AIMS = {"silverbox": [0.22, 0.21, 0.26], "wiener_hammerstein": [0.24], "cascaded_tanks": [0.2], "emps": [2.6]}
AIMS["ced"] = [0.07, 0.045]
SHORT = ("cascaded_tanks", "ced")


def run(bench: Bench) -> str:
    rows = []
    for name, tests in NAMED.items():
        models, size = fits(bench, name, bench.seeds if name in SHORT else 1, effort="thorough")
        for (test, (label, factor, *_)), aim in zip(tests.items(), AIMS[name], strict=True):
            errors = [factor * bench.error(model, name, test) for model in models]
            rows.append([f"{name}, {label}", len(models), np.median(errors), max(errors), aim, *size])
    return table(["Set", "Seeds", "Error", "Worst seed", "Aim", "Links", "Seconds"], rows)
