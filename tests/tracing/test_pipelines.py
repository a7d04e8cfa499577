import re

import joblib
import pytest
from helpers.traced_scripts import PRELUDE, get_alarm_lines, get_expected_alarms, run_script

FIRST_LINE = PRELUDE.count("\n") + 1
SUBJECTS = """\
df["subject_id"] = np.arange(n) // 6
attributes = rng.normal(size=(n // 6, 4))
df[columns] = attributes[df["subject_id"], :3] + rng.normal(0, 0.1, (n, 3))
df["label"] = (attributes[df["subject_id"], 3] > 0).astype(int)
"""


def get_script_lines(locations):
    return [location.line - FIRST_LINE + 1 for location in locations]


def test_finding_counts_rows_and_lists_affected_scores():
    [finding] = run_script("""\
scaler = StandardScaler().fit(X[:250])
X = scaler.transform(X)
model = LogisticRegression().fit(X[:200], y[:200])
predictions = model.predict(X[200:])
print(accuracy_score(
    y[200:], predictions))
""").findings

    assert "saw 50 of the 100 rows scored" in finding.message
    assert finding.test_rows == 50
    assert get_script_lines([finding.location, *finding.affects]) == [1, 4, 5]
    assert finding.affects[-1].end_line == FIRST_LINE + 5


@pytest.mark.parametrize(
    ("encoded", "severities"),
    [
        ("encoder.fit(X_train, y_train).transform(X_train)", ["note"]),
        ("encoder.fit_transform(X_train, y_train)", []),
    ],
)
def test_only_fit_transform_of_target_encoder_is_cross_fitted(encoded, severities):
    report = run_script(f"""\
X_train, X_test, y_train, y_test = train_test_split(rng.integers(0, 150, (n, 1)), y)
encoder = TargetEncoder()
fit_and_score({encoded}, encoder.transform(X_test), y_train, y_test)
""")

    assert [finding.severity for finding in report.findings if finding.rule == "target-encoding"] == severities


def test_fix_does_not_replace_fit_and_transform_with_fit_transform():
    [finding] = run_script("""\
X_train, X_test, y_train, y_test = train_test_split(rng.integers(0, 150, (n, 1)), y)
encoder = TargetEncoder().fit(X_train, y_train)
fit_and_score(encoder.transform(X_train), encoder.transform(X_test), y_train, y_test)
""").findings

    assert "is not equivalent" in finding.fix
    assert "\n" not in finding.fix


@pytest.mark.parametrize(("source", "is_leaky"), [("table", True), ("table.iloc[:200]", False)])
def test_encoding_leaks_only_if_test_labels_change_it(source, is_leaky, capsys):
    code = f"""\
df["town"], df["label"] = rng.integers(0, 30, n), rng.integers(0, 2, n)
def encode_towns(table):
    labels = {source}.groupby("town")["label"]
    total, size = (table["town"].map(totals) for totals in (labels.sum(), labels.count()))
    own = {source}["label"].reindex(table.index, fill_value=0)
    return ((total - own) / size).to_frame("code").fillna(0.5)
flipped = df.assign(label=np.where(df.index < 200, df.label, 1 - df.label))
print(encode_towns(df)[200:].equals(encode_towns(flipped)[200:]))
fit_and_score(encode_towns(df)[:200], encode_towns(df)[200:], df.label[:200], df.label[200:])
"""
    rules = {rule for rule, _ in get_alarm_lines(run_script(code))}

    assert capsys.readouterr().out == f"{not is_leaky}\n"
    assert rules == ({"target-encoding"} if is_leaky else set())


def test_post_run_audit_checks_transformed_features():
    code = """\
df["code"] = [0.25 * int(text) for text in df["label"].to_csv(index=False).split()[1:]]
scaled = pd.DataFrame(df[[*columns, "code"]].to_numpy() * 3, columns=["w", "x", "v", "z"])
split_and_score(scaled, df["label"])
"""
    [finding] = run_script(code).findings

    assert (finding.rule, finding.columns) == ("target-in-features", ("z",))


def test_internal_folds_of_target_encoder_are_listed_as_untracked():
    report = run_script(
        f"""{SUBJECTS}\
train, test = (df.iloc[indices] for indices in next(GroupShuffleSplit(1).split(df, groups=df.subject_id)))
encoder = TargetEncoder()
encoded = encoder.fit_transform(train[["subject_id"]], train.label)
fit_and_score(encoded, encoder.transform(test[["subject_id"]]), train.label, test.label)
""",
        group="subject_id",
    )

    assert [entry["location"]["line"] - FIRST_LINE + 1 for entry in report.details["lost"]] == [7]


