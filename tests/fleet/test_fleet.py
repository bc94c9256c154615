import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from loopback import until

import tinysid
from tinysid.data.writing import write_csv
from tinysid.errors import OptionError
from tinysid.fleet import fitting
from tinysid.fleet.fitting import fit_fleet
from tinysid.fleet.summary import Entry, ranked
from tinysid.progress import Progress, reporting_to

SMALL = {"family": "fln", "degree": 1, "lags": 2, "prune": "none", "effort": "quick"}
FLAGS = ["-u", "u", "-y", "y", *(word for name, value in SMALL.items() for word in (f"--{name}", str(value)))]


def run(logs, folder="out", **options):
    return fit_fleet(logs, ["u"], ["y"], folder, **{"jobs": 1} | SMALL | options)


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


@pytest.fixture
def fits(monkeypatch):
    """The names of the logs that are fitted in this process."""
    names, real = [], fitting._fit_one
    monkeypatch.setattr(fitting, "_fit_one", lambda settings, job: names.append(job.name) or real(settings, job))
    return names


def test_each_model_is_what_fit_writes_and_bad_logs_are_reported(cli, write_log):
    good = [write_log("b", 1), write_log("a.v2", 2), write_log("=noisy", 3, noise=2), write_log("short", rows=5)]
    Path("logs/empty.csv").touch()
    result = cli("fleet", *good, "logs/empty.csv", "logs/absent.csv", "logs", *FLAGS, "-o", "out", "--jobs", 1)
    assert result.status == 1 and "3 fitted, 0 unchanged and skipped, 4 failed" in result.out
    assert "short was not fitted: There is too little data" in result.err
    assert set(files("out")) == {"a.v2.json", "b.json", "=noisy.json", "summary.csv"}
    assert cli("fit", good[0], *FLAGS, "-o", "alone.json").status == 0
    assert files("out")["b.json"] == Path("alone.json").read_bytes()
    table = pd.read_csv("out/summary.csv")
    assert list(table["status"]) == ["ok", "ok", "poor", *["failed"] * 4]
    assert table["name"][2] == "'=noisy" and table["error"][:3].is_monotonic_increasing


def test_a_mistake_in_every_log_is_one_message(cli, write_log):
    result = cli("fleet", write_log("a"), write_log("b"), "-u", "v", "-y", "y", "--jobs", 1)
    assert (result.status, result.out, result.err.count("error:")) == (2, "", 1) and "'v'" in result.err


def test_a_rerun_fits_only_what_has_changed(write_log, fits):
    logs = [write_log(name, seed) for seed, name in enumerate("abcde")]
    first, before = run(logs), files("out")
    fits.clear()
    Path(logs[0]).touch()
    assert run(logs[::-1]) == first and not fits and files("out") == before
    write_log("b", 9)
    Path("out/c.json").write_text("{")
    Path("out/d.json").unlink()
    Path("out/.fleet/e.receipt").write_text("[]")
    run(logs)
    assert fits == list("bcde")
    assert {name for name, content in files("out").items() if content != before[name]} == {"b.json", "summary.csv"}
    for change in ({"lags": 3}, {"sample_time": 2.0}):
        fits.clear()
        run(logs[:1], **change)
        assert fits == ["a"]


def test_a_log_that_goes_bad_says_that_its_model_is_old(write_log):
    run([log := write_log("a")])
    Path(log).write_text("time,u\n0,1\n")
    [entry] = run([log])
    assert entry.status == "failed" and "a.json is left as it was" in entry.notes


def test_what_the_reader_notices_is_kept_for_a_rerun(write_log):
    lines = Path(log := write_log("a")).read_text().splitlines()
    Path(log).write_text("\n".join(lines[:200] + lines[300:]))
    [entry] = run([log])
    assert "gap" in entry.notes and run([log]) == [entry]


