"""What every worker must have in common with its caller, and the errors of workers."""

import hashlib
from functools import cache
from pathlib import Path

from threadpoolctl import threadpool_limits

from tinysid.errors import TinysidError


class ClusterError(TinysidError, ConnectionError):
    """A cluster cannot be used, whatever the task."""


class WorkerDiedError(TinysidError):
    """One task has taken down each worker that tried it."""

    def __str__(self) -> str:
        return "The worker died each time that it tried this work; it may need more memory"


@cache
def code_digest() -> str:
    """Equal wherever the same tinysid is installed. A version number would miss a checkout that has moved on."""
    sources = sorted(path.read_text("utf-8") for path in Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256("".join(sources).encode()).hexdigest()


def one_blas_thread() -> threadpool_limits:
    """How BLAS rounds depends on how it splits its work, so every process that works on a model holds it to one."""
    import scipy.linalg  # noqa: F401  (its own BLAS must be loaded before the limit is set)

    return threadpool_limits(1)
