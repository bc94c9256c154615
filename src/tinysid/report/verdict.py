"""The judgement, in plain words, and the checks that it rests on."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tinysid.analysis.comparison import LEVEL, Comparison, average
from tinysid.analysis.operating import OperatingPoint
from tinysid.analysis.residuals import Correlations, Horizons
from tinysid.display.page import number, percent

Tone = Literal["good", "caution", "bad"]
CLEARLY = 0.9  # an error must be under this share of another to count as lower
CLOSE = 0.25  # an error under this share of the deviation follows the signal closely
WHOLE = 0.9  # the share of a record that was trained on is only an estimate
EXACT = 1e-6  # and one under this is rounding, whose pattern means nothing


@dataclass(frozen=True)
class Check:
    name: str
    tone: Tone
    finding: str


@dataclass(frozen=True)
class Verdict:
    """`error` and those of the baselines are RMSE over deviation, averaged over outputs; or shares of wrong labels."""

    tone: Tone
    headline: str
    text: str
    unseen: bool
    error: float
    linear_error: float | None
    constant_error: float
    checks: tuple[Check, ...]

    def __str__(self) -> str:
        doubts = [f"  {check.name}: {check.finding}" for check in self.checks if check.tone != "good"]
        return "\n".join([self.headline, self.text, *doubts])


def judge(
    comparison: Comparison, horizons: Horizons | None, correlations: Correlations | None, points: list[OperatingPoint]
) -> Verdict:
    errors, rival = comparison.errors(comparison.score), comparison.rival
    error, constant = average(errors), average(comparison.constant_errors)
    linear = average(comparison.errors(rival.score)) if rival else None
    patterned = correlations if error > EXACT else None
    found = [_data(comparison), _expected(comparison), _range(comparison), _band(comparison)]
    found += [_left_over(comparison, patterned), _stability(points), _gain(points)]
    checks = tuple(check for check in found if check)
    tone, headline = _headline(comparison, errors, linear, constant)
    text = _figures(comparison, errors, linear, constant)
    if horizons and not comparison.model.inputs and np.isfinite(error):
        tone, headline, forecast = _forecast(horizons)
        text = f"{forecast} {text}"
    if not comparison.unseen:
        part = "part of " * any(run.seen < WHOLE for run in comparison.judged)
        tone = "bad" if tone == "bad" else "caution"
        headline = f"Not a validation: the model was trained on {part}this log."
    return Verdict(tone, headline, text, comparison.unseen, error, linear, constant, checks)


def _headline(comparison: Comparison, errors: np.ndarray, linear: float | None, constant: float) -> tuple[Tone, str]:
    error, classifier = average(errors), bool(comparison.model.labels)
    if np.isnan(error):
        return "caution", "This log cannot judge the model: its outputs do not vary."
    if error >= CLEARLY * (constant if classifier else min(constant, 1)) and error:
        trivial = "guessing one label" if classifier else "a constant" if error >= CLEARLY * constant else "the mean"
        return "bad", f"The model is no better than {trivial} on this log."
    close = np.nanmax(errors) < (constant / 2 if classifier else CLOSE)
    if classifier:
        opening = f"The model labels {percent(1 - error)} of new rows correctly"
    else:
        degree = "closely" if close else "closely in some outputs" if np.nanmin(errors) < CLOSE else "roughly"
        opening = f"The model follows new data {degree}"
    tone: Tone = "good" if close else "caution"
    if linear is None or max(error, linear) < EXACT:
        return tone, opening + "."
    # Counts of wrong labels differ by chance, by about the root of their sum.
    chance = classifier and abs(error - linear) < 2 * np.sqrt((error + linear) / comparison.score.rows)
    if error < CLEARLY * linear and not chance:
        return tone, f"{opening}, and beats a linear model."
    if linear >= CLEARLY * error or chance:
        return tone, f"{opening}; a linear model does about as well."
    which = "fitted to this log " * (comparison.rival is not None and comparison.rival.hindsight)
    return "caution", f"{opening}, but a linear model {which}does better."


def _figures(comparison: Comparison, errors: np.ndarray, linear: float | None, constant: float) -> str:
    model, rival, error = comparison.model, comparison.rival, average(errors)
    rows = f"{comparison.score.rows:,} rows" + " that it has not seen" * comparison.unseen
    if np.isnan(error):
        return f"The RMSE on {rows} is in the table below."
    if model.labels:
        text = f"On {rows}, it gets {percent(error)} of the labels wrong."
    else:
        deviation = "the output's deviation" if len(errors) == 1 else "each output's deviation, on average"
        run = "On" if model.static else "In free run on"
        text = f"{run} {rows}, its error is {percent(error)} of {deviation}"
        text += f": a fit of {100 * (1 - error):.1f}%." if error < 1 else "."
        if len(errors) > 1:
            text += f" The worst is {model.output_names[np.nanargmax(errors)]}, at {percent(np.nanmax(errors))}."
    if rival:
        here = f"fitted to {rival.model.summary.rows:,} rows of this very log"
        source = here if rival.hindsight else "of the same training log"
        text += f" A linear model {source} gives {percent(linear)}."
    else:
        text += " The model is itself linear." if comparison.itself_linear else " No linear model could be run here."
    whose = "the training" if model.evidence.means else "this log's"
    return f"{text} Always answering with {whose} {'majority' if model.labels else 'mean'} gives {percent(constant)}."


def _forecast(horizons: Horizons) -> tuple[Tone, str, str]:
    """With no input a free run soon forgets the log, so the model is judged by its forecasts."""
    model, repeated = (np.array([average(row) for row in errors]) for errors in (horizons.model, horizons.last_value))
    better = horizons.steps[model < CLEARLY * np.minimum(repeated, 1)]
    text = (
        f"One step ahead its error is {percent(model[0])}, and repeating the last value gives {percent(repeated[0])}."
    )
    if not len(better):
        return "bad", "The model forecasts no better than the last value or a constant.", text
    return "good", f"The model forecasts better than the last value or a constant, to a horizon of {better[-1]}.", text


def _data(comparison: Comparison) -> Check:
    seen = [run for run in comparison.runs if run.seen]
    if not seen:
        known = bool(comparison.model.summary.fingerprints)
        finding = "No part of the training log was found here." if known else "The model does not say what it has seen."
        return Check("New data", "good" if known else "caution", finding)
    which = ", ".join(run.name for run in seen[:3]) + f" and {len(seen) - 3} more" * (len(seen) > 3)
    share = sum(run.seen * len(run.u) for run in seen) / sum(len(run.u) for run in seen)
    finding = f"The model was trained on {f'about {share:.0%} of ' * (share < WHOLE)}{which}"
    if comparison.unseen:
        return Check("New data", "caution", f"{finding}. Only the other records are scored.")
    return Check("New data", "bad", f"{finding}, so these figures flatter it. Validate it on another log.")


def _expected(comparison: Comparison) -> Check | None:
    model, score, held = comparison.model, comparison.score, comparison.model.summary.held_error
    if held is None:
        return None
    if score.log_loss is not None:
        here, finding = score.log_loss, f"The log loss is {number(score.log_loss)} here, and was {number(held)}"
    else:
        here = average(np.array(list(score.rmse.values()), dtype=np.float64) / model.output_scaling.scale)
        finding = f"The error is {percent(here)} of the training deviation here, and was {percent(held)}"
    tone: Tone = "good" if here < 2 * held + EXACT else "caution"
    return Check("As expected", tone, f"{finding} on rows held back from training.")


def _range(comparison: Comparison) -> Check | None:
    if not comparison.model.inputs:
        return None
    outside = comparison.outside[comparison.scored]
    if not outside.any():
        return Check("Input range", "good", "The inputs stay within their training range.")
    share, worst = outside.any(axis=1).mean(), comparison.model.input_names[outside.sum(axis=0).argmax()]
    who = worst if outside.any(axis=0).sum() == 1 else f"An input, most often {worst},"
    finding = f"{who} leaves its training range in {percent(share)} of the rows."
    return Check("Input range", "good" if share < 0.01 else "caution", finding)


def _band(comparison: Comparison) -> Check | None:
    if np.isnan(covered := average(comparison.coverage)):
        return None
    finding = f"The {LEVEL:.0%} band holds {percent(covered)} of the measurements."
    return Check("Interval", "good" if covered >= LEVEL - 0.1 else "caution", finding)


def _left_over(comparison: Comparison, correlations: Correlations | None) -> Check | None:
    if correlations is None or not comparison.model.inputs:
        return None
    if not correlations.suspect:
        return Check("Residuals", "good", "The errors show no marked correlation with earlier inputs.")
    (output, cause), model = correlations.suspect[0], comparison.model
    finding = (
        f"The error of {model.output_names[output]} is correlated with {model.input_names[cause]} "
        f"({correlations.peaks[output, cause]:.2f}), so the model misses some of that input's effect."
    )
    return Check("Residuals", "caution", finding)


def _stability(points: list[OperatingPoint]) -> Check | None:
    if not points:
        return None
    if unstable := [point.name for point in points if not point.stable]:
        finding = f"There is a pole outside the unit circle at these operating points: {', '.join(unstable)}."
        return Check("Stability", "caution", finding)
    apart = ", apart from an integrator" * any(point.integrates for point in points)
    return Check("Stability", "good", f"The poles at each operating point are inside the unit circle{apart}.")


def _gain(points: list[OperatingPoint]) -> Check | None:
    """A controller that is tuned on a gain of the wrong sign runs away."""
    points = [point for point in points if point.stable]
    if len(points) < 2 or not (model := points[0].model).inputs:
        return None
    gains = np.array([point.gains for point in points]) * model.input_scaling.scale
    both_ways = np.minimum(gains.max(axis=0), -gains.min(axis=0)) / model.output_scaling.scale[:, None]
    if not both_ways.max() > CLOSE:
        return None
    output, cause = np.unravel_index(both_ways.argmax(), both_ways.shape)
    finding = (
        f"The steady gain from {model.input_names[cause]} to {model.output_names[output]} changes sign between "
        "operating points. Check that the plant's does."
    )
    return Check("Gain", "caution", finding)
