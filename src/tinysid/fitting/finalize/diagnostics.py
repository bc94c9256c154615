"""What a log in time cannot teach, or teaches wrongly: poor excitation, feedback, instability, a mere random walk."""

import numpy as np

from tinysid.arrays import Floats, Ints
from tinysid.data.gaps import interpolated
from tinysid.training.linear_start import ridge
from tinysid.training.samples import Samples

MOST_ROWS = 6000


def poor_excitation(samples: Samples) -> list[str]:
    """A warning for each input whose power lies at one frequency."""
    found = []
    for index in samples.usable:
        shares = [_peak_share(samples.u[first:stop, index][:100_000]) for first, stop in samples.records[:3]]
        if min(shares) > 0.98:
            found.append(
                f"Poor excitation: the input {samples.inputs[index]!r} is nearly a single sine, so the model holds at "
                "that frequency only. Log steps, a sweep or noise."
            )
    return found


def _peak_share(column: Floats) -> float:
    power = np.abs(np.fft.rfft((column - column.mean()) * np.hanning(len(column)))) ** 2
    peak = int(power.argmax())
    return float(power[peak - 2 : peak + 3].sum() / power.sum()) if peak > 2 else 0.0  # a step peaks lower than that


def feedback(samples: Samples, modelled: Floats) -> list[str]:
    """A warning if past errors of the model help to foretell an input, which only feedback can bring about.

    The input's own past and the modelled outputs are allowed for, since an open-loop input may be foretold by those.
    """
    lags = int(np.clip(len(samples) / 15 / (len(samples.usable) + 2 * samples.y.shape[1]), 0, 8))
    rows = _rows_with_past(samples, lags)
    rows = rows[np.isfinite(_past(modelled, rows, lags)).all(axis=1)]
    if lags < 2 or len(rows) < 60 or not len(samples.usable):
        return []
    if not np.nanmean(np.square(samples.y - modelled)) > 0.05**2:  # so small a disturbance biases nothing
        return []
    u = samples.u[:, samples.usable]
    known = np.column_stack([_past(u, rows, lags), _past(modelled, rows, lags), np.ones(len(rows))])
    measured = np.hstack([known, _past(interpolated(samples.y), rows, lags)])
    without, given = (
        np.square(u[rows] - x @ ridge(x, u[rows])).sum(axis=0) / (len(x) - x.shape[1]) for x in (known, measured)
    )
    fed = samples.usable[(given < (0.93 - 20 / len(rows)) * without) & (without > 1e-5)]
    if not len(fed):
        return []
    return [
        f"The log looks closed-loop: {', '.join(repr(samples.inputs[index]) for index in fed)} follows earlier "
        "outputs. A free-run fit can then be biased; check it on a log with the loop open or a changing set point."
    ]


def unstable_pole(samples: Samples) -> float | None:
    """The growth in a step, if linear one-step models of several orders all find that the plant is unstable."""
    y, u, radii = interpolated(samples.y), samples.u[:, samples.usable], []
    for order in (2, 4, 8):
        rows = _rows_with_past(samples, order)
        if len(rows) < 10 * order * (y.shape[1] + u.shape[1]):
            break
        weights = ridge(np.column_stack([_past(y, rows, order), _past(u, rows, order), np.ones(len(rows))]), y[rows])
        companion = np.eye(order * y.shape[1], k=-y.shape[1])
        companion[: y.shape[1]] = weights[: len(companion)].T
        radii.append(float(np.abs(np.linalg.eigvals(companion)).max()))
    # Less growth than this over a record cannot be told from an integrator.
    return min(radii) if len(radii) > 1 and min(radii) > 1 + max(20 / len(samples), 0.002) else None


def misses_every_change(samples: Samples, residuals: Floats) -> bool:
    """Whether the model foretells the outputs' changes no better than "it stays as it is", over every span.

    A slow model can follow the level of a random walk by chance, but not its changes.
    """
    for span in 4 ** np.arange(max(int(np.log(len(samples) / 40) / np.log(4)), 0) + 1):
        missed, changes = residuals[span:] - residuals[:-span], samples.y[span:] - samples.y[:-span]
        known = ~np.isnan(missed)
        if known.sum() < 10 or np.any(
            np.square(missed).sum(0, where=known) < 0.9 * np.square(changes).sum(0, where=known)
        ):
            return False
    return True


def _rows_with_past(samples: Samples, lags: int) -> Ints:
    rows = np.flatnonzero(~np.isnan(samples.y).any(axis=1))
    rows = rows[rows - samples.origins(rows) >= lags]
    return rows[:: len(rows) // MOST_ROWS + 1]


def _past(values: Floats, rows: Ints, lags: int) -> Floats:
    return values[rows[:, None] - 1 - np.arange(lags)].reshape(len(rows), lags * values.shape[1])
