"""Reading a million-row CSV, against a bare pandas.read_csv."""

from functools import partial

import numpy as np
import pandas as pd

import tinysid
from benchmarks.harness import Bench, fastest, table

ROWS = 1_000_000


def run(bench: Bench) -> str:
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"time": np.arange(ROWS) / 100, "u": random.normal(size=ROWS), "y": random.normal(size=ROWS)})
    logs = {
        "every digit": frame,
        "four decimals": frame.round(4),
        "four decimals, ISO stamps": frame.round(4).assign(time=pd.date_range("2024-01-01", periods=ROWS, freq="s")),
    }
    path, rows = bench.scratch / "million.csv", []
    for name, log in logs.items():
        log.to_csv(path, index=False)
        read = partial(tinysid.read, path, ["u"], ["y"])
        assert np.array_equal(read()[0].y[:, 0], log["y"])
        ours, bare = fastest(read, 9), fastest(partial(pd.read_csv, path), 9)
        rows.append([name, path.stat().st_size / 1e6, 1000 * ours, 1000 * bare, ours / bare])
    return (
        "Three columns. tinysid also finds the layout, reads the stamps and checks their spacing; "
        "the bare call leaves ISO stamps as text. The target is a ratio of 1.3.\n\n"
        + table(["Numbers", "MB", "`tinysid.read` (ms)", "`pandas.read_csv` (ms)", "Ratio"], rows)
    )
