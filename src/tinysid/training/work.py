"""What training costs, worked out from sizes alone. Budgets count this and never the clock, so that results repeat.

A unit of work is about a second of one desktop core.
"""

from tinysid.network.network import Network


def run_work(network: Network, rows: int) -> float:
    """Of one free run."""
    return 1e-4 + 1e-9 * rows * (20 + network.link_count + 4 * len(network.kinds))


def step_work(network: Network, rows: int, segments: int = 1) -> float:
    """Of one step of least squares."""
    width, carried = len(network.trainable) + network.plan.dynamic, len(network.plan.derivatives.reads) + 4
    by_row = 3e-11 * len(network.outputs) * width**2 + 2e-10 * carried * (width + 20) + 4e-9 * width
    return 6e-4 + 4e-5 * segments + 3e-11 * width**3 + 2.5 * run_work(network, rows) + rows * by_row
