import warnings
from types import SimpleNamespace

import numpy as np
import pytest

from tinysid.data.options import ReadOptions
from tinysid.data.reading import read_log


@pytest.fixture
def load(tmp_path):
    """Read text, bytes or a file, and return the log with its joined signals and its warnings."""

    def run(content, inputs=("u",), outputs=("y",), model=None, **overrides):
        path = content
        if isinstance(content, str | bytes):
            path = tmp_path / "log.csv"
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            log = read_log(path, inputs, outputs, ReadOptions(**overrides), **(model or {}))
        assert all(warning.category.__name__ == "TinysidWarning" for warning in caught), caught[0]
        return SimpleNamespace(
            log=log,
            first=log.records[0],
            lengths=[len(record) for record in log.records],
            step=log.records[0].sample_time,
            u=np.concatenate([record.u for record in log.records]).squeeze(),
            y=np.concatenate([record.y for record in log.records]).squeeze(),
            said=" | ".join(str(warning.message).removeprefix(str(path)) for warning in caught),
        )

    return run
