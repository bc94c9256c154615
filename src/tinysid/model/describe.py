"""A model's size and story, for people and for programs."""

from collections import Counter
from typing import Any

from tinysid.model.simulator import Simulator
from tinysid.network.kinds import Kind


def facts(model: Simulator) -> dict[str, Any]:
    network = model.network
    kinds = Counter(Kind(kind).name.lower() for kind in network.kinds if kind > Kind.CONSTANT)
    return {
        "links": model.links,
        "trainable_links": len(network.trainable),
        "units": dict(kinds),
        "states": len(network.plan.slots),
        "inputs": model.input_names,
        "unused_inputs": [name for index, name in enumerate(model.input_names) if index not in network.source],
        "outputs": model.output_names,
        "labels": model.labels,
        "sample_time": model.sample_time,
        **model.summary.model_dump(exclude={"history", "fingerprints"}),
    }


def describe(model: Simulator) -> str:
    known, summary = facts(model), model.summary
    units = ", ".join(f"{count} {kind}" for kind, count in known["units"].items())
    measure = "log loss" if model.labels else "error" if model.static else "free-run error"

    def shown(error: float) -> str:
        return f"{error:.3g}" if model.labels else f"{100 * error:.3g}%"

    errors = {
        "this model": summary.held_error,
        "linear model": summary.linear_error,
        "constant": summary.baseline_error,
    }
    held = "; ".join(f"{name} {shown(error)}" for name, error in errors.items() if error is not None)
    lines = {
        "Model": summary.description,
        "Signals": f"{', '.join(model.input_names) or 'no input'} -> {', '.join(model.output_names)}",
        "Unused": ", ".join(known["unused_inputs"]),
        "Sample time": model.sample_time and f"{model.sample_time:g} s",
        "Size": f"{model.links} links; units: {units}; {known['states']} delayed values",
        "Training": summary.training_error is not None and f"{summary.stop}; {measure} {shown(summary.training_error)}",
        "Held back": summary.held_error is not None and f"{measure} of {held}",
        "Why": ("\n" + 13 * " ").join(summary.reasons),
    }
    return "\n".join(f"{name + ':':<13}{text}" for name, text in lines.items() if text)
