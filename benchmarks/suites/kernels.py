"""The compiled loops against the core's peak

The peak is that of a loop of independent fused multiply-adds, in double precision on one core. Only useful operations
count: two for a link or a term of a derivative, and 26 for a tanh; none for padding, loads or clips. The net has
3 states, 8 tanh units and 92 links. A free run is a chain in which each step waits for the last, so latency bounds it.
Fitting spends most of its time in the first three rows; the genetic search uses the fourth. The last column is the
share of the arithmetic instructions in each loop's assembly that work on several numbers at once.
"""

import re

import numpy as np
from scipy.linalg.blas import dsyrk
from threadpoolctl import threadpool_limits

from benchmarks.harness import Bench, fastest, table
from benchmarks.suites.speed import dense_net
from tinysid.jit.compiling import njit
from tinysid.jit.packs import STRIP, load_strip, store
from tinysid.network import kernels, lanes
from tinysid.network.kinds import Kind
from tinysid.network.running import Sensitivities, free_run

ROWS, SETS, TANH_OPERATIONS, TURNS = 20_000, 16, 26, 2_000_000
PACKED = r"\bv?(?:fn?m(?:add|sub)\d+|add|sub|mul|div)pd\b|\bf(?:ml[as]|add|sub|mul|div)(?:\.2d|\s+v)"  # x86, then Arm
SCALAR = r"\bv?(?:fn?m(?:add|sub)\d+|add|sub|mul|div)sd\b|\bf(?:n?madd|n?msub|add|sub|mul|div)\s+d"


@njit
def _multiply_adds(values, half):
    a, b, c = load_strip(values, 0), load_strip(values, STRIP), load_strip(values, 2 * STRIP)
    for _ in range(TURNS):
        a, b, c = a * half + half, b * half + half, c * half + half
    store(values, 0, a + b + c)


def run(bench: Bench) -> str:
    peak = 2 * 3 * STRIP * TURNS / fastest(lambda: _multiply_adds(np.ones(3 * STRIP), 0.5), 15)
    network, arrays = dense_net()
    u, state, tables = arrays["u"][:ROWS], np.zeros(network.plan.dynamic), network.plan.derivatives
    step = 2 * network.link_count + TANH_OPERATIONS * np.count_nonzero(network.kinds == Kind.TANH)
    columns, reached = network.link_count + len(state), tables.reach[:, network.target]
    within_step = np.count_nonzero(reached & tables.reach[:, network.plan.link_rows])
    carried = 2 * (within_step + len(tables.reads) * columns + np.count_nonzero(reached))

    sensitivities, gain, carry = Sensitivities(network), np.ones((ROWS, 1)), np.zeros((ROWS, 1))
    chunk, weights = next(sensitivities.chunks(u, state, gain, carry)).copy(), np.tile(network.weight, (SETS, 1))
    # Called from Python, so that their types are known even when their callers came from the cache.
    arguments = network.plan.arguments(network.weight)
    kernels.advance(*arguments, state, u, kernels.ZERO, kernels.ONE)
    kernels.linearize(*arguments[:2], *arguments[3:5], *tables.arguments(), kernels.ONE)
    with threadpool_limits(1):
        free = fastest(lambda: free_run(network, u), 15)
        forward = fastest(lambda: list(sensitivities.chunks(u, state, gain, carry)), 15)
        product = fastest(lambda: dsyrk(1.0, chunk.T), 15)
        together = fastest(lambda: lanes.run_lanes(network, weights, u, np.array([[0, ROWS]]), state[None]), 15)
    loops = [
        ("Free run", step, free / ROWS, [kernels.advance]),
        ("Forward derivatives", step + carried, forward / ROWS, [kernels.linearize, kernels.sensitivities]),
        ("JᵀJ, by BLAS", columns * (columns + 1), product / len(chunk), []),
        (f"{SETS} sets of weights in lock-step, each", step, together / ROWS / SETS, [lanes.run_together]),
    ]
    rows = [
        [name, f"{count:,}", 1e9 * seconds, count / seconds / 1e9, f"{count / seconds / peak:.0%}", _packed(own)]
        for name, count, seconds, own in loops
    ]
    header = ["Loop", "Operations a sample", "ns a sample", "GFLOP/s", "Of the peak", "Packed"]
    return table(header, rows) + f"\n\nThe peak is {peak / 1e9:.1f} GFLOP/s."


def _packed(functions) -> str:
    """Numba shows no assembly of what it has loaded from its cache, so each kernel is compiled again."""
    if not functions:
        return ""
    assembly = ""
    for function in functions:
        options = {name: value for name, value in function.targetoptions.items() if name != "nopython"}
        twin = njit(**options)(function.py_func)
        twin.compile(function.signatures[0])
        assembly += twin.inspect_asm(twin.signatures[0])
    packed, scalar = (len(re.findall(pattern, assembly)) for pattern in (PACKED, SCALAR))
    assert packed > scalar, f"{functions} did not vectorise"
    return f"{packed / (packed + scalar):.0%}"
