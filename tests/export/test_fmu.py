"""FMUs, validated and simulated by FMPy."""

from dataclasses import replace

import fmpy
import numpy as np
import pytest
from c_programs import STRICT, call
from exportable import MODELS, assert_close, log_for, one_output, random_model
from fmpy.validation import validate_fmu

from tinysid.errors import MissingToolError
from tinysid.export.fmu import timing
from tinysid.export.writing import export_model

ALL = MODELS | {"random": lambda: random_model(3)}
LAGGING = replace(one_output([("u", 1, 0.5), ("y", 1, 0.8)]), sample_time=0.1)


@pytest.fixture
def fmu(tmp_path, needs):
    needs("cc")
    return lambda model, **options: str(export_model(model, tmp_path, "fmu", **options).files[0])


def simulate(path, columns, period, step, start=0.0, **options):
    """The outputs at each communication point, with each row of `columns` held for a period."""
    rows = len(columns[0]) if len(columns) else 40
    variables = [v for v in fmpy.read_model_description(path).modelVariables if v.causality == "input"]
    fields = [(v.name, bool if v.type == "Boolean" else float) for v in variables[: len(columns)]]
    table = np.empty(2 * rows, [("time", float), *fields])
    table["time"] = start + period * (np.arange(rows)[:, None] + [-0.001, 0.99]).ravel()
    for (name, _), column in zip(fields, columns, strict=True):
        table[name] = np.repeat(column, 2)
    options |= {"start_time": start, "stop_time": start + rows * period, "output_interval": step}
    result = fmpy.simulate_fmu(path, input=table if fields else None, **options)
    return result["time"] - start, np.column_stack([result[name] for name in result.dtype.names[1:]])


@pytest.mark.parametrize("name", ALL)
def test_fmpy_validates_and_matches(fmu, name):
    model = ALL[name]()
    path, u, period = fmu(model), log_for(model, 40)[0], model.sample_time or 1.0
    assert validate_fmu(path) == []
    y = simulate(path, u.T, period, period)[1]
    assert_close(model, y[:-1] if timing(model) == "exact" else y[1:], model.simulate(u), "double")


@pytest.mark.parametrize(("step", "held"), [(0.025, 1), (0.03, 1), (0.4, 4)])
def test_other_communication_steps(fmu, step, held):
    # A step that does not divide the sample time reads an input early, so that one gets a single change.
    u = (
        np.repeat(log_for(LAGGING, 48 // held)[0], held, axis=0)
        if step != 0.03
        else np.repeat([[1.0], [-1]], 24, axis=0)
    )
    time, y = simulate(fmu(LAGGING), u.T, 0.1, step, start=7.0)
    rows = np.floor(time / 0.1 + 1e-6).astype(int)[:-1]
    assert_close(LAGGING, y[:-1], LAGGING.simulate(u)[rows], "double")


def test_measured_outputs_correct_the_state(fmu):
    u, y = log_for(LAGGING, 40)
    time, got = simulate(fmu(LAGGING, precision="float"), [u[:, 0], y[:, 0], np.arange(40) < 10], 0.1, 0.1)
    got = got[np.isclose(time * 10, np.round(time * 10))]  # FMPy adds a point where the switch flips
    assert_close(LAGGING, got[:-1], LAGGING.simulate(u, y[:10]), "float")


def test_an_adaptive_fmu_learns(fmu):
    u, y = log_for(LAGGING, 40)
    got = simulate(fmu(LAGGING, adaptive=True), [u[:, 0], 1.5 * y[:, 0], np.ones(40)], 0.1, 0.1)[1]
    assert_close(LAGGING, got[:-1], LAGGING.online().run(u, 1.5 * y), "double")


def test_a_log_with_no_clock_leaves_the_sample_time_to_the_user(fmu):
    model, u = replace(LAGGING, sample_time=None), log_for(LAGGING, 40)[0]
    y = simulate(fmu(model), u.T, 5.0, 5.0, start_values={"sample_time": 5.0})[1]
    assert_close(model, y[:-1], model.simulate(u), "double")


def test_a_step_can_be_taken_back(fmu, tmp_path):
    folder = fmpy.extract(fmu(LAGGING), tmp_path / "unzipped")
    unit = fmpy.instantiate_fmu(folder, fmpy.read_model_description(folder))
    unit.setupExperiment()
    unit.enterInitializationMode()
    unit.exitInitializationMode()
    saved, outputs = unit.getFMUstate(), []
    for level in 1.0, 2.0:
        unit.setFMUstate(saved)
        unit.setReal([0], [level])
        unit.doStep(0.0, 0.2)
        outputs += unit.getReal([1])
    assert outputs == pytest.approx([0.9, 1.8])
    unit.freeFMUstate(saved)
    unit.freeInstance()


def test_the_sources_are_clean_and_the_file_repeats(fmu, tmp_path):
    first = (tmp_path / fmu(LAGGING)).read_bytes()
    assert (tmp_path / fmu(LAGGING)).read_bytes() == first
    fmpy.extract(tmp_path / "plant.fmu", tmp_path / "unzipped")
    flags = ["-std=c99", *STRICT, "-DFMI2_FUNCTION_PREFIX=plant_", "-c"]
    call("cc", *flags, "plant.c", "plant_fmu.c", folder=tmp_path / "unzipped" / "sources")


def test_a_missing_compiler_names_the_fix(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(MissingToolError, match=r"needs a C compiler.*install"):
        export_model(LAGGING, tmp_path, "fmu")
