"""The wiring diagram. Units stand in columns by their place in a step; a crowd of like units is drawn as one."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from tinysid.arrays import Floats, Ints
from tinysid.display.drawing import BLUE, GREY, INK, ORANGE, WIDTH, Plot, short, styled
from tinysid.network.kinds import Kind, is_computed, is_nonlinear
from tinysid.network.network import Network

MOST_IN_COLUMN, MOST_COLUMNS, MOST_ARROWS = 14, 9, 160
MOST_LABELLED = 14  # delayed arrows
ROW = 0.46  # inches
INPUT, LINEAR, NONLINEAR, OUTPUT = "#e4e8ed", "#ffffff", "#fdf0cf", "#cfe6f5"  # the fills of the boxes


class Arrow(NamedTuple):
    """From one box to another."""

    tail: int
    head: int
    delayed: bool


@styled
def wiring(network: Network) -> Plot:
    """Links from the constant are left out. A heavier arrow stands for larger weights, in scaled units."""
    box, columns = _boxes(network)
    arrows = _arrows(network, box)
    counts = np.bincount(columns)
    height = max(ROW * counts.max(), 1.6) + 0.9
    rank = np.array([np.sum(columns[:index] == column) for index, column in enumerate(columns)])
    x = 1 + (WIDTH - 2) * columns / max(columns.max(), 1)
    places = x + 1j * (0.25 + (height - 0.75) * (1 - (rank + 0.5) / counts[columns]))

    figure = Plot(figsize=(WIDTH, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, WIDTH), ylim=(0, height))
    axes.set_axis_off()
    sizes = np.array([np.linalg.norm(network.weight[links]) for links in arrows.values()])
    widths = 0.35 + 1.3 * np.sqrt((sizes / (np.quantile(sizes, 0.9) + 1e-300)).clip(0, 1)) if arrows else []
    curves = [_curve(places[tail], places[head], delayed, height) for tail, head, delayed in arrows]
    colours = [ORANGE if arrow.delayed else BLUE for arrow in arrows]
    for lines in (curves, [_arrowhead(curve) for curve in curves]):
        points = [np.column_stack([line.real, line.imag]) for line in lines]
        axes.add_collection(LineCollection(points, colors=colours, linewidths=widths, alpha=0.65), autolim=False)
    if sum(arrow.delayed for arrow in arrows) <= MOST_LABELLED:
        for curve, links in zip(curves, arrows.values(), strict=True):
            if (delays := np.unique(network.delay[links])).any():
                text = ", ".join(map(str, delays)) if len(delays) < 4 else f"{delays[0]}…{delays[-1]}"
                at, backing = curve[7], {"color": "white", "pad": 0.8}
                axes.text(at.real, at.imag, text, color=ORANGE, size=7.5, ha="center", va="center", bbox=backing)
    for index, at in enumerate(places):
        text, fill = _label(network, np.flatnonzero(box == index))
        frame = {"boxstyle": "round,pad=0.35", "facecolor": fill, "edgecolor": GREY, "linewidth": 0.7}
        axes.text(at.real, at.imag, text, color=INK, size=8, ha="center", va="center", bbox=frame)
    keys = [Line2D([], [], color=colour) for colour in (BLUE, ORANGE)]
    if network.delay.any():
        figure.legend(keys, ["same step", "delayed (by so many steps)"], loc="upper right", ncols=2, borderaxespad=0)
    return figure


def _layers(network: Network) -> Ints:
    """The longest chain of same-step links into each unit. The outputs come last."""
    layers = is_computed(network.kinds).astype(np.int64)
    for source, target in np.column_stack([network.source, network.target])[network.delay == 0].tolist():
        layers[target] = max(layers[target], layers[source] + 1)
    layers[network.outputs] = np.delete(layers, network.outputs).max() + 1
    return layers


def _boxes(network: Network) -> tuple[Ints, Ints]:
    """Each unit's box (−1 if it is not drawn) and each box's column, in the finest grouping that stays legible."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    units, layers, kinds = np.arange(len(network.kinds)), _layers(network), network.kinds
    is_input, is_output = kinds == Kind.INPUT, np.isin(units, network.outputs)
    drawn = is_computed(kinds) | (is_input & np.isin(units, network.source))
    inner = is_computed(kinds) & ~is_output
    within = inner[network.source] & inner[network.target]
    graph = coo_array((np.ones(within.sum()), (network.source[within], network.target[within])), (len(units),) * 2)
    member = connected_components(graph, directed=False)[1]  # such as one net of an ensemble
    apart = np.zeros_like(units)  # inputs and outputs get a box each, unless they are too many
    for side in (is_input, is_output):
        if np.sum(side & drawn) <= MOST_IN_COLUMN:
            apart[side] = units[side]
    depth = layers[inner].max(initial=1)
    folded = np.where(inner, 1 + (layers - 1) * min(depth, MOST_COLUMNS - 4) // depth, layers)
    # From fine to coarse: a box for each unit, then fewer columns, then a box for each member, then for each kind.
    for column, group in ((layers, units), (folded, units), (folded, member), (folded, 0)):
        keys = np.column_stack([column, np.where(inner, group, apart), np.where(is_output, 0, kinds)])
        distinct, box = np.unique(keys[drawn], axis=0, return_inverse=True)
        boxes, columns = np.full(len(units), -1), np.unique(distinct[:, 0], return_inverse=True)[1]
        boxes[drawn] = box.ravel()
        roomy = np.bincount(columns).max() <= MOST_IN_COLUMN and columns.max() < MOST_COLUMNS
        if roomy and len(_arrows(network, boxes)) <= MOST_ARROWS:
            break
    return boxes, columns


def _arrows(network: Network, box: Ints) -> dict[Arrow, list[int]]:
    arrows = defaultdict(list)
    ends = zip(box[network.source].tolist(), box[network.target].tolist(), (network.delay > 0).tolist(), strict=True)
    for link, arrow in enumerate(map(Arrow._make, ends)):
        if arrow.tail >= 0:
            arrows[arrow].append(link)
    return arrows


def _curve(tail: complex, head: complex, delayed: bool, height: float) -> Floats:
    """Points as complex numbers. An arrow bows to its left, which parts it from one that comes back."""
    t = np.linspace(0, 1, 19)
    if tail == head:
        return tail + 0.2 + 0.13j + 0.13 * np.exp(1j * np.pi * (1.25 - 2 * t))
    bow = 0.3 if tail.real == head.real else 0.13 if delayed else 0.06
    middle = (tail + head) / 2 + 1j * (head - tail) * bow
    middle = complex(middle.real, np.clip(middle.imag, 0, height - 0.2))
    return (1 - t) ** 2 * tail + 2 * t * (1 - t) * middle + t**2 * head


def _arrowhead(curve: Floats) -> Floats:
    back = 0.09 * (curve[11] - curve[12]) / abs(curve[11] - curve[12])
    return curve[12] + back * np.array([np.exp(0.45j), 0, np.exp(-0.45j)])


def _label(network: Network, units: Ints) -> tuple[str, str]:
    """The text and the fill of the box for these units."""
    kind = Kind(Counter(network.kinds[units].tolist()).most_common(1)[0][0])
    if units[0] in network.outputs:
        plural, fill, longest = "outputs", OUTPUT, 22
    elif kind == Kind.INPUT:
        plural, fill, longest = "inputs", INPUT, 22
    else:
        plural, fill, longest = kind.label, NONLINEAR if is_nonlinear(kind) else LINEAR, 10
    if len(units) > 1:
        return f"{len(units)} {plural}", fill
    name = short(network.names[units[0]], longest)
    return name if kind in (Kind.INPUT, Kind.LINEAR) else f"{name}: {kind.label}", fill
