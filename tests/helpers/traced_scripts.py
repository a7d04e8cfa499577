"""Small scripts for `run`. They share a prelude. A comment names the rule expected on a line."""

import re
import warnings
from pathlib import Path

import numpy as np

import leaktight
from helpers.corpus import read_prelude

CASES = Path(__file__).parents[1] / "tracing" / "cases"
PRELUDE = read_prelude("generated_input")


def run_script(code, **options):
    Path("train.py").write_text(PRELUDE + code)
    np.random.seed(0)
    with warnings.catch_warnings(action="always", record=True) as recorded:
        report = leaktight.run("train.py", **{"cost": False} | options)
    package_directory = str(Path(leaktight.__file__).parent)
    assert [str(warning) for warning in recorded if package_directory in warning.filename] == []
    assert report.failure is None
    assert report.details["faults"] == []
    return report


def get_alarm_lines(report):
    return [(finding.rule, finding.location.line) for finding in report.findings if finding.is_alarm]


def get_expected_alarms(code):
    lines = enumerate((PRELUDE + code).split("\n"), 1)
    return [(match[1], number) for number, line in lines if (match := re.search(r"  # ([a-z-]+)$", line))]
