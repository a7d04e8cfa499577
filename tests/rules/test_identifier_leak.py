"""Identifiers that predict the target are reported."""

import numpy as np
import pytest
from helpers.audits import get_alarms, make_clean_table, run_audit


@pytest.mark.parametrize(
    "make_identifier", [lambda index: index, lambda index: 7000 + 3 * index, "img_{:05d}.png".format]
)
def test_rows_numbered_by_class_are_suspect(make_identifier):
    table = make_clean_table().sort_values("y").assign(z=[make_identifier(index) for index in range(1000)])
    assert get_alarms(run_audit(table.sample(frac=1, random_state=0))) == [("identifier-leak", "suspect", "z")]


def test_identifier_unrelated_to_target_passes():
    assert get_alarms(run_audit(make_clean_table().assign(z=np.arange(1000)))) == []


def test_rows_sorted_by_class_get_note():
    train, test = make_clean_table().sort_values("y"), make_clean_table(200, seed=1)
    (note,) = run_audit((train, test)).findings
    assert (note.rule, note.severity) == ("identifier-leak", "note")


def test_file_name_ending_in_class_is_suspect():
    table = make_clean_table()
    numbers = np.random.default_rng(1).permutation(1000)
    names = [f"{index:04d}_{'cat' if y else 'dog'}.png" for index, y in zip(numbers, table.y, strict=True)]
    assert get_alarms(run_audit(table.assign(z=names))) == [("identifier-leak", "suspect", "z")]
    assert get_alarms(run_audit(table.assign(z=names[::-1]))) == []
