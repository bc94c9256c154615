"""Reading and writing a million-row CSV

Three columns, against a bare `pandas.read_csv`. tinysid also finds the layout, reads the stamps and checks their
spacing; the bare call leaves stamps as text, and is told of the comments. The target for regular files is 1.3.
"""

from functools import partial

import numpy as np
import pandas as pd

import tinysid
from benchmarks.harness import Bench, fastest, table
from tinysid.data.writing import write_csv

ROWS = 1_000_000


def run(bench: Bench) -> str:
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"time": np.arange(ROWS) / 100, "u": random.normal(size=ROWS), "y": random.normal(size=ROWS)})
    short, stamps = frame.round(4), pd.date_range("2024-01-01", periods=ROWS, freq="s")
    logs = {
        "every digit": frame,
        "four decimals": short,
        "four decimals, ISO stamps": short.assign(time=stamps),
        "four decimals, stamps as 31.01.2024 10:00:00": short.assign(time=stamps.strftime("%d.%m.%Y %H:%M:%S")),
        "four decimals, a comment every 10,000 rows": short,
    }
    path, rows = bench.scratch / "million.csv", []
    for name, log in logs.items():
        lines, comment = log.to_csv(index=False).splitlines(keepends=True), "#" if "comment" in name else None
        if comment:
            lines[::10_000] = [line + "# checked\n" for line in lines[::10_000]]
        path.write_text("".join(lines))
        read = partial(tinysid.read, path, ["u"], ["y"], day_first=True)
        assert np.array_equal(read()[0].y[:, 0], log["y"])
        ours, bare = fastest(read, 9), fastest(partial(pd.read_csv, path, comment=comment), 9)
        rows.append([f"Read: {name}", path.stat().st_size / 1e6, 1000 * ours, 1000 * bare, ours / bare])
    bare, ours = fastest(partial(frame.to_csv, path, index=False), 1), fastest(partial(write_csv, path, dict(frame)), 1)
    rows.append(
        ["Write: every digit, against `to_csv`", path.stat().st_size / 1e6, 1000 * ours, 1000 * bare, ours / bare]
    )
    return table(["File", "MB", "tinysid (ms)", "pandas (ms)", "Ratio"], rows)
