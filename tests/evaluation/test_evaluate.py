import json

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers.cli import run_cli
from helpers.synthetic_tables import make_customer_table, make_noise_table, make_subject_table
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as sampling_pipeline
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder
from sklearn.svm import LinearSVC

import leaktight
from leaktight import LeaktightError, evaluate
from leaktight.core import get_rules


def is_in_interval(result, value):
    low, high = result.score.honest_interval
    return low < value < high


def test_interval_contains_score_on_unseen_rows():
    result = evaluate("logistic", make_customer_table(800), target="left")
    unseen = make_customer_table(20_000, seed=1)
    expected = roc_auc_score(unseen["left"], result.pipeline.predict_proba(unseen)[:, 1])
    assert is_in_interval(result, expected)
    assert result.score.baseline == 0.5
    assert result.score.leaky is None
    assert result.train_gap == pytest.approx(result.train_score - result.score.honest)
    assert sum(fold.test_rows for fold in result.folds) == 800


def test_regression_beats_baseline_on_mae():
    result = evaluate(Ridge(), make_customer_table(300)[["age", "spend"]], target="spend", metric="mae")
    assert result.score.honest < result.score.baseline
    assert result.build_document().tone == "good"


@pytest.mark.parametrize(
    ("model", "steps", "shape"),
    [
        ("logistic", {"keep": 20}, {"column_count": 1000}),
        (make_pipeline(SelectKBest(k=20), LogisticRegression()), {}, {"column_count": 200}),
        ("logistic", {"resample": "smote", "outliers": True}, {"column_count": 100, "positive": 0.15}),
        (sampling_pipeline(SMOTE(), KNeighborsClassifier()), {}, {"column_count": 50, "positive": 0.15}),
    ],
)
def test_pure_noise_scores_at_chance(model, steps, shape):
    results = [
        evaluate(model, make_noise_table(150, **shape, seed=n), target="y", skip=get_rules(), **steps) for n in range(3)
    ]
    assert np.mean([result.score.honest for result in results]) == pytest.approx(0.5, abs=0.08)
    assert sum(is_in_interval(result, 0.5) for result in results) >= 2


def test_undeclared_duplicates_share_fold():
    table = pd.concat([make_noise_table(200, 6)] * 3, ignore_index=True)
    model = KNeighborsClassifier(1)
    folds = KFold(shuffle=True, random_state=0)
    assert cross_val_score(model, table.drop(columns="y"), table["y"], cv=folds).mean() > 0.9
    result = evaluate(model, table, target="y")
    assert is_in_interval(result, 0.5)
    assert result.linked_by == ["copies"]
    assert "keep duplicates together" in " ".join(result.remarks)


@pytest.mark.parametrize("group", ["subject", None])
def test_declared_or_inferred_entity_shares_fold(group):
    result = evaluate("forest", make_subject_table(), target="y", group=group)
    assert is_in_interval(result, 0.5)
    assert result.score.leaky > 0.95
    assert "`subject`" in result.linked_by


def test_leaky_feature_is_excluded_unless_available():
    table = make_customer_table(600)
    table["refund"] = np.where(table["left"] == "yes", np.random.default_rng(1).gamma(2, 9, 600), np.nan)
    result = evaluate("logistic", table, target="left")
    assert result.left_out == ["refund"]
    assert result.score.honest < 0.9 < result.score.leaky
    assert result.exit_code == 0
    assert len(result.pipeline.predict(table.drop(columns="refund"))) == 600
    assert evaluate("logistic", table, target="left", available="refund").score.honest > 0.99


def test_vector_element_that_copies_target_is_excluded_unless_available():
    table = pl.DataFrame(make_noise_table(300, 3))
    embeddings = np.random.default_rng(1).normal(size=(300, 30))
    assert evaluate("logistic", table.with_columns(embedding=embeddings), target="y").left_out == []
    embeddings[:, 17] = table["y"]
    table = table.with_columns(embedding=embeddings)
    result = evaluate("logistic", table, target="y")
    assert result.left_out == ["embedding"]
    assert [(finding.rule, finding.columns) for finding in result.findings] == [("target-in-features", ("embedding",))]
    assert result.score.honest < 0.7 < 0.99 < result.score.leaky
    assert evaluate(LogisticRegression(), table, target="y").exit_code == 1
    assert evaluate("logistic", table, target="y", available="embedding").score.honest > 0.99


def test_vector_element_that_nearly_determines_target_is_reported_once():
    table = pl.DataFrame(make_noise_table(600, 3))
    embeddings = np.random.default_rng(1).normal(size=(600, 30))
    embeddings[:, 17] += 6 * table["y"].to_numpy()
    result = evaluate("logistic", table.with_columns(embedding=embeddings), target="y")
    assert [(finding.rule, finding.columns) for finding in result.findings] == [("giveaway-feature", ("embedding",))]


