"""A live model run beside its frozen twin, with a running account of both."""

from typing import Any

import numpy as np

from tinysid.model.learning import signal_table
from tinysid.model.live import DRIFTING
from tinysid.model.model import Model
from tinysid.model.signals import measurements
from tinysid.wording import counted

EVENTS = {
    "missing": ("measured value", "missing"),
    "outliers": ("outlier", "skipped or damped"),
    "bad_inputs": ("row", "with a missing or absurd input, not learnt from"),
    "outside": ("row", "with an input outside the training range"),
    "restarts": ("restart", "from the fitted weights"),
}


class Comparison:
    """Both see the same measurements, and both correct their state. Memory does not grow with the rows."""

    def __init__(self, model: Model, delay: int, warmup: int, **options: Any) -> None:
        self.model, self.warmup, self.unscored = model, warmup, warmup
        self.live, twin = (model.online(delay, warmup=warmup, **options) for _ in range(2))
        self.twin = twin.as_baseline()
        self.before = self.live.counts
        self.limits = signal_table(model)[len(model.inputs) :]
        self.losses, self.scored = np.zeros((2, len(model.outputs))), np.zeros(len(model.outputs))
        self.rows, self.drifting, self.first_drift = 0, 0, 0

    def restart(self, warmup: int | None = None) -> None:
        """Start another run, with this warm-up or else the last one."""
        self.warmup = self.unscored = self.warmup if warmup is None else warmup
        for one in (self.live, self.twin):
            one.restart(self.warmup)

    def run(self, u: Any, y: Any) -> np.ndarray:
        """The live model's predictions, and then its signals for drift and for inputs outside the training range."""
        out, frozen = self.live.run(u, y, signals=True), self.twin.run(u, y)
        first, self.unscored = self.unscored, max(self.unscored - len(out), 0)
        measured, both = measurements(self.model, y)[first:], np.stack([out[first:, :-2], frozen[first:]])
        scaled = (measured - self.limits["offset"]) / self.limits["scale"]
        known = (self.limits["least"] < scaled) & (scaled < self.limits["most"])
        if self.model.labels:
            known, losses = known[:, :1], (both.argmax(axis=2) != measured.argmax(axis=1))[..., None]
        else:
            losses = np.square((both - np.where(known, measured, both)) / self.limits["scale"])
        self.losses += (losses * known).sum(axis=1)
        self.scored += known.sum(axis=0)
        drifting = np.flatnonzero(out[:, -2] > DRIFTING)
        if len(drifting) and not self.drifting:
            self.first_drift = self.rows + int(drifting[0]) + 1
        self.rows, self.drifting = self.rows + len(out), self.drifting + len(drifting)
        return out

    def summary(self, malformed: int = 0) -> str:
        counts = {name: count - self.before[name] for name, count in self.live.counts.items()}
        lines = [f"{counted(self.rows, 'row')}, {counted(len(self.live.weights), 'weight')} adapted"]
        lines += [f"  {counted(malformed, 'malformed row')} skipped"] * bool(malformed)
        lines += [f"  {counted(counts[name], noun)} {rest}" for name, (noun, rest) in EVENTS.items() if counts[name]]
        if self.drifting:
            lines.append(f"  drift signalled on {counted(self.drifting, 'row')}, first at row {self.first_drift:,}")
        means = self.losses / np.maximum(self.scored, 1)
        for signal, (adapted, frozen), count in zip(self.model.outputs, means.T, self.scored, strict=True):
            if not count:
                lines.append(f"{signal.name}: no measurement to learn from or to score")
            elif self.model.labels:
                lines.append(f"{signal.name}: accuracy {1 - adapted:.1%} adapted, {1 - frozen:.1%} frozen")
            else:
                adapted, frozen = np.sqrt([adapted, frozen]) * signal.scale
                lines.append(f"{signal.name}: RMSE {adapted:.4g} adapted, {frozen:.4g} frozen")
        return "\n".join(lines)


Trial = Comparison
