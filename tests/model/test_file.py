import json
import tracemalloc
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import random_network
from numpy.testing import assert_array_equal

from tinysid import Model, TinysidError, load
from tinysid.errors import ModelFileError
from tinysid.model.file import ModelFile
from tinysid.network.builder import Builder

U = np.random.default_rng(0).normal(size=(30, 2))


@pytest.mark.parametrize("seed", range(5))
def test_a_saved_model_is_the_same_model(seed, tmp_path):
    model = Model.of(random_network(seed))
    model.save(tmp_path / "a.json")
    load(tmp_path / "a.json").save(tmp_path / "b.json")
    assert (tmp_path / "a.json").read_bytes() == (tmp_path / "b.json").read_bytes()
    assert_array_equal(load(tmp_path / "b.json").simulate(U, U[:5]), model.simulate(U, U[:5]))
    assert len(json.loads((tmp_path / "a.json").read_text())["links"]) == model.links


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_has_saved_again_opens(encoding, tmp_path):
    document = Model.of(random_network(0)).document()
    (tmp_path / "m.json").write_text(json.dumps(document, indent=4), encoding, newline="\r\n")
    assert load(tmp_path / "m.json").document() == document


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: "", "empty"),
        (lambda text: text[:300], "cut short"),
        (lambda text: "[" * 100_000, "not JSON"),
        (lambda text: '{"weights": []}', "not a tinysid model"),
        (lambda text: text.replace('"version": 2', '"version": 99'), "version 99.*Upgrade"),
        (lambda text: text.replace('"source": 0', '"source": 999'), "outside 0 to"),
        (lambda text: text.replace('"source": 0', '"source": -1'), "links.*source"),
        (lambda text: text.replace('"delay": 1', '"delay": 1000000000'), "delay"),
        (lambda text: text.replace('"scale": 1.0', '"scale": NaN'), "scale"),
        (lambda text: text.replace('"kind": "linear"', '"kind": "__import__"'), "kind"),
        (lambda text: text.replace('"state": [', '"state": [0, '), "start.state"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(spoil, message, tmp_path):
    path = tmp_path / "model.json"
    Model.of(random_network(3)).save(path)
    path.write_text(spoil(path.read_text()))
    with pytest.raises(ModelFileError, match=message):
        load(path)


def lists_in(node, path=()):
    """The path of each list, in the first item of a list and in every field of an object."""
    if isinstance(node, list):
        yield path
    for key, value in node.items() if isinstance(node, dict) else enumerate(node[:1]) if isinstance(node, list) else ():
        yield from lists_in(value, (*path, key))


def full_document():
    """With every part that a file can have."""
    document = load(Path(__file__).parent / "released/version-1/checkpoints/recurrent-delayed.json").document()
    document["summary"]["path"] = [{"links": 1, "error": 1.0}]
    return document | {"labels": []}


def refusal_and_peak(document, path):
    """Python's own memory is traced, and that is where parsed text and a list of errors would be."""
    path.write_text(json.dumps(document, separators=(",", ":")))
    tracemalloc.start()
    try:
        with pytest.raises(ModelFileError, match="damaged") as refusal:
            load(path)
        return refusal.value, tracemalloc.get_traced_memory()[1] / path.stat().st_size
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("place", list(lists_in(full_document())), ids=lambda place: ".".join(map(str, place)))
def test_validation_stops_at_the_first_error_in_any_list(place):
    document = full_document()
    reduce(getitem, place[:-1], document)[place[-1]] = [{"unknown": []}] * 100
    with pytest.raises(ModelFileError, match=rf"damaged: {'.'.join(map(str, place))}\.0") as refusal:
        Model.from_document(document)
    assert refusal.value.__cause__.__cause__.error_count() < 10


@pytest.mark.parametrize("junk", [{}, [], {"a": 0}, None])
@pytest.mark.parametrize("place", [("links",), ("noise", "prior"), ("evidence", "linear", "units")])
def test_a_long_list_of_junk_is_refused_in_little_memory(place, junk, tmp_path):
    document = full_document()
    reduce(getitem, place[:-1], document)[place[-1]] = [junk] * 300_000
    refusal, peak = refusal_and_peak(document, tmp_path / "model.json")
    assert peak < 6
    assert place != ("links",) or "links.0" in str(refusal)


@pytest.mark.parametrize("place", [(), ("summary",), ("links", 0)])
def test_only_the_first_unknown_key_is_an_error(place):
    document = full_document()
    reduce(getitem, place, document).update({f"key{index}": 0 for index in range(1000)})
    with pytest.raises(ModelFileError, match=r"damaged.*key0") as refusal:
        Model.from_document(document)
    assert refusal.value.__cause__.__cause__.error_count() == 1


@pytest.mark.parametrize("place", [(), ("summary",)])
def test_many_unknown_keys_are_refused_in_little_memory(place, tmp_path):
    document = full_document()
    reduce(getitem, place, document).update({f"key{index}": 0 for index in range(100_000)})
    refusal, peak = refusal_and_peak(document, tmp_path / "model.json")
    assert peak < 6
    assert "key0" in str(refusal)


def test_a_large_model_with_short_names_and_no_spaces_is_not_taken_for_junk(tmp_path):
    builder = Builder([f"[{index}]" for index in range(12_000)], ["y"])
    builder.connect([(index, 0) for index in range(12_000)], output := builder.unit("y", signal=True), np.ones(12_000))
    document = Model.of(builder.build([output])).document()
    (tmp_path / "m.json").write_text(json.dumps(document, separators=(",", ":")))
    assert load(tmp_path / "m.json").links == 12_000


def test_a_file_too_large_to_open_is_not_written(tmp_path, monkeypatch):
    monkeypatch.setattr("tinysid.model.file.MOST_BYTES", 100)
    with pytest.raises(ModelFileError, match="could not be opened again"):
        Model.of(random_network(0)).save(tmp_path / "m.json")
    assert not list(tmp_path.iterdir())


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.data())
def test_any_one_change_is_refused_or_runs(data):
    document = Model.of(random_network(3)).document()
    node, key = document, data.draw(st.sampled_from(["links", "units", "output_units", "start", "noise", "inputs"]))
    while node[key] and isinstance(node[key], dict | list) and data.draw(st.integers(0, 4)):
        node = node[key]
        key = data.draw(st.sampled_from(list(node) if isinstance(node, dict) else range(len(node))))
    node[key] = data.draw(
        st.sampled_from([None, -1, 0, 1, 2, 5, 10**30, 0.5, "input", "constant", "reciprocal", [], {}])
    )
    try:
        outputs = Model.from_document(document).simulate(U, U[:5])
    except TinysidError as error:
        assert "damaged" in str(error) or "diverged" in str(error)
    else:
        assert np.isfinite(outputs).all()


def test_the_published_schema_is_current():
    """docs/developing.md has the command that writes it."""

    def fields(schema):
        return {part["title"]: part["properties"] for part in (schema, *schema["$defs"].values())}

    published = Path(__file__).parents[2] / "docs" / "model.schema.json"
    assert fields(json.loads(published.read_text())) == fields(ModelFile.model_json_schema())