def test_leak_in_user_estimator_sets_exit_code():
    table = make_noise_table(300, 3).assign(answer=lambda table: table["y"] * 2.0)
    result = evaluate(LogisticRegression(), table, target="y")
    assert result.exit_code == 1
    assert result.build_document().headline == "This score may be inflated."
    assert [finding["mended"] for finding in result.to_dict()["findings"]] == [False]


class RecordingClassifier(ClassifierMixin, BaseEstimator):
    """Records the values of the first column in `fit` and in each `predict`."""

    calls = None

    def __init__(self, parameter=0):
        self.parameter = parameter

    def fit(self, X, y):
        self.classes_, self.train_values_ = np.unique(y), set(np.asarray(X)[:, 0])
        return self

    def predict(self, X):
        RecordingClassifier.calls.append((self.train_values_, set(np.asarray(X)[:, 0])))
        return np.resize(self.classes_, len(X))


def record_fits(table, cv, **roles):
    """Return the training and test values of each inner and outer fold."""
    RecordingClassifier.calls = []
    evaluate(GridSearchCV(RecordingClassifier(), {"parameter": [0, 1]}, cv=cv), table, target="y", **roles)
    pairs = [
        (train_values, test_values)
        for train_values, test_values in RecordingClassifier.calls
        if train_values != test_values
    ]
    assert len(pairs) == 5 * (3 * 2 + 1)
    return pairs


@pytest.mark.parametrize("cv", [3, KFold(3, shuffle=True), GroupKFold(3)])
def test_groups_reach_inner_search(cv):
    table = make_noise_table(100, 2).assign(subject=np.arange(100) % 10)
    table["x0"] = table["subject"] + 0.5
    assert not any(train_values & test_values for train_values, test_values in record_fits(table, cv, group="subject"))


def test_times_and_gap_reach_inner_search():
    days = np.random.default_rng(0).permutation(300) // 2
    table = make_noise_table(300, 2).assign(x0=days, day=pd.Timestamp("2020") + pd.to_timedelta(days, "D"))
    for train_values, test_values in record_fits(table, 3, time="day", gap="2d"):
        assert max(train_values) + 2 < min(test_values)


def test_fitted_search_keeps_original_cv():
    search = GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=3)
    fitted = evaluate(search, make_subject_table(), target="y", group="subject").pipeline[-1]
    assert (fitted.cv, fitted.n_splits_) == (3, 3)
    assert not hasattr(search, "best_params_")


def test_tune_searches_default_pipeline():
    result = evaluate("logistic", make_customer_table(200), target="left", tune=True, folds=2)
    assert result.pipeline[-1].best_params_.keys() == {"model__C"}


def test_encoders_are_added_only_if_estimator_fails():
    result = evaluate(LinearSVC(), make_customer_table(300), target="left")
    assert result.score.honest > 0.65
    assert "does not accept the unencoded columns" in " ".join(result.remarks)
    assert "encoding" not in " ".join(evaluate(LinearSVC(), make_noise_table(60, 3), target="y").remarks)


def test_user_frame_reaches_pipeline_unchanged():
    table = make_customer_table(300).astype({"plan": "category"})
    encode = make_column_transformer((OneHotEncoder(), lambda X: X.select_dtypes("category").columns))
    pipeline = evaluate(make_pipeline(encode, LogisticRegression()), table, target="left").pipeline
    assert list(pipeline[-1].coef_.shape) == [1, 3]
    assert set(pipeline.predict(table.iloc[:, ::-1])) == {"yes", "no"}


def test_arrays_and_frames_give_equal_scores():
    table = make_noise_table(120, 4)
    X, y = table.drop(columns="y").to_numpy(), table["y"].to_numpy()
    results = [evaluate(LogisticRegression(), frame, target="y") for frame in (table, pl.DataFrame(table))]
    with joblib.parallel_config("threading"):
        results.append(evaluate(LogisticRegression(), X, target=y))
    assert len({round(result.score.honest, 9) for result in results}) == 1
    assert len(results[-1].pipeline.predict(X[:3])) == 3


def test_parallel_folds_give_equal_score():
    scores = [evaluate("linear", make_noise_table(80, 3), target="y", jobs=jobs).score for jobs in (1, 2)]
    assert scores[0] == scores[1]


