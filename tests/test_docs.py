"""Every Python example in the manual runs."""

import re
from pathlib import Path

import numpy as np
import pytest

import tinysid
from tinysid.data.plants import stiffening_spring
from tinysid.data.writing import write_csv

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["train.csv", "test.csv"]):
        record = stiffening_spring(600, seed)
        write_csv(name, {"time": np.arange(600) * 0.25, "u": record.u[:, 0], "y": record.y[:, 0]})
    records = tinysid.read("train.csv", ["u"], ["y"])
    tinysid.fit(records, family="recurrent", states=2, hidden=2, prune="none", effort="quick").save("model.json")
    names = {}
    for block in BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, page.name, "exec"), names)
    assert len(names) > 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_tutorials_commands_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(
        r"^```sh\n(.*?)^```", (ROOT / "docs" / "tutorial.md").read_text("utf-8"), re.DOTALL | re.MULTILINE
    )
    for program, *words in map(str.split, re.split(r"&&|\n", "".join(blocks).strip())):
        if program == "cd":
            monkeypatch.chdir(*words)
        else:
            assert cli(*words).status == 0
    assert Path("firmware/plant.c").exists()
