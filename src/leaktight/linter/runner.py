"""Linting several files into one report."""

import logging
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

lazy from joblib import Parallel, delayed

from leaktight.core import CheckResult, Finding, LeaktightError
from leaktight.core.formatting import format_count, format_sentence
from leaktight.dataflow.errors import apply_errors
from leaktight.linter.analysis import FileAnalysis, analyze_file
from leaktight.linter.discovery import find_source_files
from leaktight.reporting import Report, ReportPolicy
from leaktight.rules.code_checks import get_code_rule_names

type PathArgument = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

MIN_FILES_PER_WORKER = 40  # Fewer files take less time than starting a worker process.


def lint_paths(paths: PathArgument, policy: ReportPolicy) -> Report:
    """Check the files and directories in `paths` for the code rules that `policy` selects."""
    rule_names = policy.rules.intersection(get_code_rule_names())
    if not rule_names:
        raise LeaktightError(f"No code rule is selected. The code rules are: {', '.join(get_code_rule_names())}.")
    search_paths = _normalize_paths(paths)
    if not (files := find_source_files(search_paths)):
        raise LeaktightError(f"There is no .py or .ipynb file in {', '.join(map(str, search_paths))}.")
    analyses = _analyze_files(files, rule_names)
    findings = _deduplicate_findings(finding for analysis in analyses for finding in analysis.findings)
    skipped = list(dict.fromkeys(reason for analysis in analyses for reason in analysis.skipped))
    file_count = sum(analysis.was_read for analysis in analyses)
    report = Report(
        "lint",
        format_count(file_count, "file"),
        findings,
        [_build_check_result(name, rule_names, findings, file_count) for name in get_code_rule_names()],
        policy,
        remarks=(*(format_sentence(f"Skipped: {reason}") for reason in skipped), *_collect_notices(analyses)),
        details={"files": file_count, "skipped": skipped},
        failure=None if file_count else "No file could be read.",
    )
    error_count = sum(analysis.has_internal_error for analysis in analyses)
    error = f"An internal error in Leaktight left {format_count(error_count, 'file')} unchecked."
    return apply_errors(report, [error] if error_count else [])


def _normalize_paths(paths: PathArgument) -> list[Path]:
    try:
        normalized = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
    except TypeError:
        normalized = []
    if not normalized:
        raise LeaktightError(f"paths={paths!r} must name at least one file or directory.")
    return normalized


def _analyze_files(files: list[Path], rule_names: frozenset[str]) -> list[FileAnalysis]:
    worker_count = min(os.cpu_count() or 1, len(files) // MIN_FILES_PER_WORKER)
    if worker_count < 2:
        return [analyze_file(file, rule_names) for file in files]
    logging.getLogger("leaktight").info("Reading %s", format_count(len(files), "file"))
    # Unlike multiprocessing, joblib never runs the caller's main script again in a worker.
    task = delayed(partial(_analyze_in_directory, Path.cwd(), rule_names))
    return list(Parallel(worker_count, batch_size=MIN_FILES_PER_WORKER // 2)(map(task, files)))


def _analyze_in_directory(working_directory: Path, rule_names: frozenset[str], file: Path) -> FileAnalysis:
    """Analyse `file` from `working_directory`. joblib reuses workers, which keep the directory of an earlier call."""
    if Path.cwd() != working_directory:
        os.chdir(working_directory)
    return analyze_file(file, rule_names)


def _deduplicate_findings(findings: Iterable[Finding]) -> list[Finding]:
    """Merge findings with the same rule and location, as for a module that several scripts import."""
    merged: dict[object, Finding] = {}
    for finding in findings:
        previous = merged.setdefault(key := (finding.rule, finding.location), finding)
        if previous is not finding:
            affects = tuple(dict.fromkeys(previous.affects + finding.affects))
            merged[key] = replace(previous if previous.is_alarm else finding, affects=affects)
    return list(merged.values())


def _build_check_result(name: str, selected: frozenset[str], findings: list[Finding], file_count: int) -> CheckResult:
    if name not in selected:
        return CheckResult(name, "skipped", "it was not selected")
    if not file_count:
        return CheckResult(name, "skipped", "no file could be read")
    return CheckResult(name, "found" if any(finding.rule == name for finding in findings) else "passed")


def _collect_notices(analyses: list[FileAnalysis]) -> list[str]:
    notices = [notice for analysis in analyses for notice in analysis.notices]
    if ignored_count := sum(analysis.ignored_count for analysis in analyses):
        notices.append(f"{format_count(ignored_count, 'finding is', 'findings are')} ignored by a comment.")
    if any(analysis.was_read for analysis in analyses) and not any(analysis.has_score for analysis in analyses):
        notices.append("Found no model that is fitted and then scored or used to predict, so no score was checked.")
    return notices
