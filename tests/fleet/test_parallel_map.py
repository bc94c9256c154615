"""`parallel_map` means the same in one thread, in threads, in processes and on a cluster."""

import contextvars
import os
import subprocess
import sys
import threading

import chores
import numpy as np
import psutil
import pytest
from loopback import until

from tinysid.errors import DataError
from tinysid.parallel.environment import WorkerDiedError
from tinysid.parallel.pool import parallel_map, parallel_stream, workers
from tinysid.progress import Progress, reporting_to, time_limit


@pytest.fixture(scope="module", params=["serial", "threads", "processes", "cluster"])
def within(request):
    """Calls a function inside a `workers` block that the tests share, since processes are slow to start."""
    address = request.getfixturevalue("cluster").address if request.param == "cluster" else None
    block = workers(1 if request.param == "serial" else 2, address, processes=request.param == "processes")
    context = contextvars.copy_context()
    context.run(block.__enter__)
    yield context.run
    context.run(block.__exit__, None, None, None)


def test_results_come_in_order(within):
    assert within(parallel_map, chores.add, 100, range(30)) == list(range(100, 130))
    assert within(parallel_map, chores.add, 100, []) == []


def test_the_first_error_in_order_is_raised_and_later_work_is_whole(within):
    with pytest.raises(DataError, match=r"^task 1$"):
        within(parallel_map, chores.fail_odd, None, range(9))
    assert within(parallel_map, chores.add, 1, [1, 2]) == [2, 3]


def test_a_task_gets_no_workers_of_its_own_and_has_one_blas_thread(within):
    assert within(parallel_map, chores.nested, None, range(2)) == [True, True]


@pytest.mark.parametrize("rows", [6, 3000])
def test_arrays_arrive_in_their_own_layout(within, rows):
    plain = np.random.default_rng(0).normal(size=(rows, 4))
    table = np.zeros(rows, [("at", "u8"), ("low", "f8")])
    views = plain.T, plain[:, 1], plain[::-2, 1:3], np.broadcast_to(plain[0], (rows, 4)), plain[:0]
    shared = [plain, *views, plain > 0, table, table["at"], np.frombuffer(plain.tobytes())]
    task = [plain[1::2], plain.copy()]
    assert within(parallel_map, chores.layouts, shared, [task]) == [chores.layouts(shared, task)]


def test_shared_objects_come_back_equal(within):
    box = chores.Box(np.arange(5000.0))
    [(shared, task)] = within(parallel_map, chores.echo, {"box": box}, [[box, box.values]])
    for values in (shared["box"].values, task[0].values, task[1]):
        np.testing.assert_array_equal(values, box.values)


def test_a_result_may_hold_a_closure(within):
    assert [later() for later in within(parallel_map, chores.add_later, 10, [1, 2])] == [11, 12]


def test_data_changed_between_batches_is_seen(within):
    box = chores.Box(np.zeros(5000))
    before = within(parallel_map, chores.slow_sum, box, [0])[0][1]
    box.values[0] = 7
    assert (before, within(parallel_map, chores.slow_sum, box, [0])[0][1]) == (0, 7)


def test_an_interrupt_reaches_running_tasks(within, tmp_path):
    def interrupted():
        with reporting_to(Progress()) as active:
            threading.Thread(
                target=lambda: setattr(active, "interrupted", until(lambda: any(tmp_path.iterdir())))
            ).start()
            return parallel_map(chores.until_stopped, tmp_path, range(20))

    assert within(interrupted) == [True] * 20


def test_a_time_limit_reaches_running_tasks(within, tmp_path):
    def limited():
        with time_limit(0.3):
            return parallel_map(chores.until_stopped, tmp_path, range(3))

    assert within(limited) == [True] * 3


def test_a_task_knows_the_deadline(within):
    def limited():
        with time_limit(1e6):
            return parallel_map(chores.seconds_left, None, [0])

    assert within(limited) == [pytest.approx(1e6, rel=0.01)]
    assert within(parallel_map, chores.seconds_left, None, [0]) == [np.inf]


def test_a_stream_draws_few_tasks_ahead(within):
    drawn = []

    def lead():
        tasks = (drawn.append(task) or task for task in range(40))
        return [len(drawn) - done for done, _ in enumerate(parallel_stream(chores.add, 0, tasks))]

    assert max(within(lead)) <= 16 and len(drawn) == 40


def test_a_task_that_kills_its_process_takes_no_other_with_it():
    with workers(2, processes=True):
        outcomes = dict(parallel_stream(chores.die_on, 1, range(6)))
    assert isinstance(outcomes.pop(1).exception(), WorkerDiedError)
    assert {place: future.result() for place, future in outcomes.items()} == {0: 0, 2: 2, 3: 3, 4: 4, 5: 5}


def test_a_script_needs_no_guard_and_its_workers_die_with_it(tmp_path):
    (marks := tmp_path / "marks").mkdir()
    (script := tmp_path / "script.py").write_text(
        "import pathlib, chores\nfrom tinysid.parallel.pool import parallel_map, workers\nprint('ran', flush=True)\n"
        "with workers(2, processes=True):\n"
        f"    parallel_map(chores.until_stopped, pathlib.Path({str(marks)!r}), [0, 1])\n"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen([sys.executable, script], env=environment, stdout=subprocess.PIPE, text=True) as parent:
        try:
            until(lambda: len(list(marks.iterdir())) == 2)
            children = [psutil.Process(int(mark.name.split("-")[1])) for mark in marks.iterdir()]
        finally:
            parent.kill()
        until(lambda: all(not child.is_running() or child.status() == "zombie" for child in children), 30)
        assert len({parent.pid, *(child.pid for child in children)}) == 3
        assert parent.stdout.read() == "ran\n"