def test_synthetic_rows_are_traced_to_parent_test_rows(capsys):
    [finding] = run_script("""\
resampled, labels = SMOTE().fit_resample(X, y)
train, test = train_test_split(np.arange(len(resampled)))
fit_and_score(resampled[train], resampled[test], labels[train], labels[test])
def is_between(row, a, b):
    path_length = np.linalg.norm(row - a) + np.linalg.norm(row - b, axis=1)
    return np.isclose(path_length, np.linalg.norm(a - b, axis=1), 1e-10, 0).any()
synthetic, parents = resampled[train[train >= n]], X[[index for index in test if index < n and y[index]]]
print(sum(any(is_between(row, parent, X[y == 1]) for parent in parents) for row in synthetic), len(synthetic))
""").findings

    counts = re.search(r"(\d+) of (\d+) synthetic training rows", finding.message).groups()
    assert list(counts) == capsys.readouterr().out.split()


def test_selection_before_folds_affects_only_fold_score():
    report = run_script("""\
X_train, X_test, y_train, y_test = train_test_split(rng.normal(size=(n, 2100)), y)
imputer = SimpleImputer().fit(X_train)
selector = SelectKBest(k=5).fit(imputer.transform(X_train), y_train)
selected = selector.transform(imputer.transform(X_train))
cross_val_score(LogisticRegression(), selected, y_train, cv=2)
LogisticRegression().fit(selected, y_train).score(selector.transform(X_test), y_test)
""")

    assert get_script_lines(finding.location for finding in report.findings) == [3, 2]
    assert get_script_lines(report.findings[0].affects) == [5]
    assert "but not the one on" in report.findings[0].message


def test_selection_before_folds_ranks_above_mean_imputation():
    report = run_script("""\
wide = pd.DataFrame(rng.normal(size=(200, 2100))).mask(rng.random((200, 2100)) < 0.02)
wide = wide.fillna(wide.mean())
X_train, X_test, y_train, y_test = train_test_split(wide, y[:200])
selector = SelectKBest(k=5).fit(X_train, y_train)
cross_val_score(LogisticRegression(), selector.transform(X_train), y_train, cv=2)
fit_and_score(selector.transform(X_train), selector.transform(X_test), y_train, y_test)
""")

    assert [finding.evidence["learned"] for finding in report.findings] == ["selection", "fill"]
    assert str(report).index("SelectKBest") < str(report).index("`wide.mean()`")


def test_internal_folds_of_stacking_are_listed_as_untracked():
    report = run_script("""\
from sklearn.ensemble import StackingClassifier
stack = StackingClassifier([("tree", DecisionTreeClassifier(max_depth=1))], cv=2)
fit_and_score(*train_test_split(X, y), stack)
""")

    assert ["holds out rows internally" in entry["reason"] for entry in report.details["lost"]] == [True]


def test_selection_message_counts_candidate_models():
    [finding] = run_script("""\
partitions = train_test_split(X, y)
print(max(fit_and_score(*partitions, DecisionTreeClassifier(max_depth=d)) for d in range(1, 8)))
""").findings

    assert "75 test rows scored 7 models, and the best was kept" in finding.message


def test_declared_group_is_checked_at_every_split():
    code = f"""{SUBJECTS}\
cross_val_score(LogisticRegression(), df[columns], df.label, groups=df.subject_id, cv=GroupKFold(2))
cross_val_score(LogisticRegression(), df[columns], df.label, cv=2)  # group-overlap
partitions = train_test_split(df[columns].to_numpy(), df.label)  # group-overlap
HistGradientBoostingClassifier(max_iter=2, early_stopping=True).fit(*partitions[::2]).score(*partitions[1::2])
"""
    report = run_script(code, group="subject_id")

    assert get_alarm_lines(report) == get_expected_alarms(code)
    assert [entry["location"]["line"] - FIRST_LINE + 1 for entry in report.details["lost"]] == [8]


def test_dropped_id_column_is_checked_for_overlap():
    code = f"""{SUBJECTS}\
partitions = train_test_split(df[columns], df.label)  # group-overlap
fit_and_score(*partitions)
"""
    report = run_script(code)

    assert get_alarm_lines(report) == get_expected_alarms(code)
    assert report.findings[0].columns == ("subject_id",)


