"""From the options of `Model.online`, and any checkpoint, to the filters that they ask for."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tinysid.errors import OptionError
from tinysid.model.checkpoint import MOST_COUNT, MOST_DELAY
from tinysid.model.learning import adaptation_of
from tinysid.model.live_filters import LiveFilters, M
from tinysid.model.resuming import restore

STEP_SIZE = 0.1  # of the delta rule, which is stable from 0 to 2
MOST_RATE = 1e9


def filters_for(
    model: M,
    delay: int,
    rule: str | None,
    weights: str | Sequence[str] | None,
    rate: float | None,
    step_size: float | None,
    *,
    reference: bool,
) -> LiveFilters[M]:
    """Under other weights or another rule than a checkpoint's, learning starts afresh from the present weights."""
    _check_options(delay, rule, rate, step_size)
    adaptation = adaptation_of(model, weights)
    saved = adaptation.checkpoint
    saved_step_size = saved.step_size if saved else 0.0
    if rule == "kalman":
        step_size = 0.0
    elif step_size is None:
        step_size = saved_step_size or (STEP_SIZE if rule == "delta" else 0.0)
    if bool(step_size) != bool(saved_step_size):
        saved = None

    if saved:
        fitted = model.network.weight.copy()
        fitted[adaptation.links] = saved.fitted
        model = replace(model, network=model.network.with_weights(fitted))
    drift = [value * (rate or 1.0) for value in adaptation.drift]
    adaptation = adaptation.model_copy(update={"drift": drift, "checkpoint": None})
    filters = LiveFilters(model, adaptation, int(delay), float(step_size), reference=reference)
    if saved:
        restore(filters, saved)
    return filters


def check_warmup(warmup: int) -> None:
    if not isinstance(warmup, int | np.integer) or not 0 <= warmup <= MOST_COUNT:
        raise OptionError(f"The warm-up is a whole number of rows, 0 or more, not {warmup!r}")


def _check_options(delay: int, rule: str | None, rate: float | None, step_size: float | None) -> None:
    if not isinstance(delay, int | np.integer) or not 0 <= delay <= MOST_DELAY:
        raise OptionError(f"The delay is a whole number of rows from 0 to {MOST_DELAY:,}, not {delay!r}")
    if rule not in (None, "kalman", "delta"):
        raise OptionError(f"The rule is 'kalman' or 'delta', not {rule!r}")
    if rate is not None and (rule == "delta" or step_size is not None or not 1 / MOST_RATE <= rate <= MOST_RATE):
        raise OptionError("The rate goes with the Kalman rule, and is a factor from 1e-9 to 1e9")
    if step_size is not None and (rule == "kalman" or not 0 < step_size < 2):
        raise OptionError("The step size goes with the delta rule, and lies between 0 and 2")
