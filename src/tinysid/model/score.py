"""How well a model does on measured records."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tinysid.arrays import Floats
from tinysid.errors import DataError, warn
from tinysid.model.ranges import outside_range
from tinysid.model.runs import MatchedRecord
from tinysid.model.simulator import Simulator
from tinysid.wording import counted

LEAST_PROBABILITY = 1e-15  # what a label that the model never saw costs in the log loss


@dataclass(frozen=True)
class Score:
    """Errors by output name, over the `rows` scored. `horizon` is None for a free run.

    `nrmse` is the RMSE over the measured standard deviation: 1 is as bad as guessing the mean. It is None for a flat
    output. A classifier has `accuracy` and `log_loss` instead.

    The model was started `starts` times (a static one never is), after a warm-up of at most `warmup` rows, and ran on
    across `pauses` short pauses. In `outside` of the scored rows, an input was outside its training range.
    """

    horizon: int | None
    warmup: int
    rows: int
    rmse: dict[str, float | None]
    nrmse: dict[str, float | None]
    accuracy: float | None = None
    log_loss: float | None = None
    starts: int = 1
    pauses: int = 0
    outside: int = 0

    @property
    def start_in_words(self) -> str:
        return starts_in_words(self.starts, self.warmup, self.pauses)

    def __str__(self) -> str:
        if self.accuracy is not None:
            lines = [f"Accuracy {self.accuracy:.1%}, log loss {self.log_loss:.4g}, on {self.rows:,} rows"]
        else:
            lines = [f"{horizon_name(self.horizon).capitalize()} error on {self.rows:,} rows{self.start_in_words}"]
        for name, rmse in self.rmse.items():
            share = "" if self.nrmse[name] is None else f" ({self.nrmse[name]:.2%} of its standard deviation)"
            lines.append(f"  {name}: not measured" if rmse is None else f"  {name}: RMSE {rmse:.4g}{share}")
        if self.outside:
            lines.append(f"An input is outside its training range in {self.outside:,} of these rows")
        return "\n".join(lines)


def starts_in_words(starts: int, warmup: int, pauses: int) -> str:
    """The end of a sentence, such as ", from 3 starts, each after a warm-up of up to 50 rows"; or nothing."""
    text = ""
    if starts > 1 or pauses:
        text += f", from {counted(starts, 'start')}"
    if warmup:
        text += ", each after a warm-up of up to " if starts > 1 else ", after a warm-up of "
        text += counted(warmup, "row")
    if pauses:
        text += f", running on across {counted(pauses, 'short pause')}"
    return text


def horizon_name(horizon: int | None) -> str:
    return "free-run" if horizon is None else f"{horizon}-step-ahead"


def score_of(
    model: Simulator, parts: Sequence[MatchedRecord], outputs: Sequence[Floats], horizon: int | None = None
) -> Score:
    """The score of the model's `outputs` for these records."""
    measured = _end_to_end([part.y[part.unscored :] for part in parts])
    modelled = _end_to_end([own[part.unscored :] for part, own in zip(parts, outputs, strict=True)])
    outside = _end_to_end([outside_range(model, part.u[part.unscored :]) for part in parts])
    known = ~np.isnan(measured)
    scored, warmup = known.any(axis=1), max(part.unscored for part in parts)
    if not scored.any():
        raise DataError(f"No measured output is left to score after a warm-up of {warmup} rows; lower the warm-up")
    if too_short := sum(0 < len(part) <= part.unscored for part in parts):
        warn(f"Nothing is left to score after the warm-up in {too_short:,} of the {counted(len(parts), 'run')}")
    pauses = sum(part.pause is not None for part in parts)
    score = Score(
        horizon,
        warmup,
        rows=int(np.count_nonzero(scored)),
        rmse={},
        nrmse={},
        starts=0 if model.static else max(len(parts) - pauses, 1),
        pauses=pauses,
        outside=int(np.count_nonzero(outside.any(axis=1) & scored)),
    )
    if model.labels:
        return _with_label_errors(score, measured[scored], modelled[scored])
    for name, wanted, got, cells in zip(model.output_names, measured.T, modelled.T, known.T, strict=True):
        if not cells.all():
            wanted, got = wanted[cells], got[cells]
        score.rmse[name] = score.nrmse[name] = None
        if len(wanted):
            score.rmse[name] = rmse = float(np.sqrt(np.mean(np.square(wanted - got))))
            score.nrmse[name] = rmse / float(wanted.std()) if np.ptp(wanted) else None
    return score


def _end_to_end(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.vstack(arrays)  # a long log is not copied


def _with_label_errors(score: Score, measured: Floats, probabilities: Floats) -> Score:
    right = measured[np.arange(len(measured)), probabilities.argmax(axis=1)]
    of_true_label = np.maximum((measured * probabilities).sum(axis=1), LEAST_PROBABILITY)
    return replace(score, accuracy=float(right.mean()), log_loss=float(-np.log(of_true_label).mean()))
