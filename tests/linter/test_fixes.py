"""The corrected code of a finding uses the user's variable names, and runs."""

import runpy

import pytest
from helpers.lint_sources import LEAKY, LEARNING_LINE, write_file

import leaktight


@pytest.mark.parametrize(
    ("step", "expected_line"),
    [
        (
            'X[["age"]] = scaler.fit_transform(X[["age"]])',
            'late[["age"]] = scaler.transform(late[["age"]])',
        ),
        (
            "X = preprocessing.MinMaxScaler().fit_transform(X)",
            "step = preprocessing.MinMaxScaler()",
        ),
        ("X = X.fillna(X.age.mean())", "learned = early.age.mean()"),
        ('X["a"] = X.groupby("b").a.transform("max")', 'learned = early.groupby("b").a.max()'),
        (
            "X, y = sampler.fit_resample(X, y)",
            "early, y_early = sampler.fit_resample(early, y_early)",
        ),
    ],
)
def test_fix_contains_corrected_line(step, expected_line):
    (finding,) = leaktight.lint(write_file("train.py", LEAKY.replace(LEARNING_LINE, step))).findings
    assert expected_line in finding.fix.splitlines()


@pytest.mark.parametrize(
    ("step", "expected_line"),
    [
        ("X = X.fillna(X.age.mean())", "learned = early.age.mean()"),
        ("X = scaler.fit_transform(X)", "X_test = scaler.transform(numpy.log(late[kept]))"),
        (
            'X[["age"]] = scaler.fit_transform(X[["age"]])',
            'late[["age"]] = scaler.transform(late[["age"]])',
        ),
    ],
)
def test_fix_finds_table_names_inside_expressions(step, expected_line):
    code = LEAKY.replace(LEARNING_LINE, f"import numpy; kept = ['age']; {step}")
    code = code.replace("fit(early", "fit(numpy.log(early[kept])")
    code = code.replace("score(late", "score(numpy.log(late[kept])")
    (finding,) = leaktight.lint(write_file("train.py", code)).findings
    assert expected_line in finding.fix.splitlines()


def test_message_distinguishes_contaminated_score_from_unaffected_score():
    code = LEAKY.replace(LEARNING_LINE, "").replace(
        "model.fit(",
        "early, late = scaler.fit_transform(early), scaler.transform(late)\n"
        "model_selection.cross_val_score(model, early, y_early)\nmodel.fit(",
    )
    (finding,) = leaktight.lint(write_file("train.py", code)).findings
    assert "it contaminates the score at line 10, but not the one on `late` at line 11" in finding.message
    assert [location.line for location in finding.affects] == [10]
    assert finding.fix.endswith("cross_val_score(make_pipeline(scaler, model), early, y_early)")


PRELUDE = """\
import pandas as pd
from imblearn.over_sampling import SMOTE
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.preprocessing import StandardScaler
df = pd.read_csv("rows.csv")
X, y, model = df.drop(columns="y"), df["y"], LogisticRegression()
"""
SPLIT = "a, b, c, d = train_test_split(X, y, random_state=0)"
SCORE = "model.fit(a, c).score(b, d)"


@pytest.mark.parametrize(
    ("leaky_lines", "fixed_lines"),
    [
        ([f"X = df; {SPLIT}", SCORE], [f"X = df; {SPLIT}", "FIX", SCORE]),
        (["X, y = SMOTE().fit_resample(X, y)", SPLIT, SCORE], [SPLIT, "FIX", SCORE]),
        (
            [SPLIT, "a, b = [StandardScaler().fit_transform(part) for part in (a, b)]", SCORE],
            [SPLIT, "FIX", SCORE],
        ),
        (
            ['X["m"] = X.a.map(df.groupby("a").y.mean())', SPLIT, SCORE],
            [
                SPLIT,
                "FIX",
                "a, b = (t.assign(m=t.a.map(learned).fillna(0)) for t in (a, b))",
                SCORE,
            ],
        ),
        (["X = StandardScaler().fit_transform(X)", "cross_val_score(model, X, y)"], ["FIX"]),
        (
            ["X, y = SMOTE().fit_resample(X, y)", "g = GridSearchCV(model, {})", "g.fit(X, y)"],
            ['g = GridSearchCV(model, {"model__C": [1]})', "FIX", "g.fit(X, y)"],
        ),
    ],
)
def test_applied_fix_runs_and_removes_leak(leaky_lines, fixed_lines):
    write_file("rows.csv", "a,b,y\n" + "".join(f"{index % 7},{index % 5},{index % 3 // 2}\n" for index in range(90)))
    (finding,) = leaktight.lint(write_file("train.py", PRELUDE + "\n".join(leaky_lines))).findings
    program = PRELUDE + "\n".join(fixed_lines).replace("FIX", finding.fix.partition("\n")[2])
    runpy.run_path(str(write_file("train.py", program)))
    assert leaktight.lint("train.py").exit_code == 0


@pytest.mark.parametrize(
    "imputation",
    [
        'df["a"] = df.a.fillna(df.groupby("KEY").a.transform("median"))',
        'df["a"] = df.groupby(["KEY", "c"]).a.transform(lambda s: s.fillna(s.median()))',
        'for k in (0, 1): df.loc[df.KEY == k, "a"] = df.loc[df.KEY == k, "a"].median()',
        'df = df.with_columns(pl.col("a").fill_null(pl.col("a").median().over("KEY")))',
    ],
)
@pytest.mark.parametrize("key", ["y", "b"])
def test_fix_of_class_conditional_imputation_does_not_group_by_target(imputation, key):
    lines = ["import polars as pl", imputation.replace("KEY", key), 'X = df[["a", "b"]]', SPLIT, SCORE]
    findings = leaktight.lint(write_file("train.py", PRELUDE + "\n".join(lines))).findings
    (fix,) = (finding.fix for finding in findings if finding.rule == "fitted-before-split")
    assert ("do not choose a row's value by its target" in fix) == (key == "y")
    assert key != "y" or "learned =" not in fix
