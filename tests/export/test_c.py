"""Exported C, compiled with warnings as errors, against the Python model."""

import re
from dataclasses import replace

import numpy as np
import pytest
from c_programs import STRICT, avr_self_test, call, emulated_self_test, footprint
from exportable import MODELS, assert_close, integrator, log_for, one_output, random_model, signal, wide_static

import tinysid
from tinysid.data.plants import bilinear
from tinysid.errors import OptionError, TinysidWarning
from tinysid.export.c_source import cost
from tinysid.export.writing import export_model
from tinysid.model.model import Model
from tinysid.model.parts import Noise
from tinysid.network.builder import Builder
from tinysid.network.kinds import Kind

PRECISIONS = pytest.mark.parametrize("precision", ["float", "double"])
COMPILER_FLAGS = pytest.mark.parametrize(
    "flags", ["-O2", "-O2 -funsafe-math-optimizations", "-O3 -ffast-math -fno-finite-math-only"]
)


def assert_matches(program, model, precision):
    u, y = log_for(model)
    y[np.random.default_rng(0).random(y.shape) < 0.2] = np.nan
    assert_close(model, program.run(u), model.simulate(u), precision)
    assert_close(model, program.run(u, y[:20]), model.simulate(u, y[:20]), precision)
    assert_close(model, program.run(u, y), model.predict(u, y), precision)


@PRECISIONS
@pytest.mark.parametrize("seed", range(8))
def test_random_networks(compiled, seed, precision):
    model = random_model(seed, max_delay=12 if seed % 3 == 0 else 3)
    assert_matches(compiled(model, precision), model, precision)


@PRECISIONS
@pytest.mark.parametrize("name", MODELS)
def test_odd_models(compiled, name, precision):
    model = MODELS[name]()
    assert_matches(compiled(model, precision), model, precision)


@pytest.mark.parametrize("adaptive", [False, True])
def test_a_clipped_output_takes_its_measurement(compiled, adaptive):
    model = MODELS["long delays"]()
    u, y = log_for(model, 60)
    model = replace(model, network=replace(model.network, high=np.array([np.inf, np.inf, np.median(y)])))
    program = compiled(model, "double", measure="plant_correct", adaptive=adaptive)
    assert_close(model, program.run(u, y - 0.1), model.predict(u, y - 0.1), "double")


def test_thousands_of_links(compiled):
    model = wide_static(300)
    u = log_for(model)[0]
    assert_close(model, compiled(model, "float").run(u), model.simulate(u), "float")


@pytest.mark.parametrize("model", [random_model(1), wide_static(3)], ids=["dynamic", "static"])
def test_missing_inputs(compiled, model):
    u = log_for(model)[0]
    u[5:9, 0], u[20, 1] = np.nan, np.inf
    with pytest.warns(TinysidWarning, match="missing input"):
        expected = model.simulate(u)
    assert_close(model, compiled(model, "double").run(u), expected, "double")


@pytest.mark.parametrize(
    "model",
    [
        integrator(),
        one_output([("y", 1, 0.999_997), ("u", 0, 3e-6)]),
        one_output([("y", 1, 1.9989), ("y", 2, -0.998_900_1), ("u", 1, 1e-7)]),
    ],
    ids=["integrator", "slow pole", "two slow poles"],
)
@COMPILER_FLAGS
def test_float_keeps_slow_states(compiled, model, flags):
    u = np.repeat([[1.25], [-0.5]], 500_000, axis=0)
    assert_close(model, compiled(model, "float", flags).run(u), model.simulate(u), "float")


@COMPILER_FLAGS
def test_float_keeps_a_large_offset_out_of_an_integral(compiled, flags):
    model = replace(integrator(), inputs=(signal("u", 9000.0004),), outputs=(signal("y", 9000.0004),))
    u = np.tile([[9001.0], [8999.0]], (100_000, 1))
    assert np.abs(compiled(model, "float", flags).run(u) - model.simulate(u)).max() < 1e-3


@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast", "-ffinite-math-only", "-D_M_FP_FAST"])
def test_compilers_that_drop_nan_are_refused(tmp_path, needs, flag):
    needs("gcc")
    export_model(integrator(), tmp_path, precision="float")
    with pytest.raises(AssertionError, match="-fno-fast-math, or with /fp:precise"):
        call("gcc", flag, "-c", "plant.c", folder=tmp_path)


