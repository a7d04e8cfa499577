"""Analysing one file."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from leaktight.core import Finding, LeaktightError, Location
from leaktight.dataflow import ScoreEvent
from leaktight.linter.interpreter.program import Interpreter
from leaktight.linter.source import SourceUnit, read_program
from leaktight.rules.code_checks import get_code_rule_names, run_code_checks

_IGNORE_COMMENT = re.compile(r"#\s*leaktight:\s*ignore(?![\w-])(?:\s*\[(?P<rules>[^\]]*)\])?")


@dataclass
class FileAnalysis:
    findings: list[Finding] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # The reason for each part that was not checked.
    was_read: bool = False
    has_score: bool = False
    ignored_count: int = 0  # Findings that an ignore comment suppressed.
    notices: list[str] = field(default_factory=list)
    has_internal_error: bool = False


def analyze_file(path: Path, rule_names: frozenset[str]) -> FileAnalysis:
    """Check `path` for `rule_names`. An error is returned in `skipped`, so that other files are still reported."""
    try:
        return _check_file(path, rule_names)
    except LeaktightError as error:
        return FileAnalysis(skipped=[str(error)])
    except Exception as error:
        reason = f"{path} caused an internal error in Leaktight. Please report it: {error!r}"
        return FileAnalysis(skipped=[reason], has_internal_error=True)


def _check_file(path: Path, rule_names: frozenset[str]) -> FileAnalysis:
    program, interpreter = read_program(path), Interpreter()
    events = interpreter.collect_events(path, program)
    has_score = any(isinstance(event, ScoreEvent) for event in events)
    analysis = FileAnalysis(skipped=program.skipped + interpreter.skipped, was_read=True, has_score=has_score)
    source_units = {(source_unit.path, source_unit.cell): source_unit for source_unit in interpreter.source_units}
    unknown_rules: set[str] = set()
    for finding in run_code_checks(events, rule_names):
        location = finding.location
        ignored_rules = _find_ignored_rules(source_units[location.path, location.cell], location) if location else set()
        unknown_rules |= ignored_rules.difference(get_code_rule_names())
        if finding.rule in ignored_rules:
            analysis.ignored_count += 1
        else:
            analysis.findings.append(finding)
    analysis.notices = [
        f"A comment in {path} ignores `{name}`, which is not a code rule." for name in sorted(unknown_rules)
    ]
    return analysis


def _find_ignored_rules(source_unit: SourceUnit, location: Location) -> set[str]:
    """Return the rules that ignore comments name, within the statement at `location` or alone on the line above it."""
    if not any("leaktight" in line for line in source_unit.lines):
        return set()
    first_line, last_line = source_unit.find_statement_lines(location.line)
    lines = source_unit.lines[first_line - 1 : max(last_line, location.end_line or 0)]
    if first_line > 1 and (line_above := source_unit.lines[first_line - 2]).lstrip().startswith("#"):
        lines.append(line_above)
    return {
        name
        for comment in filter(None, map(_IGNORE_COMMENT.search, lines))
        for name in (get_code_rule_names() if comment["rules"] is None else re.findall(r"[^\s,]+", comment["rules"]))
    }
