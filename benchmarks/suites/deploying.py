"""Exported C

The 20-link Silverbox model (`--family recurrent --states 3 --hidden 8 --max-links 20`), compiled by gcc at -O2 and
called once a sample from another file. The peer is a plain dense C port of jax-sysid's Silverbox network, 124 weights
and libm's tanh; it is timed with seeded weights of a fitted model's size. Cortex-M4 figures are from arm-none-eabi-gcc
at -Os, linked with newlib-nano: flash holds every exported function, and RAM is the state and the deepest stack.
"""

import shutil
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tinysid
from benchmarks.harness import HERE, Bench, fastest, table
from tests.c_programs import Program, emulated_self_test, footprint

PRECISIONS = {"float": "1e-3", "double": "1e-9"}
DENSE_HEADER = """
#define PLANT_INPUTS 1
#define PLANT_OUTPUTS 1
typedef %s plant_real;
typedef struct { plant_real x[3]; } plant_state;
void plant_init(plant_state *s, const plant_real *u);
void plant_step(plant_state *s, const plant_real *u, plant_real *y);
#define plant_correct(s, y) (void)(y)
"""
DENSE_SHAPES = {
    **dict.fromkeys(["B", "C", "state_bias"], (3,)),
    **dict.fromkeys(["D", "output_bias"], (1,)),
    **dict.fromkeys(["input_to_hidden", "hidden_bias", "readout_bias", "readout_to_output"], (8,)),
    **dict.fromkeys(["state_to_hidden", "state_to_readout"], (8, 3)),
}


def run(bench: Bench) -> str:
    model = bench.fit("silverbox", family="recurrent", states=3, hidden=8, max_links=20)[0]
    return measure(model, bench.records("silverbox", "test*"), bench.scratch)


def measure(model: tinysid.Model, records: list[tinysid.Record], scratch: Path) -> str:
    rows, state_bytes, u = [], {}, max((record.u for record in records), key=len)
    for precision in PRECISIONS:
        tinysid.export_model(model, scratch / precision, precision=precision)
        program, dense = (
            Program(scratch / precision, "-O2"),
            _dense_port(model, scratch / f"dense_{precision}", precision),
        )
        error = max(_error(program.run(r.u, r.y[:50]), model.simulate(r.u, r.y[:50])) for r in records)
        rows.append(
            [f"Largest difference from Python, {precision}, in standard deviations", PRECISIONS[precision], error, ""]
        )
        ours, peer = _nanoseconds(program, u), _nanoseconds(dense, u)
        rows.append([f"A step in {precision} (ns)", f"{peer / 5:.3g}", ours, peer])
        state_bytes[precision] = len(program.state)
    assert "passed" in emulated_self_test(scratch / "float")
    rows.append(["Cortex-M4 flash (bytes)", "2,048", f"{footprint(scratch / 'float')[0]:,}", ""])
    rows.append(["State (bytes)", "128", state_bytes["float"], ""])
    return table(["Measure", "Target", "tinysid", "Dense port"], rows + _adaptive_rows(model, records, scratch))


def _adaptive_rows(model: tinysid.Model, records: list[tinysid.Record], scratch: Path) -> list[list]:
    programs = {}
    for precision in PRECISIONS:
        tinysid.export_model(model, scratch / f"adaptive_{precision}", precision=precision, adaptive=True)
        programs[precision] = Program(scratch / f"adaptive_{precision}", "-O2", "plant_adapt")
    error = max(_error(programs["double"].run(r.u, r.y), model.online().run(r.u, r.y)) for r in records)
    device, record = programs["float"], max(records, key=len)
    laps = [device.run(record.u, record.y, start=not lap) - record.y for lap in range(10**7 // len(record) + 1)]
    first, last = (1000 * np.sqrt(np.square(lap[50:]).mean()) for lap in (laps[0], laps[-1]))
    assert all(np.isfinite(lap).all() for lap in laps) and "passed" in emulated_self_test(scratch / "adaptive_float")
    flash, _, stack = footprint(scratch / "adaptive_float")
    return [
        ["Adaptive: largest difference from Python, double, in standard deviations", "1e-6", error, ""],
        ["Adaptive float: one-step RMSE on a test record, first pass (mV)", "", first, ""],
        ["The same after ten million samples of that record, end to end (mV)", "as at first", last, ""],
        ["Adaptive: a step and `plant_adapt` in float (ns)", "", _nanoseconds(device, record.u, record.y), ""],
        ["Adaptive: Cortex-M4 flash (bytes)", "8,192", f"{flash:,}", ""],
        ["Adaptive: Cortex-M4 RAM (bytes)", "4,096", f"{len(device.state) + stack:,}", ""],
    ]


def _nanoseconds(program: Program, u: np.ndarray, y: Any = ()) -> float:
    return 1e9 * fastest(partial(program.run, u, y, start=False), 20) / len(u)


def _error(got: np.ndarray, expected: np.ndarray) -> float:
    return float((np.abs(got - expected) / expected.std(axis=0)).max())


def _dense_port(model: tinysid.Model, folder: Path, precision: str) -> Program:
    rng, (u,), (y,) = np.random.default_rng(0), model.inputs, model.outputs
    weights = {name: rng.normal(0, 0.3, shape) for name, shape in DENSE_SHAPES.items()}
    weights["A"] = 0.9 * np.linalg.qr(rng.standard_normal((3, 3))).Q
    weights["hidden_to_state"] = rng.normal(0, 0.03, (3, 8))
    weights["scaling"] = np.array([u.offset, 1 / u.scale, y.scale, y.offset])
    lines = [
        f"static const plant_real {name}{''.join(f'[{size}]' for size in array.shape)} = "
        + str(array.astype(np.float32).tolist()).translate(str.maketrans("[]", "{}"))
        for name, array in weights.items()
    ]
    folder.mkdir()
    (folder / "weights.h").write_text(";\n".join([*lines, ""]))
    (folder / "plant.h").write_text(DENSE_HEADER % precision)
    shutil.copy(HERE / "peers" / "dense_port.c", folder / "plant.c")
    program = Program(folder, "-O2")
    program.run([[0.0]])
    return program