def test_near_perfect_score_is_note():
    report = run_script(
        """\
features = rng.normal(size=(n, 30)) + 1.5 * y[:, None]
fit_and_score(*train_test_split(features, y), LogisticRegression())
""",
        cost=True,
    )

    assert ("too-good", "note") in [(finding.rule, finding.severity) for finding in report.findings]


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_imported_modules_and_joblib_workers_are_traced(tmp_path, backend):
    (tmp_path / "steps.py").write_text("def subtract_mean(rows):\n    return rows - rows.mean(axis=0)\n")
    joblib.Parallel(2)(joblib.delayed(abs)(n) for n in range(4))  # Workers outlive their caller.
    report = run_script(f"""\
from steps import subtract_mean
X = X / X.std(axis=0)
def score_fold(train, test):
    return LogisticRegression().fit(X[train], y[train]).score(subtract_mean(X[test]), y[test])
tasks = (joblib.delayed(score_fold)(train, test) for train, test in KFold(3).split(X))
assert [type(score) for score in joblib.Parallel(2, backend="{backend}")(tasks)] == [float] * 3
""")

    alarms = [(finding.rule, str(finding.location)) for finding in report.findings if finding.is_alarm]
    assert alarms == [
        ("fitted-before-split", f"train.py:{FIRST_LINE + 1}"),
        ("refitted-on-test", "steps.py:2"),
    ]
    assert report.details["evaluations"][0]["times"] == 3


def test_main_function_called_by_library_is_traced():
    code = """\
import typer
def main(depth: int = 1):
    split_and_score(StandardScaler().fit_transform(X), y)  # fitted-before-split
typer.run(main)
"""
    assert get_alarm_lines(run_script(code, arguments=["--depth", "2"])) == get_expected_alarms(code)


def test_hot_function_is_traced_again_after_new_call():
    code = """\
def subtract_mean(values):
    return values - np.mean(values, axis=0)  # fitted-before-split
for number in range(1000):
    subtract_mean(np.ones(2))
split_and_score(subtract_mean(X), y)
"""
    assert get_alarm_lines(run_script(code)) == get_expected_alarms(code)


@pytest.mark.parametrize(
    "feature",
    [
        'df.groupby("shop")["b"].transform(lambda part: part - part.median())',
        'df.shop.map({shop: part.label.mean() for shop, part in df.groupby("shop")})',
    ],
)
def test_per_group_statistic_counts_rows_of_all_groups(feature):
    [finding] = run_script(f'df["b"] = {feature}\nsplit_and_score(df[columns], df.label)\n').findings

    assert "saw 75 of the 75 rows" in finding.message


def test_evaluation_counts_scored_training_rows():
    report = run_script("fit_and_score(X[:200], X[170:], y[:200], y[170:])\n")

    assert report.details["evaluations"][0]["seen_rows"] == 30
    assert "130 rows, 30 in training" in str(report)


def test_final_refit_is_not_counted_as_candidate():
    [finding] = run_script("""\
partitions = train_test_split(X, y)
best = max((1, 2, 3), key=lambda d: fit_and_score(*partitions, DecisionTreeClassifier(max_depth=d)))
fit_and_score(*partitions, DecisionTreeClassifier(max_depth=best))
""").findings

    assert "scored 3 models" in finding.message


@pytest.mark.parametrize(
    ("code", "is_noted"),
    [
        ("for seed in range(3):\n    fit_and_score(*train_test_split(X, y))", False),
        ("roc_auc_score(y[200:], sum(model.predict(X[200:]) for model in models))", False),
        (
            "stack = lambda rows: np.column_stack([model.predict(rows) for model in models])\n"
            "fit_and_score(stack(X[100:200]), stack(X[200:]), y[100:200], y[200:])",
            False,
        ),
        ("[model.score(X[200:], y[200:]) for model in models]", True),
    ],
)
def test_only_competing_models_on_same_rows_get_note(code, is_noted):
    models = "models = [LogisticRegression(C=C).fit(X[:100], y[:100]) for C in (1, 9)]\n"

    report = run_script(f"{models}{code}\n")

    assert ["several models" in finding.message for finding in report.findings] == [True] * is_noted


def test_category_code_note_contaminates_nothing_and_fixes_one_column():
    [note] = run_script("""\
from sklearn.preprocessing import LabelEncoder
df["shop"] = LabelEncoder().fit_transform(df["shop"])
split_and_score(df[["a", "shop"]], df.label)
""").findings

    assert not any("contaminated" in annotation.label for annotation in note.source_annotations)
    assert 'X_test["shop"] = step.transform(X_test["shop"])' in note.fix
