"""Saved pipelines refer to Leaktight only through stable names and versioned dicts."""

import dataclasses
import io
import json
import pickle

import numpy as np
import pytest
from helpers.synthetic_tables import make_customer_table
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from leaktight import LeaktightError, TableReader, evaluate
from leaktight.evaluation import persistence
from leaktight.tables.columns import Column, EpochEncoding


def load_with_names(path):
    """Return the unpickled object, and the qualified Leaktight names that the file refers to."""
    names = set()

    class RecordingUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            if module.startswith("leaktight"):
                names.add(f"{module}.{name}")
            return super().find_class(module, name)

    return RecordingUnpickler(io.BytesIO(path.read_bytes())).load(), names


@pytest.mark.parametrize(
    ("model", "is_file", "options", "other_names"),
    [
        ("logistic", True, {}, []),
        ("logistic", False, {"tune": True, "metric": "f1"}, ["leaktight.SearchScorer"]),
        (
            "logistic",
            False,
            {"outliers": True, "resample": "smote"},
            ["leaktight.evaluation.pipelines.without_outliers"],
        ),
        (LogisticRegression(), True, {"ignore": ["plan", "calls"]}, []),
        (LogisticRegression(), False, {"ignore": ["plan", "calls"]}, []),
    ],
)
def test_saved_pipeline_refers_to_stable_names_and_refits(model, is_file, options, other_names, tmp_path):
    table, path = make_customer_table(120), tmp_path / "model.pkl"
    table.to_csv(tmp_path / "rows.csv", index=False)
    source = tmp_path / "rows.csv" if is_file else table
    result = evaluate(model, source, target="left", folds=2, save=path, **options)
    pipeline, names = load_with_names(path)
    assert names == {"leaktight.TableReader", *other_names}
    assert json.loads(json.dumps(pipeline[0].config)) == pipeline[0].config
    expected = pytest.approx(result.pipeline.predict_proba(table))
    assert pipeline.predict_proba(table) == expected
    assert clone(pipeline).fit(table, table["left"]).predict_proba(table) == expected


def test_every_column_field_is_stored():
    column = Column("day", "c0", "date", "a format", "dmy", ("n/a",), True, "Asia/Tokyo", EpochEncoding(1000, 7))
    assert all(getattr(column, field.name) != field.default for field in dataclasses.fields(column))
    (record,) = persistence.build_table_reader("typed", [column]).config["columns"]
    assert persistence._deserialize_column(record) == column


def test_version_2_config_is_readable():
    record = {
        "name": "price",
        "key": "c0",
        "kind": "number",
        "read_as": "numbers",
        "locale_format": ",",
        "missing_tokens": [],
        "has_mixed_formats": False,
        "time_zone": None,
        "epoch": None,
    }
    reader = TableReader({"version": 2, "output": "flattened", "columns": [record], "vector_widths": {}})
    assert np.array_equal(reader.transform({"price": ["1,250", None]})["price"], [1.25, np.nan], equal_nan=True)


def test_later_format_version_raises():
    with pytest.raises(LeaktightError, match="format version 3"):
        TableReader({"version": 3}).transform({"price": [1]})
