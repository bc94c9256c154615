"""A model as HTML: its view in a notebook, and the parts of that view that the report shows too."""

from collections.abc import Sequence

import numpy as np

from tinysid.display.labels import titled
from tinysid.display.page import number, percent, render
from tinysid.display.wiring import wiring
from tinysid.model.describe import facts
from tinysid.model.equations import equations
from tinysid.model.simulator import Simulator

VIEW_EQUATIONS = 20_000  # characters


def notebook_view(model: Simulator) -> str:
    values = {
        "facts": fact_table(model),
        "equations": first_equations(model, VIEW_EQUATIONS),
        "wiring": wiring(model.network),
    }
    return render("model.html", **values)


def fact_table(model: Simulator) -> dict[str, Sequence[str]]:
    known, summary = facts(model), model.summary
    units = ", ".join(f"{count} {kind}" for kind, count in known["units"].items())
    held, shown = summary.held_error, number if model.labels else percent
    lines = {
        "Model": summary.description,
        "Inputs": ", ".join(titled(signal, 200) for signal in model.inputs) or "none",
        "Not used": ", ".join(known["unused_inputs"]),
        "Outputs": ", ".join(titled(signal, 200) for signal in model.outputs),
        "Sample time": model.sample_time and f"{model.sample_time:g} s",
        "Size": f"{model.links:,} links; units: {units}" + f"; {known['states']} delayed values" * (not model.static),
        "Training": summary.rows and f"{summary.rows:,} rows; {summary.stop}",
        "Held back": held is not None and f"{'log loss' if model.labels else 'error'} {shown(held)}",
        "Why": summary.reasons,
        "Warnings": summary.warnings,
    }
    return {name: text if isinstance(text, tuple) else [str(text)] for name, text in lines.items() if text}


def first_equations(model: Simulator, most: int) -> list[str]:
    lines = equations(model, 5)  # type: ignore[arg-type, unused-ignore]
    kept = int(np.searchsorted(np.cumsum([len(line) for line in lines]), most))
    return lines[:kept] + [f"… and {len(lines) - kept:,} more, which `tinysid show` prints"] * (kept < len(lines))
