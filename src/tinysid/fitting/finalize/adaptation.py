"""Choosing how fast a model should adapt, by replaying part of its training log at several rates."""

import functools
from collections.abc import Callable

import numpy as np

from tinysid.arrays import Floats, Ints
from tinysid.filtering.loop import runner
from tinysid.model.adaptation import Adaptation
from tinysid.model.learning import GENTLE, LATE_ROWS, QUIETEST, adaptive_filter, default_links, leverage
from tinysid.model.model import Model
from tinysid.training.losses import softmax
from tinysid.training.objective import Objective
from tinysid.training.result import Trained

REPLAY_WORK = 2e7  # multiply-adds in one replay; for a table, whose drift shows slowly, for each 10,000 of its rows
MOST_TRIED = 64  # weights; a sample of a larger set shows the rate that suits them all
FEWEST_ROWS, MOST_ROWS = 500, 10_000
SLOWEST, FASTEST = -6, 6  # powers of ten about the gentle rate
PREMIUM = 0.015  # where the log does not drift, a tenfold rate is worth this share of the error
CLEAR_GAIN = 0.1


def choose_adaptation(model: Model, trained: Trained, objective: Objective) -> Adaptation | None:
    network, samples = model.network, objective.samples
    links, tried = default_links(network), default_links(network, MOST_TRIED)
    if not len(links):
        return None
    segment = int(np.argmax(np.diff(objective.edges)))
    first, stop = objective.segments[segment]
    slots, state = network.plan.dynamic, objective.states(network, trained.starts)[segment]
    work = (len(tried) + slots) ** 2 * (2 + min(slots, 4)) + (40 if slots else 2) * network.link_count
    count = int(
        np.clip(REPLAY_WORK * (max(len(samples) / 1e4, 1) if model.static else 1) / work, FEWEST_ROWS, MOST_ROWS)
    )
    u, y = (signal[first : min(stop, first + count)] for signal in (samples.u, samples.y))
    probe = np.ascontiguousarray(samples.u[:: len(samples) // 1000 + 1] if model.static else u)
    errors = _replayer(model, u, y, state)

    unmoved = Adaptation(links=[], drift=[])
    frozen = errors(unmoved, 0)
    variance = 1.0 if model.labels else np.exp(2 * _loss(frozen))
    disturbance = _disturbance(frozen, model) if model.static and not model.labels else []
    moving = np.union1d(links, tried)
    gentle = GENTLE / len(tried) * variance / leverage(network, moving, probe, state, objective.whitening)

    def at(power: float, links: Ints = tried) -> Adaptation:
        drift = gentle[np.searchsorted(moving, links)] * (10**power / len(links))
        return Adaptation(links=links.tolist(), drift=drift.tolist(), disturbance=disturbance)

    loss = functools.cache(lambda power: _loss(errors(at(power), 0)))
    prompt = _best_power(loss, _loss(frozen), 0, FASTEST)
    if model.static and prompt <= 1 and loss(prompt) > _loss(frozen):  # with no drift to follow, lateness costs nothing
        return at(prompt, links)
    late = _best_power(
        lambda power: _loss(errors(at(power), LATE_ROWS)), _loss(errors(unmoved, LATE_ROWS)), min(prompt, 1), prompt
    )
    if not model.static:  # fast weights can chase a model's own error one step ahead, and spoil its free run
        prompt = min(prompt, max(late, 0) + 1)
    return at(prompt, links).model_copy(update={"late": 10.0 ** (late - prompt)})


def _replayer(model: Model, u: Floats, y: Floats, state: Floats) -> Callable[[Adaptation, int], Floats]:
    """A function that gives the error at each row and output; for a classifier, the root of each row's log loss."""
    raw_u = np.ascontiguousarray(model.input_scaling.undo(u))
    raw_y = np.ascontiguousarray(y if model.labels else model.output_scaling.undo(y))

    def errors(adaptation: Adaptation, delay: int) -> Floats:
        replay, out = adaptive_filter(model, adaptation, delay), np.empty((len(y), y.shape[1] + 2))
        replay.state[:] = replay.start[:] = state
        replay.joint[: len(replay.heads)] = 0  # training has found the start
        runner(replay)(raw_u, raw_y, True, out)
        if model.labels:
            return np.sqrt(np.abs(np.log((y * softmax(out[:, :-2])).sum(axis=1, keepdims=True).clip(1e-15, 0.99))))
        return y - model.output_scaling.apply(out[:, :-2])

    return errors


def _loss(errors: Floats) -> float:
    """The logarithm of each output's RMSE, averaged."""
    counts = (~np.isnan(errors)).sum(axis=0)
    return float(np.mean(np.log(np.nansum(np.square(errors), axis=0) / np.maximum(counts, 1) + QUIETEST)) / 2)


def _best_power(loss: Callable[[float], float], unmoved: float, start: float, most: float) -> float:
    """Walk to the best rate if adapting clearly pays, and else to the fastest rate that costs next to nothing."""
    loss = functools.cache(loss)

    def walk(power: float, step: float, worth: float) -> float:
        """`worth` is the rise in loss that a tenfold rate may cost. A fast rate must beat not adapting at all."""
        after = power + step
        allowed = SLOWEST <= after <= most and (after <= max(start, 0.5) or loss(after) < unmoved - PREMIUM)
        return walk(after, step, worth) if allowed and loss(after) - worth * step < loss(power) else power

    power = walk(walk(start, 1, PREMIUM), -1, PREMIUM)
    worth = -PREMIUM / 2 if loss(power) < unmoved - CLEAR_GAIN else PREMIUM
    for step in (-1, 0.5, -0.5):
        power = walk(power, step, worth)
    while power > SLOWEST and loss(power) > unmoved + 3 * PREMIUM:
        power -= 1
    return power


def _disturbance(errors: Floats, model: Model) -> list[float]:
    """A passing offset for each output, as large as its errors follow one another; none if they hardly do."""
    errors = np.nan_to_num(errors)
    follows = (errors[1:] * errors[:-1]).sum(axis=0) / (np.square(errors).sum(axis=0) + len(errors) * QUIETEST)
    clear = follows > max(0.3, 4 / np.sqrt(len(errors)))
    return (1.5 * clear * follows**2 * model.noise.measurement).tolist() if clear.any() else []