def test_saved_pipeline_reads_rows_in_original_format(tmp_path):
    table = make_customer_table(300)
    table["joined"] = pd.date_range("2020-01-01", periods=300)[::-1].strftime("%d/%m/%Y")
    table["shop"] = [f"{n % 40}" if n % 41 else "online" for n in range(300)]
    table["note"] = [f"asked about item {n % 90} again today" for n in range(300)]
    table.to_csv(tmp_path / "old.csv", sep=";", decimal=",", index=False)
    saved = tmp_path / "model.pkl"
    process = run_cli("evaluate", tmp_path / "old.csv", "--target", "left", "--save", saved, "--format", "json")
    assert process.returncode == 0, process.stderr
    assert {"joined", "note", "plan"} <= set(json.loads(process.stdout)["features"])

    pipeline = joblib.load(saved)
    expected = pipeline.predict_proba(tmp_path / "old.csv")
    # Alone, this row's date could be 2 January, and its shop is a number.
    index = int(np.flatnonzero(table["joined"] == "01/02/2020")[0])
    row = table.iloc[[index]].drop(columns="left").astype({"shop": int})
    assert pipeline.predict_proba(row) == pytest.approx(expected[[index]])
    assert pipeline.predict_proba(pl.DataFrame(row)) == pytest.approx(expected[[index]])
    assert pipeline.predict(row.assign(plan="unheard of", age=np.nan))[0] in ("yes", "no")
    with pytest.raises(LeaktightError, match="plan"):
        pipeline.predict(row.drop(columns="plan"))


def test_saved_encoders_are_fitted_on_training_rows_only(tmp_path):
    rows = pd.DataFrame(
        {
            "flag": list("YNYYNYNYNY"),
            "letter": list("abdeabdcec"),
            "label": [1, 0, 1, 0, 1, 1, 0, 1, 0, 0],
        }
    )
    encode = make_column_transformer(
        (TargetEncoder(smooth=0, cv=2), ["flag"]),
        (OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), ["letter"]),
    )
    test = rows[7:].drop(columns="label")
    leaked = encode.fit(rows, rows["label"]).transform(test)
    assert leaked[0, 0] == pytest.approx(4 / 6)
    assert leaked[1, 1] + 1 == 5

    model = make_pipeline(encode, LogisticRegression())
    evaluate(model, rows[:7], target="label", save=tmp_path / "model.pkl")
    honest = joblib.load(tmp_path / "model.pkl")[:-1].transform(test)
    assert honest[0, 0] == 0.75
    assert honest[:, 1].tolist() == [-1, 4 - 1, -1]


def test_rows_with_missing_target_are_reported():
    table = make_customer_table(100)
    table.loc[:9, "left"] = None
    result = evaluate(table, target="left", folds=2)
    assert result.score.rows == 90
    assert "10 rows with missing values in `left`" in " ".join(result.remarks)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": None}, "--target"),
        ({"folds": 1}, "folds=1"),
        ({"jobs": 0}, "jobs=0"),
        ({"resample": "smoet"}, 'Did you mean "smote"'),
        ({"target": "x0", "resample": "smote"}, "target is a number"),
        ({"gap": "3d"}, "need --time"),
        ({"model": KNeighborsClassifier(500)}, "could not be scored. ValueError"),
        ({"model": KNeighborsClassifier(), "tune": True}, "GridSearchCV"),
    ],
)
def test_invalid_arguments_raise_with_cause(options, message):
    with pytest.raises(LeaktightError, match=message):
        evaluate(**{"data": make_noise_table(60, 3), "target": "y"} | options)


def test_save_never_replaces_input(tmp_path):
    make_noise_table(60, 3).to_csv(path := tmp_path / "rows.csv", index=False)
    before = path.read_bytes()
    with pytest.raises(LeaktightError, match="input"):
        leaktight.evaluate(path, target="y", save=path)
    assert path.read_bytes() == before


def test_swapped_arguments_raise():
    with pytest.raises(LeaktightError, match="The model comes first"):
        evaluate(make_noise_table(50, 2), LogisticRegression(), target="y")


def test_unused_date_column_is_reported():
    table = make_noise_table(100, 2).assign(day=pd.date_range("2024-01-01", periods=100))
    for time, is_reported in ((None, True), ("day", False)):
        remarks = evaluate("logistic", table, target="y", time=time).remarks
        assert any("add --time day" in remark for remark in remarks) == is_reported


def test_folds_with_one_training_class_are_skipped():
    table = make_noise_table(240, 2).assign(day=range(240))
    table.loc[:59, "y"] = 0
    result = evaluate("logistic", table, target="y", time="day")
    assert [fold.train_rows for fold in result.folds] == [80, 120, 160, 200]
    assert "Not scored: 1 fold whose training rows hold one class." in result.remarks
    table.loc[:209, "y"] = 0
    with pytest.raises(LeaktightError, match="every fold hold one class"):
        evaluate("logistic", table, target="y", time="day")


@pytest.mark.parametrize(("role", "level_count"), [("group", 2), ("time", 3)])
def test_two_groups_or_three_times_support_inner_folds(role, level_count):
    table = make_noise_table(120, 2).assign(block=np.arange(120) % level_count)
    search = GridSearchCV(LogisticRegression(), {"C": [0.1, 1]}, cv=3)
    assert len(evaluate(search, table, target="y", **{role: "block"}).folds) == 2
