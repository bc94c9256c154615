"""A real scheduler and two worker processes."""

import shutil
import socket
from pathlib import Path

import chores
import cloudpickle
import numpy as np
import pytest
from distributed import Client
from loopback import HOST, Loopback, until

import tinysid
from tinysid.parallel import cluster as remote
from tinysid.parallel.environment import ClusterError
from tinysid.parallel.pool import parallel_map, workers

SMALL = {"family": "werbos", "hidden": 2, "epochs": 8, "prune": "none", "effort": "quick"}


def tasks_run(cluster):
    return sum(cluster.client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.filterwarnings("ignore::tinysid.TinysidWarning")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"static": True, "degree": 3},
        SMALL | {"prune": "ga", "population": 4, "generations": 2},
    ],
    ids=["default", "table", "genetic"],
)
def test_a_fit_is_the_same_as_at_home(cluster, write_log, options):
    records, before = tinysid.read(write_log("a"), ["u"], ["y"]), tasks_run(cluster)
    options = {"effort": "quick"} | options
    away = tinysid.fit(records, cluster=cluster.address, **options)
    assert tasks_run(cluster) > before
    assert away.document() == tinysid.fit(records, jobs=1, **options).document()


def test_data_goes_to_each_worker_once_and_is_taken_back(cluster, monkeypatch):
    sent, submit = [], Client.submit

    def counted(client, *arguments, **settings):
        sent.append(len(cloudpickle.dumps(arguments)))
        return submit(client, *arguments, **settings)

    def received():
        logs = cluster.client.run(lambda dask_worker: list(dask_worker.transfer_incoming_log))
        return sum(transfer["total"] for log in logs.values() for transfer in log)

    def stored():
        return cluster.client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))

    monkeypatch.setattr(Client, "submit", counted)
    values, before, pids = np.arange(200_000.0), received(), set()
    with workers(cluster=cluster.address):
        for _ in range(3):
            results = parallel_map(chores.slow_sum, chores.Box(values.copy()), range(16))
            assert [total for _, total in results] == [values.sum() + task for task in range(16)]
            pids |= {pid for pid, _ in results}
            cluster.client.amm.run_once()  # the scheduler's sweep for spare copies
        assert parallel_map(chores.total, None, [values.copy()] * 4) == [values.sum()] * 4  # known data, inside tasks
        assert len(pids) == 2 and sum(sent) == pytest.approx(values.nbytes, rel=0.1)
        assert received() - before == pytest.approx(values.nbytes, rel=0.01)  # one had it from the scheduler
    assert until(lambda: stored() == 0)


@pytest.mark.parametrize("listening", [False, True], ids=["closed", "silent"])
def test_an_unreachable_cluster_is_one_clear_error(cli, write_log, monkeypatch, listening):
    monkeypatch.setattr(remote, "CONNECT_SECONDS", 0.5)
    with socket.create_server((HOST, 0)) if listening else socket.socket() as port:
        if not listening:
            port.bind((HOST, 0))
        address = f"tcp://{HOST}:{port.getsockname()[1]}"
        for command in ("fit", "fleet"):
            result = cli(command, write_log("a"), "-u", "u", "-y", "y", "-o", "out", "--cluster", address)
            assert result.status == 2 and not Path("out").exists()
            assert result.err.startswith(f"error: No Dask scheduler answers at {address}.")
            assert result.err.count("\n") == 1


def test_a_worker_with_other_code_is_refused(cluster):
    def set_digest(digest):
        import hashlib
        from unittest import mock

        from tinysid.parallel.environment import code_digest

        code_digest.cache_clear()
        if digest:
            with mock.patch.object(hashlib, "sha256", hashlib.md5):
                code_digest()

    odd = min(cluster.client.nthreads())
    cluster.client.run(set_digest, True, workers=[odd])
    try:
        with pytest.raises(ClusterError, match=f"worker at {odd} does not have"), workers(cluster=cluster.address):
            pass
    finally:
        cluster.client.run(set_digest, False, workers=[odd])


def test_tasks_outlive_the_only_worker_that_holds_their_data(cluster):
    box = chores.Box(np.ones(5000))
    try:
        with workers(cluster=cluster.address):
            [(holder, _)] = parallel_map(chores.slow_sum, box, [0])
            cluster.kill_worker(holder)
            assert [total for _, total in parallel_map(chores.slow_sum, box, range(4))] == [5000, 5001, 5002, 5003]
    finally:
        cluster.add_workers(2 - len(cluster.client.nthreads()))


@pytest.mark.parametrize("changed", ["wording.py", "parallel/__init__.py"], ids=["other code", "other layout"])
def test_a_worker_with_other_code_is_refused_when_it_joins_midway(tmp_path, changed):
    other = tmp_path / "other" / "tinysid"
    shutil.copytree(Path(tinysid.__file__).parent, other, ignore=shutil.ignore_patterns("__pycache__"))
    (other / changed).write_text("raise ImportError")
    with Loopback(tmp_path, workers=1) as own, workers(cluster=own.address):
        [first] = parallel_map(chores.pid, None, [0])
        own.add_workers(1, PYTHONPATH=str(other.parent))
        own.kill_worker(first)
        [late] = own.client.nthreads()
        with pytest.raises(ClusterError, match=f"worker at {late} does not have this tinysid"):
            parallel_map(chores.add, 1, range(3))
