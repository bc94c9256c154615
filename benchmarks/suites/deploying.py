"""Exported C

The 20-link Silverbox model (`--family recurrent --states 3 --hidden 8 --max-links 20`), compiled by gcc at -O2 and
called once a sample from another file. The peer is a plain dense C port of jax-sysid's Silverbox network, 124 weights
and libm's tanh; it is timed with seeded weights of a fitted model's size. Cortex-M4 figures are from arm-none-eabi-gcc
at -Os, linked with newlib-nano: flash holds every exported function, and RAM is the state and the deepest stack.
"""

import shutil
from functools import partial
from pathlib import Path

import numpy as np

import tinysid
from benchmarks.harness import HERE, Bench, fastest, table
from tests.c_programs import Program, emulated_self_test, footprint

PRECISIONS = ("float", "double")
DENSE_HEADER = """
#define PLANT_INPUTS 1
#define PLANT_OUTPUTS 1
typedef %s plant_real;
typedef struct { plant_real x[3]; } plant_state;
void plant_init(plant_state *s, const plant_real *u);
void plant_step(plant_state *s, const plant_real *u, plant_real *y);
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
    rows, u = [], max((record.u for record in records), key=len)
    for precision in PRECISIONS:
        tinysid.export_model(model, scratch / precision, precision=precision)
        program, dense = Program(scratch / precision, "-O2"), _dense_port(model, scratch / f"dense_{precision}", precision)
        error = max(_error(program.run(r.u, r.y[:50]), model.simulate(r.u, r.y[:50])) for r in records)
        rows.append([f"Largest difference from Python, {precision}, in deviations", _limit(precision), error, ""])
        ours, peer = (1e9 * fastest(partial(one.run, u, start=False), 20) / len(u) for one in (program, dense))
        rows.append([f"A step in {precision} (ns)", f"{peer / 5:.3g}", ours, peer])
    assert "passed" in emulated_self_test(scratch / "float")
    rows.append(["Cortex-M4 flash (bytes)", "2,048", f"{footprint(scratch / 'float')[0]:,}", ""])
    rows.append(["State (bytes)", "128", len(Program(scratch / "float").state), ""])
    return table(["Measure", "Target", "tinysid", "Dense port"], rows)


def _limit(precision: str) -> str:
    return "1e-3" if precision == "float" else "1e-9"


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
    program = Program(folder, "-O2", "(void)sizeof")
    program.run([[0.0]])
    return program
