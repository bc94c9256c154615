import numpy as np
import pytest

from tinysid.selection.score import ScoreRule
from tinysid.selection.windows import split_into_runs, windows_along, without_leads


def test_the_score_trades_error_against_size():
    rule = ScoreRule(size_exponent=0.02, free_size=0, training_share=0.25, least_training=0.5)
    assert rule(0.985, 20, 0.985) < rule(1, 10, 1) < rule(0.987, 20, 0.987)
    assert rule(1, 1, 0.0) == rule(1, 1, 0.5) == pytest.approx(0.5**0.25)
    assert rule(1e-15, 3, 1e-15) < rule(1e-16, 4, 1e-16)


@pytest.mark.parametrize("seed", range(10))
def test_windows_and_runs_stay_inside_records(seed):
    rng = np.random.default_rng(seed)
    edges = np.unique([0, 5000, *rng.integers(5000, size=4)])
    records = np.column_stack([edges[:-1], edges[1:]])
    windows = windows_along(records, np.arange(5000), 900, 3)
    runs = split_into_runs(windows, length := int(rng.integers(1, 100)))
    rows = [row for first, stop in runs for row in range(first, stop)]
    assert rows == [row for middle in (833, 2500, 4166) for row in range(middle - 150, middle + 150)]
    assert np.diff(runs).max() <= length
    assert not any(first < edge < stop for first, stop in runs for edge in edges)
    assert np.flatnonzero(~without_leads(np.ones(5000, bool), runs, 1)).tolist() == runs[:, 0].tolist()
    assert windows_along(records, np.arange(5000), 4000, 3) is records
