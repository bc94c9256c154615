import json
from dataclasses import replace

import numpy as np
import pytest

import tinysid
from benchmarks.study_examples import cubic_plant
from tinysid.errors import OptionError
from tinysid.pruning.methods import METHODS
from tinysid.study.comparison import compare
from tinysid.study.result import Study

NET = {"family": "werbos", "hidden": 2, "effort": "quick"}
NAME = "*/ x; <b>=1+1"


@pytest.fixture(scope="module")
def study():
    train, test, faster = (
        tinysid.Record(record.u, record.y, outputs=[NAME])
        for record in (cubic_plant(200), cubic_plant(200, phase=1), cubic_plant(200, frequency=1.2))
    )
    return compare(train, test, ["obs", "magnitude"], 3, {"faster": faster}, **NET)


def test_figures_follow_from_the_trials(study):
    document = study.document()
    for method, figures in document["methods"].items():
        runs = [trial for trial in document["trials"] if trial["method"] == method and not trial["noisy"]]
        errors, masks = [trial["error"] for trial in runs], [set(trial["kept"]) for trial in runs]
        assert [trial["links"] for trial in runs] == list(map(len, masks))
        assert figures["error"] == np.median(errors)
        assert figures["spread"] == pytest.approx(np.ptp(errors) / 2 / np.median(errors), rel=1e-5)
        overlaps = [len(masks[i] & masks[i - 1]) / len(masks[i] | masks[i - 1]) for i in range(3)]
        assert figures["agreement"] == pytest.approx(np.mean(overlaps))
        assert list(figures["conditions"]) == ["noisy training", "noisy inputs", "faster"]
    assert document["methods"]["unpruned"]["departures"] == {"0.5": 0, "1.5": 0}


def test_a_method_that_diverges_fails_and_wins_nothing(study, tmp_path):
    trials = [replace(one, error=None) if one.method == "obs" and one.seed else one for one in study.trials]
    spoiled = Study(study.model, study.settings, trials)
    assert spoiled.figures["obs"].error is None
    assert spoiled.figures["obs"].failure_rate >= 2 / 3
    assert set(map(tuple, spoiled.verdicts().values())) == {("magnitude",)}
    spoiled.save(tmp_path / "study.html")
    page = (tmp_path / "study.html").read_text(encoding="utf-8")
    assert "failed" in page
    assert "&lt;b&gt;=1+1" in page
    assert "<b>" not in page


def test_the_command_writes_a_page_and_json(cli, spring_log, tmp_path):
    signals, net = ["-u", "drive", "-y", "position"], ["--family", "werbos", "--hidden", 1, "--effort", "quick"]
    result = cli("compare", spring_log, *signals, "--test", spring_log, *net, "--seeds", 1, "-o", tmp_path / "s.html")
    assert result.status == 0
    assert "Most accurate" in result.out
    assert "also a training record" in result.err
    assert list(json.loads((tmp_path / "s.json").read_text())["methods"]) == ["unpruned", *METHODS]
    assert (tmp_path / "s.html").read_text(encoding="utf-8").count("<svg") == 2
    assert cli("compare", spring_log, *signals, "--test", spring_log, "-o", tmp_path / "s.json").status == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [({"methods": ["best"]}, "must be one of born"), ({"seeds": 0}, "from 1 to"), ({"time_limit": 5}, "same work")],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(OptionError, match=message):
        compare(cubic_plant(50), cubic_plant(60), **options)
