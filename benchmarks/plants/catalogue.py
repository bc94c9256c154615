"""The named experiments, and their groups."""

from dataclasses import dataclass

from benchmarks.plants import linear, nonlinear
from benchmarks.plants.experiment import Experiment
from benchmarks.plants.signals import bump, coloured, drifting, multisine, stepping, wandering

# These are scored only at the end, to show whether a method was tuned to the others.
SET_ASIDE = (linear.drum, linear.beam, linear.room, nonlinear.vehicle, nonlinear.fermenter, nonlinear.rectifier)
SHORT_ROWS, LONG_ROWS = 300, 10_000

WANDER = {"load": wandering, "rows": 2000}
LOAD_STEPS = {"load": stepping, "load_at_input": True, "rows": 2000}
LOOP = {"closed_loop": True, "rows": 2000}
CONDITIONS = {
    "steps": {},
    "multisine": {"excitation": multisine},
    "three-records": {"rows": 350, "records": 3},
    "short": {"rows": 200},
    "bump": {"excitation": bump, "rows": 300},
    "long": {"excitation": multisine, "rows": 20_000},
    "noisy": {"noise_size": 0.2},
    "quantised": {"resolution": 0.25, "noise_size": 0.002},
    "coloured": {"noise": coloured, "noise_size": 0.2, "rows": 2000},
    "wander": WANDER,
    "large-wander": WANDER | {"load_size": 1.0},
    "long-wander": WANDER | {"rows": 10_000},
    "short-wander": WANDER | {"rows": 300, "load_size": 0.15},
    "load-steps": LOAD_STEPS,
    "drift": {"load": drifting, "load_size": 0.5, "rows": 2000},
    "loop": LOOP,
    "loop-wander": LOOP | WANDER,
    "loop-small": LOOP | WANDER | {"amplitude": 0.25, "load_size": 1.0, "noise_size": 0.08},
    "loop-load-steps": LOOP | LOAD_STEPS,
    "loop-coloured": LOOP | {"noise": coloured, "noise_size": 0.15},
    "loop-long": LOOP | WANDER | {"rows": 10_000},
    "dropouts": {"fault": "dropouts"},
    "long-dropouts": {"fault": "long dropouts"},
    "fill-values": {"fault": "fill values"},
    "input-dropouts": {"fault": "input dropouts"},
    "frozen": {"fault": "frozen output"},
    "frozen-input": {"fault": "frozen input", "excitation": multisine},
    "hung-logger": {"fault": "hung logger"},
    "spikes": {"fault": "spikes"},
    "input-spikes": {"fault": "input spikes"},
    "slow-historian": {"fault": "slow historian", "rows": 2000},
}
# A star marks those in the ten-minute comparison.
PLAN = {
    linear.oven: "steps bump* wander* large-wander load-steps drift quantised loop-wander* loop-small* loop-load-steps "
    "loop-long dropouts* hung-logger slow-historian",
    linear.exchanger: "steps short bump coloured wander short-wander long-wander load-steps* quantised* loop "
    "loop-wander* loop-small loop-load-steps* loop-coloured frozen* input-spikes fill-values",
    linear.pipeline: "steps* wander loop-wander",
    linear.spring: "multisine short* noisy coloured* drift* input-dropouts* frozen-input",
    linear.drive: "multisine* wander load-steps loop-wander loop-coloured* spikes",
    linear.ladder: "multisine three-records long coloured large-wander*",
    linear.level: "steps* wander loop-wander* loop-small",
    linear.column: "steps wander* loop-wander* long-dropouts",
    linear.levitator: "loop*",
    nonlinear.tanks: "steps* short three-records wander* loop-wander* loop-load-steps frozen dropouts",
    nonlinear.four_tanks: "steps* wander",
    nonlinear.valve: "steps* multisine drift loop loop-wander* input-spikes*",
    nonlinear.worn_valve: "steps",
    nonlinear.duffing: "steps multisine* long noisy coloured spikes",
    nonlinear.pendulum: "steps* short hung-logger*",
    nonlinear.motor: "steps* multisine loop-wander loop-coloured",
    nonlinear.furnace: "steps short* quantised load-steps loop-wander loop-load-steps* slow-historian",
    nonlinear.reactor: "steps* wander loop loop-wander* loop-long",
    nonlinear.neutraliser: "steps multisine* loop-wander long-dropouts",
    nonlinear.choke: "steps* multisine input-dropouts",
    linear.drum: "steps bump wander load-steps loop-wander loop-small frozen",
    linear.beam: "multisine short coloured drift input-spikes",
    linear.room: "steps wander quantised loop-wander loop-load-steps dropouts",
    nonlinear.vehicle: "steps short wander loop-wander hung-logger",
    nonlinear.fermenter: "steps multisine loop-wander loop-load-steps",
    nonlinear.rectifier: "steps multisine spikes",
}


@dataclass(frozen=True)
class Entry:
    experiment: Experiment
    groups: tuple[str, ...]
    quick: bool
    set_aside: bool


def _groups(experiment: Experiment) -> tuple[str, ...]:
    kind = "linear" if experiment.make_plant.__module__ == linear.__name__ else "nonlinear"
    rows = experiment.rows * experiment.records
    if experiment.fault:
        group = "faulty"
    elif experiment.make_plant is linear.levitator:
        group = "unstable"
    elif experiment.closed_loop:
        group = f"closed-loop {kind}"
    elif experiment.load or experiment.resolution or experiment.noise_size > Experiment.noise_size:
        group = f"disturbed {kind}"
    elif rows <= SHORT_ROWS:
        return ("short",)
    else:
        group = f"clean {kind}, 2% noise"
    if rows <= SHORT_ROWS:
        return (group, "short")
    return (group, "long") if rows >= LONG_ROWS else (group,)


def _entries() -> dict[str, Entry]:
    entries = {}
    for plant, conditions in PLAN.items():
        for word in conditions.split():
            condition = word.removesuffix("*")
            experiment = Experiment(plant, **CONDITIONS[condition])
            entry = Entry(experiment, _groups(experiment), quick=word != condition, set_aside=plant in SET_ASIDE)
            entries[f"{plant.__name__}/{condition}"] = entry
    return entries


CATALOGUE = _entries()