def test_no_file_of_the_users_is_lost(write_log):
    logs = [write_log("a"), write_log("b")]
    Path("logs/a.json").write_text('{"operator": "night shift"}')
    assert [(e.name, e.status) for e in run(logs, "logs")] == [("b", "ok"), ("a", "failed")]
    assert json.loads(Path("logs/a.json").read_text()) == {"operator": "night shift"}
    assert len(run(Path("logs").glob("*.csv"), "logs")) == 2  # its own summary is no log
    with pytest.raises(OptionError, match="would be lost"):
        fit_fleet(logs, folder="logs", start="logs/b.json")
    Path("summary.csv").write_text("mine")
    with pytest.raises(OptionError, match="would be lost"):
        run(logs, ".")
    with pytest.raises(OptionError, match="would both be saved"):
        run([*logs, "elsewhere/A.txt"])


@pytest.mark.parametrize("change", [None, "log", "receipts"])
def test_what_a_model_has_learnt_in_place_is_kept(cli, write_log, change):
    logs = [write_log("a"), write_log("b", 1)]
    fleet = ["fleet", *logs, *FLAGS, "-o", "out", "--jobs", 1]
    cli(*fleet)
    assert cli("adapt", "out/a.json", write_log("later", 2, gain=1.2), "--save", "out/a.json").status == 0
    learnt = Path("out/a.json").read_bytes()
    if change == "log":
        write_log("a", 3)
    if change == "receipts":
        shutil.rmtree("out/.fleet")
    for _ in range(2):
        result = cli(*fleet)
        assert (result.status, Path("out/a.json").read_bytes()) == (0, learnt) and "is kept" in result.err
    assert list(pd.read_csv("out/summary.csv")["status"]) == ["ok", "kept"]
    Path("out/a.json").unlink()
    assert "1 fitted, 1 unchanged" in cli(*fleet).out


def test_a_model_that_is_changed_during_its_fit_is_kept(write_log, monkeypatch):
    run([log := write_log("a")])
    real, other = fitting._fit_one, tinysid.load("out/a.json").online()
    monkeypatch.setattr(fitting, "_fit_one", lambda *arguments: other.save("out/a.json") or real(*arguments))
    assert run([log], lags=3)[0].status == "kept"


def test_a_crash_between_receipt_and_model_is_not_taken_for_a_change(write_log):
    run([log := write_log("a")])
    before = Path("out/a.json").read_bytes()
    run([log], lags=3, degree=2)
    after = Path("out/a.json").read_bytes()
    Path("out/a.json").write_bytes(before)
    assert run([log], lags=3, degree=2)[0].status == "ok"
    assert Path("out/a.json").read_bytes() == after != before


def test_a_read_only_model_and_a_foreign_summary_stay(write_log):
    run([log := write_log("a")])
    Path("out/a.json").chmod(0o444)
    [entry] = run([log], lags=3)
    assert entry.status == "failed" and "read-only" in entry.notes
    Path("out/summary.csv").write_text(Path("out/summary.csv").read_text().replace(",", ";"))
    run([log])
    Path("out/summary.csv").write_text("pump,bearing\n1,worn\n")
    with pytest.raises(OptionError, match="would be lost"):
        run([log])


def test_a_fit_cut_short_by_an_interrupt_is_not_kept(write_log, fits):
    class Impatient(Progress):
        def stopped(self):
            return len(fits) >= 2

    logs = [write_log(name, seed) for seed, name in enumerate("abc")]
    with reporting_to(Impatient()):
        assert [entry.status for entry in run(logs)] == ["ok", "pending", "pending"]
    assert run(logs) == run(logs, "whole") and files("out") == files("whole")


