"""Whether work that cannot be interrupted will end within the time limit. With no limit, it always will."""

import time

from tinysid.network.network import Network
from tinysid.progress import current_progress
from tinysid.training.objective import Objective
from tinysid.training.work import step_work


def step_seconds(network: Network, objective: Objective) -> float:
    """About how long one step of least squares takes."""
    return step_work(network, len(objective.rows), len(objective.segments))


def has_time_for(seconds: float) -> bool:
    return time.monotonic() + seconds < current_progress().deadline
