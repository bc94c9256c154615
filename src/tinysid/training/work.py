"""What training costs, worked out from sizes alone. Budgets count this and never the clock, so that results repeat.

A unit of work is about a second of one desktop core.
"""

from tinysid.network.network import Network


def run_work(network: Network, rows: int) -> float:
    """Of one free run."""
    return 3e-5 + 1e-9 * rows * (3 + 0.3 * network.link_count + 1.2 * len(network.kinds))


def step_work(network: Network, rows: int, segments: int = 1) -> float:
    """Of one step of least squares."""
    width, carried = len(network.trainable) + network.plan.dynamic, len(network.plan.derivatives.reads) + 4
    by_row = len(network.outputs) * width * (2.6e-11 * width + 2.5e-9) + 6e-11 * carried * (width + 20)
    return 2e-4 + 4e-6 * segments + 1.5e-11 * width**3 + 4 * run_work(network, rows) + rows * by_row
