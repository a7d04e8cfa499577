"""The locations and messages of the findings of `run`."""

import pytest
from helpers.traced_scripts import PRELUDE, run_script

FIRST_LINE = PRELUDE.count("\n") + 1
VISITS = """\
attributes = rng.normal(size=(n // 6, 4))
entities = rng.permutation(n // 6).repeat(6)
visits = pd.DataFrame(attributes[entities, :3] + rng.normal(0, 0.1, (n, 3)), columns=columns)
visits = visits.assign({name}=entities, label=(attributes[entities, 3] > 0).astype(int))
"""


@pytest.mark.parametrize(("name", "features"), [("wearer", "[*columns, 'wearer']"), ("patient", "columns")])
def test_entity_without_id_in_name_is_detected(name, features):
    code = VISITS.format(name=name) + f"split_and_score(visits[{features}], visits.label)\n"

    [finding] = run_script(code).findings

    assert (finding.rule, finding.columns) == ("group-overlap", (name,))


def test_grouped_shuffled_folds_raise_no_alarm():
    folds = "cv=GroupShuffleSplit(3), groups=entities"
    scoring = f"cross_val_score(LogisticRegression(), visits[columns], visits.label, {folds})\n"

    assert run_script(VISITS.format(name="patient") + scoring).findings == []


@pytest.mark.parametrize(
    "step",
    [
        "df = pd.concat([df, df[df.label == 1]])",
        "df = pd.concat([df[df.label == 0], resample(df[df.label == 1], n_samples=200)])",
    ],
)
def test_manual_resampling_fix_does_not_name_sampler(step):
    [finding] = run_script(f"{step}\nsplit_and_score(df[columns], df.label)\n").findings

    assert finding.rule == "resampled-before-split"
    assert "fit_resample" not in finding.fix


@pytest.mark.parametrize(
    "step",
    [
        "df['b'] = df.b.fillna(df.groupby('label').b.transform('median'))",
        "for k in (0, 1): df.loc[(df.label == k) & df.b.isna(), 'b'] = df.b[df.label == k].mean()",
    ],
)
def test_class_conditional_imputation_fix_removes_target(step):
    code = f"df['b'] = df.b.where(df.c < 1)\n{step}\nsplit_and_score(df[columns], df.label)\n"

    [finding] = run_script(code).findings

    assert "by its target" in finding.fix


def test_later_of_two_identical_splits_is_annotated():
    [finding] = run_script("""\
train_test_split(X, y, random_state=0)
scaled = StandardScaler().fit_transform(X)
partitions = train_test_split(scaled, y, random_state=0)
fit_and_score(*partitions)
""").findings

    [split] = [annotation for annotation in finding.source_annotations if "train_test_split" in annotation.source]
    assert split.location.line == FIRST_LINE + 2


def test_message_names_leaky_column_and_cost_metric():
    code = "split_and_score(df[columns].assign(answer=df.label), df.label)\n"

    report = run_script(code, cost=True)

    assert "`answer`" in report.findings[0].message
    assert "ROC AUC by" in str(report)
