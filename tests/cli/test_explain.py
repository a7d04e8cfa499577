import re

import pytest
from helpers.cli import run_cli

from leaktight.core import get_rules


def get_explained_rules(name):
    process = run_cli("explain", name)
    assert process.returncode == 0, process.stderr
    return [heading for heading in re.findall(r"^# (\S+)$", process.stdout, re.MULTILINE) if heading in get_rules()]


@pytest.mark.parametrize("name", ["group-overlap", "group-leakage", "Group leakage", "group_overlap"])
def test_explain_finds_rule_by_name_or_alias(name):
    assert get_explained_rules(name) == ["group-overlap"]


def test_shared_alias_explains_all_its_rules():
    assert {"target-in-features", "giveaway-feature", "target-formula"} <= set(get_explained_rules("target-leakage"))


def test_misspelled_alias_gets_suggestion():
    process = run_cli("explain", "target-leak")
    assert process.returncode == 2
    assert 'Did you mean "target-leakage"' in process.stderr
