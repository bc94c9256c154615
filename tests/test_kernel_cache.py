"""Compiled code never outlives a source that went into it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import tinysid

CALLER = """from tinysid.callee import FACTOR, shifted
from tinysid.jit.compiling import kernel

@kernel
def answer(x):
    return FACTOR * shifted(x)
"""
CALLEE = """from tinysid.constants import FACTOR
from tinysid.jit.compiling import inline

@inline
def shifted(x):
    return x + {shift}
"""


def test_a_kernel_is_compiled_again_when_what_it_calls_or_reads_changes(tmp_path):
    package = tmp_path / "tinysid"
    shutil.copytree(Path(tinysid.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "caller.py").write_text(CALLER)
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    script = "from tinysid.caller import answer; print(answer(1), sum(answer.stats.cache_hits.values()))"

    def answer_and_hits(shift, factor):
        (package / "callee.py").write_text(CALLEE.format(shift=shift))
        (package / "constants.py").write_text(f"FACTOR = {factor}")
        done = subprocess.run([sys.executable, "-B", "-c", script], env=environment, capture_output=True, check=True)
        return [int(word) for word in done.stdout.split()]

    assert answer_and_hits(1, 10) == [20, 0]
    assert answer_and_hits(1, 10) == [20, 1]
    assert answer_and_hits(2, 10) == [30, 0]
    assert answer_and_hits(2, 20) == [60, 0]
    assert len(list((tmp_path / "cache").rglob("caller.answer-*.nbi"))) == 1
