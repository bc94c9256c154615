"""Gradient descent as the user meets it: its options, and advice on how it ended."""

from dataclasses import fields, replace

from tinysid.errors import DivergenceError
from tinysid.fitting.options import Options
from tinysid.training.descent import Schedule
from tinysid.training.result import Stop, Trained

ADVICE = {
    Stop.OSCILLATING: "Training is oscillating: the error goes up and down. Lower --step-size or use --step-rule bold.",
    Stop.STALLED: "Training stalled above the tolerance. Raise --step-size, use --step-rule bold, or enlarge the net.",
}


def schedule_of(options: Options, default: Schedule) -> Schedule:
    """The options for gradient descent, where they are given."""
    names = [entry.name for entry in fields(Schedule)]
    return replace(default, **{name: value for name, value in options.changed.items() if name in names})


def advice_on(trained: Trained, schedule: Schedule) -> tuple[str, ...]:
    """Warnings about how gradient descent ended. Divergence is an error."""
    if trained.stop == Stop.DIVERGED:
        raise DivergenceError(
            f"Training diverged at epoch {len(trained.history) - 1} with a step of {schedule.step_size:g}. "
            "Lower --step-size, or use --step-rule bold."
        )
    return (ADVICE[trained.stop],) if trained.stop in ADVICE else ()