def test_a_killed_fleet_leaves_whole_files_and_resumes(write_log, fits):
    logs = [write_log(f"m{seed}", seed) for seed in range(16)]
    command = [sys.executable, "-m", "tinysid", "fleet", *logs, *FLAGS, "-o", "out", "--jobs", "2"]
    environment = os.environ | {"PYTHONPATH": str(Path(tinysid.__file__).parents[1])}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            until(lambda: any(Path("out").glob("*.json")))
        finally:
            process.kill()
    left = files("out")
    run(logs, lags=["2"])
    assert len(fits) == len(logs) - len(left.keys() - {"summary.csv"})
    run(logs, "whole")
    assert left.items() <= files("out").items() == files("whole").items()


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_while_workers_start_is_quiet_and_replaces_no_model(write_log):
    logs = [write_log(f"m{seed}", seed) for seed in range(4)]
    run(logs, lags=1)
    before = files("out")
    command = [sys.executable, "-m", "tinysid", "fleet", *logs, *FLAGS, "-o", "out", "--jobs", "2"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        until(lambda: any("LokyProcess" in " ".join(child.cmdline()) for child in process.children()))
        os.killpg(process.pid, signal.SIGINT)
        errors = process.stderr.read()
        assert process.wait() == 130 and "Traceback" not in errors
    del before["summary.csv"]
    assert before.items() <= files("out").items()


def test_a_cluster_gives_the_same_files_though_a_worker_is_killed(cluster, write_log):
    class Killer(Progress):
        done = 0

        def advance(self):
            self.done += 1
            if self.done == 2:
                tasks = cluster.client.processing()
                busiest = max(tasks, key=lambda worker: len(tasks[worker]))
                self.lost = tasks[busiest]
                cluster.kill_worker(cluster.client.run(os.getpid)[busiest])

    logs = [write_log(f"m{seed}", seed) for seed in range(16)]
    try:
        with reporting_to(Killer()) as killer:
            away = run(logs, "away", cluster=cluster.address, degree=2)
    finally:
        cluster.add_workers(2 - len(cluster.client.nthreads()))
    assert killer.lost and away == run(logs, "home", degree=2) and files("away") == files("home")


def test_every_model_can_start_from_a_common_one(cli, write_log):
    logs = [write_log("weak", 1, gain=0.7), write_log("strong", 2, gain=1.4)]
    assert cli("fit", *logs, *FLAGS, "-o", "common.json").status == 0
    assert cli("fleet", *logs, "--start", "common.json", "-o", "out", "--jobs", 1).status == 0
    common, own = tinysid.load("common.json"), tinysid.load("out/weak.json")
    unseen = tinysid.read(write_log("unseen", 3, gain=0.7), ["u"], ["y"])
    assert own.network.link_names() == common.network.link_names()
    assert own.score(unseen).rmse["y"] < 0.7 * common.score(unseen).rmse["y"]
    for mistake in (["--hidden", 3], ["-u", "time"], ["--classify"]):
        assert cli("fleet", *logs, "--start", "common.json", *mistake).status == 2


def test_a_fleet_of_classifiers(write_log):
    u = np.random.default_rng(0).normal(size=(2, 80))
    for name, own in zip("ab", u, strict=True):
        write_csv(f"{name}.csv", {"u": own, "y": np.where(own > 0, "high", "low")})
    entries = fit_fleet(["a.csv", "b.csv"], "u", "y", "out", classify=True, family="linear", jobs=1)
    assert [entry.status for entry in entries] == ["ok", "ok"]
    assert list(tinysid.load("out/b.json").classify([-1.0, 1.0])) == ["low", "high"]


@pytest.mark.parametrize(
    ("errors", "poor"),
    [([0.1, 0.02, 0.03, 0.02], [0.1]), ([1e-6, 1e-6, 0.01], []), ([0.6, 0.7], [0.6, 0.7]), ([None, 0.2], [None])],
)
def test_poor_fits_are_bad_alone_or_far_behind_the_fleet(errors, poor):
    table = ranked([Entry(str(place), "ok", error=error) for place, error in enumerate(errors)])
    assert [entry.error for entry in table if entry.status == "poor"] == poor
    assert [entry.rank for entry in table] == list(range(1, len(errors) + 1))
