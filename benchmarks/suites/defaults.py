"""The default fit on measured plants

`tinysid.fit(records, seed=...)` with no other option, on every core. Errors are in free run on the test records.
The five named sets give RMSE in their own units, after their official warm-ups. The wide suite gives each output's RMSE
over its standard deviation, averaged, after a warm-up of 20. Peers' errors are not rerun here: each is the best on the
test record of several settings of jax-sysid 1.1.0, fastcan 0.6.0 and SysIdentPy 0.9.0, which favours the peers.
"Covered" is the share of test rows inside the 90% prediction interval.
"""

import numpy as np

from benchmarks.harness import WARMUPS, WIDE_SUITE, Bench, table

# Each test record's label, factor to its unit, target and best peer.
NAMED = {
    "silverbox": {
        "test_multisine": ("multisine, mV", 1e3, 0.23, 0.231),
        "test_arrow_no_extrapolation": ("no extrapolation, mV", 1e3, 0.23, 0.217),
        "test_arrow_full": ("full arrow, mV", 1e3, 0.33, 0.373),
    },
    "wiener_hammerstein": {"test": ("mV", 1e3, 0.27, 2.23)},
    "cascaded_tanks": {"test": ("V", 1, 0.25, 0.249)},
    "emps": {"test": ("mm", 1e3, 4.6, 8.6)},
    "ced": {"test_1": ("test 1", 1, 0.096, 0.076), "test_2": ("test 2", 1, 0.074, 0.060)},
}
BEST_PEER = [0.141, 0.728, 0.234, 0.422, 0.131, 0.0103, 1.2, 0.494, 0.553, 0.295, 0.172, 0.0223]


def run(bench: Bench) -> str:
    named, wide = [], []
    for name, tests in NAMED.items():
        models, size = fits(bench, name, bench.seeds)
        for test, (label, factor, target, peer) in tests.items():
            errors = [factor * bench.error(model, name, test) for model in models]
            named.append([f"{name}, {label}", np.median(errors), max(errors), target, peer, *size])
    for name, peer in zip(WIDE_SUITE, BEST_PEER, strict=True):
        models, size = fits(bench, name, bench.seeds)
        errors, covered = [bench.error(model, name) for model in models], [_covered(bench, m, name) for m in models]
        wide.append([name, np.median(errors), max(errors), peer, np.median(errors) / peer, *size, np.median(covered)])
    ratios, coverage = np.array([row[4] for row in wide]), np.median([row[-1] for row in wide])
    return "\n\n".join(
        [
            f"Medians of {bench.seeds} seeds."
            if bench.seeds > 1
            else "One seed; on the short logs another can differ widely.",
            table(["Set", "Error", "Worst seed", "Target", "Best peer", "Links", "Seconds"], named),
            table(["Wide suite", "Error", "Worst seed", "Best peer", "Ratio", "Links", "Seconds", "Covered, %"], wide),
            f"The ratios have a geometric mean of {np.exp(np.log(ratios).mean()):.2f} (target 0.9) and a largest value "
            f"of {ratios.max():.2f} (target 1.25). The median coverage is {coverage:.0f}% (target 85 to 95).",
        ]
    )


def fits(bench: Bench, name: str, seeds: int, **options: str) -> tuple[list, list]:
    """A model for each seed, and their median links and seconds."""
    models, seconds = zip(*(bench.fit(name, seed=seed, **options) for seed in range(seeds)), strict=True)
    return list(models), [int(np.median([model.links for model in models])), np.median(seconds)]


def _covered(bench: Bench, model, name: str) -> float:
    record, warmup = bench.records(name, "test*")[0], WARMUPS.get(name, 20)
    low, high = model.interval(record.u, record.y[:warmup], 0.9)
    return 100 * float(np.mean(((low <= record.y) & (record.y <= high))[warmup:]))