def test_the_self_test_catches_a_stall(tmp_path, needs):
    needs("gcc")
    source = export_model(integrator(), tmp_path, precision="float").files[1]
    source.write_text(source.read_text().replace("volatile float stored", "float stored"))
    flags = ["-O2", "-funsafe-math-optimizations", "-DPLANT_SELF_TEST_MAIN"]
    call("gcc", *flags, "plant.c", "-lm", "-o", "test", folder=tmp_path)
    with pytest.raises(AssertionError, match="self-test FAILED"):
        call(tmp_path / "test")


@pytest.mark.parametrize("kind", [Kind.LINEAR, Kind.TANH])
@pytest.mark.parametrize("gain", [1e-4, 3e-2])
def test_float_holds_for_the_run_length_that_it_states(compiled, tmp_path, kind, gain):
    builder = Builder(["u"], ["y"])
    speed, y = builder.unit("speed", kind), builder.unit("y", Kind.INTEGRATOR, signal=True)
    builder.connect([(0, 0), (builder.one, 0), (speed, 1)], speed, [0.3, 0.07, 0.6])
    builder.link(speed, y, 1, gain)
    model = replace(Model.of(builder.build([y])), inputs=(signal("u", 0.3, 0.7),))
    header = export_model(model, tmp_path, precision="float").files[0].read_text()
    steps = int(re.search(r"for ([\d,]+) steps", header)[1].replace(",", ""))
    assert steps * gain > 100  # long enough to cross the training range many times
    program = compiled(model, "float", "-O2")
    for level in -1.09, 0.137, 1.63:  # at a constant input, every step errs the same way
        u = np.full((steps, 1), np.float32(level), float)
        assert np.abs(program.run(u) - model.simulate(u)).max() < 1e-3


def test_a_model_that_forgets_states_no_run_length(tmp_path):
    for model in random_model(1), wide_static(3):
        assert "add up" not in export_model(model, tmp_path, precision="float").files[0].read_text()


@pytest.mark.parametrize("model", [random_model(3), integrator(), wide_static(3)], ids=["net", "integrator", "static"])
def test_on_an_avr_double_is_refused_and_float_is_right(tmp_path, needs, model):
    needs("avr-gcc", "simavr")
    export_model(model, tmp_path)
    with pytest.raises(AssertionError, match="--precision float"):
        avr_self_test(tmp_path)
    export_model(model, tmp_path, precision="float")
    assert "passed" in avr_self_test(tmp_path)


@pytest.mark.parametrize("noise", [1e-8, 1e-14])
def test_float_corrects_from_a_vast_prior(compiled, noise):
    model = one_output([("y", 1, 1.5), ("y", 2, -0.9), ("y", 3, 0.2), ("u", 1, 0.3)])
    model = replace(
        model, noise=Noise(process=[0, 0, noise * 1e-6], measurement=[noise], prior=(4 * np.eye(3)).tolist())
    )
    u = log_for(model, 3000)[0]
    u, y = u[100:], model.simulate(u)[100:]
    program = compiled(model, "float")
    assert_close(model, program.run(u, y[:10])[10:], y[10:], "float")
    assert_close(model, program.run(u, y), model.predict(u, y), "float")


def test_double_matches_on_a_log_with_no_noise(compiled):
    model, log = tinysid.fit(bilinear(), family="fln", effort="quick", jobs=1), bilinear(200, seed=3)
    u, y = log.u[50:], log.y[50:]
    assert_close(model, compiled(model, "double").run(u, y), model.predict(u, y), "double")


def test_float_is_refused_where_it_cannot_do(tmp_path):
    builder = Builder(["u"], ["y"])
    twins = [builder.unit(name, Kind.TANH) for name in "ab"]
    y = builder.unit("y", signal=True)
    for twin, weight, sign in zip(twins, [1, 1 + 1e-6], [1, -1], strict=True):
        builder.link(0, twin, 0, weight)
        builder.link(twin, y, 0, sign * 1e6)
    far = replace(integrator(), outputs=(signal("y", 1e6, 1.0),))
    for model, cause in (far, "'y' varies by 1 around 1e"), (Model.of(builder.build([y])), "amplifies rounding"):
        with pytest.raises(OptionError, match=cause + ".*--precision double"):
            export_model(model, tmp_path / "float", precision="float")
        assert export_model(model, tmp_path / "double").files
    assert not (tmp_path / "float").exists()


