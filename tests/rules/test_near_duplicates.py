"""Edited duplicates of rows, texts and vectors are reported, and naturally similar rows are not."""

import numpy as np
import pandas as pd
import pytest
from helpers.single_rule import NUMERIC_COLUMNS, find_rule_alarms, make_people_table, split_by_position

import leaktight

RULE = "near-duplicates"


def add_noise(rows, rng, scale):
    noise = rng.normal(0, scale, (len(rows), len(NUMERIC_COLUMNS))) * rows[NUMERIC_COLUMNS].std().to_numpy()
    return rows.assign(**(rows[NUMERIC_COLUMNS] + noise))


def split_with_duplicates(table, edit, count):
    train, test = split_by_position(table)
    return train, pd.concat([test, edit(train.head(count))], ignore_index=True)


def make_text_table(rng, count, length=20):
    frequency = 1 / np.arange(1, 3001)
    words = rng.choice(3000, (count, length), p=frequency / frequency.sum())
    texts = [" ".join(f"w{word}" for word in text) for text in words]
    return pd.DataFrame({"text": texts, "y": rng.integers(2, size=count)})


def perturb_texts(rows, rng):
    def replace_words(words):
        for index in rng.integers(len(words), size=len(words) // 10):
            words[index] = f"new{rng.integers(1000)}"
        return " ".join(words).upper() + "!"

    return rows.assign(text=[replace_words(text.split()) for text in rows.text])


@pytest.mark.parametrize("row_count", [1000, 40_000])
def test_jittered_duplicates_are_counted(rng, row_count):
    table, duplicate_count = make_people_table(rng, row_count), row_count // 25
    [finding] = find_rule_alarms(
        RULE, split_with_duplicates(table, lambda subset: add_noise(subset, rng, 0.005), duplicate_count)
    )
    assert finding.test_rows == pytest.approx(duplicate_count, rel=0.1)
    assert find_rule_alarms(RULE, table) == []


def test_exact_duplicates_are_not_reported(rng):
    assert find_rule_alarms(RULE, split_with_duplicates(make_people_table(rng), lambda subset: subset, 100)) == []


def test_new_row_numbers_do_not_hide_near_duplicates(rng):
    train, test = split_with_duplicates(make_people_table(rng), lambda subset: add_noise(subset, rng, 0.005), 50)
    assert find_rule_alarms(RULE, (train.assign(n=range(800)), test.assign(n=range(800, 1050))))


def test_one_edited_cell_in_wide_row_is_found(rng):
    table = pd.DataFrame(rng.choice(list("abcde"), (1000, 25))).add_prefix("q")
    table["y"] = rng.integers(2, size=1000)
    assert len(find_rule_alarms(RULE, split_with_duplicates(table, lambda subset: subset.assign(q3="z"), 40))) == 1


@pytest.mark.parametrize("repeats", [2, 6, 40])
def test_repeated_measurements_of_every_row_are_found(rng, repeats):
    table = make_people_table(rng, 150)
    visits = add_noise(table.loc[table.index.repeat(repeats)], rng, 0.03)
    [finding] = find_rule_alarms(RULE, visits.sample(frac=1, random_state=0))
    assert finding.test_rows >= 0.6 * len(visits) / 5
    assert find_rule_alarms(RULE, visits) == []


def test_near_duplicates_with_different_targets_are_found(rng):
    table = make_people_table(rng, 300)
    visits = add_noise(table.loc[table.index.repeat(4)], rng, 0.02)
    assert find_rule_alarms(RULE, visits.assign(y=visits.age + rng.normal(0, 9, 1200)).sample(frac=1, random_state=0))


@pytest.mark.parametrize("length", [10, 300])
def test_reworded_texts_are_counted(rng, length):
    table = make_text_table(rng, 1000, length)
    [finding] = find_rule_alarms(RULE, split_with_duplicates(table, lambda subset: perturb_texts(subset, rng), 30))
    assert finding.columns == ("text",)
    assert 27 <= finding.test_rows <= 30
    assert find_rule_alarms(RULE, table) == []


def test_templated_texts_pass(rng):
    slots = rng.integers(12, size=(1000, 4))
    template = "Dear customer, your order of item{} from shop{} leaves depot{} on day{} as agreed"
    table = pd.DataFrame({"text": [template.format(*values) for values in slots]})
    assert find_rule_alarms(RULE, table.assign(y=rng.integers(2, size=1000))) == []


@pytest.mark.parametrize("as_columns", [False, True])
def test_few_near_duplicates_among_many_vectors_are_counted(rng, as_columns):
    def make_table(vectors, y):
        columns = pd.DataFrame(vectors).add_prefix("x") if as_columns else {"v": list(vectors)}
        return pd.DataFrame(columns).assign(y=y)

    vectors, y = rng.normal(size=(24_000, 150)).astype("float32"), rng.integers(3, size=24_000)
    vectors[-20:], y[-20:] = vectors[:20] + rng.normal(0, 0.1, (20, 150)), y[:20]
    [finding] = find_rule_alarms(RULE, make_table(vectors, y))
    assert 18 <= finding.test_rows <= 20


@pytest.mark.parametrize("kind", ["rows", "texts"])
def test_split_keeps_near_duplicates_together(rng, kind):
    table = make_people_table(rng, 300) if kind == "rows" else make_text_table(rng, 300)
    table = table.loc[table.index.repeat(3)]
    table = add_noise(table, rng, 0.02) if kind == "rows" else perturb_texts(table, rng)
    parts = leaktight.split(table.reset_index(drop=True), target="y", sizes=(0.8, 0.2))
    assert len(set(parts.train.index // 3) & set(parts.test.index // 3)) <= 6
    assert find_rule_alarms(RULE, (parts.train, parts.test)) == []


@pytest.mark.parametrize("is_before_split", [True, False])
def test_rows_with_one_replaced_number_are_found(rng, is_before_split):
    def perturb_rows(rows):
        return rows.assign(height=rng.normal(170, 9, len(rows)).round(1))

    table = make_people_table(rng).assign(y=rng.integers(2, size=1000))
    parts = split_with_duplicates(table, perturb_rows, 40)
    if is_before_split:
        parts = pd.concat([table, perturb_rows(table.head(200))]).sample(frac=1, random_state=0)
    assert len(find_rule_alarms(RULE, parts)) == 1


def test_near_duplicates_are_found_if_all_neighbors_share_target(rng):
    table = make_people_table(rng).assign(y=lambda rows: rows.age > 50)
    [finding] = find_rule_alarms(RULE, split_with_duplicates(table, lambda subset: add_noise(subset, rng, 0.01), 15))
    assert finding.test_rows == pytest.approx(15, abs=2)


def test_factorial_count_table_passes(rng):
    cells = pd.MultiIndex.from_product([list("abc"), list("abcd"), list("abc"), list("abcde")])
    table = cells.to_frame(index=False).add_prefix("q")
    table["y"] = rng.poisson(np.exp(1 + np.column_stack(cells.codes) @ [0.8, 0.5, 0.4, 0.3]))
    assert find_rule_alarms(RULE, table.sample(frac=1, random_state=0)) == []


def test_small_well_separated_classes_pass(rng):
    y = rng.permutation(np.repeat(np.arange(30), 10))
    table = pd.DataFrame(rng.normal(size=(30, 6))[y] + rng.normal(0, 0.1, (300, 6)))
    assert find_rule_alarms(RULE, table.add_prefix("x").assign(y=[f"kind{label}" for label in y])) == []


def test_duplicates_with_different_case_are_found(rng):
    table = make_people_table(rng)[["height", "age", "region", "y"]].assign(town=rng.choice(list("abc"), 1000))
    table["score"] = rng.normal(size=1000).round(3)

    def perturb_rows(rows):
        return rows.assign(region=rows.region.str.lower(), town=rows.town.str.upper() + " ")

    [finding] = find_rule_alarms(RULE, split_with_duplicates(table, perturb_rows, 40))
    assert finding.test_rows >= 38


def test_entity_without_identifier_is_found_by_static_attributes(rng):
    table = make_people_table(rng, 300)
    table = table.loc[table.index.repeat(4)].sample(frac=1, random_state=0)
    table = table.assign(**{f"reading {index}": rng.normal(size=len(table)) for index in range(12)})
    table = table.drop(columns="age").assign(y=rng.integers(2, size=300)[table.index])
    [finding] = find_rule_alarms(RULE, table)
    assert finding.test_rows > 220
    parts = leaktight.split(table, target="y")
    assert not set(parts.train.index) & set(parts.test.index)
    assert find_rule_alarms(RULE, table.assign(y=rng.permutation(table.y))) == []


def test_honest_score_groups_near_duplicates_within_training_rows(rng):
    table = make_people_table(rng, 600).assign(y=rng.integers(2, size=600))
    table = add_noise(table.loc[table.index.repeat(3)], rng, 0.01).sample(frac=1, random_state=0)
    train, test = split_by_position(table)
    score = leaktight.audit(train, test=test, target="y", select=RULE).score
    assert score.leaky > 0.8
    assert score.honest_interval[0] < 0.5 < score.honest_interval[1]


@pytest.mark.parametrize(("duplicate_count", "expected_severity"), [(80, "note"), (400, "suspect")])
def test_near_duplicates_in_every_partition_are_note_if_few(rng, duplicate_count, expected_severity):
    points, y = rng.normal(size=(10_000, 12)), rng.integers(5, size=10_000)
    points[:duplicate_count] = points[-duplicate_count:] + rng.normal(0, 0.05, (duplicate_count, 12))
    y[:duplicate_count] = y[-duplicate_count:]
    train, test = split_by_position(pd.DataFrame(points).add_prefix("x").assign(y=y).sample(frac=1, random_state=0))
    [finding] = leaktight.audit(train, test=test, target="y", select=RULE, cost=False).findings
    assert finding.severity == expected_severity
