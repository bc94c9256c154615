"""Pruning to a size

`tinysid fit --family recurrent` with the options shown. Each figure is the median over the seeds; the error is the
free-run RMSE on the test record (Silverbox: the multisine). Seconds are those of one core for the whole fit, whose
target is 120 on two. jax-sysid reaches 0.231 mV on Silverbox with 124 weights.
"""

from benchmarks.harness import Bench, table
from benchmarks.pruning import Start, medians, side_by_side

# The net, the test files, the unit with its size, and for each method the links and the target.
SETS = {
    "silverbox": (
        {"states": 3, "hidden": 8},
        "test_multisine*",
        ("mV", 1e-3),
        {"born": (12, 0.37), "ga": (20, 0.24), "obs": (30, 0.24)},
    ),
    "wiener_hammerstein": ({"states": 6, "hidden": 5}, "test*", ("mV", 1e-3), {"ga": (60, 0.35)}),
    "cascaded_tanks": ({}, "test*", ("V", 1), {"ga": (25, 0.25)}),
}


def _runs(bench: Bench, task: tuple[str, int]) -> dict:
    net, test, _, aims = SETS[task[0]]
    start = Start(bench, task[0], test, family="recurrent", seed=task[1], **net)
    return {"none": start.pruned("none")} | {method: start.pruned(method, links) for method, (links, _) in aims.items()}


def run(bench: Bench) -> str:
    tasks, rows = [(name, seed) for name in SETS for seed in range(bench.seeds)], []
    results = side_by_side(_runs, bench, tasks)
    for name, (net, _, (unit, size), aims) in SETS.items():
        own = [runs for task, runs in zip(tasks, results, strict=True) if task[0] == name]
        for method in own[0]:
            middle, (most, target) = medians([runs[method] for runs in own]), aims.get(method, (None, None))
            flags = [
                f"--{option} {value}" for option, value in (net | {"prune": method, "max-links": most}).items() if value
            ]
            verdict = (
                "" if target is None else f"{target} {unit}: {'met' if middle.error / size <= target else 'missed'}"
            )
            rows.append(
                [
                    name,
                    f"`{' '.join(flags)}`",
                    f"{middle.links:g}",
                    f"{middle.error / size:.3g} {unit}",
                    verdict,
                    middle.seconds,
                ]
            )
    return table(["Set", "Options", "Links", "Error", "Target", "Seconds"], rows)
