"""The comparison command, on a small stand-in for tinysid whose errors are known."""

import numpy as np
import pytest
from scipy import stats

from benchmarks.accuracy.__main__ import main
from benchmarks.accuracy.measured import split_case
from benchmarks.accuracy.tables import Pair, ratio_interval
from benchmarks.accuracy.worker import Outcome

# On the log y = u, its relative error is GAIN − 1.
STAND_IN = """
import os
from types import SimpleNamespace

GAIN, OTHER = 1.1, 0
DERIVED = GAIN
class TinysidError(Exception): ...
def Record(u, y): return u, y
def fit(records, seed, jobs, trouble=None):
    with open(os.environ["FITS"], "a") as file:
        file.write(".")
    if trouble == "refuse": raise TinysidError("Too few rows")
    if trouble == "crash" and seed == 0: os._exit(1)
    summary = SimpleNamespace(description="a gain", warnings=[])
    return SimpleNamespace(simulate=lambda u, y: DERIVED * u, links=1, summary=summary)
"""


@pytest.fixture
def data(tmp_path):
    folder = tmp_path / "data" / "buck"
    folder.mkdir(parents=True)
    for name, amplitude in ("train", 1), ("test", 5):
        wave = amplitude * (-1.0) ** np.arange(200)
        np.savetxt(folder / f"{name}.csv", np.c_[wave, wave], delimiter=",", header="u,y", comments="")
    return folder.parent


@pytest.fixture
def compare(tmp_path, data, capsys, monkeypatch):
    """Gives what the command printed, with single spaces, and the number of fits so far."""
    (tmp_path / "tinysid").mkdir()
    (tmp_path / "tinysid" / "__init__.py").write_text("from tinysid.api import *")
    (tmp_path / "tinysid" / "api.py").write_text(STAND_IN)
    monkeypatch.setenv("FITS", str(tmp_path / "fits"))

    def run(*words):
        places = [tmp_path, tmp_path, "--data", data, "--cache", tmp_path / "cache"]
        main([*map(str, places), "--case", "buck", "--jobs", "1", *words])
        return " ".join(capsys.readouterr().out.split()), len((tmp_path / "fits").read_text())

    return run


def test_a_setting_is_overridden_on_one_side_and_no_fit_is_made_twice(compare, data):
    (data / "buck" / "test.csv").unlink()
    text, fits = compare("--set", "api.GAIN=1.3")
    assert "| wide | 1 | 0.1 → 0.3 | 3 |" in text and fits == 2
    assert compare("--set", "api.GAIN=1.3") == (text, 2)
    assert compare("--seeds", "2")[1] == 3


def test_the_final_score_is_against_the_best_peer(compare):
    assert f"| buck | 0.1 → 0.1 | 0.172 | {0.1 / 0.172:.3g} → {0.1 / 0.172:.3g} | 1 → 1 |" in compare("--final")[0]


def test_refusals_and_crashes_are_listed(compare):
    text, _ = compare("--option", "trouble=refuse", "--new-option", "trouble=crash", "--seeds", "2")
    assert "| buck | 0 | old | refused | Too few rows |" in text
    assert "| buck | 0 | new | failed | The process died |" in text and "| buck | 1 | new |" not in text


@pytest.mark.parametrize("setting", ["api.GIAN=1", "apo.GAIN=1", "api.GAIN", "api=1"])
def test_an_unknown_setting_is_refused(compare, setting, capsys):
    with pytest.raises(SystemExit):
        compare("--set", setting)
    assert setting.partition("=")[0].split(".")[-1] in capsys.readouterr().err


def test_a_split_trains_on_one_end_and_is_scored_on_the_other(data):
    np.savetxt(data / "buck" / "train.csv", np.c_[0:100, 0:100], delimiter=",", header="u,y", comments="")
    ends = [
        [log.u[[0, -1], 0].tolist() for log in case.training + case.tests]
        for case in (split_case(data, "buck", seed) for seed in (0, 1))
    ]
    assert ends == [[[0, 69], [70, 99]], [[30, 99], [0, 29]]]


def test_the_interval_is_that_of_a_paired_t_test_over_cases():
    old, new = np.random.default_rng(0).uniform(0.01, 0.5, (2, 6, 3))
    pairs = [
        Pair(str(case), (), seed, Outcome("fitted", old[case, seed]), Outcome("fitted", new[case, seed]))
        for case, seed in np.ndindex(old.shape)
    ]
    expected = stats.ttest_rel(np.log(new).mean(axis=1), np.log(old).mean(axis=1)).confidence_interval(0.9)
    assert ratio_interval(pairs)[1:] == pytest.approx(np.exp(expected))
