"""Plots of a model by itself: its dynamics, and how it was trained."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from tinysid.analysis.operating import OperatingPoint, step_rows, step_size
from tinysid.arrays import Floats, Ints
from tinysid.display.drawing import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    ORANGE,
    Plot,
    legend,
    logarithmic,
    panels,
    short,
    styled,
    thinned,
)
from tinysid.model.describe import stored_error_name
from tinysid.model.dynamics import ON_CIRCLE
from tinysid.model.model import Model
from tinysid.report.captions import time_unit, titled
from tinysid.report.log_plots import LEAST_ERROR

MOST_INPUTS = 3
FREQUENCIES = 160
LOWEST_PHASE = -630  # dead time takes the phase down without end
SETTLED = 0.02  # of the largest response
FEWEST_ROWS = 15  # of a step response
FASTEST_POLE = 1e-3  # one nearer to 0 is a plain delay, and no mode


class Look(NamedTuple):
    colour: str
    dashes: str
    marker: str


LOOKS = {
    "low": Look(BLUE, "-", "x"),
    "middle": Look(GREEN, "--", "+"),
    "high": Look(ORANGE, "-.", "1"),
    "rest": Look(BLUE, "-", "x"),
}


def _strongest_inputs(points: list[OperatingPoint]) -> Ints:
    """Those whose range moves some output most, at the frequency where it does."""
    model = points[0].model
    sizes = np.max([np.abs(point.response(_angles(points)[::16])) for point in points], axis=(0, 1))
    sizes = (sizes / model.output_scaling.scale[:, None]).max(axis=0) * model.input_scaling.scale
    order = np.argsort(-sizes, kind="stable")[:MOST_INPUTS]
    return np.sort(order[(sizes[order] > 0) | (order == order[0])])


def _angles(points: list[OperatingPoint]) -> Floats:
    """In radians a sample: from a decade below the slowest pole, to just under half the sampling rate."""
    return np.geomspace(np.clip(0.6 / step_rows(points), 1e-6, 0.01), 0.999 * np.pi, FREQUENCIES)


def _style(point: OperatingPoint, inputs: Ints, index: int) -> dict[str, Any]:
    """With several inputs, colour tells the input and dashes the operating point."""
    look = LOOKS[point.name]
    if len(point.model.inputs) == 1:
        return {"color": look.colour, "linestyle": look.dashes, "label": point.name}
    label = f" {short(point.model.input_names[index], 12)}, {point.name}"
    return {"color": COLOURS[inputs.tolist().index(index)], "linestyle": look.dashes, "label": label}


def _hertz(model: Model) -> str:
    return "Hz" if model.sample_time else "cycles a sample"


@styled
def steps(points: list[OperatingPoint], outputs: Ints) -> Plot:
    """Per unit of a lone input; for several, whose units differ, per step."""
    model, inputs, rows = points[0].model, _strongest_inputs(points), step_rows(points)
    figure, all_axes = panels(len(outputs), min(len(outputs), 2), 1.9 if len(outputs) < 3 else 1.3)
    sizes = [1 if len(model.inputs) == 1 else step_size(signal) for signal in model.inputs]
    lines = list(product(inputs, points))
    responses = np.array([point.step(index, rows) * sizes[index] for index, point in lines])
    for axes, output in zip(all_axes, outputs, strict=True):
        curves = responses[:, :, output]
        # Most responses settle long before the slowest pole has.
        moving = np.abs(curves - curves[:, -1:]) > SETTLED * np.fmax.reduce(np.abs(curves), axis=None)
        shown = max(int(1.3 * np.flatnonzero(moving.any(axis=0)).max(initial=0)), FEWEST_ROWS)
        step, unit = time_unit(model.sample_time, min(shown, rows))
        axes.set(title=f"Step response of {titled(model.outputs[output], 24)}", xlabel=f"time ({unit})")
        for (index, point), curve in zip(lines, curves[:, :shown], strict=True):
            line = thinned(step * np.arange(-1, len(curve)), np.append(0, curve), 400)
            axes.plot(*line, **_style(point, inputs, index))
    return legend(figure)


@styled
def bode(points: list[OperatingPoint], outputs: Ints) -> Plot:
    model, inputs, angles = points[0].model, _strongest_inputs(points), _angles(points)
    figure, all_axes = panels(2 * len(outputs), 2, 1.9 if len(outputs) == 1 else 1.2)
    frequencies, network = angles / (2 * np.pi * (model.sample_time or 1)), model.network
    responses = [point.response(angles) for point in points]
    for output, gain, phase in zip(outputs, all_axes[::2], all_axes[1::2], strict=True):
        gain.set(title=f"Gain to {short(model.output_names[output])}", ylabel="dB")
        phase.set(title="Phase", ylabel="degrees")
        for index, (point, response) in product(inputs, zip(points, responses, strict=True)):
            style = _style(point, inputs, index)
            if (curve := response[:, output, index]).all():
                # The known delay turns too fast to unwrap, so it is taken out first.
                lag = angles * network.delay[network.source == index].min()
                turned = np.degrees(np.unwrap(np.angle(curve * np.exp(1j * lag))) - lag)
                if turned[0] > 100:  # a negative gain starts at −180 degrees, not at +180
                    turned -= 360
                gain.plot(frequencies, 20 * np.log10(np.abs(curve)), **style)
                phase.plot(frequencies, np.where(turned > LOWEST_PHASE, turned, np.nan), **style)
        for axes in (gain, phase):
            axes.set(xlim=frequencies[[0, -1]], xlabel=f"frequency ({_hertz(model)})")
            logarithmic(axes, "x")
    return legend(figure)


@styled
def poles(points: list[OperatingPoint]) -> Plot:
    figure, (plane, modes) = panels(2, 2, 2.45, (3.4, 6.6))
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 120))
    plane.plot(circle.real, circle.imag, color=GREY, linewidth=0.8)
    reach = 1.1 * max(np.abs(point.poles).max(initial=1) for point in points)
    plane.set(title="Poles", xlabel="real", ylabel="imaginary", xlim=(-reach, reach), ylim=(-reach, reach))
    step = points[0].model.sample_time
    modes.set(xlabel=f"natural frequency ({_hertz(points[0].model)})", ylabel="damping ratio")
    least_damping = 0 if all(point.stable for point in points) else -1
    modes.set(title="The same poles as modes", ylim=(least_damping - 0.05, 1.08))
    for point in points:
        look = LOOKS[point.name]
        style: dict[str, Any] = {"color": look.colour, "marker": look.marker, "linestyle": "", "markersize": 7}
        plane.plot(point.poles.real, point.poles.imag, label=point.name, **style)
        rates = np.log(point.poles[(np.abs(point.poles) > FASTEST_POLE) & (np.abs(point.poles - 1) > ON_CIRCLE)])
        modes.plot(np.abs(rates) / (2 * np.pi * (step or 1)), -rates.real / np.abs(rates), **style)
    if any(len(line.get_xydata()) for line in modes.lines):  # type: ignore[arg-type]
        modes.margins(x=0.15)
        logarithmic(modes, "x")
    return legend(figure)


@styled
def training(model: Model) -> Plot:
    """The training curve and the pruning path, whichever the model has."""
    summary = model.summary
    scale, measure = (1, stored_error_name(model)) if model.labels else (100, f"{stored_error_name(model)} (%)")
    has_curve = len(summary.history) > 1
    count = 2 if has_curve and summary.path else 1
    figure, axes = panels(count, count, 1.9)
    if has_curve:
        curve = np.maximum(scale * np.array(summary.history), LEAST_ERROR)
        axes[0].plot(*thinned(np.arange(len(curve), dtype=float), curve), color=BLUE, label="training")
        axes[0].set(title="Training curve", xlabel="recorded step", ylabel=measure)
        logarithmic(axes[0], "y")
    if summary.path:
        links, errors = np.array(
            sorted((point.links, max(scale * point.error, LEAST_ERROR)) for point in summary.path)
        ).T
        axes[-1].plot(links, errors, "o-", color=GREEN, markersize=3, label="pruning path")
        axes[-1].axvline(model.links, color=ORANGE, linestyle="--", label="this model's size")
        axes[-1].set(title="Error against size", xlabel="links", ylabel=measure)
        logarithmic(axes[-1], "y")
    return legend(figure)
