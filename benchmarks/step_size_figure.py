"""Draws docs/step-size.png. Run as: python -m benchmarks.step_size_figure"""

import numpy as np
from matplotlib.figure import Figure

import tinysid
from benchmarks.harness import HERE
from benchmarks.suites.step_size import history

RUNS = {
    "small fixed step (0.1)": {"step_size": 0.1},
    "large fixed step (120)": {"step_size": 120},
    "bold driver, from 0.1": {"step_size": 0.1, "step_rule": "bold"},
    "line search, from 0.1": {"step_size": 0.1, "step_rule": "line"},
}


def main() -> None:
    u = np.random.default_rng(0).uniform(-1, 1, (60, 2))
    record = tinysid.Record(u, 1 / (1 + np.exp(0.5 * u[:, 0] - 3 * u[:, 0] * u[:, 1])))
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.subplots()
    for label, options in RUNS.items():
        errors = history(record, activation="logistic", tolerance=1e-6, epochs=150, **options)
        axes.semilogy(errors, label=label, linewidth=1.3)
    axes.axhline(1e-6, color="grey", linestyle=":", label="tolerance")
    axes.set(xlabel="Epoch", ylabel="Error E", xlim=(0, 150), title="The delta rule on a smooth XOR")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.12))
    figure.savefig(HERE.parent / "docs" / "step-size.png", dpi=110)


if __name__ == "__main__":
    main()
