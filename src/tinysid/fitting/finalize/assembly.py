"""From the chosen candidate to a model that needs its training log no more."""

from dataclasses import replace

import numpy as np

from tinysid.arrays import Floats
from tinysid.errors import DivergenceError
from tinysid.fitting.candidate import Candidate
from tinysid.fitting.finalize.adaptation import choose_adaptation
from tinysid.fitting.finalize.diagnostics import feedback, misses_every_change, poor_excitation
from tinysid.fitting.finalize.evidence import gather
from tinysid.fitting.finalize.intervals import calibrate
from tinysid.fitting.finalize.observer import start_and_noise
from tinysid.fitting.prepare.samples import Prepared
from tinysid.model.model import Model
from tinysid.model.parts import Summary
from tinysid.model.signals import rescaled
from tinysid.selection.score import baseline_error
from tinysid.selection.stability import faults, tightened
from tinysid.training.least_squares import least_squares
from tinysid.training.result import early_stop

REFIT_ROWS = 200_000
LONGEST_HISTORY = 2000


def finish(prepared: Prepared, candidate: Candidate) -> Model:
    trained, objective = candidate.trained, candidate.objective
    residuals = validation_residuals(candidate)
    validation_error = trained.validation_error if candidate.validation_error is None else candidate.validation_error
    baseline = baseline_error(objective)
    if objective.validation is not None and not candidate.final:
        objective = objective.changed(validation=None)
        steps = int(np.clip(REFIT_ROWS / len(objective.rows), 2, 10))  # a long log has little left to teach
        refitted = replace(least_squares(trained, objective, steps), stop=trained.stop, history=trained.history)
        sound = not objective.stable or {*faults(refitted, objective)} <= {*faults(trained, objective)}
        trained = refitted if sound else trained
    if not np.isfinite(trained.error):
        raise DivergenceError("Training found no model that stays finite on this log")
    trained = tightened(trained, objective)

    warnings = [*prepared.warnings, *candidate.warnings]
    samples = objective.samples
    if not samples.static:
        modelled = np.full(samples.y.shape, np.nan)
        modelled[objective.rows] = objective.run(trained.network, trained.starts)
        warnings += poor_excitation(samples) + feedback(samples, modelled)
    if validation_error > 0.9 * baseline:
        warnings.append(
            f"The model is no better than the trivial baseline: its held-back error is {validation_error:.3g}, against "
            f"{baseline:.3g} for a constant. "
            + (
                "The inputs may not explain the outputs."
                if len(samples.usable)
                else "Only its next few rows can be foretold."
            )
        )
    elif not samples.static and len(samples.usable) and misses_every_change(samples, residuals):
        warnings.append(
            "The model is no better than the trivial baseline: on held-back rows it foretells the outputs' changes no "
            "better than holding the last value. The inputs may not explain the outputs."
        )
    history = trained.history[:: len(trained.history) // LONGEST_HISTORY + 1]
    summary = Summary(
        description=candidate.description,
        family=candidate.family,
        trainer=candidate.trainer,
        horizon=candidate.horizon,
        stop=early_stop() or trained.stop,
        reasons=candidate.reasons,
        warnings=tuple(warnings),
        training_error=trained.error,
        held_error=_finite(validation_error),
        linear_error=_finite(candidate.linear_error),
        baseline_error=_finite(baseline),
        history=tuple(error for error in history if np.isfinite(error)),
        path=candidate.path,
        rows=len(objective.samples),
        fingerprints=prepared.fingerprints,
    )
    inputs = rescaled(prepared.inputs, samples.input_scaling)
    outputs = prepared.outputs if samples.labels else rescaled(prepared.outputs, samples.output_scaling)
    start, noise = start_and_noise(trained, objective)
    model = Model(trained.network, inputs, outputs, start, noise, prepared.sample_time, samples.labels, summary=summary)
    return replace(
        model,
        adaptation=choose_adaptation(model, trained, objective),
        intervals=calibrate(model, samples, residuals),
        evidence=gather(model, trained, objective, candidate.linear),
    )


def validation_residuals(candidate: Candidate) -> Floats:
    """Measured less modelled on held-back rows; on the training rows if there are none."""
    if candidate.validation_residuals is not None:
        return candidate.validation_residuals
    trained, objective = candidate.trained, candidate.objective
    cells = objective.validation_cells if objective.validation_cells.any() else objective.trained_cells
    residuals = np.full(objective.samples.y.shape, np.nan)
    residuals[objective.rows] = np.where(cells, objective.y - objective.run(trained.network, trained.starts), np.nan)
    return residuals


def _finite(value: float | None) -> float | None:
    return value if value is not None and np.isfinite(value) else None
