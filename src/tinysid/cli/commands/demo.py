from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from tinysid.cli.arguments import out_option
from tinysid.cli.progress import INTERRUPTED, progress
from tinysid.errors import OptionError
from tinysid.files import FileKind, check_folder, holds_content, write_files

DEMO_FILE = FileKind("a file of the demo", lambda _: False)


def demo(
    out: Annotated[Path, out_option("FOLDER", "Where the files go.")] = Path("tinysid-demo"),
) -> None:
    """Fit a built-in simulated plant, score the model on a second run, and plot it."""
    check_folder(out)
    print("The plant is simulated: a mass on a stiffening spring, with a saturating actuator and a noisy sensor.\n")
    with TemporaryDirectory() as folder:
        story = _make(Path(folder))
        files = {out / path.name: path.read_bytes() for path in sorted(Path(folder).iterdir())}
    # The user did not choose these names, so a file that has one may well be their own.
    files = {path: content for path, content in files.items() if not path.is_file() or path.read_bytes() != content}
    if others := [path.name for path in files if holds_content(path)]:
        raise OptionError(f"The demo would replace {', '.join(others)} in {out.resolve()}; give another folder with -o")
    write_files({path: (DEMO_FILE, content) for path, content in files.items()})
    print(f"{story}\n\nSaved plot.png, model.json, train.csv and test.csv in {out}. Next, try:")
    print(f"  tinysid show {out / 'model.json'}\n  tinysid export {out / 'model.json'} --to c -o {out / 'c'}")


def _make(folder: Path) -> str:
    """Write the logs, the model and the plot, and return an account of the model."""
    import numpy as np
    from matplotlib.figure import Figure

    from tinysid.data.plants import stiffening_spring
    from tinysid.data.writing import write_csv
    from tinysid.fitting.api import fit
    from tinysid.model.describe import describe

    train, test = stiffening_spring(1500, seed=0), stiffening_spring(600, seed=1)
    for name, record in (("train.csv", train), ("test.csv", test)):
        time = np.arange(len(record)) * (record.sample_time or 1)
        write_csv(folder / name, {"time": time, "drive": record.u[:, 0], "position": record.y[:, 0]})
    with progress() as shown:
        model = fit(train, effort="quick")
    if shown.interrupted:
        raise typer.Exit(INTERRUPTED)
    model.save(folder / "model.json")
    score = model.score(test)

    simulated = model.simulate(test)
    figure = Figure(figsize=(9, 5), layout="constrained")
    upper, lower = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    upper.plot(time, test.y, color="0.7", linewidth=3, label="simulated plant, with sensor noise")
    upper.plot(time, simulated, linewidth=1, label=f"model of {model.links} links, in free run")
    upper.axvspan(0, time[score.warmup], color="0.93", zorder=0, label="warm-up")
    upper.set(ylabel="position (mm)")
    lower.step(time, test.u, where="post", color="0.3", linewidth=1)
    lower.set(xlabel="time (s)", ylabel="drive (V)", xlim=(0, time[-1]))
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(folder / "plot.png", dpi=120)
    return f"{describe(model)}\n\nOn a second run, which the model has not seen:\n{score}"
