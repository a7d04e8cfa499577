"""Files written by the first release load completely and give the values that it recorded."""

import dataclasses
import json
import pickle
import shutil
from pathlib import Path

import pandas as pd
import pytest
from sklearn.base import clone

import leaktight

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures" / "version1"
EXPECTED = json.loads((FIXTURE_DIRECTORY / "expected.json").read_text())

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.fixture(autouse=True)
def copy_fixtures(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURE_DIRECTORY, tmp_path / "project"))


def load_pickle(path):
    return pickle.loads(Path(path).read_bytes())


def convert_to_json(value):
    return json.loads(json.dumps(value))


def load_events():
    events = pd.read_csv("events.csv")
    return events.drop(columns="y"), events["y"]


@pytest.mark.parametrize("path", EXPECTED["pipelines"])
def test_saved_pipeline_predicts_and_refits(path):
    pipeline, table = load_pickle(path), pd.read_parquet("typed.parquet")
    expected = pytest.approx(EXPECTED["pipelines"][path]["probabilities"], abs=1e-6)
    assert pipeline.predict_proba(table[:10])[:, 1] == expected
    # Samplers, such as the outlier filter, run only in `fit`.
    assert clone(pipeline).fit(table, table["y"]).predict_proba(table[:10])[:, 1] == expected


@pytest.mark.parametrize("path", EXPECTED["pipelines"])
def test_saved_pipeline_keeps_every_column_field(path):
    """A renamed dataclass field would load as its default. Fields are compared by position."""
    columns = load_pickle(path)[0].kw_args.get("columns", [])
    for column, expected in zip(columns, EXPECTED["pipelines"][path]["columns"], strict=True):
        assert convert_to_json(dataclasses.astuple(column))[: len(expected)] == expected
        assert set(vars(column)) <= {field.name for field in dataclasses.fields(column)}


@pytest.mark.parametrize("name", EXPECTED["splitters"])
def test_pickled_splitter_gives_recorded_folds(name):
    splitter, expected = load_pickle(f"splitter_{name}.pkl"), EXPECTED["splitters"][name]
    attributes = {key: getattr(splitter, key) for key in expected["attributes"]}
    assert convert_to_json(attributes) == expected["attributes"]
    folds = [[train.tolist(), test.tolist()] for train, test in splitter.split(*load_events())]
    assert folds == expected["folds"]


@pytest.mark.parametrize("name", EXPECTED["splitters"])
def test_pickled_search_predicts_and_refits(name):
    search, expected = load_pickle(f"search_{name}.pkl"), EXPECTED["splitters"][name]
    X, y = load_events()
    assert search.predict_proba(X[:10])[:, 1] == pytest.approx(expected["probabilities"])
    assert search.fit(X, y).cv_results_["mean_test_score"] == pytest.approx(expected["scores"])


def test_audit_baseline_accepts_recorded_findings_only():
    options = {"test": "test.csv", "target": "y", "baseline": "audit.json", "cost": False}
    report = leaktight.audit("train.csv", **options)
    accepted = {f["rule"] for f in report.to_dict()["findings"] if f["in_baseline"]}
    assert (report.exit_code, accepted) == (0, {"duplicate-rows", "target-in-features"})
    pd.concat([pd.read_csv("test.csv"), pd.read_csv("train.csv")[15:]]).to_csv("test.csv", index=False)
    assert [f.rule for f in leaktight.audit("train.csv", **options).failing] == ["duplicate-rows"]


def test_lint_baseline_and_fingerprints_match_from_subdirectory(monkeypatch):
    shutil.copy("leaky_script.txt", "train.py")
    Path("docs").mkdir()
    monkeypatch.chdir("docs")
    report = leaktight.lint("../train.py", baseline="../lint.json")
    assert [finding["in_baseline"] for finding in report.to_dict()["findings"]] == [True]
    results = json.loads(report.render("sarif"))["runs"][0]["results"]
    assert [result["partialFingerprints"] for result in results] == EXPECTED["fingerprints"]