def test_two_models_share_a_program_in_c_and_cpp(tmp_path, needs):
    needs("gcc", "g++")
    export_model(random_model(3), tmp_path, name="pump")
    export_model(integrator(), tmp_path, name="valve", precision="float")
    export_model(MODELS["classifier"](), tmp_path, name="sorter", step_only=True)
    (tmp_path / "main.cpp").write_text(
        '#include "pump.h"\n#include "valve.h"\n#include "sorter.h"\n#include <stdio.h>\n'
        "int main() { const char *labels[] = SORTER_LABELS; puts(labels[1]);\n"
        "return pump_self_test() + valve_self_test() + sorter_self_test(); }\n"
    )
    flags, names = [*STRICT, "-DPUMP_SELF_TEST", "-DVALVE_SELF_TEST", "-DSORTER_SELF_TEST"], ["pump", "valve", "sorter"]
    call("gcc", "-std=c99", "-O2", *flags, "-c", *(f"{name}.c" for name in names), folder=tmp_path)
    for ending in "oc":
        call("g++", *flags, "main.cpp", *(f"{name}.{ending}" for name in names), "-o", "both", folder=tmp_path)
        assert call(tmp_path / "both") == '*/ x; <b>=1+1 /* ??/ "\\\n\n'
    symbols = re.findall(r" (\w) (\w+)", call("nm", "pump.o", "valve.o", folder=tmp_path))
    assert {kind for kind, _ in symbols} <= set("TtrU")  # no mutable globals
    libm = {f"{name}{f}" for name in ("sin", "cos", "sincos", "fma") for f in ("", "f")}
    assert {name for kind, name in symbols if kind == "U"} <= libm | {"memset", "memcpy", "__stack_chk_fail"}


def test_the_self_test_catches_a_wrong_weight(tmp_path, needs):
    needs("gcc")
    source = export_model(one_output([("u", 0, 0.375), ("y", 1, 0.5)]), tmp_path).files[1]
    source.write_text(source.read_text().replace("0.375 *", "0.37501 *"))
    call("gcc", "-DPLANT_SELF_TEST_MAIN", "plant.c", "-lm", "-o", "test", folder=tmp_path)
    with pytest.raises(AssertionError, match="self-test FAILED"):
        call(tmp_path / "test")


@pytest.mark.parametrize(
    ("model", "precision"), [(random_model(3), "float"), (random_model(3), "double"), (integrator(), "float")]
)
def test_on_a_cortex_m4(tmp_path, needs, model, precision):
    needs("arm-none-eabi-gcc", "qemu-system-arm")
    export_model(model, tmp_path, precision=precision)
    assert emulated_self_test(tmp_path) == "plant: self-test passed\n"


def test_a_small_model_is_small_on_a_cortex_m4(tmp_path, needs):
    needs("arm-none-eabi-gcc")
    export_model(one_output([("u", 1, 0.5), ("y", 1, 0.5), ("y", 2, 0.1)], kind=Kind.TANH), tmp_path, precision="float")
    flash, mutable, _ = footprint(tmp_path)
    assert flash < 1500
    assert mutable == 0


def test_cost_follows_the_links_and_not_the_delay():
    short, long = (cost(one_output([("u", delay, 0.5), ("y", 1, 0.25)]), "float") for delay in (10, 1000))
    assert short.operations == long.operations == 8  # three to read, three to sum, two to write
    assert long.state_bytes - short.state_bytes == 4 * 990
    assert cost(wide_static(50)).operations > 9 * cost(wide_static(5)).operations * 0.8


def test_a_huge_filter_is_refused_with_a_way_out(tmp_path):
    model = one_output([("u", 0, 0.5), ("y", 300, 0.5)])
    with pytest.raises(OptionError, match="--step-only"):
        export_model(model, tmp_path)
    header = export_model(model, tmp_path, step_only=True).files[0].read_text()
    assert "plant_step" in header
    assert "plant_correct" not in header
