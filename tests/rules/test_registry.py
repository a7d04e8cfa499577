"""What must hold for every rule in the registry."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.synthetic_tables import make_noise_table

import leaktight
from leaktight.core import get_rules
from leaktight.rules.registry import get_code_checks, get_data_checks, get_score_checks

PACKAGE_DIRECTORY = Path(leaktight.__file__).parent
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
for_each_rule = pytest.mark.parametrize("rule", get_rules().values(), ids=get_rules())


def run_example(source):
    """Return the findings of an example that assigns `report`, or else those of linting it."""
    if "report = " not in source:
        Path("script.py").write_text(source, "utf-8")
        return leaktight.lint("script.py").findings
    exec(source, namespace := {})
    return namespace["report"].findings


@for_each_rule
def test_rule_has_metadata_check_and_test_file(rule):
    checks = [*get_data_checks().values(), *get_score_checks(), *get_code_checks()]
    assert any(check.rule is rule for check in checks)
    assert re.fullmatch(r"[a-z]+(-[a-z]+)+", rule.name)
    assert rule.title
    assert not rule.summary.endswith(".")
    assert not set(rule.aliases) & set(get_rules())
    assert Path(__file__).with_name(f"test_{rule.name.replace('-', '_')}.py").exists()


@for_each_rule
def test_rule_reports_wrong_example_and_passes_right_example(rule, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wrong_example, right_example = PYTHON_BLOCK.findall(rule.explanation)
    findings = run_example(wrong_example)
    assert rule.name in [finding.rule for finding in findings]
    assert [finding.to_dict() for finding in run_example(wrong_example)] == [finding.to_dict() for finding in findings]
    assert [finding for finding in run_example(right_example) if finding.is_alarm or finding.rule == rule.name] == []


@pytest.mark.parametrize("seed", range(3))
def test_no_rule_raises_alarm_on_noise(seed):
    report = leaktight.audit(make_noise_table(400, 8, seed=seed), target="y", seed=seed)
    assert [finding for finding in report.findings if finding.is_alarm] == []


def test_data_checks_run_after_those_that_they_depend_on():
    earlier_names = set()
    for name, check in get_data_checks().items():
        assert {*check.after, *check.superseded_by} <= earlier_names, name
        earlier_names.add(name)


def test_rule_name_is_spelled_only_in_its_own_module():
    violations = []
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        module_parts = path.relative_to(PACKAGE_DIRECTORY).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_bytes())):
            is_rule_name = isinstance(node, ast.Constant) and node.value in get_rules()
            if is_rule_name and module_parts[:2] != ("rules", node.value.replace("-", "_")):
                violations.append(f"{path}:{node.lineno}: {node.value}")
    assert violations == []


def test_loading_rules_imports_no_numerical_library():
    program = (
        "import sys, leaktight.core; leaktight.core.get_rules();"
        "print([name for name in ('numpy', 'polars', 'sklearn') if name in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"
