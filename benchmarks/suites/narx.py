"""NARX models and term selection

`--family fln` with no other option, against SysIdentPy's FROLS and fastcan. Selection takes 40 terms from the same
4,495 candidates (14 lags, degree 3) on 20,000 Silverbox samples, on one core; memory is the whole process's peak.
"""

import json
import subprocess
import sys

import tinysid
from benchmarks.harness import HERE, Bench, fastest, table
from tinysid.data.plants import bilinear


def run(bench: Bench) -> str:
    folder = bench.data / "silverbox"
    settings = {"train": str(folder / "train.csv"), "test": str(folder / "test_multisine.csv"), "rows": 20_000}
    settings |= {"lag": 14, "degree": 3, "terms": 40}
    command = [sys.executable, HERE / "peers" / "narx_terms.py", json.dumps(settings | {"tool": "tinysid"})]
    ours = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    frols, fastcan = (bench.peer(tool, "narx_terms", tool=tool, **settings) for tool in ("sysidentpy", "fastcan"))
    tuned = bench.peer("sysidentpy", "narx_terms", tool="sysidentpy", **settings | {"lag": 10})

    model, seconds = bench.fit("silverbox", family="fln")
    u = bench.records("silverbox", "test_multisine")[0].u
    rate = len(u) / fastest(lambda: model.simulate(u))
    errors = [
        1000 * bench.error(model, "silverbox", f"test_{name}*") for name in ("multisine", "arrow_full", "arrow_no")
    ]

    def against(name: str, peer: dict, key: str, target: str) -> list:
        return [name, ours[key], peer[key], peer[key] / ours[key], target]

    rows = [
        ["Silverbox multisine (mV), against SysIdentPy tuned", errors[0], 1000 * tuned["rmse"], "", "0.24 or less"],
        against("Selection (s), against SysIdentPy", frols, "seconds", "10 times"),
        against("Selection (s), against fastcan", fastcan, "seconds", "2 times"),
        against("Peak memory (MB), against SysIdentPy", frols, "megabytes", "4 times"),
        ["Free run (samples/s), against SysIdentPy", rate, tuned["rate"], rate / tuned["rate"], "100 times"],
    ]
    return (
        table(["Measure", "tinysid", "Peer", "Times better", "Target"], rows)
        + f"\n\nThe Silverbox model has {len(model.network.trainable)} terms and took {seconds:.1f} s. It errs by "
        f"{errors[1]:.3g} mV on the full arrow, and by {errors[2]:.3g} mV on the part that needs no extrapolation.\n\n"
        "From 500 samples of `y[k] = 0.2 y[k-1] + 0.1 y[k-1] u[k-1] + 0.9 u[k-2]` it finds:\n\n"
        f"    {tinysid.fit(bilinear(), family='fln').equations()[-1]}"
    )
