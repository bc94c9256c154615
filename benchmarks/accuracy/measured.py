"""The measured sets: splits of their training records to develop on, and their test records for a final score."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.plants.case import Case, Log

VALIDATION_SHARE = 0.3


@dataclass(frozen=True)
class MeasuredSet:
    """`peer` is the best peer's relative error on the tests; a named set has `peer_rmse` for each test file instead."""

    suite: str
    warmup: int
    peer: float | None = None
    peer_rmse: dict[str, float] = field(default_factory=dict)
    quick: bool = False


SETS = {
    "silverbox": MeasuredSet(
        "named",
        50,
        peer_rmse={"test_arrow_full": 0.373e-3, "test_arrow_no_extrapolation": 0.217e-3, "test_multisine": 0.231e-3},
    ),
    "wiener_hammerstein": MeasuredSet("named", 50, peer_rmse={"test": 2.23e-3}),
    "cascaded_tanks": MeasuredSet("named", 50, peer_rmse={"test": 0.249}, quick=True),
    "emps": MeasuredSet("named", 20, peer_rmse={"test": 8.6e-3}),
    "ced": MeasuredSet("named", 10, peer_rmse={"test_1": 0.076, "test_2": 0.060}, quick=True),
    "daisy_dryer": MeasuredSet("wide", 20, 0.141, quick=True),
    "daisy_ballbeam": MeasuredSet("wide", 20, 0.728, quick=True),
    "daisy_cd_player_arm": MeasuredSet("wide", 20, 0.234, quick=True),
    "daisy_glassfurnace": MeasuredSet("wide", 20, 0.422),
    "daisy_steamgen": MeasuredSet("wide", 20, 0.131),
    "daisy_cstr": MeasuredSet("wide", 20, 0.0103),
    "daisy_dryer2": MeasuredSet("wide", 20, 1.2),
    "gas_furnace": MeasuredSet("wide", 20, 0.494, quick=True),
    "debutanizer": MeasuredSet("wide", 20, 0.553, quick=True),
    "tclab_siso": MeasuredSet("wide", 20, 0.295),
    "buck": MeasuredSet("wide", 20, 0.172, quick=True),
    "bouc_wen": MeasuredSet("wide", 20, 0.0223),
    "building": MeasuredSet("field", 50, 0.589, quick=True),
    "tclab_mimo": MeasuredSet("field", 50, 0.208, quick=True),
    "battery": MeasuredSet("field", 50, 0.549),
    "ship": MeasuredSet("field", 50, 0.282),
    "ball_and_hoop": MeasuredSet("field", 50, 0.0564, quick=True),
    "f16": MeasuredSet("field", 50, 0.481),
    "steering_mirror": MeasuredSet("field", 50, 0.454),
    "rf_amplifier": MeasuredSet("field", 50, 0.028),
    "unbalanced_disk": MeasuredSet("field", 50, 0.0455),
    "mr_damper": MeasuredSet("field", 50, 0.0911, quick=True),
    "micro_turbine": MeasuredSet("field", 50, 0.306),
    "groundwater": MeasuredSet("field", 50, 0.432),
}


def read_logs(folder: Path, pattern: str) -> list[Log]:
    """The files that match, in the order of their names. Their columns are u, u1... and y, y1..."""
    logs = []
    for path in sorted(folder.glob(f"{pattern}.csv")):
        with path.open() as file:
            is_input = np.array([name.startswith("u") for name in file.readline().split(",")])
            values = np.loadtxt(file, delimiter=",", converters=lambda cell: float(cell or "nan"))
        logs.append(Log(values[:, is_input], values[:, ~is_input]))
    if not logs:
        raise FileNotFoundError(f"There is no {pattern}.csv in {folder}")
    return logs


def split_case(data: Path, name: str, seed: int) -> Case:
    """Of several training records, each is left out in turn by seed; of one, its end or (odd seeds) its start."""
    logs = read_logs(data / name, "train*")
    if len(logs) == 1:
        share = VALIDATION_SHARE if seed % 2 else 1 - VALIDATION_SHARE
        whole, cut = logs[0], round(share * len(logs[0].y))
        logs = [Log(whole.u[:cut], whole.y[:cut]), Log(whole.u[cut:], whole.y[cut:])]
    validation = logs.pop(-1 - seed % len(logs))
    return Case(logs, [validation], SETS[name].warmup)


def final_case(data: Path, name: str, seed: int) -> Case:
    return Case(read_logs(data / name, "train*"), read_logs(data / name, "test*"), SETS[name].warmup)
