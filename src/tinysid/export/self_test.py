"""The vectors of the C's self-test, computed by the Python model."""

import numpy as np

from tinysid.export.c_layout import Layout
from tinysid.export.rounding import ROUNDING, TOLERANCE, probe_inputs

ROWS, MEASURED_ROWS = 24, 12


class SelfTest:
    rows, measured_rows = ROWS, MEASURED_ROWS

    def __init__(self, c: Layout, *, corrects: bool) -> None:
        model, real = c.model, np.dtype(np.float32 if c.precision == "float" else np.float64)
        self.hold = 2 * max(c.depth) // ROWS + 1  # long enough to go twice round every delay line
        u = probe_inputs(model, ROWS, 1, 1.0).astype(real).astype(np.float64)
        scale = np.ones(len(model.labels)) if model.labels else model.output_scaling.scale
        errors = np.random.default_rng(0).standard_normal((MEASURED_ROWS, len(scale))) * np.sqrt(
            model.noise.measurement
        )
        errors[0] += 0.1
        state, expected, measured = model.initial_state(u[0]), [], []
        for row in range(ROWS):
            y, state = model.simulate(np.tile(u[row], (self.hold, 1)), state=state, return_state=True)
            expected.append(y[-1])
            if corrects and row < MEASURED_ROWS:
                measured.append((y[-1] + errors[row] * scale).astype(real))
                state = model.correct(state, measured[-1])
        spread, largest = np.maximum(scale, np.std(expected, axis=0)), np.abs(expected).max(axis=0)
        tolerance = TOLERANCE * spread + 2 * ROUNDING * largest if c.suffix else 1e-9 * spread + 1e-15 * largest
        self.u, self.measured, self.expected, self.tolerance = (
            [c.literal(value) for value in np.ravel(values)] for values in (u, measured, expected, tolerance)
        )
