from pathlib import Path
from typing import Annotated

import typer

from tinysid.cli.progress import progress


def demo(
    out: Annotated[Path, typer.Option("-o", "--out", metavar="FOLDER", help="Where the files go.")] = Path(
        "tinysid-demo"
    ),
) -> None:
    """Fit a built-in simulated plant, score the model on a second run, and plot it."""
    import numpy as np
    from matplotlib.figure import Figure

    from tinysid.data.plants import stiffening_spring
    from tinysid.data.writing import write_csv
    from tinysid.files import replacing
    from tinysid.fitting.fit import fit
    from tinysid.model.describe import describe

    print("The plant is simulated: a mass on a stiffening spring, with a saturating actuator and a noisy sensor.\n")
    train, test = stiffening_spring(1500, seed=0), stiffening_spring(600, seed=1)
    for name, record in (("train.csv", train), ("test.csv", test)):
        time = np.arange(len(record)) * (record.sample_time or 1)
        write_csv(out / name, {"time": time, "drive": record.u[:, 0], "position": record.y[:, 0]})
    with progress():
        model = fit(train, effort="quick")
    model.save(out / "model.json")
    score = model.score(test)
    print(describe(model), "\nOn a second run, which the model has not seen:", score, sep="\n")

    simulated = model.simulate(test.u, test.y[: score.warmup])
    figure = Figure(figsize=(9, 5), layout="constrained")
    upper, lower = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    upper.plot(time, test.y, color="0.7", linewidth=3, label="simulated plant, with sensor noise")
    upper.plot(time, simulated, linewidth=1, label=f"model of {model.links} links, in free run")
    upper.axvspan(0, time[score.warmup], color="0.93", zorder=0, label="warm-up")
    upper.set(ylabel="position (mm)")
    lower.step(time, test.u, where="post", color="0.3", linewidth=1)
    lower.set(xlabel="time (s)", ylabel="drive (V)", xlim=(0, time[-1]))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    with replacing(out / "plot.png") as scratch:
        figure.savefig(scratch, format="png", dpi=120)
    print(f"\nSaved plot.png, model.json, train.csv and test.csv in {out}. Next, try:")
    print(f"  tinysid show {out / 'model.json'}\n  tinysid export {out / 'model.json'} --to c -o {out / 'c'}")
