"""Contracts of every public result: its JSON keys are stable, and it can be pickled."""

import contextlib
import json
import pickle

import pytest
from helpers.public_results import FIXTURE_DIRECTORY, collect_key_paths, compute_results

EXPECTED_KEYS = json.loads((FIXTURE_DIRECTORY / "json_keys.json").read_text())


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("results")):
        yield compute_results()


@pytest.mark.parametrize("name", EXPECTED_KEYS)
def test_json_keeps_released_keys(results, name):
    """Keys may be added within a schema version, but never renamed or removed."""
    key_paths = collect_key_paths(json.loads(results[name].render("json")))
    assert set(EXPECTED_KEYS[name]) - key_paths == set()


@pytest.mark.parametrize("name", EXPECTED_KEYS)
def test_pickled_result_renders_identically(results, name):
    result = results[name]
    restored = pickle.loads(pickle.dumps(result))
    assert restored.exit_code == result.exit_code
    for style in result.formats:
        assert restored.render(style) == result.render(style)


@pytest.mark.parametrize("name", ["split", "split by time"])
def test_pickled_split_keeps_frames(results, name):
    restored = pickle.loads(pickle.dumps(results[name]))
    assert all(part.equals(expected) for part, expected in zip(restored, results[name], strict=True))


def test_pickled_evaluation_keeps_pipeline(results):
    restored, rows = pickle.loads(pickle.dumps(results["evaluate"])), results["split"].test
    assert (restored.pipeline.predict(rows) == results["evaluate"].pipeline.predict(rows)).all()
