import numpy as np
import pytest
from loopback import Loopback

from tinysid.data.plants import stiffening_spring
from tinysid.data.writing import write_csv


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with Loopback(tmp_path_factory.mktemp("cluster")) as started:
        yield started


@pytest.fixture
def write_log(tmp_path, monkeypatch):
    """Writes logs/<name>.csv of one machine under the working folder, and returns that relative path."""
    monkeypatch.chdir(tmp_path)

    def write(name, seed=0, gain=1.0, noise=0.01, rows=600):
        record = stiffening_spring(rows, seed, noise)
        write_csv(f"logs/{name}.csv", {"time": np.arange(rows) / 4, "u": record.u[:, 0], "y": gain * record.y[:, 0]})
        return f"logs/{name}.csv"

    return write
